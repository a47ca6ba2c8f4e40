use insta::assert_snapshot;

use super::{PREEMPTS, Row, date, row, runs, site, starts};

/// Job 2 preempted job 1, which then ran again.
fn preempted() -> [Row; 3] {
    let victim = Row { qos: "low", ..row("1", 0, 100, 4, "") };
    [
        Row { end: Some(20), state: "PREEMPTED", ..victim.clone() },
        Row { qos: "high", ..row("2", 20, 5, 4, "") },
        Row { submit: 20, eligible: 30, start: Some(30), end: Some(130), ..victim },
    ]
}

#[test]
fn the_runs_of_a_preempted_job_are_one_job() {
    let requeues = site(1, PREEMPTS, &preempted());
    assert_eq!(starts(&requeues, ""), "1: 0 on n1, 30 on n1; 2: 20 on n1");
    assert_eq!(starts(&requeues, "--scale-nodes 2"), "1: 0 on n1; 2: 20 on n1+1");
    assert_eq!(starts(&site(1, "", &preempted()), ""), "1: 0 on n1; 2: 100 on n1");
    let cancels = site(1, &PREEMPTS.replace("REQUEUE", "CANCEL"), &preempted());
    assert_eq!(starts(&cancels, ""), "1: 0 on n1; 2: 20 on n1");
    assert_snapshot!(requeues.transcript("replay . --explain 1"));
}

#[test]
fn a_job_waits_for_its_parent_at_any_load_whether_that_is_said_or_inferred() {
    for options in [Some("-d afterok:1".into()), None] {
        let child = Row { options, ..row("2", 10, 10, 1, "").held_until(100) };
        let site = site(2, "", &[row("1", 0, 100, 1, ""), child]);
        for load in ["0.5", "1", "10"] {
            assert_eq!(starts(&site, &format!("--scale-load {load}")), "1: 0 on n1; 2: 100 on n1");
        }
    }
}

#[test]
fn a_parent_that_cannot_run_counts_as_running_elsewhere() {
    let child = row("2", 10, 10, 1, "-d afterok:1").held_until(100);
    let site = site(1, "", &[Row { partition: "gone", ..row("1", 0, 100, 1, "") }, child]);
    assert_eq!(starts(&site, ""), "2: 100 on n1");
}

#[test]
fn the_dependants_of_a_job_that_never_started_wait_until_it_is_cancelled() {
    let child = row("2", 1, 10, 1, "-d afterany:1").held_until(500);
    let parent = row("1", 0, 0, 1, "").unstarted(Some(500));
    assert_eq!(site(2, "", &[parent.clone(), child.clone()]).starts(".")["2"], 500);
    let too_wide = Row { reservation: "r", nodes: 2, cpus: 8, ..parent };
    let rows = format!(
        "Name|TimeStart|TimeEnd|NodeName\nr|{}|{1}|n1\nr|{1}|{2}|n[1-2]\n",
        date(0),
        date(5000),
        date(9000)
    );
    assert_eq!(
        site(4, "", &[too_wide, child]).with("reservations.txt", rows).starts(".")["2"],
        500
    );
}

#[test]
fn a_requeued_task_does_not_raise_its_throttle() {
    let task = |id, submit| row(id, submit, 10, 1, "-a 1-2%1");
    let rows = [
        Row { state: "PREEMPTED", ..task("1_1", 0) },
        task("1_2", 0).held_until(10),
        task("1_1", 10).held_until(20),
    ];
    assert_eq!(starts(&site(1, "", &rows), ""), "1_1: 0 on n1; 1_2: 10 on n1");
}

#[test]
fn a_job_that_a_licence_held_goes_before_later_ones_although_many_ahead_have_no_room() {
    let mut rows = vec![row("1", 0, 500, 4, "-w n1"), row("2", 0, 10, 4, "-L cad")];
    rows.extend((10..90).map(|id| row(id.to_string(), 1, 1, 1, "-L cad -w n1")));
    rows.extend([row("3", 2, 10, 4, "-L cad"), row("4", 3, 10, 4, "")]);
    let starts = site(2, "Licenses = cad:1", &rows).starts(".");
    assert_eq!([starts["3"], starts["4"]], [10, 20]);
}

