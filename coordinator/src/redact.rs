//! The one step that every report and every error takes on its way out of a job.
//!
//! An error that may quote a value says so by its subject, and a rule knows whether it has to do with a redacted column.
//! Workers hide what they can as well, since their partials are stored.

use icegauge_common::report::{Figures, Report, RuleReport};
use icegauge_common::request::Request;
use icegauge_common::{Error, Subject};

pub(crate) use icegauge_measure::groups::REDACTED;

use crate::bind::{BoundRule, Redaction};
use crate::run::Run;

pub(crate) const WITHHELD: &str = "it failed, and the cause could quote a redacted value";

/// `errors` has, for each rule, what kept it from a verdict.
pub(crate) fn report(run: &Run, mut report: Report, errors: Vec<Option<Error>>) -> Report {
    for column in report.columns.iter_mut().filter(|column| run.redaction.hides(column.field_id)) {
        column.redacted = true;
        column.profile = column.profile.take().map(Figures::counts_only);
    }
    for ((rule, bound), error) in report.rules.iter_mut().zip(&run.bound.rules).zip(errors) {
        in_rule(rule, bound, error);
    }
    let of_rules = report
        .rules
        .iter_mut()
        .flat_map(|rule| rule.examples.iter_mut().flat_map(|example| &mut example.file).chain(&mut rule.message));
    run.redaction.conceal(of_rules.chain(&mut report.warnings).chain(&mut report.reason));
    report
}

fn in_rule(rule: &mut RuleReport, bound: &BoundRule, error: Option<Error>) {
    if bound.reads_redacted && rule.observed_is_data {
        rule.observed = Some(REDACTED.into());
    }
    if bound.names_redacted {
        (rule.demands, rule.sql) = (None, None);
    }
    if let Some(error) = error {
        let is_withheld = bound.names_redacted && error.subject == Some(Subject::Value);
        let line = rule.line.map(|line| format!("line {line}: ")).unwrap_or_default();
        let file = rule.file.as_ref().map(|file| format!("{file}: ")).unwrap_or_default();
        rule.message = Some(file + &line + if is_withheld { WITHHELD } else { &error.message });
    }
}

/// For an error that ends the job. Of the user's text, only `--where` can be quoted in it.
pub(crate) fn error(request: &Request, redaction: &Redaction, mut error: Error) -> Error {
    if error.subject == Some(Subject::Value) && request.filter.iter().any(|sql| redaction.is_named_in(sql)) {
        error.message = format!("--where: {WITHHELD}");
    }
    let file = if let Some(Subject::File(location)) = &mut error.subject { Some(location) } else { None };
    redaction.conceal(file.into_iter().chain([&mut error.message]));
    error
}
