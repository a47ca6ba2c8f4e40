//! Tests through the public API.

mod divergences;
mod quantity;
mod resource;
mod schema;
#[cfg(feature = "serde")]
mod stored;
mod time;

use proptest::test_runner::{Config, RngSeed};

fn seeded() -> Config {
    Config { rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Config::default() }
}
