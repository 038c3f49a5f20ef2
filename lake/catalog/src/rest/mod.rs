//! Iceberg's REST catalog protocol.

mod auth;
mod session;
mod signing;
mod writing;

use icegauge_common::definition::CONNECTION;
use std::collections::BTreeMap;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::{Duration, UNIX_EPOCH};

use futures::{StreamExt, TryStreamExt, stream};
use icegauge_common::location::{self, Location};
use icegauge_common::{Context, Error, ErrorKind, Result};
use icegauge_storage::client::Answer;
use icegauge_storage::expiring::until;
use icegauge_storage::{Access, Properties, Settings, Vended, encode, overlay};
use percent_encoding::percent_decode_str;
use serde::{Deserialize, Deserializer};
use serde_json::{Value, json};

use self::session::Session;
use self::signing::SigningConfig;
use crate::catalog::{Found, in_namespace, no_namespace, no_table};
use crate::config::storage_properties;
use crate::listing::{Listed, all_pages};
use crate::name::TableName;

/// How long vended credentials are taken to last when the catalog does not say.
const UNSTATED_LIFE: Duration = Duration::from_secs(600);
/// A catalog's own properties that bear on reading a table, beside those of storage.
const TABLE_SETTINGS: [&str; 3] = ["scan-planning-mode", "signer.uri", "signer.endpoint"];
const MAX_NESTING: usize = 32;

pub struct Rest {
    session: Session,
    settings: ServerSettings,
    /// The user's [`TABLE_SETTINGS`].
    table_settings: Properties,
    /// What comes before `namespaces` in a path.
    prefix: String,
    separator: String,
    page_size: Option<String>,
}

#[derive(Deserialize)]
struct ServerSettings {
    #[serde(default, deserialize_with = "texts")]
    defaults: Properties,
    #[serde(default, deserialize_with = "texts")]
    overrides: Properties,
}

#[derive(Deserialize)]
#[serde(rename_all = "kebab-case")]
struct Loaded {
    metadata_location: Option<String>,
    #[serde(default)]
    metadata: Value,
    #[serde(default, deserialize_with = "texts")]
    config: Properties,
    storage_credentials: Option<Vec<StorageCredential>>,
    remote_signing_config: Option<SigningConfig>,
    #[serde(default)]
    read_restrictions: Value,
}

#[derive(Deserialize)]
struct StorageCredential {
    prefix: String,
    #[serde(deserialize_with = "texts")]
    config: Properties,
}

#[derive(Default, Deserialize)]
#[serde(rename_all = "kebab-case")]
struct Page {
    identifiers: Option<Vec<TableName>>,
    namespaces: Option<Vec<Vec<String>>>,
    next_page_token: Option<String>,
}

impl Rest {
    pub async fn open(uri: &str, properties: &Properties) -> Result<Self> {
        let mut session = Session::new(uri, properties).await?;
        let path = with_query("config", &[("warehouse", properties.text("warehouse"))]);
        let settings: ServerSettings = match session.send(&path, None).await?.json() {
            Err(error) if error.is_not_found() => {
                return Err(Error::new(format!("{error}; check `uri` and `warehouse`")));
            }
            settings => settings?,
        };
        let all = settings.around(properties);
        session.reconfigure(&all)?;
        let separator = percent_decode_str(all.text("namespace-separator").unwrap_or("%1F")).decode_utf8_lossy();
        let mut table_settings = properties.clone();
        table_settings.retain(|key, _| TABLE_SETTINGS.contains(&key.as_str()));
        Ok(Self {
            prefix: all.text("prefix").map(|prefix| format!("{}/", prefix.trim_matches('/'))).unwrap_or_default(),
            separator: separator.into_owned(),
            page_size: all.text("rest-page-size").map(str::to_owned),
            session,
            settings,
            table_settings,
        })
    }

    /// `access` gives the user's own settings for a table with some connection, or none.
    pub async fn load(&self, table: &TableName, access: &(dyn Fn(Option<&str>) -> Access + Sync)) -> Result<Found> {
        if table.namespace.is_empty() {
            return Err(no_table());
        }
        let path = self.table_path(table);
        let answer = self.session.send(&path, None).await?;
        let loaded = if answer.status == 404 { Err(no_table()) } else { answer.json() };
        let loaded = self.or_with_signer(loaded?, &path, None, &access(None).properties).await?;
        let own = access(loaded.metadata["properties"][CONNECTION].as_str());
        self.found(table, loaded, &own).await
    }

