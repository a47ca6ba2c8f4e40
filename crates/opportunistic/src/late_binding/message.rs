//! What the two sides say to each other, after the probe.

use crate::ContainerId;

/// For how many ticks each side bears the other's silence, unless told otherwise.
pub(super) const DEFAULT_TIMEOUT: u32 = 30;

/// Names one offer of a node.
///
/// The container alone would not do. A repeated probe can start it again after its task has ended,
/// and a repeated bind would then run that task twice.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
#[cfg_attr(feature = "serde", derive(serde::Serialize, serde::Deserialize))]
pub struct OfferId {
    container: ContainerId,
    serial: u64,
}

impl OfferId {
    /// A node's offer number `serial`, which is of `container`.
    pub const fn new(container: ContainerId, serial: u64) -> Self {
        Self { container, serial }
    }

    /// The container that holds the room.
    pub const fn container(self) -> ContainerId {
        self.container
    }

    /// Its number among the node's offers.
    pub const fn serial(self) -> u64 {
        self.serial
    }
}

/// From a job's [`Binder`](super::Binder) to a node.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
#[cfg_attr(feature = "serde", derive(serde::Serialize, serde::Deserialize))]
#[cfg_attr(feature = "serde", serde(rename_all = "snake_case"))]
#[non_exhaustive]
pub enum ToNode {
    /// Run the task with this number in the room offered. A repeat asks how it stands.
    Bind(OfferId, u32),
    /// Drop this container, unless it has been given a task.
    Cancel(ContainerId),
    /// The end of the task has been heard, and can be forgotten.
    Acknowledge(OfferId),
    /// The task that was bound to this offer is cancelled. A repeat asks how it stands.
    Kill(OfferId),
}

/// From a node's [`Offers`](super::Offers) to a job.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
#[cfg_attr(feature = "serde", derive(serde::Serialize, serde::Deserialize))]
#[cfg_attr(feature = "serde", serde(rename_all = "snake_case"))]
#[non_exhaustive]
pub enum ToBinder {
    /// Room is held for one task.
    Offer(OfferId),
    /// The task still runs.
    Running(OfferId),
    /// The task with this number has run to its end.
    Finished(OfferId, u32),
    /// The room is gone, and no task finished or failed in it.
    Stopped(OfferId),
    /// The probe left the queue, or never joined it, without an offer.
    Refused(ContainerId),
    /// The task with this number ran, and failed by its own fault.
    Failed(OfferId, u32),
}

impl ToBinder {
    /// The answer for a job whose binder is gone, if the node awaits one.
    pub fn dismissal(self) -> Option<ToNode> {
        match self {
            Self::Offer(offer) => Some(ToNode::Cancel(offer.container)),
            Self::Finished(offer, _) | Self::Failed(offer, _) => Some(ToNode::Acknowledge(offer)),
            Self::Running(_) | Self::Stopped(_) | Self::Refused(_) => None,
        }
    }
}
