//! The distributions that the workloads draw from.

use std::f64::consts::TAU;
use std::ops::RangeInclusive;
use std::time::Duration;

use rand::{RngExt, SeedableRng};
use rand_chacha::ChaCha8Rng;

const HOUR: u64 = 3600;

/// The time limits that users choose from, in seconds. The last is twice the longest run.
const USUAL_LIMITS: [u64; 5] = [HOUR, 4 * HOUR, 12 * HOUR, 24 * HOUR, 48 * HOUR];

/// A stream of draws that is the same in every run.
pub(super) struct Random(ChaCha8Rng);

impl Random {
    pub(super) fn new() -> Self {
        Self(ChaCha8Rng::seed_from_u64(1))
    }

    /// A second stream, for draws that must not depend on those of the first.
    pub(super) fn another() -> Self {
        Self(ChaCha8Rng::seed_from_u64(2))
    }

    /// A number that is at least 0 and less than 1.
    pub(super) fn fraction(&mut self) -> f64 {
        self.0.random()
    }

    pub(super) fn happens(&mut self, probability: f64) -> bool {
        self.0.random_bool(probability)
    }

    pub(super) fn within(&mut self, range: RangeInclusive<u32>) -> u32 {
        self.0.random_range(range)
    }

    pub(super) fn one_of<T: Copy>(&mut self, choices: &[T]) -> T {
        choices[self.0.random_range(0..choices.len())]
    }

    /// A number below `count`. Low ones are the likeliest, as a few users submit much of a site's work.
    #[expect(clippy::cast_possible_truncation, clippy::cast_sign_loss, reason = "it is in range")]
    pub(super) fn skewed_below(&mut self, count: u32) -> u32 {
        (f64::from(count) * self.fraction().powi(2)) as u32
    }

    /// The time until the next arrival, when `rate` arrive in a second on average.
    pub(super) fn gap(&mut self, rate: f64) -> Duration {
        Duration::from_secs_f64(self.exponential() / rate)
    }

    /// A run time in seconds. It is log-normal with a median of about an hour, and at most a day.
    pub(super) fn run_time(&mut self) -> u64 {
        // This is the Box-Muller transform.
        let normal = (2.0 * self.exponential()).sqrt() * (TAU * self.fraction()).cos();
        (60 + Duration::from_secs_f64((8.3 + 1.3 * normal).exp()).as_secs()).min(24 * HOUR)
    }

    /// The shortest of five usual time limits that covers a user's guess at `run_time`.
    pub(super) fn usual_limit(&mut self, run_time: u64) -> u64 {
        let guess = self.guess(run_time);
        USUAL_LIMITS[USUAL_LIMITS.partition_point(|&limit| limit < guess)]
    }

    /// A user's guess at `run_time`, rounded up to the next minute.
    pub(super) fn own_limit(&mut self, run_time: u64) -> u64 {
        (self.guess(run_time) / 60 + 1) * 60
    }

    fn guess(&mut self, run_time: u64) -> u64 {
        self.0.random_range(run_time..=2 * run_time)
    }

    fn exponential(&mut self) -> f64 {
        (1.0 - self.fraction()).recip().ln()
    }
}
