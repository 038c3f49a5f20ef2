"""A Dagster asset check for each rule, from one scan."""

import re
from collections.abc import Callable, Iterator
from typing import Any, Unpack

import dagster as dg

from ._suite import Suite
from .options import ScanOptions, Table
from .results import ListedRule, Report, Rule

__all__ = ["asset_checks"]


def asset_checks(
    asset: dg.AssetsDefinition | dg.AssetKey | str,
    table: Table | Callable[[], Table],
    *,
    blocking: bool = True,
    retry_policy: dg.RetryPolicy | None = None,
    **options: Unpack[ScanOptions],
) -> dg.AssetChecksDefinition:
    """The table is first touched when the checks run. The check `scan` has the verdict and the scores of the whole."""
    suite = Suite(table, options)
    named = _named(suite.rules)
    whole = dg.AssetCheckSpec("scan", asset=asset, description="The verdict of the whole scan", blocking=blocking)
    specs = [
        dg.AssetCheckSpec(name, asset=asset, description=rule.description or rule.name, blocking=blocking)
        for name, rule in named.items()
    ]
    step = _identifier("_".join(["icegauge", *whole.asset_key.path]))

    @dg.multi_asset_check(name=step, specs=[*specs, whole], can_subset=True, retry_policy=retry_policy)
    def checks(context: dg.AssetCheckExecutionContext) -> Iterator[dg.AssetCheckResult]:
        report = suite.scan()
        for key in context.selected_asset_check_keys:
            yield _of_scan(report) if key == whole.key else _of_rule(key.name, suite.results(named[key.name], report))

    return checks


def _identifier(name: str) -> str:
    return re.sub(r"[^A-Za-z0-9_]+", "_", name).strip("_") or "rule"


def _named(rules: list[ListedRule]) -> dict[str, ListedRule]:
    named: dict[str, ListedRule] = {}
    for rule in rules:
        name, number = _identifier(rule.name), 1
        while name in named or name == "scan":
            number += 1
            name = f"{_identifier(rule.name)}_{number}"
        named[name] = rule
    return named


def _of_scan(report: Report) -> dg.AssetCheckResult:
    figures = {"score": report.score, "rows": report.rows, "snapshot_id": report.table.snapshot_id, **report.dimensions}
    return dg.AssetCheckResult(check_name="scan", passed=report.passed, description=str(report), metadata=figures)


def _of_rule(name: str, rules: list[Rule]) -> dg.AssetCheckResult:
    """Of several, the worst gives the figures."""
    order = ["error", "failed", "passed", "no_data"]
    worst = min(rules, key=lambda rule: (order.index(rule.status), rule.severity != "error", rule.score or 0))
    is_warning = worst.severity == "warn" and worst.status != "error"
    figures: dict[str, Any] = {
        key: getattr(worst, key) for key in ("name", "status", "score", "missed", "demands", "dimension", "owner")
    }
    return dg.AssetCheckResult(
        check_name=name,
        passed=worst.status in ("passed", "no_data"),
        severity=dg.AssetCheckSeverity.WARN if is_warning else dg.AssetCheckSeverity.ERROR,
        description="\n".join(map(str, rules)),
        metadata={key: value for key, value in figures.items() if value is not None},
    )
