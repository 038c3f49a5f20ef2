"""`icegauge snapshots`."""

import json

import pyarrow as pa
from explain_tables import append, head
from rules_lake import PROJECT, Lake, icegauge, rewrite


def listed(*arguments: object) -> list[dict]:
    done = icegauge("snapshots", *arguments, "--format", "json")
    assert done.returncode == 0, done.stderr
    return json.loads(done.stdout)


def test_commits_come_newest_first_with_their_rows_writers_and_refs(lake: Lake) -> None:
    rows = pa.table({"id": range(10)})
    table, folder = lake.write("t", rows[:0]), lake.folder / "t"
    assert listed(folder) == []
    first = append(table, rows, **{"engine-name": "spark\x1b[2J", "app-id": "app-17"})
    table.delete("id < 3")
    second = head(table)
    table.manage_snapshots().create_tag(int(first), "v1").create_branch(int(second), "audit").commit()
    table.append(rows[:4], branch="audit", snapshot_properties={"flink.job-id": "2df4"})
    staged = str(table.refs()["audit"].snapshot_id)

    keys = ["snapshot_id", "operation", "writer", "rows_added", "rows_removed", "branches", "tags"]
    commits = listed(folder)
    assert [[commit[key] for key in keys] for commit in commits] == [
        [staged, "append", "flink 2df4", 4, 0, ["audit"], []],
        [second, "overwrite", None, 7, 10, ["main"], []],
        [first, "append", "spark\x1b[2J app-17", 10, 0, [], ["v1"]],
    ]
    assert [(it["parent_id"], it["is_current_ancestor"]) for it in commits[:2]] == [(second, False), (first, True)]
    assert listed(folder, "--ref", "main") == commits[1:]
    assert listed(folder, "--last", 1) == commits[:1]
    text = icegauge("snapshots", folder).stdout
    assert "branch audit, not in main" in text and "tag v1" in text and "\x1b" not in text

    def keep_only_operations(metadata: dict) -> None:
        for snapshot in metadata["snapshots"]:
            snapshot["summary"] = {"operation": snapshot["summary"]["operation"]}

    rewrite(table, keep_only_operations)
    assert listed(folder) == [commit | {"writer": None} for commit in commits]


def test_deletes_count_as_rows_removed_or_as_keys() -> None:
    commits = listed(PROJECT / "tests/fixtures/deletes_avro")
    assert any(commit["rows_removed"] for commit in commits)
    assert any(commit["equality_deletes"] for commit in commits)
