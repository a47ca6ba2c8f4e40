//! Any sequence of calls leaves a queue at rest until its next wake.

use allotter::cluster::Event;
use allotter::queue::{Decision, Policy, Wait};
use allotter::{Class, Cluster, JobId, NodeId, Placement, Queue, Request, ReservationId, Span};
use proptest::prelude::*;
use proptest::sample::{Index, select};

use crate::fixtures::{assert_not_overcommitted, seeded};
use crate::tenants::org::{Org, org};
use crate::world::{Host, Reserved, Task, World, host, reserved, span, task, world};

#[derive(Debug, Clone)]
enum Call {
    /// With its class, and whether it has no limit.
    Push(Task, Class, bool),
    /// Starts a job behind the queue's back.
    Commit(Task),
    Remove(Index),
    Release(Index),
    /// It may pass limits and wakes.
    Advance(usize),
    Schedule,
    Reserve(Reserved),
    Cancel(Index),
    Node(u8, Index),
    AddNode(Host),
    Reorder,
    Copy,
    Tenants(Org),
}

fn call() -> impl Strategy<Value = Call> {
    let class =
        select(&[Class::Guaranteed, Class::Guaranteed, Class::Guaranteed, Class::Opportunistic]);
    prop_oneof![
        30 => (task(), class, prop::bool::weighted(0.15)).prop_map(|(task, class, is_endless)| Call::Push(task, class, is_endless)),
        1 => task().prop_map(Call::Commit),
        2 => any::<Index>().prop_map(Call::Remove),
        12 => any::<Index>().prop_map(Call::Release),
        10 => (1..5_usize).prop_map(Call::Advance),
        25 => Just(Call::Schedule),
        1 => reserved().prop_map(Call::Reserve),
        1 => any::<Index>().prop_map(Call::Cancel),
        4 => (0..7_u8, any::<Index>()).prop_map(|(what, node)| Call::Node(what, node)),
        1 => host().prop_map(Call::AddNode),
        1 => Just(Call::Reorder),
        1 => Just(Call::Copy),
        1 => org().prop_map(Call::Tenants),
    ]
}

#[derive(Clone)]
struct Scheduler {
    cluster: Cluster,
    queue: Queue,
    placement: Placement,
    hosts: Vec<Host>,
    reservations: Vec<ReservationId>,
}

fn pick<T>(index: Index, items: impl Iterator<Item = T>) -> Option<T> {
    let mut items: Vec<_> = items.collect();
    (!items.is_empty()).then(|| items.swap_remove(index.index(items.len())))
}

impl Scheduler {
    fn new(world: &World, queue: Queue) -> Self {
        let (cluster, reservations) = world.cluster();
        Self {
            placement: world.placement(&cluster),
            cluster,
            queue,
            hosts: world.hosts.clone(),
            reservations,
        }
    }

    /// Returns the jobs that it placed.
    fn schedule(&mut self) -> Vec<JobId> {
        self.queue.schedule(&mut self.cluster, &mut self.placement);
        let decisions = std::iter::from_fn(|| self.queue.poll_decision());
        decisions
            .filter_map(
                |decision| {
                    if let Decision::Placed { job, .. } = decision { Some(job) } else { None }
                },
            )
            .collect()
    }

    fn apply(&mut self, id: usize, call: Call) {
        let Self { cluster, queue, placement, hosts, reservations } = self;
        match call {
            Call::Push(task, class, is_endless) => {
                let request = task.request(id, hosts, reservations).with_class(class);
                queue
                    .push(
                        if is_endless { request.with_time_limit(Span::MAX) } else { request },
                        cluster,
                    )
                    .ok();
            }
            Call::Commit(task) => {
                cluster
                    .try_propose(&task.request(id, hosts, reservations), placement)
                    .map(|proposal| cluster.commit(proposal).unwrap());
            }
            Call::Remove(index) => {
                pick(index, queue.requests().map(Request::job))
                    .map(|job| queue.remove(job).unwrap());
            }
            Call::Release(index) => {
                pick(index, cluster.jobs().map(|job| job.request().job()))
                    .map(|job| cluster.release(job).unwrap());
                while let Some(event) = cluster.poll_event() {
                    if let Event::Stop { job, .. } = event {
                        cluster.release(job).ok();
                    }
                }
            }
            Call::Advance(ticks) => cluster.advance(cluster.now() + span(ticks)).unwrap(),
            Call::Schedule => self.check_rest(),
            Call::Reserve(reserved) => reservations.extend(reserved.make(cluster)),
            Call::Cancel(index) => {
                pick(index, reservations.iter()).map(|&id| cluster.cancel_reservation(id));
            }
            Call::Node(what, index) => {
                let node = NodeId::new(index.index(hosts.len()).try_into().unwrap());
                let _is_known = match what {
                    0 => cluster.drain_node(node).is_ok(),
                    1 => cluster.lose_node(node).is_ok(),
                    2 => cluster.fail_device(node, 0).is_ok(),
                    3 => cluster.restore_device(node, 0).is_ok(),
                    4 => cluster.remove_node(node).is_ok(),
                    _ => cluster.restore_node(node).is_ok(),
                };
            }
            Call::AddNode(host) => {
                cluster.add_node(host.spec(hosts.len())).unwrap();
                hosts.push(host);
            }
            Call::Reorder => *queue = queue.clone().with_order(Request::time_limit),
            Call::Tenants(org) => {
                cluster.set_tenants(org.tenants());
            }
            Call::Copy => *cluster = cluster.clone(),
        }
    }

