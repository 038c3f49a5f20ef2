//! `ICEGAUGE_SETTINGS`: the catalogs and tables that a calling program has open, as JSON. No command line shows it.

use std::collections::BTreeMap;

use icegauge_common::{Error, Result};
use icegauge_storage::Properties;
use serde::Deserialize;

const VARIABLE: &str = "ICEGAUGE_SETTINGS";

#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Handed {
    /// Each stands in place of any catalog of the same name.
    pub catalog: BTreeMap<String, Properties>,
    /// By their metadata files.
    pub tables: BTreeMap<String, HandedTable>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub struct HandedTable {
    /// Its catalog, the levels of its namespace, and itself.
    pub name: Option<Vec<String>>,
    /// Without these, its catalog is asked for credentials.
    pub storage: Option<Properties>,
}

impl Handed {
    pub fn from_environment() -> Result<Self> {
        std::env::var(VARIABLE).ok().filter(|text| !text.is_empty()).map_or(Ok(Self::default()), |text| parse(&text))
    }
}

/// The text holds secrets, so an error never quotes it.
fn parse(text: &str) -> Result<Handed> {
    serde_json::from_str(text).map_err(|error| {
        Error::new(format!(
            "{VARIABLE}: column {}: expected `catalog` and `tables`, with text for values",
            error.column()
        ))
    })
}

#[cfg(test)]
mod tests {
    #[test]
    fn misshapen_settings_are_refused_without_quoting_them() {
        for text in [r#"{"catalog": "hunter2"}"#, r#"{"hunter2": 1}"#, "hunter2"] {
            let message = super::parse(text).err().unwrap().message;
            assert!(message.starts_with("ICEGAUGE_SETTINGS") && !message.contains("hunter2"), "{message}");
        }
    }
}
