//! Figures as a person reads them. Rounding never turns "nearly all" into "all", nor "a few" into "none".

use std::fmt::Display;

use chrono::{DateTime, Utc};
use itertools::Itertools;
use serde_json::Value as Json;

/// `1,234,567`
pub fn count(count: u64) -> String {
    let digits = count.to_string();
    digits.as_bytes().rchunks(3).rev().map(String::from_utf8_lossy).join(",")
}

/// `1 row`, `2,000 rows`
pub fn counted(number: u64, noun: impl Display) -> String {
    format!("{} {noun}{}", count(number), if number == 1 { "" } else { "s" })
}

/// `92.86`. Only a perfect score is `100`, and only a nil one `0`.
pub fn score(score: Option<f64>) -> String {
    match score {
        None => "–".into(),
        Some(100.0..) => "100".into(),
        Some(..=0.0) => "0".into(),
        Some(score) => format!("{:.2}", score.clamp(0.01, 99.99)),
    }
}

/// A score with as many digits as it takes to show on which side of its threshold it lies.
pub fn score_against(value: Option<f64>, threshold: Option<f64>) -> String {
    let short = score(value);
    let Some((value, threshold)) = value.zip(threshold) else { return short };
    let truthful = |text: &String| {
        text.parse().is_ok_and(|shown: f64| (shown < threshold, shown < 100.0) == (value < threshold, value < 100.0))
    };
    let longer = (3..16).map(|digits| format!("{value:.digits$}"));
    std::iter::once(short).chain(longer).find(truthful).unwrap_or_else(|| value.to_string())
}

/// `12.5%`
pub fn share(part: u64, whole: u64) -> String {
    match 100.0 * part as f64 / whole as f64 {
        _ if whole == 0 => "–".into(),
        _ if part == 0 => "0%".into(),
        _ if part >= whole => "100%".into(),
        ..0.1 => "<0.1%".into(),
        percent if percent > 99.9 => ">99.9%".into(),
        percent => format!("{percent:.1}%"),
    }
}

/// Six significant digits, or all of a whole part that has more.
pub fn number(value: f64) -> String {
    Digits::USUAL.number(value)
}

/// `2026-03-01 14:05 UTC`
pub fn time(time: DateTime<Utc>) -> String {
    time.format("%Y-%m-%d %H:%M UTC").to_string()
}

/// `0.42 s`, `3 min 20 s`
pub fn seconds(seconds: f64) -> String {
    match seconds.round() as u64 {
        ..60 => format!("{seconds:.2} s"),
        whole @ 60..3600 => format!("{} min {} s", whole / 60, whole % 60),
        whole => format!("{} h {} min", whole / 3600, whole % 3600 / 60),
    }
}

/// `1.5 MiB`
pub fn bytes(bytes: u64) -> String {
    bytesize::ByteSize(bytes).to_string()
}

/// A data value in full. A string is quoted where it would otherwise be unseen, or taken for a null.
pub fn value(value: &Json) -> String {
    match value {
        Json::String(text) if text.is_empty() || text.trim() != text || text == "null" => format!("\"{text}\""),
        Json::String(text) => text.clone(),
        other => other.to_string(),
    }
}

/// A figure of a profile, with a float rounded only if it is long.
pub fn figure(figure: &Json) -> String {
    Digits::USUAL.figure(figure)
}

/// A figure with as many digits as it takes to show on which side it lies of each number in `expected`, which is a
/// phrase such as `at least 1 and under 5`.
pub fn figure_against(observed: &Json, expected: &str) -> String {
    if observed.is_null() {
        return value(observed);
    }
    let limits = expected.split([' ', '(', ')', ',']).map(Json::from).collect_vec();
    Digits::to_tell_apart(limits.iter().chain([observed]), []).figure(observed)
}

/// How many significant digits a float is shown with.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Digits(usize);

impl Digits {
    const USUAL: Self = Self(6);
    /// The digits beyond these are the noise of arithmetic, as in 0.30000000000000004.
    const MEANINGFUL: Self = Self(15);
    const ALL: Self = Self(17);