    fn check_rest(&mut self) {
        self.schedule();
        assert_not_overcommitted(&self.cluster);
        assert_eq!(self.clone().schedule(), [], "a second pass");
        self.check_explanations();
        self.check_afresh();
        let (mut later, wake) = (self.clone(), self.queue.next_wake(&self.cluster));
        assert!(wake.is_none_or(|wake| wake > self.cluster.now()));
        let has_half_life =
            self.cluster.tenants().is_some_and(|tenants| tenants.half_life().is_some());
        if has_half_life && self.queue.policy() == Policy::Fifo {
            return;
        }
        // Once jobs outstay their limits, time alone can free a claim from a booking that waits for them.
        let preempts = self
            .cluster
            .tenants()
            .is_some_and(|tenants| tenants.reclaims() || tenants.preempts_by_priority());
        let ends = self.cluster.jobs().map(|job| {
            job.started().unwrap_or(self.cluster.now()).saturating_add(job.request().time_limit())
        });
        let wake = ends.filter(|_| preempts).chain(wake).min();
        for time in (1..20)
            .map(|ticks| self.cluster.now() + span(ticks))
            .take_while(|&time| wake.is_none_or(|wake| time < wake))
        {
            later.cluster.advance(time).unwrap();
            assert_eq!(later.schedule(), [], "before the wake");
            later.check_explanations();
        }
    }

    /// Where nobody is booked, a queue that has seen none of the past starts nobody either.
    fn check_afresh(&self) {
        if self.queue.policy() == Policy::Greedy {
            let mut fresh = Self { queue: Queue::new(Policy::Greedy), ..self.clone() };
            for request in self.queue.requests() {
                fresh.queue.push(request.clone(), &fresh.cluster).ok();
            }
            assert_eq!(fresh.schedule(), [], "a new queue");
        }
    }

    /// A job that fits waits only for a reason that its policy allows.
    fn check_explanations(&mut self) {
        let Self { cluster, queue, placement, .. } = self;
        for request in queue.requests().filter(|_| queue.policy() != Policy::Fifo) {
            if cluster.try_propose(request, placement).is_some() {
                let wait = queue.explain(request.job(), cluster, placement).unwrap();
                let blocker = wait.held_by().and_then(|job| queue.booking(job));
                let is_booked =
                    queue.policy() == Policy::Conservative && request.class() == Class::Guaranteed;
                assert!(
                    blocker.is_some() || is_booked || matches!(wait, Wait::Limit { .. }),
                    "job {} at {}: {wait:?}",
                    request.job(),
                    cluster.now()
                );
            }
        }
    }

    /// Once every node is back and all running jobs end, a queue with no reservations empties.
    fn drain(mut self) {
        for node in self.cluster.nodes().map(allotter::node::Node::id).collect::<Vec<_>>() {
            self.cluster.restore_node(node).unwrap();
            self.cluster.restore_device(node, 0).ok();
        }
        for &id in &self.reservations {
            self.cluster.cancel_reservation(id);
        }
        self.queue.purge(&self.cluster);
        while !self.queue.is_empty() {
            for job in self.cluster.jobs().map(|job| job.request().job()).collect::<Vec<_>>() {
                self.cluster.release(job).unwrap();
            }
            if self.schedule().is_empty() && !self.queue.is_empty() {
                let wake = self
                    .queue
                    .next_wake(&self.cluster)
                    .expect("an idle cluster has a job to start");
                self.cluster.advance(wake).unwrap();
            }
        }
    }
}

proptest! {
    #![proptest_config(seeded(240))]

    #[test]
    fn nothing_starts_in_a_second_pass_or_before_the_next_wake(
        world in world().prop_map(|world| World { tasks: Vec::new(), ..world }),
        calls in prop::collection::vec(call(), 0..150),
        policy in select(Policy::ALL),
        depth in 1..4_u32,
        org in prop::option::of(org()),
    ) {
        let mut scheduler = Scheduler::new(&world, Queue::new(policy).with_depth(depth));
        // Half of the runs never have tenants.
        let calls = calls.into_iter().filter(|call| org.is_some() || !matches!(call, Call::Tenants(_)));
        for (id, call) in org.clone().map(Call::Tenants).into_iter().chain(calls).enumerate() {
            scheduler.apply(id, call);
        }
        scheduler.drain();
    }
}
