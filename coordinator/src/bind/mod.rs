//! From rules to what must be measured. Every rule is checked against the schema before any data is read, and one that
//! cannot run does not stop the others. What a check needs is its own to say: see `icegauge_checks::checks`.

mod anomaly;
mod columns;
mod groups;
mod other;
mod query;
mod redaction;
mod request;
mod rows;
mod same_rows;
mod table;

use std::collections::HashMap;
use std::sync::Arc;

use chrono::{DateTime, Utc};
use icegauge_checks::checks::unique::Unique;
use icegauge_checks::{Check, Metric, OtherTable, Rule, RuleSet, names};
use icegauge_common::column_ref::ColumnRef;
use icegauge_common::encoding::fingerprint;
use icegauge_common::report::NotRun;
use icegauge_common::request::Request;
use icegauge_common::schema::{ColumnName, FieldId};
use icegauge_common::{Context, Error, Result};
use icegauge_measure::measurement::{Kind, Measurement, Measurements};
use icegauge_scan::plan::Plan;
use itertools::Itertools;

use self::columns::Columns;
pub(crate) use self::columns::condition;
pub(crate) use self::other::{Other, common_type};
pub(crate) use self::redaction::Redaction;
pub(crate) use self::request::rules;
use crate::anomalies::Watched;
use crate::compare::SameRows;
use crate::question::{QueryQuestion, Question};
use crate::trend::Trend;
use crate::{Coordinator, Job};

#[derive(Default)]
pub(crate) struct Bound {
    /// Those of the one pass. Rules that need the same one share it.
    pub measurements: Measurements,
    /// For each measurement, the rules whose failed rows it gives.
    pub rule_names: Vec<Vec<String>>,
    pub references: Vec<Arc<Other>>,
    /// The report's columns, each with the index of its profile among the measurements.
    pub columns: Vec<(ColumnRef, Option<usize>)>,
    pub rules: Vec<BoundRule>,
    pub not_run: Vec<NotRun>,
    /// The columns by which an example's row is known.
    pub row_key: Vec<ColumnRef>,
    /// What earlier runs have handed on, by the rule's index.
    pub trends: HashMap<usize, Trend>,
}

pub(crate) struct BoundRule {
    pub rule: Rule,
    /// The columns that it is scored under.
    pub columns: Vec<(FieldId, String)>,
    pub need: Need,
    /// The figure that the history keeps of it.
    pub figure: Option<KeptFigure>,
    /// Whether it reads a redacted column, so that what it saw or met could give a value away.
    pub reads_redacted: bool,
    /// Whether it may name a redacted column, so that what its author typed could.
    pub names_redacted: bool,
    /// A hash of what it asks of which fields.
    pub demand: u128,
}

#[derive(Clone, Copy)]
pub(crate) struct KeptFigure {
    pub metric: Metric,
    /// Whether the rule compares it with earlier runs.
    pub is_trend: bool,
}

#[derive(Clone)]
pub(crate) enum Need {
    /// It cannot run, for this reason.
    Error(Error),
    /// The tally, or the profile, at this index among the measurements.
    Measurement(usize),
    Keys(Box<Measurement>, Option<Arc<Other>>),
    Question(Arc<Question>),
    SameRows(Arc<SameRows>),
    Anomalies(Arc<Watched>),
    /// The table's schema says all.
    Schema,
    /// The table's metadata and its row count say all.
    Nothing,
}

impl Need {
    /// Whether its failures may be other than rows of the table.
    pub(crate) fn lists_failures(&self) -> bool {
        match self {
            Self::SameRows(_) => true,
            Self::Question(question) => {
                matches!(&**question, Question::Groups(_) | Question::Query(QueryQuestion { judged: Some(_), .. }))
            }
            Self::Error(_)
            | Self::Measurement(_)
            | Self::Keys(..)
            | Self::Anomalies(_)
            | Self::Schema
            | Self::Nothing => false,
        }
    }
}

