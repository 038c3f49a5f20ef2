"""After each step of a random history that Iceberg's Java library wrote, a scan with state equals a fresh one."""

import json
import os
import subprocess
from pathlib import Path

import pytest
from state_tables import assert_same, scan

TOOLS = Path(os.environ.get("ICEGAUGE_TOOLS", Path.home() / ".cache/icegauge/tools"))
FIRST = int(os.environ.get("ICEGAUGE_FIRST_SEED", "1"))
SEEDS = range(FIRST, FIRST + int(os.environ.get("ICEGAUGE_HISTORIES", "4")))


@pytest.fixture(scope="module")
def histories(tmp_path_factory):
    folder = tmp_path_factory.mktemp("histories")
    subprocess.run([TOOLS / "reference/run", "histories", folder, str(FIRST), str(len(SEEDS))], check=True)
    return folder


def versions(table):
    return sorted(table.glob("metadata/v*.metadata.json"), key=lambda path: int(path.name[1:].split(".")[0]))


def rules(metadata):
    schema = next(schema for schema in metadata["schemas"] if schema["schema-id"] == metadata["current-schema-id"])
    fields = schema["fields"]
    keys = [field for field in fields if field["type"] in ("int", "long", "string", "date")]
    return [
        *({"check": "not_empty", "column": [field["name"]]} for field in fields),
        *({"check": "unique", "column": [field["name"]]} for field in keys[:1]),
        {"check": "query", "sql": "SELECT count(*) FROM t", "min": 100},
    ]


@pytest.mark.parametrize("seed", SEEDS)
def test_a_rescan_equals_a_fresh_scan(histories, tmp_path, seed):
    rules_file, state, files_reused, refs = tmp_path / "rules.yaml", tmp_path / "state", 0, {}
    for version in versions(histories / str(seed)):
        metadata = json.loads(version.read_text(encoding="utf-8"))
        rules_file.write_text(json.dumps({"rules": rules(metadata)}, ensure_ascii=False), encoding="utf-8")
        moved = [name for name, ref in metadata["refs"].items() if name != "main" and refs.get(name) != ref]
        refs = metadata["refs"]
        for args in [["--rules", rules_file, "--by-partition"], *(["--ref", name] for name in moved)]:
            assert_same(scan(version, "--state", state, *args), scan(version, *args))
        files_reused += scan(version, "--state", state, "--by-partition")["work"]["files_reused"]
    assert files_reused > 0
    assert scan(version, "--state", state, "--rules", rules_file, "--by-partition")["work"]["files_read"] == 0


@pytest.mark.parametrize("seed", SEEDS)
def test_since_the_parent_gives_what_a_commit_brought(histories, seed):
    version = versions(histories / str(seed))[-1]
    snapshots = json.loads(version.read_text(encoding="utf-8"))["snapshots"]
    children = [snapshot for snapshot in snapshots if "parent-snapshot-id" in snapshot]
    assert children
    for snapshot in children:
        summary = snapshot["summary"]
        args = ["--snapshot", snapshot["snapshot-id"], "--since", snapshot["parent-snapshot-id"], "--no-profile"]
        added = int(summary.get("added-records", 0))
        if summary["operation"] == "overwrite" and added and "deleted-data-files" in summary:
            # These histories copy a file only to delete rows from it.
            assert scan(version, *args)["rows"] == 0
        elif summary["operation"] == "overwrite":
            # An upsert may delete some of its own rows by position.
            assert added - int(summary.get("added-position-deletes", 0)) <= scan(version, *args)["rows"] <= added
        else:
            assert scan(version, *args)["rows"] == (added if summary["operation"] == "append" else 0)
