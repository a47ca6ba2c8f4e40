//! Random calls, against a plain list that is summed afresh for every question.

use opportunistic::Class::{Guaranteed, Opportunistic};
use opportunistic::ContainerState::{Evicted, Running, Waiting};
use opportunistic::{Class, ContainerId, ContainerState, NodeQueue, Resource};
use proptest::collection::vec;
use proptest::prelude::*;
use proptest::sample::select;

use crate::{id, seeded};

const CAPACITY: Resource = Resource::new(8, 6);
const QUEUE_LIMIT: usize = 3;
const PRESENT: &[ContainerState] = &[Running(Guaranteed), Running(Opportunistic), Evicted];
const PROMISED: &[ContainerState] = &[Running(Guaranteed), Waiting(Guaranteed)];

#[derive(Debug, Clone, Copy)]
enum Call {
    Enqueue,
    Admit,
    Adopt(Class),
    Preempt,
    Start,
    Evict,
    Promote,
    Demote,
    Release,
}

/// In the order in which they entered their states.
#[derive(Default)]
struct Model(Vec<(ContainerId, Resource, ContainerState)>);

impl Model {
    fn ids(&self, state: ContainerState) -> Vec<ContainerId> {
        self.0.iter().filter(|each| each.2 == state).map(|each| each.0).collect()
    }

    fn sum(&self, states: &[ContainerState], without: &[ContainerId]) -> Resource {
        let counted =
            self.0.iter().filter(|each| states.contains(&each.2) && !without.contains(&each.0));
        counted.map(|each| &each.1).sum()
    }

    fn fits_beside(
        &self,
        size: &Resource,
        states: &[&[ContainerState]],
        without: &[ContainerId],
    ) -> bool {
        size.fits_in(&CAPACITY.saturating_sub(&self.sum(&states.concat(), without)))
    }

    fn get(&self, id: ContainerId) -> Option<(Resource, ContainerState)> {
        self.0.iter().find(|each| each.0 == id).map(|each| (each.1.clone(), each.2))
    }

    fn set(&mut self, id: ContainerId, state: ContainerState) {
        let (size, _) = self.get(id).unwrap();
        self.0.retain(|each| each.0 != id);
        self.0.push((id, size, state));
    }

    fn victims(&self, size: &Resource, fits: impl Fn(&[ContainerId]) -> bool) -> Vec<ContainerId> {
        let enough = |victims: &[_]| {
            self.fits_beside(size, &[PROMISED, &[Running(Opportunistic)]], victims) && fits(victims)
        };
        let all: Vec<_> = self.ids(Running(Opportunistic)).into_iter().rev().collect();
        let count = (0..=all.len()).find(|&count| enough(&all[..count])).unwrap_or(0);
        all[..count].iter().rev().fold(all[..count].to_vec(), |victims, spared| {
            let rest: Vec<_> = victims.iter().copied().filter(|each| each != spared).collect();
            if enough(&rest) { rest } else { victims }
        })
    }

    fn next_start(&self, refused: ContainerId) -> Option<(ContainerId, Class)> {
        let can_start = |id, beside: &[&[ContainerState]]| {
            id != refused && self.fits_beside(&self.get(id).unwrap().0, beside, &[])
        };
        let guaranteed =
            self.ids(Waiting(Guaranteed)).into_iter().find(|&id| can_start(id, &[PRESENT]));
        let head = self.ids(Waiting(Opportunistic)).first().copied();
        let head = head.filter(|&id| can_start(id, &[PRESENT, &[Waiting(Guaranteed)]]));
        guaranteed.map(|id| (id, Guaranteed)).or(head.map(|id| (id, Opportunistic)))
    }

