//! One entry of `tables`. Its keys are `scan`'s options.

use crate::upkeep::Upkeep;
use std::path::PathBuf;

use chrono::NaiveTime;
use icegauge_common::csv::CsvOptions;
use icegauge_common::history::ProjectEntry;
use icegauge_common::report::Severity;
use icegauge_common::request::Request;
use icegauge_common::yaml::{Content, Node};
use icegauge_common::{Context, Error, Result, location};

use super::pattern::{Pattern, path};
use super::{Surroundings, pairs, period, word};
use crate::schedule::Schedule;

/// `defaults` may have all but the first two.
const KEYS: [&str; 25] = [
    "table",
    "name",
    "exclude",
    "rules",
    "watch",
    "explain",
    "object",
    "vars",
    "only",
    "ref",
    "where",
    "columns",
    "map",
    "delimiter",
    "null",
    "redact",
    "no_values",
    "no_profile",
    "by_partition",
    "allow_empty",
    "results",
    "maintain",
    "every",
    "at",
    "on_commit",
];

#[derive(Clone)]
pub struct Table {
    /// Distinct within the project.
    pub name: String,
    /// Without the rules' text.
    pub request: Request,
    /// Of a pattern: why its listing cannot be trusted.
    pub fault: Option<Error>,
    pub(crate) schedule: Schedule,
    pub(crate) upkeep: Option<Upkeep>,
    pub(crate) pattern: Option<Pattern>,
    /// Whether a pattern gave it.
    pub(crate) is_found: bool,
    /// The indexes of the project file's entries that name it or match it.
    pub(crate) entries: Vec<usize>,
}

pub(super) fn defaults(node: &Node) -> Result<Node> {
    node.only(&KEYS[2..]).map(|()| node.clone())
}

impl Table {
    pub(super) fn read(entry: &Node, defaults: Option<&Node>, around: &Surroundings) -> Result<Self> {
        let table = match &entry.content {
            Content::Text(_) => word(entry)?,
            _ => entry.only(&KEYS).and_then(|()| entry.required("table", word))?,
        };
        location::refuse_secrets(&table)?;
        let layers: Vec<&Node> = defaults.into_iter().chain([entry]).collect();
        // The table's own key wins, and its null switches the default off.
        let holder =
            |key| layers.iter().rfind(|it| it.get(key).is_some()).filter(|it| !it.get(key).is_some_and(Node::is_null));
        let text = |key| holder(key).map(|node| node.required(key, word)).transpose();
        let verbatim = |key| holder(key).map(|node| node.required(key, Node::text).map(str::to_owned)).transpose();
        let flag = |key| holder(key).map(|node| node.required(key, Node::flag)).transpose();
        let words = |list: &Node| list.items().iter().map(word).collect::<Result<Vec<_>>>();
        let list = |key| holder(key).map_or(Ok(Vec::new()), |node| node.required(key, words));
        let path = |typed: &str| path(typed, around.folder);
        let mut files = list("rules")?.iter().map(|file| path(file)).collect::<Result<Vec<_>>>()?.into_iter();
        let rules_file = files.next();
        let watch = holder("watch").map(|node| node.required("watch", watch)).transpose()?;
        let mut request = Request {
            base: around.folder.to_owned(),
            watch: watch.unwrap_or(rules_file.is_none().then_some(Severity::Warn)),
            // The stand-in rules of a table that has none are not worth a second pass.
            explain: flag("explain")?.unwrap_or(rules_file.is_some()),
            rules_file,
            more_rules_files: files.collect(),
            csv: CsvOptions { delimiter: verbatim("delimiter")?, null: verbatim("null")? },
            object: text("object")?,
            results: text("results")?,
            only: list("only")?,
            reference: text("ref")?,
            filter: text("where")?,
            columns: list("columns")?,
            no_values: flag("no_values")?.unwrap_or_default(),
            no_profile: flag("no_profile")?.unwrap_or_default(),
            by_partition: flag("by_partition")?.unwrap_or_default(),
            allow_empty: flag("allow_empty")?.unwrap_or_default(),
            table,
            ..Request::default()
        };
        let mut exclude = Vec::new();
        // These add up, so that a table which redacts one more column does not give the others away.
        for layer in layers.iter().rev() {
            request.redact.extend(layer.optional("redact", words)?.unwrap_or_default());
            exclude.extend(layer.optional("exclude", words)?.unwrap_or_default());
            for (name, value) in layer.optional("vars", pairs)?.unwrap_or_default() {
                request.variables.entry(name).or_insert(value);
            }
            for (from, to) in layer.optional("map", pairs)?.unwrap_or_default() {
                request.maps.push((from, path(&to)?));
            }
        }
        request.variables.extend(around.given.clone());
        let every = holder("every").map(|node| node.required("every", period)).transpose()?;
        let at = text("at")?.map(|time| time_of_day(&time).context(|| "`at`")).transpose()?;
        if every.is_none() && entry.text_of("at").is_some() {
            return Err(Error::new("`at` needs `every`, such as `every: 1d`"));
        }
        let on_commit = flag("on_commit")?.unwrap_or(every.is_none());
        let pattern = Pattern::parse(&request.table, &exclude, around.folder)?;
        if pattern.is_none() && entry.get("exclude").is_some() {
            return Err(Error::new("`exclude` needs a `table` that is a pattern, such as `prod.sales.*`"));
        }
        let table = &request.table;
        let name = text("name")?;
        let name =
            name.unwrap_or_else(|| if table.contains('*') { table } else { location::split(table).1 }.to_owned());
        let schedule = Schedule { every, at: at.unwrap_or(NaiveTime::MIN), on_commit };
        let upkeep = holder("maintain").map(|node| node.required("maintain", Upkeep::read)).transpose()?.flatten();
        Ok(Self { name, request, fault: None, schedule, upkeep, pattern, is_found: false, entries: Vec::new() })
    }

