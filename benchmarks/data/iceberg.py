"""Writes Iceberg metadata around files that exist already, with any kind of delete and at any size."""

import json
import time
import uuid
from dataclasses import dataclass, field
from itertools import count
from pathlib import Path
from typing import Any

import fastavro
import pyarrow as pa

DATA, POSITIONS, EQUALITIES = 0, 1, 2
TYPES = {
    "int32": "int",
    "int64": "long",
    "double": "double",
    "string": "string",
    "date32[day]": "date",
    "decimal128(15, 2)": "decimal(15, 2)",
}


@dataclass
class File:
    path: Path
    rows: int
    content: int = DATA
    # More fields of the manifest's `data_file`, by their names in the spec.
    extra: dict[str, Any] = field(default_factory=dict)


def record(name: str, *fields: tuple[int, str, Any]) -> dict[str, Any]:
    return {"type": "record", "name": name, "fields": [{"field-id": i, "name": n, "type": t} for i, n, t in fields]}


def statistics(field_id: int, name: str, key_id: int, kind: str) -> tuple[int, str, Any]:
    pair = record(f"k{key_id}_v{key_id + 1}", (key_id, "key", "int"), (key_id + 1, "value", kind))
    return field_id, name, ["null", {"type": "array", "logicalType": "map", "items": pair}]


def manifest_entry(partition: str | None) -> dict[str, Any]:
    data_file = record(
        "r2",
        (134, "content", "int"),
        (100, "file_path", "string"),
        (101, "file_format", "string"),
        (102, "partition", record("r102", *([(1000, partition, ["null", "int"])] if partition else []))),
        (103, "record_count", "long"),
        (104, "file_size_in_bytes", "long"),
        statistics(108, "column_sizes", 117, "long"),
        statistics(109, "value_counts", 119, "long"),
        statistics(110, "null_value_counts", 121, "long"),
        statistics(125, "lower_bounds", 126, "bytes"),
        statistics(128, "upper_bounds", 129, "bytes"),
        (135, "equality_ids", ["null", {"type": "array", "element-id": 136, "items": "int"}]),
        (143, "referenced_data_file", ["null", "string"]),
        (144, "content_offset", ["null", "long"]),
        (145, "content_size_in_bytes", ["null", "long"]),
    )
    return record(
        "manifest_entry",
        (0, "status", "int"),
        (1, "snapshot_id", ["null", "long"]),
        (3, "sequence_number", ["null", "long"]),
        (4, "file_sequence_number", ["null", "long"]),
        (2, "data_file", data_file),
    )


LISTED = record(
    "manifest_file",
    (500, "manifest_path", "string"),
    (501, "manifest_length", "long"),
    (502, "partition_spec_id", "int"),
    (517, "content", "int"),
    (515, "sequence_number", "long"),
    (516, "min_sequence_number", "long"),
    (503, "added_snapshot_id", "long"),
    (504, "added_files_count", "int"),
    (505, "existing_files_count", "int"),
    (506, "deleted_files_count", "int"),
    (512, "added_rows_count", "long"),
    (513, "existing_rows_count", "long"),
    (514, "deleted_rows_count", "long"),
)


def with_id(member: pa.Field, number: int) -> pa.Field:
    """The field with its id, in the keys by which pyarrow passes it on to Parquet and to ORC."""
    return member.with_metadata({"PARQUET:field_id": str(number), "iceberg.id": str(number)})


def id_of(member: pa.Field) -> int:
    return int(member.metadata[b"PARQUET:field_id"])


def numbered(schema: pa.Schema) -> pa.Schema:
    """Every field is optional, so that the schema answers no null check, and has an id. Columns count from 1."""
    below = count(len(schema) + 1)

    def number(member: pa.Field, own: int) -> pa.Field:
        kind = member.type
        if pa.types.is_struct(kind):
            kind = pa.struct([number(inner, next(below)) for inner in kind])
        elif pa.types.is_list(kind):
            kind = pa.list_(number(kind.value_field.with_name("element"), next(below)))
        elif pa.types.is_string_view(kind):
            kind = pa.string()
        return with_id(pa.field(member.name, kind), own)

    return pa.schema(number(member, own) for own, member in enumerate(schema, 1))


def iceberg_type(kind: pa.DataType, ids: list[int]) -> Any:
    """The ids that it meets are added to `ids`."""
    if pa.types.is_struct(kind):
        ids += map(id_of, kind)
        fields = [{"id": id_of(m), "name": m.name, "required": False, "type": iceberg_type(m.type, ids)} for m in kind]
        return {"type": "struct", "fields": fields}
    if pa.types.is_list(kind):
        ids.append(id_of(kind.value_field))
        element = {"element-id": ids[-1], "element-required": False, "element": iceberg_type(kind.value_type, ids)}
        return {"type": "list", **element}
    return TYPES[str(kind)]


