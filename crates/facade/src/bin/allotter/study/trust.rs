//! How far to trust a replay, going by how near it comes to the record.

use serde::{Serialize, Serializer};

/// Two waits that are no more than so many seconds apart agree, whatever their ratio.
const SAME_S: f64 = 60.0;

/// The most that a good replay's mean wait is off, as a share of the record's.
const GOOD_MEAN: f64 = 0.15;

/// The largest share of a good replay's waiting that is holds.
const GOOD_HOLDS: f64 = 0.1;

/// The factor by which the mean wait of a rough replay, or the 90th percentile of a good one, may be off.
const NEAR: f64 = 1.5;

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum Trust {
    Good,
    Rough,
    Poor,
}

#[derive(Debug, Clone, Copy)]
pub(crate) struct Verdict {
    pub(crate) trust: Trust,
    /// The rule that gives it, in words.
    pub(crate) reason: &'static str,
}

impl Trust {
    pub(crate) fn name(self) -> &'static str {
        match self {
            Self::Good => "good",
            Self::Rough => "rough",
            Self::Poor => "poor",
        }
    }
}

impl Verdict {
    /// Each pair is the replay's seconds and the record's: the mean waits, and their 90th percentiles if those compare.
    pub(crate) fn new(means: [f64; 2], tails: Option<[f64; 2]>, share_of_holds: f64) -> Self {
        let is_near = |[one, other]: [f64; 2]| {
            (one - other).abs() <= SAME_S || one.max(other) <= NEAR * one.min(other)
        };
        let (trust, reason) = if !is_near(means) {
            (Trust::Poor, "the mean wait is off the record by more than a factor of 1.5")
        } else if (means[0] - means[1]).abs() > SAME_S.max(GOOD_MEAN * means[1]) {
            (Trust::Rough, "the mean wait is off the record by more than 15%")
        } else if share_of_holds > GOOD_HOLDS {
            (Trust::Rough, "inferred holds are more than a tenth of the waiting")
        } else if !tails.is_none_or(is_near) {
            (Trust::Rough, "the 90th percentile is off the record by more than a factor of 1.5")
        } else {
            (Trust::Good, "the mean wait is within 15% of the record, or within a minute")
        };
        Self { trust, reason }
    }
}

impl Serialize for Verdict {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.serialize_str(self.trust.name())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_rule_has_its_edge() {
        let hours = |pair: [f64; 2]| pair.map(|hours| 3600.0 * hours);
        let cases = [
            ([0.0, 0.01], None, 0.0, Trust::Good),
            ([0.86, 1.0], Some([2.0, 2.9]), 0.1, Trust::Good),
            ([0.84, 1.0], None, 0.0, Trust::Rough),
            ([1.0, 1.0], None, 0.11, Trust::Rough),
            ([1.0, 1.0], Some([3.1, 2.0]), 0.0, Trust::Rough),
            ([1.49, 1.0], None, 0.9, Trust::Rough),
            ([0.66, 1.0], None, 0.0, Trust::Poor),
            ([1.51, 1.0], None, 0.0, Trust::Poor),
            ([0.1, 0.0], None, 0.0, Trust::Poor),
        ];
        for (means, tails, holds, trust) in cases {
            let verdict = Verdict::new(hours(means), tails.map(hours), holds);
            assert_eq!(verdict.trust, trust, "{means:?} {tails:?} {holds}");
        }
    }
}
