"""`load` and compaction, of the first half of lineitem. Each run has a new table, and is local."""

import shutil
from collections.abc import Iterator
from functools import partial
from pathlib import Path
from typing import Any

from data import data_files
from data.deletes import delete_files, positions
from data.files import linked, schema_of
from data.iceberg import TableWriter
from harness.answers import Figures
from harness.bench import Bench, Case, Group
from harness.icegauge import Request
from harness.rows import LOCAL, Row, Target, against_baseline, against_peers
from harness.system import spark
from harness.timing import Rival, Run, take_turns
from peers.metadata import live_files
from peers.sources import read_parquet
from peers.writers import append, content, rewrite_data_files, written

from .checks import PASSING_RULES
from .features import LINEITEM
from .rows import IN_PIECES

DELETED_PERCENT = 2
# icegauge's files may be this many times as large as Spark's.
LARGER = 1.15


def first_half(table: Path) -> list[Path]:
    files = data_files(table)
    return files[: max(1, len(files) // 2)]


def loading(bench: Bench, table: Path) -> Iterator[Row]:
    """icegauge makes its table on the clock."""
    files, place = first_half(table), bench.icegauge.scratch / "loaded"

    def load(*options: object) -> Run:
        def figures(told: Any) -> Figures:
            judged = told["report"]["rules"] if options else []
            return written(place) | {"passed": [rule["passed"] for rule in judged]}

        shutil.rmtree(place, ignore_errors=True)
        return bench.icegauge.json("load", place, *files, "--create", *options, figures=figures)

    rivals: dict[str, Rival] = {
        LOCAL: load,
        "gated": partial(load, "--rules", bench.icegauge.rules_file(Request(table, PASSING_RULES))),
        "PyIceberg": partial(append, files, bench.icegauge.scratch),
    }
    timings = take_turns(rivals, bench.runs, may_stop=["PyIceberg"])
    gated, theirs = timings.pop("gated"), timings["PyIceberg"].figures
    yield against_peers("`load` of 3 million rows", timings, Target(faster=1.5))
    gated.check("icegauge", "PyIceberg", theirs | {"passed": [theirs["rows"]] * len(PASSING_RULES)})
    yield against_baseline("`load` with seven rules", gated, "No rules", timings[LOCAL], Target(longer=1.3))


def fragmented(place: Path, originals: list[Path], has_deletes: bool) -> Path:
    shutil.rmtree(place, ignore_errors=True)
    (place / "data").mkdir(parents=True)
    files = linked(originals, place)
    deletes = delete_files(positions, DELETED_PERCENT, files, place) if has_deletes else []
    TableWriter(place, schema_of(files[0])).add(files).add(deletes).commit()
    return place


def compaction(bench: Bench, session: Any, originals: list[Path], has_deletes: bool) -> Iterator[Row]:
    """icegauge's time includes reading its new files back, which Spark does not do."""
    fresh = partial(fragmented, bench.icegauge.scratch / "fragmented", originals, has_deletes)
    megabytes: dict[str, float] = {}

    def figures(who: str, files: list[Path]) -> Figures:
        megabytes[who] = sum(file.stat().st_size for file in files) / 1e6
        return content(read_parquet(files)) | {
            "old files": len({it.name for it in files} & {it.name for it in originals})
        }

    def ours() -> Run:
        table = fresh()
        words = ("maintain", table, "--only", "compact", "--apply")
        return bench.icegauge.json(*words, figures=lambda _: figures(LOCAL, live_files(table)))

    def theirs() -> Run:
        seconds, files = rewrite_data_files(session, fresh())
        return Run(seconds, figures("Spark", files))

    workload = "Compacting 300 files" + (f", {DELETED_PERCENT}% deleted by position" if has_deletes else "")
    yield bench.race(workload, {LOCAL: ours, "Spark": theirs}, Target(faster=5))
    ratio = megabytes[LOCAL] / megabytes["Spark"]
    yield {who: f"{size:,.1f} MB" for who, size in megabytes.items()} | {
        "Workload": "The new files",
        "Ratio": f"{ratio:.2f}x as large",
        "Target": f"≤ {LARGER:g}x as large",
        "Result": "met" if ratio <= LARGER else "missed",
    }


def compacting(bench: Bench, table: Path) -> Iterator[Row]:
    """Spark warms up on a third of the files."""
    files = first_half(table)
    with spark(bench.icegauge.scratch) as session:
        rewrite_data_files(session, fragmented(bench.icegauge.scratch / "warm", files[::3], has_deletes=True))
        for has_deletes in (False, True):
            yield from compaction(bench, session, files, has_deletes)


CASES = [Case("load", loading, [LINEITEM]), Case("compact", compacting, [IN_PIECES])]
GROUP = Group("writing", "Writing", (LOCAL, "Peak MiB", "PyIceberg", "Spark", "Baseline", "Its time"), CASES)
