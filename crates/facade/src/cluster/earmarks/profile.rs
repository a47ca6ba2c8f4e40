//! What reservations hold of one node through time.

use std::collections::BTreeMap;

use resource_types::{Interval, Ratio, Resource, Rounding, Span, Time};
use rle_plan::{Plan, Reservation, ReservationId};

use crate::node::Room;
use crate::request::{GPU, Request, SLOTS_PER_DEVICE};

/// In how many stretches of a question the draws of a reservation's jobs are worked out one by one. The last stands for all later ones.
const MAX_STRETCHES: usize = 64;

/// One node's part of a reservation. An occurrence fills the reservation's shares in order, so a small one uses only the first.
#[derive(Debug, Clone, PartialEq, Eq)]
#[cfg_attr(
    feature = "serde",
    derive(serde::Serialize, serde::Deserialize),
    serde(deny_unknown_fields)
)]
pub(in crate::cluster) struct Share {
    pub(in crate::cluster) reservation: ReservationId,
    /// What the shares before this one take of an occurrence. It is nothing if all occurrences are of one size.
    pub(super) before: Resource,
    /// The most that this one takes.
    pub(super) most: Resource,
    /// What it keeps of other types along with the devices of `most`.
    pub(super) companions: Resource,
    /// When it is on this node. That is always, unless it has been moved or its series changes nodes.
    pub(super) during: Interval,
    /// Whether it comes to this node because a waiting job needs another.
    pub(super) makes_way: bool,
    /// A pin takes the whole node and never moves.
    #[cfg_attr(feature = "serde", serde(skip))]
    pub(super) is_pin: bool,
}

/// What a job on the node may take out of the shares of its reservation, and when.
#[derive(Debug, Clone, PartialEq, Eq)]
pub(in crate::cluster) struct Draw {
    pub(in crate::cluster) reservation: ReservationId,
    pub(in crate::cluster) during: Interval,
    pub(in crate::cluster) amounts: Resource,
}

/// A node's shares, and their sum through time.
#[derive(Debug, Clone)]
pub(in crate::cluster) struct Profile {
    capacity: Resource,
    /// The shares of each reservation, each with its id in `plan`.
    shares: BTreeMap<ReservationId, Vec<(Share, ReservationId)>>,
    /// How many of them are not pins.
    pooled: usize,
    plan: Plan,
}

impl Share {
    /// What it holds of an occurrence of `size`.
    pub(super) fn of(&self, size: &Resource) -> Resource {
        let named = size.saturating_sub(&self.before).each_min(&self.most);
        let part = Ratio::new(named.get(GPU), self.most.get(GPU));
        let companions = part.and_then(|part| self.companions.checked_scale(part, Rounding::Down));
        named.saturating_add(&companions.unwrap_or_default())
    }

    /// The share for as much of `during` as it is on its node.
    pub(super) fn within(&self, during: Interval) -> Option<Self> {
        Some(Self { during: self.during.intersection(during)?, ..self.clone() })
    }

    /// The most that it ever holds.
    pub(super) fn peak(&self) -> Resource {
        self.most.saturating_add(&self.companions)
    }
}

impl Profile {
    pub(super) fn new(capacity: &Resource) -> Self {
        Self {
            capacity: capacity.clone(),
            shares: BTreeMap::new(),
            pooled: 0,
            plan: Plan::new(capacity.clone()),
        }
    }

    pub(in crate::cluster) fn capacity(&self) -> &Resource {
        &self.capacity
    }

    pub(super) fn shares(&self) -> impl Iterator<Item = &Share> {
        self.shares.values().flatten().map(|(share, _)| share)
    }

    pub(super) fn shares_of(&self, id: ReservationId) -> impl Iterator<Item = &Share> {
        self.shares.get(&id).into_iter().flatten().map(|(share, _)| share)
    }

    /// Whether both hold the same amounts at the same times, so that what is worked out for one serves for the other.
    pub(in crate::cluster) fn is_like(&self, other: &Self) -> bool {
        std::ptr::eq(self, other)
            || (self.capacity == other.capacity && self.shares().eq(other.shares()))
    }

    pub(super) fn has_pooled(&self) -> bool {
        self.pooled > 0
    }

    /// The shares of pooled reservations that hold something in `window`.
    pub(super) fn pooled_in(&self, window: Interval) -> impl Iterator<Item = &Share> {
        let holds = move |id: &ReservationId| self.plan.occurrences(*id, window).next().is_some();
        let shares = self.shares.values().flatten();
        shares.filter(move |(share, id)| !share.is_pin && holds(id)).map(|(share, _)| share)
    }

    /// Adds a share of the reservation that has these `times`, unless it does not fit beside the others from `now` on.
    pub(super) fn insert(&mut self, share: Share, times: &Reservation, now: Time) -> bool {
        let rest = Interval::new(now.max(share.during.start()), share.during.end()).ok();
        let Some(held) = rest.and_then(|rest| times.portion(rest, |size| share.of(size))) else {
            return true;
        };
        let Ok(id) = self.plan.reserve(held) else { return false };
        self.pooled += usize::from(!share.is_pin);
        let shares = self.shares.entry(share.reservation).or_default();
        shares.push((share, id));
        true
    }

    /// The shares, each with the end of the last time that it holds.
    pub(super) fn shares_and_ends(&self) -> impl Iterator<Item = (&Share, Time)> {
        let end = |id| self.plan.get(id).map_or(Time::MIN, Reservation::end);
        self.shares.values().flatten().map(move |(share, id)| (share, end(*id)))
    }

