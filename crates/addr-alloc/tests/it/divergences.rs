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
