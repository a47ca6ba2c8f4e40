//! Pooled and pinned reservations in a cluster.

use allotter::cluster::Start;
use allotter::{Class, Cluster, JobId, NodeId, NodeSet, Reservation, ReservationId, Span};

use crate::fixtures::{cluster, hour, hours, place, refusal, request, size};

/// Eight GPUs, of which six are reserved from 22:00 to 02:00, at 21:00.
fn evening() -> (Cluster, ReservationId) {
    let mut cluster = cluster([size(16, 8000)]);
    let id = cluster
        .reserve(Reservation::recurring(hours(22, 26), size(0, 6000), Span::DAY).unwrap())
        .unwrap();
    cluster.advance(hour(21)).unwrap();
    (cluster, id)
}

#[test]
fn guaranteed_work_is_kept_out_of_a_coming_reservation() {
    let (mut cluster, _) = evening();
    let job = request(1, 1, 4000).with_time_limit(Span::from_hours(2));
    assert_eq!(
        refusal(&cluster, &job),
        "cannot start before hour 26: at hour 22 reservations leave too little gpu: 4 asked, 2 available"
    );
    assert!(cluster.check(&job.clone().with_time_limit(Span::from_hours(20))).is_ok());
    assert!(cluster.check(&job.clone().with_time_limit(Span::from_hours(21))).is_err());
    assert_eq!(
        place(&mut cluster.clone(), &job.clone().with_time_limit(Span::HOUR)),
        Ok(Start::Now)
    );
    cluster.advance(hour(26)).unwrap();
    assert_eq!(place(&mut cluster, &job), Ok(Start::Now));
}

#[test]
fn work_with_no_limit_gets_only_what_is_never_reserved() {
    let (mut cluster, _) = evening();
    insta::assert_snapshot!(refusal(&cluster, &request(1, 1, 3000)), @"can never start: at hour 22 reservations leave too little gpu: 3 asked, 2 available; with no time limit it counts as endless, and may use only what no reservation holds");
    assert_eq!(place(&mut cluster, &request(1, 1, 2000)), Ok(Start::Now));
}

#[test]
fn a_borrower_stays_until_the_owner_needs_the_room() {
    let (mut cluster, id) = evening();
    assert_eq!(
        place(&mut cluster, &request(1, 1, 4000).with_class(Class::Opportunistic)),
        Ok(Start::Now)
    );
    let owner =
        |job, gpu| request(job, 1, gpu).with_reservation(id).with_time_limit(Span::from_hours(3));
    assert_eq!(
        refusal(&cluster, &owner(2, 4000)),
        "cannot start before hour 22: its reservation is not open"
    );

    cluster.advance(hour(22)).unwrap();
    assert_eq!(place(&mut cluster, &owner(2, 4000)), Ok(Start::Now));
    assert_eq!(place(&mut cluster, &owner(3, 2000)), Ok(Start::AfterVictims));
    assert!(cluster.job(JobId::new(1)).unwrap().stopping().is_some());
    assert_eq!(
        refusal(&cluster, &owner(4, 1000)),
        "cannot start yet: its reservation is short of gpu: 1 asked, 0 available"
    );
    assert_eq!(
        refusal(&cluster, &owner(4, 7000)),
        "can never start: its reservation is short of gpu: 7 asked, 6 available"
    );
}

#[test]
fn an_owner_that_outlasts_its_reservation_needs_ordinary_room_too() {
    let (mut cluster, id) = evening();
    cluster.reserve(Reservation::once(hours(26, 28), size(0, 5000))).unwrap();
    cluster.advance(hour(22)).unwrap();
    let owner = request(1, 1, 4000).with_reservation(id).with_time_limit(Span::from_hours(5));
    assert_eq!(
        refusal(&cluster, &owner),
        "cannot start before hour 46: at hour 26 reservations leave too little gpu: 4 asked, 3 available"
    );
    assert_eq!(place(&mut cluster, &owner.with_time_limit(Span::from_hours(4))), Ok(Start::Now));

    // Without its reservation, the job counts like any other.
    cluster.cancel_reservation(id).unwrap();
    let refused = cluster.reserve(Reservation::once(hours(25, 26), size(0, 5000))).unwrap_err();
    insta::assert_snapshot!(refused, @"at 90000000 it would leave running guaranteed work short of gpu: 4000 asked, 3000 available");
}

