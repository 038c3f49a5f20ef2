"""`load` and `publish`, with rules as their gate, and `--quarantine` and `--results`."""

import json
from datetime import date
from decimal import Decimal

import measured
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from writing_homes import folder_table
from writing_lake import POSITIVE, UNIQUE, data_files, delete_files, files_below, ids, orders, rows

QUARANTINE = ("--quarantine", "lake.db.bad")
AUDIT = ("--ref", "audit")
SECRET = "ada@secret"


def quarantined(lake) -> list[tuple]:
    return sorted((row["id"], row["_rule"]) for row in rows(lake.table("bad")))


def counts(told: dict) -> tuple:
    return told["status"], told["rows_added"], told["rows_quarantined"]


def expire_all_but_the_current(lake) -> None:
    table = lake.table()
    old = [it.snapshot_id for it in table.snapshots() if it != table.current_snapshot()]
    table.maintenance.expire_snapshots().by_ids(old).commit()


def test_files_and_tables_are_loaded_by_the_names_of_their_columns(lake):
    lake.create("(id bigint, price decimal(9, 2), day date, zip string)")
    lake.parquet("a-1", {"ZIP": ["007"], "id": pa.array([1], pa.int8())})
    lake.parquet("a-2", {"ZIP": ["008"], "id": pa.array([2], pa.int8())})
    (lake.home / "b.csv").write_text('day,zip,price,id\n2025-01-31,01234,1.10,3\n,"a,b",,4\n')
    lake.exec("CREATE TABLE db.u (id int); INSERT INTO db.u VALUES (5), (6); DELETE FROM db.u WHERE id = 6")
    told = lake.load("a-*.parquet", "b.csv", "lake.db.u")
    table = lake.table()
    assert [str(snapshot.snapshot_id) for snapshot in table.snapshots()] == [told["snapshot_id"]]
    assert (counts(told), told["report"]) == (("passed", 5, 0), None)
    assert [tuple(row.values()) for row in rows(table)] == [
        (1, None, None, "007"),
        (2, None, None, "008"),
        (3, Decimal("1.10"), date(2025, 1, 31), "01234"),
        (4, None, None, "a,b"),
        (5, None, None, None),
    ]


def test_no_column_of_a_later_file_is_dropped_in_silence(lake):
    lake.create()
    lake.parquet("a-1", {"id": [1]})
    lake.parquet("a-2", {"id": [2], "amount": [5]})
    lake.load("a-*.parquet")
    assert rows(lake.table()) == [{"id": 1, "amount": None}, {"id": 2, "amount": 5}]
    lake.parquet("a-3", {"id": [3], "extra": [5]})
    assert "`extra`" in lake.refuses("load", "lake.db.t", "a-*.parquet")


def test_a_source_that_does_not_fit_commits_nothing(lake):
    lake.create()
    good = lake.orders(1)
    (lake.home / "words.csv").write_text("id,amount\n1,2\n2,many\n")
    (lake.home / "extra.csv").write_text("id,amuont\n1,2\n")
    (lake.home / "cut.parquet").write_bytes(good.read_bytes()[:-10])
    lake.parquet("fraction", {"id": [1.5]})
    with lake.unchanged():
        for source, cause in [
            ("words.csv", "many"),
            ("extra.csv", "amuont"),
            ("cut.parquet", "cut.parquet"),
            ("fraction.parquet", "1.5"),
            ("none-*.parquet", "none-"),
        ]:
            assert cause in lake.error("load", "lake.db.t", good, source)


def test_a_load_makes_its_table_only_if_it_is_asked_to_and_passes(lake):
    good, bad, rules = lake.orders(1, 2), lake.orders(3, bad=[4]), lake.rules(POSITIVE)
    assert "--create" in lake.error("load", "lake.db.t", good)
    assert counts(lake.load(bad, "--create", *rules, status=1)) == ("failed", 0, 0)
    assert files_below(lake.warehouse) == {lake.warehouse / "catalog.db"}
    lake.load(good, "--create", *rules)
    lake.load(bad, "--create")
    assert (ids(lake.table()), lake.table().format_version) == ([1, 2, 3, 4], 2)

    (lake.home / "rows.csv").write_text("id,name\n1,a\n")
    lake.run("load", "shop/people", "rows.csv", "--create")
    assert rows(folder_table(lake.home / "shop/people")) == [{"id": 1, "name": "a"}]


