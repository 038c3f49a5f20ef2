//! The rows whose keys meet.

use std::sync::Arc;

use icegauge_common::Result;
use icegauge_measure::keys::{Collection, Misses};
use icegauge_measure::measurement::Measurement;
use icegauge_scan::plan::Plan;
use icegauge_scan::split::Split;

/// Some rows whose keys take part.
#[derive(Clone)]
pub(crate) struct Input {
    pub plan: Plan,
    pub splits: Vec<Split>,
    pub measurement: Measurement,
    pub is_judged: bool,
    pub suspects: Option<Arc<Misses>>,
}

impl Input {
    pub(crate) async fn new(plan: &Plan, measurement: Measurement, is_judged: bool) -> Result<Self> {
        let splits = plan.all_splits().await?.to_vec();
        Ok(Self { plan: plan.clone(), splits, measurement, is_judged, suspects: None })
    }

    pub(crate) fn rows(&self) -> u64 {
        self.splits.iter().map(Split::rows).fold(0, u64::saturating_add)
    }

    pub(crate) fn with_splits(&self, splits: Vec<Split>) -> Self {
        let suspects = self.suspects.as_ref().map(|suspects| Arc::new(suspects.within(&splits)));
        Self { plan: self.plan.clone(), splits, measurement: self.measurement.clone(), suspects, ..*self }
    }

    /// Its splits in the files that have some of these rows.
    pub(crate) fn splits_with(&self, misses: &Misses) -> Vec<Split> {
        self.splits.iter().filter(|split| misses.has_file(&split.file)).cloned().collect()
    }

    /// Only these of its rows, each of which must have a key.
    pub(super) fn only(&self, rows: &Misses) -> Self {
        Self { suspects: Some(Arc::new(rows.clone())), ..self.with_splits(self.splits_with(rows)) }
    }

    pub(super) async fn collection(self) -> Result<Collection> {
        let Self { plan, splits, measurement, is_judged, suspects } = self;
        Ok(Collection { slice: plan.slice(splits).await?, measurement, is_judged, suspects })
    }
}

pub(super) fn rows_of(inputs: &[Input]) -> u64 {
    inputs.iter().map(Input::rows).fold(0, u64::saturating_add)
}
