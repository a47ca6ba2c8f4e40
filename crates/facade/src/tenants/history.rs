//! Past use, which fades.

use std::f64::consts::LN_2;

use resource_types::{Resource, Span, Time};
use smallvec::SmallVec;

/// A moving average of each amount held, up to the time `at`.
#[derive(Debug, Clone, Default, PartialEq)]
pub(super) struct History {
    pub(super) averages: SmallVec<[f64; 4]>,
    pub(super) at: Time,
}

impl History {
    /// Takes in that `held` has been held until `time`.
    pub(super) fn advance(&mut self, held: &Resource, time: Time, half_life: Span) {
        if self.averages.is_empty() && held.is_zero() {
            self.at = time;
        } else if time > self.at {
            let faded = -(-LN_2 * half_lives(self.at, time, half_life)).exp_m1();
            self.averages.iter_mut().for_each(|average| *average -= *average * faded);
            self.charge(held, faded);
            self.at = time;
        }
    }

    /// Adds this `fraction` of `amounts` to the averages.
    pub(super) fn charge(&mut self, amounts: &Resource, fraction: f64) {
        if self.averages.len() < amounts.width() {
            self.averages.resize(amounts.width(), 0.0);
        }
        for (average, amount) in self.averages.iter_mut().zip(amounts.amounts()) {
            *average += amount as f64 * fraction;
        }
    }

    /// Adds a history that runs to the same time.
    pub(super) fn absorb(&mut self, other: &Self) {
        self.averages.resize(self.averages.len().max(other.averages.len()), 0.0);
        for (sum, average) in self.averages.iter_mut().zip(&other.averages) {
            *sum += average;
        }
        self.at = other.at;
    }

    /// The logarithm of the dominant share over `weight`, scaled back to time zero. All use fades alike, so these
    /// compare whenever each was taken, and that of an idle tenant need not be taken again.
    pub(super) fn level(&self, capacity: &Resource, weight: u32, half_life: Span) -> f64 {
        dominant_share(self.averages.iter().copied(), capacity, weight).log2()
            + half_lives(Time::ZERO, self.at, half_life)
    }
}

/// The largest share of `capacity` in any type, over `weight`. One division keeps equal fractions equal.
pub(super) fn dominant_share(
    amounts: impl Iterator<Item = f64>,
    capacity: &Resource,
    weight: u32,
) -> f64 {
    let types = amounts.zip(capacity.amounts()).filter(|&(_, whole)| whole > 0);
    types.map(|(part, whole)| part / (whole as f64 * f64::from(weight))).fold(0.0, f64::max)
}

pub(super) fn half_lives(from: Time, to: Time, half_life: Span) -> f64 {
    to.as_millis().saturating_sub(from.as_millis()) as f64 / half_life.as_millis() as f64
}
