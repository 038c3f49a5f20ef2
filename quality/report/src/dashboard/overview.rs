//! Domains, products and tables, each with its score and trend, worst first.
//!
//! The page is fetched again and again, so it is searched, sorted and cut here, and holds only the lines that it shows.

use std::collections::BTreeMap;

use chrono::{DateTime, Utc};
use icegauge_common::{Error, Result};
use itertools::Itertools;
use minijinja::{Value, context};

use super::line::{Gaps, Line, Standing};
use super::selection::Sort;
use super::{Frame, Problem, Selection, Table, problems};
use crate::templates;
use crate::view::label;

const TABLES_AT_FIRST: usize = 50;
const GROUPS_AT_FIRST: usize = 8;
/// "Show more" shows this many times as many.
const MORE: usize = 5;

/// A live page, of the tables as they were at `read_at`. A domain or a product that is not among them is not found.
pub fn overview(tables: &[Table], selection: &Selection, read_at: DateTime<Utc>, frame: &Frame) -> Result<String> {
    let Selection { domain, product, .. } = selection;
    let is_chosen = |table: &&Table| {
        (domain.is_none() || table.domain == *domain) && (product.is_none() || table.product == *product)
    };
    let tables = tables.iter().filter(is_chosen).collect_vec();
    let lines = tables.iter().map(|table| Line::table(table)).collect_vec();
    let mut products = products(&tables, &lines);
    let mut domains = domains(&products);
    let group = match (product, domain) {
        (None, None) => None,
        (Some(_), _) => Some(("Product", products.pop())),
        (None, Some(_)) => Some(("Domain", domains.pop())),
    };
    let group = match group {
        Some((kind, Some(line))) => {
            let domain = domains.pop().map(|domain| context! { name => domain.name, href => domain.href });
            Some(context! { kind, domain, ..with_trend(&line) })
        }
        Some((_, None)) => return Err(Error::not_found("there is no such domain or product")),
        None => None,
    };
    let by_table = lines.into_iter().into_group_map_by(|line| (line.name.clone(), line.href.clone())).into_values();
    let lines = worst_first(by_table.filter_map(|lines| lines.into_iter().reduce(Line::also_in)));
    let view = context! {
        group,
        count => lines.len(),
        failing => lines.iter().filter(|line| line.standing <= Standing::Failed).count(),
        anomalous => lines.iter().filter(|line| line.has_anomalies()).count(),
        gaps => Gaps::of(&lines).of_unknown_tables(),
        read_at => read_at.format("%H:%M:%S UTC").to_string(),
        domains => cards(&domains, selection),
        products => cards(&products, selection),
        tables => list(lines, selection),
    };
    templates::page("dashboard/overview.html", view, Some(frame))
}

fn worst_first<'a>(lines: impl Iterator<Item = Line<'a>>) -> Vec<Line<'a>> {
    lines.sorted_by(Line::worse).collect()
}

fn products<'a>(tables: &[&Table], lines: &[Line<'a>]) -> Vec<Line<'a>> {
    let members = tables.iter().zip(lines).filter_map(|(it, line)| Some(((it.product.as_ref()?, &it.domain), line)));
    worst_first(members.into_group_map().into_iter().map(|((name, domain), lines)| {
        let href = Selection { product: Some(name.clone()), ..Selection::default() }.href();
        Line::group(name, href, domain.as_ref(), &lines)
    }))
}

fn domains<'a>(products: &[Line<'a>]) -> Vec<Line<'a>> {
    let members = products.iter().filter_map(|product| Some((product.within.first()?, product)));
    worst_first(members.into_group_map().into_iter().map(|(name, products)| {
        let href = Selection { domain: Some(name.clone()), ..Selection::default() }.href();
        Line::group(name, href, None, &products)
    }))
}

fn with_trend(line: &Line) -> Value {
    context! { trend => line.trend(), ..Value::from_serialize(line) }
}

fn cards(groups: &[Line], selection: &Selection) -> Value {
    let most = selection.groups.unwrap_or(GROUPS_AT_FIRST).max(1);
    let more = Selection { groups: Some(most.saturating_mul(MORE)), ..selection.clone() };
    context! { found => groups.len(), lines => groups.iter().take(most).map(with_trend).collect_vec(), more => more.href() }
}

/// The lines come worst first, which settles ties in any other order.
fn list(mut lines: Vec<Line>, selection: &Selection) -> Value {
    let search = selection.search.to_lowercase();
    let words = search.split_whitespace().collect_vec();
    if !words.is_empty() {
        lines.retain(|line| {
            let text = line.text().to_lowercase();
            words.iter().all(|word| text.contains(word))
        });
    }
    lines.sort_by(|a, b| selection.order(a, b));
    let is_sought = |problem: &Problem| words.iter().any(|word| problem.text().to_lowercase().contains(word));
    let row = |line: &Line| context! { problems => problems::listed(line.problems, is_sought), ..with_trend(line) };
    let most = selection.tables.unwrap_or(TABLES_AT_FIRST).max(1);
    context! {
        found => lines.len(),
        lines => lines.iter().take(most).map(row).collect_vec(),
        more => Selection { tables: Some(most.saturating_mul(MORE)), ..selection.clone() }.href(),
        search => selection.search,
        kept => Selection { search: String::new(), ..selection.clone() }.parameters(),
        sorters => BTreeMap::from(Sort::ALL.map(|sort| (label(sort), sorter(sort, selection)))),
    }
}

/// Where a column's heading leads, and the direction if the list is sorted by it.
fn sorter(sort: Sort, selection: &Selection) -> Value {
    let is_current = sort == selection.sort;
    let direction = is_current.then(|| if selection.descends() { "descending" } else { "ascending" });
    context! { direction, href => Selection { sort, reverse: is_current && !selection.reverse, ..selection.clone() }.href() }
}
