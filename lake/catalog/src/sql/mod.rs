//! The table `iceberg_tables`, which PyIceberg's SQL catalog and Java's JDBC catalog share.

mod postgres;
mod sqlite;
mod writing;

use std::collections::{BTreeMap, BTreeSet};

use icegauge_common::{Error, ErrorKind, Result};
use icegauge_storage::Properties;

use self::postgres::Postgres;
use self::sqlite::Sqlite;
use crate::catalog::{Pointer, no_namespace, no_table};
use crate::name::TableName;

/// A row's columns that are not null. Rows are read whole, since only newer catalogs have `iceberg_type`.
type Row = BTreeMap<String, String>;

#[derive(Clone, Copy, PartialEq)]
enum Mode {
    Read,
    Write,
    /// It may make the database's file too.
    Create,
}

pub struct Sql {
    /// One database holds many catalogs, each under the name that its writers gave it.
    name: String,
    database: Database,
}

enum Database {
    Postgres(Box<Postgres>),
    Sqlite(Sqlite),
}

impl Sql {
    pub fn open(name: &str, uri: &str, properties: &Properties) -> Result<Self> {
        let (scheme, rest) = uri.trim_start_matches("jdbc:").split_once(':').unwrap_or_default();
        // SQLAlchemy puts a driver after the database: `postgresql+psycopg2`.
        let database = match scheme.split('+').next() {
            Some("postgresql" | "postgres") => Database::Postgres(Box::new(Postgres::new(rest, properties)?)),
            Some("sqlite") => Database::Sqlite(Sqlite::new(rest, uri.starts_with("jdbc:"))),
            _ => {
                return Err(Error::new("its `uri` names neither PostgreSQL nor SQLite, and no other database is read"));
            }
        };
        Ok(Self { name: name.to_owned(), database })
    }

    /// Only where there `are_connections` is one sought.
    pub async fn load(&self, table: &TableName, are_connections: bool) -> Result<Pointer> {
        let location = self.metadata_file(table).await?;
        // A reader may have been granted `iceberg_tables` alone.
        let connection = if are_connections { self.connection(table).await.unwrap_or_default() } else { None };
        Ok(Pointer { location, connection })
    }

    async fn metadata_file(&self, table: &TableName) -> Result<String> {
        let query = "SELECT * FROM iceberg_tables WHERE catalog_name = $1 AND table_namespace = $2 AND table_name = $3";
        let rows = self.run(Mode::Read, query, &[&self.name, &table.namespace.join("."), &table.name]).await?;
        match rows.into_iter().next() {
            Some(row) if !is_table(&row) => Err(Error::new("it is a view, not a table")),
            Some(mut row) => row.remove("metadata_location").ok_or_else(no_table),
            None => Err(self.misnamed().await?.unwrap_or_else(no_table)),
        }
    }

    pub async fn list(&self, namespace: &[String]) -> Result<Vec<TableName>> {
        let rows = self.run(Mode::Read, "SELECT * FROM iceberg_tables WHERE catalog_name = $1", &[&self.name]).await?;
        let name = |row: &Row| {
            let namespace = split(row.get("table_namespace")?);
            Some(TableName { namespace, name: row.get("table_name")?.clone() })
        };
        let tables = rows.iter().filter(|row| is_table(row)).filter_map(name);
        let tables: Vec<_> = tables.filter(|table| table.namespace.starts_with(namespace)).collect();
        if !tables.is_empty() {
            return Ok(tables);
        }
        let query = "SELECT namespace FROM iceberg_namespace_properties WHERE catalog_name = $1";
        let declared = self.run(Mode::Read, query, &[&self.name]).await?;
        let is_declared = declared.iter().flat_map(Row::values).any(|name| split(name).starts_with(namespace));
        match self.misnamed().await? {
            Some(error) if !is_declared => Err(error),
            None if !is_declared && !namespace.is_empty() => Err(no_namespace()),
            _ => Ok(tables),
        }
    }

    pub async fn register(&self, table: &TableName, metadata_file: &str) -> Result<()> {
        let insert = "INSERT INTO iceberg_tables (catalog_name, table_namespace, table_name, metadata_location) \
                      VALUES ($1, $2, $3, $4) ON CONFLICT DO NOTHING RETURNING table_name";
        let values = [&self.name, &table.namespace.join("."), &table.name, metadata_file];
        let inserted = self.run(Mode::Write, insert, &values).await?;
        if inserted.is_empty() { Err(Error::of_kind(ErrorKind::Exists, "it exists already")) } else { Ok(()) }
    }

    /// The error for a database whose tables all belong to catalogs of other names.
    async fn misnamed(&self) -> Result<Option<Error>> {
        let rows = self.run(Mode::Read, "SELECT DISTINCT catalog_name FROM iceberg_tables", &[]).await?;
        let names: BTreeSet<&String> = rows.iter().flat_map(Row::values).collect();
        let advice = || format!("its database has tables only of the catalogs {names:?}; give yours the same name");
        Ok((!names.is_empty() && !names.contains(&self.name)).then(|| Error::not_found(advice())))
    }

    async fn run(&self, mode: Mode, statement: &'static str, values: &[&str]) -> Result<Vec<Row>> {
        match &self.database {
            Database::Postgres(postgres) => postgres.run(mode, statement, values).await,
            Database::Sqlite(sqlite) => sqlite.run(mode, statement, values).await,
        }
    }
}

fn is_table(row: &Row) -> bool {
    row.get("iceberg_type").is_none_or(|kind| kind == "TABLE")
}

fn split(namespace: &str) -> Vec<String> {
    namespace.split('.').filter(|part| !part.is_empty()).map(str::to_owned).collect()
}
