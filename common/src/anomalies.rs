//! What the check `anomaly` found. Serialised, it is the JSON of `icegauge anomalies`.

use chrono::{DateTime, Utc};
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value as Json};

use crate::report::{Status, TableInfo, Work};
use crate::words;

/// The keys of the check `anomaly`, as they were typed.
#[derive(Clone, Debug, Default)]
pub struct Watch {
    pub time: Option<String>,
    pub every: Option<String>,
    pub columns: Vec<String>,
    pub last: Option<String>,
}

#[derive(Clone, Debug, Serialize)]
pub struct AnomalyReport {
    pub table: TableInfo,
    pub status: Status,
    #[serde(flatten)]
    pub found: Anomalies,
    pub warnings: Vec<String>,
    pub work: Work,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Anomalies {
    /// The column by which rows fall into periods. With none, each commit that loaded rows is a period.
    pub time: Option<String>,
    /// The length of a period, such as `1d`, or else `commit`.
    pub every: String,
    /// The periods that were judged, oldest first. There are none while the table has too little history.
    pub judged: Vec<String>,
    /// Oldest period first, and within a period the strongest first.
    pub anomalies: Vec<Anomaly>,
    /// What was not judged, and why. They hold no data values.
    pub notes: Vec<String>,
    /// The first time at which the clock alone could change the verdict.
    pub holds_until: Option<DateTime<Utc>>,
    /// The row count, and the main figures of each column.
    pub series: Vec<Series>,
}

/// One incident: its strongest figure, and the others that moved with it.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Anomaly {
    /// When the period starts, as `2013-03-08` or `2013-03-08T14:00:00Z`, or the time of its commit.
    pub period: String,
    /// For a table that has stopped getting rows: the first period of that, if it is an earlier one.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub since: Option<String>,
    #[serde(flatten)]
    pub finding: Finding,
    /// The values of one or two columns, under which most of it lies.
    pub segment: Option<Map<String, Json>>,
    /// The commit that brought most of the period's rows, or that changed the schema.
    pub snapshot_id: Option<String>,
    /// How many rows the period has.
    pub rows: Option<u64>,
    /// The strongest of the other figures.
    pub evidence: Vec<Finding>,
    /// How many other figures there are in all.
    pub evidence_count: usize,
    /// The figure up to this period, and a little beyond.
    pub series: Vec<Point>,
}

