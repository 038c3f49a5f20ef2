//! Changing Glue's tables. A commit names the version of the entry that it read, and Glue refuses any other.

use icegauge_common::{Context, Error, Result};
use icegauge_storage::Properties;
use serde_json::{Value, json};

use super::{Glue, is_exception};
use crate::catalog::no_table;
use crate::name::TableName;
use crate::writing::lost_race;
use crate::{Commit, mirror};

/// What `GetTable` gives and `UpdateTable` takes, beside what a commit sets.
const KEPT: [&str; 5] = ["Description", "Owner", "Retention", "PartitionKeys", "StorageDescriptor"];

impl Glue {
    pub async fn database_location(&self, name: &str) -> Result<Option<String>> {
        let found = self.call::<Value>("GetDatabase", json!({"Name": name})).await?;
        Ok(found.and_then(|found| found["Database"]["LocationUri"].as_str().map(str::to_owned)))
    }

    async fn make_database(&self, name: &str) -> Result<()> {
        if self.call::<Value>("GetDatabase", json!({"Name": name})).await?.is_some() {
            return Ok(());
        }
        match self.change("CreateDatabase", json!({"DatabaseInput": {"Name": name}})).await {
            Err(error) if error != lost_race() => Err(error),
            _ => Ok(()),
        }
    }

    pub async fn commit(&self, table: &TableName, commit: &Commit<'_>) -> Result<()> {
        let database = table.database()?;
        let Some(previous) = commit.previous else {
            self.make_database(database).await?;
            let input = table_input(table, &Value::Null, Properties::new(), commit);
            return self.change("CreateTable", json!({"DatabaseName": database, "TableInput": input})).await;
        };
        let found = self.call::<Value>("GetTable", json!({"DatabaseName": database, "Name": table.name})).await?;
        let found = &found.ok_or_else(no_table)?["Table"];
        let parameters: Properties = serde_json::from_value(found["Parameters"].clone())?;
        if mirror::pointer(&parameters)?.location != previous {
            return Err(lost_race());
        }
        let version = found["VersionId"].as_str().context(|| "Glue gives no `VersionId`, so it could lose a commit")?;
        let input = table_input(table, found, parameters, commit);
        let arguments =
            json!({"DatabaseName": database, "TableInput": input, "VersionId": version, "SkipArchive": true});
        self.change("UpdateTable", arguments).await
    }

    pub async fn drop_table(&self, table: &TableName) -> Result<()> {
        self.change("DeleteTable", json!({"DatabaseName": table.database()?, "Name": table.name})).await
    }

    async fn change(&self, action: &str, arguments: Value) -> Result<()> {
        let answer = self.client.send_once(&self.request(action, arguments).await?).await?;
        let is = |name| is_exception(&answer, name);
        if answer.status.is_success() {
            Ok(())
        } else if is("ConcurrentModificationException") || is("AlreadyExistsException") {
            Err(lost_race())
        } else if is("OperationTimeoutException") || is("InternalServiceException") {
            Err(Error::transient("Glue did not finish the call"))
        } else {
            answer.json::<Value>().map(drop)
        }
    }
}

fn table_input(table: &TableName, found: &Value, parameters: Properties, commit: &Commit) -> Value {
    let parameters = mirror::parameters(parameters, commit);
    let mut input = json!({"Name": table.name, "TableType": "EXTERNAL_TABLE", "Parameters": parameters});
    KEPT.into_iter().filter(|key| !found[key].is_null()).for_each(|key| input[key] = found[key].clone());
    let known = found["StorageDescriptor"]["Columns"].as_array().map_or(&[][..], Vec::as_slice);
    let column = |column: mirror::Column| {
        // People write comments in Glue too.
        let mut json = known.iter().find(|known| known["Name"] == column.name).cloned().unwrap_or_default();
        (json["Name"], json["Type"]) = (column.name.into(), column.ty.into());
        column.comment.into_iter().for_each(|comment| json["Comment"] = comment.into());
        json
    };
    input["StorageDescriptor"]["Columns"] = mirror::columns(commit).into_iter().map(column).collect();
    input["StorageDescriptor"]["Location"] = commit.location().into();
    input
}
