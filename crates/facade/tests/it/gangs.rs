//! The rows of a table that are the containers of one job.

use std::fmt::Write;

use allotter::Span;
use allotter::sim::Job;
use allotter::trace::Reader;

use crate::command::Folder;

const NODES: &str = "\
name,cpus,memory,gpus,features
a,16,64Gi,8,topology.kubernetes.io/zone=a|taint:team=x
b,16,64Gi,8,topology.kubernetes.io/zone=a
c,16,64Gi,8,topology.kubernetes.io/zone=b
";
const RECORDED: &str = "id,gang,tenant,state,submit,start,end,duration,limit,cpus,memory,gpus,priority,class,reservation,constraint,prefer,node\n";
const UNTAINTED_A: &str = "topology.kubernetes.io/zone=a&!taint:team=x";

fn jobs(text: &str) -> Vec<Job> {
    let machine = Reader::new().read_nodes(NODES.as_bytes()).unwrap();
    let trace = Reader::new().read_jobs(text.as_bytes()).unwrap();
    assert_eq!(trace.remarks().notes().collect::<Vec<_>>(), [""; 0]);
    trace.jobs(&machine).unwrap().collect()
}

/// Each part's count, CPUs and GPUs.
fn parts(job: &Job) -> Vec<(u32, u64, u32)> {
    let parts = job.request().parts().iter();
    parts.map(|part| (part.gang(), part.size().cpu() / 1000, part.devices())).collect()
}

fn folder(jobs: &str) -> Folder {
    Folder::new().with("nodes.csv", NODES).with("jobs.csv", jobs)
}

#[test]
fn scattered_rows_are_one_job_with_a_part_for_each_kind() {
    let jobs = jobs(
        "id,gang,submit,start,duration,limit,cpus,gpus,prefer,uid\n\
         l,g+1,0,9,61m,unlimited,1,0,,u\nw0,g+1,1,9,1h,2h,8,4,a,u\nother,,2,2,1m,,1,0,,u\n\
         w1,g+1,5,12,50m,1h,8,4,b,u\nunstarted,g+1,30,,,1h,8,4,,u\nbrief,g+1,40,40,0,1h,8,4,,u\n",
    );
    let [_, gang] = &jobs[..] else { panic!("{jobs:?}") };
    assert_eq!(
        (gang.label().to_string(), parts(gang)),
        ("g+1".to_owned(), vec![(2, 8, 4), (1, 1, 0)])
    );
    assert_eq!(gang.submit_time().as_millis(), 5000);
    assert_eq!(gang.recorded_start().unwrap().as_millis(), 12_000);
    assert_eq!(gang.run_time(), Span::from_mins(61));
    assert_eq!(gang.request().time_limit(), Span::from_hours(2));
    assert_eq!(gang.request().preferred().unwrap().len(), 2);
}

#[test]
fn the_limit_is_that_of_all_rows_without_gpus_and_the_longest_run_without_limits() {
    let jobs = jobs(
        "gang,submit,duration,limit,cpus,gpus\nx,0,1m,1h,1,0\nx,0,1m,3h,2,0\ny,0,2h,,1,0\ny,0,1h,,1,1\n",
    );
    let limits: Vec<_> = jobs.iter().map(|job| job.request().time_limit()).collect();
    assert_eq!(limits, [3, 2].map(Span::from_hours));
}

#[test]
fn like_rows_are_one_part_wherever_they_prefer_to_run() {
    let mut text = "gang,submit,duration,cpus,prefer\n".to_owned();
    (0..2000).for_each(|row| writeln!(text, "g,0,{},1,n{row}", row + 1).unwrap());
    assert_eq!(jobs(&text).iter().map(parts).collect::<Vec<_>>(), [[(2000, 1, 0)]]);
}

