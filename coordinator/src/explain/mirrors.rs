//! Conditions that only repeat a commit, as the date of a daily load does. The misses of a bad commit all meet such a
//! condition, but so do its good rows, and it would crowd out the condition that tells the two apart.

use std::collections::{BTreeMap, BTreeSet};

use icegauge_measure::explain::Load;

use super::evidence::divergence;

/// How many times greater the odds of a mirror are in the commits that miss than in the table.
const LEAST_ODDS_RATIO: f64 = 1.5;
/// A condition is no mirror if the misses meet it this much more often than their commits' rows do, with this evidence.
const TELLING_RATIO: f64 = 1.1;
const TELLING_EVIDENCE: f64 = 8.0;
/// A mirror is wider than a commit if it has this share of the worst one's misses, and less of its own rows in any one.
const MOST_OF_IT: f64 = 0.8;

/// What is known of the commits that brought one rule's misses.
pub(super) struct Mirrors<'a> {
    pub loads: &'a BTreeMap<i64, Load>,
    /// Their files mix the rows of other commits.
    pub rewrites: &'a BTreeSet<i64>,
    /// Each commit, with its misses.
    pub guilty: Vec<(i64, u64)>,
    /// Of the table, and of the rule.
    pub rows: u64,
    pub misses: u64,
}

#[derive(Clone, Copy, PartialEq, PartialOrd)]
pub(super) enum Likeness {
    None,
    /// It takes in the commit and others, as a source or a month does. That is worth telling if nothing else is.
    Wider,
    Mere,
}

impl Mirrors<'_> {
    /// Of a value of a dimension, which `rows` rows and `misses` misses have.
    pub(super) fn likeness(&self, value: (usize, u128), rows: u64, misses: u64) -> Likeness {
        let in_table = rows as f64 / self.rows as f64;
        let loads = || self.guilty.iter().filter_map(|(id, misses)| Some((self.loads.get(id)?, *misses)));
        // The share of the misses that would have it, if each commit's were spread evenly over its rows.
        let surplus = |(load, misses): (&Load, u64)| (share(load, value) - in_table) * misses as f64;
        let expected = (in_table + loads().map(surplus).sum::<f64>() / self.misses as f64).clamp(0.0, 1.0);
        let seen = misses as f64 / self.misses as f64;
        let follows_commits = expected * (1.0 - in_table) >= LEAST_ODDS_RATIO * in_table * (1.0 - expected);
        let tells_more =
            seen > TELLING_RATIO * expected && self.misses as f64 * divergence(seen, expected) > TELLING_EVIDENCE;
        let worst = self.guilty.iter().map(|(_, misses)| *misses).max().unwrap_or(0);
        if !follows_commits || tells_more {
            Likeness::None
        } else if loads().any(|(load, _)| share(load, value) * load.rows as f64 >= MOST_OF_IT * rows as f64) {
            Likeness::Mere
        } else if self.is_in_all_loads(value, in_table) {
            Likeness::None
        } else if misses as f64 >= MOST_OF_IT * worst as f64 {
            Likeness::Wider
        } else {
            Likeness::Mere
        }
    }

    /// A commit may consist of one region's rows, which the others bring too. The region is then a true segment.
    fn is_in_all_loads(&self, value: (usize, u128), in_table: f64) -> bool {
        let loads = || self.loads.iter().filter(|(id, _)| !self.rewrites.contains(id)).map(|(_, load)| load);
        let known: u64 = loads().map(|load| load.rows).sum();
        let lacking: u64 = loads().filter(|load| share(load, value) < in_table / 4.0).map(|load| load.rows).sum();
        2 * known >= self.rows && 10 * lacking < known
    }
}

fn share(load: &Load, value: (usize, u128)) -> f64 {
    load.frequent.get(&value).map_or(0.0, |rows| *rows as f64 / load.rows as f64)
}
