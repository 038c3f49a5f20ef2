//! A table's commits.
