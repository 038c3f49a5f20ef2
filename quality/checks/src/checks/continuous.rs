//! `continuous`: no period or integer is missing.

use std::time::Duration;

use icegauge_common::column_ref::ColumnRef;
use icegauge_common::report::Dimension;
use icegauge_common::schema::ColumnName;
use icegauge_common::schema::Type;
use icegauge_common::yaml::Node;
use icegauge_common::{Context, Result};
use icegauge_measure::groups::{GroupTest, Step};

use super::{Check, Demand, Kind, RowCheck, RowTest, Subject};
use crate::keys::{Key, Shape};
use crate::{keys, scalar};

const DAY: Duration = Duration::from_secs(86_400);
/// As a duration's text is read.
const MONTH_SECONDS: u64 = 2_630_016;
const YEAR_SECONDS: u64 = 31_557_600;
/// The first Monday after the epoch, in days.
const MONDAY: i64 = 4;

#[derive(Debug)]
pub struct Continuous {
    pub column: ColumnName,
    /// As it was typed.
    pub every: Option<String>,
}

pub static KIND: Kind = Kind {
    name: "continuous",
    subject: Subject::Rows,
    dimension: Dimension::Completeness,
    keys: &[
        keys::COLUMN,
        Key::optional("every", Shape::Value).help("The length of a period: 1, 1h, 1d, 1week or 1month."),
    ],
    read,
    manual: r"
No period or integer is missing between the first and the last; with `per`, between each group's own. It counts
periods: those that have a row are `passed`, and the others `failed`. An example, or a failed row, is one gap.

`every` is a whole number for integers, 1 by default, and a duration for dates and timestamps, `1d` by default. Periods
follow the calendar in UTC, and a week starts on Monday. Under `--since`, only the gaps beside a new row count.

```yaml
rules:
  - {check: continuous, column: order_id}
  - {check: continuous, column: ordered_at, every: 1d, per: address.country}
```
",
};

fn read(rule: &Node) -> Result<Check> {
    Ok(Check::rows(Continuous { column: keys::its_column(rule)?, every: rule.optional("every", keys::words)? }))
}

impl Demand for Continuous {
    fn kind(&self) -> &'static Kind {
        &KIND
    }

    fn columns(&self) -> &[ColumnName] {
        std::slice::from_ref(&self.column)
    }

    fn sentence(&self) -> String {
        let step = self.every.as_ref().map(|every| format!(", in steps of {every}")).unwrap_or_default();
        format!("nothing missing between the first and the last{step}")
    }
}

impl RowCheck for Continuous {
    fn test(&self, columns: &[ColumnRef]) -> Result<RowTest<'_>> {
        let (column, ty) = (&columns[0], columns[0].ty());
        let step = match Step::day_of(ty) {
            Some(day) => self.step_in_time(day),
            None => {
                let is_integer = matches!(ty, Type::Int | Type::Long | Type::Decimal { scale: 0, .. });
                super::require(
                    column,
                    is_integer,
                    "this check needs integers, dates or timestamps; cast it in an `expr`",
                )?;
                let length =
                    self.every.as_ref().map_or(Some(1), |every| every.parse().ok()).filter(|length| *length > 0);
                length
                    .map(|length| Step::Fixed { length, origin: 0 })
                    .context(|| "for integers it is a whole number from 1 up")
            }
        };
        Ok(RowTest::Groups(GroupTest::Continuous(step.context(|| "`every`")?, ty.clone())))
    }
}

impl Continuous {
    /// `day` is the length of one in the column's unit.
    fn step_in_time(&self, day: i64) -> Result<Step> {
        let every = self.every.as_deref().map_or(Ok(DAY), scalar::duration)?;
        let whole = |seconds: u64| {
            (every.as_secs() >= seconds && every.as_secs() % seconds == 0).then(|| (every.as_secs() / seconds) as i64)
        };
        let is_days = whole(DAY.as_secs()).is_some();
        if let Some(months) = whole(YEAR_SECONDS)
            .map(|years| 12 * years)
            .or(whole(MONTH_SECONDS))
            .filter(|months| !is_days || months % 48 == 0)
        {
            return Ok(Step::Months { months, day });
        }
        let unit = DAY.as_nanos() / day as u128;
        let length =
            i64::try_from(every.as_nanos() / unit).ok().filter(|length| *length > 0 && every.as_nanos() % unit == 0);
        let length = length.context(|| {
            if day == 1 { "for dates it is some whole days" } else { "the column cannot hold that step" }
        })?;
        Ok(Step::Fixed { length, origin: if length % (7 * day) == 0 { MONDAY * day } else { 0 } })
    }
}
