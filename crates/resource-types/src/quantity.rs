//! Numbers with a suffix, read exactly.

use std::fmt;

use crate::unit::Scale;
use crate::{Dialect, Rounding, Unit};

/// Why text gives no amount.
#[derive(Debug, Clone, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
pub enum QuantityError {
    /// It does not start with a decimal number.
    #[error("{text:?} is not a number")]
    #[non_exhaustive]
    NotANumber {
        /// The quantity as written.
        text: String,
    },
    /// It is below zero.
    #[error("{text:?} is negative")]
    #[non_exhaustive]
    Negative {
        /// The quantity as written.
        text: String,
    },
    /// What follows the number means nothing in the dialect.
    #[error("{text:?} has the unknown suffix {suffix:?}; the suffixes are {}", dialect.suffixes())]
    #[non_exhaustive]
    UnknownSuffix {
        /// The quantity as written.
        text: String,
        /// What follows the number.
        suffix: String,
        /// The dialect it was read in.
        dialect: Dialect,
    },
    /// The amount is above `u64::MAX`.
    #[error("{text:?} is out of range; the most is {}{unit}", u64::MAX)]
    #[non_exhaustive]
    OutOfRange {
        /// The quantity as written.
        text: String,
        /// The unit it was to be counted in.
        unit: Unit,
    },
    /// It lies between two amounts, and no rounding was named.
    #[error("{text:?} is not a whole multiple of 1{unit}")]
    #[non_exhaustive]
    TooFine {
        /// The quantity as written.
        text: String,
        /// The unit it was to be counted in.
        unit: Unit,
    },
    /// It counts cores or cards, and the dialect keeps its suffix for bytes.
    #[error("{text:?} is a size in bytes in this dialect; write a plain number, such as 2 or 0.5")]
    #[non_exhaustive]
    NotACount {
        /// The quantity as written.
        text: String,
    },
}

/// A number with a suffix, held exactly until it is counted in some [`Unit`].
///
/// Work is linear in the length of the text, whatever its exponent says.
///
/// ```
/// use resource_types::{Dialect, Quantity, Rounding, Unit};
///
/// assert_eq!(Quantity::parse("512m", Dialect::Jvm)?.amount(Unit::Mebi), Ok(512));
/// let cores = Quantity::parse("512m", Dialect::Kubernetes)?;
/// assert_eq!(cores.amount(Unit::Milli), Ok(512));
/// assert!(cores.amount(Unit::One).is_err());
/// assert_eq!(cores.rounded_amount(Unit::One, Rounding::Up), Ok(1));
/// # Ok::<(), resource_types::QuantityError>(())
/// ```
#[derive(Debug, Clone)]
pub struct Quantity {
    text: String,
    /// Decimal digits, least significant first; the last is not zero.
    digits: Vec<u8>,
    scale: Scale,
    /// What the suffix multiplies by, if there is one.
    suffix: Option<Scale>,
}

impl Quantity {
    /// `amount` of `unit`.
    pub fn new(amount: u64, unit: Unit) -> Self {
        let digits = digits(amount.to_string().bytes());
        let scale = unit.scale();
        Self { text: format!("{amount}{unit}"), digits, scale, suffix: Some(scale) }
    }

    /// Reads a decimal number and its suffix. Spaces around either are ignored.
    ///
    /// # Errors
    ///
    /// Refuses what is not a number, is negative or has a suffix that `dialect` lacks.
    pub fn parse(text: &str, dialect: Dialect) -> Result<Self, QuantityError> {
        let text = text.trim();
        let (whole, rest) = split_digits(text.strip_prefix(['+', '-']).unwrap_or(text));
        let (fraction, suffix) = rest.strip_prefix('.').map_or(("", rest), split_digits);
        if whole.is_empty() && fraction.is_empty() {
            return Err(QuantityError::NotANumber { text: text.to_owned() });
        }
        let suffix = suffix.trim_start();
        let exponent = exponent(suffix).filter(|_| dialect == Dialect::Kubernetes);
        let Some(mut scale) = exponent.or_else(|| dialect.scale(suffix)) else {
            let (text, suffix) = (text.to_owned(), suffix.to_owned());
            return Err(QuantityError::UnknownSuffix { text, suffix, dialect });
        };
        let digits = digits(whole.bytes().chain(fraction.bytes()));
        if text.starts_with('-') && !digits.is_empty() {
            return Err(QuantityError::Negative { text: text.to_owned() });
        }
        let suffix = (exponent.is_none() && !suffix.is_empty()).then_some(scale);
        scale.tens = scale.tens.saturating_sub_unsigned(fraction.len() as u64);
        Ok(Self { text: text.to_owned(), digits, scale, suffix })
    }

    /// Reads a number without a suffix as so many of `unit`.
    #[must_use]
    pub fn with_default_unit(mut self, unit: Unit) -> Self {
        if self.suffix.is_none() {
            self.scale = Scale {
                tens: self.scale.tens.saturating_add(unit.scale().tens),
                twos: unit.scale().twos,
            };
            self.suffix = Some(unit.scale());
        }
        self
    }

    /// How many of `unit` this is.
    ///
    /// # Errors
    ///
    /// Refuses a result that is not whole or is above `u64::MAX`.
    pub fn amount(&self, unit: Unit) -> Result<u64, QuantityError> {
        match self.divide(unit.scale()) {
            Some((amount, false)) => Ok(amount),
            Some((_, true)) => Err(QuantityError::TooFine { text: self.text.clone(), unit }),
            None => Err(self.out_of_range(unit)),
        }
    }

