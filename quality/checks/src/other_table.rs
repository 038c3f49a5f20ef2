//! Another table that a rule reads.

use std::fmt::{self, Display};

use icegauge_common::yaml::Node;
use icegauge_common::{Error, Result};

use crate::keys::{Key, Shape, words};
use crate::names::brief;

/// The name of the scanned table itself.
pub const SAME_TABLE: &str = "";

pub const TABLE: Key = Key::required("table", Shape::Text);
pub const TABLE_WHERE: Key =
    Key::optional("table_where", Shape::Text).help("SQL. The other table's other rows are left out.");
pub const REF: Key = Key::optional("ref", Shape::Value).help("A branch or a tag of the other table.");
pub const TABLES: Key = Key::optional("tables", Shape::Tables);

#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub struct OtherTable {
    pub name: String,
    /// A branch or a tag.
    pub reference: Option<String>,
    /// SQL; its other rows are left out.
    pub filter: Option<String>,
}

impl OtherTable {
    /// From the keys `table`, `ref` and `table_where`.
    pub fn read(node: &Node) -> Result<Self> {
        Ok(Self {
            name: node.required(TABLE.name, words)?,
            reference: node.optional(REF.name, words)?,
            filter: node.optional(TABLE_WHERE.name, words)?,
        })
    }

    /// A rule's `tables`, by the names that its SQL uses.
    pub fn read_all(rule: &Node) -> Result<Vec<(String, Self)>> {
        let one = |node: &Node| match node.entries() {
            Ok(_) => node.only(&[TABLE.name, REF.name, TABLE_WHERE.name]).and_then(|()| Self::read(node)),
            Err(_) => words(node).map(Self::from),
        };
        let tables = rule.optional(TABLES.name, |node| {
            if node.get("t").is_some() {
                return Err(Error::new("`t` is the table that is scanned; choose another name"));
            }
            node.entries()?.iter().map(|entry| Ok((entry.key.clone(), one(&entry.value)?))).collect()
        });
        Ok(tables?.unwrap_or_default())
    }
}

impl<T: Into<String>> From<T> for OtherTable {
    fn from(name: T) -> Self {
        Self { name: name.into(), ..Self::default() }
    }
}

impl Display for OtherTable {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(if self.name == SAME_TABLE { "the same table" } else { &self.name })?;
        self.reference.iter().try_for_each(|reference| write!(f, " at {reference}"))?;
        self.filter.iter().try_for_each(|sql| write!(f, " where {}", brief(sql)))
    }
}
