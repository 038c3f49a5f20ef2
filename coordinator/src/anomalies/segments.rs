//! Where the rows lie that make a share too high. It takes one more pass, over the periods of the newest anomalies.

use std::ops::Bound;

use chrono::{DateTime, SecondsFormat, Utc};
use icegauge_common::anomalies::{Anomalies, Anomaly, Metric};
use icegauge_common::causes::Segment;
use icegauge_common::column_ref::ColumnRef;
use icegauge_common::encoding::fingerprint;
use icegauge_common::schema::Type;
use icegauge_common::value::{Value, parse_instant};
use icegauge_common::{Error, Result};
use icegauge_measure::measurement::{Interval, Kind, Measurement, RowRule, Test};
use icegauge_scan::plan::Plan;

use super::Watch;
use crate::judge::Answer;
use crate::{bind, explain, planning};

/// How many anomalies get a segment.
const MOST_EXPLAINED: usize = 8;
/// A segment is named if it holds this share of the rows in question.
const MOSTLY: f64 = 0.6;

impl Watch<'_> {
    pub(super) async fn add_segments(self, found: &mut Anomalies) -> Result<()> {
        let with_test =
            found.anomalies.iter_mut().rev().filter_map(|anomaly| Some((self.measurement(anomaly)?, anomaly)));
        let (measurements, anomalies): (Vec<_>, Vec<_>) = with_test.take(MOST_EXPLAINED).unzip();
        if measurements.is_empty() {
            return Ok(());
        }
        let periods: Vec<&Anomaly> = anomalies.iter().map(|anomaly| &**anomaly).collect();
        let segments = self.stored_or_found(measurements, &periods).await?;
        for (anomaly, segments) in anomalies.into_iter().zip(segments) {
            let in_question = anomaly.finding.observed * anomaly.rows.unwrap_or(0) as f64;
            if let Some(segment) = segments.into_iter().find(|segment| segment.misses as f64 >= MOSTLY * in_question) {
                anomaly.set_segment(segment.conditions);
            }
        }
        Ok(())
    }

    /// The test that the rows in question miss.
    fn measurement(self, anomaly: &Anomaly) -> Option<Measurement> {
        let finding = Some(&anomaly.finding).filter(|it| it.observed > it.expected.high && it.observed < 1.0)?;
        let is_its = |own: &&Measurement| own.columns.first().map(|it| it.column().name()) == finding.column;
        let own = self.watched.own[1..].iter().find(is_its).filter(|own| !own.counts_elements())?;
        let ty = own.columns[0].ty();
        let value = |text: &str| icegauge_checks::value(text, ty).ok().map(Bound::Included);
        let other_than = |text| Some(Test::Within(Interval { min: value(text)?, max: value(text)?, outside: true }));
        let without = |class: &str| Test::Matches(format!("[^{class}]*"));
        let test = match finding.metric {
            Metric::NullShare => Test::Anything,
            Metric::BlankShare => Test::NotBlank,
            Metric::ZeroShare => other_than("0")?,
            Metric::NegativeShare => Test::Within(Interval { min: value("0")?, max: Bound::Unbounded, outside: false }),
            Metric::NewCategoryShare | Metric::CategoryShare => other_than(finding.value.as_deref()?)?,
            Metric::UpperCaseShare => without("A-Z"),
            Metric::LowerCaseShare => without("a-z"),
            Metric::DigitShare => without("0-9"),
            Metric::NonAsciiShare => without("[:^ascii:]"),
            Metric::PaddedShare => Test::Matches(r"(?s)|\S|\S.*\S".into()),
            _ => return None,
        };
        let rule = RowRule { nulls_fail: finding.metric == Metric::NullShare, ..RowRule::new(test) };
        Some(Measurement { kind: Kind::Rule(Box::new(rule)), ..own.clone() })
    }

    async fn stored_or_found(
        self,
        measurements: Vec<Measurement>,
        anomalies: &[&Anomaly],
    ) -> Result<Vec<Vec<Segment>>> {
        let Some(reuse) = self.reuse.filter(|_| measurements.iter().all(Measurement::is_storable)) else {
            return self.find_segments(measurements, anomalies).await;
        };
        let schema = self.run.redaction.visible(&self.run.plan.table.schema.fields);
        let periods: Vec<&String> = anomalies.iter().map(|anomaly| &anomaly.period).collect();
        let content = self.run.plan.whole().content().await?;
        let question = fingerprint(&("segments", &measurements, &self.watched.periodic, periods, schema, content));
        if let Some(Answer::Value(Value::Text(json), _)) = reuse.answer(question).await
            && let Ok(segments) = serde_json::from_str(&json)
        {
            return Ok(segments);
        }
        let segments = self.find_segments(measurements, anomalies).await?;
        let json = serde_json::to_string(&segments).map_err(Error::caused_by)?;
        reuse.keep_answer(question, &Answer::Value(Value::Text(json), Type::String)).await;
        Ok(segments)
    }

    async fn find_segments(
        self,
        mut measurements: Vec<Measurement>,
        anomalies: &[&Anomaly],
    ) -> Result<Vec<Vec<Segment>>> {
        let Self { coordinator, job, run, .. } = self;
        let Some((time, every)) = &self.watched.periodic.clock else {
            let mut segments = Vec::new();
            for (measurement, anomaly) in measurements.into_iter().zip(anomalies) {
                segments.extend(match self.plan_of_load(anomaly).await {
                    Some(plan) => explain::segments(coordinator, job, run, &plan, vec![measurement]).await?,
                    None => vec![Vec::new()],
                });
            }
            return Ok(segments);
        };
        let condition = |sql: String| bind::condition(&sql, &run.plan.table.schema, run.now);
        let and = |period: &str, filter: Option<&str>| format!("({period}) AND ({}\n)", filter.unwrap_or("TRUE"));
        let spans = anomalies.iter().filter_map(|anomaly| every.span(parse_instant(&anomaly.period)?));
        let periods: Vec<String> = spans.map(|span| within(time, span)).collect();
        for (measurement, period) in measurements.iter_mut().zip(&periods) {
            measurement.filter = Some(condition(and(period, self.watched.filter.as_deref()))?);
        }
        let filter = condition(and(&periods.join(" OR "), run.request.filter.as_deref()))?;
        let plan = planning::plan(run.plan.table.clone(), Some(filter), &run.redaction).await?;
        explain::segments(coordinator, job, run, &plan, measurements).await
    }

    /// The rows of a load, if the manifests that it wrote hold no others.
    async fn plan_of_load(self, anomaly: &Anomaly) -> Option<Plan> {
        let metadata = &self.run.plan.table.table.metadata;
        let load = metadata.snapshot(anomaly.snapshot_id.as_ref()?.parse().ok()?)?;
        let plan = self.run.plan.at(load, load.parent_id.and_then(|id| metadata.snapshot(id))).await.ok()?;
        let is_alone = plan.all_splits().await.ok()?.iter().all(|split| split.file.snapshot_id == Some(load.id));
        is_alone.then_some(plan)
    }
}

/// SQL for the rows of a period.
fn within(time: &ColumnRef, (start, end): (DateTime<Utc>, DateTime<Utc>)) -> String {
    let quoted: Vec<String> =
        time.column().parts().iter().map(|part| format!("\"{}\"", part.replace('"', "\"\""))).collect();
    let column = match time.ty() {
        Type::String => format!("TRY_CAST({} AS TIMESTAMP)", quoted.join(".")),
        _ => quoted.join("."),
    };
    let literal = |instant: DateTime<Utc>| match time.ty() {
        Type::Date => format!("DATE '{}'", instant.date_naive()),
        Type::Timestamp { zoned: true, .. } => {
            format!("TIMESTAMPTZ '{}'", instant.to_rfc3339_opts(SecondsFormat::Secs, false))
        }
        _ => format!("TIMESTAMP '{}'", instant.naive_utc()),
    };
    format!("{column} >= {} AND {column} < {}", literal(start), literal(end))
}
