//! Making a node that has containers already, as when it is described anew or loaded.

use std::borrow::Cow;

use opportunistic::{Class, ContainerId, ContainerState, NodeId};

use super::{Node, NodeSpec, NodeStatus, Room};
use crate::request::Part;

/// A container, and what it has or waits for.
#[derive(Debug, Clone)]
pub(crate) struct Occupant<'a> {
    pub(crate) id: ContainerId,
    pub(crate) state: ContainerState,
    pub(crate) part: Cow<'a, Part>,
    pub(crate) devices: &'a [u16],
}

impl Node {
    /// `occupants` are distinct, and in their order within each state. Fails with the first that does not fit. The
    /// `failed` devices that it does not have are passed over.
    pub(crate) fn rebuild<'a>(
        id: NodeId,
        spec: NodeSpec,
        status: NodeStatus,
        failed: impl IntoIterator<Item = u16>,
        occupants: impl IntoIterator<Item = Occupant<'a>>,
    ) -> Result<Self, ContainerId> {
        let whole = Room::whole(&spec);
        // The room beside all who are there now, and beside those who will be once the evicted have left.
        let (mut now, mut then) = (whole.clone(), whole.clone());
        let mut node = Self { status, ..Self::new(id, spec) };
        let limit = node.queue.queue_limit();
        node.queue.set_queue_limit(usize::MAX);
        for Occupant { id, state, part, devices } in occupants {
            let part = &*part;
            match state {
                ContainerState::Running(class)
                    if now.try_take(part, devices) && then.try_take(part, devices) =>
                {
                    node.start(id, class, part, devices);
                }
                ContainerState::Evicted if now.try_take(part, devices) => {
                    node.start(id, Class::Opportunistic, part, devices);
                    node.evict(id);
                }
                ContainerState::Waiting(Class::Guaranteed) if then.try_take(part, devices) => {
                    node.admit(id, part, devices);
                }
                ContainerState::Waiting(Class::Opportunistic) if whole.holds(part) => {
                    node.enqueue(id, part).map_err(|_| id)?;
                }
                _ => return Err(id),
            }
        }
        node.queue.set_queue_limit(limit);
        for index in failed {
            node.set_device_enabled(index, false);
        }
        Ok(node)
    }
}