@pytest.mark.parametrize("version", [1, 2, 3])
def test_a_branch_starts_at_main_and_leaves_it_alone(lake, version):
    lake.create(version=version)
    lake.load(lake.orders(1))
    lake.load(lake.orders(2), *AUDIT)
    lake.load(lake.orders(3), *AUDIT)
    assert (ids(lake.table()), ids(lake.table(), "audit")) == ([1], [1, 2, 3])


@pytest.mark.parametrize("version", [1, 2])
def test_other_refs_are_kept_and_a_tag_is_not_written_to(lake, version):
    lake.create(version=version)
    first = int(lake.load(lake.orders(1))["snapshot_id"])
    lake.table().manage_snapshots().create_tag(first, "kept", max_ref_age_ms=10**12).commit()
    lake.table().manage_snapshots().create_branch(first, "audit", min_snapshots_to_keep=5).commit()
    before = lake.table().refs()
    assert "tag" in lake.refuses("load", "lake.db.t", lake.orders(2), "--ref", "kept")
    lake.load(lake.orders(2), *AUDIT)
    lake.exec(f"ALTER TABLE db.t SET TBLPROPERTIES ('format-version'='{version + 1}')")
    after = lake.table().refs()
    assert (after["kept"], after["audit"].min_snapshots_to_keep) == (before["kept"], 5)


def test_a_load_id_is_known_even_after_its_snapshot_has_expired(lake):
    lake.create()
    first = lake.orders(1)
    lake.load(first, "--load-id", "monday")
    lake.load(lake.orders(2), "--load-id", "tuesday")
    for _ in range(2):
        with lake.unchanged():
            repeat = lake.load(first, "--load-id", "monday")
        assert (counts(repeat), repeat["snapshot_id"]) == (("passed", 0, 0), None)
        expire_all_but_the_current(lake)
    assert ids(lake.table()) == [1, 2]
    assert "empty" in lake.refuses("load", "lake.db.t", first, "--load-id", "")


@pytest.mark.parametrize("has_expired", [False, True])
def test_a_load_that_was_rolled_back_can_be_made_again(lake, has_expired):
    lake.create()
    lake.load(lake.orders(0))
    kept, again = int(lake.load(lake.orders(1))["snapshot_id"]), lake.orders(2)
    lake.load(again, "--load-id", "monday")
    lake.table().manage_snapshots().rollback_to_snapshot(kept).commit()
    if has_expired:
        expire_all_but_the_current(lake)
    assert [lake.load(again, "--load-id", "monday")["rows_added"] for _ in range(2)] == [1, 0]
    assert ids(lake.table()) == [0, 1, 2]


def test_a_repeat_after_a_publish_adds_nothing(lake):
    lake.create()
    file = lake.orders(1)
    lake.load(file, *AUDIT, "--load-id", "monday")
    lake.load(lake.orders(2))
    lake.publish()
    assert lake.load(file, *AUDIT, "--load-id", "monday")["rows_added"] == 0
    assert ids(lake.table(), "audit") == [1, 2]


def test_only_the_new_rows_are_judged_but_keys_against_all(lake):
    lake.create()
    lake.load(lake.orders(1, 1, 2, bad=[3]))
    rules = lake.rules(POSITIVE, UNIQUE)
    told = lake.load(lake.orders(4, 5), *rules)
    assert (counts(told), told["report"]["rows"]) == (("passed", 2, 0), 2)
    with lake.unchanged():
        told = lake.load(lake.orders(2, 6, bad=[7]), *rules, "--failed-rows", "failed", status=1)
        lake.exec("INSERT INTO db.t VALUES (8, -1)", *rules, status=1)
        lake.run("load", "lake.db.t", lake.orders(9), *lake.rules(POSITIVE | {"column": "none"}), status=2)
    assert (counts(told), told["snapshot_id"]) == (("failed", 0, 0), None)
    assert [rule["failed"] for rule in told["report"]["rules"]] == [1, 1]
    assert sorted(pq.read_table(lake.home / "failed")["id"].to_pylist()) == [2, 7]


def test_warnings_and_tolerated_rows_neither_stop_a_load_nor_are_quarantined(lake):
    lake.create()
    rules = lake.rules(POSITIVE | {"threshold": 50}, UNIQUE | {"severity": "warn"})
    assert counts(lake.load(lake.orders(1, 1, bad=[2]), *rules, *QUARANTINE))[1:] == (3, 0)
    assert ids(lake.table()) == [1, 1, 2]


