//! Order, refusals and explanations. `sim` holds the policies to a slow model.

use std::cmp::Reverse;

use allotter::queue::{Decision, Policy};
use allotter::{Cluster, JobId, Placement, Queue, Request, Reservation, Span};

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
