//! Exact fractions.

use std::cmp::Ordering;
use std::fmt;
use std::hash::{Hash, Hasher};
use std::num::NonZeroU64;
use std::str::FromStr;

use crate::{Dialect, Quantity, Rounding};

/// An exact fraction that is not negative. Equality and order are by value.
///
/// ```
/// use resource_types::{Ratio, Rounding};
///
/// // In binary floating point this would come to 111.
/// assert_eq!("1.1".parse::<Ratio>()?.checked_scale(100, Rounding::Up), Some(110));
/// assert_eq!(Ratio::new(2, 4), "1/2".parse().ok());
/// # Ok::<(), resource_types::ParseRatioError>(())
/// ```
#[derive(Debug, Clone, Copy)]
#[cfg_attr(feature = "serde", derive(serde::Serialize, serde::Deserialize))]
pub struct Ratio {
    numerator: u64,
    denominator: NonZeroU64,
}

impl Ratio {
    /// Zero.
    pub const ZERO: Self = Self::whole(0);
    /// One.
    pub const ONE: Self = Self::whole(1);

    /// The fraction, or `None` if `denominator` is zero.
    #[inline]
    pub const fn new(numerator: u64, denominator: u64) -> Option<Self> {
        match NonZeroU64::new(denominator) {
            Some(denominator) => Some(Self { numerator, denominator }),
            None => None,
        }
    }

    /// A whole number.
    pub const fn whole(number: u64) -> Self {
        Self { numerator: number, denominator: NonZeroU64::MIN }
    }

    /// So many hundredths.
    pub const fn percent(hundredths: u64) -> Self {
        const HUNDRED: NonZeroU64 = NonZeroU64::new(100).unwrap();
        Self { numerator: hundredths, denominator: HUNDRED }
    }

    /// The numerator as given, not reduced.
    pub const fn numerator(self) -> u64 {
        self.numerator
    }

    /// The denominator as given, never zero.
    pub const fn denominator(self) -> u64 {
        self.denominator.get()
    }

    /// `amount` times this, or `None` on overflow.
    pub fn checked_scale(self, amount: u64, rounding: Rounding) -> Option<u64> {
        let product = u128::from(amount) * u128::from(self.numerator);
        rounding.divide(product, self.denominator().into()).try_into().ok()
    }

    /// The approximate value, for showing.
    pub fn to_f64(self) -> f64 {
        self.numerator as f64 / self.denominator() as f64
    }
}

impl Ord for Ratio {
    #[inline]
    fn cmp(&self, other: &Self) -> Ordering {
        let cross = |a: &Self, b: &Self| u128::from(a.numerator) * u128::from(b.denominator());
        cross(self, other).cmp(&cross(other, self))
    }
}

impl PartialOrd for Ratio {
    #[inline]
    fn partial_cmp(&self, other: &Self) -> Option<Ordering> {
        Some(self.cmp(other))
    }
}

impl PartialEq for Ratio {
    #[inline]
    fn eq(&self, other: &Self) -> bool {
        self.cmp(other).is_eq()
    }
}

impl Eq for Ratio {}

impl Hash for Ratio {
    fn hash<H: Hasher>(&self, state: &mut H) {
        // Equal fractions have equal quotients, whatever their terms.
        ((u128::from(self.numerator) << u64::BITS) / u128::from(self.denominator())).hash(state);
    }
}

/// Zero.
impl Default for Ratio {
    fn default() -> Self {
        Self::ZERO
    }
}

impl fmt::Display for Ratio {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}/{}", self.numerator, self.denominator)
    }
}

/// Text that is not a ratio.
#[derive(Debug, Clone, PartialEq, Eq, thiserror::Error)]
#[error(
    "{text:?} is not a ratio: write a decimal such as 1.25 or a fraction such as 5/4, in up to 19 digits"
)]
pub struct ParseRatioError {
    text: String,
}

/// Reads a decimal (`1.25`, `1e-3`) or a fraction (`5/4`) exactly.
impl FromStr for Ratio {
    type Err = ParseRatioError;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        let parts = match text.split_once('/') {
            Some((above, below)) => above.trim().parse().ok().zip(below.trim().parse().ok()),
            None => {
                Quantity::parse(text, Dialect::Kubernetes).ok().and_then(|number| number.fraction())
            }
        };
        parts
            .and_then(|(numerator, denominator)| Self::new(numerator, denominator))
            .ok_or_else(|| ParseRatioError { text: text.to_owned() })
    }
}