@pytest.mark.parametrize("version", [1, 2, 3])
def test_blocking_rows_are_quarantined_with_their_rules(lake, version):
    lake.create("(id bigint, amount bigint) PARTITIONED BY (truncate(10, id))", version)
    lake.load(lake.orders(1))
    told = lake.load(lake.orders(1, 2, 3, 3, 4, 20, bad=[4, 10]), *lake.rules(POSITIVE, UNIQUE), *QUARANTINE)
    assert (counts(told), told["report"]["status"]) == (("passed", 2, 6), "failed")
    table = lake.table()
    assert ids(table) == [1, 2, 20]
    shared = [(1, "one id"), (3, "one id"), (3, "one id"), (4, "one id"), (4, "one id, positive")]
    assert quarantined(lake) == [*shared, (10, "positive")]
    assert (len(table.snapshots()), len(data_files(table))) == (2, 3)
    assert len(files_below(lake.warehouse / "db/t/data")) == 3


@pytest.mark.parametrize("load_id", [(), ("--load-id", "monday")])
def test_a_repeat_does_not_double_the_quarantined_rows(lake, load_id):
    """No row is left to commit, so the table does not know the load."""
    lake.create()
    options = (*lake.rules(POSITIVE), *QUARANTINE)
    for _ in range(2):
        told = lake.load(lake.orders(bad=[1, 1, 2]), *options, *load_id)
        assert (counts(told), told["snapshot_id"]) == (("passed", 0, 3), None)
    assert ids(lake.table("bad")) == [1, 1, 2]
    # Another load's rows are kept though they are equal.
    lake.load(lake.orders(3, bad=[1]), *options)
    assert (ids(lake.table()), ids(lake.table("bad"))) == ([3], [1, 1, 1, 2])


def test_the_quarantine_gets_whole_rows_and_follows_the_schema(lake):
    lake.create("(id bigint NOT NULL, amount bigint, s struct<a: int>, l array<string>)")
    options = (*lake.rules(POSITIVE), *QUARANTINE)
    first = {"id": 1, "amount": -1, "s": {"a": 1}, "l": ["x", None]}
    lake.load(lake.parquet("first", pa.Table.from_pylist([first])), *options)
    lake.exec("ALTER TABLE db.t ADD COLUMN note string")
    lake.exec("INSERT INTO db.t (id, amount, note) VALUES (2, -1, 'n'), (3, 1, 'n')", *options)
    lake.exec("ALTER TABLE db.t ADD COLUMN s.b int")
    lake.load(lake.parquet("third", {"id": [4], "amount": [-1], "s": [{"a": 1, "b": 2}]}), *options)
    empty = {"amount": -1, "s": None, "l": None, "note": None, "_rule": "positive"}
    assert rows(lake.table("bad")) == [
        empty | first | {"s": {"a": 1, "b": None}},
        empty | {"id": 2, "note": "n"},
        empty | {"id": 4, "s": {"a": 1, "b": 2}},
    ]


def test_a_rule_on_the_whole_table_stops_everything(lake):
    lake.create()
    file = lake.orders(1, 2, bad=[3])
    # With 3 it is broken only once the bad row has been taken out.
    for least in (4, 3):
        rules = lake.rules(POSITIVE, {"check": "query", "sql": "SELECT count(*) FROM new_rows", "min": least})
        with lake.unchanged():
            assert counts(lake.load(file, *rules, *QUARANTINE, status=1)) == ("failed", 0, 0)


def test_nothing_is_loaded_unless_the_quarantine_takes_its_rows(lake):
    lake.create()
    lake.exec("CREATE TABLE db.bad (id bigint, amount date, _rule string)")
    start = ("load", "lake.db.t", lake.orders(1, bad=[2]), *lake.rules(POSITIVE), "--quarantine")
    for table in ("lake.db.bad", "lake.db.t"):
        assert "--quarantine" in lake.refuses(*start, table)


