//! The resource vector.

mod operators;

use std::cmp::Ordering;
use std::{array, fmt};

use crate::{Kind, Ratio, Rounding, Shortfall};

const INLINE: usize = 4;

/// Amounts of memory, CPU and any further types.
///
/// Amounts that were never set are zero. With up to four types nothing allocates.
///
/// There is no `Ord`, because `a <= b` would compile and not mean "fits". Use [`fits_in`](Self::fits_in)
/// for capacity and [`Lexical`] for sorting. `+`, `-` and `*` panic on overflow in every build; their
/// `checked_` twins do not.
///
/// ```
/// use resource_types::Resource;
///
/// let node = Resource::new(8192, 4);
/// let task = Resource::new(1024, 3);
/// assert!(task.fits_in(&node));
/// assert_eq!(&node - &task, Resource::from_amounts([7168, 1, 0, 0, 0]));
/// assert_eq!((&node - &task).checked_sub(&task).unwrap_err().missing(), 2);
/// ```
#[derive(Clone, Default, PartialEq, Eq, Hash)]
pub struct Resource {
    head: [u64; INLINE],
    tail: Option<Box<Tail>>,
}

/// The amounts past the inline ones. Its last is never zero, so equal resources are laid out alike.
#[derive(Clone, PartialEq, Eq, Hash)]
struct Tail(Vec<u64>);

impl Tail {
    /// Takes slices and not resources, so that a caller's inline amounts can stay in registers.
    #[cold]
    #[inline(never)]
    fn combine(a: &[u64], b: &[u64], operation: impl Fn(u64, u64) -> u64) -> Option<Box<Self>> {
        let at = |amounts: &[u64], index| amounts.get(index).copied().unwrap_or(0);
        Self::trimmed(
            (0..a.len().max(b.len())).map(|index| operation(at(a, index), at(b, index))).collect(),
        )
    }

    #[cold]
    fn fits_in(&self, capacity: &[u64]) -> bool {
        self.0.len() <= capacity.len()
            && self.0.iter().zip(capacity).all(|(amount, most)| amount <= most)
    }

    fn trimmed(mut amounts: Vec<u64>) -> Option<Box<Self>> {
        amounts.truncate(amounts.iter().rposition(|&amount| amount != 0)? + 1);
        Some(Box::new(Self(amounts)))
    }
}

impl Resource {
    /// Nothing of any type.
    pub const ZERO: Self = Self::new(0, 0);

    /// Memory and CPU, and nothing of other types.
    #[inline]
    pub const fn new(memory: u64, cpu: u64) -> Self {
        Self { head: [memory, cpu, 0, 0], tail: None }
    }

    /// Memory, CPU, then the further types in order.
    #[inline]
    pub fn from_amounts(amounts: impl IntoIterator<Item = u64>) -> Self {
        let mut amounts = amounts.into_iter().fuse();
        let head = array::from_fn(|_| amounts.next().unwrap_or(0));
        let tail = amounts
            .next()
            .and_then(|fifth| Tail::trimmed([fifth].into_iter().chain(amounts).collect()));
        Self { head, tail }
    }

    /// The amount of memory.
    #[inline]
    pub const fn memory(&self) -> u64 {
        self.head[0]
    }

    /// The amount of CPU.
    #[inline]
    pub const fn cpu(&self) -> u64 {
        self.head[1]
    }

    /// The amount of `kind`.
    #[inline]
    pub fn get(&self, kind: Kind) -> u64 {
        self.amount_at(kind.0)
    }

    /// The amount of `kind`, cut to `i32::MAX`, for protocols with 32-bit fields.
    #[inline]
    pub fn get_i32(&self, kind: Kind) -> i32 {
        i32::try_from(self.get(kind)).unwrap_or(i32::MAX)
    }

    /// The amount at a position.
    #[inline]
    pub fn amount_at(&self, index: usize) -> u64 {
        match self.head.get(index) {
            Some(&amount) => amount,
            None => self.tail().get(index - INLINE).copied().unwrap_or(0),
        }
    }

    /// Replaces the amount of `kind`.
    #[inline]
    pub fn set(&mut self, kind: Kind, amount: u64) {
        match self.head.get_mut(kind.0) {
            Some(slot) => *slot = amount,
            None => self.set_in_tail(kind.0 - INLINE, amount),
        }
    }

    /// Returns this resource with the amount of `kind` replaced.
    #[inline]
    #[must_use]
    pub fn with(mut self, kind: Kind, amount: u64) -> Self {
        self.set(kind, amount);
        self
    }

