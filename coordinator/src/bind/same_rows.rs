//! The two sides of `same_rows`.

use std::sync::Arc;

use icegauge_checks::Rule;
use icegauge_checks::checks::same_rows::SameRows;
use icegauge_common::{Context, Error, Result, location};
use icegauge_scan::plan::Opened;
use itertools::Itertools;

use super::{Binder, Need, condition};
use crate::compare::{self, Sides, Wishes};
use crate::planning;

impl Binder<'_> {
    pub(super) async fn same_rows_need(&mut self, rule: &Rule, check: &SameRows) -> Result<Need> {
        if rule.per.is_some() || rule.nulls_fail || !rule.missing_values.is_empty() {
            return Err(Error::new("`same_rows` compares whole rows, and takes no `per`, `nulls` or `missing_values`"));
        }
        let other = Arc::new(self.open_compared(rule, check).await?);
        let both = self.request.filter.iter().chain(&rule.filter);
        // A condition may end in a comment.
        let both = Some(both.map(|sql| format!("({sql}\n)")).join(" AND ")).filter(|sql| !sql.is_empty());
        let own = match both.as_ref().filter(|_| rule.filter.is_some()) {
            Some(sql) => {
                let filter = self.columns.condition(sql).context(|| "`where`")?;
                planning::plan(self.plan.table.clone(), Some(filter), self.redaction).await?
            }
            None => self.plan.clone(),
        };
        let is_one_table = Sides::are_one_table([&other, &self.plan.table]);
        let filter = match (&check.table_where, both) {
            (Some(sql), _) => Some(condition(sql, &other.schema, self.columns.now).context(|| "`table_where`")?),
            (None, _) if is_one_table => own.reading.filter.clone(),
            (None, Some(sql)) => {
                let hint = || format!("without `table_where`, the filter applies to {} too", other.name);
                Some(condition(&sql, &other.schema, self.columns.now).context(hint)?)
            }
            (None, None) => None,
        };
        let redaction = if is_one_table { self.redaction.clone() } else { self.redaction.in_other(&other.schema) };
        let wishes = Wishes {
            key: check.key.clone(),
            columns: check.columns.clone(),
            ignore: check.ignore.clone(),
            tolerance: check.tolerance.as_deref(),
            spelled: |key| format!("`{key}`"),
        };
        let plans = [planning::plan(other, filter, &redaction).await?, own];
        let sides = Sides::new(plans, &wishes, self.redaction, self.request.no_cache)?;
        let scanned = rule.filter.as_ref().map(|_| self.plan.clone());
        Ok(Need::SameRows(Arc::new(compare::SameRows::new(sides, scanned))))
    }

    /// A relative path starts at the rule's file.
    async fn open_compared(&self, rule: &Rule, check: &SameRows) -> Result<Opened> {
        let Self { coordinator, request, job, .. } = *self;
        let beside_rules = rule.file.as_deref().map_or(request.base.as_str(), |file| location::split(file).0);
        let (table, base) =
            check.table.as_ref().map_or((&request.table, &*request.base), |table| (table, beside_rules));
        let read_as = Some(&self.plan.table.schema);
        coordinator.open_at(table, base, check.reference.as_deref(), read_as, request, job).await
    }
}
