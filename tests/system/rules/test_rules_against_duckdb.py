"""Random rules on random tables give what DuckDB gives. `RULES_SEEDS=50` tries more of them."""

import os
import random
from collections import Counter, defaultdict
from dataclasses import dataclass
from pathlib import Path

import duckdb
import pyarrow.dataset
import pytest
from rules_lake import COUNTS, Json, Lake, by_name, counts, errors
from rules_oracle import FILTERS, Case, random_cases, random_rows

MISSES = ("failed", "miscast", "empty")


@dataclass
class Run:
    lake: Lake
    duck: duckdb.DuckDBPyConnection
    rng: random.Random
    report: Json
    # Each case with its rows of `Case.outcomes`.
    cases: list[tuple[Case, list[Json]]]


@pytest.fixture(scope="module", params=range(int(os.environ.get("RULES_SEEDS", 3))))
def run(request, tmp_path_factory):
    rng, lake = random.Random(request.param), Lake(tmp_path_factory.mktemp("lake"))
    layout = {"write.parquet.row-group-limit": "64", "write.parquet.dict-size-bytes": rng.choice(["64", "1000000"])}
    lake.write("t", random_rows(rng, 500), random_rows(rng, 200), partition="part", **layout)
    lake.write("other", random_rows(rng, 80))
    duck = duckdb.connect(config={"autoinstall_known_extensions": False, "threads": 1})
    for name in ("t", "other"):
        files = f"'{lake.folder / name}/data/**/*.parquet', filename = true, file_row_number = true"
        duck.execute(f"CREATE TABLE {name} AS FROM read_parquet({files}, hive_partitioning = false)")
    cases = random_cases(rng)
    report = lake.scan("t", [case.rule for case in cases], "--by-partition", "--failed-rows", lake.folder / "failed")
    assert errors(report) == {}
    return Run(
        lake, duck, rng, report, [(case, duck.sql(case.outcomes()).to_arrow_table().to_pylist()) for case in cases]
    )


def tally(rows):
    outcomes = Counter("ignored" if row["outcome"] == "null" else row["outcome"] for row in rows)
    return tuple(outcomes[name] for name in COUNTS)


def score(rows):
    passed, *misses, _ = tally(rows)
    return 100 * passed / (passed + sum(misses)) if passed + sum(misses) else None


def fails(rule, rows):
    passed, *misses, _ = tally(rows)
    if "max_failed" in rule:
        return sum(misses) > rule["max_failed"]
    return 100 * passed < rule.get("threshold", 100) * (passed + sum(misses))


def grouped(rows, columns):
    groups = defaultdict(list)
    for row in rows:
        groups[tuple(row[column] for column in columns)].append(row)
    return groups


def mean(scores):
    scores = [score for score in scores if score is not None]
    return sum(scores) / len(scores)


def test_counts_scores_and_verdicts(run):
    assert [rule["name"] for rule in run.report["rules"]] == [case.rule["name"] for case, _ in run.cases]
    for (case, rows), found in zip(run.cases, run.report["rules"], strict=True):
        assert counts(found) == tally(rows), case.rule
        assert found["ignored_nulls"] == sum(row["outcome"] == "null" for row in rows), case.rule
        assert found["unit"] == ("elements" if case.counts_elements else "rows"), case.rule
        assert found["score"] == pytest.approx(score(rows)), case.rule
        per = case.rule.get("per", [])
        failed = sum(
            fails(case.rule, group) for group in grouped(rows, ["part"] if per == "partition" else per).values()
        )
        assert found["status"] == ("no_data" if score(rows) is None else "failed" if failed else "passed"), case.rule
        if per and score(rows) is not None:
            assert found["groups"]["failed"] == failed, case.rule
    assert run.report["score"] == pytest.approx(mean(score(rows) for _, rows in run.cases))
    for dimension, found in run.report["dimensions"].items():
        assert found == pytest.approx(mean(r["score"] for r in run.report["rules"] if r["dimension"] == dimension))


def test_duplicate_keys_and_surplus_rows(run):
    for case, _ in run.cases:
        if case.rule["check"] == "unique":
            key = ", ".join(f"v{n}" for n in range(len(case.values)))
            rows = case.outcomes().replace("SELECT filename,", f"SELECT {key},", 1)
            repeats = f"SELECT count(*) AS n FROM ({rows}) WHERE outcome = 'failed' GROUP BY {key}"
            found = by_name(run.report)[case.rule["name"]]
            expected = run.duck.sql(f"SELECT count(*), coalesce(sum(n - 1), 0) FROM ({repeats})").fetchall()[0]
            assert (found["duplicate_keys"], found["surplus_rows"]) == expected, case.rule


