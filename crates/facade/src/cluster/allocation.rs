//! What a job holds.

use opportunistic::{Class, ContainerId};
use resource_types::Time;

use super::pool::Commitment;
use super::{FAR_FUTURE, StopCause};
use crate::node::container_of;
use crate::placement::{Site, Sites};
use crate::request::{JobId, Request};
use crate::tenants::{AccountId, Accounts};

/// A job that a cluster holds room for.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Allocation {
    pub(super) request: Request,
    pub(super) sites: Sites,
    /// How many of the job's containers have yet to start.
    pub(super) waiting_containers: u32,
    pub(super) started: Option<Time>,
    pub(super) stopping: Option<StopCause>,
    /// What the job takes from the pooled amounts. It is `None` for opportunistic work, for a preempted job, and for
    /// one that was already past its limit when this was last worked out.
    pub(super) commitment: Option<Commitment>,
    /// The stopped jobs, on any nodes, that must be released before this job is within its tenant's limits, and has no conflict on its nodes.
    pub(super) awaited: Vec<JobId>,
    pub(super) serial: Serial,
    /// The account of the job's user, if the cluster has tenants.
    pub(super) account: Option<AccountId>,
}

/// A job's place in the order of placement, which tells the newer of two jobs that started at one instant. All serials
/// compare equal, so that they play no part when clusters are compared.
#[derive(Debug, Clone, Copy, Default, Eq)]
pub(super) struct Serial(pub(super) u64);

impl PartialEq for Serial {
    fn eq(&self, _: &Self) -> bool {
        true
    }
}

impl Allocation {
    /// A job none of whose containers has started.
    pub(super) fn new(request: Request, sites: Sites, commitment: Option<Commitment>) -> Self {
        Self {
            waiting_containers: sites.len().try_into().unwrap_or(u32::MAX),
            request,
            sites,
            started: None,
            stopping: None,
            commitment,
            awaited: Vec::new(),
            serial: Serial::default(),
            account: None,
        }
    }

    /// What the job asked for.
    pub fn request(&self) -> &Request {
        &self.request
    }

    /// One site for each of the job's containers, which may each hold several [tasks](Site::tasks). A job in a node's queue has no devices yet.
    pub fn sites(&self) -> &[Site] {
        &self.sites
    }

    /// When the job started; `None` while it waits for victims to leave, or in a node's queue.
    pub fn started(&self) -> Option<Time> {
        self.started
    }

    /// Why the job has been told to stop, if it has.
    pub fn stopping(&self) -> Option<StopCause> {
        self.stopping
    }

    /// Whether the job is guaranteed work that has not been preempted, and so has a place in its nodes' future.
    pub(super) fn is_planned(&self) -> bool {
        self.request.class() == Class::Guaranteed
            && !matches!(self.stopping, Some(StopCause::Preempted { .. }))
    }

    /// When the job reaches its time limit; `None` if it has no place in the future.
    pub(crate) fn planned_end(&self) -> Option<Time> {
        Some(self.commitment.as_ref()?.window.end())
    }

    /// Whether the job is guaranteed work that has no limit, and has not been preempted.
    pub(crate) fn is_endless(&self) -> bool {
        self.planned_end() >= Some(FAR_FUTURE)
    }

    /// The account of the job's user, if the cluster has tenants.
    pub(crate) fn account(&self) -> Option<AccountId> {
        self.account
    }

    /// Adds the job to `accounts`, which are being built afresh, and records its user's account.
    pub(super) fn add_to_accounts(&mut self, accounts: &mut Accounts, now: Time) {
        let user = *self.account.insert(accounts.add(&self.request, now, 0));
        if self.stopping.is_some() {
            accounts.stop(user, &self.request, 0);
        }
    }

    pub(super) fn containers(&self) -> impl Iterator<Item = (ContainerId, &Site)> {
        containers(&self.request, &self.sites)
    }
}

/// Pairs each of a job's sites with the id of the container there.
pub(super) fn containers<'a>(
    request: &Request,
    sites: &'a [Site],
) -> impl Iterator<Item = (ContainerId, &'a Site)> + use<'a> {
    let job = request.job();
    (0..).zip(sites).map(move |(member, site)| (container_of(job, member), site))
}
