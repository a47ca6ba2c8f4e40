//! `--set`, and use from before `--from`.

use insta::assert_snapshot;

use super::{PREEMPTS, QOS, Row, date, row, site, starts};
use crate::command::Folder;

const PARTITIONS: &str = "PartitionName=all PriorityJobFactor=1 PriorityTier=1 PreemptMode=REQUEUE\n\
                          PartitionName=first PriorityJobFactor=1 PriorityTier=2 PreemptMode=REQUEUE\n";
const ASSOCIATIONS: &str =
    "ParentName|Account|User|Share|GrpTRES\n|root||1|\nroot|a||1|\n|a|u1|1|\n|a|u2|1|\n";

/// One node, which a long job of low QOS fills. Jobs of two users wait behind it.
fn busy(settings: &str) -> Folder {
    let rows = [
        Row { qos: "low", ..row("1", 0, 400, 4, "") },
        row("2", 10, 100, 2, ""),
        Row { limit: 1200, ..row("3", 20, 100, 2, "") },
        Row { user: "u2", ..row("4", 30, 100, 2, "") },
        Row { qos: "high", partition: "first", ..row("5", 40, 100, 4, "") },
    ];
    site(1, settings, &rows)
        .with("partitions.txt", PARTITIONS)
        .with("associations.txt", ASSOCIATIONS)
}

#[test]
fn a_setting_plays_as_the_edited_file_does() {
    let limited = "Name|Priority|MaxTRESPU\nnormal|10|cpu=2,mem=1G\nhigh|100|\nlow|0|\n";
    let cases = [
        (
            busy(""),
            "PreemptType=preempt/qos --set preemptmode=requeue --set requeue_delay=9",
            busy(PREEMPTS),
        ),
        (busy(PREEMPTS), "PreemptType=preempt/none", busy("")),
        (busy(""), "PriorityWeightFairShare=1000", busy("PriorityWeightFairShare = 1000")),
        (busy(""), "qos.normal.MaxTRESPerUser=cpu=2", busy("").with("qos.txt", limited)),
        (busy("").with("qos.txt", limited), "qos.normal.MaxTRESPU=cpu=-1", busy("")),
        (
            busy(PREEMPTS),
            "qos.normal.Preempt=low",
            busy(PREEMPTS).with("qos.txt", QOS.replace("10|\n", "10|low\n")),
        ),
        (
            busy(""),
            "partition.all.PriorityTier=3",
            busy("").with("partitions.txt", PARTITIONS.replace("Tier=1", "Tier=3")),
        ),
        (busy(""), "user.u1.MaxJobs=1", busy("").with("qos.txt", limited)),
        (
            busy("PreemptType = preempt/partition_prio\nPreemptMode = REQUEUE"),
            "PreemptMode=CANCEL",
            busy("PreemptType = preempt/partition_prio\nPreemptMode = CANCEL")
                .with("partitions.txt", PARTITIONS.replace("REQUEUE", "CANCEL")),
        ),
    ];
    for (site, setting, edited) in cases {
        let changed = starts(&site, &format!("--set {setting}"));
        assert_eq!(changed, starts(&edited, ""), "{setting}");
        assert_ne!(changed, starts(&site, ""), "{setting}");
    }
}

#[test]
fn a_new_limit_refuses_the_jobs_that_are_above_it() {
    let site = busy("");
    let dropped = |setting| {
        site.json(&format!("replay . --set {setting}"))["runs"][0]["jobs_dropped"].as_u64().unwrap()
    };
    let cases = [
        ("partition.all.MaxTime=15:00", 1),
        ("partition.all.MaxTime=UNLIMITED", 0),
        ("qos.normal.MaxWall=9", 3),
        ("qos.high.MaxTRES=cpu=3", 1),
        ("qos.normal.MaxTRESPU=cpu=2", 0),
        ("account.a.GrpTRES=cpu=3", 2),
        ("user.u2.MaxJobs=0", 1),
        ("PreemptType=preempt/qos --set PreemptMode=CANCEL", 1),
    ];
    for (setting, count) in cases {
        assert_eq!(dropped(setting), count, "{setting}");
    }
    assert_snapshot!(site.transcript("replay . --set partition.all.MaxTime=15:00 --set partition.all.MaxTime=30:00 --set bf_window=1440"));
}

#[test]
fn a_wrong_setting_is_a_usage_error_that_names_the_nearest() {
    let site = busy("");
    let flags = [
        "--set PriorityWeightFairshar=1",
        "--set OverTimeLimit=5",
        "--set qos.high.MaxTRESPerUsr=cpu=1",
        "--set qos.hihg.MaxJobsPU=1",
        "--set qos.high.Preempt=lwo",
        "--set MaxTime=10",
        "--set bf_window",
        "--set bf_window=soon",
        "--set bf_window=soon --skip-bad",
        "--set partition.all.MaxTime=soon",
        "--set qos.high.GrpTRES=energy=1",
        "--set PreemptMode=SUSPEND",
        "--set PriorityFlags=DEPTH_OBLIVIOUS",
        "--set bf_window=1 --queue easy",
    ];
    let error = |flags| {
        let outcome = site.run(&format!("replay . {flags}"));
        assert_eq!(outcome.status, Some(2), "{flags}");
        format!(
            "{flags}\n{}\n",
            outcome.stderr.lines().find(|line| line.starts_with("error")).unwrap()
        )
    };
    assert_snapshot!(flags.map(error).concat());
}

