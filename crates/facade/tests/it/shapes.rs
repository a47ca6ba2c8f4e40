//! Pooled reservations keep their shape: they are held on the fewest nodes, and move when that lets a job start.

use std::collections::BTreeMap;
use std::fmt::Write;

use allotter::cluster::{Obstacle, Start};
use allotter::placement::Site;
use allotter::queue::Wait;
use allotter::request::Part;
use allotter::{
    Cluster, GPU, Interval, JobId, NodeId, NodeSet, Placement, Request, Reservation, ReservationId,
    Resource, Span, Time,
};
use proptest::prelude::*;

use crate::command::Folder;
use crate::fixtures::{cluster, events, request, seeded, size};
use crate::scheduler::{Call, Scheduler, Script, script};
use crate::world::{span, tick, time};

const QUEUES: [&str; 4] = ["fifo", "greedy", "easy", "conservative"];

/// An entry that holds these amounts for some `hours` each day.
fn daily(id: &str, held: &str, hour: u32, hours: u32) -> String {
    format!(
        "[[reservation]]\nid = '{id}'\nresources = {{ {held} }}\nstart = '2027-03-01 {hour:02}:00'\nduration = '{hours}h'\nevery = '1d'\n"
    )
}

/// An entry that pins `node` for 24 hours, from noon on this `day` of March.
fn repair(node: &str, day: u32) -> String {
    format!(
        "[[reservation]]\nid = '{node}{day}'\nnodes = ['{node}']\nstart = '2027-03-{day:02} 12:00'\nduration = '24h'\n"
    )
}

/// Each job's start in hours from 2027-03-01, beside the reservations of `file`.
fn starts_beside(nodes: &str, file: &str, jobs: &str, queue: &str) -> BTreeMap<String, u64> {
    let folder =
        Folder::new().with("nodes.csv", nodes).with("held.toml", file).with("jobs.csv", jobs);
    let starts = folder.starts(&format!("jobs.csv --nodes nodes.csv --reservations held.toml --trace-start 2027-03-01 --queue {queue}"));
    starts.into_iter().map(|(job, start)| (job, start / 3600)).collect()
}

/// The same, with `held` from 22:00 for four hours each night.
fn starts(nodes: &str, held: &str, jobs: &str, queue: &str) -> BTreeMap<String, u64> {
    starts_beside(nodes, &daily("night", held, 22, 4), jobs, queue)
}

fn nightly(amounts: Resource) -> Reservation {
    Reservation::recurring(Interval::new(time(44), time(52)).unwrap(), amounts, Span::DAY).unwrap()
}

fn nodes(indices: &[u32]) -> NodeSet {
    indices.iter().copied().map(NodeId::new).collect()
}

#[test]
fn long_jobs_leave_a_whole_node_to_the_reservation() {
    let jobs = "id,submit,duration,cpus,gpus,reservation\nshort,0,1h,7,7,\nL1,1,7d,1,1,\nL2,2,7d,1,1,\nR,21h,3h,8,8,night\n";
    for queue in QUEUES {
        let starts = starts("name,count,cpus,gpus\nn,2,64,8", "gpu = 8, cpu = 8", jobs, queue);
        assert_eq!(starts["R"], 22, "{queue}");
    }
}

#[test]
fn shares_of_cards_leave_whole_cards_to_the_reservation() {
    let jobs = "id,submit,duration,cpus,gpus,reservation\na,0,7d,1,0.6,\nb,0,7d,1,0.6,\nc,0,7d,1,0.6,\nR,21h,3h,2,2,night\n";
    for queue in QUEUES {
        let starts = starts("name,cpus,gpus\nn,64,4", "gpu = 2", jobs, queue);
        assert_eq!(["R", "b", "c"].map(|job| starts[job]), [22, 0, 7 * 24], "{queue}");
    }
}

#[test]
fn a_reservation_of_gpus_keeps_their_share_of_the_cpus_unless_it_names_those() {
    let start = |held, cpus: u32, job: &str| {
        let jobs = format!(
            "id,submit,duration,cpus,gpus,reservation\nC,0,3d,{cpus},0,\nR,21h,3h,4,2,night\n"
        );
        starts("name,cpus,gpus\nn,32,4", held, &jobs, "easy").get(job).copied()
    };
    assert_eq!([start("gpu = 2", 16, "C"), start("gpu = 2", 16, "R")], [Some(0), Some(22)]);
    assert_eq!([start("gpu = 2", 32, "C"), start("gpu = 2", 32, "R")], [None, Some(22)]);
    assert_eq!(
        [start("gpu = 2, cpu = 0", 32, "C"), start("gpu = 2, cpu = 0", 32, "R")],
        [Some(0), Some(3 * 24)]
    );
}

