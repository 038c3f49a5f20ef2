//! Which tables the overview shows, and in what order. It is all in the page's address, so a link keeps it.

use std::cmp::Ordering;

use serde::{Deserialize, Serialize};

use super::line::Line;
use crate::view::label;

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Selection {
    pub domain: Option<String>,
    pub product: Option<String>,
    /// Words that a table must all have.
    pub search: String,
    pub sort: Sort,
    /// Against the order that the key has at first.
    pub reverse: bool,
    /// How many tables to show, and how many domains and products.
    pub tables: Option<usize>,
    pub groups: Option<usize>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Sort {
    #[default]
    Status,
    Name,
    Score,
    Rows,
    Scanned,
}

impl Sort {
    pub(super) const ALL: [Self; 5] = [Self::Status, Self::Name, Self::Score, Self::Rows, Self::Scanned];

    pub(super) fn descends_at_first(self) -> bool {
        matches!(self, Self::Rows | Self::Scanned)
    }
}

impl Selection {
    /// The parameters of its address, less those that have their defaults.
    pub(super) fn parameters(&self) -> Vec<(&'static str, String)> {
        let all = [
            ("domain", self.domain.clone()),
            ("product", self.product.clone()),
            ("search", Some(self.search.clone()).filter(|words| !words.is_empty())),
            ("sort", (self.sort != Sort::default()).then(|| label(self.sort))),
            ("reverse", self.reverse.then(|| "true".into())),
            ("tables", self.tables.map(|count| count.to_string())),
            ("groups", self.groups.map(|count| count.to_string())),
        ];
        all.into_iter().filter_map(|(name, value)| Some((name, value?))).collect()
    }

    pub(super) fn href(&self) -> String {
        let query = url::form_urlencoded::Serializer::new(String::new()).extend_pairs(self.parameters()).finish();
        if query.is_empty() { "/".into() } else { format!("/?{query}") }
    }

    pub(super) fn descends(&self) -> bool {
        self.sort.descends_at_first() != self.reverse
    }

    /// A table that lacks the figure comes last in either direction.
    pub(super) fn order(&self, a: &Line, b: &Line) -> Ordering {
        let lacks = |line: &Line| match self.sort {
            Sort::Status | Sort::Name => false,
            Sort::Score => line.score.is_none(),
            Sort::Rows => line.rows.is_none(),
            Sort::Scanned => line.runs.is_empty(),
        };
        let time = |line: &Line| line.runs.last().map(|run| run.time);
        let ascending = match self.sort {
            Sort::Status => a.worse(b),
            Sort::Name => a.name.to_lowercase().cmp(&b.name.to_lowercase()),
            Sort::Score => a.score.partial_cmp(&b.score).unwrap_or(Ordering::Equal),
            Sort::Rows => a.rows.cmp(&b.rows),
            Sort::Scanned => time(a).cmp(&time(b)),
        };
        lacks(a).cmp(&lacks(b)).then(if self.descends() { ascending.reverse() } else { ascending })
    }
}
