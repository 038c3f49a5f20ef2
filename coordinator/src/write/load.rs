//! `load`: the rows of files or of other tables, by the names of their columns.

use std::sync::Arc;

use futures::{StreamExt, TryStreamExt, stream};
use icegauge_common::definition::{Definition, NewColumn};
use icegauge_common::report::Report;
use icegauge_common::schema::{Field, Schema, Type};
use icegauge_common::{Context, Error, ErrorKind, Result};
use icegauge_scan::facts::Facts;
use icegauge_scan::plan::Opened;
use icegauge_table::Selector;
use icegauge_write::Target;

use super::Writer;
use super::tasks::{Rows, Source};
use crate::planning;

const OPENED_AT_ONCE: usize = 16;

impl Writer<'_> {
    pub(super) async fn load(&self, sources: &[String], create: bool, id: Option<&str>) -> Result<Report> {
        let (name, first) = (&self.request.table, sources.first().context(|| "a load needs a source")?);
        if id.is_some_and(|id| id.trim().is_empty()) {
            return Err(Error::new("--load-id is empty, so every load would pass for a repeat"));
        }
        let absence = match self.target(name).await {
            Ok(target) => return self.load_into(target, sources, id).await,
            Err(error) if create && error.kind != ErrorKind::Transient => error,
            Err(error) if error.is_not_found() => {
                return Err(Error::not_found(format!("{error}; --create makes a table")));
            }
            Err(error) => return Err(error),
        };
        let definition = definition_for(self.source(first, None).await?.schema.fields);
        match async { self.load_into(self.unborn(name, &definition).await?, sources, id).await }.await {
            // Another writer was first to make it, or it was there and cannot be written to.
            Err(error) if error.kind == ErrorKind::Exists => {
                let target =
                    self.target(name).await.map_err(|later| if later.is_not_found() { absence } else { later });
                self.load_into(target?, sources, id).await
            }
            loaded => loaded,
        }
    }

    async fn load_into(&self, target: Target, sources: &[String], id: Option<&str>) -> Result<Report> {
        self.read_rules(&target)?;
        let (schema, redaction) = (target.table.metadata.current_schema(), &self.redaction.lock().clone());
        let rows_of = |source: &String| {
            let source = source.clone();
            async move {
                let opened = self.source(&source, Some(schema)).await?;
                let redaction = redaction.in_other(&opened.schema);
                let plan = planning::plan(Arc::new(opened), None, &redaction).await?;
                let splits = plan.all_splits().await?.to_vec();
                self.job.live.lock().rows_expected += plan.rows_expected();
                Result::<_>::Ok(Rows::from(Source::Splits(plan, splits)))
            }
        };
        // The files of a load that was made may have been moved away since.
        let sources = if self.earlier_load(&target, id).is_some() { &[] } else { sources };
        let rows: Vec<Rows> = stream::iter(sources).map(rows_of).buffered(OPENED_AT_ONCE).try_collect().await?;
        let mut facts = Facts::default();
        rows.iter().filter_map(Rows::plan).for_each(|plan| facts.merge(plan.facts()));
        let mut report = self.append(target, rows, id).await?;
        let unsaid: Vec<_> = facts.messages().into_iter().filter(|it| !report.warnings.contains(it)).collect();
        report.warnings.extend(unsaid);
        self.redaction.lock().conceal(&mut report.warnings);
        Ok(report)
    }

    async fn source(&self, name: &str, read_as: Option<&Schema>) -> Result<Opened> {
        self.coordinator.open(name, &self.request.base, &Selector::Current, read_as, self.request, self.job).await
    }
}

/// Of the oldest version that has all the types.
pub(super) fn definition_for(fields: Vec<Field>) -> Definition {
    let schema = Schema { fields };
    let has_nanos = schema.columns().iter().any(|column| matches!(column.ty(), Type::Timestamp { nanos: true, .. }));
    let properties = has_nanos.then(|| ("format-version".to_owned(), "3".to_owned())).into_iter().collect();
    Definition {
        columns: schema.fields.into_iter().map(NewColumn::from).collect(),
        properties,
        ..Definition::default()
    }
}
