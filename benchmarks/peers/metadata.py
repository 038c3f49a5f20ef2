"""Work on a table's metadata, by PyIceberg and by Spark."""

import json
import os
import shutil
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import fastavro
from data.iceberg import newest_metadata
from harness.answers import Figures
from harness.timing import Run, clocked
from pyiceberg.table import StaticTable


def planned(table: Path) -> list[Any]:
    return [task.file for task in StaticTable.from_metadata(str(newest_metadata(table))).scan().plan_files()]


def live_files(table: Path) -> list[Path]:
    return [Path(file.file_path.removeprefix("file://")) for file in planned(table)]


def plan(table: Path) -> Figures:
    """It has no filter, which would slow it."""
    return {"files_pruned": len(planned(table))}


def health(table: Path) -> Figures:
    """Only the current snapshot, and the size of each of its files."""
    files = planned(table)
    sizes = [os.stat(file.file_path).st_size for file in files]
    return {"data_files": len(files), "data_bytes": sum(sizes), "records": sum(file.record_count for file in files)}


def relocated(metadata: Path, place: Path, staged: Path | None = None) -> Figures:
    """How many files the current snapshot has, and whether it and its first manifest name only the new place."""

    def records(path: str) -> list[Any]:
        with (staged / Path(path).name if staged else Path(path.removeprefix("file://"))).open("rb") as file:
            return list(fastavro.reader(file))

    table = json.loads(metadata.read_text())
    listed = next(it for it in table["snapshots"] if it["snapshot-id"] == table["current-snapshot-id"])["manifest-list"]
    manifests = records(listed)
    paths = [table["location"] + "/", listed, *(manifest["manifest_path"] for manifest in manifests)]
    paths += [entry["data_file"]["file_path"] for entry in records(manifests[0]["manifest_path"])]
    return {
        "files": sum(manifest["added_files_count"] + manifest["existing_files_count"] for manifest in manifests),
        "paths elsewhere": sum(not path.removeprefix("file://").startswith(f"{place}/") for path in paths),
    }


@contextmanager
def registered(spark: Any, table: Path) -> Iterator[None]:
    """As `lake.db.t`."""
    spark.sql(f"CALL lake.system.register_table('db.t', '{newest_metadata(table)}')")
    yield
    spark.sql("DROP TABLE lake.db.t")


def rewrite_table_path(spark: Any, table: Path, place: Path) -> Run:
    metadata = newest_metadata(table)
    staged = Path(tempfile.mkdtemp(dir=place.parent))
    call = f"""CALL lake.system.rewrite_table_path(table => 'db.t', source_prefix => '{table}',
        target_prefix => '{place}', staging_location => '{staged}', create_file_list => false)"""
    with registered(spark, table):
        seconds, _ = clocked(lambda: spark.sql(call).collect())
    figures = relocated(staged / "metadata" / metadata.name, place, staged / "metadata")
    shutil.rmtree(staged)
    return Run(seconds, figures)
