"""A small lake with a project and a state, and the steps that a visitor of its dashboard takes."""

import json
import os
from contextlib import ExitStack

import pyarrow as pa
import sales
import servers
from playwright.sync_api import expect
from processes import cluster_in
from rules_lake import Lake, icegauge

UNIQUE, NOT_NULL = {"check": "unique", "column": "v"}, {"check": "not_null", "column": "v"}
ONCE, TWICE = pa.table({"v": [1, 2]}), pa.table({"v": [3, 3]})
ADMIN, READER, WORKER = (f"the-secret-of-the-{role}" for role in ("admin", "reader", "worker"))


class Shop:
    """A lake with a project, whose tables are all in the product `sales` of the domain `commerce`."""

    def __init__(self, folder, browse, stack):
        self.folder, self.browse, self.stack = folder, browse, stack
        (folder / "lake").mkdir()
        self.lake = Lake(folder / "lake")
        self.state, self.file = folder / "state", folder / "lake/project.yaml"

    def project(self, rules, *tables):
        self.lake.file(rules)
        names = [table if isinstance(table, str) else table["name"] for table in tables]
        product = {"name": "sales", "domain": "commerce", "tables": names}
        self.file.write_text(json.dumps({"defaults": {"rules": "rules.yaml"}, "tables": tables, "products": [product]}))

    def run(self, status, *options):
        done = icegauge("project", self.file, "--state", self.state, *options)
        assert done.returncode == status, done.stderr

    def scan(self, status, table, *options):
        done = icegauge("scan", table, "--state", self.state, *options)
        assert done.returncode == status, done.stderr
        return done.stdout

    def tokens(self, *tables):
        reader = {"name": "reader", "role": "read", "token": READER, "tables": list(map(str, tables))}
        others = [
            {"name": role, "role": role, "token": token} for role, token in [("admin", ADMIN), ("worker", WORKER)]
        ]
        (self.folder / "tokens.json").write_text(json.dumps([reader, *others]))
        return "--tokens", self.folder / "tokens.json"

    def dashboard(self, *options, project=True):
        (port,) = servers.free_ports(1)
        options += ("--state", self.state, "--listen", f"127.0.0.1:{port}", *(["--project", self.file] * project))
        self.stack.enter_context(
            servers.running([os.environ["ICEGAUGE_BIN"], "dashboard", *options], self.folder, port)
        )
        return self.browse(f"http://127.0.0.1:{port}")

    def cluster(self):
        return self.stack.enter_context(cluster_in(self.folder, sales.Lake(self.folder, self.folder, {}, {}, [])))


def open_shop(tmp_path, browse, chromium):
    """To be made a fixture."""
    with ExitStack() as stack:
        yield Shop(tmp_path, browse, stack)
        # A live page must not outlast its server.
        for context in chromium.contexts:
            context.close()


def sign_in(page, token):
    page.goto("/sign-in")
    page.get_by_label("An API token").fill(token)
    page.get_by_role("button", name="Sign in").click()
    expect(page.get_by_role("button", name="Sign out")).to_be_visible()


def follow(page, *links):
    for link in links:
        page.get_by_role("link", name=link, exact=True).click()
    return page.locator("main")


def dashboard_of(coordinator):
    return coordinator.logs("the dashboard is listening").events("the dashboard is listening")[0]["address"]


def listed(page):
    """The links of the tables on the overview."""
    return page.locator("#tables tbody .name a")
