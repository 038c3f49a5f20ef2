import java.io.IOException;
import java.nio.file.Path;
import java.util.ArrayList;
import java.util.List;
import java.util.Map;
import org.apache.iceberg.FileFormat;
import org.apache.iceberg.PartitionSpec;
import org.apache.iceberg.SnapshotRef;
import org.apache.iceberg.Table;
import org.apache.iceberg.types.TypeUtil;
import org.apache.iceberg.util.SnapshotUtil;

/** A random history. The same seed gives the same rows, commits and snapshot ids. */
final class History {
  private static final List<FileFormat> FORMATS =
      List.of(FileFormat.PARQUET, FileFormat.ORC, FileFormat.AVRO);

  private final Dice dice;
  private final Commits commits;
  private final Table table;
  private final Evolution evolution;
  private final List<FileFormat> formats;
  private final List<String> branches = new ArrayList<>();

  private History(LocalIO io, Dice dice) {
    this.dice = dice;
    int version = dice.oneOf(1, 2, 2, 3, 3);
    Map<String, String> properties =
        Map.of(
            "format-version", Integer.toString(version),
            "commit.manifest.min-count-to-merge", dice.oneOf("2", "100"),
            "write.metadata.metrics.default",
                dice.oneOf("full", "truncate(16)", "truncate(2)", "counts", "none"));
    Schemas schemas = new Schemas(dice);
    commits =
        new Commits(io, dice, schemas.schema(version), PartitionSpec.unpartitioned(), properties);
    table = commits.table;
    evolution = new Evolution(table, dice, schemas);
    formats = dice.oneIn(4) ? List.of(dice.pick(FORMATS)) : FORMATS;
  }

  private static History begin(Path folder, Dice dice) throws IOException {
    History history =
        new History(
            new LocalIO(dice.oneOf("", "file:", "file://") + folder, folder.toString()), dice);
    history.run();
    return history;
  }

  /** The seed's history, and after it some commits that leave new and earlier rows in one file. */
  static void writeChanges(Path folder, long seed) throws IOException {
    History history = begin(folder, new Dice(seed));
    history.mix();
    history.end();
    Oracle oracle = new Oracle(history.commits);
    new Changes(history.commits, oracle).write(folder.resolve("changes.json"));
    System.out.println("seed " + seed + ": " + oracle);
  }

  static void write(Path folder, long seed) throws IOException {
    Dice dice = new Dice(seed);
    History history = begin(folder, dice);
    history.end();
    Oracle oracle = new Oracle(history.commits);
    Cases cases = new Cases(history.table, oracle::read).withFilters(dice, 5);
    java.nio.file.Files.writeString(folder.resolve("expected.json"), cases.toJson());
    if (oracle.javaAgrees()) {
      Digests.write(history.table, folder);
    }
    System.out.println("seed " + seed + ": " + oracle);
  }

  private void run() throws IOException {
    if (dice.oneIn(2)) {
      evolution.changeSpec();
    }
    // Now and then a file is longer than a reader's batch.
    commits.append(dice.pick(formats), dice.oneIn(25) ? 9000 : 120);
    for (int step = 0; step < 20; step++) {
      commits.useBranch(
          branches.isEmpty() || !dice.oneIn(3) ? SnapshotRef.MAIN_BRANCH : dice.pick(branches));
      switch (dice.nextInt(14)) {
        case 0, 1, 2, 3 -> evolution.changeSchema();
        case 4 -> evolution.changeSpec();
        case 5 -> changeRefs();
        case 6 -> upgrade();
        case 7, 8, 9, 10 -> changeFiles(dice.pick(formats));
        default -> deleteRows(dice.pick(formats));
      }
    }
  }

  private void mix() throws IOException {
    commits.useBranch(SnapshotRef.MAIN_BRANCH);
    for (int step = 0; step < 3; step++) {
      FileFormat format = dice.pick(formats);
      switch (step == 0 ? 0 : dice.nextInt(4)) {
        case 0 -> commits.merge(format);
        case 1 -> commits.appendCopies(format);
        case 2 -> deleteRows(format);
        default -> commits.compact(format, List.of());
      }
    }
  }

  private void end() {
    if (dice.oneIn(4)) {
      evolution.dropPartitionSource();
    }
  }

  private void upgrade() {
    if (commits.version() == 1 || (commits.version() == 2 && dice.oneIn(2))) {
      table
          .updateProperties()
          .set("format-version", Integer.toString(commits.version() + 1))
          .commit();
    }
  }

  private void changeFiles(FileFormat format) throws IOException {
    boolean racing = commits.version() > 1 && dice.oneIn(2);
    switch (dice.nextInt(12)) {
      case 0, 1 -> commits.compact(format, racing ? evolution.pickKeys() : List.of());
      case 2 -> commits.copyOnWrite(format);
      case 3 -> commits.deleteFile();
      case 4, 5 -> {
        // Parquet and Avro writers would escape other names, and no mapping would match them.
        if (TypeUtil.indexByName(table.schema().asStruct()).keySet().stream()
            .allMatch(n -> n.matches("[\\w.]+"))) {
          commits.importFiles(format, 60);
        }
      }
      default -> commits.append(format, dice.oneOf(1, 30, 100, 100, 700));
    }
  }

  private void deleteRows(FileFormat format) throws IOException {
    if (commits.version() == 1) {
      commits.copyOnWrite(format);
      return;
    }
    switch (dice.nextInt(5)) {
      case 0, 1 -> commits.deletePositions(format, dice.oneIn(2));
      case 2, 3 -> commits.deleteKeys(format, evolution.pickKeys(), dice.oneIn(2));
      default -> commits.upsert(format, evolution.pickKeys(), 30);
    }
  }

  private void changeRefs() {
    long ancestor = dice.pick(SnapshotUtil.currentAncestorIds(table));
    String name = "ref" + table.refs().size();
    switch (dice.nextInt(5)) {
      case 0 -> table.manageSnapshots().createTag(name, ancestor).commit();
      case 1 -> table.manageSnapshots().rollbackTo(ancestor).commit();
      case 2 -> table.rewriteManifests().clusterBy(file -> 0).commit();
      default -> {
        table.manageSnapshots().createBranch(name, ancestor).commit();
        branches.add(name);
      }
    }
  }
}
