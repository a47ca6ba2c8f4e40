//! What a job holds.

use opportunistic::{Class, ContainerId};
use resource_types::Time;

use super::StopCause;
use super::pool::Commitment;
use crate::node::container_of;
use crate::placement::{Site, Sites};
use crate::request::{JobId, Request};
use crate::tenants::{AccountId, Accounts};

/// A job that a cluster holds room for.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Allocation {
    pub(super) request: Request,
    pub(super) sites: Sites,
    /// How many of its containers have yet to start.
    pub(super) waiting: u32,
    pub(super) started: Option<Time>,
    pub(super) stopping: Option<StopCause>,
    pub(super) commitment: Option<Commitment>,
    /// The jobs that must leave before it is within its tenant's limits, wherever they run.
    pub(super) awaited: Vec<JobId>,
    pub(super) serial: Serial,
    /// Its user's, while there are tenants.
    pub(super) account: Option<AccountId>,
}

/// Tells which of two jobs that started at one instant is the newer. Like a journal, it is no part of the state.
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
            waiting: request.gang(),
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

    /// What it asked for.
    pub fn request(&self) -> &Request {
        &self.request
    }

    /// One site for each of its containers. A job in a node's queue has no devices yet.
    pub fn sites(&self) -> &[Site] {
        &self.sites
    }

    /// When it started; `None` while it waits for victims to leave, or in a node's queue.
    pub fn started(&self) -> Option<Time> {
        self.started
    }

    /// Why it has been told to stop, if it has.
    pub fn stopping(&self) -> Option<StopCause> {
        self.stopping
    }

    /// Whether it is guaranteed work that has not been preempted, and so has a place in its nodes' future.
    pub(super) fn is_planned(&self) -> bool {
        self.request.class() == Class::Guaranteed
            && !matches!(self.stopping, Some(StopCause::Preempted { .. }))
    }

    /// Counts it in accounts that are being made afresh.
    pub(super) fn count_in(&mut self, accounts: &mut Accounts, now: Time) {
        let user = *self.account.insert(accounts.add(&self.request, now, 0));
        if self.stopping.is_some() {
            accounts.stop(user, &self.request, 0);
        }
    }

    pub(super) fn containers(&self) -> impl Iterator<Item = (ContainerId, &Site)> {
        containers(&self.request, &self.sites)
    }
}

pub(super) fn containers<'a>(
    request: &Request,
    sites: &'a [Site],
) -> impl Iterator<Item = (ContainerId, &'a Site)> + use<'a> {
    let job = request.job();
    (0..).zip(sites).map(move |(member, site)| (container_of(job, member), site))
}
