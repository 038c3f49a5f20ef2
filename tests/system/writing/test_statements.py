"""`exec`: what each statement does to a table, as PyIceberg reads it."""

import gzip
import json
import math
import random
from datetime import UTC, date, datetime, time
from decimal import Decimal
from uuid import UUID

import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from care_tables import fixture
from pyiceberg.conversions import from_bytes
from pyiceberg.expressions import EqualTo
from writing_homes import folder_table
from writing_lake import data_files, delete_files, files_below, ids, local, orders, rows

MAXCOMPUTE = """
SET odps.sql.type.system.odps2=true;
SET odps.sql.decimal.odps2 = true;
CREATE ICEBERG TABLE t (
  id bigint COMMENT 'who; it''s the key', height float, born date, salary decimal(18, 2), dt string
) PARTITIONED BY (dt) WITH CONNECTION c OPTIONS(location='{location}') LIFECYCLE 30;
-- Two people.
INSERT INTO t VALUES (1, cast (178.56 as float), DATE '1990-01-01', 15000.50, '2025-01-01'),
  (2, cast (165.5 as float), DATE '1992-05-15', NULL, '2025-01-02');
SELECT id, salary FROM t WHERE dt = '2025-01-01';
"""
# A column's type in SQL and in Iceberg, a literal, and the value that is read.
TYPES = [
    ("boolean", "boolean", "true", True),
    ("tinyint", "int", "-128", -128),
    ("smallint", "int", "32767", 32767),
    ("int", "int", "-2147483648", -(2**31)),
    ("bigint", "long", "9223372036854775807", 2**63 - 1),
    ("float", "float", "1.5", 1.5),
    ("double", "double", "0.1", 0.1),
    ("decimal(9, 2)", "decimal(9, 2)", "-9999999.99", Decimal("-9999999.99")),
    ("decimal(18, 0)", "decimal(18, 0)", "999999999999999999", Decimal("9" * 18)),
    ("decimal(38, 10)", "decimal(38, 10)", f"-{'9' * 28}.{'1' * 10}", Decimal(f"-{'9' * 28}.{'1' * 10}")),
    ("string", "string", "'día ''1'''", "día '1'"),
    ("varchar(10)", "string", "''", ""),
    ("binary", "binary", "X'00ff'", b"\x00\xff"),
    ("fixed(2)", "fixed[2]", "X'ff00'", b"\xff\x00"),
    ("uuid", "uuid", f"'{UUID(int=2**127 + 5)}'", UUID(int=2**127 + 5)),
    ("date", "date", "DATE '0001-01-01'", date(1, 1, 1)),
    ("time", "time", "TIME '23:59:59.999999'", time(23, 59, 59, 999999)),
    ("timestamp", "timestamp", "TIMESTAMP '1969-12-31 23:59:59.999999'", datetime(1969, 12, 31, 23, 59, 59, 999999)),
    ("datetime", "timestamp", "DATETIME '9999-12-31 01:02:03'", datetime(9999, 12, 31, 1, 2, 3)),
    ("timestamptz", "timestamptz", "'2025-01-01 08:00:00+08:00'", datetime(2025, 1, 1, tzinfo=UTC)),
]


def bounds(table, file, column):
    field = table.schema().find_field(column)
    found = [(side or {}).get(field.field_id) for side in (file.lower_bounds, file.upper_bounds)]
    return [None if bound is None else from_bytes(field.field_type, bound) for bound in found]


def footer(file):
    return pq.read_metadata(local(file.file_path))


