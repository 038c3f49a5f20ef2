"""A catalog that icegauge writes to, and that PyIceberg reads as the judge."""

import json
import os
import socket
import subprocess
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path

import fastavro
import pyarrow as pa
import pyarrow.parquet as pq
from lake import Icegauge, sqlite_catalog
from pyiceberg.manifest import DataFile
from pyiceberg.table import Table

UNIQUE = {"check": "unique", "column": "id", "name": "one id"}
POSITIVE = {"check": "range", "column": "amount", "min": 0, "name": "positive"}
ORDERS = "(id bigint, amount bigint)"


class Lake(Icegauge):
    """Its only catalog, `lake`, is an SQLite file. So `db.t` in a statement is `lake.db.t` on the command line."""

    def __init__(self, home: Path) -> None:
        super().__init__(home)
        self.warehouse = home / "warehouse"
        self.catalog = sqlite_catalog(self.warehouse)
        self.settings = {"uri": f"sqlite:///{self.warehouse}/catalog.db", "warehouse": f"file://{self.warehouse}"}
        self.configure(lake=self.settings)

    def json(self, *arguments: object, status: int = 0):
        return json.loads(self.run(*arguments, "--format", "json", status=status).stdout)

    def exec(self, sql: str, *options: object, status: int = 0):
        return self.json("exec", sql, *options, status=status)

    def load(self, *arguments: object, status: int = 0) -> dict:
        return self.json("load", "lake.db.t", *arguments, status=status)

    def publish(self, *options: object, status: int = 0) -> dict:
        return self.json("publish", "lake.db.t", "--ref", "audit", *options, status=status)

    def start(self, *arguments: object) -> subprocess.Popen:
        command, pipe = [os.environ["ICEGAUGE_BIN"], *map(str, arguments), "--format", "json"], subprocess.PIPE
        return subprocess.Popen(command, cwd=self.home, env=self.env, stdout=pipe, stderr=pipe, text=True)

    def create(self, definition: str = ORDERS, version: int = 2) -> None:
        self.exec(f"CREATE TABLE db.t {definition} TBLPROPERTIES ('format-version'='{version}')")

    def table(self, name: str = "t") -> Table:
        return self.catalog.load_table(f"db.{name}")

    def parquet(self, name: str, rows: dict | pa.Table, **options: object) -> Path:
        file = self.home / f"{name}.parquet"
        pq.write_table(pa.table(rows), file, **options)
        return file

    def orders(self, *numbers: int, bad: Iterable[int] = ()) -> Path:
        """A file of rows with these ids. The bad ones break `POSITIVE`."""
        return self.parquet(f"orders-{len(list(self.home.glob('*.parquet')))}", orders(*numbers, bad=bad))

    def rules(self, *listed: dict, **more: object) -> list:
        file = self.home / f"rules-{len(list(self.home.glob('rules-*')))}.yaml"
        file.write_text(json.dumps({"rules": listed, **more}))
        return ["--rules", file]

    @contextmanager
    def unchanged(self) -> Iterator[None]:
        """No table may change meanwhile, and no file may be left behind."""

        def state() -> tuple:
            names = [name for space in self.catalog.list_namespaces() for name in self.catalog.list_tables(space)]
            return files_below(self.warehouse), {
                name: self.catalog.load_table(name).metadata_location for name in names
            }

        before = state()
        yield
        assert state() == before

    def refuses(self, *arguments: object) -> str:
        with self.unchanged():
            return self.error(*arguments)


@contextmanager
def lake_in(home: Path) -> Iterator[Lake]:
    lake = Lake(home)
    # Should a setting be lost, the request ends at a port of ours that takes no connection.
    with socket.socket() as dead_end:
        dead_end.bind(("127.0.0.1", 0))
        lake.env |= {"ALL_PROXY": f"http://127.0.0.1:{dead_end.getsockname()[1]}", "NO_PROXY": "127.0.0.1"}
        yield lake
    lake.catalog.close()


def orders(*numbers: int, bad: Iterable[int] = ()) -> pa.Table:
    bad = list(bad)
    columns = {"id": [*numbers, *bad], "amount": [1] * len(numbers) + [-1] * len(bad)}
    return pa.table(columns, pa.schema({"id": pa.int64(), "amount": pa.int64()}))


def told(process: subprocess.Popen, *statuses: int) -> dict:
    output, errors = process.communicate(timeout=300)
    assert process.returncode in (statuses or (0,)), errors + output
    return json.loads(output)


def rows(table: Table, ref: str = "main") -> list[dict]:
    """By their ids."""
    scan = table.scan() if ref == "main" else table.scan().use_ref(ref)
    return sorted(scan.to_arrow().to_pylist(), key=lambda row: row["id"])


def ids(table: Table, ref: str = "main") -> list[int]:
    return [row["id"] for row in rows(table, ref)]


def data_files(table: Table) -> list[DataFile]:
    return [task.file for task in table.scan().plan_files()]


def local(location: str) -> Path:
    return Path(location.removeprefix("file:").removeprefix("//"))


def files_below(folder: Path) -> set[Path]:
    return {file for file in folder.rglob("*") if file.is_file()}


def records(location: str) -> list[dict]:
    with local(location).open("rb") as file:
        return list(fastavro.reader(file))


def delete_files(table: Table) -> list[dict]:
    """Those that are live, as their manifests have them."""
    manifests = [it["manifest_path"] for it in records(table.current_snapshot().manifest_list) if it["content"]]
    return [entry["data_file"] for path in manifests for entry in records(path) if entry["status"] != 2]
