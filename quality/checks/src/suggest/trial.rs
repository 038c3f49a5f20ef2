//! Which candidates are kept, once they have been tried on every row.

use icegauge_common::report::{RuleReport, Status};
use icegauge_common::words::counted;
use itertools::Itertools;

use super::guess::is_nearly_all;
use super::{Guess, Promise, Subject, Suggestion, quoted};

/// `verdicts` has one for each candidate. Of a column's rules on its values, the first that holds or nearly holds stays.
pub fn confirmed(candidates: Vec<Suggestion>, verdicts: &[RuleReport]) -> Vec<Suggestion> {
    let judged = |(Suggestion(subject), verdict): (Suggestion, &RuleReport)| match subject {
        _ if verdict.status == Status::Passed => Some(subject),
        Subject::Column { name, path, guess } if verdict.status == Status::Failed => {
            Some(Subject::Column { name, path, guess: nearly(guess, verdict)? })
        }
        Subject::Column { .. } | Subject::Schema(_) | Subject::Rows { .. } => None,
    };
    let kept = candidates.into_iter().zip(verdicts).filter_map(judged);
    kept.dedup_by(are_alternatives).map(Suggestion).collect()
}

fn are_alternatives(first: &Subject, second: &Subject) -> bool {
    let is_on_values = |guess: &Guess| !matches!(guess.promise, Promise::NotNull | Promise::Unique);
    match (first, second) {
        (Subject::Column { path, guess, .. }, Subject::Column { path: other_path, guess: other, .. }) => {
            path == other_path && is_on_values(guess) && is_on_values(other)
        }
        _ => false,
    }
}

/// A rule that a few rows break is most likely a true one, and those rows are at fault.
fn nearly(guess: Guess, verdict: &RuleReport) -> Option<Guess> {
    let (passed, misses) = (verdict.counts.passed, verdict.counts.misses());
    let what = match guess.promise {
        _ if !is_nearly_all(passed, passed + misses) => return None,
        Promise::NotNull => counted(misses, "null"),
        Promise::Unique => format!("{} with a repeated value", counted(misses, "row")),
        Promise::Format(_) | Promise::Shape(_) => {
            let example = verdict.examples.iter().flat_map(|it| it.values.values()).find_map(|value| value.as_str());
            let example = example.map(|text| format!(", such as {}", quoted(text))).unwrap_or_default();
            format!("{} of another shape{example}", counted(misses, "value"))
        }
        // These were counted beforehand, so the table has changed since.
        Promise::Allowed(_) | Promise::Range { .. } | Promise::Since(_) => return None,
    };
    Some(Guess { is_off: true, why: format!("CHECK: it would hold but for {what}"), ..guess })
}
