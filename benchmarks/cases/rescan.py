"""Scans with state: the first, one of the unchanged table, and one after 1% more rows were appended."""

import shutil
from collections.abc import Iterator
from functools import partial
from pathlib import Path

from data import Data, data_files, shapes, tpch
from harness.answers import without_work
from harness.bench import Bench, Case, Group, Job
from harness.icegauge import Request
from harness.rows import BASELINE_COLUMNS, FLIGHT, LOCAL, Row, Target, against_baseline
from harness.timing import Rival, Run
from peers.profiles import exact_figures_of

from .features import AT_ONCE, shrunk
from .growth import LINEITEM_10

APPENDED = Data(tpch.appended, 10)
STATE_SHARE = 0.02
KEY_BYTES = 6


def size(folder: Path) -> int:
    return sum(file.stat().st_size for file in folder.rglob("*") if file.is_file())


def rescans(small: bool, bench: Bench, table: Path, original: Path) -> Iterator[Row]:
    """Every rescan, through every interface, starts from a copy of what the first local scan stored."""
    before, after = (Request(table / f"metadata/v{version}.metadata.json", no_cache=False) for version in (1, 2))
    scratch, prefix = bench.icegauge.scratch, "Small table: " if small else ""
    stored, state = scratch / "stored", scratch / "state"

    def first() -> Run:
        shutil.rmtree(stored, ignore_errors=True)
        return bench.icegauge.with_options("--state", stored).run(before)

    def rescan(interface: str, rival: Rival) -> Run:
        partials = (state if interface == LOCAL else bench.cluster.state) / "partials"
        shutil.rmtree(partials, ignore_errors=True)
        shutil.copytree(stored / "partials", partials)
        return rival()

    plain, storing = bench.turns(partial(bench.icegauge.run, before), first)
    storing.check("icegauge", "DuckDB", exact_figures_of(original))
    if not small:
        yield against_baseline("First scan", storing, "No state", plain, Target(longer=1.1))
        share = size(stored) / size(original)
        verdict = "met" if share < STATE_SHARE else "missed"
        cells = {"icegauge": f"{size(stored) / 1e6:,.1f} MB", "Baseline": f"The table, {size(original) / 1e6:,.0f} MB"}
        yield cells | {
            "Workload": "State",
            "Ratio": f"{share:.2%}",
            "Target": f"< {STATE_SHARE:.0%}",
            "Result": verdict,
        }

    steps = [
        ("Unchanged", before, plain.figures, 0, Target(faster=50)),
        ("After a 1% append", after, bench.icegauge.run(after).figures, 1, Target(faster=60)),
    ]
    for step, request, fresh, read, target in steps:
        rivals = bench.interfaces(Job(request, {}))
        rivals[LOCAL] = partial(bench.icegauge.with_options("--state", state).run, request)
        work = {"files_read": read, "files_reused": len(data_files(original))}
        for interface, timing in zip(
            rivals, bench.turns(*(partial(rescan, *it) for it in rivals.items())), strict=True
        ):
            timing.check(interface, "a fresh scan", without_work(fresh) | ({} if interface == FLIGHT else work))
            workload = f"{prefix}{step} ({interface})"
            yield against_baseline(workload, timing, "First scan", storing, AT_ONCE if small else target)


def key_rescans(column: str, faster: float, bench: Bench, table: Path) -> Iterator[Row]:
    rules = [{"check": "unique", "column": column}]
    before, after = (Request(table / f"metadata/v{it}.metadata.json", rules, no_cache=False) for it in (1, 2))
    stored, state = bench.icegauge.scratch / "stored", bench.icegauge.scratch / "state"

    def first() -> Run:
        shutil.rmtree(stored, ignore_errors=True)
        return bench.icegauge.with_options("--state", stored).run(before)

    def rescan() -> Run:
        shutil.rmtree(state, ignore_errors=True)
        shutil.copytree(stored / "partials", state / "partials")
        return bench.icegauge.with_options("--state", state).run(after)

    full, storing, again = bench.turns(partial(bench.icegauge.run, after), first, rescan)
    again.check(LOCAL, "a fresh scan", without_work(full.figures))
    yield against_baseline(f"`unique` of `{column}`: first scan", storing, "No state", full, Target())
    yield against_baseline(f"`unique` of `{column}`: after a 1% append", again, "No state", full, Target(faster=faster))
    row_bytes = size(stored) / storing.figures["rows"]
    cells = {"Workload": f"`unique` of `{column}`: state", "icegauge": f"{row_bytes:.2f} bytes a row"}
    yield cells | {"Target": f"≤ {KEY_BYTES}", "Result": "met" if row_bytes <= KEY_BYTES else "missed"}


TABLES = [APPENDED, LINEITEM_10]
CASES = [
    Case("large", partial(rescans, False), TABLES),
    Case("small", partial(rescans, True), [*map(shrunk, TABLES)]),
    Case("ascending-keys", partial(key_rescans, "id", 30), [Data(shapes.growing_keys)]),
    Case("random-keys", partial(key_rescans, "token", 10), [Data(shapes.growing_keys)]),
]
GROUP = Group("rescan", "Rescans of lineitem at scale 10, and of 50 million keys", BASELINE_COLUMNS, CASES)
