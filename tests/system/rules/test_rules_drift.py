"""`drift` in the ways that a nightly job runs it."""

import pyarrow as pa
import pytest

ROWS = {"check": "drift", "metric": "rows", "max_change": "20%"}


def load(rows, value=1, day="2026-01-01"):
    return pa.table({"v": pa.array([value] * rows, pa.int64()), "d": [day] * rows})


@pytest.fixture
def night(lake):
    def scan(rules, *options):
        rule = lake.scan("t", rules, "--no-profile", "--state", lake.folder / "state", *options)["rules"][0]
        return rule["observed"], rule["status"]

    return scan


def test_it_arms_under_a_new_snapshot_id_each_night(lake, night):
    table, seen = lake.write("t", load(5000)), []
    for rows in (100, 110, 1, 1, 105):
        since = table.current_snapshot().snapshot_id
        table.append(load(rows))
        seen.append(night([ROWS], "--since", since)[1])
    assert seen == ["no_data", "passed", "failed", "failed", "passed"]


def test_it_arms_under_a_dated_filter_and_keeps_other_filters_apart(lake, night):
    sizes = {"2026-01-01": 100, "2026-01-02": 110, "2026-01-03": 1}
    lake.write("t", *(load(rows, day=day) for day, rows in sizes.items()), load(9, 2, "2026-01-02"))
    seen = [night([ROWS], "--where", f"d = '{day}' AND v = 1")[1] for day in sizes]
    assert seen == ["no_data", "passed", "failed"]
    assert night([ROWS], "--where", "d = '2026-01-02' AND v = 2") == (9, "no_data")


@pytest.mark.parametrize(
    ("rule", "odd", "figures"),
    [
        (ROWS, load(70), (100, 70)),
        (ROWS | {"where": "v = 1"}, load(100, 2), (100, 0)),
        ({"check": "drift", "metric": "max", "column": "v", "max_change": 0}, load(100, 9), (1, 9)),
        ({"check": "drift", "metric": "mean", "column": "v", "max_change": 0}, load(100, None), (1, None)),
    ],
    ids=["rows", "where", "max", "null"],
)
def test_under_last_passed_one_odd_load_fails_one_night(lake, night, rule, odd, figures):
    table, (usual, unusual) = lake.write("t", load(5000)), figures
    seen = [night([rule], "--since", "last-passed")[1]]
    for rows in (load(100), load(100), odd, None, load(100), load(100)):
        if rows is not None:
            table.append(rows)
        seen.append(night([rule], "--since", "last-passed"))
    failed, passed = (unusual, "failed"), (usual, "passed")
    assert seen == ["no_data", (usual, "no_data"), passed, failed, failed, passed, passed]


def test_a_load_that_only_just_passed_does_not_fail_all_the_usual_ones(lake, night):
    table, seen = lake.write("t", load(1)), []
    for rows in (100, 81, 100, 100, 100):
        since = table.current_snapshot().snapshot_id
        table.append(load(rows))
        seen.append(night([ROWS], "--since", since)[1])
    assert seen == ["no_data", "passed", "failed", "passed", "passed"]


def test_the_baseline_outlives_its_run_and_other_rules_do_not_move_it(lake, night):
    table = lake.write("t", load(1000))
    assert night([ROWS]) == (1000, "no_data")
    table.overwrite(load(1))
    assert night([ROWS]) == (1, "failed")
    (day,) = (lake.folder / "state/history").glob("*/2*")
    oldest = min(day.glob("2*.json.gz"))
    oldest.unlink()
    assert night([{"check": "metric", "metric": "rows", "min": 1}]) == (1, "passed")
    assert night([ROWS], "--columns", "v") == (1, "failed")


def test_it_follows_steady_growth_while_another_rule_fails(lake, night):
    table = lake.write("t", load(100))
    night([ROWS])
    for rows in (115, 130, 145):
        table.append(load(15))
        assert night([ROWS, {"check": "range", "column": "v", "max": 0}]) == (rows, "passed")


def test_with_no_max_change_it_learns_the_week(lake, night):
    sizes = [(30 if day % 7 == 5 else 100) + day % 3 for day in range(22)] + [30]
    days = [f"2026-01-{day + 1:02}" for day in range(len(sizes))]
    lake.write("t", pa.concat_tables(load(rows, day=day) for day, rows in zip(days, sizes, strict=True)))
    seen = [night([{"check": "drift", "metric": "rows"}], "--where", f"d = '{day}'")[1] for day in days]
    assert seen == ["no_data"] * 5 + ["failed"] + ["passed"] * 16 + ["failed"]
