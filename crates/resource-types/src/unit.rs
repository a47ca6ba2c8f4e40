//! The sizes of the steps in which amounts are counted, and which way to round to them.

use std::fmt;
use std::str::FromStr;

/// What an amount of 1 stands for: a prefix on bytes, cores or devices.
///
/// It parses from and prints as YARN's symbol, which is empty for [`Unit::One`].
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
#[cfg_attr(
    feature = "serde",
    derive(serde::Serialize, serde::Deserialize),
    serde(rename_all = "snake_case")
)]
#[non_exhaustive]
pub enum Unit {
    /// `p`: 10<sup>-12</sup>.
    Pico,
    /// `n`: 10<sup>-9</sup>.
    Nano,
    /// `u`: 10<sup>-6</sup>.
    Micro,
    /// `m`: 10<sup>-3</sup>.
    Milli,
    /// No prefix.
    One,
    /// `k`: 10<sup>3</sup>.
    Kilo,
    /// `M`: 10<sup>6</sup>.
    Mega,
    /// `G`: 10<sup>9</sup>.
    Giga,
    /// `T`: 10<sup>12</sup>.
    Tera,
    /// `P`: 10<sup>15</sup>.
    Peta,
    /// `Ki`: 2<sup>10</sup>.
    Kibi,
    /// `Mi`: 2<sup>20</sup>.
    Mebi,
    /// `Gi`: 2<sup>30</sup>.
    Gibi,
    /// `Ti`: 2<sup>40</sup>.
    Tebi,
    /// `Pi`: 2<sup>50</sup>.
    Pebi,
}

/// Which way to go from a value that lies between two amounts.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
#[cfg_attr(
    feature = "serde",
    derive(serde::Serialize, serde::Deserialize),
    serde(rename_all = "snake_case")
)]
#[non_exhaustive]
pub enum Rounding {
    /// To the smaller amount.
    Down,
    /// To the larger amount.
    Up,
}

impl Rounding {
    pub(crate) fn divide(self, dividend: u128, divisor: u128) -> u128 {
        match self {
            Self::Down => dividend / divisor,
            Self::Up => dividend.div_ceil(divisor),
        }
    }

    /// Rounds to a multiple of `step`, unless that is zero. `None` on overflow.
    pub(crate) fn multiple(self, amount: u64, step: u64) -> Option<u64> {
        match self {
            _ if step == 0 => Some(amount),
            Self::Down => Some(amount - amount % step),
            Self::Up => amount.checked_next_multiple_of(step),
        }
    }
}

/// A factor, as powers of ten and of two.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) struct Scale {
    pub(crate) tens: i64,
    pub(crate) twos: i64,
}

impl Scale {
    pub(crate) const fn decimal(tens: i64) -> Self {
        Self { tens, twos: 0 }
    }

    pub(crate) const fn binary(twos: i64) -> Self {
        Self { tens: 0, twos }
    }
}

/// In the order of the variants.
const UNITS: [(Unit, &str, Scale); 15] = [
    (Unit::Pico, "p", Scale::decimal(-12)),
    (Unit::Nano, "n", Scale::decimal(-9)),
    (Unit::Micro, "u", Scale::decimal(-6)),
    (Unit::Milli, "m", Scale::decimal(-3)),
    (Unit::One, "", Scale::decimal(0)),
    (Unit::Kilo, "k", Scale::decimal(3)),
    (Unit::Mega, "M", Scale::decimal(6)),
    (Unit::Giga, "G", Scale::decimal(9)),
    (Unit::Tera, "T", Scale::decimal(12)),
    (Unit::Peta, "P", Scale::decimal(15)),
    (Unit::Kibi, "Ki", Scale::binary(10)),
    (Unit::Mebi, "Mi", Scale::binary(20)),
    (Unit::Gibi, "Gi", Scale::binary(30)),
    (Unit::Tebi, "Ti", Scale::binary(40)),
    (Unit::Pebi, "Pi", Scale::binary(50)),
];

impl Unit {
    pub(crate) fn scale(self) -> Scale {
        UNITS[self as usize].2
    }

    pub(crate) fn from_symbol(text: &str) -> Option<Self> {
        UNITS.iter().find(|(_, symbol, _)| *symbol == text).map(|&(unit, ..)| unit)
    }
}

impl fmt::Display for Unit {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(UNITS[*self as usize].1)
    }
}

/// Text that is not a unit's symbol.
#[derive(Debug, Clone, PartialEq, Eq, thiserror::Error)]
#[error("{text:?} is not a unit; the units are p n u m k M G T P Ki Mi Gi Ti Pi")]
pub struct ParseUnitError {
    text: String,
}

impl FromStr for Unit {
    type Err = ParseUnitError;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        Self::from_symbol(text).ok_or_else(|| ParseUnitError { text: text.to_owned() })
    }
}
