"""What `--explain` says through rewrites, under each option, and on a cluster."""

import json
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq
import pytest
from explain_tables import append, assert_exact, commits, compact, head, replace_all, segments
from processes import cluster_in
from pyiceberg.table import Table
from rules_lake import EXAMPLES, Lake, icegauge, rewrite

RANGE = {"check": "range", "column": "delay", "min": 0}
SEGMENT = {"carrier": "B6", "origin": "JFK"}
ROWS = 1200
# Every twelfth row of a load is in the segment.
MISSES = 100


def load(day: int, is_bad: bool = False) -> pa.Table:
    at = np.arange(ROWS)
    in_segment = (at % 4 == 1) & (at % 3 == 0)
    return pa.table(
        {
            "id": day * ROWS + at,
            "day": np.full(ROWS, day),
            "carrier": np.array(["AA", "B6", "DL", "UA"])[at % 4],
            "origin": np.array(["JFK", "LGA", "EWR"])[at % 3],
            "delay": np.where(in_segment & is_bad, np.where(at < 360, -5, -999), at % 7),
        }
    )


def flights(lake: Lake, partition: str | None = None, **properties: str) -> tuple[Table, list[str]]:
    """Four daily loads, of which the third is bad."""
    table = lake.write("t", load(0)[:0], partition=partition, **properties)
    return table, [append(table, load(day, day == 2), **{"spark.app.id": f"app-{day}"}) for day in range(4)]


def explain(lake: Lake, *options: object, rule: dict = RANGE) -> dict:
    report = lake.scan("t", [rule], "--explain", *options)
    assert report["warnings"] == []
    return report["rules"][0]


def test_a_failed_rule_gets_its_commit_segment_and_values(lake: Lake) -> None:
    table, ids = flights(lake)
    causes = explain(lake)["causes"]
    assert causes["commits"][0].pop("committed_at").startswith("20")
    assert causes == {
        "commits": [{"snapshot_id": ids[2], "operation": "append", "writer": "spark app-2", "misses": MISSES}],
        "segments": [{"where": SEGMENT, "misses": MISSES, "rows": 4 * MISSES}],
        "values": [{"value": -999, "count": 70}, {"value": -5, "count": 30}],
    }
    assert "causes" not in lake.scan("t", [RANGE])["rules"][0]


def test_it_costs_nothing_when_all_passes_and_one_pass_however_many_rules_fail(lake: Lake) -> None:
    flights(lake)

    def work(rules: list, *options: str) -> tuple[int, int]:
        done = lake.scan("t", rules, *options)["work"]
        return done["tasks"], done["bytes_read"]

    tolerant = [{**RANGE, "max_failed": MISSES}]
    assert work(tolerant, "--explain") == work(tolerant)
    many = [{**RANGE, "min": least, "name": f"at least {least}"} for least in range(-9, 6)]
    (tasks, read), (more_tasks, more_read) = work(many), work(many, "--explain")
    assert (more_tasks, more_read <= 2 * read) == (2 * tasks, True)


@pytest.mark.parametrize("version", ["1", "2"])
def test_rows_are_followed_through_each_kind_of_rewrite(lake: Lake, version: str) -> None:
    table, ids = flights(lake, "origin", **{"format-version": version})
    table.delete("id = 2409")
    compact(table)
    with table.update_schema() as schema:
        schema.rename_column("day", "load_day")
    with table.update_spec() as spec:
        spec.remove_field("origin")
        spec.add_identity("carrier")
    compact(table)
    table.overwrite(table.scan(row_filter="load_day = 2").to_arrow(), "load_day = 2")
    rule = explain(lake)
    assert commits(rule) == {ids[2]: MISSES - 1}
    assert segments(rule) == [SEGMENT]


def test_an_update_brings_the_rows_that_it_changes_or_adds(lake: Lake) -> None:
    table, ids = flights(lake)
    rows = table.scan().to_arrow()
    delays = pc.if_else(pc.less(rows["id"], 7), -1, rows["delay"])
    copies = rows.filter(pc.equal(rows["delay"], -5))
    merge = replace_all(table, pa.concat_tables([rows.set_column(4, "delay", delays), copies]))
    compact(table)
    assert commits(explain(lake)) == {ids[2]: MISSES, merge: 7 + 30}
    assert commits(explain(lake, "--since", ids[3])) == {merge: 7 + 30}


def test_rows_that_return_after_a_delete_are_the_later_commits(lake: Lake) -> None:
    table, _ = flights(lake)
    table.delete("day = 2")
    again = append(table, load(2, is_bad=True))
    assert commits(explain(lake)) == {again: MISSES}


