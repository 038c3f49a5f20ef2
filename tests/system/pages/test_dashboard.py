"""The dashboard in a browser: over a state alone, and on a coordinator with tokens and TLS."""

import http.client
import json
import os
import re

import pyarrow as pa
import pytest
import sales
from dashboard_shop import listed
from playwright.sync_api import expect
from processes import cluster_in
from rules_lake import Lake, icegauge
from servers import free_ports, running

MARKUP = "\"'><img src=x onerror=alert(1)><script>alert(2)</script>"
PATIENCE = 60_000


@pytest.fixture(scope="module")
def local(tmp_path_factory):
    """The port of a dashboard over two runs of a project."""
    lake = Lake(tmp_path_factory.mktemp("dashboard"))
    lake.write("good", pa.table({"v": ["a"] * 3}))
    lake.write("lost", pa.table({"v": ["a"]}))
    bad = lake.write("bad", pa.table({"v": ["a"]}))
    lake.file([{"check": "allowed", "column": "v", "values": ["a"], "name": MARKUP}])
    tree = {
        "defaults": {"rules": "rules.yaml"},
        "tables": ["good", "lost", {"table": "bad", "name": MARKUP}],
        "products": [{"name": MARKUP, "domain": "shop", "tables": ["good", MARKUP]}],
    }
    project, state = lake.folder / "project.yaml", lake.folder / "state"
    project.write_text(json.dumps(tree))
    assert icegauge("project", project, "--state", state).returncode == 0
    bad.append(pa.table({"v": [MARKUP]}))
    (lake.folder / "lost").rename(lake.folder / "away")
    assert icegauge("project", project, "--state", state).returncode == 2
    (port,) = free_ports(1)
    options = ["--state", state, "--project", project, "--listen", f"127.0.0.1:{port}"]
    with running([os.environ["ICEGAUGE_BIN"], "dashboard", *options], lake.folder, port):
        yield port


def names(page):
    return page.locator("#tables [data-name]:visible").evaluate_all("all => all.map(it => it.dataset.name)")


def test_it_lists_the_worst_first_and_sorts_and_searches(browse, local):
    page = browse(f"http://127.0.0.1:{local}")
    assert names(page) == ["lost", MARKUP, "good"]
    expect(page.locator("#products h3")).to_have_text(MARKUP)
    expect(page.locator("#domains article > b")).to_have_text("75.00")
    page.get_by_role("link", name="Rows").click()
    expect(listed(page)).to_have_text(["good", MARKUP, "lost"])
    page.get_by_role("searchbox").fill("onerror bad-word")
    expect(listed(page)).to_have_text([])
    page.get_by_role("searchbox").fill("los")
    expect(listed(page)).to_have_text(["lost"])


def test_a_table_leads_to_its_runs_and_their_reports_with_markup_inert(browse, local):
    page = browse(f"http://127.0.0.1:{local}")
    page.locator("#tables").get_by_role("link", name=MARKUP).click()
    expect(page.locator("#runs tbody tr")).to_have_count(2)
    assert page.locator("img").count() == 0
    page.locator("#runs tbody a").first.click()
    expect(page.locator("#score")).to_have_text("50.00")
    expect(page.locator("#attention tbody code").first).to_have_text(MARKUP)
    expect(page.locator("body")).to_contain_text("The run before scored 100 on 1 row.")
    assert page.locator("img").count() == 0


@pytest.mark.parametrize(
    ("path", "host", "status"),
    [
        ("/", "localhost", 200),
        ("/", "other.invalid", 403),
        ("/jobs", "localhost", 404),
        ("/?product=none", "localhost", 404),
        ("/?sort=sideways", "localhost", 400),
        ("/tables/..%2F..", "localhost", 404),
    ],
)
def test_what_it_answers(local, path, host, status):
    connection = http.client.HTTPConnection("127.0.0.1", local)
    connection.request("GET", path, headers={"Host": f"{host}:{local}"})
    answer = connection.getresponse()
    assert answer.status == status and "frame-ancestors 'none'" in answer.headers["Content-Security-Policy"]


def test_a_coordinator_shows_progress_and_each_token_its_own_tables(browse, tmp_path):
    sales.write_tables(tmp_path)
    token = {name: f"the-secret-of-{name}-token" for name in ("admin", "read", "worker")}
    tokens = [{"name": role, "role": role, "token": secret} for role, secret in token.items()]
    tokens[1]["tables"] = ["s3://lake/hr"]
    (tmp_path / "tokens.json").write_text(json.dumps(tokens))

    def sign_in(page, secret):
        page.get_by_label("An API token").fill(secret)
        page.get_by_role("button", name="Sign in").click()
        page.wait_for_load_state()

    with cluster_in(tmp_path, sales.Lake(tmp_path, tmp_path, {}, {}, [])) as cluster:
        cluster.certify()
        cluster.options += ["--tokens", tmp_path / "tokens.json"]
        coordinator = cluster.start(1, "--http", f"{cluster.host}:0").logs("the dashboard is listening")
        page = browse(coordinator.events("the dashboard is listening")[0]["address"])
        assert page.goto("/jobs").status == 401
        sign_in(page, token["worker"])
        expect(page.get_by_role("alert")).to_contain_text("not known")
        sign_in(page, token["admin"])
        (cookie,) = page.context.cookies()
        assert cookie["secure"] and cookie["httpOnly"] and "secret" not in cookie["value"]
        page.get_by_role("link", name="Workers").click()
        expect(page.locator("#live tbody tr")).to_have_count(1)

        cluster.run("scan", "s3://lake/hr/people", token=token["admin"])
        cluster.store.hold()
        job = cluster.detach(sales.ORDERS, token=token["admin"])
        page.get_by_role("link", name="Jobs").click()
        row = page.locator("#live tbody tr").filter(has_text=job)
        expect(row.get_by_role("progressbar")).to_have_text(re.compile("0%|–"))
        cluster.store.hold(lambda path: path.endswith("-12.parquet"))
        expect(row.get_by_role("progressbar")).to_have_text(re.compile(r"\d\.\d%"), timeout=PATIENCE)
        cluster.store.release()
        expect(row.locator(".badge")).to_have_text("Passed", timeout=PATIENCE)
        row.get_by_role("link").click()
        expect(page.locator("#verdict")).to_be_visible()

        page.goto("/")
        assert sorted(names(page)) == ["orders", "people"]
        page.get_by_role("link", name="orders").click()
        private = [page.url, page.locator("#runs tbody a").first.get_attribute("href"), f"/jobs/{job}"]
        page.get_by_role("button", name="Sign out").click()
        page.context.add_cookies([cookie])
        assert page.goto("/").status == 401
        sign_in(page, token["read"])
        expect(page.locator("#tables")).to_be_visible()
        assert names(page) == ["people"]
        assert [page.goto(url).status for url in [*private, "/workers"]] == [404, 404, 404, 403]
        page.goto("/jobs")
        expect(page.locator("#live tbody tr")).to_have_count(1)
        page.close()