#[test]
fn a_throttle_holds_on_any_machine_and_is_at_least_what_was_seen() {
    let task = |task: u32, start| row(format!("1_{task}"), 0, 10, 1, "-a 1-3%1").held_until(start);
    let one_by_one = site(1, "", &[task(1, 0), task(2, 10), task(3, 20)]);
    assert_eq!(
        starts(&one_by_one, "--scale-nodes 4"),
        "1_1: 0 on n1; 1_2: 10 on n1; 1_3: 20 on n1"
    );
    let raised = site(1, "", &[task(1, 0), task(2, 0), task(3, 10)]);
    assert_eq!(starts(&raised, ""), "1_1: 0 on n1; 1_2: 0 on n1; 1_3: 10 on n1");
}

#[test]
fn a_task_takes_no_slot_while_it_waits_for_its_parent() {
    let child = |id, start| row(id, 1, 10, 1, "-a 1-2%1 -d aftercorr:1").held_until(start);
    let rows =
        [row("1_1", 0, 500, 1, ""), row("1_2", 0, 10, 1, ""), child("3_1", 500), child("3_2", 10)];
    assert_eq!(
        starts(&site(1, "", &rows), ""),
        "1_1: 0 on n1; 1_2: 0 on n1; 3_1: 500 on n1; 3_2: 10 on n1"
    );
}

#[test]
fn a_job_that_never_started_holds_its_booking_until_it_is_cancelled() {
    let rows = [
        row("1", 0, 300, 2, ""),
        row("2", 10, 0, 4, "").unstarted(Some(50)),
        row("3", 20, 10, 1, ""),
    ];
    assert_eq!(starts(&site(1, "", &rows), ""), "1: 0 on n1; 3: 50 on n1");
}

#[test]
fn a_job_that_never_started_takes_no_time_and_stops_nobody_before_the_export() {
    for cancelled in [None, Some(400)] {
        let idle = Row { qos: "high", ..row("2", 10, 0, 4, "").unstarted(cancelled) };
        let rows = [Row { qos: "low", ..row("1", 0, 30, 4, "") }, idle, row("3", 100, 400, 4, "")];
        assert_eq!(starts(&site(1, PREEMPTS, &rows), ""), "1: 0 on n1; 2: 30 on n1; 3: 100 on n1");
    }
}

#[test]
fn jobs_that_run_or_wait_at_the_export_go_on_to_their_limits() {
    let running = Row { end: None, state: "RUNNING", ..row("1", 0, 0, 4, "") };
    let site = site(1, "", &[running, row("2", 10, 0, 4, "").unstarted(None)]);
    let ends: Vec<_> = runs(&site, "").into_iter().map(|run| (run.end_s, run.outcome)).collect();
    assert_eq!(ends, [(600.0, "finished".into()), (1200.0, "unrecorded".into())]);
    let limited = site.with(
        "partitions.txt",
        "PartitionName=all PriorityJobFactor=1 PriorityTier=1 MaxTime=05:00",
    );
    assert_eq!(starts(&limited, ""), "1: 0 on n1");
}

#[test]
fn a_job_is_taken_to_be_exclusive_only_if_it_filled_its_own_nodes() {
    let rounded_up =
        |id| Row { asked_cpus: Some(3), hosts: "big", options: None, ..row(id, 0, 10, 4, "") };
    let nodes = "NodeName=big CPUTot=16 RealMemory=99 Weight=1\nNodeName=n1 CPUTot=4 RealMemory=99 Weight=2";
    let together = site(0, "", &[rounded_up("1"), rounded_up("2")]).with("nodes.txt", nodes);
    assert_eq!(starts(&together, ""), "1: 0 on big; 2: 0 on big");
    let alone = |id| Row { hosts: "n1", ..rounded_up(id) };
    let apart = site(0, "", &[alone("1"), alone("2")]).with("nodes.txt", nodes);
    assert_eq!(starts(&apart, ""), "1: 0 on big; 2: 0 on n1");
}

#[test]
fn a_list_of_partitions_has_only_those_that_would_take_the_job() {
    let on_first = |row| Row { partition: "first", ..row };
    let rows = [row("1", 0, 100, 4, ""), row("2", 1, 10, 4, "-p first,rest")].map(on_first);
    let with = |setting| {
        let partitions = format!(
            "PartitionName=first PriorityJobFactor=1 PriorityTier=1\nPartitionName=rest PriorityJobFactor=1 PriorityTier=1 {setting}"
        );
        starts(&site(2, "", &rows).with("partitions.txt", partitions), "")
    };
    for open in ["AllowGroups=ALL AllowAccounts=a,b AllowQos=ALL MaxNodes=UNLIMITED", "DenyQos=low"]
    {
        assert_eq!(with(open), "1: 0 on n1; 2: 1 on n2", "{open}");
    }
    for closed in [
        "AllowAccounts=b",
        "DenyAccounts=a",
        "AllowQos=high",
        "AllowGroups=staff",
        "State=DOWN",
        "MaxTime=05:00",
        "MinNodes=2",
    ] {
        assert_eq!(with(closed), "1: 0 on n1; 2: 100 on n1", "{closed}");
    }
}

