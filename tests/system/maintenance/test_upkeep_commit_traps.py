"""Ways in which compactions have lost, doubled or revived rows. A proxy before the catalog times each race."""

from io import BytesIO

import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from catalog_servers import java
from upkeep_java import JavaOrders, without
from upkeep_tables import NO_RETENTION, clause, history, maintain, needed_by, only, snapshot_files
from writing_homes import after, made_but_503, made_but_dropped, only_503, response, rest_home, s3_home
from writing_lake import data_files, ids, orders

IDS = list(range(5))


@pytest.fixture(scope="module")
def rest(tmp_path_factory, spark):
    """Spark knows it as `rest`."""
    with java("rest", tmp_path_factory.mktemp("rest")) as port:
        settings = {".type": "rest", ".uri": f"http://127.0.0.1:{port}", ".cache-enabled": "false"}
        for key, value in {"": "org.apache.iceberg.spark.SparkCatalog", **settings}.items():
            spark.conf.set(f"spark.sql.catalog.rest{key}", value)
        spark.sql("CREATE NAMESPACE rest.db")
        yield port


@pytest.fixture
def home(lake, rest):
    with rest_home(lake, rest) as own:
        yield own


@pytest.fixture
def s3(lake, store):
    with s3_home(lake, store) as own:
        yield own


@pytest.fixture(params=["home", "s3"])
def either(request):
    return with_small_files(request.getfixturevalue(request.param))


def with_small_files(home):
    name = home.in_sql()
    inserts = "".join(f"; INSERT INTO {name} VALUES ({number}, 1)" for number in IDS)
    home.lake.exec(f"CREATE TABLE {name} (id bigint, amount bigint) {clause(NO_RETENTION)}{inserts}")
    return home


def filled(spark, version=2, properties=None):
    """Each of its two partitions has five files."""
    table = JavaOrders(spark, version, properties, "rest.db")
    table.partition()
    return table, table.fill()


def own_name(table):
    return table.name.replace("rest.", "lake.")


def compact_after(home, table, *rivals):
    home.door.faults = list(map(after, rivals))
    outcome = only(home.lake, "compact", own_name(table))
    assert not home.door.faults
    seen = home.catalog.load_table(table.name.removeprefix("rest."))
    assert snapshot_files(seen) == needed_by(seen)
    return outcome


@pytest.mark.parametrize(("version", "granularity"), [(2, "file"), (2, "partition"), (3, "file")])
def test_e9_a_delete_that_lands_meanwhile_keeps_its_rows_deleted(home, spark, version, granularity):
    table, rows = filled(spark, version, {"write.delete.granularity": granularity})
    outcome = compact_after(home, table, lambda: table.sql("DELETE FROM {} WHERE id IN (1, 5)"))
    assert "Left 5 files that another writer changed" in outcome["summary"]
    assert (table.counts()[0], table.orders()) == (6, without(rows, 1, 5))
    compact_after(home, table)
    assert (table.counts(), table.orders()) == ((2, 0), without(rows, 1, 5))


def test_e9_every_try_checks_for_deletes(home, spark):
    table, rows = filled(spark)
    rivals = [lambda: table.append({100: 1}), lambda: table.sql("DELETE FROM {} WHERE id = 1")]
    compact_after(home, table, *rivals, lambda: table.sql("DELETE FROM {} WHERE id = 2"))
    assert table.orders() == without(rows, 1, 2) | {100: 1}


def test_e9_a_vector_that_grows_meanwhile_is_not_taken_for_the_old_one(home, spark):
    table, rows = filled(spark, 3)
    table.sql("DELETE FROM {} WHERE id = 1")
    compact_after(home, table, lambda: table.sql("DELETE FROM {} WHERE id IN (3, 5)"))
    assert table.orders() == without(rows, 1, 3, 5)


