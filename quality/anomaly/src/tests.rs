//! Seeded tables, from rows to findings.
