"""Iceberg's Java library makes tables that are hard to maintain, and judges what becomes of them.

ICEGAUGE_MAINTAINED_SEEDS lists the random tables of the Java reference to compact, such as `1 2 3`.
"""

import json
import os
import subprocess
from random import Random

import pytest
from care_tables import contents, fixture, hinted, load
from servers import TOOLS
from upkeep_java import JavaOrders, without
from upkeep_tables import DAY_MS, NO_RETENTION, backdate, done, maintain, needed, only, set_properties
from writing_model import JavaTable, Model

SEEDS = os.environ.get("ICEGAUGE_MAINTAINED_SEEDS", "6").split()
TARGET = "write.target-file-size-bytes"


def reference(*arguments):
    return subprocess.run([TOOLS / "reference/run", *arguments], check=True, stdout=subprocess.PIPE).stdout


@pytest.mark.parametrize(("version", "granularity"), [(2, "file"), (2, "partition"), (3, "file")])
def test_every_kind_of_delete_is_applied_and_dropped(shared_lake, spark, version, granularity):
    table = JavaOrders(spark, 2, {"write.delete.granularity": granularity})
    table.partition()
    rows = table.fill(2)
    table.sql("DELETE FROM {} WHERE id IN (0, 1, 4)")
    table.table.updateProperties().set("format-version", str(version)).commit()
    table.sql("DELETE FROM {} WHERE id = 5")
    table.upsert({2: 20, 0: 30}, gone=[3], by_partition=True)
    table.upsert({2: 40, 9: 50}, gone=[6])
    rows = without(rows, 1, 3, 4, 5, 6) | {0: 30, 2: 40, 9: 50}
    assert table.orders() == rows
    only(shared_lake, "compact", table.name)
    assert (table.counts(), table.orders()) == ((2, 0), rows)


@pytest.mark.parametrize("version", [1, 2, 3])
def test_every_type_keeps_its_values_and_true_bounds_through_evolution(shared_lake, spark, version):
    model, name = Model(Random(version)), f"lake.db.evolved{version}"
    spark.sql(
        f"CREATE TABLE {name} ({model.definition()}) USING iceberg PARTITIONED BY (bucket(2, id)) "
        f"TBLPROPERTIES ('format-version'='{version}')"
    )
    for file_format in ("parquet", "avro", "parquet"):
        spark.sql(f"ALTER TABLE {name} SET TBLPROPERTIES ('write.format.default'='{file_format}')")
        model.rows += (rows := model.new_rows(12))
        spark.sql(f"INSERT INTO {name} VALUES {model.values(rows)}")
    kind = model.columns["wide"]
    for change in ("RENAME COLUMN x TO y", "DROP COLUMN wide", f"ADD COLUMN wide {kind.sql}"):
        spark.sql(f"ALTER TABLE {name} {change}")
    model.rename_column("x", "y"), model.drop_column("wide"), model.add_column("wide", kind)
    for change in ("REPLACE PARTITION FIELD bucket(2, id) WITH year(d)", "WRITE ORDERED BY s DESC"):
        spark.sql(f"ALTER TABLE {name} {change}")
    assert only(shared_lake, "compact", name)["files_removed"] >= 5
    JavaTable(spark, name).check(model, pruned_scans=8)
    assert spark.sql(f"SELECT DISTINCT spec_id, sort_order_id FROM {name}.files").collect() == [(1, 1)]


def test_e12_a_delete_stays_while_it_applies_to_a_file_of_an_earlier_spec(shared_lake, spark):
    table = JavaOrders(spark)
    table.partition()
    rows = dict.fromkeys(range(60), 1)
    table.append(rows)
    table.upsert({}, gone=[0], by_partition=True)
    table.partition(by_kind=False)
    table.upsert({}, gone=[1])
    table.append(*({number: 2} for number in range(100, 105)))
    rows = without(rows, 0, 1) | dict.fromkeys(range(100, 105), 2)
    assert only(shared_lake, "compact", table.name)["files_removed"] == 5
    assert (table.counts(), table.orders()) == ((3, 2), rows)


def test_e12_a_delete_goes_once_it_applies_to_no_file(shared_lake, spark):
    table = JavaOrders(spark)
    table.append({1: 1})
    table.partition()
    # It reaches neither the file of the earlier spec nor the later one.
    table.upsert({}, gone=[1, 3], by_partition=True)
    table.append({3: 3})
    assert "no row needs" in only(shared_lake, "compact", table.name)["summary"]
    assert (table.counts(), table.orders()) == ((2, 0), {1: 1, 3: 3})


def test_e12_a_vector_stays_when_another_in_its_puffin_file_goes(shared_lake, spark):
    table = JavaOrders(spark, 3, NO_RETENTION)
    table.partition()
    table.append(rows := dict.fromkeys([0, 2, *range(1, 60, 2)], 1))
    table.sql("DELETE FROM {} WHERE id IN (0, 1)")
    assert len(list(table.folder.rglob("*.puffin"))) == 1
    assert {"compact", "expire"} <= set(done(maintain(shared_lake, table.name)))
    assert (table.counts(), table.orders()) == ((2, 1), without(rows, 0, 1))


