"""Checks beyond one column's values, plain files, and finding faults: their causes, suggestions and anomalies."""

import json
import shutil
from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

from data import Data, shop, variants
from harness import answers
from harness.answers import Figures
from harness.bench import Bench, Case, Group, Job
from harness.icegauge import Request, Rule
from harness.rows import FLIGHT, LOCAL, NO_TARGET, SERVER, Row, Target, against_baseline
from harness.timing import Run, Timing
from peers import checks, sources
from peers.differences import same_rows
from peers.engines import DUCKDB, aggregate_sql, query
from peers.profiles import suggest
from peers.row_rules import condition, rules

from .features import ALLOWED, EXPRESSION, LENGTH, LINE_KEY, LINE_RULES, LINEITEM, ORDERS, RANGE
from .rows import REBUILT

# The seven rules, with limits that every row of lineitem meets.
PASSING_RULES: list[Rule] = [
    *(rule for rule in LINE_RULES if rule not in (ALLOWED, RANGE, LENGTH, EXPRESSION)),
    ALLOWED | {"values": [*ALLOWED["values"], "REG AIR"]},
    RANGE | {"min": 900, "max": 110_000},
    LENGTH | {"min": 10},
    EXPRESSION | {"sql": "l_receiptdate > l_shipdate"},
]
DEARER = """SELECT l_orderkey, l_linenumber, l_extendedprice, o_totalprice
    FROM t JOIN o ON l_orderkey = o_orderkey WHERE l_extendedprice > o_totalprice"""
# How many periods of a series a report has.
SHOWN_PERIODS = 30


def beside_duckdb(
    name: str,
    workload: str,
    job: Callable[..., Job],
    *tables: Data,
    source: Callable[[Path], sources.Source] = sources.parquet,
) -> Case:
    """`job` takes a source for each of `tables`."""

    def run(bench: Bench, *folders: Path) -> Iterator[Row]:
        made = job(*map(source, folders))
        yield bench.race_job(workload, replace(made, peers={DUCKDB: made.peers[DUCKDB]}), Target(faster=1))

    return Case(name, run, tables)


def explaining(bench: Bench, table: Path) -> Iterator[Row]:
    """The scans make a profile, as they do by default, so one more pass over all columns may take as long again."""
    source = sources.parquet(table)

    def scan(given: list[Rule], *options: str) -> Run:
        def figures(report: Any) -> Figures:
            return answers.of_report(report) | {"causes": report["rules"][0].get("causes")}

        file = bench.icegauge.rules_file(Request(table, given))
        return bench.icegauge.json("scan", table, "--no-cache", "--rules", file, *options, figures=figures)

    def compared(given: list[Rule]) -> list[Timing]:
        timings = bench.turns(partial(scan, given, "--explain"), partial(scan, given))
        timings[0].check("icegauge", DUCKDB, rules(source, given).peers[DUCKDB]().figures)
        return timings

    ours, plain = compared(PASSING_RULES)
    yield against_baseline("`--explain`: seven rules pass", ours, "Without it", plain, Target(longer=1.1))

    ours, plain = compared([RANGE])
    causes, misses = ours.figures["causes"], f"count_if(NOT ({condition(RANGE)[0]}))"
    segment, by_commit = causes["segments"][0], {"misses": sum(commit["misses"] for commit in causes["commits"])}
    inside = " AND ".join(f"{name} = '{value}'" for name, value in segment["where"].items())
    in_segment = aggregate_sql(f"{source.relation()} WHERE {inside}", {"misses": misses, "rows": "count(*)"})
    answers.check("the first segment", segment, DUCKDB, in_segment)
    answers.check("the commits", by_commit, DUCKDB, aggregate_sql(source.relation(), {"misses": misses}))
    yield against_baseline("`--explain`: a `range` fails", ours, "Without it", plain, Target(longer=2))


def anomalies(bench: Bench, table: Path) -> Iterator[Row]:
    """Every day is judged that has enough days before it."""

    def figures(report: Any) -> Figures:
        series = {f"{it['column'] or 'table'}/{it['metric']}": it["points"] for it in report["series"]}
        return {name: [[it["period"], it["observed"]] for it in points] for name, points in series.items()}

    words = ("anomalies", table, "--no-cache", "--time", "l_shipdate", "--every", "1d", "--last", variants.DAYS)
    ours, profile = bench.turns(
        partial(bench.icegauge.json, *words, figures=figures), partial(bench.icegauge.run, Request(table))
    )
    by_day = f"SELECT l_shipdate::TEXT, count(*), avg(l_quantity) FROM {sources.parquet(table).relation()} GROUP BY 1"
    days = sorted(query(by_day))[-SHOWN_PERIODS:]
    # A day with few rows has no mean.
    with_mean = {day for day, _ in ours.figures["l_quantity/mean"]}
    means = [[day, mean] for day, _, mean in days if day in with_mean]
    ours.check("icegauge", DUCKDB, {"table/rows": [[day, rows] for day, rows, _ in days], "l_quantity/mean": means})
    yield against_baseline("`anomalies`: lineitem as 365 days", ours, "Its profile", profile, Target(longer=3))


