"""The dashboard says how each table stands, whatever else has been scanned, and whoever looks."""

import gzip
import json
import re
import shutil

import pyarrow as pa
import pytest
import servers
from dashboard_shop import ADMIN, NOT_NULL, ONCE, READER, TWICE, UNIQUE, dashboard_of, follow, open_shop, sign_in
from playwright.sync_api import expect

shop = pytest.fixture(open_shop, name="shop")


def verdicts(page):
    """Each domain, product and table on the overview, with its badge and its score."""
    page.goto("/")
    read = "it => ['h3, .name', '.badge', 'b'].map(part => it.querySelector(part).innerText.split('\\n')[0].trim())"
    return [tuple(line) for line in page.locator("article, #tables tbody tr").evaluate_all(f"all => all.map({read})")]


def all_are(badge, score, *tables):
    return [(name, badge, score) for name in ("commerce", "sales", *tables)]


@pytest.mark.parametrize("scanner", ["project", "server"])
@pytest.mark.parametrize("fault", ["data", "rules"])
def test_an_error_shows_with_its_cause(shop, fault, scanner):
    shop.lake.write("t", ONCE)
    shop.project([UNIQUE], "t")
    shop.run(0)
    (file,) = shop.folder.glob("lake/t/data/*.parquet")
    rules = shop.folder / "lake/rules.yaml"
    cause = file.name if fault == "data" else "rules.yaml"
    file.unlink() if fault == "data" else rules.write_text("rules: [")
    if scanner == "project":
        shop.run(2)
    else:
        cluster = shop.cluster()
        cluster.start(1)
        assert cause in cluster.run("scan", shop.folder / "lake/t", "--rules", rules, status=2)
    page = shop.dashboard()
    assert verdicts(page) == all_are("Error", "–", "t")
    expect(page.locator("#tables .cause")).to_contain_text(cause)
    expect(follow(page, "t").locator("#latest")).to_contain_text(cause)
    report = follow(page, "Latest report")
    expect(report.locator("#cause")).to_contain_text(cause)
    expect(report).not_to_contain_text(re.compile("Passing since|no rows|0 rows"))


def test_other_scans_leave_the_verdict_alone(shop):
    table = shop.lake.write("t", ONCE)
    path, older = shop.folder / "lake/t", table.metadata_location
    table.append(TWICE)
    shop.project([UNIQUE], "t")
    shop.run(1)
    other = shop.folder / "other.yaml"
    other.write_text(json.dumps({"rules": [NOT_NULL]}))
    pages = shop.dashboard(), shop.dashboard(project=False)
    for scan in (path, "--rules", other), (path,), (older, "--rules", shop.folder / "lake/rules.yaml"):
        assert "Recovered" not in shop.scan(0, *scan)
        assert verdicts(pages[0]) == all_are("Failed", "50.00", "t")
        assert verdicts(pages[1]) == [("t", "Failed", "50.00")]
    shop.run(1)
    report = follow(pages[0], "t", "Latest report")
    expect(report).to_contain_text(re.compile(r"Failing since .* \(2 runs\)"))
    expect(report).not_to_contain_text("new in this run")
    expect(follow(pages[0], "All runs", "All scans of this table").locator("#runs tbody tr")).to_have_count(5)


def test_without_a_project_each_rules_file_has_its_own_verdict(shop):
    table = shop.lake.write("t", ONCE)
    path, older = shop.folder / "lake/t", table.metadata_location
    table.append(TWICE)
    shop.scan(1, path, "--rules", shop.lake.file([UNIQUE]))
    shop.scan(0, older, "--rules", shop.lake.file([UNIQUE]))
    shop.scan(0, path, "--rules", shop.lake.file([NOT_NULL]))
    shop.scan(0, path)
    assert verdicts(shop.dashboard(project=False)) == [("t", "Failed", "50.00"), ("t", "Passed", "100")]


