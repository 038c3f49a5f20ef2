"""Each function gives what its command does, and never a pass that the command did not give."""

import json
import os
import pickle
import shutil
from datetime import UTC, date, datetime, timedelta
from decimal import Decimal
from pathlib import Path

import icegauge
import pyarrow as pa
import pytest
from icegauge.results import View
from python_places import ORDERS, RULES, run

POSITIVE = [{"check": "range", "column": "n", "min": 0}]


def test_a_report_is_the_commands_json(home):
    report = icegauge.scan(ORDERS, rules=RULES, failed_rows=True, output="report.md")
    printed = json.loads(run(os.environ["ICEGAUGE_BIN"], "scan", ORDERS, "--rules", RULES, "--format=json", code=1))
    assert [report[key] for key in ("rules", "columns")] == [printed[key] for key in ("rules", "columns")]
    assert (report.passed, bool(report), report.score, report.rows) == (False, False, printed["score"], 5000)
    assert repr(report) == "<Report of orders: failed, 5,000 rows, 6 of 11 rules failed>"
    assert report.started_at.tzinfo == UTC
    assert [bool(rule) for rule in report.rules] == [rule["status"] == "passed" for rule in printed["rules"]]
    assert report.failed_rows().num_rows == sum(rule.missed for rule in report.rules) > 0
    assert "allowed(status)" in (home / "report.md").read_text()
    with pytest.raises(icegauge.ChecksFailed, match=r"allowed\(status\): failed; 4 of 5,000 rows missed") as raised:
        report.raise_for_status()
    assert "refunded" not in str(raised.value) and not isinstance(raised.value, icegauge.Error)
    assert pickle.loads(pickle.dumps(raised.value)).result.failed_rows() == report.failed_rows()


def test_a_warning_passes_and_no_rows_do_not():
    report = icegauge.scan(pa.table({"n": [-1]}), rules=[POSITIVE[0] | {"severity": "warn"}])
    assert report and report.raise_for_status() is None and not report.rules[0]
    with pytest.raises(icegauge.Error, match="failed_rows=True"):
        report.failed_rows()
    with pytest.raises(icegauge.ChecksFailed, match="not one row"):
        icegauge.scan(ORDERS, rules=[{"check": "unique", "column": "order_id"}], where="false").raise_for_status()


def test_what_cannot_finish_raises_with_its_cause():
    with pytest.raises(icegauge.Error, match="nowhere") as raised:
        icegauge.scan("examples/nowhere")
    assert raised.value.result is None
    with pytest.raises(icegauge.Error, match="^rule not_null.ordr_id.: standard input: line 2: .*order_id") as raised:
        icegauge.scan(ORDERS, rules=[{"check": "not_null", "column": name} for name in ("order_id", "ordr_id")])
    assert [rule.status for rule in raised.value.result.rules] == ["passed", "error"]
    with pytest.raises(icegauge.Error, match="ordr_id"):
        raised.value.result.raise_for_status()


@pytest.mark.parametrize(
    ("script", "cause"),
    [
        ('"$real" "$@"; kill -KILL $$', "signal 9"),
        ('"$real" "$@"; exit 2', "code 2"),
        ('"$real" "$@"; exit 130', "cancelled"),
        ("exit 0", "code 0, and gave no result"),
        ("echo broken >&2; exit 1", "^broken$"),
    ],
)
def test_a_run_that_ends_badly_is_no_pass(stand_in, script, cause):
    stand_in(script)
    for call in [
        lambda: icegauge.scan(ORDERS, columns="order_id"),
        lambda: icegauge.exec("SELECT 1"),
        lambda: icegauge.snapshots(ORDERS),
    ]:
        with pytest.raises(icegauge.Error, match=cause):
            call()


def test_a_missing_binary_is_named(monkeypatch):
    monkeypatch.setenv("ICEGAUGE_BIN", "./nowhere")
    with pytest.raises(icegauge.Error, match="./nowhere could not be started"):
        icegauge.tables()


