"""Rewrites of PyIceberg tables, and an independent count of what `--explain` reports."""

import duckdb
import numpy as np
import pyarrow as pa
from pyiceberg.io.pyarrow import _dataframe_to_data_files
from pyiceberg.table import Table
from rules_lake import Json, rewrite


def head(table: Table) -> str:
    return str(table.current_snapshot().snapshot_id)


def append(table: Table, rows: pa.Table, **summary: str) -> str:
    table.append(rows, snapshot_properties=summary)
    return head(table)


def replace_all(table: Table, rows: pa.Table, operation: str = "overwrite") -> str:
    """One commit that swaps all the files for those of these rows, as Spark's copy-on-write does."""
    old = [task.file for task in table.scan().plan_files()]
    with table.transaction() as transaction, transaction.update_snapshot().overwrite() as commit:
        for file in old:
            commit.delete_data_file(file)
        for file in _dataframe_to_data_files(table.metadata, rows, table.io):
            commit.append_data_file(file)
    # PyIceberg has no way to write a `replace`.
    rewrite(table, lambda metadata: metadata["snapshots"][-1]["summary"].update(operation=operation))
    return head(table.refresh())


def compact(table: Table, seed: int = 0) -> str:
    """It shuffles the rows too, so that nothing but their values tells where they came from."""
    rows = table.scan().to_arrow()
    return replace_all(table, rows.take(np.random.default_rng(seed).permutation(rows.num_rows)), "replace")


def commits(rule: Json) -> dict[str | None, int]:
    listed = rule["causes"]["commits"]
    misses = [commit["misses"] for commit in listed]
    assert misses == sorted(misses, reverse=True)
    assert sum(misses) == rule["failed"] + rule["miscast"] + rule["empty"]
    return {commit["snapshot_id"]: commit["misses"] for commit in listed}


def segments(rule: Json) -> list[Json]:
    return [segment["where"] for segment in rule["causes"]["segments"]]


def assert_exact(rule: Json, rows: pa.Table, missed: str, judged: str = "true") -> None:
    """Each segment's counts are DuckDB's, given SQL for the rows that the rule judges and for those that miss."""
    with duckdb.connect(config={"autoinstall_known_extensions": False}) as database:
        database.register("t", rows)
        for segment in rule["causes"]["segments"]:
            sides = [f"{key[4:-1]}::date" if key.startswith("day(") else key for key in segment["where"]]
            where = " and ".join(f"{side} is not distinct from ?" for side in sides)
            query = f"select count(*) filter ({missed}), count(*) from t where ({judged}) and {where}"
            counted = database.execute(query, list(segment["where"].values())).fetchone()
            assert counted == (segment["misses"], segment["rows"]), segment