def test_what_cannot_be_known_is_said_and_never_laid_on_a_compaction(lake: Lake) -> None:
    table, ids = flights(lake)
    old_files = [task.file.file_path for task in table.scan().plan_files()]

    def note() -> str:
        rule = explain(lake)
        assert commits(rule) == {None: MISSES, late: MISSES}
        assert segments(rule)[0] == SEGMENT
        return next(commit["note"] for commit in rule["causes"]["commits"] if not commit["snapshot_id"])

    def expire(*gone: str) -> None:
        def keep_others(metadata: dict) -> None:
            metadata["snapshots"] = [it for it in metadata["snapshots"] if str(it["snapshot-id"]) not in gone]

        rewrite(table, keep_others)

    compaction = compact(table)
    late = append(table, load(4, is_bad=True))
    for path in old_files:
        Path(path.removeprefix("file://")).unlink()
    assert "the files that it replaced are gone" in note()
    expire(*ids)
    assert "the history before that has expired" in note()
    expire(compaction)
    assert "a snapshot that has expired" in note()


def test_the_date_of_a_load_that_has_expired_does_not_hide_its_segment(lake: Lake) -> None:
    table, ids = flights(lake)
    table.maintenance.expire_snapshots().by_ids([int(id) for id in ids[:3]]).commit()
    rule = explain(lake)
    assert (commits(rule), segments(rule)) == ({None: MISSES}, [SEGMENT])


