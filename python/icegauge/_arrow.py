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
        # pandas hands over the row numbers that a filter has left, as an index with no name.
        kept = [at for at, name in enumerate(batches.schema.names) if not name.startswith("__index_level_")]
        fields = [batches.schema.field(at) for at in kept]
        schema = pa.schema(field.with_type(_writable(pa, field.type)) for field in fields)
        with pa.parquet.ParquetWriter(file, schema, use_dictionary=False, write_statistics=False) as writer:
            for batch in batches:
                writer.write_batch(batch.select(kept).cast(schema))
    except pa.ArrowException as error:
        raise Error(f"the {type(data).__name__} cannot be read as a table: {error}") from error


def _writable(pa: Any, kind: "pyarrow.DataType") -> "pyarrow.DataType":
    """pyarrow cannot write a dictionary of string views, which is how Polars hands over its categories."""
    is_of_views = pa.types.is_dictionary(kind) and str(kind.value_type) == "string_view"
    return pa.dictionary(kind.index_type, pa.large_string()) if is_of_views else kind


def read(parquet: bytes) -> "pyarrow.Table":
    pa = require()
    return pa.parquet.ParquetFile(pa.BufferReader(parquet)).read()
