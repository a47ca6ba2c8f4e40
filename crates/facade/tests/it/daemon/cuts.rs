//! Reservations while hardware comes and goes, and once they are past.

use allotter::queue::{Decision, Policy};
use allotter::{Cluster, NodeId, NodeSpec, Placement, Queue, Reservation, ReservationId, Span};
use proptest::prelude::*;

use crate::fixtures::{cluster, hour, hours, request, seeded, size};
use crate::world::{PERIOD, Reserved, reserved, time};

fn cpus(cluster: &Cluster, id: ReservationId, at: u32) -> u64 {
    cluster.plan().held_at(id, hour(at)).cpu() / 1000
}

fn nightly(cpus: u64) -> Reservation {
    Reservation::recurring(hours(1, 4), size(cpus, 0), Span::DAY).unwrap()
}

#[test]
fn the_newest_reservation_is_cut_where_it_must_be_and_gets_the_rest_back() {
    let mut cluster = cluster([size(8, 0), size(8, 0)]);
    let old = cluster.reserve(Reservation::once(hours(25, 26), size(6, 0))).unwrap();
    let new = cluster.reserve(nightly(10)).unwrap();
    let held = |cluster: &Cluster| {
        [(old, 25), (new, 1), (new, 27), (new, 49)].map(|(id, at)| cpus(cluster, id, at))
    };
    cluster.retire_node(NodeId::new(1)).unwrap();
    assert_eq!((held(&cluster), cluster.cut_reservations().collect()), ([6, 8, 2, 8], vec![new]));
    assert_eq!(cluster.reservation(new), Some(&nightly(10)));

    cluster.update_node(NodeId::new(0), NodeSpec::new("n0", size(12, 0))).unwrap();
    assert_eq!(held(&cluster), [6, 10, 6, 10]);
    cluster.add_node(NodeSpec::new("n2", size(4, 0))).unwrap();
    assert_eq!(
        (cluster.plan().get(new), cluster.cut_reservations().count()),
        (Some(&nightly(10)), 0)
    );
}

#[test]
fn a_pin_and_its_jobs_wait_for_a_node_of_the_same_name() {
    let (mut cluster, mut queue) = (cluster([size(8, 0), size(8, 0)]), Queue::new(Policy::Easy));
    let id = cluster.reserve_nodes(&nightly(0), &[0, 1].map(NodeId::new).into()).unwrap();
    queue
        .push(
            request(1, 8, 0).with_gang(2).with_reservation(id).with_time_limit(Span::HOUR),
            &cluster,
        )
        .unwrap();
    cluster.retire_node(NodeId::new(1)).unwrap();
    cluster.add_node(NodeSpec::new("other", size(8, 0))).unwrap();
    cluster.advance(hour(1)).unwrap();
    queue.schedule(&mut cluster, &mut Placement::best_fit());
    assert_eq!(
        (cpus(&cluster, id, 1), queue.parked().count(), queue.poll_decision()),
        (8, 1, None)
    );

    cluster.add_node(NodeSpec::new("n1", size(9, 0))).unwrap();
    queue.schedule(&mut cluster, &mut Placement::best_fit());
    assert_eq!(cpus(&cluster, id, 1), 17);
    assert!(matches!(queue.poll_decision(), Some(Decision::Placed { .. })));
}

#[test]
fn the_past_does_not_count() {
    let mut cluster = cluster([size(8, 0), size(8, 0)]);
    let pinned = [NodeId::new(1)].into();
    cluster.reserve_nodes(&Reservation::once(hours(1, 2), size(0, 0)), &pinned).unwrap();
    let id = cluster.reserve(nightly(8)).unwrap();
    cluster.advance(hour(5)).unwrap();
    assert!(cluster.clone().remove_node(NodeId::new(1)).is_ok());
    cluster.clone().update_reservation(id, nightly(16)).unwrap();
    cluster.reserve_nodes(&nightly(0), &pinned).unwrap();
}

#[test]
fn a_reservation_can_be_looked_up_for_a_week_after_its_end() {
    let mut cluster = cluster([size(8, 0)]);
    let id = cluster.reserve(Reservation::once(hours(1, 2), size(8, 0))).unwrap();
    let is_known = (1..=15).map(|day| {
        cluster.advance(hour(24 * day)).unwrap();
        cluster.add_node(NodeSpec::new(day.to_string(), size(1, 0))).unwrap();
        cluster.reservation(id).is_some()
    });
    assert_eq!(is_known.take_while(|&is_known| is_known).count(), 13);
}

proptest! {
    #![proptest_config(seeded(200))]

    #[test]
    fn each_occurrence_keeps_what_the_older_ones_leave(
        asks in prop::collection::vec(reserved(), 1..6),
        steps in prop::collection::vec((0..14_u64, 0..9_usize), 1..5),
    ) {
        let mut cluster = cluster([size(12, 0)]);
        let asks = asks.into_iter().map(|ask| Reserved { node: None, ..ask });
        let asks: Vec<_> = asks.filter_map(|ask| Some((ask.make(&mut cluster)?, ask))).collect();
        let mut now = 0;
        for (capacity, ticks) in steps {
            now += ticks;
            cluster.advance(time(now)).unwrap();
            cluster.update_node(NodeId::new(0), NodeSpec::new("n0", size(capacity, 0))).unwrap();
            let mut left = vec![capacity; 4 * PERIOD];
            for (id, ask) in &asks {
                for day in 0..if ask.is_daily { 4 } else { 1 } {
                    let ticks = (ask.first.start + day * PERIOD).max(now)..ask.first.end + day * PERIOD;
                    let held = ticks.clone().map(|tick| left[tick]).fold(ask.cpus, u64::min);
                    for tick in ticks {
                        left[tick] -= held;
                        prop_assert_eq!(cluster.plan().held_at(*id, time(tick)), size(held, 0));
                    }
                }
            }
        }
    }
}
