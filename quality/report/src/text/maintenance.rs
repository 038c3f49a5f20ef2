//! What the upkeep of a table has done, or would do, for a terminal.

use console::Style;
use icegauge_common::maintenance::{Maintained, StepStatus};

use super::grid::paint;
use super::{Page, look};
use crate::Options;
use crate::view::Outcome;

pub(crate) fn maintenance(table: &str, maintained: &Maintained, options: &Options) -> String {
    let mut page = Page { lines: Vec::new(), options };
    page.wrapped(0, table.split(' '), " ", &Style::new().bold());
    for step in &maintained.steps {
        let (mark, style) = match step.outcome.status {
            StepStatus::Done => look(Outcome::Passed),
            StepStatus::Planned => look(Outcome::Warning),
            StepStatus::Error => look(Outcome::Failed),
            StepStatus::NothingToDo | StepStatus::Skipped => ('-', Style::new().dim()),
        };
        page.lines.push(paint(&format!("{mark} {}", step.step.name()), &style, options));
        page.wrapped(4, step.outcome.summary.split(' '), " ", &Style::new());
    }
    if maintained.steps.iter().any(|step| step.outcome.status == StepStatus::Planned) {
        page.lines.extend([String::new(), "Nothing was changed. Add --apply to do it.".into()]);
    }
    page.lines.join("\n") + "\n"
}
