"""After a copy-on-write commit or a compaction, `--since` judges the rows that are new or changed, and no others."""

import json

import pyarrow as pa
import pyarrow.parquet as pq
from pyiceberg.types import StringType
from state_tables import rows

ALL = "id >= 0"
AMOUNT = {"check": "range", "column": "amount", "max": 100}
UNIQUE = {"check": "unique", "column": "id"}


def judged(lake, *args):
    """The ids of the rows that a scan judges, by a rule that fails them all."""
    out = lake.folder / f"failed{len(list(lake.folder.glob('failed*')))}"
    report = lake.scan(*args, "--failed-rows", out, *lake.rules({"check": "range", "column": "id", "max": -1}))
    ids = sorted(id for file in out.glob("*.parquet") for id in pq.read_table(file)["id"].to_pylist())
    assert report["rows"] == len(ids)
    return ids


def test_a_merge_is_judged_by_what_it_changed(lake):
    since = lake.append(rows([1, 2, 3, 4], amount=[500.0, 1.0, 2.0, 3.0]))
    good = lake.rewrite(ALL, rows([5, 3, 1, 2], amount=[9.0, 7.0, 500.0, 1.0]))
    assert judged(lake, "--since", since) == [3, 5]
    assert lake.run("--since", since, *lake.rules(AMOUNT, UNIQUE)).returncode == 0

    lake.rewrite(ALL, rows([5, 3, 1, 2], amount=[9.0, 7.0, 500.0, 101.0]))
    assert judged(lake, "--since", since) == [2, 3, 5]
    assert judged(lake, "--since", good) == [2]
    assert lake.run("--since", since, *lake.rules(AMOUNT)).returncode == 1


def test_an_overwrite_in_two_commits_is_judged_by_what_it_changed(lake):
    since = lake.append(rows([1, 2, 3, 4], amount=[1.0, 2.0, 3.0, 4.0]))
    lake.table.overwrite(rows([3, 4, 5], amount=[3.0, 9.0, 5.0]), overwrite_filter="id >= 3")
    assert judged(lake, "--since", since) == [4, 5]
    lake.table.overwrite(lake.table.scan().to_arrow())
    assert judged(lake, "--since", since) == [4, 5]
    lake.append(rows([4], amount=[4.0]))
    assert judged(lake, "--since", since) == [4, 4, 5]


def test_a_change_in_any_column_counts_whatever_is_profiled(lake):
    since = lake.append(rows([1, 2, 3, 4], email=["a", "b", None, "d"]))
    lake.rewrite(ALL, rows([1, 2, 3, 4], email=["b", "a", "", "d"]))
    assert judged(lake, "--since", since, "--columns", "id", "--redact", "email") == [1, 2, 3]


def test_a_second_copy_of_an_earlier_row_is_new_and_not_unique(lake):
    since = lake.append(rows([1, 1, 2, 3]))
    lake.append(rows([2, 4]))
    lake.compact(ALL)
    assert judged(lake, "--since", since) == [2, 4]
    (rule,) = lake.scan("--since", since, *lake.rules(UNIQUE))["rules"]
    assert (rule["passed"], rule["failed"]) == (1, 1)


def test_a_copy_is_not_paired_with_a_row_that_another_file_still_holds(lake):
    since = lake.append(rows([1, 2]))
    lake.append(rows([10, 11]))
    later = lake.append(rows([20]))
    lake.rewrite("id >= 10 and id < 20", pa.concat_tables([rows([10, 11]), rows([1])]))
    assert judged(lake, "--since", later) == [1]
    assert judged(lake, "--since", since) == [1, 10, 11, 20]


def test_rows_are_followed_through_many_rewrites_and_a_new_spec(lake):
    lake.append(rows(range(5)))
    since = lake.append(rows(range(5, 10), day="tue"))
    lake.compact(ALL)
    lake.table.delete("id = 2")
    lake.append(rows([10], day="wed"))
    lake.partition_by_day()
    lake.compact(ALL)
    lake.table.upsert(rows([6], day="tue", amount=[99.0]), join_cols=["id"])
    lake.compact("day = 'tue'")
    assert judged(lake, "--since", since) == [6, 10]
    assert judged(lake, "--since", since, "--where", "day = 'tue'") == [6]


def test_a_new_column_changes_only_the_rows_that_fill_it(lake):
    since = lake.append(rows([1, 2, 3]))
    lake.table.update_schema().add_column("note", StringType()).rename_column("email", "mail").commit()
    data = rows([1, 2, 3]).rename_columns({"email": "mail"}).append_column("note", pa.array([None, "x", None]))
    lake.rewrite(ALL, data)
    assert judged(lake, "--since", since) == [2]


def test_a_filter_need_not_hold_for_rows_that_are_gone(lake):
    since = lake.append(rows([1, 2], email=["7", "seven"]))
    lake.rewrite(ALL, rows([1, 3], email=["7", "8"]))
    assert judged(lake, "--since", since, "--where", "CAST(email AS int) > 0") == [3]


def test_a_query_sees_the_new_rows_and_the_whole_table(lake):
    since = lake.append(rows(range(100)))
    lake.rewrite(ALL, rows(range(50, 103)))
    sql = "SELECT (SELECT sum(id) FROM new_rows) * 1000 + count(*) FROM t"
    exactly = {"check": "query", "sql": sql, "min": 303_053, "max": 303_053}
    assert lake.scan("--since", since, *lake.rules(exactly))["status"] == "passed"


def test_stored_work_serves_only_the_rows_that_it_was_for(lake):
    first = lake.append(rows(range(10)))
    second = lake.append(rows(range(8, 20)))
    lake.append(rows(range(18, 30)))
    lake.compact(ALL)
    rules = lake.rules(AMOUNT, UNIQUE)
    for _ in range(2):
        for since in [["--since", first], [], ["--since", second]]:
            lake.rescan(*since, *rules)
    assert lake.why("--since", second) == {"to tell new rows from earlier ones": 3}


def test_only_rewritten_files_are_compared(lake):
    lake.partition_by_day()
    lake.append(rows(range(10)))
    since = lake.append(rows(range(10, 20), day="tue"))
    lake.append(rows([30], day="wed"))
    lake.compact("day = 'mon'")
    assert lake.scan("--since", since)["work"]["files_read"] == 1
    lake.rewrite("day = 'tue'", rows(range(10, 21), day="tue"))
    assert lake.scan("--since", since)["work"]["files_read"] == 3


def test_a_nightly_gate_and_its_drift_survive_compactions(lake):
    rules = lake.rules(AMOUNT, {"check": "drift", "metric": "rows", "max_change": "10%"})

    def night(ids, **columns):
        lake.append(rows(ids, **columns))
        lake.compact(ALL)
        done = lake.run("--since", "last-passed", "--state", lake.state, *rules)
        report = json.loads(done.stdout)
        return done.returncode, report["rows"], report["rules"][1]["status"]

    for start in range(0, 30, 10):
        assert night(range(start, start + 10))[:2] == (0, 10)
    assert night(range(30, 40), amount=[500.0] * 10) == (1, 10, "passed")
    # Both loads are judged, and the trend is of the last alone.
    assert night(range(40, 50)) == (1, 20, "passed")