def test_e9_a_file_that_is_rewritten_or_dropped_meanwhile_does_not_come_back(home, spark):
    table, rows = filled(spark, 1)
    compact_after(home, table, lambda: table.sql("DELETE FROM {} WHERE id IN (0, 2, 5)"))
    assert table.orders() == without(rows, 0, 2, 5)


def test_e9_a_delete_that_is_rolled_back_meanwhile_is_not_applied(home, spark):
    table, rows = filled(spark)
    whole = table.table.currentSnapshot().snapshotId()
    table.upsert({}, gone=[1, 2])
    compact_after(home, table, lambda: table.table.manageSnapshots().rollbackTo(whole).commit())
    assert table.orders() == rows


def test_e9_two_compactions_at_once_double_no_row(home, spark):
    table, rows = filled(spark)
    outcome = compact_after(home, table, lambda: only(home.lake, "compact", own_name(table)))
    assert (outcome["files_added"], table.counts(), table.orders()) == (0, (2, 0), rows)


@pytest.mark.parametrize("by_partition", [False, True])
@pytest.mark.parametrize("version", [2, 3])
def test_e10_an_equality_delete_that_lands_meanwhile_applies_to_the_new_files(home, spark, version, by_partition):
    table, rows = filled(spark, version)
    table.upsert({0: 10, 1: 10})
    outcome = compact_after(home, table, lambda: table.upsert({1: 20, 2: 20}, [3], by_partition))
    assert (outcome["files_added"], table.orders()) == (2, without(rows, 3) | {0: 10, 1: 20, 2: 20})


def test_e10_rows_do_not_move_out_of_the_reach_of_a_delete_that_lands_meanwhile(home, spark):
    def delete_in_the_old_partition():
        table.partition()
        table.upsert({}, [1], by_partition=True)

    table, rows = filled(spark)
    table.partition(by_kind=False)
    compact_after(home, table, delete_in_the_old_partition)
    assert table.orders() == without(rows, 1)


@pytest.mark.parametrize("version", [2, 3])
def test_e11_a_delete_names_no_file_that_was_just_compacted(home, spark, version):
    table, rows = filled(spark, version)
    home.door.faults = [after(lambda: only(home.lake, "compact", own_name(table)))]
    assert home.lake.exec(f"DELETE FROM {own_name(table)} WHERE id IN (1, 2)")["rows_deleted"] == 2
    assert (table.counts(), table.orders()) == ((2, 2), without(rows, 1, 2))


def test_e11_java_sees_that_the_file_of_its_position_delete_was_compacted(home, spark):
    table, _ = filled(spark)
    read = table.table.currentSnapshot().snapshotId()
    path = data_files(home.catalog.load_table(table.name.removeprefix("rest.")))[0].file_path
    delta = table.table.newRowDelta().validateFromSnapshot(read).validateDataFilesExist([path])
    deletes = table.file_metadata.deleteFileBuilder(table.table.spec()).ofPositionDeletes().withPartitionPath("kind=0")
    delta.addDeletes(deletes.withPath("deletes.parquet").withFileSizeInBytes(1).withRecordCount(1).build())
    maintain(home.lake, own_name(table))
    with pytest.raises(Exception, match="missing data files"):
        delta.commit()


def test_e13_a_column_that_is_renamed_meanwhile_keeps_its_values(home, spark):
    table, rows = filled(spark)
    outcome = compact_after(home, table, lambda: table.sql("ALTER TABLE {} RENAME COLUMN amount TO total"))
    assert (outcome["files_added"], table.orders()) == (2, rows)


def with_column(rows, values):
    return rows.set_column(1, rows.field(1), pa.array(values, pa.int64()))


CHANGES = {
    "none": lambda rows: rows,
    "a row is lost": lambda rows: rows.slice(1),
    "a row takes another's place": lambda rows: rows.take([0, 0, 2, 3, 4]),
    "a column is null": lambda rows: with_column(rows, [None] * 5),
    "a value changes": lambda rows: with_column(rows, [1, 1, 2, 1, 1]),
}


