//! From what a user calls a table to where its metadata is, and the credentials to read it with.
//!
//! - `config`: the settings, which are PyIceberg's. `handed` has those of a program that calls icegauge.
//! - `catalog`: what is asked of every catalog. `rest`, `glue`, `sql`, `hive` and `hadoop` answer it.
//! - `writing`: making, committing to and dropping a table. `mirror` is what Glue and Hive show of one.
//! - `listing`: the tables that they list, and what they would not show.

mod catalog;
mod config;
mod glue;
mod hadoop;
mod handed;
mod hive;
mod listing;
mod mirror;
mod name;
mod rest;
mod sql;
mod writing;

use std::collections::HashMap;
use std::path::Path;
use std::sync::Arc;

use icegauge_common::location::{self, Location};
use icegauge_common::{Context, Error, ErrorKind, Result, near_match};
use icegauge_storage::expiring::Expiring;
use icegauge_storage::{Access, CatalogEntry, Storage};
use icegauge_table::files::is_glob;
use parking_lot::Mutex;

use crate::catalog::Catalog;
use crate::config::Config;
use crate::handed::HandedTable;
pub use crate::listing::Listed;
use crate::name::TableName;
pub use crate::writing::{Commit, Keeper, NewTable, Reserved};

/// The catalogs and storage settings of this process. A catalog is first contacted when it is used.
#[derive(Clone, Default)]
pub struct Catalogs {
    config: Arc<Config>,
    opened: Arc<Mutex<HashMap<String, Arc<Catalog>>>>,
    /// Stands in for the settings of locations that belong to no catalog.
    given: Option<Access>,
}

/// A table that has been found.
#[derive(Clone)]
pub struct Source {
    /// The catalog's name for it, or else `None`: a table opened by path is named after its folder.
    pub name: Option<String>,
    /// Its current metadata file, or its folder.
    pub location: String,
    credentials: Credentials,
    home: Option<(Arc<Catalog>, TableName)>,
}

#[derive(Clone)]
enum Credentials {
    Fixed(Access),
    FromCatalog { catalog: Arc<Catalog>, table: TableName, held: Arc<Expiring<Access>>, entry: Option<CatalogEntry> },
}

/// What a user's words stand for.
enum Target {
    Location(String),
    /// A catalog's name, and the parts of a name in it.
    Catalog(String, Vec<String>),
}

impl Catalogs {
    pub fn from_environment() -> Result<Self> {
        Ok(Self { config: Arc::new(Config::from_environment()?), ..Self::default() })
    }

    /// No catalogs, and these settings for every location.
    pub fn with_access(access: Access) -> Self {
        Self { given: Some(access), ..Self::default() }
    }

    /// The settings for locations that belong to no catalog, such as stored state.
    pub fn access(&self) -> Access {
        let default = self.config.default_catalog().and_then(|name| self.config.catalog(name));
        self.given.clone().unwrap_or_else(|| self.config.access(default))
    }

    /// The storage settings under a catalog's name. It is not contacted, and may consist of nothing else.
    pub fn access_of(&self, catalog: &str) -> Result<Access> {
        let properties = self.config.catalog(catalog).context(|| self.no_catalog(catalog))?;
        Ok(self.config.access(Some(properties)))
    }

    /// The storage settings of the catalog that a table's name belongs to. It is not contacted.
    pub fn access_for_name(&self, name: &str) -> Result<Access> {
        self.access_of(&self.named(name)?.0)
    }

    /// Finds a path, a URL or `catalog.namespace.table`. A relative path starts at the folder `base`.
    pub async fn find(&self, table: &str, base: &str) -> Result<Source> {
        if let Some(handed) = self.config.tables.get(table) {
            return self.find_handed(table, handed).await;
        }
        let (catalog, parts) = match self.target(table, Some(base))? {
            Target::Catalog(catalog, parts) => (catalog, parts),
            Target::Location(location) => {
                return Ok(Source { name: None, location, credentials: Credentials::Fixed(self.access()), home: None });
            }
        };
        Source::in_catalog(self.open(&catalog).await?, TableName::new(parts).context(|| table)?).await
    }