#[test]
fn a_reservation_moves_to_a_node_that_will_be_free_in_time() {
    for (busy, wanted) in [("x", "y"), ("y", "x")] {
        let jobs = format!(
            "id,submit,duration,cpus,gpus,partition,reservation\nshort,0,9h,1,8,{busy},\nlong,1h,7d,1,8,{wanted},\nR,21h,3h,8,8,,night\n"
        );
        for queue in QUEUES {
            let starts =
                starts("name,cpus,gpus,partition\na,64,8,x\nb,64,8,y", "gpu = 8", &jobs, queue);
            assert_eq!(["long", "R"].map(|job| starts[job]), [1, 22], "{queue}, {wanted}");
        }
    }
}

#[test]
fn a_job_that_only_the_reservations_node_suits_does_not_starve() {
    let mut jobs =
        "id,submit,duration,cpus,gpus,partition,reservation\nlong,1h,2d,1,8,y,\n".to_owned();
    for day in 0..20 {
        writeln!(jobs, "other{day},{day}d,30h,1,1,x,\nR{day},{day}d,3h,8,8,,night").unwrap();
    }
    for queue in ["easy", "conservative"] {
        let starts =
            starts("name,cpus,gpus,partition\na,64,8,x\nb,64,8,y", "gpu = 8", &jobs, queue);
        // The other node has drained by then, and holds the reservation from its next night on.
        assert!(starts["long"] <= 30, "{queue}");
        assert!((0..20).all(|day| starts[&format!("R{day}")] <= 24 * day + 22), "{queue}");
        assert!(starts.contains_key("other19"), "{queue}");
    }
}

#[test]
fn a_reservation_of_cpus_leaves_those_beside_reserved_gpus_if_it_can() {
    let jobs = "id,submit,duration,cpus,gpus,reservation\nG,0,3h,16,8,cards\nC,0,3h,32,0,cores\n";
    for (cards, cores) in
        [("gpu = 8", "cpu = 64"), ("gpu = 8, cpu = 16", "cpu = 64"), ("gpu = 8", "cpu = 112")]
    {
        let entries = [daily("cards", cards, 22, 4), daily("cores", cores, 22, 4)];
        for file in [entries.concat(), entries[1].clone() + &entries[0]] {
            let starts =
                starts_beside("name,count,cpus,gpus\ng,1,64,8\nc,2,32,0", &file, jobs, "easy");
            assert_eq!([starts.get("G"), starts.get("C")], [Some(&22); 2], "{file}");
        }
    }
}

#[test]
fn reservations_change_places_or_make_way_for_a_job_that_needs_another_model() {
    let file = daily("one", "gpu = 8", 22, 4) + &daily("two", "gpu = 8", 22, 4);
    let two_nodes = "name,cpus,gpus,model\na,64,8,A100\nb,64,8,H100";
    for (nodes, zone) in [
        (two_nodes.to_owned(), ""),
        (two_nodes.replace("model\n", "model\nv,64,8,V100\n"), "time_zone = 'Europe/Paris'\n"),
    ] {
        for [first, second] in [["A100", "H100"], ["H100", "A100"]] {
            let jobs = format!(
                "id,submit,duration,cpus,gpus,model,reservation\nP,0,3h,8,8,{first},one\nQ,0,3h,8,8,{second},two\nR,30h,3h,8,8,{second},one\n"
            );
            for queue in QUEUES {
                let starts = starts_beside(&nodes, &format!("{zone}{file}"), &jobs, queue);
                assert_eq!(
                    ["P", "Q", "R"].map(|job| starts.get(job).copied()),
                    [22, 22, 46].map(Some),
                    "{nodes}, {first}, {queue}"
                );
            }
        }
    }
}

#[test]
fn a_series_changes_nodes_to_get_round_repairs() {
    let (night, repairs) = (daily("night", "gpu = 8", 22, 4), repair("a", 2) + &repair("b", 4));
    let mut jobs = "id,submit,duration,cpus,gpus,reservation\n".to_owned();
    for day in 0..8 {
        writeln!(jobs, "R{day},{day}d,3h,8,8,night\nx{day},{day}d,2d,1,1,\ny{day},{day}d,3d,1,1,")
            .unwrap();
    }
    for file in [night.clone() + &repairs, repairs + &night] {
        for queue in ["greedy", "easy", "conservative"] {
            let starts = starts_beside("name,cpus,gpus\na,64,8\nb,64,8", &file, &jobs, queue);
            assert!(
                (0..8).all(|day| starts[&format!("R{day}")] <= 24 * day + 22),
                "{queue}: {starts:?}"
            );
        }
    }
}

