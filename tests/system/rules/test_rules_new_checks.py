"""Computed columns, other tables, and the checks on groups, periods and queries give what DuckDB gives, however the
scan is run. `RULES_SEEDS=50` tries more random tables."""

import json
import os
import random
import re
from collections import Counter, defaultdict
from dataclasses import dataclass
from datetime import date
from decimal import Decimal

import duckdb
import pyarrow.parquet as pq
import pytest
from new_checks_oracle import Case, random_cases
from new_checks_tables import BEFORE_THE_LOAD, fill
from rules_lake import COUNTS, Json, Lake, counts, errors, icegauge
from servers import free_ports, running

SEEDS = range(int(os.environ.get("RULES_SEEDS", 1)))
KEY = {"check": "unique", "column": "id"}
MISSES = ("failed", "empty")


@dataclass
class Stays:
    lake: Lake
    duck: duckdb.DuckDBPyConnection
    cases: list[Case]

    def scan(self, out, *options):
        rules = [KEY, *(case.rule for case in self.cases)]
        report = self.lake.scan("stays", rules, "--no-profile", "--failed-rows", out, *options)
        assert errors(report) == {}
        written = defaultdict(list)
        for row in pq.read_table(out / "failed-rows.parquet").to_pylist():
            written[row["_rule"]].append(row)
        self.duck.execute(f"CREATE OR REPLACE VIEW judged AS FROM stays WHERE _is_new OR {'--since' not in options}")
        found = report["rules"][1:]
        return [
            Result(case, rule, self.rows(case.sql), written[rule["name"]], report["rows"])
            for case, rule in zip(self.cases, found, strict=True)
        ]

    def rows(self, sql):
        return self.duck.sql(sql).to_arrow_table().to_pylist()


@dataclass
class Result:
    case: Case
    rule: Json
    expected: list[Json]
    written: list[Json]
    rows_scanned: int

    @property
    def misses(self):
        match self.case.unit:
            case "rows" | "groups":
                return [row for row in self.expected if row["outcome"] in MISSES]
            case "periods":
                return [row for row in self.expected if row["missing"] and row["counts"]]
            case "query":
                return self.expected

    @property
    def counts(self):
        match self.case.unit:
            case "rows" | "groups":
                outcomes = Counter(row["outcome"] for row in self.expected)
            case "periods":
                passed = sum(row["is_judged"] for row in self.expected)
                outcomes = Counter(passed=passed, failed=sum(row["missing"] for row in self.misses))
            case "query":
                outcomes = Counter(passed=max(0, self.rows_scanned - len(self.misses)), failed=len(self.misses))
        return tuple(outcomes[name] for name in COUNTS)


@pytest.fixture(scope="module", params=SEEDS)
def stays(request, tmp_path_factory):
    rng, lake = random.Random(request.param), Lake(tmp_path_factory.mktemp("lake"))
    return Stays(lake, fill(rng, lake), random_cases(rng))


@pytest.fixture(scope="module")
def server(tmp_path_factory):
    """A coordinator whose tasks are one file each, and two workers."""
    folder, binary = tmp_path_factory.mktemp("cluster"), os.environ["ICEGAUGE_BIN"]
    port, first, second = free_ports(3)
    url = f"http://127.0.0.1:{port}"

    def start(kind, port, *options):
        return running([binary, kind, "--listen", f"127.0.0.1:{port}", *options], folder / str(port), port)

    with (
        start("coordinator", port, "--state", folder / "state", "--task-size", 1),
        start("worker", first, "--coordinator", url, "--threads", 1),
        start("worker", second, "--coordinator", url, "--threads", 1),
    ):
        yield url


@pytest.fixture(scope="module", params=["local", "since", "state", "cluster", "cluster since"])
def results(request, stays, tmp_path_factory):
    out, options = tmp_path_factory.mktemp("out"), []
    if "since" in request.param:
        options += ["--since", BEFORE_THE_LOAD]
    if "cluster" in request.param:
        options += ["--server", request.getfixturevalue("server")]
    if request.param == "state":
        options += ["--state", out / "state"]
        for snapshot in (1, BEFORE_THE_LOAD):
            stays.scan(out / "earlier", "--snapshot", snapshot, *options)
    return stays.scan(out / "rows", *options)


def of_unit(results, unit):
    return [result for result in results if result.case.unit == unit]


