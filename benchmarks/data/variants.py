"""lineitem's rows in other forms."""

from datetime import date
from pathlib import Path

import polars as pl
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

from . import scaled
from .files import FILE_ROWS, parquet, plain
from .iceberg import File, TableWriter
from .tpch import lineitem_files

PIECES = 600
NEW_YEAR, DAYS = date(1995, 1, 1), 365
# The only column in which a changed row differs.
EDITED = "l_comment"


def edited(rows: pl.DataFrame) -> pl.DataFrame:
    """Of each thousand rows one is gone, two are changed, and three get a copy under a new key."""
    place = pl.int_range(pl.len()) % 1000
    changed = rows.with_columns(pl.when(place.is_in([1, 2])).then(pl.col(EDITED) + "!").otherwise(EDITED).alias(EDITED))
    added = rows.filter(place.is_in([3, 4, 5])).with_columns(pl.col("l_linenumber") + 10)
    return pl.concat([changed.filter(place != 0), added])


def as_csv(folder: Path, scale: float) -> None:
    pl.scan_parquet(lineitem_files(folder, scale)).sink_csv(folder / "data/lineitem.csv")


def one_year(folder: Path, scale: float) -> None:
    """The days of shipping are folded into one year. Every file has rows of every day, in no order."""
    files, day = lineitem_files(folder, scale), pl.col("l_shipdate").to_physical() % DAYS
    folded = (pl.read_parquet(file).with_columns(l_shipdate=NEW_YEAR + pl.duration(days=day)) for file in files)
    plain(folder, (rows.to_arrow() for rows in folded), schema=pq.read_schema(files[0]))


def rebuilt(folder: Path, scale: float) -> None:
    """Edited, and shuffled."""
    files = lineitem_files(folder, scale)
    rows = edited(pl.read_parquet(files)).sample(fraction=1, shuffle=True, seed=1)
    plain(folder, (chunk.to_arrow() for chunk in rows.iter_slices(FILE_ROWS)), schema=pq.read_schema(files[0]))


def in_pieces(folder: Path, scale: float) -> None:
    """Version 1 has 600 files in the order of the key, with its bounds. In version 2 the last 1% of them are edited.

    The edited files are in `edited`, so `data` holds version 1.
    """
    rows, count = pq.read_table(lineitem_files(folder, scale)), scaled(PIECES, scale, 12)
    size, kept = -(-len(rows) // count), count - scaled(count, 0.01)

    def piece(place: str, number: int, part: pa.Table) -> File:
        file = parquet(folder / f"{place}/{number:05}.parquet", part, rows.schema)
        for name, bound in zip(("lower_bounds", "upper_bounds"), pc.min_max(part["l_orderkey"]).values(), strict=True):
            file.extra[name] = [{"key": 1, "value": bound.as_py().to_bytes(8, "little")}]
        return file

    files = [piece("data", number, rows.slice(number * size, size)) for number in range(count)]
    table = TableWriter(folder, rows.schema).add(files[:kept]).add(files[kept:])
    table.commit()
    new = [piece("edited", n, edited(pl.read_parquet(file.path)).to_arrow()) for n, file in enumerate(files[kept:])]
    table.drop_newest().add(new).commit("overwrite")
