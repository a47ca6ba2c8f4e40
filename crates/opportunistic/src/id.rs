//! The small values that allocators, applications and nodes exchange.

use std::fmt;

/// Names a container. Allocators with different issuer numbers never give the same id.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
#[cfg_attr(feature = "serde", derive(serde::Serialize, serde::Deserialize))]
pub struct ContainerId {
    issuer: u32,
    sequence: u64,
}

impl ContainerId {
    /// The id of container number `sequence` from `issuer`.
    #[inline]
    pub const fn new(issuer: u32, sequence: u64) -> Self {
        Self { issuer, sequence }
    }

    /// The allocator that gave it.
    #[inline]
    pub const fn issuer(self) -> u32 {
        self.issuer
    }

    /// Its number among that allocator's containers.
    #[inline]
    pub const fn sequence(self) -> u64 {
        self.sequence
    }
}

impl fmt::Display for ContainerId {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}-{}", self.issuer, self.sequence)
    }
}

/// Names a node by its position: nodes are numbered from 0 as they first join, unless they
/// [bring an id](crate::Nodes::insert_as). Only the number of a [forgotten](crate::Nodes::forget) host is given again.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
#[cfg_attr(feature = "serde", derive(serde::Serialize, serde::Deserialize), serde(transparent))]
pub struct NodeId(pub(crate) u32);

impl NodeId {
    /// The id of the node at `index`.
    #[inline]
    pub const fn new(index: u32) -> Self {
        Self(index)
    }

    /// Its position, for the caller's own tables.
    #[inline]
    pub const fn index(self) -> usize {
        self.0 as usize
    }
}

impl fmt::Display for NodeId {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.fmt(f)
    }
}

/// What a container is promised.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
#[cfg_attr(feature = "serde", derive(serde::Serialize, serde::Deserialize))]
#[cfg_attr(feature = "serde", serde(rename_all = "snake_case"))]
pub enum Class {
    /// Keeps its resources until it ends.
    Guaranteed,
    /// Runs on what is idle, and is evicted when guaranteed work needs the room.
    Opportunistic,
}

/// How near a container is to where it was wanted. Nearer sorts first.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
#[cfg_attr(feature = "serde", derive(serde::Serialize, serde::Deserialize))]
#[cfg_attr(feature = "serde", serde(rename_all = "snake_case"))]
pub enum Locality {
    /// On a wanted host.
    Host,
    /// In a wanted rack.
    Rack,
    /// Elsewhere, or nowhere was preferred.
    Any,
}

impl Locality {
    /// Every level, nearest first.
    pub const ALL: [Self; 3] = [Self::Host, Self::Rack, Self::Any];
}
