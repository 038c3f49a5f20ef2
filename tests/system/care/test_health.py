"""What `icegauge health` finds."""

import json
import os
import shlex
from pathlib import Path

import pytest
from care_tables import FIXTURES, SCHEMA, Icegauge, appended, contents, edit_avro, fixture, hinted, ids, load, rows


def folder(table):
    return Path(table.location().removeprefix("file://"))


def test_a_tidy_table_has_no_findings(icegauge, tmp_path):
    table = folder(appended(tmp_path, 2))
    before = contents(table)
    report = icegauge.json("health", table)
    assert (report["status"], report["findings"], report["snapshots"], report["manifests"]) == ("passed", [], 2, 2)
    size = sum(file.stat().st_size for file in table.glob("data/*"))
    assert [report["files"][key] for key in ("data_files", "data_bytes", "records")] == [2, size, 20]
    assert "HEALTHY" in icegauge("health", table)
    assert contents(table) == before


def test_missing_and_wrong_sized_files_fail_it(icegauge, tmp_path):
    table = appended(tmp_path, 3)
    second, third = (Path(next(iter(table.scan(f"id = {id}").plan_files())).file.file_path[7:]) for id in (10, 20))
    os.truncate(second, 10)
    assert list(icegauge.findings(folder(table), code=1)) == ["wrong_sizes"]
    third.unlink()
    missing = icegauge.findings(folder(table), code=1)["missing_files"]
    assert missing["count"] == 1 and third.name in missing["examples"][0]
    assert f"snapshot_id => {table.snapshots()[1].snapshot_id})" in missing["fixes"][1]["statement"]


def test_a_lost_manifest_makes_no_orphans_of_its_files(icegauge, tmp_path):
    table = folder(appended(tmp_path, 2))
    next(table.glob("metadata/*-m0.avro")).unlink()
    assert list(icegauge.findings(table, code=1)) == ["missing_files"]


def test_the_command_for_a_lost_old_snapshot_mends_the_table(icegauge, tmp_path):
    table = appended(tmp_path, 2)
    os.remove(table.snapshots()[0].manifest_list[7:])
    statement = icegauge.findings(folder(table), code=1)["missing_files"]["fixes"][-1]["statement"]
    icegauge(*shlex.split(statement)[1:])
    assert icegauge.json("health", folder(table))["snapshots"] == 1
    assert not icegauge.json("relocate", folder(table))["changed"]


def test_a_copy_has_stale_paths_and_may_have_a_lagging_hint(icegauge, tmp_path):
    table = fixture("deletes_parquet", tmp_path)
    current, hint = hinted(table), table / "metadata/version-hint.text"
    hint.write_text("1")
    (table / "metadata/v1.metadata.json").write_text(json.dumps(load(current)))
    findings = icegauge.findings(current)
    assert findings["lagging_hint"]["count"] == int(current.name[1:].split(".")[0]) - 1
    assert findings["stale_paths"]["fixes"] == [{"with": "shell", "statement": f"icegauge relocate {current}"}]
    assert "stale paths first" in findings["delete_debt"]["fixes"][0]["statement"]


def test_upkeep_is_counted_by_partition_and_by_the_tables_own_settings(icegauge, tmp_path):
    table = appended(tmp_path, 0)
    table.update_spec().add_identity("kind").commit()
    for commit in range(20):
        table.append(rows([0, 1] if commit < 4 else [0]))
    for name in ("data/orphan.parquet", "data/.orphan.parquet.crc", "_SUCCESS"):
        (folder(table) / name).write_bytes(b"12345")
    findings = icegauge.findings(folder(table))
    counts = {kind: finding["count"] for kind, finding in findings.items()}
    assert counts == {"small_files": 20, "many_manifests": 20, "unreferenced_files": 1}
    assert [example.split(":")[0] for example in findings["small_files"]["examples"]] == ["kind=k0"]
    assert findings["unreferenced_files"]["bytes"] == 5

    settings = {"history.expire.max-snapshot-age-ms": "1", "history.expire.min-snapshots-to-keep": "3"}
    table.transaction().set_properties(settings | {"write.target-file-size-bytes": "100"}).commit_transaction()
    table.manage_snapshots().create_tag(table.snapshots()[0].snapshot_id, "first").commit()
    findings = icegauge.findings(folder(table))
    lists = sum(os.path.getsize(snapshot.manifest_list[7:]) for snapshot in table.snapshots()[1:17])
    assert (findings["old_snapshots"]["count"], findings["old_snapshots"]["bytes"]) == (16, lists)
    assert "small_files" not in findings


def in_catalog(home):
    return Icegauge(home, {"PYICEBERG_CATALOG__LAKE__URI": f"sqlite:///{home}/catalog.db"})


