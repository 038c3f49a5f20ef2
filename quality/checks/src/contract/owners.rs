//! Who is to act when a rule fails, and why the rule matters.

use icegauge_common::yaml::Node;
use itertools::Itertools;

use super::Compiler;

/// Every rule has a copy.
const MOST_OWNER_CHARS: usize = 1024;

impl Compiler<'_> {
    /// Gives the rules from this index on the element's owner, unless something nearer to them has named one.
    pub(super) fn own_from(&mut self, first: usize, element: &Node) {
        let custom = element.items_of("customProperties").iter();
        let mut named =
            custom.filter(|it| it.text_of("property").is_some_and(|name| name.eq_ignore_ascii_case("owner")));
        self.give_owner(first, named.find_map(|it| joined(it.items_of("value").iter().flat_map(Node::text))));
    }

    /// For a quality rule, a relationship or a service level, whose description is of the rule and not of a column.
    pub(super) fn describe_from(&mut self, first: usize, node: &Node) {
        let description = joined(node.text_of("description"));
        for rule in self.set.rules[first..].iter_mut().filter(|rule| rule.description.is_none()) {
            rule.description.clone_from(&description);
        }
        self.own_from(first, node);
    }

    /// The team's present owners, or else the team. Before version 3.1 a team was the list of its members.
    pub(super) fn own_by_team(&mut self) {
        let Some(team) = self.contract.root.get("team") else { return };
        let is_owner = |member: &&Node| {
            let has_left = member.text_of("dateOut").is_some();
            !has_left && member.text_of("role").is_some_and(|role| role.to_lowercase().contains("owner"))
        };
        let members = team.get("members").unwrap_or(team).items().iter();
        let owners = joined(members.filter(is_owner).filter_map(|member| member.text_of("username")));
        self.give_owner(0, owners.or_else(|| joined(team.text_of("name"))));
    }

    fn give_owner(&mut self, first: usize, owner: Option<String>) {
        let Some(owner) = owner.map(|owner| owner.chars().take(MOST_OWNER_CHARS).collect::<String>()) else { return };
        self.set.rules[first..].iter_mut().for_each(|rule| _ = rule.owner.get_or_insert_with(|| owner.clone()));
    }
}

fn joined<'a>(texts: impl IntoIterator<Item = &'a str>) -> Option<String> {
    Some(texts.into_iter().map(str::trim).filter(|text| !text.is_empty()).join(", ")).filter(|all| !all.is_empty())
}
