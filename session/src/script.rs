//! A script of statements, as the requests that run it.

use icegauge_common::Context;
use icegauge_common::writing::Write;
use icegauge_sql::statement::{self, Statement};

use crate::{Error, Request, Result};

/// One statement. Each is committed by itself.
pub struct Step {
    /// Where it starts in the script.
    pub line: u64,
    /// Whether it gives rows, and no report of a write.
    pub is_query: bool,
    pub request: Request,
}

/// The whole script is read first, so none of it runs if any of it is mistyped. `request` has what they all share.
pub fn steps(script: &str, request: &Request) -> Result<Vec<Step>> {
    let (statements, mut earlier, mut steps) = (statement::split(script)?, Vec::new(), Vec::new());
    if statements.is_empty() {
        return Err(Error::new("there is no statement"));
    }
    for &(line, sql) in &statements {
        let parsed = Statement::parse(sql);
        let parsed =
            if statements.len() > 1 { parsed.context(|| format!("the statement at line {line}"))? } else { parsed? };
        let table = match &parsed {
            Statement::Select(query) => Some(
                icegauge_sql::named_tables(query)?.first().map_or("no table".into(), |first| first.name.to_string()),
            ),
            other => other.table().map(ToString::to_string),
        };
        steps.extend(table.map(|table| {
            let write = Some(Write::Exec { sql: sql.to_owned(), earlier: earlier.clone() });
            Step {
                line,
                is_query: matches!(parsed, Statement::Select(_)),
                request: Request { table, write, ..request.clone() },
            }
        }));
        earlier.extend(parsed.gives_names().then(|| sql.to_owned()));
    }
    Ok(steps)
}
