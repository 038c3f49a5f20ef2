//! The properties whose `classification` redacts them.

use icegauge_common::yaml::Node;

use super::keys;
use super::objects::physical_name;

/// A `classification` that has one of these words keeps the property's values out of every output.
const SECRET_WORDS: [&str; 6] = ["restricted", "confidential", "sensitive", "secret", "pii", "personal"];

/// A misspelt key counts too: the error that it gets must not come with the values.
pub fn is_secret(property: &Node) -> bool {
    let entries = property.entries().unwrap_or_default().iter();
    let keys = entries.map(|entry| &entry.key).filter(|key| keys::likeness(key, "classification") >= keys::SLIP);
    let classes = keys.flat_map(|key| property.items_of(key)).filter_map(|class| class.text().ok());
    let mut words = classes.flat_map(|class| class.split(|c: char| !c.is_alphabetic()));
    words.any(|word| SECRET_WORDS.iter().any(|secret| secret.eq_ignore_ascii_case(word)))
}

/// Whether it is secret, or holds a field that is.
pub fn holds_secret(node: &Node) -> bool {
    let mut inner = ["properties", "items", "map", "key", "value"].into_iter().flat_map(|key| node.items_of(key));
    is_secret(node) || inner.any(holds_secret)
}

/// The names of an object's columns that hold a secret.
pub fn secret_columns(object: &Node) -> impl Iterator<Item = String> {
    object.items_of("properties").iter().filter(|node| holds_secret(node)).filter_map(physical_name).map(Into::into)
}
