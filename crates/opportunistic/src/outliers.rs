//! Where the usual ends: the mean plus some standard deviations.

use resource_types::Ratio;

/// The mean of fewer than 2^32 `values` plus `deviations` population standard deviations, rounded
/// down; 0 if there are none.
pub(crate) fn threshold(values: impl Iterator<Item = u32>, deviations: Ratio) -> u64 {
    let (count, sum, squares) =
        values.map(u128::from).fold((0, 0, 0), |(count, sum, squares), value| {
            (count + 1, sum + value, squares + value * value)
        });
    // The variance times the square of the count.
    let spread: u128 = count * squares - sum * sum;
    let numerator = u128::from(deviations.numerator());
    // Scaling under the root is exact. It overflows only far beyond any real queue.
    let scaled = spread
        .checked_mul(numerator * numerator)
        .map_or_else(|| spread.isqrt() * numerator, u128::isqrt);
    let total = sum.saturating_add(scaled / u128::from(deviations.denominator()));
    total.checked_div(count).map_or(0, |limit| limit.try_into().unwrap_or(u64::MAX))
}
