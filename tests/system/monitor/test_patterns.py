"""Projects that find their own tables, and watch those that have no rules."""

import gzip
import json
import shutil
from datetime import UTC, datetime, timedelta

import pyarrow as pa
import pytest
import sales
from processes import cluster_in, until
from pyiceberg.catalog.sql import SqlCatalog
from pyiceberg.types import LongType
from rules_lake import icegauge, rewrite

ROWS = pa.table({"v": [1, 2]})


class Catalog:
    """The catalog `lake`, with the namespaces `n` and `m`, and a project file beside it."""

    def __init__(self, folder):
        self.folder, self.file = folder, folder / "project.yaml"
        self.uri = f"sqlite:///{folder}/catalog.db"
        self.inner = SqlCatalog("lake", uri=self.uri, warehouse=(folder / "lake").as_uri())
        self.inner.create_namespace("n"), self.inner.create_namespace("m")

    def add(self, name, rows=ROWS):
        table = self.inner.create_table(name, rows.schema)
        table.append(rows)
        return table

    def project(self, **tree):
        self.file.write_text(json.dumps(tree))

    def run(self, *options, code=0):
        done = icegauge("project", self.file, *options, PYICEBERG_CATALOG__LAKE__URI=self.uri)
        assert done.returncode == code, done.stdout + done.stderr
        return done

    def json(self, *options, code=0):
        return json.loads(self.run("--format", "json", *options, code=code).stdout)


@pytest.fixture
def catalog(tmp_path):
    return Catalog(tmp_path)


def names(result):
    return [table["name"] for table in result["tables"]]


def scanned(result):
    return [table["name"] for table in result["tables"] if not table["unchanged"]]


def events(hook):
    bodies, hook.bodies = hook.bodies, []
    return [(event["event"], event.get("table", body["table"])) for body in bodies for event in body["events"]]


def test_each_table_goes_to_its_own_entry_or_the_narrowest_pattern(catalog):
    for name in "n.a", "n.b", "n.b_tmp", "m.c", "m.d":
        catalog.add(name)
    (catalog.folder / "r.yaml").write_text("rules: [{check: not_null, column: v}]")
    catalog.project(
        tables=[
            {"table": "lake.*", "exclude": ["*_tmp", "lake.m.d"]},
            {"table": "lake.m.*", "no_values": True, "exclude": "d"},
            {"table": "lake.n.b", "name": "b", "rules": "r.yaml"},
        ],
        products=[{"name": "all", "tables": ["lake.*"]}, {"name": "some", "tables": ["lake.n.*", "lake.m.c"]}],
    )
    result = catalog.json()
    reports = {table["name"]: table["report"] for table in result["tables"]}
    assert sorted(reports) == ["b", "lake.m.c", "lake.n.a"]
    assert [name for name, report in reports.items() if report["columns"][0].get("redacted")] == ["lake.m.c"]
    assert [rule["check"] for rule in reports["b"]["rules"]] == ["not_null"]
    assert [rule["check"] for rule in reports["lake.n.a"]["rules"]] == ["not_empty", "anomaly"]
    assert [sorted(product["members"]) for product in result["products"]] == [sorted(reports)] * 2


@pytest.mark.parametrize(
    ("tree", "cause"),
    [
        ({"tables": ["lake.m.*"]}, "matches nothing"),
        ({"tables": ["lake.n.x*"]}, "matches nothing"),
        ({"tables": [{"table": "lake.n.*", "exclude": "*"}]}, "matches nothing"),
        ({"tables": ["lake.absent.*"]}, "no such namespace"),
        ({"tables": ["lkae.n.*"]}, "did you mean `lake`?"),
        ({"tables": ["absent/*"]}, "no such folder"),
        ({"tables": ["lake.*"], "products": [{"name": "p", "tables": ["lake.n.typo"]}]}, "no such table"),
        ({"tables": ["lake.*"], "products": [{"name": "p", "tables": ["lake.m.*"]}]}, "matches nothing"),
    ],
)
def test_a_pattern_that_finds_nothing_is_no_pass(catalog, tree, cause):
    catalog.add("n.a")
    catalog.project(**tree)
    result = catalog.json(code=2)
    assert result["status"] == "error" and any(cause in (table["error"] or "") for table in result["tables"])
    assert all(product["status"] == "error" for product in result["products"])


