//! The range of a change in a wait. A change of -0.3 is 30% less than the baseline.

use std::fmt;

use serde::{Serialize, Serializer};

use crate::text;

#[derive(Debug, Clone, Copy, Serialize)]
pub(crate) struct Ranges {
    pub(crate) mean_wait: Range,
    pub(crate) p90_wait: Range,
}

#[derive(Debug, Clone, Copy)]
pub(crate) struct Range {
    pub(crate) low: f64,
    /// Infinite if the wait may grow from nothing.
    pub(crate) high: f64,
    /// Whether the noise alone covers no change at all.
    pub(crate) is_noise: bool,
}

impl Range {
    /// Covers each of `samples`, which differ only by noise, and two standard deviations either side of their mean. Then covers the `doubts`.
    pub(crate) fn new(samples: &[f64], doubts: impl IntoIterator<Item = f64>) -> Self {
        let count = samples.len() as f64;
        let mean = samples.iter().sum::<f64>() / count;
        let squares: f64 = samples.iter().map(|sample| (sample - mean).powi(2)).sum();
        let deviation = (squares / (count - 1.0)).sqrt();
        let spread = [mean - 2.0 * deviation, mean + 2.0 * deviation];
        let cover = |(low, high): (f64, f64), one: f64| (low.min(one), high.max(one));
        let all = samples.iter().copied().chain(spread.into_iter().filter(|end| end.is_finite()));
        let noise = all.fold((f64::INFINITY, f64::NEG_INFINITY), cover);
        let (low, high) = doubts.into_iter().fold(noise, cover);
        Self { low: low.max(-1.0), high, is_noise: noise.0 <= 0.0 && 0.0 <= noise.1 }
    }
}

/// The change from `before` to `after`.
pub(crate) fn change(before: f64, after: f64) -> f64 {
    if before > 0.0 || after > 0.0 { after / before - 1.0 } else { 0.0 }
}

impl fmt::Display for Range {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let [low, high] = [self.low, self.high].map(|end| text::change(1.0, 1.0 + end));
        if low == high { f.write_str(&low) } else { write!(f, "{low} to {high}") }
    }
}

impl Serialize for Range {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        // JSON has no infinity, and programs expect two numbers.
        [self.low, self.high].map(|end| end.min(f64::MAX)).serialize(serializer)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn shown(samples: &[f64], doubts: &[f64]) -> String {
        let Range { low, high, is_noise } = Range::new(samples, doubts.iter().copied());
        format!("{low:.2} {high:.2} {is_noise}")
    }

    #[test]
    fn a_range_covers_the_noise_and_the_doubts() {
        assert_eq!(shown(&[-0.3], &[]), "-0.30 -0.30 false");
        assert_eq!(shown(&[-0.3, -0.4, -0.5], &[]), "-0.60 -0.20 false");
        assert_eq!(shown(&[-0.3, -0.4, -0.5], &[0.1]), "-0.60 0.10 false");
        assert_eq!(shown(&[0.03, -0.09, -0.15], &[]), "-0.25 0.11 true");
        assert_eq!(shown(&[-1.0, -0.8], &[]), "-1.00 -0.62 false");
        assert_eq!(shown(&[change(0.0, 1.0), change(0.0, 0.0)], &[]), "0.00 inf true");
    }
}
