"""Workers write the files and the coordinator commits, for those who may write and only where they may."""

import json
from collections.abc import Iterator

import pytest
import sales
from processes import Cluster, cluster_in, finish, until
from writing_homes import after, folder_table, rest_home
from writing_lake import POSITIVE, UNIQUE, data_files, files_below, ids, orders

FILES = 6
CALLERS = {
    "worker": {"role": "worker"},
    "admin": {"role": "admin"},
    "loader": {"role": "write", "tables": ["lake.db", "s3://lake/landing"]},
    "analyst": {"role": "submit", "tables": ["*"]},
    "viewer": {"role": "read", "tables": ["*"]},
}
LANDING = "s3://lake/landing/*.parquet"


def token(name: str) -> str:
    return f"the-secret-of-{name:_<10}"


@pytest.fixture
def cluster(lake) -> Iterator[Cluster]:
    """It has the lake's catalog. Its store holds `LANDING`: the rows 0 to 11, and a bad one in each file."""
    (lake.home / "lake/landing").mkdir(parents=True)
    for number in range(FILES):
        lake.parquet(f"lake/landing/{number}", orders(2 * number, 2 * number + 1, bad=[100 + number]))
    with cluster_in(lake.home, sales.Lake(lake.home, lake.home, {}, {}, [])) as cluster:
        yield cluster


def test_a_load_runs_on_several_workers(lake, cluster):
    lake.create()
    cluster.start(2, "--allow-write", lake.warehouse)
    cluster.store.delay = 0.05
    gate = (*lake.rules(POSITIVE, UNIQUE), "--quarantine", "lake.db.bad")
    told = cluster.json("load", "lake.db.t", LANDING, *gate, "--results", "lake.db.results")
    assert (told["rows_added"], told["rows_quarantined"], told["report"]["work"]["workers"]) == (12, 6, 2)
    assert (len(lake.table().snapshots()), len(data_files(lake.table()))) == (1, FILES)
    assert ids(lake.table("bad")) == list(range(100, 106))
    assert lake.table("results").scan().count() == 2

    script = "USE lake.db; DELETE FROM t WHERE id > 1; CREATE TABLE u AS SELECT * FROM t; SELECT count(*) AS n FROM u"
    assert cluster.json("exec", script)[-1] == [{"n": 2}]
    cluster.run("exec", "INSERT INTO db.t VALUES (7, 1), (8, -1)", "--ref", "audit")
    cluster.run("publish", "lake.db.t", "--ref", "audit", *gate)
    assert (ids(lake.table()), ids(lake.table("u"))) == ([0, 1, 7], [0, 1])


def test_nothing_is_written_without_allow_write(lake, cluster):
    lake.create()
    lake.table().append(orders(1))
    cluster.start(1)
    with lake.unchanged():
        for command in [
            ("load", "lake.db.t", LANDING),
            ("exec", "DROP TABLE db.t"),
            ("publish", "lake.db.t", "--ref", "audit"),
            ("scan", "lake.db.t", *lake.rules(POSITIVE), "--results", "lake.db.results"),
        ]:
            assert "--allow-write" in cluster.run(*command, status=2)
    assert cluster.json("exec", "SELECT id FROM db.t") == [{"id": 1}]


def test_nothing_is_written_outside_allow_write(lake, cluster):
    outside = lake.home / "outside"
    lake.exec(f"""
        CREATE TABLE db.t (id bigint, amount bigint);
        CREATE TABLE db.t2 AS SELECT 1 AS id, 1 AS amount;
        CREATE TABLE db.spread (id bigint) LOCATION '{lake.warehouse}/db/t/spread'
            TBLPROPERTIES ('write.data.path'='{outside}')
    """)
    cluster.start(1, "--allow-write", lake.warehouse / "db/t")
    rules = lake.rules(POSITIVE)
    with lake.unchanged():
        for command in [
            ("load", "lake.db.t2", LANDING),
            ("load", outside, LANDING, "--create"),
            ("load", lake.warehouse / "db/t/../u", LANDING, "--create"),
            ("exec", "CREATE TABLE db.u (id int)"),
            ("exec", "CREATE TABLE other.u (id int)"),
            ("exec", "ALTER TABLE db.t2 ADD COLUMN note string"),
            ("exec", "DELETE FROM db.t2"),
            ("exec", "DROP TABLE db.t2"),
            ("exec", "INSERT INTO db.spread VALUES (1)"),
            ("load", "lake.db.t", LANDING, *rules, "--quarantine", outside),
            ("load", "lake.db.t", LANDING, *rules, "--quarantine", "lake.db.t2"),
        ]:
            assert "outside" in cluster.run(*command, status=2).replace(str(lake.home), ""), command
        cluster.run("scan", "lake.db.t2", *rules, "--results", outside, status=2)
    assert (files_below(outside), lake.catalog.list_namespaces()) == (set(), [("db",)])
    assert cluster.json("load", "lake.db.t", LANDING)["rows_added"] == 18


