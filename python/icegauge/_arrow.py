"""Rows pass to and from the binary as Parquet. Only this file needs pyarrow, and only once it is called."""

from pathlib import Path
from typing import TYPE_CHECKING, Any

from ._errors import Error
from .options import ArrowData

if TYPE_CHECKING:
    import pyarrow


def require() -> Any:
    try:
        import pyarrow
        import pyarrow.parquet
    except ImportError as error:
        raise Error("rows need pyarrow: pip install pyarrow") from error
    return pyarrow


def write(data: ArrowData, file: Path) -> None:
    pa = require()
    try:
        batches = pa.RecordBatchReader.from_stream(data)
        with pa.parquet.ParquetWriter(file, batches.schema, use_dictionary=False, write_statistics=False) as writer:
            for batch in batches:
                writer.write_batch(batch)
    except pa.ArrowException as error:
        raise Error(f"the {type(data).__name__} cannot be read as a table: {error}") from error


def read(parquet: bytes) -> "pyarrow.Table":
    pa = require()
    return pa.parquet.ParquetFile(pa.BufferReader(parquet)).read()
