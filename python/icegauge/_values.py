"""Python's values as the text that the binary reads."""

import json
import os
import re
from collections.abc import Callable, Iterable, Mapping, Sequence
from datetime import date, time, timedelta
from decimal import Decimal
from enum import Enum
from typing import Any
from uuid import UUID

from ._pyiceberg import is_iceberg

_VARIABLE = re.compile(r"\$\{[A-Za-z_][A-Za-z0-9_.-]*\}")


def text(value: object) -> str:
    match value:
        case Enum():
            return text(value.value)
        case bool():
            return "true" if value else "false"
        case str() | int() | float() | UUID():
            return str(value)
        case Decimal():
            return format(value, "f")
        case date() | time():
            return value.isoformat()
        case timedelta():
            parts = {"d": value.days, "s": value.seconds, "us": value.microseconds}
            return " ".join(f"{count}{unit}" for unit, count in parts.items() if count) or "0s"
        case bytes():
            return value.hex()
        case os.PathLike():
            # Relative, it could be taken for a name in a catalog.
            return os.path.join(os.getcwd(), os.fsdecode(value))
    if type(value).__module__ == "numpy":
        return str(value)
    raise TypeError(f"icegauge takes no value of the type {type(value).__name__}")


def is_many(value: object) -> bool:
    return isinstance(value, Iterable) and not isinstance(value, str | bytes)


def is_in_memory(value: object) -> bool:
    return hasattr(value, "__arrow_c_stream__") and not is_iceberg(value)


def rules_file(rules: Sequence[Mapping[str, Any]], table: Callable[[Any], str]) -> bytes:
    """Each rule has a line of its own, so that a message's line is the rule's place in the list."""

    def plain(value: Any, key: str) -> Any:
        if value is None:
            return None
        if isinstance(value, Mapping):
            return {text(name): plain(item, name) for name, item in value.items()}
        # A column of a DataFrame is a stream too.
        if is_iceberg(value) or (is_in_memory(value) and key not in ("values", "missing_values")):
            value = table(value)
        if is_many(value):
            items = [plain(item, key) for item in value]
            # A set's order changes from run to run, and the history knows rules by their text.
            return sorted(items, key=str) if isinstance(value, set | frozenset) else items
        return _VARIABLE.sub(r"$\g<0>", text(value))

    return ('{"rules": [' + ",\n".join(json.dumps(plain(rule, "")) for rule in rules) + "]}").encode()
