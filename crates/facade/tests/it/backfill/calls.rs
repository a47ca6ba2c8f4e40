//! Any sequence of calls leaves a queue at rest until its next wake.

use allotter::queue::{Conditions, Policy, Wait};
use allotter::request::Ending;
use allotter::{Class, Cluster, NodeSet, Placement, Queue, Request};
use proptest::prelude::*;

use crate::fixtures::{assert_not_overcommitted, seeded};
use crate::scheduler::{Call, Scheduler, Script, large_script, script};
use crate::world::span;

impl Scheduler {
    pub(crate) fn check_rest(&mut self) {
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
            // Which of the jobs that a counter has held back go first does depend on the past.
            let is_free = |request: &&Request| {
                self.queue.conditions(request.job()).is_none() && request.charges().next().is_none()
            };
            for request in self.queue.requests().filter(is_free) {
                fresh.queue.push(request.clone(), &fresh.cluster).ok();
            }
            // In its order other jobs may be the first of their lanes, and so have reservations moved.
            let started = fresh.schedule();
            assert!(
                started.is_empty()
                    || reserved_nodes(&fresh.cluster) != reserved_nodes(&self.cluster),
                "a new queue starts {started:?}"
            );
        }
    }

    /// A job that fits waits only for a reason that its policy allows.
    fn check_explanations(&mut self) {
        let Self { cluster, queue, placement, .. } = self;
        for request in queue.requests() {
            if cluster.try_propose(request, placement).is_some() {
                let wait = queue.explain(request.job(), cluster, placement).unwrap();
                assert!(
                    wait != Wait::Ready && wait.held_by() != Some(request.job()),
                    "job {}: {wait:?}",
                    request.job()
                );
                let blocker = wait.held_by().and_then(|job| queue.booking(job));
                let is_booked =
                    queue.policy() == Policy::Conservative && request.class() == Class::Guaranteed;
                assert!(
                    queue.policy() == Policy::Fifo
                        || blocker.is_some()
                        || is_booked
                        || matches!(
                            wait,
                            Wait::Limit { .. } | Wait::Conditions { .. } | Wait::Counter { .. }
                        )
                        || needs_a_move(cluster, request, placement),
                    "job {} at {}: {wait:?}",
                    request.job(),
                    cluster.now()
                );
            }
        }
    }

    /// Once every node is back and all running jobs end, a queue with no reservations empties.
    pub(crate) fn drain(mut self) {
        for node in self.cluster.nodes().map(allotter::node::Node::id).collect::<Vec<_>>() {
            self.cluster.restore_node(node).unwrap();
            self.cluster.restore_device(node, 0).ok();
        }
        for &id in &self.reservations {
            self.cluster.cancel_reservation(id);
        }
        self.queue.purge(&self.cluster);

        for job in self.queue.requests().map(Request::job).collect::<Vec<_>>() {
            self.queue.release_hold(job, &self.cluster).ok();
        }
        while !self.queue.is_empty() {
            // Those that were preempted and released do not come back.
            let conditions =
                self.queue.requests().filter_map(|job| self.queue.conditions(job.job()));
            let awaited = conditions.flat_map(Conditions::awaited);
            for job in self
                .cluster
                .jobs()
                .map(|job| job.request().job())
                .chain(awaited)
                .collect::<Vec<_>>()
            {
                self.queue.finish(job, Ending::Succeeded, &mut self.cluster).ok();
            }
            let is_stuck = self.schedule().is_empty();
            let parked: Vec<_> = self.queue.parked().map(Request::job).collect();
            for &job in &parked {
                self.queue.remove(job);
            }
            if is_stuck && parked.is_empty() && !self.queue.is_empty() {
                let wake = self.queue.next_wake(&self.cluster).unwrap_or_else(|| {
                    let Self { cluster, queue, placement, .. } = &mut self;
                    let waits = queue
                        .requests()
                        .map(|job| (job.job(), queue.explain(job.job(), cluster, placement)));
                    panic!("an idle cluster starts none of {:?}", waits.collect::<Vec<_>>())
                });
                self.cluster.advance(wake).unwrap();
            }
        }
    }
}

fn reserved_nodes(cluster: &Cluster) -> Vec<NodeSet> {
    cluster.plan().iter().map(|(id, _)| cluster.reserved_nodes(id)).collect()
}

/// Whether the job could start only if a pooled reservation changed nodes, which a queue has it do for the first job of a lane.
fn needs_a_move(cluster: &Cluster, request: &Request, placement: &mut Placement) -> bool {
    let mut after = cluster.clone();
    after.commit(cluster.try_propose(request, placement).unwrap()).unwrap();
    reserved_nodes(cluster) != reserved_nodes(&after)
}

fn play(script: Script) {
    let mut scheduler = Scheduler::new(&script);
    for (id, call) in script.calls.into_iter().enumerate() {
        match call {
            Call::Schedule => scheduler.check_rest(),
            call => scheduler.apply(id, call),
        }
    }
    scheduler.drain();
}

proptest! {
    #![proptest_config(seeded(240))]

    #[test]
    fn nothing_starts_in_a_second_pass_or_before_the_next_wake(script in script(150)) {
        play(script);
    }
}

proptest! {
    #![proptest_config(seeded(8))]

    #[test]
    fn nor_does_anything_on_200_nodes(script in large_script(150)) {
        play(script);
    }
}
