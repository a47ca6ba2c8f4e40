//! Leases, strategies and changes of hardware, by example.

use addr_alloc::{AddressAllocator, DeviceSpec, GroupId, LeaseId, Need, Strategy};

use crate::{gpus, parts};

#[test]
fn strategies_choose_as_described() {
    let mut gpus = gpus(4, 10);
    gpus.claim_exact([(0, 4), (1, 7), (3, 1)]).unwrap();
    let found = |need, strategy| gpus.find(need, strategy).unwrap().parts().collect::<Vec<_>>();
    assert_eq!(found(Need::share(3), Strategy::First), [(0, 3)]);
    assert_eq!(found(Need::share(3), Strategy::Pack), [(1, 3)]);
    assert_eq!(found(Need::share(3), Strategy::Spread), [(2, 3)]);
    assert_eq!(found(Need::anywhere(8), Strategy::First), [(0, 6), (1, 2)]);
    assert_eq!(found(Need::anywhere(8), Strategy::Pack), [(0, 5), (1, 3)]);
    assert_eq!(found(Need::anywhere(8), Strategy::Spread), [(0, 1), (2, 4), (3, 3)]);
}

#[test]
fn a_search_passes_whole_words_of_full_devices() {
    let mut gpus = gpus(200, 1);
    let first = gpus.allocate(Need::whole(130), Strategy::First).unwrap();
    gpus.disable("130").unwrap();
    let second = gpus.allocate(Need::whole(1), Strategy::First).unwrap();
    assert_eq!(parts(&gpus, second), [(131, 1)]);

    gpus.release_lease(first).unwrap();
    gpus.remove("63").unwrap();
    assert_eq!(parts(&gpus, second), [(130, 1)]);
    let rest = gpus.allocate(Need::whole(197), Strategy::First).unwrap();
    let indices = parts(&gpus, rest).into_iter().map(|(index, _)| index);
    assert!(indices.eq((0..129).chain(131..199)));
}

#[test]
fn the_largest_amounts_are_exact_and_lazy() {
    let sizes = [DeviceSpec::new("a", u64::MAX - 3), DeviceSpec::new("b", 3)];
    let mut gpus = AddressAllocator::from_devices("gpu", sizes).unwrap();
    assert!(gpus.available().take(2).eq(["a", "a"]));
    for strategy in [Strategy::First, Strategy::Pack, Strategy::Spread] {
        let lease = gpus.allocate(Need::anywhere(u64::MAX), strategy).unwrap();
        assert_eq!(parts(&gpus, lease), [(0, u64::MAX - 3), (1, 3)]);
        gpus.release_lease(lease).unwrap();
    }
    assert!(!gpus.fits(Need::shares(usize::MAX, u64::MAX)));
}

#[test]
fn one_slot_decides_between_huge_devices() {
    let sizes = [(1 << 40) + 1, (1 << 40) + 2, 1 << 40];
    let devices = sizes.map(|slots| DeviceSpec::new(slots.to_string(), slots));
    let memory = AddressAllocator::from_devices("bytes", devices).unwrap();
    let found = |strategy| memory.find(Need::share(1), strategy).unwrap().parts().next();
    assert_eq!([Strategy::Spread, Strategy::Pack].map(found), [Some((1, 1)), Some((2, 1))]);
}

#[test]
fn a_clone_goes_its_own_way() {
    let mut original = gpus(2, 1);
    let clone = original.clone();
    assert_eq!(original.add(DeviceSpec::new("new", 1)), Ok(2));
    original.remove("0").unwrap();
    assert!(original.available().eq(["1", "new"]));
    assert!(clone.available().eq(["0", "1"]));
    assert_eq!(clone.index_of("new"), None);
}

#[test]
fn equality_sees_names_groups_slots_and_leases() {
    let one = |name, spec| AddressAllocator::from_devices(name, [spec]).unwrap();
    let plain = || DeviceSpec::new("0", 2);
    let leased = |amounts: [u64; 2]| {
        let mut gpus = gpus(1, 3);
        for slots in amounts {
            gpus.claim_exact([(0, slots)]).unwrap();
        }
        gpus
    };
    let mut used = gpus(1, 2);
    let lease = used.claim_exact([(0, 1)]).unwrap();
    used.release_lease(lease).unwrap();

    assert_eq!(one("gpu", plain()), gpus(1, 2));
    assert_ne!(leased([1, 2]), leased([2, 1]));
    for other in [
        one("fpga", plain()),
        one("gpu", DeviceSpec::new("1", 2)),
        one("gpu", plain().in_group(GroupId::new(0))),
        gpus(1, 3),
        used,
    ] {
        assert_ne!(other, gpus(1, 2));
    }
}

#[test]
fn debug_shows_the_value() {
    let device = DeviceSpec::new("a", 4).in_group(GroupId::new(7));
    let mut gpus = AddressAllocator::from_devices("gpu", [device]).unwrap();
    gpus.acquire(&["a"]).unwrap();
    gpus.allocate(Need::share(2), Strategy::First).unwrap();
    assert_eq!(gpus.device(0).unwrap().group().map(GroupId::number), Some(7));
    insta::assert_snapshot!(format!("{gpus:?}"));
}

#[test]
fn an_allocator_can_cross_threads() {
    let gpus = gpus(3, 1);
    assert_eq!(std::thread::scope(|scope| scope.spawn(|| gpus.len()).join().unwrap()), 3);
}

#[test]
fn a_lease_id_travels_as_a_number() {
    let mut gpus = gpus(3, 1);
    let numbers = [0, 1, 2].map(|index| gpus.claim_exact([(index, 1)]).unwrap().number());
    assert_eq!(numbers, [0, 1, 2]);
    assert_eq!(LeaseId::new(2).to_string(), "2");
    gpus.release_lease(LeaseId::new(2)).unwrap();
    assert!(gpus.available().eq(["2"]));
}