struct Binder<'a> {
    coordinator: &'a Coordinator,
    job: &'a Job,
    request: &'a Request,
    /// Of the whole table, whatever `--since` says.
    plan: &'a Plan,
    columns: &'a Columns<'a>,
    redaction: &'a Redaction,
    measurements: Vec<Measurement>,
    /// Of the measurements, by their hashes.
    indexes: HashMap<u128, usize>,
    references: HashMap<u128, Arc<Other>>,
    /// By the folder at which a name starts, and a hash of the types that a text file is given.
    others: HashMap<(String, OtherTable, u128), Plan>,
}

pub(crate) async fn bind(
    coordinator: &Coordinator,
    job: &Job,
    request: &Request,
    set: RuleSet,
    plan: &Plan,
    redaction: &Redaction,
    now: DateTime<Utc>,
) -> Result<Bound> {
    let mut bound = Bound { not_run: set.not_run, ..Bound::default() };
    if let Some(sql) = &request.sql {
        return icegauge_sql::only_query(sql).map(|_| bound);
    }
    let columns = Columns::new(&plan.table.schema, now);
    let mut binder = Binder {
        coordinator,
        job,
        request,
        plan,
        columns: &columns,
        redaction,
        measurements: Vec::new(),
        indexes: HashMap::new(),
        references: HashMap::new(),
        others: HashMap::new(),
    };
    for column in request::chosen_columns(request, &plan.table.schema)?.iter().map(ColumnRef::new) {
        let profile =
            (!request.no_profile && !request.dry_run).then(|| binder.add(Measurement::profile(column.clone())));
        bound.columns.push((column, profile));
    }
    for rule in set.rules {
        bound.rules.push(binder.rule(rule).await);
    }
    // Names that lost their values may now be the same, and must not take one that a rule had already.
    let (renamed, kept): (Vec<_>, Vec<_>) =
        bound.rules.iter_mut().partition(|bound| bound.names_redacted && bound.rule.default_name.is_some());
    names::make_distinct(kept.into_iter().chain(renamed).map(|bound| &mut bound.rule));

    bound.row_key = binder.row_key(&bound.rules);
    bound.rule_names = vec![Vec::new(); binder.measurements.len()];
    for BoundRule { rule, need, .. } in &bound.rules {
        if let (Check::Rows(_), Need::Measurement(index)) = (&rule.check, need) {
            bound.rule_names[*index].push(rule.name.clone());
        }
    }
    let mut references: Vec<_> = binder.references.into_values().collect();
    references.sort_by_key(|other| other.id);
    Ok(Bound { measurements: Arc::new(binder.measurements), references, ..bound })
}