def test_the_first_fix_of_each_kind_of_upkeep_is_a_maintain_that_mends_it(tmp_path):
    icegauge, table = in_catalog(tmp_path), appended(tmp_path, 20, **{"history.expire.max-snapshot-age-ms": "1"})
    table.catalog.rename_table("db.t", "db.it's worn")
    name, orphan = "lake.db.`it's worn`", folder(table) / "data/orphan.parquet"
    orphan.write_bytes(b"12345")
    os.utime(orphan, (1, 1))

    def mend(kind):
        first = icegauge.findings(name)[kind]["fixes"][0]
        command = shlex.split(first["statement"])
        assert (first["with"], command[:3]) == ("shell", ["icegauge", "maintain", name])
        icegauge(*command[1:])
        assert kind not in icegauge.findings(name)

    for kind in ("unreferenced_files", "many_manifests", "small_files"):
        mend(kind)
    icegauge("exec", f"DELETE FROM {name} WHERE id >= 100")
    mend("delete_debt"), mend("old_snapshots")
    assert icegauge.findings(name) == {}
    assert ids(table.catalog.load_table("db.it's worn").metadata_location) == list(range(100))


@pytest.mark.parametrize("place", ["lake", "lake.db", "folder"])
def test_each_table_of_a_catalog_a_namespace_or_a_folder_is_reported(tmp_path, monkeypatch, place):
    # The repository has a folder with the catalog's name.
    monkeypatch.chdir(tmp_path)
    icegauge, table = in_catalog(tmp_path), appended(tmp_path, 1)
    other = table.catalog.create_table("db.u", SCHEMA)
    other.append(rows([1, 2]))
    place = tmp_path / "db" if place == "folder" else place

    def statuses(code):
        return [(it["files"]["records"], it["status"]) for it in icegauge.json("health", place, code=code)]

    assert statuses(0) == [(10, "passed"), (2, "passed")]
    assert icegauge("health", place).count("HEALTHY") == 2
    next(folder(other).glob("data/*")).unlink()
    assert statuses(1) == [(10, "passed"), (2, "failed")]
    Path(table.metadata_location.removeprefix("file://")).write_text("{")
    process = icegauge.start("health", place, "--format", "json")
    output, errors = process.communicate()
    assert (process.returncode, json.loads(output)[-1]["status"]) == (2, "failed")
    assert Path(table.metadata_location).name in errors


def test_partitions_are_too_small_from_a_hundred_on_and_by_the_tables_own_target(icegauge, tmp_path):
    table = appended(tmp_path, 0)
    table.update_spec().add_identity("id").commit()
    table.append(rows(range(99)))
    assert icegauge.findings(folder(table)) == {}
    table.append(rows([99]))
    [(kind, finding)] = icegauge.findings(folder(table)).items()
    assert (kind, finding["count"], finding["fixes"][0]["with"]) == ("small_partitions", 100, "manual")
    table.transaction().set_properties({"write.target-file-size-bytes": "10000"}).commit_transaction()
    assert icegauge.findings(folder(table)) == {}


def said(metric, value, column=0):
    return lambda file: file[metric][column].update(value=value)


def long(number):
    return number.to_bytes(8, "little")


LIES = {
    "`id` has values that": said("lower_bounds", long(1)),
    "`id` has values that its": said("upper_bounds", long(2)),
    "`kind` has values that": said("upper_bounds", b"j", column=1),
    "`id` has values, and is said to be all null": said("null_value_counts", 2),
    "it has 2 rows, and not 1": lambda file: file.update(record_count=1),
    "another partition by `tens`": lambda file: file["partition"].update(tens=10),
}


@pytest.mark.parametrize("fault", [*LIES, "its list rules out by `tens`"])
def test_verify_finds_what_would_make_an_engine_miss_rows(icegauge, tmp_path, fault):
    def edit(manifest):
        if fault in LIES:
            edit_avro(path := manifest["manifest_path"][7:], lambda entry: LIES[fault](entry["data_file"]))
            manifest["manifest_length"] = os.path.getsize(path)
        else:
            manifest["partitions"][0].update(lower_bound=long(10), upper_bound=long(10))

    table = appended(tmp_path, 0)
    table.update_spec().add_field("id", "truncate[10]", "tens").commit()
    table.append(rows([0, 3]))
    assert icegauge.findings(folder(table), "--verify") == {}
    edit_avro(table.current_snapshot().manifest_list[7:], edit)
    assert icegauge.findings(folder(table)) == {}
    examples = icegauge.findings(folder(table), "--verify", code=1)["wrong_statistics"]["examples"]
    assert any(fault in example for example in examples), examples


@pytest.mark.parametrize("name", sorted(file.parent.name for file in FIXTURES.glob("*/expected.json")))
def test_verify_finds_nothing_wrong_in_javas_tables(icegauge, name):
    assert icegauge.json("health", FIXTURES / name, "--verify")["status"] == "passed"


def test_a_scans_page_has_a_health_section_that_keeps_redacted_values_out(icegauge):
    table = FIXTURES / "deletes_parquet"
    example = icegauge.findings(table)["delete_debt"]["examples"][0].split("=")[1]
    page = ("scan", table, "--format", "html")
    assert "Table health" not in icegauge(*page)
    assert example in icegauge(*page, "--health")
    redacted = icegauge(*page, "--health", "--no-values")
    assert "Delete debt" in redacted and example not in redacted
