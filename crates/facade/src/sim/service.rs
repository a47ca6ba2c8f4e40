//! Long-lived applications in a simulation.

use opportunistic::NodeId;
use opportunistic::executors::Profile;
use resource_types::{Interval, Time};

/// An application that keeps [executors](crate::executors) at a target, in opportunistic containers.
/// It has no backlog, so its profile's [`Scaling`](crate::executors::Scaling) has no effect.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Service {
    pub(super) profile: Profile,
    pub(super) life: Interval,
    pub(super) targets: Vec<(Time, u32)>,
    pub(super) hosts: Vec<(NodeId, u32)>,
}

impl Service {
    /// Wants `target` executors from the start of `life`, and lets them all go at its end.
    pub fn new(profile: Profile, life: Interval, target: u32) -> Self {
        Self { profile, life, targets: vec![(life.start(), target)], hosts: Vec::new() }
    }

    /// Changes the target at `time`, if that is within its life. A lower one releases the newest executors.
    #[must_use]
    pub fn with_target(mut self, time: Time, target: u32) -> Self {
        self.targets.extend(self.life.contains(time).then_some((time, target)));
        self
    }

    /// Prefers `count` executors on `node`, or else in its rack.
    #[must_use]
    pub fn with_host(mut self, node: NodeId, count: u32) -> Self {
        self.hosts.push((node, count));
        self
    }
}
