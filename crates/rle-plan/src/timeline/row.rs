//! The amounts of one step, as the tree stores them.

use std::array;

use resource_types::Resource;

/// One signed amount per resource type. Amounts past the end of a row count as zero.
///
/// The tree is compiled once per kind of row, so that with few types every loop over them unrolls.
pub(super) trait Row: Clone + PartialEq {
    const ZERO: Self;

    /// Takes the types that the row has room for, bit for bit.
    fn pack(resource: &Resource) -> Self;

    fn unpack(&self) -> Resource;

    /// `operation` must map two zeros to zero.
    fn zip(&self, other: &Self, operation: impl Fn(i64, i64) -> i64) -> Self;

    /// `test` must be false of two zeros.
    fn any(&self, other: &Self, test: impl Fn(i64, i64) -> bool) -> bool;

    // Offsets may wrap while a refused update is being undone; the sums of them never do.
    #[inline]
    fn plus(&self, other: &Self) -> Self {
        self.zip(other, i64::wrapping_add)
    }

    #[inline]
    fn minus(&self, other: &Self) -> Self {
        self.zip(other, i64::wrapping_sub)
    }

    #[inline]
    fn lower(&self, other: &Self) -> Self {
        self.zip(other, i64::min)
    }

    #[inline]
    fn higher(&self, other: &Self) -> Self {
        self.zip(other, i64::max)
    }

    #[inline]
    fn is_negative(&self) -> bool {
        self.any(self, |amount, _| amount < 0)
    }
}

impl<const N: usize> Row for [i64; N] {
    const ZERO: Self = [0; N];

    #[inline]
    fn pack(resource: &Resource) -> Self {
        array::from_fn(|index| resource.amount_at(index).cast_signed())
    }

    #[inline]
    fn unpack(&self) -> Resource {
        Resource::from_amounts(self.map(i64::cast_unsigned))
    }

    #[inline]
    fn zip(&self, other: &Self, operation: impl Fn(i64, i64) -> i64) -> Self {
        array::from_fn(|index| operation(self[index], other[index]))
    }

    #[inline]
    fn any(&self, other: &Self, test: impl Fn(i64, i64) -> bool) -> bool {
        (0..N).fold(false, |any, index| any | test(self[index], other[index]))
    }
}

/// Any number of types, without trailing zeros so that equal rows compare equal.
impl Row for Vec<i64> {
    const ZERO: Self = Vec::new();

    fn pack(resource: &Resource) -> Self {
        resource.amounts().map(u64::cast_signed).collect()
    }

    fn unpack(&self) -> Resource {
        Resource::from_amounts(self.iter().map(|amount| amount.cast_unsigned()))
    }

    fn zip(&self, other: &Self, operation: impl Fn(i64, i64) -> i64) -> Self {
        let mut row: Self = pairs(self, other).map(|(a, b)| operation(a, b)).collect();
        while row.pop_if(|amount| *amount == 0).is_some() {}
        row
    }

    fn any(&self, other: &Self, test: impl Fn(i64, i64) -> bool) -> bool {
        pairs(self, other).any(|(a, b)| test(a, b))
    }
}

fn pairs(a: &[i64], b: &[i64]) -> impl Iterator<Item = (i64, i64)> {
    let at = |row: &[i64], index| row.get(index).copied().unwrap_or(0);
    (0..a.len().max(b.len())).map(move |index| (at(a, index), at(b, index)))
}
