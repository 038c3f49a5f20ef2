//! The checks, and the rules files and data contracts that ask for them. Nothing here reads a table.
//!
//! - [`checks`]: one file for each, with its keys, test, verdict and manual. They share [`keys`], [`Limits`] and
//!   [`Metric`], and one on the table is given [`Evidence`].
//! - [`parse`] gives a [`RuleSet`], from a rules file (`file`) or an ODCS contract (`contract`).
//!   [`read_files`] puts several, and all that they include, into a request, and [`parse_files`] reads them from there.
//! - [`suggest`] writes either from a profile.
//! - [`reference`]: the editor's schema and the manual's sections.

pub mod checks;
mod contract;
mod each_column;
mod evidence;
mod file;
mod files;
pub mod keys;
mod limits;
pub mod metric;
pub mod names;
pub mod other_table;
mod pattern;
pub mod reference;
mod rule;
mod scalar;
pub mod sql_text;
pub mod suggest;

use std::collections::BTreeMap;

use icegauge_common::Result;
use icegauge_common::schema::Schema;
use icegauge_common::yaml::{self, Node, Variables};

pub use self::checks::Check;
pub use self::evidence::{Evidence, Observed, Past, Verdict};
pub use self::files::{parse_files, read_files, read_text};
pub use self::limits::{End, Limits};
pub use self::metric::Metric;
pub use self::other_table::OtherTable;
pub use self::rule::{Counted, Per, Rule, RuleSet, Tolerance};
pub use self::scalar::{duration, quoting, value};

#[derive(Clone, Debug, Default)]
pub struct Options {
    /// Picks the object of a contract that has several.
    pub table_name: String,
    /// Picks that object by its own name instead.
    pub object: Option<String>,
    /// The values of `${NAME}`.
    pub variables: BTreeMap<String, String>,
    /// The columns for which a pattern may stand.
    pub schema: Schema,
}

/// Reads a rules file or an ODCS contract. A fault in one rule gives a [`Check::Invalid`]; only a fault of the whole
/// file is an error.
pub fn parse(file: &[u8], options: &Options) -> Result<RuleSet> {
    let mut set = rules_in(&yaml::load(file)?, options)?;
    names::settle(&mut set.rules);
    Ok(set)
}

/// Their names are not yet distinct.
fn rules_in(root: &Node, options: &Options) -> Result<RuleSet> {
    let variables = Variables::new(options.variables.clone());
    let set = match contract::is_contract(root) {
        true => contract::read(root, options, &variables),
        false => file::read(root, &variables, &options.schema),
    };
    variables.within_limit().and(set)
}
