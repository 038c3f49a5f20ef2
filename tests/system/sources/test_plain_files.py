"""Plain files of every format, as other programs write them, against DuckDB; on this machine and in S3."""

import datetime
import gzip
import json
import random
import uuid
from decimal import Decimal

import duckdb
import fastavro
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from pyarrow import orc

WORDS = ["plain", "two words", "a,b", 'say "hi"', "line\nbreak", "crlf\r\nbreak", "día", "a;b\tc", " padded "]
QUERY = """
    SELECT part, count(*) AS n, count(note) AS notes, sum(id) AS ids, CAST(sum(ratio * 8) AS BIGINT) AS eighths,
        count(DISTINCT note) AS kinds, sum(length(note)) AS letters, count_if(flag) AS flags,
        CAST(max(day) AS VARCHAR) AS last_day, max(extract(hour FROM seen)) AS last_hour
    FROM t GROUP BY part ORDER BY part
"""


def random_rows(seed: int, count: int) -> pa.Table:
    chance = random.Random(seed)

    def column(make):
        return [None if chance.random() < 0.1 else make() for _ in range(count)]

    start = datetime.datetime(2024, 1, 1)
    return pa.table(
        {
            "id": range(count),
            "note": column(lambda: chance.choice(WORDS)),
            "ratio": column(lambda: chance.randint(-999, 999) / 8),
            "flag": column(lambda: chance.random() < 0.5),
            "day": column(lambda: start.date() + datetime.timedelta(days=chance.randrange(900))),
            "seen": column(lambda: start + datetime.timedelta(microseconds=chance.randrange(10**12))),
            "part": [chance.randrange(3) for _ in range(count)],
        }
    )


def engine(rows: pa.Table) -> duckdb.DuckDBPyConnection:
    connection = duckdb.connect(config={"autoinstall_known_extensions": False})
    connection.register("t", rows)
    return connection


def expected(rows: pa.Table) -> list[dict]:
    result = engine(rows).execute(QUERY)
    return [dict(zip([name for name, *_ in result.description], row, strict=True)) for row in result.fetchall()]


def query(icegauge, table, sql: str = QUERY) -> list[dict]:
    return json.loads(icegauge.run("sql", table, sql, "--format", "json").stdout)


def types(icegauge, table) -> dict[str, str]:
    report = json.loads(icegauge.run("scan", table, "--format", "json").stdout)
    return {column["name"]: column["type"] for column in report["columns"]}


def upload(s3, folder, name) -> str:
    return s3.upload(folder, "lake", f"plain/{name}")


def write_avro(rows: pa.Table, file) -> None:
    kinds = ["long", "string", "double", "boolean", {"type": "int", "logicalType": "date"}]
    kinds += [{"type": "long", "logicalType": "local-timestamp-micros"}, "long"]
    fields = [{"name": name, "type": ["null", kind]} for name, kind in zip(rows.schema.names, kinds, strict=True)]
    with open(file, "wb") as output:
        fastavro.writer(output, {"type": "record", "name": "row", "fields": fields}, rows.to_pylist(), codec="deflate")


def write_json(rows: pa.Table, file) -> None:
    lines = "".join(json.dumps(row, default=str) + "\n" for row in rows.to_pylist())
    file.write_bytes(gzip.compress(lines.encode()) if file.suffix == ".gz" else lines.encode())


def write_csv(rows: pa.Table, file) -> None:
    engine(rows).execute(f"COPY t TO '{file}'")


WRITERS = {
    "parquet": lambda rows, file: pq.write_table(rows, file, row_group_size=500),
    "orc": orc.write_table,
    "avro": write_avro,
    "csv": write_csv,
    "csv.gz": write_csv,
    "csv.zst": write_csv,
    "jsonl": write_json,
    "json.gz": write_json,
}


@pytest.mark.parametrize(("seed", "ending"), list(enumerate(WRITERS)))
def test_a_folder_a_glob_and_a_file_give_duckdbs_answers_here_and_in_s3(icegauge, s3, tmp_path, seed, ending):
    rows, folder = random_rows(seed, 3000), tmp_path / "landing"
    folder.mkdir()
    for number in range(3):
        WRITERS[ending](rows.slice(1000 * number, 1000), folder / f"part-{number}.{ending}")
    (folder / "_SUCCESS").write_text("done")
    icegauge.env |= s3.env()
    for root in (folder, upload(s3, folder, seed)):
        assert query(icegauge, root) == expected(rows)
        assert query(icegauge, f"{root}/part-[01].*") == expected(rows.slice(0, 2000))
        assert query(icegauge, f"{root}/part-2.{ending}") == expected(rows.slice(2000))
    found = types(icegauge, folder)
    assert list(found.values()) == ["long", "string", "double", "boolean", "date", "timestamp", "long"]


