"""The scan of action.yml, with the files and variables that a runner gives it."""

import os
from pathlib import Path

import pytest
from deploy_tools import ROOT, icegauge, run


def scan(home: Path, status: int, table: object = ROOT / "examples/orders", rules: str = "", options: str = ""):
    """Its outputs, and its summary."""
    outputs, summary = home / "outputs", home / "summary"
    summary.touch()
    runner = {"RUNNER_TEMP": str(home), "GITHUB_OUTPUT": str(outputs), "GITHUB_STEP_SUMMARY": str(summary)}
    inputs = {"TABLE": str(table), "RULES": rules, "OPTIONS": options}
    path = f"{icegauge().parent}:{os.environ['PATH']}"
    run(home, ROOT / "deploy/action.sh", env=runner | inputs | {"PATH": path}, status=status)
    return dict(line.split("=", 1) for line in outputs.read_text().splitlines()), summary.read_text()


def test_rules_that_fail_fail_the_step_and_leave_their_reports(tmp_path):
    (tmp_path / "more rules.yaml").write_text("rules: [{check: not_null, column: order_id, name: second file}]")
    outputs, summary = scan(tmp_path, 1, rules=f"{ROOT}/examples/rules.yaml\n  more rules.yaml\n\n")
    assert outputs["status"] == "failed" and "second file" in summary
    assert {file.suffix for file in Path(outputs["reports"]).iterdir()} == {".md", ".xml", ".html", ".json"}


def test_an_option_is_never_read_by_a_shell(tmp_path):
    outputs, _ = scan(tmp_path, 0, options="--where=status <> '$(touch ran) *'\n--no-profile")
    assert outputs["status"] == "passed" and not (tmp_path / "ran").exists()
    assert "$(touch ran) *" in Path(outputs["reports"], "report.json").read_text()


@pytest.mark.parametrize("table", ["gone", "--help", ""])
def test_a_table_that_cannot_be_read_is_an_error(tmp_path, table):
    assert scan(tmp_path, 2, table) == ({"status": "error"}, "")
