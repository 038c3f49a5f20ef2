"""Seeded tables, each with a fault in one commit and one segment, amid misses that fall at random."""

import datetime
from dataclasses import dataclass

import numpy as np
import pyarrow as pa
from rules_lake import Json

START = datetime.datetime(2026, 1, 1)
LEAST_PLANTED = 30

# For each check: its rule, and SQL for the rows that miss and for those that are judged.
CHECKS = {
    "range": ({"check": "range", "column": "amount", "min": 0}, "amount < 0", "amount is not null"),
    "not_null": ({"check": "not_null", "column": "code"}, "code is null", "true"),
    "pattern": ({"check": "pattern", "column": "code", "regex": "c[0-9]+"}, "code not like 'c%'", "true"),
    "expression": ({"check": "expression", "sql": "amount <= cap"}, "amount > cap", "amount is not null"),
    "lookup": ({"check": "lookup", "column": "shop", "table": "shops", "key": "shop"}, "shop >= 900", "true"),
    "unique": ({"check": "unique", "column": "id"}, "id in (select id from t group by id having count(*) > 1)", "true"),
}
SHOPS = pa.table({"shop": np.arange(900)})


@dataclass
class Fault:
    check: str
    loads: list[pa.Table]
    misses: list[int]
    partition: str | None
    # Neither is set where the misses are spread evenly.
    commit: int | None
    segment: Json | None


def category(rng: np.random.Generator, rows: int) -> pa.Array:
    """Of any type, with 2 to 40 values that are even or skewed, and perhaps nulls."""
    count = int(rng.choice([2, 3, 4, 6, 10, 16, 40]))
    weights = 1 / np.arange(1, count + 1) ** rng.choice([0, 0, 0.7])
    codes = rng.choice(count, rows, p=weights / weights.sum())
    nulls = rng.random(rows) < rng.choice([0, 0, 0.1])
    values = [
        np.array([f"v{code}" for code in range(count)])[codes],
        codes * 10,
        codes == 0,
        np.datetime64("2020-01-01") + codes,
        codes / 4,
    ]
    return pa.array(values[rng.choice(5, p=[0.5, 0.2, 0.1, 0.1, 0.1])], mask=nulls)


def mirrors(rng: np.random.Generator, commit: np.ndarray) -> dict[str, pa.Array]:
    """Some of the columns that follow the commit: closely, with stragglers, or over runs of commits."""
    late = (rng.random(len(commit)) < 0.05) * rng.integers(0, 20, len(commit))
    seconds = (commit - late) * 86_400 + rng.integers(0, 86_400, len(commit))
    columns = {
        "load_id": pa.array(np.char.add("load-", commit.astype(str))),
        "loaded_at": pa.array(np.datetime64(START, "us") + seconds.astype("timedelta64[s]")),
        "week": pa.array(commit // 3),
        "half_day": pa.array(commit * 2 + rng.integers(0, 2, len(commit))),
    }
    return {name: column for name, column in columns.items() if rng.random() < 0.6}


def pick_segment(rng: np.random.Generator, columns: dict[str, pa.Array], within: np.ndarray):
    """The values of a random row of the commit. Each leaves out many rows, or it would be no condition."""
    keyed = {}
    for name, column in columns.items():
        by_day = pa.types.is_timestamp(column.type)
        values = column.cast(pa.date32()) if by_day else column
        values = values.cast(pa.string()) if pa.types.is_date(values.type) else values
        keyed[f"day({name})" if by_day else name] = np.array(values.to_pylist(), dtype=object)
    size = rng.integers(1, 3)
    for _ in range(1000):
        row = rng.choice(np.flatnonzero(within))
        segment = {str(key): keyed[key][row] for key in rng.choice(list(keyed), size, replace=False)}
        masks = [keyed[key] == value for key, value in segment.items()]
        rows = np.logical_and.reduce([within, *masks])
        if all(mask.mean() < 0.6 for mask in masks) and rows.sum() >= LEAST_PLANTED:
            return segment, rows
    raise AssertionError("no segment is large enough")


def make(seed: int, is_planted: bool = True) -> Fault:
    rng = np.random.default_rng([seed, is_planted])
    sizes = rng.integers(1500, 5000, rng.integers(3, 11))
    commit = np.repeat(np.arange(len(sizes)), sizes)
    rows = len(commit)
    columns = {f"c{index}": category(rng, rows) for index in range(rng.integers(3, 10))}
    seconds = rng.integers(0, rng.integers(3, 12) * 86_400, rows).astype("timedelta64[s]")
    columns["seen_at"] = pa.array(np.datetime64(START, "us") + seconds)

    guilty, segment = None, None
    is_bad = rng.random(rows) < rng.choice([0.001, 0.01, 0.1, 0.5])
    if is_planted:
        guilty = int(rng.integers(len(sizes)))
        segment, inside = pick_segment(rng, columns, commit == guilty)
        rate = rng.uniform(max(0.1, LEAST_PLANTED / inside.sum()), 1)
        is_bad = inside & (rng.random(rows) < rate)
        is_bad |= rng.random(rows) < rng.choice([0, 0.2, 0.5, 1]) * is_bad.mean()

    check = list(CHECKS)[seed % len(CHECKS)]
    judged = {
        "id": np.arange(rows),
        "amount": rng.uniform(0, 100, rows).round(2),
        "cap": rng.uniform(100, 200, rows).round(2),
        "code": np.char.add("c", rng.integers(0, 50, rows).astype(str)).astype(object),
        "shop": rng.integers(0, 900, rows),
    }
    if check == "unique":
        pairs = np.flatnonzero(is_bad)
        is_bad[pairs[len(pairs) // 2 * 2 :]] = False
        judged["id"][pairs[1::2]] = pairs[: len(pairs) // 2 * 2 : 2]
    else:
        name, value = {
            "range": ("amount", -1),
            "not_null": ("code", None),
            "pattern": ("code", "n/a"),
            "expression": ("amount", 999),
            "lookup": ("shop", 901),
        }[check]
        judged[name][is_bad] = value
    judged["amount"] = pa.array(judged["amount"], mask=(rng.random(rows) < 0.1) & ~is_bad & is_planted)

    table = pa.table(judged | mirrors(rng, commit) | columns)
    narrow = [name for name, it in columns.items() if it.type == pa.string() and len(it.unique()) <= 6]
    partition = str(rng.choice(narrow)) if narrow and rng.random() < 0.4 else None
    loads = [table.filter(commit == index) for index in range(len(sizes))]
    return Fault(check, loads, np.bincount(commit, is_bad).astype(int).tolist(), partition, guilty, segment)
