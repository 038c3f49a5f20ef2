"""The rows that a table must have, and Iceberg's Java library as the judge of whether it has them.

Java is reached in Spark's JVM, but reads without Spark: a query would cost twenty times as much.
"""

import math
import operator
import re
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from datetime import date, datetime, timedelta
from decimal import Decimal
from random import Random
from typing import Any

import pyarrow as pa
from spark_session import spark_session
from writing_lake import Lake

Row = dict[str, Any]


@dataclass(frozen=True)
class Kind:
    sql: str
    arrow: pa.DataType
    # From the text that Java prints.
    parse: Callable[[str], Any]
    values: list


# Spark cannot make the folder of a partition whose escaped name has more than 255 bytes.
TEXTS = ["", "a", "a/b=c", "abc", "día", "語" * 28, "m" * 70 + "a", "m" * 70 + "z", "😀", "\uffee"]
DAYS = [date(1969, 12, 31), date(1970, 1, 1), date(2024, 2, 29), date(2024, 3, 1)]
MOMENTS = [datetime(year, 1, 1) + timedelta(microseconds=step) for year in (1970, 2025) for step in (-1, 0, 1)]
PRICES = [Decimal(text) for text in ("-1.29", "-0.01", "0.00", "1.28", "99999.99")]
LONG = Kind("bigint", pa.int64(), int, [-(2**62), -1, 0, 2**40])
KINDS = {
    "n": Kind("int", pa.int32(), int, [-11, -1, 0, 1, 10]),
    "s": Kind("string", pa.string(), str, TEXTS),
    "d": Kind("date", pa.date32(), date.fromisoformat, DAYS),
    "moment": Kind("timestamp_ntz", pa.timestamp("us"), datetime.fromisoformat, MOMENTS),
    "price": Kind("decimal(9, 2)", pa.decimal128(9, 2), Decimal, PRICES),
    "wide": Kind("decimal(24, 2)", pa.decimal128(24, 2), Decimal, [*PRICES, Decimal(f"-{'9' * 22}.00")]),
    "x": Kind("double", pa.float64(), float, [math.nan, -math.inf, -2.5, 0.1, 1e300]),
}
COMPARISONS = {
    "=": (operator.eq, "equal"),
    "<": (operator.lt, "lessThan"),
    ">=": (operator.ge, "greaterThanOrEqual"),
    "<=": (operator.le, "lessThanOrEqual"),
}


@dataclass
class Condition:
    """Neither a null nor a NaN meets a comparison. A value of `None` asks for the nulls, and NaN for the NaNs."""

    column: str
    sign: str
    value: Any

    def holds(self, row: Row) -> bool:
        own = row[self.column]
        if self.value is None or is_nan(self.value):
            return repr(own) == repr(self.value)
        return own is not None and not is_nan(own) and COMPARISONS[self.sign][0](own, self.value)


class Model:
    """Each row has an `id` of its own. `apart` are rows that `main` lacks, whose columns change with the table's."""

    def __init__(self, dice: Random) -> None:
        self.dice, self.columns, self.last_id = dice, {"id": LONG, **KINDS}, 0
        self.rows: list[Row] = []
        self.apart: list[Row] = []

    def definition(self) -> str:
        return ", ".join(f"{name} {kind.sql}" for name, kind in self.columns.items())

    def new_rows(self, most: int = 6) -> list[Row]:
        first, self.last_id = self.last_id + 1, self.last_id + self.dice.randint(2, most)
        return [
            {name: self.dice.choice([None, *kind.values]) for name, kind in self.columns.items()} | {"id": number}
            for number in range(first, self.last_id + 1)
        ]

    def arrow(self, rows: list[Row]) -> pa.Table:
        return pa.Table.from_pylist(rows, pa.schema({name: kind.arrow for name, kind in self.columns.items()}))

    def literal(self, column: str, value: Any) -> str:
        """As Spark and icegauge both read it."""
        return "NULL" if value is None else f"cast('{as_text(value)}' AS {self.columns[column].sql})"

    def values(self, rows: list[Row]) -> str:
        return ", ".join(f"({', '.join(self.literal(name, row[name]) for name in self.columns)})" for row in rows)

    def condition(self, columns: Iterable[str] | None = None) -> Condition:
        """It is about a value that some row has, so that it lies on the edge of some file's bounds."""
        column = self.dice.choice(list(columns or self.columns))
        value = self.dice.choice(self.rows)[column] if self.rows else None
        return Condition(column, self.dice.choice(list(COMPARISONS)), value)

    def where(self) -> tuple[str, Condition]:
        """Engines differ on NaN, so it is about no float."""
        found = self.condition(name for name, kind in self.columns.items() if kind.sql != "double")
        test = "IS NULL" if found.value is None else f"{found.sign} {self.literal(found.column, found.value)}"
        return f"{found.column} {test}", found

    def delete(self, condition: Condition) -> int:
        before, self.rows = len(self.rows), [row for row in self.rows if not condition.holds(row)]
        return before - len(self.rows)

    def add_column(self, name: str, kind: Kind) -> None:
        self.columns[name] = kind
        for row in self.rows + self.apart:
            row[name] = None

    def drop_column(self, name: str) -> None:
        del self.columns[name]

    def rename_column(self, name: str, new: str) -> None:
        self.columns = {new if known == name else known: kind for known, kind in self.columns.items()}
        for row in self.rows + self.apart:
            row[new] = row.pop(name)


