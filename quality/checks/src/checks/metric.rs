//! `metric`: a figure of the table or of a column is within limits.

use std::ops::Bound;

use icegauge_common::Result;
use icegauge_common::column_ref::ColumnRef;
use icegauge_common::report::Dimension;
use icegauge_common::schema::ColumnName;
use icegauge_common::value::Value;
use icegauge_common::yaml::Node;
use icegauge_measure::groups::GroupTest;
use icegauge_measure::measurement::Interval;
use icegauge_measure::task::Figure;

use super::{Check, Demand, Kind, RowCheck, RowTest, Subject, TableCheck, TableNeed};
use crate::{Evidence, Limits, Metric, Verdict, keys, scalar};

/// Over ten times the standard errors of the sketches: of a distinct count, and of a rank in thousandths.
const DISTINCT_MARGIN: f64 = 0.1;
const RANK_MARGIN: u16 = 30;

#[derive(Debug)]
pub struct MetricWithin {
    pub metric: Metric,
    pub column: Option<ColumnName>,
    pub limits: Limits,
}

/// With `per`, it counts the groups whose figure is within the limits.
#[derive(Debug)]
pub struct MetricPerGroup(pub MetricWithin);

pub static KIND: Kind = Kind {
    name: "metric",
    subject: Subject::Table,
    dimension: Dimension::Accuracy,
    keys: &[keys::METRIC, keys::OPTIONAL_COLUMN, keys::MIN, keys::MAX],
    read,
    manual: r"
A figure is within `min` and `max`. An estimate never decides the rule when the true figure could lie on the other side
of a limit. A figure that does not exist, such as the mean of no values, fails; with `--allow-empty`, a scan of no rows
leaves it at `no_data`. `rows` counts under completeness.

| `metric` | Is |
| --- | --- |
| `rows` | The number of rows. It alone takes no `column` |
| `count`, `nulls`, `null_percent` | Values that are not null, nulls, and the nulls' share from 0 to 100 |
| `nans`, `blanks`, `distinct` | NaNs, blank strings, distinct values |
| `min`, `max`, `sum`, `mean`, `stddev` | Over finite values; `stddev` is that of a sample |
| `median`, `p0.1` to `p99.9` | The value at rank ⌈qn⌉ |
| `min_length`, `max_length`, `mean_length` | Of strings, binary, lists or maps |

With `per`, the figure of each group must be within the limits, and is exact. The rule then counts groups: it scores
the share that pass, and takes `threshold` or `max_failed`. A group with no rows does not exist, which `continuous` finds.

```yaml
rules:
  - {check: metric, metric: rows, min: 1_000}
  - {check: metric, metric: mean, column: total, min: 10, per: address.country}
  - {check: metric, metric: p95, column: total, max: 500}
```
",
};

fn read(rule: &Node) -> Result<Check> {
    let (metric, column) = keys::its_metric(rule)?;
    let has_columns_type = matches!(metric, Metric::Min | Metric::Max | Metric::Quantile(_));
    let limits = keys::limits(rule, if has_columns_type { scalar::bound } else { scalar::number })?;
    let check = MetricWithin { metric, column, limits };
    Ok(if rule.get("per").is_some() { Check::rows(MetricPerGroup(check)) } else { Check::table(check) })
}

impl Demand for MetricWithin {
    fn kind(&self) -> &'static Kind {
        &KIND
    }

    fn columns(&self) -> &[ColumnName] {
        self.column.as_slice()
    }

    fn sentence(&self) -> String {
        format!("{} {}", self.metric, self.limits.sentence())
    }

    fn dimension(&self) -> Dimension {
        if self.metric == Metric::Rows { Dimension::Completeness } else { KIND.dimension }
    }
}

impl TableCheck for MetricWithin {
    fn need(&self, column: Option<&ColumnRef>) -> Result<TableNeed<'_>> {
        self.limits.interval(&self.metric.result_type(column.map(ColumnRef::ty))?)?;
        Ok(TableNeed::Metric(self.metric))
    }

    /// The exact figure, if the estimate could be on the wrong side of a limit.
    fn question(&self, evidence: &Evidence) -> Option<Figure> {
        let (profile, ty) = evidence.profile()?;
        let estimate = self.metric.observe(evidence).ok().filter(|observed| observed.is_estimate)?;
        let (low, high, figure) = match (self.metric, &estimate.value) {
            (Metric::Distinct, Value::Int(distinct)) => {
                let scaled = |factor: f64| Value::Int((*distinct as f64 * factor) as i64);
                (scaled(1.0 - DISTINCT_MARGIN), scaled(1.0 + DISTINCT_MARGIN), Figure::Distinct)
            }
            (Metric::Quantile(at), _) => {
                let rank = (u128::from(profile.seen()) * u128::from(at)).div_ceil(1000) as u64;
                let low = profile.quantile(ty, at.saturating_sub(RANK_MARGIN))?;
                (low, profile.quantile(ty, (at + RANK_MARGIN).min(1000))?, Figure::AtRank(rank))
            }
            _ => return None,
        };
        let Interval { min, max, .. } = self.limits.interval(&estimate.ty).ok()?;
        let ends =
            [(min, Bound::Unbounded), (Bound::Unbounded, max)].map(|(min, max)| Interval { min, max, outside: false });
        ends.iter().any(|end| end.contains(&low) != end.contains(&high)).then_some(figure)
    }

    fn judge(&self, evidence: &Evidence) -> Result<Verdict> {
        let observed = evidence.answer.clone().map_or_else(|| self.metric.observe(evidence), Ok)?;
        Ok(Verdict { observed_is_data: self.metric.shows_values(), ..self.limits.judge(&observed, evidence)? })
    }
}

impl Demand for MetricPerGroup {
    fn kind(&self) -> &'static Kind {
        &KIND
    }

    fn columns(&self) -> &[ColumnName] {
        self.0.columns()
    }

    fn sentence(&self) -> String {
        format!("{} in each group", self.0.sentence())
    }

    fn dimension(&self) -> Dimension {
        self.0.dimension()
    }
}

impl RowCheck for MetricPerGroup {
    fn test(&self, columns: &[ColumnRef]) -> Result<RowTest<'_>> {
        let statistic = self.0.metric.statistic(columns.first().map(ColumnRef::ty))?;
        let interval = self.0.limits.interval(&statistic.result)?;
        Ok(RowTest::Groups(GroupTest::Within(statistic, interval)))
    }
}