@pytest.mark.parametrize("has_catalog", [True, False])
@pytest.mark.parametrize("scheme", ["oss", "s3"])
def test_maxcompute_s_statements_run_as_typed(lake, store, scheme, has_catalog):
    location, connection = f"{scheme}://lake/people", store.oss_settings() if scheme == "oss" else store.settings()
    lake.configure(c=connection, **{"lake": lake.settings} if has_catalog else {})
    (lake.home / "script.sql").write_text(MAXCOMPUTE.format(location=location))
    _, inserted, selected = lake.json("exec", "--file", "script.sql")
    assert [(row["id"], Decimal(str(row["salary"]))) for row in selected] == [(1, Decimal("15000.5"))]

    table = store.table(location)
    assert (inserted["rows_added"], inserted["snapshot_id"]) == (2, str(table.current_snapshot().snapshot_id))
    assert [list(row.values()) for row in rows(table)] == [
        [1, pytest.approx(178.56), date(1990, 1, 1), Decimal("15000.50"), "2025-01-01"],
        [2, 165.5, date(1992, 5, 15), None, "2025-01-02"],
    ]
    assert (table.format_version, table.schema().find_field("id").doc) == (2, "who; it's the key")
    assert [field.name for field in table.spec().fields] == ["dt"]
    assert "30" in table.properties.values()
    assert not any(b"hunter2" in body for body in store.objects.values())

    # In a later run, a catalog remembers the connection. A folder has only the settings of all stores.
    if not has_catalog:
        lake.configure(storage=connection)
    name = "t" if has_catalog else f"'{location}'"
    lake.exec(f"INSERT INTO {name} (id, dt) VALUES (3, '2025-01-02')")
    assert lake.exec(f"SELECT count(*) AS n FROM {name}") == [{"n": 3}]
    assert lake.json("scan", "lake.default.t" if has_catalog else location)["rows"] == 3


def test_an_unknown_connection_is_named(lake):
    assert "nowhere" in lake.refuses("exec", "CREATE TABLE db.t (id int) WITH CONNECTION nowhere")


def test_every_plain_type_keeps_its_value(lake):
    lake.create("(id int, " + ", ".join(f"c{at} {sql}" for at, (sql, *_) in enumerate(TYPES)) + ")")
    literals, nulls = ", ".join(literal for _, _, literal, _ in TYPES), ", ".join(["NULL"] * len(TYPES))
    lake.exec(f"INSERT INTO db.t VALUES (1, {literals}), (2, {nulls})")
    table = lake.table()
    assert [str(field.field_type) for field in table.schema().fields[1:]] == [kind for _, kind, _, _ in TYPES]
    values = [value for *_, value in TYPES]
    assert [list(row.values()) for row in rows(table)] == [[1, *values], [2, *[None] * len(TYPES)]]

    [file] = data_files(table)
    for at, value in enumerate(values):
        field = table.schema().find_field(f"c{at}")
        assert (file.value_counts[field.field_id], file.null_value_counts[field.field_id]) == (2, 1), field
        own = EqualTo(field.name, value).bind(table.schema()).literal.value
        assert bounds(table, file, field.name) == [own, own], field
    assert file.file_size_in_bytes == local(file.file_path).stat().st_size


def test_nested_types_keep_their_values_and_field_ids(lake):
    lake.create("(id int, l array<int>, m map<string, array<bigint>>, s struct<a: int, b: array<struct<c: string>>>)")
    given = [
        {"id": 1, "l": [1, None], "m": [("k", [2]), ("n", None)], "s": {"a": 3, "b": [{"c": "x"}, None, {"c": None}]}},
        {"id": 2, "l": [], "m": [], "s": {"a": None, "b": []}},
        {"id": 3, "l": None, "m": None, "s": None},
    ]
    members = pa.struct({"b": pa.list_(pa.struct({"c": pa.string()})), "a": pa.int8()})
    types = {"s": members, "m": pa.map_(pa.string(), pa.list_(pa.int32())), "l": pa.list_(pa.int64()), "id": pa.int64()}
    lake.load(lake.parquet("nested", pa.Table.from_pylist(given, pa.schema(types))))
    lake.exec("INSERT INTO db.t SELECT id + 3, l, m, s FROM db.t")
    table = lake.table()
    assert rows(table) == given + [row | {"id": row["id"] + 3} for row in given]
    for file in data_files(table):
        written = str(footer(file).schema)
        assert all(f"field_id={number} " in written for number in range(1, table.metadata.last_column_id + 1))


def test_nested_values_can_be_typed(lake):
    lake.create("(id int, l array<int>, m map<string, int>, s struct<a: int, b: string>)")
    lake.exec("INSERT INTO db.t VALUES (1, array(1, 2), map('k', 3), named_struct('a', 4, 'b', 'x'))")
    assert rows(lake.table()) == [{"id": 1, "l": [1, 2], "m": [("k", 3)], "s": {"a": 4, "b": "x"}}]