def test_a_redacted_value_is_in_the_tables_and_in_no_output(lake):
    lake.create("(id bigint, email string, pin int) PARTITIONED BY (email)")
    rules = lake.rules({"check": "pattern", "column": "email", "format": "email"}, redact=["email", "pin"])
    file = lake.parquet("rows", {"id": [1, 2], "email": [f"{SECRET}.org", SECRET]})
    misfit = lake.parquet("misfit", {"id": [3], "pin": [SECRET]})
    (lake.home / "misfit.csv").write_text(f"id,pin\n3,{SECRET}\n")
    start, options = ("load", "lake.db.t"), (*rules, "--state", "out/state")
    reports = [word for kind in ("json", "html", "md", "xml") for word in ("-o", f"out/report.{kind}")]
    (lake.home / "out").mkdir()
    runs = [
        lake.run(*start, file, *options, *reports, "--failed-rows", "out/failed", status=1),
        lake.run(*start, file, *options, *QUARANTINE, "--results", "lake.db.results"),
        lake.run(*start, file, *options, *AUDIT, *QUARANTINE, "--format", "json"),
        lake.run("publish", "lake.db.t", *AUDIT, *options),
        lake.run(*start, misfit, *options, status=2),
        lake.run(*start, "misfit.csv", *options, status=2),
        lake.run(*start, misfit, "--redact", "pin", status=2),
        lake.run("exec", "INSERT INTO db.t (id, pin) SELECT id, email FROM db.t", *options, status=2),
        lake.run("exec", "INSERT INTO db.t (id, pin) SELECT id, cast(email AS int) FROM db.t", *options, status=2),
        lake.run("exec", "DELETE FROM db.t WHERE cast(email AS int) = 1", "--redact", "email", status=2),
        lake.run("exec", "DELETE FROM db.t WHERE cast(email AS int) = 1", *options, status=2),
        lake.run("exec", "SELECT * FROM db.t", "--redact", "email"),
        lake.run("exec", "SELECT * FROM db.t", *options),
    ]
    assert [done.args[1:] for done in runs if "secret" in done.stdout + done.stderr] == []
    assert [file for file in files_below(lake.home / "out") if b"secret" in file.read_bytes()] == []
    assert "secret" not in str(lake.table("results").scan().to_arrow().to_pylist())
    assert {row["email"] for row in rows(lake.table("bad"))} == {SECRET}
    assert {row["email"] for row in rows(lake.table())} == {f"{SECRET}.org"}


def test_a_publish_moves_main_to_the_branch_once(lake):
    lake.create()
    lake.load(lake.orders(1, bad=[2]))
    lake.load(lake.orders(3, 4), *AUDIT)
    head = lake.exec("DELETE FROM db.t WHERE id = 3", *AUDIT)["snapshot_id"]
    told = lake.publish(*lake.rules(POSITIVE))
    assert (counts(told), told["snapshot_id"]) == (("passed", 1, 0), head)
    assert (str(lake.table().current_snapshot().snapshot_id), ids(lake.table())) == (head, [1, 2, 4])
    with lake.unchanged():
        assert lake.publish(*lake.rules(POSITIVE))["snapshot_id"] is None
        assert "`audit`" in lake.error("publish", "lake.db.t", "--ref", "audti")
        assert "main" in lake.error("publish", "lake.db.t", "--ref", "main")


def test_a_branch_that_fails_is_not_published(lake):
    lake.create()
    lake.load(lake.orders(1, bad=[2]), *AUDIT)
    with lake.unchanged():
        assert counts(lake.publish(*lake.rules(POSITIVE), status=1)) == ("failed", 0, 0)
    lake.exec("DELETE FROM db.t WHERE amount < 0", *AUDIT)
    lake.publish(*lake.rules(POSITIVE))
    assert ids(lake.table()) == [1]


@pytest.mark.parametrize("version", [1, 2, 3])
def test_appends_are_replayed_on_a_main_that_has_moved(lake, version):
    lake.create(version=version)
    for night in (0, 10):
        lake.load(lake.orders(night + 1), *AUDIT)
        lake.load(lake.orders(night + 2), *AUDIT)
        lake.load(lake.orders(night + 3))
        assert counts(lake.publish(*lake.rules(UNIQUE))) == ("passed", 2, 0)
        with lake.unchanged():
            lake.publish()
    assert ids(lake.table()) == [1, 2, 3, 11, 12, 13]
    assert lake.table().current_snapshot().summary["total-records"] == "6"


def test_a_delete_is_not_replayed(lake):
    lake.create()
    lake.load(lake.orders(1, 2))
    lake.exec("DELETE FROM db.t WHERE id = 1", *AUDIT)
    lake.load(lake.orders(3))
    assert "no append" in lake.refuses("publish", "lake.db.t", *AUDIT)


