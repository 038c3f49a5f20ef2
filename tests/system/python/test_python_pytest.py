"""The pytest adapter, in a pytest of its own."""

import re
import sys

import icegauge
from python_places import manual_file, run

MORE = """
import icegauge, pyarrow as pa, pytest
from icegauge.pytest import rule_tests

@pytest.fixture(scope="module", autouse=True)
def table():
    icegauge.load("lake/late", pa.table({"a_1": [1], "a_2": pa.array([None], pa.int64())}), create=True)

rules = [
    {"check": "not_null", "name": "pattern", "columns": ["a_*"]},
    {"check": "not_null", "name": "good", "column": "a_1"},
    {"check": "range", "name": "idle", "column": "a_2", "min": 0},
    {"check": "not_null", "name": "broken", "column": "nothing", "severity": "warn"},
]
test_late = rule_tests(lambda: "lake/late", rules=rules)
test_empty = rule_tests("lake/late", rules=rules[1:2], where="false")
test_missing = rule_tests("lake/missing", rules=rules[1:2])
test_contract = rule_tests("examples/customers", rules="contract.yaml")
"""


def outcomes(file, code):
    said = run(sys.executable, "-m", "pytest", "-v", "-p", "no:cacheprovider", file, code=code)
    return dict(re.findall(r"^\S+::test_(\w+\[.*\]) ([A-Z]+)", said, re.M)), said


def test_the_manuals_example_scans_once(home, stand_in):
    stand_in('echo "$1" >>calls; exec "$real" "$@"')
    (home / "test_orders.py").write_text(manual_file("test_orders.py"))
    found, said = outcomes("test_orders.py", 1)
    assert sorted(found.values()) == ["FAILED"] * 6 + ["PASSED"] * 5 + ["XFAIL"]
    assert found["orders[not_null(order_id)]"] == "PASSED" and found["orders[scan]"] == "FAILED"
    assert "allowed(status): failed; 4 of 5,000 rows missed" in said
    assert (home / "calls").read_text() == "rules\nscan\n"


def test_each_outcome(home):
    (home / "contract.yaml").write_text(icegauge.suggest("examples/customers", format="odcs"))
    (home / "test_more.py").write_text(MORE)
    found, said = outcomes("test_more.py", 1)
    of_contract = [found.pop(name) for name in list(found) if name.startswith("contract")]
    assert len(of_contract) > 3 and set(of_contract) == {"PASSED"}
    assert found == {
        "late[pattern]": "FAILED",
        "late[good]": "PASSED",
        "late[idle]": "SKIPPED",
        "late[broken]": "FAILED",
        "late[scan]": "FAILED",
        "empty[good]": "SKIPPED",
        "empty[scan]": "FAILED",
        "missing[good]": "FAILED",
        "missing[scan]": "FAILED",
    }
    assert "pattern (a_2): failed" in said and "the scan could not finish" in said
