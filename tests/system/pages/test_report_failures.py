"""What the HTML report says of a rule that fails, and what Markdown and JUnit keep back."""

import json
import os
import subprocess

import pyarrow as pa
import pytest
from playwright.sync_api import expect


def opened(page, name):
    finding = page.locator("#attention details").filter(has=page.locator("summary").get_by_text(name, exact=True))
    if finding.get_attribute("open") is None:
        finding.locator("summary").click()
    return finding


def table(finding, heading):
    """The rows of the table that has this heading, each by the headings of its cells."""
    found = finding.locator("table").filter(has=finding.page.get_by_role("columnheader", name=heading, exact=True))
    expect(found).to_be_visible()
    headings = found.locator("th").all_inner_texts()
    rows = found.locator("tbody tr").all()
    return [dict(zip(headings, row.locator("td").all_inner_texts(), strict=True)) for row in rows]


@pytest.mark.parametrize(
    ("name", "demand", "values", "ids"),
    [
        ("weight is sane", "720", {"-70": "60", "-61": "10"}, [n for n in range(1200) if n % 20 == 0 or n % 120 == 10]),
        ("tail has its form", "N[0-9]+", {"n/a": "12"}, range(7, 1200, 100)),
        ("parent exists", "among the values of id", {"999": "6"}, range(3, 1200, 200)),
    ],
)
def test_a_failure_has_its_demand_values_keys_sql_and_commit(view, shipments, name, demand, values, ids):
    report = json.loads((shipments / "report.json").read_text())
    ids = {5000 + n for n in ids}
    finding = opened(view(shipments / "report.html"), name)
    expect(finding.locator(".about")).to_contain_text(demand)
    assert {row["Values that miss most"]: row["Missed"] for row in table(finding, "Values that miss most")} == values
    keys = {int(row["id"]) for row in table(finding, "Position")}
    assert len(keys) == 5 and keys <= ids
    (commit,) = table(finding, "Commits that brought them")
    assert report["table"]["snapshot_id"] in commit["Commits that brought them"]
    assert commit["Missed"] == str(len(ids))
    query = f"SELECT id FROM t WHERE {finding.locator('pre').inner_text()}"
    command = [os.environ["ICEGAUGE_BIN"], "sql", report["table"]["metadata_file"], query, "--format", "json"]
    assert {row["id"] for row in json.loads(subprocess.check_output(command))} == ids


def test_a_failure_has_its_segment_description_and_owner(view, shipments):
    page = view(shipments / "report.html")
    finding = opened(page, "weight is sane")
    assert table(finding, "Where they gather")[0] == {"Where they gather": "carrier = B6", "Missed": "70", "Of": "120"}
    expect(finding).to_contain_text("Billing goes by weight")
    expect(finding).to_contain_text("depot-team")
    page.get_by_label("Search rules").fill("platform")
    expect(page.locator("#rules tbody tr:visible")).to_contain_text(["Joins rely on it"])


def test_sql_is_copied_as_it_was_written(view, scanned):
    sql = "id > 0\nAND\tnote <> '<b> & \"'"
    rows = pa.table({"id": [1, 2], "note": ['<b> & "', "fine"]})
    out = scanned("copied", rows, rules=[{"check": "expression", "sql": sql, "name": "odd notes"}], exit_code=1)
    page = view(out / "report.html", permissions=["clipboard-read", "clipboard-write"])
    finding = opened(page, "odd notes")
    finding.get_by_role("button", name="Copy").press("Enter")
    expect(finding.get_by_role("button")).to_have_text("Copied")
    (rule,) = json.loads((out / "report.json").read_text())["rules"]
    assert sql in rule["sql"] and page.evaluate("navigator.clipboard.readText()") == rule["sql"]


def test_examples_that_are_no_rows_have_no_file(view, scanned):
    rules = [
        {"check": "continuous", "column": "id", "name": "no gap"},
        {"check": "failed_rows", "sql": "SELECT id, id * 2 AS twice FROM t WHERE id > 9", "name": "small"},
    ]
    out = scanned("gaps", pa.table({"id": [1, 3, 5, 7, 11]}), rules=rules, exit_code=1)
    page = view(out / "report.html")
    gaps = opened(page, "no gap")
    expect(gaps).to_contain_text("6 of 11 periods missing")
    assert {"first_missing": "8", "last_missing": "10", "missing": "3"} in table(gaps, "missing")
    assert table(opened(page, "small"), "twice") == [{"id": "11", "twice": "22"}]
    assert (out / "report.txt").read_text().count("first_missing") == 4


def test_misses_of_a_passing_rule_do_not_lead_the_partitions(view, scanned):
    rows = pa.table({"day": [1] * 10 + [2] * 10, "note": [None] * 9 + ["a"] * 10 + [None], "total": [1] * 19 + [-1]})
    rules = [
        {"check": "not_null", "column": "note", "threshold": 40, "name": "lenient"},
        {"check": "range", "column": "total", "min": 0, "name": "strict"},
    ]
    page = view(scanned("lenient", rows, rules=rules, partition="day", exit_code=1) / "report.html")
    first = page.locator("#partitions tbody tr").first
    expect(first).to_have_attribute("data-name", "day=2")
    expect(first.locator(".tag")).to_contain_text(["strict", "lenient"])


def test_examples_come_from_the_groups_that_fail(view, shipments):
    finding = opened(view(shipments / "report.html"), "gate is known")
    assert [row["Worst groups"] for row in table(finding, "Worst groups")] == ["day=9"]
    examples = table(finding, "Position")
    assert len(examples) == 5
    assert all("day=9/" in row["File"] and 5320 <= int(row["id"]) < 5350 for row in examples)


def test_a_group_of_a_metric_shows_its_figure(view, scanned):
    rows = pa.table({"shop": ["a", "a", "a", "b"], "total": [1.0, 1.0, 2.0, 9.0]})
    rule = {"check": "metric", "metric": "mean", "column": "total", "min": 2, "per": "shop", "name": "mean"}
    finding = opened(view(scanned("shops", rows, rules=[rule], exit_code=1) / "report.html"), "mean")
    assert table(finding, "Worst groups") == [{"Worst groups": "shop=a", "Saw": "1.33333"}]


def test_a_figure_in_a_message_is_rounded(view, shipments):
    expect(opened(view(shipments / "report.html"), "mean latitude")).to_contain_text("saw 40.7128, expected at most 40")


@pytest.mark.parametrize("extension", ["txt", "md", "xml"])
def test_every_format_has_the_rule_and_only_text_has_values(shipments, extension):
    text = (shipments / f"report.{extension}").read_text()
    report = json.loads((shipments / "report.json").read_text())
    for words in ("Billing goes by weight", "depot-team", "Joins rely on it", "platform", "N[0-9]+", "carrier"):
        assert words in text
    assert text.count(report["table"]["snapshot_id"]) > 1
    for value in ("B6", "-70", "day=9", "id = 5"):
        assert (value in text) == (extension == "txt"), value
