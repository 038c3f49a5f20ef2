"""Writers that race or are killed lose no commit and double none, on every kind of catalog and store.

ICEGAUGE_RACE_ROUNDS is how often eight writers race on each kind (1). ICEGAUGE_KILLS is how many runs are killed in all
(12; 100 for the long run), and ICEGAUGE_FIRST_SEED seeds their moments (1).
"""

import json
import os
import random
import time
from collections import Counter
from contextlib import ExitStack, suppress
from subprocess import TimeoutExpired

import pytest
import servers
from catalog_servers import java, moto, nessie, postgres
from pyiceberg.catalog.glue import GlueCatalog
from pyiceberg.catalog.hive import HiveCatalog
from pyiceberg.catalog.rest import RestCatalog
from pyiceberg.catalog.sql import SqlCatalog
from pyiceberg.table import StaticTable
from writing_homes import (
    Home,
    catalog_home,
    doorway,
    folder_table,
    latest,
    made_but_503,
    made_but_dropped,
    only_503,
    rest_home,
    s3_home,
)
from writing_lake import ORDERS, POSITIVE, UNIQUE, ids, orders, told

ROUNDS = int(os.environ.get("ICEGAUGE_RACE_ROUNDS", "1"))
KILLS = int(os.environ.get("ICEGAUGE_KILLS", "12"))
SEED = int(os.environ.get("ICEGAUGE_FIRST_SEED", "1"))
WRITERS = 8
KINDS = ["rest", "sqlite", "postgres", "glue", "hive", "folder", "s3"]
# Not Hive: its metastore keeps a dead writer's lock for five minutes.
KILLED_KINDS = [kind for kind in KINDS if kind != "hive"]


@pytest.fixture(scope="module", autouse=True)
def seaweed(tmp_path_factory):
    """It is started first, since it takes no write for a while."""
    with servers.s3(tmp_path_factory.mktemp("s3")) as server:
        yield server


@pytest.fixture(scope="module")
def postgres_uri():
    with postgres("hunter2") as (port, _):
        yield f"postgresql+psycopg2://lake:hunter2@127.0.0.1:{port}/postgres"


@pytest.fixture(scope="module")
def glue(tmp_path_factory):
    with moto(tmp_path_factory.mktemp("moto")) as port:
        yield port


@pytest.fixture(scope="module")
def hive(tmp_path_factory):
    with java("hive", tmp_path_factory.mktemp("hive")) as port:
        yield f"thrift://127.0.0.1:{port}"


@pytest.fixture
def home(request, lake, store):
    server, warehouse = request.getfixturevalue, {"warehouse": f"file://{lake.warehouse}"}
    with ExitStack() as stack:
        match request.param:
            case "rest":
                yield stack.enter_context(rest_home(lake, server("rest")))
            case "sqlite":
                yield catalog_home(lake, lake.catalog, lake.settings)
            case "postgres":
                settings = {"uri": server("postgres_uri"), **warehouse}
                yield catalog_home(lake, stack.enter_context(SqlCatalog("lake", **settings)), settings)
            case "glue":
                keys = {"glue.region": "eu-west-1", "glue.access-key-id": "own", "glue.secret-access-key": "hunter2"}
                settings, door = {"type": "glue", **keys, **warehouse}, stack.enter_context(doorway(server("glue")))
                catalog = GlueCatalog("lake", **settings | {"glue.endpoint": f"http://127.0.0.1:{server('glue')}"})
                yield catalog_home(lake, catalog, settings | {"glue.endpoint": door.url}, door)
            case "hive":
                yield catalog_home(lake, HiveCatalog("lake", uri=server("hive")), {"uri": server("hive")})
            case "folder":
                yield Home(lake, f"{lake.home}/db/", lambda name: folder_table(lake.home / "db" / name))
            case "s3":
                yield stack.enter_context(s3_home(lake, store))


def race(home: Home, files: list, *options: object, statuses: tuple = (0,)) -> list[dict]:
    writers = [home.lake.start("load", home.name(), file, *options) for file in files]
    try:
        return [told(writer, *statuses) for writer in writers]
    finally:
        for writer in writers:
            writer.kill()


def assert_one_line(table, commits: list[str]) -> None:
    """The table has just these snapshots, each on top of the one before."""
    snapshots = sorted(table.snapshots(), key=lambda it: it.sequence_number)
    assert sorted(str(it.snapshot_id) for it in snapshots) == sorted(commits)
    assert [it.parent_snapshot_id for it in snapshots] == [None, *(it.snapshot_id for it in snapshots[:-1])]
    assert table.current_snapshot() == snapshots[-1]


