//! What the tests of the queue's parts share.

use proptest::test_runner::{Config, RngSeed};

pub(super) fn seeded() -> Config {
    Config {
        cases: 100,
        rng_seed: RngSeed::Fixed(1),
        failure_persistence: None,
        ..Config::default()
    }
}
