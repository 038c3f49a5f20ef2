"""The functions keep up with the binary, and the package stands alone."""

import inspect
import os
import re
import shutil
import sys
from typing import get_args

import icegauge
import pytest
from python_places import ORDERS, PACKAGE, run

SERVERS = {"coordinator", "worker", "dashboard", "completions", "help"}
# The function chooses these itself, or returns what they would write.
ITS_OWN = {
    "exec": {"file", "query_rows", "output"},
    "scan": {"detach"},
    **{command: {"output"} for command in ("sql", "suggest", "history", "project")},
}


def help_of(*command):
    return run(os.environ["ICEGAUGE_BIN"], *command, "--help")


def commands(*above):
    return (
        set(re.findall(r"^  (\w+)  ", help_of(*above).partition("Commands:")[2].partition("\n\n")[0], re.M)) - SERVERS
    )


def keywords(function):
    """Each with its annotation."""
    found = {}
    for name, parameter in inspect.signature(function).parameters.items():
        if parameter.kind == parameter.KEYWORD_ONLY:
            found[name] = parameter.annotation
        elif parameter.kind == parameter.VAR_KEYWORD:
            found |= get_args(parameter.annotation)[0].__annotations__
    return found


def test_every_command_is_a_function_with_its_options():
    functions = {(name,): getattr(icegauge, name) for name in commands() - {"jobs"}}
    functions |= {("jobs", name): getattr(icegauge.jobs, name) for name in commands("jobs")}
    assert len(functions) > 20
    for command, function in functions.items():
        listed = re.findall(r"^ +(?:-\w, )?--([a-z-]+)(?:( <)|$|  )", help_of(*command), re.M)
        is_flag = {name.replace("-", "_"): not value for name, value in listed}
        left_out = ITS_OWN.get(command[0], set()) | {"help"} | ({"format"} if command != ("suggest",) else set())
        expected = {name: flag for name, flag in is_flag.items() if name not in left_out}
        expected |= {"token": False} if "server" in expected else {}
        assert {name.rstrip("_"): hint is bool for name, hint in keywords(function).items()} == expected, command


def test_a_wrong_keyword_is_refused_even_if_it_is_none():
    with pytest.raises(TypeError, match="scan.. got an unexpected keyword argument 'rule'"):
        icegauge.scan(ORDERS, rule=None)


def test_mypy_knows_keywords_tables_and_results(home):
    (home / "user.py").write_text(
        """
import icegauge, polars, pyiceberg.table

def use(table: pyiceberg.table.Table, frame: polars.DataFrame) -> int:
    icegauge.scan(table, rules=[{"check": "unique", "column": "id"}], columns=["id"]).raise_for_status()
    icegauge.load(table, frame, create=True).rows_added
    icegauge.scan("t", rule="rules.yaml")  # wrong
    icegauge.scan("t", no_profile="yes")  # wrong
    icegauge.scan("t").scor  # wrong
    icegauge.diff("a", "b").passed  # wrong
    icegauge.load(frame, table)  # wrong
    return icegauge.diff(table, frame, rows=True).changes.added
"""
    )
    said = run(
        sys.executable, "-m", "mypy", "--strict", "--no-sqlite-cache", "--cache-dir=/dev/null", "user.py", code=1
    )
    lines = (home / "user.py").read_text().splitlines()
    wrong = {str(number) for number, line in enumerate(lines, 1) if line.endswith("# wrong")}
    assert set(re.findall(r"^user.py:(\d+): error", said, re.M)) == wrong, said


def test_it_needs_no_other_package_until_rows_are_asked_for():
    script = f"""
import icegauge
report = icegauge.scan({ORDERS!r}, rules=[{{"check": "unique", "column": "order_id"}}], failed_rows=True)
print(report.rows)
report.failed_rows()
"""
    said = run(sys.executable, "-S", "-c", script, code=1)
    assert said.startswith("5000\n") and said.endswith("icegauge.Error: rows need pyarrow: pip install pyarrow\n")


@pytest.mark.parametrize(
    ("place", "recorded"), [("bin/icegauge", "../../bin/icegauge"), ("lib/site/bin/icegauge", "../../bin/icegauge")]
)
def test_the_binary_is_found_where_it_was_installed(home, place, recorded):
    site = home / "lib/site"
    shutil.copytree(PACKAGE / "icegauge", site / "icegauge")
    (site / "icegauge-1.0.dist-info").mkdir()
    (site / "icegauge-1.0.dist-info/RECORD").write_text(f"{recorded},sha256=x,1\nicegauge/py.typed,,\n")
    command, env = [sys.executable, "-m", "icegauge"], os.environ | {"PYTHONPATH": str(site), "ICEGAUGE_BIN": ""}
    assert "binary is not installed" in run(*command, env=env, code=1)
    (home / place).parent.mkdir()
    (home / place).symlink_to(os.environ["ICEGAUGE_BIN"])
    assert "5,000 rows" in run(*command, "scan", ORDERS, env=env)
    assert "nowhere" in run(*command, "scan", "nowhere", env=env, code=2)
