//! A job that waits.

use resource_types::{Span, Time};

use super::rank::Rank;
use crate::request::{JobId, Request};
use crate::tenants::AccountId;

/// So many doublings of a day are thousands of years.
const MOST_DOUBLINGS: u8 = 20;

slotmap::new_key_type! {
    /// Names a job among the parts of one backlog, for as long as it waits there.
    pub(super) struct JobKey;
}

#[derive(Debug, Clone)]
pub(super) struct WaitingJob {
    pub(super) request: Request,
    pub(super) rank: Rank,
    /// When the job was pushed, unless it had waited elsewhere before.
    pub(super) submitted: Time,
    /// The end of the job's pooled reservation, once that has had room for it while the nodes had none. The job then
    /// goes on as ordinary work when the reservation ends. The time is kept here because the cluster may forget it.
    pub(super) owed_until: Option<Time>,
    /// Whether the job is parked, and not refused, while the nodes cannot hold it.
    pub(super) may_park: bool,
    /// Whether the job is [shortlisted](super::shortlist::Listed) only to start, and is never booked.
    pub(super) starts_only: bool,
    /// When the job last found no victims by priority, while it backs off from looking again.
    pub(super) found_no_victims: Option<Time>,
    /// The job's place among the heads, if it is [booked on its tenants' limits](super::bookings::Heads).
    pub(super) limit_turn: Option<LimitTurn>,
    /// While the job is booked behind jobs that have no limit, what it waits for.
    pub(super) vigil: Option<Box<Vigil>>,
    /// How often such a booking of the job has lapsed.
    pub(super) lapses: u8,
    /// While its tenants' limits rule out some of its alternatives, the request with just the others.
    pub(super) narrowed: Option<Box<Request>>,
    /// The account of the job's user, once a pass among tenants has seen it.
    pub(super) account: Option<AccountId>,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
#[cfg_attr(
    feature = "serde",
    derive(serde::Serialize, serde::Deserialize),
    serde(deny_unknown_fields)
)]
pub(super) struct LimitTurn {
    /// Whose head the job is: 0 for the nearest of its tenants that has limits, 1 for the next, and so on.
    pub(super) level: u8,
    /// It heeds the heads that have lower numbers.
    pub(super) turn: u64,
}

/// The jobs with no limit that a booking waits for, and since when none of them has ended.
#[derive(Debug, Clone, PartialEq, Eq)]
#[cfg_attr(
    feature = "serde",
    derive(serde::Serialize, serde::Deserialize),
    serde(deny_unknown_fields)
)]
pub(super) struct Vigil {
    pub(super) since: Time,
    pub(super) jobs: Vec<JobId>,
}

impl WaitingJob {
    #[inline]
    pub(super) fn new(request: Request, rank: Rank, submitted: Time) -> Self {
        Self {
            request,
            rank,
            submitted,
            owed_until: None,
            may_park: false,
            starts_only: false,
            found_no_victims: None,
            limit_turn: None,
            vigil: None,
            lapses: 0,
            narrowed: None,
            account: None,
        }
    }

    #[inline]
    pub(super) fn id(&self) -> JobId {
        self.request.job()
    }

    /// What the job may be placed or booked as, going by the last look at its limits.
    #[inline]
    pub(super) fn wanted(&self) -> &Request {
        self.narrowed.as_deref().unwrap_or(&self.request)
    }

    /// When its booking behind jobs with no limit lapses, unless one of them ends before.
    #[inline]
    pub(super) fn lapse(&self) -> Option<Time> {
        let days = 1 << self.lapses.min(MOST_DOUBLINGS);
        Some(self.vigil.as_ref()?.since.saturating_add(Span::DAY * days))
    }

    /// The same job as if no pass had seen it.
    pub(super) fn into_arrival(self) -> Self {
        Self {
            rank: self.rank.with_turn(None),
            found_no_victims: None,
            narrowed: None,
            account: None,
            ..self
        }
    }
}
