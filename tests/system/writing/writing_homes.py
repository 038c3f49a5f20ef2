"""Where a table can be kept, and a proxy before it that loses the answers to commits."""

import json
import re
import threading
from collections.abc import Callable, Iterator
from contextlib import closing, contextmanager
from dataclasses import dataclass, field
from http.client import HTTPConnection
from pathlib import Path
from urllib.parse import quote
from uuid import uuid4

import servers
from pyiceberg.catalog import Catalog
from pyiceberg.catalog.rest import RestCatalog
from pyiceberg.table import StaticTable, Table
from stand_ins import Reply, Request, Store, name_of
from writing_lake import ORDERS, Lake


class AtomicStore(Store):
    """Of two requests that create a key, only one succeeds."""

    def __init__(self, copies: Path) -> None:
        super().__init__()
        self.copies, self.lock = copies, threading.RLock()

    def oss_settings(self) -> dict[str, str]:
        """It is the proxy, so the endpoint's name is never looked up."""
        keys = {"oss.access-key-id": "own", "oss.access-key-secret": "hunter2"}
        return keys | {"oss.endpoint": "http://oss.test", "s3.proxy-uri": self.url}

    def write(self, name: str, request: Request) -> Reply:
        with self.lock:
            if name in self.objects and request.headers.get("x-goog-if-generation-match") == "0":
                return Reply(412)
            return super().write(name, request)

    def table(self, folder: str) -> Table:
        """PyIceberg's view of the latest version in a folder, through copies of its files."""
        self.copies.mkdir(exist_ok=True)
        prefix = name_of(folder)
        own = {name.removeprefix(prefix): body for name, body in list(self.objects.items()) if name.startswith(prefix)}
        for file in self.copies.iterdir():
            file.unlink()
        for name, body in own.items():
            (self.copies / quote(folder + name, safe="")).write_bytes(body)
        properties = {"py-io-impl": "stand_ins.FlatIO", "files": str(self.copies)}
        return StaticTable.from_metadata(folder + latest(list(own)), properties)


def latest(names: list[str]) -> str:
    versions = {int(found[1]): name for name in names if (found := re.search(r"/v?(\d+)[^/]*\.metadata\.json$", name))}
    return versions[max(versions)]


def folder_table(folder: Path) -> Table:
    return StaticTable.from_metadata(latest([str(file) for file in folder.glob("metadata/*")]))


class Doorway:
    """Stands before a catalog or a store. Each commit goes to the next of `faults`, or else straight through."""

    def __init__(self, proxy: servers.Proxy, upstream: int) -> None:
        self.url, self.upstream = proxy.endpoint, upstream
        # Each is given a function that delivers the commit, and gives the answer that the writer gets.
        self.faults: list[Callable[[Callable[[], bytes]], bytes]] = []
        self.commits: list[servers.Request] = []
        self.is_away = False
        self.lock = threading.Lock()
        proxy.intercept = self.intercept

    def intercept(self, request: servers.Request) -> bytes | None:
        if self.is_away:
            return response(404)
        is_commit = (
            (request.method == "POST" and "/tables/" in request.target and not request.target.endswith("/metrics"))
            or (request.method == "PUT" and request.target.endswith(".metadata.json"))
            or request.headers.get("x-amz-target") == "AWSGlue.UpdateTable"
        )
        if not is_commit:
            return None
        self.commits.append(request)
        fault = self.faults.pop(0) if self.faults else lambda deliver: deliver()
        return fault(lambda: self.deliver(request))

    def deliver(self, request: servers.Request) -> bytes:
        body = request.raw.partition(b"\r\n\r\n")[2]
        with self.lock:
            if "x-amz-target" in request.headers and self.is_stale(request, json.loads(body)):
                return response(400, b'{"__type": "ConcurrentModificationException"}')
            return response(*self.send(request, request.headers, body))

    def is_stale(self, request: servers.Request, update: dict) -> bool:
        """Glue compares the entry's version, and moto does not."""
        asked = json.dumps({"DatabaseName": update["DatabaseName"], "Name": update["TableInput"]["Name"]}).encode()
        headers = request.headers | {"x-amz-target": "AWSGlue.GetTable", "content-length": str(len(asked))}
        return json.loads(self.send(request, headers, asked)[1])["Table"]["VersionId"] != update["VersionId"]

    def send(self, request: servers.Request, headers: dict[str, str], body: bytes) -> tuple[int, bytes]:
        with closing(HTTPConnection("127.0.0.1", self.upstream)) as connection:
            connection.request(request.method, request.target, body, headers)
            answer = connection.getresponse()
            return answer.status, answer.read()


def response(status: int, body: bytes = b"") -> bytes:
    return f'HTTP/1.1 {status} -\r\nETag: "1"\r\nContent-Length: {len(body)}\r\n\r\n'.encode() + body


def made_but_503(deliver: Callable[[], bytes]) -> bytes:
    deliver()
    return response(503)


def made_but_dropped(deliver: Callable[[], bytes]) -> bytes:
    deliver()
    raise ConnectionError


def only_503(_: Callable[[], bytes]) -> bytes:
    return response(503)


def after(rival: Callable[[], object]) -> Callable:
    """Another writer gets in just before the commit."""

    def fault(deliver: Callable[[], bytes]) -> bytes:
        rival()
        return deliver()

    return fault


@contextmanager
def doorway(upstream: int) -> Iterator[Doorway]:
    with servers.proxy(upstream) as proxy:
        yield Doorway(proxy, upstream)


@dataclass
class Home:
    """A namespace or a folder. Its tables' names are icegauge's, and `table` gives PyIceberg's view of one."""

    lake: Lake
    prefix: str
    table: Callable[[str], Table]
    door: Doorway | None = None
    catalog: Catalog | None = field(default=None, repr=False)

    def name(self, table: str = "t") -> str:
        return self.prefix + table

    def in_sql(self, table: str = "t") -> str:
        return self.name(table) if self.catalog else f"'{self.name(table)}'"

    def create(self, version: int = 2) -> None:
        self.lake.exec(f"CREATE TABLE {self.in_sql()} {ORDERS} TBLPROPERTIES ('format-version'='{version}')")


def catalog_home(lake: Lake, catalog: Catalog, settings: dict, door: Doorway | None = None) -> Home:
    """Its namespace is not there until icegauge makes it."""
    space = f"db_{uuid4().hex[:8]}"
    lake.configure(lake=settings)
    return Home(lake, f"lake.{space}.", lambda name: catalog.load_table(f"{space}.{name}"), door, catalog)


@contextmanager
def rest_home(lake: Lake, port: int) -> Iterator[Home]:
    """Only icegauge goes through the doorway."""
    with doorway(port) as door:
        catalog = RestCatalog("lake", uri=f"http://127.0.0.1:{port}", auth={"type": "noop"})
        yield catalog_home(lake, catalog, {"uri": door.url}, door)


@contextmanager
def s3_home(lake: Lake, store: AtomicStore) -> Iterator[Home]:
    with doorway(store.server_port) as door:
        # The store checks signatures against the address that they were made for.
        store.url = door.url
        lake.configure(storage=store.settings())
        yield Home(lake, "s3://lake/db/", lambda name: store.table(f"s3://lake/db/{name}"), door)
