//! The project file. Every fault in it is found before a table is opened, and names its line.

mod listing;
mod pattern;
mod table;

use std::collections::BTreeMap;
use std::path::Path;
use std::time::Duration;

use icegauge_common::history::ProjectEntry;
use icegauge_common::yaml::{self, Node};
use icegauge_common::{Context, Error, Result, location, near_match};

pub use self::listing::Listing;
pub use self::table::Table;
use crate::alerts::{Webhook, url};

const KEYS: [&str; 8] = ["name", "results", "defaults", "tables", "products", "alerts", "dashboard", "poll"];
const POLL: Duration = Duration::from_secs(30);

pub type Variables = BTreeMap<String, String>;

/// As it is loaded, some of its tables may be patterns. See [`Self::with_listings`].
#[derive(Clone)]
pub struct Project {
    pub name: String,
    pub tables: Vec<Table>,
    pub products: Vec<Product>,
    /// The URL of a dashboard of its state, to which alerts link.
    pub dashboard: Option<String>,
    /// How often a coordinator looks for new snapshots and tables.
    pub poll: Duration,
    /// Their URLs are secrets, which a command that sends no alert need not have.
    pub(crate) webhooks: Result<Vec<Webhook>>,
}

#[derive(Clone, Debug, PartialEq)]
pub struct Product {
    pub name: String,
    pub domain: Option<String>,
    /// Indexes in the project's list.
    pub tables: Vec<usize>,
}

/// What the parts of the file are read with.
pub(crate) struct Surroundings<'a> {
    /// Where relative paths start.
    pub folder: &'a str,
    /// Those of the command line, which go on to the rules.
    pub given: &'a Variables,
    /// With the environment's.
    pub all: &'a yaml::Variables,
}

impl Project {
    /// `${NAME}` is filled from `given`, or else from the environment.
    pub fn load(file: &Path, given: &Variables) -> Result<Self> {
        let text = icegauge_checks::read_text(file)?;
        let environment =
            std::env::vars_os().filter_map(|(name, value)| name.into_string().ok().zip(value.into_string().ok()));
        let (path, all) = (
            location::absolute(&file.to_string_lossy())?,
            yaml::Variables::new(environment.chain(given.clone()).collect()),
        );
        let mut project = Self::parse(&text, &Surroundings { folder: location::split(&path).0, given, all: &all })
            .context(|| file.display())?;
        project.webhooks = project.webhooks.context(|| file.display());
        Ok(project)
    }

    pub(crate) fn parse(text: &str, around: &Surroundings) -> Result<Self> {
        let root = yaml::load(text.as_bytes())?;
        root.only_at_top(&KEYS)?;
        let defaults = field(&root, "defaults", |node| table::defaults(&node.filled(around.all)?))?;
        let mut tables: Vec<Table> = Vec::new();
        each(&root, "tables", around, |node| {
            let table = Table::read(node, defaults.as_ref(), around)?;
            if tables.iter().any(|other| other.name == table.name) {
                return Err(Error::new(format!("`{}` is listed twice; give each a `name` of its own", table.name)));
            }
            tables.push(table);
            Ok(())
        })?;
        if tables.is_empty() {
            return Err(Error::new(format!("line {}: `tables` must list at least one table", root.line)));
        }
        let lists = ["products", "alerts"].into_iter().flat_map(|key| root.items_of(key));
        for node in lists.flat_map(|node| node.items_of("tables")) {
            // A name that cannot be read is reported with its product or webhook.
            if let Ok(name) = node.filled(around.all).and_then(|node| word(&node)) {
                tables.extend(listing::entry_for(&name, &tables).context(|| format!("line {}", node.line))?);
            }
        }
        for index in 0..tables.len() {
            tables[index].entries = [vec![index], listing::matching(&tables, &tables[index])].concat();
        }
        let mut products: Vec<Product> = Vec::new();
        each(&root, "products", around, |node| {
            node.only(&["name", "domain", "tables"])?;
            let product = Product {
                name: node.required("name", word)?,
                domain: node.optional("domain", word)?,
                tables: node.required("tables", |names| indexes(names, &tables))?,
            };
            if products.iter().any(|other| other.name == product.name) {
                return Err(Error::new(format!("there is already a product `{}`", product.name)));
            }
            products.push(product);
            Ok(())
        })?;
        let name = field(&root, "name", |node| word(&node.filled(around.all)?))?.unwrap_or_default();
        let results = field(&root, "results", |node| word(&node.filled(around.all)?))?;
        for Table { name: entry, request, .. } in &mut tables {
            request.results = request.results.take().or(results.clone());
            request.entry =
                Some(ProjectEntry { project: name.clone(), name: entry.clone(), table: request.table.clone() });
        }
        Ok(Self {
            name,
            dashboard: field(&root, "dashboard", |node| url(&node.filled(around.all)?))?.map(String::from),
            poll: field(&root, "poll", |node| period(&node.filled(around.all)?))?.unwrap_or(POLL),
            webhooks: each(&root, "alerts", around, |node| Webhook::read(node, &tables)),
            tables,
            products,
        })
    }

