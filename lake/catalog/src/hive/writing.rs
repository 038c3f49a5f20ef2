//! Changing the metastore's tables. A commit holds the table's lock, as Iceberg's other writers do, and also names the
//! pointer that it replaces, which newer metastores check.

use std::time::{Duration, Instant, SystemTime};

use icegauge_common::{Error, Result};
use icegauge_storage::Properties;
use thrift::protocol::TType;

use super::wire::{Connection, Value};
use super::{Hive, broken, get_table, parameters, result};
use crate::name::TableName;
use crate::writing::lost_race;
use crate::{Commit, mirror};

/// The metastore frees a dead writer's lock after five minutes, by default.
const LOCK_PATIENCE: Duration = Duration::from_secs(360);
const LONGEST_PAUSE: Duration = Duration::from_secs(2);

/// What a commit sets.
struct Entry {
    previous: Option<String>,
    file: String,
    metadata: serde_json::Value,
}

impl Hive {
    pub async fn database_location(&self, name: &str, make_it: bool) -> Result<Option<String>> {
        let name = name.to_owned();
        self.session(move |hive| {
            let mut call = |method, argument: Value| hive.call(method, vec![(1, argument)]).map_err(broken);
            let mut found = call("get_database", name.as_str().into())?;
            if found.0 == 1 && !make_it {
                return Ok(None);
            } else if found.0 == 1 {
                let made = call("create_database", Value::Struct(vec![(1, name.as_str().into())]))?;
                // The first exception says that another writer has made it.
                if made.0 != 1 {
                    result(made)?;
                }
                found = call("get_database", name.as_str().into())?;
            }
            Ok(Some(result(found)?.field(3).text().to_owned()))
        })
        .await
    }

    pub async fn commit(&self, table: &TableName, commit: &Commit<'_>) -> Result<()> {
        if commit.previous.is_none() {
            self.database_location(table.database()?, true).await?;
        }
        let (previous, file) = (commit.previous.map(str::to_owned), commit.file.to_owned());
        let (entry, table) = (Entry { previous, file, metadata: commit.metadata.clone() }, table.clone());
        let user = self.user.as_deref().and_then(|user| user.split(':').next()).unwrap_or("icegauge").to_owned();
        self.session(move |hive| {
            if entry.previous.is_none() {
                return entry.create(hive, &table, &user);
            }
            if entry.metadata["properties"]["engine.hive.lock-enabled"] == "false" {
                return entry.swap(hive, &table);
            }
            let lock = lock(hive, &table, &user)?;
            let swapped = entry.swap(hive, &table);
            unlock(hive, lock);
            swapped
        })
        .await
    }

    pub async fn drop_table(&self, table: &TableName) -> Result<()> {
        let arguments = vec![(1, table.database()?.into()), (2, table.name.as_str().into()), (3, Value::Bool(false))];
        self.session(|hive| result(hive.call("drop_table", arguments).map_err(broken)?).map(drop)).await
    }
}

impl Entry {
    fn create(&self, hive: &mut Connection, table: &TableName, user: &str) -> Result<()> {
        let now = SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default().as_secs() as i32;
        let serde = Value::Struct(vec![(2, "org.apache.hadoop.hive.serde2.lazy.LazySimpleSerDe".into())]);
        let storage = Value::Struct(vec![
            (3, "org.apache.hadoop.mapred.FileInputFormat".into()),
            (4, "org.apache.hadoop.mapred.FileOutputFormat".into()),
            (7, serde),
        ]);
        let new = Value::Struct(vec![
            (1, table.name.as_str().into()),
            (2, table.database()?.into()),
            (3, user.into()),
            (4, Value::Int(now)),
            (5, Value::Int(now)),
            (7, storage),
            (12, "EXTERNAL_TABLE".into()),
        ]);
        // Without this, dropping it would delete its files.
        let external = Properties::from([("EXTERNAL".into(), "TRUE".into())]);
        match hive.call("create_table", vec![(1, self.applied_to(new, external))]).map_err(broken)? {
            (1, _) => Err(lost_race()),
            reply => answered(reply),
        }
    }