    async fn found(&self, table: &TableName, loaded: Loaded, own: &Access) -> Result<Found> {
        let path = self.table_path(table);
        let own_settings = self.settings.around(&overlay(&self.table_settings, &own.properties));
        let declines_signing = signing::is_enabled(&own.properties)? == Some(false);
        let settings = overlay(&own_settings, &loaded.config);
        loaded.refuse_server_side_reading(&settings)?;

        // The keys differ by store: `s3.session-token-expires-at-ms`, `gcs.oauth2.token-expires-at` and more.
        let ends = loaded.given().filter(|(key, _)| key.contains("expires-at")).filter_map(|(_, ms)| ms.parse().ok());
        let end = ends.min().and_then(|millis| UNIX_EPOCH.checked_add(Duration::from_millis(millis)));
        let mut life = end.map_or(UNSTATED_LIFE, until);
        let location = loaded.metadata_file()?;

        let is_signed = signing::is_enabled(&settings)?.unwrap_or(loaded.remote_signing_config.is_some());
        let mut signer = None;
        // Keys are faster than a signer, and may list.
        if is_signed && !declines_signing && loaded.config.text("s3.access-key-id").is_none() {
            let token = loaded.config.text("token");
            let found = signing::signer(&self.session, &path, &settings, token, loaded.remote_signing_config).await;
            let (found, token_life) = found.context(|| "remote signing")?;
            life = life.min(token_life);
            signer = Some(found);
        }
        let vend = |credential: StorageCredential| Vended {
            prefix: credential.prefix,
            properties: storage_properties(&credential.config),
        };
        let vended = loaded.storage_credentials.into_iter().flatten().map(vend).collect();
        let access = Access { properties: storage_properties(&settings), vended, signer, ..own.clone() };
        let metadata =
            loaded.metadata.get("format-version").map(|_| serde_json::to_vec(&loaded.metadata)).transpose()?;
        Ok(Found { location, metadata, access, life })
    }

    /// If no credentials came with `loaded`, it repeats the request and asks for a signer. The protocol lets a client ask
    /// for both at once, but some catalogs, such as Gravitino, compare the whole header with one name.
    async fn or_with_signer(
        &self,
        loaded: Loaded,
        path: &str,
        body: Option<String>,
        own: &Properties,
    ) -> Result<Loaded> {
        let has_own_identity = own.first(&["s3.access-key-id", "s3.profile-name", "s3.role-arn"]).is_some()
            || own.flag("s3.anonymous")? == Some(true);
        let wants_signing = signing::is_enabled(own)?.unwrap_or(!has_own_identity);
        let locations = [loaded.metadata["location"].as_str(), loaded.metadata_location.as_deref()];
        let is_in_s3 = locations.into_iter().flatten().any(|location| Location::parse(location).store().0 == "s3");
        if !wants_signing || !is_in_s3 || loaded.gives_s3_access()? || !self.session.may_ask_for_signing() {
            return Ok(loaded);
        }
        match self
            .session
            .send_asking_for("remote-signing", path, body)
            .await
            .and_then(|answer| answer.json::<Loaded>())
        {
            Ok(signed) if signed.gives_s3_access()? => Ok(signed),
            Ok(_) => Ok(loaded),
            // To go on would read with another identity than the next time.
            Err(error) if error.kind == ErrorKind::Transient => Err(error),
            Err(error) => {
                tracing::debug!(%error, "the catalog offers no remote signing");
                Ok(loaded)
            }
        }
    }

    pub async fn list(&self, namespace: &[String]) -> Result<Listed<TableName>> {
        let mut listed = Listed::default();
        let mut level = vec![namespace.to_vec()];
        for depth in 0..MAX_NESTING {
            let listings = stream::iter(level).map(|namespace| async move {
                futures::try_join!(self.tables_in(&namespace, depth > 0), self.namespaces_in(&namespace))
            });
            let listings: Vec<_> = listings.buffered(8).try_collect().await?;
            level = Vec::new();
            for (tables, below) in listings {
                // One refusal is enough for a namespace.
                let is_refused = !tables.refusals.is_empty();
                listed.add(tables);
                listed.refusals.extend(below.refusals.into_iter().filter(|_| !is_refused));
                level.extend(below.found);
            }
            if level.is_empty() {
                return Ok(listed);
            }
        }
        Err(Error::new(format!("its namespaces are nested more than {MAX_NESTING} deep")))
    }

    pub async fn register(&self, table: &TableName, metadata_file: &str) -> Result<()> {
        let body = json!({"name": table.name, "metadata-location": metadata_file}).to_string();
        self.session.send(&self.path(&table.namespace, "register"), Some(body)).await?.json::<Loaded>().map(drop)
    }

    /// A namespace that `was_listed` and is gone has been dropped meanwhile.
    async fn tables_in(&self, namespace: &[String], was_listed: bool) -> Result<Listed<TableName>> {
        if namespace.is_empty() {
            return Ok(Listed::default());
        }
        let path = self.path(namespace, "tables");
        let tables = self.pages(&path, namespace, None, |answer| match answer.status.as_u16() {
            404 if was_listed => Ok(Page::default()),
            404 => Err(no_namespace()),
            _ => answer.json(),
        });
        let Listed { found: pages, refusals } = tables.await?;
        Ok(Listed { found: pages.into_iter().flat_map(|page| page.identifiers).flatten().collect(), refusals })
    }

