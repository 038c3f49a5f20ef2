import java.io.IOException;
import java.util.ArrayList;
import java.util.HashMap;
import java.util.HashSet;
import java.util.LinkedHashMap;
import java.util.List;
import java.util.Map;
import java.util.Set;
import java.util.SortedMap;
import org.apache.iceberg.DataFile;
import org.apache.iceberg.DeleteFile;
import org.apache.iceberg.FileFormat;
import org.apache.iceberg.PartitionKey;
import org.apache.iceberg.PartitionSpec;
import org.apache.iceberg.Schema;
import org.apache.iceberg.StructLike;
import org.apache.iceberg.Table;
import org.apache.iceberg.data.GenericFileWriterFactory;
import org.apache.iceberg.data.InternalRecordWrapper;
import org.apache.iceberg.data.Record;
import org.apache.iceberg.deletes.BaseDVFileWriter;
import org.apache.iceberg.deletes.PositionDelete;
import org.apache.iceberg.encryption.EncryptedFiles;
import org.apache.iceberg.encryption.EncryptedOutputFile;
import org.apache.iceberg.io.OutputFileFactory;
import org.apache.iceberg.types.TypeUtil;

/** Writes data and delete files with Iceberg's own writers, and enters them in the ledger. */
final class Writers {
  private final Table table;
  private final Ledger ledger;
  private final Dice dice;
  private int files;

  Writers(Table table, Ledger ledger, Dice dice) {
    this.table = table;
    this.ledger = ledger;
    this.dice = dice;
  }

  /** Rows of the current schema, split by the current partition spec. */
  List<Ledger.Data> split(List<Record> rows) {
    InternalRecordWrapper wrapper = new InternalRecordWrapper(table.schema().asStruct());
    Map<Ledger.Partition, Ledger.Data> groups = new LinkedHashMap<>();
    PartitionKey key = new PartitionKey(table.spec(), table.schema());
    for (Record row : rows) {
      key.partition(wrapper.wrap(row));
      groups
          .computeIfAbsent(
              Ledger.partition(table.spec(), key),
              partition -> new Ledger.Data(partition, key.copy(), new ArrayList<>()))
          .rows()
          .add(row);
    }
    return new ArrayList<>(groups.values());
  }

  DataFile data(FileFormat format, Ledger.Data data) throws IOException {
    // Iceberg's ORC writer cannot write variants or geospatial types, so its files lack them.
    Schema schema =
        Schemas.without(
            table.schema(), f -> format == FileFormat.ORC && Schemas.isOpaque(f.type()));
    data.rows().replaceAll(row -> ledger.carried(row, Rows.project(schema.asStruct(), row)));
    var factory = factory(format, data.rows().size()).dataSchema(schema).build();
    var writer =
        factory.newDataWriter(
            output(format, table.spec(), data.tuple()), table.spec(), data.tuple());
    try (writer) {
      data.rows().forEach(writer::write);
    }
    ledger.addData(writer.toDataFile(), data);
    return writer.toDataFile();
  }

  /** One file of position deletes for data files that share the partition. */
  DeleteFile positions(
      FileFormat format, DataFile partition, SortedMap<String, Set<Long>> positions)
      throws IOException {
    PartitionSpec spec = table.specs().get(partition.specId());
    var factory = factory(format, 100).build();
    var writer =
        factory.newPositionDeleteWriter(output(format, spec, null), spec, partition.partition());
    try (writer) {
      PositionDelete<Record> delete = PositionDelete.create();
      positions.forEach(
          (path, all) -> all.forEach(position -> writer.write(delete.set(path, position))));
    }
    ledger.addPositions(writer.toDeleteFile(), positions);
    return writer.toDeleteFile();
  }

