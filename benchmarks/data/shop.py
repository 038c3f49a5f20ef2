"""What TPC-H lacks: partitions, shuffled string keys, nulls and dirty values."""

from pathlib import Path

import numpy as np
import polars as pl
import pyarrow as pa
import pyarrow.compute as pc
from numpy.random import default_rng

from . import scaled
from .files import linked, parquet, plain, schema_of
from .iceberg import TableWriter, numbered
from .rows import emails, sale_chunks, sale_rows, with_repeats

CUSTOMERS = 500_000
TABLES, LOADS, LOAD_ROWS = 500, 8, 100


def customers(folder: Path, scale: float) -> None:
    plain(folder, [pa.table({"email": emails(pa.array(default_rng(1).permutation(scaled(CUSTOMERS, scale))))})])


def events(folder: Path, scale: float) -> None:
    """Sales as JSON texts, of which one in a hundred is cut short."""

    def texts(rows: pa.Table) -> pa.Table:
        whole, is_cut = pl.struct(pl.all()).struct.json_encode(), pl.col("id") % 100 == 0
        return pl.DataFrame(rows).select(payload=pl.when(is_cut).then(whole.str.head(-9)).otherwise(whole)).to_arrow()

    schema = numbered(pa.schema({"payload": pa.string()}))
    plain(folder, map(texts, sale_chunks(scaled(2_000_000, scale, 100))), schema=schema)


def warehouse(folder: Path, scale: float) -> None:
    """Small tables in `tables`, each with enough loads to be judged by them."""
    loads = [parquet(folder / f"data/{load}.parquet", sale_rows(LOAD_ROWS, load * LOAD_ROWS)) for load in range(LOADS)]
    for number in range(scaled(TABLES, scale, 2)):
        place = folder / f"tables/t{number:03}"
        (place / "data").mkdir(parents=True)
        table = TableWriter(place, schema_of(loads[0]))
        for file in linked((load.path for load in loads), place):
            table.add([file]).commit()


def purchases(folder: Path, scale: float) -> None:
    """Partitioned by month. One buyer in a hundred is no customer, and as many weights are no numbers."""
    rng, files = default_rng(1), []
    for month, rows in enumerate(sale_chunks(scaled(3_000_000, scale, 100), least=24 if scale > 0.01 else 5)):
        buyers = pa.array(
            rng.integers(0, scaled(CUSTOMERS, scale * 1.01), len(rows)), mask=rows["customer"].is_null().to_numpy()
        )
        weights = pa.array(np.round(rng.gamma(2, 5, len(rows)), 3)).cast(pa.string())
        rows = rows.append_column("receipt", with_repeats(rng, pa.array(rng.integers(0, 1 << 60, len(rows)))))
        rows = rows.append_column("email", emails(buyers))
        rows = rows.append_column("weight", pc.if_else(rng.random(len(rows)) < 0.01, "unknown", weights))
        rows = rows.append_column("month", pa.repeat(pa.scalar(month, pa.int32()), len(rows)))
        files.append(parquet(folder / f"data/{month:05}.parquet", rows))
        files[-1].extra = {"partition": {"month": month}}
    TableWriter(folder, schema_of(files[0]), partition="month").add(files).commit()
