"""Every YAML example in the manual runs on the example table, and the schema for editors accepts it."""

import json
import re

import jsonschema
import pytest
import yaml
from rules_lake import EXAMPLES, PROJECT, by_name, errors

PAGES = ["README.md", "docs/rules.md", "docs/contracts.md", "docs/sql.md"]
SCHEMA = json.loads((PROJECT / "docs/rules.schema.json").read_text())


def examples(page):
    return re.findall(r"```yaml\n(.*?)```", (PROJECT / page).read_text(), re.DOTALL)


def as_an_editor_reads(text):
    return json.loads(json.dumps(yaml.safe_load(text), default=str))


@pytest.fixture
def scan(lake):
    for table in ["customers", "orders"]:
        (lake.folder / table).symlink_to(EXAMPLES / table)
    options = ["--no-profile", "--var", "DAY=2026-03-05", "--state", lake.folder / "state"]
    return lambda text: lake.scan(EXAMPLES / "orders", text, *options)


@pytest.mark.parametrize("text", [text for page in PAGES for text in examples(page)], ids=lambda text: text[9:50])
def test_an_example_runs(scan, text):
    report = scan(text)
    assert report["rules"] and errors(report) == {}
    if "apiVersion" not in text:
        jsonschema.validate(as_an_editor_reads(text), SCHEMA)


def test_each_check_has_an_example():
    shown = {rule["check"] for text in examples("docs/rules.md") for rule in yaml.safe_load(text)["rules"]}
    assert shown == set(SCHEMA["definitions"]["rule"]["properties"]["check"]["enum"])


@pytest.mark.parametrize(
    "keys", ["check: uniqe", "check: unique", "check: unique, column: a, min: 1", "check: range, column: a"]
)
def test_the_schema_refuses_a_bad_rule(keys):
    with pytest.raises(jsonschema.ValidationError):
        jsonschema.validate(as_an_editor_reads(f"rules: [{{{keys}}}]"), SCHEMA)


def test_the_example_rules_find_the_planted_faults(scan):
    text = (EXAMPLES / "rules.yaml").read_text()
    jsonschema.validate(as_an_editor_reads(text), SCHEMA)
    rules = by_name(scan(text))
    assert {name: r["failed"] + r["miscast"] + r["empty"] for name, r in rules.items() if r["status"] != "passed"} == {
        "unique(order_id)": 12,
        "lookup(customer_id)": 9,
        "not_null(email)": 180,
        "allowed(status)": 4,
        "range(total)": 4,
        "type(weight_kg)": 10,
    }
