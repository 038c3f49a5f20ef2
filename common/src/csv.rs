//! How a CSV file is laid out.

use serde::{Deserialize, Serialize};

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct CsvOptions {
    /// As it was typed. The default is a comma.
    pub delimiter: Option<String>,
    /// The text that stands for a null.
    pub null: Option<String>,
}
