"""One run of the binary: its arguments, its private folder, and its result."""

import json
import tempfile
from collections.abc import Mapping
from pathlib import Path
from typing import Any, Self, TypeVar

from . import _arrow, _process
from ._errors import Error
from ._pyiceberg import Settings, is_iceberg, refresh
from ._values import is_in_memory, is_many, rules_file, text
from ._views import Verdict
from .options import IcebergTable, StoredTable, Table

V = TypeVar("V", bound=Verdict)


class Call:
    def __init__(self, command: str, options: Mapping[str, Any], known: Any = None, **more: Any) -> None:
        """`known` is the `TypedDict` of the options. `more` are those that the function names itself."""
        if options and (unknown := options.keys() - known.__optional_keys__):
            raise TypeError(f"{command.split()[-1]}() got an unexpected keyword argument {min(unknown)!r}")
        self.options = {name: value for name, value in {**options, **more}.items() if value is not None}
        self._command = command.split()
        self._settings = Settings()
        self._stdin = b""
        self._written: list[IcebergTable] = []
        self._is_remote = bool(self.options.get("server"))

    def __enter__(self) -> Self:
        self._temporary = tempfile.TemporaryDirectory(prefix="icegauge-")
        self.folder = Path(self._temporary.name)
        return self

    def __exit__(self, *_: object) -> None:
        self._temporary.cleanup()

    def source(self, table: Table) -> str:
        """The argument for a table that is read."""
        if is_iceberg(table):
            return table.metadata_location if self._is_remote else self._settings.to_read(table)
        if not is_in_memory(table):
            return text(table)
        if self._is_remote:
            raise Error("a cluster cannot read data that is in this process; leave out server=, or name stored files")
        file = Path(tempfile.mkdtemp(dir=self.folder), f"{type(table).__name__}.parquet")
        _arrow.write(table, file)  # type: ignore[arg-type]
        return str(file)

    def subject(self, table: Table) -> str:
        """The argument for a table under which a state would keep the run."""
        if is_in_memory(table) and "state" in self.options:
            raise Error("data in memory has no name under which to keep a history; leave out state=")
        return self.source(table)

    def target(self, table: StoredTable) -> str:
        """The argument for a table that is written."""
        if not is_iceberg(table):
            return text(table)
        if self._is_remote:
            raise Error("a cluster commits through its own catalogs; with server=, give the name that it knows")
        self._written.append(table)
        return self._settings.to_write(table)

    def run(self, *operands: str, **options: Any) -> tuple[int, bytes, str]:
        flags = [flag for name, value in (self.options | options).items() for flag in self._flags(name, value)]
        variables = self._settings.variables()
        if "token" in self.options:
            variables["ICEGAUGE_TOKEN"] = self.options["token"]
        # A value is joined to its option, and operands follow `--`, so that neither is ever taken for an option.
        done = _process.run([*self._command, *flags, "--", *operands], self._stdin, variables)
        for table in self._written:
            refresh(table)
        return done

    def text(self, *operands: str, **options: Any) -> str:
        code, output, cause = self.run(*operands, **options)
        if code != 0:
            raise Error(cause)
        return output.decode()

    def json(self, *operands: str, **options: Any) -> Any:
        code, output, cause = self.run(*operands, format="json", **options)
        if code != 0 or (found := parsed(output)) is None:
            raise Error(cause)
        return found

    def verdict(self, kind: type[V], *operands: str, has_page: bool = False, **options: Any) -> V:
        if has_page:
            theirs = self.options.get("output", [])
            files = [self.folder / "result.json", self.folder / "result.html"]
            code, _, cause = self.run(*operands, output=[*files, *(theirs if is_many(theirs) else [theirs])], **options)
            output, page = self.kept("result.json") or b"", self.kept("result.html")
        else:
            (code, output, cause), page = self.run(*operands, format="json", **options), None
        found = parsed(output)
        if isinstance(found, list) and code in (0, 1):
            raise Error(f"{operands[0]} holds several tables; take each of icegauge.tables() in turn")
        result = kind(found) if isinstance(found, dict) else None
        if result is not None:
            result._attach(page.decode() if page else None, self.kept("rows.parquet"))
        return finished(result, code, cause)

    def kept(self, name: str) -> bytes | None:
        file = self.folder / name
        return file.read_bytes() if file.exists() else None

    def _flags(self, name: str, value: Any) -> list[str]:
        option = "--" + name.removesuffix("_").replace("_", "-")
        if name == "token" or value is False:
            return []
        if name in ("failed_rows", "changed_rows") and value is True:
            value = self.folder / "rows.parquet"
        elif name in ("quarantine", "results"):
            value = self.target(value)
        elif name == "rules":
            value = self._rules(value)
        elif isinstance(value, Mapping):
            value = [f"{text(key)}={text(item)}" for key, item in value.items()]
        if value is True:
            return [option]
        items = list(value) if is_many(value) else [value]
        if name in ("rules", "only") and not items:
            raise Error(f"{name}= is empty, so there is nothing to run")
        return [f"{option}={text(item)}" for item in items]

    def _rules(self, rules: Any) -> list[Any]:
        if isinstance(rules, Mapping):
            raise TypeError("rules= is a path or a list; put a single rule in a list")
        items = list(rules) if is_many(rules) else [rules]
        listed = [item for item in items if isinstance(item, Mapping)]
        files = [item for item in items if not isinstance(item, Mapping)]
        if not listed:
            return files
        if self.options.get("var") and not files:
            raise Error("var= fills only rules files; in a list, `${NAME}` is plain text")
        # A listing reads no table, so it must not use up a stream.
        self._stdin = rules_file(listed, (lambda table: "unread") if self._command == ["rules"] else self.source)
        return [*files, "-"]


def parsed(output: bytes) -> Any:
    try:
        return json.loads(output)
    except ValueError:
        return None


def finished(result: V | None, code: int, cause: str) -> V:
    """The exit code and the JSON must both say that it finished, and agree on how."""
    if result is None or result.status == "error" or code != (0 if result.passed else 1):
        raise Error(cause, result)
    return result
