"""`relocate` relies on no file that it has not checked, and `health` advises nothing that deletes another's files."""

import json
import shutil
import time
from pathlib import Path

import pyarrow.parquet as pq
import pytest
from care_tables import SCHEMA, Icegauge, appended, catalog, contents, ids, load, rows
from servers import proxy, refusal

SHORT_RETENTION = {"history.expire.max-snapshot-age-ms": "1"}


def folder(table):
    return Path(table.location().removeprefix("file://"))


def overwritten(root, **properties):
    """Gives the table, and the data file that only its first snapshot has."""
    table = appended(root, 1, **SHORT_RETENTION, **properties)
    [old] = folder(table).glob("data/*.parquet")
    table.overwrite(rows([10]))
    return table, old


def deleting(icegauge, table):
    """Which of the procedures that delete files `health` advises. It advises the same steps of `maintain`."""
    fixes = json.dumps([finding["fixes"] for finding in icegauge.findings(table).values()])
    steps = {"expire_snapshots": "--only expire", "remove_orphan_files": "--only orphans"}
    advised = {name for name in steps if name in fixes}
    assert {name for name, step in steps.items() if step in fixes} == advised
    return advised


def with_orphan(table):
    (folder(table) / "data/orphan.parquet").write_bytes(b"12345")
    return table


@pytest.mark.parametrize("pattern", ["data/*.parquet", "metadata/*.avro"])
def test_a_second_copy_compares_what_is_there_with_its_source(icegauge, tmp_path, pattern):
    table, _ = overwritten(tmp_path / "old")
    command = "relocate", folder(table), "--to", tmp_path / "copy", "--no-scan"
    icegauge(*command)
    for file in list((tmp_path / "copy").glob(pattern)):
        whole = file.read_bytes()
        file.write_bytes(whole[:10] + bytes([whole[10] ^ 1]) + whole[11:])
        assert file.name in icegauge(*command, code=2)
        file.write_bytes(whole)
    icegauge(*command)


def test_an_object_is_compared_again_only_once_someone_has_written_it(s3, tmp_path):
    table, old = overwritten(tmp_path)
    command = "relocate", folder(table), "--to", f"{s3.bucket('copies')}/t", "--no-scan"
    with proxy(s3.port) as store:
        icegauge, seen = Icegauge(tmp_path, s3.env(store.endpoint)), []
        store.intercept = seen.append
        icegauge(*command)
        # The store's clock counts whole seconds.
        time.sleep(1.1)
        table.append(rows([11]))
        icegauge(*command)
        seen.clear()
        icegauge(*command)
        assert not [request for request in seen if old.name in request.target]
        s3.client.put_object(Bucket="copies", Key=f"t/data/{old.name}", Body=bytes(old.stat().st_size))
        assert old.name in icegauge(*command, code=2)


def test_a_moved_file_of_an_old_snapshot_must_open(icegauge, tmp_path):
    table, old = overwritten(tmp_path / "old")
    old.write_bytes(bytes(old.stat().st_size))
    moved = shutil.move(folder(table), tmp_path / "t")
    error = icegauge("relocate", moved, code=2)
    assert old.name in error and "--skip-broken" in error


def test_the_new_metadata_is_scanned_without_being_written(s3, tmp_path):
    table = appended(tmp_path, 1)
    with proxy(s3.port) as store:
        seen = []
        store.intercept = seen.append
        done = Icegauge(tmp_path, s3.env(store.endpoint)).json(
            "relocate", folder(table), "--to", f"{s3.bucket('new')}/t"
        )
    written = [request for request in seen if request.method in ("PUT", "POST", "DELETE")]
    assert done["verified_rows"] == 10
    assert [request for request in written if request.target.endswith(".json")] == written[-1:]