def test_tables_that_come_and_go_are_told_of_once(catalog, state, hook):
    catalog.add("n.a"), catalog.add("n.b"), catalog.add("n.c")
    catalog.project(tables=["lake.n.*"], alerts=[{"url": hook.url}])
    assert names(catalog.json("--state", state)) == ["lake.n.a", "lake.n.b", "lake.n.c"] and events(hook) == []

    catalog.add("n.d"), catalog.inner.drop_table("n.b")
    text = catalog.run("--state", state, "--no-alerts").stdout
    assert "lake.n.b has vanished" in text and "lake.n.d is new" in text
    catalog.run("--state", state), catalog.run("--state", state)
    assert events(hook) == [("table_vanished", "lake.n.b"), ("table_added", "lake.n.d")]

    database = catalog.folder / "catalog.db"
    database.rename(catalog.folder / "away")
    catalog.run("--state", state, code=2), catalog.run("--state", state, code=2)
    (catalog.folder / "away").rename(database)
    catalog.run("--state", state)
    assert events(hook) == [("listing_failed", "lake.n.*"), ("listing_recovered", "lake.n.*")]

    catalog.project(tables=[{"table": "lake.n.*", "exclude": "a", "watch": "error"}], alerts=[{"url": hook.url}])
    catalog.inner.drop_table("n.c")
    assert catalog.json("--state", state, code=1)["patterns"][0]["vanished"] == ["lake.n.c"]
    assert events(hook) == [("table_vanished", "lake.n.c")]


@pytest.mark.parametrize(("watch", "code"), [(None, 0), (True, 0), ("error", 1), (False, 0)])
def test_a_changed_schema_alerts_once_and_fails_only_if_asked(catalog, state, hook, watch, code):
    table = catalog.add("n.a")
    catalog.project(tables=[{"table": "lake.n.*", "watch": watch}], alerts=[{"url": hook.url}])
    catalog.run("--state", state)
    table.update_schema().add_column("w", LongType()).commit()
    catalog.run("--state", state, code=code), catalog.run("--state", state, "--no-cache", code=code)
    told = [(event["event"], event["metric"]) for body in hook.bodies for event in body["events"]]
    assert told == ([] if watch is False else [("anomaly", "schema")])


def test_a_project_of_one_line_scans_only_what_changed_among_500_tables(catalog, state):
    first = catalog.add("n.t000")
    folder = catalog.folder / "many"
    for number in range(499):
        shutil.copytree(first.location().removeprefix("file://"), folder / f"t{number:03}")
    last = catalog.inner.create_table("m.last", ROWS.schema, (folder / "last").as_uri())
    catalog.file.write_text("tables: [many/*]")
    assert len(scanned(catalog.json("--state", state))) == 500

    def files():
        return {file: file.stat().st_mtime_ns for file in state.rglob("*.gz")}

    # An unchanged pass writes nothing, and opens no manifest and no data file.
    before = files()
    for file in [*folder.rglob("*.avro"), *folder.rglob("*.parquet")]:
        file.write_bytes(b"")
    result = catalog.json("--state", state)
    assert scanned(result) == [] and files() == before
    assert sum(table["report"]["rows"] for table in result["tables"]) == 998

    last.append(ROWS)
    catalog.inner.create_table("m.new", ROWS.schema, (folder / "new").as_uri())
    result = catalog.json("--state", state)
    assert scanned(result) == ["last", "new"] and result["patterns"][0]["added"] == ["new"]


def test_a_table_is_scanned_again_when_its_keys_change_or_it_has_rules(catalog, state):
    catalog.add("n.a")
    (catalog.folder / "r.yaml").write_text("rules: [{check: not_null, column: v}]")
    rescans = []
    for keys in {}, {}, {"where": "v > 1"}, {"rules": "r.yaml"}, {"rules": "r.yaml"}:
        catalog.project(tables=[{"table": "lake.n.*", **keys}])
        rescans.append(len(scanned(catalog.json("--state", state))))
    assert rescans == [1, 0, 1, 1, 1]