@pytest.mark.parametrize("kind", ["parquet", "csv"])
def test_duckdbs_partitioned_export_has_its_folders_as_columns(icegauge, s3, tmp_path, kind):
    rows = random_rows(9, 500)
    engine(rows).execute(f"COPY t TO '{tmp_path / 'out'}' (FORMAT {kind}, PARTITION_BY (part))")
    icegauge.env |= s3.env()
    for root in (tmp_path / "out", upload(s3, tmp_path / "out", kind)):
        assert query(icegauge, root) == expected(rows)


def test_a_file_that_is_replaced_in_s3_is_read_again(icegauge, s3, tmp_path):
    icegauge.env |= s3.env()
    url = s3.bucket("lake") + "/replaced"

    def scanned():
        report = json.loads(icegauge.run("scan", url, "--state", tmp_path / "state", "--format", "json").stdout)
        return report["columns"][0]["max"], report["work"]["files_read"]

    s3.client.put_object(Bucket="lake", Key="replaced/a.csv", Body=b"n\n1\n")
    assert [scanned(), scanned()] == [(1, 1), (1, 0)]
    s3.client.put_object(Bucket="lake", Key="replaced/a.csv", Body=b"n\n2\n")
    assert scanned() == (2, 1)
    assert "no file matches" in icegauge.error("scan", f"{url}/*.parquet")


def test_the_types_of_parquet_keep_their_values(icegauge, tmp_path):
    columns = {
        "tiny": (pa.int8(), -1, "int", -1),
        "unsigned": (pa.uint32(), 2**32 - 1, "long", 2**32 - 1),
        "huge": (pa.uint64(), 2**64 - 1, "decimal(20, 0)", str(2**64 - 1)),
        "half": (pa.float16(), 1.5, "float", 1.5),
        "price": (pa.decimal128(9, 2), Decimal("-1.25"), "decimal(9, 2)", "-1.25"),
        "coded": (pa.dictionary(pa.int8(), pa.string()), "x", "string", "x"),
        "large": (pa.large_string(), "x", "string", "x"),
        "key": (pa.uuid(), uuid.UUID(int=1).bytes, "uuid", str(uuid.UUID(int=1))),
        "clock": (pa.time32("ms"), 1500, "time", "00:00:01.500"),
        "instant": (pa.timestamp("ms", "Europe/Paris"), 0, "timestamptz", "1970-01-01T00:00:00+00:00"),
        "exact": (pa.timestamp("ns"), 1, "timestamp_ns", "1970-01-01T00:00:00.000000001"),
        "nothing": (pa.null(), None, "unknown", None),
        "nested": (pa.list_(pa.struct({"a": pa.int16()})), [{"a": 1}], "list", [{"a": 1}]),
    }
    file = tmp_path / "000000_0"
    pq.write_table(pa.table({name: pa.array([value], kind) for name, (kind, value, _, _) in columns.items()}), file)
    assert query(icegauge, file, "SELECT * FROM t") == [{name: shown for name, (*_, shown) in columns.items()}]
    assert types(icegauge, file).items() >= {name: kind for name, (_, _, kind, _) in columns.items()}.items()

    pq.write_table(pa.table({"at": [datetime.datetime(9999, 12, 31)]}), file, use_deprecated_int96_timestamps=True)
    assert query(icegauge, file, "SELECT * FROM t") == [{"at": "9999-12-31T00:00:00"}]


def test_parquet_files_are_matched_by_name_and_widened(icegauge, tmp_path):
    def write(name: str, **columns: pa.Array) -> None:
        ids = [{"PARQUET:field_id": str(number)} for number in range(1, 9)]
        fields = [pa.field(name, column.type, metadata=ids.pop()) for name, column in columns.items()]
        pq.write_table(pa.table(list(columns.values()), pa.schema(fields)), tmp_path / name)

    write("a.parquet", n=pa.array([1], pa.int32()), price=pa.array([Decimal("10.5")]), s=pa.array([{"x": 1}]))
    write("b.parquet", s=pa.array([{"y": "z"}]), price=pa.array([Decimal("0.25")]), n=pa.array([2**40]))
    assert query(icegauge, tmp_path / "*.parquet", "SELECT * FROM t ORDER BY n") == [
        {"n": 1, "price": "10.50", "s": {"x": 1, "y": None}},
        {"n": 2**40, "price": "0.25", "s": {"x": None, "y": "z"}},
    ]
    write("c.parquet", n=pa.array(["3"]))
    assert "c.parquet: its `n` (string) does not fit that of" in icegauge.error("scan", tmp_path / "*.parquet")


@pytest.mark.parametrize("ending", ["csv", "parquet"])
def test_duckdb_reads_back_what_sql_writes(icegauge, tmp_path, ending):
    rows, written = random_rows(10, 2000), tmp_path / f"out.{ending}"
    pq.write_table(rows, tmp_path / "in.parquet")
    icegauge.run("sql", tmp_path / "in.parquet", "SELECT * FROM t", "-o", written)
    connection = engine(rows)
    assert (
        connection.execute(f"FROM '{written}' ORDER BY id").fetchall()
        == connection.execute("FROM t ORDER BY id").fetchall()
    )
