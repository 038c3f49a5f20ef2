import java.io.IOException;
import java.io.UncheckedIOException;
import java.nio.ByteBuffer;
import java.util.ArrayList;
import java.util.Comparator;
import java.util.HashMap;
import java.util.HashSet;
import java.util.HexFormat;
import java.util.IdentityHashMap;
import java.util.List;
import java.util.Map;
import java.util.Set;
import java.util.TreeSet;
import java.util.stream.IntStream;
import org.apache.iceberg.DataFile;
import org.apache.iceberg.DeleteFile;
import org.apache.iceberg.FileFormat;
import org.apache.iceberg.ManifestFile;
import org.apache.iceberg.ManifestFiles;
import org.apache.iceberg.PartitionSpec;
import org.apache.iceberg.Schema;
import org.apache.iceberg.Snapshot;
import org.apache.iceberg.StructLike;
import org.apache.iceberg.Table;
import org.apache.iceberg.data.Record;
import org.apache.iceberg.io.CloseableIterable;

/**
 * Remembers what each file was given, and works out a snapshot's rows from that by the spec's
 * rules. Only the live files and their sequence numbers come from the manifests.
 */
final class Ledger {
  /** A partition, with its values as text so that they survive type promotion. */
  record Partition(int specId, List<String> values) {}

  record Data(Partition partition, StructLike tuple, List<Record> rows) {}

  /** A live data file, with the positions that position deletes and that all deletes leave out. */
  record Live(
      DataFile file,
      Data data,
      Set<Long> byPosition,
      Set<Long> deleted,
      boolean hardForJava,
      DeleteFile vector) {
    List<Record> rows() {
      return IntStream.range(0, data.rows.size())
          .filter(i -> !deleted.contains((long) i))
          .mapToObj(data.rows::get)
          .toList();
    }
  }

  /** The partition is null where the delete is global. */
  private record Equality(
      Partition partition, Schema schema, List<Integer> ids, Set<List<?>> keys) {
    List<?> key(Record row) {
      List<?> plain = Rows.plainRow(schema, row);
      return ids.stream().map(id -> Rows.field(schema.asStruct(), plain, id)).toList();
    }
  }

  private final Table table;
  private final Map<String, Data> data = new HashMap<>();
  private final Map<String, Map<String, Set<Long>>> positions = new HashMap<>();
  private final Map<String, Equality> equalities = new HashMap<>();
  private final Map<Long, List<Live>> snapshots = new HashMap<>();
  private final Map<Record, Record> origins = new IdentityHashMap<>();

  Ledger(Table table) {
    this.table = table;
  }

  static Partition partition(PartitionSpec spec, StructLike tuple) {
    List<String> values = new ArrayList<>();
    for (int i = 0; i < spec.fields().size(); i++) {
      Object value = tuple.get(i, Object.class);
      if (value instanceof ByteBuffer bytes) {
        value = HexFormat.of().formatHex(Rows.bytes(bytes));
      } else if (value instanceof Float number) {
        value = number.doubleValue();
      }
      values.add(value == null ? null : value.toString());
    }
    return new Partition(spec.specId(), values);
  }

  /** Notes that a rewrite carries a row along as this copy. */
  Record carried(Record row, Record copy) {
    origins.put(copy, origin(row));
    return copy;
  }

  /** The object as which a row was first written. */
  Record origin(Record row) {
    return origins.getOrDefault(row, row);
  }

  void addData(DataFile file, Data content) {
    data.put(file.location(), content);
  }

  void addPositions(DeleteFile file, Map<String, Set<Long>> byDataFile) {
    positions.put(file.location(), byDataFile);
  }

  void addEquality(DeleteFile file, Partition partition, Schema schema, List<Record> rows) {
    Equality equality = new Equality(partition, schema, file.equalityFieldIds(), new HashSet<>());
    rows.forEach(row -> equality.keys.add(equality.key(row)));
    equalities.put(file.location(), equality);
  }

  List<Live> files(Snapshot snapshot) {
    return snapshot == null
        ? List.of()
        : snapshots.computeIfAbsent(snapshot.snapshotId(), id -> resolve(snapshot));
  }

  private List<Live> resolve(Snapshot snapshot) {
    List<DeleteFile> deletes = new ArrayList<>();
    for (ManifestFile manifest : snapshot.deleteManifests(table.io())) {
      deletes.addAll(drain(ManifestFiles.readDeleteManifest(manifest, table.io(), table.specs())));
    }
    List<Live> live = new ArrayList<>();
    for (ManifestFile manifest : snapshot.dataManifests(table.io())) {
      for (DataFile file : drain(ManifestFiles.read(manifest, table.io(), table.specs()))) {
        live.add(apply(file, deletes));
      }
    }
    live.sort(Comparator.comparing(entry -> entry.file.location().replaceAll(".*/", "")));
    return live;
  }

  private Live apply(DataFile file, List<DeleteFile> deletes) {
    Data content = data.get(file.location());
    Set<Long> byPosition = new TreeSet<>();
    Set<Long> deleted = new HashSet<>();
    boolean hardForJava = false;
    DeleteFile vector = null;
    for (DeleteFile delete : deletes) {
      long age = delete.dataSequenceNumber() - file.dataSequenceNumber();
      Equality equality = equalities.get(delete.location());
      if (equality != null) {
        if (age > 0
            && (equality.partition == null || equality.partition.equals(content.partition))) {
          hardForJava |= Oracle.isHardForJava(delete, equality.schema);
          for (int i = 0; i < content.rows.size(); i++) {
            if (equality.keys.contains(equality.key(content.rows.get(i)))) {
              deleted.add((long) i);
            }
          }
        }
        continue;
      }
      boolean isVector = delete.format() == FileFormat.PUFFIN;
      if (age >= 0 && (!isVector || delete.referencedDataFile().equals(file.location()))) {
        // A vector holds all earlier position deletes, so the union is the vector.
        byPosition.addAll(positions.get(delete.location()).getOrDefault(file.location(), Set.of()));
        vector = isVector ? delete : vector;
      }
    }
    deleted.addAll(byPosition);
    return new Live(file, content, byPosition, deleted, hardForJava, vector);
  }

  static <T> List<T> drain(CloseableIterable<T> items) {
    try (items) {
      List<T> all = new ArrayList<>();
      items.forEach(all::add);
      return all;
    } catch (IOException e) {
      throw new UncheckedIOException(e);
    }
  }
}
