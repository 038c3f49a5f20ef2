"""Ways in which other tools' clean-ups have deleted files that were needed."""

import json
import os
import shutil

import fastavro
import pyarrow.parquet as pq
import pytest
from care_tables import edit_avro
from lake import sqlite_catalog
from pyiceberg.table.statistics import StatisticsFile
from upkeep_tables import (
    NAME,
    NO_RETENTION,
    age,
    backdate,
    edit_metadata,
    folder,
    history,
    maintain,
    needed_by,
    only,
    removed,
    snapshot_files,
    stray,
    worn,
)
from writing_homes import s3_home
from writing_lake import data_files, files_below, ids, local, orders

DELETING = ("--only", "expire,metadata,orphans")
LOOSE = NO_RETENTION | {"write.metadata.previous-versions-max": "1"}


def littered(lake, properties=None, **options):
    """Each step that deletes would find something in it."""
    table = worn(lake, 2, LOOSE | (properties or {}), **options)
    table.overwrite(orders(7))
    stray(folder(table) / "data/orphan.parquet")
    age(files_below(folder(table)))
    return table


def statuses(steps):
    return {step["status"] for step in steps.values()}


def test_with_no_trap_each_step_deletes(lake):
    littered(lake)
    assert statuses(maintain(lake, NAME, *DELETING)) == {"done"}
    assert snapshot_files(lake.table()) == needed_by(lake.table())


def respell(table, spell):
    """Changes the paths that the current snapshot has for its data files."""

    def edit(entry):
        entry["data_file"]["file_path"] = spell(entry["data_file"]["file_path"])

    def measure(manifest):
        edit_avro(local(manifest["manifest_path"]), edit)
        manifest["manifest_length"] = local(manifest["manifest_path"]).stat().st_size

    edit_avro(local(table.current_snapshot().manifest_list), measure)
    age(files_below(folder(table)))


@pytest.mark.parametrize("prefix", ["", "file:"])
def test_e1_another_spelling_of_a_path_makes_no_orphan(lake, prefix):
    table = worn(lake, 1)
    respell(table, lambda path: prefix + str(local(path)))
    with lake.unchanged():
        assert only(lake, "orphans")["status"] == "nothing_to_do"


def test_e1_the_same_path_under_another_prefix_stops_the_clean_up(lake):
    table, mount = worn(lake, 1), lake.home / "mount"
    mount.symlink_to(lake.warehouse)
    respell(table, lambda path: path.replace(str(lake.warehouse), str(mount)))
    with lake.unchanged():
        assert "under another address" in only(lake, "orphans", status=2)["summary"]
    assert ids(lake.table()) == [0, 1]


def test_e1_expiry_spares_a_file_that_a_kept_snapshot_has_under_another_prefix(lake):
    table, mount = worn(lake, 1, NO_RETENTION), lake.home / "mount"
    mount.symlink_to(lake.warehouse)
    [file] = data_files(table)
    table.delete()
    table.add_files([file.file_path.replace(str(lake.warehouse), str(mount))])
    assert len(only(lake, "expire")["snapshots"]) == 2
    assert ids(lake.table()) == [0, 1]


def test_e1_a_copy_deletes_nothing_of_its_original(lake):
    copy = shutil.copytree(folder(littered(lake)), lake.warehouse / "copy")
    assert "relocate" in lake.refuses("maintain", copy, "--apply", *DELETING)


def test_e2_a_new_table_in_a_renamed_one_s_folder_stops_the_clean_up(lake):
    old = littered(lake)
    lake.catalog.rename_table("db.t", "db.renamed")
    assert littered(lake).location() == old.location()
    with lake.unchanged():
        for name in (NAME, "lake.db.renamed"):
            steps = maintain(lake, name, *DELETING, status=2)
            assert statuses(steps) == {"error"} and "same folder" in steps["orphans"]["summary"]


@pytest.mark.parametrize("inner", ["t/inner", "t/data/k=1/inner", "t/metadata/inner", "t-backup", "t2"])
def test_e3_a_table_inside_or_beside_the_folder_is_left_alone(lake, inner):
    table = littered(lake)
    other = littered(lake, name="other", location=str(folder(table).parent / inner))
    before = files_below(folder(other))
    assert removed(maintain(lake, NAME, *DELETING)["orphans"]) == {folder(table) / "data/orphan.parquet"}
    assert (files_below(folder(other)), ids(lake.table())) == (before, [7])


