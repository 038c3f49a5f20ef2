import java.io.IOException;
import java.nio.file.Path;
import java.util.List;
import java.util.TimeZone;
import java.util.stream.Stream;
import org.apache.iceberg.BaseTable;
import org.apache.iceberg.StaticTableOperations;
import org.apache.iceberg.Table;

/** The command line. */
public final class Main {
  private static final String USAGE =
      """
histories FOLDER FIRST COUNT    write a table for each seed, as FOLDER/SEED with expected.json
changes FOLDER FIRST COUNT      the same with some merges more, and changes.json
fixtures FOLDER                 replace the fixture tables in FOLDER
read METADATA_FILE [FROM=TO]    print the figures at every snapshot; paths under FROM lie at TO
zones FOLDER [ZONE...]          write ORC files in these time zones or in all, and print their rows
""";

  private Main() {}

  public static void main(String[] args) throws IOException {
    switch (args.length < 2 ? "" : args[0]) {
      case "histories", "changes" -> {
        long first = Long.parseLong(args[2]);
        for (long seed = first; seed < first + Long.parseLong(args[3]); seed++) {
          Path folder = Path.of(args[1], Long.toString(seed)).toAbsolutePath();
          if (args[0].equals("changes")) {
            History.writeChanges(folder, seed);
          } else {
            History.write(folder, seed);
          }
        }
      }
      case "fixtures" -> Fixtures.write(Path.of(args[1]).toAbsolutePath());
      case "read" -> read(args[1], (args.length > 2 ? args[2] : "=").split("=", 2));
      case "zones" -> zones(args[1], List.of(args).subList(2, args.length));
      default -> {
        System.err.print(USAGE);
        System.exit(2);
      }
    }
  }

  private static void zones(String folder, List<String> chosen) throws IOException {
    List<String> all =
        Stream.of(TimeZone.getAvailableIDs()).filter(id -> !id.startsWith("SystemV/")).toList();
    OrcTimes.print(OrcTimes.write(new LocalIO(folder, folder), chosen.isEmpty() ? all : chosen));
  }

  private static void read(String metadataFile, String[] map) throws IOException {
    Table table =
        new BaseTable(
            new StaticTableOperations(metadataFile, new LocalIO(map[0], map[1])), "table");
    System.out.print(new JavaReader(table).cases().toJson());
  }
}
