"""A project file: scanned once from the command line, and watched by a coordinator."""

import json
import urllib.request
from datetime import datetime

import pyarrow as pa
import pytest
import sales
from processes import cluster_in, until
from prometheus_client.openmetrics.parser import text_string_to_metric_families
from rules_lake import EXAMPLES, icegauge

GOOD, BAD = pa.table({"v": ["a", "a"]}), pa.table({"v": ["private", "private"]})
ALLOWED = {"check": "allowed", "column": "v", "values": ["a"]}


def project(lake, rule=ALLOWED, **tree):
    lake.file([rule])
    file = lake.folder / "project.yaml"
    file.write_text(json.dumps({"defaults": {"rules": "rules.yaml"}, **tree}))
    return file


def test_scores_roll_up_past_a_table_that_fails(lake):
    lake.write("a", GOOD), lake.write("b", GOOD, BAD), lake.write("c", BAD)
    products = [
        {"name": "p", "domain": "d", "tables": ["gone", "a", "b"]},
        {"name": "q", "domain": "d", "tables": ["c"]},
    ]
    done = icegauge("project", project(lake, tables=["gone", "a", "b", "c"], products=products), "--format", "json")
    result = json.loads(done.stdout)
    assert done.returncode == 2 and "icegauge: gone: " in done.stderr
    assert [
        (it["name"], it["status"], it["score"]) for kind in ("tables", "products", "domains") for it in result[kind]
    ] == [
        ("gone", "error", None),
        ("a", "passed", 100),
        ("b", "failed", 50),
        ("c", "failed", 0),
        ("p", "error", 75),
        ("q", "failed", 0),
        ("d", "error", 37.5),
    ]


def test_the_example_project_runs():
    done = icegauge("project", EXAMPLES / "project.yaml")
    assert done.returncode == 1 and "commerce" in done.stdout, done.stderr


def test_each_change_is_told_once_and_waits_for_a_webhook_that_is_down(lake, state, hook):
    table = lake.write("t", GOOD)
    file = project(lake, tables=["t"], alerts=[{"url": "${HOOK}", "min_score": 90, "max_drop": 10}])

    def scan(code):
        done = icegauge("project", file, "--state", state, HOOK=hook.url)
        assert done.returncode == code and "the-secret-of" not in done.stderr, done.stderr
        assert "private" not in json.dumps(hook.bodies)
        return hook.news()

    assert "--state" in icegauge("project", file, HOOK=hook.url).stderr
    assert scan(0) == []
    table.append(BAD)
    hook.refusals = [503] * 4
    assert scan(2) == []
    assert scan(1) == [["rule_failed", "score_low", "score_dropped"]]
    assert len(hook.tries) == 5 and len(set(hook.tries)) == 1
    assert scan(1) == []
    (lake.folder / "t").rename(lake.folder / "away")
    assert [scan(2), scan(2)] == [[["scan_failed"]], []]
    (lake.folder / "away").rename(lake.folder / "t")
    table.overwrite(GOOD)
    assert scan(0) == [["scan_recovered", "rule_recovered", "score_recovered", "drop_recovered"]]


def test_names_stay_text_in_slack_and_teams(lake, state, hook):
    lake.write("t", BAD)
    name = "<!channel> [a](b)"
    alerts = [{"url": hook.url, "format": shape} for shape in ("slack", "teams")]
    assert (
        icegauge(
            "project", project(lake, ALLOWED | {"name": name}, tables=["t"], alerts=alerts), "--state", state
        ).returncode
        == 1
    )
    slack, teams = sorted(hook.bodies, key=lambda body: "type" in body)
    assert not slack["mrkdwn"] and slack["text"].splitlines()[:2] == [
        "t fails, score 0",
        "✗ &lt;!channel&gt; [a](b) fails: score 0, 2 missed; needs a score of 100",
    ]
    (run,) = teams["attachments"][0]["content"]["body"][1]["inlines"]
    assert run["type"] == "TextRun" and name in run["text"]