/// A figure that lies outside its band.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Finding {
    /// None for the table as a whole.
    pub column: Option<String>,
    pub metric: Metric,
    /// The category or the shape whose share this is, or an example of those that are new or gone.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub value: Option<String>,
    pub observed: f64,
    pub expected: Band,
    /// It may quote data values.
    pub summary: String,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Band {
    pub low: f64,
    pub high: f64,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Series {
    pub column: Option<String>,
    pub metric: Metric,
    pub points: Vec<Point>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Point {
    pub period: String,
    pub observed: f64,
    /// None while there was too little history.
    pub expected: Option<Band>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Metric {
    #[default]
    Rows,
    /// The seconds since the last commit that loaded rows.
    Lateness,
    /// How many columns were added, dropped, renamed or given another type.
    Schema,
    NullShare,
    BlankShare,
    /// NaN and the infinities.
    NanShare,
    ZeroShare,
    NegativeShare,
    Mean,
    /// The geometric mean of the absolute values that are not zero.
    Magnitude,
    Stddev,
    Min,
    Max,
    /// Of a date or a timestamp, in days after the start of the period.
    MeanOffset,
    MinOffset,
    MaxOffset,
    MeanLength,
    MinLength,
    MaxLength,
    Distinct,
    DuplicateShare,
    CategoryShare,
    NewCategoryShare,
    VanishedCategories,
    NewShapeShare,
    ShapeShare,
    UpperCaseShare,
    LowerCaseShare,
    DigitShare,
    PaddedShare,
    NonAsciiShare,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Unit {
    Count,
    /// From 0 to 1.
    Share,
    Length,
    Seconds,
    /// A data value.
    Value,
    /// A data value, as days after the start of its period.
    Days,
}

impl Metric {
    /// Its unit, and what a sentence calls it before a column's name.
    fn parts(self) -> (Unit, &'static str) {
        match self {
            Self::Rows => (Unit::Count, "Rows"),
            Self::Lateness => (Unit::Seconds, "The time since the last load"),
            Self::Schema => (Unit::Count, "Changes to the schema"),
            Self::NullShare => (Unit::Share, "Nulls in"),
            Self::BlankShare => (Unit::Share, "Blanks in"),
            Self::NanShare => (Unit::Share, "NaNs and infinities in"),
            Self::ZeroShare => (Unit::Share, "Zeros in"),
            Self::NegativeShare => (Unit::Share, "Negative values in"),
            Self::Mean => (Unit::Value, "The mean of"),
            Self::Magnitude => (Unit::Value, "The typical size of"),
            Self::Stddev => (Unit::Value, "The standard deviation of"),
            Self::Min => (Unit::Value, "The minimum of"),
            Self::Max => (Unit::Value, "The maximum of"),
            Self::MeanOffset => (Unit::Days, "The mean offset from the period of"),
            Self::MinOffset => (Unit::Days, "The earliest offset from the period of"),
            Self::MaxOffset => (Unit::Days, "The latest offset from the period of"),
            Self::MeanLength => (Unit::Length, "The mean length of"),
            Self::MinLength => (Unit::Length, "The least length of"),
            Self::MaxLength => (Unit::Length, "The greatest length of"),
            Self::Distinct => (Unit::Count, "Distinct values in"),
            Self::DuplicateShare => (Unit::Share, "Repeated values in"),
            Self::CategoryShare => (Unit::Share, "The share of a value in"),
            Self::NewCategoryShare => (Unit::Share, "New values in"),
            Self::VanishedCategories => (Unit::Count, "Usual values missing from"),
            Self::NewShapeShare => (Unit::Share, "Values of a new shape in"),
            Self::ShapeShare => (Unit::Share, "The share of a shape in"),
            Self::UpperCaseShare => (Unit::Share, "Values with upper case in"),
            Self::LowerCaseShare => (Unit::Share, "Values with lower case in"),
            Self::DigitShare => (Unit::Share, "Values with digits in"),
            Self::PaddedShare => (Unit::Share, "Values padded with spaces in"),
            Self::NonAsciiShare => (Unit::Share, "Values beyond ASCII in"),
        }
    }

    pub fn unit(self) -> Unit {
        self.parts().0
    }

    /// Whether its figures come from the data's values, and are no counts, shares or times of commits.
    pub fn shows_values(self) -> bool {
        matches!(self.unit(), Unit::Value | Unit::Days)
    }

    /// `Nulls in dep_time`
    pub fn title(self, column: Option<&str>) -> String {
        let words = self.parts().1;
        column.map_or_else(|| words.to_owned(), |column| format!("{words} {column}"))
    }

    /// `18%`, `1,204`, `3 h 20 min`
    pub fn spell(self, figure: f64) -> String {
        self.spell_to(figure, 3)
    }

    fn spell_to(self, figure: f64, digits: usize) -> String {
        let rounded = |figure: f64| match figure.abs() {
            size if (10f64.powi(digits as i32)..1e15).contains(&size) => {
                format!("{}{}", if figure < 0.0 { "-" } else { "" }, words::count(size.round() as u64))
            }
            _ => words::number(format!("{figure:.*e}", digits - 1).parse().unwrap_or(figure)),
        };
        match self.unit() {
            Unit::Count => words::count(figure.round() as u64),
            Unit::Share if figure < 1.0 && rounded(100.0 * figure) == "100" => ">99.9%".into(),
            Unit::Share => format!("{}%", rounded(100.0 * figure)),
            Unit::Length | Unit::Value => rounded(figure),
            Unit::Days => format!("{} days", rounded(figure)),
            Unit::Seconds if figure >= 172_800.0 => format!("{} days", rounded(figure / 86_400.0)),
            Unit::Seconds => words::seconds(figure),
        }
    }
}

impl Finding {
    /// `Nulls in dep_time`, `The share of EWR in origin`
    pub fn subject(&self) -> String {
        match (self.metric, self.quoted(), &self.column) {
            (Metric::CategoryShare, Some(value), Some(column)) => format!("The share of {value} in {column}"),
            (Metric::ShapeShare, Some(shape), Some(column)) => format!("The share of the shape {shape} in {column}"),
            _ => self.metric.title(self.column.as_deref()),
        }
    }

    fn quoted(&self) -> Option<String> {
        self.value.as_ref().map(|value| words::value(&value.as_str().into()))
    }

    /// `Nulls in dep_time were 18%; 0% to 9% is usual.`
    pub fn sentence(&self) -> String {
        let example = self.quoted().filter(|_| !matches!(self.metric, Metric::CategoryShare | Metric::ShapeShare));
        let subject = self.subject() + &example.map(|example| format!(", such as {example},")).unwrap_or_default();
        // With enough digits to tell the figure from the ends of its band.
        let spelled = |digits| {
            [self.observed, self.expected.low, self.expected.high].map(|figure| self.metric.spell_to(figure, digits))
        };
        let is_clear = |[observed, low, high]: &[String; 3]| observed != low && observed != high;
        let [observed, low, high] = (3..=6).map(spelled).find(is_clear).unwrap_or_else(|| spelled(6));
        let verb = if subject.starts_with("The ") { "was" } else { "were" };
        let usual = if low == high { low } else { format!("{low} to {high}") };
        format!("{subject} {verb} {observed}; {usual} is usual.")
    }

    /// Its sentence, for outputs that hold no data value.
    pub fn without_values(&self) -> String {
        let side = if self.observed > self.expected.high { "higher" } else { "lower" };
        match self.metric {
            Metric::Schema | Metric::Lateness => self.summary.clone(),
            metric if metric.shows_values() => {
                format!("{} was {side} than usual.", metric.title(self.column.as_deref()))
            }
            _ => Self { value: None, ..self.clone() }.sentence(),
        }
    }
}

impl Anomalies {
    /// Takes out the values of the columns that are hidden. Their counts of nulls and blanks stay.
    pub fn redact(&mut self, is_hidden: impl Fn(&str) -> bool) {
        let is_secret = |column: &Option<String>, metric: Metric| {
            let is_count = matches!(metric, Metric::NullShare | Metric::BlankShare | Metric::NanShare);
            !is_count && column.as_deref().is_some_and(&is_hidden)
        };
        self.series.retain(|series| !is_secret(&series.column, series.metric));
        self.anomalies.retain(|anomaly| !is_secret(&anomaly.finding.column, anomaly.finding.metric));
        for anomaly in &mut self.anomalies {
            anomaly.evidence.retain(|finding| !is_secret(&finding.column, finding.metric));
            let names = |key: &String| is_hidden(key) || key.split(['(', ')']).any(&is_hidden);
            if anomaly.segment.take_if(|segment| segment.keys().any(names)).is_some() {
                anomaly.finding.summary = anomaly.finding.sentence();
            }
        }
        if self.time.as_deref().is_some_and(&is_hidden) {
            *self = Self { time: self.time.take(), every: std::mem::take(&mut self.every), ..Self::default() };
        }
    }
}

impl Anomaly {
    /// Adds it to the sentence too.
    pub fn set_segment(&mut self, segment: Map<String, Json>) {
        let conditions: Vec<String> = (segment.iter())
            .map(|(name, value)| match value {
                Json::Null => format!("{name} is null"),
                value => format!("{name} = {}", words::value(value)),
            })
            .collect();
        self.finding.summary += &format!(" Mostly where {}.", conditions.join(" and "));
        self.segment = Some(segment);
    }

    /// Its sentence, for outputs that hold no data value.
    pub fn without_values(&self) -> String {
        self.finding.without_values()
    }
}

impl Point {
    pub fn is_outside(&self) -> bool {
        self.expected.is_some_and(|band| self.observed < band.low || self.observed > band.high)
    }
}
