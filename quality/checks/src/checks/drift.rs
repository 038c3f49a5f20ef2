//! `drift`: a figure stays near those that earlier runs accepted.

use chrono::DateTime;
use icegauge_anomaly::{RunFigure, band_of_last};
use icegauge_common::column_ref::ColumnRef;
use icegauge_common::report::Dimension;
use icegauge_common::schema::ColumnName;
use icegauge_common::words::Digits;
use icegauge_common::yaml::Node;
use icegauge_common::{Context, Error, Result};

use super::{Check, Demand, Kind, Subject, TableCheck, TableNeed};
use crate::keys::{Key, Shape};
use crate::{Evidence, Metric, Past, Verdict, keys, scalar};

/// How many accepted runs the outlier test needs.
const LEAST: usize = 5;
/// How far from the last accepted figure one may lie, while those runs have seen too few snapshots to tell how it moves.
const YOUNG_SHARE: f64 = 0.1;

#[derive(Debug)]
pub struct Drift {
    pub metric: Metric,
    pub column: Option<ColumnName>,
    pub max_change: Option<Change>,
}

#[derive(Clone, Copy, Debug)]
pub enum Change {
    Percent(f64),
    Amount(f64),
}

pub static KIND: Kind = Kind {
    name: "drift",
    subject: Subject::Table,
    dimension: Dimension::Consistency,
    keys: &[keys::METRIC, keys::OPTIONAL_COLUMN, Key::optional("max_change", Shape::Amount)],
    read,
    manual: r"
A `metric` stays near that of earlier runs, so it needs `--state`. `max_change` is a share (`10%`) or an amount.
Without it, the figure must be usual for its trend and season, as [an anomaly](anomalies.md#what-is-usual) is judged.
[Monitoring](monitoring.md#drift) says which runs count, and how to
accept a change.

```yaml
rules:
  - {check: drift, metric: rows, max_change: 25%}
  - {check: drift, metric: mean, column: total}
```
",
};

fn read(rule: &Node) -> Result<Check> {
    let (metric, column) = keys::its_metric(rule)?;
    let max_change = rule.optional("max_change", |node| {
        let typed = scalar::bound(node)?;
        let percent = typed.trim().strip_suffix('%');
        let amount = percent.unwrap_or(&typed).trim().parse::<f64>().ok();
        let amount = amount.filter(|amount| amount.is_finite() && *amount >= 0.0);
        let amount = amount.context(|| format!("`{typed}` is not a share such as 10%, or an amount from 0 up"))?;
        Ok(if percent.is_some() { Change::Percent(amount) } else { Change::Amount(amount) })
    })?;
    Ok(Check::table(Drift { metric, column, max_change }))
}

impl Demand for Drift {
    fn kind(&self) -> &'static Kind {
        &KIND
    }

    fn columns(&self) -> &[ColumnName] {
        self.column.as_slice()
    }

    fn sentence(&self) -> String {
        format!("{} {}", self.metric, self.allowance())
    }

    /// It asks nothing of earlier rows, so a new `max_change` need not see them.
    fn identity(&self) -> String {
        format!("{:?}", Self { max_change: None, column: self.column.clone(), ..*self })
    }
}

impl TableCheck for Drift {
    fn need(&self, column: Option<&ColumnRef>) -> Result<TableNeed<'_>> {
        let ty = self.metric.result_type(column.map(ColumnRef::ty))?;
        if !ty.is_number() {
            return Err(Error::new(format!("`drift` needs a number, and this figure is a {ty}")));
        }
        Ok(TableNeed::Trend(self.metric))
    }

    fn judge(&self, evidence: &Evidence) -> Result<Verdict> {
        let observed = self.metric.observe(evidence)?;
        let figure = observed.value.to_json(&observed.ty);
        let number = crate::metric::number(&figure);
        let verdict =
            Verdict { observed: Some(figure), observed_is_data: self.metric.shows_values(), ..Verdict::default() };
        let Some(past) = evidence.past else {
            let message = "this run judged the whole table, and only loads are compared".to_owned();
            return Ok(Verdict { message: Some(message), ..verdict });
        };
        let needed = if self.max_change.is_some() { 1 } else { LEAST };
        let ranges = self.ranges(past, evidence, number);
        let Some(&(centre, reach)) = ranges.first().filter(|_| past.baseline.runs >= needed) else {
            let message = format!("it has {} of the {needed} earlier passing runs that it needs", past.baseline.runs);
            return Ok(Verdict { message: Some(message), ..verdict });
        };
        let precision = if observed.ty.is_float() { 1e-9 } else { 4.0 * f64::EPSILON };
        let is_near = |number: f64| {
            ranges.iter().any(|(centre, reach)| (number - centre).abs() <= reach + centre.abs().max(*reach) * precision)
        };
        // What is expected goes into outputs that hold no data values.
        let [low, high] = [(centre - reach).max(0.0), centre + reach];
        let digits = Digits::to_tell_apart([], [low, high].into_iter().chain(number));
        let ends = format!(" ({} to {})", digits.number(low), digits.number(high));
        let ends = if verdict.observed_is_data { "" } else { &ends };
        let expected = Some(self.allowance() + ends);
        Ok(match number {
            Some(number) => {
                let message = observed.is_estimate.then(|| "observed is an estimate".into());
                Verdict { is_met: Some(is_near(number)), expected, message, ..verdict }
            }
            None => Verdict { expected, ..verdict }.without_a_figure(evidence),
        })
    }
}

impl Drift {
    fn allowance(&self) -> String {
        match self.max_change {
            Some(Change::Amount(amount)) => format!("within {amount} of the last passing run"),
            Some(Change::Percent(share)) => format!("within {share}% of the last passing run"),
            None => "no outlier among the earlier runs".into(),
        }
    }

    /// The centre and the reach of each range in which a figure passes. A load that only just passed would make all the
    /// usual ones after it fail, so once one has failed, the load before that one serves too.
    fn ranges(&self, past: Past, evidence: &Evidence, figure: Option<f64>) -> Vec<(f64, f64)> {
        let figures = past.baseline.accepted.iter().rev().map(|accepted| accepted.figure);
        let latest = figures.take(1 + usize::from(past.follows_odd_load));
        match self.max_change {
            Some(Change::Amount(amount)) => latest.map(|figure| (figure, amount)).collect(),
            Some(Change::Percent(share)) => latest.map(|figure| (figure, figure.abs() * share / 100.0)).collect(),
            None => {
                let earlier = past.baseline.seen.iter().map(|seen| RunFigure { figure: seen.figure, time: seen.time });
                let time =
                    evidence.snapshot.and_then(|snapshot| DateTime::from_timestamp_millis(snapshot.timestamp_ms));
                let all: Vec<RunFigure> = earlier.chain([RunFigure { figure: figure.unwrap_or(0.0), time }]).collect();
                match band_of_last(&all, LEAST) {
                    Some(band) => vec![(band.low.midpoint(band.high), band.high / 2.0 - band.low / 2.0)],
                    None => latest.map(|figure| (figure, figure.abs() * YOUNG_SHARE)).collect(),
                }
            }
        }
    }
}
