//! Changing jobs, nodes and reservations in place, and the small things that a service trips on.

use allotter::cluster::{Event, Obstacle, ReserveError, TimeLimitError, UpdateNodeError};
use allotter::node::DeviceSpec;
use allotter::placement::Site;
use allotter::queue::{Decision, Policy, Wait};
use allotter::{
    Class, Cluster, JobId, NodeId, NodeSpec, Placement, Queue, Request, Reservation, Span, Time,
};

use crate::fixtures::{cluster, events, hour, hours, place, request, size};

const NODE: NodeId = NodeId::new(0);

fn job(id: u64, cpus: u64, limit: u32) -> Request {
    request(id, cpus, 0).with_time_limit(Span::from_hours(limit))
}

fn placed(queue: &mut Queue, cluster: &mut Cluster) -> Vec<u64> {
    queue.schedule(cluster, &mut Placement::best_fit());
    let number = |decision| {
        if let Decision::Placed { job, .. } = decision { job.number() } else { u64::MAX }
    };
    std::iter::from_fn(|| queue.poll_decision()).map(number).collect()
}

fn booked(queue: &Queue, id: u64) -> Option<Time> {
    queue.booking(JobId::new(id))?.start()
}

/// Job 1 runs until hour 2 on the one node, and jobs 2 and 3 wait for all of it.
fn backlog(policy: Policy) -> (Queue, Cluster) {
    let (mut queue, mut cluster) = (Queue::new(policy), cluster([size(8, 0)]));
    for id in 1..=3 {
        queue.push(job(id, 8, 2), &cluster).unwrap();
    }
    assert_eq!(placed(&mut queue, &mut cluster), [1]);
    (queue, cluster)
}

#[test]
fn a_more_urgent_job_goes_first_unless_that_breaks_a_promise() {
    for (policy, next) in
        [(Policy::Fifo, 3), (Policy::Greedy, 3), (Policy::Easy, 3), (Policy::Conservative, 2)]
    {
        let (mut queue, mut cluster) = backlog(policy);
        queue.set_priority(JobId::new(3), -1, &mut cluster).unwrap();
        cluster.advance(hour(2)).unwrap();
        cluster.release(JobId::new(1)).unwrap();
        assert_eq!(placed(&mut queue, &mut cluster), [next], "{policy}");
    }
}

#[test]
fn a_running_job_that_becomes_less_urgent_is_the_next_victim() {
    let mut cluster = cluster([size(8, 0)]);
    for id in [1, 2] {
        place(&mut cluster, &request(id, 4, 0).with_class(Class::Opportunistic)).unwrap();
    }
    cluster.set_priority(JobId::new(1), 5).unwrap();
    let proposal = cluster.propose(&request(3, 4, 0), &mut Placement::best_fit()).unwrap();
    assert_eq!(proposal.victims(), [JobId::new(1)]);
}

#[test]
fn bookings_follow_a_limit_and_the_queue_keeps_them_from_an_extension() {
    let (mut queue, mut cluster) = backlog(Policy::Conservative);
    let [first, second] = [1, 2].map(JobId::new);
    let refusal = queue.set_time_limit(first, Span::from_hours(3), &mut cluster).unwrap_err();
    assert!(
        matches!(refusal, TimeLimitError::WouldDelay { job, due, .. } if (job, due) == (second, hour(2)))
    );

    let mut starts = |change: &dyn Fn(&mut Queue, &mut Cluster) -> Result<(), TimeLimitError>| {
        change(&mut queue, &mut cluster).unwrap();
        placed(&mut queue, &mut cluster);
        [2, 3].map(|id| booked(&queue, id).unwrap())
    };
    assert_eq!(
        starts(&|_, cluster| cluster.set_time_limit(first, Span::from_hours(3))),
        [3, 5].map(hour)
    );
    assert_eq!(
        starts(&|queue, cluster| queue.set_time_limit(first, Span::HOUR, cluster)),
        [1, 3].map(hour)
    );
    assert_eq!(
        starts(&|queue, cluster| queue.set_time_limit(second, Span::HOUR, cluster)),
        [1, 2].map(hour)
    );
    // It no longer fits before job 3, which keeps its promise.
    assert_eq!(
        starts(&|queue, cluster| queue.set_time_limit(second, Span::DAY, cluster))[1],
        hour(1)
    );
}

#[test]
fn an_extension_stops_at_a_reservation_that_is_not_its_own() {
    let mut cluster = cluster([size(8, 0)]);
    let own = cluster.reserve(Reservation::once(hours(0, 4), size(8, 0))).unwrap();
    cluster.reserve(Reservation::once(hours(5, 6), size(8, 0))).unwrap();
    place(&mut cluster, &job(1, 8, 1).with_reservation(own)).unwrap();
    cluster.set_time_limit(JobId::new(1), Span::from_hours(5)).unwrap();
    let refusal = cluster.set_time_limit(JobId::new(1), Span::from_hours(6)).unwrap_err();
    assert!(
        matches!(refusal, TimeLimitError::Refused { obstacle: Obstacle::Reserved { at, .. }, .. } if at == hour(5))
    );
}

#[test]
fn a_reservation_is_not_lost_to_its_own_running_jobs() {
    let mut cluster = cluster([size(8, 0)]);
    let nightly = |cpus| Reservation::recurring(hours(0, 4), size(cpus, 0), Span::DAY).unwrap();
    let id = cluster.reserve(nightly(6)).unwrap();
    place(&mut cluster, &job(1, 6, 4).with_reservation(id)).unwrap();
    cluster.update_reservation(id, nightly(8)).unwrap();
    assert!(matches!(cluster.update_reservation(id, nightly(4)), Err(ReserveError::Busy { .. })));
    cluster.skip_occurrence(id, hour(24)).unwrap();
    cluster.move_occurrence(id, hour(48), hours(50, 51)).unwrap();
    let held = [1, 25, 49, 50, 72].map(|at| cluster.plan().held_at(id, hour(at)).cpu() / 1000);
    assert_eq!(held, [8, 0, 0, 8, 8]);
}