    /// One of a pattern's tables, with the pattern's keys.
    pub(super) fn found(&self, name: String, table: String) -> Self {
        let entry = self.request.entry.clone();
        let entry = entry.map(|entry| ProjectEntry { name: name.clone(), table: table.clone(), ..entry });
        let (request, schedule) = (Request { table, entry, ..self.request.clone() }, self.schedule.clone());
        Self {
            name,
            request,
            fault: None,
            schedule,
            upkeep: self.upkeep.clone(),
            pattern: None,
            is_found: true,
            entries: Vec::new(),
        }
    }

    /// How a listing may spell it: as a catalog's name, or as a location.
    pub(super) fn spellings(&self) -> Vec<String> {
        let Request { table, base, .. } = &self.request;
        [table.clone()].into_iter().chain(path(table, base)).collect()
    }

    pub(crate) fn is_among(&self, entries: &[usize]) -> bool {
        self.entries.iter().any(|entry| entries.contains(entry))
    }

    /// The rules are read for each scan, so an edit needs no restart.
    pub fn request_with_rules(&self) -> Request {
        let Request { rules_file, more_rules_files, .. } = &self.request;
        let files: Vec<PathBuf> = rules_file.iter().chain(more_rules_files).map(PathBuf::from).collect();
        icegauge_checks::read_files(self.request.clone(), &files)
    }
}

fn watch(node: &Node) -> Result<Option<Severity>> {
    match node.flag() {
        Ok(is_on) => Ok(is_on.then_some(Severity::Warn)),
        Err(_) => {
            let (warn, error) = (Some(Severity::Warn), Some(Severity::Error));
            node.one_of(&[("true", warn), ("false", None), ("warn", warn), ("error", error)])
        }
    }
}

fn time_of_day(text: &str) -> Result<NaiveTime> {
    text.parse().ok().context(|| format!("`{text}` is no time of day such as 06:30, in UTC"))
}
