//! Random operations on a whole cluster, checked against its jobs instant by instant.

use allotter::cluster::{Obstacle, Proposal, Refusal};
use allotter::{
    Class, Cluster, GPU, Interval, JobId, NodeId, Placement, Request, Reservation, ReservationId,
    Resource, Span, Time,
};
use proptest::prelude::*;

use crate::fixtures::{
    assert_empty, assert_not_overcommitted, cluster, events, request, seeded, size,
};
use crate::world::{Host, task};

/// Divides a week.
const PERIOD: u64 = 12;

/// A rack with mixed cards in two groups and with none, and another with one card.
const HOSTS: [Host; 3] = {
    let host = Host {
        memory: 16,
        cpus: 6,
        cards: 0,
        partition: 0,
        model: 0,
        is_mixed: true,
        group: 2,
        rack: Some(0),
    };
    [
        Host { cards: 4, ..host },
        host,
        Host { cpus: 4, cards: 1, partition: 1, rack: Some(1), ..host },
    ]
};

#[derive(Debug, Clone)]
enum Operation {
    Place(Ask),
    /// Kept, and committed later.
    Propose(Ask),
    Commit,
    Enqueue(Ask, u32),
    Release(usize),
    Advance(u64),
    Reserve {
        start: u64,
        length: u64,
        size: Resource,
        recurs: bool,
        node: Option<u32>,
    },
    Cancel(usize),
    Node(u32, u8),
    Device(u32, u16, bool),
}

#[derive(Debug, Clone)]
struct Ask {
    request: Request,
    reservation: Option<usize>,
}

fn amounts() -> impl Strategy<Value = (u64, u64)> {
    (0..4_u64, prop::sample::select(&[0, 0, 300, 500, 1000, 2000][..]))
}

fn ask() -> impl Strategy<Value = Ask> {
    let limit = prop_oneof![5 => (1..15_u64).prop_map(Span::from_millis), 1 => Just(Span::MAX)];
    (0..40_u64, task(), limit, any::<bool>(), prop::option::weighted(0.3, 0..4_usize)).prop_map(
        |(id, task, limit, borrows, reservation)| {
            let class = if borrows { Class::Opportunistic } else { Class::Guaranteed };
            let request = task.request(0, &HOSTS, &[]).with_job(JobId::new(id));
            Ask { request: request.with_time_limit(limit).with_class(class), reservation }
        },
    )
}

fn operation(faults: bool) -> impl Strategy<Value = Operation> {
    let reserve =
        (0..8_u64, 1..8_u64, amounts(), any::<bool>(), prop::option::weighted(0.3, 0..4_u32));
    let fault = if faults { 0..4_u32 } else { 3..4 };
    prop_oneof![
        10 => ask().prop_map(Operation::Place),
        2 => ask().prop_map(Operation::Propose),
        2 => Just(Operation::Commit),
        2 => (ask(), 0..4_u32).prop_map(|(ask, node)| Operation::Enqueue(ask, node)),
        6 => (0..20_usize).prop_map(Operation::Release),
        3 => (1..4_u64).prop_map(Operation::Advance),
        2 => reserve.prop_map(|(start, length, (cpus, gpu), recurs, node)| Operation::Reserve { start, length, size: size(cpus, gpu), recurs, node }),
        1 => (0..4_usize).prop_map(Operation::Cancel),
        1 => (fault.clone(), 0..4_u8).prop_map(|(node, what)| Operation::Node(node, what)),
        1 => (fault, 0..5_u16, any::<bool>()).prop_map(|(node, device, fails)| Operation::Device(node, device, fails)),
    ]
}

struct Run {
    cluster: Cluster,
    placement: Placement,
    proposal: Option<Proposal>,
    reservations: Vec<ReservationId>,
}

impl Run {
    fn new() -> Self {
        let mut cluster = cluster([]);
        for (name, host) in HOSTS.into_iter().enumerate() {
            cluster.add_node(host.spec(name)).unwrap();
        }
        Self { cluster, placement: Placement::best_fit(), proposal: None, reservations: Vec::new() }
    }

