//! From a project's patterns to the tables that they match now.

use std::collections::{BTreeSet, HashSet};

use futures::future::join_all;
use icegauge_catalog::Catalogs;
use icegauge_common::{Error, Result, words};
use icegauge_coordinator::State;

use super::pattern::Pattern;
use super::{Product, Project, Table};
use crate::Standing;

/// What one pattern found.
#[derive(Clone, Debug, PartialEq)]
pub struct Listing {
    /// The pattern's index among the tables of the project file.
    pub entry: usize,
    /// Less those that another entry has. See [`Pattern`] for how they are named.
    pub(crate) rests: BTreeSet<String>,
    /// Why tables may be missing, or that there are none.
    pub fault: Option<Error>,
    /// Whether a table that it lacks is known not to be there.
    pub(crate) is_whole: bool,
}

impl Listing {
    pub fn tables(&self) -> usize {
        self.rests.len()
    }
}

impl Project {
    fn patterns(&self) -> impl DoubleEndedIterator<Item = (usize, &Pattern)> {
        self.tables.iter().enumerate().filter_map(|(entry, table)| Some((entry, table.pattern.as_ref()?)))
    }

    pub fn has_patterns(&self) -> bool {
        self.patterns().next().is_some()
    }

    /// One for each pattern.
    pub async fn list(&self, catalogs: &Catalogs) -> Vec<Listing> {
        let listed = join_all(self.patterns().map(|(_, pattern)| pattern.list(catalogs))).await;
        let listing = |((entry, pattern), listed): ((usize, &Pattern), Result<icegauge_catalog::Listed<String>>)| {
            let listed = match listed {
                Ok(listed) => listed,
                Err(error) => return Listing { entry, rests: BTreeSet::new(), fault: Some(error), is_whole: false },
            };
            let matches: BTreeSet<String> =
                listed.found.iter().filter_map(|table| pattern.rest_of(table)).map(str::to_owned).collect();
            let refusal = listed.refusals.first().map(|error| error.clone().within("some of it could not be listed"));
            let none = || match listed.found.len() as u64 {
                0 => Error::not_found("it matches nothing: there is no Iceberg table there"),
                all => Error::not_found(format!("it matches nothing among the {} there", words::counted(all, "table"))),
            };
            let (is_whole, fault) = (refusal.is_none(), refusal.or_else(|| matches.is_empty().then(none)));
            Listing { entry, rests: self.own(entry, matches), fault, is_whole }
        };
        self.patterns().zip(listed).map(listing).collect()
    }

    /// Those of the tables that are this pattern's. An entry for one table wins over any pattern, and a narrower pattern
    /// over a wider one.
    pub(crate) fn own(&self, entry: usize, mut rests: BTreeSet<String>) -> BTreeSet<String> {
        let Some(pattern) = &self.tables[entry].pattern else { return BTreeSet::new() };
        let single = self.tables.iter().filter(|table| table.pattern.is_none());
        let taken: HashSet<String> = single.flat_map(Table::spellings).collect();
        rests.retain(|rest| {
            let listed = pattern.listed(rest);
            let owner = self.patterns().rev().filter(|(_, other)| other.rest_of(&listed).is_some());
            !taken.contains(&listed) && owner.max_by_key(|(_, it)| it.narrowness).is_some_and(|(at, _)| at == entry)
        });
        rests
    }

    /// With each pattern replaced by its tables. One that has no listing, or a faulty one, also stays as an entry.
    pub fn with_listings(&self, listings: &[Listing]) -> Self {
        let mut names: HashSet<String> = self.tables.iter().map(|table| table.name.clone()).collect();
        let mut tables = Vec::new();
        for (entry, table) in self.tables.iter().enumerate() {
            let Some((pattern, listing)) = table.pattern.as_ref().zip(listings.iter().find(|it| it.entry == entry))
            else {
                tables.push(table.clone());
                continue;
            };
            tables.extend(listing.fault.clone().map(|fault| Table { fault: Some(fault), ..table.clone() }));
            for rest in &listing.rests {
                let short = pattern.name(rest);
                let name = if names.insert(short.clone()) { short } else { pattern.listed(rest) };
                let mut found = table.found(name, pattern.table(rest));
                found.entries = matching(&self.tables, &found);
                tables.push(found);
            }
        }
        let product = |product: &Product| {
            let is_in = |index: &usize| tables[*index].is_among(&product.tables);
            Product { tables: (0..tables.len()).filter(is_in).collect(), ..product.clone() }
        };
        Self { products: self.products.iter().map(product).collect(), tables, ..self.clone() }
    }

    /// With the tables that its patterns matched when they were last listed on this state.
    pub async fn as_listed(&self, state: &State) -> Result<Self> {
        let mut listings = Vec::new();
        for (entry, _) in self.patterns() {
            listings.extend(Standing::load(state, self, entry).await?.listed.map(|listed| Listing {
                entry,
                rests: self.own(entry, listed.rests.unwrap_or_default()),
                is_whole: listed.fault.is_none(),
                fault: listed.fault.map(Error::new),
            }));
        }
        Ok(self.with_listings(&listings))
    }
}

/// The indexes of the patterns that match a table.
pub(super) fn matching(entries: &[Table], table: &Table) -> Vec<usize> {
    let spellings = std::cell::LazyCell::new(|| table.spellings());
    let matches = |pattern: &Pattern| spellings.iter().any(|listed| pattern.rest_of(listed).is_some());
    (0..entries.len()).filter(|entry| entries[*entry].pattern.as_ref().is_some_and(matches)).collect()
}

/// A product or a webhook may name one of a pattern's tables, or a narrower pattern. That becomes an entry, so that it
/// is an error if it is not there.
pub(super) fn entry_for(name: &str, entries: &[Table]) -> Result<Option<Table>> {
    let matches = entries.iter().rev().filter_map(|table| {
        let pattern = table.pattern.as_ref()?;
        Some((table, pattern, pattern.rest_named(name)?))
    });
    let Some((table, pattern, rest)) = matches.max_by_key(|(_, pattern, _)| pattern.narrowness) else {
        return Ok(None);
    };
    let listed = pattern.listed(rest);
    if entries.iter().any(|other| other.name == name || other.spellings().contains(&listed)) {
        return Ok(None);
    }
    let narrowed = rest.contains('*').then(|| pattern.narrowed(rest)).transpose()?;
    Ok(Some(Table { pattern: narrowed, ..table.found(name.to_owned(), pattern.table(rest)) }))
}
