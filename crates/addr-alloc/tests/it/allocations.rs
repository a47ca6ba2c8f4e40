//! Claims do not touch the heap in steady state.

use std::collections::VecDeque;

use addr_alloc::{AddressAllocator, DeviceSpec, GroupId, Need, Strategy};
use allocation_counter::measure;

#[test]
fn claims_do_not_allocate() {
    let card =
        |index: u32| DeviceSpec::new(index.to_string(), 1000).in_group(GroupId::new(index / 16));
    let mut gpus = AddressAllocator::from_devices("gpu", (0..256).map(card)).unwrap();
    let mut held = VecDeque::new();
    let mut churn = |rounds| {
        for _ in 0..rounds {
            for strategy in [Strategy::First, Strategy::Pack, Strategy::Spread] {
                gpus.acquire(&["255", "255"]).unwrap();
                for need in [Need::share(250), Need::whole(12).in_one_group(), Need::anywhere(20)] {
                    held.push_back(gpus.allocate(need, strategy).unwrap());
                }
                let choice = gpus.find(Need::shares(8, 10), strategy).unwrap();
                let lease = gpus.claim(&choice).unwrap();
                gpus.release_lease(lease).unwrap();
                held.push_back(gpus.claim_exact(choice.parts()).unwrap());

                gpus.allocate(Need::whole(256), strategy).unwrap_err();
                gpus.claim_exact([(255, 1000)]).unwrap_err();
                gpus.release(&["255", "255"]).unwrap();
                // Oldest first, so that the ledger has gaps to sweep.
                while held.len() > 8 {
                    gpus.release_lease(held.pop_front().unwrap()).unwrap();
                }
            }
        }
    };
    assert_ne!(measure(|| churn(10)).count_total, 0);
    assert_eq!(measure(|| churn(100)).count_total, 0);
}

#[test]
fn a_clone_shares_the_addresses() {
    let gpus = crate::gpus(64, 1000);
    assert_eq!(measure(|| drop(gpus.clone())).count_total, 2);
}