#[test]
fn a_series_is_split_only_on_the_nights_that_leave_it_no_whole_node() {
    let mut cluster = cluster([size(8, 8000), size(8, 8000)]);
    let opens = |night: u64| time(44) + Span::from_millis(night * Span::DAY.as_millis());
    for _ in 0..2 {
        cluster
            .reserve(Reservation::once(
                Interval::starting(opens(3), span(8)).unwrap(),
                size(0, 5000),
            ))
            .unwrap();
    }
    let id = cluster.reserve(nightly(size(0, 6000))).unwrap();
    let count = |night| {
        (0..2)
            .filter(|&node| !cluster.reserved_on(id, NodeId::new(node), opens(night)).is_zero())
            .count()
    };
    assert_eq!([0, 2, 3, 4, 400].map(count), [1, 1, 2, 1, 1]);
}

#[test]
fn a_reservation_gets_a_better_shape_when_another_is_cancelled() {
    let mut cluster = cluster([size(8, 8000), size(8, 8000)]);
    let [first, _, last] =
        [5000, 5000, 6000].map(|slots| cluster.reserve(nightly(size(0, slots))).unwrap());
    assert_eq!(cluster.reserved_nodes(last).iter().count(), 2);
    cluster.cancel_reservation(first);
    assert_eq!(cluster.reserved_nodes(last).iter().count(), 1);
}

#[test]
fn the_cpus_that_go_with_reserved_gpus_follow_the_node() {
    let nodes = "name,cpus,gpus,partition\nsmall,32,8,x\nlarge,128,8,y";
    let jobs = "id,submit,duration,cpus,gpus,partition,reservation\nlong,0,7d,1,8,x,\nhog,1h,7d,64,0,y,\nR,21h,3h,128,8,,night\n";
    let grown = starts(nodes, "gpu = 8", jobs, "easy");
    assert_eq!([grown["long"], grown["R"]], [0, 22]);
    // Once it is on the large node, the small one can still take it back.
    let jobs = "id,submit,duration,cpus,gpus,partition\nfirst,0,2d,1,8,x\nsecond,3d,7d,1,8,y\n";
    assert_eq!(starts(nodes, "gpu = 8", jobs, "easy")["second"], 72);
}

#[test]
fn a_job_waits_for_the_reservation_to_move_to_a_node_that_is_pinned_for_now() {
    let jobs = "id,submit,duration,cpus,gpus,partition\nlong,0,7d,1,8,y\n";
    for queue in ["easy", "conservative"] {
        let file = repair("a", 1) + &daily("night", "gpu = 8", 22, 4);
        let starts =
            starts_beside("name,cpus,gpus,partition\na,64,8,x\nb,64,8,y", &file, jobs, queue);
        assert_eq!(starts.get("long"), Some(&26), "{queue}");
    }
}

#[test]
fn a_reservation_moves_to_the_room_that_a_gang_leaves_on_its_other_node() {
    for whole in 0..2 {
        let mut cluster = cluster([size(8, 8000), size(8, 8000)]);
        let id = cluster.reserve(nightly(size(0, 4000))).unwrap();
        let part = |cards, node| {
            Part::new(size(1, 0)).with_devices(cards, 1000).with_eligible(nodes(&[node]))
        };
        let job = Request::from_part(JobId::new(1), part(8, whole)).with_part(part(2, 1 - whole));
        assert_eq!(cluster.check(&job), Ok(()));
        let proposal = cluster.propose(&job, &mut Placement::best_fit()).unwrap();
        assert_eq!(cluster.commit(proposal), Ok(Start::Now));
        assert_eq!(cluster.reserved_nodes(id), nodes(&[1 - whole]));
    }
}

#[test]
fn a_gang_whose_nodes_are_never_free_together_is_refused_and_holds_up_nobody() {
    let file = daily("early", "gpu = 5", 0, 13) + &daily("late", "gpu = 5", 12, 13);
    let jobs = "id,submit,duration,nodes,cpus,gpus\nwide,2h,1h,2,2,10\nnext,3h,1h,1,1,1\n";
    for queue in QUEUES {
        let starts = starts_beside("name,count,cpus,gpus\nn,2,64,8", &file, jobs, queue);
        assert_eq!([starts.get("wide"), starts.get("next")], [None, Some(&3)], "{queue}");
    }
}

