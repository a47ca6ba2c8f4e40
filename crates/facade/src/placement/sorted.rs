//! Nodes sorted by their state, which serves every shape of request under first fit and best fit.

use std::cmp::{Ordering, Reverse};
use std::collections::BinaryHeap;
use std::ops::BitAnd;

use opportunistic::NodeId;
use resource_types::{Kind, Resource};

use super::cache::Follower;
use super::scorer::{BestFit, share};
use super::search::{Members, Search};
use crate::journal::Mark;
use crate::node::{Fleet, Node, Room};
use crate::request::{DeviceFilter, GPU, Part, SLOTS_PER_DEVICE};
use crate::treap::{Summary, Treap};

/// Best fit's score is a node's level less a constant, give or take half this much rounding.
const ROUNDING: i64 = 16;

/// An order of the nodes that is the same for every request that it serves.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
pub(super) enum Order {
    FirstFit,
    BestFit,
    /// Best fit for a container that needs no device.
    BestFitSparingDevices,
}

impl Order {
    /// The order that this one's scorer gives the nodes for `part`.
    pub(super) fn for_part(self, part: &Part, fleet: &Fleet) -> Self {
        let spares_devices =
            self == Self::BestFit && part.devices() == 0 && fleet.largest().get(GPU) > 0;
        if spares_devices { Self::BestFitSparingDevices } else { self }
    }

    /// The score of a node that has `room`, and is left with `free`.
    fn level(self, room: &Room, free: &Resource, largest: &Resource) -> i64 {
        match self {
            Self::FirstFit => 0,
            Self::BestFit => BestFit::level(free, largest),
            Self::BestFitSparingDevices => BestFit::level(free, largest) + BestFit::stranding(room),
        }
    }
}

/// Nodes of one state have one score.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord)]
struct State {
    level: i64,
    cpu: u64,
    gpu: u64,
}

type Key = (State, NodeId);

/// Free devices are graded as none, by elevenths of one, and then by 1, 2, 4 and 8 whole ones.
const GRADES: usize = 16;

/// The most that any of some nodes has free.
#[derive(Debug, Clone, PartialEq)]
struct Most {
    amounts: Resource,
    slots_on_a_device: u16,
    /// For each grade, the [`cpu_shares`] of nodes whose devices reach it. Without this, nodes that each lack
    /// one of CPU, memory and devices would together look like room.
    by_grade: [[i16; GRADES]; 2],
}

impl Most {
    fn of(room: &Room, filter: &DeviceFilter, fleet: &Fleet) -> Self {
        let offered = room.indices().map(|index| room.offered(filter, index));
        let slots_on_a_device = offered.max().unwrap_or(0);
        let whole = room.most_devices(filter, SLOTS_PER_DEVICE);
        let (reached, mut by_grade) = (grade(slots_on_a_device, whole), [[-1; GRADES]; 2]);
        for (grades, share) in by_grade.iter_mut().zip(cpu_shares(room.amounts(), fleet)) {
            grades[..=reached].fill(share);
        }
        Self { amounts: room.amounts().clone(), slots_on_a_device, by_grade }
    }
}

impl Summary for Most {
    #[inline]
    fn covers(&self, other: &Self) -> bool {
        let grades = self.by_grade.as_flattened().iter().zip(other.by_grade.as_flattened());
        other.amounts.fits_in(&self.amounts)
            && other.slots_on_a_device <= self.slots_on_a_device
            && grades.map(|(ours, theirs)| theirs <= ours).fold(true, BitAnd::bitand)
    }

    #[inline]
    fn absorb(&mut self, other: &Self) {
        self.amounts = self.amounts.each_max(&other.amounts);
        self.slots_on_a_device = self.slots_on_a_device.max(other.slots_on_a_device);
        for (ours, theirs) in
            self.by_grade.as_flattened_mut().iter_mut().zip(other.by_grade.as_flattened())
        {
            *ours = i16::max(*ours, *theirs);
        }
    }
}

/// Says whether one of the nodes that a summary stands for could hold a container of `part`.
#[inline]
fn may_hold(part: &Part, fleet: &Fleet) -> impl Fn(&Most) -> bool {
    let (slots, [cpu, with_memory]) = (part.slots(), cpu_shares(part.size(), fleet));
    let grade = grade(slots, part.devices());
    move |most| {
        cpu <= most.by_grade[0][grade]
            && with_memory <= most.by_grade[1][grade]
            && slots <= most.slots_on_a_device
            && part.size().fits_in(&most.amounts)
    }
}

/// The grade of `slots` on one device; if that is all of it, of so many `whole` ones.
fn grade(slots: u16, whole: u32) -> usize {
    let share = usize::from(slots > 0) + usize::from(slots) * 11 / usize::from(SLOTS_PER_DEVICE);
    share + if slots == SLOTS_PER_DEVICE { whole.clamp(1, 8).ilog2() as usize } else { 0 }
}

