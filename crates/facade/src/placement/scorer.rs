//! What makes one node better than another.

use addr_alloc::Strategy;
use resource_types::{Kind, Resource};

use crate::node::{Node, NodeSpec, Room};
use crate::request::{GPU, SLOTS_PER_DEVICE};

/// Ranks the places where a container fits. For a plain function there is
/// [`Placement::from_fn`](super::Placement::from_fn).
///
/// A score must depend on nothing but the candidate: a [`Placement`](super::Placement) remembers it
/// until the node changes, and shares it between nodes in the same state.
pub trait Scorer: Send + Sync {
    /// The lowest score wins. Ties go to the lowest node, then to its tightest device.
    fn score(&self, candidate: &Candidate<'_>) -> i64;

    /// How to choose a node's devices. With `None`, a share of one device is scored on each that it fits.
    fn strategy(&self) -> Option<Strategy> {
        None
    }
}

/// One place where a container fits.
#[derive(Debug, Clone, Copy)]
pub struct Candidate<'a> {
    pub(super) node: &'a Node,
    /// The first of the container's devices, or else of the node's.
    pub(super) device: u16,
    pub(super) largest: &'a Resource,
    pub(super) size: &'a Resource,
    pub(super) before: &'a Room,
    pub(super) after: &'a Room,
}

impl<'a> Candidate<'a> {
    /// The container's size.
    pub fn size(&self) -> &'a Resource {
        self.size
    }

    /// The node's capacity.
    pub fn capacity(&self) -> &'a Resource {
        self.spec().capacity()
    }

    /// The model of the first device that the container takes, or else of the node's first; or the empty string.
    pub fn model(&self) -> &'a str {
        self.spec().layout().model(self.device)
    }

    /// The largest capacity of each type in the cluster, for putting amounts on one scale.
    pub fn largest(&self) -> &'a Resource {
        self.largest
    }

    /// The node's room without the container.
    pub fn before(&self) -> &'a Room {
        self.before
    }

    /// The node's room with the container on it.
    pub fn after(&self) -> &'a Room {
        self.after
    }

    fn spec(&self) -> &'a NodeSpec {
        self.node.spec()
    }
}

/// `part / whole` of one type, in parts per 2<sup>32</sup>; 0 where `whole` has none.
pub(crate) fn share(part: &Resource, whole: &Resource, kind: Kind) -> i64 {
    // Keeps the division in 64 bits, at the price of the low bits of huge amounts.
    let excess = 32_u32.saturating_sub(whole.get(kind).leading_zeros());
    let (part, whole) = (part.get(kind).min(whole.get(kind)) >> excess, whole.get(kind) >> excess);
    (part << 32).checked_div(whole).unwrap_or(0).cast_signed()
}

pub(super) struct Function<F>(pub(super) F);

impl<F: Fn(&Candidate<'_>) -> i64 + Send + Sync> Scorer for Function<F> {
    fn score(&self, candidate: &Candidate<'_>) -> i64 {
        self.0(candidate)
    }
}

pub(super) struct FirstFit;

impl Scorer for FirstFit {
    fn score(&self, _: &Candidate<'_>) -> i64 {
        0
    }

    fn strategy(&self) -> Option<Strategy> {
        Some(Strategy::First)
    }
}

pub(super) struct BestFit;

impl BestFit {
    /// How much CPU and GPU is `free`, each over the `largest` node's.
    pub(super) fn level(free: &Resource, largest: &Resource) -> i64 {
        share(free, largest, Kind::CPU) + share(free, largest, GPU)
    }

    /// What a container that needs no device adds to its score in `room`. It exceeds every level if a whole device is free
    /// there, since the container could leave that too little CPU or memory.
    pub(super) fn stranding(room: &Room) -> i64 {
        i64::from(room.devices().contains(&SLOTS_PER_DEVICE)) << 34
    }
}

impl Scorer for BestFit {
    fn score(&self, candidate: &Candidate<'_>) -> i64 {
        let stranding =
            if candidate.size.get(GPU) == 0 { Self::stranding(candidate.after) } else { 0 };
        Self::level(candidate.after.amounts(), candidate.largest) + stranding
    }

    fn strategy(&self) -> Option<Strategy> {
        Some(Strategy::Pack)
    }
}

pub(super) struct Spread;

impl Scorer for Spread {
    fn score(&self, candidate: &Candidate<'_>) -> i64 {
        let left = candidate
            .size
            .used()
            .map(|(kind, _)| share(candidate.after.amounts(), candidate.capacity(), kind));
        -left.min().unwrap_or(0)
    }

    fn strategy(&self) -> Option<Strategy> {
        Some(Strategy::Spread)
    }
}
