"""`icegauge anomalies` and the check `anomaly`, on tables that are loaded as real ones are."""

import datetime as dt
import json
import random

import pyarrow as pa
import pytest
from pyiceberg.types import StringType
from rules_lake import icegauge, rewrite

NOW = dt.datetime.now(dt.UTC)
SCHEMA = pa.schema(
    [("day", pa.date32()), ("shop", pa.string()), ("plan", pa.string()), ("total", pa.float64()), ("id", pa.int64())]
)
SHOPS = ["north", "south", "east", "west"]
OLD = dt.date(2024, 3, 1)


def ago(days):
    return NOW.date() - dt.timedelta(days)


def old(days):
    return OLD + dt.timedelta(days)


def load(day, rows=400, spoil=lambda row: row):
    dice = random.Random(day.toordinal())
    made = (
        {
            "day": day,
            "shop": SHOPS[row % 4],
            "plan": dice.choice(["secret-free", "secret-paid"]),
            "total": dice.gauss(50, 10),
            "id": day.toordinal() * 10_000 + row,
        }
        for row in range(rows + dice.randrange(8))
    )
    return pa.Table.from_pylist([row for row in map(spoil, made) if row], SCHEMA)


def loads(days):
    return pa.concat_tables(map(load, days))


def null_in_east(row):
    return row | {"total": None} if row["shop"] == "east" else row


def watch(lake, *options):
    done = icegauge("anomalies", lake.folder / "t", "--format", "json", *options)
    assert done.stdout, done.stderr
    report = json.loads(done.stdout)
    assert done.returncode == bool(report["anomalies"])
    return report


def found(report):
    return [(it["period"], it["column"], it["metric"]) for it in report["anomalies"]]


def figures(report):
    return [(it["column"], it["metric"]) for it in report["anomalies"]]


def commit_at(table, times):
    def change(metadata):
        for snapshot, entry, time in zip(metadata["snapshots"], metadata["snapshot-log"], times, strict=True):
            snapshot["timestamp-ms"] = entry["timestamp-ms"] = int(time.timestamp() * 1000)

    rewrite(table, change)


def test_a_fault_is_told_with_its_segment_and_drawn(lake):
    table = lake.write("t", loads(map(old, range(20))), load(old(20), spoil=null_in_east), partition="day")
    report = watch(lake)
    assert (report["time"], report["every"], report["judged"]) == ("day", "1d", ["2024-03-21"])
    (anomaly,) = report["anomalies"]
    assert (anomaly["column"], anomaly["metric"], anomaly["segment"]) == ("total", "null_share", {"shop": "east"})
    assert anomaly["observed"] == pytest.approx(0.25, abs=0.005)
    assert anomaly["summary"].endswith(" is usual. Mostly where shop = east.")
    assert anomaly["snapshot_id"] == str(table.current_snapshot().snapshot_id)
    text = icegauge("anomalies", lake.folder / "t").stdout
    assert all(part in text for part in ("Nulls in total were 2", "│", "✗ UNUSUAL  1 anomaly in 1 period"))
    icegauge("anomalies", lake.folder / "t", "-o", lake.folder / "page.html")
    page = (lake.folder / "page.html").read_text()
    assert all(part in page for part in ("Mostly where shop = east.", 'class="band"', 'class="ring"'))
    first = str(table.snapshots()[0].snapshot_id)
    assert watch(lake, "--snapshot", first)["status"] == "passed"
    # The rule sees all the earlier periods, however few rows the scan judges.
    for options in [(), ("--since", first)]:
        (rule,) = lake.scan("t", [{"check": "anomaly"}], *options)["rules"]
        assert (rule["status"], rule["anomalies"]["anomalies"]) == ("failed", [anomaly])
        assert "east" not in rule["message"]


