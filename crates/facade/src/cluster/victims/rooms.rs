//! The room that one node would offer a job once some victims have gone.

use opportunistic::Class;
use resource_types::{Resource, Time};

use super::victim::Victim;
use crate::cluster::earmarks::{Stretch, least_room};
use crate::cluster::{Allocation, FAR_FUTURE};
use crate::node::{DeviceList, Node, Room};
use crate::placement::{Site, share};
use crate::request::{GPU, JobId, Part, Request};
use crate::tenants::Ground;

/// The room on one node, now and at the later instants that matter to a job. The job must fit at all of them.
#[derive(Debug, Clone)]
pub(super) struct NodeRoom<'a> {
    node: &'a Node,
    failed: DeviceList,
    now: Room,
    /// The jobs here with which the job may not share the node. It has no room until they have all gone.
    conflicts: Vec<JobId>,
    /// The room that guaranteed work and bookings leave at some later instants, each with the victims that add to it.
    later: Vec<(FreedBy, Room)>,
    /// What work and reservations leave and keep whenever reservations hold room here. Victims that would run then add to it.
    held: Vec<Stretch>,
    /// For a job that reclaims, the types that it may not take from borrowers, and the room that it has without doing so.
    unborrowed: Option<Box<(Resource, NodeRoom<'a>)>>,
    /// Whether even the victims that are reclaimed from add to that room.
    counts_every_victim: bool,
}

/// Which guaranteed victims add to a later room when they are preempted.
#[derive(Debug, Clone, Copy)]
enum FreedBy {
    /// No victim adds to the room.
    None,
    /// Only the victims that would still be running at this time add to the room.
    RunningAt(Time),
    /// Every guaranteed victim adds to the room.
    All,
}

impl<'a> NodeRoom<'a> {
    /// The room on `node` before any victim goes; `None` if the node is not open.
    pub(super) fn new(node: &'a Node) -> Option<Self> {
        let (now, failed) = (node.room_without(|_| false)?, node.failed_devices().collect());
        Some(Self {
            node,
            failed,
            now,
            conflicts: Vec::new(),
            later: Vec::new(),
            held: Vec::new(),
            unborrowed: None,
            counts_every_victim: false,
        })
    }

    pub(super) fn with_conflicts(self, conflicts: impl Iterator<Item = JobId>) -> Self {
        Self { conflicts: conflicts.collect(), ..self }
    }

    pub(super) fn has_conflicts(&self) -> bool {
        !self.conflicts.is_empty()
    }

    /// Keeps the job within `room`, whichever victims go.
    pub(super) fn confine(&mut self, room: Room) {
        self.later.push((FreedBy::None, room));
    }

    /// Keeps the job within the room that bookings leave at these later times. With `inherits_room`, the job may keep
    /// the room of its victims even after they would have ended.
    pub(super) fn respect_bookings(&mut self, rooms: Vec<(Time, Room)>, inherits_room: bool) {
        let freed_by = |time| if inherits_room { FreedBy::All } else { FreedBy::RunningAt(time) };
        self.later.extend(rooms.into_iter().map(|(time, room)| (freed_by(time), room)));
    }

    /// Keeps the job out of the room that reservations hold in these stretches.
    pub(super) fn respect_earmarks(&mut self, stretches: Vec<Stretch>) {
        self.held = stretches;
    }

    /// Keeps the job within `other` in some `types`. Victims add to that room unless they are reclaimed from.
    pub(super) fn confine_types(&mut self, types: Resource, other: Self) {
        self.unborrowed = Some(Box::new((types, other)));
    }

    /// Lets the job use all that its victims free, once they have been chosen.
    pub(super) fn count_every_victim(&mut self) {
        self.counts_every_victim = true;
    }

