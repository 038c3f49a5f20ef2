//! `exec`: one statement.

use icegauge_common::definition::{Alteration, CONNECTION, Definition};
use icegauge_common::report::Report;
use icegauge_common::schema::Field;
use icegauge_common::words::counted;
use icegauge_common::writing::{Write, Written};
use icegauge_common::{Error, ErrorKind, Result};
use icegauge_sql::statement::{Insert, Statement};
use icegauge_storage::{Access, Storage};

use super::load::definition_for;
use super::queries::Names;
use super::tasks::{Rows, Source};
use super::{MAIN, Writer, commit_change};
use crate::Coordinator;

/// With the connection that an earlier statement gave a table, for the case that no catalog keeps it.
pub(super) fn connected(coordinator: &Coordinator, asked: &Write) -> Result<Coordinator> {
    let mut coordinator = coordinator.clone();
    let Write::Exec { earlier, .. } = asked else { return Ok(coordinator) };
    for sql in earlier {
        if let Statement::Create { definition, .. } = Statement::parse(sql)?
            && let Some(connection) = definition.properties.get(CONNECTION)
        {
            coordinator.catalogs = coordinator.catalogs.connected(connection)?;
        }
    }
    Ok(coordinator)
}

impl Writer<'_> {
    pub(super) async fn exec(&self, sql: &str, earlier: &[String]) -> Result<Report> {
        let names = &Names::after(earlier)?;
        let said = |summary: String| self.report(None, None, Written { summary, ..Written::default() });
        match Statement::parse(sql)? {
            Statement::Alter {
                alteration: Alteration::DropColumns { .. } | Alteration::RenameColumn { .. }, ..
            }
            | Statement::Drop { .. }
                if self.branch() != MAIN =>
            {
                Err(Error::new("it would change main at once, since branches share their table; run it without --ref"))
            }
            Statement::Setting | Statement::Use(_) => Ok(said(String::new())),
            Statement::Select(query) => self.select(&query, names).await,
            Statement::Create { table, if_absent, definition, query } => {
                let name = self.resolve(&table, names, definition.properties.get(CONNECTION).map(String::as_str));
                match self.create(&name, *definition, query.as_deref(), names).await {
                    Err(error) if if_absent && error.kind == ErrorKind::Exists => {
                        Ok(said(format!("{name} exists already.")))
                    }
                    made => made,
                }
            }
            Statement::Insert(insert) => self.insert(insert, names).await,
            Statement::Delete { table, condition } => {
                self.delete(self.target(&self.resolve(&table, names, None)).await?, condition.as_ref()).await
            }
            Statement::Alter { table, alteration } => {
                let target = self.target(&self.resolve(&table, names, None)).await?;
                let report = self.told(&target, format!("Altered {}.", target.name()));
                commit_change(target, |draft| draft.alter(&alteration)).await.map(|()| report)
            }
            Statement::Drop { table, if_present } => {
                let name = self.resolve(&table, names, None);
                match self.drop_table(&name).await {
                    Err(error) if if_present && error.is_not_found() => Ok(said(format!("There is no table {name}."))),
                    dropped => dropped.map(|()| said(format!("Dropped {name}. Its files stay."))),
                }
            }
        }
    }

    async fn create(&self, name: &str, mut table: Definition, query: Option<&str>, names: &Names) -> Result<Report> {
        let Some(query) = query else {
            let target = self.unborn(name, &table).await?;
            let report = self.told(&target, format!("Created {} in {}.", name, target.table.resolver.root()));
            return commit_change(target, |_| Ok(())).await.map(|()| report);
        };
        let query = self.bind_query(query, names, false).await?;
        if table.columns.is_empty() {
            let is_key = |field: &Field| table.primary_key.iter().any(|key| key.eq_ignore_ascii_case(&field.name));
            let inferred =
                definition_for(query.results.iter().map(|it| Field { required: is_key(it), ..it.clone() }).collect());
            (table.columns, table.properties) =
                (inferred.columns, inferred.properties.into_iter().chain(table.properties).collect());
        }
        let columns = table.columns.iter().map(|column| column.field.name.clone()).collect::<Vec<_>>();
        require_as_many(&columns, &query.results)?;
        self.append(self.unborn(name, &table).await?, vec![Source::Query(query, columns).into()], None).await
    }

    async fn insert(&self, insert: Insert, names: &Names) -> Result<Report> {
        let Insert { table, mut columns, by_name, constants, last_columns, queries } = insert;
        let target = self.target(&self.resolve(&table, names, None)).await?;
        self.read_rules(&target)?;
        if columns.is_empty() {
            columns.extend(target.table.metadata.current_schema().fields.iter().map(|field| field.name.clone()));
            let placed = || constants.iter().map(|(name, _)| name).chain(&last_columns);
            columns.retain(|name| !placed().any(|other| other.eq_ignore_ascii_case(name)));
        }
        for name in last_columns {
            columns.extend(Some(name).filter(|name| !columns.iter().any(|other| other.eq_ignore_ascii_case(name))));
        }
        let mut rows = Vec::new();
        for query in &queries {
            let query = self.bind_query(query, names, false).await?;
            if by_name {
                columns = query.results.iter().map(|result| result.name.clone()).collect();
            }
            require_as_many(&columns, &query.results)?;
            rows.push(Rows { from: Source::Query(query, columns.clone()), constants: constants.clone() });
        }
        self.append(target, rows, None).await
    }

    /// Its metadata is not read, so a table that is broken can be dropped too.
    async fn drop_table(&self, name: &str) -> Result<()> {
        let found = self.coordinator.catalogs.find(name, &self.request.base).await;
        let source = found.map_err(|error| self.job.not_found(name, error))?;
        self.admit(&source)?;
        if source.name.is_none() {
            // For the error of a table that is not there.
            self.target(name).await?;
        }
        let access = Access { allowed: self.coordinator.writable.clone(), ..source.access().await? };
        Storage::new(access).file(&source.location).await?;
        source.drop_table().await
    }
}

fn require_as_many(columns: &[String], results: &[Field]) -> Result<()> {
    if columns.len() == results.len() {
        return Ok(());
    }
    let (given, wanted) = (counted(results.len() as u64, "value"), counted(columns.len() as u64, "column"));
    Err(Error::new(format!("each row has {given} for {wanted}: {}", columns.join(", "))))
}
