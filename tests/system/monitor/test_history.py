"""Kept runs, `history`, `diff` and the `drift` check."""

import gzip
import json
import shutil
from concurrent.futures import ThreadPoolExecutor

import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from pyiceberg.types import LongType
from rules_lake import errors, icegauge

NOT_NULL = [{"check": "not_null", "column": "v"}]


def rows(*values):
    return pa.table({"v": pa.array(values, pa.int64())})


def as_json(*arguments):
    done = icegauge(*arguments, "--format", "json")
    assert done.returncode == 0, done.stderr
    return json.loads(done.stdout)


def test_every_scan_is_kept_with_its_scope_and_nothing_else_is(lake, state, tmp_path):
    table, path = lake.write("t", rows(1, 2, 3)), lake.folder / "t"
    first = lake.scan("t", NOT_NULL, "--state", state)
    table.append(rows(None))
    lake.scan("t", NOT_NULL, "--state", state, "--where", "v > 1")
    lake.scan("t", NOT_NULL, "--state", state, "--dry-run")
    as_json("sql", path, "select 1", "--state", state)
    assert icegauge("suggest", path, "--state", state).returncode == 0
    done = icegauge("scan", table.metadata_location, "--rules", lake.file(NOT_NULL), "--state", state, "--format=html")
    assert "The run before scored 100 on 3 rows" in done.stdout

    runs = as_json("history", path, "--state", state)
    assert [(run["score"], run["rows"], run["scope"]) for run in runs] == [
        (100, 3, {}),
        (100, 2, {"where": "v > 1"}),
        (75, 4, {}),
    ]
    assert as_json("history", path, "--state", state, "--run", runs[0]["id"]) == first
    assert [run["column"]["nulls"] for run in as_json("history", path, "--state", state, "--column", "v")] == [0, 0, 1]
    assert icegauge("history", path, "--state", state, "-o", tmp_path / "h.parquet").returncode == 0
    figures = pq.read_table(tmp_path / "h.parquet").to_pylist()
    assert [it["value"] for it in figures if it["metric"] == "mean" and it["scope"] is None] == [2, 2]
    assert [it["text"] for it in figures if it["metric"] == "status"] == ["passed", "passed", "failed"]
    shutil.rmtree(path)
    assert as_json("history", path, "--state", state, "--last", 1) == runs[2:]


def test_scans_share_a_state_and_damage_stays_where_it_is(lake, state):
    lake.write("t", rows(1))
    with ThreadPoolExecutor(4) as pool:
        list(pool.map(lambda _: as_json("scan", lake.folder / "t", "--state", state), range(4)))
    ids = [run["id"] for run in as_json("history", lake.folder / "t", "--state", state)]
    assert len(ids) == 4
    for file in [*state.glob("history/*/*/index.json.gz"), *state.glob(f"history/*/*/{ids[1]}.json.gz")]:
        file.write_bytes(file.read_bytes()[:-9])
    as_json("scan", lake.folder / "t", "--state", state)
    *kept, _ = as_json("history", lake.folder / "t", "--state", state)
    assert [run["id"] for run in kept] == [ids[0], *ids[2:]]


def test_drift_by_a_stated_change_compares_with_the_last_passing_run_of_its_scope(lake, state):
    table = lake.write("t", rows(*range(100)))

    def status(*options, change="10%"):
        rules = [{"check": "drift", "metric": "count", "column": "v", "max_change": change}]
        return lake.scan("t", rules, "--state", state, *options)["rules"][0]["status"]

    assert [status(), status("--where", "v < 5"), status()] == ["no_data", "no_data", "passed"]
    table.append(rows(*range(10)))
    assert status() == "passed"
    table.append(rows(*range(12)))
    assert [status(), status(), status(change=12), status()] == ["failed", "failed", "passed", "passed"]


def test_drift_finds_an_outlier_once_there_is_enough(lake, state):
    table, statuses = lake.write("t", rows(100)), []
    for value in [100, 103, 98, 101, 97, 104, 150]:
        table.overwrite(rows(value))
        statuses += lake.scan("t", [{"check": "drift", "metric": "mean", "column": "v"}], "--state", state)["rules"]
    assert [rule["status"] for rule in statuses] == ["no_data"] * 5 + ["passed", "failed"]


def test_drift_needs_a_state_and_keeps_no_redacted_figure(lake, state):
    lake.write("t", rows(7654321))
    rules = [
        {"check": "drift", "metric": "max", "column": "v", "name": "drift"},
        {"check": "metric", "metric": "max", "column": "v", "min": 0},
    ]
    assert "--state" in errors(lake.scan("t", rules))["drift"]
    assert "redacted" in errors(lake.scan("t", rules, "--state", state, "--redact", "v"))["drift"]
    kept = [gzip.decompress(file.read_bytes()) for file in state.glob("history/*/*/*")]
    assert kept and not any(b"7654321" in text for text in kept)


def test_diff_of_snapshots_and_of_runs(lake, state):
    table, path = lake.write("t", rows(1, 1, 1, 5)), lake.folder / "t"
    old = table.current_snapshot().snapshot_id
    as_json("scan", path, "--state", state)
    table.update_schema().rename_column("v", "w").add_column("x", LongType()).commit()
    table.append(pa.table({"w": [5, 5, 5, 5, None, None]}))
    as_json("scan", path, "--state", state)
    for diff in as_json("diff", path, "--from", old), as_json("diff", path, "--state", state):
        assert (diff["from"]["rows"], diff["to"]["rows"]) == (4, 10)
        assert [(it["column"], it["change"]) for it in diff["schema"]] == [("w", "renamed"), ("x", "added")]
        (column,) = diff["columns"]
        figures = {it["name"]: (it["from"], it["to"]) for it in column["figures"]}
        assert figures["null_percent"] == (0, 20) and figures["mean"] == pytest.approx((2, 3.5))
        assert column["mix_shift"] == pytest.approx(37.5)
    assert "renamed" in icegauge("diff", path, "--from", old, "--to", "main").stdout


def test_a_later_redaction_reaches_causes_keys_and_other_tables_queries(lake, state):
    people = pa.table({"id": [1, 2, 3], "email": ["okapi", "okapi2", "b@example.com"], "age": [-1, 5, 6]})
    lake.write("people", people), lake.write("t", rows(1))
    own = [
        {"check": "unique", "column": "email"},
        {"check": "range", "column": "age", "min": 0},
        {"check": "pattern", "column": "email", "format": "email"},
        {"check": "length", "expr": "lower(email)", "min": 8},
        {"check": "failed_rows", "sql": "SELECT email AS address FROM t WHERE age < 0"},
    ]
    elsewhere = [{"check": "query", "sql": "SELECT max(email) FROM p", "tables": {"p": "people"}, "max": "a"}]
    lake.scan("people", own, "--state", state, "--explain"), lake.scan("t", elsewhere, "--state", state)

    def leaks(table):
        run = as_json("history", lake.folder / table, "--state", state)[0]["id"]
        report = as_json("history", lake.folder / table, "--state", state, "--run", run)
        return [rule["check"] for rule in report["rules"] if "okapi" in json.dumps(rule)]

    assert (leaks("people"), leaks("t")) == (["range", "pattern", "length", "failed_rows"], ["query"])
    as_json("scan", lake.folder / "people", "--state", state, "--redact", "email")
    assert (leaks("people"), leaks("t")) == ([], [])
