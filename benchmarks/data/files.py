"""Parquet files, and plain tables of them."""

from collections.abc import Iterable
from pathlib import Path
from typing import Any

import pyarrow as pa
import pyarrow.parquet as pq

from .iceberg import File, TableWriter, numbered

FILE_ROWS = 1_000_000


def parquet(path: Path, rows: pa.Table, schema: pa.Schema | None = None, **options: Any) -> File:
    path.parent.mkdir(parents=True, exist_ok=True)
    rows = rows.cast(schema or numbered(rows.schema))
    pq.write_table(rows, path, **{"compression": "zstd", "store_decimal_as_integer": True} | options)
    return File(path, len(rows))


def schema_of(file: File) -> pa.Schema:
    return pq.read_schema(file.path)


def plain(folder: Path, chunks: Iterable[pa.Table], **options: Any) -> None:
    """A table of one commit, with a file for each chunk."""
    files = [parquet(folder / f"data/{number:05}.parquet", rows, **options) for number, rows in enumerate(chunks)]
    TableWriter(folder, schema_of(files[0])).add(files).commit()


def linked(originals: Iterable[Path], folder: Path) -> list[File]:
    """Data files of another table, as hard links in this one."""
    files = []
    for original in originals:
        files.append(File(folder / "data" / original.name, pq.read_metadata(original).num_rows))
        files[-1].path.hardlink_to(original)
    return files