    async fn namespaces_in(&self, namespace: &[String]) -> Result<Listed<Vec<String>>> {
        let path = format!("{}namespaces", self.prefix);
        let parent = namespace.join(&self.separator);
        let parent = Some(parent.as_str()).filter(|parent| !parent.is_empty());
        // A catalog without nesting refuses `parent`, or ignores it.
        let children = self.pages(&path, namespace, parent, |answer| match answer.status.as_u16() {
            400 | 404 | 406 | 501 if parent.is_some() => Ok(Page::default()),
            _ => answer.json(),
        });
        let Listed { found: pages, refusals } = children.await?;
        let children = pages.into_iter().flat_map(|page| page.namespaces).flatten();
        let children = children.filter(|child| child.len() > namespace.len() && child.starts_with(namespace));
        Ok(Listed { found: children.collect(), refusals })
    }

    /// The pages of one of a namespace's listings, or the refusal of a listing that is forbidden.
    async fn pages(
        &self,
        path: &str,
        namespace: &[String],
        parent: Option<&str>,
        read: impl Fn(&Answer) -> Result<Page>,
    ) -> Result<Listed<Page>> {
        let is_forbidden = &AtomicBool::new(false);
        let read = &read;
        let pages = all_pages(|token| async move {
            let answer = self.session.send(&self.paged(path, parent, token), None).await?;
            is_forbidden.store(answer.status == 403, Ordering::Relaxed);
            let mut page = read(&answer)?;
            let next = page.next_page_token.take();
            Ok((vec![page], next))
        });
        match pages.await {
            Err(error) if is_forbidden.load(Ordering::Relaxed) => Ok(Listed::refused(in_namespace(error, namespace))),
            pages => pages.map(Listed::from),
        }
    }

    fn table_path(&self, table: &TableName) -> String {
        self.path(&table.namespace, &format!("tables/{}", encode(&table.name)))
    }

    fn path(&self, namespace: &[String], rest: &str) -> String {
        format!("{}namespaces/{}/{rest}", self.prefix, encode(&namespace.join(&self.separator)))
    }

    fn paged(&self, path: &str, parent: Option<&str>, token: Option<String>) -> String {
        // An empty token asks for the first page.
        let size = self.page_size.as_deref();
        let first = size.map(|_| "");
        with_query(path, &[("parent", parent), ("pageSize", size), ("pageToken", token.as_deref().or(first))])
    }
}

impl Loaded {
    /// The table's own properties, and those of all its credentials.
    fn given(&self) -> impl Iterator<Item = (&String, &String)> {
        self.config.iter().chain(self.storage_credentials.iter().flatten().flat_map(|credential| &credential.config))
    }

    fn gives_s3_access(&self) -> Result<bool> {
        let signs = signing::is_enabled(&self.config)?.unwrap_or(self.remote_signing_config.is_some());
        Ok(signs || self.given().any(|(key, value)| key.ends_with(".access-key-id") && !value.is_empty()))
    }

    /// Metadata that is in no file gets a name that no other version of the table has.
    fn metadata_file(&self) -> Result<String> {
        let unwritten = || {
            let name = format!("metadata/unwritten-{}.metadata.json", self.metadata["last-updated-ms"].as_i64()?);
            Some(location::join(self.metadata["location"].as_str()?, &name))
        };
        self.metadata_location.clone().or_else(unwritten).context(|| "the catalog gives no metadata for it")
    }

    /// To read the files of such a table would show rows that the catalog means to hide.
    fn refuse_server_side_reading(&self, settings: &Properties) -> Result<()> {
        if let Some(mode) = settings.text("scan-planning-mode").filter(|mode| !mode.eq_ignore_ascii_case("client")) {
            let mode = mode.escape_debug();
            return Err(Error::new(format!(
                "`scan-planning-mode` is `{mode}`, and server-side planning is not supported"
            )));
        }
        let restricts = |part: &Value| !part.is_null() && part.as_array().is_none_or(|items| !items.is_empty());
        if self.read_restrictions.as_object().is_some_and(|parts| parts.values().any(restricts)) {
            return Err(Error::new(
                "it has `read-restrictions` (a row filter or column masks), which are not supported",
            ));
        }
        Ok(())
    }
}

impl ServerSettings {
    fn around(&self, own: &Properties) -> Properties {
        overlay(&overlay(&self.defaults, own), &self.overrides)
    }
}

/// Some catalogs send numbers, booleans or nulls where the protocol has text.
fn texts<'de, D: Deserializer<'de>>(deserializer: D) -> Result<Properties, D::Error> {
    let values = Option::<BTreeMap<String, Value>>::deserialize(deserializer)?.unwrap_or_default();
    let text = |value: Value| value.as_str().map_or_else(|| value.to_string(), str::to_owned);
    Ok(values.into_iter().filter(|(_, value)| !value.is_null()).map(|(key, value)| (key, text(value))).collect())
}

fn with_query(path: &str, fields: &[(&str, Option<&str>)]) -> String {
    let pairs: Vec<_> =
        fields.iter().filter_map(|(name, value)| Some(format!("{name}={}", encode((*value)?)))).collect();
    if pairs.is_empty() { path.to_owned() } else { format!("{path}?{}", pairs.join("&")) }
}
