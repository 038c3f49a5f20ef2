"""Work that needs a whole table at once: keys and SQL."""

from collections.abc import Callable
from typing import Any

import polars as pl
from harness import answers
from harness.answers import Figures
from harness.bench import Job
from harness.icegauge import Request
from harness.timing import Rival

from .engines import aggregate_frame, aggregate_sql, both, collect, column, query
from .sources import Source

FAILED = "rule/0/failed"


def unique(source: Source, *key: str) -> Job:
    """The key has no nulls."""

    def by_duckdb() -> Figures:
        repeated = f"(SELECT count(*) AS n FROM {source.relation()} GROUP BY {', '.join(key)} HAVING count(*) > 1)"
        return aggregate_sql(repeated, {FAILED: "coalesce(sum(n), 0)"})

    def by_polars() -> Figures:
        counts, n = source.frame().group_by(map(column, key)).len("n"), pl.col("n")
        return aggregate_frame(counts.filter(n > 1), {FAILED: n.sum()})

    return Job(Request(source.table, [{"check": "unique", "columns": key}]), both(by_duckdb, by_polars))


def lookup(source: Source, name: str, other: Source, key: str) -> Job:
    def by_duckdb() -> Figures:
        joined = f"{source.relation()} a ANTI JOIN {other.relation()} b ON a.{name} = b.{key}"
        return aggregate_sql(joined, {FAILED: f"count(a.{name})"})

    def by_polars() -> Figures:
        joined = source.frame().join(other.frame(), left_on=name, right_on=key, how="anti")
        return aggregate_frame(joined, {FAILED: pl.col(name).count()})

    rule = {"check": "lookup", "column": name, "table": str(other.table), "key": key}
    return Job(Request(source.table, [rule]), both(by_duckdb, by_polars))


def with_tables(text: str, tables: dict[str, Source]) -> str:
    """A query for DuckDB, in which the tables have these names."""
    names = ", ".join(f"{name} AS NOT MATERIALIZED (FROM {it.relation()})" for name, it in tables.items())
    return f"WITH {names} {text}"


def running(text: str, tables: dict[str, Source], figures: Callable[[list[Any]], Figures]) -> dict[str, Rival]:
    def by_duckdb() -> Figures:
        return figures(query(with_tables(text, tables)))

    def by_polars() -> Figures:
        context = pl.SQLContext({name: source.frame() for name, source in tables.items()})
        return figures(collect(context.execute(text)).rows())

    return both(by_duckdb, by_polars)


def sql(source: Source, text: str) -> Job:
    """The query orders its rows."""
    return Job(Request(source.table, sql=text), running(text, {"t": source}, answers.of_query))


def query_rule(source: Source, text: str, **others: Source) -> Job:
    rule = {"check": "query", "sql": text, "tables": {name: str(it.table) for name, it in others.items()}, "max": 0}
    peers = running(text, {"t": source} | others, lambda rows: {"rule/0/observed": rows[0][0]})
    return Job(Request(source.table, [rule]), peers)
