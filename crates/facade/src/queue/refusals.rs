//! Jobs that cannot start on the nodes that are there: they are parked until nodes join, or refused.

use opportunistic::NodeId;
use resource_types::Time;
use rle_plan::Reservation;

use super::job::WaitingJob;
use super::rules::Hold;
use super::{Conditions, Decision, Queue};
use crate::cluster::{Cluster, Obstacle, Refusal};
use crate::request::{Ending, JobId, Request};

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
        self.push_with(request, Conditions::new().or_park(), cluster)
    }

    /// The jobs that wait for nodes to join, in order. For what an autoscaler should add, see [`nodes_to_add`](Self::nodes_to_add). The waiting jobs of a
    /// reservation that is [cut](Cluster::cut_reservations) too small for them are among them, however they were pushed.
    pub fn parked(&self) -> impl Iterator<Item = &Request> {
        self.held.parked().into_iter().map(|job| &job.request)
    }

    /// Refuses, or [parks](Self::push_or_park), the waiting jobs that can no longer ever start. Call it after removing nodes, making
    /// reservations or lowering limits, so that they do not block the others. It costs a [`Cluster::check`] for each.
    pub fn purge(&mut self, cluster: &Cluster) {
        let is_checked = |job: &&WaitingJob| {
            !self.is_parked(job.id()) || cluster.check_counter_capacities(&job.request).is_err()
        };
        let others = self.jobs().filter(is_checked).map(WaitingJob::id).collect();
        for id in self.parked().map(Request::job).collect::<Vec<_>>() {
            if let Some(job) = self.held.remove(id) {
                self.add_or_refuse(job, cluster);
            }
        }
        self.refuse_those_that_never_start(others, cluster);
    }

    /// Adds a job that has been set aside, unless it cannot start on the nodes that are there.
    pub(super) fn add_or_refuse(&mut self, job: WaitingJob, cluster: &Cluster) {
        match cluster.check_form(&job.request).and_then(|()| cluster.check_nodes(&job.request)) {
            Ok(()) => self.add(job),
            Err(refusal) => self.refuse(job, refusal, cluster),
        }
    }

    /// Adds a job that its conditions or counters have held, unless it must be parked or refused.
    pub(super) fn take_back(&mut self, job: WaitingJob, cluster: &Cluster) {
        match self.refusal_on_return(&job, cluster) {
            Some(refusal) => self.refuse(job, refusal, cluster),
            None => self.add(job),
        }
    }

    /// Why a job that comes back from a hold may not wait as the others do, which only [`purge`](Self::purge) checks against nodes and counters:
    /// its counter has been removed, it has missed its reservation, or it may be parked.
    pub(super) fn refusal_on_return(&self, job: &WaitingJob, cluster: &Cluster) -> Option<Refusal> {
        cluster.check_form(&job.request).err().or_else(|| {
            let has_reservation = job.request.reservation().is_some();
            let is_worth_checking =
                (job.may_park || has_reservation) && self.unmet.get(job.id()).is_none();
            let refusal = is_worth_checking.then(|| cluster.check_nodes(&job.request).err())??;
            (has_reservation || may_park(job, &refusal, cluster)).then_some(refusal)
        })
    }

    /// Checks each of these waiting jobs, and refuses or parks those that fail, in order.
    pub(super) fn refuse_those_that_never_start(&mut self, jobs: Vec<JobId>, cluster: &Cluster) {
        let failed = |id| {
            let job = self.find(id)?;
            Some((job.rank.clone(), id, cluster.check(&job.request).err()?))
        };
        let mut failed: Vec<_> = jobs.into_iter().filter_map(failed).collect();
        failed.sort_by(|(one, ..), (other, ..)| one.cmp_without_turn(other));
        for (_, id, refusal) in failed {
            // It may have been refused already, along with a job that it waited for.
            if let Some(job) = self.take(id) {
                self.refuse(job, refusal, cluster);
            }
        }
    }

    /// Refuses a job that can never start, unless it may be parked. One whose reservation has ended while it was owed room
    /// is not at fault, and goes on waiting as ordinary work.
    pub(super) fn refuse(&mut self, job: WaitingJob, refusal: Refusal, cluster: &Cluster) {
        if may_park(&job, &refusal, cluster) {
            return self.park(job, cluster);
        }
        let is_unknown = matches!(refusal.obstacle(), Obstacle::UnknownReservation { .. });
        let is_too_late = job.owed_until.is_some_and(|end| !is_unknown || end <= cluster.now());
        let request = job.request.clone().without_reservation();
        if is_too_late && cluster.check(&request).is_ok() {
            self.add_changed(self.order.with_request(&job, request, self.run_times()));
        } else {
            self.forget(job.id());
            self.decisions.push_back(Decision::Refused { job: job.id(), refusal });
            self.note_end(job.id(), Ending::Refused);
        }
    }

    pub(super) fn is_parked(&self, job: JobId) -> bool {
        matches!(self.held.get(job), Some((_, Hold::Parked { .. })))
    }

    pub(super) fn park(&mut self, job: WaitingJob, cluster: &Cluster) {
        let reservation = job.request.reservation().and_then(|id| cluster.reservation(id));
        let ends = reservation.map(Reservation::end).filter(|&end| end < Time::MAX);
        self.set_aside(job, Hold::Parked { reservation_ends: ends });
    }
}

/// Whether the nodes that are there could hold a new job. If not, it may be parked.
pub(super) fn fits_or_parks(job: &WaitingJob, cluster: &Cluster) -> Result<bool, Refusal> {
    cluster.check_counter_capacities(&job.request)?;
    match cluster.check_nodes(&job.request) {
        Ok(()) => Ok(true),
        Err(refusal) if !job.may_park => Err(refusal),
        Err(refusal) if may_park(job, &refusal, cluster) => Ok(false),
        Err(refusal) => Err(cluster.check_limits(&job.request).err().unwrap_or(refusal)),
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
    // With alternatives, the refusal is only that of the first.
    let lacks_nodes = (job.request.is_open()
        && !matches!(refusal.obstacle(), Obstacle::CounterShort { .. }))
        || matches!(
            refusal.obstacle(),
            Obstacle::NoNodes
                | Obstacle::NoLabels { .. }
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
    ((is_cut && !matches!(refusal.obstacle(), Obstacle::CounterShort { .. }))
        || (job.may_park && lacks_nodes && !reservation.is_some_and(|id| cluster.has_ended(id))))
        && cluster.check_form(&job.request).is_ok()
        && job.request.any_alternative(|request| {
            request.eligible().is_none_or(|nodes| nodes.iter().any(may_come))
                && reservation.is_none_or(|id| cluster.could_hold(id, &request.total()))
                && cluster.check_limits(request).is_ok()
        })
}
