//! What the verdicts add to failed rows: `_severity` and `_blocking`.

use std::collections::HashMap;
use std::sync::Arc;

use arrow::array::{AsArray, BooleanArray, RecordBatch, StringArray};
use arrow::datatypes::{DataType, Field, Schema, SchemaRef};
use icegauge_common::report::{RuleReport, Severity, Status};
use icegauge_common::{Context, Result};
use icegauge_measure::failed_rows::{BLOCKING, RULE, SEVERITY};

use crate::bind::BoundRule;
use crate::spool::Spool;

#[derive(Clone, Default)]
pub(crate) enum Marking {
    /// The job's rows are no failed rows.
    #[default]
    None,
    /// A rule may yet pass with some misses, so no row can be given out.
    Pending,
    Known(Arc<Marks>),
}

/// Each rule's severity, and whether its misses block, by its name.
pub(crate) struct Marks(HashMap<String, (Severity, bool)>);

impl Marking {
    /// A rule that tolerates no miss has failed with its first one.
    pub(crate) fn before_verdicts(rules: &[BoundRule]) -> Self {
        let rules = || rules.iter().map(|bound| &bound.rule);
        if rules().any(|rule| rule.severity == Severity::Error && !rule.tolerance.is_strict()) {
            return Self::Pending;
        }
        let marks = rules().map(|rule| (rule.name.clone(), (rule.severity, rule.severity == Severity::Error)));
        Self::Known(Arc::new(Marks(marks.collect())))
    }

    pub(crate) fn settle(&mut self, rules: &[RuleReport]) {
        if let Self::Pending = self {
            let blocks = |rule: &RuleReport| rule.severity == Severity::Error && rule.status != Status::Passed;
            let marks = rules.iter().map(|rule| (rule.name.clone(), (rule.severity, blocks(rule))));
            *self = Self::Known(Arc::new(Marks(marks.collect())));
        }
    }

    pub(crate) fn apply(&self, spools: &[Spool]) -> Vec<Spool> {
        match self {
            Self::None => spools.to_vec(),
            Self::Pending => Vec::new(),
            Self::Known(marks) => spools.iter().map(|spool| spool.marked(marks.clone())).collect(),
        }
    }
}

impl Marks {
    pub(crate) fn schema(unmarked: &Schema) -> SchemaRef {
        let added = [Field::new(SEVERITY, DataType::Utf8, true), Field::new(BLOCKING, DataType::Boolean, true)];
        Arc::new(Schema::new(unmarked.fields().iter().cloned().chain(added.map(Arc::new)).collect::<Vec<_>>()))
    }

    pub(crate) fn add_to(&self, batch: RecordBatch, schema: SchemaRef) -> Result<RecordBatch> {
        let names = batch.column_by_name(RULE).context(|| "failed rows came without their rule")?;
        let mut last = None;
        let mut mark = |name| {
            if last.is_none_or(|(known, _)| known != name) {
                last = self.0.get(name).map(|mark| (name, *mark));
            }
            last.map(|(_, mark)| mark).context(|| "failed rows came for a rule that there is not")
        };
        let marks: Vec<_> =
            names.as_string::<i32>().iter().map(|name| mark(name.unwrap_or_default())).collect::<Result<_>>()?;
        let word = |severity: Severity| match severity {
            Severity::Error => "error",
            Severity::Warn => "warn",
        };
        let mut columns = batch.columns().to_vec();
        columns.push(Arc::new(StringArray::from_iter_values(marks.iter().map(|(severity, _)| word(*severity)))));
        columns.push(Arc::new(BooleanArray::from(marks.iter().map(|(_, blocks)| *blocks).collect::<Vec<_>>())));
        Ok(RecordBatch::try_new(schema, columns)?)
    }
}