#[test]
fn a_recording_is_replayed_with_each_rows_constraint() {
    let row = |id, gang, second, gpus, constraint| {
        let at = format!("2027-03-01T08:00:0{second}.250Z");
        format!(
            "{id},{gang},t,completed,{at},{at},,90s,unlimited,1,1Gi,{gpus},0,guaranteed,,{constraint},,b\n"
        )
    };
    let rows = [
        row("first", "", 0, 8, UNTAINTED_A),
        row("g0", "g", 1, 4, "topology.kubernetes.io/zone=b"),
        row("h0", "h", 2, 4, "taint:team=x"),
        row("g1", "g", 3, 2, UNTAINTED_A),
        row("h1", "h", 4, 4, "taint:team=x"),
    ];
    let folder = folder(&(RECORDED.to_owned() + &rows.concat()));
    let arguments = "jobs.csv --nodes nodes.csv --queue easy";
    assert_eq!(folder.run(&format!("replay {arguments}")).stderr, "");
    let report = folder.json(&format!("replay {arguments}"));
    // Only `g` waits, from second 3 until `first` leaves node b at second 90.
    assert_eq!(report["runs"][0]["total_wait_s"], 87.0);
}

#[test]
fn a_forecast_puts_a_running_gang_back_on_its_nodes() {
    let row = |id, gang, state, limit, constraint, node: &str| {
        let at = "2027-03-01T08:00:00.000Z";
        let start = if node.is_empty() { "" } else { at };
        let end = if state == "completed" { "2027-03-01T08:01:00.000Z" } else { "" };
        format!(
            "{id},{gang},t,{state},{at},{start},{end},,{limit},1,1Gi,4,0,guaranteed,,{constraint},{node},{node}\n"
        )
    };
    let rows = [
        row("r0", "r", "running", "1h", "", "b"),
        row("w0", "w", "pending", "unlimited", UNTAINTED_A, ""),
        row("r1", "r", "completed", "9h", "", "a"),
        row("r2", "r", "running", "1h", "", "c"),
        row("r3", "r", "pending", "1h", "taint:team=x", ""),
        row("x", "", "running", "2h", "", "b"),
        row("y", "", "running", "3h", "", "c"),
        row("w1", "w", "pending", "unlimited", UNTAINTED_A, ""),
    ];
    let folder = folder(&(RECORDED.to_owned() + &rows.concat()));
    let command = "forecast jobs.csv --nodes nodes.csv --queue easy --at 2027-03-01T08:10:00Z";
    assert_eq!(folder.run(command).stderr, "");
    let forecast = folder.json(command);
    assert_eq!(forecast["teams"][0]["running"]["gpus"], 20.0);
    // `w` needs all of node b, which it would have within the hour if `r` had been packed there.
    let [waiting] = &forecast["jobs"].as_array().unwrap()[..] else { panic!("{forecast}") };
    assert_eq!((waiting["id"].as_str(), waiting["start_s"].as_f64()), (Some("w"), Some(6600.0)));
}

#[test]
fn what_cannot_work_is_refused() {
    let error = |text: &str| Reader::new().read_jobs(text.as_bytes()).unwrap_err().to_string();
    for column in ["tasks", "nodes"] {
        assert_eq!(
            error(&format!("gang,submit,duration,{column}\ng,0,1,2\n")),
            r#"line 2, column 1 (gang): "g" cannot go with several tasks or nodes; write a row for each container"#
        );
    }
    assert!(error("gang,submit,duration,after\ng,0,1,\n").ends_with("has a column for after"));
    let mut text = "gang,submit,duration,cpus\n".to_owned();
    (1..=129).for_each(|cpus| writeln!(text, "g,0,1,{cpus}").unwrap());
    assert!(error(&text).contains("128 kinds of row in one gang"), "{}", error(&text));
}

#[test]
fn rows_that_disagree_on_the_job_get_a_warning() {
    let text = "gang,submit,duration,cpus,priority\ng,0,1,1,3\ng,0,1,2,4\n";
    let trace = Reader::new().read_jobs(text.as_bytes()).unwrap();
    assert!(trace.remarks().notes().any(|note| note.ends_with("those of their first row: 1")));
}

#[test]
fn node_and_uid_change_no_reading() {
    assert_eq!(parts(&jobs("submit,duration,cpus,node\n0,1,4,2\n")[0]), [(1, 4, 0)]);
    // Only the reader of `sacct` knows that a step is no job.
    let sacct = "JobID|UID|Submit|Elapsed|NCPUS\n7|0|2027-03-01T08:00:00|01:30|1\n7.0|0|2027-03-01T08:00:00|01:30|1\n";
    assert_eq!(Reader::new().read_jobs(sacct.as_bytes()).unwrap().len(), 1);
    assert!(
        Reader::new().read_nodes(format!("{RECORDED}p,,,,,,,,,1,,,,,,,,b\n").as_bytes()).is_err()
    );
}
