//! Devices with several capacities, against a model that switches off the devices that some capacity rules out.

use addr_alloc::{
    AddressAllocator, Alignment, DeviceSpec, GroupId, JointError, Need, Strategy,
    allocate_together, find_together,
};
use proptest::collection::vec;
use proptest::option::weighted;
use proptest::prelude::{Just, any, proptest};
use proptest::sample::{select, subsequence};
use proptest::strategy::Strategy as Generator;
use proptest::test_runner::{Config, RngSeed};

/// One capacity as it is and as it was when new, and the slots wanted on each device; `None` for all.
#[derive(Debug, Clone)]
struct Capacity {
    now: AddressAllocator,
    idle: AddressAllocator,
    slots: Option<u64>,
}

/// Each lists the devices in an order of its own, and may lack one.
fn capacity() -> impl Generator<Value = Capacity> {
    let addresses = subsequence(vec!["a", "b", "c", "d", "e", "f", "g"], 6..=7).prop_shuffle();
    let state = (weighted(0.9, 0..2_u32), 2..6_u64, select(&[0, 0, 1, 2][..]), 0..15_u8);
    (addresses, vec(state, 7), weighted(0.8, 1..4_u64)).prop_map(|(addresses, states, slots)| {
        let specs = addresses.iter().zip(&states).map(|(&address, &(group, slots, ..))| {
            let spec = DeviceSpec::new(address, slots);
            group.map_or(spec.clone(), |group| spec.in_group(GroupId::new(group)))
        });
        let idle = AddressAllocator::from_devices("capacity", specs).unwrap();
        let mut now = idle.clone();
        for (index, (address, &(.., held, health))) in addresses.iter().zip(&states).enumerate() {
            if held > 0 {
                now.claim_exact([(index, held)]).unwrap();
            }
            if health == 0 {
                now.disable(address).unwrap();
            }
        }
        Capacity { now, idle, slots }
    })
}

/// What `slots` takes of the device at `address`, if it has that free.
fn taken(allocator: &AddressAllocator, address: &str, slots: Option<u64>) -> Option<u64> {
    let device = allocator.devices().find(|device| device.address() == address)?;
    Some(slots.unwrap_or(device.slots()))
        .filter(|&slots| device.is_enabled() && slots <= device.free())
}

/// The addresses that `need` gets from the first allocator, of those on which every capacity has enough.
fn model(
    capacities: &[(&AddressAllocator, Option<u64>)],
    need: Need,
    strategy: Strategy,
) -> Option<Vec<String>> {
    let first = capacities[0].0;
    let mut narrowed = first.clone();
    for address in first.devices().map(addr_alloc::Device::address) {
        if capacities.iter().any(|&(allocator, slots)| taken(allocator, address, slots).is_none()) {
            narrowed.disable(address).unwrap();
        }
    }
    let lease = narrowed.allocate(need, strategy).ok()?;
    Some(narrowed.lease(lease)?.addresses().map(str::to_owned).collect())
}

proptest! {
    #![proptest_config(Config { cases: 2000, rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Config::default() })]

    #[test]
    fn every_capacity_comes_from_the_devices_that_the_model_chooses(
        (before, grouped) in vec(capacity(), 1..4).prop_flat_map(|all| (0..all.len(), Just(all))).prop_map(|(grouped, all)| (all, grouped)),
        count in 1..4_usize,
        grouping in weighted(0.4, (weighted(0.5, 0..2_u32), any::<bool>())),
        strategy in select(&[Strategy::First, Strategy::Pack, Strategy::Spread][..]),
    ) {
        let plain = |capacity: &Capacity| capacity.slots.map_or(Need::whole(count), |slots| Need::shares(count, slots));
        let in_groups = |need| crate::joint::grouped(need, grouping);
        let mut needs: Vec<_> = before.iter().map(plain).collect();
        needs[grouped] = in_groups(needs[grouped]);

        let mut after = before.clone();
        let allocators = after.iter_mut().map(|capacity| &mut capacity.now);
        let leased = allocate_together(allocators.zip(needs), Alignment::SameDevices, strategy);
        let expected = |state: fn(&Capacity) -> &AddressAllocator| {
            let capacities: Vec<_> = before.iter().map(|capacity| (state(capacity), capacity.slots)).collect();
            model(&capacities, in_groups(plain(&before[0])), strategy)
        };

        let Some(mut addresses) = expected(|capacity| &capacity.now) else {
            assert!(before.iter().zip(&after).all(|(before, after)| before.now == after.now));
            let could_fit = expected(|capacity| &capacity.idle).is_some();
            assert_eq!(matches!(leased, Err(JointError::NotNow { .. })), could_fit);
            assert_eq!(matches!(leased, Err(JointError::Never { .. })), !could_fit);
            return Ok(());
        };
        addresses.sort();
        let leased = leased.unwrap();
        for ((before, after), &lease) in before.iter().zip(&after).zip(leased.answers()) {
            let lease = after.now.lease(lease).unwrap();
            let mut held: Vec<_> = lease.addresses().zip(lease.parts().map(|(_, slots)| Some(slots))).collect();
            held.sort_unstable();
            let wanted = addresses.iter().map(|address| (&**address, taken(&before.now, address, before.slots)));
            assert_eq!(held, wanted.collect::<Vec<_>>());
        }
        let used = |group| before[0].now.devices().any(|device| device.group() == Some(group) && addresses.contains(&device.address().to_owned()));
        assert!(leased.groups().eq([0, 1].map(GroupId::new).into_iter().filter(|&group| used(group))));
    }
}

#[test]
fn refusals_name_the_capacity_that_is_short() {
    let mut memory = AddressAllocator::new("GiB", ["0", "1", "2"], 80).unwrap();
    let mut compute = AddressAllocator::new("percent", ["0", "1", "2"], 100).unwrap();
    memory.claim_exact([(0, 70)]).unwrap();
    compute.claim_exact([(1, 90)]).unwrap();
    let refusal = |(of_memory, of_compute)| {
        let needs = [(&memory, of_memory), (&compute, of_compute)];
        find_together(needs, Alignment::SameDevices, Strategy::Pack).unwrap_err().to_string()
    };
    let messages = [
        (Need::shares(2, 20), Need::shares(2, 30)),
        (Need::shares(3, 20), Need::shares(3, 5)),
        (Need::share(90), Need::share(30)),
        (Need::share(20), Need::share(130)),
        (Need::share(20), Need::share(30).in_one_group()),
        (Need::shares(2, 20), Need::share(30)),
        (Need::anywhere(20), Need::anywhere(30)),
        (Need::share(20).prefer_one_group(), Need::share(30).in_one_group()),
    ];
    insta::assert_snapshot!(messages.map(refusal).join("\n"));
}

#[test]
fn allocators_that_name_their_devices_differently_are_told_so() {
    let memory = AddressAllocator::new("GiB", ["0"], 80).unwrap();
    let compute = AddressAllocator::new("percent", ["GPU-0"], 100).unwrap();
    let needs = [(&memory, Need::share(1)), (&compute, Need::share(1))];
    let refusal = find_together(needs, Alignment::SameDevices, Strategy::Pack).unwrap_err();
    insta::assert_snapshot!(refusal, @"percent has none of the addresses of GiB, so they share no device");
}
