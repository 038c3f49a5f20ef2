"""Running `maintain`, wearing tables out, and working out which files they need."""

import json
import os
import time
from collections.abc import Callable, Iterable
from functools import cache
from itertools import pairwise
from pathlib import Path

import pyarrow as pa
from pyiceberg.table import Table
from writing_lake import Lake, local, orders, records

NAME = "lake.db.t"
DAY_MS = 86_400_000
NO_RETENTION = {"history.expire.max-snapshot-age-ms": "1"}


def by_step(told: dict) -> dict[str, dict]:
    return {step["step"]: step for step in told["steps"]}


def maintain(lake: Lake, name: object = NAME, *options: object, status: int = 0) -> dict[str, dict]:
    return by_step(lake.json("maintain", name, "--apply", *options, status=status))


def only(lake: Lake, step: str, name: object = NAME, status: int = 0) -> dict:
    [outcome] = maintain(lake, name, "--only", step, status=status).values()
    return outcome


def done(steps: dict[str, dict]) -> list[str]:
    return [name for name, step in steps.items() if step["status"] == "done"]


def removed(step: dict) -> set[Path]:
    assert step["files_removed"] == len(step["removed"])
    return set(map(local, step["removed"]))


def worn(lake: Lake, commits: int = 5, properties: dict | None = None, name: str = "t", **options: object) -> Table:
    """By PyIceberg. Each commit has one file, with the next two ids from 0."""
    table = lake.catalog.create_table(f"db.{name}", orders().schema, properties=properties or {}, **options)
    for commit in range(commits):
        table.append(orders(2 * commit, 2 * commit + 1))
    return table


def by_amount(lake: Lake, properties: dict | None = None) -> Table:
    """An empty table with a partition for each amount."""
    table = worn(lake, 0, properties)
    table.update_spec().add_identity("amount").commit()
    return table


def amounts(rows: dict[int, int]) -> pa.Table:
    return pa.table([list(rows), list(rows.values())], schema=orders().schema)


def set_properties(lake: Lake, table: Path, properties: dict) -> None:
    lake.exec(f"ALTER TABLE '{table}' SET {clause(properties)}")


def clause(properties: dict) -> str:
    return "TBLPROPERTIES ({})".format(", ".join(f"'{key}'='{value}'" for key, value in properties.items()))


def folder(table: Table) -> Path:
    return local(table.location())


def age(files: Iterable[Path], days: float = 4) -> None:
    then = time.time() - days * 86_400
    for file in files:
        os.utime(file, (then, then), follow_symlinks=False)


def stray(file: Path, days: float = 4) -> Path:
    file.parent.mkdir(parents=True, exist_ok=True)
    file.write_bytes(b"12345")
    age([file], days)
    return file


def edit_metadata(location: str, edit: Callable[[dict], object]) -> None:
    file = local(location)
    edit(metadata := json.loads(file.read_text()))
    file.write_text(json.dumps(metadata))
    # Hadoop's checksum of it.
    file.with_name(f".{file.name}.crc").unlink(missing_ok=True)


def backdate(location: str, *days: float) -> None:
    """Makes the first snapshots of a metadata file this many days old."""

    def edit(metadata: dict) -> None:
        times = {
            snapshot["snapshot-id"]: int(time.time() * 1000 - old * DAY_MS)
            for snapshot, old in zip(metadata["snapshots"], days, strict=False)
        }
        for entry in metadata["snapshots"] + metadata["snapshot-log"]:
            entry["timestamp-ms"] = times.get(entry["snapshot-id"], entry["timestamp-ms"])
        # A rollback brings an older snapshot into the log.
        for earlier, later in pairwise(metadata["snapshot-log"]):
            later["timestamp-ms"] = max(earlier["timestamp-ms"], later["timestamp-ms"])

    edit_metadata(location, edit)


@cache
def named_by(avro: str) -> list[str]:
    """The manifests of a list, or the live files of a manifest."""
    return [it.get("manifest_path") or it["data_file"]["file_path"] for it in records(avro) if it.get("status") != 2]


def needed(manifest_lists: Iterable[str]) -> set[Path]:
    lists = set(manifest_lists)
    manifests = {manifest for each in lists for manifest in named_by(each)}
    return set(map(local, lists | manifests | {file for manifest in manifests for file in named_by(manifest)}))


def needed_by(table: Table) -> set[Path]:
    return needed(snapshot.manifest_list for snapshot in table.snapshots())


def snapshot_files(table: Table) -> set[Path]:
    """Those that lie in its folder, needed or not."""
    return {file for file in folder(table).rglob("*") if file.suffix in (".avro", ".parquet", ".puffin")}


def history(table: Table) -> dict[int, list[int]]:
    """The ids that PyIceberg reads at each snapshot."""
    scans = {it.snapshot_id: table.scan(snapshot_id=it.snapshot_id) for it in table.snapshots()}
    return {snapshot: sorted(scan.to_arrow()["id"].to_pylist()) for snapshot, scan in scans.items()}
