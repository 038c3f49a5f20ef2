"""The two ways in which a call goes wrong. Neither is a kind of the other, so a retry of one never hides the other."""

from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from ._views import Verdict


class Error(Exception):
    """The command could not finish. `result` is what it found all the same, as when one rule of many cannot run."""

    def __init__(self, message: str, result: "Verdict | None" = None) -> None:
        super().__init__(message)
        self.result = result


class ChecksFailed(Exception):
    """The command finished, and the data is at fault."""

    def __init__(self, result: "Verdict") -> None:
        super().__init__(result)
        self.result = result


# Tracebacks then give the names under which they are caught.
Error.__module__ = ChecksFailed.__module__ = "icegauge"
