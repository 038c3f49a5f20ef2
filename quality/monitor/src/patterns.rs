//! What a pattern matched the last time, and what is new or gone since.

use std::collections::BTreeSet;

use chrono::Utc;
use icegauge_common::Result;
use serde::{Deserialize, Serialize};

use crate::project::Listing;
use crate::{Latest, Monitor, Standing};

/// In the [`Standing`] of a pattern.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub(crate) struct Listed {
    /// With those that a faulty listing may have missed. `None` until one has found a table.
    pub rests: Option<BTreeSet<String>>,
    pub fault: Option<String>,
}

/// The names of tables.
#[derive(Clone, Debug, Default, PartialEq, Serialize)]
pub struct Turnover {
    pub added: Vec<String>,
    pub vanished: Vec<String>,
}

impl Monitor {
    /// Takes in a listing, and sends what is news. The turnover is known even if that fails.
    pub async fn listed(&self, listing: &Listing) -> (Turnover, Result<()>) {
        let table = &self.project.tables[listing.entry];
        let mut standing = match Standing::of(&self.state, table).await {
            Ok(standing) => standing,
            Err(error) => return (Turnover::default(), Err(error)),
        };
        let before = standing.clone();
        let mut rests = standing.listed.take().and_then(|listed| listed.rests);
        let turnover = self.turnover(&mut rests, listing);
        let fault = listing.fault.as_ref().map(|error| error.message.clone());
        let tried = || Latest { started_at: Utc::now(), ended_at: Utc::now(), ..Latest::default() };
        standing.latest = fault.is_some().then(|| standing.latest.take().unwrap_or_else(tried));
        standing.listed = Some(Listed { rests, fault });
        self.alerts.queue_listing(table, &mut standing.told, listing, |known| self.turnover(known, listing));
        let kept = async {
            if serde_json::to_value(&standing)? != serde_json::to_value(&before)? {
                self.save(table, &standing).await?;
            }
            self.deliver(table, &mut standing).await
        };
        (turnover, kept.await)
    }

    /// Brings what was known up to date. The tables of the first listing are no news, and one that an edit of the
    /// project file has excluded, or given to another entry, has not vanished.
    fn turnover(&self, known: &mut Option<BTreeSet<String>>, listing: &Listing) -> Turnover {
        let (Some(pattern), Some(before)) = (&self.project.tables[listing.entry].pattern, known.take()) else {
            *known = Some(listing.rests.clone()).filter(|_| listing.fault.is_none() || listing.tables() > 0);
            return Turnover::default();
        };
        let missing = self.project.own(listing.entry, &before - &listing.rests);
        let names = |rests: &BTreeSet<String>| rests.iter().map(|rest| pattern.name(rest)).collect();
        let added = names(&(&listing.rests - &before));
        if listing.is_whole {
            *known = Some(listing.rests.clone());
            return Turnover { added, vanished: names(&missing) };
        }
        *known = Some(&listing.rests | &missing);
        Turnover { added, vanished: Vec::new() }
    }
}
