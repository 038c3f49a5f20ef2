//! The statements that mend a finding, with the table's name quoted as each engine wants it.

use icegauge_common::health::{Fix, Tool};
use icegauge_common::location;
use icegauge_common::maintenance::Step;
use icegauge_table::Table;
use itertools::Itertools;

pub struct Statements {
    /// The catalog, the namespace and the table, as Spark spells them.
    spark: Vec<String>,
    trino: Vec<String>,
    /// As icegauge is given it.
    own: String,
}

impl Statements {
    /// A table that was opened by path has placeholders for its catalog and namespace.
    pub fn new(name: Option<Vec<String>>, location: &str) -> Self {
        let folder = location::split(location).1;
        let spelled = |quote: &str| match &name {
            Some(parts) => parts.iter().map(|part| identifier(part, quote)).collect(),
            None => vec!["<catalog>".into(), "<namespace>".into(), identifier(folder, quote)],
        };
        let spark: Vec<String> = spelled("`");
        let own = if name.is_some() { spark.join(".") } else { location.to_owned() };
        Self { trino: spelled("\""), spark, own }
    }

    pub fn maintain(&self, step: Step) -> Fix {
        fix(Tool::Shell, format!("icegauge maintain {} --only {} --apply", shell_word(&self.own), step.name()))
    }

    /// `arguments` follow the table's name, and start with a comma.
    pub fn spark(&self, procedure: &str, arguments: &str) -> Fix {
        let table = self.spark[1..].join(".").replace('\\', r"\\").replace('\'', r"\'");
        fix(Tool::Spark, format!("CALL {}.system.{procedure}(table => '{table}'{arguments})", self.spark[0]))
    }

    pub fn trino(&self, command: &str) -> Fix {
        // To Trino a nested namespace is one schema with dots in its name.
        let name = match self.trino.as_slice() {
            [catalog, levels @ .., table] if levels.len() > 1 => {
                let unquoted =
                    |level: &String| level.strip_prefix('"').map_or(level.clone(), |it| it[..it.len() - 1].into());
                format!("{catalog}.\"{}\".{table}", levels.iter().map(unquoted).join("."))
            }
            parts => parts.join("."),
        };
        fix(Tool::Trino, format!("ALTER TABLE {name} EXECUTE {command}"))
    }
}

pub fn manual(advice: impl Into<String>) -> Fix {
    fix(Tool::Manual, advice.into())
}

pub fn relocate(table: &Table, options: &str) -> Fix {
    let maps =
        table.resolver.maps.iter().map(|(from, to)| format!(" --map {}", shell_word(&format!("{from}={to}")))).join("");
    fix(Tool::Shell, format!("icegauge relocate {}{maps}{options}", shell_word(&table.metadata_file)))
}

fn fix(with: Tool, statement: String) -> Fix {
    Fix { with, statement }
}

fn identifier(name: &str, quote: &str) -> String {
    let is_plain = name.starts_with(|c: char| c.is_ascii_alphabetic())
        && name.chars().all(|c| c.is_ascii_alphanumeric() || c == '_');
    if is_plain { name.to_owned() } else { format!("{quote}{}{quote}", name.replace(quote, &quote.repeat(2))) }
}

fn shell_word(text: &str) -> String {
    let is_plain = text.chars().all(|c| c.is_ascii_alphanumeric() || "/:@=._-".contains(c));
    if is_plain { text.to_owned() } else { format!("'{}'", text.replace('\'', r"'\''")) }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_name_stays_a_name() {
        let sql = Statements::new(Some(["my-cat", "a", "b c", "it's`\""].map(String::from).into()), "");
        assert_eq!(sql.spark("p", "").statement, r#"CALL `my-cat`.system.p(table => 'a.`b c`.`it\'s``"`')"#);
        assert_eq!(sql.trino("p").statement, r#"ALTER TABLE "my-cat"."a.b c"."it's`""" EXECUTE p"#);
        assert_eq!(shell_word("/a b/$(x)'"), r"'/a b/$(x)'\'''");
    }
}
