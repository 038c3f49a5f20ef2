"""A random table of hotel stays with nulls, deletes and several files, and DuckDB's copy of its live rows."""

import json
import random
from datetime import date, timedelta
from decimal import Decimal
from pathlib import Path
from typing import Any

import duckdb
import pyarrow as pa
import pyarrow.parquet as pq
from rules_lake import Json, Lake

from benchmarks.data.iceberg import DATA, EQUALITIES, POSITIONS, File, TableWriter, numbered, with_id

SCHEMA = pa.schema(
    [
        ("id", pa.int64()),
        ("hotel", pa.int32()),
        ("room", pa.int32()),
        ("guest", pa.string()),
        ("arrives", pa.date32()),
        ("leaves", pa.date32()),
        ("invoice", pa.int64()),
        ("paid", pa.decimal128(15, 2)),
        ("m_adults", pa.int32()),
        ("m_children", pa.int32()),
        ("payload", pa.string()),
    ]
)
POSITION_SCHEMA = pa.schema(
    [with_id(pa.field("file_path", pa.string()), 2147483546), with_id(pa.field("pos", pa.int64()), 2147483545)]
)
FIRST_DAY = date(1969, 11, 20)
HOTELS = [1, 2, 3]
# The last snapshot adds rows to this one.
BEFORE_THE_LOAD = 2
NOT_JSON = ["", "{", "{'pax': 1}", '{"via": "web"} x', "tru", "[1,", "01"]


def random_stay(rng: random.Random, number: int, hotel: int, null_shares: dict[str, float]) -> Json:
    arrives = FIRST_DAY + timedelta(rng.randrange(200))
    documents = [json.dumps({"pax": rng.randrange(-1, 9), "via": rng.choice(["web", "app", None])}), "[1, 2]", '"a"']
    stay: dict[str, Any] = {
        "room": rng.randrange(40),
        "guest": rng.choice(["secret", "Secret", "SECRET"]) + f"-{rng.randrange(600)}",
        "arrives": arrives,
        "leaves": arrives + timedelta(rng.choice([-1, 0, *[1, 1, 2, 3, 7, 30] * 4])),
        "invoice": rng.randrange(-20, 250),
        "paid": Decimal(rng.randrange(-500, 20_000)) / 100,
        "m_adults": rng.randrange(-1, 9),
        "m_children": rng.randrange(4),
        "payload": rng.choice(NOT_JSON) if rng.random() < 0.1 else rng.choices(documents, [8, 1, 1])[0],
    }
    kept = {name: None if rng.random() < null_shares[name] else value for name, value in stay.items()}
    return {"id": number, "hotel": hotel, **kept}


def write_stays(rng: random.Random, folder: Path) -> list[Json]:
    """Writes three commits: rows, deletes of some, and more rows. Gives the live rows, with their places and age."""
    writer, schema = TableWriter(folder, SCHEMA, partition="hotel"), numbered(SCHEMA)
    null_shares = {name: rng.choice([0.02, 0.1, 0.3]) for name in SCHEMA.names}
    numbers = iter(rng.sample(range(100_000), 1000))
    live: dict[int, Json] = {}

    def write(name: str, hotel: int, rows: pa.Table, content: int, **extra: object) -> File:
        path = folder / "data" / f"hotel={hotel}" / f"{name}.parquet"
        path.parent.mkdir(parents=True, exist_ok=True)
        pq.write_table(rows, path, row_group_size=32, use_dictionary=rng.random() < 0.6, store_schema=False)
        return File(path, len(rows), content, {"partition": {"hotel": hotel}, **extra})

    def append(name: str, hotel: int, is_new: bool) -> File:
        stays = [random_stay(rng, next(numbers), hotel, null_shares) for _ in range(rng.randrange(30, 90))]
        file = write(name, hotel, pa.Table.from_pylist(stays, schema), DATA)
        for pos, stay in enumerate(stays):
            live[stay["id"]] = stay | {"_file": str(file.path), "_pos": pos, "_is_new": is_new}
        return file

    def delete(hotel: int) -> list[File]:
        doomed = [live.pop(n) for n in rng.sample([n for n, stay in live.items() if stay["hotel"] == hotel], 16)]
        places = sorted((stay["_file"], stay["_pos"]) for stay in doomed[:8])
        positions = pa.Table.from_pylist([{"file_path": file, "pos": pos} for file, pos in places], POSITION_SCHEMA)
        keys = pa.Table.from_pylist(doomed[8:], pa.schema([schema.field("id")]))
        return [
            write("positions", hotel, positions, POSITIONS),
            write("keys", hotel, keys, EQUALITIES, equality_ids=[1]),
        ]

    writer.add([append(name, hotel, False) for name in "ab" for hotel in HOTELS]).commit()
    writer.add([file for hotel in HOTELS for file in delete(hotel)]).commit()
    writer.add([append("c", hotel, True) for hotel in HOTELS[1:]]).commit()
    return list(live.values())


def ledger_of(rng: random.Random, stays: list[Json]) -> pa.Table:
    """The stays as another system has them: some are lost or altered, and one room is its own."""
    rows = [stay for stay in stays if stay["room"] != 7 and rng.random() > 0.03]
    rows += [stay | {"room": 99} for stay in rows[:3]]
    extra = [Decimal(0)] * 30 + [Decimal("0.01"), Decimal(5)]
    rows = [
        row | {"paid": row["paid"] and row["paid"] + rng.choice(extra), "is_settled": rng.choice([True] * 9 + [None])}
        for row in rows
    ]
    return pa.Table.from_pylist(rows, SCHEMA.append(pa.field("is_settled", pa.bool_())))


def fill(rng: random.Random, lake: Lake) -> duckdb.DuckDBPyConnection:
    """The lake gets `stays`, and `ledger` with a branch `audit`. DuckDB gets all three as tables."""
    stays = write_stays(rng, lake.folder / "stays")
    ledger = ledger_of(rng, stays)
    main, audit = ledger[: len(ledger) - 12], ledger[len(ledger) - 12 :]
    table = lake.write("ledger", main[:200], main[200:])
    table.manage_snapshots().create_branch(table.current_snapshot().snapshot_id, "audit").commit()
    table.append(audit, branch="audit")
    places = [pa.field("_file", pa.string()), pa.field("_pos", pa.int64()), pa.field("_is_new", pa.bool_())]
    tables = {"stays": pa.Table.from_pylist(stays, pa.schema([*SCHEMA, *places])), "ledger": main, "audit": ledger}
    duck = duckdb.connect(config={"autoinstall_known_extensions": False, "threads": 1})
    for name, rows in tables.items():
        duck.from_arrow(rows).create(name)
    return duck