    /// How many of `unit` this is, rounded.
    ///
    /// # Errors
    ///
    /// Refuses a result above `u64::MAX`.
    pub fn rounded_amount(&self, unit: Unit, rounding: Rounding) -> Result<u64, QuantityError> {
        self.divide(unit.scale())
            .and_then(|(amount, inexact)| {
                amount.checked_add(u64::from(inexact && rounding == Rounding::Up))
            })
            .ok_or_else(|| self.out_of_range(unit))
    }

    /// What the suffix multiplies by, if there is one.
    pub(crate) fn suffix(&self) -> Option<Scale> {
        self.suffix
    }

    /// A plain number as a numerator over the least power of ten.
    pub(crate) fn fraction(&self) -> Option<(u64, u64)> {
        (0..=u64::MAX.ilog10()).filter(|_| self.suffix.is_none()).find_map(|places| {
            let (numerator, inexact) = self.divide(Scale::decimal(-i64::from(places)))?;
            (!inexact).then(|| (numerator, 10_u64.pow(places)))
        })
    }

    fn out_of_range(&self, unit: Unit) -> QuantityError {
        QuantityError::OutOfRange { text: self.text.clone(), unit }
    }

    /// The whole part of the quotient and whether anything remains; `None` if the whole part overflows.
    fn divide(&self, by: Scale) -> Option<(u64, bool)> {
        if self.digits.is_empty() {
            return Some((0, false));
        }
        // Halving is multiplying by five and moving the point, so every step is exact.
        let twos = self.scale.twos - by.twos;
        let tens = self.scale.tens.saturating_sub(by.tens).saturating_add(twos.min(0));
        let mut digits = self.digits.clone();
        for _ in 0..twos.abs() / 10 {
            multiply(&mut digits, if twos > 0 { 2_u32 } else { 5 }.pow(10));
        }

        let point = usize::try_from(tens.min(0).unsigned_abs()).unwrap_or(usize::MAX);
        let (fraction, whole) = digits.split_at(point.min(digits.len()));
        let whole = whole
            .iter()
            .rev()
            .try_fold(0_u64, |sum, &digit| sum.checked_mul(10)?.checked_add(digit.into()))?;
        let zeros = 10_u64.checked_pow(u32::try_from(tens.max(0)).ok()?)?;
        Some((whole.checked_mul(zeros)?, fraction.iter().any(|&digit| digit != 0)))
    }
}

impl Unit {
    /// Counts `amount` of this unit in another.
    ///
    /// ```
    /// use resource_types::{Rounding, Unit};
    ///
    /// assert_eq!(Unit::Gibi.convert(2, Unit::Mega, Rounding::Down), Ok(2147));
    /// assert!(Unit::Peta.convert(1, Unit::Nano, Rounding::Down).is_err());
    /// ```
    ///
    /// # Errors
    ///
    /// [`QuantityError::OutOfRange`] if the result is above `u64::MAX`.
    pub fn convert(self, amount: u64, to: Self, rounding: Rounding) -> Result<u64, QuantityError> {
        let (tens, twos) =
            (self.scale().tens - to.scale().tens, self.scale().twos - to.scale().twos);
        let factor =
            |tens: i64, twos: i64| 10_u128.pow(tens.try_into().unwrap_or(0)) << twos.max(0);
        let (up, down) = (factor(tens, twos), factor(-tens, -twos));
        let scaled = u128::from(amount).checked_mul(up).map(|scaled| match rounding {
            _ if down == 1 => scaled,
            Rounding::Up => scaled.div_ceil(down),
            Rounding::Down => scaled / down,
        });
        let converted = scaled.and_then(|scaled| scaled.try_into().ok());
        converted.ok_or_else(|| Quantity::new(amount, self).out_of_range(to))
    }
}

/// The quantity as it was written.
impl fmt::Display for Quantity {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.text)
    }
}

fn split_digits(text: &str) -> (&str, &str) {
    text.split_at(text.bytes().take_while(u8::is_ascii_digit).count())
}

fn digits(ascii: impl Iterator<Item = u8>) -> Vec<u8> {
    let mut digits: Vec<u8> =
        ascii.map(|digit| digit - b'0').skip_while(|&digit| digit == 0).collect();
    digits.reverse();
    digits
}

fn exponent(suffix: &str) -> Option<Scale> {
    let signed = suffix.strip_prefix(['e', 'E'])?;
    let (digits, rest) = split_digits(signed.strip_prefix(['+', '-']).unwrap_or(signed));
    // An exponent too long for 64 bits gives the same verdict as the longest that fits.
    let magnitude = digits.parse().unwrap_or(i64::MAX);
    let tens = if signed.starts_with('-') { -magnitude } else { magnitude };
    (!digits.is_empty() && rest.is_empty()).then_some(Scale::decimal(tens))
}

fn multiply(digits: &mut Vec<u8>, factor: u32) {
    let mut carry = 0;
    for digit in digits.iter_mut() {
        carry += u32::from(*digit) * factor;
        *digit = (carry % 10) as u8;
        carry /= 10;
    }
    while carry > 0 {
        digits.push((carry % 10) as u8);
        carry /= 10;
    }
}