def test_an_alert_says_what_was_seen_whose_it_is_and_where_to_look_but_no_value(lake, state, hook):
    table = lake.write("t", pa.table({"n": [1, 2]}))
    table.append(pa.table({"n": [424242]}), snapshot_properties={"spark.app.id": "app-17"})
    guilty = str(table.current_snapshot().snapshot_id)
    table.append(pa.table({"n": [3]}))
    rules = {
        "rows": {"check": "metric", "metric": "rows", "min": 800},
        "range": {"check": "range", "column": "n", "max": 9, "owner": "<@all>", "description": "Few\nof each"},
        "max": {"check": "metric", "metric": "max", "column": "n", "max": 9},
    }
    for name, rule in rules.items():
        included = {"include": ["max.yaml"]} if name == "range" else {}
        (lake.folder / f"{name}.yaml").write_text(json.dumps({"rules": [rule | {"name": name}], **included}))
    alerts = [{"url": hook.url, "format": shape} for shape in ("json", "slack", "teams")]
    entry = {"table": "t", "rules": ["rows.yaml", "range.yaml"]}
    file = project(lake, tables=[entry], alerts=alerts, dashboard="https://quality.invalid/lake/")
    assert icegauge("project", file, "--state", state).returncode == 1
    assert "424242" not in json.dumps(hook.bodies)

    plain, slack, teams = (next(body for body in hook.bodies if key in body) for key in ("events", "text", "type"))
    rows, within, most = plain["events"]
    assert (rows["observed"], rows["expected"], most["observed"], most["expected"]) == (
        4,
        "at least 800",
        None,
        "at most 9",
    )
    assert (within["owner"], within["commit"]["snapshot_id"], within["commit"]["misses"]) == ("<@all>", guilty, 1)
    (key,) = (folder.name for folder in (state / "history").iterdir())
    (run,) = json.loads(icegauge("history", lake.folder / "t", "--state", state, "--format", "json").stdout)
    assert plain["link"] == f"https://quality.invalid/lake/tables/{key}/{run['id']}"
    lines = slack["text"].splitlines()
    assert lines[1:3] == [
        "✗ rows fails: saw 4; needs at least 800",
        "✗ range (at most 9) fails: score 75.00, 1 missed; needs a score of 100",
    ]
    assert lines[3:5] == ["    Few of each", "    Owner: &lt;@all&gt;"]
    assert lines[5].startswith(f"    Likely commit: {guilty}, append, by spark app-17")
    assert lines[-1] == plain["link"] == teams["attachments"][0]["content"]["actions"][0]["url"]


@pytest.fixture
def cluster(lake, tmp_path):
    with cluster_in(tmp_path, sales.Lake(tmp_path, tmp_path, {}, {}, [])) as cluster:
        yield cluster


def runs(cluster, table):
    return cluster.json("history", table, "--state", cluster.folder / "state", server="")


def gauges(coordinator):
    with urllib.request.build_opener(urllib.request.ProxyHandler({})).open(f"{coordinator.url}/metrics") as page:
        families = text_string_to_metric_families(page.read().decode())
    return {(it.name, *it.labels.values()): it.value for family in families for it in family.samples}