def test_nanoseconds_need_version_3(lake):
    assert "timestamp_ns" in lake.refuses("exec", "CREATE TABLE db.t (id int, at timestamp_ns)")
    lake.create("(id int, at timestamp_ns)", version=3)
    lake.exec("INSERT INTO db.t VALUES (1, TIMESTAMP '1970-01-01 00:00:01.000000001')")
    assert lake.table().scan().to_arrow()["at"].cast(pa.int64()).to_pylist() == [1_000_000_001]


@pytest.mark.parametrize(
    "terms",
    [
        "n, s, d, at, price, flag, raw",
        "bucket(7, n), bucket(7, s), bucket(7, d), bucket(7, at), bucket(7, price), bucket(7, raw)",
        "truncate(10, n), truncate(2, s), truncate(50, price), truncate(1, raw), year(d), hour(at)",
        "month(d), day(at), place.zip",
        "day(d), month(at), bucket(7, place.zip)",
        "years(at)",
    ],
)
def test_each_row_lies_in_the_partition_that_pyiceberg_computes(lake, terms):
    columns = "id int, n bigint, s string, d date, at timestamp, price decimal(9, 2), flag boolean, raw binary"
    lake.create(f"({columns}, place struct<zip: int>) PARTITIONED BY ({terms})")
    given = {
        "id": [1, 2, 3, 4],
        "n": [-1, 2**40, 0, None],
        "s": ["a/b=c ü%", "日本語", "", None],
        "d": [date(1969, 12, 31), date(2024, 2, 29), date(1970, 1, 1), None],
        "at": [datetime(1969, 12, 31, 23, 59, 59, 999999), datetime(2024, 3, 1), datetime(1969, 1, 1), None],
        "price": [Decimal("-0.01"), Decimal("1234.56"), Decimal("1.28"), None],
        "flag": [True, False, True, None],
        "raw": [b"\xff\x00", b"ab", b"", None],
        "place": [{"zip": -5}, {"zip": None}, {"zip": 9}, None],
    }
    lake.load(lake.parquet("rows", given))
    table = lake.table()
    assert [(row["id"], row["s"]) for row in rows(table)] == list(zip(given["id"], given["s"], strict=True))
    for file in data_files(table):
        for row in pq.ParquetFile(local(file.file_path)).read().to_pylist():
            for at, field in enumerate(table.spec().fields):
                name = table.schema().find_column_name(field.source_id)
                value = (row["place"] or {}).get("zip") if name == "place.zip" else row[name]
                value = None if value is None else EqualTo(name, value).bind(table.schema()).literal.value
                expected = field.transform.transform(table.schema().find_type(field.source_id))(value)
                assert file.partition[at] == expected, (field, row)


def test_files_follow_the_sort_order(lake):
    lake.create("(id int, a int, b string) PARTITIONED BY (bucket(2, id)) SORTED BY (a DESC NULLS FIRST, b)")
    dice = random.Random(1)
    a, b = ([dice.choice(values) for _ in range(500)] for values in ([None, -1, 0, 7], [None, "a", "Z", "é"]))
    lake.load(lake.parquet("rows", {"id": range(500), "a": a, "b": b}, row_group_size=100))
    table = lake.table()
    assert ids(table) == list(range(500))
    for file in data_files(table):
        written = pq.ParquetFile(local(file.file_path)).read().to_pylist()
        keys = [(-math.inf if row["a"] is None else -row["a"], row["b"] or "") for row in written]
        assert keys == sorted(keys)
        assert file.sort_order_id == table.sort_order().order_id != 0


def test_a_table_is_made_from_a_query_in_one_commit(lake):
    lake.create()
    lake.exec("INSERT INTO db.t VALUES (1, 10), (2, 20), (3, 20)")
    file = lake.parquet("names", {"id": [1, 3], "name": ["a", "c"]})
    query = f"SELECT t.id, amount * 2 AS twice, name FROM db.t t JOIN '{file}' n ON t.id = n.id"
    assert lake.exec(f"CREATE TABLE db.u PARTITIONED BY (name) AS {query}")["rows_added"] == 2
    made = lake.table("u")
    assert rows(made) == [{"id": 1, "twice": 20, "name": "a"}, {"id": 3, "twice": 40, "name": "c"}]
    assert (len(data_files(made)), made.metadata.metadata_log) == (2, [])

    assert "exists already" in lake.refuses("exec", f"CREATE TABLE db.u AS {query}")
    with lake.unchanged():
        lake.exec(f"CREATE TABLE IF NOT EXISTS db.u AS {query}")
    lake.refuses("exec", "CREATE TABLE db.v AS SELECT 1 / (id - 2) AS id FROM db.t")
    lake.exec("CREATE TABLE db.empty AS SELECT * FROM db.t WHERE id < 0")
    assert rows(lake.table("empty")) == []


