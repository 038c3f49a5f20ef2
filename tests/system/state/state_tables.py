"""A table that PyIceberg writes, and scans of it that are checked against fresh ones."""

import json
import os
import subprocess
import uuid
from pathlib import Path

import pyarrow as pa
from pyiceberg.catalog.sql import SqlCatalog
from pyiceberg.io.pyarrow import _dataframe_to_data_files

SCHEMA = pa.schema([("id", pa.int64()), ("day", pa.string()), ("email", pa.string()), ("amount", pa.float64())])
ENVIRONMENT = {**os.environ, "AWS_EC2_METADATA_DISABLED": "true"}


def rows(ids, day="mon", **columns):
    ids = list(ids)
    usual = {
        "id": ids,
        "day": [day] * len(ids),
        "email": [f"user{n % 50}@example.com" for n in ids],
        "amount": [n % 97 / 4 for n in ids],
    }
    return pa.table(usual | columns, schema=SCHEMA)


def command(table, *args):
    return [os.environ["ICEGAUGE_BIN"], "scan", str(table), "--format", "json", *map(str, args)]


def run(table, *args):
    return subprocess.run(command(table, *args), capture_output=True, encoding="utf-8", env=ENVIRONMENT, check=False)


def scan(table, *args):
    done = run(table, *args)
    assert done.returncode in (0, 1), done.stderr
    return json.loads(done.stdout)


def assert_same(got, want):
    """No figure may depend on how the work was shared or reused, not even an estimate."""
    names = ["table", "status", "score", "dimensions", "rows", "rules", "partitions", "warnings", "columns"]
    assert {name: got.get(name) for name in names} == {name: want.get(name) for name in names}
    files = [report["work"]["files_read"] + report["work"]["files_reused"] for report in (got, want)]
    assert files[0] == files[1]


class Lake:
    def __init__(self, folder):
        self.folder, self.state = folder, folder / "state"
        self.catalog = SqlCatalog("test", uri=f"sqlite:///{folder}/catalog.db", warehouse=str(folder))
        self.catalog.create_namespace("db")
        self.table = self.create("t")

    def create(self, name):
        return self.catalog.create_table(f"db.{name}", SCHEMA, location=str(self.folder / name))

    def partition_by_day(self):
        with self.table.update_spec() as spec:
            spec.add_identity("day")

    def append(self, data, **options):
        self.table.append(data, **options)
        return self.table.snapshots()[-1].snapshot_id

    def rewrite(self, condition, data):
        """Replaces the files that match with one commit, as a copy-on-write MERGE does."""
        with self.table.transaction() as transaction, transaction.update_snapshot().overwrite() as overwrite:
            for task in self.table.scan(condition).plan_files():
                overwrite.delete_data_file(task.file)
            for file in _dataframe_to_data_files(self.table.metadata, data, self.table.io, uuid.uuid4()):
                overwrite.append_data_file(file)
        return self.table.snapshots()[-1].snapshot_id

    def compact(self, condition):
        """PyIceberg has no compaction, so this overwrites the files with their rows and relabels the commit."""
        self.rewrite(condition, self.table.scan(condition).to_arrow())
        path = Path(self.table.metadata_location)
        metadata = json.loads(path.read_text())
        metadata["snapshots"][-1]["summary"]["operation"] = "replace"
        path.write_text(json.dumps(metadata))
        self.table.refresh()

    def rules(self, *rules):
        path = self.folder / "rules.yaml"
        path.write_text(json.dumps({"rules": rules}))
        return "--rules", path

    def run(self, *args):
        return run(self.table.metadata_location, *args)

    def scan(self, *args):
        return scan(self.table.metadata_location, *args)

    def rescan(self, *args):
        """Scans with the state, checks the result against a fresh scan, and gives its `work`."""
        report = self.scan("--state", self.state, *args)
        assert_same(report, self.scan(*args))
        return report["work"]

    def why(self, *args):
        return self.rescan(*args).get("read_because", {})

    def entries(self, kind="*"):
        return sorted(self.state.glob(f"partials/*/*.{kind}.*"))
