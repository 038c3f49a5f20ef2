"""What `suggest` offers, what it points at, and what it leaves out."""

import datetime
import random

import pyarrow as pa
import pytest
import yaml
from rules_lake import icegauge

ROWS = 6000


def suggest(lake, *options):
    """The text, once the table is seen to pass it."""
    done = icegauge("suggest", lake.folder / "t", *options)
    assert done.returncode == 0, done.stderr
    assert {rule["status"] for rule in lake.scan("t", done.stdout, "--no-profile")["rules"]} == {"passed"}
    return done.stdout


def rules(text):
    return {(rule.pop("check"), rule.pop("column", None)): rule for rule in yaml.safe_load(text)["rules"]}


def line(text, *words):
    (found,) = [line for line in text.splitlines() if all(word in line for word in words)]
    return found


def column(make, *planted):
    """The planted values lie in the middle."""
    values = [make(n) for n in range(ROWS - len(planted))]
    return values[: ROWS // 2] + list(planted) + values[ROWS // 2 :]


@pytest.fixture
def planted(lake):
    rng = random.Random(1)
    columns = {
        "distance": column(lambda _: rng.randint(80, 2600), -10_000),
        "age": column(lambda _: rng.randint(18, 90), 999, 999),
        "price": column(lambda _: round(rng.uniform(1, 100), 2), -3.5),
        "delay": column(lambda _: int(rng.expovariate(1 / 20)) - 10),
        "day": column(lambda n: datetime.date(2024, 1, 1) + datetime.timedelta(n % 700), datetime.date(1970, 1, 1)),
        "state": column(lambda n: f"S{n % 50}", "s7 ", "s7 ", "\n- {x: \x1b"),
        "order": column(lambda n: f"ORD-{n * 7:06}", "n/a"),
    }
    return lake.write("t", pa.table(columns))


def test_outliers_are_named_and_left_outside_the_limits(lake, planted):
    text = suggest(lake)
    found = rules(text)
    assert found["range", "distance"] == {"min": 0, "max": 4000, "max_failed": 1}
    assert found["range", "age"]["max_failed"] == 2 and 90 < found["range", "age"]["max"] < 400
    assert (found["range", "price"]["min"], found["range", "price"]["max_failed"]) == (0, 1)
    assert "2019" < found["range", "day"]["min"] < "2024" and "max_failed" not in found["range", "delay"]
    assert -150 < found["range", "delay"]["min"] < -10
    assert found["allowed", "state"] == {"values": sorted(f"S{n}" for n in range(50)), "max_failed": 3}
    assert line(text, "range", "distance").endswith("# CHECK: 1 outlier, as low as -10000")
    assert '"s7 " (2)' in line(text, "allowed", "state") and "\x1b" not in text
    assert line(text, "pattern", "order").startswith('  # - {check: pattern, column: order, regex: "ORD-[0-9]{6}"}')
    assert '"n/a"' in line(text, "pattern", "order")
    assert all("  # " in it for it in text.splitlines() if it.startswith("  - "))


@pytest.mark.parametrize("form", ["rules", "odcs"])
def test_one_more_outlier_fails(lake, planted, form):
    text = suggest(lake, "--format", form)
    row = {"distance": -1, "age": 999, "price": -1.0, "delay": 0, "day": datetime.date(1970, 1, 2), "state": "?"}
    planted.append(pa.Table.from_pylist([row | {"order": "ORD-999999"}]))
    failed = [rule["columns"] for rule in lake.scan("t", text)["rules"] if rule["status"] == "failed"]
    assert failed == [["distance"], ["age"], ["price"], ["day"], ["state"]]


@pytest.mark.parametrize("options", [["--no-values"], ["--redact", "distance,age,price,day,state,order"]])
def test_comments_hold_no_redacted_value(lake, planted, options):
    text = suggest(lake, *options)
    assert not [value for value in ("10000", "999", "3.5", "1970", "S7", "s7", "ORD", "n/a") if value in text]


def test_ids_get_their_shape_and_words_get_none(lake):
    rng = random.Random(2)
    columns = {
        "invoice": column(lambda n: f"INV/{2024 + n % 2}.{n:05}"),
        "user": column(lambda n: f"u{n}"),
        "digest": column(lambda _: f"{rng.getrandbits(128):032x}"),
        "airport": column(lambda _: "".join(rng.choices("ABCDEFGH", k=3))),
        "word": column(lambda _: "".join(rng.choices("abcdefgh", k=rng.randint(3, 9)))),
        "many": column(lambda n: f"kind {n % 51}"),
    }
    lake.write("t", pa.table(columns))
    found = rules(suggest(lake))
    assert {name: rule["regex"] for (check, name), rule in found.items() if check == "pattern"} == {
        "invoice": r"INV/[0-9]{4}\.[0-9]{5}",
        "user": "u[0-9]+",
        "digest": "[0-9a-f]{32}",
        "airport": "[A-Z]{3}",
    }
    assert not [name for check, name in found if check == "allowed"]
    assert r'pattern: "^INV/[0-9]{4}\\.[0-9]{5}$"' in suggest(lake, "--format", "odcs")


@pytest.mark.parametrize("rows", [12, 200])
def test_what_a_small_table_keeps_by_chance_is_left_out(lake, rows):
    others = random.Random(3).sample(range(10**6), rows)
    lake.write("t", pa.table({"id": range(rows), "customer_id": others, "name": [f"Ann {n}" for n in others]}))
    text = suggest(lake)
    assert [name for check, name in rules(text) if check == "unique"] == ["id"]
    if rows == 12:
        assert set(rules(text)) == {("schema", None), ("metric", None), ("not_null", "id"), ("unique", "id")}
        assert "only 12 rows" in text
