//! How sure it is that misses gather in some rows. Evidence is the logarithm of a likelihood ratio, so by Chernoff's
//! bound chance alone gives `x` of it with a probability of at most `e^-x`.

/// Rows whose rate of misses is less than this many times the rest's do not stand out, however many they are.
const LEAST_RATIO: f64 = 2.0;

#[derive(Clone, Copy, Default)]
pub(super) struct Count {
    pub misses: u64,
    pub rows: u64,
}

impl Count {
    pub(super) fn less(self, part: Self) -> Self {
        Self { misses: self.misses.saturating_sub(part.misses), rows: self.rows.saturating_sub(part.rows) }
    }

    /// That these rows miss more often than the rest of `whole`, which holds them. It is half the G statistic.
    pub(super) fn evidence_within(self, whole: Self) -> f64 {
        let rest = whole.less(self);
        if self.misses == 0 || rest.rows == 0 || self.rate() < LEAST_RATIO * rest.rate() {
            return 0.0;
        }
        self.rows as f64 * divergence(self.rate(), whole.rate())
            + rest.rows as f64 * divergence(rest.rate(), whole.rate())
    }

    fn rate(self) -> f64 {
        (self.misses as f64 / self.rows as f64).min(1.0)
    }
}

/// The evidence that each draw gives, if their share is `seen` where `expected` was (Kullback and Leibler's divergence).
pub(super) fn divergence(seen: f64, expected: f64) -> f64 {
    let term = |seen: f64, expected: f64| if seen > 0.0 { seen * (seen / expected.max(1e-300)).ln() } else { 0.0 };
    term(seen, expected) + term(1.0 - seen, 1.0 - expected)
}
