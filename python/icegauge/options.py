"""The keywords of each function: its command's options, with `_` for `-`. `None` leaves an option out."""

from collections.abc import Mapping, Sequence
from datetime import date, timedelta
from decimal import Decimal
from os import PathLike
from typing import Any, Literal, Protocol, TypeAlias, TypedDict


class ArrowData(Protocol):
    """Rows in memory, as pandas, Polars, PyArrow and DuckDB hold them."""

    def __arrow_c_stream__(self, requested_schema: Any = None) -> Any: ...


class IcebergTable(Protocol):
    """A `pyiceberg.table.Table`."""

    metadata_location: str
    catalog: Any
    io: Any
    metadata: Any

    def name(self) -> tuple[str, ...]: ...
    def refresh(self) -> Any: ...


Location: TypeAlias = str | PathLike[str]
StoredTable: TypeAlias = Location | IcebergTable
Table: TypeAlias = StoredTable | ArrowData
Names: TypeAlias = str | Sequence[str]
Rules: TypeAlias = Location | Sequence[Location | Mapping[str, Any]]


class _Client(TypedDict, total=False):
    server: Names | None
    token: str | None
    ca: Location | None
    insecure: bool


class _Budget(TypedDict, total=False):
    memory: str | int | None
    threads: int | None


class _Run(_Client, _Budget, total=False):
    state: Location | None
    keep_history: str | timedelta | None
    no_cache: bool


class _Moved(TypedDict, total=False):
    map: Mapping[str, Location] | None


class _Csv(TypedDict, total=False):
    delimiter: str | None
    null: str | None


class _Private(TypedDict, total=False):
    redact: Names | None
    no_values: bool


class _Output(TypedDict, total=False):
    output: Location | Sequence[Location] | None


class _Read(_Run, _Moved, _Csv, total=False):
    snapshot: int | str | None
    ref: str | None
    as_of: str | date | None
    where: str | None


class _Profile(_Read, _Private, total=False):
    columns: Names | None


class RulesOptions(TypedDict, total=False):
    rules: Rules | None
    object: str | None
    var: Mapping[str, Any] | None
    only: Names | None


class _Judge(RulesOptions, total=False):
    allow_empty: bool
    explain: bool
    results: StoredTable | None


class _FailedRows(TypedDict, total=False):
    failed_rows: bool | Location | None


class SubmitOptions(_Profile, _Judge, total=False):
    since: int | str | None
    dry_run: bool
    no_profile: bool
    by_partition: bool


class ScanOptions(SubmitOptions, _FailedRows, _Output, total=False):
    health: bool


class SuggestOptions(_Profile, total=False):
    format: Literal["rules", "odcs"]


class SqlOptions(_Read, total=False):
    redact: Names | None


class DiffOptions(_Profile, _Output, total=False):
    from_: int | str | date | None
    to: int | str | date | None
    key: Names | None
    no_key: bool
    ignore: Names | None
    tolerance: str | float | Decimal | None
    changed_rows: bool | Location | None


class AnomaliesOptions(_Profile, _Output, total=False):
    time: str | None
    every: str | timedelta | None
    last: int | None


class SnapshotsOptions(_Client, _Moved, total=False):
    ref: str | None
    last: int | None


class HistoryOptions(TypedDict, total=False):
    last: int | None
    column: str | None


class _Gate(_Run, _Judge, _FailedRows, _Private, total=False):
    quarantine: StoredTable | None


class ExecOptions(_Gate, _Csv, total=False):
    ref: str | None


class LoadOptions(ExecOptions, _Output, total=False):
    create: bool
    load_id: str | None


class PublishOptions(_Gate, _Output, total=False):
    pass


class ProjectOptions(_Run, total=False):
    var: Mapping[str, Any] | None
    dry_run: bool
    results: StoredTable | None
    no_alerts: bool


class HealthOptions(_Budget, _Moved, total=False):
    verify: bool


class MaintainOptions(_Run, _Private, total=False):
    apply: bool
    only: Names | None


class RelocateOptions(_Budget, _Moved, total=False):
    to: Location | None
    to_profile: str | None
    register: str | None
    dry_run: bool
    skip_snapshot: Sequence[int | str] | None
    skip_broken: bool
    no_scan: bool
    parallel: int | None


class JobsOptions(_Client, total=False):
    pass


class WatchOptions(_Client, _Output, total=False):
    pass
