//! The result of measuring some splits. Partials of disjoint splits merge in any order.

use std::collections::BTreeMap;

use icegauge_anomaly::Periods;
use icegauge_common::report::Counts;
use icegauge_common::value::Value;
use icegauge_profile::Profile;
use icegauge_scan::facts::Facts;
use icegauge_scan::split::PartitionId;
use serde::{Deserialize, Serialize};

use crate::measurement::{Kind, Measurement};

pub const MAX_EXAMPLES: usize = 5;
/// Of the failures that are no rows of the table.
pub const MAX_LISTED: usize = 10;
/// The most groups that a rule's `per` may make.
pub const MAX_GROUPS: usize = 100_000;

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Partial {
    pub facts: Facts,
    /// One for each measurement.
    pub states: Vec<State>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub enum State {
    Profile(Box<Profile>),
    Tally(Tally),
    Periods(Box<Periods>),
    /// The measurement could not be made. The others go on.
    Failed(String),
}

/// A row rule's counts.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Tally {
    pub counts: Counts,
    /// A rule that counts rows leaves out the partitions in which all passed, so its `passed` here means nothing.
    pub partitions: BTreeMap<PartitionId, Counts>,
    /// Keyed by the encoded values of the group's columns, which come with its counts.
    pub groups: BTreeMap<Vec<u8>, (Vec<Value>, Counts)>,
    /// The first rows that missed, by file and position.
    pub examples: BTreeMap<(String, u64), Vec<Value>>,
    /// The first failures that are no rows of the table, each as a JSON object, by the bytes that order them.
    pub listed: BTreeMap<Vec<u8>, String>,
    /// How many keys are shared by several rows.
    pub duplicate_keys: u64,
    /// How many rows would have to go for every key to be unique.
    pub surplus_rows: u64,
}

/// About what one of a tally's groups takes, given the length of its key and its number of columns.
pub fn group_bytes(key_bytes: usize, columns: usize) -> u64 {
    (2 * key_bytes + columns * size_of::<Value>() + 2 * size_of::<(Vec<u8>, (Vec<Value>, Counts))>()) as u64
}

impl Partial {
    pub fn empty(measurements: &[Measurement]) -> Self {
        Self { facts: Facts::default(), states: measurements.iter().map(State::empty).collect() }
    }

    pub fn profiles(&mut self) -> impl Iterator<Item = &mut Profile> {
        self.states
            .iter_mut()
            .filter_map(|state| if let State::Profile(profile) = state { Some(&mut **profile) } else { None })
    }

    pub fn merge(&mut self, other: Self) {
        self.facts.merge(other.facts);
        self.states.iter_mut().zip(other.states).for_each(|(state, other)| state.merge(other));
    }
}

impl State {
    pub fn empty(measurement: &Measurement) -> Self {
        match &measurement.kind {
            Kind::Periods(periodic) => Self::Periods(Box::new(Periods::new(periodic, &measurement.columns))),
            Kind::Profile => Self::Profile(Box::new(Profile::new(measurement.columns[0].ty()))),
            Kind::Rule(_) => Self::Tally(Tally::default()),
        }
    }

    pub fn merge(&mut self, other: Self) {
        match (&mut *self, other) {
            (Self::Profile(profile), Self::Profile(other)) => profile.merge(*other),
            (Self::Tally(tally), Self::Tally(other)) => tally.merge(other),
            (Self::Periods(periods), Self::Periods(other)) => periods.merge(*other),
            (Self::Failed(message), Self::Failed(other)) => *message = other.min(std::mem::take(message)),
            (Self::Failed(_), _) => {}
            (_, Self::Failed(message)) => *self = Self::Failed(message),
            _ => *self = Self::Failed("partial results of different kinds were merged".into()),
        }
        self.enforce_limits();
    }

    /// About how much memory it holds. It takes time for each group.
    pub fn bytes(&self) -> u64 {
        match self {
            Self::Profile(profile) => profile.bytes(),
            Self::Tally(tally) => {
                let groups: u64 =
                    tally.groups.iter().map(|(key, (values, _))| group_bytes(key.len(), values.len())).sum();
                groups + (2 * tally.partitions.len() * size_of::<(PartitionId, Counts)>()) as u64
            }
            Self::Periods(periods) => periods.bytes(),
            Self::Failed(_) => 0,
        }
    }

    pub fn enforce_limits(&mut self) {
        if let Self::Periods(periods) = self
            && let Some(cause) = periods.is_too_large()
        {
            *self = Self::Failed(cause);
        }
        if matches!(self, Self::Tally(tally) if tally.groups.len() > MAX_GROUPS) {
            *self = Self::Failed(format!("`per` makes more than {MAX_GROUPS} groups"));
        }
    }
}

impl Tally {
    pub fn merge(&mut self, other: Self) {
        self.counts.add(&other.counts);
        self.duplicate_keys += other.duplicate_keys;
        self.surplus_rows += other.surplus_rows;
        for (partition, counts) in &other.partitions {
            self.partitions.entry(*partition).or_default().add(counts);
        }
        for (key, (values, counts)) in other.groups {
            self.groups.entry(key).or_insert((values, Counts::default())).1.add(&counts);
        }
        self.examples.extend(other.examples);
        self.listed.extend(other.listed);
        self.trim_examples();
    }

    pub fn trim_examples(&mut self) {
        while self.examples.len() > MAX_EXAMPLES {
            self.examples.pop_last();
        }
        while self.listed.len() > MAX_LISTED {
            self.listed.pop_last();
        }
    }
}