#[test]
fn under_fifo_a_job_that_has_missed_its_last_gap_holds_up_nobody() {
    let file = daily("night", "gpu = 4", 22, 4).replace("03-01", "03-04");
    let jobs = "id,submit,duration,nodes,cpus,gpus\nfirst,0,2d,1,1,4\nwide,1h,2d,2,2,12\nnext,2h,1h,1,1,1\n";
    let starts = starts_beside("name,count,cpus,gpus\nn,2,64,8", &file, jobs, "fifo");
    assert_eq!([starts.get("wide"), starts.get("next")], [None, Some(&94)]);
}

#[test]
fn no_job_waits_for_the_horizon_because_a_series_has_moved() {
    let file = "time_zone = 'Europe/Paris'\n".to_owned() + &daily("night", "gpu = 8", 22, 4);
    let nodes = "name,cpus,gpus,partition\na,64,8,x\nb,64,8,y";
    // The first job moves the series to the other node. Short jobs then keep the first node from ever being free to take it back at once.
    let mut jobs = "id,submit,duration,cpus,gpus,partition\nlong,2h,2d,1,8,x\n".to_owned();
    for day in 0..20 {
        writeln!(jobs, "other{day},{day}d,30h,1,1,y").unwrap();
    }
    for queue in ["easy", "conservative"] {
        let starts = starts_beside(nodes, &file, &jobs, queue);
        assert!(starts["long"] <= 30 && starts["other19"] < 30 * 24, "{queue}: {starts:?}");
    }
}

#[test]
fn a_reservations_job_is_refused_at_once_if_its_only_node_can_never_be_cleared() {
    let mut cluster = cluster([size(8, 8000), size(8, 4000), size(8, 4000)]);
    let [own, _] = [8000; 2].map(|slots| cluster.reserve(nightly(size(0, slots))).unwrap());
    assert_eq!(cluster.reserved_nodes(own), nodes(&[0]));
    let job = request(1, 1, 1000).with_reservation(own).with_time_limit(Span::HOUR);
    assert_eq!(cluster.check(&job), Ok(()));
    let refusal = cluster.check(&job.with_eligible(nodes(&[1]))).unwrap_err();
    assert!(refusal.is_never() && matches!(refusal.obstacle(), Obstacle::Kept { .. }), "{refusal}");
}

#[test]
fn a_reservation_moves_to_a_node_until_that_is_pinned() {
    let jobs = "id,submit,duration,cpus,gpus,partition,reservation\nlong,0,30h,1,8,y,\nR,21h,3h,8,8,,night\nlate,20d13h,3h,8,8,,night\n";
    for queue in QUEUES {
        let file = daily("night", "gpu = 8", 22, 4) + &repair("a", 21);
        let starts =
            starts_beside("name,cpus,gpus,partition\na,64,8,x\nb,64,8,y", &file, jobs, queue);
        assert_eq!(["long", "R", "late"].map(|job| starts[job]), [0, 22, 20 * 24 + 22], "{queue}");
    }
}

#[test]
fn a_gang_whose_nodes_are_not_free_together_has_one_cleared_or_waits_for_a_skipped_day() {
    let (early, late) = (daily("early", "gpu = 8", 0, 14), daily("late", "gpu = 8", 12, 14));
    let jobs = "id,submit,duration,nodes,cpus,gpus,model\nwide,2h,4h,2,2,16,B\n";
    for queue in QUEUES {
        let start =
            |nodes, file: String| starts_beside(nodes, &file, jobs, queue).get("wide").copied();
        let spare =
            start("name,count,cpus,gpus,model\na,1,64,8,A\nb,2,64,8,B", early.clone() + &late);
        assert!(spare.is_some_and(|start| start <= 14), "{queue}: {spare:?}");
        let skipped = start(
            "name,count,cpus,gpus,model\na,3,64,4,A\nb,2,64,8,B",
            format!("{early}skip = ['2027-03-15']\n{late}"),
        );
        assert_eq!(skipped, Some(14 * 24 + 2), "{queue}");
    }
}

