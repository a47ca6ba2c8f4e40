//! Jobs that have their nodes to themselves, or to their user. A job's *conflicts* are the jobs that may not be on one node with it.

use opportunistic::{Class, ContainerState, NodeId};

use super::Cluster;
use crate::node::job_of;
use crate::placement::Site;
use crate::request::{JobId, Request, Sharing};

impl Cluster {
    /// Whether any job has been placed that keeps its nodes to its user.
    pub(crate) fn has_nodes_for_users(&self) -> bool {
        self.exclusive.for_users > 0
    }

    /// False if the job has no conflict on any node.
    #[inline]
    pub(super) fn may_have_conflicts(&self, request: &Request) -> bool {
        self.exclusive != Exclusive::default() || request.is_exclusive()
    }

    /// Whether `node` has a conflict of the job that work of `class` cannot displace.
    #[inline]
    pub(super) fn is_kept_from(&self, node: NodeId, request: &Request, class: Class) -> bool {
        self.may_have_conflicts(request) && self.has_staying_conflict(node, request, class)
    }

    #[cold]
    fn has_staying_conflict(&self, node: NodeId, request: &Request, class: Class) -> bool {
        let stays = |state| {
            class == Class::Opportunistic
                || matches!(
                    state,
                    ContainerState::Running(Class::Guaranteed) | ContainerState::Waiting(_)
                )
        };
        self.conflicts(node, request).any(|(_, state)| stays(state))
    }

    /// The job's conflicts that are on `node` or have been promised room there, once for each of their containers.
    pub(super) fn conflicts(
        &self,
        node: NodeId,
        request: &Request,
    ) -> impl Iterator<Item = (JobId, ContainerState)> {
        let (party, node) =
            (request.party(), self.node(node).filter(|_| self.may_have_conflicts(request)));
        let residents = node.into_iter().flat_map(|node| node.queue().containers());
        residents.map(|resident| (job_of(resident.id()), resident.state())).filter(
            move |(job, state)| {
                *state != ContainerState::Waiting(Class::Opportunistic)
                    && *job != request.job()
                    && self.job(*job).is_some_and(|job| !party.shares_with(&job.request))
            },
        )
    }

    /// The next job in the queue of `node`, if it must wait for a conflict there.
    pub(super) fn queued_conflict(&self, node: NodeId) -> Option<JobId> {
        let queued = ContainerState::Waiting(Class::Opportunistic);
        let next = self.node(node)?.queue().containers_in(queued).next()?;
        let job =
            (self.exclusive != Exclusive::default()).then(|| self.job(job_of(next.id())))??;
        self.is_kept_from(node, &job.request, Class::Opportunistic).then(|| job.request.job())
    }

    /// The first of `sites` at which the job has a conflict.
    #[cold]
    pub(super) fn first_shared_node(&self, sites: &[Site], request: &Request) -> Option<NodeId> {
        Some(self.conflicts_at(sites, request).next()?.0)
    }

    /// The job's conflicts at any of `sites`, with the node of each.
    pub(super) fn conflicts_at(
        &self,
        sites: &[Site],
        request: &Request,
    ) -> impl Iterator<Item = (NodeId, JobId, ContainerState)> {
        let sites = if self.may_have_conflicts(request) { sites } else { &[] };
        sites.iter().flat_map(|site| {
            self.conflicts(site.node, request).map(|(job, state)| (site.node, job, state))
        })
    }
}

/// How many of a cluster's jobs keep their nodes to themselves or their like, and how many to their user.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub(super) struct Exclusive {
    for_jobs: usize,
    for_users: usize,
}

impl Exclusive {
    #[inline]
    pub(super) fn count(&mut self, request: &Request, change: fn(&mut usize)) {
        match request.sharing() {
            Sharing::Anyone => {}
            Sharing::SameUser => change(&mut self.for_users),
            Sharing::Nobody | Sharing::Alike => change(&mut self.for_jobs),
        }
    }
}
