//! A scan in progress: what it must measure, and what has been merged so far.

use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::sync::Arc;

use chrono::{DateTime, Utc};
use icegauge_common::encoding::fingerprint;
use icegauge_common::report::{Figures, Work};
use icegauge_common::request::Request;
use icegauge_measure::keys::Misses;
use icegauge_measure::partial::{Partial, State};
use icegauge_profile::Exactness;
use icegauge_scan::facts::Facts;
use icegauge_scan::plan::Plan;
use icegauge_scan::split::Split;
use parking_lot::Mutex;

use crate::bind::{Bound, Redaction};
use crate::scheduler::Done;

/// A smaller profile is sorted sooner than a thread starts.
const SORTED_APART_BYTES: u64 = 128 << 10;

pub(crate) struct Run {
    pub request: Request,
    /// The one time by which every rule is judged.
    pub now: DateTime<Utc>,
    pub plan: Plan,
    pub redaction: Redaction,
    pub bound: Bound,
    pub totals: Mutex<Totals>,
}

#[derive(Default)]
pub(crate) struct Totals {
    pub partial: Partial,
    work: Work,
    workers: BTreeSet<String>,
    /// By the hash of a data file's path.
    files: HashMap<u128, Reason>,
    files_by_reason: BTreeMap<Reason, u64>,
    /// Why some work could not be stored.
    pub unkept: Option<String>,
    /// The profiles that are left out of the one pass, and the figures of those that have been made since.
    pub deferred: Indices,
    pub figures: HashMap<usize, Figures>,
    /// The rows that failed each key check that was made, by the rule's index.
    pub misses: HashMap<usize, Arc<Misses>>,
    /// What a key check found when it read all of the scan's rows.
    pub counted_by_keys: Option<Facts>,
}

/// The indices of some measurements, among which [`FACTS`] stands for what any read finds.
pub(crate) type Indices = BTreeSet<usize>;
pub(crate) const FACTS: usize = usize::MAX;

/// A partial that has only some of the indices.
pub(crate) struct SparsePartial {
    pub facts: Option<Facts>,
    pub states: Vec<(usize, State)>,
}

/// Why a file was read. Of several reasons, the first counts.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Reason {
    NoState,
    NoCache,
    Rewritten,
    New,
    Changed,
    Deletes,
    Neighbour,
    Damaged,
    NewMeasurement,
    FailedRows,
    Explain,
    Examples,
    NeverStored,
    TooCoarse,
    TooWide,
    WholeTable,
    /// It was not read.
    Reused,
}

impl Reason {
    fn words(self) -> Option<&'static str> {
        Some(match self {
            Self::NoState | Self::Reused => return None,
            Self::NoCache => "for --no-cache",
            Self::Rewritten => "to tell new rows from earlier ones",
            Self::New => "new",
            Self::Changed => "changed in the store",
            Self::Deletes => "with changed deletes",
            Self::Neighbour => "stored with another file",
            Self::Damaged => "with damaged state",
            Self::NewMeasurement => "for a new measurement",
            Self::FailedRows => "for --failed-rows",
            Self::Explain => "for --explain",
            Self::Examples => "for examples",
            Self::NeverStored => "for what is never stored",
            Self::TooCoarse => "for a finer sample",
            Self::TooWide => "for columns that did not fit in memory together",
            Self::WholeTable => "for a key check or query",
        })
    }
}

impl SparsePartial {
    pub(crate) fn merge_into(self, sum: &mut Partial) {
        sum.facts.merge(self.facts.unwrap_or_default());
        self.states.into_iter().for_each(|(index, state)| sum.states[index].merge(state));
    }
}

impl Run {
    pub(crate) fn new(request: Request, now: DateTime<Utc>, plan: Plan, redaction: Redaction, bound: Bound) -> Self {
        let totals = Totals { partial: Partial::empty(&bound.measurements), ..Totals::default() };
        Self { request, now, plan, redaction, bound, totals: Mutex::new(totals) }
    }

    pub(crate) fn indices(&self) -> Indices {
        let deferred = &self.totals.lock().deferred;
        (0..self.bound.measurements.len()).filter(|index| !deferred.contains(index)).chain([FACTS]).collect()
    }

    /// Empties the profiles whose samples lack values that they should have, and says which those are.
    pub(crate) fn forget_coarse_profiles(&self, exactness: Exactness) -> Indices {
        let mut coarse = Indices::new();
        for (index, state) in self.totals.lock().partial.states.iter_mut().enumerate() {
            if matches!(state, State::Profile(profile) if profile.is_too_coarse(exactness)) {
                *state = State::empty(&self.bound.measurements[index]);
                coarse.insert(index);
            }
        }
        coarse
    }
}

impl Totals {
    pub(crate) fn note(&mut self, splits: &[Split], reason: Reason) {
        for split in splits {
            let file = fingerprint(&split.file.path);
            match self.files.get(&file) {
                Some(known) if *known <= reason => continue,
                Some(known) => *self.files_by_reason.entry(*known).or_default() -= 1,
                None => {}
            }
            self.files.insert(file, reason);
            *self.files_by_reason.entry(reason).or_default() += 1;
        }
    }

    pub(crate) fn work(&self) -> Work {
        let files_reused = self.files_by_reason.get(&Reason::Reused).copied().unwrap_or(0);
        let reasons = self.files_by_reason.iter().filter(|(_, files)| **files > 0);
        Work {
            files_read: self.files.len() as u64 - files_reused,
            files_reused,
            workers: self.workers.len() as u64,
            read_because: reasons.filter_map(|(reason, files)| Some((reason.words()?.to_owned(), *files))).collect(),
            ..self.work.clone()
        }
    }

    pub(crate) fn count(&mut self, done: &Done) {
        self.work.tasks += 1;
        self.work.retries += done.retries;
        self.work.bytes_read += done.outcome.bytes_read;
        self.workers.insert(done.worker.clone());
    }

    /// Counts the tasks of a run that was made on this one's behalf.
    pub(crate) fn count_work_of(&mut self, other: &Self) {
        self.work.tasks += other.work.tasks;
        self.work.retries += other.work.retries;
        self.work.bytes_read += other.work.bytes_read;
        self.workers.extend(other.workers.iter().cloned());
    }

    /// Thins and sorts the samples, on up to `threads` threads.
    pub(crate) fn finish_profiles(&mut self, exactness: Exactness, threads: usize) {
        let large = self.partial.profiles().filter(|profile| profile.bytes() > SORTED_APART_BYTES).count();
        let waiting = Mutex::new(self.partial.profiles());
        let next = || waiting.lock().next();
        let finish = || {
            while let Some(profile) = next() {
                profile.thin(exactness);
                profile.sort();
            }
        };
        std::thread::scope(|scope| {
            (1..threads.min(large)).for_each(|_| drop(scope.spawn(finish)));
            finish();
        });
    }

    /// For each measurement, how many values its profile has.
    pub(crate) fn seen(&self) -> Vec<u64> {
        self.partial
            .states
            .iter()
            .map(|state| if let State::Profile(profile) = state { profile.seen() } else { 0 })
            .collect()
    }
}
