//! The field ids that the spec gives to manifests and manifest lists.

use icegauge_common::schema::FieldId;

/// The fields of a manifest entry, and of its `data_file`.
pub(super) mod entry {
    use super::FieldId;

    pub const STATUS: FieldId = 0;
    pub const SNAPSHOT_ID: FieldId = 1;
    pub const DATA_FILE: FieldId = 2;
    pub const SEQUENCE_NUMBER: FieldId = 3;
    pub const FILE_SEQUENCE_NUMBER: FieldId = 4;
    pub const FILE_PATH: FieldId = 100;
    pub const FILE_FORMAT: FieldId = 101;
    pub const PARTITION: FieldId = 102;
    pub const RECORD_COUNT: FieldId = 103;
    pub const FILE_SIZE_IN_BYTES: FieldId = 104;
    pub const COLUMN_SIZES: FieldId = 108;
    pub const VALUE_COUNTS: FieldId = 109;
    pub const NULL_VALUE_COUNTS: FieldId = 110;
    pub const LOWER_BOUNDS: FieldId = 125;
    pub const UPPER_BOUNDS: FieldId = 128;
    pub const SPLIT_OFFSETS: FieldId = 132;
    pub const CONTENT: FieldId = 134;
    pub const EQUALITY_IDS: FieldId = 135;
    pub const NAN_VALUE_COUNTS: FieldId = 137;
    pub const FIRST_ROW_ID: FieldId = 142;
    pub const REFERENCED_DATA_FILE: FieldId = 143;
    pub const CONTENT_OFFSET: FieldId = 144;
    pub const CONTENT_SIZE_IN_BYTES: FieldId = 145;

    /// For the files whose fields have no ids.
    pub const NAMES: &[(FieldId, &str)] = &[
        (STATUS, "status"),
        (SNAPSHOT_ID, "snapshot_id"),
        (DATA_FILE, "data_file"),
        (FILE_SEQUENCE_NUMBER, "file_sequence_number"),
        (SEQUENCE_NUMBER, "sequence_number"),
        (FILE_PATH, "file_path"),
        (FILE_FORMAT, "file_format"),
        (PARTITION, "partition"),
        (RECORD_COUNT, "record_count"),
        (FILE_SIZE_IN_BYTES, "file_size_in_bytes"),
        (COLUMN_SIZES, "column_sizes"),
        (VALUE_COUNTS, "value_counts"),
        (NULL_VALUE_COUNTS, "null_value_counts"),
        (LOWER_BOUNDS, "lower_bounds"),
        (UPPER_BOUNDS, "upper_bounds"),
        (SPLIT_OFFSETS, "split_offsets"),
        (CONTENT, "content"),
        (EQUALITY_IDS, "equality_ids"),
        (NAN_VALUE_COUNTS, "nan_value_counts"),
        (FIRST_ROW_ID, "first_row_id"),
        (REFERENCED_DATA_FILE, "referenced_data_file"),
        (CONTENT_OFFSET, "content_offset"),
        (CONTENT_SIZE_IN_BYTES, "content_size_in_bytes"),
    ];
}

/// The fields of a manifest list's entry, and of its partition summaries.
pub(super) mod list {
    use super::FieldId;

    pub const MANIFEST_PATH: FieldId = 500;
    pub const MANIFEST_LENGTH: FieldId = 501;
    pub const PARTITION_SPEC_ID: FieldId = 502;
    pub const ADDED_SNAPSHOT_ID: FieldId = 503;
    pub const ADDED_FILES_COUNT: FieldId = 504;
    pub const EXISTING_FILES_COUNT: FieldId = 505;
    pub const PARTITIONS: FieldId = 507;
    pub const CONTAINS_NULL: FieldId = 509;
    pub const LOWER_BOUND: FieldId = 510;
    pub const UPPER_BOUND: FieldId = 511;
    pub const ADDED_ROWS_COUNT: FieldId = 512;
    pub const EXISTING_ROWS_COUNT: FieldId = 513;
    pub const SEQUENCE_NUMBER: FieldId = 515;
    pub const CONTENT: FieldId = 517;
    pub const DELETED_FILES_COUNT: FieldId = 506;
    pub const DELETED_ROWS_COUNT: FieldId = 514;
    pub const MIN_SEQUENCE_NUMBER: FieldId = 516;
    pub const CONTAINS_NAN: FieldId = 518;
    pub const KEY_METADATA: FieldId = 519;
    pub const FIRST_ROW_ID: FieldId = 520;

    /// For the files whose fields have no ids.
    pub const NAMES: &[(FieldId, &str)] = &[
        (MANIFEST_PATH, "manifest_path"),
        (MANIFEST_LENGTH, "manifest_length"),
        (PARTITION_SPEC_ID, "partition_spec_id"),
        (ADDED_SNAPSHOT_ID, "added_snapshot_id"),
        (ADDED_FILES_COUNT, "added_files_count"),
        (EXISTING_FILES_COUNT, "existing_files_count"),
        (PARTITIONS, "partitions"),
        (CONTAINS_NULL, "contains_null"),
        (LOWER_BOUND, "lower_bound"),
        (UPPER_BOUND, "upper_bound"),
        (ADDED_ROWS_COUNT, "added_rows_count"),
        (EXISTING_ROWS_COUNT, "existing_rows_count"),
        (DELETED_FILES_COUNT, "deleted_files_count"),
        (DELETED_ROWS_COUNT, "deleted_rows_count"),
        (MIN_SEQUENCE_NUMBER, "min_sequence_number"),
        (CONTAINS_NAN, "contains_nan"),
        (KEY_METADATA, "key_metadata"),
        (FIRST_ROW_ID, "first_row_id"),
        (SEQUENCE_NUMBER, "sequence_number"),
        (CONTENT, "content"),
    ];
}
