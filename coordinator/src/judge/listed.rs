//! Rules whose failures are no rows of the table: groups, gaps, or the rows of a query.

use icegauge_common::Result;
use icegauge_common::report::{Counts, Example, Groups, RuleReport, Scored, Unit};
use icegauge_measure::groups::GroupTest;
use icegauge_measure::partial::{MAX_EXAMPLES, Partial, State, Tally};
use itertools::Itertools;
use serde_json::{Map, Value as Json};

use super::require_measured;
use crate::question::Question;

/// Sets the counts, the unit and the examples.
pub(super) fn describe(question: &Question, tally: &Tally, partial: &Partial, report: &mut RuleReport) -> Result<()> {
    let mut listed: Vec<Map<String, Json>> =
        tally.listed.values().map(|text| serde_json::from_str(text)).try_collect()?;
    report.counts = tally.counts;
    report.unit = Some(match question {
        Question::Groups(check) => match check.grouping.test {
            GroupTest::Continuous(..) => Unit::Periods,
            GroupTest::Equal(..) => Unit::Groups,
            GroupTest::Within(..) => {
                let Counts { passed, failed, .. } = tally.counts;
                report.groups =
                    Some(Groups { total: passed + failed, failed, worst: listed.iter().map(group).collect() });
                Unit::Groups
            }
        },
        Question::Query(query) => {
            let judged = query.judged.map(|index| &partial.states[index]);
            judged.map(require_measured).transpose()?;
            if let Some(State::Tally(judged)) = judged {
                report.counts.passed = judged.counts.passed.saturating_sub(tally.counts.failed);
                report.counts.ignored = judged.counts.ignored;
            }
            listed.truncate(MAX_EXAMPLES);
            Unit::Rows
        }
        Question::Load(..) => Unit::Rows,
    });
    report.examples = listed.into_iter().map(|values| Example { values, ..Example::default() }).collect();
    Ok(())
}

/// A failing group is listed as its values, and then its figure.
fn group(listed: &Map<String, Json>) -> Scored {
    let part = |(name, value): (&String, &Json)| match value {
        Json::String(label) if name == "partition" && label.contains('=') => label.clone(),
        Json::String(text) => format!("{name}={text}"),
        value => format!("{name}={value}"),
    };
    Scored {
        name: listed.iter().take(listed.len().saturating_sub(1)).map(part).join("/"),
        score: Some(0.0),
        counts: Counts { failed: 1, ..Counts::default() },
        observed: listed.values().next_back().cloned(),
    }
}
