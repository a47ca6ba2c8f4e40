//! Order, refusals and explanations. `sim` holds the policies to a slow model.

use std::cmp::Reverse;

use allotter::cluster::Obstacle;
use allotter::queue::{Decision, Estimate, Policy};
use allotter::request::Part;
use allotter::tenants::{Tenant, Tenants};
use allotter::{
    Cluster, JobId, Kind, NodeId, NodeSet, Placement, Queue, Request, Reservation, Resource, Span,
    Time,
};

use crate::fixtures::{cluster, hour, hours, request, size};

fn started(
    queue: &mut Queue,
    cluster: &mut Cluster,
    requests: impl IntoIterator<Item = Request>,
) -> Vec<u64> {
    for request in requests {
        queue.push(request, cluster).unwrap();
    }
    let placed = |decision| {
        if let Decision::Placed { job, .. } = decision { Some(job.number()) } else { None }
    };
    queue.schedule(cluster, &mut Placement::first_fit());
    std::iter::from_fn(|| queue.poll_decision()).filter_map(placed).collect()
}

#[test]
fn each_policy_says_what_a_job_waits_for() {
    let lines = Policy::ALL.iter().map(|&policy| {
        let (mut cluster, mut queue) = (cluster([size(4, 0)]), Queue::new(policy));
        let jobs = [(1, 3, 2), (2, 4, 1), (3, 1, 3)]
            .map(|(id, cpus, limit)| request(id, cpus, 0).with_time_limit(Span::from_hours(limit)));
        let started = started(&mut queue, &mut cluster, jobs);
        let wait = queue.explain(JobId::new(3), &cluster, &mut Placement::first_fit());
        let wait =
            wait.map(|wait| wait.display(cluster.schema(), |time| time - hour(0)).to_string());
        format!("{policy}: {started:?}, {}", wait.as_deref().unwrap_or("it runs"))
    });
    insta::assert_snapshot!(lines.collect::<Vec<_>>().join("\n"));
}

#[test]
fn priority_or_the_callers_order_goes_before_arrival() {
    let jobs = || [request(1, 3, 0).with_priority(5), request(2, 2, 0), request(3, 1, 0)];
    assert_eq!(
        started(&mut Queue::new(Policy::Fifo), &mut cluster([size(6, 0)]), jobs()),
        [2, 3, 1]
    );
    let mut smallest_first = Queue::new(Policy::Fifo).with_order(|request| request.size().cpu());
    assert_eq!(started(&mut smallest_first, &mut cluster([size(6, 0)]), jobs()), [3, 2, 1]);
}

#[test]
fn a_new_order_sorts_the_jobs_that_already_wait() {
    let (cluster, mut queue) = (cluster([size(6, 0)]), Queue::new(Policy::Fifo));
    for (id, cpus) in [(1, 1), (2, 3), (3, 1), (4, 2)] {
        queue.push(request(id, cpus, 0), &cluster).unwrap();
    }
    let mut queue = queue.with_order(|request| Reverse(request.size().cpu()));
    queue.push(request(5, 2, 0), &cluster).unwrap();
    assert!(queue.requests().map(|request| request.job().number()).eq([2, 4, 5, 1, 3]));
}

#[test]
fn removing_a_job_frees_its_booking() {
    let (mut cluster, mut queue) = (cluster([size(4, 0)]), Queue::new(Policy::Conservative));
    let jobs = [(1, 3, 1), (2, 4, 1), (3, 1, 2)]
        .map(|(id, cpus, limit)| request(id, cpus, 0).with_time_limit(Span::from_hours(limit)));
    assert_eq!(started(&mut queue, &mut cluster, jobs), [1]);
    assert_eq!(queue.next_wake(&cluster), Some(hour(1)));
    assert!(queue.remove(JobId::new(2)).is_some());
    assert_eq!(started(&mut queue, &mut cluster, []), [3]);
}

