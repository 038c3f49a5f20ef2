//! The options that several commands share.

use std::path::PathBuf;

use bytesize::ByteSize;
use clap::{Args, ValueEnum};
use icegauge_common::csv::CsvOptions;
use icegauge_common::request::Request;
use icegauge_common::{Error, Result, location};
use icegauge_scan::budget::Budget;

const LEAST_MEMORY: ByteSize = ByteSize::mib(16);

/// Which rows of which table.
#[derive(Args, Clone)]
pub struct TableOptions {
    /// A table's folder, a metadata file, the URL of either, or catalog.namespace.table; or data files, by name, glob or folder
    pub table: String,
    /// Read this snapshot, with the schema that it had
    #[arg(long, value_name = "ID", allow_negative_numbers = true, help_heading = "Rows")]
    pub snapshot: Option<i64>,
    /// Read this branch or tag
    #[arg(long = "ref", value_name = "NAME", help_heading = "Rows")]
    pub reference: Option<String>,
    /// Read the table as it was then; ISO 8601, in UTC unless it has an offset
    #[arg(long, value_name = "TIME", help_heading = "Rows")]
    pub as_of: Option<String>,
    /// Read only the rows for which this SQL is true
    #[arg(long = "where", value_name = "SQL", allow_hyphen_values = true, help_heading = "Rows")]
    pub filter: Option<String>,
    /// Read the recorded paths under FROM at TO (repeatable)
    #[arg(long = "map", value_name = "FROM=TO", value_parser = map, help_heading = "Rows")]
    pub maps: Vec<(String, String)>,
    #[command(flatten)]
    pub csv: Csv,
    /// Keep these columns' values out of every output, message and stored state
    #[arg(long, value_name = "A,B", value_delimiter = ',', help_heading = "Privacy")]
    pub redact: Vec<String>,
}

#[derive(Args, Clone)]
pub struct Csv {
    /// What separates the values of a CSV file, such as ';' or tab [default: a comma]
    #[arg(long, value_name = "CHAR", help_heading = "CSV")]
    delimiter: Option<String>,
    /// The text that stands for a null in a CSV file [default: an empty value]
    #[arg(long, value_name = "TEXT", allow_hyphen_values = true, help_heading = "CSV")]
    null: Option<String>,
}

/// Which rules.
#[derive(Args, Clone)]
pub struct RuleFiles {
    /// A rules file, an ODCS contract, or - for standard input (repeatable)
    #[arg(long, value_name = "FILE", help_heading = "Rules")]
    rules: Vec<PathBuf>,
    /// The object that describes the table, in a contract that has several
    #[arg(long, value_name = "NAME", help_heading = "Rules")]
    object: Option<String>,
    /// Fill ${NAME} in the rules (repeatable)
    #[arg(long = "var", value_name = "NAME=VALUE", value_parser = pair, help_heading = "Rules")]
    variables: Vec<(String, String)>,
    /// Run only the rules with one of these tags
    #[arg(long, value_name = "TAG", value_delimiter = ',', help_heading = "Rules")]
    only: Vec<String>,
}

/// The rules that judge rows, and what becomes of their findings.
#[derive(Args, Clone)]
pub struct RuleOptions {
    #[command(flatten)]
    files: RuleFiles,
    /// Pass even if there is not one row
    #[arg(long, help_heading = "Rules")]
    allow_empty: bool,
    /// Say why each failed rule fails: the commits, segments and values of its misses
    #[arg(long, help_heading = "Output")]
    explain: bool,
    /// Write each row that misses a rule to this .csv or .parquet file, or as Parquet to this folder
    #[arg(long, value_name = "PATH", help_heading = "Output")]
    pub failed_rows: Option<PathBuf>,
    /// Add a row for each rule to this Iceberg table, which is made on first use
    #[arg(long, value_name = "TABLE", help_heading = "Output")]
    results: Option<String>,
    /// Keep all values out of every output, message and stored state
    #[arg(long, help_heading = "Privacy")]
    no_values: bool,
}

