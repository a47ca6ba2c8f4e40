//! What a job holds.

use opportunistic::ContainerId;
use resource_types::Time;

use super::StopCause;
use super::pool::Commitment;
use crate::node::container_of;
use crate::placement::{Site, Sites};
use crate::request::Request;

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
}

impl Allocation {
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