  /** One Puffin file with a vector for each data file. */
  List<DeleteFile> vectors(List<DataFile> targets, Map<String, Set<Long>> positions)
      throws IOException {
    OutputFileFactory names =
        OutputFileFactory.builderFor(table, 0, 0)
            .format(FileFormat.PUFFIN)
            .operationId("vectors-" + ++files)
            .build();
    BaseDVFileWriter writer = new BaseDVFileWriter(names, path -> null);
    try (writer) {
      for (DataFile file : targets) {
        for (long position : positions.get(file.location())) {
          writer.delete(
              file.location(), position, table.specs().get(file.specId()), file.partition());
        }
      }
    }
    List<DeleteFile> vectors = writer.result().deleteFiles();
    vectors.forEach(vector -> ledger.addPositions(vector, positions));
    return vectors;
  }

  /**
   * Deletes the keys of the rows, in their partition or, with an unpartitioned spec, everywhere.
   */
  DeleteFile equality(FileFormat format, PartitionSpec spec, Ledger.Data data, List<Integer> ids)
      throws IOException {
    Set<Integer> columns = new HashSet<>(ids);
    if (dice.oneIn(3)) {
      // The file may hold more columns than its key.
      columns.add(dice.pick(Schemas.scalars(table.schema().asStruct())).fieldId());
    }
    Schema schema = TypeUtil.select(table.schema(), columns);
    var factory =
        factory(format, data.rows().size())
            .equalityDeleteRowSchema(schema)
            .equalityFieldIds(ids.stream().mapToInt(id -> id).toArray())
            .build();
    StructLike tuple = spec.isUnpartitioned() ? null : data.tuple();
    var writer = factory.newEqualityDeleteWriter(output(format, spec, tuple), spec, tuple);
    try (writer) {
      data.rows().forEach(row -> writer.write(Rows.project(schema.asStruct(), row)));
    }
    ledger.addEquality(
        writer.toDeleteFile(), tuple == null ? null : data.partition(), schema, data.rows());
    return writer.toDeleteFile();
  }

  String path(FileFormat format, PartitionSpec spec, StructLike tuple) {
    String name = format.addExtension("%05d".formatted(++files));
    return tuple == null || spec.isUnpartitioned()
        ? table.locationProvider().newDataLocation(name)
        : table.locationProvider().newDataLocation(spec, tuple, name);
  }

  private EncryptedOutputFile output(FileFormat format, PartitionSpec spec, StructLike tuple) {
    return EncryptedFiles.plainAsEncryptedOutput(
        table.io().newOutputFile(path(format, spec, tuple)));
  }

  /** Random codecs and encodings; half of the files get about three row groups or stripes. */
  private GenericFileWriterFactory.Builder factory(FileFormat format, int rows) {
    Map<String, String> settings = new HashMap<>();
    settings.put(
        "write.parquet.compression-codec",
        dice.oneOf("uncompressed", "snappy", "gzip", "zstd", "lz4_raw"));
    settings.put(
        "write.orc.compression-codec", dice.oneOf("none", "zlib", "snappy", "lz4", "zstd", "lzo"));
    settings.put(
        "write.avro.compression-codec", dice.oneOf("uncompressed", "snappy", "gzip", "zstd"));
    settings.put("write.parquet.page-version", dice.oneOf("v1", "v2"));
    settings.put("parquet.enable.dictionary", dice.oneOf("true", "true", "false"));
    settings.put("write.parquet.dict-size-bytes", dice.oneOf("200", "100000"));
    settings.put("write.parquet.page-row-limit", dice.oneOf("10", "20000"));
    settings.put("orc.dictionary.key.threshold", dice.oneOf("0", "0.8", "1"));
    settings.put("orc.compress.size", dice.oneOf("512", "16384"));
    if (dice.oneIn(2)) {
      String third = Integer.toString(rows / 3 + 2);
      settings.put("write.parquet.row-group-size-bytes", "1");
      settings.put("write.parquet.row-group-check-min-record-count", third);
      settings.put("write.parquet.row-group-check-max-record-count", third);
      settings.put("write.orc.vectorized.batch-size", third);
      settings.put("orc.stripe.row.count", third);
    }
    return new GenericFileWriterFactory.Builder(table)
        .dataFileFormat(format)
        .deleteFileFormat(format)
        .writerProperties(settings);
  }
}
