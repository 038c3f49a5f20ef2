//! Foreign keys.

use icegauge_common::yaml::Node;
use icegauge_common::{Context, Error, Result};
use itertools::Itertools;

use super::objects::{Reference, physical_path};
use super::{Compiler, Path, invalid, keys, name_at, stored_column};
use crate::checks::lookup::Lookup;
use crate::other_table::SAME_TABLE;
use crate::{Check, Rule, names};

impl Compiler<'_> {
    pub(super) fn relationships(&mut self, element: &Node, path: &Path) {
        for node in element.items_of("relationships") {
            self.unknown_keys(node, keys::RELATIONSHIP, path);
            let rule =
                self.foreign_key(node, path).unwrap_or_else(|error| invalid(name_at("lookup", path), "lookup", error));
            self.set.rules.push(Rule { line: Some(node.line), ..rule });
            self.describe_from(self.set.rules.len() - 1, node);
        }
    }

    fn foreign_key(&self, node: &Node, path: &Path) -> Result<Rule> {
        node.optional("type", |word| word.one_of(&[("foreignKey", ())]))?;
        let own_paths = |node: &Node| node.texts()?.iter().map(|text| self.own_path(text)).collect::<Result<Vec<_>>>();
        let from = node.optional("from", own_paths)?.or((!path.is_empty()).then(|| vec![path.to_vec()]));
        let from = from.context(|| "`from` is missing")?;
        let to: Vec<Reference> =
            node.required("to", |node| node.texts()?.iter().map(|text| self.contract.reference(text)).collect())?;
        if to.is_empty() || from.len() != to.len() || !to.iter().map(|key| &key.object_name).all_equal() {
            return Err(Error::new("`to` needs one property for each of `from`, all in one object"));
        }
        let columns = from.iter().map(|path| self.column(path)).collect_vec();
        let table = if self.is_own(&to[0]) { SAME_TABLE.into() } else { self.contract.table(&to[0].object_name)? };
        let key = to.iter().map(|key| stored_column(&key.path)).collect();
        Ok(Rule::new(names::call("lookup", &columns), Check::rows(Lookup { columns, table: table.into(), key })))
    }

    pub(super) fn is_own(&self, reference: &Reference) -> bool {
        reference.object.is_some_and(|object| std::ptr::eq(object, self.object))
    }

    /// A property of the scanned object, with or without the object's name.
    fn own_path(&self, text: &str) -> Result<Vec<String>> {
        if !text.contains(['.', '/']) {
            return Ok(physical_path(Some(self.object), [text]));
        }
        let reference = self.contract.reference(text)?;
        self.is_own(&reference).then_some(reference.path).context(|| format!("`{text}` is not in this object"))
    }
}
