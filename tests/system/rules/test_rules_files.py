"""Rules that come from several files, or stand for several columns, give what DuckDB gives."""

import json
import random
import re

import pytest
from new_checks_tables import fill
from rules_lake import Lake, errors, icegauge


@pytest.fixture(scope="module")
def stays(tmp_path_factory):
    lake = Lake(tmp_path_factory.mktemp("lake"))
    return lake, fill(random.Random(0), lake)


def below(column, least):
    return {"check": "range", "column": column, "min": least}


def failed(duck, column, least):
    return duck.sql(f"SELECT count(*) FROM stays WHERE {column} < {least}").fetchall()[0][0]


def write(path, **tree):
    path.parent.mkdir(exist_ok=True)
    path.write_text(json.dumps(tree, indent=1))
    return path


def test_columns_and_patterns_make_a_rule_each(stays):
    lake, duck = stays
    rule = {"check": "range", "columns": ["m_children", "invoice", "m_*"], "min": 1, "owner": "desk", "x-ticket": 7}
    found = [(it["columns"], it["failed"], it["owner"]) for it in lake.scan("stays", [rule])["rules"]]
    assert found == [([name], failed(duck, name, 1), "desk") for name in ("m_children", "invoice", "m_adults")]


def test_a_pattern_that_matches_nothing_is_an_error_that_names_its_file(stays):
    lake, _ = stays
    (message,) = errors(lake.scan("stays", [{"check": "not_null", "columns": ["room", "n_*"]}])).values()
    assert "`n_*`" in message and "rules.yaml" in message


def test_included_and_repeated_files_each_count_once(stays):
    lake, duck = stays
    lookup = {"check": "lookup", "column": "id", "table": "../ledger"}
    write(lake.folder / "shared/money.yaml", rules=[below("paid", 0), lookup], include=["../rooms.yaml"])
    rooms = write(lake.folder / "rooms.yaml", rules=[below("room", 5)], include=["shared/money.yaml"], redact=["guest"])
    guests = write(lake.folder / "guests.yaml", rules=[below("m_adults", 1), below("guest", "a")])
    tree = {"include": ["shared/money.yaml"], "rules": [below("invoice", 0)]}
    report = lake.scan("stays", tree, "--rules", guests, "--rules", rooms)
    (lost,) = duck.sql("SELECT count(*) FROM stays ANTI JOIN ledger USING (id)").fetchall()[0]
    assert [(rule["file"].split("/")[-1], rule["failed"]) for rule in report["rules"]] == [
        ("rules.yaml", failed(duck, "invoice", 0)),
        ("money.yaml", failed(duck, "paid", 0)),
        ("money.yaml", lost),
        ("rooms.yaml", failed(duck, "room", 5)),
        ("guests.yaml", failed(duck, "m_adults", 1)),
        ("guests.yaml", failed(duck, "guest", "'a'")),
    ]
    assert "secret-" not in json.dumps(report).lower()


@pytest.mark.parametrize("form", ["text", "json", "html", "markdown", "junit"])
def test_an_error_names_the_included_file_and_its_line(stays, form):
    lake, _ = stays
    write(lake.folder / "typo.yaml", rules=[below("pade", 0)])
    rules = lake.file({"include": ["typo.yaml"], "rules": [below("invoice", 0)]})
    done = icegauge("scan", lake.folder / "stays", "--rules", rules, "--format", form)
    assert done.returncode == 2
    for output in (done.stdout, done.stderr):
        assert re.search(r"typo\.yaml[:,]\s+line\s+3", output), output


def test_a_missing_include_is_never_a_pass(stays):
    lake, _ = stays
    rules = lake.file({"include": ["gone.yaml"], "rules": [below("id", 0)]})
    done = icegauge("scan", lake.folder / "stays", "--rules", rules)
    assert done.returncode == 2 and "gone.yaml" in done.stderr and "rules.yaml" in done.stderr
