//! Comparing rows.
