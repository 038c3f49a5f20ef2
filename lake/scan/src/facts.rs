//! What reading finds out about a table besides its values.

use std::collections::{BTreeMap, BTreeSet};

use serde::{Deserialize, Serialize};

use crate::split::PartitionId;

/// What any read of the splits finds, whatever it measures.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Facts {
    /// The live rows that pass the scan's filter.
    pub rows: BTreeMap<PartitionId, u64>,
    /// For each warning, how many files have it, and the first of them.
    pub warnings: BTreeMap<Warning, (u64, String)>,
    /// Each by name, since any number of tasks may read one delete file.
    pub delete_warnings: BTreeSet<(Warning, String)>,
    /// What was odd about plain files when they were opened, in words. Only the coordinator has any.
    #[serde(skip)]
    pub remarks: BTreeSet<String>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub enum Warning {
    WrongSize,
    WrongRecordCount,
    MatchedByName,
    DeleteWithoutPath,
    MiscountedManifest,
    ShortManifestList,
    UnmatchedMapping,
    FoundElsewhere,
}

impl Facts {
    /// The first warning which says that another reader may find other rows.
    pub fn doubt(&self) -> Option<String> {
        let is_doubt = |warning: &Warning| !matches!(warning, Warning::WrongSize | Warning::WrongRecordCount);
        let mut doubts = Self { remarks: BTreeSet::new(), ..self.clone() };
        doubts.warnings.retain(|warning, _| is_doubt(warning));
        doubts.delete_warnings.retain(|(warning, _)| is_doubt(warning));
        doubts.messages().pop_first()
    }

    pub fn total_rows(&self) -> u64 {
        self.rows.values().sum()
    }

    pub fn note(&mut self, warning: Warning, file: &str) {
        self.merge(Self { warnings: [(warning, (1, file.to_owned()))].into(), ..Self::default() });
    }

    pub fn merge(&mut self, other: Self) {
        for (partition, rows) in other.rows {
            *self.rows.entry(partition).or_default() += rows;
        }
        self.delete_warnings.extend(other.delete_warnings);
        self.remarks.extend(other.remarks);
        for (warning, (files, first)) in other.warnings {
            let known = self.warnings.entry(warning).or_insert_with(|| (0, first.clone()));
            *known = (known.0 + files, first.min(std::mem::take(&mut known.1)));
        }
    }

    pub fn messages(&self) -> BTreeSet<String> {
        let describe = |(warning, (files, first)): (&Warning, &(u64, String))| {
            let what = match warning {
                Warning::WrongSize => "the size differs from the manifest's, and the true one was used",
                Warning::WrongRecordCount => "the row count differs from the manifest's, and the file's was used",
                Warning::MatchedByName => "there are no field ids and no name mapping, so columns were matched by name",
                Warning::UnmatchedMapping => "a column is all null because no stored name matches its name mapping",
                Warning::DeleteWithoutPath => "position deletes that name no file were skipped",
                Warning::MiscountedManifest => "the number of entries differs from the manifest list's",
                Warning::FoundElsewhere => "it is not where the table says, and was found by the end of its path",
                Warning::ShortManifestList => "it has fewer files than its snapshot's summary, and may be cut short",
            };
            let others = if *files > 1 { format!(" and {} more", files - 1) } else { String::new() };
            format!("{first}{others}: {what}")
        };
        let mut all = Self { warnings: self.warnings.clone(), ..Self::default() };
        self.delete_warnings.iter().for_each(|(warning, file)| all.note(*warning, file));
        all.warnings.iter().map(describe).chain(self.remarks.iter().cloned()).collect()
    }
}
