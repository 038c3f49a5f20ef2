//! Drawing anomalies.

/// By name.
pub(crate) const TEMPLATES: &[(&str, &str)] = &[];
