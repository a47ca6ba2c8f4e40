//! Seeded numbers that take three lines to reproduce in any language.

const GAMMA: u64 = 0x9E37_79B9_7F4A_7C15;

/// The `index`th output of `SplitMix64` from the seed 0, modulo `bound`.
pub(crate) fn mix(index: u64, bound: u64) -> u64 {
    (scramble((index + 1).wrapping_mul(GAMMA)) >> 1) % bound
}

/// The stream of Java's `new SplittableRandom(1)`.
pub(crate) struct Draws(u64);

impl Draws {
    pub(crate) fn new() -> Self {
        Self(1)
    }

    pub(crate) fn below(&mut self, bound: u64) -> u64 {
        self.0 = self.0.wrapping_add(GAMMA);
        scramble(self.0) % bound
    }
}

fn scramble(bits: u64) -> u64 {
    let bits = (bits ^ (bits >> 30)).wrapping_mul(0xBF58_476D_1CE4_E5B9);
    let bits = (bits ^ (bits >> 27)).wrapping_mul(0x94D0_49BB_1331_11EB);
    bits ^ (bits >> 31)
}