#[test]
fn a_pinned_reservation_keeps_its_nodes() {
    let mut cluster = cluster([size(4, 0), size(4, 0), size(4, 0)]);
    let pinned = |index| [NodeId::new(index)].into_iter().collect::<NodeSet>();
    let night = Reservation::once(hours(2, 4), size(0, 0));
    let id = cluster.reserve_nodes(&night, &pinned(0)).unwrap();
    let node_of =
        |cluster: &Cluster, job| cluster.job(JobId::new(job)).unwrap().sites()[0].node().index();

    place(&mut cluster, &request(1, 1, 0).with_time_limit(Span::from_hours(3))).unwrap();
    place(&mut cluster, &request(2, 4, 0).with_time_limit(Span::from_hours(2))).unwrap();
    assert_eq!([1, 2].map(|job| node_of(&cluster, job)), [1, 0]);
    assert_eq!(
        cluster.reserve_nodes(&night, &pinned(0)).unwrap_err().to_string(),
        "node 0 is already pinned at that time"
    );
    assert_eq!(
        cluster.reserve_nodes(&night, &pinned(1)).unwrap_err().to_string(),
        "job 1 may still be running on node 1 at that time"
    );

    cluster.advance(hour(2)).unwrap();
    cluster.release(JobId::new(2)).unwrap();
    let stranger = request(3, 1, 0).with_time_limit(Span::HOUR).with_eligible(pinned(0));
    assert_eq!(
        refusal(&cluster, &stranger),
        "cannot start before hour 4: a reservation pins the nodes that have room before the job would end"
    );
    place(&mut cluster, &request(4, 1, 0).with_reservation(id).with_time_limit(Span::HOUR))
        .unwrap();
    assert_eq!(node_of(&cluster, 4), 0);
}

#[test]
fn removing_a_node_evicts_the_newest_reservation_and_losing_one_does_not() {
    let mut cluster = cluster([size(4, 0), size(4, 0)]);
    let [old, new] =
        [0, 1].map(|_| cluster.reserve(Reservation::once(hours(1, 2), size(3, 0))).unwrap());
    cluster.lose_node(NodeId::new(1)).unwrap();
    assert_eq!(cluster.plan().len(), 2);
    let evictions = cluster.remove_node(NodeId::new(1)).unwrap();
    assert_eq!(evictions.iter().map(allotter::rle_plan::Eviction::id).collect::<Vec<_>>(), [new]);
    assert!(cluster.plan().get(old).is_some());
}

#[cfg(feature = "config")]
mod file {
    use allotter::config::Reservations;

    use crate::fixtures::{cluster, hour, size};

    const FIRST: &str =
        r#"{ id = "a", nodes = ["n0"], start = "1970-01-02 10:00", duration = "2h" }"#;

    fn after_the_first(entry: &str) -> Reservations {
        Reservations::parse(&format!("reservation = [{FIRST}, {entry}]")).unwrap()
    }

    #[test]
    fn a_clash_of_pins_is_told_in_the_files_names_and_times() {
        let file = after_the_first(
            r#"{ id = "b", nodes = ["n0", "n1"], start = "1970-01-02 11:00", duration = "2h" }"#,
        );
        let mut cluster = cluster([size(4, 0), size(4, 0)]);
        let admissions = file.reserve_on(&mut cluster, hour(24)).unwrap();
        assert_eq!(
            admissions[1].outcome().unwrap_err().to_string(),
            r#"at 1970-01-02 11:00 UTC node "n0" is already pinned; in the way: a"#
        );
        assert_eq!(cluster.plan().next_change(hour(0)), Some(hour(10)));
    }

    #[test]
    fn a_live_cluster_adopts_cut_what_it_is_too_small_for() {
        let file = after_the_first(
            r#"{ id = "b", resources = { cpu = 8 }, start = "1970-01-02 10:00", duration = "2h" }"#,
        );
        let mut cluster = cluster([size(4, 0), size(4, 0)]);
        assert!(file.reserve_on(&mut cluster.clone(), hour(0)).unwrap()[1].outcome().is_err());
        let id = file.adopt_on(&mut cluster).unwrap()[1].reservation_id().unwrap();
        assert_eq!(cluster.cut_reservations().collect::<Vec<_>>(), [id]);
        cluster.add_node(allotter::NodeSpec::new("new", size(4, 0))).unwrap();
        assert_eq!(cluster.cut_reservations().count(), 0);
    }

    #[test]
    fn an_entry_that_makes_no_sense_leaves_the_cluster_alone() {
        let file = after_the_first(
            r#"{ id = "b", resources = { cpu = 1 }, start = "1970-01-03", deadline = "1970-01-04", duration = "2d" }"#,
        );
        let mut cluster = cluster([size(4, 0)]);
        assert_eq!(file.reserve_on(&mut cluster, hour(0)).unwrap_err().line(), Some(1));
        assert!(cluster.plan().is_empty());
    }
}
