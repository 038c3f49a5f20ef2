//! A warehouse folder, in which a namespace is a folder and so is a table.

use futures::{StreamExt, stream};
use icegauge_common::location::{self, Location};
use icegauge_common::{Context, Error, ErrorKind, Result};
use icegauge_storage::{Access, Properties, Settings, Storage};

use crate::catalog::no_table;
use crate::listing::Listed;
use crate::name::TableName;

/// It also ends a loop of symbolic links.
const MAX_DEPTH: usize = 16;

pub struct Hadoop {
    warehouse: String,
    storage: Storage,
}

impl Hadoop {
    pub fn open(properties: &Properties, access: Access) -> Result<Self> {
        let warehouse = location::absolute(properties.text("warehouse").context(|| "it has no `warehouse`")?)?;
        Ok(Self { warehouse, storage: Storage::new(access) })
    }

    /// The table's folder. Its version hint is read with the table.
    pub async fn load(&self, table: &TableName) -> Result<String> {
        let folder = self.folder(table.parts())?;
        let is_table = holds_metadata(&self.storage, &folder, "/").await?
            || !Location::parse(&folder).is_local() && holds_metadata(&self.storage, &folder, "//").await?;
        if is_table { Ok(folder) } else { Err(no_table()) }
    }

    pub async fn list(&self, namespace: &[String]) -> Result<Listed<TableName>> {
        let found = tables_below(&self.storage, &self.folder(namespace.iter().map(String::as_str))?).await?;
        let tables = found.found.into_iter().map(|parts| TableName::new([namespace, &parts].concat()));
        Ok(Listed { found: tables.collect::<Result<_>>()?, refusals: found.refusals })
    }

    pub fn place(&self, table: &TableName, given: Option<&str>) -> Result<String> {
        let folder = self.folder(table.parts())?;
        match given {
            Some(given) if !location::same(given, &folder) => {
                Err(Error::new(format!("in this catalog it can lie only in {folder}")))
            }
            _ => Ok(folder),
        }
    }

    fn folder<'a>(&self, mut parts: impl Iterator<Item = &'a str>) -> Result<String> {
        parts.try_fold(self.warehouse.clone(), |folder, part| {
            (!part.contains('/')).then(|| location::join(&folder, part)).context(|| "a folder's name holds no slash")
        })
    }
}

/// The path of each table's folder below `root`. Nothing is sought inside a table, a partition or a hidden folder.
pub async fn tables_below(storage: &Storage, root: &str) -> Result<Listed<Vec<String>>> {
    let mut listed = Listed::default();
    let mut level = vec![Vec::<String>::new()];
    for _ in 0..MAX_DEPTH {
        let visits = stream::iter(level).map(|parts| async move {
            let visited = visit(storage, root, &parts).await;
            (parts, visited)
        });
        let visited: Vec<_> = visits.buffered(32).collect().await;
        level = Vec::new();
        for (parts, visited) in visited {
            match visited {
                Ok(Folder::Table) => listed.found.push(parts),
                Ok(Folder::Holding(folders)) => {
                    let inner = folders.into_iter().filter(|name| !name.starts_with('.') && !name.contains('='));
                    level.extend(inner.map(|name| [parts.as_slice(), &[name]].concat()));
                }
                Err(error) if error.kind == ErrorKind::Fatal && !parts.is_empty() => listed.refusals.push(error),
                Err(error) => return Err(error),
            }
        }
        if level.is_empty() {
            return Ok(listed);
        }
    }
    Err(Error::new(format!("{root}: its folders go more than {MAX_DEPTH} deep; name one that is nearer to the tables")))
}

enum Folder {
    Table,
    Holding(Vec<String>),
}

async fn visit(storage: &Storage, root: &str, parts: &[String]) -> Result<Folder> {
    let folder = location::join(root, &parts.join("/"));
    let listing = storage.list(&folder).await?;
    if parts.is_empty() && listing.folders.is_empty() && listing.files.is_empty() && !listing.has_doubled_slash {
        return Err(Error::not_found(format!("{root}: no such folder, or it is empty")));
    }
    let is_table = listing.folders.iter().any(|name| name == "metadata")
        && holds_metadata(storage, &folder, "/").await?
        || listing.has_doubled_slash && holds_metadata(storage, &folder, "//").await?;
    Ok(if is_table { Folder::Table } else { Folder::Holding(listing.folders) })
}

async fn holds_metadata(storage: &Storage, folder: &str, slashes: &str) -> Result<bool> {
    let metadata = storage.list(&format!("{}{slashes}metadata", folder.trim_end_matches('/'))).await?;
    Ok(metadata.files.iter().any(|file| file.name.contains(".metadata.json")))
}
