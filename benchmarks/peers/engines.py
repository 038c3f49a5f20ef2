"""DuckDB and Polars."""

from collections.abc import Callable, Iterable
from functools import cache
from typing import Any

import duckdb
import polars as pl
from harness.answers import Figures
from harness.timing import Rival, timed

DUCKDB, POLARS = ENGINES = ("DuckDB", "Polars")


@cache
def connection() -> duckdb.DuckDBPyConnection:
    opened = duckdb.connect(config={"autoinstall_known_extensions": False})
    opened.execute("SET enable_progress_bar = false")
    return opened


def query(sql: str) -> list[tuple[Any, ...]]:
    return connection().execute(sql).fetchall()


def collect(frame: pl.LazyFrame) -> pl.DataFrame:
    return frame.collect(engine="streaming")


def aggregate_sql(relation: str, calls: dict[str, str]) -> Figures:
    return dict(zip(calls, query(f"SELECT {', '.join(calls.values())} FROM {relation}")[0], strict=True))


def aggregate_frame(frame: pl.LazyFrame, calls: dict[str, pl.Expr]) -> Figures:
    return collect(frame.select(**calls)).row(0, named=True)


def both(by_duckdb: Callable[[], Figures], by_polars: Callable[[], Figures]) -> dict[str, Rival]:
    return only_duckdb(by_duckdb) | {POLARS: timed(by_polars)}


def only_duckdb(work: Callable[[], Figures]) -> dict[str, Rival]:
    connection()
    return {DUCKDB: timed(work)}


def column(path: str) -> pl.Expr:
    top, *members = path.split(".")
    found = pl.col(top)
    for member in members:
        found = found.struct.field(member)
    return found


def quoted(path: str) -> str:
    return ".".join(f'"{part}"' for part in path.split("."))


def listed(values: Iterable[object]) -> str:
    """As SQL literals. They hold no quotes."""
    return ", ".join(str(value) if isinstance(value, int | float) else f"'{value}'" for value in values)
