//! Stored values. Whatever loads must save and load again unchanged, and must bear being used.

#![no_main]

use allotter::addr_alloc::{AddressAllocator, Discovery};
use allotter::queue::{Policy, SavedQueue};
use allotter::rle_plan::{PeriodicTimeline, Plan, Timeline};
use allotter::{
    Cluster, Interval, JobId, NodeSpec, Placement, Queue, Request, Reservation, Resource, Schema,
    Span, Time,
};
use opportunistic::tokens::Token;

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| {
    let (size, hour) = (Resource::new(1, 1), Interval::starting(Time::ZERO, Span::HOUR).unwrap());
    load::<Schema>(bytes);
    load::<Token>(bytes);
    load::<Discovery>(bytes).map(|discovery| discovery.into_allocator(1000));
    if let Some(mut timeline) = load::<Timeline>(bytes) {
        assert!(timeline.min_in(hour).fits_in(&timeline.max_in(Interval::ALL)));
        PeriodicTimeline::fold(&timeline, Span::DAY).ok();
        timeline.add(hour, &size).ok();
    }
    if let Some(mut periodic) = load::<PeriodicTimeline>(bytes) {
        assert!(
            periodic.max_periodic(Time::ZERO, Span::HOUR).fits_in(&periodic.max_in(Interval::ALL))
        );
        periodic.steps(Interval::ALL).take(10).count();
        periodic.add_wrapping(hour, &size).ok();
    }
    if let Some(reservation) = load::<Reservation>(bytes) {
        assert!(reservation.occurrences(Interval::ALL).next().is_some());
        reservation.starting_at(Time::ZERO).ok();
    }
    if let Some(mut plan) = load::<Plan>(bytes) {
        plan.earliest_fit(&size, Span::HOUR, Interval::ALL);
        plan.next_change(Time::ZERO);
        plan.reserve(Reservation::once(hour, size)).ok();
        for id in plan.iter().map(|(id, _)| id).collect::<Vec<_>>() {
            plan.cancel(id).unwrap();
        }
    }
    load::<NodeSpec>(bytes).map(|spec| Cluster::new(allotter::schema()).add_node(spec));
    load::<Request>(bytes).map(|request| Cluster::new(allotter::schema()).check(&request));
    if let Some((cluster, saved)) = load::<(Cluster, SavedQueue)>(bytes) {
        for &policy in Policy::ALL {
            let mut queue = Queue::new(policy);
            if queue.restore(saved.clone(), &cluster).is_ok() {
                play(cluster.clone(), queue);
            }
        }
    }
    if let Some(mut allocator) = load::<AddressAllocator>(bytes) {
        for id in allocator.leases().map(|lease| lease.id()).collect::<Vec<_>>() {
            allocator.release_lease(id).unwrap();
        }
        assert!(allocator.available_slots() <= allocator.total_slots());
    }
});

/// Makes some changes, and then ends the jobs one by one.
fn play(mut cluster: Cluster, mut queue: Queue) {
    let (mut placement, size) = (Placement::best_fit(), Resource::new(0, 1000));
    queue.push(Request::new(JobId::new(99), size.clone()), &cluster).ok();
    for step in 0..8 {
        queue.schedule(&mut cluster, &mut placement);
        for job in queue.requests() {
            queue.explain(job.job(), &cluster, &mut placement).unwrap();
        }
        let Some(job) = cluster.jobs().next().map(|job| job.request().job()) else { break };
        queue.set_time_limit(job, Span::DAY, &mut cluster).ok();
        cluster.advance(cluster.now().saturating_add(Span::HOUR)).unwrap();
        let node = cluster.release(job).unwrap().sites()[0].node();
        if cluster.retire_node(node).is_err() {
            cluster.add_node(NodeSpec::new(step.to_string(), size.clone())).ok();
        }
    }
    let again: Cluster = serde_json::from_str(&serde_json::to_string(&cluster).unwrap()).unwrap();
    assert!(again == cluster);
}

fn load<T: serde::Serialize + serde::de::DeserializeOwned>(bytes: &[u8]) -> Option<T> {
    let value = serde_json::from_slice(bytes).ok()?;
    let saved = serde_json::to_string(&value).unwrap();
    let again: T = serde_json::from_str(&saved).unwrap();
    assert_eq!(serde_json::to_string(&again).unwrap(), saved);
    Some(value)
}
