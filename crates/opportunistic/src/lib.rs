#![doc = include_str!("../README.md")]
#![forbid(unsafe_code)]

mod id;
mod node_queue;

pub use id::{Class, ContainerId, Locality, NodeId};
pub use node_queue::{
    AdmitError, AdoptError, DemoteError, EnqueueError, EvictError, NodeQueue, PreviewError,
    PromoteError, Resident, State, UnknownContainer, Victims,
};
pub use resource_types::{Kind, Limits, Resource, Shortfall, Span, Time};
