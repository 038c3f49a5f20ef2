"""A state that icegauge 0.1.0 wrote opens whole, and its series, drift and alerts go on."""

import gzip
import json
import os
import shutil
import threading
import urllib.request

import pytest
from rules_lake import PROJECT, icegauge
from servers import free_ports, running
from slow_store import slow_store
from webhooks import Webhook

FIXTURE = PROJECT / "tests/fixtures/state_0.1.0"
STORED = [json.loads(gzip.decompress(file.read_bytes()))["content"] for file in FIXTURE.glob("state/history/*/*/2*")]
STORED.sort(key=lambda run: run["summary"]["id"])


@pytest.fixture
def released(state):
    """Runs a command on a copy of the state, and gives what it printed."""
    shutil.copytree(FIXTURE / "state", state)
    with slow_store(PROJECT, "127.0.0.1") as store:

        def run(*arguments, status=0):
            done = icegauge(*arguments, "--state", state, **store.env())
            assert done.returncode == status, done.stderr
            return done.stdout

        yield run


def test_every_run_is_listed_and_gives_its_report_as_it_was_stored(released):
    assert len(STORED) == 6
    for table in "s3://examples/orders", "s3://examples/customers":
        stored = [run for run in STORED if run["summary"]["table"]["location"] == table]
        listed = json.loads(released("history", table, "--format=json"))
        keys = ["id", "started_at", "scope", "status", "score", "dimensions", "rows", "failed_rules"]
        assert [[run[key] for key in keys] for run in listed] == [
            [run["summary"][key] for key in keys] for run in stored
        ]
        for run in stored:
            report = json.loads(released("history", table, "--run", run["summary"]["id"], "--format=json"))
            assert report == {"warnings": []} | run["report"]


def test_the_dashboard_shows_how_its_project_stood(released, state, tmp_path):
    (port,) = free_ports(1)
    options = ["--state", state, "--project", FIXTURE / "project.yaml", "--listen", f"127.0.0.1:{port}"]
    with running([os.environ["ICEGAUGE_BIN"], "dashboard", *options], tmp_path, port):
        page = urllib.request.build_opener(urllib.request.ProxyHandler({})).open(f"http://127.0.0.1:{port}").read()
    rows = page.decode().split("<tr data-key")[1:]
    verdicts = {row.split('data-name="')[1].split('"')[0]: row.split('"badge ')[1].split('"')[0] for row in rows}
    assert (len(rows), verdicts) == (3, {"orders": "failed", "customers": "error", "gone": "error"})


def test_its_project_goes_on_where_it_stopped(released):
    # A webhook is known by its URL, so this one has the port that the project file names.
    with Webhook(17481) as hook:
        threading.Thread(target=hook.serve_forever, args=(0.05,), daemon=True).start()
        scores = json.loads(released("project", FIXTURE / "project.yaml", "--format=json", status=2))
        hook.shutdown()
    assert [body["table"] for body in hook.bodies] == ["customers"] * 2
    assert hook.news() == [["scan_failed"], ["scan_recovered"]]
    assert [rule["status"] for rule in scores["tables"][0]["report"]["rules"][:2]] == ["failed", "passed"]

    runs = json.loads(released("history", "s3://examples/orders", "--format=json"))
    assert len(runs) == 4 and len({run["series"] for run in runs}) == 1
    began = runs[0]["started_at"][:16].replace("T", " ")
    text = " ".join(released("history", "s3://examples/orders", "--run", runs[-1]["id"]).split())
    assert f"failing since {began}" in text and "(4 runs)" in text
