"""What a comparison of rows must find, worked out on Python's values."""

import json
from collections import Counter, defaultdict
from typing import Any

import pyarrow as pa
from rules_lake import EXIT_CODES, Json, icegauge


def diff(*arguments: object) -> Json:
    """The JSON, once its status is seen to agree with the exit code."""
    done = icegauge("diff", *arguments, "--rows", "--format", "json")
    assert done.stdout, done.stderr
    found: Json = json.loads(done.stdout)
    assert done.returncode == EXIT_CODES[found["status"]], done.stderr
    return found


def plain(value: Any) -> str:
    """Equal for equal values. A map is a list of tuples, whose order does not count."""
    if isinstance(value, list):
        items = [plain(item) for item in value]
        return repr(sorted(items) if value and isinstance(value[0], tuple) else items)
    if isinstance(value, tuple):
        return repr([plain(part) for part in value])
    if isinstance(value, dict):
        return repr({name: plain(member) for name, member in sorted(value.items())})
    return value.isoformat() if hasattr(value, "isoformat") else repr(value)


def rows_of(table: pa.Table, names: list[str]) -> list[tuple[str, ...]]:
    return [tuple(plain(row[name]) for name in names) for row in table.select(names).to_pylist()]


def model(old: pa.Table, new: pa.Table, key: list[str]) -> tuple[Json, Counter]:
    """The counts, and the rows that differ, each with its `_change` at its end."""
    names = old.column_names
    groups: dict[tuple, tuple[Counter, Counter]] = defaultdict(lambda: (Counter(), Counter()))
    for side, table in enumerate((old, new)):
        for row in rows_of(table, names):
            groups[tuple(row[names.index(name)] for name in key) if key else row][side][row] += 1
    counts, columns, rows = Counter(), Counter(), Counter()
    for before, after in groups.values():
        counts["same"] += (before & after).total()
        counts["duplicate_keys"] += bool(key) and max(before.total(), after.total()) > 1
        is_changed = before.total() == after.total() == 1 and before != after
        if is_changed:
            columns.update(name for name, a, b in zip(names, *before, *after, strict=True) if a != b)
        words = ("before", "after") if is_changed else ("removed", "added")
        for word, surplus in zip(words, (before - after, after - before), strict=True):
            counts[word] += surplus.total()
            rows.update({(*row, repr(word)): times for row, times in surplus.items()})
    changes = {name: counts[name] for name in ("same", "added", "removed", "duplicate_keys")}
    return changes | {"changed": counts["after"], "columns": dict(columns)}, rows
