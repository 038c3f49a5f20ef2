//! What is asked of a catalog: a table's metadata file, its tables, and changes to its entries.

use crate::config::Config;
use crate::writing::{Commit, Keeper, only_files};
use icegauge_common::location;
use serde_json::Value as Json;
use std::sync::Arc;
use std::time::Duration;

use icegauge_common::{Context, Error, Result};
use icegauge_storage::{Access, Properties, Settings, refuse_unsupported};

use crate::glue::Glue;
use crate::hadoop::Hadoop;
use crate::hive::Hive;
use crate::listing::Listed;
use crate::name::{self, TableName};
use crate::rest::Rest;
use crate::sql::Sql;

pub struct Catalog {
    name: String,
    pub access: Access,
    warehouse: Option<String>,
    /// For the connections that its tables name.
    config: Arc<Config>,
    kind: Kind,
}

enum Kind {
    Rest(Box<Rest>),
    Glue(Box<Glue>),
    Sql(Sql),
    Hive(Hive),
    Hadoop(Hadoop),
}

pub struct Found {
    pub location: String,
    /// The content of the metadata file, if the catalog sends it.
    pub metadata: Option<Vec<u8>>,
    pub access: Access,
    /// How long `access` lasts.
    pub life: Duration,
}

/// What a catalog that holds no metadata says of a table.
pub struct Pointer {
    pub location: String,
    pub connection: Option<String>,
}

/// Where a new table will lie.
pub enum Place {
    Exactly(String),
    /// Any other folder would do.
    Usually(String),
    Staged {
        metadata: Json,
        access: Box<Access>,
    },
    /// The catalog has made the table.
    Made,
}

/// Whether the properties describe a catalog, and not storage alone.
pub fn is_defined(properties: &Properties) -> bool {
    properties.first(&["type", "uri"]).is_some()
}

impl Catalog {
    pub async fn open(name: &str, properties: &Properties, config: Arc<Config>) -> Result<Self> {
        let access = config.access(Some(properties));
        let uri = properties.text("uri").context(|| "it has no `uri`");
        let kind = match properties.text("type") {
            Some(kind) => kind.to_lowercase(),
            None => kind_of(uri.clone()?).context(|| "its `uri` does not tell its kind; set `type`")?.into(),
        };
        if kind != "rest" {
            refuse_unsupported(properties, &["s3.remote-signing-enabled", "s3.signer"], "only a REST catalog signs")?;
        }
        let kind = match kind.as_str() {
            "rest" => Kind::Rest(Box::new(Rest::open(uri?, properties).await?)),
            "glue" => Kind::Glue(Box::new(Glue::open(properties).await?)),
            "sql" | "jdbc" => Kind::Sql(Sql::open(name, uri?, properties)?),
            "hive" => Kind::Hive(Hive::open(uri?, properties)?),
            "hadoop" => Kind::Hadoop(Hadoop::open(properties, access.clone())?),
            other => return Err(Error::new(format!("its type is `{other}`, and not rest, glue, sql, hive or hadoop"))),
        };
        let warehouse = properties.text("warehouse").map(str::to_owned);
        Ok(Self { name: name.to_owned(), access, warehouse, config, kind })
    }

    pub fn full_name(&self, table: &TableName) -> String {
        name::join([self.name.as_str()].into_iter().chain(table.parts()))
    }

    /// A warehouse folder knows only the folders of its tables.
    pub fn records_metadata_files(&self) -> bool {
        !matches!(self.kind, Kind::Hadoop(_))
    }

    pub async fn load(&self, table: &TableName) -> Result<Found> {
        // A reader who has no such connection may have the same credentials under another name.
        let access = |connection: Option<&str>| match connection.and_then(|name| self.config.catalog(name)) {
            Some(properties) => self.config.access(Some(properties)),
            None => self.access.clone(),
        };
        let lasting = |Pointer { location, connection }| Found {
            location,
            metadata: None,
            access: access(connection.as_deref()),
            life: Duration::MAX,
        };
        match &self.kind {
            Kind::Rest(rest) => rest.load(table, &access).await,
            Kind::Glue(glue) => glue.load(table).await.map(lasting),
            Kind::Sql(sql) => sql.load(table, self.config.names().count() > 1).await.map(lasting),
            Kind::Hive(hive) => hive.load(table).await.map(lasting),
            Kind::Hadoop(hadoop) => {
                hadoop.load(table).await.map(|location| lasting(Pointer { location, connection: None }))
            }
        }
        .context(|| self.full_name(table))
    }

