"""Tables of awkward shapes. Most hold the same kind of rows as `sales`."""

import tempfile
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.orc
from harness.system import spark
from numpy.random import default_rng

from . import Data, scaled
from .files import FILE_ROWS, parquet, plain, schema_of
from .iceberg import File, TableWriter, numbered, record, write_avro
from .rows import sale_chunks, sale_rows, uuids, with_repeats, words

KEYS = 100_000_000


def sales(folder: Path, scale: float) -> None:
    plain(folder, sale_chunks(scaled(4_000_000, scale, 100)))


def wide(folder: Path, scale: float) -> None:
    rng, count = default_rng(1), scaled(50_000, scale, 100)
    kinds: list[Callable[[], Any]] = [
        lambda: rng.integers(0, 100, count),
        lambda: np.round(rng.normal(size=count), 2),
        lambda: words(rng, count, 50),
        lambda: with_repeats(rng, pa.array(rng.integers(0, 1 << 40, count))),
    ]
    columns = scaled(1000, min(scale, 1), 8)
    plain(folder, [pa.table({f"c{number}": kinds[number % 4]() for number in range(columns)})])


def small_files(folder: Path, scale: float) -> None:
    rows = sale_rows(100 * scaled(10_000, scale))
    plain(folder, (rows.slice(start, 100) for start in range(0, len(rows), 100)))


def one_row_group(folder: Path, scale: float) -> None:
    count = scaled(3_000_000, scale, 100)
    plain(folder, [sale_rows(count)], row_group_size=count)


def long_strings(folder: Path, scale: float) -> None:
    """Texts of 36 to 7,164 bytes."""
    rng, count = default_rng(1), scaled(50_000, scale, 100)
    texts = with_repeats(rng, pc.binary_repeat(uuids(rng, count), pa.array(rng.integers(1, 200, count))))
    plain(folder, [pa.table({"id": np.arange(count), "text": texts})], row_group_size=10_000)


def nested(folder: Path, scale: float) -> None:
    rng = default_rng(1)

    def nest(rows: pa.Table) -> pa.Table:
        offsets = np.concatenate([[0], np.cumsum(rng.integers(0, 5, len(rows)))]).astype(np.int32)
        tags = pa.ListArray.from_arrays(offsets, words(rng, int(offsets[-1]), 500))
        return pa.table({"sale": rows.to_struct_array(), "tags": tags})

    plain(folder, map(nest, sale_chunks(scaled(2_000_000, scale, 100), least=4)))


def spark_written(folder: Path, scale: float) -> None:
    """`sales` as Spark writes it with Iceberg's defaults: small pages, its own dictionaries, and statistics."""
    source = Data(sales, scale).made(folder.parent)
    with tempfile.TemporaryDirectory() as scratch, spark(Path(scratch)) as session:
        session.sql(
            f"CREATE TABLE lake.db.t USING iceberg LOCATION '{folder}' AS FROM parquet.`{source}/data` SELECT *"
        )


def orc(folder: Path, scale: float) -> None:
    schema, files = numbered(sale_rows(1).schema), []
    for number, rows in enumerate(sale_chunks(scaled(2_000_000, scale, 100))):
        files.append(File(folder / f"data/{number:05}.orc", len(rows)))
        pyarrow.orc.write_table(
            rows.cast(schema), files[-1].path, compression="zstd", dictionary_key_size_threshold=0.8
        )
    TableWriter(folder, schema).add(files).commit()


def avro(folder: Path, scale: float) -> None:
    schema, files = sale_rows(1).schema, []
    kinds = ["long", "string", "long", "string", "string", "int", "double", {"type": "int", "logicalType": "date"}]
    row = record("row", *zip(range(1, 9), schema.names, (["null", kind] for kind in kinds), strict=True))
    for number, rows in enumerate(sale_chunks(scaled(2_000_000, scale, 100), least=8)):
        files.append(File(folder / f"data/{number:05}.avro", len(rows)))
        write_avro(files[-1].path, row, rows.to_pylist())
    TableWriter(folder, schema).add(files).commit()


def many_files(folder: Path, scale: float) -> None:
    """100,000 files in 100 snapshots. They are links to a few, but each entry has statistics of its own."""
    rng, rows = default_rng(1), pa.table({f"c{number}": range(100) for number in range(10)})
    table, count = TableWriter(folder, rows.schema), scaled(100_000, scale, 2)
    each = min(1000, count // 2)

    def by_column(values: list[Any]) -> list[dict[str, Any]]:
        return [{"key": key, "value": value} for key, value in enumerate(values, 1)]

    def bounds(low: int, high: int) -> list[dict[str, Any]]:
        return by_column([bound.tobytes() for bound in rng.integers(low, high, 10).astype("<i8")])

    for commit in range(count // each):
        paths = [folder / f"data/{commit}/{rng.bytes(16).hex()}.parquet" for _ in range(each)]
        parquet(paths[0], rows)
        for path in paths[1:]:
            path.hardlink_to(paths[0])
        counts = {"column_sizes": 400, "value_counts": len(rows), "null_value_counts": 0}
        figures = {name: by_column([value] * 10) for name, value in counts.items()}
        extras = (
            figures | {"lower_bounds": bounds(-(1 << 24), 0), "upper_bounds": bounds(100, 1 << 24)} for _ in paths
        )
        table.add([File(path, len(rows), extra=extra) for path, extra in zip(paths, extras, strict=True)]).commit()


def many_keys(folder: Path, scale: float) -> None:
    """UUIDs, no two the same."""
    rng, count = default_rng(1), scaled(KEYS, scale)
    sizes = (min(FILE_ROWS, count - first) for first in range(0, count, FILE_ROWS))
    plain(folder, (pa.table({"id": uuids(rng, size)}) for size in sizes), compression="none", use_dictionary=False)


def growing_keys(folder: Path, scale: float) -> None:
    """Version 2 has 1% more rows than version 1. `id` ascends, and `token` is a UUID that now and then repeats."""
    rng, count = default_rng(2), scaled(KEYS // 2, scale, 100)

    def file(first: int, size: int) -> File:
        rows = pa.table({"id": np.arange(first, first + size), "token": with_repeats(rng, uuids(rng, size))})
        return parquet(folder / f"data/{first:010}.parquet", rows, use_dictionary=False)

    files = [file(first, min(FILE_ROWS, count - first)) for first in range(0, count, FILE_ROWS)]
    table = TableWriter(folder, schema_of(files[0]))
    table.add(files).commit()
    table.add([file(count, count // 100)]).commit()
