//! A job's place in the queue's order.

use std::cmp::Ordering;
use std::fmt;
use std::sync::Arc;

use crate::request::{Request, Tier};
use crate::tenants::AccountId;

/// A rank's section has its tier in the bits above these, and its turn in these.
const TURN_BITS: u32 = 62;

/// The turn of every job while there are no tenants. Turns that have been given are below it.
const NO_TURN: u64 = 1 << (TURN_BITS - 1);

/// The turn of a job that awaits one is this plus its user's account, which keeps each user's jobs together.
const AWAITING: u64 = NO_TURN + 1;

/// A caller's comparison of two requests.
pub(super) type Compare = dyn Fn(&Request, &Request) -> Ordering + Send + Sync;

/// Jobs go by tier, then by turn, then by key, and then by arrival.
///
/// With tenants, a job is given a *turn* when it is booked, and keeps it. The ranks of the jobs that await one say
/// nothing of which user goes first, since that moves with the tenants' shares.
#[derive(Clone)]
pub(super) struct Rank {
    /// The tier and the turn, as one number so that they compare at once.
    section: u64,
    key: i64,
    /// How many jobs had been pushed when this one was, itself included.
    arrival: u64,
    /// The request and the comparison that take the place of `key`, under a caller's fixed order.
    compared: Option<Arc<(Request, Arc<Compare>)>>,
}

impl Rank {
    /// Ahead of every job.
    pub(super) const FRONT: Self = Self::first_of(0);

    pub(super) fn new(tier: Tier, key: i64, arrival: u64) -> Self {
        Self { section: section(tier, NO_TURN), key, arrival, compared: None }
    }

    /// By priority, and then by the minute at which the job [counts as having come](super::short_first).
    pub(super) fn by_minute(request: &Request, minute: i32, arrival: u64) -> Self {
        let key =
            (i64::from(request.priority()) << i32::BITS) + i64::from(minute.abs_diff(i32::MIN));
        Self::new(request.tier(), key, arrival)
    }

    /// The minute of a rank that goes [by one](Self::by_minute).
    #[expect(clippy::cast_possible_truncation, reason = "the priority is cut off")]
    pub(super) fn minute(&self) -> i32 {
        self.key as i32 ^ i32::MIN
    }

    pub(super) fn compared(request: &Request, compare: &Arc<Compare>, arrival: u64) -> Self {
        let compared = Some(Arc::new((request.clone(), Arc::clone(compare))));
        Self { compared, ..Self::new(request.tier(), 0, arrival) }
    }

    /// Behind the jobs of `tier` that have a turn, and ahead of those that await one.
    pub(super) const fn next_turn(tier: Tier) -> Self {
        Self::first_of(section(tier, AWAITING))
    }

    /// Behind the jobs of the same user that await a turn, and ahead of the next user's.
    pub(super) fn next_user(&self) -> Self {
        Self::first_of(self.section + 1)
    }

    #[inline]
    pub(super) fn tier(&self) -> Tier {
        match self.section >> TURN_BITS {
            0 => Tier::Reserved,
            1 => Tier::Guaranteed,
            _ => Tier::Opportunistic,
        }
    }

    pub(super) fn arrival(&self) -> u64 {
        self.arrival
    }

    #[inline]
    pub(super) fn awaits_turn(&self) -> bool {
        self.section % (1 << TURN_BITS) >= AWAITING
    }

    /// The turn that the job has been given, if it has been given one.
    #[inline]
    pub(super) fn turn(&self) -> Option<u64> {
        Some(self.section % (1 << TURN_BITS)).filter(|&turn| turn < NO_TURN)
    }

    /// `None` is for a job that is not among tenants, or that no pass has seen yet.
    pub(super) fn with_turn(self, turn: Option<u64>) -> Self {
        Self { section: section(self.tier(), turn.unwrap_or(NO_TURN)), ..self }
    }

    pub(super) fn awaiting_turn(self, user: AccountId) -> Self {
        Self { section: section(self.tier(), AWAITING + user as u64), ..self }
    }

    /// The same key and arrival, with the turn of `other`.
    pub(super) fn in_turn_of(self, other: &Self) -> Self {
        Self { section: other.section, ..self }
    }

    /// Compares two jobs as if their tiers and turns were the same.
    #[inline]
    pub(super) fn cmp_by_key(&self, other: &Self) -> Ordering {
        match (&self.compared, &other.compared) {
            (Some(ours), Some(theirs)) => {
                cmp_requests(ours, &theirs.0).then(self.arrival.cmp(&other.arrival))
            }
            _ => (self.key, self.arrival).cmp(&(other.key, other.arrival)),
        }
    }

    /// Compares two jobs as if their turns were the same.
    pub(super) fn cmp_without_turn(&self, other: &Self) -> Ordering {
        self.tier().cmp(&other.tier()).then_with(|| self.cmp_by_key(other))
    }

    /// Whether it lies before, in or after the range that begins behind `after` and ends with `last`.
    #[inline]
    pub(super) fn cmp_to_range(&self, after: &Self, last: Option<&Self>) -> Ordering {
        match last {
            _ if self <= after => Ordering::Less,
            Some(last) if self > last => Ordering::Greater,
            _ => Ordering::Equal,
        }
    }

    const fn first_of(section: u64) -> Self {
        Self { section, key: i64::MIN, arrival: 0, compared: None }
    }
}

/// It is kept out of line, so that every search by the usual keys stays small.
#[cold]
#[inline(never)]
fn cmp_requests((ours, compare): &(Request, Arc<Compare>), theirs: &Request) -> Ordering {
    compare(ours, theirs)
}

const fn section(tier: Tier, turn: u64) -> u64 {
    (tier as u64) << TURN_BITS | turn
}

impl Ord for Rank {
    #[inline]
    fn cmp(&self, other: &Self) -> Ordering {
        self.section.cmp(&other.section).then_with(|| self.cmp_by_key(other))
    }
}

impl PartialOrd for Rank {
    #[inline]
    fn partial_cmp(&self, other: &Self) -> Option<Ordering> {
        Some(self.cmp(other))
    }
}

/// No two jobs have the same arrival, so a caller's comparison need not be asked.
impl PartialEq for Rank {
    #[inline]
    fn eq(&self, other: &Self) -> bool {
        (self.arrival, self.section, self.key) == (other.arrival, other.section, other.key)
    }
}

impl Eq for Rank {}

impl fmt::Debug for Rank {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let mut tuple = f.debug_tuple("Rank");
        tuple.field(&self.tier()).field(&self.turn()).field(&self.key).field(&self.arrival).finish()
    }
}
