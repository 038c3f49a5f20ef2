//! PyIceberg's settings: the first `.pyiceberg.yaml` that is found, with `PYICEBERG_*` variables over it.
//!
//! Ours alone is the section `storage`, or `ICEGAUGE_STORAGE__*`: properties for every location.

use std::collections::BTreeMap;
use std::path::PathBuf;

use icegauge_common::yaml::{self, Content, Node};
use icegauge_common::{Context, Error, Result};
use icegauge_storage::{Access, Properties, Settings, overlay};

use crate::handed::{Handed, HandedTable};

#[derive(Default)]
pub struct Config {
    default_catalog: Option<String>,
    catalogs: BTreeMap<String, Properties>,
    storage: Properties,
    pub tables: BTreeMap<String, HandedTable>,
}

impl Config {
    pub fn from_environment() -> Result<Self> {
        let mut config = Self::default();
        let folders = [std::env::var_os("PYICEBERG_HOME").map(PathBuf::from), std::env::home_dir(), Some(".".into())];
        for file in folders.iter().flatten().map(|folder| folder.join(".pyiceberg.yaml")).filter(|file| file.is_file())
        {
            let text = std::fs::read_to_string(&file).context(|| file.display())?;
            let settings = flatten(&text).context(|| file.display())?;
            if !settings.is_empty() {
                settings.into_iter().for_each(|(path, value)| config.set(&path, value));
                break;
            }
        }
        for (name, value) in std::env::vars_os() {
            if let (Some(path), Ok(value)) = (name.to_str().and_then(variable_path), value.into_string()) {
                config.set(&path, value);
            }
        }
        let Handed { catalog, tables } = Handed::from_environment()?;
        config.tables = tables;
        for (name, properties) in catalog {
            config.catalogs.retain(|known, _| !is_same_name(known, &name));
            for (key, value) in properties {
                config.set(&["catalog".into(), name.clone(), key.to_lowercase()], value);
            }
        }
        config.storage.flag("anonymous")?;
        Ok(config)
    }

    fn set(&mut self, path: &[String], value: String) {
        let (properties, key) = match path {
            [key] if key == "default-catalog" => return self.default_catalog = Some(value),
            [section, name, key @ ..] if section == "catalog" => {
                let name = self.names().find(|known| is_same_name(known, name)).unwrap_or(name).to_owned();
                (self.catalogs.entry(name).or_default(), key.join("."))
            }
            [section, key @ ..] if section == "storage" => (&mut self.storage, key.join(".")),
            _ => return,
        };
        // A variable cannot spell the underscore of `client_id`.
        let key = if key.starts_with("auth.") { key.replace('_', "-") } else { key };
        // An empty header is how PyIceberg turns one off.
        if !value.is_empty() || key.starts_with("header.") {
            properties.insert(key, value);
        }
    }

    pub fn names(&self) -> impl Iterator<Item = &str> {
        self.catalogs.keys().map(String::as_str)
    }

    pub fn catalog(&self, name: &str) -> Option<&Properties> {
        self.catalogs.iter().find(|(known, _)| is_same_name(known, name)).map(|(_, properties)| properties)
    }

    pub fn default_catalog(&self) -> Option<&str> {
        Some(self.default_catalog.as_deref().unwrap_or("default")).filter(|name| self.catalog(name).is_some())
    }

    /// A catalog's storage settings, over those for every location.
    pub fn access(&self, catalog: Option<&Properties>) -> Access {
        let own = catalog.map(storage_properties).unwrap_or_default();
        Access { properties: overlay(&storage_properties(&self.storage), &own), ..Access::default() }
    }
}

/// Only these travel to workers. A catalog's own token or password does not.
pub fn storage_properties(all: &Properties) -> Properties {
    let mut storage = Properties::new();
    if let Some(anonymous) = all.text("anonymous") {
        storage.extend(["s3.anonymous", "gcs.anonymous", "adls.anon"].map(|key| (key.into(), anonymous.into())));
    }
    let is_storage = |key: &str| ["s3.", "client.", "adls.", "gcs.", "oss."].iter().any(|store| key.starts_with(store));
    storage.extend(all.iter().filter(|(key, _)| is_storage(key)).map(|(key, value)| (key.clone(), value.clone())));
    storage
}