def test_both_work_on_a_store_that_cannot_list(s3, tmp_path):
    table, old = overwritten(tmp_path / "old")
    copy = f"{s3.bucket('unlisted')}/t"
    with proxy(s3.port) as store:
        store.intercept = lambda it: refusal(it, 405, "MethodNotAllowed") if "list-type" in it.target else None
        icegauge = Icegauge(tmp_path, s3.env(store.endpoint))
        file = icegauge.relocate(folder(table), "--to", copy)
        again = icegauge.json("relocate", folder(table), "--to", copy)
        assert (again["metadata_file"], again["copied"]["files"]) == (file, 0)
        assert not icegauge.json("relocate", file)["changed"]
        assert ids(icegauge.relocate(file, "--to", tmp_path / "back")) == [10]

        assert "no_listing" in icegauge.findings(file)
        s3.client.delete_object(Bucket="unlisted", Key=f"t/data/{old.name}")
        assert old.name in icegauge.findings(file, code=1)["missing_files"]["examples"][0]


def test_a_table_alone_in_its_folder_is_advised_to_clean_up(icegauge, tmp_path):
    table, _ = overwritten(tmp_path, **{"write.metadata.previous-versions-max": "1"})
    for number in range(4):
        table.append(rows([number]))
    assert deleting(icegauge, folder(with_orphan(table))) == {"expire_snapshots", "remove_orphan_files"}


@pytest.mark.parametrize("inner", ["inner", "data/k=1/inner", "_old"])
def test_a_table_inside_the_folder_is_no_orphan(icegauge, tmp_path, inner):
    table = with_orphan(overwritten(tmp_path)[0])
    table.catalog.create_table("db.inner", SCHEMA, location=f"{table.location()}/{inner}").append(rows([1]))
    findings = icegauge.findings(folder(table))
    assert findings["shared_folder"]["examples"] == [inner]
    assert findings["unreferenced_files"]["count"] == 1
    assert deleting(icegauge, folder(table)) == {"expire_snapshots"}


@pytest.mark.parametrize("name", ["_delta_log/00000000000000000000.json", "hive_table/000000_0"])
def test_a_table_of_another_format_is_no_orphan(icegauge, tmp_path, name):
    table = with_orphan(appended(tmp_path, 1))
    (folder(table) / name).parent.mkdir()
    (folder(table) / name).write_text("{}")
    assert "shared_folder" in icegauge.findings(folder(table))
    assert deleting(icegauge, folder(table)) == set()


@pytest.mark.parametrize("is_fork", [False, True])
def test_two_tables_in_one_folder_leave_each_other_alone(icegauge, tmp_path, is_fork):
    table, _ = overwritten(tmp_path / "one")
    second = catalog(tmp_path / "two")
    if is_fork:
        other = second.register_table("db.t", table.metadata_location)
    else:
        other = second.create_table("db.t", SCHEMA, location=table.location())
    for writer in (other, other, table):
        writer.append(rows([1]))
    for each in (table, other):
        assert "shared_folder" in icegauge.findings(each.metadata_location)
        assert deleting(icegauge, each.metadata_location) == set()


def test_no_statement_deletes_the_original_of_a_copy(icegauge, tmp_path):
    table = with_orphan(overwritten(tmp_path / "old")[0])
    copy = shutil.copytree(folder(table), tmp_path / "copy")
    assert {"old_snapshots", "unreferenced_files"} <= icegauge.findings(copy).keys()
    assert deleting(icegauge, copy) == set()
    before = contents(folder(table))
    assert load(icegauge.relocate(copy))["location"] == str(copy)
    assert deleting(icegauge, copy) == {"expire_snapshots", "remove_orphan_files"}
    assert contents(folder(table)) == before


def test_no_statement_deletes_files_that_were_imported_or_are_shared(icegauge, tmp_path):
    table = appended(tmp_path / "one", 0, **SHORT_RETENTION)
    pq.write_table(rows([1]), tmp_path / "borrowed.parquet")
    table.add_files([f"{tmp_path}/borrowed.parquet"])
    table.overwrite(rows([2]))
    shared = with_orphan(overwritten(tmp_path / "two", **{"gc.enabled": "false"})[0])
    for each in (table, shared):
        assert "old_snapshots" in icegauge.findings(folder(each))
        assert deleting(icegauge, folder(each)) == set()