def comparable(value):
    """A value of the report, of the failed rows or of DuckDB, in one form."""
    if isinstance(value, date):
        return value.isoformat()
    try:
        return round(float(Decimal(value)), 7)
    except (TypeError, ArithmeticError):
        return value


def picked(rows, names):
    return Counter(tuple(comparable(row[name]) for name in names) for row in rows)


def assert_shown(result, expected, names):
    """The failed rows are all the misses, and the examples some of them."""
    written = [row | json.loads(row["_detail"] or "{}") for row in result.written]
    assert picked(written, names) == picked(expected, names), result.case.rule
    examples = picked((example["values"] for example in result.rule.get("examples", [])), names)
    assert examples <= picked(expected, names) and bool(examples) == bool(expected), result.case.rule


def assert_counts(results):
    for result in results:
        rule, (passed, *misses, _) = result.rule, result.counts
        assert counts(rule) == result.counts, result.case.rule
        score = 100 * passed / (passed + sum(misses))
        assert rule["score"] == pytest.approx(score), result.case.rule
        assert rule["status"] == ("passed" if score >= result.case.rule.get("threshold", 100) else "failed")
        assert rule["unit"] == result.case.unit.replace("query", "rows")


def test_counts_scores_and_verdicts(results):
    assert_counts(results)


def test_rows_that_miss_with_their_places_and_keys(stays, results):
    places = {(row["_file"], row["_pos"]): row["id"] for row in stays.rows("FROM stays")}
    for result in of_unit(results, "rows"):
        missed = sorted(row["id"] for row in result.misses)
        assert sorted(row["id"] for row in result.written) == missed, result.case.rule
        assert all(places[row["_file"], row["_pos"]] == row["id"] for row in result.written), result.case.rule
        examples = result.rule.get("examples", [])
        assert bool(examples) == (result.rule["status"] == "failed"), result.case.rule
        for example in examples:
            assert example["key"] == {"id": places[example["file"], example["pos"]]}, result.case.rule
            assert example["key"]["id"] in missed, result.case.rule


def test_groups_that_fail_with_their_figures(results):
    for result in of_unit(results, "groups"):
        assert_shown(result, result.misses, [name for name in result.expected[0] if name != "outcome"])


def test_gaps(results):
    for result in of_unit(results, "periods"):
        assert_shown(
            result, result.misses, [*result.case.rule.get("per", []), "first_missing", "last_missing", "missing"]
        )


def test_rows_of_queries(results):
    for result in of_unit(results, "query"):
        assert_shown(result, result.misses, list(result.misses[0]) if result.misses else [])


def test_only_a_failed_rule_of_severity_error_blocks(results):
    seen = set()
    for result in results:
        severity = result.case.rule.get("severity", "error")
        marks = {(row["_severity"], row["_blocking"]) for row in result.written}
        assert marks <= {(severity, severity == "error" and result.rule["status"] == "failed")}, result.case.rule
        seen |= marks
    assert seen == {("error", True), ("error", False), ("warn", False)}


def test_the_sql_of_a_failed_rule_selects_its_misses(stays, tmp_path):
    failed = [result for result in of_unit(stays.scan(tmp_path), "rows") if result.rule["status"] == "failed"]
    for result in failed:
        if "sql" not in result.rule:
            assert result.case.rule.get("format", result.rule["check"]) in ("lookup", "intervals", "json")
            continue
        query = f"SELECT id FROM t WHERE {result.rule['sql']}"
        # A lookup's may name the other table, which `icegauge sql` does not know.
        if result.rule["check"] == "lookup":
            selected = stays.rows(f"WITH t AS (FROM stays) {query}")
        else:
            done = icegauge("sql", stays.lake.folder / "stays", query, "--format", "json")
            assert done.returncode == 0, (query, done.stderr)
            selected = json.loads(done.stdout)
        assert picked(selected, ["id"]) == picked(result.misses, ["id"]), query


@pytest.mark.parametrize("redaction", [["--redact", "guest"], ["--no-values"]], ids=" ".join)
def test_redaction_keeps_the_counts_and_no_value(stays, tmp_path, redaction):
    results = stays.scan(tmp_path / "rows", *redaction, "--state", tmp_path / "state")
    assert_counts(results)
    shown = repr([(result.rule, result.written) for result in results]).encode()
    stored = [file.read_bytes() for file in (tmp_path / "state").rglob("*") if file.is_file()]
    assert stored
    assert [found for content in [shown, *stored] for found in re.findall(rb"(?i).{0,80}secret-\d", content)] == []