def test_a_coordinator_follows_the_listing(lake, tmp_path, hook):
    lake.write("a", ROWS), lake.write("b", ROWS)
    file = tmp_path / "project.yaml"
    file.write_text(json.dumps({"poll": "1s", "tables": ["lake/*"], "alerts": [{"url": hook.url}]}))
    with cluster_in(tmp_path, sales.Lake(tmp_path, tmp_path, {}, {}, [])) as cluster:
        cluster.start(1, "--project", file)
        until(lambda: len(list((cluster.folder / "state").glob("monitor/*.gz"))) == 3)
        (lake.folder / "b").rename(tmp_path / "away")
        until(lambda: hook.bodies)
        table = lake.catalog.create_table("db.c", ROWS.schema, (lake.folder / "c").as_uri())
        table.append(ROWS)
        until(lambda: len(list((cluster.folder / "state").glob("monitor/*.gz"))) == 4)
        table.update_schema().add_column("w", LongType()).commit()
        until(lambda: len(hook.bodies) >= 3)
    assert events(hook) == [("table_vanished", "b"), ("table_added", "c"), ("anomaly", "c")]


def day_of(day, nulls=0):
    values = [None] * nulls + [float(n % 40) for n in range(200 - nulls)]
    return pa.table({"day": [day] * 200, "site": ["okapi"] * 100 + ["other"] * 100, "level": values})


def test_an_anomaly_alerts_with_its_figure_and_band_but_not_its_segment(catalog, state, hook):
    days = [datetime.now(UTC).date() - timedelta(ago) for ago in range(40, 0, -1)]
    table = catalog.inner.create_table("n.a", day_of(days[0]).schema)
    table.update_spec().add_identity("day").commit()
    table.append(pa.concat_tables(map(day_of, days[:-1]))), table.append(day_of(days[-1], nulls=90))
    catalog.project(tables=["lake.n.*"], alerts=[{"url": hook.url}])
    assert "Nulls in level were 45%" in catalog.run("--state", state).stdout
    assert "Nulls in level were 45%" in catalog.run("--state", state).stdout
    ((event,),) = [body["events"] for body in hook.bodies]
    assert [event[key] for key in ("period", "column", "metric")] == [str(days[-1]), "level", "null_share"]
    assert event["expected"]["high"] < event["observed"] == 0.45 and "okapi" not in json.dumps(event)
    assert event["commit"]["snapshot_id"] == str(table.current_snapshot().snapshot_id)


def test_a_commit_that_never_comes_is_noticed_in_an_unchanged_table(catalog, state, hook):
    table = catalog.add("n.a")
    for _ in range(14):
        table.append(ROWS)
    catalog.project(tables=["lake.n.*"], alerts=[{"url": hook.url}])

    def load_daily(last):
        def change(metadata):
            for ago, snapshot in enumerate(reversed(metadata["snapshots"])):
                snapshot["timestamp-ms"] = int((last - timedelta(ago)).timestamp() * 1000)
            metadata["snapshot-log"] = []

        rewrite(table, change)

    load_daily(datetime.now(UTC))
    assert scanned(catalog.json("--state", state)) == ["lake.n.a"] and hook.news() == []
    # A week passes: the commits and the time until which the verdict holds both move back by that.
    load_daily(datetime.now(UTC) - timedelta(7))
    for file in state.glob("monitor/*.gz"):
        record = json.loads(gzip.decompress(file.read_bytes()))
        if latest := record["content"]["latest"]:
            latest["holds_until"] = (datetime.fromisoformat(latest["holds_until"]) - timedelta(7)).isoformat()
            file.write_bytes(gzip.compress(json.dumps(record).encode()))
    assert scanned(catalog.json("--state", state)) == ["lake.n.a"]
    catalog.run("--state", state, "--no-cache")
    assert [event["metric"] for body in hook.bodies for event in body["events"]] == ["lateness"]
