//! The figures of a snapshot's summary.

use std::collections::{BTreeMap, HashMap};

use icegauge_table::manifest::{Content, ManifestEntry};

use crate::NewFile;

/// Each with the word for what is taken away of it.
const NAMES: [(&str, &str); 6] = [
    ("data-files", "deleted"),
    ("records", "deleted"),
    ("delete-files", "removed"),
    ("position-deletes", "removed"),
    ("equality-deletes", "removed"),
    ("files-size", "removed"),
];

/// What a snapshot adds and takes away, by the names that follow `added-` and `total-`.
#[derive(Default)]
pub(crate) struct Figures(BTreeMap<&'static str, (u64, u64)>);

impl Figures {
    pub(crate) fn add_file(&mut self, file: &NewFile) {
        let vector = file.deleted.as_ref().and_then(|deleted| deleted.vector.as_ref());
        let content = if file.deleted.is_some() { Content::PositionDeletes } else { Content::Data };
        self.count(content, file.records, vector.map_or(file.size, |range| range.end - range.start), true);
    }

    pub(crate) fn add_entry(&mut self, entry: &ManifestEntry, is_added: bool) {
        self.count(entry.content, entry.records, entry.content_size.unwrap_or(entry.size), is_added);
    }

    fn count(&mut self, content: Content, records: u64, size: u64, is_added: bool) {
        let (files, rows) = match content {
            Content::Data => ("data-files", "records"),
            Content::PositionDeletes => ("delete-files", "position-deletes"),
            Content::EqualityDeletes => ("delete-files", "equality-deletes"),
        };
        for (name, amount) in [(files, 1), (rows, records), ("files-size", size)] {
            let (added, removed) = self.0.entry(name).or_default();
            *if is_added { added } else { removed } += amount;
        }
    }

    /// A total is left out where the parent has none.
    pub(crate) fn summary(&self, parent: Option<&BTreeMap<String, String>>) -> HashMap<String, String> {
        let mut summary = HashMap::new();
        for (name, taken) in NAMES {
            let (added, removed) = self.0.get(name).copied().unwrap_or_default();
            let before = parent.map_or(Some(0), |parent| parent.get(&format!("total-{name}"))?.parse::<u64>().ok());
            let total = before.and_then(|before| before.checked_add(added)?.checked_sub(removed));
            let figures = [
                ("added", Some(added).filter(|it| *it > 0)),
                (taken, Some(removed).filter(|it| *it > 0)),
                ("total", total),
            ];
            summary.extend(
                figures.into_iter().filter_map(|(kind, figure)| Some((format!("{kind}-{name}"), figure?.to_string()))),
            );
        }
        summary
    }
}
