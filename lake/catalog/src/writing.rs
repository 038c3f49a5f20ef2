//! Making, committing to and dropping a table, whichever catalog keeps it.

use icegauge_common::definition::CONNECTION;
use icegauge_common::location::{self, Location};
use icegauge_common::{Context, Error, ErrorKind, Result};
use icegauge_storage::{Access, Storage};
use serde_json::Value as Json;

use crate::catalog::{self, Place};
use crate::name::{self, TableName};
use crate::{Catalogs, Credentials, Source, Target};

/// The namespace of a table whose name has none.
const DEFAULT_NAMESPACE: &str = "default";

/// What decides which version of a table is the current one.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Keeper {
    /// The names of its metadata files.
    Folder,
    /// A catalog that points to a metadata file which the writer has written.
    Pointer,
    /// A catalog that is sent updates, and writes the metadata itself.
    Rest,
}

/// A table's next version, in the form that each keeper takes.
pub struct Commit<'a> {
    /// The metadata file that must still be the current one, or `None` if the table must not exist.
    pub previous: Option<&'a str>,
    pub file: &'a str,
    pub metadata: &'a Json,
    pub requirements: Json,
    pub updates: Json,
}

pub struct NewTable<'a> {
    pub name: &'a str,
    /// The folder at which a relative path starts.
    pub base: &'a str,
    pub location: Option<&'a str>,
    /// The entry of the settings whose credentials reach its files.
    pub connection: Option<&'a str>,
    /// Its schema, partitioning, order and properties, as a REST catalog takes them.
    pub request: Json,
}

/// A name that was free, and where its table will lie.
pub struct Reserved {
    pub source: Source,
    pub folder: String,
    /// Its first metadata, if the catalog has drawn that up.
    pub staged: Option<Json>,
    /// Whether the catalog could not wait for a first commit, and has made the table.
    pub is_born: bool,
}

impl Catalogs {
    /// What [`Self::find`] takes for a name in a statement. `namespace` is that of the last `USE`, and `connection` that
    /// of the statement. Without a catalog, a bare name is a folder.
    pub fn qualify(&self, parts: &[String], namespace: &[String], connection: Option<&str>, base: &str) -> String {
        let is_catalog = |name: &&str| self.config.catalog(name).is_some_and(catalog::is_defined);
        let own = name::join(parts.iter().map(String::as_str));
        let folder = location::join(base, &own);
        let is_folder = Location::parse(&folder).is_local() && std::path::Path::new(&folder).join("metadata").is_dir();
        if (parts.len() > 1 && is_catalog(&parts[0].as_str())) || (namespace.is_empty() && is_folder) {
            return own;
        }
        let start = if parts.len() == 1 { namespace } else { namespace.get(..1).unwrap_or_default() };
        let mut all: Vec<&str> = start.iter().map(String::as_str).collect();
        if !all.first().is_some_and(is_catalog) {
            let defined: Vec<&str> = self.config.names().filter(is_catalog).collect();
            let only = Some(&defined).filter(|all| all.len() == 1).map(|all| all[0]);
            let Some(catalog) =
                self.config.default_catalog().filter(is_catalog).or(connection.filter(is_catalog)).or(only)
            else {
                return own;
            };
            all.truncate(if parts.len() == 1 { all.len() } else { 0 });
            all.insert(0, catalog);
        }
        all.extend((all.len() == 1 && parts.len() == 1).then_some(DEFAULT_NAMESPACE));
        name::join(all.into_iter().chain(parts.iter().map(String::as_str)))
    }

    /// With a connection's settings for the tables that have no catalog.
    pub fn connected(&self, connection: &str) -> Result<Self> {
        Ok(Self { given: Some(self.access_of(connection)?), ..self.clone() })
    }