    /// The number of types up to the last that is not zero.
    #[inline]
    pub fn width(&self) -> usize {
        match &self.tail {
            Some(tail) => INLINE + tail.0.len(),
            None => self.head.iter().rposition(|&amount| amount != 0).map_or(0, |last| last + 1),
        }
    }

    /// The amounts in order, without trailing zeros.
    #[inline]
    pub fn amounts(&self) -> impl ExactSizeIterator<Item = u64> + DoubleEndedIterator + Clone {
        (0..self.width()).map(|index| self.amount_at(index))
    }

    /// The types whose amount is not zero, with their amounts.
    #[inline]
    pub fn used(&self) -> impl Iterator<Item = (Kind, u64)> + Clone {
        let amounts = self.head.iter().chain(self.tail()).enumerate();
        amounts.filter(|&(_, &amount)| amount != 0).map(|(index, &amount)| (Kind(index), amount))
    }

    /// Whether every amount is zero.
    #[inline]
    pub fn is_zero(&self) -> bool {
        self.head == [0; INLINE] && self.tail.is_none()
    }

    /// Whether no amount is above that of `capacity`.
    #[inline]
    pub fn fits_in(&self, capacity: &Self) -> bool {
        #[expect(
            clippy::needless_bitwise_bool,
            reason = "which type is short is too erratic for a branch"
        )]
        let head_fits = (0..INLINE).fold(true, |fits, i| fits & (self.head[i] <= capacity.head[i]));
        head_fits && self.tail.as_ref().is_none_or(|tail| tail.fits_in(capacity.tail()))
    }

    /// Like [`fits_in`](Self::fits_in), with the reason.
    ///
    /// # Errors
    ///
    /// Reports the first type of which `available` has too little.
    #[inline]
    pub fn check_fit(&self, available: &Self) -> Result<(), Shortfall> {
        if self.fits_in(available) {
            Ok(())
        } else {
            self.first_shortfall(available).map_or(Ok(()), Err)
        }
    }

    /// How many of this size fit in `capacity`; `None` if the size is zero, so that any number does.
    #[inline]
    pub fn count_in(&self, capacity: &Self) -> Option<u64> {
        let counts = self.used().map(|(kind, amount)| capacity.get(kind) / amount);
        (!self.is_zero()).then(|| counts.fold(u64::MAX, u64::min))
    }

    /// The sum, or `None` if an amount overflows.
    #[inline]
    #[must_use]
    pub fn checked_add(&self, other: &Self) -> Option<Self> {
        // A sum that wrapped is smaller than its operands.
        Some(self.combine(other, u64::wrapping_add)).filter(|sum| self.fits_in(sum))
    }

    /// The sum, with amounts stopping at `u64::MAX`.
    #[inline]
    #[must_use]
    pub fn saturating_add(&self, other: &Self) -> Self {
        self.combine(other, u64::saturating_add)
    }

    /// What is left after taking `other`.
    ///
    /// # Errors
    ///
    /// Reports the first type of which there is too little.
    #[inline]
    pub fn checked_sub(&self, other: &Self) -> Result<Self, Shortfall> {
        other.check_fit(self)?;
        Ok(self.combine(other, u64::wrapping_sub))
    }

    /// What is left after taking `other`, with amounts stopping at zero.
    #[inline]
    #[must_use]
    pub fn saturating_sub(&self, other: &Self) -> Self {
        self.combine(other, u64::saturating_sub)
    }

    /// `count` times this, or `None` if an amount overflows.
    #[inline]
    #[must_use]
    pub fn checked_mul(&self, count: u64) -> Option<Self> {
        self.try_map(|_, amount| amount.checked_mul(count))
    }

    /// `count` times this, with amounts stopping at `u64::MAX`.
    #[inline]
    #[must_use]
    pub fn saturating_mul(&self, count: u64) -> Self {
        self.combine(&Self::ZERO, |amount, _| amount.saturating_mul(count))
    }

    /// This times an exact ratio, or `None` if an amount overflows.
    #[must_use]
    pub fn checked_scale(&self, by: Ratio, rounding: Rounding) -> Option<Self> {
        self.try_map(|_, amount| by.checked_scale(amount, rounding))
    }

    /// Each amount as a multiple of its `step`, or `None` if one overflows. A step of zero leaves it alone.
    #[must_use]
    pub fn checked_round(&self, step: &Self, rounding: Rounding) -> Option<Self> {
        self.try_map(|index, amount| rounding.multiple(amount, step.amount_at(index)))
    }

    /// The smaller amount of each type.
    #[inline]
    #[must_use]
    pub fn each_min(&self, other: &Self) -> Self {
        self.combine(other, u64::min)
    }

    /// The larger amount of each type.
    #[inline]
    #[must_use]
    pub fn each_max(&self, other: &Self) -> Self {
        self.combine(other, u64::max)
    }

    /// These amounts in the types that `pattern` uses, and nothing of the others.
    #[inline]
    #[must_use]
    pub fn in_types_of(&self, pattern: &Self) -> Self {
        self.combine(pattern, |amount, used| if used == 0 { 0 } else { amount })
    }

    /// YARN's order: by memory, then CPU, then the further types.
    #[inline]
    pub fn lexical_cmp(&self, other: &Self) -> Ordering {
        match self.head.iter().zip(&other.head).find(|(a, b)| a != b) {
            Some((a, b)) => a.cmp(b),
            None => self.tail().cmp(other.tail()),
        }
    }

    #[inline]
    fn tail(&self) -> &[u64] {
        self.tail.as_ref().map_or(&[], |tail| &tail.0)
    }

    #[cold]
    fn set_in_tail(&mut self, index: usize, amount: u64) {
        let mut amounts = self.tail.take().map_or_else(Vec::new, |tail| tail.0);
        amounts.resize(amounts.len().max(index + 1), 0);
        amounts[index] = amount;
        self.tail = Tail::trimmed(amounts);
    }

    fn first_shortfall(&self, available: &Self) -> Option<Shortfall> {
        self.used()
            .map(|(kind, asked)| Shortfall::new(kind, asked, available.get(kind)))
            .find(|shortfall| shortfall.missing() > 0)
    }

    /// `operation` must keep two zeros zero.
    #[inline]
    pub(crate) fn combine(&self, other: &Self, operation: impl Fn(u64, u64) -> u64) -> Self {
        let head = array::from_fn(|i| operation(self.head[i], other.head[i]));
        let wide = self.tail.is_some() || other.tail.is_some();
        Self {
            head,
            tail: if wide { Tail::combine(self.tail(), other.tail(), operation) } else { None },
        }
    }

    /// `operation` must keep zero zero.
    #[inline]
    fn try_map(&self, operation: impl Fn(usize, u64) -> Option<u64>) -> Option<Self> {
        let mut head = self.head;
        for (index, amount) in head.iter_mut().enumerate() {
            *amount = operation(index, *amount)?;
        }
        let Some(tail) = &self.tail else { return Some(Self { head, tail: None }) };
        let tail = (INLINE..).zip(&tail.0).map(|(index, &amount)| operation(index, amount));
        Some(Self { head, tail: Tail::trimmed(tail.collect::<Option<_>>()?) })
    }

    /// Memory and CPU are shown even when they are zero.
    fn shown(&self) -> impl Iterator<Item = u64> {
        (0..self.width().max(2)).map(|index| self.amount_at(index))
    }
}

