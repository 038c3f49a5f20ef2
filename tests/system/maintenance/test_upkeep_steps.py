"""What each step does to a table that PyIceberg writes and reads."""

import json
import random

import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from lake import ROWS, write
from pyiceberg.transforms import IdentityTransform
from pyiceberg.types import StringType
from upkeep_tables import (
    NAME,
    NO_RETENTION,
    age,
    amounts,
    backdate,
    by_amount,
    by_step,
    clause,
    done,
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
from writing_homes import folder_table
from writing_lake import data_files, delete_files, files_below, ids, local, orders, records, rows

STEPS = ["lifecycle", "compact", "manifests", "expire", "metadata"]
LIFECYCLE = {"icegauge.lifecycle-days": "30"}
SHORT_LOG = {"write.metadata.previous-versions-max": "2"}


def paths(table):
    return {local(file.file_path) for file in data_files(table)}


def test_a_dry_run_changes_nothing_and_foretells_each_step(lake):
    table = by_amount(lake, NO_RETENTION | LIFECYCLE | SHORT_LOG)
    for number in range(6):
        table.append(amounts({number: min(number, 1)}))
    backdate(table.metadata_location, 40)
    stray(folder(table) / "data/orphan.parquet")
    with lake.unchanged():
        told = lake.json("maintain", NAME)
        assert "Add --apply" in lake.run("maintain", NAME).stdout
    assert (told["applied"], list(by_step(told))) == (False, STEPS)
    for step in ["orphans", "metadata", "manifests", "lifecycle", "compact", "expire"]:
        with lake.unchanged():
            [planned] = lake.json("maintain", NAME, "--only", step)["steps"]
        outcome = only(lake, step)
        assert (planned["status"], outcome["status"]) == ("planned", "done"), step
        assert (removed(planned), planned["bytes_removed"]) == (removed(outcome), outcome["bytes_removed"]), step
    assert ids(lake.table()) == [1, 2, 3, 4, 5]


@pytest.mark.parametrize("version", ["1", "2"])
def test_one_run_leaves_a_healthy_table_and_a_second_nothing_to_do(lake, version):
    table = worn(lake, 6, NO_RETENTION | {"format-version": version})
    old = paths(table)
    steps = maintain(lake)
    assert (removed(steps["compact"]), steps["compact"]["files_added"]) == (old, 1)
    maintain(lake)
    table = lake.table()
    assert list(history(table).values()) == [list(range(12))]
    assert (table.current_snapshot().summary.operation.value, table.format_version) == ("replace", int(version))
    assert snapshot_files(table) == needed_by(table)
    with lake.unchanged():
        assert done(maintain(lake)) == []
    assert lake.json("health", NAME, "--verify")["findings"] == []


def test_a_table_in_a_folder_needs_no_catalog(lake):
    table = lake.home / "t"
    inserts = "".join(f"; INSERT INTO '{table}' VALUES ({number})" for number in range(5))
    lake.exec(f"CREATE TABLE '{table}' (id bigint) {clause(NO_RETENTION | SHORT_LOG)}{inserts}")
    assert {"compact", "expire", "metadata"} <= set(done(maintain(lake, table)))
    assert (ids(folder_table(table)), len(list(table.glob("metadata/*.json")))) == (list(range(5)), 3)
    assert lake.json("scan", table)["rows"] == 5


def test_an_empty_table_has_nothing_to_do(lake):
    worn(lake, 0, NO_RETENTION | LIFECYCLE)
    with lake.unchanged():
        steps = maintain(lake, NAME, "--only", ",".join([*STEPS, "orphans"]))
    assert {step["status"] for step in steps.values()} == {"nothing_to_do"}
    assert "`compact`" in lake.refuses("maintain", NAME, "--only", "compcat")


def test_compact_leaves_a_partition_with_under_five_small_files(lake):
    table = by_amount(lake)
    for number in range(5):
        table.append(amounts({number: 1} | ({10 + number: 2} if number else {})))
    before, few = history(table), {local(task.file.file_path) for task in table.scan("amount = 2").plan_files()}
    outcome = only(lake, "compact")
    table = lake.table()
    [new] = paths(table) - few
    assert (len(few & paths(table)), outcome["bytes_added"]) == (4, new.stat().st_size)
    assert history(table) == before | {int(outcome["snapshots"][0]): [0, 1, 2, 3, 4, 11, 12, 13, 14]}
    assert table.scan("amount = 1 and id >= 4").to_arrow()["id"].to_pylist() == [4]


@pytest.mark.parametrize(("deleted", "status"), [(1, "nothing_to_do"), (12, "done")])
@pytest.mark.parametrize("version", [2, 3])
def test_compact_takes_a_lone_file_once_enough_of_it_is_deleted(lake, version, deleted, status):
    lake.create(version=version)
    lake.load(lake.orders(*range(40)))
    lake.exec(f"DELETE FROM db.t WHERE id < {deleted}")
    assert only(lake, "compact")["status"] == status
    assert (ids(lake.table()), len(delete_files(lake.table()))) == (list(range(deleted, 40)), status != "done")


def test_compact_cuts_a_large_file_to_the_target_once(lake):
    table, dice, target = worn(lake, 0), random.Random(1), 40_000
    table.append(amounts({number: dice.getrandbits(60) for number in range(20_000)}))
    before = table.scan().to_arrow().sort_by("id")
    table.transaction().set_properties({"write.target-file-size-bytes": str(target)}).commit_transaction()
    assert only(lake, "compact")["files_added"] > 3
    assert max(file.file_size_in_bytes for file in data_files(lake.table())) <= 1.8 * target
    assert lake.table().scan().to_arrow().sort_by("id") == before
    assert only(lake, "compact")["status"] == "nothing_to_do"


def test_compact_writes_the_current_schema_partitioning_and_order(lake):
    table = worn(lake, 0)
    for number in (3, 9, 1, 7, 5):
        table.append(amounts({number: 1, number + 1: 2}))
    table.update_schema().rename_column("amount", "kind").add_column("note", StringType()).commit()
    table.update_spec().add_identity("kind").commit()
    table.update_sort_order().desc("id", IdentityTransform()).commit()
    before = rows(table)
    only(lake, "compact")
    table = lake.table()
    files = sorted(data_files(table), key=lambda file: file.partition[0])
    assert [(file.spec_id, file.sort_order_id, file.partition[0]) for file in files] == [(1, 1, 1), (1, 1, 2)]
    stored = pq.ParquetFile(local(files[0].file_path)).read().to_pydict()
    assert stored == {"id": [9, 7, 5, 3, 1], "kind": [1] * 5, "note": [None] * 5}
    assert rows(table) == before


def test_compact_keeps_nested_values_and_odd_partitions(lake):
    nested = pa.struct({"tags": pa.list_(pa.string()), "sizes": pa.map_(pa.string(), pa.float32())})
    values = [None, {"tags": None, "sizes": []}, {"tags": [None, ""], "sizes": [("a", None), ("b", -0.0)]}]
    places = pa.array([None, "", "a/b=c"])
    batch = pa.table({"id": pa.array([0, 1, 2]), "place": places, "more": pa.array(values, nested)})
    table = lake.catalog.create_table("db.t", batch.schema)
    table.update_spec().add_identity("place").commit()
    for _ in range(5):
        table.append(batch)
    before = repr(rows(table))
    assert only(lake, "compact")["files_added"] == 3
    assert repr(rows(lake.table())) == before
    assert [lake.table().scan(where).count() for where in ("place is null", "place = ''")] == [5, 5]


def test_compact_copies_good_row_groups_as_they_are(lake):
    table, dice = worn(lake, 0), random.Random(1)
    for first in range(0, 5000, 1000):
        table.append(amounts({first + number: dice.getrandbits(60) for number in range(1000)}))
    table.append(amounts({-1: -1}))
    table.update_schema().rename_column("amount", "total").commit()
    table.transaction().set_properties({"write.parquet.row-group-size-bytes": "16000"}).commit_transaction()
    before, large = rows(table), max(paths(table), key=lambda file: file.stat().st_size)
    chunk = pq.read_metadata(large).row_group(0).column(1)
    only(lake, "compact")
    [new] = paths(lake.table())
    start = chunk.dictionary_page_offset or chunk.data_page_offset
    assert large.read_bytes()[start : start + chunk.total_compressed_size] in new.read_bytes()
    assert rows(lake.table()) == before
    assert [lake.table().scan(f"id = {number}").count() for number in (-1, 4999)] == [1, 1]


@pytest.mark.parametrize("version", ["1", "2"])
def test_manifests_are_merged_by_spec_and_keep_what_their_entries_say(lake, version):
    def entries(table):
        manifests = table.current_snapshot().manifests(table.io)
        return {
            it.data_file.file_path: (it.snapshot_id, it.sequence_number, it.data_file.lower_bounds)
            for manifest in manifests
            for it in manifest.fetch_manifest_entry(table.io)
        }

    table = worn(lake, 2, {"format-version": version})
    table.update_spec().add_identity("amount").commit()
    for amount in (2, 3, 4):
        table.append(amounts({10 * amount: amount}))
    before, outcome = entries(table), only(lake, "manifests")
    table = lake.table()
    assert (outcome["files_removed"], len(records(table.current_snapshot().manifest_list))) == (5, 2)
    assert entries(table) == before
    assert [table.scan(f"amount = {amount}").count() for amount in (1, 2, 4)] == [4, 1, 1]


def test_manifests_of_the_size_that_the_table_wants_are_left(lake):
    worn(lake, 3, {"commit.manifest.target-size-bytes": "1000"})
    assert only(lake, "manifests")["status"] == "nothing_to_do"


def test_expire_keeps_five_days_and_deletes_what_only_older_snapshots_need(lake):
    table = worn(lake, 1)
    table.overwrite(orders(2))
    table.append(orders(3))
    backdate(table.metadata_location, 7, 6, 4.9)
    before, old = history(table), snapshot_files(table)
    sizes = {file: file.stat().st_size for file in old}
    outcome = only(lake, "expire")
    table = lake.table()
    assert outcome["snapshots"] == list(map(str, before))[:2]
    assert history(table) == dict(list(before.items())[2:])
    assert snapshot_files(table) == needed_by(table) == old - removed(outcome)
    assert outcome["bytes_removed"] == sum(sizes[file] for file in removed(outcome))
    assert [entry.snapshot_id for entry in table.history()] == list(before)[2:]


def test_a_load_is_known_again_after_its_snapshot_has_expired(lake):
    worn(lake, 0, NO_RETENTION)
    for day in (1, 2):
        lake.load(lake.orders(day), "--load-id", day)
    assert len(only(lake, "expire")["snapshots"]) == 1
    assert [lake.load(lake.orders(day), "--load-id", day)["rows_added"] for day in (1, 2, 3)] == [0, 0, 1]


def test_metadata_deletes_the_files_that_the_log_has_dropped(lake):
    table = worn(lake, 5, SHORT_LOG)
    kept = {local(it.metadata_file) for it in table.metadata.metadata_log} | {local(table.metadata_location)}
    old = set(folder(table).glob("metadata/*.json")) - kept
    before = files_below(folder(table))
    assert removed(only(lake, "metadata")) == old == before - files_below(folder(table))
    assert (len(old), ids(lake.table())) == (3, list(range(10)))


def test_metadata_stays_if_the_table_says_so(lake):
    worn(lake, 4, SHORT_LOG | {"write.metadata.delete-after-commit.enabled": "false"})
    with lake.unchanged():
        assert only(lake, "metadata")["status"] == "skipped"


def test_lifecycle_drops_the_partitions_that_have_had_no_write(lake):
    table = worn(lake, 1, LIFECYCLE)
    table.update_spec().add_identity("amount").commit()
    table.append(amounts({10: 1, 20: 2, 30: 3, 31: 3}))
    table.append(amounts({21: 2}))
    lake.exec("DELETE FROM db.t WHERE id = 31")
    backdate(lake.table().metadata_location, 50, 31, 29)
    assert only(lake, "lifecycle")["files_removed"] == 1
    assert ids(lake.table()) == [0, 1, 20, 21, 30]


def test_lifecycle_does_nothing_without_one(lake):
    table = by_amount(lake)
    table.append(orders(1))
    backdate(table.metadata_location, 5000)
    with lake.unchanged():
        assert only(lake, "lifecycle")["status"] == "nothing_to_do"


def test_lifecycle_counts_neither_a_compaction_nor_an_expiry_as_a_write(lake):
    lake.exec("CREATE TABLE db.t (id bigint) PARTITIONED BY (amount bigint) LIFECYCLE 30")
    table = lake.table()
    for number in range(5):
        table.append(amounts({number: 1}))
    backdate(table.metadata_location, *[20] * 5)
    assert {"compact", "expire"} <= set(done(maintain(lake)))
    lake.table().append(amounts({10: 2}))
    for days, left in [(21, [0, 1, 2, 3, 4, 10]), (19, [10])]:
        lake.exec(f"ALTER TABLE db.t SET TBLPROPERTIES ('icegauge.lifecycle-days'='{days}')")
        only(lake, "lifecycle")
        assert ids(lake.table()) == left


def test_lifecycle_dates_no_file_by_an_older_snapshot_of_version_1(lake):
    table = by_amount(lake, LIFECYCLE | {"format-version": "1"})
    table.append(amounts({1: 1}))
    table.append(amounts({2: 2}))
    table.transaction().upgrade_table_version(2).commit_transaction()
    table.append(amounts({3: 3}))
    first, second, _ = (snapshot.snapshot_id for snapshot in table.snapshots())
    table.manage_snapshots().create_tag(first, "first").commit()
    table.maintenance.expire_snapshots().by_id(second).commit()
    backdate(lake.table().metadata_location, 100)
    only(lake, "lifecycle")
    assert ids(lake.table()) == [2, 3]


def test_lifecycle_takes_a_partition_s_vectors_with_it(lake):
    lake.exec("""
        CREATE TABLE db.t (id bigint) PARTITIONED BY (amount bigint) TBLPROPERTIES ('format-version'='3') LIFECYCLE 30;
        INSERT INTO db.t VALUES (1, 1), (2, 1);
        DELETE FROM db.t WHERE id = 1;
        INSERT INTO db.t VALUES (3, 2)
    """)
    backdate(lake.table().metadata_location, 40, 40)
    only(lake, "lifecycle")
    assert (ids(lake.table()), delete_files(lake.table())) == ([3], [])


def test_orphans_go_only_when_they_are_named(lake):
    table = write(lake.catalog, "db.t")
    age(files_below(folder(table)))
    orphans = {stray(folder(table) / name) for name in ("data/a.parquet", "data/place=a%2Fb/b", "metadata/c.avro")}
    assert list(maintain(lake)) == STEPS
    before = files_below(folder(table))
    outcome = only(lake, "orphans")
    assert removed(outcome) == orphans == before - files_below(folder(table))
    assert (outcome["bytes_removed"], rows(lake.table())) == (15, ROWS.to_pylist())


def test_a_step_that_fails_stops_no_other(lake):
    table = worn(lake, 5, NO_RETENTION)
    min(paths(table)).write_bytes(b"not Parquet")
    before = paths(table)
    steps = maintain(lake, status=2)
    assert (steps["compact"]["status"], done(steps)) == ("error", ["manifests", "expire"])
    assert min(before).name in steps["compact"]["summary"]
    assert paths(lake.table()) == before == set(folder(table).glob("data/*"))


@pytest.mark.parametrize("option", [("--no-values",), ("--redact", "amount")])
def test_a_redacted_partition_is_in_no_path(lake, option):
    table = by_amount(lake, NO_RETENTION)
    for number in range(5):
        table.append(amounts({number: 424242424242}))
    steps = maintain(lake, NAME, *option)
    assert steps["compact"]["files_removed"] == 5 and "424242424242" not in json.dumps(steps)
