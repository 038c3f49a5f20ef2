"""The benchmark command at a tiny scale. It checks every answer against a peer's. No test here looks at a time."""

import os
import subprocess
import sys
from pathlib import Path

import pytest

RUN = Path(__file__).parents[3] / "benchmarks/run.py"
BINARY = Path(os.environ["ICEGAUGE_BIN"]).resolve()
NEED_JAVA = ["deequ", "shapes/spark", "care/relocate", "writing/compact"]
# The S3 server takes long to start, and the small tables' cases are those of `features` again.
SLOW = ["shapes/s3", "latency", "small", "rescan/small", "python/*/small"]


@pytest.fixture(scope="module")
def folder(tmp_path_factory: pytest.TempPathFactory) -> Path:
    return tmp_path_factory.mktemp("tables")


def benchmark(folder: Path, *words: object, binary: Path = BINARY) -> subprocess.CompletedProcess[str]:
    command = [sys.executable, RUN, folder, "--bin", binary, "--scale", 0.001, "--runs", 1, *words]
    return subprocess.run([str(word) for word in command], capture_output=True, text=True)


def results(output: str) -> list[str]:
    """The last cell of each row."""
    cells = [line.split(" | ")[-1].removesuffix(" |") for line in output.splitlines() if line.startswith("| ")]
    return [cell for cell in cells if cell not in ("Result", "---")]


def test_every_answer_agrees_with_the_peers(folder: Path) -> None:
    skipped = [f"--skip={name}" for name in NEED_JAVA + SLOW]
    done = benchmark(folder, *skipped)
    assert done.returncode == 0, done.stdout + done.stderr
    assert len(results(done.stdout)) >= len(benchmark(folder, "--list", *skipped).stdout.split()) > 90
    assert not list(folder.glob("scratch-*"))


def test_a_wrong_answer_and_a_failure_are_reported_and_the_rest_still_run(folder: Path, tmp_path: Path) -> None:
    faulty = tmp_path / "faulty"
    faulty.write_text(
        f"""#!/bin/sh
        [ "$1" = sql ] && echo "no queries today" >&2 && exit 2
        '{BINARY}' "$@" | sed 's/"passed": *[0-9]*,/"passed": 7,/'
        """
    )
    faulty.chmod(0o755)
    done = benchmark(folder, "features/range", "features/sql-filter", "shapes/wide/unique", "--local", binary=faulty)
    wrong, failed, right = results(done.stdout)
    assert done.returncode == 1
    assert wrong.startswith("WRONG: rule/0/passed is 7 by icegauge")
    assert failed.startswith("FAILED") and "no queries today" in failed
    assert right in ("met", "missed")
    assert done.stderr.endswith("Wrong or failed: features/range, features/sql-filter\n")