#[test]
fn a_job_that_a_new_reservation_shuts_out_is_purged() {
    let (mut cluster, mut queue) = (cluster([size(4, 0)]), Queue::new(Policy::Fifo));
    queue.push(request(1, 4, 0), &cluster).unwrap();
    cluster.reserve(Reservation::recurring(hours(1, 2), size(1, 0), Span::DAY).unwrap()).unwrap();
    queue.purge(&cluster);
    assert!(
        matches!(queue.poll_decision(), Some(Decision::Refused { refusal, .. }) if refusal.is_never())
    );
    assert!(queue.is_empty());
}

#[test]
fn a_job_behind_an_endless_booking_gets_a_time_when_that_moves_away() {
    let (mut cluster, mut queue) =
        (cluster([size(4, 0), size(4, 0)]), Queue::new(Policy::Conservative));
    let job = |id, hours| request(id, 4, 0).with_time_limit(Span::from_hours(hours));
    assert_eq!(started(&mut queue, &mut cluster, [job(1, 1), job(2, 5), request(3, 4, 0)]), [1, 2]);
    let urgent = job(4, 1).with_priority(-1).with_eligible([NodeId::new(0)].into());
    assert_eq!(started(&mut queue, &mut cluster, [urgent]), [0; 0]);
    assert_eq!(queue.booking(JobId::new(4)).unwrap().start(), None);

    cluster.release(JobId::new(2)).unwrap();
    assert_eq!(started(&mut queue, &mut cluster, []), [3]);
    assert_eq!(queue.booking(JobId::new(4)).unwrap().start(), Some(hour(1)));
}

#[test]
fn a_job_past_its_limit_does_not_cost_the_head_its_nodes() {
    for policy in [Policy::Easy, Policy::Conservative] {
        let (mut cluster, mut queue) = (cluster([size(4, 0), size(4, 0)]), Queue::new(policy));
        let job = |id, hours| request(id, 4, 0).with_time_limit(Span::from_hours(hours));
        assert_eq!(
            started(&mut queue, &mut cluster, [job(1, 1), job(2, 1).with_gang(2), job(3, 9)]),
            [1]
        );
        cluster.advance(hour(4)).unwrap();
        assert_eq!(started(&mut queue, &mut cluster, [job(4, 1)]), [0; 0], "{policy}");
        cluster.release(JobId::new(1)).unwrap();
        assert_eq!(started(&mut queue, &mut cluster, []), [2], "{policy}");
    }
}

#[test]
fn while_a_booking_waits_for_a_job_past_its_limit_the_next_limit_is_a_wake() {
    let (mut cluster, mut queue) = (cluster([size(2, 0), size(4, 0)]), Queue::new(Policy::Easy));
    let job = |id, cpus, hours| request(id, cpus, 0).with_time_limit(Span::from_hours(hours));
    let jobs = [job(1, 2, 1), job(2, 1, 5), job(3, 2, 9).with_gang_apart(2), job(4, 2, 9)];
    assert_eq!(started(&mut queue, &mut cluster, jobs), [1, 2]);
    cluster.advance(hour(2)).unwrap();
    assert_eq!(started(&mut queue, &mut cluster, []), [0; 0]);

    // Once job 2 counts as gone, job 4 fits beside the booking of job 3.
    assert_eq!(queue.next_wake(&cluster), Some(hour(5)));
    cluster.advance(hour(5)).unwrap();
    assert_eq!(started(&mut queue, &mut cluster, []), [4]);
}

#[test]
fn the_end_of_its_reservation_wakes_a_parked_job() {
    let (mut cluster, mut queue) = (cluster([size(4, 0), size(4, 0)]), Queue::new(Policy::Easy));
    let reservation = cluster.reserve(Reservation::once(hours(0, 3), size(8, 0))).unwrap();
    let job = request(1, 6, 0).with_reservation(reservation).with_time_limit(Span::HOUR);
    queue.push_or_park(job, &cluster).unwrap();
    assert_eq!(started(&mut queue, &mut cluster, []), [0; 0]);

    assert_eq!((queue.parked().count(), queue.next_wake(&cluster)), (1, Some(hour(3))));
    cluster.advance(hour(3)).unwrap();
    queue.schedule(&mut cluster, &mut Placement::first_fit());
    assert!(matches!(queue.poll_decision(), Some(Decision::Refused { .. })));
}