@pytest.mark.parametrize("beyond", ["table", "file"])
def test_a_run_that_read_beyond_the_token_is_withheld_and_no_older_one_stands_in(shop, beyond):
    table = shop.lake.write("t", ONCE)
    shop.lake.write("private", ONCE)
    shop.project([UNIQUE], "t")
    shop.run(0)
    if beyond == "table":
        shop.project([UNIQUE, {"check": "lookup", "column": "v", "table": "private"}], "t")
    else:
        table.transaction().set_properties({"write.data.path": (shop.folder / "far").as_uri()}).commit_transaction()
        table = shop.lake.catalog.load_table("db.t")
    table.append(TWICE)
    shop.run(1)
    page = shop.dashboard(*shop.tokens(shop.folder / "lake/t"))
    sign_in(page, ADMIN)
    follow(page, "t", "Latest report")
    latest = page.url
    sign_in(page, READER)
    assert verdicts(page) == all_are("Withheld", "–", "t")
    expect(page.locator("#tables")).to_contain_text("The latest run is withheld")
    runs = follow(page, "t")
    expect(runs).to_contain_text("The latest run is withheld")
    expect(runs.locator("#runs tbody .badge")).to_have_text(["Withheld", "Passed"])
    expect(runs).not_to_contain_text(re.compile("Latest report|private|unique"))
    assert page.goto(latest).status == 404


def test_a_product_says_which_tables_it_lacks_to_any_token_that_covers_them(shop):
    shop.lake.write("good", ONCE)
    shop.project([UNIQUE], "good")
    shop.run(0)
    shop.project([UNIQUE], "good", "later")
    page = shop.dashboard(*shop.tokens(shop.folder / "lake"))
    for token in ADMIN, READER:
        sign_in(page, token)
        assert verdicts(page) == [
            *all_are("Incomplete", "100"),
            ("later", "Not scanned", "–"),
            ("good", "Passed", "100"),
        ]
        expect(page.locator("article p")).to_contain_text(["1 table not scanned"] * 2)
    shop.run(2)
    for token in ADMIN, READER:
        sign_in(page, token)
        assert verdicts(page) == [*all_are("Error", "100"), ("later", "Error", "–"), ("good", "Passed", "100")]
        expect(page.locator("article p")).to_contain_text(["1 table could not be scanned"] * 2)
    narrow = shop.dashboard(*shop.tokens(shop.folder / "lake/later"))
    sign_in(narrow, READER)
    assert verdicts(narrow) == [("later", "Error", "–")]


def test_a_long_failure_keeps_its_start_through_runs_that_could_not_judge_it(shop):
    shop.lake.write("t", TWICE), shop.lake.write("other", ONCE)
    shop.project([{"check": "lookup", "column": "v", "table": "other"}], "t")
    shop.run(1)
    # Times are shown to the minute, so the first run is moved to a day of its own.
    (file,) = shop.state.glob("history/*/*/2*")
    text = re.sub(r"\d{4}-\d\d-\d\dT[\d:.]+Z", "2020-02-03T04:05:06Z", gzip.decompress(file.read_bytes()).decode())
    file.write_bytes(gzip.compress(text.encode()))
    (file.parent / "index.json.gz").unlink()
    shutil.rmtree(shop.state / "series")
    for _ in range(66):
        shop.run(1)
    (shop.folder / "lake/other").rename(shop.folder / "away")
    shop.run(2)
    (shop.folder / "away").rename(shop.folder / "lake/other")
    shop.run(1)
    page = shop.dashboard()
    expect(follow(page, "t").locator("#runs h2")).to_have_text("Runs 69")
    report = follow(page, "Latest report")
    expect(report.locator("#verdict")).to_contain_text("Failing since 2020-02-03 04:05 UTC (69 runs)")
    expect(report.locator("#attention")).to_contain_text("failing since 2020-02-03 04:05")


