"""Comparing rows. The peers compare a 64-bit hash of each row, and name no column and no example."""

from collections.abc import Sequence
from typing import Any

import polars as pl
from harness.answers import Figures
from harness.bench import Job
from harness.icegauge import Icegauge, Request
from harness.timing import Run

from .checks import PASSED
from .engines import aggregate_frame, aggregate_sql, both, only_duckdb
from .queries import FAILED
from .sources import Source


def hashed(source: Source, key: Sequence[str]) -> str:
    rest = [name for name in source.frame().collect_schema() if name not in key]
    columns = [*key, f"hash({', '.join(rest)}) AS h"]
    return f"(SELECT {', '.join(columns)} FROM {source.relation()})"


def changes_by_duckdb(old: Source, new: Source, key: Sequence[str]) -> Figures:
    """No key is repeated."""
    if not key:
        signs = f"(SELECT h, -1 AS n FROM {hashed(old, key)} UNION ALL SELECT h, 1 FROM {hashed(new, key)})"
        surplus = f"(SELECT sum(n) AS n FROM {signs} GROUP BY h)"
        return aggregate_sql(surplus, {"added": "sum(greatest(n, 0))", "removed": "sum(greatest(-n, 0))"})
    joined = f"{hashed(old, key)} a FULL JOIN {hashed(new, key)} b USING ({', '.join(key)})"
    kinds = {"same": "a.h = b.h", "changed": "a.h <> b.h", "added": "a.h IS NULL", "removed": "b.h IS NULL"}
    return aggregate_sql(joined, {kind: f"count_if({sql})" for kind, sql in kinds.items()})


def changes_by_polars(old: Source, new: Source, key: Sequence[str]) -> Figures:
    before, after = (side.frame().select(*key, h=pl.struct(pl.exclude(key)).hash()) for side in (old, new))
    if not key:
        n = pl.col("n")
        surplus = pl.concat([before.with_columns(n=-1), after.with_columns(n=1)]).group_by("h").agg(n.sum())
        return aggregate_frame(surplus, {"added": n.clip(0).sum(), "removed": (-n).clip(0).sum()})
    a, b = pl.col("h"), pl.col("h_right")
    kinds = {"same": a == b, "changed": a != b, "added": a.is_null(), "removed": b.is_null()}
    return aggregate_frame(before.join(after, on=key, how="full"), {kind: it.sum() for kind, it in kinds.items()})


def diff(icegauge: Icegauge, key: Sequence[str], *words: object) -> Run:
    def figures(report: Any) -> Figures:
        return dict(report["changes"], files_reused=report["work"]["files_reused"])

    return icegauge.json("diff", *words, "--rows", *(["--key", ",".join(key)] if key else []), figures=figures)


def two_tables(old: Source, new: Source, key: Sequence[str]) -> Job:
    peers = both(lambda: changes_by_duckdb(old, new, key), lambda: changes_by_polars(old, new, key))
    return Job(Request(old.table), peers, lambda icegauge: diff(icegauge, key, old.table, new.table, "--no-cache"))


def same_rows(source: Source, other: Source, key: Sequence[str]) -> Job:
    def by_duckdb() -> Figures:
        counts = changes_by_duckdb(other, source, key)
        return {PASSED: counts.pop("same"), FAILED: sum(counts.values())}

    rule = {"check": "same_rows", "table": str(other.table), "key": key}
    return Job(Request(source.table, [rule]), only_duckdb(by_duckdb))
