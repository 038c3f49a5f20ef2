"""Between the snapshots of a random history, `diff --rows` and `--since` must find the rows that Java does."""

import json
import os
import random
import shlex
import statistics
from concurrent.futures import ThreadPoolExecutor

import pytest
from test_histories import FIRST, close, reference, run

COUNT = int(os.environ.get("ICEGAUGE_HISTORIES", "4"))
PAIRS = os.environ.get("ICEGAUGE_PAIRS", "12")
SEEDS = range(FIRST, FIRST + COUNT)


@pytest.fixture(scope="module")
def histories(tmp_path_factory):
    folder = tmp_path_factory.mktemp("changes")
    share = -(-COUNT // min(os.cpu_count(), 1 + COUNT // 20))
    with ThreadPoolExecutor() as pool:
        list(
            pool.map(lambda first: reference("changes", folder, first, min(share, SEEDS.stop - first)), SEEDS[::share])
        )
    (folder / "unique.yaml").write_text("rules: [{check: unique, column: id}]")
    return folder


def check_pairs(table, kind, fault_of):
    """`fault_of` takes a pair of snapshots, and gives icegauge's arguments and a test of what it did."""
    pairs = json.loads((table / "changes.json").read_text(encoding="utf-8"))[kind]
    assert pairs
    if PAIRS != "all":
        pairs = random.Random(table.name).sample(pairs, min(int(PAIRS), len(pairs)))

    def faults(pair):
        arguments, test = fault_of(pair)
        done = run(os.environ["ICEGAUGE_BIN"], *arguments, "--format", "json")
        fault = test(json.loads(done.stdout)) if done.returncode in (0, 1) else done.stderr.strip() or "it failed"
        return [f"icegauge {shlex.join(map(str, arguments))}\n    {fault}"] if fault else []

    with ThreadPoolExecutor(os.cpu_count()) as pool:
        if found := [fault for some in pool.map(faults, pairs) for fault in some]:
            pytest.fail("\n".join(found), pytrace=False)


@pytest.mark.parametrize("seed", SEEDS)
def test_rows_differ_as_javas_do(histories, seed):
    table = histories / str(seed)

    def case(pair):
        start, end = pair["from"], pair["to"]
        want = {name: pair[name] for name in ("same", "added", "removed")}
        if (int(start) + int(end)) % 3 == 0:
            start, end, want = end, start, {**want, "added": want["removed"], "removed": want["added"]}

        def test(report):
            got = {name: report["changes"][name] for name in want}
            return None if got == want else f"{got}, not {want}"

        return ["diff", table, "--rows", f"--from={start}", f"--to={end}"], test

    check_pairs(table, "differences", case)


def test_the_rows_that_arrived_are_mostly_known_exactly(histories):
    """They are not where a new row equals one that has gone, or where a rewrite lost values."""
    files = histories.glob("*/changes.json")
    pairs = [pair for file in files for pair in json.loads(file.read_text(encoding="utf-8"))["arrivals"]]
    assert sum(pair["least"] == pair["most"] for pair in pairs) > 0.8 * len(pairs)


def wrong_arrivals(report, pair):
    ids, least, most = pair["ids"], pair["least"], pair["most"]
    if least < most:
        return None if least <= report["rows"] <= most else f"{report['rows']} rows, not {least} to {most}"
    (column,), (rule,) = report["columns"], report["rules"]
    got = (report["rows"], column["min"], column["max"], rule["failed"] or 0)
    want = (len(ids), min(ids, default=None), max(ids, default=None), pair["repeated"])
    if got != want:
        return f"rows, least id, greatest id and repeated ids are {got}, not {want}"
    if len(ids) > 1 and not (
        close(column["mean"], statistics.mean(ids)) and close(column["stddev"], statistics.stdev(ids))
    ):
        return "the ids have another mean or standard deviation"
    return None


@pytest.mark.parametrize("seed", SEEDS)
def test_since_judges_the_rows_that_arrived(histories, seed):
    table = histories / str(seed)

    def case(pair):
        rows = [f"--snapshot={pair['snapshot']}", f"--since={pair['since']}"]
        judging = ["--columns", "id", "--rules", histories / "unique.yaml", "--allow-empty"]
        return ["scan", table, *rows, *judging], lambda report: wrong_arrivals(report, pair)

    check_pairs(table, "arrivals", case)
