//! A cluster and a queue, and random calls of every kind on them.

use std::collections::BTreeSet;

use allotter::cluster::Event;
use allotter::placement::Site;
use allotter::queue::{Decision, Policy};
use allotter::request::Ending;
use allotter::{
    Class, Cluster, Interval, JobId, NodeId, Placement, Queue, Request, ReservationId, Span, Time,
};
use proptest::prelude::*;
use proptest::sample::{Index, select};

use crate::extras::{COUNTERS, Extras, extras};
use crate::tenants::org::{Org, org};
use crate::world::{Host, Reserved, Task, World, host, large_world, reserved, span, task, world};

#[derive(Debug, Clone)]
pub(crate) enum Call {
    /// With its class, whether it has no limit, and whether it may be parked. Some of those with no limit are permanent.
    Push(Task, Class, bool, bool, Box<Extras>),
    /// Gives a waiting job other needs, or other conditions.
    Edit(Index, Box<Extras>, Option<Task>),
    /// Holds or releases a waiting job.
    Hold(Index, bool),
    /// Makes or resizes a counter, or with no capacity removes it.
    Counter(usize, Option<u64>),
    /// These start a job behind the queue's back.
    Commit(Task),
    Adopt(Task, Index),
    Enqueue(Task, Index),
    Remove(Index),
    /// With whether the jobs that have been told to stop leave too.
    Release(Index, bool),
    SetPriority(Index, i32),
    /// With whether it overrules the bookings.
    SetLimit(Index, Span, bool),
    /// It may pass limits and wakes.
    Advance(usize),
    Schedule,
    Purge,
    Reserve(Reserved),
    Update(Index, Reserved),
    /// Moves the next occurrence by so many ticks, or with none skips it.
    Move(Index, usize),
    Cancel(Index),
    Node(u8, Index),
    /// It may have the name of one that has left.
    AddNode(Host, Option<Index>),
    UpdateNode(Index, Host),
    /// With whether the new order changes with time.
    Reorder(u8),
    /// Victims take so many ticks to leave.
    Grace(usize),
    Copy,
    Tenants(Org),
}

#[derive(Debug, Clone)]
pub(crate) struct Script {
    pub(crate) world: World,
    pub(crate) policy: Policy,
    pub(crate) depth: u32,
    pub(crate) calls: Vec<Call>,
}

fn call() -> impl Strategy<Value = Call> {
    let class =
        select(&[Class::Guaranteed, Class::Guaranteed, Class::Guaranteed, Class::Opportunistic]);
    let (index, sometimes) = (any::<Index>, prop::bool::weighted);
    let limit = prop_oneof![6 => (0..14_usize).prop_map(span), 1 => Just(Span::MAX)];
    prop_oneof![
        32 => (task(), class, sometimes(0.15), sometimes(0.2), extras()).prop_map(|(task, class, is_endless, parks, extras)| Call::Push(task, class, is_endless, parks, Box::new(extras))),
        2 => (index(), extras(), prop::option::of(task())).prop_map(|(job, extras, task)| Call::Edit(job, Box::new(extras), task)),
        2 => (index(), sometimes(0.3)).prop_map(|(job, holds)| Call::Hold(job, holds)),
        1 => (0..COUNTERS.len(), prop::option::weighted(0.9, 0..5_u64)).prop_map(|(which, capacity)| Call::Counter(which, capacity)),
        1 => task().prop_map(Call::Commit),
        1 => (task(), index()).prop_map(|(task, node)| Call::Adopt(task, node)),
        1 => (task(), index()).prop_map(|(task, node)| Call::Enqueue(task, node)),
        2 => index().prop_map(Call::Remove),
        12 => (index(), sometimes(0.7)).prop_map(|(job, all)| Call::Release(job, all)),
        3 => (index(), -2..2).prop_map(|(job, priority)| Call::SetPriority(job, priority)),
        3 => (index(), limit, sometimes(0.2)).prop_map(|(job, limit, overrules)| Call::SetLimit(job, limit, overrules)),
        10 => (1..5_usize).prop_map(Call::Advance),
        1 => (40..60_usize).prop_map(Call::Advance),
        25 => Just(Call::Schedule),
        1 => Just(Call::Purge),
        1 => reserved().prop_map(Call::Reserve),
        1 => (index(), reserved()).prop_map(|(which, reserved)| Call::Update(which, reserved)),
        1 => (index(), 0..4_usize).prop_map(|(which, ticks)| Call::Move(which, ticks)),
        1 => index().prop_map(Call::Cancel),
        5 => (0..9_u8, index()).prop_map(|(what, node)| Call::Node(what, node)),
        1 => (host(), prop::option::of(index())).prop_map(|(host, name)| Call::AddNode(host, name)),
        1 => (index(), host()).prop_map(|(node, host)| Call::UpdateNode(node, host)),
        1 => (0..3_u8).prop_map(Call::Reorder),
        1 => (0..3_usize).prop_map(Call::Grace),
        1 => Just(Call::Copy),
        1 => org().prop_map(Call::Tenants),
    ]
}

