//! Tables that are plain files, and rows that are written as files.

mod finding;
mod text;
mod writing;

use std::path::Path;

use serde_json::Value as Json;
use tempfile::TempDir;

use crate::support::{icegauge, run, write};

fn folder_of(files: &[(&str, &str)]) -> TempDir {
    let folder = TempDir::new().unwrap();
    files.iter().for_each(|(name, text)| write(folder.path().join(name), text));
    folder
}

/// The rows of a query that must succeed.
#[track_caller]
fn rows(table: impl AsRef<Path>, query: &str, args: &[&str]) -> Json {
    let mut command = icegauge(&["sql", table.as_ref().to_str().unwrap(), query, "--format", "json"]);
    command.args(args);
    let output = run(command);
    assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
    serde_json::from_slice(&output.stdout).unwrap()
}

/// Each column as `name type`.
fn types(report: &Json) -> Vec<String> {
    let described =
        |column: &Json| format!("{} {}", column["name"].as_str().unwrap(), column["type"].as_str().unwrap());
    report["columns"].as_array().unwrap().iter().map(described).collect()
}
