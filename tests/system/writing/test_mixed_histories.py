"""icegauge, Spark and PyIceberg take turns on a table. After every step Java reads the rows that a model says.

ICEGAUGE_HISTORIES is the number of histories (6; 200 for the long run), and ICEGAUGE_FIRST_SEED the first seed (1).
"""

import json
import os
import subprocess
from random import Random

import pytest
from care_tables import fixture, hinted
from pyiceberg.expressions import In
from servers import TOOLS
from writing_lake import Lake, lake_in
from writing_model import KINDS, JavaTable, Model, spark_on

FIRST = int(os.environ.get("ICEGAUGE_FIRST_SEED", "1"))
COUNT = int(os.environ.get("ICEGAUGE_HISTORIES", "6"))
STEPS = 7
# No two are on one column. The columns that they are not on may be renamed and dropped.
TERMS = [
    ["bucket(2, id)", "truncate(10, id)"],
    ["n", "truncate(10, n)"],
    ["s", "truncate(1, s)", "bucket(3, s)"],
    ["d", "month(d)", "year(d)"],
    ["day(moment)", "hour(moment)"],
    ["price", "bucket(2, price)"],
]
PARTITIONED = {"id", "n", "s", "d", "moment", "price"}


class History:
    """Each step is a method whose name starts with its engine's. It gives `False` if it cannot be taken now."""

    def __init__(self, lake: Lake, spark, seed: int) -> None:
        self.lake, self.spark, self.dice = lake, spark, Random(seed)
        self.model, self.version, self.name = Model(self.dice), 1 + seed % 3, f"lake.db.t{seed}"
        self.unused = [self.dice.choice(terms) for terms in self.dice.sample(TERMS, len(TERMS))]
        self.terms = [self.unused.pop() for _ in range(self.dice.randrange(3))]
        # The ids on the branch, until it is published and starts from main again, and those in the quarantine.
        self.branch: list[int] | None = None
        self.quarantined: list[int] = []
        self.gate = lake.rules({"check": "expression", "sql": "id % 3 <> 0"}) + ["--quarantine", f"{self.name}_bad"]

        partitioning = f"PARTITIONED BY ({', '.join(self.terms)})" if self.terms else ""
        creator = self.dice.choice([self.exec, self.exec, self.sql])
        order = self.dice.choice(["", "SORTED BY (s DESC, id)"]) if creator == self.exec else ""
        creator(
            f"CREATE TABLE {self.name} ({self.model.definition()}) USING iceberg {partitioning} {order} "
            f"TBLPROPERTIES ('format-version'='{self.version}')"
        )
        self.java = JavaTable(spark, self.name)

    def exec(self, sql: str) -> dict:
        print("  icegauge:", sql)
        return self.lake.exec(sql)

    def sql(self, sql: str) -> None:
        print("  Spark:", sql)
        self.spark.sql(sql)

    def load(self, rows: list, *options: object) -> dict:
        return self.lake.json("load", self.name, self.lake.parquet("rows", self.model.arrow(rows)), *options)

    def admit(self, rows: list, told: dict, is_gated: bool) -> None:
        bad = [row["id"] for row in rows if is_gated and row["id"] % 3 == 0]
        self.model.rows += [row for row in rows if row["id"] not in bad]
        self.quarantined += bad
        assert (told["rows_added"], told["rows_quarantined"]) == (len(rows) - len(bad), len(bad))
        if bad:
            assert JavaTable(self.spark, f"{self.name}_bad").ids() == sorted(self.quarantined)

    def icegauge_insert(self):
        rows = self.model.new_rows()
        self.admit(rows, self.exec(f"INSERT INTO {self.name} VALUES {self.model.values(rows)}"), False)

    def icegauge_load(self):
        rows, is_gated = self.model.new_rows(10), self.dice.random() < 0.6
        self.admit(rows, self.load(rows, *self.gate if is_gated else ()), is_gated)

    def icegauge_delete(self):
        if self.version == 1:
            return False
        where, condition = self.model.where()
        assert self.exec(f"DELETE FROM {self.name} WHERE {where}")["rows_deleted"] == self.model.delete(condition)

    def icegauge_branch(self):
        rows = self.model.new_rows()
        self.load(rows, "--ref", "audit")
        before = [row["id"] for row in self.model.rows] if self.branch is None else self.branch
        self.branch = sorted(before + [row["id"] for row in rows])
        self.model.apart += rows
        assert self.java.ids("audit") == self.branch

    def icegauge_publish(self):
        if not self.model.apart:
            self.icegauge_branch()
        is_gated = self.version > 1 and self.dice.random() < 0.6
        told = self.lake.json("publish", self.name, "--ref", "audit", *self.gate if is_gated else ())
        self.admit(self.model.apart, told, is_gated)
        self.model.apart, self.branch = [], None

    def icegauge_alter_schema(self):
        model, free = self.model, [name for name in self.model.columns if name not in PARTITIONED]
        # A name that was dropped comes back as another column.
        new = next(name for name in ("x", "wide", *(f"c{n}" for n in range(STEPS + 1))) if name not in model.columns)
        match self.dice.choice(["add", "drop", "rename"]) if free else "add":
            case "add":
                kind = self.dice.choice(list(KINDS.values()))
                self.exec(f"ALTER TABLE {self.name} ADD COLUMN {new} {kind.sql}")
                model.add_column(new, kind)
            case "drop":
                self.exec(f"ALTER TABLE {self.name} DROP COLUMN {(name := self.dice.choice(free))}")
                model.drop_column(name)
            case "rename":
                self.exec(f"ALTER TABLE {self.name} RENAME COLUMN {(name := self.dice.choice(free))} TO {new}")
                model.rename_column(name, new)

    def icegauge_alter_partitioning(self):
        if self.terms and self.dice.random() < 0.5:
            term = self.terms.pop(self.dice.randrange(len(self.terms)))
            self.unused.insert(self.dice.choice([0, len(self.unused)]), term)
            self.exec(f"ALTER TABLE {self.name} DROP PARTITION FIELD {term}")
        else:
            self.terms.append(self.unused.pop())
            self.exec(f"ALTER TABLE {self.name} ADD PARTITION FIELD {self.terms[-1]}")

    def icegauge_upgrade(self):
        if self.version == 3:
            return False
        self.version += 1
        self.exec(f"ALTER TABLE {self.name} SET TBLPROPERTIES ('format-version'='{self.version}')")

    def spark_insert(self):
        rows = self.model.new_rows()
        self.sql(f"INSERT INTO {self.name} VALUES {self.model.values(rows)}")
        self.model.rows += rows

    def choose_mode(self, operation: str) -> None:
        mode = "merge-on-read" if self.version > 1 and self.dice.random() < 0.65 else "copy-on-write"
        granularity = self.dice.choice(["file", "partition"])
        print(f"  {mode}, by {granularity}")
        update = self.java.table.updateProperties().set(f"write.{operation}.mode", mode)
        update.set("write.delete.granularity", granularity).commit()

    def spark_delete(self):
        self.choose_mode("delete")
        where, condition = self.model.where()
        # Where Java deletes whole files, it takes a partition's null for less than any value.
        if condition.value is not None:
            where += f" AND {condition.column} IS NOT NULL"
        self.sql(f"DELETE FROM {self.name} WHERE {where}")
        self.model.delete(condition)

    def spark_update(self):
        self.choose_mode("update")
        (where, condition), value = self.model.where(), self.dice.choice(KINDS["n"].values)
        self.sql(f"UPDATE {self.name} SET n = {value} WHERE {where}")
        for row in filter(condition.holds, self.model.rows):
            row["n"] = value

    def spark_compact(self):
        self.sql(f"CALL lake.system.rewrite_data_files(table => '{self.name}', options => map('rewrite-all', 'true'))")

    def pyiceberg_append(self):
        # It writes no version 3.
        if self.version == 3:
            return False
        rows = self.model.new_rows()
        self.lake.catalog.load_table(self.name.removeprefix("lake.")).append(self.model.arrow(rows))
        self.model.rows += rows

    def pyiceberg_delete(self):
        if self.version == 3 or len(self.model.rows) < 2:
            return False
        gone = {row["id"] for row in self.dice.sample(self.model.rows, 2)}
        self.lake.catalog.load_table(self.name.removeprefix("lake.")).delete(In("id", gone))
        self.model.rows = [row for row in self.model.rows if row["id"] not in gone]

    def take(self, weights: dict[str, int]) -> None:
        while True:
            [step] = self.dice.choices(list(weights), list(weights.values()))
            print(f"{step}, on version {self.version}")
            if getattr(self, step)() is not False:
                break
        self.java.check(self.model)
        if self.version == 3:
            self.java.check_lineage()


