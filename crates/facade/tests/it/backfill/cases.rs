//! Small workloads that starve or idle under backfilling on the cluster's totals.

use std::collections::BTreeMap;
use std::fmt::Write;

use crate::command::Folder;

const BACKFILLING: [&str; 2] = ["easy", "conservative"];

/// Each job's start in seconds.
fn starts(nodes: &str, jobs: &str, flags: &str) -> BTreeMap<String, u64> {
    starts_in(Folder::new(), nodes, jobs, flags)
}

fn starts_in(folder: Folder, nodes: &str, jobs: &str, flags: &str) -> BTreeMap<String, u64> {
    let folder = folder.with("nodes.csv", nodes).with("jobs.csv", jobs);
    folder.starts(&format!("jobs.csv --nodes nodes.csv --queue {flags}"))
}

#[test]
fn a_head_holds_up_nobody_on_nodes_that_it_cannot_use() {
    let jobs = "id,submit,duration,cpus,partition\nA,0,3600,8,x\nW,10,600,8,x\nV,15,600,8,x\nB,20,36000,8,y";
    for queue in BACKFILLING {
        let starts = starts("name,cpus,partition\na,8,x\nb,8,y", jobs, queue);
        assert_eq!(["W", "V", "B"].map(|job| starts[job]), [3600, 4200, 20]);
    }
}

const SMALL_PARTITION: (&str, &str) = (
    "name,cpus,partition\nd1,8,debug\nb1,64,batch",
    "id,submit,duration,cpus,partition\nA,0,100,4,debug\nW,1,50,8,debug\nL,2,1000,4,debug",
);

#[test]
fn an_idle_partition_is_no_room_for_the_head_of_another() {
    for queue in BACKFILLING {
        let starts = starts(SMALL_PARTITION.0, SMALL_PARTITION.1, queue);
        assert_eq!(["W", "L"].map(|job| starts[job]), [100, 150]);
    }
}

#[test]
fn explain_gives_the_booking_and_names_the_one_in_the_way() {
    let folder =
        Folder::new().with("nodes.csv", SMALL_PARTITION.0).with("jobs.csv", SMALL_PARTITION.1);
    let story = |job| {
        let output = folder.run(&format!(
            "replay jobs.csv --nodes nodes.csv --queue easy,conservative --explain {job}"
        ));
        output.stdout[output.stdout.find("\njob ").unwrap()..].to_owned()
    };
    insta::assert_snapshot!(["W", "L"].map(story).concat());
}

#[test]
fn one_node_is_kept_for_the_head_and_the_other_is_used() {
    let jobs = "id,submit,duration,cpus\nA,0,100,5\nB,0,100,5\nW,1,50,8\nS1,2,1000,3\nS2,3,1000,3";
    let starts = starts("name,count,cpus\nn,2,8", jobs, "easy");
    assert_eq!(["S1", "W", "S2"].map(|job| starts[job]), [2, 100, 100]);
}

#[test]
fn a_gang_of_whole_nodes_starts_although_smaller_jobs_keep_coming() {
    for limit in ["8h", "unlimited"] {
        let mut jobs =
            "id,submit,duration,limit,nodes,gpus,priority\ngang,30600,1h,1h,2,16,-1\n".to_owned();
        for hour in 0..200 {
            writeln!(jobs, "s{hour},{hour}h,8h,{limit},1,5,0").unwrap();
        }
        for queue in BACKFILLING {
            // The jobs of hours 1 and 2 are the next two to end.
            assert_eq!(
                starts("name,count,cpus,gpus\nn,8,64,8", &jobs, queue)["gang"],
                10 * 3600,
                "{queue}, {limit}"
            );
        }
    }
}

#[test]
fn small_endless_jobs_do_not_refill_the_node_that_the_head_waits_for() {
    let mut jobs = "id,submit,duration,limit,gpus\nwide,30000,1h,unlimited,6\n".to_owned();
    for hour in 0..100 {
        writeln!(jobs, "s{hour},{hour}h,6h,unlimited,1").unwrap();
    }
    for queue in BACKFILLING {
        // Six run when it comes, and four of them must end.
        assert_eq!(starts("name,cpus,gpus\nn,64,8", &jobs, queue)["wide"], 12 * 3600, "{queue}");
    }
}

