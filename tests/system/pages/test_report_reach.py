"""All of the HTML report is within reach: on paper, on a phone, by keyboard, without its script, and by search."""

import json
import re
import threading
from functools import partial
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer

import pyarrow as pa
import pypdfium2
import pytest
from playwright.sync_api import expect

PHONE = {"width": 360, "height": 740}
LINKS = {f"https://tracking.example.com/parcels/europe/north/depot-{n}": "880" if n == 4 else "80" for n in range(5)}
# The elements of which some text is cut off, or lies beyond the right edge of the page.
CUT_OFF = """all => all.filter(it => it.checkVisibility()).filter(it =>
    it.getBoundingClientRect().right > document.documentElement.clientWidth + 1
    || getComputedStyle(it).overflow != "visible"
        && (it.scrollWidth > it.clientWidth + 1 || it.scrollHeight > it.clientHeight + 1)
).map(it => it.outerHTML.slice(0, 200))"""


def names(page, section):
    return page.locator(f"{section} [data-name]:visible").evaluate_all("all => all.map(it => it.dataset.name)")


def card(page, name):
    return page.locator(f"#columns [data-name={name}]")


def squeezed(text):
    return re.sub(r"[\s\ufffe\x02-]", "", text)


@pytest.mark.parametrize("scripts", [True, False])
def test_an_a4_page_has_everything(view, shipments, scripts):
    page = view(shipments / "report.html", java_script_enabled=scripts)
    sheets = list(pypdfium2.PdfDocument(page.pdf(format="A4")))
    printed = squeezed("".join(sheet.get_textpage().get_text_bounded() for sheet in sheets))
    report = json.loads((shipments / "report.json").read_text())
    assert len(re.findall("1,200rowspassed", printed)) == 11
    wanted = [rule["sql"] for rule in report["rules"] if "sql" in rule] + [*LINKS, "Values that miss most", "n/a"]
    assert [text for text in wanted if squeezed(text) not in printed] == []
    partitions = printed[printed.index("Partitions30") : printed.index("Columns17")]
    assert partitions.count("day=") == 30
    # A table's headings are repeated on each of its sheets.
    assert printed.count("Rulesmissed") == printed.count("PartitionScoreRowsRulesmissed") > 1
    assert printed.count("Nulls") >= 17 and "Showmore" not in printed


def test_nothing_is_wider_than_the_paper(view, shipments):
    page = view(shipments / "report.html", viewport={"width": 700, "height": 1000})
    page.emulate_media(media="print")
    assert page.locator("main *:not(svg, svg *)").evaluate_all(CUT_OFF) == []


def test_a_phone_shows_whole_values_and_counts(view, shipments):
    page = view(shipments / "report.html", viewport=PHONE, has_touch=True, is_mobile=True)
    assert set(card(page, "link").locator("li span:nth-of-type(1)").all_inner_texts()) == set(LINKS)
    card(page, "link").locator("summary").tap()
    assert dict(row.split("\t")[:2] for row in card(page, "link").locator("tbody tr").all_inner_texts()) == LINKS
    assert page.locator("#columns *:not(svg, svg *)").evaluate_all(CUT_OFF) == []
    expect(page.locator("#partitions [data-name='day=9']")).to_contain_text("gate is known 30 missed, score 25.00")
    expect(page.locator("#rules tbody tr").first.get_by_text("Accuracy")).to_be_visible()


def test_the_keyboard_reaches_the_counts_of_a_histogram(view, shipments):
    page = view(shipments / "report.html")
    page.get_by_label("Order of columns").focus()
    page.keyboard.press("Tab")
    page.keyboard.press("Enter")
    rows = card(page, "id").locator("tbody tr:visible").all_inner_texts()
    assert len(rows) == 20 and rows[0] == "5000 to under 5060\t60\t5.0%"


def test_figures_have_the_digits_to_be_true_and_to_differ(view, shipments):
    page = view(shipments / "report.html")
    expect(card(page, "amount").locator(".x-axis span").last).to_have_text("99999999.99")
    quantiles = [float(text) for text in card(page, "latitude").locator(".ruled dd").all_inner_texts()]
    assert quantiles == sorted(set(quantiles))
    assert quantiles == pytest.approx([40.7128 + n / 29_999_989 for n in (11, 299, 599, 899, 1187)], abs=1e-7)
    assert "99999999.99" in (shipments / "report.txt").read_text()


class Artifacts(SimpleHTTPRequestHandler):
    def end_headers(self):
        self.send_header("Content-Security-Policy", self.server.policy)
        super().end_headers()


@pytest.mark.parametrize("policy", ["script-src 'none'", "sandbox allow-same-origin; default-src 'none'"])
def test_all_of_it_shows_under_a_policy_that_blocks_its_script(chromium, shipments, policy):
    with ThreadingHTTPServer(("127.0.0.1", 0), partial(Artifacts, directory=shipments)) as server:
        server.policy = policy
        threading.Thread(target=server.serve_forever).start()
        try:
            page = chromium.new_page()
            page.goto(f"http://127.0.0.1:{server.server_port}/report.html")
        finally:
            server.shutdown()
    assert [len(names(page, section)) for section in ("#rules", "#partitions", "#columns")] == [16, 30, 17]
    expect(page.get_by_text("script is blocked")).to_be_visible()
    expect(page.locator("input:visible, select:visible, button:visible:enabled")).to_have_count(0)
    assert page.locator("#attention").bounding_box()["y"] < 600
    page.context.close()


def test_the_list_matches_its_controls_after_back(view, shipments):
    page = view(shipments / "report.html", watch=False)
    expect(page.get_by_text("script is blocked")).to_have_count(0)
    page.get_by_label("Search columns").fill("string")
    page.get_by_label("Order of columns").select_option("Name")
    page.goto((shipments / "report.txt").as_uri())
    page.go_back()
    expect(page.get_by_label("Search columns")).to_have_value("string")
    expect(page.locator("#columns h3:visible")).to_have_text(["carrier", "gate", "link", "tail"])


def test_search_ignores_case_and_accents_in_any_script(view, shipments):
    page = view(shipments / "report.html")
    typed = {"GROSSE": "Größe", "οδος": "ΟΔΌΣ", "lodz": "Łódź", "СЧЕТ": "Счёт", "שלום": "שָׁלוֹם", "CRE\u0301ME": "crème"}
    for text, name in (typed | {"il long": "İl"}).items():
        page.get_by_label("Search columns").fill(text)
        assert names(page, "#columns") == [name]


def test_search_says_when_a_partition_may_be_beyond_the_page(view, scanned):
    out = scanned("many", pa.table({"part": [f"p{n:04}" for n in range(1003)]}), partition="part")
    page = view(out / "report.html")
    status = page.locator("#partitions").get_by_role("status")
    expect(status).to_have_text("8 of 1,000")
    page.get_by_label("Search partitions").fill("p1002")
    expect(status).to_contain_text("Nothing on this page matches. The search leaves out 3 partitions")
    page.get_by_label("Search partitions").fill("002")
    assert "part=p0002" in names(page, "#partitions")
    expect(status).to_contain_text("The search leaves out 3 partitions")