impl Binder<'_> {
    async fn rule(&mut self, mut rule: Rule) -> BoundRule {
        let (need, figure) = self.need(&rule).await.unwrap_or_else(|error| (Need::Error(error), None));
        let measurement = match &need {
            Need::Measurement(index) => Some(&self.measurements[*index]),
            Need::Keys(measurement, _) => Some(&**measurement),
            Need::Error(_)
            | Need::Question(_)
            | Need::SameRows(_)
            | Need::Anomalies(_)
            | Need::Schema
            | Need::Nothing => None,
        };
        let reads_redacted = measurement.is_some_and(|measurement| measurement.reads_redacted)
            || matches!(&need, Need::Question(question) if question.reads_redacted())
            || matches!(&need, Need::SameRows(sides) if sides.reads_redacted)
            || matches!(&need, Need::Anomalies(watched) if watched.reads_redacted);
        let names_redacted = reads_redacted || self.names_redacted(&rule);
        if let Some(name) = rule.default_name.as_ref().filter(|_| names_redacted) {
            rule.name = name.without_values(&|name| !self.columns.index.named(name).is_empty());
        }
        // A column that is dropped and added again under its name is another column.
        let fields: Vec<_> = measurement.iter().flat_map(|measurement| measurement.roots()).collect();
        let mut field_ids: Vec<_> = fields.into_iter().map(|field| fingerprint(&(field.id, &field.ty))).collect();
        field_ids.sort_unstable();
        field_ids.dedup();
        let demand = fingerprint(&(rule.identity(), field_ids));
        let columns = self.scored_under(&rule, measurement);
        BoundRule { rule, columns, need, figure, reads_redacted, names_redacted, demand }
    }

    async fn need(&mut self, rule: &Rule) -> Result<(Need, Option<KeptFigure>)> {
        match &rule.check {
            Check::Rows(check) => Ok((self.row_need(rule, &**check).await?, None)),
            Check::Table(check) => self.table_need(rule, &**check).await,
            Check::Invalid { error, .. } => Err(error.clone()),
        }
    }

    /// The table's identifier fields, or else the columns of the first `unique` rule, less the redacted ones.
    fn row_key(&self, rules: &[BoundRule]) -> Vec<ColumnRef> {
        let table = &self.plan.table;
        let identifiers = table.table.metadata.identifier_field_ids.iter().filter_map(|id| table.schema.by_id(*id));
        let mut key: Vec<ColumnRef> = identifiers.map(|column| ColumnRef::new(&column)).collect();
        if key.is_empty() {
            let uniques =
                rules.iter().filter_map(|bound| self.columns.find(&bound.rule.check.get::<Unique>()?.columns).ok());
            let is_of_rows = |columns: &Vec<ColumnRef>| {
                columns.iter().all(|column| column.computed.is_none() && !column.column().is_element())
            };
            key = uniques.into_iter().find(is_of_rows).unwrap_or_default();
        }
        key.retain(|column| !self.redaction.touches(column.roots()));
        key
    }

    /// The profile of these columns, under the rule's `where` and `missing_values`.
    fn measurement(&self, rule: &Rule, columns: Vec<ColumnRef>) -> Result<Measurement> {
        let filter = rule.filter.as_ref().map(|sql| self.columns.condition(sql)).transpose().context(|| "`where`")?;
        // A stand-in for null that is no value of the column's type cannot occur in it.
        let missing = |column: &ColumnRef| {
            rule.missing_values.iter().filter_map(|text| icegauge_checks::value(text, column.ty()).ok()).collect()
        };
        let missing = columns.iter().filter(|_| !rule.missing_values.is_empty()).map(missing).collect();
        Ok(Measurement { kind: Kind::Profile, columns, filter, missing, reads_redacted: false })
    }

    fn add(&mut self, measurement: Measurement) -> usize {
        let measurement = self.marked(measurement);
        *self.indexes.entry(fingerprint(&measurement)).or_insert_with(|| {
            self.measurements.push(measurement);
            self.measurements.len() - 1
        })
    }

    fn marked(&self, measurement: Measurement) -> Measurement {
        Measurement { reads_redacted: self.redaction.touches(measurement.roots()), ..measurement }
    }

    /// It goes by the rule's text, so it holds for a rule that cannot run too.
    fn names_redacted(&self, rule: &Rule) -> bool {
        if self.redaction.is_empty() {
            return false;
        }
        let is_redacted = |name: &ColumnName| match (name, self.columns.index.find(name)) {
            (ColumnName::Expression(_), _) => false,
            (_, Ok(column)) => self.redaction.touches([column.field()]),
            (_, Err(_)) => true,
        };
        rule.check.demand().is_none()
            || rule.names().any(is_redacted)
            || rule.sql().any(|sql| self.redaction.is_named_in(sql))
    }

    /// A rule that names no column is scored under those that its test reads.
    fn scored_under(&self, rule: &Rule, measurement: Option<&Measurement>) -> Vec<(FieldId, String)> {
        let named = rule.check.columns();
        if named.is_empty() {
            let read = measurement.iter().flat_map(|measurement| &measurement.columns).map(ColumnRef::column);
            return read.map(|column| (column.field().id, column.name())).collect();
        }
        let found = |name: &ColumnName| match (name, self.columns.find(std::slice::from_ref(name))) {
            (ColumnName::Expression(_), found) => {
                found.iter().flatten().flat_map(ColumnRef::roots).map(|field| (field.id, field.name.clone())).collect()
            }
            (_, Ok(found)) => {
                found.iter().map(ColumnRef::column).map(|column| (column.field().id, column.name())).collect()
            }
            (_, Err(_)) => vec![(-1, name.to_string())],
        };
        named.iter().flat_map(found).unique().collect()
    }
}
