import java.io.IOException;
import java.time.ZoneId;
import java.util.ArrayList;
import java.util.Comparator;
import java.util.LinkedHashMap;
import java.util.List;
import java.util.Map;
import java.util.Optional;
import java.util.Set;
import java.util.SortedMap;
import java.util.TreeMap;
import java.util.TreeSet;
import java.util.stream.LongStream;
import org.apache.iceberg.AppendFiles;
import org.apache.iceberg.BaseTable;
import org.apache.iceberg.DataFile;
import org.apache.iceberg.FileFormat;
import org.apache.iceberg.OverwriteFiles;
import org.apache.iceberg.PartitionField;
import org.apache.iceberg.PartitionSpec;
import org.apache.iceberg.RewriteFiles;
import org.apache.iceberg.RowDelta;
import org.apache.iceberg.Schema;
import org.apache.iceberg.Snapshot;
import org.apache.iceberg.SnapshotRef;
import org.apache.iceberg.SnapshotUpdate;
import org.apache.iceberg.Table;
import org.apache.iceberg.TableMetadata;
import org.apache.iceberg.TableProperties;
import org.apache.iceberg.TableUtil;
import org.apache.iceberg.data.Record;
import org.apache.iceberg.mapping.MappingUtil;
import org.apache.iceberg.mapping.NameMappingParser;
import org.apache.iceberg.types.Types.StructType;

/** A new table and the commits that change its rows. A commit with nothing to do is left out. */
final class Commits {
  final Table table;
  final Ledger ledger;
  private final Dice dice;
  private final Writers writers;
  private String branch = SnapshotRef.MAIN_BRANCH;
  private long rowsMade;

  Commits(
      LocalIO io, Dice dice, Schema schema, PartitionSpec spec, Map<String, String> properties) {
    FolderOperations operations = new FolderOperations(io, dice);
    operations.commit(null, TableMetadata.newTableMetadata(schema, spec, io.prefix(), properties));
    this.dice = dice;
    table = new BaseTable(operations, "table", report -> {});
    ledger = new Ledger(table);
    writers = new Writers(table, ledger, dice);
  }

  int version() {
    return TableUtil.formatVersion(table);
  }

  void useBranch(String name) {
    branch = name;
  }

  private Snapshot head() {
    return table.snapshot(branch);
  }

  private void commit(SnapshotUpdate<?> update) {
    update.toBranch(branch);
    update.commit();
  }

  /** Up to that many random rows, in at most three partitions. */
  private List<Ledger.Data> newRows(int count, ZoneId zone) {
    Values values = new Values(dice, zone);
    Schema schema = table.schema();
    List<Record> rows = new ArrayList<>();
    for (int i = 0; i < count; i++) {
      Record row = values.row(schema.asStruct());
      if (i >= 3 && !dice.oneIn(3)) {
        Record model = rows.get(dice.nextInt(3));
        for (PartitionField field : table.spec().fields()) {
          String column = schema.findColumnName(field.sourceId()).split("\\.")[0];
          row.setField(column, model.getField(column));
        }
      }
      if (i < 3 || table.spec().getFieldsBySourceId(schema.findField("id").fieldId()).isEmpty()) {
        row.setField("id", rowsMade++ % 3000);
      }
      rows.add(row);
    }
    return largest(writers.split(rows));
  }

  private static List<Ledger.Data> largest(List<Ledger.Data> groups) {
    return groups.stream()
        .sorted(Comparator.comparing(group -> -group.rows().size()))
        .limit(3)
        .toList();
  }

  void append(FileFormat format, int count) throws IOException {
    append(format, newRows(count, null));
  }

  void appendRows(FileFormat format, List<Record> rows) throws IOException {
    append(format, writers.split(rows));
  }

  private void append(FileFormat format, List<Ledger.Data> groups) throws IOException {
    AppendFiles append = dice.oneIn(2) ? table.newAppend() : table.newFastAppend();
    for (Ledger.Data data : groups) {
      append.appendFile(writers.data(format, data));
    }
    commit(append);
  }