@pytest.mark.parametrize("has_main_moved", [False, True])
@pytest.mark.parametrize("version", [2, 3])
def test_a_publish_quarantines_by_deletes(lake, version, has_main_moved):
    lake.create(version=version)
    lake.load(lake.orders(1))
    lake.load(lake.orders(1, 2, bad=[3]), *AUDIT)
    written = {task.file.file_path for task in lake.table().scan().use_ref("audit").plan_files()}
    if has_main_moved:
        lake.load(lake.orders(4))
    options = (*lake.rules(POSITIVE, UNIQUE), *QUARANTINE)
    assert counts(lake.publish(*options)) == ("passed", 1, 2)
    with lake.unchanged():
        lake.publish(*options)
    table = lake.table()
    assert ids(table) == ids(table, "audit") == [1, 2, 4][: 2 + has_main_moved]
    assert quarantined(lake) == [(1, "one id"), (3, "positive")]
    assert written <= {file.file_path for file in data_files(table)}
    assert [file["file_format"].upper() for file in delete_files(table)] == ["PARQUET" if version == 2 else "PUFFIN"]
    # No reader of `main`, and no rollback by time, may meet a snapshot that has the bad rows.
    for entry in table.history():
        assert 3 not in table.scan(snapshot_id=entry.snapshot_id).to_arrow()["id"].to_pylist()


def test_a_branch_of_version_1_cannot_be_quarantined_from(lake):
    lake.create(version=1)
    lake.load(lake.orders(1, bad=[2]), *AUDIT)
    assert "version 1" in lake.refuses("publish", "lake.db.t", *AUDIT, *lake.rules(POSITIVE), *QUARANTINE)


def test_results_are_kept_for_each_rule_of_each_run(lake):
    lake.create()
    snapshot = int(lake.load(lake.orders(1, bad=[2]))["snapshot_id"])
    rules = lake.rules(POSITIVE | {"owner": "ada", "tags": ["money"]}, UNIQUE | {"severity": "warn"})
    lake.run("scan", "lake.db.t", *rules, "--results", "lake.db.results", "--dry-run")
    assert not lake.catalog.table_exists("db.results")
    lake.run("scan", "lake.db.t", *rules, "--results", "lake.db.results", status=1)
    found = sorted(lake.table("results").scan().to_arrow().to_pylist(), key=lambda row: row["rule"])
    keys = ("table", "snapshot_id", "rule", "status", "severity", "owner", "tags", "passed", "failed")
    assert [tuple(row[key] for key in keys) for row in found] == [
        ("lake.db.t", snapshot, "one id", "passed", "warn", None, [], 2, 0),
        ("lake.db.t", snapshot, "positive", "failed", "error", "ada", ["money"], 1, 1),
    ]

    lake.exec("CREATE TABLE db.u AS SELECT * FROM db.t")
    tables = [{"table": f"lake.db.{name}", "rules": rules[1].name} for name in "tu"]
    (lake.home / "project.yaml").write_text(json.dumps({"results": "lake.db.results", "tables": tables}))
    lake.run("project", "project.yaml", status=1)
    (lake.home / "project.yaml").write_text(json.dumps({"tables": tables}))
    lake.run("project", "project.yaml", "--results", "lake.db.results", status=1)
    names = lake.table("results").scan().to_arrow()["table"].to_pylist()
    assert sorted(names) == ["lake.db.t"] * 6 + ["lake.db.u"] * 4


def test_results_that_cannot_be_kept_are_an_error_with_the_report(lake):
    lake.create()
    lake.table().append(orders(1))
    with lake.unchanged():
        done = lake.run("scan", "lake.db.t", *lake.rules(POSITIVE), "--results", "lake.db.t", status=2)
    assert "positive" in done.stdout


def test_thousands_of_partitions_are_written_within_the_memory(lake):
    partitions, count = 2000, 100_000
    lake.configure()
    lake.exec("CREATE TABLE t (id bigint, part int, text string) PARTITIONED BY (part)")
    given = {"id": range(count), "part": [n % partitions for n in range(count)]}
    file = lake.parquet("rows", given | {"text": [f"{n:0300}" for n in range(count)]}, row_group_size=5000)
    ended = measured.run(lake.home, "load", "t", file, "--memory", "64MiB")
    assert ended.status == 0, ended.errors
    assert ended.peak < (64 + 150) * measured.MIB
    files = data_files(folder_table(lake.home / "t"))
    assert sorted((file.partition[0], file.record_count) for file in files) == [(n, 50) for n in range(partitions)]
    written = pq.ParquetFile(files[0].file_path).read()
    assert sorted(written["id"].to_pylist()) == list(range(files[0].partition[0], count, partitions))
    assert files_below(lake.home / "tmp") == set()
