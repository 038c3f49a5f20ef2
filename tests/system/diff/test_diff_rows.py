"""`diff --rows` against a model: every type, other formats, little memory and a cluster."""

import datetime as dt
import json
import math
import os
import random
import uuid
from collections import Counter
from decimal import Decimal

import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv
import pyarrow.orc
import pyarrow.parquet as pq
import pytest
from diff_model import diff, model, rows_of
from rules_lake import icegauge

SEEDS = range(int(os.environ.get("ICEGAUGE_DIFF_SEEDS", "4")))
POINT = pa.struct([("x", pa.int32()), ("tags", pa.list_(pa.string()))])
# Each column has few values, and those that are most easily taken for one another.
COLUMNS = {
    "flag": (pa.bool_(), [True, False]),
    "small": (pa.int32(), [0, 1, -1, 2**31 - 1]),
    "big": (pa.int64(), [0, 2**53, 2**53 + 1, -(2**63)]),
    "real": (pa.float64(), [0.0, -0.0, math.nan, math.inf, 0.1, math.nextafter(0.1, 1)]),
    "price": (pa.decimal128(38, 2), [Decimal("0.00"), Decimal("0.01"), Decimal("1" + "0" * 35 + ".00")]),
    "day": (pa.date32(), [dt.date(1970, 1, 1), dt.date(1969, 12, 31), dt.date(9999, 12, 31)]),
    "at": (pa.timestamp("us", "UTC"), [dt.datetime(9999, 1, 1, 0, 0, 0, n, dt.UTC) for n in (0, 1)]),
    "clock": (pa.time64("us"), [dt.time(0), dt.time(0, 0, 0, 1)]),
    "text": (pa.string(), ["", " ", "a", "A", "é", "x" * 5000 + "a", "x" * 5000 + "b"]),
    "bytes": (pa.binary(), [b"", b"\0", b"\0\0"]),
    "list": (pa.list_(pa.int64()), [[], [None], [0], [1, 2], [2, 1], [1, 2, None]]),
    "map": (pa.map_(pa.string(), pa.int32()), [[], [("a", 1), ("b", 2)], [("b", 2), ("a", 1)], [("a", 2), ("b", 1)]]),
    "point": (POINT, [{"x": x, "tags": tags} for x in (None, 0) for tags in (None, [], ["a", "b"], ["ab"])]),
}


def random_sides(rng):
    ids = rng.choice([30, 3000])

    def value(name):
        if name == "id":
            return None if rng.random() < 0.01 else rng.randrange(ids)
        return rng.choice([None, *COLUMNS[name][1]])

    names = ["id", *rng.sample(list(COLUMNS), rng.choice([2, len(COLUMNS)]))]
    old = [{name: value(name) for name in names} for _ in range(600)]
    new = [row | {name: value(name) for name in rng.sample(names, rng.choice([0, 0, 1, 1, 2]))} for row in old[20:]]
    new += rng.sample(new, 10)
    rng.shuffle(new)
    schema = pa.schema([(name, COLUMNS.get(name, [pa.int64()])[0]) for name in names])
    return [pa.Table.from_pylist(rows, schema) for rows in (old, new)]


@pytest.mark.parametrize("seed", SEEDS)
def test_counts_and_rows_are_the_models_for_every_type(lake, server, seed):
    rng = random.Random(seed)
    old, new = random_sides(rng)
    lake.write("old", old[:100], old[100:])
    lake.write("new", *[part.select(new.column_names[::-1]) for part in (new[:400], new[400:])])
    for key in (["id"], [], ["id", old.column_names[1]]):
        changes, rows = model(old, new, key)
        examples = []
        for where in (["--memory", "16MiB"], ["--server", server]):
            out = lake.folder / "out"
            found = diff(
                lake.folder / "old", lake.folder / "new", "--key", ",".join(key), "--changed-rows", out, *where
            )
            assert found["changes"] == changes
            assert list(found["changes"]["columns"].values()) == sorted(changes["columns"].values(), reverse=True)
            written = rows_of(pq.read_table(out / "changed-rows.parquet"), [*old.column_names, "_change"])
            assert Counter(written) == rows
            assert [found[side]["rows"] for side in ("from", "to")] == [len(old), len(new)]
            examples.append(found["examples"])
        assert examples[0] == examples[1]
        assert all(
            it["before"].keys() == it["after"].keys() != set() for it in examples[0] if it["change"] == "changed"
        )


def numbers(rows, **columns):
    return pa.table({"id": pa.array(range(rows), pa.int64())} | columns)