    /// Adds the room that `victim` frees on this node.
    pub(super) fn remove(&mut self, victim: &Victim<'_>) {
        if let Some((_, room)) = self.unborrowed.as_deref_mut()
            && (self.counts_every_victim || !matches!(victim.covered, Some((_, Ground::Reclaim))))
        {
            room.remove(victim);
        }
        let victim = victim.job;
        self.conflicts.retain(|&conflict| conflict != victim.request.job());
        give_back(&mut self.now, victim, self.node, &self.failed);
        if victim.request.class() == Class::Guaranteed {
            let growing = self.later.iter_mut().filter(|(freed_by, _)| match *freed_by {
                FreedBy::None => false,
                FreedBy::RunningAt(time) => runs_at(victim, time),
                FreedBy::All => true,
            });
            growing.for_each(|(_, room)| give_back(room, victim, self.node, &self.failed));
            for stretch in self.held.iter_mut().filter(|stretch| runs_at(victim, stretch.start)) {
                give_back(&mut stretch.room, victim, self.node, &self.failed);
            }
        }
    }

    /// The room that is free both now and at every later instant.
    pub(super) fn room(&self) -> Room {
        if self.has_conflicts() {
            return self.now.clone().emptied();
        }
        let room = self.later.iter().fold(self.now.clone(), |room, (_, later)| room.within(later));
        let room = least_room(room, None, self.held.iter().cloned());
        match self.unborrowed.as_deref() {
            Some((types, other)) => room.within_types(&other.room(), types),
            None => room,
        }
    }

    /// Some amount of each type that the node lacks for as much of `request` as it could hold if it were `whole`.
    pub(super) fn short_types(&self, request: &Request, whole: &Room) -> Resource {
        let (room, device) = (self.room(), Resource::ZERO.with(GPU, 1));
        let (mut needed, mut lacks_devices) = (Resource::ZERO, false);
        for part in request.parts().iter().filter(|part| part.allows(self.node.id())) {
            let count = whole.count(part);
            needed = needed.saturating_add(&part.size().saturating_mul(count.into()));
            lacks_devices |=
                part.devices() > 0 && whole.within_types(&room, &device).count(part) < count;
        }
        let short = needed.each_min(whole.amounts()).saturating_sub(room.amounts());
        if lacks_devices { short.each_max(&device) } else { short }
    }

    /// How far the node is from having room for `count` containers of `part`: the share of their needs that is lacking,
    /// summed over the resource types.
    pub(super) fn missing(&self, part: &Part, count: u32) -> i64 {
        let (mut room, needed) = (self.room(), part.size().saturating_mul(count.into()));
        let mut missing = needed.saturating_sub(room.amounts());
        if part.devices() > 0 {
            let whole = Room::whole(self.node.spec());
            let missing_slots =
                (0..count).map(|_| room.take_what_there_is(part, &whole.emptiest(part, &room)));
            missing.set(GPU, missing_slots.sum());
        }
        sum_of_shares(&missing, &needed)
    }

    /// How far the node is from having room for the containers at exactly these sites: the share of their needs that is
    /// lacking, summed over the resource types.
    pub(super) fn missing_at(&self, request: &Request, sites: &[Site]) -> i64 {
        let mut room = self.room();
        let needed: Resource = sites.iter().map(|site| site.part_of(request).size().clone()).sum();
        let missing = needed.saturating_sub(room.amounts());
        let missing_slots = sites
            .iter()
            .map(|site| room.take_what_there_is(&site.part_of(request), site.devices()));
        sum_of_shares(&missing.with(GPU, missing_slots.sum()), &needed)
    }
}

fn sum_of_shares(missing: &Resource, needed: &Resource) -> i64 {
    missing.used().map(|(kind, _)| share(missing, needed, kind)).sum()
}

fn runs_at(job: &Allocation, time: Time) -> bool {
    job.commitment.as_ref().is_some_and(|commitment| commitment.window.end().min(FAR_FUTURE) > time)
}

fn give_back(room: &mut Room, job: &Allocation, node: &Node, failed: &[u16]) {
    for site in job.sites.iter().filter(|site| site.node == node.id()) {
        room.give_back(&site.part_of(&job.request), &site.devices, failed);
    }
}