    pub fn has_alerts(&self) -> Result<bool> {
        Ok(!self.webhooks.clone()?.is_empty())
    }

    /// Alerts link to the dashboard at this URL, unless the file names another. An address such as 0.0.0.0 is no link.
    pub fn linking_to(self, dashboard: Option<String>) -> Self {
        let is_link = |url: &String| !url.contains("//0.0.0.0:") && !url.contains("//[::]:");
        Self { dashboard: self.dashboard.or(dashboard.filter(is_link)), ..self }
    }

    pub fn without_alerts(self) -> Self {
        Self { webhooks: Ok(Vec::new()), ..self }
    }
}

fn field<T>(root: &Node, key: &str, read: impl FnOnce(&Node) -> Result<T>) -> Result<Option<T>> {
    root.optional(key, read).context(|| format!("line {}", root.get(key).map_or(root.line, |node| node.line)))
}

fn each<T>(root: &Node, key: &str, around: &Surroundings, mut read: impl FnMut(&Node) -> Result<T>) -> Result<Vec<T>> {
    let one =
        |node: &Node| node.filled(around.all).and_then(|node| read(&node)).context(|| format!("line {}", node.line));
    root.items_of(key).iter().map(one).collect()
}

/// Text that is not blank, less the spaces around it.
pub(crate) fn word(node: &Node) -> Result<String> {
    Some(node.text()?.trim().to_owned()).filter(|word| !word.is_empty()).context(|| "it is blank")
}

pub(crate) fn pairs(node: &Node) -> Result<Vec<(String, String)>> {
    node.entries()?.iter().map(|entry| Ok((entry.key.clone(), entry.value.text()?.to_owned()))).collect()
}

pub(crate) fn period(node: &Node) -> Result<Duration> {
    let allowed = Duration::from_secs(1)..=Duration::from_secs(366 * 86_400);
    Some(icegauge_checks::duration(node.text()?)?)
        .filter(|it| allowed.contains(it))
        .context(|| "it must be from 1s to 366d")
}

/// The indexes of the tables that a list names, each once.
pub(crate) fn indexes(names: &Node, tables: &[Table]) -> Result<Vec<usize>> {
    let index = |name: &Node| {
        let name = word(name)?;
        // One of a pattern's tables may have an entry of another name.
        let is_it = |table: &Table| table.request.table == name;
        let hint = || near_match(&name, tables.iter().map(|table| &table.name));
        let found = tables.iter().position(|table| table.name == name).or_else(|| tables.iter().position(is_it));
        found.context(|| format!("no table is named `{name}`{}", hint()))
    };
    let mut indexes = names.items().iter().map(index).collect::<Result<Vec<_>>>()?;
    indexes.sort_unstable();
    indexes.dedup();
    Some(indexes).filter(|indexes| !indexes.is_empty()).context(|| "it names no table")
}

#[cfg(test)]
pub(crate) mod tests;
