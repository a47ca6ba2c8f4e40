//! What each refusal says.

use std::fmt::Display;

use addr_alloc::{AddressAllocator, DeviceSpec, GroupId, Need, Strategy};

use crate::gpus;

fn message<T>(outcome: Result<T, impl Display>) -> String {
    outcome.err().expect("the call is refused").to_string()
}

#[test]
fn messages() {
    let mut gpus = gpus(4, 2);
    let released = gpus.allocate(Need::whole(1), Strategy::First).unwrap();
    gpus.release_lease(released).unwrap();
    let stale = gpus.find(Need::whole(1), Strategy::First).unwrap();
    gpus.remove("3").unwrap();
    let taken = gpus.find(Need::whole(1), Strategy::First).unwrap();
    gpus.claim_exact([(0, 1)]).unwrap();
    gpus.disable("2").unwrap();
    let before = gpus.clone();

    let find = |need| message(before.find(need, Strategy::First));
    let messages = [
        message(AddressAllocator::new("gpu", ["0", "0"], 1)),
        message(AddressAllocator::new("gpu", ["0"], 0)),
        message(gpus.add(DeviceSpec::new("big", u64::MAX))),
        message(gpus.acquire(&["1", "\u{1b}[2J"])),
        message(gpus.acquire(&["0", "1", "0"])),
        message(gpus.acquire(&["2"])),
        message(gpus.release(&["0"])),
        message(gpus.release_lease(released)),
        message(gpus.enable("9")),
        message(gpus.remove("0")),
        find(Need::whole(2)),
        find(Need::whole(4)),
        find(Need::share(3)),
        find(Need::shares(3, 1)),
        find(Need::anywhere(4).prefer_one_group()),
        find(Need::anywhere(1).in_one_group()),
        find(Need::whole(1).in_group(GroupId::new(5))),
        find(Need::share(0)),
        message(gpus.claim(&stale)),
        message(gpus.claim(&taken)),
        message(gpus.claim_exact([(1, 1), (3, 1)])),
        message(gpus.claim_exact([(1, 1), (0, 1), (1, 1)])),
        message(gpus.claim_exact([(2, 1)])),
        message(gpus.claim_exact([(1, 0)])),
        message(gpus.claim_exact([])),
    ];
    assert_eq!(gpus, before);
    insta::assert_snapshot!(messages.join("\n"));
}

#[test]
fn a_share_that_is_too_large_is_told_the_size_of_the_cards() {
    let card =
        |(address, slots, group)| DeviceSpec::new(address, slots).in_group(GroupId::new(group));
    let cards = [("a", 80, 0), ("b", 80, 0), ("c", 40, 1)].map(card);
    let mut memory = AddressAllocator::from_devices("GiB", cards).unwrap();
    memory.claim_exact([(0, 25)]).unwrap();
    let needs = [
        Need::share(90),
        Need::share(50).in_group(GroupId::new(1)),
        Need::shares(3, 50),
        Need::shares(2, 60),
    ];
    insta::assert_snapshot!(
        needs.map(|need| message(memory.find(need, Strategy::First))).join("\n")
    );
}
