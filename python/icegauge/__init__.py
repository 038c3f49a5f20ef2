"""Profile, check, compare and write Apache Iceberg tables. Each function runs the `icegauge` command of its name.

>>> import icegauge
>>> report = icegauge.scan("prod.sales.orders", rules=[{"check": "unique", "column": "order_id"}])
>>> report.raise_for_status()
"""

from . import jobs, options, results
from ._commands import (
    anomalies,
    diff,
    exec,
    health,
    history,
    load,
    maintain,
    project,
    publish,
    relocate,
    rules,
    scan,
    snapshots,
    sql,
    suggest,
    tables,
)
from ._errors import ChecksFailed, Error
from .results import Report

__all__ = [
    "ChecksFailed",
    "Error",
    "Report",
    "anomalies",
    "diff",
    "exec",
    "health",
    "history",
    "jobs",
    "load",
    "maintain",
    "options",
    "project",
    "publish",
    "relocate",
    "results",
    "rules",
    "scan",
    "snapshots",
    "sql",
    "suggest",
    "tables",
]
