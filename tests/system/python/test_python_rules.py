"""Rules that are given as a list mean what they would in a file."""

import enum
import uuid
from datetime import UTC, date, datetime, time, timedelta, timezone
from decimal import Decimal
from pathlib import Path

import icegauge
import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from python_places import ORDERS, RULES


class Colour(enum.StrEnum):
    RED = "red"


EAST = timezone(timedelta(hours=5))
# What a rule allows, the column's value that it stands for, and a near one that it does not.
VALUES = [
    (2**63 - 1, 2**63 - 1, 2**63 - 2),
    (True, True, False),
    (1e-7, 1e-7, 1e-8),
    (Decimal("1E+2"), Decimal("100.00"), Decimal("100.01")),
    (Decimal("12345678901234567890.1"), Decimal("12345678901234567890.1"), Decimal("12345678901234567890.2")),
    (date(2026, 1, 2), date(2026, 1, 2), date(2026, 2, 1)),
    (time(1, 2, 3, 4), time(1, 2, 3, 4), time(1, 2, 3)),
    (datetime(2026, 1, 1, 5, tzinfo=EAST), datetime(2026, 1, 1, tzinfo=UTC), datetime(2026, 1, 1, 5, tzinfo=UTC)),
    (np.datetime64("2026-01-01T00:00:00", "ns"), datetime(2026, 1, 1), datetime(1970, 1, 1)),
    (np.int32(7), 7, 8),
    (np.bool_(True), True, False),
    (b"\x00\xff", b"\x00\xff", b"00ff"),
    (uuid.UUID(int=1), str(uuid.UUID(int=1)), ""),
    (Colour.RED, "red", "Colour.RED"),
    *((text, text, "other") for text in ["null", "${X}", "$${X}", "${not a name}", "a\n- b: '\"\\ 😀\u2028\x7f"]),
]


def test_values_keep_their_meaning():
    rows = pa.table({f"c{at}": [same, same, other] for at, (_, same, other) in enumerate(VALUES)})
    rules = [{"check": "allowed", "column": f"c{at}", "values": {value}} for at, (value, *_) in enumerate(VALUES)]
    assert [rule.missed for rule in icegauge.scan(rows, rules=rules).rules] == [1] * len(VALUES)


def test_durations_and_columns_of_values():
    rows = pd.DataFrame({"at": pd.to_datetime(["2026-01-01 00:00", "2026-01-01 01:30", "2026-01-01 04:30"])})
    rules = [
        {"check": "continuous", "column": "at", "every": timedelta(minutes=90)},
        {"check": "allowed", "column": "at", "values": rows["at"][:2]},
    ]
    assert [rule.missed for rule in icegauge.scan(rows, rules=rules).rules] == [1, 1]


def test_what_has_no_meaning_is_refused():
    with pytest.raises(TypeError, match="of the type object"):
        icegauge.scan(ORDERS, rules=[{"check": "allowed", "column": "status", "values": [object()]}])
    with pytest.raises(TypeError, match="in a list"):
        icegauge.scan(ORDERS, rules={"check": "unique", "column": "order_id"})
    with pytest.raises(icegauge.Error, match="fills only rules files"):
        icegauge.scan(ORDERS, rules=[{"check": "not_null", "column": "email", "where": "'${A}' = 'a'"}], var={"A": "a"})


def test_variables_fill_a_file(home):
    (home / "rules.yaml").write_text("rules: [{check: range, column: day, min: '${DAY}'}]")
    report = icegauge.scan(pa.table({"day": [date(2026, 1, 1)]}), rules="rules.yaml", var={"DAY": date(2026, 1, 2)})
    assert report.rules[0].missed == 1


def test_a_rules_table_starts_at_the_current_folder_or_is_data():
    customers = pl.from_arrow(icegauge.sql("examples/customers", "SELECT id FROM t"))
    lookup = {"check": "lookup", "column": "customer_id", "key": "id"}
    tables = ["examples/customers", Path("examples/customers"), customers]
    rules = [lookup | {"table": table, "name": f"lookup {at}"} for at, table in enumerate(tables)]
    query = {"check": "query", "sql": "SELECT count(*) FROM c", "tables": {"c": customers}, "min": len(customers)}
    report = icegauge.scan(ORDERS, rules=[RULES, *rules, query], no_profile=True)
    missed = [rule.missed for rule in report.rules if rule.check == "lookup"]
    assert missed == [missed[0]] * 4 and missed[0] > 0 and report.rules[-1].passed


def test_an_edited_list_keeps_its_history():
    rules = [{"check": "not_null", "column": "order_id"}]
    for more in ([], [{"check": "not_null", "column": "status"}]):
        icegauge.scan(ORDERS, rules=rules + more, state="state", no_profile=True)
    first, second = icegauge.history(ORDERS, state="state")
    assert first["series"] == second["series"]


def test_a_list_may_be_longer_than_a_pipe_or_an_argument():
    rules = [{"check": "allowed", "column": "n", "values": range(50_000)}]
    assert icegauge.scan(pa.table({"n": [49_999, 50_000]}), rules=rules).rules[0].missed == 1