#[test]
fn depth_protects_the_second_job_too() {
    let jobs = "id,submit,duration,cpus\nA,0,100,6\nB,1,100,6\nC,2,100,8\nL,3,1000,2";
    let start = |depth| starts("name,cpus\nn,8", jobs, &format!("easy --depth {depth}"))["C"];
    assert_eq!([1, 2].map(start), [1003, 200]);
}

#[test]
fn a_job_that_misses_its_reservation_for_want_of_its_own_nodes_waits() {
    let file = r#"reservation = [{ id = "r", resources = { cpu = 8 }, start = "2027-03-01 01:00", duration = "1h" }]"#;
    let jobs = "id,submit,duration,cpus,partition,reservation\nA,0,3h,3,x,\nR,1h,30m,8,x,r";
    for queue in ["fifo", "greedy", "easy", "conservative"] {
        let flags = format!("{queue} --reservations r.toml --trace-start 2027-03-01");
        let starts = starts_in(
            Folder::new().with("r.toml", file),
            "name,cpus,partition\na,8,x\nb,8,y",
            jobs,
            &flags,
        );
        assert_eq!(starts.get("R"), Some(&(3 * 3600)), "{queue}");
    }
}

#[test]
fn a_job_of_a_reservation_goes_before_earlier_bookings() {
    let file =
        r#"reservation = [{ id = "r", nodes = "n", start = "2027-03-01 01:00", duration = "1h" }]"#;
    let jobs = "id,submit,duration,limit,cpus,reservation\nB,0,7200,7200,8,\nR,3600,4000,4000,8,r";
    for queue in BACKFILLING {
        let flags = format!("{queue} --reservations r.toml --trace-start 2027-03-01");
        let starts = starts_in(Folder::new().with("r.toml", file), "name,cpus\nn,8", jobs, &flags);
        assert_eq!(["R", "B"].map(|job| starts[job]), [3600, 7600], "{queue}");
    }
}

#[test]
fn a_gang_that_pins_keep_out_for_a_year_holds_up_nobody_and_then_starts() {
    let pin = |node, hour| {
        format!(
            r#"{{ id = "{node}", nodes = "{node}", start = "2027-03-01 {hour}:00", duration = "12h", every = "1d", until = "2028-02-28" }}"#
        )
    };
    let file = format!("reservation = [{}, {}]", pin("n-1", "00"), pin("n-2", "12"));
    let mut jobs = "id,submit,duration,cpus,nodes\nG,0,60,3,3\nW,1,60,16,2\n".to_owned();
    for index in 0..100 {
        writeln!(jobs, "s{index},{},100,4,1", 50 * index).unwrap();
    }
    for queue in BACKFILLING {
        let flags = format!("{queue} --reservations r.toml --trace-start 2027-03-01");
        let starts =
            starts_in(Folder::new().with("r.toml", &file), "name,count,cpus\nn,3,8", &jobs, &flags);
        assert_eq!(["W", "G"].map(|job| starts[job]), [100, 365 * 86_400], "{queue}");
    }
}

#[test]
fn conservative_is_left_out_of_a_deep_backlog_unless_it_is_named() {
    let folder = Folder::new()
        .with("nodes.csv", "name,cpus\nn,1")
        .with("jobs.csv", "submit,duration,cpus,tasks\n0,1,1,2002");
    let output = folder.run("replay jobs.csv --nodes nodes.csv --json");
    insta::assert_snapshot!(output.stderr, @"warning: conservative with best-fit is left out, as its backlog passed 2000 tasks and it would be slow; --queue conservative plays it all the same");
    assert_eq!(output.stdout.matches("\"queue\"").count(), 3);
    assert_eq!(
        folder.json("replay jobs.csv --nodes nodes.csv --queue conservative")["runs"][0]["makespan_s"],
        2002.0
    );
}