/// The CPU over the largest node's: all of it, and as much as has memory in the cluster's own proportion.
fn cpu_shares(amounts: &Resource, fleet: &Fleet) -> [i16; 2] {
    let per_cpu = fleet.capacity().memory().checked_div(fleet.capacity().cpu()).unwrap_or(0);
    let with_memory = amounts.memory().checked_div(per_cpu).unwrap_or(u64::MAX).min(amounts.cpu());
    [amounts.cpu(), with_memory].map(|cpu| {
        (share(&Resource::new(0, cpu), fleet.largest(), Kind::CPU) >> 18)
            .try_into()
            .unwrap_or(i16::MAX)
    })
}

#[derive(Debug, Clone, Default)]
pub(super) struct Sorted {
    tree: Treap<Key, Most>,
    /// By position among the members; `None` for a node that takes no work.
    states: Vec<Option<State>>,
    mark: Mark,
}

impl Follower for Sorted {
    fn mark(&self) -> &Mark {
        &self.mark
    }
}

impl Sorted {
    pub(super) fn bytes(members: usize) -> usize {
        members * 2 * (size_of::<Key>() + size_of::<Most>() + size_of::<usize>() * 2)
    }

    /// Sorts the nodes that have changed since the last call, which had the same `filter`.
    pub(super) fn update(&mut self, order: Order, filter: &DeviceFilter, members: Members<'_>) {
        let Some(changed) = members.fleet.changes(&mut self.mark) else {
            (self.tree, self.states) = (Treap::default(), vec![None; members.len()]);
            for node in members.nodes().flatten() {
                self.set(order, filter, members, node);
            }
            return;
        };
        for node in changed {
            self.set(order, filter, members, node);
        }
    }

    /// Under first fit, where all have one score: the nodes that fit, by id.
    pub(super) fn by_id<'a>(&'a self, search: Search<'a>) -> impl Iterator<Item = (i64, NodeId)> {
        let Search { fleet, part, .. } = search;
        let holds = move |&id: &NodeId| {
            fleet.get(id).and_then(Node::free).is_some_and(|room| room.holds(part))
        };
        self.tree.filter(may_hold(part, fleet)).map(|&(_, id)| id).filter(holds).map(|id| (0, id))
    }

    /// The nodes that fit, by score and then by id.
    pub(super) fn best_first<'a>(&'a self, order: Order, search: Search<'a>) -> BestFirst<'a> {
        BestFirst {
            sorted: self,
            order,
            search,
            reached: None,
            given: None,
            heads: BinaryHeap::new(),
        }
    }

    fn set(&mut self, order: Order, filter: &DeviceFilter, members: Members<'_>, node: &Node) {
        let Some(position) = members.position(node.id()) else { return };
        if let Some(old) = self.states[position].take() {
            self.tree.remove(&(old, node.id()));
        }
        let Some(room) = node.free() else { return };
        let (free, largest) = (room.amounts(), members.fleet.largest());
        let state = match order {
            Order::FirstFit => State::default(),
            Order::BestFit | Order::BestFitSparingDevices => State {
                level: order.level(room, free, largest),
                cpu: free.cpu(),
                gpu: free.get(GPU),
            },
        };
        self.tree.insert((state, node.id()), Most::of(room, filter, members.fleet));
        self.states[position] = Some(state);
    }
}

/// Merges the states whose levels lie too close to tell which scores lower.
pub(super) struct BestFirst<'a> {
    sorted: &'a Sorted,
    order: Order,
    search: Search<'a>,
    /// The last state that has been looked at.
    reached: Option<State>,
    given: Option<Key>,
    /// The next node of each state up to that.
    heads: BinaryHeap<Reverse<(i64, NodeId, State)>>,
}

impl BestFirst<'_> {
    /// Adds to the heads the first node that fits, after `after` and in a state that `is_within` the range.
    fn find(&mut self, mut after: Option<Key>, is_within: impl Fn(State) -> bool) -> Option<State> {
        let Search { fleet, part, .. } = self.search;
        let may_hold = may_hold(part, fleet);
        loop {
            let range = |&key: &Key| match after {
                Some(after) if key <= after => Ordering::Less,
                _ if is_within(key.0) => Ordering::Equal,
                _ => Ordering::Greater,
            };
            let &(state, id) = self.sorted.tree.find(range, &may_hold)?;
            if let Some(room) = fleet.get(id)?.free().filter(|room| room.holds(part)) {
                // Neither scorer looks at devices, so none are chosen for a node that may be passed over.
                let score =
                    self.order.level(room, &(room.amounts() - part.size()), fleet.largest());
                self.heads.push(Reverse((score, id, state)));
                return Some(state);
            }
            after = Some((state, id));
        }
    }
}

impl Iterator for BestFirst<'_> {
    type Item = (i64, NodeId);

    fn next(&mut self) -> Option<Self::Item> {
        if let Some(given) = self.given.take() {
            self.find(Some(given), |state| state == given.0);
        }
        loop {
            let limit =
                self.heads.peek().map_or(i64::MAX, |Reverse((.., head))| head.level + ROUNDING);
            let after = self.reached.map(|state| (state, NodeId::new(u32::MAX)));
            let Some(state) = self.find(after, |state| state.level <= limit) else { break };
            self.reached = Some(state);
        }
        let Reverse((score, id, state)) = self.heads.pop()?;
        self.given = Some((state, id));
        Some((score, id))
    }
}
