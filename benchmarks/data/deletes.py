"""Tables with deletes. All but `changes` are `sales` less some rows, with a delete file for each data file."""

import json
import zlib
from collections.abc import Callable
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
from numpy.random import default_rng
from pyroaring import BitMap

from . import Data, data_files, scaled
from .files import linked, parquet, schema_of
from .iceberg import EQUALITIES, POSITIONS, File, TableWriter, with_id
from .rows import sale_rows
from .shapes import sales

Kind = Callable[[Path, File, pa.Array], File]

POSITION_FILE = pa.schema(
    [
        with_id(pa.field("file_path", pa.string(), nullable=False), 2147483546),
        with_id(pa.field("pos", pa.int64(), nullable=False), 2147483545),
    ]
)
PUFFIN = b"PFA1"
# A vector's magic, the number of its bitmaps, and the key of the only one.
VECTOR_HEAD = bytes.fromhex("d1d33964") + (1).to_bytes(8, "little") + bytes(4)


def positions(stem: Path, file: File, gone: pa.Array) -> File:
    listed = pa.table({"file_path": pa.repeat(str(file.path), len(gone)), "pos": gone})
    path = parquet(stem.with_suffix(".parquet"), listed, POSITION_FILE).path
    bounds = [{"key": 2147483546, "value": bytes(file.path)}]
    return File(path, len(gone), POSITIONS, {"lower_bounds": bounds, "upper_bounds": bounds})


def vectors(stem: Path, file: File, gone: pa.Array) -> File:
    body = VECTOR_HEAD + BitMap(gone.to_pylist()).serialize()
    blob = len(body).to_bytes(4) + body + zlib.crc32(body).to_bytes(4)
    about = {"type": "deletion-vector-v1", "fields": [2147483645], "snapshot-id": -1, "sequence-number": -1}
    properties = {"referenced-data-file": str(file.path), "cardinality": str(len(gone))}
    footer = json.dumps({"blobs": [about | {"offset": 4, "length": len(blob), "properties": properties}]}).encode()
    path = stem.with_suffix(".puffin")
    path.write_bytes(PUFFIN + blob + PUFFIN + footer + len(footer).to_bytes(4, "little") + bytes(4) + PUFFIN)
    place = {"referenced_data_file": str(file.path), "content_offset": 4, "content_size_in_bytes": len(blob)}
    return File(path, len(gone), POSITIONS, place)


def vector_positions(path: Path) -> pa.Array:
    """Reads what `vectors` wrote."""
    content = path.read_bytes()
    bitmap = BitMap.deserialize(content[8 + len(VECTOR_HEAD) : 8 + int.from_bytes(content[4:8])])
    return pa.array(np.frombuffer(bitmap.to_array(), np.uint32).astype(np.int64))


def equalities(stem: Path, file: File, gone: pa.Array) -> File:
    keys = pq.read_table(file.path, columns=["id"]).take(gone)
    return File(parquet(stem.with_suffix(".parquet"), keys).path, len(keys), EQUALITIES, {"equality_ids": [1]})


def delete_files(kind: Kind, percent: int, files: list[File], folder: Path) -> list[File]:
    """One for each data file. The same files lose the same rows."""
    rng = default_rng(1)
    (folder / "deletes").mkdir()
    gone = (np.sort(rng.choice(file.rows, scaled(file.rows, percent / 100), replace=False)) for file in files)
    return [
        kind(folder / "deletes" / file.path.stem, file, pa.array(rows)) for file, rows in zip(files, gone, strict=True)
    ]


def deleted(kind: Kind, percent: int) -> Data:
    def make(folder: Path, scale: float) -> None:
        files = linked(data_files(Data(sales, scale).made(folder.parent)), folder)
        deletes = delete_files(kind, percent, files, folder)
        TableWriter(folder, schema_of(files[0]), 3 if kind is vectors else 2).add(files).add(deletes).commit()

    make.__name__ = f"{kind.__name__}_{percent}_percent"
    return Data(make)


def changes(folder: Path, scale: float) -> None:
    """Each of 5,000 commits upserts 200 rows, half of them new: a data file, and an equality delete of its keys."""
    table = TableWriter(folder, sale_rows(1).schema)
    for number in range(scaled(5000, scale)):
        file = parquet(folder / f"data/{number:05}.parquet", sale_rows(200, number * 100))
        table.add([file, equalities(folder / f"deletes/{number:05}", file, pa.array(range(200)))])
    table.commit()