    /// The fewest, from six up, with which figures and numbers that are read side by side compare as they truly do.
    pub fn to_tell_apart<'a>(
        figures: impl IntoIterator<Item = &'a Json>,
        numbers: impl IntoIterator<Item = f64>,
    ) -> Self {
        let read = |text: String| text.parse::<f64>().ok().filter(|number| number.is_finite());
        let (figures, numbers) = (figures.into_iter().collect_vec(), numbers.into_iter().collect_vec());
        let is_truthful = |digits: &Self| {
            let figures = figures.iter().filter_map(|it| read(value(it)).zip(read(digits.figure(it))));
            let numbers = numbers.iter().filter_map(|it| Some((*it, read(digits.number(*it))?)));
            let all = figures.chain(numbers).collect_vec();
            all.iter().tuple_combinations().all(|(a, b)| a.0.partial_cmp(&b.0) == a.1.partial_cmp(&b.1))
        };
        (Self::USUAL.0..Self::ALL.0).map(Self).find(is_truthful).unwrap_or(Self::ALL)
    }

    /// For what was computed, such as a mean. A whole part keeps all its digits.
    pub fn number(self, value: f64) -> String {
        let rounded = self.round(value);
        match value.abs() {
            0.0 => "0".into(),
            size @ 1e-4..1e15 if size >= 10f64.powi(self.0 as i32 - 1) => format!("{value:.0}"),
            1e-4..1e15 => rounded.to_string(),
            _ => format!("{rounded:e}"),
        }
    }

    /// For what may be one of the data's values, such as a maximum. A float that someone could have typed stays whole,
    /// and another never passes for a round number that it is not.
    pub fn figure(self, figure: &Json) -> String {
        let float = match figure {
            Json::Null => return "–".into(),
            Json::Number(float) if float.is_f64() => float.as_f64().unwrap_or_default(),
            other => return value(other),
        };
        let unsigned = float.abs().to_string();
        let (whole, decimals) = unsigned.split_once('.').unwrap_or((&unsigned, ""));
        if decimals.len() <= 8 && whole.len() + decimals.len() <= Self::MEANINGFUL.0 {
            return float.to_string();
        }
        let round = Self(3).round(float);
        let is_honest = |digits: &Self| digits.round(float) != round || Self::MEANINGFUL.round(float) == round;
        (self.0..Self::ALL.0).map(Self).find(is_honest).unwrap_or(Self::ALL).number(float)
    }

    fn round(self, value: f64) -> f64 {
        // Rounding up the greatest floats would overflow.
        format!("{value:.*e}", self.0 - 1).parse().ok().filter(|rounded: &f64| rounded.is_finite()).unwrap_or(value)
    }
}

/// Marks an estimate.
pub fn about(estimated: bool, text: String) -> String {
    if estimated { format!("~{text}") } else { text }
}

/// For a pattern that is written in icegauge itself.
pub fn regex(pattern: &str) -> regex::Regex {
    regex::Regex::new(pattern).expect("a built-in pattern is valid")
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn rounding_keeps_the_ends_apart() {
        let scores = [100.0, 100f64.next_down(), 99.995, 650.0 / 7.0, 1e-9, 0.0].map(|value| score(Some(value)));
        assert_eq!(scores, ["100", "99.99", "99.99", "92.86", "0.01", "0"]);
        let shares = [0, 1, 125_000, 999_999, 1_000_000].map(|part| share(part, 1_000_000));
        assert_eq!(shares, ["0%", "<0.1%", "12.5%", ">99.9%", "100%"]);
        assert_eq!(share(0, 0), "–");
    }

    #[test]
    fn a_score_is_shown_on_its_own_side_of_the_threshold() {
        assert_eq!(score_against(Some(99.4996), Some(99.5)), "99.4996");
        assert_eq!(score_against(Some(99.99996), Some(99.999)), "99.99996");
        assert_eq!(score_against(Some(99.99996), Some(100.0)), "99.99");
        assert_eq!(score_against(Some(99.5), Some(99.5)), "99.50");
    }

    #[test]
    fn numbers() {
        assert_eq!([0, 999, 1000, u64::MAX].map(count), ["0", "999", "1,000", "18,446,744,073,709,551,615"]);
        let numbers = [0.1 + 0.2, -12.639_070_2, 3_000_279.6, 1.5e300, 2e-7, -0.0].map(number);
        assert_eq!(numbers, ["0.3", "-12.6391", "3000280", "1.5e300", "2e-7", "0"]);
        assert_eq!(figure(&i64::MAX.into()), "9223372036854775807");
        assert_eq!([1_234_567.89, 2.0, 1.0 / 3.0].map(|float| figure(&float.into())), ["1234567.89", "2", "0.333333"]);
    }

    #[test]
    fn a_figure_never_passes_for_a_round_one() {
        let floats = [99_999_999.99, -74.006_012_5, 0.999_999_912_345_678_9, 0.1 + 0.2, 99_999_999.99f64.next_up()];
        let figures = floats.map(|float| figure(&float.into()));
        assert_eq!(figures, ["99999999.99", "-74.0060125", "0.9999999", "0.3", "99999999.99"]);
    }

    #[test]
    fn figures_that_differ_read_differently() {
        let latitudes = [40.712_801_234_567, 40.712_812_345_678, 40.712_812_987_654].map(Json::from);
        let digits = Digits::to_tell_apart(&latitudes, []);
        assert_eq!(latitudes.map(|it| digits.figure(&it)), ["40.712801", "40.712812", "40.712813"]);
        for max in [Json::from(99_999_999.99), Json::from("99999999.99")] {
            assert_eq!(Digits::to_tell_apart([&max], [99_999_999.99]).number(99_999_999.99), "99999999.99");
        }
        assert_eq!(Digits::to_tell_apart([&Json::from(1.0 / 3.0)], [1.0 / 3.0]), Digits::USUAL);
    }

    #[test]
    fn a_figure_is_shown_on_its_own_side_of_its_limits() {
        assert_eq!(figure_against(&12.639_070_257_304_708.into(), "at most 10"), "12.6391");
        assert_eq!(figure_against(&12.639_070_257_304_708.into(), "at least 12.6391"), "12.63907");
        assert_eq!(figure_against(&(0.1 + 0.2).into(), "over 0 and at most 0.3"), "0.30000000000000004");
        assert_eq!(figure_against(&Json::Null, "at most 1"), "null");
    }
}
