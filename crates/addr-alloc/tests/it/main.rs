//! Tests through the public API.

mod allocations;
mod divergences;
mod leases;
mod model;
mod refusals;
#[cfg(feature = "serde")]
mod stored;

use addr_alloc::{AddressAllocator, LeaseId};

/// `count` devices, whose addresses are their indices.
fn gpus(count: usize, slots: u64) -> AddressAllocator {
    AddressAllocator::new("gpu", (0..count).map(|index| index.to_string()), slots).unwrap()
}

fn parts(allocator: &AddressAllocator, lease: LeaseId) -> Vec<(usize, u64)> {
    allocator.lease(lease).unwrap().parts().collect()
}

#[test]
fn only_a_devices_own_spelling_of_its_number_finds_it() {
    let names = (0..12).map(|index| index.to_string()).chain(["x", "13", "012"].map(String::from));
    let mut gpus = addr_alloc::AddressAllocator::new("gpu", names, 1).unwrap();
    let found = ["0", "9", "11", "13", "012", "12", "01", "+1", "1:", ":", ""]
        .map(|name| gpus.index_of(name));
    assert_eq!(found[..5], [0, 9, 11, 13, 14].map(Some));
    assert_eq!(found[5..], [None; 6]);
    gpus.remove("3").unwrap();
    assert_eq!(["2", "3", "4"].map(|name| gpus.index_of(name)), [Some(2), None, Some(3)]);
}
