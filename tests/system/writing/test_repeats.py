"""Loads, branches and quarantines that are used again: no row is doubled, lost or put in another column."""

import pytest
from writing_lake import POSITIVE, UNIQUE, data_files, ids, rows

QUARANTINE = ("--quarantine", "lake.db.bad")
AUDIT = ("--ref", "audit")


def expire(lake, name):
    lake.exec(f"ALTER TABLE db.{name} SET TBLPROPERTIES ('history.expire.max-snapshot-age-ms'='1')")
    lake.run("maintain", f"lake.db.{name}", "--only", "expire", "--apply")
    assert len(lake.table(name).snapshots()) == 1


@pytest.fixture(autouse=True)
def table(lake):
    lake.create()
    lake.load(lake.orders(1))


@pytest.mark.parametrize("first", ["main", "other"])
def test_publish_leaves_out_a_load_that_main_has(lake, first):
    monday = [lake.orders(2), "--load-id", "monday"]
    lake.load(*monday, *AUDIT)
    lake.load(lake.orders(3), *AUDIT)
    lake.load(*monday, "--ref", first)
    if first != "main":
        lake.run("publish", "lake.db.t", "--ref", first)
    assert lake.publish()["rows_added"] == 1
    assert ids(lake.table()) == [1, 2, 3]


def test_a_branch_knows_the_expired_loads_of_main(lake):
    monday = [lake.orders(2), "--load-id", "monday"]
    lake.load(*monday)
    lake.load(lake.orders(3))
    expire(lake, "t")
    lake.load(lake.orders(4), *AUDIT)
    assert lake.load(*monday, *AUDIT)["rows_added"] == 0


def test_a_repeat_needs_no_files(lake):
    file = lake.orders(2)
    lake.load(file, "--load-id", "monday")
    file.unlink()
    assert lake.load(file, "--load-id", "monday")["rows_added"] == 0


def test_a_published_branch_starts_from_main_again(lake):
    lake.exec("CREATE TABLE db.u (id bigint, amount bigint)")
    lake.load(lake.orders(2), *AUDIT)
    lake.publish()
    lake.load(lake.orders(3))
    lake.exec("INSERT INTO db.u SELECT * FROM db.t", *AUDIT)
    assert ids(lake.table("u"), "audit") == [1, 2, 3]
    lake.exec("DELETE FROM db.t WHERE id = 3; INSERT INTO db.t VALUES (3, 30), (4, 40)", *AUDIT)
    lake.exec("DELETE FROM db.t WHERE id = 4", *AUDIT)
    assert lake.publish()["rows_added"] == 1
    assert [tuple(row.values()) for row in rows(lake.table())] == [(1, 1), (2, 1), (3, 30)]


def test_a_branch_that_cannot_be_published_is_dropped(lake):
    lake.exec("DELETE FROM db.t", *AUDIT)
    lake.load(lake.orders(2))
    assert "DROP BRANCH" in lake.refuses("publish", "lake.db.t", *AUDIT)
    lake.exec("ALTER TABLE db.t DROP BRANCH audit; ALTER TABLE db.t DROP BRANCH IF EXISTS audit")
    assert (list(lake.table().refs()), ids(lake.table())) == (["main"], [1, 2])
    assert "no branch `audit`" in lake.refuses("exec", "ALTER TABLE db.t DROP BRANCH audit")
    assert "cannot be dropped" in lake.refuses("exec", "ALTER TABLE db.t DROP BRANCH main")


@pytest.mark.parametrize("sql", ["ALTER TABLE db.t DROP COLUMN amount", "DROP TABLE db.t"])
def test_a_branch_is_no_shelter_for_what_changes_main(lake, sql):
    assert "without --ref" in lake.refuses("exec", sql, *AUDIT)


def test_a_query_says_that_it_found_no_such_branch(lake):
    assert "has a branch `adit`" in lake.run("exec", "SELECT * FROM db.t", "--ref", "adit").stderr


def test_rows_that_were_deleted_from_the_quarantine_are_kept_again(lake):
    delivery = [lake.orders(bad=[8, 9]), *lake.rules(POSITIVE), *QUARANTINE]
    lake.load(*delivery)
    lake.exec("DELETE FROM db.bad WHERE id = 9")
    assert lake.load(*delivery)["rows_quarantined"] == 2
    assert ids(lake.table("bad")) == [8, 9]


def test_a_repeat_doubles_no_row_of_a_quarantine_whose_snapshots_have_expired(lake):
    gate = [*lake.rules(POSITIVE), *QUARANTINE]
    monday = [lake.orders(bad=[8]), "--load-id", "monday", *gate]
    lake.load(*monday)
    lake.load(lake.orders(bad=[9]), *gate)
    expire(lake, "bad")
    lake.load(*monday)
    assert ids(lake.table("bad")) == [8, 9]


def test_rows_are_brought_back_by_the_names_of_their_columns(lake):
    lake.exec("CREATE TABLE db.bad (amount bigint, id bigint, _rule string); INSERT INTO db.bad VALUES (50, 2, 'x')")
    lake.exec("INSERT INTO db.t BY NAME SELECT * EXCLUDE (_rule) FROM db.bad")
    assert rows(lake.table())[1] == {"id": 2, "amount": 50}
    assert "`_rule`" in lake.refuses("exec", "INSERT INTO db.t BY NAME SELECT * FROM db.bad")


def test_a_file_that_is_committed_again_passes_no_gate(lake):
    table = lake.table()
    first = table.current_snapshot().snapshot_id
    with table.transaction() as transaction, transaction.update_snapshot().fast_append() as append:
        append.append_data_file(data_files(table)[0])
    done = lake.run("scan", "lake.db.t", "--since", first, *lake.rules(UNIQUE), status=2)
    assert "twice" in done.stdout + done.stderr


def test_a_comment_hides_no_condition(lake):
    (lake.home / "old.sql").write_bytes(b"DELETE FROM db.t -- only one\rWHERE id = 7;\r")
    assert "carriage return" in lake.refuses("exec", "--file", "old.sql")


@pytest.mark.parametrize(
    ("kind", "name", "text"),
    [
        ("struct<a: int>", "rows.csv", 'v\n"{""a"": 1, ""z"": 2}"\n'),
        ("map<string, struct<a: int>>", "rows.jsonl", '{"v": {"x": {"a": 1, "z": 2}}}\n'),
    ],
)
def test_no_nested_member_is_dropped_in_silence(lake, kind, name, text):
    lake.exec(f"CREATE TABLE db.u (v {kind})")
    (lake.home / name).write_text(text)
    assert "`v" in lake.refuses("load", "lake.db.u", name)
    (lake.home / name).write_text(text.replace(', ""z"": 2', "").replace(', "z": 2', ""))
    assert lake.json("load", "lake.db.u", name)["rows_added"] == 1


def test_a_load_without_rules_tells_what_is_odd_about_its_files(lake):
    (lake.home / "rows.csv").write_text("id,amount\n2,1\n,\n")
    done = lake.run("load", "lake.db.t", "rows.csv")
    assert "rows.csv" in done.stdout + done.stderr