#[test]
fn moves_that_let_no_job_be_booked_are_not_made_again_and_again() {
    let nodes = "name,cpus,gpus,model\na,64,8,A\nb,32,8,B\nc,64,0,\nd,32,8,A";
    let once = "[[reservation]]\nid = 'once'\nresources = { gpu = 8 }\nstart = '2027-03-06 14:00'\nduration = '4h'\n";
    let file =
        daily("day", "cpu = 64", 8, 13) + once + &daily("night", "gpu = 8, cpu = 64", 20, 13);
    let jobs = "id,submit,duration,nodes,cpus,gpus,model\nlong,212218,80h,1,16,2,\nwide,369972,3h,2,16,4,A\n";
    for queue in QUEUES {
        assert_eq!(starts_beside(nodes, &file, jobs, queue).get("long"), Some(&58), "{queue}");
    }
}

#[test]
fn a_gang_that_would_leave_no_node_to_the_reservation_is_refused() {
    let mut cluster = cluster([size(8, 8000), size(8, 8000)]);
    cluster.reserve(nightly(size(0, 4000))).unwrap();
    let gang = request(1, 1, 6000).with_gang(2);
    let refusal = cluster.check(&gang).unwrap_err();
    assert!(refusal.is_never() && matches!(refusal.obstacle(), Obstacle::Kept { .. }), "{refusal}");
    assert_eq!(cluster.check(&gang.with_time_limit(Span::HOUR)), Ok(()));
}

#[test]
fn it_is_kept_on_the_fewest_nodes_and_follows_their_faults() {
    let mut cluster =
        cluster([size(8, 2000), size(8, 8000), size(8, 2000), size(8, 8000), size(8, 8000)]);
    let id = cluster.reserve(nightly(size(5, 10_000))).unwrap();
    let shares = |cluster: &Cluster| {
        (0..5).map(|node| cluster.reserved_on(id, NodeId::new(node), time(44))).collect::<Vec<_>>()
    };
    let none = Resource::ZERO;
    assert_eq!(shares(&cluster), [none.clone(), none.clone(), size(1, 2000), none, size(4, 8000)]);
    cluster.lose_node(NodeId::new(4)).unwrap();
    assert_eq!(cluster.reserved_nodes(id), nodes(&[2, 3]));
    cluster.fail_device(NodeId::new(3), 0).unwrap();
    assert_eq!(cluster.reserved_nodes(id), nodes(&[1, 2]));
    assert_eq!(cluster.shapeless_reservations().count(), 0);
}

#[test]
fn where_running_jobs_leave_no_nodes_it_is_an_amount_until_they_do() {
    let (mut cluster, mut placement) =
        (cluster([size(8, 8000), size(8, 8000)]), Placement::best_fit());
    for node in 0..2 {
        cluster
            .adopt(request(node.into(), 1, 1000), [Site::new(NodeId::new(node), [])], Time::ZERO)
            .unwrap();
    }
    let id = cluster.reserve(nightly(size(0, 8000))).unwrap();
    assert!(cluster.shapeless_reservations().eq([id]));
    assert!(cluster.propose(&request(2, 1, 7000), &mut placement).is_err());
    cluster.release(JobId::new(0)).unwrap();
    assert_eq!(
        (cluster.shapeless_reservations().count(), cluster.reserved_nodes(id)),
        (0, nodes(&[0]))
    );
    let proposal = cluster.propose(&request(2, 1, 7000), &mut placement).unwrap();
    assert_eq!(cluster.commit(proposal), Ok(Start::Now));
}

