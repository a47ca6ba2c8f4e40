//! Forecasts from what Slurm prints.

use super::column;
use crate::command::Folder;

const HEADER: &str = "JobID|User|Account|Partition|Submit|Eligible|Start|End|Elapsed|Timelimit|State|NodeList|ReqTRES\n";

/// Job 1 has `n2` until 12:00.
const RUNNING: &str = "1|u1|a|batch|T10:00:00|T10:00:00|T10:00:00|Unknown|01:00:00|02:00:00|RUNNING|n2|cpu=4,node=1\n";

/// Exported at 11:00. Only `n2` is in the partition `big`.
fn site(rows: &str, state_of_n1: &str) -> Folder {
    let node = |name, state, partitions| {
        format!(
            "NodeName={name} CPUTot=4 RealMemory=1000 State={state} Partitions={partitions}\n\n"
        )
    };
    Folder::new()
        .with("jobs.txt", [HEADER, RUNNING, rows].concat().replace("|T1", "|2027-03-01T1"))
        .with("nodes.txt", node("n1", state_of_n1, "batch") + &node("n2", "ALLOCATED", "batch,big"))
        .with("config.txt", "SchedulerType = sched/backfill\nPriorityType = priority/multifactor\nPriorityWeightAge = 1000\nAccountingStorageEnforce = limits\n")
        .with("period.txt", "Start=2027-03-01T00:00:00\nEnd=2027-03-01T11:00:00\nTimeZone=UTC\n")
}

fn pending(id: &str, partition: &str, eligible: &str) -> String {
    format!(
        "{id}|u2|a|{partition}|T10:30:00|{eligible}|Unknown|Unknown|00:00:00|00:10:00|PENDING|None assigned|cpu=4,node=1\n"
    )
}

#[test]
fn a_running_job_is_on_its_recorded_nodes() {
    let folder =
        site(&(pending("2", "big", "T10:30:00") + &pending("3", "batch", "T10:30:00")), "IDLE");
    assert_eq!(column(&folder.json("forecast ."), "start_s"), "3 0.0, 2 3600.0");
    // The log alone has no end of the export, but says for how long job 1 has run.
    assert_eq!(
        column(&folder.json("forecast jobs.txt --nodes nodes.txt"), "start_s"),
        "3 0.0, 2 3600.0"
    );
}

#[test]
fn a_node_that_is_down_stays_so_and_that_is_said() {
    let forecast = site(&pending("2", "batch", "T10:30:00"), "DOWN*").json("forecast .");
    assert_eq!(column(&forecast, "start_s"), "2 3600.0");
    assert!(
        forecast["warnings"]
            .to_string()
            .contains("nodes that are out of service, and are taken to stay so: 1")
    );
}

#[test]
fn a_job_that_is_not_eligible_has_a_reason_and_no_start() {
    let forecast = site(&pending("2", "batch", "Unknown"), "IDLE").json("forecast .");
    assert_eq!(
        ["cause", "place", "start_s", "likely_start_s"].map(|key| column(&forecast, key)),
        ["2 \"hold\"", "2 null", "2 null", "2 null"]
    );
}

#[test]
fn every_waiting_task_of_an_array_is_in_the_way() {
    let folder = site(
        &(pending("2_[1-30]", "big", "T10:30:00") + &pending("3", "big", "T10:40:00")),
        "IDLE",
    );
    assert_eq!(column(&folder.json("forecast ."), "start_s"), "2_[1-30] 3600.0, 3 21600.0");
    for id in ["2", "2_7"] {
        assert_eq!(column(&folder.json(&format!("forecast . --job {id}")), "place"), "2_[1-30] 1");
    }
    assert_eq!(folder.run("forecast . --job 2_31").status, Some(1));
}

#[test]
fn a_setting_changes_the_starts() {
    let rows = pending("2", "big", "T10:30:00")
        + &pending("3", "big", "T10:40:00").replace("cpu=4", "cpu=3");
    let forecast = site(&rows, "IDLE")
        .json("forecast . --set PriorityWeightJobSize=100000 --set PriorityFavorSmall=yes");
    assert_eq!(column(&forecast, "start_s"), "3 3600.0, 2 4200.0");
    assert_eq!(forecast["jobs"][0]["baseline"]["start_s"], 4200.0);
}

#[test]
fn a_job_that_a_preemption_ended_does_not_run() {
    let preempted = "2|u1|a|batch|T10:00:00|T10:00:00|T10:00:00|T10:05:00|00:05:00|05:00:00|PREEMPTED|n1|cpu=4,node=1\n";
    let forecast = site(&(preempted.to_owned() + &pending("3", "batch", "T10:30:00")), "IDLE")
        .json("forecast .");
    assert_eq!((&*column(&forecast, "start_s"), &forecast["learnt_from"]), ("3 0.0", &0.into()));
}

#[test]
fn a_job_runs_until_it_is_preempted_and_waits_only_then() {
    let runs = "2|u1|a|batch|T10:00:00|T10:00:00|T10:00:00|T10:20:00|00:20:00|05:00:00|PREEMPTED|n1|cpu=4,node=1\n\
        2|u1|a|batch|T10:20:00|T10:20:00|T10:40:00|Unknown|00:20:00|05:00:00|RUNNING|n1|cpu=4,node=1\n";
    let folder = site(runs, "ALLOCATED");
    let running = ["10:10", "10:30", "10:50"]
        .map(|time| folder.json(&format!("forecast . --at 2027-03-01T{time}"))["running"].take());
    assert_eq!(running, [2, 1, 2]);
}

#[test]
fn a_job_that_is_not_eligible_waits_for_the_jobs_that_its_submit_line_names() {
    let folder = site(&pending("2", "batch", "Unknown"), "IDLE");
    let lines = ["SubmitLine", "sbatch run.sh", "sbatch --dependency=afterok:1 run.sh"];
    let jobs: Vec<_> = folder
        .read("jobs.txt")
        .lines()
        .zip(lines)
        .map(|(row, line)| format!("{row}|{line}"))
        .collect();
    let forecast = folder.with("jobs.txt", jobs.join("\n")).json("forecast .");
    assert_eq!(
        ["cause", "start_s"].map(|key| column(&forecast, key)),
        ["2 \"dependency\"", "2 3600.0"]
    );
}

#[test]
fn a_job_that_needs_a_node_that_is_down_says_so() {
    let wide = pending("2", "batch", "T10:30:00").replace("cpu=4,node=1", "cpu=8,node=2");
    let forecast = site(&wide, "IDLE+DRAIN").json("forecast .");
    assert_eq!(
        ["cause", "likely_start_s"].map(|key| column(&forecast, key)),
        ["2 \"outage\"", "2 null"],
        "{forecast}"
    );
}

#[test]
fn dates_are_in_the_zone_of_the_site() {
    let period = "Start=2027-03-01T00:00:00\nEnd=2027-03-01T11:00:00\nTimeZone=Europe/Helsinki\n";
    let folder = site(&pending("2", "big", "T10:30:00"), "IDLE").with("period.txt", period);
    assert_eq!(folder.json("forecast . --at 2027-03-01T10:45")["now"], "2027-03-01T08:45:00Z");
}
