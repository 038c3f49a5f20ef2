"""A pytest test for each rule, from one scan.

>>> test_orders = rule_tests("prod.sales.orders", rules="rules.yaml")
"""

import functools
from collections.abc import Callable
from typing import Unpack

import pytest

from ._errors import Error
from ._suite import Suite
from .options import ScanOptions, Table
from .results import ListedRule, Report

__all__ = ["rule_tests"]


def rule_tests(table: Table | Callable[[], Table], **options: Unpack[ScanOptions]) -> Callable[..., None]:
    """Give the result a name that starts with `test`. The table is first touched when the first of its tests runs."""
    suite = Suite(table, options)

    @functools.cache
    def scanned() -> Report | Error:
        try:
            return suite.scan()
        except Error as error:
            return error

    @pytest.mark.parametrize("rule", [*suite.rules, None], ids=[*(rule.name for rule in suite.rules), "scan"])
    def test(rule: ListedRule | None) -> None:
        report = scanned()
        if isinstance(report, Error):
            pytest.fail(f"the scan could not finish: {report}", pytrace=False)
        if rule is None:
            # A scan can fail where no rule does, as for a table with no rows.
            if not report.passed:
                pytest.fail(str(report), pytrace=False)
            return
        results = suite.results(rule, report)
        told = "\n".join(str(result) for result in results if not result.passed)
        outcomes = {(result.status, result.severity) for result in results}
        if outcomes & {("failed", "error"), ("error", "error"), ("error", "warn")}:
            pytest.fail(told, pytrace=False)
        if ("failed", "warn") in outcomes:
            pytest.xfail(told)
        if not any(results):
            pytest.skip(told)

    return test
