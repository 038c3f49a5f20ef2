"""The manual's Python runs, and a report draws itself in a notebook."""

import nbformat
import pytest
from nbclient import NotebookClient
from pages.conftest import chromium, view  # noqa: F401
from playwright.sync_api import expect
from python_places import ORDERS, RULES, python_blocks


def test_the_page_runs_from_top_to_bottom(cluster, capsys):
    """The blocks that are files are run by their adapters' tests."""
    server, names = cluster.start(1).url, {}
    for block in python_blocks("python.md"):
        if not block.startswith("# "):
            exec(block.replace("http://127.0.0.1:7460", server), names)
    assert names["bad"].num_rows > 0 and names["report"].rows == 5000
    assert "allowed(status): failed; 4 of 5,000 rows missed" in capsys.readouterr().out


@pytest.mark.filterwarnings("ignore::DeprecationWarning")
def test_a_notebook_shows_reports_that_keep_to_their_frames(home, view):  # noqa: F811
    cells = [
        f"import icegauge, pyarrow; icegauge.scan({ORDERS!r}, rules={RULES!r})",
        f"icegauge.diff({ORDERS!r}, rows=True)",
        f"icegauge.anomalies({ORDERS!r})",
        """icegauge.scan(pyarrow.table({'text': ['"></iframe><h1>&amp; loose</h1>']}))""",
        "icegauge.load('lake/copy', 'examples/customers', create=True)",
    ]
    notebook = nbformat.v4.new_notebook(cells=[nbformat.v4.new_code_cell(cell) for cell in cells])
    *drawn, plain = (cell.outputs[0].data for cell in NotebookClient(notebook).execute().cells)
    assert drawn[0]["text/plain"].startswith("<Report of orders: failed")
    assert list(plain) == ["text/plain"]

    host = "<!doctype html><meta charset=utf-8><style>h1 { color: rgb(1, 2, 3) }</style><h1>Notebook</h1>"
    (home / "notebook.html").write_text(host + "".join(output["text/html"] for output in drawn))
    page = view(home / "notebook.html")
    expect(page.locator("h1")).to_have_text(["Notebook"])
    expect(page.locator("body")).to_have_css("margin", "8px")
    report, changes, anomalies, odd = (page.frame_locator(f"iframe >> nth={at}") for at in range(4))
    expect(report.locator("h1")).to_have_text("orders")
    expect(report.locator("h1")).not_to_have_css("color", "rgb(1, 2, 3)")
    expect(changes.locator("main")).to_contain_text("1,000")
    expect(anomalies.locator("h1")).to_contain_text("orders")
    expect(odd.locator("main")).to_contain_text("<h1>&amp; loose</h1>")
    assert report.locator("body").evaluate("() => origin") == "null"
    # The page's own script works there.
    report.locator("input[type=search]").last.fill("no such column")
    expect(report.get_by_text("Nothing matches.")).to_be_visible()
