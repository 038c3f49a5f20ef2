"""`--since` judges the live rows that arrived after a snapshot, or says that it cannot."""

import json

from state_tables import rows

AMOUNT = {"check": "range", "column": "amount", "max": 100}


def ids(lake, *args):
    report = lake.scan(*args)
    return report["rows"], report["columns"][0]["min"], report["columns"][0]["max"]


def refusal(lake, *args):
    done = lake.run(*args)
    assert (done.returncode, done.stdout) == (2, "")
    return done.stderr


def test_only_live_rows_that_arrived_are_judged(lake):
    first = lake.append(rows(range(10)))
    lake.append(rows(range(10, 20)))
    last = lake.append(rows(range(20, 30)))
    assert ids(lake, "--since", first) == (20, 10, 29)
    assert ids(lake, "--since", first, "--where", "id < 15") == (5, 10, 14)
    assert ids(lake, "--since", last) == (0, None, None)
    lake.table.delete("id >= 25")
    assert ids(lake, "--since", first) == (15, 10, 24)
    assert lake.why("--since", first) == {"new": 2}
    assert lake.why("--since", first) == {}
    assert lake.why() == {"new": 1}


def test_compaction_is_not_arrival(lake):
    lake.partition_by_day()
    lake.append(rows(range(10)))
    since = lake.append(rows(range(10, 20)))
    lake.append(rows(range(20, 30), day="tue"))
    lake.append(rows(range(30, 40), day="tue"))
    lake.compact("id >= 0")
    assert ids(lake, "--since", since) == (20, 20, 39)

    lake.append(rows(range(40, 50)))
    lake.compact("day = 'mon'")
    assert ids(lake, "--since", since) == (30, 20, 49)
    assert ids(lake, "--since", since, "--where", "day = 'tue'") == (20, 20, 39)
    lake.table.delete("day = 'mon'")
    assert ids(lake, "--since", since) == (20, 20, 39)


def test_what_cannot_be_known_is_refused(lake):
    first, second, _ = (lake.append(rows(range(start, start + 10))) for start in (0, 10, 20))
    assert "no ancestor" in refusal(lake, "--since", second, "--snapshot", first)
    assert "did you mean `last-passed`" in refusal(lake, "--since", "last_passed")
    assert "--state" in refusal(lake, "--since", "last-passed")
    lake.scan("--state", lake.state, "--snapshot", first)
    lake.table.maintenance.expire_snapshots().by_id(second).commit()
    assert "expired" in refusal(lake, "--since", first)
    assert "expired" in refusal(lake, "--since", second)
    assert "expired" in refusal(lake, "--since", "last-passed", "--state", lake.state)


def test_a_copy_on_write_delete_brings_no_rows(lake):
    since = lake.append(rows(range(10)))
    lake.table.delete("id = 3")
    assert ids(lake, "--since", since) == (0, None, None)


def test_keys_are_compared_with_the_whole_table(lake):
    since = lake.append(rows([1, 1, 2, 3]))
    lake.append(rows([3, 4, 5]))
    args = ["--since", since, "--state", lake.state, *lake.rules({"check": "unique", "column": "id"})]
    (rule,) = lake.scan(*args)["rules"]
    assert (rule["passed"], rule["failed"]) == (2, 1)
    # The stored answer depends on the earlier rows too.
    lake.table.delete("id <= 3")
    (rule,) = lake.scan(*args)["rules"]
    assert (rule["passed"], rule["failed"]) == (2, 0)


def test_a_branch_is_audited_from_where_it_left_main(lake):
    lake.table.manage_snapshots().create_branch(lake.append(rows(range(10))), "audit").commit()
    lake.append(rows(range(10, 15)), branch="audit")
    lake.append(rows(range(50, 60)))
    assert ids(lake, "--ref", "audit", "--since", "main") == (5, 10, 14)


def test_last_passed_leaves_no_row_unjudged(lake):
    def judged():
        done = lake.run("--since", "last-passed", "--state", lake.state, *lake.rules(AMOUNT))
        return done.returncode, json.loads(done.stdout)["rows"]

    lake.append(rows(range(10)))
    assert judged() == (0, 10)
    lake.append(rows(range(10, 15)))
    assert judged() == (0, 5)
    bad = lake.append(rows([15], amount=[500.0]))
    assert judged() == (1, 1)
    lake.append(rows([16, 17]))
    # None of these has seen the bad row with the rule.
    for args in [[], ["--where", "id != 15", *lake.rules(AMOUNT)], ["--since", bad, *lake.rules(AMOUNT)]]:
        assert lake.scan("--state", lake.state, *args)["status"] == "passed"
    assert judged() == (1, 3)
    lake.table.delete("id = 15")
    assert judged() == (0, 2)
