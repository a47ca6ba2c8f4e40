#![doc = include_str!("../README.md")]
#![forbid(unsafe_code)]

pub mod cluster;
#[cfg(feature = "config")]
pub mod config;
#[cfg(any(feature = "config", feature = "sim"))]
#[cfg_attr(not(feature = "config"), expect(unreachable_pub, reason = "only `config` exports it"))]
mod duration;
pub mod executors;
#[cfg(any(feature = "config", feature = "sim"))]
mod host_list;
mod journal;
pub mod node;
pub mod placement;
pub mod queue;
pub mod request;
#[cfg(feature = "sim")]
pub mod sim;
#[cfg(feature = "serde")]
mod stored;
pub mod tenants;
#[cfg(feature = "sim")]
pub mod trace;
mod treap;

#[doc(no_inline)]
pub use opportunistic::{Class, Locality, NodeId};
#[doc(no_inline)]
pub use resource_types::{Interval, Kind, Ratio, Resource, Schema, Shortfall, Span, Time};
#[doc(no_inline)]
pub use rle_plan::{Reservation, ReservationId};
pub use {addr_alloc, opportunistic, resource_types, rle_plan};

#[doc(no_inline)]
pub use crate::{
    cluster::Cluster,
    node::NodeSpec,
    placement::Placement,
    queue::Queue,
    request::{GPU, JobId, NodeSet, Request, Tier, schema},
};
