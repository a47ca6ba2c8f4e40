//! A waiting job, and its place in the queue's order.

use std::cmp::Ordering;
use std::fmt;
use std::sync::Arc;

use resource_types::Time;

use crate::cluster::Hold;
use crate::request::{Request, Tier};
use crate::tenants::AccountId;

/// The `turn` of every job while there are no tenants. Turns that have been given are below it.
const NO_TURN: u64 = 1 << 62;

/// The `turn` of a job that awaits one is this plus its account, which keeps each user's jobs together.
const AWAITING: u64 = NO_TURN + 1;

pub(super) type Order = dyn Fn(&Request, &Request) -> Ordering + Send + Sync;

#[derive(Debug, Clone)]
pub(super) struct Waiting {
    pub(super) request: Request,
    pub(super) rank: Rank,
    pub(super) booking: Option<Standing>,
    /// Whether its pooled reservation has had room for it while the nodes had none, and if so when that ends, since
    /// the cluster may forget it.
    pub(super) owed_until: Option<Time>,
    /// Whether it is parked, and not refused, while the nodes cannot hold it.
    pub(super) may_park: bool,
    /// Its user's, once a backlog that has tenants has seen it.
    pub(super) account: Option<AccountId>,
}

/// Where a job stands that the policy would book.
#[derive(Debug, Clone)]
pub(super) enum Standing {
    Booked(Hold),
    /// Others hold even the far future of its nodes, or all of the backlog's window. It counts towards the depth all the same.
    BehindOthers,
    /// It needs nodes that are out of service or always pinned, or its reservation has no time left for it, or opportunistic work
    /// that it may not preempt is in its way.
    /// It holds up nobody. Unless nodes or reservations change, no search can succeed before `retry`.
    Nowhere {
        retry: Time,
    },
}

impl Waiting {
    pub(super) fn new(request: Request, arrival: u64, order: Option<&Arc<Order>>) -> Self {
        let custom = order.map(|order| Arc::new((request.clone(), Arc::clone(order))));
        let rank = Rank {
            tier: request.tier(),
            turn: NO_TURN,
            priority: request.priority().into(),
            arrival,
            custom,
        };
        Self { request, rank, booking: None, owed_until: None, may_park: false, account: None }
    }

    /// The same job with another request, as if no backlog had seen it. It keeps its place among its equals.
    pub(super) fn afresh(&self, request: Request, order: Option<&Arc<Order>>) -> Self {
        let owed_until = self.owed_until.filter(|_| request.reservation().is_some());
        Self { owed_until, may_park: self.may_park, ..Self::new(request, self.rank.arrival, order) }
    }

    pub(super) fn hold(&self) -> Option<&Hold> {
        match &self.booking {
            Some(Standing::Booked(hold)) => Some(hold),
            _ => None,
        }
    }
}

/// By tier, then by turn, then by priority or the caller's order, then by arrival.
///
/// With tenants a job is given a turn when it is booked, and keeps it. The ranks of those that await one say nothing
/// of which user goes first: that moves with the shares.
#[derive(Clone)]
pub(super) struct Rank {
    pub(super) tier: Tier,
    turn: u64,
    priority: i64,
    /// Counts from 1.
    pub(super) arrival: u64,
    custom: Option<Arc<(Request, Arc<Order>)>>,
}

impl Rank {
    /// Ahead of every job.
    pub(super) const FRONT: Self = Self::first_of(Tier::Reserved, 0);

    /// Behind the jobs of `tier` that have a turn, and ahead of those that await one.
    pub(super) const fn next_turn(tier: Tier) -> Self {
        Self::first_of(tier, AWAITING)
    }

    /// Behind the jobs of the same user that await a turn, and ahead of the next user's.
    pub(super) fn next_user(&self) -> Self {
        Self::first_of(self.tier, self.turn + 1)
    }

    #[inline]
    pub(super) fn awaits_turn(&self) -> bool {
        self.turn >= AWAITING
    }

    pub(super) fn await_turn(&mut self, user: AccountId) {
        self.turn = AWAITING + user as u64;
    }

    /// The turn that it has been given.
    pub(super) fn turn(&self) -> Option<u64> {
        Some(self.turn).filter(|&turn| turn < NO_TURN)
    }

    /// `None` is for a job that no backlog with tenants has seen.
    pub(super) fn set_turn(&mut self, turn: Option<u64>) {
        self.turn = turn.unwrap_or(NO_TURN);
    }

    /// In place of its request's priority.
    #[cfg(feature = "sim")]
    pub(super) fn set_place(&mut self, place: i64) {
        self.priority = place;
    }

    /// Whether it would be ahead of `other` if their turns were the same.
    pub(super) fn outranks(&self, other: &Self) -> bool {
        self.cmp_within_turn(other).is_lt()
    }

    const fn first_of(tier: Tier, turn: u64) -> Self {
        Self { tier, turn, priority: i64::MIN, arrival: 0, custom: None }
    }

    #[inline]
    pub(super) fn cmp_within_turn(&self, other: &Self) -> Ordering {
        let order = match (&self.custom, &other.custom) {
            (Some(ours), Some(theirs)) => (ours.1)(&ours.0, &theirs.0),
            _ => self.priority.cmp(&other.priority),
        };
        order.then(self.arrival.cmp(&other.arrival))
    }
}

impl Ord for Rank {
    #[inline]
    fn cmp(&self, other: &Self) -> Ordering {
        (self.tier, self.turn)
            .cmp(&(other.tier, other.turn))
            .then_with(|| self.cmp_within_turn(other))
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
        (self.arrival, self.turn, self.tier) == (other.arrival, other.turn, other.tier)
    }
}

impl Eq for Rank {}

impl fmt::Debug for Rank {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("Rank")
            .field(&self.tier)
            .field(&self.turn)
            .field(&self.priority)
            .field(&self.arrival)
            .finish()
    }
}
