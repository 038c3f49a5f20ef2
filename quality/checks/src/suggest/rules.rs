//! Suggestions as a rules file.

use icegauge_common::schema::ColumnName;

use super::{Guess, Promise, Step, Subject, column_name, list, literal, scalar, why_rows};

pub fn lines(subjects: &[&Subject]) -> Vec<String> {
    let mut lines = vec![if subjects.is_empty() { "rules: []" } else { "rules:" }.to_owned()];
    let mut last_column = None;
    for subject in subjects {
        match subject {
            Subject::Schema(columns) => {
                lines.extend(["  - check: schema  # the columns and types of today", "    columns:"].map(String::from));
                let typed =
                    |step: &Step| format!("{{name: {}, type: {}}}", literal(&step.name), literal(&step.type_name));
                lines.extend(columns.iter().map(|step| format!("      - {}", typed(step))));
            }
            Subject::Rows { min, now } => {
                lines.push(format!("  - {{check: metric, metric: rows, min: {min}}}  # {}", why_rows(*now)))
            }
            Subject::Column { name, path, guess } => {
                if last_column.replace(name) != Some(name) {
                    let type_name = path.last().map_or("", |step| &step.type_name);
                    let family = type_name.split('(').next().unwrap_or_default();
                    lines.push(format!("\n  # {} ({})", scalar(&name.to_string()), scalar(family)));
                }
                lines.push(format!("  {}", guess.line(&rule(name, guess))));
            }
        }
    }
    lines
}

fn rule(name: &ColumnName, guess: &Guess) -> String {
    let (check, keys) = match &guess.promise {
        Promise::NotNull => ("not_null", String::new()),
        Promise::Unique => ("unique", String::new()),
        Promise::Allowed(values) => ("allowed", format!(", values: {}", list(values))),
        Promise::Format(format) => ("pattern", format!(", format: {format}")),
        Promise::Shape(regex) => ("pattern", format!(", regex: {}", literal(regex))),
        Promise::Range { min, max: None } => ("range", format!(", min: {min}")),
        Promise::Range { min, max: Some(max) } => ("range", format!(", min: {min}, max: {max}")),
        Promise::Since(day) => ("range", format!(", min: \"{day}\"")),
    };
    let tolerance = if guess.outliers > 0 { format!(", max_failed: {}", guess.outliers) } else { String::new() };
    format!("- {{check: {check}, column: {}{keys}{tolerance}}}", column_name(name))
}
