//! From the many figures that one fault moves to one finding.

use icegauge_common::anomalies::{Anomaly, Finding, Metric, Point};
use itertools::Itertools;

const MOST_EVIDENCE: usize = 12;
/// Below this strength a figure is barely outside its band, and from the next it is far outside.
pub(crate) const BARELY: f64 = 2.0;
const FAR: f64 = 4.0;

/// A figure that is outside its band in some period.
pub(crate) struct Signal {
    pub finding: Finding,
    pub strength: f64,
    /// Whether it is a share that had always been 0, or always 1.
    pub is_novel: bool,
    pub series: Vec<Point>,
}

/// Its first signal leads it.
struct Incident(Vec<Signal>);

impl Signal {
    /// Whether it shows values that were not there before. No change in the number or the mix of the rows explains it.
    pub(crate) fn is_own_fault(&self) -> bool {
        let is_about_mix = matches!(self.finding.metric, Metric::CategoryShare | Metric::DuplicateShare);
        self.is_novel && !is_about_mix
    }

    /// Of a column's signals, the one that names the fault most plainly leads.
    fn plainness(&self) -> u8 {
        match self.finding.metric {
            Metric::Rows | Metric::NullShare | Metric::BlankShare | Metric::NanShare => 6,
            Metric::ZeroShare | Metric::NegativeShare | Metric::PaddedShare if self.is_novel => 5,
            Metric::UpperCaseShare | Metric::LowerCaseShare | Metric::NonAsciiShare if self.is_novel => 5,
            Metric::NewCategoryShare => 4,
            Metric::ShapeShare => 2,
            _ if self.is_novel => 3,
            Metric::Mean | Metric::MeanOffset | Metric::CategoryShare | Metric::DuplicateShare => 2,
            _ => 1,
        }
    }
}

impl Incident {
    fn lead(&self) -> &Signal {
        &self.0[0]
    }

    fn strength(&self) -> f64 {
        self.0.iter().map(|signal| signal.strength).fold(0.0, f64::max)
    }

    /// Whether a weaker incident in another column is the same one. `has_new_mix` says that the shares of some
    /// column's categories have moved, which may move any mean.
    fn explains(&self, other: &Self, has_new_mix: bool) -> bool {
        let (ours, theirs) = (&self.lead().finding, &other.lead().finding);
        let is_own_fault = other.0.iter().any(Signal::is_own_fault);
        let excess = |finding: &Finding| finding.observed - finding.expected.low.midpoint(finding.expected.high);
        match ours.metric {
            Metric::Rows if theirs.metric == Metric::Mean && other.strength() >= FAR && !has_new_mix => false,
            Metric::Rows => !is_own_fault,
            // Columns that a failed join or a parser leaves empty are so in about the same rows.
            metric if metric == theirs.metric && (is_own_fault || other.lead().plainness() == 6) => {
                (0.5..=2.0).contains(&(excess(ours) / excess(theirs)))
            }
            _ if is_own_fault || other.lead().plainness() == 6 => false,
            Metric::CategoryShare | Metric::VanishedCategories => true,
            // A figure that is barely outside its band, beside one that is far outside, has moved with it.
            metric => metric == theirs.metric || other.strength() < BARELY,
        }
    }
}

/// The signals of one period, each column's together, as anomalies. The strongest comes first.
pub(crate) fn group(signals: Vec<Signal>) -> Vec<Anomaly> {
    let has_new_mix = signals.iter().any(|signal| signal.finding.metric == Metric::CategoryShare);
    let columns = signals.into_iter().chunk_by(|signal| signal.finding.column.clone());
    let by_plainness =
        |a: &Signal, b: &Signal| b.plainness().cmp(&a.plainness()).then(b.strength.total_cmp(&a.strength));
    let columns = columns.into_iter().map(|(_, signals)| Incident(signals.sorted_by(by_plainness).collect()));
    let is_of_column = |incident: &Incident| incident.lead().finding.column.is_some();
    let columns =
        columns.sorted_by(|a, b| is_of_column(a).cmp(&is_of_column(b)).then(b.strength().total_cmp(&a.strength())));
    let mut incidents: Vec<Incident> = Vec::new();
    for column in columns {
        match incidents.iter_mut().find(|incident| incident.explains(&column, has_new_mix)) {
            Some(incident) => incident.0.extend(column.0),
            None => incidents.push(column),
        }
    }
    incidents.sort_by(|a, b| b.strength().total_cmp(&a.strength()));
    incidents.into_iter().map(anomaly).collect()
}

/// The evidence names as many columns as it can.
fn anomaly(Incident(mut signals): Incident) -> Anomaly {
    let Signal { finding, series, .. } = signals.remove(0);
    let evidence_count = signals.len();
    let mut last = finding.column.clone();
    let (first, rest): (Vec<_>, Vec<_>) = (signals.into_iter().map(|signal| signal.finding))
        .partition(|finding| std::mem::replace(&mut last, finding.column.clone()) != finding.column);
    let evidence = first.into_iter().chain(rest).take(MOST_EVIDENCE).collect();
    Anomaly { finding, series, evidence, evidence_count, ..Anomaly::default() }
}