  void importFiles(FileFormat format, int count) throws IOException {
    if (!table.properties().containsKey(TableProperties.DEFAULT_NAME_MAPPING)) {
      String mapping = NameMappingParser.toJson(MappingUtil.create(table.schema()));
      table.updateProperties().set(TableProperties.DEFAULT_NAME_MAPPING, mapping).commit();
    }
    ZoneId zone =
        format == FileFormat.ORC
            ? ZoneId.of(dice.oneOf("America/Los_Angeles", "Asia/Kolkata", "Australia/Sydney"))
            : null;
    AppendFiles append = table.newAppend();
    for (Ledger.Data data : newRows(count, zone)) {
      DataFile file =
          Imports.write(
              table, format, writers.path(format, table.spec(), data.tuple()), data, zone);
      ledger.addData(file, data);
      append.appendFile(file);
    }
    commit(append);
  }

  private RowDelta rowDelta() {
    return table.newRowDelta().validateFromSnapshot(head().snapshotId());
  }

  /** Writes vectors from format version 3 on, and else delete files in the format. */
  void deletePositions(FileFormat format, boolean filePerDataFile) throws IOException {
    List<Ledger.Live> files = ledger.files(head());
    if (!files.isEmpty()) {
      RowDelta delta = rowDelta();
      addPositions(delta, format, filePerDataFile, filePerDataFile ? dice.some(files, 3) : files);
      commit(delta);
    }
  }

  private void addPositions(
      RowDelta delta, FileFormat format, boolean filePerDataFile, List<Ledger.Live> targets)
      throws IOException {
    SortedMap<String, Set<Long>> positions = new TreeMap<>();
    Map<Object, List<DataFile>> groups = new LinkedHashMap<>();
    for (Ledger.Live target : targets) {
      Set<Long> chosen = somePositions(target.data().rows().size());
      if (version() >= 3) {
        chosen.addAll(target.byPosition());
        Optional.ofNullable(target.vector()).ifPresent(delta::removeDeletes);
      }
      positions.put(target.file().location(), chosen);
      Object group = filePerDataFile ? target.file().location() : target.data().partition();
      groups.computeIfAbsent(group, unused -> new ArrayList<>()).add(target.file());
    }
    if (version() >= 3) {
      writers
          .vectors(targets.stream().map(Ledger.Live::file).toList(), positions)
          .forEach(delta::addDeletes);
      return;
    }
    for (List<DataFile> group : groups.values()) {
      SortedMap<String, Set<Long>> part = new TreeMap<>();
      group.forEach(file -> part.put(file.location(), positions.get(file.location())));
      delta.addDeletes(writers.positions(format, group.get(0), part));
    }
  }

  /** Scattered positions, or a run that may take whole row groups or the whole file. */
  private Set<Long> somePositions(int rows) {
    Set<Long> positions = new TreeSet<>(Set.of(dice.oneOf(0L, rows - 1L, dice.nextLong(rows))));
    if (dice.oneIn(5)) {
      LongStream.range(dice.oneOf(0, rows / 2, rows / 2), rows).forEach(positions::add);
    } else {
      dice.longs(rows / 8, 0, rows).forEach(positions::add);
    }
    return positions;
  }

  /** Deletes the keys of a few live rows. A global delete needs an unpartitioned spec. */
  void deleteKeys(FileFormat format, List<Integer> ids, boolean global) throws IOException {
    List<Record> live = liveRows(ledger.files(head()));
    if (live.isEmpty()) {
      return;
    }
    List<Record> victims = dice.some(live, 8);
    // Null keys are where readers go wrong.
    live.stream()
        .filter(
            row -> Rows.field(row.struct(), Rows.plainRow(table.schema(), row), ids.get(0)) == null)
        .findFirst()
        .filter(row -> dice.oneIn(2))
        .ifPresent(row -> victims.add(0, row));
    PartitionSpec spec =
        table.specs().values().stream()
            .filter(s -> global && s.fields().isEmpty())
            .findAny()
            .orElse(table.spec());
    List<Ledger.Data> groups =
        spec.isUnpartitioned()
            ? List.of(new Ledger.Data(null, null, victims))
            : largest(writers.split(victims));
    RowDelta delta = rowDelta();
    for (Ledger.Data data : groups) {
      delta.addDeletes(writers.equality(format, spec, data, ids));
    }
    commit(delta);
  }

