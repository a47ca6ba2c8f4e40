//! Inputs on which Spark's `ResourceAllocator` goes wrong.

use addr_alloc::{AcquireError, ReleaseError};

use crate::gpus;

#[test]
fn a_failed_acquire_keeps_nothing() {
    let mut gpus = gpus(1, 1);
    let refusal = gpus.acquire(&["0", "0"]);
    assert!(matches!(refusal, Err(AcquireError::NotAvailable { asked: 2, available: 1, .. })));
    assert!(gpus.available().eq(["0"]));
    assert_eq!(gpus.assigned().count(), 0);
}

#[test]
fn a_failed_release_returns_nothing() {
    let mut gpus = gpus(1, 1);
    gpus.acquire(&["0"]).unwrap();
    assert!(matches!(gpus.release(&["0", "x"]), Err(ReleaseError::Unknown(_))));
    assert_eq!(gpus.available().count(), 0);
    assert!(gpus.assigned().eq(["0"]));
}

#[test]
fn a_repeated_address_is_refused() {
    let refusal = addr_alloc::AddressAllocator::new("gpu", ["0", "1", "0"], 1).unwrap_err();
    assert_eq!(refusal.to_string(), r#"gpu address "0" is given twice"#);
}

#[test]
fn a_failed_fractional_acquire_keeps_nothing() {
    const WHOLE: u64 = 10_000_000_000_000_000;
    let mut gpus = gpus(2, WHOLE);
    let lease = gpus.claim_exact([(1, WHOLE / 4 * 3)]).unwrap();
    assert!(gpus.claim_exact([(0, WHOLE / 2), (1, WHOLE / 2)]).is_err());
    assert!(gpus.devices().map(addr_alloc::Device::free).eq([WHOLE, WHOLE / 4]));
    gpus.release_lease(lease).unwrap();
    assert_eq!(gpus.available_slots(), 2 * WHOLE);
}
