"""A headless Chromium, small tables, and scans of them by the real binary."""

import json
import os
import shutil
import subprocess
from collections.abc import Callable, Iterator
from pathlib import Path

import pyarrow as pa
import pytest
from playwright.sync_api import Browser, Page, sync_playwright
from pyiceberg.catalog.sql import SqlCatalog

QUIET = [
    "--disable-gpu",
    "--disable-quic",
    "--no-first-run",
    "--disable-background-networking",
    "--disable-component-update",
    "--disable-sync",
]


@pytest.fixture(scope="module")
def chromium() -> Iterator[Browser]:
    path = shutil.which("chromium")
    assert path, "chromium is not on PATH; run .ci/install/pages.sh"
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=path, args=QUIET)
        yield browser
        browser.close()


@pytest.fixture
def view(chromium: Browser) -> Iterator[Callable[..., Page]]:
    """Opens a file offline. The test fails if the page asks for anything else, logs an error or opens a dialog."""
    faults: list[str] = []

    def open_file(path: Path, *, watch: bool = True, **options: object) -> Page:
        page = chromium.new_page(offline=True, **options)
        if watch:
            page.on("request", lambda request: request.url == path.as_uri() or faults.append(request.url))
            page.on("console", lambda message: faults.append(message.text))
            page.on("pageerror", lambda error: faults.append(error.message))
            page.on("dialog", lambda dialog: (faults.append(dialog.message), dialog.dismiss()))
        page.goto(path.as_uri(), timeout=120_000)
        return page

    yield open_file
    for context in chromium.contexts:
        context.close()
    assert faults == []


@pytest.fixture(scope="module")
def scanned(tmp_path_factory: pytest.TempPathFactory) -> Callable[..., Path]:
    """Writes a table and scans it once. Gives the folder that holds `report.*` in every format.

    In a rule, `$TABLE` stands for the table.
    """
    root = tmp_path_factory.mktemp("pages")
    catalog = SqlCatalog("pages", uri=f"sqlite:///{root}/catalog.db", warehouse=root.as_uri())
    catalog.create_namespace("lake")

    def scan(
        name: str, rows: pa.Table, *more: str, rules: list | None = None, partition: str = "", exit_code: int = 0
    ) -> Path:
        table = catalog.create_table(("lake", name), rows.schema)
        out = tmp_path_factory.mktemp(name)
        options = [f"--output={out}/report.{extension}" for extension in ("html", "json", "md", "xml", "txt")]
        if partition:
            with table.update_spec() as spec:
                spec.add_identity(partition)
            options.append("--by-partition")
        if rows.num_rows:
            table.append(rows)
        if rules:
            (out / "rules.yaml").write_text(json.dumps({"rules": rules}).replace("$TABLE", table.metadata_location))
            options += ["--rules", str(out / "rules.yaml")]
        done = subprocess.run(
            [os.environ["ICEGAUGE_BIN"], "scan", table.metadata_location, *options, *more],
            env={**os.environ, "AWS_EC2_METADATA_DISABLED": "true"},
            capture_output=True,
            text=True,
        )
        assert done.returncode == exit_code, done.stderr
        return out

    return scan


@pytest.fixture(scope="module")
def shipments(scanned: Callable[..., Path]) -> Path:
    """Thirty days of forty rows in 17 columns. Every light parcel is carrier B6's, and day 9 has lost its gates."""
    numbers = range(1200)
    rows = {
        "id": [5000 + n for n in numbers],
        "day": [1 + n // 40 for n in numbers],
        "carrier": ["B6" if n % 10 == 0 else f"C{n % 3}" for n in numbers],
        "weight": [-70 if n % 20 == 0 else -61 if n % 120 == 10 else 1 + n % 700 for n in numbers],
        "tail": ["n/a" if n % 100 == 7 else f"N{n % 90}" for n in numbers],
        "parent": [999 if n % 200 == 3 else 5000 for n in numbers],
        "gate": [None if n == 1 or 320 <= n < 350 else "A" for n in numbers],
        "link": [f"https://tracking.example.com/parcels/europe/north/depot-{min(n % 15, 4)}" for n in numbers],
        "amount": [99_999_999.99 if n == 5 else n / 4 for n in numbers],
        "latitude": [40.7128 + n / 29_999_989 for n in numbers],
        **{name: [n % 7 for n in numbers] for name in ("Größe", "İl", "ΟΔΌΣ", "Łódź", "Счёт", "שָׁלוֹם", "crème")},
    }
    weight = {"check": "range", "column": "weight", "min": -60, "max": 720, "name": "weight is sane"}
    rules = [
        weight | {"description": "Billing goes by weight", "owner": "depot-team"},
        {"check": "pattern", "column": "tail", "regex": "N[0-9]+", "name": "tail has its form"},
        {"check": "lookup", "column": "parent", "table": "$TABLE", "key": "id", "name": "parent exists"},
        {"check": "not_null", "column": "gate", "per": "partition", "threshold": 90, "name": "gate is known"},
        {"check": "metric", "metric": "mean", "column": "latitude", "max": 40, "name": "mean latitude"},
        {"check": "unique", "column": "id", "description": "Joins rely on it", "owner": "platform"},
        *({"check": "not_null", "column": name} for name in list(rows)[7:]),
    ]
    return scanned("shipments", pa.table(rows), "--explain", rules=rules, partition="day", exit_code=1)


def is_expected(message):
    """Chromium's advice on forms, and its note of a page that was refused."""
    return message.text.startswith("[DOM]") or "status of 40" in message.text


@pytest.fixture
def browse(chromium):
    """The test fails if a page asks any other server for anything, throws, breaks its policy or opens a dialog."""
    faults = []

    def visit(url):
        page = chromium.new_page(base_url=url, ignore_https_errors=True)
        page.set_default_timeout(60_000)
        page.on("request", lambda request: request.url.startswith(url + "/") or faults.append(request.url))
        page.on("console", lambda message: is_expected(message) or faults.append(message.text))
        page.on("pageerror", lambda error: faults.append(error.message))
        page.on("dialog", lambda dialog: (faults.append(dialog.message), dialog.dismiss()))
        page.goto("/")
        return page

    yield visit
    for context in chromium.contexts:
        context.close()
    assert faults == []