    fn request(&self, ask: Ask) -> Request {
        let reservation = ask.reservation.and_then(|index| self.reservations.get(index));
        reservation.into_iter().fold(ask.request, |request, &id| request.with_reservation(id))
    }

    /// Returns whether the call succeeded.
    fn apply(&mut self, operation: Operation) -> bool {
        let now = self.cluster.now();
        match operation {
            Operation::Place(ask) => {
                let request = self.request(ask);
                let Ok(proposal) = self.cluster.propose(&request, &mut self.placement) else {
                    return false;
                };
                let is_new = self.cluster.job(request.job()).is_none();
                assert!(self.cluster.check(&request).is_ok());
                assert_eq!(self.cluster.commit(proposal).is_ok(), is_new, "a fresh proposal holds");
                is_new
            }
            Operation::Propose(ask) => {
                self.proposal = self.cluster.try_propose(&self.request(ask), &mut self.placement);
                false
            }
            Operation::Commit => {
                self.proposal.take().is_some_and(|proposal| self.cluster.commit(proposal).is_ok())
            }
            Operation::Enqueue(ask, node) => {
                self.cluster.enqueue(ask.request, NodeId::new(node)).is_ok()
            }
            Operation::Release(index) => {
                let job = self
                    .cluster
                    .jobs()
                    .nth(index / 2)
                    .map_or(JobId::new(99), |job| job.request().job());
                self.cluster.release(job).is_ok()
            }
            Operation::Advance(by) => self.cluster.advance(now + Span::from_millis(by)).is_ok(),
            Operation::Reserve { start, length, size, recurs, node } => {
                let first =
                    Interval::starting(now + Span::from_millis(start), Span::from_millis(length))
                        .unwrap();
                let series = Reservation::recurring(first, size.clone(), Span::from_millis(PERIOD))
                    .ok()
                    .filter(|_| recurs);
                let reservation = series.unwrap_or(Reservation::once(first, size));
                let id = match node {
                    Some(node) => self
                        .cluster
                        .reserve_nodes(&reservation, &[NodeId::new(node)].into_iter().collect()),
                    None => self.cluster.reserve(reservation),
                };
                id.map(|id| self.reservations.push(id)).is_ok()
            }
            Operation::Cancel(index) => self
                .reservations
                .get(index)
                .is_some_and(|&id| self.cluster.cancel_reservation(id).is_some()),
            Operation::Node(node, 0) => self.cluster.drain_node(NodeId::new(node)).is_ok(),
            Operation::Node(node, 1) => self.cluster.lose_node(NodeId::new(node)).is_ok(),
            Operation::Node(node, 2) => self.cluster.remove_node(NodeId::new(node)).is_ok(),
            Operation::Node(node, _) => self.cluster.restore_node(NodeId::new(node)).is_ok(),
            Operation::Device(node, device, true) => {
                self.cluster.fail_device(NodeId::new(node), device).is_ok()
            }
            Operation::Device(node, device, false) => {
                self.cluster.restore_device(NodeId::new(node), device).is_ok()
            }
        }
    }

    /// Lets victims leave at once, and ends jobs at their limits.
    fn settle(&mut self) {
        let now = self.cluster.now();
        let is_over = |job: &&allotter::cluster::Allocation| {
            job.stopping().is_some()
                || job
                    .started()
                    .is_some_and(|start| start.saturating_add(job.request().time_limit()) <= now)
        };
        for job in
            self.cluster.jobs().filter(is_over).map(|job| job.request().job()).collect::<Vec<_>>()
        {
            self.cluster.release(job).unwrap();
        }
    }

    /// What reservations and guaranteed work need at `time`; a reservation and its jobs count once.
    fn needed(&self, time: Time) -> Resource {
        let work = |reservation: Option<ReservationId>| -> Resource {
            let jobs = self
                .cluster
                .jobs()
                .map(|job| (job.started().unwrap_or(self.cluster.now()), job.request()));
            jobs.filter(|(start, job)| {
                job.class() == Class::Guaranteed && time < start.saturating_add(job.time_limit())
            })
            .filter(|(_, job)| job.reservation() == reservation)
            .map(|(_, job)| job.total())
            .sum()
        };
        let reserved = self
            .reservations
            .iter()
            .map(|&id| self.cluster.plan().held_at(id, time).each_max(&work(Some(id))));
        reserved.sum::<Resource>() + work(None)
    }