def test_e14_both_lineage_columns_keep_their_values(shared_lake, spark):
    table = JavaOrders(spark, 3)
    table.partition()
    table.fill(3)
    table.sql("UPDATE {} SET amount = 2 WHERE id IN (1, 4)")
    for first in (100, 200):
        table.append(*({number: 1, number + 1: 1} for number in range(first, first + 10, 2)))
        before = table.lineage()
        for step in ("manifests", "compact"):
            assert only(shared_lake, step, table.name)["status"] == "done"
            assert table.lineage() == before
    table.append({300: 1})
    assert len({row_id for row_id, _ in table.lineage().values()}) == len(before) + 1


def test_e14_rows_of_version_2_get_their_ids_once(shared_lake, spark):
    table = JavaOrders(spark)
    rows = table.fill()
    table.table.updateProperties().set("format-version", "3").commit()
    only(shared_lake, "compact", table.name)
    before = table.lineage()
    assert len({int(row_id) for row_id, _ in before.values()}) == len(rows)
    assert {number: int(changed) for number, (_, changed) in before.items()} == {it: it // 4 + 1 for it in rows}
    table.append({100: 1})
    assert table.lineage().items() > before.items()


@pytest.mark.parametrize("seed", range(6))
def test_the_snapshots_branches_and_tags_that_expire_are_those_that_java_would_expire(shared_lake, spark, seed):
    def days():
        return dice.choice([2, 4, 6, 8]) * DAY_MS

    dice = Random(seed)
    limits = {"max-snapshot-age-ms": days(), "min-snapshots-to-keep": dice.randint(1, 3), "max-ref-age-ms": days()}
    chosen = {f"history.expire.{key}": value for key, value in limits.items() if dice.random() < 0.6}
    table = JavaOrders(spark, 1 + seed % 3, chosen)
    java = table.table
    for number in range(10):
        table.append({number: 1})
        head, manage, name = java.currentSnapshot(), java.manageSnapshots(), f"r{number}"
        match dice.choice(["tag", "branch", "rollback", None]):
            case "tag":
                manage.createTag(name, head.snapshotId())
            case "branch":
                manage.createBranch(name, head.snapshotId())
                dice.random() < 0.5 and manage.setMinSnapshotsToKeep(name, dice.randint(1, 3))
                dice.random() < 0.5 and manage.setMaxSnapshotAgeMs(name, days())
            case "rollback" if head.parentId():
                manage.rollbackTo(head.parentId()).commit()
                continue
            case _:
                continue
        (manage.setMaxRefAgeMs(name, days()) if dice.random() < 0.5 else manage).commit()
    backdate(str(table.metadata_file()), *(10.5 - number for number in range(10)))
    twin = f"{table.name}_twin"
    spark.sql(f"CALL lake.system.register_table('{twin}', '{table.metadata_file()}')")
    twin = JavaTable(spark, twin).table
    twin.expireSnapshots().cleanExpiredFiles(False).commit()
    # Its file would show that the folder is shared.
    expected = load(twin_file := twin.operations().refresh().metadataFileLocation())
    os.remove(twin_file)

    only(shared_lake, "expire", table.name)
    found = load(table.metadata_file())
    for key in ("snapshots", "refs", "snapshot-log"):
        assert found[key] == expected[key], key
    stored = {file for file in table.folder.rglob("[!.]*") if file.suffix in (".avro", ".parquet")}
    assert stored == needed(snapshot["manifest-list"] for snapshot in found["snapshots"])


def compact_and_compare(lake, table):
    """Every file is too large for a target of half the smallest, and so is written again."""
    expected = json.loads((table / "expected.json").read_text())[0]
    lake.run("relocate", table)
    old = {file for file in table.rglob("*") if file.suffix in (".parquet", ".orc", ".avro") and "data" in file.parts}
    target = min(file.stat().st_size for file in old) // 2
    set_properties(lake, table, NO_RETENTION | {TARGET: target, "history.expire.max-ref-age-ms": 1})
    assert {"compact", "expire"} <= set(done(maintain(lake, table)))
    only(lake, "expire", table)
    [current] = load(hinted(table))["snapshots"]
    assert not old & needed([current["manifest-list"]])
    found = json.loads(reference("read", hinted(table)))[0]
    assert found["rows"] == expected["rows"]
    for got, want in zip(found["columns"], expected["columns"], strict=True):
        exact = {figure: value for figure, value in want.items() if figure not in ("mean", "stddev")}
        assert {figure: got[figure] for figure in exact} == exact
    assert lake.json("health", table, "--verify")["status"] == "passed"


@pytest.mark.parametrize("name", ["deletes_orc", "deletion_vectors", "evolution", "imported"])
def test_java_s_own_tables_keep_their_figures(lake, name):
    compact_and_compare(lake, fixture(name, lake.home))


@pytest.mark.parametrize("seed", SEEDS)
def test_random_tables_keep_their_figures(lake, seed):
    reference("histories", lake.home, seed, "1")
    compact_and_compare(lake, lake.home / seed)


def test_a_table_with_a_type_that_is_not_written_is_refused_by_name(lake):
    lake.run("relocate", table := fixture("shredded_variants", lake.home))
    set_properties(lake, table, {TARGET: 100})
    before = contents(table)
    assert "variant" in only(lake, "compact", table, status=2)["summary"]
    assert contents(table) == before