    /// `admit` is asked before the catalog is changed. A name that is taken is an error of the kind
    /// [`ErrorKind::Exists`].
    pub async fn reserve(&self, new: NewTable<'_>, admit: &(dyn Fn(&Source) -> Result<()> + Sync)) -> Result<Reserved> {
        let connected = new.connection.map(|name| self.access_of(name)).transpose().context(|| "its connection")?;
        let location = new.location.map(|typed| absolute(typed, new.base)).transpose()?;
        let (catalog, parts) = match self.target(new.name, Some(new.base))? {
            Target::Catalog(catalog, parts) => (self.open(&catalog).await?, parts),
            Target::Location(folder) => {
                let folder = location.unwrap_or(folder);
                let credentials = Credentials::Fixed(connected.unwrap_or_else(|| self.access()));
                let source = Source { name: None, location: folder.clone(), credentials, home: None };
                return admit(&source).map(|()| Reserved { source, folder, staged: None, is_born: false });
            }
        };
        let table = TableName::new(parts).context(|| new.name)?;
        let name = catalog.full_name(&table);
        if table.namespace.is_empty() {
            return Err(Error::new(format!("{name} has no namespace; write catalog.namespace.table")));
        }
        let own = connected.unwrap_or_else(|| catalog.access.clone());
        let source = |location: &str, access: Access| Source {
            name: Some(name.clone()),
            location: location.to_owned(),
            credentials: Credentials::Fixed(access),
            home: Some((catalog.clone(), table.clone())),
        };
        admit(&source(location.as_deref().unwrap_or_default(), own.clone()))?;
        match catalog.load(&table).await {
            Ok(_) => return Err(Error::of_kind(ErrorKind::Exists, format!("{name} exists already"))),
            Err(error) if error.kind == ErrorKind::Transient => return Err(error),
            Err(_) => {}
        }
        let place = catalog.place(&table, location.as_deref(), new.request, &own).await.context(|| &name)?;
        Ok(match place {
            Place::Staged { metadata, access } => {
                let folder = metadata["location"].as_str().context(|| "the catalog gave it no location")?.to_owned();
                Reserved { source: source(&folder, *access), folder, staged: Some(metadata), is_born: false }
            }
            Place::Made => {
                let source = source("", own).again().await?;
                Reserved { folder: source.location.clone(), source, staged: None, is_born: true }
            }
            Place::Exactly(folder) => Reserved { source: source(&folder, own), folder, staged: None, is_born: false },
            Place::Usually(mut folder) => {
                // A table that was dropped or renamed has left its files there.
                let left = Storage::new(own.clone()).list(&location::join(&folder, "metadata")).await;
                if left.is_ok_and(|listing| !listing.files.is_empty()) {
                    folder = format!("{folder}-{:08x}", fastrand::u32(..));
                }
                Reserved { source: source(&folder, own), folder, staged: None, is_born: false }
            }
        })
    }
}

impl Source {
    pub fn keeper(&self) -> Keeper {
        self.home.as_ref().map_or(Keeper::Folder, |(catalog, _)| catalog.keeper())
    }

    /// The same table, where it is now.
    pub async fn again(&self) -> Result<Self> {
        match &self.home {
            Some((catalog, table)) => Self::in_catalog(catalog.clone(), table.clone()).await,
            None => Ok(self.clone()),
        }
    }

    /// It is sent once. An error of the kind [`ErrorKind::Exists`] is a race that was lost, and after one of the kind
    /// [`ErrorKind::Transient`] the commit may have been made.
    pub async fn commit(&self, commit: &Commit<'_>) -> Result<()> {
        let (catalog, table) = self.home.as_ref().context(|| "it is in no catalog")?;
        catalog.commit(table, commit).await
    }

    /// Its files stay.
    pub async fn drop_table(&self) -> Result<()> {
        match &self.home {
            Some((catalog, table)) => catalog.drop_table(table).await,
            None => Err(only_files().within(&self.location)),
        }
    }
}

impl Commit<'_> {
    pub(crate) fn location(&self) -> &str {
        self.metadata["location"].as_str().unwrap_or_default()
    }

    pub(crate) fn connection(&self) -> Option<&str> {
        self.metadata["properties"][CONNECTION].as_str()
    }
}

pub(crate) fn only_files() -> Error {
    Error::new("the table is nothing but its files, which DROP TABLE leaves; delete its folder yourself")
}

pub(crate) fn lost_race() -> Error {
    Error::of_kind(ErrorKind::Exists, "another writer has committed")
}

fn absolute(typed: &str, base: &str) -> Result<String> {
    let is_relative = Location::parse(typed).scheme.is_empty() && !typed.starts_with('/');
    location::refuse_secrets(typed)?;
    let location = if is_relative { location::absolute(&location::join(base, typed))? } else { typed.to_owned() };
    Ok(location.trim_end_matches('/').to_owned())
}
