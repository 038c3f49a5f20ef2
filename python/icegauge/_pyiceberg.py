"""What the binary must know to reach a PyIceberg `Table`. PyIceberg itself is never imported."""

import json
import warnings
from collections.abc import Iterator, Mapping
from typing import Any, TypeGuard

from ._errors import Error
from .options import IcebergTable

# The first of a catalog's classes that is here gives its `type`. One in memory is out of any other process's reach.
_TYPES = {
    "InMemoryCatalog": None,
    "RestCatalog": "rest",
    "GlueCatalog": "glue",
    "SqlCatalog": "sql",
    "HiveCatalog": "hive",
}


def is_iceberg(value: object) -> TypeGuard[IcebergTable]:
    return "pyiceberg.table.Table" in (f"{kind.__module__}.{kind.__name__}" for kind in type(value).__mro__)


def refresh(table: IcebergTable) -> None:
    """After a write; or else the next scan of the object would judge the rows from before it."""
    try:
        table.refresh()
    except Exception as error:
        # To raise would have the caller repeat a write that may have been committed.
        warnings.warn(f"{'.'.join(table.name())} holds its old snapshot; refresh() failed: {error}", stacklevel=5)


class Settings:
    """The value of `ICEGAUGE_SETTINGS`, which only the binary's environment gets, since it holds secrets."""

    def __init__(self) -> None:
        self._catalogs: dict[str, dict[str, str]] = {}
        self._tables: dict[str, object] = {}

    def to_read(self, table: IcebergTable) -> str:
        """The metadata file that the object holds, whatever has been committed since."""
        settings = self._add_catalog(table)
        # A REST catalog renews its credentials and signs requests, so it is asked unless only Python can log in.
        is_asked = settings is not None and settings["type"] == "rest" and settings.get("auth.type") != "custom"
        self._tables[table.metadata_location] = {
            "name": None if type(table.catalog).__name__ == "NoopCatalog" else _name(table),
            "storage": None if is_asked else _file_io(table),
        }
        return table.metadata_location

    def to_write(self, table: IcebergTable) -> str:
        if self._add_catalog(table) is None:
            raise Error(
                f"{'.'.join(table.name())}: icegauge cannot commit to its {type(table.catalog).__name__}; it needs a "
                "REST, Glue, SQL or Hive catalog that is not in memory, and whose name no other in the call has"
            )
        # In quotes, it is never the name of a folder too.
        return ".".join("`" + part.replace("`", "``") + "`" for part in _name(table))

    def variables(self) -> dict[str, str]:
        settings = {"catalog": self._catalogs, "tables": self._tables}
        return {"ICEGAUGE_SETTINGS": json.dumps(settings)} if self._catalogs or self._tables else {}

    def _add_catalog(self, table: IcebergTable) -> dict[str, str] | None:
        """Gives its settings, if the binary can reach it under its name."""
        catalog = table.catalog
        kind = next((_TYPES[base.__name__] for base in type(catalog).__mro__ if base.__name__ in _TYPES), None)
        if kind is None or str(catalog.properties.get("uri")).endswith(":memory:"):
            return None
        # The FileIO of a REST catalog's table holds credentials that were vended for that table alone.
        settings = (dict(_flat(catalog.properties)) if kind == "rest" else _file_io(table)) | {"type": kind}
        return settings if self._catalogs.setdefault(catalog.name, settings) == settings else None


def _name(table: IcebergTable) -> list[str]:
    return [table.catalog.name, *table.name()]


def _file_io(table: IcebergTable) -> dict[str, str]:
    """PyIceberg mixes the table's own properties in. They may be large, and must not say where credentials go."""
    own = {key: value for key, value in table.io.properties.items() if table.metadata.properties.get(key) != value}
    return dict(_flat({**table.catalog.properties, **own}))


def _flat(properties: Mapping[str, Any], prefix: str = "") -> Iterator[tuple[str, str]]:
    """Objects, such as a session, are left out."""
    for key, value in properties.items():
        if isinstance(value, Mapping):
            yield from _flat(value, f"{prefix}{key}.")
        elif isinstance(value, list | tuple):
            yield prefix + key, " ".join(map(str, value))
        elif isinstance(value, str | int | float):
            yield prefix + key, json.dumps(value) if isinstance(value, bool) else str(value)