    /// Makes the call on both.
    /// `other` is the holder of a device that `id` needs.
    fn apply(
        &mut self,
        node: &mut NodeQueue,
        (call, id, other, size): (Call, ContainerId, ContainerId, Resource),
    ) {
        let known = self.get(id);
        let is_new = known.is_none() && size.fits_in(&CAPACITY);
        let has_place = self.ids(Waiting(Opportunistic)).len() < QUEUE_LIMIT;
        let (accepted, expected) = match call {
            Call::Enqueue => (
                node.enqueue(id, size.clone()).is_ok(),
                (is_new && has_place).then_some(Waiting(Opportunistic)),
            ),
            Call::Admit => {
                (node.admit(id, size.clone()).is_ok(), is_new.then_some(Waiting(Guaranteed)))
            }
            Call::Adopt(class) => {
                let fits = is_new && self.fits_beside(&size, &[PRESENT], &[]);
                (node.adopt(id, size.clone(), class).is_ok(), fits.then_some(Running(class)))
            }
            Call::Preempt => {
                let holds = self.ids(Running(Opportunistic)).contains(&other);
                let fits = |victims: &[ContainerId]| !holds || victims.contains(&other);
                let expected = self.victims(&size, fits);
                let outcome = node.preempt(id, size.clone(), fits);
                if let Ok(victims) = &outcome {
                    assert_eq!(**victims, expected);
                    for victim in expected {
                        self.set(victim, Evicted);
                    }
                }
                (outcome.is_ok(), is_new.then_some(Waiting(Guaranteed)))
            }
            Call::Evict => {
                let state = known.as_ref().filter(|known| known.1 == Running(Opportunistic));
                (node.evict(id).is_ok(), state.map(|_| Evicted))
            }
            Call::Promote => {
                let state = known.as_ref().and_then(|(size, state)| match *state {
                    Waiting(Guaranteed) | Running(Guaranteed) => Some(*state),
                    _ if !self.fits_beside(size, &[PROMISED], &[]) => None,
                    Waiting(_) => Some(Waiting(Guaranteed)),
                    Running(_) => Some(Running(Guaranteed)),
                    _ => None,
                });
                (node.promote(id).is_ok(), state)
            }
            Call::Demote => {
                let state = known.as_ref().and_then(|&(_, state)| match state {
                    Waiting(Guaranteed) => has_place.then_some(Waiting(Opportunistic)),
                    Running(_) => Some(Running(Opportunistic)),
                    _ => Some(state),
                });
                (node.demote(id).is_ok(), state)
            }
            Call::Start => {
                let next = self.next_start(other);
                assert_eq!(node.poll_start(|id| id != other), next.map(|(id, _)| id));
                return next.into_iter().for_each(|(id, class)| self.set(id, Running(class)));
            }
            Call::Release => {
                let released = node.release(id).ok().map(|was| (was.size().clone(), was.state()));
                assert_eq!(released, known);
                return self.0.retain(|each| each.0 != id);
            }
        };
        assert_eq!(accepted, expected.is_some());
        match (known, expected) {
            (None, Some(state)) => self.0.push((id, size, state)),
            (Some((_, before)), Some(state)) if before != state => self.set(id, state),
            _ => {}
        }
    }

    fn compare(&self, node: &NodeQueue) {
        let states = [PRESENT, &[Waiting(Guaranteed), Waiting(Opportunistic)]].concat();
        let expected =
            states.iter().flat_map(|&state| self.0.iter().filter(move |each| each.2 == state));
        let listed = node.containers().map(|each| (each.id(), each.size().clone(), each.state()));
        assert!(listed.eq(expected.cloned()));
        assert_eq!(node.free() + &self.sum(PRESENT, &[]), *node.capacity());
        assert_eq!(*node.guaranteed(), self.sum(PROMISED, &[]));
        assert_eq!(*node.waiting(), self.sum(&[Waiting(Guaranteed)], &[]));
        assert_eq!(*node.borrowed(), self.sum(&[Running(Opportunistic)], &[]));
        assert_eq!(node.queue_len(), self.ids(Waiting(Opportunistic)).len());
        assert_eq!((node.len(), node.is_empty()), (self.0.len(), self.0.is_empty()));
    }
}

fn step() -> impl Strategy<Value = (Call, ContainerId, ContainerId, Resource)> {
    use Call::{Admit, Adopt, Demote, Enqueue, Evict, Preempt, Promote, Release, Start};
    let rare = select(&[Admit, Adopt(Guaranteed), Preempt, Preempt, Evict, Promote, Demote]);
    let usual = select(&[Enqueue, Adopt(Opportunistic), Start, Release]);
    let size = (select(&[0, 1, 1, 2, 3, 9]), 0..4_u64)
        .prop_map(|(memory, cpu)| Resource::new(memory, cpu));
    let ids = || (0..12_u64).prop_map(id);
    (prop_oneof![1 => rare, 2 => usual], ids(), ids(), size)
}

proptest! {
    #![proptest_config(seeded())]

    #[test]
    fn the_queue_agrees_with_the_model(steps in vec(step(), 0..150)) {
        let (mut node, mut model) = (NodeQueue::new(CAPACITY, QUEUE_LIMIT), Model::default());
        for step in steps {
            model.apply(&mut node, step);
            model.compare(&node);
        }
    }
}
