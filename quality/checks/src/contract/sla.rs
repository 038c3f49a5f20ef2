//! Service levels. Those that say how old the data may be are checked.

use std::time::Duration;

use icegauge_common::yaml::Node;
use icegauge_common::{Error, Result, near_match};

use super::objects::{named, physical_name, physical_path};
use super::{Compiler, keys};
use crate::checks::freshness::Freshness;
use crate::{Check, names, scalar};

const AGES: [&str; 3] = ["freshness", "latency", "ly"];

impl Compiler<'_> {
    pub(super) fn service_levels(&mut self) {
        let root = self.contract.root;
        for node in root.items_of("slaProperties") {
            self.unknown_keys(node, keys::SERVICE_LEVEL, &[]);
            let property = node.text_of("property").unwrap_or("sla");
            let elements = node.text_of("element").or(root.text_of("slaDefaultElement")).unwrap_or_default();
            for element in elements.split(',').map(str::trim) {
                let Some(path) = self.element(element).transpose() else { continue };
                if AGES.contains(&property.to_lowercase().as_str()) {
                    let check = path.and_then(|path| self.freshness(node, &path)).map(Some);
                    self.add(node.line, "freshness", &[], check);
                    self.describe_from(self.set.rules.len() - 1, node);
                } else {
                    let name = names::call(property, Some(element).filter(|element| !element.is_empty()));
                    self.not_run(node.line, name, "of the service levels, only freshness and latency are checked");
                }
            }
        }
    }

    /// Its path, which is empty for the table as a whole, or nothing if it belongs to another object.
    fn element(&self, text: &str) -> Result<Option<Vec<String>>> {
        let objects = self.contract.objects();
        if text.is_empty() {
            return Ok(Some(Vec::new()));
        }
        if !text.contains(['.', '/']) {
            let has_it = |object: &Node| named(object.items_of("properties"), text).is_some();
            return Ok(match named(objects, text) {
                Some(object) if !has_it(self.object) => std::ptr::eq(object, self.object).then(Vec::new),
                _ if !has_it(self.object) && objects.iter().any(has_it) => None,
                _ => Some(physical_path(Some(self.object), [text])),
            });
        }
        let reference = self.contract.reference(text)?;
        if reference.object.is_none() {
            let hint = near_match(&reference.object_name, objects.iter().filter_map(|object| object.text_of("name")));
            return Err(Error::new(format!("`element`: the contract has no object `{}`{hint}", reference.object_name)));
        }
        Ok(self.is_own(&reference).then_some(reference.path))
    }

    fn freshness(&self, node: &Node, path: &[String]) -> Result<Check> {
        let property = path.iter().try_fold(self.object, |parent, name| {
            parent.items_of("properties").iter().find(|property| physical_name(property) == Some(name))
        });
        let options = property.and_then(|property| property.get("logicalTypeOptions"));
        let zone = options.map(|options| options.optional("defaultTimezone", scalar::zone)).transpose()?.flatten();
        Ok(Check::table(Freshness {
            column: (!path.is_empty()).then(|| self.column(path)),
            max_age: node.required("value", |value| self.age(value, node.text_of("unit")))?,
            zone,
        }))
    }

    /// A number with a unit (days, unless one is given), or a duration that has its own.
    fn age(&self, value: &Node, unit: Option<&str>) -> Result<Duration> {
        let value = self.contract.fill(value.text()?)?;
        match value.parse::<f64>() {
            Ok(_) => scalar::duration(&format!("{value}{}", unit.unwrap_or("d"))),
            Err(_) => scalar::duration(&value),
        }
    }
}
