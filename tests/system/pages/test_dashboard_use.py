"""Finding what is wrong from the overview, and reading a table's page."""

import datetime
import gzip
import json
import re
import shutil

import pyarrow as pa
import pytest
from dashboard_shop import ADMIN, NOT_NULL, ONCE, READER, TWICE, UNIQUE, follow, listed, open_shop, sign_in
from playwright.sync_api import expect

shop = pytest.fixture(open_shop, name="shop")
PATIENCE = 60_000
PHONE = {"width": 375, "height": 700}


def fits(page):
    page.set_viewport_size(PHONE)
    return page.evaluate("document.documentElement.scrollWidth") <= PHONE["width"]


def test_a_card_leads_to_its_tables_worst_first_with_what_fails(shop):
    for name, rows in ("fine", ONCE), ("twice", TWICE), ("staff", ONCE), ("apart", TWICE):
        shop.lake.write(name, rows)
    shop.project([UNIQUE], "fine", "twice", "staff", "apart")
    products = [
        {"name": "R&D / 50% + more", "domain": "..", "tables": ["fine", "twice"]},
        {"name": "people", "domain": "..", "tables": ["staff"]},
    ]
    shop.file.write_text(json.dumps(json.loads(shop.file.read_text()) | {"products": products}))
    shop.run(1)
    page = shop.dashboard()
    page.locator("#products article").first.click(position={"x": 150, "y": 80})
    expect(page.locator("h1")).to_have_text("R&D / 50% + more")
    expect(listed(page)).to_have_text(["twice", "fine"])
    expect(page.locator("#tables .problems")).to_have_text("error unique(v)")
    expect(page.locator("#score")).to_have_text("50.00")
    page.get_by_role("searchbox").fill("unique")
    expect(listed(page)).to_have_text(["twice"])

    page.goto("/")
    for key in "Tab", "Tab", "Enter":
        page.keyboard.press(key)
    expect(page.locator("h1")).to_have_text("..")
    expect(listed(page)).to_have_text(["twice", "fine", "staff"])
    expect(page.locator("#products h3")).to_have_text(["R&D / 50% + more", "people"])
    assert fits(page)


def test_errors_come_before_warnings_and_every_rule_can_be_found(shop):
    shop.lake.write("t", TWICE), shop.lake.write("other", ONCE)
    severities = {"w1": "warn", "e1": "error", "w2": "warn", "e2": "error", "w3": "warn", "w-last": "warn"}
    shop.project([UNIQUE | {"name": name, "severity": severity} for name, severity in severities.items()], "t", "other")
    shop.run(1)
    page = shop.dashboard()
    shown = page.locator(".problems li:visible")
    expect(shown).to_have_text(["error e1", "error e2", "warning w1"])
    page.get_by_role("searchbox").fill("W-LAST")
    expect(listed(page)).to_have_text(["t"])
    expect(shown).to_have_text(["error e1", "error e2", "warning w1", "warning w-last"])
    page.reload()
    expect(page.get_by_role("searchbox")).to_have_value("W-LAST")
    page.get_by_text("and 2 warnings").press("Enter")
    expect(shown).to_have_count(6)
    follow(page, "t")
    expect(page.locator("#runs .problems li:visible")).to_have_text(["error e1", "error e2", "warning w1"])


def test_the_overview_refreshes_and_leaves_the_visitor_where_they_were(shop):
    first, _ = shop.lake.write("ta", ONCE), shop.lake.write("tb", TWICE)
    shop.lake.write("other", ONCE)
    shop.project([UNIQUE | {"name": f"rule {number}"} for number in range(12)], "ta", "tb", "other")
    shop.run(1)
    page = shop.dashboard()
    page.get_by_role("searchbox").press_sequentially("failed")
    expect(listed(page)).to_have_text(["tb"])
    page.locator("summary").click()
    first.overwrite(TWICE)
    shop.run(1)
    expect(listed(page)).to_have_text(["ta", "tb"], timeout=PATIENCE)
    expect(page.get_by_role("searchbox")).to_have_value("failed")
    expect(page.locator("[data-name=tb] details[open] summary")).to_be_focused()


