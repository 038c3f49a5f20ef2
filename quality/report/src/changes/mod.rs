//! Drawing a comparison of rows.

/// By name.
pub(crate) const TEMPLATES: &[(&str, &str)] = &[];
