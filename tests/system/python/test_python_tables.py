"""DataFrames and PyIceberg tables."""

import os
import stat
from datetime import date, datetime
from decimal import Decimal

import icegauge
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from pyiceberg.catalog import load_catalog
from pyiceberg.catalog.memory import InMemoryCatalog
from pyiceberg.catalog.sql import SqlCatalog
from pyiceberg.table import StaticTable
from python_places import ORDERS
from sources.catalog_servers import java

POSITIVE = [{"check": "range", "column": "n", "min": 0}]
COLUMNS = {
    "n": [1, -2, None],
    "text": ["a", None, "c"],
    "price": [Decimal("1.50"), None, Decimal("2.25")],
    "day": [date(2026, 1, 1), None, None],
    "at": [datetime(2026, 1, 1, 1), None, None],
    "items": [[1], [], None],
}


def numbers(*values):
    return pa.table({"n": pa.array(values, pa.int64())})


def table_in(catalog, name=("shop", "numbers")):
    catalog.create_namespace_if_not_exists(name[:-1])
    table = catalog.create_table(name, numbers().schema)
    table.append(numbers(1, 2))
    return table


def sqlite(folder, name="my_Lake", **properties):
    folder.mkdir(exist_ok=True)
    return SqlCatalog(name, uri=f"sqlite:///{folder}/catalog.db", warehouse=folder.as_uri(), **properties)


@pytest.mark.parametrize(
    "frame",
    [
        lambda: pa.table(COLUMNS).to_reader(max_chunksize=1),
        lambda: pd.DataFrame(COLUMNS).astype({"text": "category", "n": "Int64"}),
        lambda: pl.DataFrame(COLUMNS),
        lambda: pl.DataFrame(COLUMNS).cast({"text": pl.Categorical, "n": pl.Int8}),
    ],
    ids=["stream", "pandas", "polars", "narrow polars"],
)
def test_data_in_memory_is_scanned_loaded_and_compared(frame):
    report = icegauge.scan(frame(), rules=POSITIVE)
    assert (report.rows, report.rules[0].failed) == (3, 1)
    assert [column.nulls for column in report.columns if column.name in COLUMNS] == [1, 1, 1, 2, 2, 1]
    assert icegauge.load("lake/frame", frame(), create=True).rows_added == 3
    assert icegauge.diff("lake/frame", frame(), rows=True).changes.same == 3
    assert icegauge.diff(frame(), pa.table(COLUMNS).slice(1), rows=True).changes.removed == 1


def test_a_stream_that_breaks_is_no_shorter_table():
    def batches():
        yield numbers(1).to_batches()[0]
        raise RuntimeError("the source went away")

    with pytest.raises(icegauge.Error, match="the source went away"):
        icegauge.scan(pa.RecordBatchReader.from_batches(numbers().schema, batches()), rules=POSITIVE)


def test_what_data_in_memory_cannot_do():
    assert not icegauge.scan(numbers(), rules=POSITIVE)
    with pytest.raises(icegauge.Error, match="Series cannot be read as a table"):
        icegauge.scan(pl.Series([1]))
    with pytest.raises(icegauge.Error, match="state="):
        icegauge.scan(numbers(1), state="state")
    with pytest.raises(TypeError, match="type Table"):
        icegauge.load(numbers(1), ORDERS)


def test_a_read_is_of_what_the_object_holds(home):
    old = table_in(sqlite(home / "lake"))
    new = old.catalog.load_table(old.name())
    new.append(numbers(-3))
    report = icegauge.scan(old, rules=POSITIVE)
    assert (report.passed, report.rows, report.table.name) == (True, 2, "my_Lake.shop.numbers")
    assert report.table.snapshot_id == str(old.current_snapshot().snapshot_id)
    assert not icegauge.scan(new, rules=POSITIVE)
    assert icegauge.diff(old, new, rows=True).changes.added == 1
    assert icegauge.scan(StaticTable.from_metadata(old.metadata_location)).rows == 2
    lookups = [{"check": "lookup", "column": "n", "table": table} for table in (old, "my_Lake.shop.numbers")]
    assert [rule.missed for rule in icegauge.scan(new, rules=lookups).rules] == [1, 0]


