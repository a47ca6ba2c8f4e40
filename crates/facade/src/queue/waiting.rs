//! A waiting job, and its place in the queue's order.

use std::cmp::Ordering;
use std::fmt;
use std::sync::Arc;

use resource_types::Time;

use crate::cluster::Hold;
use crate::request::{Request, Tier};

pub(super) type Order = dyn Fn(&Request, &Request) -> Ordering + Send + Sync;

#[derive(Debug, Clone)]
pub(super) struct Waiting {
    pub(super) request: Request,
    pub(super) rank: Rank,
    pub(super) booking: Option<Standing>,
    /// Whether its pooled reservation has had room for it while the nodes had none.
    pub(super) is_owed: bool,
}

/// Where a job stands that the policy would book.
#[derive(Debug, Clone)]
pub(super) enum Standing {
    Booked(Hold),
    /// Others hold even the far future of its nodes. It counts towards the depth all the same.
    BehindOthers,
    /// It needs nodes that are out of service or always pinned, or its reservation has no time left for it.
    /// It holds up nobody. Unless nodes or reservations change, no search can succeed before `retry`.
    Nowhere {
        retry: Time,
    },
}

impl Waiting {
    pub(super) fn new(request: Request, arrival: u64, order: Option<&Arc<Order>>) -> Self {
        let custom = order.map(|order| Arc::new((request.clone(), Arc::clone(order))));
        let rank = Rank { tier: request.tier(), priority: request.priority(), arrival, custom };
        Self { request, rank, booking: None, is_owed: false }
    }

    pub(super) fn hold(&self) -> Option<&Hold> {
        match &self.booking {
            Some(Standing::Booked(hold)) => Some(hold),
            _ => None,
        }
    }
}

/// By tier, then by priority or the caller's order, then by arrival.
#[derive(Clone)]
pub(super) struct Rank {
    pub(super) tier: Tier,
    priority: i32,
    /// Counts from 1.
    pub(super) arrival: u64,
    custom: Option<Arc<(Request, Arc<Order>)>>,
}

impl Rank {
    /// Ahead of every job.
    pub(super) const FRONT: Self =
        Self { tier: Tier::Reserved, priority: i32::MIN, arrival: 0, custom: None };
}

impl Ord for Rank {
    #[inline]
    fn cmp(&self, other: &Self) -> Ordering {
        let within_tier = || match (&self.custom, &other.custom) {
            (Some(ours), Some(theirs)) => (ours.1)(&ours.0, &theirs.0),
            _ => self.priority.cmp(&other.priority),
        };
        self.tier.cmp(&other.tier).then_with(within_tier).then(self.arrival.cmp(&other.arrival))
    }
}

impl PartialOrd for Rank {
    #[inline]
    fn partial_cmp(&self, other: &Self) -> Option<Ordering> {
        Some(self.cmp(other))
    }
}

impl PartialEq for Rank {
    fn eq(&self, other: &Self) -> bool {
        self.arrival == other.arrival
    }
}

impl Eq for Rank {}

impl fmt::Debug for Rank {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("Rank").field(&self.tier).field(&self.priority).field(&self.arrival).finish()
    }
}