def test_nothing_is_taken_for_an_option(home):
    shutil.copytree(ORDERS, "--help")
    shutil.copy(RULES, "-r.yaml")
    assert icegauge.scan("--help", where="-order_id < 0", columns="total").rows == 5000
    assert icegauge.sql("--help", "-- a comment\nSELECT count(*) AS n FROM t").to_pylist() == [{"n": 5000}]
    assert len(icegauge.rules(rules="-r.yaml")) == 11
    with pytest.raises(icegauge.Error, match="--dry-run"):
        icegauge.scan(ORDERS, rules=RULES, ref="--dry-run")


def test_an_empty_list_never_means_the_default():
    with pytest.raises(icegauge.Error, match="rules= is empty"):
        icegauge.scan(ORDERS, rules=[])
    with pytest.raises(icegauge.Error, match="only= is empty"):
        icegauge.maintain(ORDERS, only=[], apply=True)


def test_rows_keep_their_types():
    rows = pa.table(
        {
            "int": pa.array([1, None], pa.int32()),
            "long": [2**63 - 1, None],
            "float": pa.array([0.1, None], pa.float32()),
            "decimal": pa.array([Decimal("12345678901234567.89"), None], pa.decimal128(20, 2)),
            "date": [date(1, 1, 1), None],
            "nanos": pa.array([1, None], pa.timestamp("ns")),
            "zoned": pa.array([1, None], pa.timestamp("us", "+00:00")),
            "bytes": [b"\xff", None],
            "list": pa.array([[1, None], None], pa.list_(pa.int32())),
            "struct": [{"a": "é"}, None],
        }
    )
    assert icegauge.sql(rows, "SELECT * FROM t") == rows
    assert icegauge.sql(rows, "SELECT * FROM t WHERE false").schema == rows.schema
    failed = icegauge.scan(rows, rules=[{"check": "range", "column": "int", "min": 2}], failed_rows=True).failed_rows()
    assert failed.select(rows.column_names) == rows.slice(0, 1)


def test_writes_are_gated():
    table = "lake/numbers"
    assert icegauge.load(table, pa.table({"n": [1]}), pa.table({"n": [2]}), create=True).rows_added == 2
    stopped = icegauge.load(table, pa.table({"n": [3, -4]}), rules=POSITIVE, failed_rows=True)
    assert (stopped.passed, stopped.snapshot_id, stopped.failed_rows()["n"].to_pylist()) == (False, None, [-4])
    with pytest.raises(icegauge.ChecksFailed, match=r"range\(n\): failed"):
        stopped.raise_for_status()
    assert icegauge.load(table, pa.table({"n": [5]}), ref="audit").report is None
    assert icegauge.publish(table, ref="audit", rules=POSITIVE).report.rows == 1
    assert icegauge.sql(table, "SELECT n FROM t ORDER BY n")["n"].to_pylist() == [1, 2, 5]


def test_a_script_gives_its_writes_and_its_last_rows(home):
    table = f'"{home}/lake/numbers"'
    assert icegauge.exec(f"CREATE TABLE {table} (n int)").passed
    (home / "script.sql").write_text(f"INSERT INTO {table} VALUES (1), (2); SELECT 0; SELECT n AS status FROM {table}")
    script = icegauge.exec(Path("script.sql"), rules=POSITIVE)
    assert [write.rows_added for write in script.writes] == [2]
    assert script.rows() == pa.table({"status": pa.array([1, 2], pa.int32())})
    assert icegauge.exec("SELECT 'failed' AS status").rows().to_pylist() == [{"status": "failed"}]
    stopped = icegauge.exec(f"SELECT 1; INSERT INTO {table} VALUES (-1); SELECT 2", rules=POSITIVE)
    assert not stopped and not stopped.writes[0]
    with pytest.raises(icegauge.ChecksFailed):
        stopped.rows()
    with pytest.raises(icegauge.Error, match="line 2") as raised:
        icegauge.exec(f"INSERT INTO {table} VALUES (3);\nSELECT nothing FROM {table}")
    assert raised.value.result.writes[0].rows_added == 1


