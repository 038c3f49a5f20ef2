//! From a column's figures to what it may promise.

use std::collections::HashMap;
use std::sync::LazyLock;

use icegauge_common::column_index::ColumnIndex;
use icegauge_common::report::{Figures, Report};
use icegauge_common::schema::{Column, ColumnName, Field, FieldId, Schema, Type};
use icegauge_common::words::{count, counted, regex};
use regex::Regex;
use serde_json::Value as Json;

use super::{Details, Guess, LEAST_VALUES, Promise, Step, Subject, Suggestion, codes, ranges, shapes};

/// An estimate of distinct values is within 3%.
const KEY_SHARE: f64 = 0.95;
/// So many values are seldom all different by chance.
const MANY_VALUES: u64 = 1000;
/// Integers are no key by chance if random ones of their span would have had this many repeats.
const EXPECTED_REPEATS: f64 = 4.0;

/// Names of numbers that are handed out in order, and so outgrow any upper limit.
static COUNTER: LazyLock<Regex> = LazyLock::new(|| regex("(?i:(^|_)(id|no|number)|key)$|[a-z]I[dD]$"));

/// A column that has values.
pub(super) struct Profiled<'a> {
    pub column: Column<'a>,
    pub name: ColumnName,
    pub figures: &'a Figures,
    is_redacted: bool,
    is_first: bool,
}

/// The table's own rules, then each column's. A redacted column gets none that tells of its values. A text column may
/// get several that are alternatives, best first.
pub fn candidates(schema: &Schema, report: &Report, details: &Details) -> Vec<Suggestion> {
    let mut subjects = Vec::new();
    // A table with no row fails whatever rules it is given.
    if report.rows > 0 && !schema.fields.is_empty() {
        subjects.push(Subject::Schema(schema.fields.iter().map(step).collect()));
        let half = report.rows.div_ceil(2);
        subjects.push(Subject::Rows { min: half - half % 10u64.pow(half.ilog10()), now: report.rows });
    }
    for it in profiled(schema, report) {
        let key = it.key();
        let guesses = it.not_null(key.is_some()).into_iter().chain(key).chain(it.about_values(details));
        let path = it.column.0.iter().copied().map(step).collect::<Vec<_>>();
        subjects.extend(guesses.map(|guess| Subject::Column { name: it.name.clone(), path: path.clone(), guess }));
    }
    subjects.into_iter().map(Suggestion).collect()
}

pub(super) fn profiled<'a>(schema: &'a Schema, report: &'a Report) -> Vec<Profiled<'a>> {
    let index = ColumnIndex::new(schema);
    let reports: HashMap<_, _> = report.columns.iter().map(|column| (column.field_id, column)).collect();
    let profiled = |(position, column): (usize, Column<'a>)| {
        let found = *reports.get(&column.field().id)?;
        let figures = found.profile.as_ref().filter(|figures| figures.count > figures.nulls)?;
        let name = name(&index, &column);
        Some(Profiled { column, name, figures, is_redacted: found.redacted, is_first: position == 0 })
    };
    schema.columns().into_iter().enumerate().filter_map(profiled).collect()
}

fn step(field: &Field) -> Step {
    Step { name: field.name.clone(), type_name: field.ty.to_string() }
}

/// A dotted path, unless that would find another column.
fn name(index: &ColumnIndex, column: &Column) -> ColumnName {
    let dotted = ColumnName::Text(column.name());
    let is_clear = index.find(&dotted).is_ok_and(|found| found.field().id == column.field().id);
    if is_clear { dotted } else { ColumnName::Parts(column.parts()) }
}

/// A value that the report did not cut.
pub(super) fn whole_text(value: &Json) -> Option<&str> {
    value.as_str().filter(|text| !text.ends_with('…'))
}

impl Profiled<'_> {
    pub fn id(&self) -> FieldId {
        self.column.field().id
    }

    /// Those that are not null.
    pub fn values(&self) -> u64 {
        self.figures.count - self.figures.nulls
    }

    pub fn exact_distinct(&self) -> Option<u64> {
        self.figures.distinct.filter(|_| !self.figures.is_estimate("distinct"))
    }

    /// Whether its values may be told of, and are enough to go by.
    pub fn shows_values(&self) -> bool {
        !self.is_redacted && self.values() >= LEAST_VALUES
    }

    pub fn is_counter(&self) -> bool {
        COUNTER.is_match(&self.column.field().name) || self.key().is_some()
    }

    /// Nulls are often meant, so only less than one in a thousand is taken for a slip.
    fn not_null(&self, is_key: bool) -> Option<Guess> {
        let Figures { count, nulls, .. } = *self.figures;
        let why = format!("no null in {}", counted(count, "value"));
        ((count >= LEAST_VALUES || is_key) && nulls.saturating_mul(1000) < count)
            .then(|| Guess::new(Promise::NotNull, why))
    }

    fn key(&self) -> Option<Guess> {
        let is_key_type = matches!(
            self.column.ty(),
            Type::Int | Type::Long | Type::String | Type::Uuid | Type::Fixed(_) | Type::Decimal { scale: 0, .. }
        );
        let values = self.values();
        let is_full = match self.exact_distinct() {
            Some(distinct) => is_nearly_all(distinct, values),
            None => self.figures.distinct.unwrap_or(0) as f64 >= KEY_SHARE * values as f64,
        };
        let is_key = is_key_type && is_full && self.figures.nulls == 0 && !self.column.is_element();
        (is_key && !self.may_differ_by_chance())
            .then(|| Guess::new(Promise::Unique, format!("all {} values differ", count(values))))
    }

    /// In a small table, so do prices, names and the ids of other tables.
    fn may_differ_by_chance(&self) -> bool {
        let (values, name) = (self.values(), &self.column.field().name);
        let is_own_id = name.eq_ignore_ascii_case("id") || (self.is_first && COUNTER.is_match(name));
        let ends = self.figures.min.as_f64().zip(self.figures.max.as_f64());
        let pairs = (values as f64) * (values as f64 - 1.0) / 2.0;
        let is_dense = ends.is_some_and(|(least, most)| pairs / (most - least + 1.0) >= EXPECTED_REPEATS);
        !(values >= MANY_VALUES || is_dense || (is_own_id && values >= LEAST_VALUES))
    }

    fn about_values(&self, details: &Details) -> Vec<Guess> {
        match self.column.ty() {
            _ if !self.shows_values() => Vec::new(),
            Type::String => {
                let seen = shapes::seen(self, details);
                let formats: Vec<Guess> = shapes::formats(self, &seen).into_iter().collect();
                // Addresses and their like are no codes, however few there are.
                let allowed = codes::allowed(self, details).filter(|_| formats.is_empty());
                formats.into_iter().chain(allowed).chain(shapes::shapes(self, &seen)).collect()
            }
            _ => ranges::range(self, details).into_iter().collect(),
        }
    }
}

/// All, or in a column that is not small, all but one in a hundred.
pub(super) fn is_nearly_all(some: u64, all: u64) -> bool {
    some >= all || (all >= MANY_VALUES && all - some <= all / 100)
}
