"""ODCS contracts from file to verdict, and `suggest` in both its formats."""

import random
from datetime import UTC, datetime, timedelta
from decimal import Decimal

import pyarrow as pa
import pytest
import yaml
from rules_lake import EXAMPLES, PROJECT, by_name, counts, errors, icegauge
from rules_oracle import random_rows

CONTRACT = """
apiVersion: v3.1.0
kind: DataContract
schema:
  - name: Staff
    physicalName: staff
    quality:
      - {name: rows, metric: rowCount, mustBe: 4}
      - {name: pairs, metric: duplicateValues, arguments: {properties: [team, Grade]}, mustBe: 1}
      - name: joined
        type: sql
        query: SELECT count(*) FROM hr.Staff JOIN teams ON Staff.team = teams.code;
        mustBe: 2
      - {type: text, description: Reviewed each quarter}
    properties:
      - {name: id, logicalType: integer, primaryKey: true}
      - name: manager
        relationships: [{to: Staff.id}]
      - name: team
        logicalType: string
        required: true
        enum: [{value: NO}, {value: SE}]
        relationships: [{to: teams.code}]
        quality:
          - {name: missing, metric: missingValues, arguments: {missingValues: [null, n/a]}, unit: percent, mustBe: 50}
          - {name: invalid, metric: invalidValues, arguments: {pattern: '^[A-Z]+$'}, unit: percent, mustBe: 25}
      - name: Grade
        logicalTypeOptions: {exclusiveMinimum: 2, multipleOf: 2}
        quality:
          - {name: top, type: sql, query: 'SELECT max({property}) FROM {object}', mustBeLessThan: 5, severity: warning}
      - {name: share, logicalType: number, logicalTypeOptions: {multipleOf: 0.1}}
      - {name: pay, logicalTypeOptions: {multipleOf: 0.05}}
      - name: skills
        logicalType: array
        logicalTypeOptions: {uniqueItems: true, maxItems: 1}
        items: {logicalType: string, logicalTypeOptions: {minLength: 2}}
      - name: desk
        logicalType: object
        properties: [{name: Floor, required: true}]
      - {name: seen, logicalType: timestamp}
  - name: teams
    physicalName: teams_v2
    properties: [{name: code}]
slaProperties:
  - {property: latency, value: 4, unit: h, element: Staff.seen}
  - {property: retention, value: 3, unit: y}
"""


def test_a_contract_runs_as_it_is(lake):
    staff = {
        "id": [1, 2, 3, 3],
        "manager": [None, 1, 1, 9],
        "team": ["NO", "NO", "n/a", None],
        "Grade": [2, 2, -4, 5],
        "share": [0.3, 0.35, float("nan"), None],
        "pay": [Decimal(text) for text in ("10.05", "10.06", "0.00", "-0.15")],
        "skills": [["go", "go"], ["c"], [], None],
        "desk": [{"Floor": 1}, {"Floor": None}, None, None],
        "seen": [datetime.now(UTC) - timedelta(hours=5)] * 4,
    }
    lake.write("staff", pa.table(staff))
    lake.write("teams_v2", pa.table({"code": ["NO", "SE"]}))
    report = lake.scan("staff", CONTRACT)
    assert errors(report) == {}
    found = {name: counts(rule) if "unit" in rule else rule["status"] for name, rule in by_name(report).items()}
    assert found == {
        "schema": "passed",
        "not_null(id)": (4, 0, 0, 0, 0),
        "lookup(manager)": (2, 1, 0, 0, 1),
        "not_null(team)": (3, 0, 0, 1, 0),
        "allowed(team)": (2, 1, 0, 0, 1),
        "lookup(team)": (2, 1, 0, 0, 1),
        "missing": (2, 0, 0, 2, 0),
        "invalid": (2, 1, 0, 0, 1),
        "range(Grade)": (1, 3, 0, 0, 0),
        "multipleOf(Grade)": (3, 1, 0, 0, 0),
        "top": "failed",
        "multipleOf(share)": (1, 2, 0, 0, 1),
        "multipleOf(pay)": (3, 1, 0, 0, 0),
        "length(skills)": (2, 1, 0, 0, 1),
        "uniqueItems(skills)": (2, 1, 0, 0, 1),
        "length(skills.element)": (2, 1, 0, 0, 0),
        "not_null(desk.Floor)": (1, 0, 0, 1, 2),
        "unique(id)": (2, 2, 0, 0, 0),
        "rows": "passed",
        "pairs": (1, 2, 0, 0, 1),
        "joined": "passed",
        "freshness(seen)": "failed",
    }
    rules = by_name(report)
    assert [rules[name]["status"] for name in ("missing", "invalid", "pairs")] == ["passed"] * 3
    assert (rules["top"]["observed"], rules["top"]["severity"]) == (5, "warn")
    assert [item["name"] for item in report["not_run"]] == ["Reviewed each quarter", "retention"]


