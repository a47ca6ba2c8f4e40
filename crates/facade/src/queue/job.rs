//! A job that waits.

use resource_types::Time;

use super::rank::Rank;
use crate::request::{JobId, Request};
use crate::tenants::AccountId;

slotmap::new_key_type! {
    /// Names a job among the parts of one backlog, for as long as it waits there.
    pub(super) struct JobKey;
}

#[derive(Debug, Clone)]
pub(super) struct WaitingJob {
    pub(super) request: Request,
    pub(super) rank: Rank,
    /// The cluster's time when the job was pushed.
    pub(super) submitted: Time,
    /// The end of the job's pooled reservation, once that has had room for it while the nodes had none. The job then
    /// goes on as ordinary work when the reservation ends. The time is kept here because the cluster may forget it.
    pub(super) owed_until: Option<Time>,
    /// Whether the job is parked, and not refused, while the nodes cannot hold it.
    pub(super) may_park: bool,
    /// When the job last found no victims by priority, while it backs off from looking again.
    pub(super) found_no_victims: Option<Time>,
    /// The account of the job's user, once a pass among tenants has seen it.
    pub(super) account: Option<AccountId>,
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
            found_no_victims: None,
            account: None,
        }
    }

    #[inline]
    pub(super) fn id(&self) -> JobId {
        self.request.job()
    }

    /// The same job as if no pass had seen it.
    pub(super) fn into_arrival(self) -> Self {
        Self { rank: self.rank.with_turn(None), found_no_victims: None, account: None, ..self }
    }
}