#[test]
fn use_from_before_the_window_counts_towards_fair_share() {
    let rows = [
        row("1", 0, 500, 4, ""),
        Row { user: "u3", ..row("2", 1000, 100, 4, "") },
        row("3", 1010, 100, 4, ""),
        Row { user: "u2", ..row("4", 1020, 100, 4, "") },
    ];
    let site = site(1, "PriorityWeightFairShare = 1000", &rows);
    assert_eq!(starts(&site, "--from 900s"), "2: 1000 on n1; 3: 1200 on n1; 4: 1100 on n1");
    assert!(
        site.run("replay .")
            .stderr
            .contains("the export covers 17m and fair share has a half-life of 7d")
    );
}

#[test]
fn only_a_limit_that_newly_binds_a_job_refuses_it() {
    let qos = "Name|Priority|Flags|MaxWall|MaxTRESPU\nnormal|10|||\nhigh|100|OverPartQOS,PartitionTimeLimit|1:00:00|cpu=2\nlow|0||15:00|\n";
    let site = busy("").with("qos.txt", qos);
    let dropped = |setting| {
        site.json(&format!("replay . --set {setting}"))["runs"][0]["jobs_dropped"].as_u64()
    };
    let cases = [
        ("qos.high.MaxTRESPU=cpu=3", 0),
        ("partition.first.MaxTime=1", 0),
        ("partition.first.QoS=low --set qos.low.MaxWall=9", 1),
        ("partition.all.QoS=low", 1),
    ];
    for (setting, count) in cases {
        assert_eq!(dropped(setting), Some(count), "{setting}");
    }
}

#[test]
fn a_setting_that_no_job_is_under_gets_a_warning() {
    let site = busy("").with("qos.txt", format!("{QOS}idle|0|\n"));
    let warnings =
        site.run("replay . --set qos.idle.MaxJobsPU=1 --set qos.high.GrpTRES=gres/fpag=1").stderr;
    assert!(warnings.contains(r#"no job in jobs.txt has the qos "idle""#), "{warnings}");
    assert!(warnings.contains(r#"no job in jobs.txt has the TRES "gres/fpag""#), "{warnings}");
}

#[test]
fn added_nodes_share_an_outage_of_the_whole_machine_and_no_other() {
    let events = |hosts: &[&str]| {
        let rows = hosts.iter().map(|host| format!("{host}|{}|{}|DOWN\n", date(5), date(500)));
        "NodeName|TimeStart|TimeEnd|State\n".to_owned() + &rows.collect::<String>()
    };
    let with = |hosts| {
        site(2, "", &[row("1", 0, 1, 4, ""), Row { nodes: 2, ..row("2", 10, 10, 8, "") }])
            .with("events.txt", events(hosts))
    };
    assert!(starts(&with(&["n1", "n2"][..]), "--scale-nodes 2").contains("2: 500 on"));
    assert!(starts(&with(&["n1"]), "--scale-nodes 2").contains("2: 10 on"));
}

#[test]
fn a_limit_that_the_files_give_is_not_inferred_again_so_that_it_can_be_raised() {
    // Bursts of five jobs run one at a time. The scheduler stood still for the first two hours.
    let job = |number: u32| {
        let (burst, late) = (number / 5, if number < 25 { 7200 } else { 0 });
        let submit = burst * 1500;
        let start = if late > 0 {
            late + number * 60
        } else {
            (submit + number % 5 * 300).max(8700 + (number - 25) * 60)
        };
        let user = if burst % 2 == 0 { "u1" } else { "u2" };
        Row {
            user,
            eligible: submit,
            ..row((number + 1).to_string(), submit, if number < 40 { 60 } else { 300 }, 1, "")
                .held_until(start)
        }
    };
    let site = site(1, "", &(0..250).map(job).collect::<Vec<_>>())
        .with("qos.txt", "Name|Priority|MaxJobsPU\nnormal|0|1\n");
    let output = site.json("replay . --set qos.normal.MaxJobsPU=4 --repeats 0");
    let run = &output["runs"][0];
    assert_eq!(output["inferred"]["caps"], serde_json::json!([]));
    assert!(!output["inferred"]["outages"].as_array().unwrap().is_empty());
    assert!(
        run["p50_wait_s"] == 0.0 && run["baseline"]["p50_wait_s"].as_f64() >= Some(300.0),
        "{run}"
    );
}