#[test]
fn a_replay_says_which_reservations_were_only_amounts() {
    // No two of the three can be on one node, although only two are ever open together.
    let entry = |(id, start)| {
        format!(
            "[[reservation]]\nid = '{id}'\nresources = {{ cpu = 8 }}\nstart = '2027-03-01 {start}'\nduration = '12h'\nevery = '1d'\n"
        )
    };
    let file = [("a", "00:00"), ("b", "08:00"), ("c", "16:00")].map(entry).concat();
    let folder = Folder::new()
        .with("nodes.csv", "name,count,cpus\nn,2,8")
        .with("three.toml", file)
        .with("jobs.csv", "id,submit,duration,cpus\nj,0,1h,8");
    let arguments = "jobs.csv --nodes nodes.csv --reservations three.toml --trace-start 2027-03-02 --queue easy";
    assert_eq!(folder.starts(arguments)["j"], 4 * 3600);
    insta::assert_snapshot!(folder.json(&format!("replay {arguments}"))["warnings"], @r#"["at times no nodes were left to hold these reservations, which were then kept only as amounts: \"c\""]"#);
}

#[test]
fn a_longer_limit_moves_a_reservation_if_it_can() {
    let mut cluster = cluster([size(8, 8000), size(8, 8000)]);
    let id = cluster.reserve(nightly(size(0, 8000))).unwrap();
    for node in 0..2 {
        let job = request(node.into(), 1, 1000).with_time_limit(Span::HOUR);
        cluster.adopt(job, [Site::new(NodeId::new(node), [])], Time::ZERO).unwrap();
    }
    assert_eq!(cluster.set_time_limit(JobId::new(1), Span::WEEK), Ok(()));
    assert_eq!(cluster.reserved_nodes(id), nodes(&[0]));
    insta::assert_snapshot!(cluster.set_time_limit(JobId::new(0), Span::WEEK).unwrap_err(), @"the job cannot have that limit: the room that it needs is kept for a reservation before the job would end");
}

/// A job of reservation `id` that needs all that it keeps at `opens`, with a container for each of its nodes.
fn whole_shape(cluster: &Cluster, id: ReservationId, opens: Time, job: JobId) -> Request {
    let mut parts = cluster
        .nodes()
        .map(|node| cluster.reserved_on(id, node.id(), opens))
        .filter(|share| !share.is_zero())
        .map(|share| {
            let cards = u32::try_from(share.get(GPU) / 1000).unwrap();
            Part::new(share.with(GPU, 0)).with_devices(cards, 1000)
        });
    let first = Request::from_part(job, parts.next().unwrap());
    parts.fold(first, Request::with_part).with_reservation(id).with_time_limit(span(2))
}

/// Ends the jobs that have been told to stop or have reached their limits, and schedules, until no more are stopped.
fn settle(scheduler: &mut Scheduler) {
    loop {
        let cluster = &mut scheduler.cluster;
        events(cluster);
        let is_late =
            |start: Time, job: &Request| start.saturating_add(job.time_limit()) <= cluster.now();
        let over = cluster.jobs().filter(|job| {
            job.stopping().is_some()
                || job.started().is_some_and(|start| is_late(start, job.request()))
        });
        for job in over.map(|job| job.request().job()).collect::<Vec<_>>() {
            cluster.release(job).unwrap();
        }
        scheduler.schedule();
        if scheduler.cluster.jobs().all(|job| job.stopping().is_none()) {
            return;
        }
    }
}

proptest! {
    #![proptest_config(seeded(200))]

    /// The window has time for the job and for its victims to leave. The others are of every class and length, under tenants that preempt, beside other reservations.
    #[test]
    fn a_job_that_fits_its_reservations_nodes_starts_when_that_opens(script in script(150), cpus in 1..7_u64, cards in 0..6_u64, period in prop::sample::select(&[6, 12_usize, 24])) {
        let (mut scheduler, Script { calls, .. }) = (Scheduler::new(&script), script);
        let first = Interval::starting(time(period - 4), span(4)).unwrap();
        let series = Reservation::recurring(first, size(cpus, cards * 1000), span(period)).unwrap();
        let Ok(id) = scheduler.cluster.reserve(series) else { return Ok(()) };
        for (number, call) in calls.into_iter().enumerate() {
            let ticks = match call {
                Call::Advance(ticks) => ticks.min(5),
                call => { scheduler.apply(number, call); 0 }
            };
            settle(&mut scheduler);
            for _ in 0..ticks {
                let opens = scheduler.cluster.now() + span(1);
                let is_held = scheduler.cluster.shapeless_reservations().chain(scheduler.cluster.cut_reservations()).all(|other| other != id);
                let job = JobId::new(1000 + tick(opens) as u64);
                let is_whole = scheduler.cluster.plan().held_at(id, opens) == scheduler.cluster.plan().held_at(id, opens + span(3));
                let is_due = is_held && is_whole && tick(opens) % period == period - 4 && !scheduler.cluster.plan().held_at(id, opens).is_zero()
                    && scheduler.queue.push(whole_shape(&scheduler.cluster, id, opens, job), &scheduler.cluster).is_ok();
                settle(&mut scheduler);
                scheduler.cluster.advance(opens).unwrap();
                settle(&mut scheduler);
                let wait = scheduler.queue.explain(job, &scheduler.cluster, &mut scheduler.placement);
                let is_limited = matches!(wait, Some(Wait::Limit { .. }));
                assert!(!is_due || is_limited || scheduler.cluster.job(job).is_some_and(|job| job.started() == Some(opens)), "at {}: {wait:?}", tick(opens));
                scheduler.queue.remove(job);
            }
        }
    }
}
