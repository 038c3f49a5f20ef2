//! A `table` with a `*` in it, which stands for any text.

use icegauge_catalog::{Catalogs, Listed};
use icegauge_common::location::{self, Location};
use icegauge_common::{Context, Error, Result};
use icegauge_table::files::names_files;
use itertools::Itertools;
use regex::Regex;

/// A table is known to it by the *rest* of its name: what follows the namespace or the folder that is listed.
#[derive(Clone)]
pub(crate) struct Pattern {
    /// That namespace or folder as it was typed, with its dot or slash.
    start: String,
    /// The same, as a listing spells it.
    listed_start: String,
    is_folder: bool,
    include: Regex,
    exclude: Vec<Regex>,
    /// How many of its characters are no `*`. Of two patterns that match a table, the one with more has it.
    pub narrowness: usize,
}

impl Pattern {
    /// `None` if the text names one table. A relative path starts at `folder`.
    pub fn parse(typed: &str, exclude: &[String], folder: &str) -> Result<Option<Self>> {
        let Some((fixed, _)) = typed.split_once('*') else { return Ok(None) };
        let is_folder = typed.contains('/') || !fixed.contains('.');
        if is_folder && names_files(typed) {
            return Ok(None);
        }
        let (start, rest) = typed.split_at(fixed.rfind(if is_folder { '/' } else { '.' }).map_or(0, |at| at + 1));
        let listed_start = match is_folder {
            true => format!("{}/", path(start, folder)?.trim_end_matches('/')),
            false => start.replace('"', "`"),
        };
        Ok(Some(Self {
            narrowness: listed_start.len() + rest.replace('*', "").len(),
            start: start.to_owned(),
            listed_start,
            is_folder,
            include: wildcard(rest)?,
            exclude: exclude.iter().map(|text| wildcard(text)).collect::<Result<_>>().context(|| "`exclude`")?,
        }))
    }

    /// The part of it that matches `rest`, which has a `*` too.
    pub fn narrowed(&self, rest: &str) -> Result<Self> {
        let narrowness = self.listed_start.len() + rest.replace('*', "").len();
        Ok(Self { include: wildcard(rest)?, narrowness, ..self.clone() })
    }

    /// `exclude` may give the whole name, its rest or its last part.
    fn matches(&self, rest: &str) -> bool {
        let last = rest.rsplit(if self.is_folder { '/' } else { '.' }).next().unwrap_or(rest);
        let is_excluded = |regex: &Regex| [&self.table(rest), rest, last].iter().any(|name| regex.is_match(name));
        self.include.is_match(rest) && !self.exclude.iter().any(is_excluded)
    }

    /// Of a table that it matches, by its name in a catalog or its absolute location.
    pub fn rest_of<'a>(&self, listed: &'a str) -> Option<&'a str> {
        listed.strip_prefix(&self.listed_start).filter(|rest| self.matches(rest))
    }

    /// Of a table that it matches, as a product or a webhook names it.
    pub fn rest_named<'a>(&self, name: &'a str) -> Option<&'a str> {
        name.strip_prefix(&self.start).or(self.is_folder.then_some(name)).filter(|rest| self.matches(rest))
    }

    pub fn listed(&self, rest: &str) -> String {
        format!("{}{rest}", self.listed_start)
    }

    /// As the project file would have it.
    pub fn table(&self, rest: &str) -> String {
        format!("{}{rest}", self.start)
    }

    pub fn name(&self, rest: &str) -> String {
        if self.is_folder { rest.to_owned() } else { self.table(rest) }
    }

    /// Every table in its namespace or folder, whether it matches or not.
    pub async fn list(&self, catalogs: &Catalogs) -> Result<Listed<String>> {
        let within = &self.listed_start[..self.listed_start.len() - 1];
        if !self.is_folder {
            catalogs.access_of(within.split('.').next().unwrap_or(within).trim_matches('`'))?;
        }
        // A folder would win over a catalog of the same name, and nothing lies below this base.
        catalogs.tables(if within.is_empty() { "/" } else { within }, "/dev/null").await
    }
}

/// A location that means the same from any folder.
pub(super) fn path(typed: &str, folder: &str) -> Result<String> {
    let is_relative = Location::parse(typed).scheme.is_empty() && !typed.starts_with('/');
    location::absolute(&if is_relative { location::join(folder, typed) } else { typed.to_owned() })
}

fn wildcard(text: &str) -> Result<Regex> {
    let regex = format!("(?s)^{}$", text.trim_end_matches('/').split('*').map(regex::escape).join(".*"));
    Regex::new(&regex).map_err(|_| Error::new("the pattern is too long"))
}
