//! `allowed`, for a column of codes.

use std::cmp::Reverse;

use icegauge_common::schema::Type;
use icegauge_common::words::{count, counted};
use itertools::Itertools;

use super::guess::{Profiled, whole_text};
use super::{Details, Guess, Promise, are_few, quoted};

const MOST_CODES: u64 = 50;
/// Room for the stray values beside a full set of codes.
const MOST_STRAYS: u64 = 10;
/// A set of values looks closed when each was seen about this often.
const ROWS_PER_CODE: u64 = 10;
/// A small table is often one day's or one region's.
const ROWS_FOR_ONE_CODE: u64 = 100;
/// A longer value is prose, and no code.
const MOST_CODE_BYTES: usize = 100;
/// A value is a stray if every ordinary code is this many times as common.
const RARITY: u64 = 50;
const MOST_NAMED: usize = 3;

fn may_be_codes(it: &Profiled) -> Option<u64> {
    let is_short = it.figures.length.as_ref().and_then(|it| it.max).is_none_or(|most| most <= MOST_CODE_BYTES as u64);
    let distinct = it.exact_distinct().filter(|distinct| (1..=MOST_CODES + MOST_STRAYS).contains(distinct))?;
    let least_values = if distinct == 1 { ROWS_FOR_ONE_CODE } else { distinct * ROWS_PER_CODE };
    (*it.column.ty() == Type::String && is_short && it.values() >= least_values).then_some(distinct)
}

/// A profile lists only the commonest values.
pub(super) fn need_a_query(it: &Profiled) -> bool {
    !it.column.is_element() && may_be_codes(it).is_some_and(|distinct| distinct > it.figures.top.len() as u64)
}

pub(super) fn allowed(it: &Profiled, details: &Details) -> Option<Guess> {
    let distinct = may_be_codes(it)?;
    let mut codes: Vec<(&str, u64)> = match details.codes.get(&it.id()) {
        Some(codes) => codes.iter().map(|(code, count)| (code.as_str(), *count)).collect(),
        None => it.figures.top.iter().map(|top| Some((whole_text(&top.value)?, top.count))).collect::<Option<_>>()?,
    };
    if codes.len() as u64 != distinct || codes.iter().any(|(code, _)| code.len() > MOST_CODE_BYTES) {
        return None;
    }
    codes.sort_by_key(|&(code, count)| (Reverse(count), code));
    let strays = take_strays(&mut codes, it.values());
    // The share of values that were seen once is the chance that the next is a new one (Good and Turing).
    let seen_once = codes.iter().filter(|(_, count)| *count == 1).count() as u64;
    let is_open = seen_once * 100 > it.values() || (seen_once > 1 && seen_once * 4 > codes.len() as u64);
    if codes.len() as u64 > MOST_CODES || is_open {
        return None;
    }
    let outliers = strays.iter().map(|(_, count)| count).sum();
    let why = match codes.last()? {
        (_, rarest) if strays.is_empty() => format!(
            "{} in {} values; the rarest is in {}",
            counted(codes.len() as u64, "code"),
            count(it.values()),
            count(*rarest)
        ),
        _ => {
            let named = strays.iter().take(MOST_NAMED).map(|(code, n)| format!("{} ({})", quoted(code), count(*n)));
            let more = if strays.len() > MOST_NAMED { " and others" } else { "" };
            format!("CHECK: {} left out: {}{more}", counted(outliers, "stray value"), named.format(", "))
        }
    };
    let values = codes.iter().map(|(code, _)| (*code).to_owned()).sorted().collect();
    Some(Guess { outliers, ..Guess::new(Promise::Allowed(values), why) })
}

/// Takes out what is far rarer than every code, or is a blank or a commoner code in another case or with spaces around
/// it. The codes come commonest first.
fn take_strays<'a>(codes: &mut Vec<(&'a str, u64)>, values: u64) -> Vec<(&'a str, u64)> {
    let plain = |code: &str| code.trim().to_lowercase();
    let is_misspelt = |&(code, count): &(&str, u64)| {
        let is_meant = |&(other, its_count): &(&str, u64)| its_count / 10 >= count && plain(other) == plain(code);
        are_few(count, values) && (code.trim().is_empty() || codes.iter().any(is_meant))
    };
    let (mut strays, mut kept): (Vec<_>, Vec<_>) = codes.iter().copied().partition(is_misspelt);
    let rows_from = |at: usize| kept[at..].iter().map(|(_, count)| count).sum::<u64>();
    let is_cliff = |&at: &usize| kept[at - 1].1 / RARITY >= kept[at].1 && rows_from(at) <= values / 1000;
    let cliff = (1..kept.len()).find(is_cliff).unwrap_or(kept.len());
    strays.extend(kept.drain(cliff..));
    *codes = kept;
    strays
}
