//! One node's amounts and cards through time.

use resource_types::{Interval, Resource, Span, Time};
use rle_plan::Timeline;
use smallvec::SmallVec;

use crate::cluster::pool::Update;
use crate::node::{DeviceList, Layout, Node, NodeStatus, Room};
use crate::placement::Site;
use crate::request::{Part, Request, SLOTS_PER_DEVICE};

const BOUNDED: &str = "jobs and bookings each fit the node, and leave as they came";
const WHOLE_CARD: Resource = slots(SLOTS_PER_DEVICE as u64);

#[derive(Debug, Clone, Default)]
pub(super) struct NodeFuture {
    /// `None` while the node is not open, which is taken to last.
    capacity: Option<Resource>,
    used: Timeline,
    /// Counts the changes to all but its bookings.
    pub(super) version: u64,
    /// In order.
    pub(super) booked_starts: Vec<Time>,
    cards: u16,
    layout: Layout,
    failed: DeviceList,
    /// Up to the last card that has been used.
    used_slots: Vec<Timeline>,
}

impl NodeFuture {
    /// Takes in the node's size and what is out of service. `margin` is never booked.
    pub(super) fn describe(&mut self, node: Option<&Node>, margin: &Resource) {
        self.version += 1;
        let open = node.filter(|node| node.status() == NodeStatus::Open);
        self.capacity = open.map(|node| node.spec().capacity().saturating_sub(margin));
        self.cards = open.and_then(|node| node.spec().device_count()).unwrap_or(0);
        self.layout = open.map(|node| node.spec().layout().clone()).unwrap_or_default();
        self.failed = open.into_iter().flat_map(Node::failed_devices).collect();
    }

    /// Adds or removes the containers of `request` at `sites`, which are all on this node.
    pub(super) fn update(
        &mut self,
        update: Update,
        request: &Request,
        sites: &[Site],
        window: Interval,
    ) {
        for sites in sites.chunk_by(|one, next| one.part() == next.part()) {
            let part = sites[0].part_of(request);
            let amounts = part.size().saturating_mul(sites.len() as u64);
            update(&mut self.used, window, &amounts).expect(BOUNDED);
            for card in sites.iter().flat_map(Site::devices).map(|&card| usize::from(card)) {
                if card >= self.used_slots.len() {
                    self.used_slots.resize_with(card + 1, Timeline::new);
                }
                update(&mut self.used_slots[card], window, &slots(part.slots().into()))
                    .expect(BOUNDED);
            }
        }
    }

    /// Adds or removes all its amounts, whatever else is in use.
    pub(super) fn update_whole(&mut self, update: Update, window: Interval) {
        if let Some(capacity) = &self.capacity {
            update(&mut self.used, window, capacity).expect(BOUNDED);
        }
    }

    /// The amounts that are free throughout `window`.
    pub(super) fn amounts(&self, window: Interval) -> Option<Resource> {
        let is_instant = window.duration().as_millis() == 1;
        let used = if is_instant { self.used.at(window.start()) } else { self.used.max_in(window) };
        Some(self.capacity.as_ref()?.saturating_sub(&used))
    }

    /// What is free throughout `window`.
    pub(super) fn room(&self, window: Interval, with_cards: bool) -> Option<Room> {
        let amounts = self.amounts(window)?;
        if !with_cards {
            return Some(Room::of_amounts(amounts));
        }
        Some(Room::new(
            amounts,
            (0..self.cards).map(|card| self.free_slots(card, window)).collect(),
            &self.layout,
        ))
    }

    /// What is free at `time` if these containers, which are in its future then, were not. Each comes with the amounts
    /// that it holds.
    pub(super) fn room_without<'a>(
        &self,
        time: Time,
        containers: impl Iterator<Item = (&'a Resource, u16, &'a [u16])>,
        with_cards: bool,
    ) -> Option<Room> {
        let (mut used, cards) = (self.used.at(time), if with_cards { self.cards } else { 0 });
        let used_of = |card: u16| self.used_slots.get(usize::from(card)).map(|used| used.at(time));
        let mut slots: SmallVec<[u64; 8]> =
            (0..cards).map(|card| used_of(card).map_or(0, |used| used.memory())).collect();
        for (amounts, each, devices) in containers {
            used -= amounts;
            for &card in devices.iter().filter(|&&card| card < cards) {
                slots[usize::from(card)] -= u64::from(each);
            }
        }
        let amounts = self.capacity.as_ref()?.saturating_sub(&used);
        let free = (0..).zip(slots).map(|(card, used)| self.slots_beside(card, used));
        Some(if with_cards {
            Room::new(amounts, free.collect(), &self.layout)
        } else {
            Room::of_amounts(amounts)
        })
    }

    pub(super) fn is_idle(&self) -> bool {
        self.booked_starts.is_empty()
            && self.used_slots.iter().chain([&self.used]).all(Timeline::is_empty)
    }

    pub(super) fn capacity(&self) -> Option<&Resource> {
        self.capacity.as_ref()
    }

    /// The first start in `within` at which the amounts of `size` are free for `duration`, cards aside.
    #[inline]
    pub(super) fn earliest_amounts(
        &self,
        size: &Resource,
        duration: Span,
        within: Interval,
    ) -> Option<Time> {
        self.used.earliest_fit(self.capacity.as_ref()?, size, duration, within)
    }

    /// The cards hold `count` containers from the start of `within`. They hold no more before the answer.
    pub(super) fn earliest_cards(
        &self,
        part: &Part,
        count: u32,
        duration: Span,
        within: Interval,
    ) -> Option<Time> {
        let (window, need) = (Interval::starting(within.start(), duration).ok()?, part.slots());
        let (mut shares, mut gains) = (0, SmallVec::<[Time; 8]>::new());
        let is_usable = |card: &u16| {
            !self.failed.contains(card) && part.filter().accepts(self.layout.model(*card))
        };
        for card in (0..self.cards).filter(is_usable) {
            let held = self.free_slots(card, window) / need;
            shares += u32::from(held);
            if let Some(used) = self.used_slots.get(usize::from(card)) {
                let one_more = slots(u64::from(held + 1) * u64::from(need));
                gains.extend(used.earliest_fit(&WHOLE_CARD, &one_more, duration, within));
            }
        }
        // Where a card counts once at most, it is known how many more must come free.
        let missing = match need {
            _ if need > SLOTS_PER_DEVICE / 2 => {
                (count + 1).saturating_mul(part.devices()).saturating_sub(shares)
            }
            _ => 1,
        };
        gains.sort_unstable();
        gains.get(missing.max(1) as usize - 1).copied()
    }

    /// The first time after `time` at which its amounts or cards change hands.
    pub(super) fn next_change(&self, time: Time) -> Option<Time> {
        let rest = Interval::new(time, Time::MAX).ok()?;
        let steps =
            self.used_slots.iter().chain([&self.used]).filter_map(|used| used.steps(rest).next());
        steps.map(|(step, _)| step.end()).min()
    }

    fn free_slots(&self, card: u16, window: Interval) -> u16 {
        let used = self.used_slots.get(usize::from(card));
        self.slots_beside(card, used.map_or(0, |used| used.max_in(window).memory()))
    }

    /// The slots of a card that are free while so many are `used`.
    fn slots_beside(&self, card: u16, used: u64) -> u16 {
        let whole = if self.failed.contains(&card) { 0 } else { SLOTS_PER_DEVICE };
        whole.saturating_sub(used.try_into().unwrap_or(u16::MAX))
    }
}

/// A card's timeline counts slots in its first type.
const fn slots(count: u64) -> Resource {
    Resource::new(count, 0)
}
