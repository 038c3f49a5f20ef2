"""An Airflow operator that scans a table."""

from typing import Any

from airflow.sdk import BaseOperator, Context
from airflow.sdk.exceptions import AirflowFailException

from ._commands import scan
from ._process import cancel_all
from .options import Rules, ScanOptions, Table

__all__ = ["ScanOperator"]


class ScanOperator(BaseOperator):
    """Bad data fails the task at once. Only a scan that could not finish uses the task's `retries`.

    `options` are the other keywords of `icegauge.scan`. Neither the log nor the XCom holds data values.
    """

    template_fields = ("table", "rules", "options")

    def __init__(self, *, table: Table, rules: Rules, options: ScanOptions | None = None, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self.table = table
        self.rules = rules
        self.options = options

    def execute(self, context: Context) -> dict[str, Any]:
        options: ScanOptions = {**(self.options or {}), "rules": self.rules}
        report = scan(self.table, **options)
        for rule in report.rules:
            self.log.info("%s", rule)
        if not report.passed:
            raise AirflowFailException(str(report))
        return {
            "score": report.score,
            "rows": report.rows,
            "snapshot_id": report.table.snapshot_id,
            "warned_rules": [rule.name for rule in report.rules if rule.status == "failed"],
        }

    def on_kill(self) -> None:
        # A task has a process to itself.
        cancel_all()
