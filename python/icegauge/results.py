"""What the functions return: typed views of the commands' JSON, whose keys the manual explains."""

from datetime import datetime
from typing import TYPE_CHECKING, Any, Literal, NoReturn

from ._views import Verdict as Verdict
from ._views import View as View

if TYPE_CHECKING:
    import pyarrow


class TableInfo(View):
    name: str
    snapshot_id: str | None
    location: str
    metadata_file: str
    committed_at: datetime | None


class Column(View):
    """Without a profile, its figures are `None`."""

    name: str
    type: str
    score: float | None
    redacted: bool
    count: int | None
    nulls: int | None
    distinct: int | None
    min: Any
    max: Any
    mean: float | None
    stddev: float | None
    quantiles: dict[str, Any]
    top: list[dict[str, Any]]
    estimated: list[str]


class ListedRule(View):
    name: str
    severity: Literal["error", "warn"]
    line: int | None
    description: str | None
    owner: str | None
    tags: list[str]


class Rule(ListedRule):
    """It is true only if it passed. The count of rows that passed is `rule["passed"]`."""

    _shown = ("name", "status", "score", "missed")
    status: Literal["passed", "failed", "error", "no_data"]
    check: str
    columns: list[str]
    dimension: str
    demands: str | None
    score: float | None
    unit: str | None
    failed: int
    miscast: int
    empty: int
    ignored: int
    observed: Any
    message: str | None
    sql: str | None
    examples: list[dict[str, Any]]
    causes: dict[str, Any]

    @property
    def passed(self) -> bool:
        return self.status == "passed"

    @property
    def missed(self) -> int:
        """All that count against it: `failed`, `miscast` and `empty`."""
        return self.failed + self.miscast + self.empty

    def __bool__(self) -> bool:
        return self.passed

    def __str__(self) -> str:
        """It holds no data values, since it ends up in logs."""
        facts = [
            self.missed and f"{self.missed:,} of {self.missed + self['passed']:,} {self.unit} missed",
            self.observed is not None and not self.json.get("observed_is_data") and f"observed {self.observed}",
            not self.json.get("message_is_data") and self.message,
            self.demands and f"demands: {self.demands}",
        ]
        status = "warning" if (self.status, self.severity) == ("failed", "warn") else self.status.replace("_", " ")
        return "; ".join([f"{self.name}: {status}", *(fact for fact in facts if isinstance(fact, str))])


class Report(Verdict):
    """Of a scan."""

    table: TableInfo
    started_at: datetime
    reason: str | None
    score: float | None
    dimensions: dict[str, float]
    rows: int
    columns: list[Column]
    rules: list[Rule]
    partitions: list[dict[str, Any]]
    warnings: list[str]

    def failed_rows(self) -> "pyarrow.Table":
        """A row once for each rule that it misses. It needs `failed_rows=True`."""
        return self._rows("failed_rows")

    def __repr__(self) -> str:
        rules = f"{sum(rule.status == 'failed' for rule in self.rules)} of {len(self.rules)} rules failed"
        return f"<Report of {self.table.name}: {self.status}, {self.rows:,} rows, {rules}>"

    def __str__(self) -> str:
        """It holds no data values."""
        lines = [f"{self.table.name}: {self.status}", *filter(None, [self.reason])]
        return "\n  ".join(lines + [str(rule) for rule in self.rules if rule.status in ("failed", "error")])


class Write(Verdict):
    """Of `load`, `publish` or one statement. `report` is the scan that judged the rows, if there were rules."""

    _shown = ("status", "table", "summary")
    table: str
    snapshot_id: str | None
    rows_added: int
    rows_quarantined: int
    rows_deleted: int
    warnings: list[str]
    summary: str
    report: Report | None

    def failed_rows(self) -> "pyarrow.Table":
        return self._rows("failed_rows")

    def __str__(self) -> str:
        return self.summary if self.report is None else f"{self.summary}\n{self.report}"

    def _attach(self, html: str | None, parquet: bytes | None) -> None:
        if self.report is not None:
            super()._attach(html, parquet)
            self.report._attach(html, parquet)


class Script(Verdict):
    """Of `exec`. The first write that does not pass is the last."""

    writes: list[Write]

    def rows(self) -> "pyarrow.Table":
        """Those of the last query."""
        if self._parquet is None:
            self.raise_for_status()
            raise ValueError("the script has no query")
        return self._rows("")

    def __str__(self) -> str:
        return "\n".join(map(str, self.writes)) or repr(self)


class Changes(View):
    _shown = ("same", "added", "removed", "changed")
    same: int
    added: int
    removed: int
    changed: int
    columns: dict[str, int]
    duplicate_keys: int


class Side(View):
    table: TableInfo
    rows: int


class RowDiff(Verdict):
    """It has passed if neither rows nor schemas differ."""

    changes: Changes
    schema: list[dict[str, Any]]
    from_: Side
    to: Side
    key: list[str]
    examples: list[dict[str, Any]]
    warnings: list[str]

    def changed_rows(self) -> "pyarrow.Table":
        """With `_change`. It needs `changed_rows=True`."""
        return self._rows("changed_rows")


class ProfileDiff(View):
    from_: Side
    to: Side
    schema: list[dict[str, Any]]
    columns: list[dict[str, Any]]
    rules: list[dict[str, Any]]

    def __bool__(self) -> NoReturn:
        raise TypeError("a comparison of profiles neither passes nor fails; pass rows=True")


class Anomaly(View):
    period: str
    column: str | None
    metric: str
    observed: float
    expected: dict[str, float]
    segment: dict[str, Any]
    summary: str


class Anomalies(Verdict):
    """`judged` is empty while the table has too little history."""

    _shown = ("status", "every", "anomalies")
    table: TableInfo
    time: str | None
    every: str
    judged: list[str]
    anomalies: list[Anomaly]
    notes: list[str]


class Snapshot(View):
    snapshot_id: str
    operation: str | None
    rows_added: int | None
    rows_removed: int | None
    parent_id: str | None
    committed_at: datetime
    writer: str | None
    branches: list[str]
    tags: list[str]


class Run(Verdict):
    """A past scan, in brief."""

    id: str
    score: float | None
    started_at: datetime
    snapshot_id: str | None
    rows: int | None
    failed_rules: list[str]
    error: str | None
    column: dict[str, Any]


class ProjectTable(Verdict):
    name: str
    score: float | None
    error: str | None
    report: Report | None


class Project(Verdict):
    _shown = ("status", "tables")
    tables: list[ProjectTable]
    products: list[dict[str, Any]]
    domains: list[dict[str, Any]]


class Finding(View):
    kind: str
    summary: str
    count: int
    bytes: int
    cost: str
    examples: list[str]
    fixes: list[dict[str, str]]


class Health(Verdict):
    _shown = ("status", "findings")
    table: TableInfo
    snapshots: int
    manifests: int
    files: dict[str, int]
    findings: list[Finding]


class Step(View):
    step: str
    status: Literal["nothing_to_do", "planned", "done", "skipped", "error"]
    summary: str
    files_removed: int
    bytes_removed: int
    files_added: int
    bytes_added: int


class Maintenance(Verdict):
    applied: bool
    steps: list[Step]
    table: str


class Relocation(View):
    metadata_file: str
    changed: bool
    verified_rows: int | None
    from_: str
    to: str
    notes: list[str]


class Job(View):
    id: str
    table: str
    state: str
    kind: str
    message: str
    score: float | None
    rows_read: int
    rows_expected: int


class Worker(View):
    address: str
    threads: int
    tasks: int
    memory: int
    draining: bool
