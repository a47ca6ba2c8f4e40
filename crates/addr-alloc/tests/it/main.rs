//! Tests through the public API.

mod addresses;
mod allocations;
mod divergences;
mod joint;
mod leases;
mod model;
mod refusals;
mod same_devices;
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
