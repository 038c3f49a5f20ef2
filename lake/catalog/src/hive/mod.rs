//! The Hive Metastore. Field numbers are those of `hive_metastore.thrift`.

mod wire;
mod writing;

use crate::mirror::pointer;
use icegauge_common::{Context, Error, ErrorKind, Result};
use icegauge_storage::{Properties, Settings};
use thrift::protocol::TType;

use self::wire::{Connection, Value};
use crate::catalog::{Pointer, in_namespace, no_namespace, no_table};
use crate::listing::Listed;
use crate::name::{self, TableName};

#[derive(Clone)]
pub struct Hive {
    /// Tried in turn.
    addresses: Vec<String>,
    /// `user:group`.
    user: Option<String>,
}

impl Hive {
    pub fn open(uris: &str, properties: &Properties) -> Result<Self> {
        if properties.flag("hive.kerberos-authentication")? == Some(true) {
            return Err(Error::new("Kerberos is not supported; name the table by its metadata file instead"));
        }
        let address = |uri: &str| {
            let url = url::Url::parse(uri.trim()).ok()?;
            Some(format!("{}:{}", url.host_str()?, url.port().unwrap_or(9083)))
        };
        let addresses = uris.split(',').map(address).collect::<Option<_>>();
        let user = properties.text("ugi").map(str::to_owned);
        Ok(Self { addresses: addresses.context(|| "write its `uri` as thrift://HOST:PORT")?, user })
    }

    pub async fn load(&self, table: &TableName) -> Result<Pointer> {
        let table = table.clone();
        self.session(move |hive| pointer(&parameters(&get_table(hive, &table)?))).await
    }

    pub async fn list(&self, namespace: &[String]) -> Result<Listed<TableName>> {
        let only = name::database(namespace)?.map(str::to_lowercase);
        self.session(move |hive| {
            let mut call = |method, arguments| result(hive.call(method, arguments).map_err(broken)?);
            let all = call("get_all_databases", Vec::new())?;
            let mut databases: Vec<&str> = all.items().iter().map(Value::text).collect();
            databases.retain(|database| only.as_ref().is_none_or(|only| only == database));
            if databases.is_empty() && only.is_some() {
                return Err(no_namespace());
            }
            let mut tables_in = |database: &str| {
                let mut tables = Vec::new();
                for names in call("get_all_tables", vec![(1, database.into())])?.items().chunks(100) {
                    let names = Value::texts(names.iter().map(Value::text));
                    let found = call("get_table_objects_by_name_req", request(database, names))?;
                    let iceberg = found.field(1).items().iter().filter(|table| pointer(&parameters(table)).is_ok());
                    let name = |table: &Value| table.field(1).text().to_owned();
                    tables
                        .extend(iceberg.map(|table| TableName { namespace: vec![database.into()], name: name(table) }));
                }
                Ok::<_, Error>(tables)
            };
            let mut listed = Listed::default();
            for database in databases {
                match tables_in(database) {
                    Err(error) if error.kind == ErrorKind::Fatal => {
                        listed.refusals.push(in_namespace(error, &[database]))
                    }
                    tables => listed.found.extend(tables?),
                }
            }
            Ok(listed)
        })
        .await
    }

    async fn session<T: Send + 'static>(
        &self,
        work: impl FnOnce(&mut Connection) -> Result<T> + Send + 'static,
    ) -> Result<T> {
        let hive = self.clone();
        tokio::task::spawn_blocking(move || work(&mut hive.connect()?)).await.map_err(Error::caused_by)?
    }

    fn connect(&self) -> Result<Connection> {
        let mut connection = Err(std::io::ErrorKind::NotFound.into());
        for address in &self.addresses {
            connection = connection.or_else(|_| Connection::open(address));
        }
        let unreachable = |cause| Error::transient(format!("no answer from {} ({cause})", self.addresses.join(" or ")));
        let mut connection = connection.map_err(unreachable)?;
        if let Some(user) = &self.user {
            let (name, groups) = user.split_once(':').unwrap_or((user, ""));
            let groups = Value::texts(groups.split(',').filter(|group| !group.is_empty()));
            result(connection.call("set_ugi", vec![(1, name.into()), (2, groups)]).map_err(broken)?)?;
        }
        Ok(connection)
    }
}

fn get_table(hive: &mut Connection, table: &TableName) -> Result<Value> {
    match hive.call("get_table_req", request(table.database()?, table.name.as_str().into())).map_err(broken)? {
        (2, _) => Err(no_table()),
        reply => Ok(result(reply)?.field(1).clone()),
    }
}

/// The argument of the calls that fetch one table or several.
fn request(database: &str, tables: Value) -> Vec<(i16, Value)> {
    // Without this, Hive 3 refuses a whole batch for one insert-only table in it.
    const INSERT_ONLY_TABLES: i32 = 2;
    let capabilities = Value::Struct(vec![(1, Value::List(TType::I32, vec![Value::Int(INSERT_ONLY_TABLES)]))]);
    vec![(1, Value::Struct(vec![(1, database.into()), (2, tables), (3, capabilities)]))]
}

fn parameters(table: &Value) -> Properties {
    table.field(9).pairs().iter().map(|(key, value)| (key.text().to_owned(), value.text().to_owned())).collect()
}

fn result(reply: (i16, Value)) -> Result<Value> {
    match reply {
        (0, result) => Ok(result),
        (_, exception) => {
            Err(Error::new(format!("the metastore refused: {}", exception.field(1).text().escape_debug())))
        }
    }
}

fn broken(error: thrift::Error) -> Error {
    match error {
        thrift::Error::Application(error) => {
            Error::new(format!("the metastore refused: {}", error.message.escape_debug()))
        }
        other => Error::transient(format!("no answer in plain Thrift; Kerberos and TLS are not supported ({other})")),
    }
}