    /// The Iceberg tables in a namespace and in all below it.
    pub async fn list(&self, namespace: &[String]) -> Result<Listed<TableName>> {
        let listed = match &self.kind {
            Kind::Rest(rest) => rest.list(namespace).await,
            Kind::Glue(glue) => glue.list(namespace).await,
            Kind::Sql(sql) => sql.list(namespace).await.map(Listed::from),
            Kind::Hive(hive) => hive.list(namespace).await,
            Kind::Hadoop(hadoop) => hadoop.list(namespace).await,
        };
        let Listed { found: tables, refusals } =
            listed.context(|| name::join([&self.name].into_iter().chain(namespace).map(String::as_str)))?;
        let refusals = refusals.into_iter().map(|refusal| refusal.within(format!("catalog `{}`", self.name)));
        Ok(Listed { found: tables, refusals: refusals.collect() })
    }

    pub async fn register(&self, table: &TableName, metadata_file: &str) -> Result<()> {
        match &self.kind {
            _ if table.namespace.is_empty() => Err(Error::new("it has no namespace; write catalog.namespace.table")),
            Kind::Rest(rest) => rest.register(table, metadata_file).await,
            Kind::Sql(sql) => sql.register(table, metadata_file).await,
            _ => Err(Error::new("only a REST or SQL catalog registers a table; use this one's own tools")),
        }
        .context(|| self.full_name(table))
    }

    pub fn keeper(&self) -> Keeper {
        match self.kind {
            Kind::Rest(_) => Keeper::Rest,
            Kind::Glue(_) | Kind::Sql(_) | Kind::Hive(_) => Keeper::Pointer,
            Kind::Hadoop(_) => Keeper::Folder,
        }
    }

    /// `request` is for a REST catalog.
    pub async fn place(&self, table: &TableName, given: Option<&str>, request: Json, own: &Access) -> Result<Place> {
        let (of_namespace, usual) = match &self.kind {
            Kind::Rest(rest) => return rest.stage(table, given, request, own).await,
            Kind::Hadoop(hadoop) => return hadoop.place(table, given).map(Place::Exactly),
            Kind::Sql(sql) => (sql.namespace_location(&table.namespace).await, table.namespace.join("/")),
            Kind::Glue(glue) => (glue.database_location(table.database()?).await?, format!("{}.db", table.database()?)),
            Kind::Hive(hive) => {
                // Only by making a database is it learnt where the metastore would put it.
                let must_be_made = given.is_none() && self.warehouse.is_none();
                (hive.database_location(table.database()?, must_be_made).await?, format!("{}.db", table.database()?))
            }
        };
        if let Some(given) = given {
            return Ok(Place::Exactly(given.to_owned()));
        }
        if table.parts().any(|part| part.contains('/')) {
            return Err(Error::new("a folder's name holds no slash; give the table a location"));
        }
        let in_warehouse =
            self.warehouse.as_ref().map(|warehouse| location::join(warehouse.trim_end_matches('/'), &usual));
        let folder = of_namespace.filter(|folder| !folder.is_empty()).or(in_warehouse);
        let folder = folder.context(|| "the catalog has no `warehouse`, so give the table a location")?;
        let folder = if folder.contains(':') { folder } else { location::absolute(&folder)? };
        Ok(Place::Usually(location::join(folder.trim_end_matches('/'), &table.name)))
    }

    pub async fn commit(&self, table: &TableName, commit: &Commit<'_>) -> Result<()> {
        match &self.kind {
            Kind::Rest(rest) => rest.commit(table, commit).await,
            Kind::Glue(glue) => glue.commit(table, commit).await,
            Kind::Sql(sql) => sql.commit(table, commit).await,
            Kind::Hive(hive) => hive.commit(table, commit).await,
            Kind::Hadoop(_) => Err(Error::new("its metadata files are its commits")),
        }
        .context(|| self.full_name(table))
    }

    pub async fn drop_table(&self, table: &TableName) -> Result<()> {
        match &self.kind {
            Kind::Rest(rest) => rest.drop_table(table).await,
            Kind::Glue(glue) => glue.drop_table(table).await,
            Kind::Sql(sql) => sql.drop_table(table).await,
            Kind::Hive(hive) => hive.drop_table(table).await,
            Kind::Hadoop(_) => Err(only_files()),
        }
        .context(|| self.full_name(table))
    }
}

fn kind_of(uri: &str) -> Option<&'static str> {
    let kinds = [("http", "rest"), ("thrift", "hive"), ("sqlite", "sql"), ("postgres", "sql"), ("jdbc:", "sql")];
    kinds.into_iter().find(|(start, _)| uri.starts_with(start)).map(|(_, kind)| kind)
}

pub fn no_table() -> Error {
    Error::not_found("no such table; `icegauge tables` lists those that there are")
}

pub fn no_namespace() -> Error {
    Error::not_found("no such namespace")
}

pub fn in_namespace(error: Error, namespace: &[impl AsRef<str>]) -> Error {
    if namespace.is_empty() {
        return error;
    }
    error.within(format!("namespace {}", name::join(namespace.iter().map(AsRef::as_ref))))
}
