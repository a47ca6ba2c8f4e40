//! Requests across several allocators, against a model that switches devices off and asks each
//! allocator alone.

use std::collections::BTreeSet;

use addr_alloc::{
    AddressAllocator, Alignment, Choice, DeviceSpec, GroupId, JointError, Need, Strategy,
    allocate_together, find_together,
};
use proptest::collection::vec;
use proptest::option::weighted;
use proptest::prelude::{any, prop_oneof, proptest};
use proptest::sample::select;
use proptest::strategy::Strategy as Generator;
use proptest::test_runner::{Config, RngSeed};

const GROUPS: u32 = 3;

/// `None` stands for the devices in no group.
type Groups = BTreeSet<Option<GroupId>>;

/// One allocator as it is and as it was when new, and what is asked of it.
#[derive(Debug, Clone)]
struct Part {
    now: AddressAllocator,
    idle: AddressAllocator,
    need: Need,
    named_group: Option<u32>,
}

fn part() -> impl Generator<Value = Part> {
    let device = (weighted(0.9, 0..GROUPS), 1..4_u64, select(&[0, 0, 0, 1, 2][..]), 0..10_u8);
    let shape = prop_oneof![
        (1..3_usize).prop_map(Need::whole),
        (1..3_usize, 1..3_u64).prop_map(|(count, slots)| Need::shares(count, slots)),
        (1..6_u64).prop_map(Need::anywhere),
    ];
    let grouping = weighted(0.3, (weighted(0.6, 0..GROUPS), any::<bool>()));
    (vec(device, 3..10), shape, grouping).prop_map(|(devices, need, grouping)| {
        let specs = devices.iter().enumerate().map(|(index, &(group, slots, ..))| {
            let spec = DeviceSpec::new(index.to_string(), slots);
            group.map_or(spec.clone(), |group| spec.in_group(GroupId::new(group)))
        });
        let idle = AddressAllocator::from_devices("part", specs).unwrap();
        let mut now = idle.clone();
        for (index, &(_, slots, held, health)) in devices.iter().enumerate() {
            if held > 0 {
                now.claim_exact([(index, slots.min(held))]).unwrap();
            }
            if health == 0 {
                now.disable(&index.to_string()).unwrap();
            }
        }
        let need = grouped(need, grouping);
        Part { now, idle, need, named_group: grouping.and_then(|(group, _)| group) }
    })
}

/// `grouping` is the group, if one is named, and whether it is required.
pub(crate) fn grouped(need: Need, grouping: Option<(Option<u32>, bool)>) -> Need {
    match grouping {
        None => need,
        Some((None, true)) => need.in_one_group(),
        Some((None, false)) => need.prefer_one_group(),
        Some((Some(group), true)) => need.in_group(GroupId::new(group)),
        Some((Some(group), false)) => need.prefer_group(GroupId::new(group)),
    }
}

fn only_in(allocator: &AddressAllocator, groups: &Groups) -> AddressAllocator {
    let mut narrowed = allocator.clone();
    for device in allocator.devices().filter(|device| !groups.contains(&device.group())) {
        narrowed.disable(device.address()).unwrap();
    }
    narrowed
}

fn one(group: u32) -> Groups {
    Groups::from([Some(GroupId::new(group))])
}

fn place(parts: &[Part], groups: &Groups, strategy: Strategy) -> Option<Vec<Choice>> {
    parts.iter().map(|part| only_in(&part.now, groups).find(part.need, strategy).ok()).collect()
}

fn best_group(parts: &[Part], strategy: Strategy) -> Option<u32> {
    let rank = |&group: &u32| {
        let free = parts.iter().map(|part| only_in(&part.now, &one(group)).available_slots());
        let ranks = free.map(|free| match strategy {
            Strategy::Pack => i128::from(free),
            Strategy::Spread => -i128::from(free),
            _ => 0,
        });
        let not_named_by = parts.iter().filter(|part| part.named_group != Some(group)).count();
        (not_named_by, ranks.collect::<Vec<_>>())
    };
    (0..GROUPS).filter(|&group| place(parts, &one(group), strategy).is_some()).min_by_key(rank)
}

fn fits(parts: &[Part], alignment: Alignment) -> bool {
    match alignment {
        Alignment::Required => best_group(parts, Strategy::First).is_some(),
        _ => parts.iter().all(|part| part.now.fits(part.need)),
    }
}

