//! Jobs that wait for nodes to join.

use opportunistic::NodeId;
use resource_types::Time;

use super::Queue;
use super::ranked::Ranked;
use super::waiting::Waiting;
use crate::cluster::{Cluster, Obstacle, Refusal};
use crate::journal::Digest;
use crate::request::Request;

#[derive(Debug, Clone, Default)]
pub(super) struct Parking {
    pub(super) jobs: Ranked,
    /// The nodes and reservations with which the jobs were last checked together.
    pub(super) checked: Option<(Digest, Option<Time>)>,
}

impl Queue {
    /// Like [`push`](Self::push), but a job that the nodes cannot hold is parked until nodes join or grow, so that a
    /// cluster can scale from zero. A parked job keeps its place and holds up nobody. [`purge`](Self::purge) parks it
    /// again if its nodes have left.
    ///
    /// After each change to the nodes or the reservations, [`schedule`](Self::schedule) makes a [`Cluster::check`]
    /// of each parked job.
    ///
    /// # Errors
    ///
    /// Refuses a job that no nodes would help: a malformed one, an id in use, one above its tenant's limit, one
    /// confined to nodes that have left, or one whose reservation has no room for it.
    pub fn push_or_park(&mut self, request: Request, cluster: &Cluster) -> Result<(), Refusal> {
        self.check_new(request.job(), cluster)?;
        let job = Waiting {
            may_park: true,
            ..Waiting::new(request, self.arrivals + 1, self.order.as_ref())
        };
        match cluster.check(&job.request) {
            Ok(()) => self.add(job),
            Err(refusal) if may_wait(&job, &refusal, cluster) => self.parking.jobs.push(job),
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
        self.parking.jobs.iter().map(|job| &job.request)
    }

    #[inline]
    pub(super) fn unpark(&mut self, cluster: &Cluster) {
        if self.parking.jobs.is_empty() {
            self.parking.checked = None;
        } else if self.parking.checked.replace(state_of(cluster)) != self.parking.checked {
            self.check_parked(cluster);
        }
    }

    pub(super) fn check_parked(&mut self, cluster: &Cluster) {
        for job in self.parking.jobs.drain() {
            match cluster.check(&job.request) {
                Ok(()) => self.add(job),
                Err(refusal) => self.refuse(vec![(job, refusal)], cluster),
            }
        }
    }
}

pub(super) fn state_of(cluster: &Cluster) -> (Digest, Option<Time>) {
    (cluster.layout(), cluster.plan().next_change(cluster.now()))
}

/// Whether the job may be parked, and more nodes could end the refusal.
pub(super) fn may_wait(job: &Waiting, refusal: &Refusal, cluster: &Cluster) -> bool {
    let reservation = job.request.reservation();
    let is_cut = reservation.is_some_and(|id| cluster.is_cut(id));
    // Ids are never used again.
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
    );
    (is_cut
        || (job.may_park && lacks_nodes && !reservation.is_some_and(|id| cluster.has_ended(id))))
        && job.request.eligible().is_none_or(|nodes| nodes.iter().any(may_come))
        && reservation.is_none_or(|id| cluster.could_hold(id, &job.request.total()))
        && cluster.check_form(&job.request).is_ok()
        && cluster.check_limits(&job.request).is_ok()
}