def watching(bench: Bench, warehouse: Path) -> Iterator[Row]:
    """The first pass runs once."""
    project, state = bench.icegauge.scratch / "project.yaml", bench.icegauge.scratch / "watched"
    project.write_text(json.dumps({"tables": [f"{warehouse}/tables/*"]}))
    count = len(list(warehouse.glob("tables/*")))

    def figures(report: Any) -> Figures:
        tables = report["tables"]
        return {"rows": [it["report"]["rows"] for it in tables], "unchanged": sum(it["unchanged"] for it in tables)}

    scan = partial(bench.icegauge.json, "project", project, "--state", state, figures=figures)
    first, (again,) = Timing([scan()]), bench.turns(scan)
    shutil.rmtree(state)
    for step, timing, unchanged, target in (
        ("first", first, 0, NO_TARGET),
        ("unchanged", again, count, Target(seconds=5)),
    ):
        expected = {"rows": [shop.LOADS * shop.LOAD_ROWS] * count, "unchanged": unchanged}
        timing.check("icegauge", "the tables' maker", expected)
        yield against_baseline(f"A project of 500 tables: {step} pass", timing, "", None, target)


CASES = [
    beside_duckdb(
        "expr",
        "`range` with `expr`",
        lambda t: checks.computed_range(t, "l_extendedprice * (1 - l_discount)", 1000, 100_000),
        LINEITEM,
    ),
    beside_duckdb(
        "metric-per", "`metric` with `per` part", lambda t: checks.sum_per(t, "l_quantity", "l_partkey", 500), LINEITEM
    ),
    beside_duckdb(
        "failed-rows",
        "`failed_rows` with a join",
        lambda t, o: checks.failed_rows_rule(t, DEARER, o=o),
        LINEITEM,
        ORDERS,
    ),
    beside_duckdb("continuous", "`continuous`: integers", lambda t: checks.continuous(t, "l_orderkey"), LINEITEM),
    beside_duckdb(
        "continuous-per",
        "`continuous`: days `per` mode",
        lambda t: checks.continuous(t, "l_shipdate", "l_shipmode"),
        LINEITEM,
    ),
    beside_duckdb(
        "intervals",
        "`intervals` of each order",
        lambda t: checks.intervals(t, "l_orderkey", "l_shipdate", "l_receiptdate"),
        LINEITEM,
    ),
    beside_duckdb(
        "reconcile",
        "`reconcile` of each order",
        lambda t, o: checks.reconcile(t, ("l_orderkey", "l_extendedprice"), o, ("o_orderkey", "o_totalprice"), 15_000),
        LINEITEM,
        ORDERS,
    ),
    beside_duckdb(
        "lookup-where",
        "`lookup` with `table_where`",
        lambda t, o: checks.lookup_where(t, "l_orderkey", o, "o_orderkey", "o_orderstatus <> 'P'"),
        LINEITEM,
        ORDERS,
    ),
    beside_duckdb("same-rows", "`same_rows`", partial(same_rows, key=LINE_KEY), LINEITEM, REBUILT),
    beside_duckdb(
        "json", "`format: json` of 2 million texts", lambda t: checks.json_format(t, "payload"), Data(shop.events)
    ),
    beside_duckdb(
        "parquet",
        "Seven rules on Parquet files",
        partial(rules, given=LINE_RULES),
        LINEITEM,
        source=sources.plain_parquet,
    ),
    beside_duckdb(
        "csv", "Seven rules on a CSV file", partial(rules, given=LINE_RULES), Data(variants.as_csv), source=sources.csv
    ),
    beside_duckdb("suggest", "`suggest` for lineitem", suggest, LINEITEM),
    Case("explain", explaining, [LINEITEM]),
    Case("anomalies", anomalies, [Data(variants.one_year)]),
    Case("project", watching, [Data(shop.warehouse)]),
]
COLUMNS = (LOCAL, "Peak MiB", SERVER, FLIGHT, DUCKDB, "Baseline", "Its time")
GROUP = Group("checks", "More checks, plain files, causes and anomalies", COLUMNS, CASES)