def test_only_a_comparison_of_rows_has_a_verdict():
    last, before = icegauge.snapshots(ORDERS, last=2)
    rows = icegauge.diff(ORDERS, from_=before.snapshot_id, rows=True, changed_rows=True)
    assert (rows.passed, rows.changes.added, rows.changed_rows().num_rows) == (False, last.rows_added, 1000)
    assert icegauge.diff(ORDERS, Path(ORDERS), rows=True)
    profiles = icegauge.diff(ORDERS, from_=before.committed_at)
    assert (profiles.from_.rows, profiles.to.rows) == (4000, 5000)
    with pytest.raises(TypeError, match="rows=True"):
        bool(profiles)


def test_the_health_of_several_tables_is_no_one_verdict():
    assert [Path(table).name for table in icegauge.tables("examples")] == ["customers", "orders"]
    with pytest.raises(icegauge.Error, match="several tables"):
        icegauge.health("examples")


def test_notices_are_logged(home, caplog):
    (home / "empty").mkdir()
    (home / "empty/notes.txt").touch()
    assert icegauge.tables("empty") == []
    assert caplog.messages == ["there are no Iceberg tables there"]


def views(value):
    if isinstance(value, View):
        yield value
        value = [getattr(value, name) for name in value._fields]
    for item in value if isinstance(value, list) else []:
        yield from views(item)


def test_every_attribute_is_a_key_of_the_json(home, cluster):
    """A key that the binary renames would otherwise be `None` for ever."""
    (home / "suggested.yaml").write_text(icegauge.suggest(ORDERS, columns=["status"]))
    owned = {"check": "metric", "metric": "rows", "min": 1, "owner": "me", "description": "Why", "tags": ["a"]}
    rules = [RULES, "suggested.yaml", owned]
    days = [datetime(2020, 1, 1) + timedelta(days=day) for day in range(40) for _ in range(100 if day < 39 else 1)]
    cluster.start(1)
    server = cluster.coordinators[0].url
    results = [
        icegauge.scan(ORDERS, rules=rules, explain=True, by_partition=True, redact="email", state="state"),
        icegauge.scan(ORDERS, rules=[{"check": "unique", "column": "order_id"}], where="false"),
        pytest.raises(icegauge.Error, icegauge.scan, ORDERS, rules=[{"check": "what"}]).value.result,
        icegauge.rules(rules=rules),
        runs := icegauge.history(ORDERS, state="state", column="total"),
        icegauge.history(ORDERS, state="state", run=runs[0].id),
        found := icegauge.anomalies(pa.table({"at": days}), time="at", every=timedelta(days=1)),
        icegauge.diff(ORDERS, rows=True),
        icegauge.diff(ORDERS, ORDERS, columns="total"),
        icegauge.snapshots(ORDERS),
        project := icegauge.project("examples/project.yaml"),
        icegauge.health(ORDERS),
        icegauge.relocate(ORDERS, to="copy"),
        icegauge.load("loaded", ORDERS, create=True, rules=[{"check": "not_null", "column": "order_id"}]),
        icegauge.exec("DELETE FROM 'loaded' WHERE total < 0"),
        icegauge.maintain("loaded"),
        icegauge.jobs.watch(icegauge.jobs.submit("s3://lake/sales/orders", server=server), server=server),
        icegauge.jobs.list(server=server),
        icegauge.jobs.workers(server=server),
    ]
    assert not found and found.anomalies[0].observed == 1
    assert not project and [table.passed for table in project.tables] == [False, True]
    kinds = [kind for kind in vars(icegauge.results).values() if isinstance(kind, type) and issubclass(kind, View)]
    declared = {(kind, name) for kind in kinds if kind.__module__ == "icegauge.results" for name in kind._fields}
    seen = {(type(view), name) for view in views(results) for name in view._fields if name.rstrip("_") in view.json}
    assert declared - seen == set()
    assert all(len(repr(view)) < 1000 for view in views(results))
