//! `anomaly`: the newest complete period is like the earlier ones. `icegauge_anomaly` finds what is not.

use icegauge_anomaly::{Every, MOST_JUDGED};
use icegauge_common::column_ref::ColumnRef;
use icegauge_common::report::Dimension;
use icegauge_common::schema::ColumnName;
use icegauge_common::yaml::Node;
use icegauge_common::{Context, Result};

use super::{Check, Demand, Kind, Subject, TableCheck, TableNeed};
use crate::keys::{Key, Shape};
use crate::{Evidence, Verdict, keys, scalar};

#[derive(Debug, Default)]
pub struct Anomaly {
    /// By default, the column of a time partition.
    pub time: Option<ColumnName>,
    pub every: Option<Every>,
    /// All of them, if it is empty.
    pub columns: Vec<ColumnName>,
    /// How many periods are judged, if not one.
    pub last: Option<usize>,
}

pub static KIND: Kind = Kind {
    name: "anomaly",
    subject: Subject::Table,
    dimension: Dimension::Consistency,
    keys: &[
        Key::optional("time", Shape::Column).help("The column by which rows fall into periods"),
        Key::optional("every", Shape::Text).help("The length of a period, such as 1h, 1d, 1w or 1month"),
        keys::COLUMNS,
        Key::optional("last", Shape::Value).help("How many of the newest periods are judged"),
    ],
    read,
    manual: r"
The newest complete period has no anomaly: its row count and the figures of its `columns` (all, by default) are like
those of earlier periods, the schema has not changed, and the next commit is not late. It needs no state.

Rows fall into periods of `every` by the column `time`, which is by default that of a time partition. With none, each
commit that loads rows is a period. `last` judges several periods. With fewer than seven earlier ones, it is `no_data`.
[Anomalies](anomalies.md) says what is watched, and how.

```yaml
rules:
  - {check: anomaly}
  - {check: anomaly, name: daily totals, time: ordered_at, every: 1d, columns: [total, status], severity: warn}
```
",
};

fn read(rule: &Node) -> Result<Check> {
    Ok(Check::table(Anomaly {
        time: rule.optional("time", keys::column)?,
        every: rule.optional("every", |node| every(node.text()?))?,
        columns: rule.optional("columns", keys::some_columns)?.unwrap_or_default(),
        last: rule.optional("last", |node| last(node.text()?))?,
    }))
}

pub fn every(text: &str) -> Result<Every> {
    Every::new(scalar::duration(text)?)
}

pub fn last(text: &str) -> Result<usize> {
    let count = text.trim().parse().ok().filter(|count| (1..=MOST_JUDGED).contains(count));
    count.context(|| format!("`{text}` is not a number of periods from 1 to {MOST_JUDGED}"))
}

impl Demand for Anomaly {
    fn kind(&self) -> &'static Kind {
        &KIND
    }

    /// Its columns need not belong together, as those of a key must, so it finds them itself.
    fn columns(&self) -> &[ColumnName] {
        &[]
    }

    fn sentence(&self) -> String {
        match self.last {
            Some(last @ 2..) => format!("no anomaly in the last {last} complete periods"),
            _ => "no anomaly in the newest complete period".into(),
        }
    }
}

impl TableCheck for Anomaly {
    fn need(&self, _: Option<&ColumnRef>) -> Result<TableNeed<'_>> {
        Ok(TableNeed::Anomalies(self))
    }

    /// The coordinator gives the verdict, from the states of all the columns.
    fn judge(&self, _: &Evidence) -> Result<Verdict> {
        Ok(Verdict::default())
    }
}
