//! Running one statement on a SQLite file.

use std::time::Duration;

use icegauge_common::{Context, Error, Result};
use rusqlite::{Connection, OpenFlags, params_from_iter};

use super::{Mode, Row};

pub struct Sqlite {
    path: String,
}

impl Sqlite {
    /// `rest` follows `sqlite:`. SQLAlchemy puts three slashes before the path, so an absolute one has four.
    pub fn new(rest: &str, is_jdbc: bool) -> Self {
        let path = if is_jdbc { rest } else { rest.strip_prefix("///").unwrap_or(rest) };
        Self { path: path.trim_start_matches("file:").split('?').next().unwrap_or(path).to_owned() }
    }

    pub async fn run(&self, mode: Mode, statement: &'static str, values: &[&str]) -> Result<Vec<Row>> {
        let flags = match mode {
            Mode::Read => OpenFlags::SQLITE_OPEN_READ_ONLY,
            Mode::Write => OpenFlags::SQLITE_OPEN_READ_WRITE,
            Mode::Create => OpenFlags::SQLITE_OPEN_READ_WRITE | OpenFlags::SQLITE_OPEN_CREATE,
        };
        let path = self.path.clone();
        let values: Vec<_> = values.iter().map(|value| value.to_string()).collect();
        let run = move || {
            let connection = Connection::open_with_flags(path, flags)?;
            connection.busy_timeout(Duration::from_secs(60))?;
            let mut statement = connection.prepare(statement)?;
            let columns: Vec<String> = statement.column_names().into_iter().map(str::to_owned).collect();
            let row = |row: &rusqlite::Row| {
                Ok(columns
                    .iter()
                    .enumerate()
                    .filter_map(|(at, name)| Some((name.clone(), row.get(at).ok()?)))
                    .collect())
            };
            statement.query_map(params_from_iter(values), row)?.collect::<rusqlite::Result<Vec<Row>>>()
        };
        tokio::task::spawn_blocking(run).await.map_err(Error::caused_by)?.context(|| &self.path)
    }
}