/// A variable's name turns `_` into `-`, so the two are alike.
fn is_same_name(a: &str, b: &str) -> bool {
    a.to_lowercase().replace('_', "-") == b.to_lowercase().replace('_', "-")
}

fn variable_path(name: &str) -> Option<Vec<String>> {
    let name = name.to_lowercase();
    let ours = name.strip_prefix("icegauge_").filter(|rest| rest.starts_with("storage__"));
    Some(name.strip_prefix("pyiceberg_").or(ours)?.split("__").map(|part| part.replace('_', "-")).collect())
}

/// Each value as text, under its path of lower-case keys. A list becomes its items with spaces between.
fn flatten(text: &str) -> Result<Vec<(Vec<String>, String)>> {
    let root = yaml::load(text.as_bytes()).map_err(|error| misshapen(error.line))?;
    settings_below(&[], &root)
}

fn settings_below(path: &[String], node: &Node) -> Result<Vec<(Vec<String>, String)>> {
    match &node.content {
        Content::Null => Ok(Vec::new()),
        Content::Map(entries) => {
            let mut settings = Vec::new();
            for entry in entries {
                settings.extend(settings_below(&[path, &[entry.key.to_lowercase()]].concat(), &entry.value)?);
            }
            Ok(settings)
        }
        Content::Text(_) | Content::List(_) => match node.texts() {
            Ok(items) if !path.is_empty() => Ok(vec![(path.to_vec(), items.join(" "))]),
            _ => Err(misshapen(node.line)),
        },
    }
}

/// The file holds secrets, so an error never quotes it.
fn misshapen(line: usize) -> Error {
    Error::new(format!(
        "line {line}: expected valid YAML of `key: value` pairs, each key once, with no list of mappings"
    ))
}

#[cfg(test)]
pub(crate) mod tests {
    use super::*;

    pub(crate) fn config(yaml: &str, variables: &[(&str, &str)]) -> Config {
        let variables = variables.iter().filter_map(|(name, value)| Some((variable_path(name)?, value.to_string())));
        let mut config = Config::default();
        flatten(yaml).unwrap().into_iter().chain(variables).for_each(|(path, value)| config.set(&path, value));
        config
    }

    #[test]
    fn variables_go_over_the_file_and_values_stay_text() {
        let yaml = "default-catalog: my_lake\r\ncatalog:\r\n  My_Lake:\r\n    URI: http://a\r\n    glue.id: 007\r\n    \
                    auth:\r\n      oauth2: {client_id: me}\r\n      scopes: [a, b]\r\n    token: t\r\n";
        let variables =
            [("PYICEBERG_CATALOG__MY_LAKE__URI", "http://b"), ("PYICEBERG_CATALOG__MY_LAKE__S3__ACCESS_KEY_ID", "k")];
        let config = config(yaml, &variables);
        let lake = config.catalog(config.default_catalog().unwrap()).unwrap();
        assert_eq!(
            lake.iter().map(|(key, value)| format!("{key}={value}")).collect::<Vec<_>>(),
            [
                "auth.oauth2.client-id=me",
                "auth.scopes=a b",
                "glue.id=007",
                "s3.access-key-id=k",
                "token=t",
                "uri=http://b"
            ]
        );
        assert_eq!(config.access(Some(lake)).properties.keys().collect::<Vec<_>>(), ["s3.access-key-id"]);
    }

    #[test]
    fn a_catalog_with_keys_is_not_anonymous() {
        let config = config("catalog: {own: {s3.access-key-id: k}}", &[("ICEGAUGE_STORAGE__ANONYMOUS", "true")]);
        assert_eq!(config.access(None).properties.flag("s3.anonymous"), Ok(Some(true)));
        assert_eq!(config.access(config.catalog("own")).properties.flag("s3.anonymous"), Ok(None));
    }

    #[test]
    fn a_misshapen_file_is_refused_without_quoting_it() {
        for yaml in ["catalog:\n  - name: hunter2\n", "a: !hunter2\n", "- hunter2", "a: 'hunter2\n"] {
            let message = flatten(yaml).unwrap_err().message;
            assert!(message.contains("line") && !message.contains("hunter2"), "{message}");
        }
    }
}
