//! `freshness`: the newest rows are young enough. A run has one reference time, and the machine's zone plays no part.

use std::time::Duration;

use chrono::{DateTime, TimeDelta, Utc};
use chrono_tz::Tz;
use icegauge_common::column_ref::ColumnRef;
use icegauge_common::report::Dimension;
use icegauge_common::schema::{ColumnName, Type};
use icegauge_common::value::{Value, ticks_per_day};
use icegauge_common::yaml::Node;
use icegauge_common::{Error, Result};
use icegauge_measure::notation::instant_in;
use icegauge_measure::task::Figure;

use super::{Check, Demand, Kind, Subject, TableCheck, TableNeed};
use crate::keys::{Key, Shape};
use crate::{Evidence, Verdict, keys, scalar};

/// Clocks differ, so a value only this far ahead is not in the future.
const SKEW: TimeDelta = TimeDelta::minutes(5);

#[derive(Debug)]
pub struct Freshness {
    pub column: Option<ColumnName>,
    pub max_age: Duration,
    /// Of a column that has none; UTC by default.
    pub zone: Option<Tz>,
}

pub static KIND: Kind = Kind {
    name: "freshness",
    subject: Subject::Table,
    dimension: Dimension::Timeliness,
    keys: &[Key::required("max_age", Shape::Text), keys::OPTIONAL_COLUMN, Key::optional("zone", Shape::Text)],
    read,
    manual: r"
The newest value of `column` is at most `max_age` old, which is spelled `90min`, `36h`, `2 days` or `P1DT12H`. An
empty table fails.

A column with no zone is read in `zone`, UTC by default, and a date counts from its start. Values over five minutes in
the future are left out, and the report says so.

With no column, it is the last commit that added new rows: a delete or a compaction does not count. Neither does an
overwrite that adds fewer rows than it removes, since a delete that rewrites files looks the same. The report names
such a commit, and a `column` settles it.

```yaml
rules:
  - {check: freshness, max_age: 36h}
  - {check: freshness, column: ordered_at, max_age: 2 days}
```
",
};

fn read(rule: &Node) -> Result<Check> {
    let column = keys::optional_column(rule)?;
    let zone = rule.optional("zone", scalar::zone)?;
    if zone.is_some() && column.is_none() {
        return Err(Error::new("`zone` needs a `column`: the time of a commit has its own"));
    }
    let max_age = rule.required("max_age", |node| scalar::duration(node.text()?))?;
    Ok(Check::table(Freshness { column, max_age, zone }))
}

impl Demand for Freshness {
    fn kind(&self) -> &'static Kind {
        &KIND
    }

    fn columns(&self) -> &[ColumnName] {
        self.column.as_slice()
    }

    fn sentence(&self) -> String {
        format!("at most {} old", humantime::format_duration(self.max_age))
    }
}

impl TableCheck for Freshness {
    fn need(&self, column: Option<&ColumnRef>) -> Result<TableNeed<'_>> {
        let Some(column) = column else { return Ok(TableNeed::Commits) };
        let is_dated = matches!(column.ty(), Type::Date | Type::Timestamp { .. });
        super::require(column, is_dated, "freshness needs a date or a timestamp")?;
        Ok(TableNeed::Profile)
    }

    /// One value in the future would hide that all the others are stale. This asks for the newest that is not.
    fn question(&self, evidence: &Evidence) -> Option<Figure> {
        let (profile, ty) = evidence.profile()?;
        let wall_clock = (evidence.now + SKEW).with_timezone(&self.zone_of(ty)).naive_local().and_utc();
        let limit = Value::Int(match ty {
            Type::Timestamp { nanos: true, .. } => wall_clock.timestamp_nanos_opt()?,
            Type::Timestamp { .. } => wall_clock.timestamp_micros(),
            _ => wall_clock.timestamp().div_euclid(86_400),
        });
        profile.range(ty)?.1.compare(&limit)?.is_gt().then_some(Figure::GreatestUpTo(limit))
    }

    fn judge(&self, evidence: &Evidence) -> Result<Verdict> {
        let (newest, message) = match (evidence.profile(), &evidence.answer) {
            (Some((_, ty)), Some(past)) => {
                (self.instant(&past.value, ty), Some("some values lie in the future, and were left out".into()))
            }
            (Some((profile, ty)), None) => (profile.range(ty).and_then(|(_, max)| self.instant(&max, ty)), None),
            (None, _) if evidence.metadata.format_version == 0 => {
                return Err(Error::new("plain files have no commits to go by; give a `column`"));
            }
            (None, _) => last_load(evidence),
        };
        Ok(Verdict {
            is_met: Some(
                newest.is_some_and(|newest| (evidence.now - newest).to_std().unwrap_or_default() <= self.max_age),
            ),
            observed: Some(newest.map(spelled).into()),
            observed_is_data: self.column.is_some(),
            expected: Some(self.sentence()),
            message,
        })
    }
}

impl Freshness {
    fn zone_of(&self, ty: &Type) -> Tz {
        self.zone.filter(|_| !matches!(ty, Type::Timestamp { zoned: true, .. })).unwrap_or(Tz::UTC)
    }

    /// A date counts from its start.
    fn instant(&self, value: &Value, ty: &Type) -> Option<DateTime<Utc>> {
        let Value::Int(ticks) = value else { return None };
        let wall_clock = match ty {
            Type::Timestamp { nanos: true, .. } => DateTime::from_timestamp_nanos(*ticks),
            Type::Timestamp { .. } => DateTime::from_timestamp_micros(*ticks)?,
            _ => DateTime::from_timestamp_micros(ticks.checked_mul(ticks_per_day(false))?)?,
        };
        instant_in(self.zone_of(ty), wall_clock.naive_utc()).map(|local| local.to_utc())
    }
}

fn spelled(time: DateTime<Utc>) -> String {
    time.to_rfc3339_opts(chrono::SecondsFormat::AutoSi, false)
}

/// The time of the last commit that added new rows, and a remark if a later one may have.
fn last_load(evidence: &Evidence) -> (Option<DateTime<Utc>>, Option<String>) {
    let head = evidence.snapshot.filter(|_| evidence.rows > 0);
    let last = head.map(|head| evidence.metadata.last_load(head)).unwrap_or_default();
    let remark = last.doubtful.map(|commit| {
        format!(
            "the overwrite of {} (snapshot {}) cannot be told from a delete, and was not counted; give a `column` to go \
             by the rows",
            DateTime::from_timestamp_millis(commit.timestamp_ms).map(spelled).unwrap_or_default(),
            commit.id
        )
    });
    (last.timestamp_ms.and_then(DateTime::from_timestamp_millis), remark)
}