class JavaTable:
    def __init__(self, spark: Any, name: str) -> None:
        iceberg = spark._jvm.org.apache.iceberg
        self.table = iceberg.spark.Spark3Util.loadIcebergTable(spark._jsparkSession, name)
        self.generics, self.expressions = iceberg.data.IcebergGenerics, iceberg.expressions.Expressions
        self.iterables, self.metadata = iceberg.relocated.com.google.common.collect.Iterables, iceberg.MetadataColumns
        # The row id that each `id` has been seen with.
        self.row_ids: dict[str, str] = {}

    def texts(self, scan: Any) -> list[list[str]]:
        """All in one call, since each takes a round trip. Under deletes, a row ends in its position."""
        return [row.split(", ") for row in re.findall(r"Record\((.*?)\)", self.iterables.toString(scan.build()))]

    def rows(self, model: Model, condition: Condition | None = None) -> list[Row]:
        scan = self.generics.read(self.table)
        return [
            {
                name: None if text == "null" else kind.parse(text)
                for (name, kind), text in zip(model.columns.items(), row, strict=False)
            }
            for row in self.texts(scan.where(self.expression(model, condition)) if condition else scan)
        ]

    def ids(self, ref: str = "main") -> list[int]:
        self.table.refresh()
        scan = self.generics.read(self.table).useSnapshot(self.table.snapshot(ref).snapshotId())
        return sorted(int(row[0]) for row in self.texts(scan))

    def expression(self, model: Model, condition: Condition) -> Any:
        make, column, value = self.expressions, condition.column, condition.value
        if value is None or is_nan(value):
            return make.isNull(column) if value is None else make.isNaN(column)
        literal = value if isinstance(value, int | float) else as_text(value)
        compared = getattr(make, COMPARISONS[condition.sign][1])(column, literal)
        # To Java a null is the least of all values, and NaN the greatest.
        both = getattr(make, "and")
        compared = both(compared, make.notNull(column))
        return both(compared, make.notNaN(column)) if model.columns[column].sql == "double" else compared

    def check(self, model: Model, pruned_scans: int = 3) -> None:
        """A full scan gives the model's rows, and a pruned one those of them that meet its condition."""
        self.table.refresh()
        full = self.rows(model)
        assert comparable(model, full) == comparable(model, model.rows)
        for condition in (model.condition() for _ in range(pruned_scans)):
            expected = filter(condition.holds, full)
            assert comparable(model, self.rows(model, condition)) == comparable(model, expected), condition

    def check_lineage(self) -> None:
        """On version 3, no row's id has changed since the last call, and no two rows share one."""
        schema = self.metadata.schemaWithRowLineage(self.table.schema())
        at = schema.columns().size() - 2
        found = {row[0]: row[at] for row in self.texts(self.generics.read(self.table).project(schema))}
        assert {key: found[key] for key in self.row_ids.keys() & found.keys()}.items() <= self.row_ids.items()
        self.row_ids |= {key: row_id for key, row_id in found.items() if row_id != "null"}
        assert len(set(self.row_ids.values())) == len(self.row_ids)


def is_nan(value: Any) -> bool:
    return isinstance(value, float) and math.isnan(value)


def as_text(value: Any) -> str:
    text = value.isoformat() if isinstance(value, date) else str(value)
    return {"nan": "NaN", "-inf": "-Infinity"}.get(text, text)


def comparable(model: Model, rows: Iterable[Row]) -> list[str]:
    """As text, by which NaN equals itself."""
    return [repr([row[name] for name in model.columns]) for row in sorted(rows, key=lambda row: row["id"])]


@contextmanager
def spark_on(lake: Lake) -> Iterator[Any]:
    """Its catalog `lake` is the lake's."""
    settings = {
        "spark.sql.catalog.lake.jdbc.schema-version": "V1",
        # The tables are tiny, so compiling costs more than it gains.
        "spark.driver.extraJavaOptions": "-XX:TieredStopAtLevel=1 -XX:+UseSerialGC",
        "spark.sql.codegen.wholeStage": "false",
        "spark.sql.codegen.factoryMode": "NO_CODEGEN",
        "spark.sql.adaptive.enabled": "false",
        "spark.sql.shuffle.partitions": "1",
    }
    with spark_session(lake.warehouse, settings) as session:
        yield session