def test_commits_during_a_scan_make_one_next_scan_and_a_restart_makes_none(lake, cluster, hook):
    table, name = lake.write("t", GOOD), 'a "b" \\'
    lake.write("clock", GOOD)
    tree = {
        "poll": "1s",
        "tables": [{"table": "s3://lake/t", "name": name}, {"table": "clock", "every": "1s"}],
        "products": [{"name": "p", "domain": "d", "tables": [name, "clock"]}],
        "alerts": [{"url": hook.url}],
    }
    cluster.store.hold()
    coordinator = cluster.start(1, "--project", project(lake, **tree))
    until(lambda: cluster.store.held)
    for rows in BAD, GOOD, GOOD:
        table.append(rows)
    cluster.store.release()
    until(lambda: hook.bodies and gauges(coordinator).get(("icegauge_domain_score", "d")) == 87.5)
    assert gauges(coordinator)["icegauge_table_score", name] == 75

    coordinator.terminate(), coordinator.popen.wait(), coordinator.start()
    ticks = len(runs(cluster, lake.folder / "clock"))
    until(lambda: len(runs(cluster, lake.folder / "clock")) >= ticks + 3)
    assert [run["rows"] for run in runs(cluster, "s3://lake/t")] == [2, 8]
    assert hook.news() == [["rule_failed"]]
    assert gauges(coordinator)["icegauge_table_passed", name] == 0
    times = [datetime.fromisoformat(run["started_at"]) for run in runs(cluster, lake.folder / "clock")]
    assert len(times) <= (times[-1] - times[0]).total_seconds() + 3


def test_a_scan_is_tried_again_when_its_cause_may_pass_and_only_then(lake, cluster, hook):
    lake.write("t", GOOD), lake.write("other", GOOD), lake.write("mistaken", GOOD)
    (lake.folder / "other").rename(lake.folder / "away")
    (lake.folder / "mistaken.yaml").write_text(json.dumps({"rules": [{"check": "not_null", "column": "absent"}]}))
    lookup = {"check": "lookup", "column": "v", "table": "other"}
    tables = ["t", {"table": "mistaken", "rules": "mistaken.yaml"}]
    cluster.start(1, "--project", project(lake, lookup, poll="1s", tables=tables, alerts=[{"url": hook.url}]))
    until(lambda: len(hook.bodies) == 2)
    (lake.folder / "away").rename(lake.folder / "other")
    until(lambda: len(hook.bodies) == 3)
    assert hook.news() == [["rule_error"], ["rule_error"], ["rule_recovered"]]
    assert runs(cluster, lake.folder / "t")[-1]["status"] == "passed"
    assert len(runs(cluster, lake.folder / "mistaken")) == 1


def test_a_table_that_has_lost_its_rows_alerts_whatever_its_rules(lake, state, hook):
    tables = [lake.write(name, GOOD) for name in ("bare", "warned", "allowed")]
    lake.write("new", GOOD.slice(0, 0))
    entries = [{"table": "bare", "rules": None}, "warned", {"table": "allowed", "allow_empty": True}, "new"]
    file = project(lake, ALLOWED | {"severity": "warn"}, tables=entries, alerts=[{"url": hook.url}])

    def news():
        assert icegauge("project", file, "--state", state).returncode == 0
        return list(zip([body["table"] for body in hook.bodies], hook.news(), strict=True))

    assert news() == []
    for table in tables:
        table.delete()
    assert [news(), news()] == [[("bare", ["table_empty"]), ("warned", ["table_empty"])], []]
    tables[0].append(GOOD)
    assert news() == [("bare", ["table_filled"])]


@pytest.mark.parametrize("name", ["scores.parquet", "scores.html", "scores.csv", "absent/scores.json"])
def test_an_output_that_cannot_be_written_as_named_is_refused_before_any_scan(lake, state, name):
    lake.write("t", GOOD)
    done = icegauge("project", project(lake, tables=["t"]), "--state", state, "-o", lake.folder / name)
    assert done.returncode == 2 and name in done.stderr
    assert not state.exists() and not (lake.folder / name).exists()


def test_an_output_has_the_format_that_its_name_says(lake):
    lake.write("t", GOOD)
    for name in "scores.JSON", "scores.txt":
        assert icegauge("project", project(lake, tables=["t"]), "-o", lake.folder / name).returncode == 0
    assert json.loads((lake.folder / "scores.JSON").read_text())["status"] == "passed"
    assert (lake.folder / "scores.txt").read_text().startswith("table ")