def test_a_bad_load_has_no_segment_for_its_own_date_but_has_for_its_region(lake: Lake) -> None:
    table = lake.write("t", *(load(day) for day in range(4)))
    before = head(table)
    bad = append(table, load(4).set_column(4, "delay", pa.array(np.arange(ROWS) % 5 - 1)))
    rule = explain(lake)
    assert (commits(rule), segments(rule)) == ({bad: ROWS // 5}, [])
    table.manage_snapshots().rollback_to_snapshot(int(before)).commit()
    append(table, load(4, is_bad=True).filter(pc.field("origin") == "JFK"))
    assert segments(explain(lake)) == [SEGMENT]


def test_a_column_that_trails_the_load_is_no_segment(lake: Lake) -> None:
    """The e-mail addresses of one day are missing at random, and its orders ship over three days."""
    rule = lake.scan(EXAMPLES / "orders", [{"check": "not_null", "column": "email"}], "--explain")["rules"][0]
    assert (commits(rule), segments(rule)) == ({"5446902173276724358": 180}, [])


def test_a_source_whose_loads_are_all_bad_is_a_segment(lake: Lake) -> None:
    def of_source(day: int) -> pa.Table:
        rows = load(day).append_column("source", pa.array(["app", "web", "shop"][day % 3 :][:1] * ROWS))
        return rows.set_column(4, "delay", pa.array(np.arange(ROWS) % 5 - (day % 3 == 1)))

    lake.write("t", *map(of_source, range(9)))
    assert segments(explain(lake)) == [{"source": "web"}]


def test_two_faults_give_two_segments(lake: Lake) -> None:
    rows = load(0, is_bad=True)
    rows = rows.set_column(4, "delay", pc.if_else(pc.equal(rows["carrier"], "UA"), -1, rows["delay"]))
    lake.write("t", rows)
    assert segments(explain(lake)) == [{"carrier": "UA"}, SEGMENT]


def test_a_route_is_named_rather_than_its_distance(lake: Lake) -> None:
    at = np.arange(6000)
    route = at % 60
    rows = {"origin": np.char.add("o", (route % 3).astype(str)), "dest": np.char.add("d", (route // 3).astype(str))}
    lake.write("t", pa.table(rows | {"distance": route * 7, "delay": np.where(route == 10, -1, 0)}))
    assert segments(explain(lake)) == [{"origin": "o1", "dest": "d3"}]


def test_a_rules_own_scope_is_no_segment(lake: Lake) -> None:
    table, _ = flights(lake)
    rule = explain(lake, rule={**RANGE, "where": "origin = 'JFK'"})
    assert segments(rule) == [{"carrier": "B6"}]
    assert_exact(rule, table.scan().to_arrow(), "delay < 0", "origin = 'JFK'")


def test_where_since_and_state_give_the_causes_of_the_rows_that_were_judged(lake: Lake) -> None:
    table, ids = flights(lake)
    late = append(table, load(4, is_bad=True))
    state = ("--state", lake.folder / "state")
    for rule in (RANGE, {"check": "unique", "column": "delay", "where": "delay < 0"}):
        first = explain(lake, *state, rule=rule)
        assert commits(first) == {ids[2]: MISSES, late: MISSES}
        assert explain(lake, *state, rule=rule)["causes"] == first["causes"] == explain(lake, rule=rule)["causes"]
    compact(table)
    assert commits(explain(lake, "--since", ids[3])) == {late: MISSES}
    narrowed = explain(lake, "--where", "delay <> -5 and day < 4")
    assert commits(narrowed) == {ids[2]: 70}
    assert narrowed["causes"]["segments"] == [{"where": SEGMENT, "misses": 70, "rows": 370}]


def test_a_rule_on_elements_counts_elements_and_a_struct_member_makes_a_segment(lake: Lake) -> None:
    rows = [
        {"at": {"city": ["Oslo", "Bern", "Riga"][at % 3]}, "tags": ["ok"] + ["?", "?"] * (at % 6 == 0)}
        for at in range(600)
    ]
    table = lake.write("t", pa.Table.from_pylist(rows), pa.Table.from_pylist(rows[:60]))
    ids = [str(snapshot.snapshot_id) for snapshot in table.snapshots()]
    compact(table)
    rule = explain(lake, rule={"check": "allowed", "column": "tags.element", "values": ["ok"]})
    assert commits(rule) == {ids[0]: 200, ids[1]: 20}
    assert rule["causes"]["segments"] == [{"where": {"at.city": "Oslo"}, "misses": 220, "rows": 440}]
    assert rule["causes"]["values"] == [{"value": "?", "count": 220}]


def test_a_computed_value_is_shown_and_its_columns_are_no_segment(lake: Lake) -> None:
    flights(lake)
    rule = {"check": "range", "expr": "delay * 2", "min": 0}
    causes = explain(lake, rule=rule)["causes"]
    assert [segment["where"] for segment in causes["segments"]] == [SEGMENT]
    assert causes["values"] == [{"value": -1998, "count": 70}, {"value": -10, "count": 30}]
    assert explain(lake, "--redact", "delay", rule=rule)["causes"]["values"] == []


def test_a_key_of_several_columns_is_an_object_and_both_its_commits_are_named(lake: Lake) -> None:
    table, ids = flights(lake)
    retry = append(table, load(1)[:3])
    compact(table)
    rule = explain(lake, rule={"check": "unique", "columns": ["day", "id"]})
    assert commits(rule) == {ids[1]: 3, retry: 3}
    assert rule["causes"]["values"] == [{"value": {"day": 1, "id": ROWS + at}, "count": 2} for at in range(3)]


def test_a_redaction_reaches_the_causes_of_runs_that_were_kept_before_it(lake: Lake) -> None:
    flights(lake)
    state = ("--state", lake.folder / "state")
    explain(lake, *state)
    run = json.loads(icegauge("history", lake.folder / "t", *state, "--format", "json").stdout)[0]["id"]

    def kept() -> dict:
        done = icegauge("history", lake.folder / "t", *state, "--run", run, "--format", "json")
        return json.loads(done.stdout)["rules"][0]

    assert segments(kept()) == [SEGMENT]
    explain(lake, *state, "--redact", "carrier,delay")
    assert (segments(kept()), kept()["causes"]["values"]) == ([], [])


def test_limits_leave_things_out_and_say_so_but_make_no_count_wrong(lake: Lake) -> None:
    rows = pa.table({"id": np.arange(120_000), "half": np.arange(120_000) % 2})
    table = lake.write("t", rows)
    first = head(table)
    compact(table)
    rule = {"check": "range", "column": "id", "min": 110_000}
    result = explain(lake, rule=rule)
    assert (commits(result), result["causes"]["values"]) == ({first: 110_000}, [])
    assert result["causes"]["notes"] == ["The values that miss are too many to count."]
    result = explain(lake, "--memory", "48MiB", rule=rule)
    assert commits(result) == {None: 110_000}
    assert "too many to follow" in result["causes"]["commits"][0]["note"]


def test_redacted_columns_are_in_no_segment_and_among_no_values(lake: Lake) -> None:
    _, ids = flights(lake)
    rule = explain(lake, "--redact", "carrier,delay")
    assert (commits(rule), segments(rule), rule["causes"]["values"]) == ({ids[2]: MISSES}, [{"origin": "JFK"}], [])
    rule = explain(lake, "--no-values")
    assert (commits(rule), segments(rule), rule["causes"]["values"]) == ({ids[2]: MISSES}, [], [])


def test_plain_files_have_segments_but_no_commits(lake: Lake) -> None:
    pq.write_table(load(0, is_bad=True), lake.folder / "a.parquet")
    rule = lake.scan("a.parquet", [RANGE], "--explain")["rules"][0]
    assert (rule["causes"]["commits"], segments(rule)) == ([], [SEGMENT])
    done = icegauge("snapshots", lake.folder / "a.parquet")
    assert (done.returncode, "plain files have no commits" in done.stderr) == (2, True)


def test_a_cluster_gives_the_same_causes_and_commits(lake: Lake, tmp_path_factory: pytest.TempPathFactory) -> None:
    table, _ = flights(lake, "origin")
    compact(table)
    append(table, load(3).slice(0, 90))
    lake.write("carriers", pa.table({"carrier": ["AA", "B6", "DL"]}))
    lookup = {"check": "lookup", "column": "carrier", "table": "carriers", "key": "carrier"}
    rules = [RANGE, {"check": "unique", "column": "id"}, lookup]
    local = [rule["causes"] for rule in lake.scan("t", rules, "--explain")["rules"]]
    with cluster_in(tmp_path_factory.mktemp("cluster"), SimpleNamespace(root=lake.folder)) as cluster:
        cluster.start(2, "--allow", lake.folder)
        report = cluster.json("scan", lake.folder / "t", "--rules", lake.file(rules), "--explain", status=1)
        listed = cluster.json("snapshots", lake.folder / "t")
    assert [rule["causes"] for rule in report["rules"]] == local
    assert listed == json.loads(icegauge("snapshots", lake.folder / "t", "--format", "json").stdout)