    /// When the last of the shares that end does so.
    pub(super) fn last_end(&self) -> Option<Time> {
        self.shares_and_ends().map(|(_, end)| end).filter(|&end| end < Time::MAX).max()
    }

    pub(super) fn remove(&mut self, is_gone: impl Fn(&Share) -> bool) {
        self.shares.retain(|_, shares| {
            for (share, id) in shares.extract_if(.., |(share, _)| is_gone(share)) {
                self.pooled -= usize::from(!share.is_pin);
                self.plan.cancel(id);
            }
            !shares.is_empty()
        });
    }

    /// The first stretch from `now` on in which anything is held, and what is left in it.
    pub(super) fn first_stretch(&self, now: Time) -> Option<(Interval, Resource)> {
        let stretch = |start| {
            let during = Interval::new(start, self.next_change(start).unwrap_or(Time::MAX)).ok()?;
            Some((during, self.plan.available_in(during)))
        };
        let present = stretch(now)?;
        if present.1 == self.capacity { stretch(present.0.end()) } else { Some(present) }
    }

    pub(in crate::cluster) fn next_change(&self, time: Time) -> Option<Time> {
        self.plan.next_change(time)
    }

    /// The first time at or after `from` at which `size` is not held for `duration`.
    pub(in crate::cluster) fn first_gap(
        &self,
        size: &Resource,
        duration: Span,
        from: Time,
    ) -> Option<Time> {
        self.plan.earliest_fit(size, duration, Interval::new(from, Time::MAX).ok()?)
    }

    /// Whether a job could ever have `size` here until its limit. One that does not share its node needs all of it.
    pub(super) fn has_gap_for(&self, request: &Request, size: &Resource, from: Time) -> bool {
        let size = if request.is_exclusive() { &self.capacity } else { size };
        self.first_gap(size, request.time_limit(), from).is_some()
    }

    /// Takes from `room` what is held even at the times that leave most to a job. For a job of several parts it may take too little.
    pub(in crate::cluster) fn keep_in_best_gap(
        &self,
        room: &mut Room,
        request: &Request,
        from: Time,
    ) {
        let has_gap = |size: &Resource| self.has_gap_for(request, size, from);
        let Some(part) = request.only_part().filter(|_| !request.is_exclusive()) else {
            if !has_gap(&request.least_size()) {
                room.keep(&self.capacity, |_| ());
            }
            return;
        };
        let (mut fitting, mut too_many) = (0, u64::from(room.count(part)));
        if has_gap(&part.size().saturating_mul(too_many)) {
            return;
        }
        while too_many - fitting > 1 {
            let count = u64::midpoint(fitting, too_many);
            if has_gap(&part.size().saturating_mul(count)) {
                fitting = count;
            } else {
                too_many = count;
            }
        }
        // Containers that share devices may need more of them than their slots add up to.
        let whole = u64::from(SLOTS_PER_DEVICE);
        let mut left = part.size().saturating_mul(fitting);
        left.set(
            GPU,
            left.get(GPU)
                .max(u64::from(part.devices()) * fitting.min(1) * whole)
                .next_multiple_of(whole),
        );
        room.keep(&room.amounts().saturating_sub(&left).in_types_of(part.size()), |_| ());
    }

    /// The most that the shares hold during those occurrences of `times` that lie in `rest`.
    pub(super) fn taken_during(&self, times: &Reservation, rest: Interval) -> Resource {
        let whole = times.portion(rest, |_| self.capacity.clone());
        let left = whole.map(|whole| self.plan.cut_to_fit(&whole));
        let taken =
            left.and_then(|left| left.portion(rest, |left| self.capacity.saturating_sub(left)));
        taken.map_or(Resource::ZERO, |taken| taken.peak())
    }

    /// The most that is held in `window` beyond what these `draws` take of it.
    pub(in crate::cluster) fn kept(&self, window: Interval, draws: &[Draw]) -> Resource {
        let held = |during| self.capacity.saturating_sub(&self.plan.available_in(during));
        let draws: Vec<_> = draws
            .iter()
            .filter(|draw| {
                draw.during.overlaps(window) && self.shares.contains_key(&draw.reservation)
            })
            .collect();
        let (mut most, mut start) = (Resource::ZERO, window.start());
        for count in 1..=MAX_STRETCHES {
            let edges = draws.iter().flat_map(|draw| [draw.during.start(), draw.during.end()]);
            let edge = edges.filter(|&edge| edge > start).min();
            let is_drawn = draws.iter().any(|draw| draw.during.contains(start));
            let change = is_drawn.then(|| self.next_change(start)).flatten();
            let end = edge
                .into_iter()
                .chain(change)
                .filter(|_| count < MAX_STRETCHES)
                .fold(window.end(), Time::min);
            let Ok(during) = Interval::new(start, end) else { break };
            most = most.each_max(&held(during).saturating_sub(&self.drawn_at(start, &draws)));
            start = end;
        }
        most
    }

    /// How much of what is held at `time` the `draws` take.
    fn drawn_at(&self, time: Time, draws: &[&Draw]) -> Resource {
        let mut wanted = BTreeMap::<_, Resource>::new();
        for draw in draws.iter().filter(|draw| draw.during.contains(time)) {
            let sum = wanted.entry(draw.reservation).or_default();
            *sum = sum.saturating_add(&draw.amounts);
        }
        wanted.into_iter().map(|(id, wanted)| self.held_at(id, time).each_min(&wanted)).sum()
    }

    pub(super) fn held_at(&self, id: ReservationId, time: Time) -> Resource {
        self.shares.get(&id).into_iter().flatten().map(|&(_, id)| self.plan.held_at(id, time)).sum()
    }
}