def write_avro(path: Path, schema: dict[str, Any], records: list[dict[str, Any]], /, **header: str) -> None:
    with path.open("wb") as out:
        fastavro.writer(out, schema, records, codec="deflate", sync_interval=64_000, metadata=header)


class TableWriter:
    """`add` takes the files of one sequence number, and `commit` makes a snapshot of all that were added."""

    def __init__(self, folder: Path, schema: pa.Schema, version: int = 2, partition: str | None = None) -> None:
        """`partition` names a column of type int."""
        self.folder, self.version, self.partition = folder / "metadata", version, partition
        self.folder.mkdir(parents=True)
        self.manifests: list[dict[str, Any]] = []
        self.snapshots: list[dict[str, Any]] = []
        self.log: list[dict[str, Any]] = []
        self.sequence_number = 0
        ids: list[int] = []
        described = {"schema-id": 0, **iceberg_type(pa.struct(numbered(schema)), ids)}
        spec = [
            {"source-id": number, "field-id": 1000, "name": name, "transform": "identity"}
            for number, name in enumerate(schema.names, 1)
            if name == partition
        ]
        self.header = {
            "schema": json.dumps(described),
            "partition-spec": json.dumps(spec),
            "partition-spec-id": "0",
            "format-version": str(version),
        }
        self.table = {
            "format-version": version,
            "table-uuid": str(uuid.uuid4()),
            "location": str(folder),
            "schemas": [described],
            "last-column-id": max(ids),
            "current-schema-id": 0,
            "partition-specs": [{"spec-id": 0, "fields": spec}],
            "default-spec-id": 0,
            "last-partition-id": 999 + len(spec),
            "sort-orders": [{"order-id": 0, "fields": []}],
            "default-sort-order-id": 0,
            **({"next-row-id": 0} if version > 2 else {}),
        }

    def add(self, files: list[File]) -> "TableWriter":
        self.sequence_number += 1
        for content in ("data", "deletes"):
            if part := [file for file in files if (file.content == DATA) == (content == "data")]:
                self.manifests.insert(0, self._manifest(part, content))
        return self

    def drop_newest(self) -> "TableWriter":
        """Takes out the files of the newest manifest."""
        del self.manifests[0]
        return self

    def commit(self, operation: str = "append") -> None:
        number, now = len(self.snapshots) + 1, int(time.time() * 1000)
        listed, file = self.folder / f"snap-{number}.avro", self.folder / f"v{number}.metadata.json"
        write_avro(listed, LISTED, self.manifests)
        data = [manifest for manifest in self.manifests if manifest["content"] == DATA]
        self.snapshots.append(
            {
                "snapshot-id": number,
                **({"parent-snapshot-id": number - 1} if self.snapshots else {}),
                "sequence-number": self.sequence_number,
                "timestamp-ms": now,
                "schema-id": 0,
                "manifest-list": str(listed),
                "summary": {
                    "operation": operation,
                    "total-records": str(sum(manifest["added_rows_count"] for manifest in data)),
                    "total-data-files": str(sum(manifest["added_files_count"] for manifest in data)),
                },
            }
        )
        state = {
            "last-sequence-number": self.sequence_number,
            "last-updated-ms": now,
            "current-snapshot-id": number,
            "snapshots": self.snapshots,
            "metadata-log": self.log,
        }
        file.write_text(json.dumps(self.table | state))
        self.log.append({"timestamp-ms": now, "metadata-file": str(file)})

    def _manifest(self, files: list[File], content: str) -> dict[str, Any]:
        path, snapshot = self.folder / f"{self.sequence_number}-{content}.avro", len(self.snapshots) + 1
        described = [
            {
                "content": file.content,
                "file_path": str(file.path),
                "file_format": file.path.suffix[1:].upper(),
                "partition": {},
                "record_count": file.rows,
                "file_size_in_bytes": file.path.stat().st_size,
                **file.extra,
            }
            for file in files
        ]
        entries = [{"status": 1, "snapshot_id": snapshot, "data_file": file} for file in described]
        write_avro(path, manifest_entry(self.partition), entries, content=content, **self.header)
        return {member["name"]: 0 for member in LISTED["fields"]} | {
            "manifest_path": str(path),
            "manifest_length": path.stat().st_size,
            "content": int(content != "data"),
            "sequence_number": self.sequence_number,
            "min_sequence_number": self.sequence_number,
            "added_snapshot_id": snapshot,
            "added_files_count": len(files),
            "added_rows_count": sum(file.rows for file in files),
        }


def newest_metadata(table: Path) -> Path:
    """For names of both forms: `v2.metadata.json` and `00002-<uuid>.metadata.json`."""
    files = table.glob("metadata/*.metadata.json")
    return max(files, key=lambda file: int(file.name.lstrip("v").replace("-", ".").split(".")[0]))