#[test]
fn a_new_key_takes_the_booking_unless_that_came_with_a_turn() {
    for (has_tenants, first) in [(false, 3), (true, 2)] {
        let mut cluster = cluster([size(4, 0)]);
        if has_tenants {
            cluster.set_tenants(Tenants::default());
        }
        // Job 3 is behind job 2 in the first hour, and ahead of it from then on.
        let key =
            |request: &Request, _, now| -i64::from(request.job().number() == 3 && now >= hour(1));
        let mut queue = Queue::new(Policy::Easy).with_changing_order(Span::HOUR, key);
        let jobs = [1, 2, 3].map(|id| request(id, 4, 0).with_time_limit(Span::from_hours(2)));
        assert_eq!(started(&mut queue, &mut cluster, jobs), [1]);
        assert!(queue.booking(JobId::new(2)).is_some());
        assert_eq!(queue.next_wake(&cluster), Some(hour(1)));

        cluster.advance(hour(1)).unwrap();
        assert_eq!(started(&mut queue, &mut cluster, []), [0; 0]);
        assert_eq!(queue.booking(JobId::new(first)).unwrap().start(), Some(hour(2)));
    }
}

#[test]
fn no_booking_counts_on_the_room_of_a_permanent_job() {
    for policy in [Policy::Easy, Policy::Conservative] {
        let (mut cluster, mut queue) = (cluster([size(4, 0)]), Queue::new(policy));
        let jobs = [request(1, 1, 0).permanent(), request(2, 4, 0), request(3, 2, 0)];
        assert_eq!(started(&mut queue, &mut cluster, jobs), [1, 3], "{policy}");
        assert_eq!((queue.booking(JobId::new(2)), queue.next_wake(&cluster)), (None, None));

        // With the service gone, the wide job waits only for job 3, and keeps others out meanwhile.
        cluster.release(JobId::new(1)).unwrap();
        assert_eq!(started(&mut queue, &mut cluster, [request(4, 1, 0)]), [0; 0], "{policy}");
        assert!(queue.booking(JobId::new(2)).is_some());
    }
}

#[test]
fn a_booking_behind_jobs_with_no_limit_lapses_and_then_lasts_twice_as_long() {
    // The wide job is held back by the node, or by its tenant's limit on a larger node.
    for (policy, cpus) in [Policy::Easy, Policy::Conservative]
        .into_iter()
        .flat_map(|policy| [(policy, 4), (policy, 40)])
    {
        let (mut cluster, mut queue) = (cluster([size(cpus, 0)]), Queue::new(policy));
        if cpus > 4 {
            cluster.set_tenants(
                Tenants::new([Tenant::new("default").with_limit(Kind::CPU, 4000)]).unwrap(),
            );
        }
        let small = |id| request(id, 1, 0);
        assert_eq!(
            started(&mut queue, &mut cluster, [small(1), small(2), request(3, 4, 0), small(4)]),
            [1, 2]
        );
        assert_eq!(queue.next_wake(&cluster), Some(hour(24)), "{policy}, {cpus}");
        cluster.advance(hour(24)).unwrap();
        assert_eq!(started(&mut queue, &mut cluster, []), [4], "{policy}, {cpus}");
        assert_eq!(queue.next_wake(&cluster), None);

        cluster.advance(hour(30)).unwrap();
        cluster.release(JobId::new(1)).unwrap();
        assert_eq!(started(&mut queue, &mut cluster, [small(5)]), [0; 0], "{policy}, {cpus}");
        assert_eq!(queue.next_wake(&cluster), Some(hour(30 + 48)));
        cluster.advance(hour(70)).unwrap();
        cluster.release(JobId::new(2)).unwrap();
        assert_eq!(started(&mut queue, &mut cluster, []), [0; 0]);
        assert_eq!(queue.next_wake(&cluster), Some(hour(70 + 48)));
        cluster.release(JobId::new(4)).unwrap();
        assert_eq!(started(&mut queue, &mut cluster, []), [3]);
    }
}

