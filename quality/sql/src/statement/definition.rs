//! The parts of `CREATE TABLE` and `ALTER TABLE`, as MaxCompute's and Spark's users type them.

use datafusion::sql::sqlparser::tokenizer::Token;
use icegauge_common::definition::{Alteration, CONNECTION, Definition, LIFECYCLE, NewColumn, PartitionTerm, SortTerm};
use icegauge_common::schema::{Field, Type};
use icegauge_common::value::narrowest_type;
use icegauge_common::{Error, Result};

use super::words::Words;
use crate::syntax::{MAX_NESTING, arrow_type, from_parser};

impl Words<'_> {
    /// All between a new table's name and its query, if it has one.
    pub(super) fn definition(&mut self) -> Result<Definition> {
        let mut table = Definition::default();
        if *self.ahead(0) == Token::LParen {
            self.list(|words| words.member(&mut table))?;
        }
        while self.clause(&mut table)? {}
        let is_key =
            |column: &&mut NewColumn| table.primary_key.iter().any(|key| key.eq_ignore_ascii_case(&column.field.name));
        table.columns.iter_mut().filter(is_key).for_each(|column| column.field.required = true);
        Ok(table)
    }

    fn member(&mut self, table: &mut Definition) -> Result<()> {
        if self.take("PRIMARY KEY") {
            table.primary_key = self.list(Self::name)?;
        } else {
            let column = self.column()?;
            table.primary_key.extend(self.take("PRIMARY KEY").then(|| column.field.name.clone()));
            table.columns.push(NewColumn { comment: self.comment()?.or(column.comment), ..column });
        }
        Ok(())
    }

    /// Says whether there was one.
    fn clause(&mut self, table: &mut Definition) -> Result<bool> {
        if let Some(comment) = self.comment()? {
            table.properties.insert("comment".into(), comment);
        } else if self.take_any(&["PARTITIONED BY", "PARTITION BY"]) {
            table.partitioning = self.list(|words| words.partition(&mut table.columns))?;
        } else if self.take_any(&["SORTED BY", "WRITE ORDERED BY"]) {
            table.sort = self.loose_list(Self::sort_term)?;
        } else if self.take("WITH CONNECTION") {
            table.properties.insert(CONNECTION.into(), self.name()?);
        } else if self.take("LOCATION") {
            table.location = Some(self.text()?);
        } else if self.take("LIFECYCLE") {
            table.properties.insert(LIFECYCLE.into(), self.count()?.to_string());
        } else if self.take_any(&["OPTIONS", "TBLPROPERTIES"]) {
            for (key, value) in self.properties()? {
                match key.eq_ignore_ascii_case("location") {
                    true => table.location = Some(value),
                    false => drop(table.properties.insert(key, value)),
                }
            }
        } else {
            return Ok(self.take_any(&["USING ICEBERG", "STORED AS ICEBERG"]));
        }
        Ok(true)
    }

    pub(super) fn alteration(&mut self) -> Result<Alteration> {
        let alteration = if self.take("ADD PARTITION FIELD") {
            Alteration::AddPartitionField(self.term()?)
        } else if self.take("DROP PARTITION FIELD") {
            Alteration::DropPartitionField(self.term()?)
        } else if self.take_any(&["ADD COLUMNS", "ADD COLUMN"]) {
            let if_absent = self.take("IF NOT EXISTS");
            Alteration::AddColumns { columns: self.loose_list(Self::column)?, if_absent }
        } else if self.take_any(&["DROP COLUMNS", "DROP COLUMN"]) {
            let if_present = self.take("IF EXISTS");
            Alteration::DropColumns { paths: self.loose_list(Self::path)?, if_present }
        } else if self.take_any(&["RENAME COLUMN", "CHANGE COLUMN"]) {
            let path = self.path()?;
            self.take("RENAME");
            self.expect("TO")?;
            Alteration::RenameColumn { path, name: self.name()? }
        } else if self.take("DROP BRANCH") {
            Alteration::DropBranch { if_present: self.take("IF EXISTS"), name: self.name()? }
        } else if self.take_any(&["SET TBLPROPERTIES", "SET PROPERTIES"]) {
            Alteration::SetProperties(self.properties()?)
        } else if self.take("SET LIFECYCLE") {
            Alteration::SetProperties([(LIFECYCLE.into(), self.count()?.to_string())].into())
        } else if self.take("UNSET TBLPROPERTIES") {
            self.take("IF EXISTS");
            Alteration::UnsetProperties(self.list(|words| Ok(words.path()?.join(".")))?)
        } else {
            return self.unexpected(
                "ADD COLUMN, DROP COLUMN, RENAME COLUMN, ADD PARTITION FIELD, DROP PARTITION FIELD, \
                 DROP BRANCH, SET TBLPROPERTIES, UNSET TBLPROPERTIES or SET LIFECYCLE",
            );
        };
        match &alteration {
            Alteration::SetProperties(set) if set.contains_key(CONNECTION) => {
                Err(Error::new("a table keeps the connection that it was made with"))
            }
            _ => Ok(alteration),
        }
    }

    fn column(&mut self) -> Result<NewColumn> {
        let mut parent = self.path()?;
        let field = self.field(parent.pop().unwrap_or_default(), 0)?;
        if self.sees("DEFAULT") {
            return Err(Error::new("a column's DEFAULT is not supported"));
        }
        let comment = self.comment()?;
        Ok(NewColumn { parent, field: Field { required: field.required || self.take("NOT NULL"), ..field }, comment })
    }

    fn comment(&mut self) -> Result<Option<String>> {
        self.take("COMMENT").then(|| self.text()).transpose()
    }

    fn field(&mut self, name: String, depth: usize) -> Result<Field> {
        let ty = self.column_type(depth)?;
        let required = !self.take("NULL") && self.take("NOT NULL");
        Ok(Field { required, ..Field::optional(0, name, ty) })
    }

    fn column_type(&mut self, depth: usize) -> Result<Type> {
        if depth > MAX_NESTING {
            return Err(Error::new(format!("a type is nested more than {MAX_NESTING} deep")));
        }
        let Some(kind) = ["ARRAY", "MAP", "STRUCT"].into_iter().find(|kind| self.take(kind)) else {
            return self.plain_type();
        };
        self.expect_sign(Token::Lt)?;
        let mut inner = |name: &str| self.field(name.into(), depth + 1);
        let ty = match kind {
            "ARRAY" => Type::List(Box::new(inner("element")?)),
            "MAP" => {
                let key = Field { required: true, ..inner("key")? };
                self.expect_sign(Token::Comma)?;
                Type::Map(Box::new([key, self.field("value".into(), depth + 1)?]))
            }
            _ => Type::Struct(self.separated(Token::Comma, |words| {
                let name = words.name()?;
                words.take_sign(Token::Colon);
                words.field(name, depth + 1)
            })?),
        };
        self.expect_sign(Token::Gt).map(|()| ty)
    }

    fn plain_type(&mut self) -> Result<Type> {
        if self.take("UUID") {
            Ok(Type::Uuid)
        } else if self.take("FIXED") {
            format!("fixed[{}]", self.list(Self::count)?[0]).parse()
        } else if self.sees("INTERVAL") {
            self.unexpected("a type that Iceberg has")
        } else {
            Ok(narrowest_type(&arrow_type(&self.parser.parse_data_type().map_err(from_parser)?)?))
        }
    }

    /// One that is followed by a type is a further column, as in Hive.
    fn partition(&mut self, columns: &mut Vec<NewColumn>) -> Result<PartitionTerm> {
        if !matches!(self.ahead(1), Token::Word(word) if !word.value.eq_ignore_ascii_case("AS")) {
            return self.term();
        }
        let column = self.column()?;
        let term = PartitionTerm { column: vec![column.field.name.clone()], transform: "identity".into(), name: None };
        columns.push(column);
        Ok(term)
    }

    fn term(&mut self) -> Result<PartitionTerm> {
        let (mut column, mut transform) = (self.path()?, "identity".to_owned());
        if *self.ahead(0) == Token::LParen {
            let function = std::mem::take(&mut column).join(".").to_lowercase();
            let mut width = None;
            self.list(|words| {
                match words.ahead(0) {
                    Token::Number(..) => width = Some(words.count()?),
                    _ if column.is_empty() => column = words.path()?,
                    _ => return words.unexpected("one column"),
                }
                Ok(())
            })?;
            transform = match (function.trim_end_matches('s'), width) {
                (kind @ ("bucket" | "truncate"), Some(width)) if !column.is_empty() => format!("{kind}[{width}]"),
                (kind @ ("identity" | "year" | "month" | "day" | "hour"), None) => kind.to_owned(),
                _ => {
                    return Err(Error::new(format!(
                        "`{function}(…)` is none of year(c), month(c), day(c), hour(c), bucket(N, c) and truncate(N, c)"
                    )));
                }
            };
        }
        Ok(PartitionTerm { column, transform, name: self.take("AS").then(|| self.name()).transpose()? })
    }

    fn sort_term(&mut self) -> Result<SortTerm> {
        let term = self.term()?;
        let descending = !self.take("ASC") && self.take("DESC");
        let nulls_first = self.take("NULLS FIRST") || (!self.take("NULLS LAST") && !descending);
        Ok(SortTerm { term, descending, nulls_first })
    }
}
