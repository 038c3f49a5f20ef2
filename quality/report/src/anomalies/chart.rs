//! The geometry of a series with its band, in percent of its box.

use icegauge_common::anomalies::{Metric, Point};
use itertools::Itertools;
use serde::Serialize;

use super::period;

#[derive(Serialize)]
pub(super) struct Chart {
    title: String,
    /// The figures at the bottom and the top.
    pub low: String,
    pub high: String,
    /// The first and the last period.
    pub from: String,
    pub to: String,
    pub points: Vec<Mark>,
    /// How wide each point's piece of the band is.
    step: f64,
}

#[derive(Serialize)]
pub(super) struct Mark {
    x: f64,
    pub y: f64,
    /// Its top and its bottom.
    pub band: Option<(f64, f64)>,
    pub is_outside: bool,
    label: String,
}

impl Chart {
    /// One point is no series.
    pub(super) fn new(title: String, metric: Metric, points: &[Point]) -> Option<Self> {
        let [first, .., last] = points else { return None };
        let (least, most) = points.iter().map(|point| point.observed).minmax().into_option()?;
        // The wide bands of a young series would flatten all else, so the axis goes by the newest one.
        let band = points.iter().rev().find_map(|point| point.expected);
        let (low, high) = band.map_or((least, most), |band| (least.min(band.low), most.max(band.high)));
        let rounded = |percent: f64| (percent.clamp(0.0, 100.0) * 100.0).round() / 100.0;
        let y = |value: f64| {
            if high > low { rounded((high / 2.0 - value / 2.0) / (high / 2.0 - low / 2.0) * 100.0) } else { 50.0 }
        };
        let step = 100.0 / points.len() as f64;
        let mark = |(at, point): (usize, &Point)| {
            let usual =
                point.expected.map(|it| format!("; {} to {} is usual", metric.spell(it.low), metric.spell(it.high)));
            Mark {
                x: rounded(step * (at as f64 + 0.5)),
                y: y(point.observed),
                band: point.expected.map(|band| (y(band.high), y(band.low))),
                is_outside: point.is_outside(),
                label: format!(
                    "{}: {}{}",
                    period(&point.period),
                    metric.spell(point.observed),
                    usual.unwrap_or_default()
                ),
            }
        };
        Some(Self {
            title,
            low: metric.spell(low),
            high: metric.spell(high),
            from: period(&first.period),
            to: period(&last.period),
            points: points.iter().enumerate().map(mark).collect(),
            step: rounded(step),
        })
    }
}