def test_an_insert_takes_columns_queries_and_partitions(lake):
    lake.create("(id bigint, note string) PARTITIONED BY (dt string, h int)")
    lake.exec("""
        INSERT INTO TABLE db.t PARTITION (dt='a', h=1) VALUES (1, 'x');
        INSERT INTO db.t PARTITION (dt='b', h) SELECT id + 1, upper(note), 2 FROM db.t;
        INSERT INTO db.t PARTITION (h, dt) VALUES (3, 'y', 3, 'c');
        INSERT INTO db.t (H, id) VALUES (4, 4);
        INSERT INTO db.t PARTITION (dt=NULL, h='5') (id) WITH w AS (SELECT max(id) AS n FROM db.t) SELECT n + 1 FROM w
    """)
    expected = [(1, "x", "a", 1), (2, "X", "b", 2), (3, "y", "c", 3), (4, None, None, 4), (5, None, None, 5)]
    assert [tuple(row.values()) for row in rows(lake.table())] == expected
    with lake.unchanged():
        assert lake.exec("INSERT INTO db.t SELECT * FROM db.t WHERE id > 9")["snapshot_id"] is None
    assert "1 value for 4 columns" in lake.refuses("exec", "INSERT INTO db.t VALUES (1)")
    assert "`note`" in lake.refuses("exec", "INSERT INTO db.t (id, nite) VALUES (1, 'x')")


def test_columns_are_added_renamed_and_dropped(lake):
    lake.create("(id bigint, old string, s struct<a: int>)")
    lake.load(lake.parquet("first", {"id": [1], "old": ["x"], "s": [{"a": 1}]}))
    lake.exec("""
        ALTER TABLE db.t RENAME COLUMN old TO kept;
        ALTER TABLE db.t ADD COLUMNS (old string COMMENT 'again', s.b double, gone int);
        INSERT INTO db.t (id, kept, old, gone) VALUES (2, 'y', 'z', 5);
        ALTER TABLE db.t DROP COLUMN gone;
        ALTER TABLE db.t ADD COLUMN gone int;
        ALTER TABLE db.t ADD COLUMN IF NOT EXISTS gone int
    """)
    assert rows(lake.table()) == [
        {"id": 1, "kept": "x", "s": {"a": 1, "b": None}, "old": None, "gone": None},
        {"id": 2, "kept": "y", "s": None, "old": "z", "gone": None},
    ]
    assert "already" in lake.refuses("exec", "ALTER TABLE db.t ADD COLUMN KEPT int")
    assert "NOT NULL" in lake.refuses("exec", "ALTER TABLE db.t ADD COLUMN must int NOT NULL")
    assert "nothing" in lake.refuses("exec", "ALTER TABLE db.t DROP COLUMN nothing")


@pytest.mark.parametrize("version", [1, 2, 3])
def test_partitioning_changes(lake, version):
    lake.create(version=version)
    lake.exec("""
        INSERT INTO db.t VALUES (1, 1), (2, 2);
        ALTER TABLE db.t ADD PARTITION FIELD amount;
        INSERT INTO db.t VALUES (3, 1), (4, 2);
        ALTER TABLE db.t ADD PARTITION FIELD truncate(100, id) AS hundreds;
        ALTER TABLE db.t DROP PARTITION FIELD amount;
        INSERT INTO db.t VALUES (5, 1), (6, 2);
        ALTER TABLE db.t DROP PARTITION FIELD hundreds;
        INSERT INTO db.t VALUES (7, 1), (108, 2);
        ALTER TABLE db.t ADD PARTITION FIELD amount;
        INSERT INTO db.t VALUES (9, 1), (10, 2)
    """)
    table = lake.table()
    assert len(data_files(table)) == 7
    assert sorted(table.scan("amount = 1").to_arrow()["id"].to_pylist()) == [1, 3, 5, 7, 9]
    assert "partitioned" in lake.refuses("exec", "ALTER TABLE db.t DROP COLUMN amount")
    assert "already" in lake.refuses("exec", "ALTER TABLE db.t ADD PARTITION FIELD amount")
    assert "day" in lake.refuses("exec", "ALTER TABLE db.t ADD PARTITION FIELD day(id)")