    /// It is read as of that metadata file, whatever its catalog has now, and so it cannot be written to.
    async fn find_handed(&self, file: &str, handed: &HandedTable) -> Result<Source> {
        let entry = Some(CatalogEntry { metadata_file: file.to_owned(), metadata: None });
        let name = handed.name.as_ref().map(|parts| name::join(parts.iter().map(String::as_str)));
        let credentials = match (&handed.storage, handed.name.as_deref()) {
            (None, Some([catalog, parts @ ..])) => {
                let mut found = Source::in_catalog(self.open(catalog).await?, TableName::new(parts.to_vec())?).await?;
                if let Credentials::FromCatalog { entry: current, .. } = &mut found.credentials
                    && !location::same(&found.location, file)
                {
                    *current = entry;
                }
                found.credentials
            }
            (storage, _) => {
                let entry = entry.filter(|_| name.is_some());
                Credentials::Fixed(Access { entry, ..self.config.access(storage.as_ref()) })
            }
        };
        Ok(Source { name, location: file.to_owned(), credentials, home: None })
    }

    /// The tables in a catalog, a namespace or a warehouse folder, at any depth, sorted, as [`Self::find`] takes them.
    pub async fn tables(&self, within: &str, base: &str) -> Result<Listed<String>> {
        match self.target(within, Some(base))? {
            Target::Catalog(catalog, namespace) => self.tables_in(&catalog, &namespace).await?.unless_all_refused(),
            Target::Location(folder) => {
                let found = hadoop::tables_below(&Storage::new(self.access()), &folder).await?;
                found.named(|parts| location::join(&folder, &parts.join("/"))).unless_all_refused()
            }
        }
    }

    /// The tables of every catalog that is configured.
    pub async fn all_tables(&self) -> Result<Listed<String>> {
        let names = self.config.names().filter(|name| self.config.catalog(name).is_some_and(catalog::is_defined));
        let listings: Vec<_> = names.map(|name| self.tables_in(name, &[])).collect();
        if listings.is_empty() {
            return Err(Error::new("no catalog is configured; name a warehouse folder, or add one to .pyiceberg.yaml"));
        }
        let mut all = Listed::default();
        futures::future::try_join_all(listings).await?.into_iter().for_each(|listed| all.add(listed));
        all.unless_all_refused()
    }

    async fn tables_in(&self, catalog: &str, namespace: &[String]) -> Result<Listed<String>> {
        let catalog = self.open(catalog).await?;
        Ok(catalog.list(namespace).await?.named(|table| catalog.full_name(table)))
    }

    /// Enters a metadata file in a REST or SQL catalog under a new name.
    /// A name that has this file already is left alone; one that has another fails with [`ErrorKind::Exists`].
    pub async fn register(&self, name: &str, metadata_file: &str) -> Result<()> {
        let (catalog, table) = self.named(name)?;
        let catalog = self.open(&catalog).await?;
        match catalog.register(&table, metadata_file).await {
            Err(error) if error.kind == ErrorKind::Exists => {
                let current = catalog.load(&table).await?.location;
                let taken =
                    format!("{name}: the name is taken by {current}; choose another, or drop it without purging");
                if location::same(&current, metadata_file) { Ok(()) } else { Err(Error::of_kind(error.kind, taken)) }
            }
            done => done,
        }
    }

    fn named(&self, name: &str) -> Result<(String, TableName)> {
        let Target::Catalog(catalog, parts) = self.target(name, None)? else {
            return Err(Error::new("a table is registered under a name of the form catalog.namespace.table"));
        };
        Ok((catalog, TableName::new(parts).context(|| name)?))
    }