#[test]
fn a_node_grows_under_its_jobs_and_its_pin() {
    let mut cluster = cluster([size(8, 1000)]);
    let id =
        cluster.reserve_nodes(&Reservation::once(hours(0, 4), size(0, 0)), &[NODE].into()).unwrap();
    place(&mut cluster, &request(1, 6, 1000).with_reservation(id).with_time_limit(Span::HOUR))
        .unwrap();
    let cards = ["t4", "h100"].map(DeviceSpec::new);
    cluster
        .update_node(NODE, NodeSpec::new("n0", size(16, 0)).with_devices(cards).in_rack("r1"))
        .unwrap();
    assert_eq!(cluster.plan().held_at(id, hour(1)), size(16, 2000));
    let next = request(2, 10, 1000).with_models(["h100"]).within("rack").with_reservation(id);
    place(&mut cluster, &next.with_time_limit(Span::HOUR)).unwrap();
    for smaller in [size(15, 2000), size(16, 1000)] {
        let refusal = cluster.update_node(NODE, NodeSpec::new("n0", smaller)).unwrap_err();
        assert!(matches!(refusal, UpdateNodeError::InUse { job, .. } if job == JobId::new(2)));
    }
}

#[test]
fn a_proposal_or_a_booking_does_not_outlive_the_model_that_it_was_made_for() {
    let (mut queue, mut cluster) = (Queue::new(Policy::Conservative), cluster([]));
    let node = |name, model| NodeSpec::new(name, size(8, 1000)).with_model(model);
    cluster.add_node(node("a", "h100")).unwrap();
    let picky = request(2, 1, 1000).with_models(["h100"]);
    let proposal = cluster.propose(&picky, &mut Placement::best_fit()).unwrap();
    place(&mut cluster, &job(1, 8, 1)).unwrap();
    queue.push(picky, &cluster).unwrap();
    placed(&mut queue, &mut cluster);
    cluster.update_node(NODE, node("a", "t4")).unwrap();
    cluster.advance(hour(1)).unwrap();
    cluster.release(JobId::new(1)).unwrap();
    assert!(cluster.commit(proposal).is_err());
    assert_eq!(placed(&mut queue, &mut cluster), [0; 0]);
}

#[test]
fn a_job_that_is_submitted_twice_runs_once() {
    let (mut queue, mut cluster) = backlog(Policy::Easy);
    for id in [1, 2] {
        let refusal = queue.push(job(id, 1, 1), &cluster).unwrap_err();
        assert!(matches!(refusal.obstacle(), Obstacle::DuplicateJob { .. }));
    }
    cluster.release(JobId::new(1)).unwrap();
    queue.push(job(1, 1, 1), &cluster).unwrap();
    assert_eq!(queue.get(JobId::new(1)), Some(&job(1, 1, 1)));
}

#[test]
fn a_cluster_scales_from_zero_and_back() {
    let (mut queue, mut cluster) = (Queue::new(Policy::Fifo), cluster([]));
    for (id, cpus) in [(1, 16), (2, 8), (3, 8)] {
        queue.push_or_park(job(id, cpus, 1), &cluster).unwrap();
    }
    assert!(queue.push_or_park(job(4, 1, 1).with_gang(0), &cluster).is_err());
    let parked = |queue: &Queue| queue.parked().map(|job| job.job().number()).collect::<Vec<_>>();
    assert_eq!((placed(&mut queue, &mut cluster), parked(&queue)), (vec![], vec![1, 2, 3]));

    cluster.add_node(NodeSpec::new("a", size(8, 0))).unwrap();
    assert_eq!((placed(&mut queue, &mut cluster), parked(&queue)), (vec![2], vec![1]));
    let wait = queue.explain(JobId::new(1), &cluster, &mut Placement::best_fit()).unwrap();
    insta::assert_snapshot!(
        wait.display(cluster.schema(), |time| time),
        @"it is parked until nodes join: even the best node is short of cpu: 16 asked, 8 available"
    );

    cluster.release(JobId::new(2)).unwrap();
    cluster.remove_node(NODE).unwrap();
    queue.purge(&cluster);
    assert_eq!((placed(&mut queue, &mut cluster), parked(&queue)), (vec![], vec![1, 3]));
}

#[test]
fn adopt_treats_a_failed_card_as_it_does_a_lost_node() {
    let mut cluster = cluster([size(8, 2000)]);
    cluster.fail_device(NODE, 0).unwrap();
    cluster.lose_node(NODE).unwrap();
    for (id, card) in [(1, 1), (2, 0)] {
        cluster.adopt(request(id, 1, 1000), [Site::new(NODE, [])], Time::ZERO).unwrap();
        assert_eq!(cluster.job(JobId::new(id)).unwrap().sites()[0].devices(), [card]);
    }
    assert_eq!(events(&mut cluster), [] as [Event; 0]);
}

#[test]
fn a_job_that_only_awaits_the_next_pass_is_told_so() {
    for &policy in Policy::ALL {
        let (mut queue, cluster) = (Queue::new(policy), cluster([size(8, 0)]));
        queue.push(job(9, 1, 1), &cluster).unwrap();
        assert_eq!(
            queue.explain(JobId::new(9), &cluster, &mut Placement::best_fit()),
            Some(Wait::Ready)
        );
    }
}