def test_a_missing_segment_is_one_finding(lake):
    lake.write("t", loads(map(old, range(20))), load(old(20), spoil=lambda row: row["shop"] != "west" and row))
    (anomaly,) = watch(lake, "--time", "day")["anomalies"]
    assert (anomaly["column"], anomaly["metric"], anomaly["segment"]) == (None, "rows", {"shop": "west"})
    assert anomaly["evidence"][0]["value"] == "west"


@pytest.mark.parametrize("kind", [pa.timestamp("us"), pa.timestamp("us", "UTC"), pa.string()], ids=str)
def test_each_type_of_time_gives_the_same_finding(lake, kind):
    rows = pa.concat_tables([loads(map(old, range(12))), load(old(12), spoil=null_in_east)])
    lake.write("t", rows.set_column(0, 'the "day"', rows["day"].cast(kind)))
    (anomaly,) = watch(lake, "--time", 'the "day"')["anomalies"]
    assert (anomaly["period"], anomaly["column"], anomaly["segment"]) == ("2024-03-13", "total", {"shop": "east"})


def test_an_empty_day_counts_and_today_does_not(lake):
    table = lake.write("t", loads(map(ago, range(2, 20))), load(ago(0), 10), partition="day")
    assert found(watch(lake)) == [(str(ago(1)), None, "rows")]
    table.append(load(ago(1)))
    assert watch(lake)["status"] == "passed"


def test_a_day_is_not_judged_before_its_rows_usually_come(lake):
    table = lake.write("t", *(load(ago(days)) for days in range(14, 2, -1)), partition="day")
    commit_at(table, [NOW - dt.timedelta(days=days, minutes=1) for days in range(11, -1, -1)])
    report = watch(lake)
    assert (report["status"], report["judged"]) == ("passed", [str(ago(3))])


def test_a_state_reads_only_new_files_and_late_rows_mend_their_day(lake):
    table = lake.write("t", loads(map(old, range(20))), partition="day")
    state = ("--state", lake.folder / "state")
    assert watch(lake, *state)["work"]["files_read"] == 20
    table.append(load(old(20), 100))
    report = watch(lake, *state)
    assert (found(report), report["work"]["files_read"]) == ([("2024-03-21", None, "rows")], 1)
    table.append(load(old(20), 400).slice(110, 300))
    report = watch(lake, *state, "--last", "5")
    assert (found(report), report["work"]["files_read"]) == ([], 1)
    assert report["series"] == watch(lake, "--last", "5")["series"]
    assert watch(lake, *state)["work"]["files_read"] == 0


@pytest.mark.parametrize("version", ["1", "2"])
def test_loads_are_periods_and_a_compaction_is_none(lake, version):
    commits = [*map(load, map(old, range(9))), load(old(9), spoil=null_in_east)]
    table = lake.write("t", *commits, **{"format-version": version})
    before = watch(lake)
    assert (before["time"], before["every"], figures(before)) == (None, "commit", [("total", "null_share")])
    assert before["anomalies"][0]["segment"] == {"shop": "east"}

    table.overwrite(table.scan().to_arrow())

    def as_compaction(metadata):
        metadata["snapshots"][-1]["summary"]["operation"] = "replace"

    rewrite(table, as_compaction)
    state = ("--state", lake.folder / "state")
    assert watch(lake, *state)["anomalies"] == before["anomalies"]
    again = watch(lake, *state)
    assert (again["anomalies"], again["work"]["bytes_read"]) == (before["anomalies"], 0)


def test_a_table_that_is_overwritten_each_night_is_judged_by_its_snapshots(lake):
    table = lake.write("t", load(old(0)))
    for day in range(1, 9):
        table.overwrite(load(old(day)))
    assert watch(lake)["status"] == "passed"
    table.overwrite(load(old(9), spoil=lambda row: row | {"total": row["total"] * 100}))
    assert figures(watch(lake)) == [("total", "mean")]
    table.delete()
    assert (None, "rows") in figures(watch(lake))


