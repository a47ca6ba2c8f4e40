//! Seeded random draws.

use rand::seq::SliceRandom;
use rand::{RngExt, SeedableRng};
use rand_chacha::ChaCha8Rng;
use resource_types::{Ratio, Span};

#[derive(Debug, Clone)]
pub(crate) struct Random(ChaCha8Rng);

impl Random {
    pub(crate) fn new(seed: u64) -> Self {
        Self(ChaCha8Rng::seed_from_u64(seed))
    }

    /// An index into `len` things, of which there must be some.
    pub(crate) fn below(&mut self, len: usize) -> usize {
        self.0.random_range(0..len)
    }

    pub(crate) fn shuffle<T>(&mut self, items: &mut [T]) {
        items.shuffle(&mut self.0);
    }

    pub(crate) fn happens(&mut self, probability: Ratio) -> bool {
        self.0.random_range(0..probability.denominator()) < probability.numerator()
    }

    pub(crate) fn up_to(&mut self, most: Span) -> Span {
        Span::from_millis(self.0.random_range(0..=most.as_millis()))
    }

    /// An exponentially distributed time, of a millisecond at least.
    #[expect(
        clippy::cast_possible_truncation,
        clippy::cast_sign_loss,
        reason = "positive, and saturating is fine"
    )]
    pub(crate) fn around(&mut self, mean: Span) -> Span {
        Span::from_millis(((self.exponential() * mean.as_millis() as f64).round() as u64).max(1))
    }

    /// An exponentially distributed number with a mean of 1.
    pub(crate) fn exponential(&mut self) -> f64 {
        -(1.0 - self.0.random::<f64>()).ln()
    }
}