#[test]
fn a_changing_order_is_asked_only_of_sound_requests_and_does_not_hide_a_start() {
    let key = |request: &Request, _, _| (1000 / request.time_limit().as_millis()).cast_signed();
    let (mut cluster, mut queue) = (
        cluster([size(4, 0)]),
        Queue::new(Policy::Greedy).with_changing_order(Span::from_mins(1), key),
    );
    cluster.reserve(Reservation::once(hours(0, 72), size(4, 0))).unwrap();
    assert!(queue.push_or_park(request(1, 1, 0).with_time_limit(Span::ZERO), &cluster).is_err());
    assert_eq!(started(&mut queue, &mut cluster, [2, 3].map(|id| request(id, 1, 0))), [0; 0]);
    assert!(queue.set_time_limit(JobId::new(2), Span::ZERO, &mut cluster).is_err());

    let estimate = queue.estimate(JobId::new(2), &cluster, &Placement::first_fit());
    assert!(
        matches!(estimate, Some(Estimate::Start { time, .. }) if time == hour(72)),
        "{estimate:?}"
    );
}

#[test]
fn a_search_for_sites_that_gives_up_does_not_say_never() {
    // Each node holds two of these parts, and no two nodes or parts are alike.
    let cluster = cluster((0..12).map(|node| Resource::new(0, 1000 + node)));
    let parts = (341..365).map(|cpu| Part::new(Resource::new(0, cpu)));
    let job = parts.fold(Request::new(JobId::new(1), Resource::new(0, 340)), Request::with_part);
    let refusal = Queue::new(Policy::Easy).push(job, &cluster).unwrap_err();
    assert!(
        !refusal.is_never() && matches!(refusal.obstacle(), Obstacle::SearchGaveUp { .. }),
        "{refusal}"
    );
}

#[test]
fn the_ends_of_time_and_the_largest_node_can_be_booked_on() {
    let times = [Time::ZERO, Time::from_millis(i64::MAX / 2), Time::MAX - Span::HOUR];
    for (now, &policy) in
        times.into_iter().flat_map(|now| Policy::ALL.iter().map(move |policy| (now, policy)))
    {
        let whole = Resource::new(1 << 62, 1000);
        let (mut cluster, mut queue) = (cluster([whole.clone()]), Queue::new(policy).with_depth(3));
        cluster.advance(now).unwrap();
        let limits = [Span::MAX, Span::from_millis(u64::MAX / 3), Span::HOUR, Span::MAX];
        let mut jobs = (1..)
            .zip(limits)
            .map(|(id, limit)| Request::new(JobId::new(id), whole.clone()).with_time_limit(limit));
        for id in 1..=4 {
            assert_eq!(started(&mut queue, &mut cluster, jobs.by_ref()), [id], "{policy} at {now}");
            cluster.release(JobId::new(id)).unwrap();
        }
    }
}

#[test]
fn a_deep_booking_is_heeded_while_it_is_put_off_and_is_made_again_in_time() {
    let (mut cluster, mut queue) =
        (cluster([size(4, 0), size(4, 0)]), Queue::new(Policy::Easy).with_depth(200));
    let job = |id, hours| request(id, 4, 0).with_time_limit(Span::from_hours(hours));
    let on = |node| NodeSet::from([NodeId::new(node)]);
    let narrow = (1..=100).map(|id| job(id, 1).with_eligible(on(0)));
    assert_eq!(started(&mut queue, &mut cluster, narrow.chain([job(101, 1).with_gang(2)])), [1]);
    let mut starts = Vec::new();
    for id in 1..70 {
        cluster.release(JobId::new(id)).unwrap();
        let long = (id == 2).then(|| job(102, 500).with_eligible(on(1)));
        assert_eq!(started(&mut queue, &mut cluster, long), [id + 1]);
        starts.extend(queue.booking(JobId::new(101)).unwrap().start());
    }
    // It is made again when 50 passes have gone by and 50 bookings are left, and in each once there are 32.
    starts.dedup();
    assert_eq!(starts[..2], [100, 49].map(hour));
    assert_eq!(starts.last(), Some(&hour(31)));
}
