"""How DuckDB and Polars get the rows of each kind of table. What a source reads, it reads on their clock."""

from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path

import polars as pl
import pyarrow as pa
import pyarrow.dataset as ds
import pyarrow.fs
from data import data_files
from data.deletes import vector_positions
from data.iceberg import newest_metadata
from harness.system import S3
from polars.io.plugins import register_io_source

from .engines import connection, listed


@dataclass
class Source:
    # As icegauge is told it.
    table: Path | str
    # What stands after DuckDB's FROM.
    relation: Callable[[], str]
    frame: Callable[[], pl.LazyFrame]


def registered(rows: object) -> str:
    connection().register("given", rows)
    return "given"


def read_parquet(files: list[Path]) -> str:
    return f"read_parquet([{listed(files)}], hive_partitioning = false)"


def parquet(table: Path, files: list[Path] | None = None) -> Source:
    """Without `files`, all in the table's `data`."""
    files = files or data_files(table)
    return Source(table, partial(read_parquet, files), partial(pl.scan_parquet, files, hive_partitioning=False))


def plain_parquet(table: Path) -> Source:
    """A table's data files, which icegauge is given as a glob."""
    return replace(parquet(table), table=table / "data/*.parquet")


def csv(folder: Path) -> Source:
    """Each reader finds the types itself."""
    (file,) = data_files(folder, "csv")
    return Source(file, lambda: f"read_csv('{file}')", partial(pl.scan_csv, file, try_parse_dates=True))


def orc(table: Path) -> Source:
    """pyarrow reads for both, only the columns that they ask for."""
    files = partial(ds.dataset, data_files(table, "orc"), format="orc")
    return Source(table, lambda: registered(files()), lambda: pl.scan_pyarrow_dataset(files()))


def avro(table: Path) -> Source:
    """Polars reads for both, a file on each thread, and only the columns that they ask for."""
    files = data_files(table, "avro")
    schema = pl.read_avro(files[0], n_rows=1).schema

    def read(columns: list[str] | None, wanted: pl.Expr | None, *_: int | None) -> Iterator[pl.DataFrame]:
        with ThreadPoolExecutor(pl.thread_pool_size()) as pool:
            for rows in pool.map(partial(pl.read_avro, columns=columns), files):
                yield rows if wanted is None else rows.filter(wanted)

    frame = partial(register_io_source, read, schema=schema)
    return Source(table, lambda: registered(frame()), frame)


def less_positions(table: Path, gone: Callable[[list[Path]], str]) -> Source:
    """Polars has an Iceberg reader that applies these deletes. DuckDB joins."""
    rows, deletes = parquet(table), sorted(table.glob("deletes/*"))

    def relation() -> str:
        same = "d.file_index = gone.file AND d.file_row_number = gone.pos"
        return f"(SELECT d.* FROM {rows.relation()} d ANTI JOIN {gone(deletes)} gone ON {same})"

    return Source(table, relation, partial(pl.scan_iceberg, str(newest_metadata(table))))


def with_positions(table: Path) -> Source:
    return less_positions(table, lambda deletes: f"(SELECT file_index AS file, pos FROM {read_parquet(deletes)})")


def with_vectors(table: Path) -> Source:
    def gone(deletes: list[Path]) -> str:
        lists = enumerate(map(vector_positions, deletes))
        return registered(pa.concat_tables(pa.table({"file": pa.repeat(n, len(it)), "pos": it}) for n, it in lists))

    return less_positions(table, gone)


def with_equalities(table: Path) -> Source:
    rows, deletes = parquet(table), sorted(table.glob("deletes/*"))
    return Source(
        table,
        lambda: f"(SELECT d.* FROM {rows.relation()} d ANTI JOIN {read_parquet(deletes)} gone ON d.id = gone.id)",
        lambda: rows.frame().join(pl.scan_parquet(deletes), on="id", how="anti"),
    )


def in_s3(table: Path, url: str, endpoint: str) -> Source:
    """pyarrow reads for DuckDB, whose own S3 client is an extension that it would have to download."""
    urls = [f"{url}/{file.relative_to(table)}" for file in data_files(table)]
    keys = {"access_key": S3.access_key, "secret_key": S3.secret_key, "region": S3.region}
    store = pyarrow.fs.S3FileSystem(endpoint_override=endpoint, **keys)
    options = {
        "aws_endpoint_url": endpoint,
        "aws_allow_http": "true",
        "aws_region": S3.region,
        "aws_access_key_id": S3.access_key,
        "aws_secret_access_key": S3.secret_key,
    }
    schema = ds.dataset(data_files(table)).schema
    return Source(
        url,
        lambda: registered(ds.dataset([it.removeprefix("s3://") for it in urls], schema, filesystem=store)),
        lambda: pl.scan_parquet(urls, storage_options=options, credential_provider=None),
    )
