//! Saving and restoring changes no later decision.

use allotter::queue::Booking;
use allotter::queue::Policy;
use allotter::tenants::Tenants;
use allotter::{Class, Cluster, JobId, Placement, Queue, Span, Time};
use proptest::prelude::*;

use crate::fixtures::{cluster, place, request, seeded, size};
use crate::scheduler::{Call, Scheduler, Script, script};
use crate::world::task;

impl Scheduler {
    pub(crate) fn restart(&mut self) {
        let text = serde_json::to_string(&(&self.cluster, self.queue.save(&self.cluster))).unwrap();
        let (cluster, saved): (Cluster, _) = serde_json::from_str(&text).unwrap();
        assert_eq!(cluster, self.cluster);
        self.queue.restore(saved, &cluster).unwrap();
        self.cluster = cluster;
    }

    pub(crate) fn bookings(&self) -> (Vec<(JobId, Option<Booking>)>, Option<Time>) {
        let jobs =
            self.queue.requests().map(|request| (request.job(), self.queue.booking(request.job())));
        (jobs.collect(), self.queue.next_wake(&self.cluster))
    }
}

/// Plays the calls twice, once with a restart before those that are flagged.
pub(super) fn assert_restarts_change_nothing(
    mut steady: Scheduler,
    calls: impl IntoIterator<Item = (Call, bool)>,
) {
    let mut restarted = steady.clone();
    for (id, (call, restarts)) in calls.into_iter().enumerate() {
        if restarts {
            restarted.restart();
        }
        let is_pass = matches!(call, Call::Schedule);
        if is_pass {
            assert_eq!(restarted.decisions(), steady.decisions(), "before call {id}");
        }
        steady.apply(id, call.clone());
        restarted.apply(id, call);
        assert!(
            restarted.cluster == steady.cluster,
            "call {id}: {:?} and {:?}",
            restarted.decisions(),
            steady.decisions()
        );
        if is_pass {
            assert_eq!(restarted.bookings(), steady.bookings(), "call {id}");
        }
    }
}

proptest! {
    #![proptest_config(seeded(150))]

    #[test]
    fn restarts_at_any_points_change_no_decision(script in script(120), restarts in prop::collection::vec(prop::bool::weighted(0.15), 121)) {
        assert_restarts_change_nothing(Scheduler::new(&script), script.calls.into_iter().zip(restarts));
    }
}

proptest! {
    #![proptest_config(seeded(6))]

    #[test]
    fn nor_do_they_while_deep_bookings_are_deferred(mut script in script(120), backlog in prop::collection::vec(task(), 150)) {
        script.world.hosts.truncate(4);
        script.world.reservations.clear();
        let script = Script { policy: Policy::Easy, depth: 99, ..script };
        let backlog = backlog.into_iter().map(|task| (Call::Push(task, Class::Guaranteed, false, false, Box::default()), false));
        let calls = script.calls.iter().cloned().zip([false, false, true, false, false].into_iter().cycle());
        assert_restarts_change_nothing(Scheduler::new(&script), backlog.chain(calls));
    }
}

#[test]
fn nor_do_they_while_a_job_backs_off() {
    let (mut cluster, mut queue) = (cluster([size(4, 0)]), Queue::new(Policy::Greedy));
    cluster.set_tenants(Tenants::default().with_priority_preemption());
    place(&mut cluster, &request(0, 2, 0).with_tenant("ours")).unwrap();
    place(&mut cluster, &request(1, 2, 0).with_tenant("theirs")).unwrap();
    queue.push(request(2, 3, 0).with_tenant("ours").with_priority(-1), &cluster).unwrap();
    let (placement, hosts, reservations) = (Placement::best_fit(), Vec::new(), Vec::new());
    let mut steady = Scheduler { cluster, queue, placement, hosts, reservations };
    let minute = |minutes| Time::ZERO + Span::from_mins(minutes);
    steady.cluster.advance(minute(4)).unwrap();
    assert_eq!(steady.schedule(), []);

    // Beside our job there is now room for one that preempts it.
    steady.cluster.advance(minute(5)).unwrap();
    steady.cluster.release(JobId::new(1)).unwrap();
    let mut restarted = steady.clone();
    restarted.restart();
    for scheduler in [&mut steady, &mut restarted] {
        assert_eq!(scheduler.schedule(), []);
        assert_eq!(scheduler.queue.next_wake(&scheduler.cluster), Some(minute(8)));
        scheduler.cluster.advance(minute(8)).unwrap();
        assert_eq!(scheduler.schedule(), [JobId::new(2)]);
    }
}
