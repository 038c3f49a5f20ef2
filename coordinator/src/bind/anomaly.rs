//! What must be measured for `anomaly`: the rows of each period, and the figures of each column in it.

use std::collections::HashSet;
use std::sync::{Arc, OnceLock};

use icegauge_anomaly::{Every, Periodic};
use icegauge_checks::Rule;
use icegauge_checks::checks::anomaly::Anomaly;
use icegauge_checks::checks::require;
use icegauge_common::column_ref::ColumnRef;
use icegauge_common::schema::{FieldId, Type};
use icegauge_common::{Context, Error, Result};
use icegauge_measure::measurement::{Kind, Measurement};
use icegauge_table::partition::Transform;

use super::{Binder, Need};
use crate::anomalies::Watched;

impl Binder<'_> {
    pub(super) async fn anomaly_need(&mut self, rule: &Rule, check: &Anomaly) -> Result<Need> {
        let last = check.last.unwrap_or(1);
        let periodic = Periodic::new(self.clock(check)?, last);
        let of_rows =
            Measurement { kind: Kind::Periods(Box::new(periodic.clone())), ..self.measurement(rule, Vec::new())? };
        let mut own = vec![self.marked(of_rows.clone())];
        for column in self.watched_columns(check, periodic.time())? {
            let counts_only = self.redaction.touches([&column.root]);
            let periodic = Periodic { ty: Some(column.ty().clone()), counts_only, ..periodic.clone() };
            let kind = Kind::Periods(Box::new(periodic));
            own.push(self.marked(Measurement { kind, columns: vec![column], ..of_rows.clone() }));
        }
        // The one pass of `--since` has only the newest rows, and a period is judged by all the earlier ones.
        let in_one_pass = own.iter().filter(|_| self.request.since.is_none());
        let measurements = in_one_pass.map(|measurement| self.add(measurement.clone())).collect();
        let reads_redacted = own[0].reads_redacted;
        let watched = Watched {
            measurements,
            reads_redacted,
            own: own.into(),
            periodic,
            filter: rule.filter.clone(),
            last,
            found: OnceLock::new(),
        };
        Ok(Need::Anomalies(Arc::new(watched)))
    }

    fn clock(&self, check: &Anomaly) -> Result<Option<(ColumnRef, Every)>> {
        let partitions = self.time_partitions();
        let time = match &check.time {
            Some(name) => ColumnRef::new(&self.columns.index.find(name).context(|| "`time`")?),
            None => match partitions.iter().find(|(column, _)| !self.redaction.touches([&column.root])) {
                Some((column, _)) => column.clone(),
                None if check.every.is_some() => {
                    return Err(Error::new(
                        "`every` needs a `time` column, since the table has no time partition to go by",
                    ));
                }
                None => return self.plan.table.table.require_commits("with no `time` column, it").map(|()| None),
            },
        };
        let is_dated = matches!(time.ty(), Type::Date | Type::Timestamp { .. } | Type::String);
        require(&time, is_dated, "`time` needs a date, a timestamp, or text that spells one")?;
        if time.column().is_element() {
            return Err(Error::new("`time` needs one value for each row, and this column is in a list or a map"));
        }
        if self.redaction.touches([&time.root]) {
            return Err(Error::new("`time` is redacted, and each period would show a value of it"));
        }
        let by_partition = partitions.iter().find(|(column, _)| *column == time).map(|(_, every)| *every);
        let every = check.every.or(by_partition).unwrap_or(Every::DAY);
        require(
            &time,
            *time.ty() != Type::Date || every.is_whole_days(),
            "`every` must then be a whole number of days",
        )?;
        Ok(Some((time, every)))
    }

    /// A table that is partitioned by month or by year is still loaded, and so watched, by the day.
    fn time_partitions(&self) -> Vec<(ColumnRef, Every)> {
        let opened = &self.plan.table;
        let metadata = &opened.table.metadata;
        let fields = metadata.specs.get(&metadata.default_spec_id).into_iter().flat_map(|spec| &spec.fields);
        let dated = fields.filter_map(|field| {
            let column = opened.schema.by_id(field.source_id)?;
            let every = match field.transform {
                Transform::Hour => Every::HOUR,
                Transform::Day | Transform::Month | Transform::Year | Transform::Identity => Every::DAY,
                Transform::Bucket(_) | Transform::Truncate(_) | Transform::Void | Transform::Unknown => return None,
            };
            matches!(column.ty(), Type::Date | Type::Timestamp { .. }).then(|| (ColumnRef::new(&column), every))
        });
        dated.collect()
    }

    /// Those that the rule names, with all the fields below them, less the time.
    fn watched_columns(&self, check: &Anomaly, time: Option<&ColumnRef>) -> Result<Vec<ColumnRef>> {
        let named = check.columns.iter().map(|name| Ok(self.columns.index.find(name)?.field().id));
        let named: HashSet<FieldId> = named.collect::<Result<_>>().context(|| "`columns`")?;
        let mut columns = self.plan.table.schema.columns();
        columns.retain(|column| named.is_empty() || column.0.iter().any(|field| named.contains(&field.id)));
        Ok(columns.iter().map(ColumnRef::new).filter(|column| Some(column) != time).collect())
    }
}
