//! `reconcile`: each group's count or sum equals another table's.

use icegauge_common::column_ref::ColumnRef;
use icegauge_common::report::Dimension;
use icegauge_common::schema::ColumnName;
use icegauge_common::value::DecimalText;
use icegauge_common::yaml::Node;
use icegauge_common::{Context, Error, Result};
use icegauge_measure::groups::Leeway;
use itertools::Itertools;

use super::{Check, Demand, Kind, RowCheck, RowTest, Subject};
use crate::keys::{Key, Shape};
use crate::{Metric, OtherTable, keys, other_table, scalar};

const METRICS: [(&str, Metric); 3] = [("rows", Metric::Rows), ("count", Metric::Count), ("sum", Metric::Sum)];

#[derive(Debug)]
pub struct Reconcile {
    pub table: OtherTable,
    pub ours: Side,
    pub theirs: Side,
    pub leeway: Leeway,
}

#[derive(Debug)]
pub struct Side {
    pub by: Vec<ColumnName>,
    pub metric: Metric,
    pub column: Option<ColumnName>,
}

pub static KIND: Kind = Kind {
    name: "reconcile",
    subject: Subject::Rows,
    dimension: Dimension::Consistency,
    keys: &[
        other_table::TABLE,
        Key::optional("by", Shape::Columns),
        Key::optional("metric", Shape::Words(|| keys::names(&METRICS))),
        keys::OPTIONAL_COLUMN,
        Key::optional("tolerance", Shape::Amount)
            .help("An amount, or a share of the other table's figure such as 0.5%."),
        Key::optional("key", Shape::Columns).help("The other table's names for `by`."),
        Key::optional("table_metric", Shape::Words(|| keys::names(&METRICS))),
        Key::optional("table_column", Shape::Column),
        other_table::TABLE_WHERE,
        other_table::REF,
    ],
    read,
    manual: r"
Each group's count or sum equals that of another table. It counts groups, and one that either side lacks fails. With no
`by`, the whole table is one group. It compares the whole table, even under `--since`.

| Key | Is |
| --- | --- |
| `metric` | `rows`, `count` (of the values of `column`) or `sum`. The default is `sum` with a column, and `rows` without |
| `tolerance` | An amount, or a share of the other table's figure. Without it, sums of floats may differ by a billionth |
| `key`, `table_metric`, `table_column` | The other table's `by`, `metric` and `column`, where they differ |
| `table`, `table_where`, `ref` | As for [`lookup`](#lookup) |

```yaml
rules:
  - {check: reconcile, table: orders, ref: main, by: status, metric: sum, column: total, tolerance: 0.1%}
```
",
};

fn read(rule: &Node) -> Result<Check> {
    let metric = |key: &str| rule.optional(key, |word| word.one_of(&METRICS));
    let (by, column) = (rule.optional("by", keys::some_columns)?.unwrap_or_default(), keys::optional_column(rule)?);
    let key = rule.optional("key", keys::some_columns)?.unwrap_or_else(|| by.clone());
    if key.len() != by.len() {
        return Err(Error::new(format!("`by` has {} and `key` has {}; they go in pairs", by.len(), key.len())));
    }
    let ours = Side::new(by, metric("metric")?, column)?;
    let (their_metric, their_column) = (metric("table_metric")?, rule.optional("table_column", keys::column)?);
    // A count is often held against a column of totals.
    let like_ours = Some(ours.metric).filter(|metric| *metric != Metric::Rows || their_column.is_none());
    let their_column = their_column.or(ours.column.clone().filter(|_| their_metric != Some(Metric::Rows)));
    let theirs = Side::new(key, their_metric.or(like_ours), their_column).context(|| "for the other table")?;
    let leeway = rule.optional("tolerance", leeway)?.unwrap_or(Leeway::Rounding);
    Ok(Check::rows(Reconcile { table: OtherTable::read(rule)?, ours, theirs, leeway }))
}

fn leeway(node: &Node) -> Result<Leeway> {
    let typed = scalar::bound(node)?;
    let share = typed.trim().strip_suffix('%');
    let text = share.unwrap_or(&typed).trim();
    let amount = DecimalText::parse(text).and(text.parse::<f64>().ok()).filter(|amount| *amount >= 0.0);
    let amount = amount.context(|| format!("`{typed}` is no amount or share from 0 up, such as 0.01 or 0.5%"))?;
    Ok(if share.is_some() { Leeway::Percent(amount) } else { Leeway::Amount(text.to_owned()) })
}

impl Side {
    fn new(by: Vec<ColumnName>, metric: Option<Metric>, column: Option<ColumnName>) -> Result<Self> {
        let metric = match (metric, &column) {
            (None | Some(Metric::Rows | Metric::Count), None) => Metric::Rows,
            (Some(Metric::Rows), Some(_)) => {
                return Err(Error::new("`rows` takes no column; `count` counts a column's values"));
            }
            (Some(_), None) => return Err(Error::new("`column` is missing")),
            (metric, Some(_)) => metric.unwrap_or(Metric::Sum),
        };
        Ok(Self { by, metric, column })
    }
}

impl Demand for Reconcile {
    fn kind(&self) -> &'static Kind {
        &KIND
    }

    fn columns(&self) -> &[ColumnName] {
        self.ours.column.as_slice()
    }

    fn sentence(&self) -> String {
        let figure = if self.ours.metric == Metric::Sum { "sum" } else { "count" };
        let groups = if self.ours.by.is_empty() {
            String::new()
        } else {
            format!(", for each {}", self.ours.by.iter().join(" and "))
        };
        let leeway = match &self.leeway {
            Leeway::Rounding => String::new(),
            Leeway::Amount(amount) => format!(", to within {amount}"),
            Leeway::Percent(percent) => format!(", to within {percent}%"),
        };
        format!("the same {figure} as in {}{groups}{leeway}", self.table)
    }

    fn tables(&self) -> Vec<&OtherTable> {
        vec![&self.table]
    }

    fn more_columns(&self) -> Vec<&ColumnName> {
        self.ours.by.iter().chain(&self.theirs.by).chain(&self.theirs.column).collect()
    }
}

impl RowCheck for Reconcile {
    fn test(&self, _: &[ColumnRef]) -> Result<RowTest<'_>> {
        Ok(RowTest::Reconcile(self))
    }
}
