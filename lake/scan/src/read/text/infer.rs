//! The type of a column of text. It is the one that holds every value, so it does not depend on where an odd one lies.

use chrono::NaiveDate;
use icegauge_common::schema::Type;
use icegauge_common::value::Value;

/// A column of a block that has this much text, and more of it than of all else, is looked at no further.
const ENOUGH_TEXTS: u64 = 64;
/// These only choose the words of a warning.
const OTHER_DATES: [&str; 10] = [
    "%d/%m/%Y",
    "%m/%d/%Y",
    "%Y/%m/%d",
    "%d.%m.%Y",
    "%d-%m-%Y",
    "%m-%d-%Y",
    "%Y-%m-%d",
    "%d-%B-%Y",
    "%d %B %Y",
    "%B %d, %Y",
];

#[derive(Clone, Copy, PartialEq)]
enum Spelling {
    Boolean,
    Long,
    /// A whole number of up to 38 digits.
    Huge,
    Double,
    Date,
    Time,
    Timestamp,
    TimestampNanos,
    Instant,
    InstantNanos,
    Text,
}

const TYPES: [(Spelling, Type); 11] = [
    (Spelling::Boolean, Type::Boolean),
    (Spelling::Long, Type::Long),
    (Spelling::Huge, Type::Decimal { precision: 38, scale: 0 }),
    (Spelling::Double, Type::Double),
    (Spelling::Date, Type::Date),
    (Spelling::Time, Type::Time),
    (Spelling::Timestamp, Type::Timestamp { zoned: false, nanos: false }),
    (Spelling::TimestampNanos, Type::Timestamp { zoned: false, nanos: true }),
    (Spelling::Instant, Type::Timestamp { zoned: true, nanos: false }),
    (Spelling::InstantNanos, Type::Timestamp { zoned: true, nanos: true }),
    (Spelling::Text, Type::String),
];

/// What the values of a column look like.
#[derive(Clone, Default)]
pub(crate) struct Seen {
    /// A bit for each spelling.
    spellings: u16,
    /// About how many values are text, and how many are not.
    texts: u64,
    others: u64,
    /// The line of the first text, and what that resembles.
    first_text: Option<(u64, Option<&'static str>)>,
}

impl Seen {
    #[inline]
    pub(super) fn note(&mut self, value: &str, line: u64) {
        if self.texts >= ENOUGH_TEXTS && self.texts > self.others {
            self.texts += 1;
            return;
        }
        let spelling = spelling(value);
        self.spellings |= 1 << spelling as u16;
        self.count((spelling == Spelling::Text).then_some(value), line);
    }

    /// `None` for a value that is not text.
    #[inline]
    pub(super) fn count(&mut self, text: Option<&str>, line: u64) {
        match text {
            Some(text) => {
                self.texts += 1;
                self.first_text.get_or_insert_with(|| (line, resemblance(text)));
            }
            None => self.others += 1,
        }
    }

    /// Adds what was seen later, from this line on.
    pub(crate) fn absorb(&mut self, later: &Self, first_line: u64) {
        self.spellings |= later.spellings;
        self.texts += later.texts;
        self.others += later.others;
        self.first_text = self.first_text.or(later.first_text.map(|(line, like)| (first_line + line, like)));
    }

    pub(super) fn ty(&self) -> Type {
        let seen = TYPES.into_iter().filter(|(spelling, _)| self.spellings & 1 << *spelling as u16 != 0);
        seen.fold(Type::Unknown, |all, (_, ty)| common_type(&all, &ty))
    }

    pub(crate) fn has_text(&self) -> bool {
        self.first_text.is_some()
    }