def test_properties_are_set_and_unset(lake):
    lake.create()
    lake.exec("ALTER TABLE db.t SET TBLPROPERTIES ('a.b'='1', c='2'); ALTER TABLE db.t UNSET TBLPROPERTIES ('a.b')")
    assert (lake.table().properties.get("a.b"), lake.table().properties["c"]) == (None, "2")
    lake.refuses("exec", "ALTER TABLE db.t SET TBLPROPERTIES ('format-version'='1')")


@pytest.mark.parametrize("version", [2, 3])
def test_a_delete_rewrites_no_data(lake, version):
    lake.create("(id bigint, amount bigint) PARTITIONED BY (truncate(10, id))", version)
    lake.load(lake.orders(*range(20)))
    lake.exec("INSERT INTO db.t VALUES (20, NULL)")
    before = {file.file_path for file in data_files(lake.table())}
    deleted = lake.exec("""
        DELETE FROM db.t WHERE id IN (1, 11);
        DELETE FROM db.t WHERE id < 4;
        DELETE FROM db.t WHERE amount <> 1 OR id = 1
    """)
    assert [(it["rows_deleted"], it["snapshot_id"] is None) for it in deleted] == [(2, False), (3, False), (0, True)]
    table = lake.table()
    assert ids(table) == [*range(4, 11), *range(12, 21)]
    assert {file.file_path for file in data_files(table)} == before
    # A data file may have only one vector.
    expected = [("PARQUET", 1), ("PARQUET", 1), ("PARQUET", 3)] if version == 2 else [("PUFFIN", 1), ("PUFFIN", 4)]
    assert sorted((file["file_format"].upper(), file["record_count"]) for file in delete_files(table)) == expected
    summary = table.current_snapshot().summary
    assert (summary["total-position-deletes"], summary["total-delete-files"]) == ("5", str(len(expected)))

    assert lake.exec("DELETE FROM db.t")["rows_deleted"] == 16
    assert ids(lake.table()) == []


def test_a_delete_may_name_its_table(lake):
    lake.create()
    lake.exec("INSERT INTO db.t VALUES (1, 1), (2, 1); DELETE FROM db.t WHERE t.id = 1")
    assert ids(lake.table()) == [2]


def test_a_vector_takes_in_the_deletes_from_before_an_upgrade(lake):
    lake.create()
    lake.exec("""
        INSERT INTO db.t VALUES (1, 1), (2, 1), (3, 1);
        DELETE FROM db.t WHERE id = 1;
        ALTER TABLE db.t SET TBLPROPERTIES ('format-version'='3');
        DELETE FROM db.t WHERE id = 2
    """)
    assert ids(lake.table()) == [3]
    assert [file["record_count"] for file in delete_files(lake.table())] == [2]


def test_version_1_takes_only_appends(lake):
    lake.create(version=1)
    lake.exec("INSERT INTO db.t VALUES (1, 1)")
    lake.table().append(orders(2))
    lake.load(lake.orders(3))
    assert (lake.table().format_version, ids(lake.table())) == (1, [1, 2, 3])
    assert "version 1" in lake.refuses("exec", "DELETE FROM db.t WHERE id = 1")
    lake.exec("ALTER TABLE db.t SET TBLPROPERTIES ('format-version'='2'); DELETE FROM db.t WHERE id = 1")
    assert ids(lake.table()) == [2, 3]


def test_a_drop_leaves_the_files_and_frees_the_name(lake):
    lake.create()
    lake.exec("INSERT INTO db.t VALUES (1, 1)")
    before = files_below(lake.warehouse)
    lake.exec("DROP TABLE db.t; DROP TABLE IF EXISTS db.t")
    assert (lake.catalog.list_tables("db"), files_below(lake.warehouse)) == ([], before)
    assert "no such table" in lake.refuses("exec", "DROP TABLE db.t")
    lake.create()
    assert ids(lake.table()) == []


