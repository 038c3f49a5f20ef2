"""Checks that compute a value, judge groups or need another table, as DuckDB makes them. No key has nulls."""

from harness.bench import Job
from harness.icegauge import Request, Rule

from .engines import aggregate_sql, only_duckdb
from .queries import FAILED, with_tables
from .sources import Source

PASSED = "rule/0/passed"


def judging(source: Source, rule: Rule, relation: str, passes: str) -> Job:
    """The relation has a row for each row or group that the rule counts."""
    calls = {PASSED: f"count_if({passes})", FAILED: f"count(*) - count_if({passes})"}
    return Job(Request(source.table, [rule]), only_duckdb(lambda: aggregate_sql(relation, calls)))


def computed_range(source: Source, expr: str, low: int, high: int) -> Job:
    rule = {"check": "range", "expr": expr, "min": low, "max": high}
    return judging(source, rule, source.relation(), f"{expr} BETWEEN {low} AND {high}")


def json_format(source: Source, name: str) -> Job:
    rule = {"check": "pattern", "column": name, "format": "json"}
    return judging(source, rule, source.relation(), f"json_valid({name})")


def sum_per(source: Source, name: str, key: str, least: int) -> Job:
    rule = {"check": "metric", "metric": "sum", "column": name, "per": key, "min": least}
    sums = f"(SELECT sum({name}) AS total FROM {source.relation()} GROUP BY {key})"
    return judging(source, rule, sums, f"total >= {least}")


def failed_rows_rule(source: Source, text: str, **others: Source) -> Job:
    """DuckDB only counts the rows."""
    rule = {"check": "failed_rows", "sql": text, "tables": {name: str(it.table) for name, it in others.items()}}
    rows = f"({with_tables(text, {'t': source} | others)})"
    return Job(Request(source.table, [rule]), only_duckdb(lambda: aggregate_sql(rows, {FAILED: "count(*)"})))


def continuous(source: Source, name: str, *per: str) -> Job:
    """Of integers, or of days. DuckDB only counts those that are missing."""
    rule = {"check": "continuous", "column": name} | ({"per": per} if per else {})
    figures = f"count(DISTINCT {name}) AS present, max({name}) - min({name}) + 1 AS span"
    groups = f"(SELECT {figures} FROM {source.relation()} GROUP BY ({', '.join(per)}))"
    calls = {PASSED: "sum(present)", FAILED: "sum(span - present)"}
    return Job(Request(source.table, [rule]), only_duckdb(lambda: aggregate_sql(groups, calls)))


def intervals(source: Source, key: str, start: str, end: str) -> Job:
    """Every period ends after it starts."""
    rule = {"check": "intervals", "key": key, "from": start, "to": end}
    earlier = f"max({end}) OVER (w ROWS BETWEEN UNBOUNDED PRECEDING AND 1 PRECEDING)"
    rows = f"""(SELECT {earlier} > {start} OR lead({start}) OVER w < {end} AS clashes FROM {source.relation()}
        WINDOW w AS (PARTITION BY {key} ORDER BY {start}))"""
    return judging(source, rule, rows, "clashes IS NOT TRUE")


def reconcile(source: Source, ours: tuple[str, str], other: Source, theirs: tuple[str, str], tolerance: int) -> Job:
    """For each side, what to group by and what to sum."""
    rule: Rule = {"check": "reconcile", "table": str(other.table), "tolerance": tolerance}
    rule |= dict(zip(("by", "column", "key", "table_column"), ours + theirs, strict=True))
    a, b = (
        f"(SELECT {key} AS k, sum({name}) AS total FROM {side.relation()} GROUP BY k)"
        for side, (key, name) in ((source, ours), (other, theirs))
    )
    return judging(source, rule, f"{a} a FULL JOIN {b} b USING (k)", f"abs(a.total - b.total) <= {tolerance}")


def lookup_where(source: Source, name: str, other: Source, key: str, where: str) -> Job:
    rule = {"check": "lookup", "column": name, "table": str(other.table), "key": key, "table_where": where}
    missing = f"{source.relation()} ANTI JOIN (FROM {other.relation()} WHERE {where}) b ON {name} = b.{key}"
    return Job(Request(source.table, [rule]), only_duckdb(lambda: aggregate_sql(missing, {FAILED: "count(*)"})))