    /// Why the column is text, if its writer may not have meant it to be.
    pub(crate) fn surprise(&self, is_csv: bool) -> Option<String> {
        match self.first_text {
            Some((line, Some(resemblance))) => Some(format!("line {line} has {resemblance}")),
            Some((line, None)) if self.others >= self.texts => {
                let advice = if is_csv { "; if that stands for a null, give it with --null" } else { "" };
                Some(format!("line {line} has a value that is unlike most{advice}"))
            }
            None if self.ty() == Type::String => {
                Some("its values are of several types, such as times with and without an offset".into())
            }
            _ => None,
        }
    }
}

/// The type of one value.
pub(crate) fn type_of(value: &str) -> Type {
    let spelling = spelling(value);
    TYPES.into_iter().find(|(known, _)| *known == spelling).map_or(Type::String, |(_, ty)| ty)
}

/// The narrowest type that holds the text of two inferred ones, of which neither is nested.
pub(crate) fn common_type(a: &Type, b: &Type) -> Type {
    match (a, b) {
        _ if a == b => a.clone(),
        (Type::Unknown, other) | (other, Type::Unknown) => other.clone(),
        (Type::Long, wider) | (wider, Type::Long) if wider.is_number() => wider.clone(),
        _ if a.is_number() && b.is_number() => Type::Double,
        (Type::Date, time @ Type::Timestamp { zoned: false, .. })
        | (time @ Type::Timestamp { zoned: false, .. }, Type::Date) => time.clone(),
        (Type::Timestamp { zoned, .. }, Type::Timestamp { zoned: other, .. }) if zoned == other => {
            Type::Timestamp { zoned: *zoned, nanos: true }
        }
        _ => Type::String,
    }
}

/// The usual spellings are told at a glance.
#[inline]
fn spelling(value: &str) -> Spelling {
    let bytes = value.as_bytes();
    let unsigned = bytes.strip_prefix(b"-").unwrap_or(bytes);
    let digits = unsigned.iter().take_while(|byte| byte.is_ascii_digit()).count();
    let is_number = (1..=18).contains(&digits) && (digits == 1 || unsigned[0] != b'0');
    match (&unsigned[digits..], bytes) {
        ([], _) if is_number => Spelling::Long,
        ([b'.', fraction @ ..], _) if is_number && fraction.iter().all(u8::is_ascii_digit) => Spelling::Double,
        ([b'-', m1, m2, b'-', d1, d2], [b'0'..=b'9', ..])
            if digits == 4
                && matches!([m1, m2], [b'0', b'1'..=b'9'] | [b'1', b'0'..=b'2'])
                && matches!([d1, d2], [b'0', b'1'..=b'9'] | [b'1', b'0'..=b'9'] | [b'2', b'0'..=b'8']) =>
        {
            Spelling::Date
        }
        _ => any_spelling(value.trim()),
    }
}

/// A number with a plus or with zeros before it is text, as phone numbers and postal codes are.
#[inline(never)]
fn any_spelling(value: &str) -> Spelling {
    let is = |ty: Type| Value::try_parse(value, &ty).is_some();
    let timestamp = |nanos| is(Type::Timestamp { zoned: false, nanos });
    let unsigned = value.strip_prefix('-').unwrap_or(value);
    match value.as_bytes() {
        [_, _, _, _, b'-', _, _, b'-', _, _] if is(Type::Date) => Spelling::Date,
        [_, _, _, _, b'-', _, _, b'-', _, _, _, time @ ..] => {
            let has_offset = time.iter().any(|byte| !matches!(byte, b'0'..=b'9' | b':' | b'.'));
            match (timestamp(false), has_offset) {
                (true, false) => Spelling::Timestamp,
                (true, true) => Spelling::Instant,
                _ if !timestamp(true) => Spelling::Text,
                (false, false) => Spelling::TimestampNanos,
                (false, true) => Spelling::InstantNanos,
            }
        }
        [_, _, b':', _, _, b':', _, _, ..] if is(Type::Time) => Spelling::Time,
        _ if value.eq_ignore_ascii_case("true") || value.eq_ignore_ascii_case("false") => Spelling::Boolean,
        _ if matches!(unsigned.as_bytes(), [] | [b'+', ..] | [b'0', b'0'..=b'9', ..]) => Spelling::Text,
        _ if value.parse::<i64>().is_ok() => Spelling::Long,
        _ if unsigned.bytes().all(|byte| byte.is_ascii_digit()) => {
            if unsigned.len() <= 38 {
                Spelling::Huge
            } else {
                Spelling::Text
            }
        }
        _ if is(Type::Double) => Spelling::Double,
        _ => Spelling::Text,
    }
}

#[cold]
fn resemblance(text: &str) -> Option<&'static str> {
    let text = text.trim();
    let is_date = |format: &&str| {
        let rest = NaiveDate::parse_and_remainder(text, format).map(|(_, rest)| rest);
        let is_time = |rest: &str| rest.starts_with([' ', 'T']) && rest.contains(':');
        text.len() >= 6 && rest.is_ok_and(|rest| rest.is_empty() || is_time(rest))
    };
    let is_mark = |char: char| ",'’$€£%\u{a0}\u{202f}−".contains(char);
    let is_number = text.contains(is_mark)
        && text.contains(|char: char| char.is_ascii_digit())
        && text.chars().all(|char| is_mark(char) || char.is_ascii_digit() || " .-".contains(char));
    if OTHER_DATES.iter().any(is_date) {
        Some("a date that is not spelled as 2025-01-31 or 2025-01-31 23:59:00")
    } else {
        is_number.then_some("a number that is not spelled as -1234.5")
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn inferred(values: &[&str]) -> String {
        let mut seen = Seen::default();
        values.iter().for_each(|value| seen.note(value, 0));
        seen.ty().to_string()
    }

    #[test]
    fn a_column_has_the_type_that_holds_all_its_values_in_any_order() {
        for (values, ty) in [
            (&["1", "-2", " 3 "][..], "long"),
            (&["1", "2.5", "1e3", "NaN", "-inf", ".5"], "double"),
            (&["1", "9223372036854775808"], "decimal(38, 0)"),
            (&["1", "007"], "string"),
            (&["1", "+49"], "string"),
            (&["1", "1e999"], "string"),
            (&["true", "FALSE"], "boolean"),
            (&["true", "1"], "string"),
            (&["2024-02-29", "2024-12-31"], "date"),
            (&["2023-02-29", "2024-12-31"], "string"),
            (&["2024-01-01", "2024-01-01 10:00", "2024-01-01T10:00:00.5"], "timestamp"),
            (&["2024-01-01 10:00:00Z", "2024-01-01T10:00:00.123456789+02"], "timestamptz_ns"),
            (&["2024-01-01 10:00:00Z", "2024-01-01 10:00:00"], "string"),
            (&["08:30:00"], "time"),
            (&["-", "é"], "string"),
        ] {
            let reversed: Vec<&str> = values.iter().rev().copied().collect();
            assert_eq!([inferred(values), inferred(&reversed)], [ty, ty], "{values:?}");
            let ty = ty.parse().unwrap();
            assert!(values.iter().all(|value| Value::try_parse(value, &ty).is_some()), "{values:?}");
        }
    }
}
