//! Changing the rows of a SQL catalog. A commit is one `UPDATE` that names the version which it replaces.

use icegauge_common::Result;
use icegauge_common::definition::CONNECTION;

use super::{Mode, Sql};
use crate::Commit;
use crate::catalog::no_table;
use crate::name::TableName;
use crate::writing::lost_race;

const DEFINITIONS: [&str; 2] = [
    "CREATE TABLE IF NOT EXISTS iceberg_tables (catalog_name VARCHAR(255) NOT NULL, \
     table_namespace VARCHAR(255) NOT NULL, table_name VARCHAR(255) NOT NULL, metadata_location VARCHAR(1000), \
     previous_metadata_location VARCHAR(1000), iceberg_type VARCHAR(5), \
     PRIMARY KEY (catalog_name, table_namespace, table_name))",
    "CREATE TABLE IF NOT EXISTS iceberg_namespace_properties (catalog_name VARCHAR(255) NOT NULL, \
     namespace VARCHAR(255) NOT NULL, property_key VARCHAR(255) NOT NULL, property_value VARCHAR(1000) NOT NULL, \
     PRIMARY KEY (catalog_name, namespace, property_key))",
];

impl Sql {
    /// A catalog that has never been written to has no tables of its own to ask.
    pub async fn namespace_location(&self, namespace: &[String]) -> Option<String> {
        self.property(&namespace.join("."), "location").await.ok().flatten()
    }

    /// Makes the catalog's own tables too, if need be.
    async fn make_namespace(&self, namespace: &[String]) -> Result<()> {
        let namespace = namespace.join(".");
        if self.property(&namespace, "location").await.is_err() {
            for definition in DEFINITIONS {
                self.run(Mode::Create, definition, &[]).await?;
            }
        }
        self.set_property(&namespace, "exists", "true").await
    }

    pub async fn commit(&self, table: &TableName, commit: &Commit<'_>) -> Result<()> {
        let namespace = table.namespace.join(".");
        let Some(previous) = commit.previous else {
            self.make_namespace(&table.namespace).await?;
            self.register(table, commit.file).await?;
            return match commit.connection() {
                Some(connection) => self.set_property(&namespace, &connection_key(table), connection).await,
                None => Ok(()),
            };
        };
        let update = "UPDATE iceberg_tables SET metadata_location = $1, previous_metadata_location = $2 \
                      WHERE catalog_name = $3 AND table_namespace = $4 AND table_name = $5 AND metadata_location = $2 \
                      RETURNING table_name";
        let updated =
            self.run(Mode::Write, update, &[commit.file, previous, &self.name, &namespace, &table.name]).await?;
        if updated.is_empty() { Err(lost_race()) } else { Ok(()) }
    }

    pub async fn drop_table(&self, table: &TableName) -> Result<()> {
        let namespace = table.namespace.join(".");
        let delete = "DELETE FROM iceberg_tables WHERE catalog_name = $1 AND table_namespace = $2 AND table_name = $3 \
                      RETURNING table_name";
        if self.run(Mode::Write, delete, &[&self.name, &namespace, &table.name]).await?.is_empty() {
            return Err(no_table());
        }
        let delete =
            "DELETE FROM iceberg_namespace_properties WHERE catalog_name = $1 AND namespace = $2 AND property_key = $3";
        self.run(Mode::Write, delete, &[&self.name, &namespace, &connection_key(table)]).await.map(drop)
    }

    pub(super) async fn connection(&self, table: &TableName) -> Result<Option<String>> {
        self.property(&table.namespace.join("."), &connection_key(table)).await
    }

    async fn property(&self, namespace: &str, key: &str) -> Result<Option<String>> {
        let query = "SELECT property_value FROM iceberg_namespace_properties \
                     WHERE catalog_name = $1 AND namespace = $2 AND property_key = $3";
        let rows = self.run(Mode::Read, query, &[&self.name, namespace, key]).await?;
        Ok(rows.into_iter().flat_map(|row| row.into_values()).next())
    }

    async fn set_property(&self, namespace: &str, key: &str, value: &str) -> Result<()> {
        let insert = "INSERT INTO iceberg_namespace_properties (catalog_name, namespace, property_key, property_value) \
                      VALUES ($1, $2, $3, $4) ON CONFLICT (catalog_name, namespace, property_key) \
                      DO UPDATE SET property_value = $4";
        self.run(Mode::Write, insert, &[&self.name, namespace, key, value]).await.map(drop)
    }
}

/// A table's row has no room for it, and its metadata cannot be read without it.
fn connection_key(table: &TableName) -> String {
    format!("{CONNECTION}.{}", table.name)
}