/// Half of them never have tenants, and in a third no job has [`Extras`].
pub(crate) fn script(most_calls: usize) -> impl Strategy<Value = Script> {
    let calls = prop::collection::vec(call(), 0..most_calls);
    (world(), select(Policy::ALL), 1..4_u32, prop::option::of(org()), calls, 0..3).prop_map(
        |(world, policy, depth, org, mut calls, has_extras)| {
            if has_extras == 0 {
                calls.retain_mut(|call| match call {
                    Call::Push(.., extras) => {
                        **extras = Extras::default();
                        true
                    }
                    other => !matches!(other, Call::Edit(..) | Call::Hold(..)),
                });
            }
            let has_tenants = org.is_some();
            let calls =
                calls.into_iter().filter(|call| has_tenants || !matches!(call, Call::Tenants(_)));
            let calls = org.map(Call::Tenants).into_iter().chain(calls).collect();
            Script { world: World { tasks: Vec::new(), ..world }, policy, depth, calls }
        },
    )
}

/// The same calls on 200 nodes.
pub(crate) fn large_script(most_calls: usize) -> impl Strategy<Value = Script> {
    (script(most_calls), large_world()).prop_map(|(mut script, world)| {
        for call in &mut script.calls {
            if let Call::Push(task, ..) = call {
                task.widen();
            }
        }
        Script { world: World { tasks: Vec::new(), ..world }, ..script }
    })
}

#[derive(Clone)]
pub(crate) struct Scheduler {
    pub(crate) cluster: Cluster,
    pub(crate) queue: Queue,
    pub(crate) placement: Placement,
    pub(crate) hosts: Vec<Host>,
    pub(crate) reservations: Vec<ReservationId>,
}

pub(crate) fn pick<T>(index: Index, items: impl Iterator<Item = T>) -> Option<T> {
    let mut items: Vec<_> = items.collect();
    (!items.is_empty()).then(|| items.swap_remove(index.index(items.len())))
}

/// Wide jobs age faster, and so overtake the narrow ones that came before them.
pub(crate) fn by_age_and_size(request: &Request, submitted: Time, now: Time) -> i64 {
    submitted
        .as_millis()
        .saturating_sub(now.as_millis())
        .saturating_mul(request.total().cpu().cast_signed())
}

/// Lowest id first.
fn waiting(queue: &Queue) -> impl Iterator<Item = JobId> {
    queue.requests().map(Request::job).collect::<BTreeSet<_>>().into_iter()
}

impl Scheduler {
    pub(crate) fn new(Script { world, policy, depth, .. }: &Script) -> Self {
        let ((mut cluster, reservations), queue) =
            (world.cluster(), Queue::new(*policy).with_depth(*depth));
        for (name, capacity) in COUNTERS.into_iter().zip([3, 2]) {
            cluster.set_counter(name, capacity);
        }
        Self {
            placement: world.placement(&cluster),
            cluster,
            queue,
            hosts: world.hosts.clone(),
            reservations,
        }
    }

