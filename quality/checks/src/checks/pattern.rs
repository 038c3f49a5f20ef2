//! `pattern`: the value has a shape.

use icegauge_common::column_ref::ColumnRef;
use icegauge_common::report::Dimension;
use icegauge_common::schema::ColumnName;
use icegauge_common::yaml::Node;
use icegauge_common::{Error, Result};
use icegauge_measure::measurement::Test;

use super::{Check, Demand, Kind, RowCheck, RowTest, Subject};
use crate::keys::{Key, Shape};
use crate::{keys, pattern};

#[derive(Debug)]
pub struct Pattern {
    pub column: ColumnName,
    /// A value passes when this is found in it: it carries its own anchors.
    pub regex: String,
}

/// The one format that no regex can describe.
#[derive(Debug)]
pub struct JsonText {
    pub column: ColumnName,
}

const JSON: &str = "json";

pub static KIND: Kind = Kind {
    name: "pattern",
    subject: Subject::Rows,
    dimension: Dimension::Conformity,
    keys: &[
        keys::COLUMN,
        Key::optional("regex", Shape::Text).alternative(),
        Key::optional("like", Shape::Text).alternative(),
        Key::optional("format", Shape::Words(format_names)).alternative(),
    ],
    read,
    manual: r"
The whole value matches a `regex`, a `like` pattern or a `format`.

| Key | Is |
| --- | --- |
| `regex` | A [Rust regex](https://docs.rs/regex/latest/regex/#syntax): no look-around or backreferences. `\d`, `\w` and `\b` are ASCII, as in Java and JavaScript; `\p{L}` is any letter. Put it in single quotes |
| `like` | SQL's `LIKE`: `%` is any text, `_` is one character, and `\` escapes |
| `format` | A name from the next table |

```yaml
rules:
  - {check: pattern, column: skus.element, regex: 'SKU-\d{4}'}
  - {check: pattern, column: email, like: '%@example.com'}
  - {check: pattern, column: email, format: email}
```

| `format` | Matches |
| --- | --- |
| `email` | `local@domain.tld` in ASCII, with no quoted parts |
| `uuid` | 32 hex digits with hyphens, in either case |
| `url`, `uri` | `scheme://host` and anything after it; `scheme:` and anything after it. No white space |
| `hostname`, `ipv4`, `ipv6`, `mac` | A host's name or address |
| `date`, `time`, `datetime` | ISO 8601. A date must be on the calendar; `datetime` takes `T` or a space, and an optional offset |
| `phone` | `+` and 7 to 15 digits |
| `integer`, `number`, `hex`, `base64`, `json` | Text in that notation |
",
};

fn format_names() -> Vec<&'static str> {
    keys::names(&pattern::FORMATS).into_iter().chain([JSON]).collect()
}

fn read(rule: &Node) -> Result<Check> {
    // Each gives a regex, or none for JSON.
    let format = |node: &Node| {
        let regexes = pattern::FORMATS.iter().map(|(name, regex)| (*name, Some(regex)));
        Ok(node.one_of(&regexes.chain([(JSON, None)]).collect::<Vec<_>>())?.cloned())
    };
    let mut given = [
        rule.optional("regex", |node| pattern::whole(node.text()?).map(Some))?,
        rule.optional("like", |node| pattern::like(node.text()?).map(Some))?,
        rule.optional("format", format)?,
    ]
    .into_iter()
    .flatten();
    match (given.next(), given.next()) {
        (Some(Some(regex)), None) => Ok(Check::rows(Pattern { column: keys::its_column(rule)?, regex })),
        (Some(None), None) => Ok(Check::rows(JsonText { column: keys::its_column(rule)? })),
        _ => Err(Error::new("give one of `regex`, `like` and `format`")),
    }
}

impl Demand for Pattern {
    fn kind(&self) -> &'static Kind {
        &KIND
    }

    fn columns(&self) -> &[ColumnName] {
        std::slice::from_ref(&self.column)
    }

    fn sentence(&self) -> String {
        match pattern::FORMATS.iter().find(|(_, regex)| *regex == self.regex) {
            Some((name, _)) => format!("in the format {name}"),
            None => format!("a match of {}", crate::names::brief(&self.regex)),
        }
    }
}

impl RowCheck for Pattern {
    fn test(&self, columns: &[ColumnRef]) -> Result<RowTest<'_>> {
        super::require_plain(columns)?;
        Ok(RowTest::Value(Test::Matches(self.regex.clone())))
    }
}

impl Demand for JsonText {
    fn kind(&self) -> &'static Kind {
        &KIND
    }

    fn columns(&self) -> &[ColumnName] {
        std::slice::from_ref(&self.column)
    }

    fn sentence(&self) -> String {
        format!("in the format {JSON}")
    }
}

impl RowCheck for JsonText {
    fn test(&self, columns: &[ColumnRef]) -> Result<RowTest<'_>> {
        super::require_plain(columns)?;
        Ok(RowTest::Value(Test::IsJson))
    }
}