#[derive(Args, Clone)]
#[command(next_help_heading = "Budget")]
pub struct BudgetOptions {
    /// Memory to use, such as 4GiB [default: four fifths of the container's or the machine's]
    #[arg(long, value_name = "SIZE")]
    pub memory: Option<ByteSize>,
    /// Threads that decode and compute [default: the container's or the machine's cores]
    #[arg(long, value_name = "N", value_parser = clap::value_parser!(u16).range(1..=4096))]
    pub threads: Option<u16>,
}

/// A table as a whole, for the commands that look after its files.
#[derive(Args, Clone)]
pub struct CareOptions {
    /// A table's folder, a metadata file, the URL of either, or catalog.namespace.table
    pub table: String,
    /// The files that are recorded under FROM are at TO (repeatable)
    #[arg(long = "map", value_name = "FROM=TO", value_parser = map)]
    pub maps: Vec<(String, String)>,
    #[arg(long, value_enum, default_value_t = Format::Text)]
    pub format: Format,
}

#[derive(Clone, Copy, PartialEq, ValueEnum)]
pub enum Format {
    Text,
    Json,
}

impl TableOptions {
    pub fn request(&self) -> Result<Request> {
        Ok(Request {
            table: self.table.clone(),
            base: location::absolute(".")?,
            maps: self.maps.clone(),
            csv: self.csv.options(),
            snapshot: self.snapshot,
            reference: self.reference.clone(),
            as_of: self.as_of.clone(),
            filter: self.filter.clone(),
            redact: names(&self.redact),
            ..Request::default()
        })
    }
}

impl Csv {
    pub fn options(&self) -> CsvOptions {
        CsvOptions { delimiter: self.delimiter.clone(), null: self.null.clone() }
    }
}

impl RuleFiles {
    /// With the texts of the rules files, or the reason why one cannot be read.
    pub fn applied_to(&self, request: Request) -> Request {
        let (object, variables) = (self.object.clone(), self.variables.iter().cloned().collect());
        icegauge_checks::read_files(Request { object, variables, only: names(&self.only), ..request }, &self.rules)
    }
}

impl RuleOptions {
    pub fn applied_to(&self, request: Request) -> Request {
        self.files.applied_to(Request {
            allow_empty: self.allow_empty,
            explain: self.explain,
            failed_rows: self.failed_rows.is_some(),
            results: self.results.clone(),
            no_values: self.no_values,
            ..request
        })
    }
}

impl BudgetOptions {
    pub fn budget(&self) -> Result<Budget> {
        if self.memory.is_some_and(|memory| memory < LEAST_MEMORY) {
            return Err(Error::new(format!("--memory must be at least {LEAST_MEMORY}; give a unit, as in 4GiB")));
        }
        let detected = Budget::detect();
        Ok(Budget {
            threads: self.threads.map_or(detected.threads, usize::from),
            memory: self.memory.map_or(detected.memory, |memory| memory.as_u64()),
        })
    }
}

/// A list as people type it, with spaces after its commas.
pub fn names(typed: &[String]) -> Vec<String> {
    typed.iter().map(|name| name.trim().to_owned()).filter(|name| !name.is_empty()).collect()
}

pub fn pair(text: &str) -> Result<(String, String), String> {
    text.split_once('=').map(|(name, value)| (name.to_owned(), value.to_owned())).ok_or_else(|| "it has no `=`".into())
}

/// Partition folders hold `=` too, so the one that counts is the first before a URL or an absolute path, if any.
pub fn map(text: &str) -> Result<(String, String), String> {
    let starts_location = |at: &usize| {
        let to = location::Location::parse(&text[at + 1..]);
        !to.scheme.is_empty() || to.path.starts_with(['/', '.'])
    };
    let at =
        text.match_indices('=').map(|(at, _)| at).find(starts_location).or(text.find('=')).ok_or("it has no `=`")?;
    Ok((text[..at].to_owned(), location::absolute(&text[at + 1..]).map_err(|error| error.message)?))
}