def test_each_operator_at_and_around_its_limit(lake):
    lake.write("t", pa.table({"v": [None] * 7 + [1] * 193}))
    quality, expected = [], []
    for unit, at in (("rows", 7), ("percent", 3.5)):
        for operator, limits, verdicts in [
            ("mustBe", [at - 1, at, at + 1], "-+-"),
            ("mustNotBe", [at - 1, at, at + 1], "+-+"),
            ("mustBeGreaterThan", [at - 1, at, at + 1], "+--"),
            ("mustBeGreaterOrEqualTo", [at - 1, at, at + 1], "++-"),
            ("mustBeLessThan", [at - 1, at, at + 1], "--+"),
            ("mustBeLessOrEqualTo", [at - 1, at, at + 1], "-++"),
            ("mustBeBetween", [[0, 9], [0, at], [8, 9]], "+--"),
            ("mustNotBeBetween", [[0, 9], [0, at], [8, 9]], "-++"),
        ]:
            quality += [{"metric": "nullValues", "unit": unit, operator: limit} for limit in limits]
            expected += ["passed" if verdict == "+" else "failed" for verdict in verdicts]
    contract = {"apiVersion": "v3.1.0", "schema": [{"name": "t", "properties": [{"name": "v", "quality": quality}]}]}
    assert [rule["status"] for rule in lake.scan("t", contract)["rules"][1:]] == expected


def test_one_object_of_several_must_be_chosen(lake):
    lake.write("copy", pa.table({"code": ["NO"]}))
    done = icegauge("scan", lake.folder / "copy", "--rules", lake.file(CONTRACT))
    assert done.returncode == 2 and "`--object NAME` from Staff, teams" in done.stderr
    assert lake.scan("copy", CONTRACT, "--object", "teams")["status"] == "passed"


def suggest(table, form):
    done = icegauge("suggest", table, "--format", form)
    assert done.returncode == 0, done.stderr
    return done.stdout


@pytest.mark.parametrize("form", ["rules", "odcs"])
def test_a_table_passes_what_is_suggested_for_it(lake, form):
    lake.write("random", random_rows(random.Random(0), 500))
    for table in (lake.folder / "random", EXAMPLES / "orders", PROJECT / "tests/fixtures/all_types"):
        text = suggest(table, form)
        assert yaml.safe_load(text)
        rules = lake.scan(table, text, "--no-profile")["rules"]
        assert len(rules) > 3 and [rule for rule in rules if rule["status"] != "passed"] == []


def test_keys_and_formats_are_confirmed_on_every_row(lake):
    rows = range(6000)
    mails = [f"u{n}@example.com" for n in rows]
    columns = {"id": list(rows), "nearly": [*rows[1:], 77], "mail": mails, "spoilt": [*mails[1:], "u5 at example.com"]}
    lake.write("t", pa.table(columns))
    found = {
        (rule["check"], rule.get("column")) for rule in yaml.safe_load(suggest(lake.folder / "t", "rules"))["rules"]
    }
    assert {("unique", "id"), ("pattern", "mail")} <= found
    assert not {("unique", "nearly"), ("pattern", "spoilt")} & found


