//! How the jobs of a file become requests on one machine.

use std::sync::Arc;

use resource_types::Resource;
use rle_plan::ReservationId;

use super::error::UnknownReservation;
use super::logged_job::{Labels, LoggedJob, NodeConstraints};
use super::machine::{MILLICORES, Machine};
use crate::request::{JobId, NodeSet, Owner, Request};
use crate::sim::Job;

pub(super) struct RequestBuilder {
    /// Indexed by a job's `constraints_id`.
    resolved: Vec<ResolvedConstraints>,
    /// Indexed by its `labels_id`. Each builder has its own copies, so that threads do not share their counts.
    labels: Vec<SharedLabels>,
    is_one_node: bool,
    has_memory: bool,
    /// The CPU of the pieces that jobs are split into, if they are.
    piece: Option<u64>,
}

struct ResolvedConstraints {
    eligible: Option<NodeSet>,
    preferred: Option<NodeSet>,
    reservation: Option<ReservationId>,
}

struct SharedLabels {
    owner: Owner,
    account: Option<Arc<str>>,
    partition: Option<Arc<str>>,
}

impl SharedLabels {
    fn new(Labels { tenant, user, account, partition }: &Labels) -> Self {
        let [account, partition] =
            [account, partition].map(|name| (!name.is_empty()).then(|| name.as_str().into()));
        Self { owner: Owner::new(tenant, user), account, partition }
    }
}

impl RequestBuilder {
    /// `sizes` are the jobs' CPUs, if they may run on any nodes that have so many between them.
    pub(super) fn new(
        machine: &Machine,
        constraints: &[NodeConstraints],
        labels: &[Labels],
        sizes: Option<impl Iterator<Item = u64>>,
        reservation: impl Fn(&str) -> Option<ReservationId>,
    ) -> Self {
        let (mut index, is_one_node) = (machine.index(), machine.nodes().len() == 1);
        let resolve = |constraints: &NodeConstraints| ResolvedConstraints {
            eligible: index.eligible(&constraints.models, &constraints.partitions),
            preferred: index.named(&constraints.hosts),
            reservation: Some(&*constraints.reservation)
                .filter(|name| !name.is_empty())
                .and_then(&reservation),
        };
        let nodes = machine.nodes().map(|node| node.capacity().cpu() / MILLICORES * MILLICORES);
        Self {
            resolved: constraints.iter().map(resolve).collect(),
            labels: labels.iter().map(SharedLabels::new).collect(),
            is_one_node,
            has_memory: machine.has_memory(),
            piece: sizes.filter(|_| !is_one_node).map(|sizes| nodes.chain(sizes).fold(0, gcd)),
        }
    }

    pub(super) fn check_reservations(
        &self,
        jobs: &[LoggedJob],
        constraints: &[NodeConstraints],
    ) -> Result<(), UnknownReservation> {
        let is_unknown = |id: usize| {
            self.resolved[id].reservation.is_none() && !constraints[id].reservation.is_empty()
        };
        let suspects = if (0..constraints.len()).any(is_unknown) { jobs } else { &[] };
        match suspects.iter().find(|logged| is_unknown(logged.constraints_id as usize)) {
            Some(&LoggedJob { line, constraints_id: id, .. }) => {
                Err(UnknownReservation { line, name: constraints[id as usize].reservation.clone() })
            }
            None => Ok(()),
        }
    }

    pub(super) fn build(&self, logged: &LoggedJob) -> Job {
        let SharedLabels { owner, account, partition } = &self.labels[logged.labels_id as usize];
        let mut request = self
            .sized_request(logged)
            .with_owner(owner.clone())
            .with_time_limit(logged.limit)
            .with_priority(logged.priority)
            .with_class(logged.class);
        if logged.constraints_id != 0 {
            let ResolvedConstraints { eligible, preferred, reservation } =
                &self.resolved[logged.constraints_id as usize];
            if let Some(nodes) = eligible {
                request = request.with_eligible(nodes.clone());
            }
            if let Some(nodes) = preferred {
                request = request.with_preferred(nodes.clone());
            }
            if let Some(id) = *reservation {
                request = request.with_reservation(id);
            }
        }
        let mut job = Job::new(request, logged.submit, logged.run)
            .with_tasks(logged.tasks)
            .with_line(logged.line);
        if let Some(name) = &logged.name {
            job = job.with_name(name.clone());
        }
        if let Some(account) = account {
            job = job.with_account(Arc::clone(account));
        }
        if let Some(partition) = partition {
            job = job.with_partition(Arc::clone(partition));
        }
        if let Some(wait) = logged.wait {
            job = job.with_recorded_wait(wait);
        }
        job
    }

    fn sized_request(&self, logged: &LoggedJob) -> Request {
        let (id, memory) = (JobId::new(logged.id), if self.has_memory { logged.memory } else { 0 });
        if let Some(piece) = self.piece {
            let pieces = u32::try_from(logged.cpu / piece).unwrap_or(u32::MAX);
            Request::new(id, Resource::new(0, piece)).with_gang(pieces)
        } else if logged.nodes > 1 && !self.is_one_node {
            let nodes = u64::from(logged.nodes);
            Request::new(id, Resource::new(memory / nodes, logged.cpu / nodes))
                .with_devices(logged.cards.div_ceil(logged.nodes), logged.slots)
                .with_gang_apart(logged.nodes)
        } else if logged.cards > 0 {
            Request::new(id, Resource::new(memory, logged.cpu))
                .with_devices(logged.cards, logged.slots)
        } else {
            Request::new(id, Resource::new(memory, logged.cpu))
        }
    }
}

fn gcd(a: u64, b: u64) -> u64 {
    if b == 0 { a } else { gcd(b, a % b) }
}
