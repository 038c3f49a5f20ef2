//! The AWS Glue Data Catalog, by a few calls of its JSON API.

mod writing;

use crate::mirror::pointer;
use icegauge_common::{Context, Error, ErrorKind, Result};
use icegauge_storage::aws::{self, Aws};
use icegauge_storage::client::{Answer, Client, HttpRequest};
use icegauge_storage::{Properties, Settings, endpoint, refuse_unsupported};
use serde::Deserialize;
use serde::de::DeserializeOwned;
use serde_json::{Value, json};

use crate::catalog::{Pointer, in_namespace, no_namespace, no_table};
use crate::listing::{Listed, all_pages};
use crate::name::{self, TableName};

pub struct Glue {
    client: Client,
    aws: Aws,
    region: String,
    url: String,
    catalog_id: Option<String>,
}

#[derive(Deserialize)]
#[serde(rename_all = "PascalCase")]
struct Reply {
    table: Option<GlueTable>,
    #[serde(default, alias = "TableList", alias = "DatabaseList")]
    entries: Vec<GlueTable>,
    next_token: Option<String>,
}

/// A table or a database.
#[derive(Deserialize)]
#[serde(rename_all = "PascalCase")]
struct GlueTable {
    name: String,
    parameters: Option<Properties>,
}

impl Glue {
    pub async fn open(properties: &Properties) -> Result<Self> {
        refuse_unsupported(properties, &["glue.lakeformation-enabled"], "use Glue's REST endpoint")?;
        let aws = Aws::load(properties, "glue").await?;
        let region = aws.region.clone().context(|| "it has no region; set `glue.region` or AWS_REGION")?;
        let url = endpoint(aws.endpoint.as_deref().unwrap_or(&aws::host("glue", &region)))?.into();
        let catalog_id = properties.text("glue.id").map(str::to_owned);
        Ok(Self { client: Client::new(properties)?, aws, region, url, catalog_id })
    }

    pub async fn load(&self, table: &TableName) -> Result<Pointer> {
        let reply =
            self.call::<Reply>("GetTable", json!({"DatabaseName": table.database()?, "Name": table.name})).await?;
        let table = reply.and_then(|reply| reply.table).ok_or_else(no_table)?;
        pointer(&table.parameters.unwrap_or_default())
    }

    pub async fn list(&self, namespace: &[String]) -> Result<Listed<TableName>> {
        let databases = match name::database(namespace)? {
            Some(database) => vec![database.to_owned()],
            None => self.entries("GetDatabases", &json!({})).await?.into_iter().map(|entry| entry.name).collect(),
        };
        let mut listed = Listed::default();
        for database in databases {
            let entries = match self.entries("GetTables", &json!({"DatabaseName": database})).await {
                Err(error) if error.kind != ErrorKind::Transient && namespace.is_empty() => {
                    listed.refusals.push(in_namespace(error, &[database]));
                    continue;
                }
                entries => entries?,
            };
            for entry in entries {
                if pointer(&entry.parameters.unwrap_or_default()).is_ok() {
                    listed.found.push(TableName { namespace: vec![database.clone()], name: entry.name });
                }
            }
        }
        Ok(listed)
    }

    async fn entries(&self, action: &str, arguments: &Value) -> Result<Vec<GlueTable>> {
        all_pages(|token| async move {
            let mut arguments = arguments.clone();
            if let Some(token) = token {
                arguments["NextToken"] = token.into();
            }
            let reply = self.call::<Reply>(action, arguments).await?.ok_or_else(no_namespace)?;
            Ok((reply.entries, reply.next_token))
        })
        .await
    }

    /// `None` if what it names is not there.
    async fn call<T: DeserializeOwned>(&self, action: &str, arguments: Value) -> Result<Option<T>> {
        let answer = self.client.send(&self.request(action, arguments).await?).await?;
        if is_exception(&answer, "EntityNotFoundException") { Ok(None) } else { answer.json().map(Some) }
    }

    async fn request(&self, action: &str, mut arguments: Value) -> Result<HttpRequest> {
        if let Some(id) = &self.catalog_id {
            arguments["CatalogId"] = id.as_str().into();
        }
        let mut request = http::Request::post(&self.url)
            .header("content-type", "application/x-amz-json-1.1")
            .header("x-amz-target", format!("AWSGlue.{action}"))
            .body(arguments.to_string().into())
            .map_err(Error::caused_by)?;
        self.aws.sign(&mut request, "glue", &self.region).await?;
        Ok(request)
    }
}

fn is_exception(answer: &Answer, name: &str) -> bool {
    answer.field(&["/__type"]).is_some_and(|kind| kind.ends_with(name))
}