impl fmt::Debug for Resource {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "Resource{self}")
    }
}

/// The bare amounts, as in `[1024, 2]`. [`Schema::display`](crate::Schema::display) adds names and units.
impl fmt::Display for Resource {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{:?}", self.shown().collect::<Vec<_>>())
    }
}

/// A list of amounts.
#[cfg(feature = "serde")]
impl serde::Serialize for Resource {
    fn serialize<S: serde::Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_seq(self.shown())
    }
}

#[cfg(feature = "serde")]
impl<'de> serde::Deserialize<'de> for Resource {
    fn deserialize<D: serde::Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        Vec::deserialize(deserializer).map(Self::from_amounts)
    }
}

/// A [`Resource`] ordered by [`lexical_cmp`](Resource::lexical_cmp), as a key for sorting and maps.
#[derive(Debug, Clone, Default, PartialEq, Eq, Hash)]
#[cfg_attr(feature = "serde", derive(serde::Serialize, serde::Deserialize))]
pub struct Lexical(pub Resource);

impl Ord for Lexical {
    #[inline]
    fn cmp(&self, other: &Self) -> Ordering {
        self.0.lexical_cmp(&other.0)
    }
}

impl PartialOrd for Lexical {
    #[inline]
    fn partial_cmp(&self, other: &Self) -> Option<Ordering> {
        Some(self.cmp(other))
    }
}
