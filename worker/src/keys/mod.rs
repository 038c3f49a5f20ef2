//! Sets of keys, and the checks for which rows must meet.
//!
//! `tasks` runs the steps of a key check. `sections` scatters each row's key and position into buckets by hash, `store`
//! holds them, and `matching` compares the keys of each bucket. `survey` proves keys that lie in order unique without that,
//! and `summary` notes what a rescan needs of them.

mod intervals;
mod matching;
mod reference;
mod repeats;
mod role;
mod sections;
mod set;
mod store;
mod summary;
mod survey;
mod tasks;

pub(crate) use self::matching::each_bucket;
pub(crate) use self::reference::load;
pub(crate) use self::role::{KeyRole, mask_of};
pub(crate) use self::sections::{Collector, Payloads, Section};
pub(crate) use self::set::KeySet;
pub(crate) use self::store::Store;
pub(crate) use self::tasks::run;
