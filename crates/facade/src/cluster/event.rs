//! What a cluster tells its caller.

use opportunistic::NodeId;

use crate::request::JobId;

/// Something that the caller must act on.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
#[cfg_attr(feature = "serde", derive(serde::Serialize, serde::Deserialize))]
#[cfg_attr(feature = "serde", serde(rename_all = "snake_case", deny_unknown_fields))]
#[non_exhaustive]
pub enum Event {
    /// A job that had to wait for victims, or in a node's queue, may now run.
    #[non_exhaustive]
    Started {
        /// The job.
        job: JobId,
    },
    /// Stop the job, and then [release](super::Cluster::release) it. No job is told twice.
    #[non_exhaustive]
    Stop {
        /// The job.
        job: JobId,
        /// Why the job must stop.
        cause: StopCause,
    },
}

/// Why a job must stop.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
#[cfg_attr(feature = "serde", derive(serde::Serialize, serde::Deserialize))]
#[cfg_attr(feature = "serde", serde(rename_all = "snake_case", deny_unknown_fields))]
#[non_exhaustive]
pub enum StopCause {
    /// Guaranteed work needs the job's room, or what the job takes of a tenant's limit.
    #[non_exhaustive]
    Preempted {
        /// The job that gets the room.
        by: JobId,
    },
    /// One of the job's nodes was lost, or was drained before the job could start there.
    #[non_exhaustive]
    NodeClosed {
        /// The node.
        node: NodeId,
    },
    /// One of the job's devices failed.
    #[non_exhaustive]
    DeviceFailed {
        /// The device's node.
        node: NodeId,
        /// The device's index.
        device: u16,
    },
}