def test_e3_a_key_that_only_starts_like_the_folder_is_left_alone(lake, store):
    with s3_home(lake, store) as home:
        home.create()
        others = {f"lake/db/{name}": b"1" for name in ("t-backup/data/a.parquet", "t.parquet", "t2/b")}
        store.objects |= others | {"lake/db/t/data/orphan.parquet": b"1"}
        assert only(lake, "orphans", home.name())["removed"] == ["s3://lake/db/t/data/orphan.parquet"]
        assert others.items() <= store.objects.items()


def test_e3_no_link_leads_the_clean_up_out_of_the_folder(lake):
    table, outside = littered(lake), stray(lake.home / "outside/a.parquet")
    (folder(table) / "data/linked").symlink_to(outside.parent)
    assert removed(maintain(lake, NAME, *DELETING)["orphans"]) == {folder(table) / "data/orphan.parquet"}
    assert outside.exists()


def test_e4_nothing_under_three_days_old_or_of_unknown_age_goes(lake):
    data = folder(worn(lake, 1)) / "data"
    old, *spared = (stray(data / f"{days}.parquet", days) for days in (3.01, 2.99, 0, -10, 99))
    os.utime(spared[-1], (0, 0))
    outcome = only(lake, "orphans")
    assert removed(outcome) == {old} and "Left 4 files" in outcome["summary"]
    assert all(file.exists() for file in spared)


def test_e4_a_file_that_is_committed_during_the_listing_stays(lake, store):
    def commit_at_the_listing(request):
        if request.is_listing and "delimiter" not in request.query and request.query["prefix"] == "db/t/":
            store.objects |= held

    with s3_home(lake, store) as home:
        home.create()
        before = dict(store.objects)
        lake.exec(f"INSERT INTO {home.in_sql()} VALUES (1, 1)")
        held = {name: store.objects.pop(name) for name in list(store.objects) if "/v2." in name or "hint" in name}
        store.objects |= before
        store.intercept = commit_at_the_listing
        assert only(lake, "orphans", home.name())["status"] == "nothing_to_do"
        assert ids(home.table("t")) == [1]


def test_e5_statistics_are_needed_for_as_long_as_their_snapshot(lake):
    table = worn(lake, 2, NO_RETENTION)
    files = {it.snapshot_id: stray(folder(table) / f"metadata/{it.snapshot_id}.stats") for it in table.snapshots()}
    sizes = {"file-size-in-bytes": 5}
    listed = [{"snapshot-id": key, "statistics-path": str(file), **sizes} for key, file in files.items()]
    for entry in listed:
        more = {"file-footer-size-in-bytes": 1, "blob-metadata": []}
        table.update_statistics().set_statistics(StatisticsFile.model_validate(entry | more)).commit()
    by_partition = [it | {"statistics-path": str(stray(local(it["statistics-path"] + "2")))} for it in listed]
    edit_metadata(table.metadata_location, lambda metadata: metadata.update({"partition-statistics": by_partition}))
    with lake.unchanged():
        only(lake, "orphans")
    maintain(lake, NAME, *DELETING)
    metadata = json.loads(local(lake.table().metadata_location).read_text())
    kept = [local(it["statistics-path"]) for it in metadata["statistics"] + metadata["partition-statistics"]]
    assert sorted(folder(table).glob("metadata/*.stats*")) == kept
    assert [file.stem for file in kept] == [str(table.current_snapshot().snapshot_id)] * 2


def test_e5_the_version_hint_the_logged_metadata_and_hadoop_s_files_stay(lake):
    table = lake.home / "t"
    lake.exec(f"CREATE TABLE '{table}' (id bigint); INSERT INTO '{table}' VALUES (1)")
    stray(table / "metadata/.v1.metadata.json.crc"), stray(table / "_SUCCESS")
    age(before := files_below(table))
    assert statuses(maintain(lake, table, *DELETING)) == {"nothing_to_do"}
    assert files_below(table) == before > {table / "metadata/version-hint.text"}


def test_e6_a_file_that_main_dropped_stays_for_a_branch_or_a_tag(lake):
    table = worn(lake, 3, NO_RETENTION)
    first, second, _ = (snapshot.snapshot_id for snapshot in table.snapshots())
    table.manage_snapshots().create_tag(first, "first").create_branch(second, "audit").commit()
    table.delete("id < 2", branch="audit")
    table.append(orders(8), branch="audit")
    table.overwrite(orders(9))
    assert only(lake, "expire")["status"] == "done"
    table = lake.table()
    assert [ids(table, ref) for ref in ("first", "audit", "main")] == [[0, 1], [2, 3, 8], [9]]
    assert (len(table.snapshots()), snapshot_files(table)) == (3, needed_by(table))


