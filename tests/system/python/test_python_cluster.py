"""`server=`, and cancelling."""

import json
import os
import signal
import subprocess
import sys

import icegauge
import pyarrow as pa
import pytest
from processes import until
from pyiceberg.catalog.sql import SqlCatalog
from sales import ORDERS

RULES = [{"check": "not_null", "column": "note"}]


def test_a_cluster_gives_reports_and_rows(cluster):
    server = cluster.start(1).url
    report = icegauge.scan(ORDERS, rules=RULES, failed_rows=True, server=server)
    assert (report.passed, report.rules[0].missed, report.failed_rows().num_rows) == (False, 12, 12)
    assert icegauge.sql(ORDERS, "SELECT count(*) AS n FROM t", server=[server]).to_pylist() == [{"n": 100}]
    query, scan = icegauge.jobs.list(server=server)
    assert not icegauge.jobs.watch(scan.id, server=server)
    with pytest.raises(icegauge.Error, match="is a query"):
        icegauge.jobs.watch(query.id, server=server)

    table = SqlCatalog("lake", uri=f"sqlite:///{cluster.lake.root}/catalog.db").load_table("sales.orders")
    assert icegauge.scan(table, server=server).rows == 100
    with pytest.raises(icegauge.Error, match="give the name that it knows"):
        icegauge.load(table, ORDERS, server=server)
    with pytest.raises(icegauge.Error, match="a cluster cannot read data that is in this process"):
        icegauge.scan(pa.table({"n": [1]}), server=server)

    cluster.store.hold()
    job = icegauge.jobs.submit(ORDERS, server=server, no_cache=True)
    assert icegauge.jobs.cancel(job, server=server).state == "cancelled"
    with pytest.raises(icegauge.Error, match="cancelled"):
        icegauge.jobs.watch(job, server=server)


def test_the_token_is_sent(cluster):
    tokens = [{"name": role, "role": role, "token": f"the-secret-of-the-{role}"} for role in ("admin", "worker")]
    (cluster.folder / "tokens.json").write_text(json.dumps(tokens))
    server = cluster.coordinator("--tokens", cluster.folder / "tokens.json", "--insecure").url
    assert icegauge.jobs.list(server=server, token="the-secret-of-the-admin", insecure=True) == []
    with pytest.raises(icegauge.Error, match="token"):
        icegauge.jobs.list(server=server)


def start(cluster, **options):
    script = f"import icegauge; icegauge.scan({ORDERS!r}, **{options!r})"
    env = os.environ | cluster.store.env()
    python = subprocess.Popen(
        [sys.executable, "-c", script], env=env, stderr=subprocess.PIPE, text=True, process_group=0
    )
    cluster.clients.append(python)
    return python


@pytest.mark.parametrize("send", [os.kill, os.killpg], ids=["to Python", "from a terminal"])
def test_ctrl_c_cancels_a_job(cluster, send):
    server = cluster.start(1).url
    cluster.store.hold()
    python = start(cluster, server=server)
    until(lambda: cluster.store.held)
    send(python.pid, signal.SIGINT)
    assert python.communicate(timeout=60)[1].endswith("\nKeyboardInterrupt\n")
    assert [job.state for job in icegauge.jobs.list(server=server)] == ["cancelled"]


def test_ctrl_c_ends_a_local_scan(cluster):
    cluster.store.hold()
    python = start(cluster)
    until(lambda: cluster.store.held)
    python.send_signal(signal.SIGINT)
    assert python.communicate(timeout=60)[1].endswith("\nKeyboardInterrupt\n")
    with pytest.raises(ProcessLookupError):
        os.killpg(python.pid, 0)


def test_a_job_says_what_it_waits_for_and_ends_with_python(cluster, home, monkeypatch):
    # Nothing can remove the folder of a process that is killed.
    monkeypatch.setenv("TMPDIR", str(home))
    server = cluster.coordinator().url
    python = start(cluster, server=server)
    assert "worker" in python.stderr.readline()
    python.kill()
    assert until(lambda: icegauge.jobs.list(server=server)[0].state == "cancelled")
