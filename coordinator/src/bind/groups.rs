//! What must be read for a check that judges groups.

use std::sync::Arc;

use icegauge_checks::checks::reconcile::{Reconcile, Side};
use icegauge_checks::{Metric, Per, Rule};
use icegauge_common::column_ref::ColumnRef;
use icegauge_common::schema::{Field, Type};
use icegauge_common::{Context, Result};
use icegauge_measure::groups::{Aggregate, GroupTest, Grouping, Quantity, Shown, Statistic};
use icegauge_measure::measurement::{Kind, Measurement, RowRule, Test};

use super::columns::Columns;
use super::other::{common_types, named_as};
use super::rows::{group_columns, refuse};
use super::{Binder, Need};
use crate::groups::GroupCheck;
use crate::question::Question;

impl Binder<'_> {
    pub(super) fn group_need(&mut self, rule: &Rule, test: GroupTest, columns: Vec<ColumnRef>) -> Result<Need> {
        refuse(&[("nulls", rule.nulls_fail)])?;
        let by = self.group_by(rule)?;
        let shows_values = match &test {
            GroupTest::Within(statistic, _) => statistic.quantity == Quantity::Finite,
            GroupTest::Equal(..) | GroupTest::Continuous(..) => true,
        };
        let grouping = Grouping {
            test,
            by: by.iter().map(|column| shown(column, column.ty(), self.redaction.touches(column.roots()))).collect(),
            partitions: (rule.per == Some(Per::Partition)).then(Default::default),
            figures_are_redacted: shows_values && self.redaction.touches(columns.iter().flat_map(ColumnRef::roots)),
            failed_rows: None,
        };
        let measurement = self.marked(grouped(self.measurement(rule, columns)?, by));
        // The name of a partition may be a redacted value, and is hidden where it is made.
        Ok(need(GroupCheck { grouping, reads_redacted: measurement.reads_redacted, measurement, sides: None }))
    }

    pub(super) async fn reconcile_need(
        &mut self,
        rule: &Rule,
        check: &Reconcile,
        columns: Vec<ColumnRef>,
    ) -> Result<Need> {
        refuse(&[("per", rule.per.is_some()), ("nulls", rule.nulls_fail)])?;
        let by = group_columns(self.columns, &check.ours.by).context(|| "`by`")?;
        let plan = self.other_plan(rule, &check.table, Some(&named_as(&check.theirs.by, &by))).await?;
        let (name, schema) = (&plan.table.name, &plan.table.schema);
        let (theirs, redaction) = (Columns::new(schema, self.columns.now), self.redaction.in_other(schema));
        let their_by = group_columns(&theirs, &check.theirs.by).context(|| format!("in {name}"))?;
        let their_columns = theirs.find(check.theirs.column.as_slice()).context(|| format!("in {name}"))?;

        let is_secret = |ours: &[ColumnRef], theirs: &[ColumnRef]| {
            self.redaction.touches(ours.iter().flat_map(ColumnRef::roots))
                || redaction.touches(theirs.iter().flat_map(ColumnRef::roots))
        };
        let types = common_types(&by, &their_by, name)?;
        let key = |(index, ty)| shown(&by[index], ty, is_secret(&by[index..=index], &their_by[index..=index]));
        let statistics = (
            statistic(&check.ours, &columns)?,
            statistic(&check.theirs, &their_columns).context(|| format!("in {name}"))?,
        );
        let has_sum = [&statistics.0, &statistics.1].iter().any(|statistic| statistic.aggregate == Aggregate::Sum);
        let grouping = Grouping {
            by: types.iter().enumerate().map(key).collect(),
            test: GroupTest::Equal(statistics.0, statistics.1, check.leeway.clone()),
            partitions: None,
            figures_are_redacted: has_sum && is_secret(&columns, &their_columns),
            failed_rows: None,
        };
        let ours = grouped(self.measurement(rule, columns)?, by);
        let theirs = grouped(
            Measurement { columns: their_columns, filter: None, missing: Vec::new(), ..ours.clone() },
            their_by,
        );
        let reads_redacted = self.redaction.touches(ours.roots()) || redaction.touches(theirs.roots());
        let sides = Some((self.plan.clone(), plan.clone(), Measurement { reads_redacted, ..theirs }));
        Ok(need(GroupCheck { grouping, measurement: Measurement { reads_redacted, ..ours }, sides, reads_redacted }))
    }
}

fn need(check: GroupCheck) -> Need {
    Need::Question(Arc::new(Question::Groups(Box::new(check))))
}

fn grouped(measurement: Measurement, group_by: Vec<ColumnRef>) -> Measurement {
    Measurement { kind: Kind::Rule(Box::new(RowRule { group_by, ..RowRule::new(Test::Anything) })), ..measurement }
}

fn shown(column: &ColumnRef, ty: &Type, is_redacted: bool) -> Shown {
    Shown { field: Field::optional(0, column.column().name(), ty.clone()), is_redacted }
}

/// A sum takes in NaN and infinity, or a table that has them would pass for one that has not.
fn statistic(side: &Side, columns: &[ColumnRef]) -> Result<Statistic> {
    let statistic = side.metric.statistic(columns.first().map(ColumnRef::ty))?;
    Ok(if side.metric == Metric::Sum { Statistic { quantity: Quantity::Value, ..statistic } } else { statistic })
}
