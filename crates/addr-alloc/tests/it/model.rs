//! Random calls, against a model that records the owner of every single slot.

use std::collections::BTreeSet;

use addr_alloc::{
    AddressAllocator, DeviceSpec, FindError, GroupId, LeaseId, Need, Strategy, Vacancy,
};
use proptest::collection::vec;
use proptest::prelude::{Just, any, prop_oneof, proptest};
use proptest::sample::select;
use proptest::strategy::Strategy as Generator;
use proptest::test_runner::{Config, RngSeed};

/// In string order "10" comes before "2". The others lie at the edges of the short form.
const ADDRESSES: &[&str] = &["2", "10", "", "\0", "GPU-é1", "GPU-é12", "GPU-é13"];

type Parts = Vec<(usize, u64)>;

#[derive(Debug, Clone, Copy, PartialEq)]
enum Owner {
    Nobody,
    Name,
    Lease(LeaseId),
}

#[derive(Debug, Clone)]
struct Card {
    address: &'static str,
    group: Option<u32>,
    enabled: bool,
    slots: Vec<Owner>,
}

impl Card {
    fn held_by(&self, owner: Owner) -> u64 {
        self.slots.iter().filter(|&&slot| slot == owner).count() as u64
    }

    fn available(&self) -> u64 {
        if self.enabled { self.held_by(Owner::Nobody) } else { 0 }
    }

    fn pass_slot(&mut self, from: Owner, to: Owner) -> Option<()> {
        (self.enabled || from != Owner::Nobody).then_some(())?;
        *self.slots.iter_mut().find(|slot| **slot == from)? = to;
        Some(())
    }
}

#[derive(Debug, Clone, Copy)]
enum Shape {
    Whole(usize),
    Shares(usize, u64),
    Anywhere(u64),
}

#[derive(Debug, Clone, Copy)]
struct Want {
    shape: Shape,
    /// Which group, if it matters, and whether keeping to one is required.
    grouping: Option<(Option<u32>, bool)>,
    strategy: Strategy,
}

impl Want {
    fn need(self) -> Need {
        let need = match self.shape {
            Shape::Whole(count) => Need::whole(count),
            Shape::Shares(count, slots) => Need::shares(count, slots),
            Shape::Anywhere(slots) => Need::anywhere(slots),
        };
        match self.grouping {
            None => need,
            Some((None, true)) => need.in_one_group(),
            Some((None, false)) => need.prefer_one_group(),
            Some((Some(group), true)) => need.in_group(GroupId::new(group)),
            Some((Some(group), false)) => need.prefer_group(GroupId::new(group)),
        }
    }

    fn rank(self, free: u64) -> i128 {
        match self.strategy {
            Strategy::Pack => free.into(),
            Strategy::Spread => -i128::from(free),
            _ => 0,
        }
    }

    fn place(self, cards: &[Card]) -> Option<Parts> {
        let Some((only, required)) = self.grouping else {
            return self.place_among(cards, |_| true);
        };
        let options =
            (0..3).filter(|&group| only.is_none_or(|only| only == group)).filter_map(|group| {
                let member = |card: &Card| card.group == Some(group);
                let free = cards.iter().filter(|card| member(card)).map(Card::available).sum();
                Some((self.rank(free), self.place_among(cards, member)?))
            });
        let best = options.min_by_key(|(rank, _)| *rank).map(|(_, parts)| parts);
        best.or_else(|| self.place_among(cards, |_| !required))
    }

    /// One device, or for `Anywhere` one slot, at a time.
    fn place_among(self, cards: &[Card], allowed: impl Fn(&Card) -> bool) -> Option<Parts> {
        let mut taken = vec![0; cards.len()];
        let steps = match self.shape {
            Shape::Whole(count) | Shape::Shares(count, _) => count as u64,
            Shape::Anywhere(slots) => slots,
        };
        for _ in 0..steps {
            let options = cards.iter().enumerate().filter_map(|(index, card)| {
                let (amount, may_repeat) = match self.shape {
                    Shape::Whole(_) => (card.slots.len() as u64, false),
                    Shape::Shares(_, slots) => (slots, false),
                    Shape::Anywhere(_) => (1, true),
                };
                let free = card.available() - taken[index];
                let suits = allowed(card) && free >= amount && (may_repeat || taken[index] == 0);
                suits.then_some((self.rank(free), index, amount))
            });
            let (_, index, amount) = options.min()?;
            taken[index] += amount;
        }
        let parts: Parts = taken.into_iter().enumerate().filter(|&(_, slots)| slots > 0).collect();
        (!parts.is_empty()).then_some(parts)
    }
}

