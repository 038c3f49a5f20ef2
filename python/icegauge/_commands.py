"""A function for each command."""

import os
from typing import TYPE_CHECKING, Literal, Unpack, overload

from . import _arrow
from . import options as o
from . import results as r
from ._call import Call, finished, parsed
from ._values import text
from .options import Location, StoredTable, Table

if TYPE_CHECKING:
    import pyarrow


def scan(table: Table, **options: Unpack[o.ScanOptions]) -> r.Report:
    """Profiles every row, and applies the rules. Bad data raises nothing: see `passed`, or `raise_for_status()`."""
    with Call("scan", options, o.ScanOptions) as call:
        return call.verdict(r.Report, call.subject(table), has_page=True)


def rules(**options: Unpack[o.RulesOptions]) -> list[r.ListedRule]:
    """Lists rules, and reads no table."""
    with Call("rules", options, o.RulesOptions) as call:
        return [r.ListedRule(rule) for rule in call.json()]


def suggest(table: Table, **options: Unpack[o.SuggestOptions]) -> str:
    """The text of a rules file, or of a contract, that the table passes today."""
    with Call("suggest", options, o.SuggestOptions) as call:
        return call.text(call.subject(table))


def sql(table: Table, query: str, **options: Unpack[o.SqlOptions]) -> "pyarrow.Table":
    """Runs one read-only query, in which the table is `t`."""
    _arrow.require()
    with Call("sql", options, o.SqlOptions) as call:
        file = call.folder / "rows.parquet"
        call.text(call.source(table), query, output=file)
        return _arrow.read(file.read_bytes())


@overload
def diff(
    table: Table, second: Table | None = None, *, rows: Literal[True], **options: Unpack[o.DiffOptions]
) -> r.RowDiff: ...
@overload
def diff(
    table: Table, second: Table | None = None, *, rows: Literal[False] = False, **options: Unpack[o.DiffOptions]
) -> r.ProfileDiff: ...
def diff(
    table: Table, second: Table | None = None, *, rows: bool = False, **options: Unpack[o.DiffOptions]
) -> r.RowDiff | r.ProfileDiff:
    """Compares two tables, snapshots or runs: their profiles, or with `rows=True` every row."""
    with Call("diff", options, o.DiffOptions, rows=rows) as call:
        sides = [call.subject(side) for side in ([table] if second is None else [table, second])]
        return call.verdict(r.RowDiff, *sides, has_page=True) if rows else r.ProfileDiff(call.json(*sides))


def anomalies(table: Table, **options: Unpack[o.AnomaliesOptions]) -> r.Anomalies:
    """Finds what is unusual in the newest periods, by the table's own past."""
    with Call("anomalies", options, o.AnomaliesOptions) as call:
        return call.verdict(r.Anomalies, call.subject(table), has_page=True)


def snapshots(table: StoredTable, **options: Unpack[o.SnapshotsOptions]) -> list[r.Snapshot]:
    """The table's commits, newest first."""
    with Call("snapshots", options, o.SnapshotsOptions) as call:
        return [r.Snapshot(commit) for commit in call.json(call.source(table))]


@overload
def history(table: StoredTable, *, state: Location, run: str) -> r.Report: ...
@overload
def history(table: StoredTable, *, state: Location, **options: Unpack[o.HistoryOptions]) -> list[r.Run]: ...
def history(
    table: StoredTable, *, state: Location, run: str | None = None, **options: Unpack[o.HistoryOptions]
) -> r.Report | list[r.Run]:
    """The table's past runs, oldest first, or the whole report of one."""
    with Call("history", options, o.HistoryOptions, state=state, run=run) as call:
        found = call.json(call.source(table))
        return [r.Run(each) for each in found] if run is None else r.Report(found)


def tables(location: Location | None = None) -> list[str]:
    """The tables of a catalog, a namespace or a warehouse folder, or else of every catalog."""
    with Call("tables", {}) as call:
        return list(call.json(*([] if location is None else [text(location)])))


def exec(sql: str | os.PathLike[str], **options: Unpack[o.ExecOptions]) -> r.Script:
    """Runs statements that make, change and query tables. A `Path` is a file of them."""
    with Call("exec", options, o.ExecOptions) as call:
        if isinstance(sql, str):
            # A script may be longer than an argument can be, and hold what other users must not see.
            (call.folder / "script.sql").write_text(sql, encoding="utf-8")
            sql = call.folder / "script.sql"
        code, output, cause = call.run(file=sql, query_rows=call.folder, format="json")
        found = parsed(output)
        steps = [step for step in (found if isinstance(found, list) else [found]) if step]
        writes, queries = [step for step in steps if "status" in step], [step for step in steps if "file" in step]
        status = {0: "passed", 1: "failed"}.get(code, "error")
        script = r.Script({"status": status, "writes": writes})
        script._attach(None, call.kept(queries[-1]["file"]) if queries and code == 0 else None)
        for write in script.writes:
            write._attach(None, call.kept("rows.parquet"))
        return finished(None if found is None else script, code, cause)


def load(table: StoredTable, source: Table, *more: Table, **options: Unpack[o.LoadOptions]) -> r.Write:
    """Appends rows, if they pass the rules. If they do not, nothing is committed, and nothing is raised."""
    with Call("load", options, o.LoadOptions) as call:
        return call.verdict(r.Write, call.target(table), *map(call.source, [source, *more]), has_page=True)


def publish(table: StoredTable, *, ref: str, **options: Unpack[o.PublishOptions]) -> r.Write:
    """Judges what a branch adds, and moves `main` to exactly that."""
    with Call("publish", options, o.PublishOptions, ref=ref) as call:
        return call.verdict(r.Write, call.target(table), has_page=True)


def project(file: Location, **options: Unpack[o.ProjectOptions]) -> r.Project:
    """Scans every table of a project file, and sends its alerts."""
    with Call("project", options, o.ProjectOptions) as call:
        return call.verdict(r.Project, text(file))


def health(table: StoredTable, **options: Unpack[o.HealthOptions]) -> r.Health:
    """Finds missing files, small files, delete debt and old snapshots."""
    with Call("health", options, o.HealthOptions) as call:
        return call.verdict(r.Health, call.source(table))


def maintain(table: StoredTable, **options: Unpack[o.MaintainOptions]) -> r.Maintenance:
    """Compacts a table and expires its snapshots. Without `apply=True` it only says what it would do."""
    with Call("maintain", options, o.MaintainOptions) as call:
        return call.verdict(r.Maintenance, call.target(table))


def relocate(table: StoredTable, **options: Unpack[o.RelocateOptions]) -> r.Relocation:
    """Makes a copied table whole where it lies, or with `to` copies it first."""
    with Call("relocate", options, o.RelocateOptions) as call:
        return r.Relocation(call.json(call.source(table)))