@pytest.mark.parametrize("change", [*CHANGES, "a bit flips", "it is cut short", "it is not kept"])
def test_e13_a_new_file_that_the_store_alters_is_caught_before_the_commit(s3, store, change):
    def altered(body):
        if change == "a bit flips":
            at = pq.read_metadata(BytesIO(body)).row_group(0).column(0).data_page_offset - 8
            return body[:at] + bytes([body[at] ^ 1]) + body[at + 1 :]
        if change == "it is cut short":
            return body[:-1]
        rows = CHANGES[change](pq.ParquetFile(BytesIO(body)).read())
        pq.write_table(rows, file := BytesIO(), store_schema=False, write_statistics=False)
        # It keeps its size, so that only its rows can give it away.
        small = file.getvalue()
        footer = 8 + int.from_bytes(small[-8:-4], "little")
        return small[:-footer] + bytes(len(body) - len(small)) + small[-footer:]

    def alter(request):
        if request.method == "PUT" and request.path.endswith(".parquet"):
            reply, name = store.answer(request), request.path[1:]
            body = store.objects.pop(name)
            store.objects |= {} if change == "it is not kept" else {name: altered(body)}
            return reply

    with_small_files(s3)
    store.intercept, before, commits = alter, dict(store.objects), len(s3.door.commits)
    if change == "none":
        assert only(s3.lake, "compact", s3.name())["status"] == "done"
    else:
        assert only(s3.lake, "compact", s3.name(), status=2)["files_added"] == 0
        assert (store.objects, len(s3.door.commits)) == (before, commits)
    assert ids(s3.table("t")) == IDS


@pytest.mark.parametrize("step", ["compact", "manifests", "expire"])
def test_e15_no_file_is_deleted_while_a_commit_may_yet_arrive(either, step):
    def hold(deliver):
        held.append(deliver)
        return response(503)

    held, before = [], history(either.table("t"))
    either.door.faults = [hold] + [lambda _: response(403)] * 50
    assert "not known whether" in only(either.lake, step, either.name(), status=2)["summary"]
    assert history(either.table("t")) == before
    held[0]()
    now = history(either.table("t"))
    assert (len(now), ids(either.table("t"))) == (1 if step == "expire" else 6, IDS)


def test_e15_an_expiry_that_is_refused_deletes_nothing(either):
    before = history(either.table("t"))
    either.door.faults = [lambda _: response(403)] * 50
    assert only(either.lake, "expire", either.name(), status=2)["files_removed"] == 0
    assert history(either.table("t")) == before


def test_e15_an_expiry_that_loses_to_a_rollback_spares_what_is_now_current(home):
    table = with_small_files(home).table("t")
    table.overwrite(orders(9))
    second = table.snapshots()[1].snapshot_id
    home.door.faults = [after(lambda: table.manage_snapshots().rollback_to_snapshot(second).commit())]
    only(home.lake, "expire", home.name())
    table = home.table("t")
    assert (history(table), snapshot_files(table)) == ({second: [0, 1]}, needed_by(table))


def sent_twice(deliver):
    return deliver() and deliver()


@pytest.mark.parametrize("fault", [made_but_503, made_but_dropped, only_503, sent_twice, "late", "buried"])
def test_e16_each_commit_without_a_true_answer_is_made_once(either, fault):
    def late(deliver):
        either.door.faults.append(after(deliver))
        return response(503)

    def buried(deliver):
        deliver()
        either.lake.exec(f"ALTER TABLE {either.in_sql()} SET TBLPROPERTIES ('n'='{len(either.door.commits)}')")
        return response(503)

    for step, snapshots in [("manifests", 6), ("compact", 7), ("expire", 1)]:
        either.door.faults = [{"late": late, "buried": buried}.get(fault, fault)]
        outcome, table = only(either.lake, step, either.name()), either.table("t")
        assert (outcome["status"], len(table.snapshots()), ids(table)) == ("done", snapshots, IDS), step
        assert len(outcome["snapshots"]) == (6 if step == "expire" else 1)