proptest! {
    #![proptest_config(Config { cases: 1000, rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Config::default() })]

    #[test]
    fn a_joint_request_agrees_with_the_model(
        before in vec(part(), 1..4),
        alignment in select(&[Alignment::Required, Alignment::Preferred][..]),
        strategy in select(&[Strategy::First, Strategy::Pack, Strategy::Spread][..]),
    ) {
        let found = find_together(before.iter().map(|part| (&part.now, part.need)), alignment, strategy);
        let mut after = before.clone();
        let needs = after.iter_mut().map(|part| (&mut part.now, part.need));
        let leased = allocate_together(needs, alignment, strategy);
        assert_eq!(leased.is_ok(), fits(&before, alignment));
        assert_eq!(found.as_ref().err(), leased.as_ref().err());

        let (Ok(found), Ok(leased)) = (&found, &leased) else {
            assert!(before.iter().zip(&after).all(|(before, after)| before.now == after.now));
            let idle = before.iter().map(|part| Part { now: part.idle.clone(), ..part.clone() });
            let could_fit = fits(&idle.collect::<Vec<_>>(), alignment);
            assert_eq!(matches!(leased, Err(JointError::NotNow { .. })), could_fit);
            assert_eq!(matches!(leased, Err(JointError::Never { .. })), !could_fit);
            return Ok(());
        };
        let mut used = Groups::new();
        for ((part, choice), &lease) in after.iter().zip(found.answers()).zip(leased.answers()) {
            assert!(choice.parts().eq(crate::parts(&part.now, lease)));
            used.extend(choice.parts().map(|(index, _)| part.now.device(index).unwrap().group()));
        }
        assert_eq!(leased.group(), best_group(&before, strategy).map(GroupId::new));
        assert!(leased.groups().eq(used.iter().flatten().copied()));
        assert_eq!(place(&before, &used, strategy).unwrap(), found.answers());
        for spare in &used {
            let others = &used - &Groups::from([*spare]);
            assert_eq!(place(&before, &others, strategy), None);
        }
    }
}

/// Devices of one slot, so many in each group.
fn in_groups(name: &str, counts: &[usize]) -> AddressAllocator {
    let groups =
        counts.iter().zip(0..).flat_map(|(&count, group)| vec![GroupId::new(group); count]);
    let device = |(index, group): (usize, _)| DeviceSpec::new(index.to_string(), 1).in_group(group);
    AddressAllocator::from_devices(name, groups.enumerate().map(device)).unwrap()
}

#[test]
fn a_request_that_spans_keeps_its_cores_beside_its_gpus() {
    let (gpus, cores) = (in_groups("gpu", &[0, 1, 0, 1]), in_groups("core", &[8, 4, 8, 4]));
    let needs = [(&cores, Need::whole(8)), (&gpus, Need::whole(2))];
    let joint = find_together(needs, Alignment::Preferred, Strategy::First).unwrap();
    assert!(joint.groups().map(GroupId::number).eq([1, 3]));
}

#[test]
fn joint_requests_do_not_allocate() {
    let mut allocators = [(); 4].map(|()| in_groups("part", &[4; 15]));
    let mut churn = |rounds| {
        for count in [4, 8, 61].into_iter().cycle().take(rounds) {
            for alignment in [Alignment::Required, Alignment::Preferred] {
                let needs = allocators.iter_mut().map(|one| (one, Need::whole(count)));
                let Ok(joint) = allocate_together(needs, alignment, Strategy::Pack) else {
                    continue;
                };
                for (allocator, &lease) in allocators.iter_mut().zip(joint.answers()) {
                    allocator.release_lease(lease).unwrap();
                }
            }
        }
    };
    churn(6);
    assert_eq!(allocation_counter::measure(|| churn(12)).count_total, 0);
}

#[test]
fn refusals_name_the_closest_group() {
    let (mut gpus, mut cores) = (in_groups("gpu", &[0, 2, 2]), in_groups("core", &[8, 4, 4]));
    gpus.acquire(&["0", "1"]).unwrap();
    cores.acquire(&["8", "12"]).unwrap();
    let ungrouped = crate::gpus(2, 1);
    let refusal = |alignment, needs: &[(&AddressAllocator, usize)]| {
        let needs = needs.iter().map(|&(allocator, count)| (allocator, Need::whole(count)));
        find_together(needs, alignment, Strategy::First).unwrap_err().to_string()
    };
    let messages = [
        refusal(Alignment::Required, &[(&gpus, 1), (&cores, 4)]),
        refusal(Alignment::Required, &[(&gpus, 1), (&cores, 5)]),
        refusal(Alignment::Required, &[(&ungrouped, 1)]),
        refusal(Alignment::Preferred, &[(&gpus, 3), (&cores, 1)]),
        refusal(Alignment::Preferred, &[(&gpus, 3), (&cores, 17)]),
        refusal(Alignment::Preferred, &[(&gpus, 0), (&cores, 1)]),
        refusal(Alignment::Preferred, &[(&gpus, 1), (&gpus, 1)]),
        refusal(Alignment::Preferred, &[]),
    ];
    insta::assert_snapshot!(messages.join("\n"));
}