def test_e6_a_file_that_was_dropped_and_added_again_or_rolled_back_to_stays(lake):
    table = worn(lake, 1, NO_RETENTION)
    [file] = data_files(table)
    table.delete()
    table.add_files([file.file_path])
    again = table.current_snapshot().snapshot_id
    table.overwrite(orders(9))
    table.manage_snapshots().rollback_to_snapshot(again).commit()
    only(lake, "expire")
    assert (history(lake.table()), snapshot_files(table)) == ({again: [0, 1]}, needed_by(lake.table()))


def cut(file, keep):
    """What is left is still an Avro file, as when it is cut between two blocks."""
    with file.open("rb") as stream:
        reader = fastavro.reader(stream)
        entries = list(reader)[:keep]
    with file.open("wb") as stream:
        fastavro.writer(stream, json.loads(reader.metadata["avro.schema"]), entries, metadata=reader.metadata)


@pytest.mark.parametrize("damage", ["lost manifest", "short manifest", "short list"])
@pytest.mark.parametrize("step", ["expire", "orphans"])
def test_e6_nothing_goes_while_metadata_is_damaged(lake, step, damage):
    table = worn(lake, 2, NO_RETENTION)
    if damage != "short list":
        only(lake, "manifests")
    if step == "orphans":
        only(lake, "expire")
    snapshot = lake.table().current_snapshot()
    manifest = local(snapshot.manifests(table.io)[0].manifest_path)
    if damage == "lost manifest":
        manifest.unlink()
    else:
        cut(manifest if damage == "short manifest" else local(snapshot.manifest_list), 1)
    age(before := files_below(folder(table)))
    assert "not known" in only(lake, step, status=2)["summary"]
    assert files_below(folder(table)) == before


def test_e7_gc_enabled_false_is_obeyed(lake):
    littered(lake, {"gc.enabled": "false"})
    with lake.unchanged():
        assert statuses(maintain(lake, NAME, *DELETING)) == {"skipped"}


def test_e7_files_that_were_added_from_elsewhere_outlive_their_compaction(lake):
    table = worn(lake, 0, NO_RETENTION)
    borrowed = [lake.warehouse / f"db/t-{number}.parquet" for number in range(5)]
    for number, file in enumerate(borrowed):
        pq.write_table(orders(number), file)
    table.add_files(list(map(str, borrowed)))
    assert only(lake, "compact")["files_removed"] == 5
    assert "Left 5 files outside" in maintain(lake, NAME, *DELETING)["expire"]["summary"]
    assert all(file.exists() for file in borrowed) and ids(lake.table()) == list(range(5))


def test_e7_a_data_folder_that_two_tables_share_has_no_orphans(lake):
    shared = {"write.data.path": str(lake.warehouse / "rows")}
    other, _ = worn(lake, 1, shared, "other"), littered(lake, shared)
    age(files_below(lake.warehouse))
    maintain(lake, NAME, *DELETING)
    assert (ids(other), ids(lake.table()), len(files_below(lake.warehouse / "rows"))) == ([0, 1], [7], 2)


@pytest.mark.parametrize("commits", [1, 3])
def test_e7_a_second_registration_that_has_committed_stops_the_clean_up(lake, commits):
    table = littered(lake)
    fork = sqlite_catalog(lake.home / "second")
    fork.create_namespace("db")
    other = fork.register_table("db.t", table.metadata_location)
    for number in range(commits):
        other.append(orders(number))
    age(files_below(folder(table)))
    with lake.unchanged():
        assert statuses(maintain(lake, NAME, *DELETING, status=2)) == {"error"}


def test_e8_the_snapshot_of_each_flink_job_s_last_checkpoint_stays(lake):
    table = worn(lake, 0)
    for number, job in enumerate(["a", "a", None, "b", "b", None, None]):
        checkpoint = {"flink.job-id": job, "flink.operator-id": "o", "flink.max-committed-checkpoint-id": str(number)}
        table.append(orders(number), snapshot_properties=checkpoint if job else {})
    backdate(table.metadata_location, *[10] * 7)
    before = list(history(table).items())
    assert "Flink" in only(lake, "expire")["summary"]
    # The restored job seeks its commit from the head down, so the line above it must be whole.
    assert history(lake.table()) == dict([before[1], *before[4:]])
