"""A table of orders that Iceberg's Java library commits to and reads, with no Spark job."""

from collections.abc import Iterable
from pathlib import Path
from typing import Any
from uuid import uuid4

import pyarrow as pa
import pyarrow.parquet as pq
from upkeep_tables import clause
from writing_lake import local
from writing_model import JavaTable

# An order's amount, by its id. Its `kind` follows from its id, so it never changes its partition.
Orders = dict[int, int]
FIELDS = [
    pa.field(name, pa.int64(), metadata={"PARQUET:field_id": str(number)})
    for number, name in enumerate(["id", "kind", "amount"], 1)
]


def kind_of(number: int) -> int:
    return number % 2


class JavaOrders(JavaTable):
    """Its first partition spec has no field, so that an equality delete can be for the whole table."""

    def __init__(self, spark: Any, version: int = 2, properties: dict | None = None, space: str = "lake.db") -> None:
        self.spark, self.name, self.iceberg = spark, f"{space}.t{uuid4().hex[:8]}", spark._jvm.org.apache.iceberg
        modes = {f"write.{operation}.mode": "merge-on-read" for operation in ("delete", "update", "merge")}
        settings = {"format-version": version} | (modes if version > 1 else {}) | (properties or {})
        self.sql(f"CREATE TABLE {{}} (id bigint, kind bigint, amount bigint) USING iceberg {clause(settings)}")
        super().__init__(spark, self.name)
        self.folder = local(self.table.location())
        # Finding a class takes a round trip for each part of its name.
        self.data_files, self.file_metadata = self.iceberg.DataFiles, self.iceberg.FileMetadata
        self.is_partitioned = False

    def sql(self, statement: str) -> None:
        """`{}` stands for the table."""
        self.spark.sql(statement.format(self.name))

    def partition(self, by_kind: bool = True) -> None:
        self.table.refresh()
        update = self.table.updateSpec()
        (update.addField("kind") if by_kind else update.removeField("kind")).commit()
        self.is_partitioned = by_kind

    def append(self, *commits: Orders) -> None:
        for rows in commits:
            append = self.table.newFastAppend()
            for file in self._data(rows):
                append.appendFile(file)
            append.commit()

    def upsert(self, rows: Orders, gone: Iterable[int] = (), by_partition: bool = False) -> None:
        """As Flink does it, with equality deletes. By partition, they miss the files of other specs."""
        delta, spec = self.table.newRowDelta(), self.table.spec() if by_partition else self.table.specs()[0]
        for kind, keys in self._parted([*rows, *gone], by_partition).items():
            ids = self.spark.sparkContext._gateway.new_array(self.spark._jvm.int, 1)
            ids[0] = 1
            builder = self.file_metadata.deleteFileBuilder(spec).ofEqualityDeletes(ids)
            delta.addDeletes(self._written(builder, kind, [keys]))
        for file in self._data(rows):
            delta.addRows(file)
        delta.commit()

    def _parted(self, keys: Iterable[int], by_kind: bool) -> dict[int | None, list[int]]:
        parts = {}
        for key in keys:
            parts.setdefault(kind_of(key) if by_kind else None, []).append(key)
        return parts

    def _data(self, rows: Orders) -> list[Any]:
        return [
            self._written(
                self.data_files.builder(self.table.spec()),
                kind,
                [keys, list(map(kind_of, keys)), [rows[key] for key in keys]],
            )
            for kind, keys in self._parted(rows, self.is_partitioned).items()
        ]

    def _written(self, builder: Any, kind: int | None, columns: list[list[int]]) -> Any:
        file = self.folder / f"data/{uuid4()}.parquet"
        file.parent.mkdir(exist_ok=True)
        pq.write_table(pa.table(columns, schema=pa.schema(FIELDS[: len(columns)])), file)
        builder.withPath(str(file)).withFileSizeInBytes(file.stat().st_size).withRecordCount(len(columns[0]))
        return (builder if kind is None else builder.withPartitionPath(f"kind={kind}")).build()

    def orders(self, snapshot: int | None = None) -> Orders:
        """Of the table as it is now, or of a snapshot that it had when it was last loaded."""
        if snapshot is None:
            self.table.refresh()
        scan = self.generics.read(self.table)
        rows = [list(map(int, row[:3])) for row in self.texts(scan.useSnapshot(snapshot) if snapshot else scan)]
        found = {number: amount for number, kind, amount in rows if kind == kind_of(number)}
        assert len(found) == len(rows), rows
        return found

    def lineage(self) -> dict[int, list[str]]:
        """Each order's row id, and the sequence number of its last change."""
        self.table.refresh()
        scan = self.generics.read(self.table).project(self.metadata.schemaWithRowLineage(self.table.schema()))
        return {int(row[0]): row[3:5] for row in self.texts(scan)}

    def metadata_file(self) -> Path:
        return local(self.table.operations().refresh().metadataFileLocation())

    def counts(self) -> tuple[int, int]:
        """Of data files and of delete files, by the summary of the current snapshot."""
        self.table.refresh()
        summary = self.table.currentSnapshot().summary()
        return int(summary["total-data-files"]), int(summary["total-delete-files"])

    def fill(self, commits: int = 5) -> Orders:
        """Four orders in each commit, from the id 0."""
        self.append(*({number: 1 for number in range(4 * commit, 4 * commit + 4)} for commit in range(commits)))
        return dict.fromkeys(range(4 * commits), 1)


def without(rows: Orders, *gone: int) -> Orders:
    return {number: amount for number, amount in rows.items() if number not in gone}