def test_all_rows_may_differ_and_one_key_may_have_most_within_little_memory(lake, server):
    rows = 200_000
    ids = numbers(rows)["id"]
    lake.write("old", numbers(rows, a=ids, b=ids, one=pa.repeat(1, rows), few=pc.divide(ids, 50_000)))
    later = pc.add(ids, 1)
    lake.write("new", numbers(rows, a=later, b=later, one=pa.repeat(1, rows), few=pc.divide(later, 50_000)))
    sides = lake.folder / "old", lake.folder / "new"
    for where in (["--memory", "16MiB"], ["--server", server]):
        changes = diff(*sides, "--key", "id", *where)["changes"]
        assert (changes["changed"], changes["columns"]) == (rows, {"a": rows, "b": rows, "few": 4})
        changes = diff(*sides, "--key", "one", "--ignore", "id", *where)["changes"]
        assert changes == {"same": rows - 1, "added": 1, "removed": 1, "changed": 0, "columns": {}, "duplicate_keys": 1}
        found = diff(*sides, "--columns", "few", *where)
        assert [(it["change"], it["before"] or it["after"]) for it in found["examples"]] == [
            ("added", {"few": 4}),
            ("removed", {"few": 0}),
        ]


def test_a_few_rows_that_changed_in_several_columns_are_found_among_many(lake):
    rows = 50_000
    ids = numbers(rows)["id"]
    is_edited = pc.equal(pc.bit_wise_and(ids, 1023), 7)
    words = pc.cast(pc.bit_wise_and(ids, 3), pa.string())
    lake.write("old", numbers(rows, a=ids, b=words, c=words), **{"write.parquet.page-row-limit": "500"})
    lake.write("new", numbers(rows, a=pc.if_else(is_edited, 0, ids), b=pc.if_else(is_edited, None, words), c=words))
    sides = lake.folder / "old", lake.folder / "new", "--key", "id"
    for options, same in (([], rows - 49), (["--where", "id % 8 = 7"], rows // 8 - 49)):
        changes = diff(*sides, *options)["changes"]
        assert (changes["same"], changes["changed"], changes["columns"]) == (same, 49, {"a": 49, "b": 49})


def test_a_tolerance_covers_numbers_alone(lake):
    def side(real, price, note):
        prices = pa.array([price and Decimal(price) for price in price], pa.decimal128(9, 2))
        return numbers(6, real=pa.array(real, pa.float64()), price=prices, note=note)

    lake.write("old", side([1, 100, 0.0, None, math.inf, 1], ["1.00"] * 6, list("aaaaaa")))
    lake.write(
        "new", side([1.005, 100.5, -0.0, 0, 1e308, 1.001], ["1.01", "1.00", "1.02", *["1.00"] * 3], list("aaaaab"))
    )
    sides = lake.folder / "old", lake.folder / "new", "--key", "id"
    assert diff(*sides)["changes"]["columns"] == {"real": 6, "price": 2, "note": 1}
    found = diff(*sides, "--tolerance", "0.01", "--changed-rows", lake.folder / "out.parquet")
    assert (found["changes"]["same"], found["changes"]["columns"]) == (1, {"real": 3, "price": 1, "note": 1})
    assert {it["key"]["id"]: list(it["after"]) for it in found["examples"]} == {
        1: ["real"], 2: ["price"], 3: ["real"], 4: ["real"], 5: ["note"]
    }  # fmt: skip
    assert sorted(pq.read_table(lake.folder / "out.parquet")["id"].to_pylist()) == sorted([1, 2, 3, 4, 5] * 2)
    assert diff(*sides, "--tolerance", "2%", "--ignore", "note", "--where", "id NOT IN (3, 4)")["status"] == "passed"


def test_columns_of_other_types_and_cases_are_compared_where_they_can_be(lake):
    token = uuid.UUID(int=7)
    old = {
        "ID": pa.array([1, 2], pa.int32()),
        "scaled": pa.array([Decimal("1.50"), Decimal("2.50")], pa.decimal128(5, 2)),
        "whole": pa.array([3, 4]),
        "token": pa.array([token.bytes] * 2, pa.uuid()),
        "day": pa.array([dt.date(2024, 1, 1)] * 2),
        "code": ["1", "2"],
        "s": [{"a": 1, "b": 2}] * 2,
    }
    new = {
        "id": pa.array([1, 2], pa.int64()),
        "scaled": pa.array([Decimal("1.500"), Decimal("2.501")], pa.decimal128(9, 3)),
        "whole": pa.array([3.0, 4.5]),
        "token": [str(token), "none"],
        "day": pa.array([dt.datetime(2024, 1, 1), dt.datetime(2024, 1, 1, 1)]),
        "code": [1, 2],
        "s": [{"b": 2, "a": 1}, {"b": 1, "a": 2}],
    }
    lake.write("old", pa.table(old))
    lake.write("new", pa.table(new))
    sides = lake.folder / "old", lake.folder / "new"
    found = diff(*sides, "--key", "id", "--changed-rows", lake.folder / "out.parquet")
    assert found["changes"]["same"] == 1
    assert found["changes"]["columns"] == dict.fromkeys(["scaled", "whole", "token", "day", "s"], 1)
    assert [(it["column"], it["change"], it["compared"]) for it in found["schema"]] == [
        ("id", "promoted", True),
        *[(name, "retyped", True) for name in ("scaled", "whole", "token")],
        ("day", "promoted", True),
        ("code", "retyped", False),
    ]
    before, after = pq.read_table(lake.folder / "out.parquet").to_pylist()
    assert (before["token"], before["s"], before["code_"], after["code"]) == (str(token), {"a": 1, "b": 2}, "2", 2)
    assert diff(*sides, "--where", "id = 1")["changes"]["same"] == 1
    assert diff(*sides, "--where", "id = 1", "--columns", "day,s.a")["status"] == "passed"


def test_files_of_any_format_equal_the_table_that_they_came_from(lake):
    days = [dt.date(2024, 1, 1), None, dt.date(1969, 12, 31)]
    price = pa.array([Decimal("1.10"), None, Decimal("-3.00")], pa.decimal128(9, 2))
    rows = numbers(3, zip=["007", "010", None], day=days, price=price)
    lake.write("t", rows)
    pq.write_table(rows, lake.folder / "a.parquet")
    pyarrow.orc.write_table(rows, lake.folder / "a.orc")
    pyarrow.csv.write_csv(rows, lake.folder / "a.csv")
    (lake.folder / "a.jsonl").write_text("".join(json.dumps(row, default=str) + "\n" for row in rows.to_pylist()))
    for name in ("a.parquet", "a.orc", "*.csv", "a.jsonl"):
        for sides in ((lake.folder / "t", lake.folder / name), (lake.folder / name, lake.folder / "a.parquet")):
            found = diff(*sides)
            assert (found["status"], found["changes"]["same"], found["schema"]) == ("passed", 3, []), name
    (lake.folder / "b.csv").write_text("id,zip,day,price\n0,7,2024-01-01,1.1\n")
    found = diff(lake.folder / "t", lake.folder / "b.csv", "--key", "id")
    assert (found["changes"]["removed"], found["examples"][0]["after"]) == (2, {"zip": "7"})


def test_sides_are_chosen_by_branch_tag_or_time_and_the_key_by_the_identifier_fields(lake):
    schema = pa.schema([pa.field("id", pa.int64(), nullable=False), ("name", pa.string())])
    table = lake.write("t", pa.table([[1, 2], ["a", "b"]], schema=schema))
    with table.update_schema() as update:
        update.set_identifier_fields("id")
    first = table.current_snapshot()
    table.manage_snapshots().create_tag(first.snapshot_id, "2030-01-01").commit()
    table.overwrite(pa.table([[1, 2], ["a", "c"]], schema=schema))
    then = dt.datetime.fromtimestamp(first.timestamp_ms / 1000, dt.UTC).isoformat()
    for start in (first.snapshot_id, "2030-01-01", then):
        found = diff(lake.folder / "t", "--from", start, "--to", "main")
        assert (found["key"], found["changes"]["changed"]) == (["id"], 1)
        profiles = json.loads(icegauge("diff", lake.folder / "t", "--from", start, "--format", "json").stdout)
        assert profiles["from"]["table"]["snapshot_id"] == str(first.snapshot_id)
    assert diff(lake.folder / "t", "--from", then, "--no-key")["changes"]["added"] == 1
    lake.write("other", numbers(5))
    profiles = json.loads(icegauge("diff", lake.folder / "t", lake.folder / "other", "--format", "json").stdout)
    assert (profiles["from"]["rows"], profiles["to"]["rows"]) == (2, 5)


def test_every_format_shows_both_values_as_text_and_none_that_is_redacted(lake):
    long = "the same words " * 20
    lake.write(
        "old", numbers(3, note=["<b>\x1b[2J", long + "one", "vanished"], mail=["secret-a"] * 3), partition="mail"
    )
    lake.write("new", numbers(2, note=["<i>", long + "two"], mail=["secret-a", "secret-b"]), partition="mail")
    files = [lake.folder / f"out.{ending}" for ending in ("txt", "html", "json", "csv")]
    outputs = [*[part for file in files[:3] for part in ("-o", file)], "--changed-rows", files[3]]
    command = ["diff", lake.folder / "old", lake.folder / "new", "--rows", "--key", "id", *outputs]
    assert icegauge(*command, "--redact", "mail").returncode == 1
    text, page, report, rows = (file.read_text() for file in files)
    assert "secret" not in text + page + report + rows and "\x1b" not in text + page + report
    assert json.loads(report)["changes"]["columns"] == {"note": 2, "mail": 1}
    assert [line.split() for line in text.splitlines() if "redacted" in line] == [["mail", "redacted", "redacted"]]
    assert any("words one" in line and "words two" in line for line in text.splitlines())
    assert "0 same · 0 added · 1 removed · 2 changed" in text
    assert "<del>&lt;b&gt;" in page and "<ins>two</ins>" in page
    lake.write("bare", numbers(2))
    assert icegauge(*command[:2], lake.folder / "bare", *command[3:], "--redact", "mail").returncode == 1
    assert "vanished" in files[3].read_text() and not any("secret" in file.read_text() for file in files)
    assert icegauge(*command, "--no-values").returncode == 1
    assert not any(word in file.read_text() for file in files for word in ("secret", "same words", "vanished"))
