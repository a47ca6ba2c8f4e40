//! Jobs that cannot start on the nodes that are there: they are parked until nodes join, or refused.

use opportunistic::NodeId;
use resource_types::Time;
use rle_plan::Reservation;

use super::job::WaitingJob;
use super::rules::Hold;
use super::{Decision, Queue};
use crate::cluster::{Cluster, Obstacle, Refusal};
use crate::request::{JobId, Request};

impl Queue {
    /// Like [`push`](Self::push), but a job that the nodes cannot hold is parked until nodes join or grow, so that a
    /// cluster can scale from zero. A parked job keeps its place and holds up nobody. [`purge`](Self::purge) parks it
    /// again if its nodes have left.
    ///
    /// After each change to the nodes, reservations or tenants, [`schedule`](Self::schedule) makes a [`Cluster::check`]
    /// of each parked job.
    ///
    /// # Errors
    ///
    /// Refuses a job that no nodes would help: a malformed one, an id in use, one above its tenant's limit, one
    /// confined to nodes that have left, or one whose reservation has no room for it.
    pub fn push_or_park(&mut self, request: Request, cluster: &Cluster) -> Result<(), Refusal> {
        self.check_new(request.job(), cluster)?;
        cluster.check_form(&request)?;
        let job = WaitingJob { may_park: true, ..self.next_arrival(request, cluster) };
        match cluster.check(&job.request) {
            Ok(()) => self.add(job),
            Err(refusal) if may_park(&job, &refusal, cluster) => self.park(job, cluster),
            Err(refusal) => {
                return Err(cluster.check_limits(&job.request).err().unwrap_or(refusal));
            }
        }
        self.arrivals += 1;
        Ok(())
    }

    /// The jobs that wait for nodes to join, in order: what an autoscaler should add nodes for. The waiting jobs of a
    /// reservation that is [cut](Cluster::cut_reservations) too small for them are among them, however they were pushed.
    pub fn parked(&self) -> impl Iterator<Item = &Request> {
        self.held.parked().into_iter().map(|job| &job.request)
    }

    /// Refuses, or [parks](Self::push_or_park), the waiting jobs that can no longer ever start. Call it after removing nodes, making
    /// reservations or lowering limits, so that they do not block the others. It costs a [`Cluster::check`] for each.
    pub fn purge(&mut self, cluster: &Cluster) {
        let others = self.jobs().map(WaitingJob::id).filter(|&id| !self.is_parked(id)).collect();
        for id in self.parked().map(Request::job).collect::<Vec<_>>() {
            if let Some(job) = self.held.remove(id) {
                self.add_or_refuse(job, cluster);
            }
        }
        self.refuse_those_that_never_start(others, cluster);
    }

    /// Adds a job that has been set aside, unless it cannot start on the nodes that are there.
    pub(super) fn add_or_refuse(&mut self, job: WaitingJob, cluster: &Cluster) {
        match cluster.check(&job.request) {
            Ok(()) => self.add(job),
            Err(refusal) => self.refuse(job, refusal, cluster),
        }
    }

    /// Checks each of these waiting jobs, and refuses or parks those that fail, in order.
    pub(super) fn refuse_those_that_never_start(&mut self, jobs: Vec<JobId>, cluster: &Cluster) {
        let failed = |id| {
            let refusal = cluster.check(&self.find(id)?.request).err()?;
            Some((self.take(id)?, refusal))
        };
        let mut failed: Vec<_> = jobs.into_iter().filter_map(failed).collect();
        failed.sort_by(|(one, _), (other, _)| one.rank.cmp_without_turn(&other.rank));
        for (job, refusal) in failed {
            self.refuse(job, refusal, cluster);
        }
    }

    /// Refuses a job that can never start, unless it may be parked. One whose reservation has ended while it was owed room
    /// is not at fault, and goes on waiting as ordinary work.
    pub(super) fn refuse(&mut self, job: WaitingJob, refusal: Refusal, cluster: &Cluster) {
        if may_park(&job, &refusal, cluster) {
            return self.park(job, cluster);
        }
        if let Some(shortlist) = &mut self.shortlist {
            shortlist.remove(job.id());
        }
        let is_unknown = matches!(refusal.obstacle(), Obstacle::UnknownReservation { .. });
        let is_too_late = job.owed_until.is_some_and(|end| !is_unknown || end <= cluster.now());
        let request = job.request.clone().without_reservation();
        if is_too_late && cluster.check(&request).is_ok() {
            self.add(self.order.with_request(&job, request));
        } else {
            self.decisions.push_back(Decision::Refused { job: job.id(), refusal });
        }
    }

    pub(super) fn is_parked(&self, job: JobId) -> bool {
        matches!(self.held.get(job), Some((_, Hold::Parked { .. })))
    }

    pub(super) fn park(&mut self, job: WaitingJob, cluster: &Cluster) {
        let reservation = job.request.reservation().and_then(|id| cluster.reservation(id));
        let ends = reservation.map(Reservation::end).filter(|&end| end < Time::MAX);
        self.hold(job, Hold::Parked { reservation_ends: ends });
    }
}

/// Whether the job may be parked, and more nodes could end the refusal.
pub(super) fn may_park(job: &WaitingJob, refusal: &Refusal, cluster: &Cluster) -> bool {
    let reservation = job.request.reservation();
    let is_cut = reservation.is_some_and(|id| cluster.is_cut(id));
    // A node's id is never used again, so one that has left will not come back.
    let may_come = |node: NodeId| {
        cluster.node(node).is_some() || node.index() as u64 >= cluster.fleet().next_id()
    };
    let lacks_nodes = matches!(
        refusal.obstacle(),
        Obstacle::NoNodes
            | Obstacle::ClusterShort { .. }
            | Obstacle::NodeShort { .. }
            | Obstacle::Fragmented
            | Obstacle::DevicesShort { .. }
            | Obstacle::DomainShort { .. }
            | Obstacle::DomainFragmented { .. }
            | Obstacle::NoDomains { .. }
            | Obstacle::Reserved { .. }
            | Obstacle::Pinned
            | Obstacle::Kept
            | Obstacle::SearchGaveUp
    );
    (is_cut
        || (job.may_park && lacks_nodes && !reservation.is_some_and(|id| cluster.has_ended(id))))
        && job.request.eligible().is_none_or(|nodes| nodes.iter().any(may_come))
        && reservation.is_none_or(|id| cluster.could_hold(id, &job.request.total()))
        && cluster.check_form(&job.request).is_ok()
        && cluster.check_limits(&job.request).is_ok()
}
