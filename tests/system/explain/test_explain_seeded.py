"""Planted faults are found. `ICEGAUGE_EXPLAIN_SEEDS=100` runs a hundred of each kind."""

import os
import shutil
from pathlib import Path

import pyarrow as pa
from explain_faults import CHECKS, SHOPS, Fault, make
from explain_tables import append, assert_exact, commits, compact, segments
from rules_lake import Json, Lake

SEEDS = range(int(os.environ.get("ICEGAUGE_EXPLAIN_SEEDS", "6")))


def explain_before_and_after_a_rewrite(folder: Path, seed: int, fault: Fault) -> list[Json]:
    """Both times, every commit and every segment has its true counts."""
    folder.mkdir()
    lake, whole = Lake(folder), pa.concat_tables(fault.loads)
    lake.write("shops", SHOPS)
    table = lake.write("t", whole[:0], partition=fault.partition)
    ids = [append(table, load) for load in fault.loads]
    rule, missed, judged = CHECKS[fault.check]
    options = ["--explain", *["--no-profile"] * (seed % 4 == 3)]
    results = [lake.scan("t", [rule], *options)["rules"][0]]
    if seed % 5 == 4:
        table.overwrite(table.scan().to_arrow())
    else:
        for _ in range(1 + seed % 2):
            compact(table, seed)
    results.append(lake.scan("t", [rule], *options)["rules"][0])
    for result in results:
        assert commits(result) == {id: misses for id, misses in zip(ids, fault.misses, strict=True) if misses}, seed
        assert fault.commit is None or result["causes"]["commits"][0]["snapshot_id"] == ids[fault.commit], seed
        assert_exact(result, whole, missed, judged)
    shutil.rmtree(folder)
    return results


def test_the_commit_is_named_every_time_and_the_segment_nearly_always(tmp_path: Path) -> None:
    wrong: list[list] = [[], []]
    for seed in SEEDS:
        fault = make(seed)
        results = explain_before_and_after_a_rewrite(tmp_path / str(seed), seed, fault)
        for side, result in zip(wrong, results, strict=True):
            if segments(result)[:1] != [fault.segment]:
                side.append((seed, fault.segment, result["causes"]["segments"]))
    print(f"Of {len(SEEDS)} segments, not first before a rewrite: {wrong[0]}; and after: {wrong[1]}")
    assert all(len(side) <= len(SEEDS) // 20 for side in wrong), wrong


def test_evenly_spread_misses_get_no_segment(tmp_path: Path) -> None:
    for seed in SEEDS:
        results = explain_before_and_after_a_rewrite(tmp_path / str(seed), seed, make(seed, is_planted=False))
        assert [segments(result) for result in results] == [[], []], seed