    /// A local file or folder wins over a catalog's table of the same spelling. Without `base`, nothing is a path.
    fn target(&self, typed: &str, base: Option<&str>) -> Result<Target> {
        let is_relative = Location::parse(typed).scheme.is_empty() && !typed.starts_with('/');
        let location = match base {
            Some(base) if is_relative => location::absolute(&location::join(base, typed))?,
            _ => location::absolute(typed)?,
        };
        let parsed = Location::parse(&location);
        let exists = base.is_some() && parsed.is_local() && Path::new(parsed.path).exists();
        let Some(mut parts) = name::split(typed).filter(|_| is_relative && !exists) else {
            return Ok(Target::Location(location));
        };
        if self.config.catalog(&parts[0]).is_some() {
            return Ok(Target::Catalog(parts.remove(0), parts));
        }
        let is_path = !parsed.is_local() || parts.len() == 1 || typed.contains(".metadata.json") || is_glob(typed);
        match self.config.default_catalog().filter(|name| self.config.catalog(name).is_some_and(catalog::is_defined)) {
            _ if is_path && base.is_some() => Ok(Target::Location(location)),
            Some(default) => Ok(Target::Catalog(default.to_owned(), parts)),
            None if base.is_none() => Err(Error::not_found(self.no_catalog(&parts[0]))),
            None => {
                Err(Error::not_found(format!("{typed}: no such file or folder, and {}", self.no_catalog(&parts[0]))))
            }
        }
    }

    fn no_catalog(&self, name: &str) -> String {
        let near = near_match(name, self.config.names());
        format!("there is no catalog `{name}` in .pyiceberg.yaml or in PYICEBERG_CATALOG__* variables{near}")
    }

    async fn open(&self, name: &str) -> Result<Arc<Catalog>> {
        if let Some(catalog) = self.opened.lock().get(name) {
            return Ok(catalog.clone());
        }
        // Unlocked, so that a catalog that is down holds up no other.
        let properties = self.config.catalog(name).context(|| self.no_catalog(name))?;
        let opening = Box::pin(Catalog::open(name, properties, self.config.clone()));
        let catalog = Arc::new(opening.await.context(|| format!("catalog `{name}`"))?);
        self.opened.lock().insert(name.to_owned(), catalog.clone());
        Ok(catalog)
    }
}

impl Source {
    async fn in_catalog(catalog: Arc<Catalog>, table: TableName) -> Result<Self> {
        let found = catalog.load(&table).await?;
        let (name, home) = (catalog.full_name(&table), Some((catalog.clone(), table.clone())));
        let held = Arc::new(Expiring::holding(found.access, found.life));
        let entry = CatalogEntry { metadata_file: found.location.clone(), metadata: found.metadata.map(Into::into) };
        let entry = catalog.records_metadata_files().then_some(entry);
        let credentials = Credentials::FromCatalog { catalog, table, held, entry };
        Ok(Self { name: Some(name), location: found.location, credentials, home })
    }

    /// The catalog, the levels of the namespace, and the table.
    pub fn name_parts(&self) -> Option<Vec<String>> {
        name::split(self.name.as_ref()?)
    }

    /// Asked again for every task, so that credentials which expire are fresh when they are sent.
    /// The table's location stays as it was found.
    pub async fn access(&self) -> Result<Access> {
        match &self.credentials {
            Credentials::Fixed(access) => Ok(access.clone()),
            Credentials::FromCatalog { catalog, table, held, entry } => {
                let load = async |catalog: Arc<Catalog>, table: TableName| {
                    catalog.load(&table).await.map(|found| (found.access, found.life))
                };
                Ok(Access { entry: entry.clone(), ..held.get(|| load(catalog.clone(), table.clone())).await? })
            }
        }
    }

    /// Makes the next [`Self::access`] ask the catalog: a store may refuse credentials before their stated end.
    pub async fn distrust_access(&self) {
        if let Credentials::FromCatalog { held, .. } = &self.credentials {
            held.make_stale();
        }
    }
}

#[cfg(test)]
mod tests;
