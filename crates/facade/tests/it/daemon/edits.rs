//! Edits that meet: one change must not undo or lose what another has left.

use allotter::placement::Site;
use allotter::queue::{Decision, Estimate, Policy};
use allotter::{
    Cluster, JobId, NodeId, NodeSpec, Placement, Queue, Request, Reservation, ReservationId,
    Resource, Span,
};

use crate::fixtures::{hour, hours};

fn cpus(count: u64) -> Resource {
    Resource::new(0, count * 1000)
}

fn nodes<const N: usize>(sizes: [u64; N]) -> (Cluster, [NodeId; N]) {
    let mut cluster = Cluster::new(allotter::schema());
    let ids = std::array::from_fn(|n| {
        cluster.add_node(NodeSpec::new(format!("n{n}"), cpus(sizes[n]))).unwrap()
    });
    (cluster, ids)
}

fn job(id: u64, size: u64, hours: u32) -> Request {
    Request::new(JobId::new(id), cpus(size)).with_time_limit(Span::from_hours(hours))
}

fn schedule(queue: &mut Queue, cluster: &mut Cluster) -> Vec<Decision> {
    queue.schedule(cluster, &mut Placement::best_fit());
    std::iter::from_fn(|| queue.poll_decision()).collect()
}

fn held(cluster: &Cluster, id: ReservationId, at: u32) -> u64 {
    cluster.plan().held_at(id, hour(at)).cpu() / 1000
}

#[test]
fn an_ended_pin_that_is_moved_has_the_size_of_its_nodes() {
    let (mut cluster, [node, _]) = nodes([4, 16]);
    let pin =
        cluster.reserve_nodes(&Reservation::once(hours(1, 2), cpus(1)), &[node].into()).unwrap();
    cluster.advance(hour(3)).unwrap();
    cluster.update_node(node, NodeSpec::new("n0", cpus(8))).unwrap();
    cluster.move_occurrence(pin, hour(1), hours(5, 6)).unwrap();
    assert_eq!(held(&cluster, pin, 5), 8);
}

#[test]
fn a_job_that_is_owed_room_outlives_its_forgotten_reservation() {
    for &policy in Policy::ALL {
        let ((mut cluster, nodes), mut queue) = (nodes([4, 4, 1]), Queue::new(policy));
        for (id, &node) in (10..).zip(&nodes[..2]) {
            cluster.adopt(job(id, 2, 5), [Site::new(node, [])], hour(0)).unwrap();
        }
        let own = cluster.reserve(Reservation::once(hours(0, 2), cpus(4))).unwrap();
        cluster.reserve(Reservation::once(hours(100, 101), cpus(9))).unwrap();
        queue.push(job(1, 4, 1).with_reservation(own), &cluster).unwrap();
        schedule(&mut queue, &mut cluster);
        cluster.advance(hour(2)).unwrap();
        cluster.retire_node(nodes[2]).unwrap();
        assert_eq!((schedule(&mut queue, &mut cluster), queue.len()), (Vec::new(), 1), "{policy}");
    }
}

#[test]
fn a_cut_is_restored_from_what_nobody_holds() {
    let (mut cluster, [_, node]) = nodes([8, 8]);
    let [first, cut] =
        [2, 10].map(|end| cluster.reserve(Reservation::once(hours(1, end), cpus(8))).unwrap());
    cluster.retire_node(node).unwrap();
    let later = cluster.reserve(Reservation::once(hours(5, 10), cpus(8))).unwrap();
    cluster.cancel_reservation(first);
    assert_eq!([cut, later].map(|id| held(&cluster, id, 6)), [0, 8]);
    cluster.add_node(NodeSpec::new("new", cpus(8))).unwrap();
    assert_eq!([cut, later].map(|id| held(&cluster, id, 6)), [8, 8]);
}

#[test]
fn a_cut_reservation_can_ask_for_less_but_not_for_more() {
    let (mut cluster, [node, ..]) = nodes([8, 8, 2]);
    let id = cluster.reserve(Reservation::once(hours(1, 10), cpus(16))).unwrap();
    cluster.retire_node(node).unwrap();
    cluster.update_reservation(id, Reservation::once(hours(1, 9), cpus(12))).unwrap();
    assert_eq!((held(&cluster, id, 1), cluster.cut_reservations().count()), (10, 1));
    assert!(cluster.update_reservation(id, Reservation::once(hours(1, 10), cpus(12))).is_err());
}

#[test]
fn only_jobs_that_nodes_could_help_are_parked() {
    let ((mut cluster, [node, _]), mut queue) = (nodes([8, 8]), Queue::new(Policy::Easy));
    let id = cluster.reserve(Reservation::once(hours(1, 10), cpus(16))).unwrap();
    cluster.retire_node(node).unwrap();
    let jobs = [
        job(1, 1, 1).with_eligible([node].into()),
        job(2, 100, 1).with_reservation(id),
        job(3, 12, 1).with_reservation(id),
    ];
    assert_eq!(jobs.map(|job| queue.push_or_park(job, &cluster).is_ok()), [false, false, true]);
}

#[test]
fn an_estimate_looks_past_a_series_to_a_far_reservation() {
    let ((mut cluster, _), mut queue) = (nodes([8]), Queue::new(Policy::Greedy));
    cluster
        .reserve(Reservation::recurring(hours(0, 1), cpus(1), Span::from_hours(2)).unwrap())
        .unwrap();
    let own = cluster.reserve(Reservation::once(hours(5000, 5010), cpus(4))).unwrap();
    queue.push(job(1, 4, 1).with_reservation(own), &cluster).unwrap();
    let estimate = queue.estimate(JobId::new(1), &cluster, &Placement::best_fit());
    assert!(
        matches!(estimate, Some(Estimate::Start { time, .. }) if time == hour(5000)),
        "{estimate:?}"
    );
}

#[cfg(feature = "serde")]
#[test]
fn a_restored_queue_notices_a_raised_limit() {
    use allotter::tenants::{Tenant, Tenants};

    let limited = |most| Tenants::new([Tenant::new("team").with_max_jobs(most)]).unwrap();
    for &policy in Policy::ALL {
        let ((mut cluster, _), mut queue) = (nodes([8]), Queue::new(policy));
        cluster.set_tenants(limited(1));
        for id in 1..=2 {
            queue.push(job(id, 1, 1).with_tenant("team"), &cluster).unwrap();
        }
        schedule(&mut queue, &mut cluster);
        let (saved, mut restored) = (queue.save(&cluster), Queue::new(policy));
        cluster.set_tenants(limited(2));
        restored.restore(saved, &cluster).unwrap();
        assert_eq!(schedule(&mut restored, &mut cluster).len(), 1, "{policy}");
    }
}
