//! What a profile does not tell: all of a column's codes, some of its ids, and how many values lie beyond a limit.

use std::collections::HashMap;

use icegauge_common::report::{Report, RuleReport};
use icegauge_common::schema::{FieldId, Schema};
use itertools::Itertools;

use super::guess::{profiled, whole_text};
use super::ranges::Side;
use super::{codes, column_name, ranges, shapes};
use crate::contract::sql_field;

/// These keep a wide table's inquiry within the limits of a rules file and of a query.
const PROBES_IN_A_SCAN: usize = 10_000;
const COLUMNS_IN_A_QUERY: usize = 16;

/// The answers to an [`Inquiry`].
#[derive(Default)]
pub struct Details {
    /// Each with its count.
    pub(super) codes: HashMap<FieldId, Vec<(String, u64)>>,
    pub(super) samples: HashMap<FieldId, Vec<String>>,
    /// By the limit as it is spelled.
    pub(super) beyond: HashMap<(FieldId, Side, String), u64>,
}

pub struct Inquiry {
    /// Each with its rule.
    probes: Vec<(Probe, String)>,
    selects: Vec<String>,
}

/// A rule that is run for its counts or its examples, and not for its verdict.
enum Probe {
    Beyond(FieldId, Side, String),
    Samples(FieldId),
}

impl Inquiry {
    pub fn new(schema: &Schema, report: &Report) -> Self {
        let (mut probes, mut selects) = (Vec::new(), Vec::new());
        for it in profiled(schema, report).iter().filter(|it| it.shows_values()) {
            let (id, column) = (it.id(), column_name(&it.name));
            for (side, limit) in ranges::limits_to_probe(it) {
                let rule = format!("{{check: range, column: {column}, {}: \"{limit}\"}}", side.key());
                probes.push((Probe::Beyond(id, side, limit), rule));
            }
            if shapes::needs_samples(it) {
                probes.push((Probe::Samples(id), format!("{{check: length, column: {column}, max: 0}}")));
            }
            if codes::need_a_query(it) {
                let field = sql_field(&it.column.parts());
                selects.push(format!(
                    "SELECT {id} AS field_id, {field} AS code, count(*) AS n FROM t WHERE {field} IS NOT NULL GROUP BY 2"
                ));
            }
        }
        Self { probes, selects }
    }

    /// Give the verdicts of them all, in order, to [`Self::details`].
    pub fn rules_files(&self) -> Vec<String> {
        let file = |probes: &[(Probe, String)]| format!("rules:\n- {}\n", probes.iter().map(|it| &it.1).join("\n- "));
        self.probes.chunks(PROBES_IN_A_SCAN).map(file).collect()
    }

    /// Give each of their rows to [`Details::add_code`].
    pub fn queries(&self) -> Vec<String> {
        self.selects.chunks(COLUMNS_IN_A_QUERY).map(|selects| selects.join(" UNION ALL ")).collect()
    }

    pub fn details(&self, verdicts: &[RuleReport]) -> Details {
        let mut details = Details::default();
        for ((probe, _), verdict) in self.probes.iter().zip(verdicts) {
            match probe {
                Probe::Beyond(id, side, limit) => {
                    details.beyond.insert((*id, *side, limit.clone()), verdict.counts.misses());
                }
                Probe::Samples(id) => {
                    let values = verdict.examples.iter().flat_map(|example| example.values.values());
                    details.samples.insert(*id, values.filter_map(whole_text).map(str::to_owned).collect());
                }
            }
        }
        details
    }
}

impl Details {
    pub fn add_code(&mut self, field_id: FieldId, code: &str, count: u64) {
        self.codes.entry(field_id).or_default().push((code.to_owned(), count));
    }
}