def test_two_entries_of_one_table_each_have_their_page_name_and_trend(shop):
    table = shop.lake.write("t", ONCE, TWICE)
    entries = [{"table": "t", "name": name, "where": where} for name, where in [("low", "v < 3"), ("high", "v > 1")]]
    shop.project([UNIQUE], *entries)
    shop.run(1)
    table.append(pa.table({"v": [0, 4]}))
    shop.run(1)
    page = shop.dashboard()
    for name, score, rows in ("low", "100", ["2", "3"]), ("high", "50.00", ["3", "4"]):
        page.goto("/")
        runs = follow(page, name)
        expect(runs.locator("h1")).to_have_text(name)
        expect(runs.locator("#runs tbody tr")).to_have_count(2)
        assert [
            text.rsplit(": ")[-1].split(",")[0] for text in runs.locator(".trend title").all_text_contents()[2:]
        ] == rows
        report = follow(page, "Latest report")
        expect(report.locator("h1")).to_have_text(name)
        expect(report.locator("#score")).to_have_text(score)


def test_an_earlier_report_loses_a_column_that_is_redacted(shop):
    shop.lake.write("t", pa.table({"v": ["okapi", "okapi"]}))
    shop.project([UNIQUE], "t")
    shop.run(1)
    page = shop.dashboard()
    expect(follow(page, "t", "Latest report")).to_contain_text("okapi")
    shop.project([UNIQUE], {"table": "t", "name": "t", "redact": ["v"]})
    shop.run(1)
    assert page.reload().status == 200 and "okapi" not in page.content()


def test_a_standby_over_tls_with_its_state_in_s3_shows_each_token_what_the_leader_would(shop, browse):
    s3 = shop.stack.enter_context(servers.s3(shop.folder / "s3"))
    shop.lake.write("sales/orders", TWICE), shop.lake.write("hr/people", ONCE)
    cluster = shop.cluster()
    catalog = {"PYICEBERG_CATALOG__PROD__TYPE": "hadoop", "PYICEBERG_CATALOG__PROD__WAREHOUSE": str(shop.lake.folder)}
    cluster.env |= s3.env() | catalog
    cluster.state = s3.bucket("ops") + "/state"
    cluster.etcd()
    cluster.certify()
    cluster.options += [*shop.tokens("prod.sales"), "--allow", shop.lake.folder]
    cluster.start(1)
    shop.project([UNIQUE], "prod.sales.orders", "prod.sales.returns")
    standby = cluster.coordinator("--http", f"{cluster.host}:0", "--project", shop.file).logs("standing by")
    cluster.run("scan", "prod.sales.orders", "--rules", shop.lake.folder / "rules.yaml", token=ADMIN, status=1)
    cluster.run("scan", "prod.hr.people", token=ADMIN)
    people, orders = (job["id"] for job in cluster.json("jobs", "list", token=ADMIN))
    url = dashboard_of(standby)
    page = browse(url)
    assert url.startswith("https:") and "Sign in" in page.content()

    sign_in(page, ADMIN)
    covered = [*all_are("Failed", "0", "prod.sales.orders"), ("prod.sales.returns", "Not scanned", "–")]
    assert verdicts(page) == [*covered, ("prod.hr.people", "Passed", "100")]
    expect(follow(page, "Workers").locator("tbody tr")).to_contain_text([cluster.workers[0].url])
    expect(follow(page, "Jobs").locator("tbody tr")).to_contain_text([people, orders])

    sign_in(page, READER)
    assert verdicts(page) == covered
    expect(follow(page, "prod.sales.orders", "Latest report").locator("#score")).to_have_text("0")
    expect(follow(page, "Jobs").locator("tbody tr")).to_have_count(1)
    page.locator("tbody a").click()
    expect(page.locator("#attention")).to_contain_text("unique(v)")
    assert [page.goto(path).status for path in (f"/jobs/{people}", "/workers")] == [404, 403]
