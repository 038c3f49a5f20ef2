//! What is unusual in a table's periods.