def test_partitions(run):
    sizes = run.duck.sql("SELECT 'part=' || coalesce(part, 'null'), count(*) FROM t GROUP BY part").fetchall()
    partitions = run.report["partitions"]
    assert {partition["partition"]: partition["rows"] for partition in partitions} == dict(sizes)
    failed, badness = {rule["name"] for rule in run.report["rules"] if rule["status"] == "failed"}, []
    for partition in partitions:
        value = None if partition["partition"] == "part=null" else partition["partition"].removeprefix("part=")
        within = {case.rule["name"]: grouped(rows, ["part"])[value,] for case, rows in run.cases}
        scores = sorted(found for found in map(score, within.values()) if found is not None)
        assert partition["score"] == pytest.approx(mean(scores))
        missed = sorted(
            (name not in failed, score(rows)) for name, rows in within.items() if score(rows) not in (None, 100)
        )
        assert [rule["score"] for rule in partition["rules"]] == pytest.approx([found for _, found in missed[:10]])
        badness.append(mean(found for found in (score(within[name]) for name in failed) if found is not None))
        assert [counts(rule) for rule in partition["rules"]] == [tally(within[r["name"]]) for r in partition["rules"]]
    assert badness == pytest.approx(sorted(badness))


def place(file, position):
    return Path(file).parts[-2:], position


def test_failed_rows_and_examples(run):
    written = defaultdict(list)
    keys = {place(*row[:2]): row[2] for row in run.duck.sql("SELECT filename, file_row_number, key FROM t").fetchall()}
    for row in pyarrow.dataset.dataset(run.lake.folder / "failed").to_table().to_pylist():
        written[row["_rule"]].append(place(row["_file"], row["_pos"]))
        assert row["key"] == keys[place(row["_file"], row["_pos"])]
    for (case, rows), found in zip(run.cases, run.report["rules"], strict=True):
        missed = {place(row["filename"], row["file_row_number"]) for row in rows if row["outcome"] in MISSES}
        assert sorted(written[found["name"]]) == sorted(missed), case.rule
        examples = {place(example["file"], example["pos"]) for example in found.get("examples", [])}
        assert examples <= missed and (examples or found["status"] != "failed"), case.rule


FIGURES = [
    ("rows", None, "count(*)"),
    ("count", "nest.i", "count(nest.i)"),
    ("nulls", "s", "count(*) - count(s)"),
    ("null_percent", "i", "100 * (count(*) - count(i)) / count(*)"),
    ("nans", "f", "count(*) FILTER (WHERE isnan(f))"),
    ("blanks", "s", r"count(*) FILTER (WHERE regexp_full_match(s, '\s*'))"),
    ("distinct", "code", "count(DISTINCT code)"),
    ("min", "big", "min(big)"),
    ("max", "f", "max(f) FILTER (WHERE isfinite(f))"),
    ("sum", "big", "sum(big)"),
    ("sum", "d", "sum(d)"),
    ("mean", "i", "avg(i)"),
    ("stddev", "key", "stddev_samp(key)"),
    ("median", "key", "quantile_disc(key, 0.5)"),
    ("p95", "key", "quantile_disc(key, 0.95)"),
    ("min_length", "code", "min(length(code))"),
    ("max_length", "s", "max(length(s))"),
    ("mean_length", "s", "avg(length(s))"),
]


def test_metrics_and_queries(run):
    """Each figure is held between limits that just fit, and again under one that just does not."""
    rules, verdicts = [], []
    for metric, column, sql in [*FIGURES, (None, None, "count(DISTINCT i)")]:
        where = run.rng.choice(["true", *FILTERS[:-1]])
        (figure,) = run.duck.sql(f"SELECT {sql} FROM t WHERE {where}").fetchall()[0]
        rule = {"check": "metric", "metric": metric} if metric else {"check": "query", "sql": f"SELECT {sql} FROM t"}
        rule |= {"where": where} | ({"column": column} if column else {})
        slack, step = (abs(figure) * 1e-9, abs(figure) * 1e-6 + 1e-6) if isinstance(figure, float) else (0, 1)
        rules += [rule | {"min": figure - slack, "max": figure + slack}, rule | {"min": figure + step}]
        verdicts += ["passed", "failed"]
    report = run.lake.scan("t", rules, "--no-profile")
    for rule, found, verdict in zip(rules, report["rules"], verdicts, strict=True):
        assert (found["status"], found["score"]) == (verdict, 100 * (verdict == "passed")), (rule, found)