    /// Returns the jobs that it placed.
    pub(crate) fn schedule(&mut self) -> Vec<JobId> {
        self.decisions();
        self.queue.schedule(&mut self.cluster, &mut self.placement);
        self.queue.check_invariants(&self.cluster);
        let placed =
            |decision| if let Decision::Placed { job, .. } = decision { Some(job) } else { None };
        let placed: Vec<_> = self.decisions().into_iter().filter_map(placed).collect();
        let stopped = placed
            .iter()
            .find(|&&job| self.cluster.job(job).is_some_and(|job| job.stopping().is_some()));
        assert_eq!(stopped, None, "one pass has placed and preempted a job");
        placed
    }

    pub(crate) fn decisions(&mut self) -> Vec<Decision> {
        std::iter::from_fn(|| self.queue.poll_decision()).collect()
    }

    /// A call that fails must leave the cluster as it was.
    pub(crate) fn apply(&mut self, id: usize, call: Call) {
        let before = self.cluster.clone();
        if self.apply_to_jobs(id, call).is_none() {
            assert_eq!(self.cluster, before);
        }
        self.queue.check_invariants(&self.cluster);
    }

    fn apply_to_jobs(&mut self, id: usize, call: Call) -> Option<()> {
        let Self { cluster, queue, placement, hosts, reservations } = self;
        let node = |index: Index| NodeId::new(index.index(hosts.len()).try_into().unwrap());
        let known: Vec<_> =
            waiting(queue).chain(cluster.jobs().map(|job| job.request().job())).collect();
        let any_job = |index| pick(index, known.iter().copied());
        match call {
            Call::Push(task, class, is_endless, parks, extras) => {
                let request = extras.add_to(
                    task.request(id, hosts, reservations).with_class(class),
                    hosts,
                    cluster,
                );
                let request = match (is_endless, id % 4) {
                    (true, 0) => request.permanent(),
                    (true, _) => request.with_time_limit(Span::MAX),
                    (false, _) => request,
                };
                let conditions = extras.conditions(&known, cluster);
                queue
                    .push_with(
                        request,
                        if parks { conditions.or_park() } else { conditions },
                        cluster,
                    )
                    .ok()
            }
            Call::Edit(index, extras, Some(task)) => {
                let request = task.request(id, hosts, reservations).with_job(any_job(index)?);
                queue.update(extras.add_to(request, hosts, cluster), cluster).ok()
            }
            Call::Edit(index, extras, None) => queue
                .set_conditions(any_job(index)?, extras.conditions(&known, cluster), cluster)
                .ok(),
            Call::Commit(task) => {
                let proposal =
                    cluster.try_propose(&task.request(id, hosts, reservations), placement)?;
                cluster.commit(proposal).map(|_| Some(())).unwrap()
            }
            Call::Adopt(task, index) => {
                let started = cluster.now().saturating_sub(span(task.submit));
                cluster
                    .adopt(
                        task.request(id, hosts, reservations),
                        [Site::new(node(index), [])],
                        started,
                    )
                    .ok()
            }
            Call::Enqueue(task, index) => {
                cluster.enqueue(task.request(id, hosts, &[]), node(index)).ok()
            }
            Call::Remove(index) => {
                let job = pick(index, waiting(queue))?;
                assert_eq!(queue.remove(job).unwrap().job(), job);
                Some(())
            }
            Call::Release(index, all) => {
                let job = pick(index, cluster.jobs().map(|job| job.request().job()))?;
                queue
                    .finish(
                        job,
                        if id.is_multiple_of(5) { Ending::Failed } else { Ending::Succeeded },
                        cluster,
                    )
                    .unwrap();
                while let Some(event) = all.then(|| cluster.poll_event()).flatten() {
                    if let Event::Stop { job, .. } = event {
                        cluster.release(job).ok();
                    }
                }
                Some(())
            }
            Call::SetPriority(index, priority) => {
                queue.set_priority(any_job(index)?, priority, cluster).ok()
            }
            Call::SetLimit(index, limit, false) => {
                queue.set_time_limit(any_job(index)?, limit, cluster).ok()
            }
            Call::SetLimit(index, limit, true) => {
                cluster.set_time_limit(any_job(index)?, limit).ok()
            }
            call => self.apply_to_rest(call),
        }
    }