def multiply(shop, count):
    """Makes a project of many tables, whose runs are copies of those of `good`, and for every hundredth of `bad`."""
    lists = {}
    for file in shop.state.glob("series/*/main/*"):
        text = gzip.decompress(file.read_bytes()).decode()
        lists["bad" if '"bad"' in text else "good"] = text
    days = {day.name for day in shop.state.glob("history/*/*")}
    shutil.rmtree(shop.state)
    names = [f"t{number:04}" for number in range(count)]
    for number, name in enumerate(names):
        model = "bad" if number % 100 == 99 else "good"
        for day in days:
            (shop.state / f"history/{number:032x}/{day}").mkdir(parents=True)
        (shop.state / f"series/{number:032x}/main").mkdir(parents=True)
        text = re.sub(rf"\b{model}\b", name, lists[model])
        (shop.state / f"series/{number:032x}/main/0.json.gz").write_bytes(gzip.compress(text.encode()))
    products = [{"name": f"p{at}", "domain": "all", "tables": names[at : at + 10]} for at in range(0, count, 10)]
    shop.file.write_text(json.dumps({"defaults": {"rules": "rules.yaml"}, "tables": names, "products": products}))


def test_a_thousand_tables_make_a_small_page_that_searches_and_sorts_them_all(shop):
    shop.lake.write("good", ONCE), shop.lake.write("bad", TWICE)
    shop.project([UNIQUE], "good", "bad")
    shop.run(1), shop.run(1)
    multiply(shop, 1000)
    page = shop.dashboard()
    expect(page.locator(".facts")).to_contain_text(re.compile(r"1,000 tables\s*10 failing"))
    expect(listed(page)).to_have_count(50)
    expect(page.locator("#products article")).to_have_count(8)
    assert len(page.content()) < 200_000 and listed(page).first.inner_text() == "t0099"
    for direction in "ascending", "descending":
        page.get_by_role("link", name=re.compile(r"^Table\b")).press("Enter")
        expect(page.locator("th[aria-sort]", has_text="Table")).to_have_attribute("aria-sort", direction)
    expect(listed(page).first).to_have_text("t0999")
    page.get_by_role("searchbox").fill("t0001")
    expect(listed(page)).to_have_text(["t0001"])
    page.get_by_role("searchbox").fill("")
    for count in 250, 1000:
        page.get_by_role("link", name="Show more tables").click()
        expect(listed(page)).to_have_count(count, timeout=PATIENCE)
    follow(page, "Show more products")
    expect(page.locator("#products article")).to_have_count(40, timeout=PATIENCE)


def test_signing_in_leads_to_the_page_that_was_asked_for_and_never_to_another_site(shop):
    shop.lake.write("t", TWICE)
    shop.project([UNIQUE], "t")
    shop.run(1)
    page = shop.dashboard(*shop.tokens(shop.folder / "lake"))
    home = page.url
    sign_in(page, ADMIN)
    expect(follow(page, "t", "Latest report").locator("#verdict")).to_be_visible()
    for link in page.url + "#rules", home + "?product=sales&search=unique":
        page.get_by_role("button", name="Sign out").click()
        expect(page.get_by_label("An API token")).to_be_visible()
        page.goto(link)
        for token in "not-the-token-of-anybody", READER:
            page.get_by_label("An API token").fill(token)
            with page.expect_navigation():
                page.keyboard.press("Enter")
        expect(page.get_by_role("button", name="Sign out")).to_be_visible()
        assert page.url == link
    for elsewhere in "https://other.invalid/", "//other.invalid", "/\\other.invalid", "/\t/other.invalid":
        answer = page.request.post("/sign-in", form={"token": READER, "next": elsewhere}, max_redirects=0)
        assert (answer.status, answer.headers["location"]) == (303, "/")


