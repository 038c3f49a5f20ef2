//! What must be measured for a check on rows.

use icegauge_checks::checks::{RowCheck, RowTest, require};
use icegauge_checks::{Per, Rule};
use icegauge_common::column_ref::ColumnRef;
use icegauge_common::schema::ColumnName;
use icegauge_common::{Context, Error, Result};
use icegauge_measure::measurement::{Kind, RowRule, Test};

use super::columns::Columns;
use super::{Binder, Need};

impl Binder<'_> {
    pub(super) async fn row_need(&mut self, rule: &Rule, check: &dyn RowCheck) -> Result<Need> {
        let mut columns = self.columns.find(check.columns())?;
        let asked = check.test(&columns)?;
        let nulls_fail = rule.nulls_fail || matches!(asked, RowTest::Present(_));
        let mut unheld = None;
        let test = match asked {
            RowTest::Value(test) | RowTest::Present(test) => test,
            RowTest::Condition(text) => {
                let sql = self.columns.condition(text)?;
                columns = sql.columns.iter().cloned().map(ColumnRef::top_level).collect();
                Test::Holds(sql)
            }
            RowTest::SameRows(check) => return self.same_rows_need(rule, check).await,
            RowTest::Meeting(test) => test,
            RowTest::Groups(test) => return self.group_need(rule, test, columns),
            RowTest::Reconcile(check) => return self.reconcile_need(rule, check, columns).await,
            RowTest::Query { sql, tables } => {
                refuse(&[
                    ("per", rule.per.is_some()),
                    ("nulls", rule.nulls_fail),
                    ("missing_values", !rule.missing_values.is_empty()),
                ])?;
                return self.failures_query(rule, sql, tables).await;
            }
            RowTest::Lookup { table, key } => {
                let other = self.other(rule, table, key, &columns).await?;
                if other.fits_in(self.coordinator.scheduler.capacity().least_memory, self.references.values()) {
                    Test::Known(self.references.entry(other.id).or_insert(other).id)
                } else {
                    unheld = Some(other);
                    Test::NotListed
                }
            }
        };
        let rows_must_meet = matches!(test, Test::NotListed | Test::Disjoint { .. });
        let is_shown = |column: &&ColumnRef| {
            (column.ty().is_ordered() || matches!(test, Test::Holds(_))) && !self.redaction.touches(column.roots())
        };
        let row_rule = RowRule {
            nulls_fail,
            by_partition: self.request.by_partition || rule.per == Some(Per::Partition),
            shown: columns.iter().filter(is_shown).cloned().collect(),
            group_by: self.group_by(rule)?,
            test,
        };
        let mut measurement = self.measurement(rule, columns)?;
        measurement.kind = Kind::Rule(Box::new(row_rule));
        if !rows_must_meet {
            return Ok(Need::Measurement(self.add(measurement)));
        }
        Ok(Need::Keys(Box::new(self.marked(measurement)), unheld))
    }

    pub(super) fn group_by(&self, rule: &Rule) -> Result<Vec<ColumnRef>> {
        let Some(Per::Columns(names)) = &rule.per else { return Ok(Vec::new()) };
        group_columns(self.columns, names).context(|| "`per`")
    }
}

pub(super) fn group_columns(columns: &Columns, names: &[ColumnName]) -> Result<Vec<ColumnRef>> {
    let columns = columns.find(names)?;
    for column in &columns {
        let is_plain = column.ty().is_ordered() && !column.column().is_element();
        require(column, is_plain, "a group needs one plain value for each row")?;
    }
    Ok(columns)
}

/// Each key comes with whether the rule has it.
pub(super) fn refuse(keys: &[(&str, bool)]) -> Result<()> {
    let given = keys.iter().find(|(_, is_given)| *is_given);
    given.map_or(Ok(()), |(key, _)| Err(Error::new(format!("`{key}` does not apply to this rule"))))
}