def test_a_query_travels_in_time(lake):
    lake.create()
    first, _ = lake.exec("INSERT INTO db.t VALUES (1, 1); INSERT INTO db.t VALUES (2, 1)")
    lake.exec("INSERT INTO db.t VALUES (3, 1)", "--ref", "audit")
    then = datetime.fromtimestamp(lake.table().snapshots()[0].timestamp_ms / 1000, UTC).replace(tzinfo=None)
    versions = ["", f"FOR VERSION AS OF {first['snapshot_id']}", "FOR VERSION AS OF 'audit'"]
    versions += [f"FOR TIMESTAMP AS OF '{then}'", f"FOR TIMESTAMP AS OF TIMESTAMP '{then}'"]
    counts = lake.exec("; ".join(f"SELECT count(*) AS n FROM db.t {version}" for version in versions))
    assert [found[0]["n"] for found in counts] == [2, 1, 3, 1, 1]
    assert lake.exec(f"SELECT id FROM db.t EXCEPT SELECT id FROM db.t {versions[1]}") == [{"id": 2}]
    assert "2001" in lake.error("exec", "SELECT * FROM db.t FOR TIMESTAMP AS OF '2001-01-01'")


def test_a_script_ends_at_its_first_failure(lake):
    start = "USE lake.db;\nCREATE TABLE t (id int NOT NULL);\nINSERT INTO t VALUES (1);\n"
    assert "line 4" in lake.refuses("exec", start + "INSRET INTO t VALUES (2)")
    script = start + "INSERT INTO t VALUES (NULL);\nINSERT INTO t VALUES (3)"
    done = lake.run("exec", script, "--format", "json", status=2)
    assert "line 4" in done.stderr
    assert [it and it["rows_added"] for it in json.loads(done.stdout)] == [0, 1, None]
    assert ids(lake.table()) == [1]


def test_what_is_not_supported_is_refused_by_name(lake):
    lake.create()
    lake.exec("INSERT INTO db.t VALUES (1, 1)")
    with lake.unchanged():
        for sql, cause in [
            ("UPDATE db.t SET amount = 2", "UPDATE"),
            ("MERGE INTO db.t USING db.t u ON true WHEN MATCHED THEN DELETE", "MERGE"),
            ("INSERT OVERWRITE TABLE db.t VALUES (1, 1)", "INSERT OVERWRITE"),
            ("TRUNCATE TABLE db.t", "TRUNCATE"),
            ("DROP TABLE db.t PURGE", "PURGE"),
            ("DELETE FROM db.t WHER id = 2", "WHER"),
            ("DELETE FROM db.t WHERE di = 2", "di"),
            ("ALTER TABLE db.t SET TBLPROPERTIES ('write.target-file-size-bytes'='big')", "big"),
            ("CREATE TABLE db.u (a int, A int)", "already"),
            ("CREATE TABLE db.u (a int) PARTITIONED BY (b)", "`b`"),
            ("CREATE TABLE db.u (a int) TBLPROPERTIES ('format-version'='9')", "format-version"),
            ("CREATE TABLE db.u (a int) TBLPROPERTIES ('write.parquet.compression-codec'='zip')", "zip"),
        ]:
            assert cause in lake.error("exec", sql), sql
        for sql in ("INSERT INTO t VALUES (2, 2)", "DELETE FROM t", "DROP TABLE t"):
            lake.error("sql", "lake.db.t", sql)
        assert "empty" in lake.error("exec", "INSERT INTO db.t VALUES (2, 2)", "--ref", "")
        assert "catalog" in lake.error("load", local(lake.table().location()), lake.orders(2))
        assert "metadata file" in lake.error("load", lake.table().metadata_location, lake.orders(2))


def test_a_folder_is_a_table_without_any_catalog(lake):
    lake.configure()
    lake.exec("CREATE TABLE t (id bigint, amount bigint); INSERT INTO t VALUES (1, 1), (2, 1)")
    lake.exec("DELETE FROM t WHERE id = 1")
    assert ids(folder_table(lake.home / "t")) == [2]
    assert (lake.home / "t/metadata/version-hint.text").read_text() == "3"
    assert "already" in lake.error("exec", "CREATE TABLE t (id int)")
    assert "delete its folder" in lake.error("exec", "DROP TABLE t")
    (lake.home / "t").rename(lake.home / "moved")
    assert "relocate" in lake.error("exec", "INSERT INTO moved VALUES (3, 1)")


