"""Jobs as they run, in a browser."""

import json
import re
import threading
from itertools import count

import pytest
import sales
from dashboard_shop import ADMIN, READER, dashboard_of, follow, open_shop, sign_in
from playwright.sync_api import expect
from processes import until

shop = pytest.fixture(open_shop, name="shop")
PATIENCE = 60_000


def start(shop, *options):
    """A cluster of one worker over the sales' tables, and its dashboard."""
    sales.write_tables(shop.folder)
    cluster = shop.cluster()
    cluster.options += options
    coordinator = cluster.start(1, "--http", f"{cluster.host}:0")
    return cluster, shop.browse(dashboard_of(coordinator))


def refreshed(page):
    """Waits for two answers, so that the first has been shown."""
    for _ in range(2):
        with page.expect_response(page.url):
            pass


def test_a_click_and_the_focus_outlast_a_refresh(shop):
    cluster, page = start(shop)
    cluster.store.hold()
    job = cluster.detach(sales.ORDERS)
    follow(page, "Jobs")
    link = page.locator(f"[data-key='{job}'] a")
    link.focus()
    cluster.detach("s3://lake/hr/people")
    expect(page.locator("tbody tr")).to_have_count(2, timeout=PATIENCE)
    expect(link).to_be_focused()
    page.keyboard.press("Shift+Tab")
    refreshed(page)
    expect(page.get_by_role("link", name="people")).to_be_focused()

    # A new job would push the link from under the pointer.
    link.hover()
    page.mouse.down()
    cluster.detach("s3://lake/sales/shops")
    refreshed(page)
    page.mouse.up()
    expect(page).to_have_url(re.compile(f"/jobs/{job}$"))


def test_a_running_jobs_page_follows_it_to_its_report_or_its_end(shop):
    cluster, page = start(shop)
    rules = shop.lake.file([{"check": "not_null", "column": "note"}])
    cluster.store.hold()
    job = cluster.detach(sales.ORDERS, "--rules", rules)
    assert page.goto(f"/jobs/{job}").status == 200
    expect(page.locator("#job .badge")).to_have_text("Running", timeout=PATIENCE)
    expect(page.locator("main")).not_to_contain_text(re.compile("no row|Passed|Failed"))
    cluster.store.hold(lambda path: path.endswith("-12.parquet"))
    expect(page.locator("#so-far")).to_contain_text("not_null(note)", timeout=PATIENCE)
    cluster.store.release()
    expect(page.locator("#verdict .badge")).to_have_text("Failed", timeout=PATIENCE)
    expect(page.locator("main")).to_contain_text("1,200 rows")

    cluster.store.hold()
    job = cluster.detach("s3://lake/hr/people")
    page.goto(f"/jobs/{job}")
    cluster.run("jobs", "cancel", job)
    expect(page.locator("#job .badge")).to_have_text("Cancelled", timeout=PATIENCE)


def test_progress_moves_with_the_reads_of_key_checks(shop):
    cluster, page = start(shop)
    # The numbers repeat, and so does the text, whose rows are read once more to be sure.
    rules = shop.lake.file([{"check": "unique", "column": "shop"}, {"check": "unique", "column": "note"}])
    scan = (sales.ORDERS, "--rules", rules, "--no-cache")
    reads = []
    cluster.store.on_read = reads.append
    cluster.run("scan", *scan, status=1)

    permits = threading.Semaphore(0)
    waiting = []

    def gate(path):
        waiting.append(path)
        permits.acquire(timeout=120)

    cluster.store.on_read = gate
    page.goto(f"/jobs/{cluster.detach(*scan)}")
    fifth, shown = len(reads) // 5, []
    try:
        for step in range(1, 5):
            permits.release(fifth)
            until(lambda step=step: len(waiting) > step * fifth)
            refreshed(page)
            shown.append(float(page.get_by_role("progressbar").get_attribute("aria-valuenow")))
    finally:
        permits.release(10 * len(reads))
    # Matching the keys is yet to come, and so are the passes that find their pages fetched already.
    assert all(4 * step < percent < 20 * step + 20 for step, percent in zip(count(1), shown, strict=False)), shown
    assert shown == sorted(set(shown))
    assert all(later - earlier > 5 for earlier, later in zip(shown, shown[1:], strict=False)), shown
    expect(page.locator("#verdict")).to_be_visible(timeout=PATIENCE)


def test_a_job_that_is_no_scan_is_marked_and_has_its_own_page(shop):
    cluster, page = start(shop)
    growing = "s3://lake/sales/growing"
    cluster.run("scan", "s3://lake/hr/people")
    cluster.run("sql", growing, "select count(*) from t")
    cluster.run("scan", growing, "--rules", shop.lake.file([{"check": "unique", "column": "id"}]), "--dry-run")
    cluster.run("diff", sales.ORDERS, growing, "--rows", status=1)
    cluster.run("snapshots", growing)
    cluster.run("anomalies", growing)
    rows = follow(page, "Jobs").locator("tbody tr")
    expect(rows.locator(".tag")).to_have_text(["anomalies", "commits", "comparison", "dry run", "query"])
    expect(rows.locator(".badge")).to_have_text(["Done", "Done", "Failed", "Done", "Done", "Passed"])
    kinds = [job["kind"] for job in json.loads(cluster.run("jobs", "list", "--format=json"))]
    assert kinds == ["anomalies", "commits", "comparison", "dry_run", "query", "scan"]
    links = [link.get_attribute("href") for link in rows.get_by_role("link").all()]
    for link, words in zip(links[1:5], ["append", "50", "dry run: no row was read", "jobs watch"], strict=True):
        page.goto(link)
        expect(page.locator("main")).to_contain_text(words)
        assert page.get_by_role("link", name="All runs").count() == 0
    page.goto("/")
    expect(page.locator("#tables tbody .name a")).to_have_text(["people"])


def test_a_reader_has_no_tab_that_only_refuses_and_an_ended_session_leads_back(shop):
    _, page = start(shop, *shop.tokens("*"), "--insecure")
    for token, tabs in (ADMIN, ["Tables", "Jobs", "Workers"]), (READER, ["Tables", "Jobs"]):
        sign_in(page, token)
        expect(page.locator("nav a")).to_have_text(tabs)
        assert {page.goto(tab.get_attribute("href")).status for tab in page.locator("nav a").all()} == {200}
    page.context.clear_cookies()
    page.get_by_label("An API token").fill(READER)
    page.keyboard.press("Enter")
    expect(page.locator("h1")).to_have_text("Jobs")
