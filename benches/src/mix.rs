//! Seeded numbers that take three lines to reproduce in any language.

/// The `index`th output of `SplitMix64` from the seed 0, modulo `bound`.
pub(crate) fn mix(index: u64, bound: u64) -> u64 {
    let mut bits = (index + 1).wrapping_mul(0x9E37_79B9_7F4A_7C15);
    bits = (bits ^ (bits >> 30)).wrapping_mul(0xBF58_476D_1CE4_E5B9);
    bits = (bits ^ (bits >> 27)).wrapping_mul(0x94D0_49BB_1331_11EB);
    ((bits ^ (bits >> 31)) >> 1) % bound
}
