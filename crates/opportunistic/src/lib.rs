#![doc = include_str!("../README.md")]
#![forbid(unsafe_code)]

mod allocator;
mod application;
mod arrival_rate;
mod ask;
mod blacklist;
mod container;
pub mod executors;
mod history;
mod id;
pub mod late_binding;
mod node_queue;
mod nodes;
mod outliers;
mod report;
mod slab;
#[cfg(any(feature = "tokens", feature = "serde"))]
mod token;
#[cfg(feature = "tokens")]
pub mod tokens;
mod topology;

#[cfg(feature = "rayon")]
pub use allocator::par_heartbeat;
pub use allocator::{Allocator, Selection};
pub use application::{Application, Outstanding, WaitReason};
pub use ask::{Ask, AskKey};
pub use container::Container;
pub use id::{Class, ContainerId, Locality, NodeId};
pub use node_queue::{
    AdmitError, AdoptError, ContainerState, DemoteError, EnqueueError, EvictError, NodeQueue,
    PreviewError, PromoteError, Resident, UnknownContainer, Victims,
};
pub use nodes::{IdTaken, Node, Nodes, UnknownNode};
pub use report::LoadReport;
pub use resource_types;
#[doc(no_inline)]
pub use resource_types::{Kind, Limits, Resource, Shortfall, Span, Time};
pub use topology::NodeSpec;