  /**
   * As Flink does: new rows, an equality delete of their keys that must spare them, and position
   * deletes in the new files that must not.
   */
  void upsert(FileFormat format, List<Integer> ids, int count) throws IOException {
    if (head() == null) {
      return;
    }
    // Going back makes the new ids meet old ones.
    rowsMade = Math.max(0, rowsMade - count / 2);
    RowDelta delta = rowDelta();
    List<Ledger.Live> added = new ArrayList<>();
    for (Ledger.Data data : newRows(count, null)) {
      delta.addDeletes(writers.equality(format, table.spec(), data, ids));
      DataFile file = writers.data(format, data);
      delta.addRows(file);
      added.add(new Ledger.Live(file, data, Set.of(), Set.of(), false, null));
    }
    addPositions(delta, format, true, dice.some(added, 2));
    commit(delta);
  }

  private List<Record> liveRows(List<Ledger.Live> files) {
    StructType type = table.schema().asStruct();
    return files.stream()
        .flatMap(file -> file.rows().stream())
        .map(row -> ledger.carried(row, Rows.project(type, row)))
        .toList();
  }

  /** Files whose rows fall into few partitions of the current spec. */
  private List<Ledger.Live> rewritable(int most) {
    return dice.some(
        ledger.files(head()).stream()
            .filter(file -> writers.split(liveRows(List.of(file))).size() <= 3)
            .toList(),
        most);
  }

  void copyOnWrite(FileFormat format) throws IOException {
    for (Ledger.Live file : rewritable(1)) {
      OverwriteFiles overwrite = table.newOverwrite().deleteFile(file.file());
      List<Record> kept = liveRows(List.of(file)).stream().filter(row -> !dice.oneIn(4)).toList();
      for (Ledger.Data data : writers.split(kept)) {
        overwrite.addFile(writers.data(format, data));
      }
      commit(overwrite);
    }
  }

  /** A copy-on-write MERGE. It changes one value in a few rows, drops some and repeats others. */
  void merge(FileFormat format) throws IOException {
    List<Ledger.Live> files = rewritable(2);
    List<Record> rows = new ArrayList<>(liveRows(files));
    if (rows.isEmpty()) {
      return;
    }
    StructType type = table.schema().asStruct();
    for (int edit = 0; edit < 6 && !rows.isEmpty(); edit++) {
      int place = dice.nextInt(rows.size());
      Record copy = Rows.project(type, rows.get(place));
      switch (dice.nextInt(4)) {
        case 0 -> rows.remove(place);
        case 1 -> rows.add(dice.nextInt(rows.size()), copy);
        default -> {
          int column = dice.nextInt(type.fields().size());
          copy.set(column, dice.pick(rows).get(column));
          if (!Digests.text(type, copy).equals(Digests.text(type, rows.get(place)))) {
            rows.set(place, copy);
          }
        }
      }
    }
    OverwriteFiles overwrite = table.newOverwrite();
    files.forEach(file -> overwrite.deleteFile(file.file()));
    for (Ledger.Data data : writers.split(rows)) {
      overwrite.addFile(writers.data(format, data));
    }
    commit(overwrite);
  }

  /** New rows that equal live ones, as a load that ran twice leaves. */
  void appendCopies(FileFormat format) throws IOException {
    List<Record> rows = dice.some(liveRows(rewritable(1)), 5);
    if (!rows.isEmpty()) {
      appendRows(format, rows.stream().map(row -> Rows.project(row.struct(), row)).toList());
    }
  }

  void deleteFile() {
    dice.some(ledger.files(head()), 1)
        .forEach(file -> commit(table.newDelete().deleteFile(file.file())));
  }

  /**
   * With keys, an equality delete commits while the compaction runs. The new files then keep the
   * old data sequence number, so that it applies to them.
   */
  void compact(FileFormat format, List<Integer> racingKeys) throws IOException {
    List<Ledger.Live> files = rewritable(5);
    if (files.isEmpty()) {
      return;
    }
    Snapshot start = head();
    if (!racingKeys.isEmpty()) {
      deleteKeys(format, racingKeys, true);
    }
    RewriteFiles rewrite = table.newRewrite().validateFromSnapshot(start.snapshotId());
    if (!racingKeys.isEmpty()) {
      rewrite.dataSequenceNumber(start.sequenceNumber());
    }
    files.forEach(file -> rewrite.deleteFile(file.file()));
    for (Ledger.Data data : writers.split(liveRows(files))) {
      rewrite.addFile(writers.data(format, data));
    }
    commit(rewrite);
  }
}
