//! The least and the greatest of some keys. Rows whose spans lie apart share no key.

use serde::{Deserialize, Serialize};

/// A span keeps so many bytes of each end. Keys that start alike for longer are taken to overlap.
const KEPT_BYTES: usize = 64;

/// Both ends are included, as bytes that sort as the keys do.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct Span {
    least: Vec<u8>,
    greatest: Vec<u8>,
}

/// The keys that lie in any of some spans.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Spans {
    /// In order, and apart.
    joined: Vec<Span>,
}

fn cut(key: &[u8]) -> &[u8] {
    &key[..key.len().min(KEPT_BYTES)]
}

impl Span {
    pub fn new(least: &[u8], greatest: &[u8]) -> Self {
        Self { least: cut(least).to_vec(), greatest: cut(greatest).to_vec() }
    }

    pub fn widen(&mut self, other: &Self) {
        if other.least < self.least {
            self.least.clone_from(&other.least);
        }
        if other.greatest > self.greatest {
            self.greatest.clone_from(&other.greatest);
        }
    }
}

impl Spans {
    pub fn new<'a>(spans: impl IntoIterator<Item = &'a Span>) -> Self {
        Self { joined: join(spans).into_iter().map(|(span, _)| span).collect() }
    }

    /// Those of the spans that overlap another.
    pub fn overlapping<'a>(spans: impl IntoIterator<Item = &'a Span>) -> Self {
        Self { joined: join(spans).into_iter().filter(|(_, count)| *count > 1).map(|(span, _)| span).collect() }
    }

    pub fn is_empty(&self) -> bool {
        self.joined.is_empty()
    }

    pub fn meets(&self, span: &Span) -> bool {
        self.first_from(&span.least).is_some_and(|next| next.least <= span.greatest)
    }

    /// The span in which the key may lie.
    pub fn around(&self, key: &[u8]) -> Option<&Span> {
        self.first_from(cut(key)).filter(|next| *next.least <= *cut(key))
    }

    fn first_from(&self, key: &[u8]) -> Option<&Span> {
        self.joined.get(self.joined.partition_point(|span| *span.greatest < *key))
    }
}

/// Each with the number of spans that went into it.
fn join<'a>(spans: impl IntoIterator<Item = &'a Span>) -> Vec<(Span, usize)> {
    let mut sorted: Vec<&Span> = spans.into_iter().collect();
    sorted.sort_unstable();
    let mut joined: Vec<(Span, usize)> = Vec::new();
    for span in sorted {
        match joined.last_mut() {
            Some((last, count)) if span.least <= last.greatest => {
                last.widen(span);
                *count += 1;
            }
            _ => joined.push((span.clone(), 1)),
        }
    }
    joined
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn spans_meet_exactly_where_they_share_a_key() {
        let mut rng = fastrand::Rng::with_seed(3);
        for _ in 0..2000 {
            let ends: Vec<(u8, u8)> = (0..5).map(|_| rng.u8(..40)).map(|low| (low, low + low % 4)).collect();
            let spans: Vec<Span> = ends.iter().map(|(low, high)| Span::new(&[*low], &[*high])).collect();
            let times =
                |among: &[(u8, u8)], key| among.iter().filter(|(low, high)| (low..=high).contains(&&key)).count();
            let (others, overlapping) = (Spans::new(&spans[1..]), Spans::overlapping(&spans));

            let is_shared = (ends[0].0..=ends[0].1).any(|key| times(&ends[1..], key) > 0);
            assert_eq!((others.meets(&spans[0]), overlapping.meets(&spans[0])), (is_shared, is_shared));
            assert!((0..50).all(|key| others.around(&[key]).is_some() == (times(&ends[1..], key) > 0)));
        }
    }

    #[test]
    fn a_long_key_lies_in_the_span_that_it_ends() {
        let key = |last: u8| [vec![7; 100], vec![last]].concat();
        let spans = Spans::new([&Span::new(&[1], &key(5))]);
        assert!(spans.around(&key(5)).is_some() && spans.meets(&Span::new(&key(5), &[9])));
    }
}