@pytest.mark.parametrize("home", KINDS, indirect=True)
def test_eight_writers_race(home):
    """First to make the table and append. Then under `unique`, each with a key that its neighbour has too."""
    lake, expected, commits = home.lake, [], []
    rules = lake.rules(UNIQUE)
    for start in range(0, 100 * ROUNDS, 100):
        plain = list(range(start, start + WRITERS))
        commits += [it["snapshot_id"] for it in race(home, [lake.orders(key) for key in plain], "--create")]
        keys = [[start + 10 + writer, start + 20 + writer // 2] for writer in range(WRITERS)]
        gated = [it["snapshot_id"] for it in race(home, [lake.orders(*own) for own in keys], *rules, statuses=(0, 1))]
        assert sum(map(bool, gated)) == WRITERS // 2
        commits += filter(None, gated)
        expected += plain + [key for own, made in zip(keys, gated, strict=True) if made for key in own]
    table = home.table("t")
    assert ids(table) == sorted(set(expected))
    assert_one_line(table, commits)


@pytest.mark.parametrize("home", ["sqlite", "folder"], indirect=True)
def test_racing_loads_share_a_quarantine(home):
    home.create()
    files = [home.lake.orders(writer, 100) for writer in range(WRITERS)]
    race(home, files, *home.lake.rules(UNIQUE), "--quarantine", home.name("bad"))
    assert (ids(home.table("t")), ids(home.table("bad"))) == ([*range(WRITERS), 100], [100] * (WRITERS - 1))


@pytest.mark.parametrize("home", ["sqlite"], indirect=True)
def test_racing_deletes_are_all_kept(home):
    home.create(version=3)
    home.lake.run("load", home.name(), home.lake.orders(*range(WRITERS + 2)))
    writers = [home.lake.start("exec", f"DELETE FROM {home.name()} WHERE id IN (0, {n + 1})") for n in range(WRITERS)]
    assert sum(told(writer)["rows_deleted"] for writer in writers) == WRITERS + 1
    assert ids(home.table("t")) == [WRITERS + 1]


@pytest.mark.parametrize("home", KILLED_KINDS, indirect=True)
def test_a_killed_load_is_repeated_and_lands_once(home, request):
    """Every other one is gated, and has a row for the quarantine."""
    lake, kind = home.lake, request.node.callspec.params["home"]
    dice, count = random.Random(f"{SEED} {kind}"), len(range(KILLED_KINDS.index(kind), KILLS, len(KILLED_KINDS)))
    gate, seen = [*lake.rules(UNIQUE, POSITIVE), "--quarantine", home.name("bad")], Counter()

    def command(number: int) -> list:
        file = lake.orders(2 * number, 2 * number + 1, bad=[] if number % 2 else [-number - 1])
        return ["load", home.name(), file, "--load-id", f"load-{number}", *([] if number % 2 else gate)]

    def seconds(number: int) -> float:
        started = time.monotonic()
        lake.run(*command(number))
        return time.monotonic() - started

    def kill(arguments: list, longest: float) -> bool:
        def killed_at_the_door(deliver):
            deliver()
            process.kill()
            raise ConnectionError

        faults = [made_but_dropped, made_but_503, only_503, killed_at_the_door]
        drawn = dice.choices(faults, k=dice.randrange(3)) if home.door else []
        if home.door:
            home.door.faults = list(drawn)
        process = lake.start(*arguments)
        # The commit comes late in a run.
        with suppress(TimeoutExpired):
            process.wait(60 if killed_at_the_door in drawn else dice.triangular(0, 1.2, 1) * longest)
        process.kill()
        errors = process.communicate()[1]
        assert process.returncode in (0, -9), errors
        if home.door:
            # The repeat meets the faults that are left, but is not killed.
            home.door.faults = [fault for fault in home.door.faults if fault != killed_at_the_door]
        return process.returncode == -9

    home.create()
    lengths, done = [seconds(0), seconds(1)], 2
    while seen.total() < count:
        arguments = command(done)
        was_killed = kill(arguments, lengths[done % 2])
        before = list(range(2 * done))
        assert (found := ids(home.table("t"))) in (before, [*before, 2 * done, 2 * done + 1])
        if was_killed:
            seen["before the commit" if found == before else "after it"] += 1
        else:
            lengths[done % 2] *= 0.8
        lake.run(*arguments)
        done += 1
    table = home.table("t")
    assert (ids(table), len(table.snapshots())) == (list(range(2 * done)), done)
    assert ids(home.table("bad")) == sorted(-number - 1 for number in range(0, done, 2))
    print(f"{kind}: killed {json.dumps(seen)}")


def live_a_life(home: Home, definition: str = "") -> None:
    name = home.in_sql()
    home.lake.exec(f"""
        CREATE TABLE {name} {ORDERS} PARTITIONED BY (bucket(2, id)) {definition};
        INSERT INTO {name} VALUES (1, 1), (2, 1), (3, 1);
        ALTER TABLE {name} ADD COLUMN note string COMMENT 'why';
        DELETE FROM {name} WHERE id = 2
    """)
    assert ids(home.table("t")) == [1, 3]


def drop(home: Home) -> None:
    home.lake.exec(f"DROP TABLE {home.name()}")
    assert not home.catalog.table_exists(home.name().removeprefix("lake."))


@pytest.mark.parametrize("home", ["rest", "sqlite", "postgres", "glue", "hive"], indirect=True)
def test_a_table_s_life_in_each_catalog(home):
    live_a_life(home)
    home.table("t").append(orders(4))
    home.lake.run("load", home.name(), home.lake.orders(5))
    table = home.table("t")
    drop(home)
    assert ids(table) == [1, 3, 4, 5]
    home.lake.exec(f"CREATE TABLE {home.name()} AS SELECT 6 AS id")
    assert ids(home.table("t")) == [6]


def in_a_folder_and_in_a_catalog(lake, root: str, settings: dict, table) -> None:
    """`table` gives PyIceberg's view of the table in a folder."""
    lake.configure(storage=settings)
    live_a_life(Home(lake, f"{root}/alone/", lambda name: table(f"{root}/alone/{name}")))
    lake.configure(lake=lake.settings | settings | {"warehouse": root})
    home = Home(lake, "lake.db.", lambda name: table(f"{root}/db/{name}"), catalog=lake.catalog)
    live_a_life(home, "TBLPROPERTIES ('format-version'='3')")
    drop(home)


@pytest.mark.parametrize("root", ["gs://lake", "oss://lake"])
def test_a_table_s_life_in_google_s_and_alibaba_s_stores(lake, store, root):
    settings = store.oss_settings() if root.startswith("oss") else store.settings()
    in_a_folder_and_in_a_catalog(lake, root, settings, store.table)


def test_a_store_that_cannot_refuse_to_overwrite_needs_a_catalog(lake, store):
    store.has_oss_versioning = True
    lake.configure(storage=store.oss_settings())
    assert "catalog" in lake.error("load", "oss://lake/t", lake.orders(1), "--create")
    assert store.objects == {}


def test_a_table_s_life_in_azure(lake, tmp_path):
    with servers.azurite(tmp_path / "azurite") as azurite:
        root, container = azurite.container("tables"), azurite.client.get_container_client("tables")
        settings = {"adls.connection-string": azurite.connection_string}

        def table(folder):
            names = container.list_blob_names(name_starts_with=folder.removeprefix(f"{root}/"))
            return StaticTable.from_metadata(f"{root}/{latest(list(names))}", settings)

        in_a_folder_and_in_a_catalog(lake, root, settings, table)


def test_a_table_s_life_in_s3(lake, seaweed):
    root = seaweed.bucket("tables")

    def table(folder):
        listed = seaweed.client.list_objects_v2(Bucket="tables", Prefix=folder.removeprefix(f"{root}/"))["Contents"]
        return StaticTable.from_metadata(f"{root}/{latest([it['Key'] for it in listed])}", seaweed.properties())

    in_a_folder_and_in_a_catalog(lake, root, seaweed.properties(), table)


def test_a_table_s_life_in_nessie_which_gives_out_no_key(lake, seaweed, tmp_path):
    with nessie(tmp_path / "nessie", seaweed, seaweed.bucket("nessie")) as port:
        uri = f"http://127.0.0.1:{port}/iceberg"
        catalog = RestCatalog("reader", uri=uri, auth={"type": "noop"}, **seaweed.properties())
        home = catalog_home(lake, catalog, {"uri": uri})
        live_a_life(home)
        race(home, [lake.orders(4), lake.orders(5)], "--load-id", "monday")
        assert ids(home.table("t")) in ([1, 3, 4], [1, 3, 5])
        drop(home)
        lake.run("load", home.name(), lake.orders(6), "--create", *lake.rules(UNIQUE))
        assert ids(home.table("t")) == [6]