    fn instants(&self, count: u64) -> impl Iterator<Item = Time> {
        (0..count).map(|offset| self.cluster.now() + Span::from_millis(offset))
    }
}

fn assert_devices_are_accepted(cluster: &Cluster) {
    for job in cluster.jobs() {
        for site in job.sites() {
            let (part, Some(node)) =
                (&job.request().parts()[site.part()], cluster.node(site.node()))
            else {
                continue;
            };
            let all: Vec<_> = node.spec().devices().collect();
            for device in site.devices().iter().map(|&index| &all[usize::from(index)]) {
                assert!(
                    part.models().count() == 0
                        || part.models().any(|model| model == device.model())
                );
                assert!(
                    !part.is_in_one_group()
                        || device.group() == all[usize::from(site.devices()[0])].group()
                );
            }
        }
    }
}

proptest! {
    #![proptest_config(seeded(150))]

    #[test]
    fn nodes_and_devices_are_never_overcommitted(operations in prop::collection::vec(operation(true), 0..70)) {
        let mut run = Run::new();
        for operation in operations {
            let before = run.cluster.clone();
            if !run.apply(operation) {
                prop_assert_eq!(&run.cluster, &before);
            }
            assert_not_overcommitted(&run.cluster);
            assert_devices_are_accepted(&run.cluster);
        }

        let Run { mut cluster, reservations, .. } = run;
        for job in cluster.jobs().map(|job| job.request().job()).collect::<Vec<_>>() {
            cluster.release(job).unwrap();
        }
        for node in (0..3).map(NodeId::new) {
            cluster.restore_node(node).ok();
            (0..4).for_each(|device| drop(cluster.restore_device(node, device)));
        }
        events(&mut cluster);
        assert_empty(&cluster);
        // No charge is left behind either: all of it can be reserved for ever.
        for id in reservations {
            cluster.cancel_reservation(id);
        }
        let for_ever = Interval::new(cluster.now(), Time::MAX).unwrap();
        prop_assert!(cluster.reserve(Reservation::once(for_ever, cluster.capacity().clone())).is_ok());
    }

    #[test]
    fn no_instant_is_overcommitted(operations in prop::collection::vec(operation(false), 0..50)) {
        let mut run = Run::new();
        for operation in operations {
            run.apply(operation);
            run.settle();
            for time in run.instants(3 * PERIOD) {
                prop_assert!(run.needed(time).fits_in(run.cluster.capacity()), "at {}", time);
            }
        }
    }

    #[test]
    fn a_refusal_names_the_first_time_with_pooled_room(operations in prop::collection::vec(operation(false), 0..40), cpus in 1..7_u64, limit in 1..14_u64) {
        let mut run = Run::new();
        for operation in operations {
            // Work that outlasts its reservation is counted twice, to be safe, which the model does not.
            if !matches!(&operation, Operation::Place(ask) | Operation::Propose(ask) if ask.reservation.is_some()) {
                run.apply(operation);
                run.settle();
            }
        }
        let job = request(99, cpus, 0).with_time_limit(Span::from_millis(limit));
        let room: Vec<_> = run.instants(6 * PERIOD).map(|time| (time, run.cluster.capacity().saturating_sub(&run.needed(time)).with(GPU, 0))).collect();
        let first = room.windows(limit.try_into().unwrap()).find(|window| window.iter().all(|(_, room)| job.size().fits_in(room))).map(|window| window[0].0);
        match run.cluster.propose(&job, &mut run.placement) {
            Ok(_) => prop_assert_eq!(first, Some(run.cluster.now())),
            Err(refusal) if matches!(refusal.obstacle(), Obstacle::Pinned { .. } | Obstacle::Kept { .. }) => {}
            Err(Refusal::NotNow { from, .. }) => prop_assert_eq!(from, first.filter(|&first| first > run.cluster.now())),
            Err(_) => prop_assert_eq!(first, None),
        }
    }
}
