"""A load by PyIceberg and a compaction by Spark. DuckDB reads back what any writer has left, off the clock."""

import os
import tempfile
from pathlib import Path
from typing import Any

import pyarrow.parquet as pq
from harness.answers import Figures
from harness.timing import Run, clocked
from pyiceberg.catalog.sql import SqlCatalog

from .engines import aggregate_sql
from .metadata import live_files, registered
from .sources import read_parquet


def content(relation: str) -> Figures:
    return aggregate_sql(f"(SELECT hash(t) AS h FROM (FROM {relation}) t)", {"rows": "count(*)", "hashes": "sum(h)"})


def written(table: Path) -> Figures:
    """No delete is applied, so a compaction that left one behind has too many rows."""
    return content(read_parquet(live_files(table)))


def append(files: list[Path], scratch: Path) -> Run:
    """The table is made before the clock starts."""
    with tempfile.TemporaryDirectory(dir=scratch) as folder:
        catalog = SqlCatalog("lake", uri=f"sqlite:///{folder}/catalog.db", warehouse=f"file://{folder}")
        catalog.create_namespace("db")
        table = catalog.create_table("db.t", pq.read_schema(files[0]), location=f"file://{folder}/t")
        seconds, _ = clocked(lambda: table.append(pq.read_table(files)))
        catalog.close()
        return Run(seconds, written(Path(folder) / "t"))


def rewrite_data_files(spark: Any, table: Path) -> tuple[float, list[Path]]:
    """The seconds, and the table's data files afterwards. A lower target size gives Spark a task for each core."""
    size = sum(file.stat().st_size for file in live_files(table)) // len(os.sched_getaffinity(0))
    options = f"map('target-file-size-bytes', '{size}', 'rewrite-all', 'true')"
    call = f"CALL lake.system.rewrite_data_files(table => 'db.t', options => {options})"
    with registered(spark, table):
        seconds, _ = clocked(lambda: spark.sql(call).collect())
        return seconds, [Path(path) for (path,) in spark.sql("SELECT file_path FROM lake.db.t.data_files").collect()]