def of_t(properties, quality=(), **top):
    return {"apiVersion": "v3.1.0", "schema": [{"name": "t", "properties": properties, "quality": [*quality]}], **top}


def test_rules_have_their_description_and_their_nearest_owner(lake):
    lake.write("t", pa.table({"a": [1], "b": [1]}))

    def owned(name):
        return {"customProperties": [{"property": "owner", "value": name}]}

    quality = [{"metric": "nullValues", "mustBe": 0, "description": "Billing needs it", **owned("billing")}]
    properties = [{"name": "a", "required": True, "quality": quality, **owned("sales")}, {"name": "b", "unique": True}]
    members = [
        {"username": "former", "role": "Owner", "dateOut": "2020-01-01"},
        {"username": "reader", "role": "analyst"},
        {"username": "present", "role": "Data Owner"},
    ]
    for team, last in [
        ({"name": "shop", "members": members}, "present"),
        (members, "present"),
        ({"name": "shop"}, "shop"),
    ]:
        rules = lake.scan("t", of_t(properties, team=team))["rules"]
        assert [(rule["owner"], rule.get("description")) for rule in rules] == [
            (last, None),
            ("sales", None),
            ("billing", "Billing needs it"),
            (last, None),
        ]


def test_json_text_is_checked_and_so_are_the_properties_in_it(lake):
    payloads = ['{"id": 1, "to": {"zip": "okapi"}}', '{"id": -1, "to": {}}', '{"id": "x"}', '{"id": null}', "{", None]
    lake.write("t", pa.table({"payload": payloads, "typed": payloads, "formatted": payloads}))
    zip_code = {"name": "zip", "required": True, "classification": "pii", "logicalTypeOptions": {"pattern": r"^\d+$"}}
    members = [
        {"name": "id", "logicalType": "integer", "required": True, "logicalTypeOptions": {"minimum": 0}},
        {"name": "to", "logicalType": "object", "properties": [zip_code]},
    ]
    properties = [
        {"name": "payload", "logicalType": "object", "physicalType": "json", "properties": members},
        {"name": "typed", "physicalType": "JSONB"},
        {"name": "formatted", "logicalType": "string", "logicalTypeOptions": {"format": "json"}},
    ]
    rules = lake.scan("t", of_t(properties))["rules"]
    assert {rule["name"]: sum(counts(rule)[1:4]) for rule in rules if rule["status"] != "passed"} == {
        "type(payload)": 1,
        "not_null(payload.id)": 2,
        "type(payload.id)": 1,
        "range(payload.id)": 2,
        "not_null(payload.to.zip)": 1,
        "pattern(payload.to.zip)": 1,
        "pattern(typed)": 1,
        "pattern(formatted)": 1,
    }
    assert "okapi" not in str(rules)


def test_a_custom_rule_for_icegauge_is_any_rule(lake):
    lake.write("t", pa.table({"n": [1, 2, 5]}))

    def custom(implementation, **keys):
        return {"type": "custom", "engine": "icegauge", "implementation": implementation, **keys}

    gaps = custom({"check": "continuous"}, name="no gaps", severity="warning", description="Numbered in order")
    others = [custom("check: failed_rows\nsql: SELECT * FROM t WHERE n > 1"), custom({"check": "rnage"}), custom("[]")]
    _, gaps, rows, *broken = lake.scan("t", of_t([{"name": "n", "quality": [gaps]}], others))["rules"]
    assert [gaps[key] for key in ("name", "severity", "description", "failed")] == [
        "no gaps",
        "warn",
        "Numbered in order",
        2,
    ]
    assert (rows["status"], rows["failed"], [rule["status"] for rule in broken]) == ("failed", 2, ["error"] * 2)