def test_a_write_goes_through_the_objects_own_catalog(home):
    other = table_in(sqlite(home / "other"), ("a", "b", "n`1"))
    table = table_in(sqlite(home / "lake"), ("a", "b", "n`1"))
    (home / ".pyiceberg.yaml").write_text(f"catalog:\n  my_lake:\n    type: hadoop\n    warehouse: {home}/wrong\n")
    assert icegauge.load(table, numbers(-3), other).rows_added == 3
    assert not icegauge.scan(table, rules=POSITIVE)
    assert sorted(table.catalog.load_table(table.name()).scan().to_arrow()["n"].to_pylist()) == [-3, 1, 1, 2, 2]
    assert other.refresh().scan().count() == 2
    with pytest.raises(icegauge.Error, match="whose name no other in the call has"):
        icegauge.load(table, numbers(-4), rules=POSITIVE, quarantine=other)


def test_a_write_is_told_even_if_the_object_cannot_be_refreshed(home, monkeypatch):
    table = table_in(sqlite(home / "lake"))
    monkeypatch.setattr(table.catalog, "load_table", lambda name: 1 / 0)
    with pytest.warns(UserWarning, match="holds its old snapshot"):
        assert icegauge.load(table, numbers(3)).rows_added == 1


def test_a_catalog_in_memory_is_read_and_not_written(home):
    table = table_in(InMemoryCatalog("memory", warehouse=home.as_uri()))
    assert icegauge.scan(table).rows == 2
    with pytest.raises(icegauge.Error, match="cannot commit to its InMemoryCatalog"):
        icegauge.load(table, numbers(3))


def test_a_rest_catalog(home, tmp_path):
    with java("rest", tmp_path / "rest") as port:
        table = table_in(load_catalog("served", uri=f"http://127.0.0.1:{port}"))
        old = table.catalog.load_table(table.name())
        assert icegauge.load(table, numbers(3), rules=POSITIVE).rows_added == 1
        assert [icegauge.scan(each).rows for each in (old, table)] == [2, 3]


def test_secrets_reach_the_store_by_the_environment_alone(home, cluster, stand_in):
    secret = "the-secret-of-the-store"
    table = sqlite(cluster.lake.root, "lake", token=secret).load_table("sales.orders")
    table.metadata_location = table.metadata_location.replace(str(cluster.lake.root), "s3:/")
    table.io.properties |= {
        "s3.endpoint": cluster.store.env()["AWS_ENDPOINT_URL"],
        "s3.region": "us-east-1",
        "s3.access-key-id": "key",
        "s3.secret-access-key": secret,
    }
    read = []
    cluster.store.on_read = read.append
    stand_in('echo "$@" >seen; cp -rp "$TMPDIR" copied; exec "$real" "$@"')
    moved = {f"{cluster.lake.root}/lake": "s3://lake"}
    report = icegauge.scan(table, map=moved, token=secret, rules=[{"check": "unique", "column": "id"}])
    assert report.rows == 100 and read
    files = [home / "seen", *(file for file in (home / "copied").rglob("*") if file.is_file())]
    assert not any(secret in file.read_text() for file in files)
    assert [stat.S_IMODE(folder.stat().st_mode) for folder in (home / "copied").iterdir()] == [0o700]
    assert "ICEGAUGE_SETTINGS" not in os.environ


def test_a_pandas_index_is_a_column_only_if_it_has_a_name():
    frame = pd.DataFrame({"n": [1, -2, 3, 4]}).query("n > 0")
    names = [[column.name for column in icegauge.scan(it).columns] for it in (frame, frame.rename_axis("id"))]
    assert names == [["n"], ["n", "id"]]
