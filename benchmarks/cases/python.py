"""What the Python package adds to each command's own time, on small tables and on large ones."""

import os
import shutil
import sys
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import partial
from importlib import import_module
from pathlib import Path
from typing import Any
from unittest.mock import patch

from data import Data, data_files, variants
from harness import answers
from harness.answers import Figures
from harness.bench import Bench, Case, Group
from harness.rows import BASELINE_COLUMNS, Row, Target, against_baseline
from harness.timing import Run, clocked

from .features import LINE_KEY, LINEITEM, QUERIES, shrunk
from .rows import IN_PIECES, REBUILT

sys.path.append(str(Path(__file__).parents[2] / "python"))

ADDED_SECONDS = 0.01


@dataclass
class Function:
    """Its name is that of its command, and its keywords are the command's options."""

    name: str
    tables: list[Data]
    # Takes the command's JSON.
    figures: Callable[[Any], Figures]
    options: dict[str, object]
    # Takes a place for a new table, and the folder of each of `tables`.
    operands: Callable[..., list[object]] = lambda _, *tables: list(tables)

    def flags(self) -> list[str]:
        return [f"--{name}" if value is True else f"--{name}={value}" for name, value in self.options.items()]

    def run(self, small: bool, bench: Bench, *tables: Path) -> Iterator[Row]:
        function, place = getattr(import_module("icegauge"), self.name), bench.icegauge.scratch / "written"
        operands = self.operands(place, *tables)

        def by_command() -> Run:
            shutil.rmtree(place, ignore_errors=True)
            return bench.icegauge.json(self.name, *operands, *self.flags(), figures=self.figures)

        def by_function() -> Run:
            shutil.rmtree(place, ignore_errors=True)
            with patch.dict(os.environ, bench.icegauge.env, ICEGAUGE_BIN=str(bench.icegauge.binary)):
                seconds, result = clocked(lambda: function(*operands, **self.options))
            return Run(seconds, self.figures(result.to_pylist() if self.name == "sql" else result.json))

        ours, command = bench.turns(by_function, by_command)
        ours.check("the function", "the command", command.figures)
        target = Target(seconds=round(command.seconds + ADDED_SECONDS, 3)) if small else Target(longer=1.1)
        yield against_baseline(f"`{self.name}`, {'small' if small else 'large'}", ours, "The command", command, target)

    def case(self, small: bool) -> Case:
        tables = [shrunk(table) if small else table for table in self.tables]
        return Case(f"{self.name}/{'small' if small else 'large'}", partial(self.run, small), tables)


def keys(*names: str) -> Callable[[Any], Figures]:
    return lambda told: {name: told[name] for name in names}


FUNCTIONS = [
    Function("scan", [LINEITEM], keys("rows", "status"), {}),
    Function(
        "sql",
        [LINEITEM],
        lambda rows: answers.of_query(map(str, row.values()) for row in rows),
        {},
        lambda _, table: [table, QUERIES["filter"]],
    ),
    Function("diff", [LINEITEM, REBUILT], lambda told: told["changes"], {"rows": True, "key": ",".join(LINE_KEY)}),
    Function("anomalies", [Data(variants.one_year)], keys("status"), {"time": "l_shipdate", "every": "1d"}),
    Function("load", [LINEITEM], keys("rows_added"), {"create": True}, lambda place, it: [place, data_files(it)[0]]),
    Function("maintain", [IN_PIECES], keys("status"), {}),
]
CASES = [function.case(small) for function in FUNCTIONS for small in (True, False)]
GROUP = Group("python", "The Python package", BASELINE_COLUMNS, CASES)
