//! Inputs on which YARN's classes go wrong or choose otherwise.

use resource_types::{Calculator, Limits, QuantityError, Resource, Rounding, Unit};

#[test]
fn equals_clamps_vcores() {
    assert_ne!(Resource::new(0, 2_147_483_647), Resource::new(0, 2_147_483_648));
}

#[test]
fn normalize_wraps() {
    let limits = Limits::new()
        .with_minimum(Resource::new(1024, 1))
        .with_maximum(Resource::new(8192, 4))
        .with_increment(Resource::new(1024, 1));
    for huge in [u64::MAX / 2, u64::MAX] {
        assert_eq!(limits.clamp(&Resource::new(huge, 1)), Resource::new(8192, 1));
    }
}

#[test]
fn multiply_up_float() {
    let scaled = Resource::new(100, 0).checked_scale("1.1".parse().unwrap(), Rounding::Up);
    assert_eq!(scaled, Some(Resource::new(110, 0)));
}

#[test]
fn default_round_up_zero_step() {
    let size = Resource::new(512, 1);
    assert_eq!(size.checked_round(&Resource::new(0, 1), Rounding::Up), Some(size));
}

#[test]
fn default_round_down_zero_step() {
    let size = Resource::new(512, 1);
    assert_eq!(size.checked_round(&Resource::new(0, 1), Rounding::Down), Some(size));
}

#[test]
fn default_available_zero() {
    assert_eq!(Calculator::Memory.count(&Resource::new(0, 1), &Resource::new(1, 1)), None);
}

#[test]
fn dominant_available_clamped() {
    let count = Calculator::Dominant.count(&Resource::new(1, 0), &Resource::new(2_147_483_648, 0));
    assert_eq!(count, Some(2_147_483_648));
}

#[test]
fn convert_factor_wraps() {
    let converted = Unit::Peta.convert(1, Unit::Nano, Rounding::Down);
    assert!(matches!(converted, Err(QuantityError::OutOfRange { .. })));
}

#[test]
fn convert_truncated_factor() {
    assert_eq!(Unit::Pebi.convert(8192, Unit::Peta, Rounding::Down), Ok(9223));
}

#[test]
fn convert_false_overflow() {
    assert_eq!(Unit::Peta.convert(10_000, Unit::Pebi, Rounding::Down), Ok(8881));
}
