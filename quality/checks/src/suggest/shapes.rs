//! `pattern`, for text in a known format and for ids of one shape. A few values give the guesses, and the trial on
//! every row decides among them.

use std::sync::LazyLock;

use icegauge_common::schema::Type;
use icegauge_common::words::{count, regex};
use itertools::Itertools;
use regex::Regex;

use super::guess::{Profiled, whole_text};
use super::{Details, Guess, Promise, quoted};
use crate::pattern::FORMATS;

/// Ordinary words match these by chance.
const LOOSE_FORMATS: [&str; 4] = ["uri", "hostname", "hex", "base64"];
const MOST_ID_CHARS: usize = 64;
/// Fewer values than this are codes, whose shape says little about the next.
const LEAST_IDS: u64 = 20;

static TELLING_FORMATS: LazyLock<Vec<(&str, Regex)>> = LazyLock::new(|| {
    let telling = FORMATS.iter().filter(|(name, _)| !LOOSE_FORMATS.contains(name));
    telling.map(|(name, pattern)| (*name, regex(pattern))).collect()
});
/// The two ways to cut an id into parts: `AB12-3` is `AB`, `12`, `-`, `3`, or else `AB12`, `-`, `3`.
static CUTS: LazyLock<[Regex; 2]> = LazyLock::new(|| [regex("[0-9]+|[A-Za-z]+|."), regex("[0-9A-Za-z]+|.")]);

/// A column of ids has no frequent values, and its least and greatest are the likeliest to be odd.
pub(super) fn needs_samples(it: &Profiled) -> bool {
    let is_short = it.figures.length.as_ref().and_then(|it| it.mean).is_some_and(|mean| mean <= MOST_ID_CHARS as f64);
    *it.column.ty() == Type::String && is_short && it.figures.top.len() < 5 && it.exact_distinct().is_none()
}

pub(super) fn seen<'a>(it: &'a Profiled, details: &'a Details) -> Vec<&'a str> {
    let listed = it.figures.top.iter().map(|top| &top.value).chain([&it.figures.min, &it.figures.max]);
    let samples = details.samples.get(&it.id()).into_iter().flatten().map(String::as_str);
    samples.chain(listed.filter_map(whole_text)).unique().collect()
}

/// The first format that most of the values have, and the first that all have.
pub(super) fn formats(it: &Profiled, seen: &[&str]) -> Vec<Guess> {
    let first_with = |least: usize| {
        TELLING_FORMATS.iter().find(|(_, regex)| seen.iter().filter(|text| regex.is_match(text)).count() >= least)
    };
    let names = [seen.len().max(1), seen.len() / 2 + 1].into_iter().filter_map(first_with).map(|(name, _)| *name);
    let guess = |name| Guess::new(Promise::Format(name), format!("all {} values are so written", count(it.values())));
    names.dedup().map(guess).collect()
}

/// From the narrowest to the widest.
pub(super) fn shapes(it: &Profiled, seen: &[&str]) -> Vec<Guess> {
    if it.figures.distinct.is_none_or(|distinct| distinct < LEAST_IDS) {
        return Vec::new();
    }
    let mut guesses = Vec::new();
    for (cut, mixes) in CUTS.iter().zip([false, true]) {
        let Some(ids) = commonest_outline(seen, cut) else { continue };
        let example = quoted(&ids[0].concat());
        for (keeps_words, keeps_lengths) in [(true, true), (false, true), (true, false)] {
            let position = |at: usize| part(&ids.iter().map(|id| id[at]).collect_vec(), keeps_words, keeps_lengths);
            // Letters and digits in any order and number are no shape.
            if !mixes || keeps_lengths {
                let why = format!("all {} values are shaped like {example}", count(it.values()));
                guesses.push(((0..ids[0].len()).map(position).collect::<String>(), why));
            }
        }
    }
    let distinct = guesses.into_iter().unique_by(|(regex, _)| regex.clone());
    distinct.map(|(regex, why)| Guess::new(Promise::Shape(regex), why)).collect()
}

/// The parts of the values that have the same marks in the same places, if most do.
fn commonest_outline<'a>(seen: &[&'a str], cut: &Regex) -> Option<Vec<Vec<&'a str>>> {
    let looks_like_id = |text: &&&str| {
        let is_no_word = text.contains(|c: char| c.is_ascii_digit()) || !text.contains(|c: char| c.is_lowercase());
        (2..=MOST_ID_CHARS).contains(&text.len()) && text.chars().all(|c| c.is_ascii_graphic()) && is_no_word
    };
    let ids = seen.iter().filter(looks_like_id).map(|text| cut.find_iter(text).map(|it| it.as_str()).collect_vec());
    let outline = |id: &Vec<&'a str>| id.iter().map(|part| is_mark(part).then_some(*part)).collect_vec();
    ids.into_group_map_by(outline).into_values().find(|ids| ids.len() > 1 && ids.len() * 2 > seen.len())
}

fn is_mark(part: &str) -> bool {
    !part.starts_with(|c: char| c.is_ascii_alphanumeric())
}

/// A regex for what the ids have in one place. Digits are never kept as they are, since today's year is not the next.
fn part(parts: &[&str], keeps_words: bool, keeps_lengths: bool) -> String {
    let has = |test: fn(&char) -> bool| parts.iter().flat_map(|part| part.chars()).any(|c| test(&c));
    let has_digits = has(char::is_ascii_digit);
    if is_mark(parts[0]) {
        let escape = if r"\^$.|?*+()[]{}".contains(parts[0]) { r"\" } else { "" };
        return format!("{escape}{}", parts[0]);
    }
    if keeps_words && !has_digits && parts.iter().all_equal() {
        return parts[0].to_owned();
    }
    let is_hex = has_digits && parts[0].len() >= 8 && !has(|c| !c.is_ascii_hexdigit());
    let (upper, lower) = if is_hex { ("A-F", "a-f") } else { ("A-Z", "a-z") };
    let classes = [(has_digits, "0-9"), (has(char::is_ascii_uppercase), upper), (has(char::is_ascii_lowercase), lower)];
    let class: String = classes.into_iter().filter_map(|(is_in, class)| is_in.then_some(class)).collect();
    // The length that most have. Letters always keep theirs, or any word would do.
    let lengths = parts.iter().map(|part| part.len()).counts();
    match lengths.into_iter().max_by_key(|&(length, ids)| (ids, length)) {
        Some((1, _)) if keeps_lengths || !has_digits => format!("[{class}]"),
        Some((length, _)) if keeps_lengths || !has_digits => format!("[{class}]{{{length}}}"),
        _ => format!("[{class}]+"),
    }
}
