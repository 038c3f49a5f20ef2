"""Maintenance on workers, after an interruption, and as a coordinator does it for a project."""

import json
import threading
from urllib.parse import unquote

import pytest
import sales
from processes import cluster_in, finish, until
from stand_ins import serving
from upkeep_tables import NAME, amounts, backdate, by_amount, by_step, done, folder, maintain, only, worn
from webhooks import Webhook
from writing_homes import s3_home
from writing_lake import POSITIVE, UNIQUE, data_files, ids, orders

FRESH = {"check": "freshness", "max_age": "8 days"}


@pytest.fixture
def cluster(lake):
    with cluster_in(lake.home, sales.Lake(lake.home, lake.home, {}, {}, [])) as own:
        yield own


def with_partitions(lake, count):
    table = by_amount(lake)
    for commit in range(5):
        table.append(amounts({count * commit + amount: amount for amount in range(count)}))
    return table


def test_workers_compact_the_groups_where_the_cluster_may_write(lake, cluster):
    with_partitions(lake, 4), worn(lake, name="other")
    cluster.start(2, "--allow-write", folder(lake.table()))
    with lake.unchanged():
        assert "outside" in cluster.run("maintain", "lake.db.other", "--apply", status=2)
        assert by_step(cluster.json("maintain", NAME))["compact"]["files_removed"] == 20
    outcome = by_step(cluster.json("maintain", NAME, "--apply"))["compact"]
    assert (outcome["files_removed"], outcome["files_added"], len(outcome["snapshots"])) == (20, 4, 1)
    assert (ids(lake.table()), len(data_files(lake.table()))) == (list(range(20)), 4)


def test_nothing_is_maintained_without_allow_write(lake, cluster):
    worn(lake)
    cluster.start(1)
    with lake.unchanged():
        assert "--allow-write" in cluster.run("maintain", NAME, "--apply", status=2)


class Stall:
    """Holds back the reads of the second partition that is asked for."""

    def __init__(self, store):
        self.partitions, self.holds, self.ended = [], threading.Event(), threading.Event()
        store.intercept = self.intercept

    def intercept(self, request):
        if request.method == "GET" and request.path.endswith(".parquet"):
            self.partitions.append(partition := unquote(request.path).split("/")[-2])
            if partition != self.partitions[0]:
                self.holds.set()
                self.ended.wait()


@pytest.fixture
def two_partitions(lake, store):
    with s3_home(lake, store) as home:
        inserts = "".join(f"; INSERT INTO {home.in_sql()} VALUES ({it}, 1), ({5 + it}, 2)" for it in range(5))
        lake.exec(f"CREATE TABLE {home.in_sql()} (id bigint) PARTITIONED BY (amount bigint){inserts}")
        stall = Stall(store)
        yield home, stall
        stall.ended.set()


def test_a_compaction_that_was_killed_carries_on_from_its_last_commit(lake, two_partitions):
    home, stall = two_partitions
    commits, process = len(home.door.commits), lake.start("maintain", home.name(), "--apply")
    try:
        until(lambda: len(home.door.commits) > commits and len(data_files(home.table("t"))) == 6)
    finally:
        process.kill(), process.communicate()
    stall.ended.set()
    assert ids(home.table("t")) == list(range(10))
    assert only(lake, "compact", home.name())["files_removed"] == 5
    assert (ids(home.table("t")), len(data_files(home.table("t")))) == (list(range(10)), 2)


@pytest.mark.parametrize("victim", ["coordinator", "worker"])
def test_a_compaction_outlives_a_server(two_partitions, cluster, victim):
    home, stall = two_partitions
    cluster.env = home.lake.env | {"TMPDIR": str(cluster.folder), "NO_PROXY": f"127.0.0.1,{cluster.host}"}
    leader = cluster.start(1, "--allow-write", "s3://lake/db")
    client = cluster.launch("maintain", home.name(), "--apply", "--format", "json")
    until(stall.holds.is_set)
    server = leader if victim == "coordinator" else cluster.workers[0]
    server.kill()
    stall.ended.set()
    server.start()
    assert "compact" in done(by_step(json.loads(finish(client, 0))))
    assert (ids(home.table("t")), len(data_files(home.table("t")))) == (list(range(10)), 2)


def test_a_coordinator_maintains_what_is_worth_it_and_alerts_nobody(lake, cluster):
    def rows_of_runs():
        return [run["rows"] for run in lake.json("history", NAME, "--state", cluster.state)]

    worn(lake)
    untouched = {name: worn(lake, commits, name=name).metadata_location for name, commits in [("tidy", 3), ("off", 5)]}
    upkeep = {"maintain": {"every": "1s"}}
    with serving(Webhook()) as hook:
        tree = {
            "poll": "1s",
            "defaults": {"rules": str(lake.rules(POSITIVE, UNIQUE, FRESH)[1])},
            "tables": [{"table": NAME, **upkeep}, {"table": "lake.db.tidy", **upkeep}, "lake.db.off"],
            "alerts": [{"url": hook.url, "min_score": 100, "max_drop": 1}],
        }
        (project := lake.home / "project.yaml").write_text(json.dumps(tree))
        cluster.start(1, "--project", project, "--allow-write", lake.warehouse)
        until(lambda: len(data_files(lake.table())) == 1)
        # Alerts come in order, so the first that comes shows that there was none before.
        until(lambda: rows_of_runs())
        lake.load(lake.orders(bad=[10]))
        until(lambda: hook.bodies)
        assert [event["event"] for event in hook.bodies[0]["events"]][0] == "rule_failed"
        assert set(rows_of_runs()) == {10, 11}
    assert {name: lake.table(name).metadata_location for name in untouched} == untouched


@pytest.mark.parametrize("upkeep", [{"only": ["compcat"]}, {"only": []}, {"evry": "1h"}, "sometimes"])
def test_a_project_with_a_mistake_in_its_upkeep_is_refused(lake, upkeep):
    worn(lake, 1)
    (project := lake.home / "project.yaml").write_text(json.dumps({"tables": [{"table": NAME, "maintain": upkeep}]}))
    assert "maintain" in lake.refuses("project", project)


@pytest.mark.parametrize(("days", "status"), [(4, 0), (7, 0), (9, 1)], ids=["kept", "expired", "stale"])
def test_a_table_is_as_fresh_as_before(lake, days, status):
    backdate(worn(lake).metadata_location, *[days] * 5)
    scan = ("scan", NAME, *lake.rules(FRESH))
    lake.run(*scan, status=status)
    assert "compact" in done(maintain(lake))
    lake.run(*scan, status=status)


def test_the_next_scan_reads_only_the_new_files_and_finds_no_new_rows(lake):
    def scan(*options):
        return lake.json("scan", NAME, "--state", lake.home / "state", *options)

    table = by_amount(lake)
    table.append(amounts({100: 2, 101: 3}))
    scan()
    for number in range(5):
        table.append(orders(number))
    before = scan()
    only(lake, "manifests")
    assert scan()["work"]["files_read"] == 0
    only(lake, "compact")
    now = scan()
    assert (now["work"]["files_read"], now["work"]["files_reused"], now["columns"]) == (1, 2, before["columns"])
    assert lake.json("scan", NAME, "--since", table.current_snapshot().snapshot_id)["rows"] == 0