FIRST_STEPS = {"icegauge_load": 3, "icegauge_insert": 1, "spark_insert": 1, "pyiceberg_append": 1}
OWN_STEPS = {
    "icegauge_insert": 2,
    "icegauge_load": 3,
    "icegauge_delete": 6,
    "icegauge_branch": 3,
    "icegauge_publish": 4,
    "icegauge_alter_schema": 2,
    "icegauge_alter_partitioning": 3,
    "icegauge_upgrade": 2,
}
OTHERS_STEPS = {
    "spark_insert": 2,
    "spark_delete": 3,
    "spark_update": 3,
    "spark_compact": 2,
    "pyiceberg_append": 3,
    "pyiceberg_delete": 2,
}


@pytest.fixture(scope="module")
def engines(tmp_path_factory):
    with lake_in(tmp_path_factory.mktemp("histories")) as lake:
        lake.catalog.create_namespace("db")
        with spark_on(lake) as spark:
            yield lake, spark


@pytest.mark.parametrize("seed", range(FIRST, FIRST + COUNT))
def test_java_reads_the_model_s_rows_after_every_step(engines, seed):
    history = History(*engines, seed)
    history.take(FIRST_STEPS)
    # The last step is icegauge's, so that it builds on all the others.
    middle = [OWN_STEPS] * (STEPS - 4) + [OTHERS_STEPS] * 2
    for weights in [*history.dice.sample(middle, len(middle)), OWN_STEPS]:
        history.take(weights)
    assert history.lake.json("scan", history.name, "--no-profile", "--allow-empty")["rows"] == len(history.model.rows)


