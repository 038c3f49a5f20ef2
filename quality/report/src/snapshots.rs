//! Drawing a table's commits.