def test_writing_needs_the_role_write_on_each_table(lake, cluster):
    lake.create()
    lake.exec("CREATE TABLE hr.people AS SELECT 1 AS id, 1 AS amount")
    tokens = lake.home / "tokens.json"
    tokens.write_text(json.dumps([{"name": name, "token": token(name), **rest} for name, rest in CALLERS.items()]))
    cluster.certify()
    cluster.options += ["--tokens", tokens]
    cluster.start(1, "--allow-write", lake.warehouse)
    rules, loader = lake.rules(POSITIVE), {"token": token("loader")}
    with lake.unchanged():
        cluster.run("load", "lake.db.t", LANDING, token=token("viewer"), status=2)
        for command in [
            ("load", "lake.db.t", LANDING),
            ("exec", "SELECT 1; DROP TABLE db.t"),
            ("scan", "lake.hr.people", *rules, "--results", "lake.db.results"),
        ]:
            assert "`write`" in cluster.run(*command, token=token("analyst"), status=2)
        for command in [
            ("load", "lake.hr.people", LANDING),
            ("load", "lake.db.t", "lake.hr.people"),
            ("load", "lake.db.t", LANDING, *rules, "--quarantine", "lake.hr.bad"),
            ("exec", "INSERT INTO db.t SELECT * FROM hr.people"),
            ("exec", "DROP TABLE hr.people"),
        ]:
            assert "not among the tables" in cluster.run(*command, status=2, **loader), command
    assert cluster.json("exec", "SELECT id FROM hr.people", token=token("analyst")) == [{"id": 1}]
    cluster.run("load", "lake.db.t", LANDING, *rules, "--quarantine", "lake.db.bad", **loader)
    cluster.run("exec", "DELETE FROM db.t WHERE id > 0", token=token("admin"))
    assert ids(lake.table()) == [0]


@pytest.mark.parametrize("victim", ["coordinator", "worker"])
def test_a_load_outlives_a_server_and_adds_its_rows_once(lake, cluster, victim):
    table = lake.home / "tables/t"
    lake.exec(f"CREATE TABLE '{table}' (id bigint, amount bigint)")
    leader = cluster.start(1, "--allow-write", table.parent)
    cluster.store.hold(lambda path: path.endswith("5.parquet") and bool(files_below(table / "data")))
    client = cluster.launch("load", table, LANDING, "--format", "json")
    until(lambda: cluster.store.held)
    server = leader if victim == "coordinator" else cluster.workers[0]
    server.kill()
    cluster.store.release()
    server.start()
    assert json.loads(finish(client, 0))["rows_added"] == 18
    assert (ids(folder_table(table)), len(folder_table(table).snapshots())) == ([*range(12), *range(100, 106)], 1)


@pytest.mark.parametrize("create", [(), ("--create",)])
def test_a_coordinator_that_dies_at_its_commit_finds_it_again(lake, cluster, rest, create):
    with rest_home(lake, rest) as home:
        if not create:
            home.create()
        leader = cluster.start(1, "--allow-write", lake.home.parent)
        home.door.faults = [after(leader.kill)]
        client = cluster.launch("load", home.name(), LANDING, *create, "--format", "json")
        until(lambda: home.door.commits and leader.popen.poll() is not None)
        leader.start()
        told = json.loads(finish(client, 0))
        [snapshot] = home.table("t").snapshots()
        assert (told["snapshot_id"], told["rows_added"]) == (str(snapshot.snapshot_id), 18)
        assert len(ids(home.table("t"))) == 18