def test_a_table_has_its_commits_and_each_columns_series_with_only_the_state(shop):
    table = shop.lake.write("t", pa.table({"v": [1, 2], "secret": [700, 800]}))
    shop.project([NOT_NULL], "t")
    shop.run(0)
    table.append(pa.table({"v": [6], "secret": [900]}))
    table.append(pa.table({"v": pa.array([None], pa.int64()), "secret": [1000]}))
    table.update_schema().rename_column("secret", "pay").commit()
    shop.run(1)
    (shop.folder / "lake/t").rename(shop.folder / "away")
    page = shop.dashboard()
    follow(page, "t")
    commits = page.locator("#commits tbody tr")
    expect(commits).to_contain_text([str(snapshot.snapshot_id) for snapshot in reversed(table.snapshots())])
    expect(commits.locator("[data-label=Added]")).to_have_text(["1", "1", "2"])
    expect(commits.locator(".badge")).to_have_text(["Failed", "Passed"])
    expect(page.locator("#columns tbody tr").first.locator(".figure")).to_have_text(["25.0%", "3", "3"])
    assert fits(page)

    def series(title):
        points = page.locator(".trend", has=page.get_by_role("heading", name=title, exact=True)).locator("title")
        return [text.rsplit(": ")[-1] for text in points.all_text_contents()]

    expect(follow(page, "v").locator("h1")).to_have_text("v")
    assert (series("Nulls"), series("Mean"), series("Maximum")) == (["0%", "25.0%"], ["1.5", "3"], ["2", "6"])
    expect(follow(page, "t", "pay").locator("h1")).to_have_text("pay")
    assert series("Mean") == ["750", "850"] and fits(page)

    (shop.folder / "away").rename(shop.folder / "lake/t")
    shop.project([NOT_NULL], {"table": "t", "name": "t", "redact": ["pay"]})
    shop.run(1)
    page.reload()
    assert series("Distinct") == ["2", "4", "4"] and series("Mean") == series("Maximum") == []


def test_a_watched_table_has_its_anomalies_and_series(shop):
    today = datetime.datetime.now(datetime.UTC).date()
    days = [today - datetime.timedelta(days=ago) for ago in range(60, 0, -1) for _ in range(200)]
    notes = [None if day == days[-1] and row % 2 else "fine" for row, day in enumerate(days)]
    shop.lake.write("t", pa.table({"day": days, "note": notes}), partition="day")
    shop.lake.write("quiet", ONCE)
    shop.file.write_text(json.dumps({"tables": ["quiet", "t"]}))
    shop.run(0)
    page = shop.dashboard()
    expect(listed(page)).to_have_text(["t", "quiet"])
    expect(page.locator(".facts")).to_contain_text("1 with anomalies")
    expect(page.locator("[data-name=t] .problems")).to_contain_text(re.compile("anomaly .*note"))
    expect(page.locator("[data-name=t] .problems")).not_to_contain_text("warning anomaly")
    follow(page, "t")
    expect(page.locator("#anomalies")).to_contain_text("Nulls in note were 50%")
    expect(page.locator("#anomalies svg").first).to_be_visible()
    expect(page.locator("#periods")).to_contain_text("note")
    assert fits(page)


def test_a_patterns_tables_appear_as_they_are_found_and_a_failed_listing_is_an_error(shop):
    shop.lake.write("sales/a", ONCE)
    shop.file.write_text(json.dumps({"tables": ["sales/*"], "products": [{"name": "all", "tables": ["sales/*"]}]}))
    shop.state.mkdir()
    page = shop.dashboard()
    expect(page.locator("#tables .badge")).to_have_text(["Not scanned"])
    shop.run(0)
    shop.lake.write("sales/b", ONCE)
    shop.run(0)
    page.goto("/?product=all")
    expect(listed(page)).to_have_text(["a", "b"])
    (shop.folder / "lake/sales").rename(shop.folder / "away")
    shop.run(2)
    page.reload()
    expect(page.locator(".title .badge")).to_have_text("Error")
    expect(page.locator("[data-name='sales/*'] .cause")).to_contain_text("sales")
