import java.io.IOException;
import java.math.BigDecimal;
import java.nio.charset.StandardCharsets;
import java.nio.file.Files;
import java.nio.file.Path;
import java.time.Instant;
import java.time.LocalDate;
import java.time.LocalTime;
import java.time.temporal.ChronoUnit;
import java.util.ArrayList;
import java.util.HexFormat;
import java.util.List;
import java.util.Map;
import java.util.StringJoiner;
import java.util.UUID;
import java.util.stream.Collectors;
import java.util.stream.IntStream;
import java.util.zip.CRC32;
import org.apache.iceberg.FileScanTask;
import org.apache.iceberg.Table;
import org.apache.iceberg.data.Record;
import org.apache.iceberg.types.Type;
import org.apache.iceberg.types.Types.NestedField;
import org.apache.iceberg.util.DateTimeUtil;
import org.apache.iceberg.variants.Variant;
import org.apache.iceberg.variants.VariantValue;

/** Checksums of every bit that Java reads. lake/scan/tests/readers/java.rs computes the same. */
final class Digests {
  private Digests() {}

  /** Of the table's current rows, as the folder's digests.json. */
  static void write(Table table, Path folder) throws IOException {
    List<NestedField> fields = table.schema().columns();
    JavaReader reader = new JavaReader(table);
    long[] columns = new long[fields.size()];
    long whole = 0;
    long rows = 0;
    for (FileScanTask task : reader.plan(table.currentSnapshot())) {
      for (Record row : reader.records(task, table.schema())) {
        List<String> texts = new ArrayList<>();
        for (int i = 0; i < fields.size(); i++) {
          texts.add(text(fields.get(i).type(), row.get(i)));
          columns[i] += checksum(texts.get(i));
        }
        whole += checksum(String.join("|", texts));
        rows++;
      }
    }
    String sums =
        IntStream.range(0, columns.length)
            .mapToObj(i -> "\"%d\":%d".formatted(fields.get(i).fieldId(), columns[i]))
            .collect(Collectors.joining(","));
    Files.writeString(
        folder.resolve("digests.json"),
        "{\"rows\":%d,\"whole\":%d,\"columns\":{%s}}\n".formatted(rows, whole, sums));
  }

  private static long checksum(String text) {
    CRC32 crc = new CRC32();
    crc.update(text.getBytes(StandardCharsets.UTF_8));
    return crc.getValue();
  }

  /** A value with every bit of it, and the ids of its members. */
  static String text(Type type, Object value) {
    if (value == null) {
      return "~";
    }
    List<NestedField> children = type.isNestedType() ? type.asNestedType().fields() : List.of();
    return switch (type.typeId()) {
      case FLOAT -> Integer.toHexString(Float.floatToRawIntBits((Float) value));
      case DOUBLE -> Long.toHexString(Double.doubleToRawLongBits((Double) value));
      case DECIMAL -> ((BigDecimal) value).unscaledValue().toString();
      case DATE -> Long.toString(((LocalDate) value).toEpochDay());
      case TIME -> Long.toString(((LocalTime) value).toNanoOfDay() / 1000);
      case TIMESTAMP -> Long.toString(DateTimeUtil.microsFromInstant(Rows.instant(value)));
      case TIMESTAMP_NANO ->
          Long.toString(ChronoUnit.NANOS.between(Instant.EPOCH, Rows.instant(value)));
      case STRING -> hex(value.toString().getBytes(StandardCharsets.UTF_8));
      case UUID -> "#" + ((UUID) value).toString().replace("-", "");
      case FIXED -> "#" + hex(value);
      case BINARY, GEOMETRY, GEOGRAPHY -> hex(value);
      case VARIANT -> variant(((Variant) value).value());
      case STRUCT -> members(children, i -> ((Record) value).get(i));
      case LIST ->
          children.get(0).fieldId()
              + ((List<?>) value)
                  .stream()
                      .map(item -> text(children.get(0).type(), item))
                      .collect(Collectors.joining(",", "[", "]"));
      case MAP ->
          ((Map<?, ?>) value)
              .entrySet().stream()
                  .map(pair -> members(children, i -> i == 0 ? pair.getKey() : pair.getValue()))
                  .sorted()
                  .collect(Collectors.joining());
      default -> value.toString();
    };
  }

  private static String members(
      List<NestedField> fields, java.util.function.IntFunction<Object> values) {
    StringJoiner all = new StringJoiner(",", "{", "}");
    for (int i = 0; i < fields.size(); i++) {
      all.add(fields.get(i).fieldId() + "=" + text(fields.get(i).type(), values.apply(i)));
    }
    return all.toString();
  }

  private static String hex(Object bytes) {
    return HexFormat.of().formatHex(Rows.bytes(bytes));
  }

  /** One variant has several encodings, so it is compared by its types and values. */
  private static String variant(VariantValue value) {
    List<String> items = new ArrayList<>();
    switch (value.type()) {
      case OBJECT:
        value
            .asObject()
            .fieldNames()
            .forEach(name -> items.add(name + ":" + variant(value.asObject().get(name))));
        return items.stream().sorted().collect(Collectors.joining(",", "{", "}"));
      case ARRAY:
        return IntStream.range(0, value.asArray().numElements())
            .mapToObj(i -> variant(value.asArray().get(i)))
            .collect(Collectors.joining(",", "[", "]"));
      case NULL:
        return "NULL";
      case DOUBLE:
        long bits = Double.doubleToRawLongBits((Double) value.asPrimitive().get());
        return "DOUBLE " + Long.toHexString(bits);
      case BINARY:
        return "BINARY " + hex(value.asPrimitive().get());
      default:
        return value.type() + " " + value.asPrimitive().get();
    }
  }
}
