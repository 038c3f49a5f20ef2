import com.fasterxml.jackson.databind.json.JsonMapper;
import java.io.IOException;
import java.nio.file.Path;
import java.util.ArrayList;
import java.util.HashMap;
import java.util.IdentityHashMap;
import java.util.List;
import java.util.Map;
import org.apache.iceberg.Schema;
import org.apache.iceberg.Snapshot;
import org.apache.iceberg.Table;
import org.apache.iceberg.data.Record;
import org.apache.iceberg.types.Type;
import org.apache.iceberg.types.Types.ListType;
import org.apache.iceberg.types.Types.MapType;
import org.apache.iceberg.types.Types.NestedField;
import org.apache.iceberg.types.Types.StructType;
import org.apache.iceberg.util.SnapshotUtil;

/** How the rows of every two snapshots differ, and which arrived between each and its ancestors. */
final class Changes {
  private record Difference(String from, String to, int same, int added, int removed) {}

  /**
   * `ids` are those of the rows that were written after `since`, and `repeated` of them are not
   * unique in the table. `least` is under their number if some equal a row that has gone. `most` is
   * over it if a rewrite into ORC lost the variants of earlier rows.
   */
  private record Arrival(
      String since, String snapshot, List<Object> ids, long repeated, int least, int most) {}

  private final Table table;
  private final Ledger ledger;
  private final List<Snapshot> snapshots = new ArrayList<>();
  private final Map<StructType, Map<Record, String>> texts = new HashMap<>();

  /** The oracle insists that Java reads the ledger's rows, which are those compared here. */
  Changes(Commits commits, Oracle oracle) {
    table = commits.table;
    ledger = commits.ledger;
    table.snapshots().forEach(snapshots::add);
    snapshots.forEach(snapshot -> oracle.read(snapshot, schemaOf(snapshot)));
  }

  void write(Path file) throws IOException {
    List<Difference> differences = new ArrayList<>();
    List<Arrival> arrivals = new ArrayList<>();
    for (int later = 0; later < snapshots.size(); later++) {
      Snapshot to = snapshots.get(later);
      for (Snapshot from : snapshots.subList(0, later)) {
        Type shared = shared(schemaOf(to).asStruct(), schemaOf(from));
        differences.add(difference(from, to, shared.asStructType()));
        if (SnapshotUtil.isAncestorOf(table, to.snapshotId(), from.snapshotId())) {
          arrivals.add(arrival(from, to));
        }
      }
    }
    new JsonMapper()
        .writeValue(file.toFile(), Map.of("differences", differences, "arrivals", arrivals));
  }

  private Schema schemaOf(Snapshot snapshot) {
    return table.schemas().getOrDefault(snapshot.schemaId(), table.schema());
  }

  private List<Record> rows(Snapshot snapshot) {
    return ledger.files(snapshot).stream().flatMap(file -> file.rows().stream()).toList();
  }

  /** Without the fields, at any depth, that the earlier schema lacks. */
  private static Type shared(Type type, Schema earlier) {
    return switch (type.typeId()) {
      case STRUCT ->
          StructType.of(
              type.asStructType().fields().stream()
                  .filter(field -> earlier.findField(field.fieldId()) != null)
                  .map(field -> sharedField(field, earlier))
                  .toList());
      case LIST -> {
        ListType list = type.asListType();
        yield ListType.ofOptional(list.elementId(), shared(list.elementType(), earlier));
      }
      case MAP -> {
        MapType map = type.asMapType();
        yield MapType.ofOptional(
            map.keyId(),
            map.valueId(),
            shared(map.keyType(), earlier),
            shared(map.valueType(), earlier));
      }
      default -> type;
    };
  }

  private static NestedField sharedField(NestedField field, Schema earlier) {
    return NestedField.from(field).ofType(shared(field.type(), earlier)).build();
  }

  private String text(StructType type, Record row) {
    return texts
        .computeIfAbsent(type, unused -> new IdentityHashMap<>())
        .computeIfAbsent(row, unused -> Digests.text(type, Rows.project(type, row)));
  }

  private Difference difference(Snapshot from, Snapshot to, StructType type) {
    Map<String, Integer> surplus = new HashMap<>();
    for (Snapshot side : List.of(from, to)) {
      for (Record row : rows(side)) {
        surplus.merge(text(type, row), side == to ? 1 : -1, Integer::sum);
      }
    }
    int added = surplus.values().stream().mapToInt(count -> Math.max(count, 0)).sum();
    int same = rows(to).size() - added;
    return new Difference(id(from), id(to), same, added, rows(from).size() - same);
  }

  private Arrival arrival(Snapshot since, Snapshot snapshot) {
    Schema schema = schemaOf(snapshot);
    StructType type = schema.asStruct();
    Map<Record, String> earlier = new IdentityHashMap<>();
    rows(since).forEach(row -> earlier.put(ledger.origin(row), text(type, row)));
    int damaged = 0;
    Map<Object, Integer> uses = new HashMap<>();
    List<Object> ids = new ArrayList<>();
    for (Record row : rows(snapshot)) {
      uses.merge(row.getField("id"), 1, Integer::sum);
      String before = earlier.get(ledger.origin(row));
      if (before == null) {
        ids.add(row.getField("id"));
      } else if (!before.equals(text(type, row))) {
        damaged++;
      }
    }
    long repeated = ids.stream().filter(id -> uses.get(id) > 1).count();
    Schema intact = Schemas.without(schema, field -> Schemas.isOpaque(field.type()));
    int least = difference(since, snapshot, damaged > 0 ? intact.asStruct() : type).added();
    return new Arrival(id(since), id(snapshot), ids, repeated, least, ids.size() + damaged);
  }

  private static String id(Snapshot snapshot) {
    return Long.toString(snapshot.snapshotId());
  }
}
