"""The Airflow operator, in Airflow's own task runner, over SQLite."""

import json
import os
import subprocess

import icegauge
from processes import until
from python_places import ORCHESTRATORS, ORDERS, python_blocks, run

MORE = """
from datetime import timedelta

good = [{"check": "not_null", "column": "order_id"}, {"check": "not_null", "column": "email", "severity": "warn"}]
with DAG("more", default_args={"retries": 1, "retry_delay": timedelta(0)}):
    ScanOperator(task_id="good", table="examples/{{ 'orders' }}", rules=good)
    ScanOperator(task_id="missing", table="examples/missing", rules=good)
with DAG("killed"):
    unique = [{"check": "unique", "column": "id"}]
    ScanOperator(task_id="killed", table="s3://lake/sales/orders", rules=unique, options={"server": SERVER})
"""

DRIVER = """
import json
from airflow.models import DagBag
from airflow.models.xcom import XComModel
from airflow.utils.session import create_session

found = {}
for name in ["orders_quality", "more", "killed"]:
    tasks = DagBag("dags").dags[name].test().get_task_instances()
    found |= {task.task_id: [task.state, task.try_number] for task in tasks}
with create_session() as session:
    found["xcom"] = [row.value for row in session.query(XComModel)]
open("found.json", "w").write(json.dumps(found))
"""


def test_only_an_unfinished_scan_is_tried_again_and_a_kill_cancels(home, cluster):
    server = cluster.start(1).url
    cluster.store.hold()
    [manual] = python_blocks("ci.md")
    for theirs, ours in {"s3://lake/sales/orders": ORDERS, "/opt/airflow/dags": "examples", "s3://ops/": ""}.items():
        manual = manual.replace(theirs, ours)
    (home / "dags").mkdir()
    (home / "dags/quality.py").write_text(manual + MORE.replace("SERVER", repr(server)))
    (home / "driver.py").write_text(DRIVER)
    env = os.environ | {
        "AIRFLOW_HOME": str(home),
        "AIRFLOW__CORE__LOAD_EXAMPLES": "false",
        "AIRFLOW__CORE__EXECUTION_API_SERVER_URL": "http://127.0.0.1:1/execution/",
        "OTEL_SDK_DISABLED": "true",
    }
    run(ORCHESTRATORS / "airflow", "db", "migrate", env=env)
    with (home / "log").open("w") as log:
        airflow = subprocess.Popen([ORCHESTRATORS / "python", "driver.py"], env=env, stdout=log, stderr=log)
    cluster.clients.append(airflow)
    until(lambda: cluster.store.held or airflow.poll() is not None, 600)
    # This is how Airflow's supervisor kills a task, which here runs in the driver's process.
    airflow.terminate()
    code, said = airflow.wait(120), (home / "log").read_text()
    assert code == 0, said[-5000:]

    found = json.loads((home / "found.json").read_text())
    [xcom] = found.pop("xcom")
    assert found == {"orders": ["failed", 1], "good": ["success", 1], "missing": ["failed", 2], "killed": ["failed", 1]}
    assert (xcom["rows"], xcom["warned_rules"]) == (5000, ["not_null(email)"])
    assert "allowed(status): failed; 4 of 5,000 rows missed" in said and "refunded" not in said
    assert [job.state for job in icegauge.jobs.list(server=server)] == ["cancelled"]