    fn apply_to_rest(&mut self, call: Call) -> Option<()> {
        let Self { cluster, queue, placement, hosts, reservations } = self;
        let node = |index: Index| NodeId::new(index.index(hosts.len()).try_into().unwrap());
        let reservation = |index| pick(index, reservations.iter().copied());
        match call {
            Call::Advance(ticks) => cluster.advance(cluster.now() + span(ticks)).unwrap(),
            Call::Schedule => queue.schedule(cluster, placement),
            Call::Purge => queue.purge(cluster),
            Call::Hold(index, true) => queue.hold(pick(index, waiting(queue))?, cluster).unwrap(),
            Call::Hold(index, false) => {
                let held = waiting(queue).filter(|&job| {
                    queue.conditions(job).is_some_and(allotter::queue::Conditions::is_held)
                });
                queue.release_hold(pick(index, held)?, cluster).unwrap();
            }
            Call::Counter(which, Some(capacity)) => {
                _ = cluster.set_counter(COUNTERS[which], capacity);
            }
            Call::Counter(which, None) => cluster.remove_counter(COUNTERS[which]).ok()?,
            Call::Reserve(reserved) => reservations.push(reserved.make(cluster)?),
            Call::Update(index, reserved) => {
                cluster.update_reservation(reservation(index)?, reserved.reservation()).ok()?;
            }
            Call::Move(index, ticks) => {
                let (id, future) =
                    (reservation(index)?, Interval::new(cluster.now(), Time::MAX).unwrap());
                let (next, _) = cluster.reservation(id)?.occurrences(future).next()?;
                let to = Interval::starting(next.start() + span(ticks), next.duration()).unwrap();
                match ticks {
                    0 => cluster.skip_occurrence(id, next.start()).ok()?,
                    _ => cluster.move_occurrence(id, next.start(), to).ok()?,
                }
            }
            Call::Cancel(index) => drop(cluster.cancel_reservation(reservation(index)?)?),
            Call::Node(0, index) => cluster.drain_node(node(index)).ok()?,
            Call::Node(1, index) => cluster.lose_node(node(index)).ok()?,
            Call::Node(2, index) => cluster.fail_device(node(index), 0).ok()?,
            Call::Node(3, index) => cluster.restore_device(node(index), 0).ok()?,
            Call::Node(4, index) => drop(cluster.remove_node(node(index)).ok()?),
            Call::Node(5 | 6, index) => cluster.retire_node(node(index)).ok()?,
            Call::Node(_, index) => cluster.restore_node(node(index)).ok()?,
            Call::AddNode(host, name) => {
                cluster
                    .add_node(host.spec(name.map_or(hosts.len(), |name| name.index(hosts.len()))))
                    .ok()?;
                hosts.push(host);
            }
            Call::UpdateNode(index, host) => {
                cluster.update_node(node(index), host.spec(node(index).index())).ok()?;
            }
            Call::Reorder(0) => *queue = queue.clone().with_order(Request::time_limit),
            Call::Reorder(1) => *queue = queue.clone().with_short_first(),
            Call::Reorder(_) => {
                *queue = queue.clone().with_changing_order(span(3), by_age_and_size);
            }
            Call::Grace(ticks) => cluster.set_grace(span(ticks)),
            Call::Tenants(org) => cluster.set_tenants(org.tenants()),
            _ => *cluster = cluster.clone(),
        }
        Some(())
    }
}
