//! What one node would offer a job without some victims.

use opportunistic::Class;
use resource_types::{Resource, Time};

use crate::cluster::{Allocation, FAR_FUTURE};
use crate::node::{DeviceList, Node, Room};
use crate::placement::{Site, share};
use crate::request::{GPU, Part, Request};

/// The job must fit in all of them.
#[derive(Debug, Clone)]
pub(super) struct Rooms<'a> {
    node: &'a Node,
    failed: DeviceList,
    now: Room,
    /// What guaranteed work and bookings leave at some later instants.
    later: Vec<(Gains, Room)>,
}

/// Which guaranteed victims add to a later room.
#[derive(Debug, Clone, Copy)]
enum Gains {
    None,
    /// Those that would still run then.
    RunningAt(Time),
    All,
}

impl<'a> Rooms<'a> {
    /// `None` if the node is not open.
    pub(super) fn new(node: &'a Node) -> Option<Self> {
        let (now, failed) = (node.room_without(|_| false)?, node.failed_devices().collect());
        Some(Self { node, failed, now, later: Vec::new() })
    }

    /// Keeps the job within `room`, whoever goes.
    pub(super) fn confine(&mut self, room: Room) {
        self.later.push((Gains::None, room));
    }

    /// Keeps the job within the room that bookings leave at these later times. If it `inherits`, it may keep the room
    /// of its victims even after they would have ended.
    pub(super) fn heed(&mut self, rooms: Vec<(Time, Room)>, inherits: bool) {
        let gains = |time| if inherits { Gains::All } else { Gains::RunningAt(time) };
        self.later.extend(rooms.into_iter().map(|(time, room)| (gains(time), room)));
    }

    pub(super) fn remove(&mut self, victim: &Allocation) {
        give_back(&mut self.now, victim, self.node, &self.failed);
        if victim.request.class() == Class::Guaranteed {
            let kept = self.later.iter_mut().filter(|(gains, _)| match *gains {
                Gains::None => false,
                Gains::RunningAt(time) => runs_at(victim, time),
                Gains::All => true,
            });
            kept.for_each(|(_, room)| give_back(room, victim, self.node, &self.failed));
        }
    }

    pub(super) fn room(&self) -> Room {
        self.later.iter().fold(self.now.clone(), |room, (_, later)| room.within(later))
    }

    /// How far it is from holding `count` containers, as a sum of shares of what they need.
    pub(super) fn missing(&self, part: &Part, count: u32) -> i64 {
        let (mut room, needed) = (self.room(), part.size().saturating_mul(count.into()));
        let mut missing = needed.saturating_sub(room.amounts());
        if part.devices() > 0 {
            let whole = Room::whole(self.node.spec());
            let short =
                (0..count).map(|_| room.take_what_there_is(part, &whole.emptiest(part, &room)));
            missing.set(GPU, short.sum());
        }
        shares(&missing, &needed)
    }

    /// The same for containers at just these sites.
    pub(super) fn missing_at(&self, request: &Request, sites: &[Site]) -> i64 {
        let mut room = self.room();
        let needed: Resource = sites.iter().map(|site| site.part_of(request).size()).sum();
        let missing = needed.saturating_sub(room.amounts());
        let short =
            sites.iter().map(|site| room.take_what_there_is(site.part_of(request), site.devices()));
        shares(&missing.with(GPU, short.sum()), &needed)
    }
}

fn shares(missing: &Resource, needed: &Resource) -> i64 {
    missing.used().map(|(kind, _)| share(missing, needed, kind)).sum()
}

fn runs_at(job: &Allocation, time: Time) -> bool {
    job.commitment.as_ref().is_some_and(|commitment| commitment.window.end().min(FAR_FUTURE) > time)
}

fn give_back(room: &mut Room, job: &Allocation, node: &Node, failed: &[u16]) {
    for site in job.sites.iter().filter(|site| site.node == node.id()) {
        room.give_back(site.part_of(&job.request), &site.devices, failed);
    }
}
