#!/usr/bin/env python3
"""Time icegauge beside its peers, check its answers against theirs, and print Markdown tables.

    python benchmarks/run.py /data/bench --bin target/release/icegauge
    python benchmarks/run.py /data/bench --bin target/release/icegauge features/profile 'shapes/*/unique' --local

It needs Linux, GNU time and benchmarks/requirements.txt. The cases with S3, Spark or Deequ also need what
.ci/install/care.sh installs. Tables are made on first use and kept in FOLDER: about 9 GB at scale 1.

A time is the median of the runs, with files in the page cache. icegauge is timed as a whole process, and the peak is
that of a local run. A bare ratio says how many times as fast as the fastest peer, or the baseline, a local run is.
Peers and remote interfaces stop early once they have had 1.5 seconds for each run that was asked for.

It exits 1 for a wrong answer or a case that could not run, and 0 for a missed target.
"""

import argparse
import os
import sys
import tempfile
import traceback
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import replace
from fnmatch import fnmatchcase
from functools import partial
from pathlib import Path

from cases import GROUPS
from harness import system
from harness.answers import WrongAnswer
from harness.bench import Bench, Case, Group
from harness.icegauge import Icegauge
from harness.rows import Markdown
from harness.timing import clocked


def parse() -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    add = parser.add_argument
    add("folder", nargs="?", type=lambda path: Path(path).resolve(), metavar="FOLDER")
    add("cases", nargs="*", metavar="CASE", help="a case, a group, or a pattern with *; all by default")
    add("--bin", type=lambda path: Path(path).resolve(), metavar="PATH", help="the icegauge binary")
    add("--runs", type=int, default=3, metavar="N", help="runs of each rival (3); 0 only makes the tables")
    add("--scale", type=float, default=1, metavar="X", help="multiplies the size of every table but the small ones (1)")
    add("--skip", action="append", default=[], metavar="CASE", help="leave these out (repeatable)")
    add("--local", action="store_true", help="time no case with --server or Flight, but for those of `cluster`")
    add("--list", action="store_true", help="list the cases")
    add("--verbose", action="store_true", help="show icegauge's commands, and each case's time, on standard error")
    args = parser.parse_intermixed_args()
    if not args.list and not (args.folder and (args.bin or args.runs == 0)):
        parser.error("FOLDER and --bin are required")
    if args.runs < 0 or args.scale <= 0:
        parser.error("--runs cannot be negative, and --scale must be above 0")
    if unknown := [pattern for pattern in args.cases + args.skip if not matching([pattern])]:
        parser.error(f"no case matches {', '.join(unknown)}: see --list")
    return args


def matching(patterns: Sequence[str]) -> set[str]:
    names = [f"{group.name}/{case.name}" for group in GROUPS for case in group.cases]
    return {name for name in names for it in patterns if fnmatchcase(name, it) or fnmatchcase(name, f"{it}/*")}


def chosen(args: argparse.Namespace) -> Iterator[Group]:
    """Each case has its full name."""
    names = matching(args.cases or ["*"]) - matching(args.skip)
    for group in GROUPS:
        cases = [replace(case, name=f"{group.name}/{case.name}") for case in group.cases]
        if cases := [case for case in cases if case.name in names]:
            yield replace(group, cases=cases)


def cached(table: Path) -> Path:
    """Reads the table into the page cache, so that no rival is the one that waits for the disk."""
    for file in table.rglob("*.*"):
        file.read_bytes()
    return table


@contextmanager
def bench_for(args: argparse.Namespace) -> Iterator[Bench]:
    with tempfile.TemporaryDirectory(prefix="scratch-", dir=args.folder) as scratch, ExitStack() as stack:
        env = system.environment(Path(scratch)) | {"TMPDIR": scratch}
        icegauge = Icegauge(args.bin, args.folder, Path(scratch), env, args.verbose)
        yield Bench(icegauge, args.scale, args.runs, args.local, stack)


def run_case(case: Case, bench: Bench, table: Markdown) -> bool:
    try:
        tables = [cached(data.made(bench.icegauge.folder, bench.scale)) for data in case.tables]
        for row in case.run(bench, *tables):
            table.add(row)
    except WrongAnswer as error:
        table.add({"Workload": case.name, "Result": f"WRONG: {error}"})
    except Exception as error:
        traceback.print_exc()
        table.add({"Workload": case.name, "Result": f"FAILED: {type(error).__name__}: {error!s:.300}"})
    else:
        return True
    return False


def run_group(group: Group, args: argparse.Namespace) -> list[str]:
    """The cases that were wrong or failed."""
    print(f"\n### {group.title}\n")
    table, failed = Markdown(group.columns), []
    with bench_for(args) as bench:
        for case in group.cases:
            seconds, is_right = clocked(partial(run_case, case, bench, table))
            failed += [] if is_right else [case.name]
            if args.verbose:
                print(f"{case.name} took {seconds:.1f} s", file=sys.stderr)
    return failed


def main() -> None:
    args = parse()
    groups = list(chosen(args))
    cases = [case for group in groups for case in group.cases]
    if args.list:
        print(*(case.name for case in cases), sep="\n")
        return
    args.folder.mkdir(parents=True, exist_ok=True)
    if args.runs == 0:
        for data in dict.fromkeys(data for case in cases for data in case.tables):
            print(data.made(args.folder, args.scale), flush=True)
        return
    print(f"Scale {args.scale:g}, {len(os.sched_getaffinity(0))} cores, medians of up to {args.runs} runs.")
    if args.scale != 1:
        print("The sizes in titles and workloads are those of scale 1.")
    if failed := [name for group in groups for name in run_group(group, args)]:
        sys.exit(f"\nWrong or failed: {', '.join(failed)}")


if __name__ == "__main__":
    main()