def test_metadata_that_would_be_lost_stops_a_write(lake):
    lake.create()
    file = local(lake.table().metadata_location)
    file.write_text(json.dumps(json.loads(file.read_text()) | {"vendor-extension": {"a": 1}}))
    assert "vendor-extension" in lake.refuses("exec", "INSERT INTO db.t VALUES (1, 1)")


def test_a_type_that_cannot_be_written_is_named(lake):
    lake.run("relocate", fixture("all_types", lake.home))
    assert "`variant_col` is of the type variant" in lake.error("load", "all_types", "all_types")


@pytest.mark.parametrize(
    ("values", "expected"),
    [
        ("(1, '007'), (2, 3)", [(1, "007"), (2, "3")]),
        (f"(2e0, 'a'), ({2**53 + 1}, 'b')", [(2, "a"), (2**53 + 1, "b")]),
    ],
)
def test_the_rows_of_values_do_not_change_each_other(lake, values, expected):
    """They may be refused, but not be given one type that loses a digit."""
    lake.create("(id bigint, zip string)")
    process = lake.start("exec", f"INSERT INTO db.t VALUES {values}")
    process.communicate()
    assert (process.returncode, [tuple(row.values()) for row in rows(lake.table())]) in [(0, expected), (2, [])]


def test_a_value_that_does_not_fit_commits_nothing(lake):
    lake.create("(id int NOT NULL, price decimal(4, 2), d date, f float, at timestamp, raw fixed(2), u uuid)")
    misfits = [
        *[("id", value) for value in ("2147483648", "1.5", "'one'", "NULL")],
        *[("price", value) for value in ("100", "0.001", "cast('NaN' AS double)")],
        *[("d", value) for value in ("'2025-02-30'", "TIMESTAMP '2025-01-01 00:00:01'", "5")],
        ("f", "1e300"),
        ("at", "TIMESTAMP '2025-01-01 00:00:00.000000001'"),
        ("raw", "X'00'"),
        ("u", "'nearly'"),
    ]
    with lake.unchanged():
        for column, value in misfits:
            columns, values = ("id", value) if column == "id" else (f"id, {column}", f"1, {value}")
            assert f"`{column}`" in lake.error("exec", f"INSERT INTO db.t ({columns}) VALUES ({values})"), value
        assert "required" in lake.error("exec", "INSERT INTO db.t (price) VALUES (1)")


@pytest.mark.parametrize("last", [None, 2**31])
def test_a_late_misfit_leaves_no_file(lake, last):
    """Files have been finished by the time it is met."""
    lake.exec("CREATE TABLE db.t (id int NOT NULL) TBLPROPERTIES ('write.target-file-size-bytes'='100000')")
    file = lake.parquet("rows", {"id": [*range(400_000), last]}, row_group_size=50_000)
    assert "`id`" in lake.refuses("load", "lake.db.t", file, "--memory", "32MiB", "--threads", 1)


def test_a_required_member_may_be_null_only_with_its_struct(lake):
    lake.create("(id int, s struct<a: int NOT NULL>, l array<int NOT NULL>)")
    lake.load(lake.parquet("good", {"id": [1, 2], "s": [None, {"a": 1}], "l": [None, [1]]}))
    assert [row["s"] for row in rows(lake.table())] == [None, {"a": 1}]
    for bad in ({"s": [{"a": 1}, {"a": None}]}, {"l": [[1], [None]]}):
        assert "required" in lake.refuses("load", "lake.db.t", lake.parquet("bad", bad))


@pytest.mark.parametrize("mode", ["truncate(16)", "full"])
def test_bounds_hold_for_long_strings_in_several_row_groups(lake, mode):
    """Parquet cuts a row group's bounds at 64 bytes. To skip those would leave a file's too narrow."""
    settings = f"'write.parquet.row-group-size-bytes'='4000', 'write.metadata.metrics.default'='{mode}'"
    lake.exec(f"CREATE TABLE db.t (id int, s string, top string, raw binary) TBLPROPERTIES ({settings})")
    texts = ["m"] * 500 + ["a" * 100, "語" * 100] + ["n"] * 500
    tops, raws = ["m"] * 1001 + ["\U0010ffff" * 70], [b"m"] * 1000 + [b"\x00" * 70, b"\xff" * 70]
    lake.load(lake.parquet("rows", {"id": range(1002), "s": texts, "top": tops, "raw": raws}))
    table = lake.table()
    [file] = data_files(table)
    assert len(file.split_offsets) == footer(file).num_row_groups > 2
    for column, values in (("s", texts), ("top", tops), ("raw", raws)):
        lower, upper = bounds(table, file, column)
        assert lower <= min(values) and (upper is None or max(values) <= upper), column
    lower, upper = bounds(table, file, "s")
    assert (len(lower), len(upper)) == (16, 16) if mode != "full" else len(upper) > 16