def test_a_late_load_and_a_change_of_schema_are_reported(lake):
    table = lake.write("t", *map(load, map(old, range(9))))
    commit_at(table, [NOW - dt.timedelta(days=days, hours=20) for days in range(8, -1, -1)])
    report = watch(lake)
    assert report["status"] == "passed"
    assert dt.datetime.fromisoformat(report["holds_until"]) - NOW == pytest.approx(
        dt.timedelta(hours=10), abs=dt.timedelta(minutes=1)
    )
    commit_at(table, [NOW - dt.timedelta(days=days, hours=40) for days in range(8, -1, -1)])
    assert figures(watch(lake)) == [(None, "lateness")]

    table.append(load(old(9)))
    table.update_schema().add_column("note", StringType()).rename_column("plan", "tier").commit()
    (anomaly,) = watch(lake)["anomalies"]
    assert anomaly["summary"] == "The schema changed: plan was renamed to tier, note (string) was added."
    for day, expected in [(10, [(None, "schema")]), (11, [])]:
        table.append(load(old(day)).rename_columns({"plan": "tier"}))
        assert figures(watch(lake)) == expected


@pytest.mark.parametrize("days", [0, 3])
@pytest.mark.parametrize("partition", [None, "day"])
def test_a_young_or_empty_table_has_no_data_and_says_so(lake, days, partition):
    lake.write("t", SCHEMA.empty_table(), *map(load, map(old, range(days))), partition=partition)
    report = watch(lake)
    assert (report["status"], report["judged"]) == ("no_data", [])
    (rule,) = lake.scan("t", [{"check": "anomaly"}], "--allow-empty")["rules"]
    assert rule["status"] == "no_data"
    assert rule["message"].startswith(f"too little history: it has {days} ")


def test_a_redacted_column_is_counted_and_its_values_stay_out(lake):
    def spoil(row):
        return row | {"plan": None if row["id"] % 9 == 0 else "secret-new"} | null_in_plan(row)

    def null_in_plan(row):
        return {"total": None} if row["plan"] == "secret-paid" and row["id"] % 9 else {}

    lake.write("t", loads(map(old, range(12))), load(old(12), spoil=spoil), partition="day")
    assert "secret" in json.dumps(watch(lake))
    options = ("--redact", "plan", "--state", lake.folder / "state")
    report = watch(lake, *options)
    assert sorted(figures(report)) == [("plan", "null_share"), ("total", "null_share")]
    assert "secret" not in json.dumps(report)
    stored = [file.read_bytes() for file in (lake.folder / "state").rglob("*") if file.is_file()]
    assert any(b"north" in content for content in stored)
    assert not any(b"secret" in content for content in stored)
    assert watch(lake, *options)["work"]["files_read"] == 0
    assert "north" not in json.dumps(watch(lake, "--no-values"))


def test_fields_of_structs_and_lists_are_watched(lake):
    def rows(day, tags):
        return load(day).select(["day"]).append_column("item", [[{"tags": tags}] * load(day).num_rows])

    lake.write("t", pa.concat_tables([*(rows(old(day), ["a", "b"]) for day in range(9)), rows(old(9), ["a", None])]))
    assert figures(watch(lake, "--time", "day")) == [("item.tags.element", "null_share")]


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        (["--time", "dya"], "dya"),
        (["--time", "total"], "`total` is a double, and `time` needs a date"),
        (["--time", "day", "--every", "1h"], "whole number of days"),
        (["--every", "1d"], "needs a `time` column"),
        (["--every", "soon"], "--every: `soon` is not a duration"),
        (["--every", "5s"], "from 1min to 1year"),
        (["--last", "0"], "--last: `0` is not a number of periods"),
        (["--columns", "${HOME}"], "${HOME}"),
        (["--time", "day", "--redact", "day"], "`time` is redacted"),
    ],
)
def test_a_mistake_is_named(lake, options, cause):
    lake.write("t", load(OLD))
    done = icegauge("anomalies", lake.folder / "t", *options)
    assert (done.returncode, done.stdout) == (2, "")
    assert cause in done.stderr
