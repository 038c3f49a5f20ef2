//! Changing a REST catalog's tables. It checks a commit's requirements, and writes the metadata itself.

use http::Method;
use icegauge_common::{Error, ErrorKind, Result};
use icegauge_storage::Access;
use serde_json::{Value, json};

use super::{Loaded, Rest};
use crate::Commit;
use crate::catalog::Place;
use crate::name::TableName;
use crate::writing::lost_race;

impl Rest {
    /// Has the catalog draw up the table, and not yet make it.
    pub async fn stage(
        &self,
        table: &TableName,
        given: Option<&str>,
        mut request: Value,
        own: &Access,
    ) -> Result<Place> {
        let path = self.path(&table.namespace, "tables");
        (request["name"], request["stage-create"]) = (table.name.as_str().into(), true.into());
        given.into_iter().for_each(|location| request["location"] = location.into());
        let mut answer = self.session.send(&path, Some(request.to_string())).await?;
        if answer.status == 404 {
            self.make_namespace(&table.namespace).await?;
            answer = self.session.send(&path, Some(request.to_string())).await?;
        }
        // Not every catalog can stage a table.
        if matches!(answer.status.as_u16(), 400 | 406 | 501) {
            request["stage-create"] = false.into();
            let answer = self.session.change(Method::POST, &path, request.to_string()).await?;
            return answer.json::<Loaded>().map(|_| Place::Made);
        }
        let loaded = self.or_with_signer(answer.json()?, &path, Some(request.to_string()), &own.properties).await?;
        let metadata = loaded.metadata.clone();
        Ok(Place::Staged { metadata, access: Box::new(self.found(table, loaded, own).await?.access) })
    }

    pub async fn commit(&self, table: &TableName, commit: &Commit<'_>) -> Result<()> {
        let identifier = json!({"namespace": table.namespace, "name": table.name});
        let body = json!({"identifier": identifier, "requirements": commit.requirements, "updates": commit.updates});
        let mut answer = self.session.change(Method::POST, &self.table_path(table), body.to_string()).await?;
        // Some catalogs stage a table in a namespace that is not there.
        if answer.status == 404 && commit.previous.is_none() {
            self.make_namespace(&table.namespace).await?;
            answer = self.session.change(Method::POST, &self.table_path(table), body.to_string()).await?;
        }
        match answer.status.as_u16() {
            200..=299 => Ok(()),
            409 => Err(lost_race()),
            status => {
                let refusal = answer.json::<Value>().map(drop);
                refusal.map_err(|error| if status >= 500 { Error::transient(error) } else { error })
            }
        }
    }

    pub async fn drop_table(&self, table: &TableName) -> Result<()> {
        let path = format!("{}?purgeRequested=false", self.table_path(table));
        let answer = self.session.change(Method::DELETE, &path, String::new()).await?;
        if answer.status.is_success() { Ok(()) } else { answer.json::<Value>().map(drop) }
    }

    async fn make_namespace(&self, namespace: &[String]) -> Result<()> {
        for depth in 1..=namespace.len() {
            let body = json!({"namespace": namespace[..depth], "properties": {}}).to_string();
            match self.session.send(&format!("{}namespaces", self.prefix), Some(body)).await?.json::<Value>() {
                Err(error) if error.kind != ErrorKind::Exists && depth == namespace.len() => return Err(error),
                _ => {}
            }
        }
        Ok(())
    }
}