#[test]
fn a_job_waits_for_its_reservation_to_gain_the_nodes_that_it_needs() {
    let wide =
        Row { reservation: "r", nodes: 2, hosts: "n[1-2]", limit: 60, ..row("1", 0, 10, 8, "") };
    let rows = format!(
        "Name|TimeStart|TimeEnd|NodeName\nr|{}|{1}|n1\nr|{1}|{2}|n[1-2]\n",
        date(0),
        date(200),
        date(900)
    );
    assert_eq!(starts(&site(4, "", &[wide]).with("reservations.txt", rows), ""), "1: 200 on n1 n2");
}

#[test]
fn two_reservations_share_a_node_with_a_job_that_has_a_list_of_partitions() {
    let job = Row {
        reservation: "inner",
        partition: "rest",
        limit: 60,
        ..row("1", 0, 10, 1, "-p first,rest")
    };
    let rows = format!(
        "Name|TimeStart|TimeEnd|NodeName|Flags\nouter|{0}|{1}|n[2-3]|OVERLAP\ninner|{0}|{1}|n3|OVERLAP\n",
        date(0),
        date(900)
    );
    assert_eq!(starts(&site(3, "", &[job]).with("reservations.txt", rows), ""), "1: 0 on n3");
}

#[test]
fn a_freed_licence_goes_to_the_first_job_that_can_use_it_however_far_back_that_is() {
    let mut rows = vec![row("1", 0, 500, 4, "-w n1"), row("2", 0, 10, 1, "-L cad")];
    rows.extend((10..150).map(|id| row(id.to_string(), 1, 1, 1, "-L cad -w n1")));
    rows.push(row("3", 2, 10, 1, "-L cad"));
    assert_eq!(site(2, "Licenses = cad:1", &rows).starts(".")["3"], 10);
}

#[test]
fn more_nodes_bring_their_generic_resources() {
    let site = site(2, "", &["1", "2"].map(|id| row(id, 0, 10, 1, "--gres=fpga:2")))
        .with("more.txt", "NodeName=x CPUTot=4 RealMemory=1000 Partitions=all Gres=fpga:2");
    assert_eq!(starts(&site, ""), "1: 0 on n1; 2: 10 on n1");
    assert_eq!(starts(&site, "--add-nodes more.txt"), "1: 0 on n1; 2: 0 on x");
    assert_eq!(starts(&site, "--scale-nodes 2"), "1: 0 on n1; 2: 0 on n1+1");
}

#[test]
fn bad_bytes_do_harm_in_an_option_and_not_in_a_command() {
    let outcome = |options| {
        let site = site(1, "", &[row("1", 0, 10, 1, options)]);
        let bytes: Vec<_> = site
            .read("jobs.txt")
            .bytes()
            .map(|byte| if byte == b'~' { 0xe9 } else { byte })
            .collect();
        site.with("jobs.txt", bytes).run("replay .")
    };
    assert_eq!(outcome("-J caf~ --wrap echo \"caf~ | wc").status, Some(0));
    assert!(outcome("-L caf~").stderr.contains("--encoding windows-1252"));
}

#[test]
fn what_is_inferred_is_counted_and_no_default_is_named() {
    let bare = |row| Row { options: None, ..row };
    let rows = [
        bare(Row { asked_cpus: Some(1), ..row("1", 0, 100, 4, "") }),
        bare(row("2", 10, 10, 1, "").held_until(100)),
        bare(row("3_1", 200, 10, 1, "")),
        bare(row("3_2", 200, 10, 1, "").held_until(210)),
        row("5_[1-99]", 300, 0, 1, "-a 1-99").unstarted(None),
        row("6", 300, 10, 1, "-d after:2 -w gone -L cad").held_until(310),
        Row { constraint: "removed", ..row("7", 300, 10, 1, "--gres=scratch:5") },
    ];
    let defaults = "SchedulerParameters = (null)\nPreemptType = preempt/none\nPreemptMode = OFF\nOverTimeLimit = 0 min\nTopologyPlugin = topology/default";
    assert_snapshot!(site(2, defaults, &rows).run("replay .").stderr);
}
