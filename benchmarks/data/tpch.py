"""TPC-H's tables. The scale is its scale factor."""

import subprocess
import sys
from collections.abc import Iterator
from pathlib import Path

import pyarrow as pa
import pyarrow.parquet as pq

from . import Data, data_files
from .files import FILE_ROWS, linked, parquet, plain, schema_of
from .iceberg import TableWriter


def generated(name: str, folder: Path, scale: float) -> Iterator[pa.Table]:
    generator = Path(sys.executable).with_name("tpchgen-cli")
    subprocess.run([generator, "parquet", "-q", "-s", f"{scale:f}", "-T", name, "-o", folder], check=True)
    whole = folder / f"{name}.parquet"
    with pq.ParquetFile(whole, pre_buffer=False) as file:
        yield from (pa.table(batch) for batch in file.iter_batches(FILE_ROWS))
    whole.unlink()


def lineitem(folder: Path, scale: float) -> None:
    plain(folder, generated("lineitem", folder, scale))


def orders(folder: Path, scale: float) -> None:
    plain(folder, generated("orders", folder, scale))


def lineitem_files(beside: Path, scale: float) -> list[Path]:
    return data_files(Data(lineitem, scale).made(beside.parent))


def appended(folder: Path, scale: float) -> None:
    """Version 1 is lineitem, and version 2 has 1% more rows."""
    files = linked(lineitem_files(folder, scale), folder)
    table = TableWriter(folder, schema_of(files[0]))
    table.add(files).commit()
    more = pq.read_table(files[0].path).slice(0, sum(file.rows for file in files) // 100)
    table.add([parquet(folder / "data/appended.parquet", more)]).commit()
