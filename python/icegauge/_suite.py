"""For tools that must know their tests before there is a table: rules that are named first, and judged later."""

from collections.abc import Callable
from typing import Any

from ._commands import rules, scan
from ._errors import Error
from .options import RulesOptions, ScanOptions, Table
from .results import ListedRule, Report, Rule


class Suite:
    def __init__(self, table: Table | Callable[[], Table], options: ScanOptions) -> None:
        if options.get("rules") is None:
            raise TypeError("rules= is missing")
        self._table, self._options = table, options
        listing: dict[str, Any] = {key: value for key, value in options.items() if key in RulesOptions.__annotations__}
        self.rules = rules(**listing)
        self._known = {(rule.name, rule.line) for rule in self.rules}

    def scan(self) -> Report:
        """A rule that cannot run leaves the results of the others, and makes the report's status `error`."""
        try:
            return scan(self._table() if callable(self._table) else self._table, **self._options)
        except Error as error:
            if isinstance(error.result, Report) and any(rule.status == "error" for rule in error.result.rules):
                return error.result
            raise

    def results(self, listed: ListedRule, report: Report) -> list[Rule]:
        """Never none. A pattern of columns has many, whose names only the table could tell."""
        here = [rule for rule in report.rules if rule.line == listed.line]
        found = [rule for rule in here if rule.name == listed.name or (rule.name, rule.line) not in self._known]
        if not found:
            raise Error(f"the scan has no rule `{listed.name}`; have the rules changed since they were listed?")
        return found