@pytest.mark.parametrize("version", [2, 3])
def test_spark_finds_each_type_of_partition_under_any_name(engines, version):
    """Avro takes none of these names as they are."""
    columns = {
        "1st": ("boolean", "true"),
        "a b": ("float", "cast('NaN' AS float)"),
        "a.b": ("double", "cast(-0.5 AS double)"),
        "día": ("decimal(38, 2)", "-1.29"),
        "日": ("binary", "X'00ff'"),
        "a-b": ("timestamptz", "TIMESTAMP '1969-12-31 23:59:59.5+00:00'"),
    }
    (lake, spark), name = engines, f"lake.db.names{version}"
    definition = ", ".join(f"`{column}` {kind}" for column, (kind, _) in columns.items())
    values = ", ".join(value for _, value in columns.values())
    lake.exec(f"""
        CREATE TABLE {name} (id int) PARTITIONED BY ({definition}) TBLPROPERTIES ('format-version'='{version}');
        INSERT INTO {name} VALUES (1, {values}), (2, {values});
        INSERT INTO {name} (id) VALUES (3);
        DELETE FROM {name} WHERE id = 2
    """)
    where = " AND ".join(f"`{column}` = {value}" for column, (_, value) in columns.items() if "NaN" not in value)
    assert [row.id for row in spark.sql(f"SELECT id FROM {name} WHERE {where} AND isnan(`a b`)").collect()] == [1]
    spark.sql(f"DELETE FROM {name} WHERE id = 3")
    assert lake.exec(f"DELETE FROM {name}")["rows_deleted"] == 1
    assert JavaTable(spark, name).ids() == []


@pytest.mark.parametrize("name", ["deletes_avro", "deletion_vectors", "maxcompute_customer"])
def test_java_s_own_tables_take_a_copy_of_their_rows_and_lose_them_all(lake, name):
    """They have equality deletes, ORC and Avro files, and earlier versions."""
    table = fixture(name, lake.home)
    count = json.loads((table / "expected.json").read_text())[0]["rows"]
    lake.run("relocate", table)
    written = [lake.json("load", table, table), lake.exec(f"DELETE FROM '{table}'")]
    command = [TOOLS / "reference/run", "read", hinted(table)]
    cases = json.loads(subprocess.run(command, check=True, capture_output=True).stdout)
    counts = {case["args"][-1]: case["rows"] for case in cases if case["args"]}
    assert [counts[told["snapshot_id"]] for told in written] == [2 * count, 0]
