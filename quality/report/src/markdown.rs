//! The report as a pull request's comment. It holds no data values.

use icegauge_common::report::Report;
use icegauge_common::words;
use itertools::Itertools;

use crate::Options;
use crate::inert::{inert, sql_lines};
use crate::view::{Outcome, Rule, Summary, Values, label};

/// The bytes that each of the five lists may take. GitHub refuses a comment of more than 65,536 characters.
const LIST_BYTES: usize = 12_000;
const LONGEST_TEXT: usize = 300;

pub fn report(report: &Report, options: &Options) -> String {
    let summary = Summary::new(report, options, Values::Withheld);
    let status = if summary.partial { "is being scanned".into() } else { label(summary.outcome) };
    let score = summary.score.map(|score| format!(", score {}", words::score(Some(score)))).unwrap_or_default();
    let mut blocks = vec![format!("### {} {}: {status}{score}", mark(summary.outcome), text(&summary.name))];
    blocks.extend(summary.reason.as_ref().map(|reason| format!("Why: {}", text(reason))));
    blocks.push(format!("{}. {}", summary.tally, summary.change.join(" ")).trim_end().into());
    if !summary.dimensions.is_empty() {
        let (names, scores): (Vec<_>, Vec<_>) =
            summary.dimensions.iter().map(|(name, score)| (name.clone(), words::score(Some(*score)))).unzip();
        blocks.push([row(&names), row(&vec!["--:".into(); names.len()]), row(&scores)].join("\n"));
    }
    let (broken, rest): (Vec<_>, Vec<_>) = summary.worst_first().partition(|rule| rule.outcome.needs_attention());
    if !broken.is_empty() {
        blocks.push(rules(&broken));
        blocks.push(bounded(broken.iter().filter_map(|rule| why(rule)).collect_vec().into_iter()));
    }
    if !rest.is_empty() {
        let title = words::counted(rest.len() as u64, if broken.is_empty() { "rule" } else { "other rule" });
        blocks.push(format!("<details><summary>{title}</summary>\n\n{}\n\n</details>", rules(&rest)));
    }
    if let Some(partitions) = &report.partitions {
        let flawed = partitions.iter().filter(|partition| !partition.rules.is_empty()).count() as u64;
        let all = words::counted(partitions.len() as u64, "partition");
        blocks.push(format!("Rows missed a rule in {} of {all}.", words::count(flawed)));
    }
    let not_run = summary.not_run.iter().map(|it| format!("- Not run: {} ({})", text(&it.name), text(&it.reason)));
    blocks.push(bounded(not_run));
    blocks.push(bounded(summary.warnings.iter().map(|warning| format!("- Warning: {}", text(warning)))));
    blocks.push(format!("<sub>icegauge · {}</sub>", summary.facts.iter().map(|fact| text(fact)).join(" · ")));
    blocks.iter().filter(|block| !block.is_empty()).join("\n\n") + "\n"
}

fn mark(outcome: Outcome) -> &'static str {
    match outcome {
        Outcome::Error | Outcome::Failed => "❌",
        Outcome::Warning => "⚠️",
        Outcome::NoData => "➖",
        Outcome::Passed => "✅",
    }
}

fn rules(rules: &[&Rule]) -> String {
    let line = |rule: &&Rule| {
        let owner = rule.owner.as_ref().map(|owner| format!("owner: {}", text(owner)));
        let result = std::iter::once(rule.result.clone()).chain(rule.remarks()).map(|remark| text(&remark)).join(", ");
        row(&[
            format!("{} {}", mark(rule.outcome), label(rule.outcome)),
            [Some(code(&rule.name)), rule.description.as_deref().map(text), owner].into_iter().flatten().join("<br>"),
            rule.score.clone(),
            words::count(rule.ignored_nulls),
            rule.needs.clone(),
            std::iter::once(result).chain(rule.demand_remark.as_deref().map(text)).join("<br>"),
        ])
    };
    let header = "| Status | Rule | Score | Nulls ignored | Needs | Result |\n| --- | --- | --: | --: | --: | --- |";
    format!("{header}\n{}", bounded(rules.iter().map(line)))
}

/// An item of a list, with the rule's causes and its SQL.
fn why(rule: &Rule) -> Option<String> {
    let causes = rule.causes.iter().flat_map(|causes| &causes.sentences);
    let mut lines = causes.map(|sentence| format!("- {}", text(sentence))).collect_vec();
    if let Some(sql) = rule.brief_sql() {
        let fence = fence(sql, 3);
        lines.extend([format!("{fence}sql")].into_iter().chain(sql_lines(sql)).chain([fence]));
    }
    (!lines.is_empty()).then(|| format!("- {}\n  {}", code(&rule.name), lines.join("\n  ")))
}

/// A bar ends a cell even within code. Parsers disagree on one that follows two backslashes, so none does.
fn row(cells: &[String]) -> String {
    format!("| {} |", cells.iter().map(|cell| cell.replace(r"\|", r"\u{5c}|").replace('|', r"\|")).join(" | "))
}

fn bounded(lines: impl ExactSizeIterator<Item = String>) -> String {
    let (total, mut bytes) = (lines.len(), 0);
    let fits = |line: &String| {
        bytes += line.len() + 1;
        bytes <= LIST_BYTES
    };
    let kept = lines.take_while(fits).collect_vec();
    match total - kept.len() {
        0 => kept.join("\n"),
        more => format!("{}\n\nAnd {} more.", kept.join("\n"), words::count(more as u64)),
    }
}

/// Plain words stay as they are. Anything else is code: escaping alone would not stop a link or an @mention.
fn text(text: &str) -> String {
    let plain = |word: &str| {
        let word = word.trim_end_matches([',', '.', ':', ';']);
        word.chars().all(char::is_alphabetic) || word.chars().all(|c| c.is_ascii_digit() || ",.:-%".contains(c))
    };
    if text.len() <= LONGEST_TEXT && text.split(' ').all(plain) { text.to_owned() } else { code(text) }
}

fn code(text: &str) -> String {
    let text = inert(text);
    let text = match text.char_indices().nth(LONGEST_TEXT) {
        Some((end, _)) => format!("{}…", &text[..end]),
        None => text.into_owned(),
    };
    let fence = fence(&text, 1);
    let pad = if fence.len() > 1 || text.is_empty() { " " } else { "" };
    format!("{fence}{pad}{text}{pad}{fence}")
}

/// More backticks than the text has in a row, so that it cannot end its own code.
fn fence(text: &str, least: usize) -> String {
    "`".repeat(text.split(|c| c != '`').map(|run| run.len() + 1).fold(least, usize::max))
}
