"""The check `same_rows`."""

import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from rules_lake import counts, errors, statuses

RULE = {"check": "same_rows", "table": "source", "key": "id"}


@pytest.fixture
def tables(lake):
    """Of the ids 0 to 9, the copy lacks 0, has 10 too, and has another name for 5."""
    source = pa.table({"id": range(10), "name": [f"name-{n}" for n in range(10)]})
    names = ["other" if n == 5 else f"name-{n}" for n in range(1, 11)]
    return lake.write("source", source), lake.write("copy", pa.table({"id": range(1, 11), "name": names}))


@pytest.mark.parametrize("is_remote", [False, True])
def test_it_scores_the_share_of_rows_that_are_the_same_and_gives_the_others(lake, tables, server, is_remote):
    where = ["--server", server] if is_remote else []
    [rule] = lake.scan("copy", [RULE], "--failed-rows", lake.folder / "bad", *where)["rules"]
    assert (rule["status"], counts(rule), rule["score"]) == ("failed", (8, 3, 0, 0, 0), pytest.approx(800 / 11))
    assert rule["message"] == "1 added, 1 removed, 1 changed in `name`"
    assert [(it["key"]["id"], it["values"]["_change"], it["values"].get("name")) for it in rule["examples"]] == [
        (5, "before", "name-5"), (5, "after", "other"), (10, "added", None), (0, "removed", None)
    ]  # fmt: skip
    rows = pq.read_table(lake.folder / "bad/failed-rows.parquet").sort_by("id").to_pylist()
    assert [(row["name"], row["_pos"], "/source/" in row["_file"], row["_blocking"]) for row in rows] == [
        ("name-0", 0, True, True), ("other", 4, False, True), ("name-10", 9, False, True)
    ]  # fmt: skip


def test_its_keys_narrow_the_comparison(lake, tables):
    rules = [
        RULE | {"threshold": 70},
        RULE | {"max_failed": 2},
        RULE | {"where": "id BETWEEN 1 AND 9 -- both", "ignore": "name"},
        RULE | {"where": "id < 5", "table_where": "id BETWEEN 1 AND 4"},
        RULE | {"key": []},
        {"check": "same_rows", "ref": "main"},
    ]
    report = lake.scan("copy", rules)
    assert statuses(report) == ["passed", "failed", "passed", "passed", "failed", "passed"]
    assert [counts(rule) for rule in report["rules"][2:5]] == [(9, 0, 0, 0, 1), (4, 0, 0, 0, 6), (8, 4, 0, 0, 0)]
    assert counts(lake.scan("copy", [RULE], "--where", "id > 5")["rules"][0]) == (4, 1, 0, 0, 0)


def test_a_table_that_lost_a_column_or_all_rows_does_not_pass(lake, tables):
    lake.write("narrow", pa.table({"id": range(10)}))
    [rule] = lake.scan("narrow", [RULE | {"threshold": 50}])["rules"]
    assert (rule["status"], rule["message"]) == ("failed", "no row passes, since the schemas differ: `name` is dropped")
    lake.write("empty", tables[0].scan().to_arrow()[:0])
    assert counts(lake.scan("empty", [RULE], "--allow-empty")["rules"][0]) == (0, 10, 0, 0, 0)


def test_its_answer_is_kept_until_either_table_changes(lake, tables):
    def scan():
        report = lake.scan(
            "copy", {"redact": ["name"], "rules": [RULE]}, "--state", lake.folder / "state", "--no-profile"
        )
        assert "name-" not in str(report)
        return report["rules"][0], report["work"]["files_read"]

    first, _ = scan()
    assert scan() == (first, 0)
    tables[0].append(pa.table({"id": [10], "name": ["name-10"]}))
    assert counts(scan()[0]) == (9, 2, 0, 0, 0)


def test_a_rule_that_cannot_run_says_why(lake, tables):
    wrong = [{"key": "ide"}, {"per": "name"}, {"tolerance": "much"}, {"ref": "audit"}, {"table_where": "x = 1"}]
    messages = errors(lake.scan("copy", [RULE | keys for keys in wrong] + [{"check": "same_rows"}])).values()
    words = ["did you mean `id`", "takes no `per`", "`much` is no amount", "no branch or tag", "`table_where`", "`ref`"]
    assert [word in message for word, message in zip(words, messages, strict=True)] == [True] * 6, messages
