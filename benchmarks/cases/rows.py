"""`diff --rows`: between two tables, and between two snapshots of one."""

from collections.abc import Iterator, Sequence
from functools import partial
from pathlib import Path

from data import Data, data_files, variants
from harness.bench import Bench, Case, Group
from harness.rows import LOCAL, SERVER, Row, Target, against_baseline
from peers.differences import changes_by_duckdb, diff, two_tables
from peers.engines import DUCKDB, ENGINES
from peers.metadata import live_files
from peers.sources import parquet

from .features import LINE_KEY, LINEITEM

REBUILT, IN_PIECES = Data(variants.rebuilt), Data(variants.in_pieces)


def titled(workload: str, key: Sequence[str]) -> str:
    return f"{workload}, {'by key' if key else 'with no key'}"


def tables(key: Sequence[str], bench: Bench, old: Path, new: Path) -> Iterator[Row]:
    job = two_tables(parquet(old), parquet(new), key)
    yield bench.race_job(titled("lineitem and a shuffled copy", key), job, Target(faster=1.5))


def snapshots(key: Sequence[str], bench: Bench, table: Path) -> Iterator[Row]:
    """With `--no-cache`, the files that both snapshots have are compared too. DuckDB compares only the others."""
    ours, whole = bench.turns(
        *(partial(diff, bench.icegauge, key, table, *options) for options in ([], ["--no-cache"]))
    )
    before, after = set(data_files(table)), set(live_files(table))
    counts = changes_by_duckdb(parquet(table, sorted(before - after)), parquet(table, sorted(after - before)), key)
    counts.pop("same", None)
    whole.check("icegauge", DUCKDB, counts | {"files_reused": 0})
    # The keys of the last file that both have are read if its bounds meet those of the first that changed.
    shared = len(before & after)
    reused = shared - 1 if key and ours.figures["files_reused"] < shared else shared
    ours.check("icegauge", "the whole comparison", whole.figures | {"files_reused": reused})
    yield against_baseline(titled("6 of 600 files changed", key), ours, "All files", whole, Target(faster=20))


CASES = [
    Case("key", partial(tables, LINE_KEY), [LINEITEM, REBUILT]),
    Case("no-key", partial(tables, ()), [LINEITEM, REBUILT]),
    Case("few-files", partial(snapshots, LINE_KEY), [IN_PIECES]),
    Case("few-files-no-key", partial(snapshots, ()), [IN_PIECES]),
]
GROUP = Group("rows", "Comparing rows", (LOCAL, "Peak MiB", SERVER, *ENGINES, "Baseline", "Its time"), CASES)