#[derive(Debug, Clone)]
enum Call {
    Add(&'static str, usize, Option<u32>),
    Remove(&'static str),
    Enable(&'static str, bool),
    Acquire(Vec<&'static str>),
    Release(Vec<&'static str>),
    Allocate(Want, bool),
    Claim(Parts),
    ReleaseLease(usize),
}

fn call() -> impl Generator<Value = Call> {
    let address = || select(ADDRESSES);
    let group = || proptest::option::weighted(0.7, 0..3_u32);
    let shape = prop_oneof![
        (0..4_usize).prop_map(Shape::Whole),
        (0..4_usize, 0..4_u64).prop_map(|(count, slots)| Shape::Shares(count, slots)),
        (0..9_u64).prop_map(Shape::Anywhere),
    ];
    let grouping =
        prop_oneof![Just(None), (proptest::option::of(0..3_u32), any::<bool>()).prop_map(Some)];
    let strategy = select(&[Strategy::First, Strategy::Pack, Strategy::Spread]);
    let want = (shape, grouping, strategy).prop_map(|(shape, grouping, strategy)| Want {
        shape,
        grouping,
        strategy,
    });
    prop_oneof![
        4 => (address(), 0..7_usize, group()).prop_map(|(a, slots, group)| Call::Add(a, slots, group)),
        1 => address().prop_map(Call::Remove),
        1 => (address(), any::<bool>()).prop_map(|(address, on)| Call::Enable(address, on)),
        1 => vec(address(), 0..3).prop_map(Call::Acquire),
        2 => vec(address(), 0..3).prop_map(Call::Release),
        5 => (want, any::<bool>()).prop_map(|(want, find_first)| Call::Allocate(want, find_first)),
        1 => vec((0..5_usize, 0..3_u64), 0..3).prop_map(Call::Claim),
        5 => (0..4_usize).prop_map(Call::ReleaseLease),
    ]
}

struct Pair {
    real: AddressAllocator,
    cards: Vec<Card>,
    given: Vec<LeaseId>,
}

impl Pair {
    fn position(&self, address: &str) -> Option<usize> {
        self.cards.iter().position(|card| card.address == address)
    }

    /// Returns whether the allocator and the model each accepted the call.
    fn apply(&mut self, call: Call) -> (bool, Option<()>) {
        match call {
            Call::Add(address, slots, group) => {
                let spec = DeviceSpec::new(address, slots as u64);
                let spec = group.map(GroupId::new).into_iter().fold(spec, DeviceSpec::in_group);
                let card =
                    Card { address, group, enabled: true, slots: vec![Owner::Nobody; slots] };
                let valid = slots > 0 && self.position(address).is_none();
                (self.real.add(spec).is_ok(), valid.then(|| self.cards.push(card)))
            }
            Call::Remove(address) => {
                let is_idle = |&i: &usize| self.cards[i].slots.iter().all(|&s| s == Owner::Nobody);
                let index = self.position(address).filter(is_idle);
                (self.real.remove(address).is_ok(), index.map(|i| drop(self.cards.remove(i))))
            }
            Call::Enable(address, on) => {
                let done = if on { self.real.enable(address) } else { self.real.disable(address) };
                (done.is_ok(), self.position(address).map(|i| self.cards[i].enabled = on))
            }
            Call::Acquire(list) => {
                (self.real.acquire(&list).is_ok(), self.pass(&list, Owner::Nobody, Owner::Name))
            }
            Call::Release(list) => {
                (self.real.release(&list).is_ok(), self.pass(&list, Owner::Name, Owner::Nobody))
            }
            Call::Allocate(want, find_first) => {
                let lease = self.allocate(want, find_first);
                (lease.is_some(), want.place(&self.cards).map(|parts| self.lease(lease, &parts)))
            }
            Call::Claim(parts) => {
                let distinct: BTreeSet<_> = parts.iter().map(|part| part.0).collect();
                let fits = |&(index, slots): &(usize, u64)| {
                    self.cards
                        .get(index)
                        .is_some_and(|card| (1..=card.available()).contains(&slots))
                };
                let valid = distinct.len() == parts.len().max(1) && parts.iter().all(fits);
                let lease = self.real.claim_exact(parts.clone()).ok();
                (lease.is_some(), valid.then(|| self.lease(lease, &parts)))
            }
            Call::ReleaseLease(age) => {
                let Some(&lease) = self.given.iter().rev().nth(age) else { return (false, None) };
                let slots = self.cards.iter_mut().flat_map(|card| &mut card.slots);
                let held = slots.filter(|slot| **slot == Owner::Lease(lease));
                let freed = held.fold(None, |_, slot| {
                    *slot = Owner::Nobody;
                    Some(())
                });
                (self.real.release_lease(lease).is_ok(), freed)
            }
        }
    }

    fn pass(&mut self, list: &[&str], from: Owner, to: Owner) -> Option<()> {
        let mut trial = self.cards.clone();
        for address in list {
            trial[self.position(address)?].pass_slot(from, to)?;
        }
        self.cards = trial;
        Some(())
    }

    fn allocate(&mut self, want: Want, find_first: bool) -> Option<LeaseId> {
        let need = want.need();
        assert_eq!(self.real.fits(need), want.place(&self.cards).is_some());
        let vacancy = |index: usize| {
            let card = &self.cards[index];
            let vacancy = Vacancy::new(card.slots.len() as u64, card.available());
            card.group.map_or(vacancy, |group| vacancy.in_group(GroupId::new(group)))
        };
        let chosen = need.choose(self.cards.len(), vacancy, want.strategy);
        assert_eq!(chosen.map(Vec::from_iter), want.place(&self.cards));
        let outcome = if find_first {
            self.real.find(need, want.strategy).map(|choice| self.real.claim(&choice).unwrap())
        } else {
            self.real.allocate(need, want.strategy)
        };
        if let Err(error) = &outcome {
            let idle = |card: &Card| Card {
                enabled: true,
                slots: vec![Owner::Nobody; card.slots.len()],
                ..*card
            };
            let could_fit = want.place(&self.cards.iter().map(idle).collect::<Vec<_>>()).is_some();
            assert_eq!(matches!(error, FindError::NotNow { .. }), could_fit);
            assert_eq!(matches!(error, FindError::Empty { .. }), need.is_empty());
        }
        outcome.ok()
    }

    fn lease(&mut self, lease: Option<LeaseId>, parts: &Parts) {
        let lease = lease.expect("the allocator agrees that it fits");
        assert!(self.given.iter().all(|&earlier| earlier < lease));
        self.given.push(lease);
        for &(index, slots) in parts {
            for _ in 0..slots {
                self.cards[index].pass_slot(Owner::Nobody, Owner::Lease(lease)).unwrap();
            }
        }
    }

    fn compare(&self) {
        let Self { real, cards, given } = self;
        assert_eq!((real.len(), real.is_empty()), (cards.len(), cards.is_empty()));
        let (mut available, mut assigned) = (Vec::new(), Vec::new());
        for (device, card) in real.devices().zip(cards) {
            let free = card.held_by(Owner::Nobody);
            assert_eq!(real.index_of(card.address), Some(device.index()));
            assert_eq!((device.address(), device.is_enabled()), (card.address, card.enabled));
            assert_eq!(device.group(), card.group.map(GroupId::new));
            assert_eq!((device.free(), device.acquired()), (free, card.held_by(Owner::Name)));
            let holders = given.iter().map(|&lease| (lease, card.held_by(Owner::Lease(lease))));
            assert!(real.holders(device.index()).eq(holders.filter(|&(_, slots)| slots > 0)));
            available.extend((0..card.available()).map(|_| card.address));
            assigned.extend((free..device.slots()).map(|_| card.address));
        }
        available.sort_unstable();
        assigned.sort_unstable();
        assert_eq!(real.available_slots(), available.len() as u64);
        assert_eq!(
            real.total_slots(),
            cards.iter().map(|card| card.slots.len() as u64).sum::<u64>()
        );
        assert!(real.available().eq(available) && real.assigned().eq(assigned));

        let mut leases = real.leases();
        for &lease in given {
            let parts = cards.iter().map(|card| card.held_by(Owner::Lease(lease))).enumerate();
            let parts: Parts = parts.filter(|&(_, slots)| slots > 0).collect();
            if parts.is_empty() {
                assert!(real.lease(lease).is_none());
            } else {
                assert_eq!(crate::parts(real, lease), parts);
                assert_eq!(leases.next().unwrap().id(), lease);
            }
        }
        assert!(leases.next().is_none());
    }
}

proptest! {
    #![proptest_config(Config { rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Config::default() })]

    #[test]
    fn the_allocator_agrees_with_the_model(calls in vec(call(), 0..120)) {
        let mut pair = Pair { real: crate::gpus(0, 1), cards: Vec::new(), given: Vec::new() };
        for call in calls {
            let before = pair.real.clone();
            let (accepted, expected) = pair.apply(call);
            assert_eq!(accepted, expected.is_some());
            assert!(accepted || pair.real == before);
            pair.compare();
        }
        #[cfg(feature = "serde")]
        {
            let loaded = serde_json::from_value(serde_json::to_value(&pair.real).unwrap()).unwrap();
            assert_eq!(std::mem::replace(&mut pair.real, loaded), pair.real);
            pair.compare();
        }
    }
}
