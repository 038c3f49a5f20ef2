//! Names and values are the user's text. This keeps them from acting on whatever shows them.

use std::borrow::Cow;

use icegauge_common::Result;
use itertools::Itertools;
use serde::Serialize;

/// Controls, line breaks, bidi controls, invisible spaces, and the two characters that XML cannot hold.
/// The joiners U+200C and U+200D stay, since Persian, Indic scripts and emoji are spelled with them.
fn acts(c: char) -> bool {
    c.is_control()
        || matches!(c, '\u{61c}' | '\u{200b}' | '\u{200e}' | '\u{200f}' | '\u{2028}'..='\u{202e}')
        || matches!(c, '\u{2060}'..='\u{206f}' | '\u{feff}' | '\u{fff9}'..='\u{fffb}' | '\u{fffe}' | '\u{ffff}')
}

fn replace(text: &str, escape: impl Fn(char) -> String) -> Cow<'_, str> {
    if !text.contains(acts) {
        return text.into();
    }
    let mut out = String::with_capacity(text.len());
    for c in text.chars() {
        if acts(c) { out.push_str(&escape(c)) } else { out.push(c) }
    }
    out.into()
}

/// The text on one line, with each character that could move the cursor or reorder its neighbours written out,
/// as in `\n` or `\u{1b}`.
pub fn inert(text: &str) -> Cow<'_, str> {
    replace(text, |c| c.escape_default().to_string())
}

/// The lines of some SQL, each inert but for its tabs, so that a copy of it still runs.
pub(crate) fn sql_lines(sql: &str) -> impl Iterator<Item = String> {
    sql.lines().map(|line| line.split('\t').map(inert).join("\t"))
}

/// Indented JSON that is as safe on a terminal as [`inert`] text, and parses to the very same value.
pub fn json(value: &impl Serialize) -> Result<String> {
    let text = serde_json::to_string_pretty(value)? + "\n";
    // A raw line feed is layout. Anything else that acts is within a string, and below U+10000.
    Ok(replace(&text, |c| if c == '\n' { c.into() } else { format!("\\u{:04x}", u32::from(c)) }).into_owned())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn what_acts_is_written_out_and_the_rest_stays() {
        assert_eq!(inert("a\x1b[2J\r\n\u{9b}\u{202e}"), r"a\u{1b}[2J\r\n\u{9b}\u{202e}");
        assert_eq!(inert("Größe 名前 می\u{200c}شود 'x' \\"), "Größe 名前 می\u{200c}شود 'x' \\");
    }

    #[test]
    fn json_loses_nothing() {
        let all: String = ('\0'..='\u{10100}').collect();
        let text = json(&all).unwrap();
        assert!(!text.trim_end().contains(acts));
        assert_eq!(serde_json::from_str::<String>(&text).unwrap(), all);
    }
}
