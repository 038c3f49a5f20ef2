"""icegauge as a command, timed as a whole process."""

import hashlib
import json
import shlex
import subprocess
import sys
import tempfile
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

import pyarrow.parquet as pq

from . import answers
from .timing import Run, clocked

Rule = dict[str, Any]


@dataclass
class Request:
    """A scan, or with `sql` a query. A scan with rules makes no profile."""

    table: Path | str
    rules: list[Rule] = field(default_factory=list)
    sql: str | None = None
    by_partition: bool = False
    failed_rows: bool = False
    no_cache: bool = True

    def rules_text(self) -> str:
        return json.dumps({"rules": self.rules})


@dataclass
class Icegauge:
    binary: Path
    # Rules files are kept in it, so that a command that `verbose` showed can be run again.
    folder: Path
    scratch: Path
    env: dict[str, str]
    verbose: bool = False
    # For every command.
    options: tuple[str, ...] = ()

    def with_options(self, *options: object) -> "Icegauge":
        return replace(self, options=(*self.options, *map(str, options)))

    def command(self, *words: object) -> tuple[Run, str]:
        """A run that has no figures yet, and the standard output. Exit code 1 only says that a rule failed."""
        command = [str(self.binary), *map(str, words), *self.options]
        if self.verbose:
            print(shlex.join(command), file=sys.stderr)
        # A child's own peak starts at that of the process that spawned it, so a small one must stand between.
        with tempfile.NamedTemporaryFile("r", dir=self.scratch) as peak:
            measured = ["time", "-qo", peak.name, "-f", "%M", *command]
            seconds, done = clocked(lambda: subprocess.run(measured, env=self.env, capture_output=True))
            if done.returncode not in (0, 1):
                raise RuntimeError(f"icegauge {words[0]} exited {done.returncode}: {done.stderr.decode()[-400:]}")
            return Run(seconds, {}, int(peak.read()) / 1024), done.stdout.decode()

    def json(self, *words: object, figures: Callable[[Any], answers.Figures]) -> Run:
        """`figures` takes what the command printed."""
        run, output = self.command(*words, "--format", "json")
        return replace(run, figures=figures(json.loads(output)))

    def run(self, request: Request) -> Run:
        words: list[object] = [request.table, "--format", "json", *(["--no-cache"] if request.no_cache else [])]
        if request.sql:
            run, output = self.command("sql", *words, request.sql)
            return replace(run, figures=answers.of_query(row.values() for row in json.loads(output)))
        words += ["--no-profile", "--rules", self.rules_file(request)] if request.rules else []
        words += ["--by-partition"] if request.by_partition else []
        words += ["--failed-rows", self.scratch] if request.failed_rows else []
        run, output = self.command("scan", *words)
        run.figures = answers.of_report(json.loads(output))
        if request.failed_rows:
            written = self.scratch / "failed-rows.parquet"
            run.figures |= answers.of_failed_rows(pq.read_table(written, columns=["_rule", "_pos"]))
            written.unlink()
        return run

    def rules_file(self, request: Request) -> Path:
        text = request.rules_text()
        file = self.folder / f"rules/{hashlib.sha256(text.encode()).hexdigest()[:12]}.json"
        if not file.exists():
            file.parent.mkdir(exist_ok=True)
            file.write_text(text)
        return file