    fn swap(&self, hive: &mut Connection, table: &TableName) -> Result<()> {
        let found = get_table(hive, table)?;
        let before = parameters(&found);
        let previous = mirror::pointer(&before)?.location;
        if Some(&previous) != self.previous.as_ref() {
            return Err(lost_race());
        }
        let context = Value::text_map([
            ("DO_NOT_UPDATE_STATS", "true"),
            ("expected_parameter_key", mirror::METADATA_LOCATION),
            ("expected_parameter_value", &previous),
        ]);
        let arguments = vec![
            (1, table.database()?.into()),
            (2, table.name.as_str().into()),
            (3, self.applied_to(found, before)),
            (4, Value::Struct(vec![(1, context)])),
        ];
        answered(hive.call("alter_table_with_environment_context", arguments).map_err(broken)?)
    }

    fn applied_to(&self, table: Value, parameters: Properties) -> Value {
        let (requirements, updates) = Default::default();
        let commit = Commit {
            previous: self.previous.as_deref(),
            file: &self.file,
            metadata: &self.metadata,
            requirements,
            updates,
        };
        let column = |column: mirror::Column| {
            let comment = column.comment.map_or(Value::Skipped, Value::Text);
            Value::Struct(vec![(1, Value::Text(column.name)), (2, Value::Text(column.ty)), (3, comment)])
        };
        let columns = Value::List(TType::Struct, mirror::columns(&commit).into_iter().map(column).collect());
        let storage = table.field(7).clone().with(1, columns).with(2, commit.location().into());
        let parameters = mirror::parameters(parameters, &commit);
        table.with(7, storage).with(9, Value::text_map(parameters.iter().map(|(key, value)| (&**key, &**value))))
    }
}

/// The metastore's general exception may follow a change that its database has taken.
fn answered(reply: (i16, Value)) -> Result<()> {
    const META_EXCEPTION: i16 = 2;
    let may_be_made = reply.0 >= META_EXCEPTION;
    result(reply).map(drop).map_err(|error| if may_be_made { Error::transient(error) } else { error })
}

fn lock(hive: &mut Connection, table: &TableName, user: &str) -> Result<Value> {
    const EXCLUSIVE: i32 = 3;
    const TABLE_LEVEL: i32 = 2;
    const ACQUIRED: i32 = 1;
    const WAITING: i32 = 2;
    let component = Value::Struct(vec![
        (1, Value::Int(EXCLUSIVE)),
        (2, Value::Int(TABLE_LEVEL)),
        (3, table.database()?.into()),
        (4, table.name.as_str().into()),
    ]);
    let request = vec![(1, Value::List(TType::Struct, vec![component])), (3, user.into()), (4, "icegauge".into())];
    let mut answer = result(hive.call("lock", vec![(1, Value::Struct(request))]).map_err(broken)?)?;
    let (lock, started) = (Value::Struct(vec![(1, answer.field(1).clone())]), Instant::now());
    while matches!(answer.field(2), Value::Int(WAITING)) && started.elapsed() < LOCK_PATIENCE {
        std::thread::sleep((started.elapsed() / 4).clamp(Duration::from_millis(20), LONGEST_PAUSE));
        let checked = hive.call("check_lock", vec![(1, lock.clone())]).map_err(broken).and_then(result);
        answer = checked.inspect_err(|_| unlock(hive, lock.clone()))?;
    }
    if matches!(answer.field(2), Value::Int(ACQUIRED)) {
        return Ok(lock);
    }
    unlock(hive, lock);
    Err(Error::new("another writer holds the table's lock in the metastore"))
}

fn unlock(hive: &mut Connection, lock: Value) {
    if let Err(error) = hive.call("unlock", vec![(1, lock)]).map_err(broken).and_then(result) {
        tracing::warn!(%error, "the table's lock stays until the metastore frees it");
    }
}