def test_nan_is_counted_and_is_no_bound(lake):
    lake.create("(id int, some double, only float, zero double)")
    nan = math.nan
    given = {"id": [1, 2, 3, 4], "some": [nan, -math.inf, 2.5, None], "only": [nan] * 4, "zero": [0.0, -0.0] * 2}
    lake.load(lake.parquet("rows", given))
    table = lake.table()
    [file] = data_files(table)
    assert dict(file.nan_value_counts) == {2: 1, 3: 4, 4: 0}
    assert (bounds(table, file, "some"), bounds(table, file, "only")) == ([-math.inf, 2.5], [None, None])
    assert repr(bounds(table, file, "zero")) == "[-0.0, 0.0]"


def test_decimal_bounds_are_signed_and_as_short_as_can_be(lake):
    lake.create("(a decimal(9, 2), b decimal(18, 2), c decimal(19, 2), d decimal(38, 2))")
    lake.exec("INSERT INTO db.t SELECT v, v, v, v FROM (VALUES (-1.29), (0.00), (1.28)) AS x (v)")
    [file] = data_files(lake.table())
    assert list(file.lower_bounds.values()) == [b"\xff\x7f"] * 4
    assert list(file.upper_bounds.values()) == [b"\x00\x80"] * 4


def test_the_metrics_settings_say_what_is_kept(lake):
    modes = {"default": "counts", "column.b": "none", "column.c": "truncate(2)", "column.s.x": "full"}
    settings = ", ".join(f"'write.metadata.metrics.{key}'='{mode}'" for key, mode in modes.items())
    lake.exec(f"CREATE TABLE db.t (a string, b string, c string, s struct<x: string>) TBLPROPERTIES ({settings})")
    text = "abcdefghijklmnopqrstuvwxyz"
    lake.load(lake.parquet("rows", {"a": [text], "b": [text], "c": [text], "s": [{"x": text}]}))
    table = lake.table()
    [file] = data_files(table)
    found = [bounds(table, file, column) for column in ("a", "b", "c", "s.x")]
    assert found == [[None, None], [None, None], ["ab", "ac"], [text, text]]
    assert sorted(file.value_counts) == [1, 3, 5]


def test_files_are_of_the_target_size(lake):
    lake.exec("CREATE TABLE db.t (id int, raw binary) TBLPROPERTIES ('write.target-file-size-bytes'='200000')")
    dice = random.Random(1)
    lake.load(lake.parquet("rows", {"id": range(10_000), "raw": [dice.randbytes(100) for _ in range(10_000)]}))
    sizes = sorted(file.file_size_in_bytes for file in data_files(lake.table()))
    assert sizes[1] > 90_000 and sizes[-1] < 240_000, sizes
    assert ids(lake.table()) == list(range(10_000))


def test_files_are_compressed_and_placed_as_the_table_says(lake):
    lake.create()
    codecs = {"zstd": "ZSTD", "snappy": "SNAPPY", "gzip": "GZIP", "brotli": "BROTLI", "uncompressed": "UNCOMPRESSED"}
    settings = f"'write.data.path'='{lake.home}/data', 'write.metadata.compression-codec'='gzip'"
    script = [f"ALTER TABLE db.t SET TBLPROPERTIES ({settings})"]
    for number, codec in enumerate(codecs):
        script += [f"ALTER TABLE db.t SET TBLPROPERTIES ('write.parquet.compression-codec'='{codec}')"]
        script += [f"INSERT INTO db.t VALUES ({number}, 1)"]
    lake.exec("; ".join(script))
    table = lake.table()
    files = sorted(data_files(table), key=lambda file: bounds(table, file, "id"))
    assert [footer(file).row_group(0).column(0).compression for file in files] == list(codecs.values())
    assert {local(file.file_path) for file in files} == files_below(lake.home / "data")
    assert json.loads(gzip.decompress(local(table.metadata_location).read_bytes()))["format-version"] == 2
