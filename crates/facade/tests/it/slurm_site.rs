//! `allotter replay FOLDER`: a Slurm site's export.

use std::collections::BTreeMap;
use std::fmt::Write;

use allotter::queue::Policy;
use allotter::sim::{Record, Simulation};
use allotter::trace::Reader;
use allotter::{Placement, Queue, Resource};
use insta::assert_snapshot;
use proptest::prelude::*;

use crate::command::Folder;

const HEADER: &str = "JobID|User|Account|QOS|Partition|Reservation|Submit|Start|Elapsed|Timelimit|NodeList|AllocTRES\n";

const ASSOCIATIONS: &str = "\
ParentName|Account|User|Partition|Share|GrpJobs|GrpTRES|MaxJobs
|root|||1|||
root|a|||1|||
|a|u1||1|||
|a|u2||1|||
root|b|||1|||
|b|u3||1|||
";

fn date(minute: u32) -> String {
    format!("2024-03-{:02}T{:02}:{:02}:00", 1 + minute / 1440, minute / 60 % 24, minute % 60)
}

/// Times are in minutes.
#[derive(Debug, Clone, Copy)]
struct Job {
    user: u32,
    qos: &'static str,
    partition: &'static str,
    reservation: &'static str,
    submit: u32,
    start: u32,
    run: u32,
    limit: u32,
    hosts: &'static str,
    nodes: u32,
    cpus: u32,
}

/// Of user 1, with its run time as its limit. A node has 4 CPUs.
fn job(submit: u32, run: u32, nodes: u32, cpus: u32) -> Job {
    Job {
        user: 1,
        qos: "normal",
        partition: "all",
        reservation: "",
        submit,
        start: submit,
        run,
        limit: run,
        hosts: "n1",
        nodes,
        cpus,
    }
}

fn site(nodes: u32, settings: &str, jobs: &[Job]) -> Folder {
    let (mut log, mut machine) = (HEADER.to_owned(), String::new());
    for (
        id,
        &Job { user, qos, partition, reservation, submit, start, run, limit, hosts, nodes, cpus },
    ) in (1..).zip(jobs)
    {
        let (account, submit, start) =
            (if user < 3 { "a" } else { "b" }, date(submit), date(start));
        writeln!(log, "{id}|u{user}|{account}|{qos}|{partition}|{reservation}|{submit}|{start}|{run}:00|{limit}:00|{hosts}|cpu={cpus},mem=1M,node={nodes}").unwrap();
    }
    for node in 1..=nodes {
        let partitions = if node == 1 { "all,first" } else { "all" };
        writeln!(
            machine,
            "NodeName=n{node} CPUTot=4 RealMemory=1000 State=IDLE Partitions={partitions}"
        )
        .unwrap();
    }
    let config = format!(
        "SchedulerType = sched/backfill\nSchedulerParameters = bf_interval=1,bf_resolution=1\n{settings}"
    );
    Folder::new()
        .with("jobs.txt", log)
        .with("nodes.txt", machine)
        .with("config.txt", config)
        .with("associations.txt", ASSOCIATIONS)
}

fn starts(site: &Folder, flags: &str) -> Vec<u64> {
    site.starts(&format!(". {flags}")).values().map(|seconds| seconds / 60).collect()
}

#[test]
fn a_booking_takes_its_nodes_whole() {
    let site =
        site(1, "", &[job(0, 10, 1, 2), job(1, 10, 1, 3), job(2, 60, 1, 1), job(3, 5, 1, 1)]);
    assert_eq!(starts(&site, ""), [0, 10, 10, 3]);
    assert_eq!(starts(&site, "--queue easy"), [0, 10, 2, 3]);
}

#[test]
fn only_the_first_jobs_within_the_window_are_booked() {
    let jobs = [job(0, 100, 1, 2), job(1, 10, 1, 4), job(2, 200, 1, 1), job(80, 200, 1, 1)];
    assert_eq!(starts(&site(1, "", &jobs), ""), [0, 100, 110, 110]);
    let short = site(1, "SchedulerParameters = bf_window=30", &jobs);
    assert_eq!(starts(&short, ""), [0, 280, 2, 80]);
    let late = [jobs[0], jobs[1], jobs[3]];
    assert_eq!(starts(&site(1, "SchedulerParameters = bf_window=30", &late), ""), [0, 100, 110]);
}

#[test]
fn no_job_starts_behind_the_depth() {
    let jobs = [job(0, 10, 1, 2), job(1, 10, 1, 4), job(2, 1, 1, 1)];
    assert_eq!(starts(&site(1, "", &jobs), ""), [0, 10, 2]);
    assert_eq!(starts(&site(1, "", &jobs), "--depth 1"), [0, 10, 20]);
    assert_eq!(starts(&site(1, "SchedulerType = sched/builtin", &jobs), ""), [0, 10, 20]);
}

#[test]
fn each_factor_orders_the_jobs() {
    let order = |settings, last: Job| {
        let site = site(1, settings, &[job(0, 10, 1, 4), job(1, 10, 1, 3), last])
            .with("qos.txt", "Name|Priority\nnormal|1\nhigh|5\n")
            .with("partitions.txt", "PartitionName=all PriorityJobFactor=1 PriorityTier=1\nPartitionName=first PriorityJobFactor=1 PriorityTier=2");
        starts(&site, "")[2] == 10
    };
    let last = job(2, 10, 1, 4);
    assert!(!order("", Job { user: 3, qos: "high", ..last }));
    assert!(order("PriorityWeightFairShare = 100", Job { user: 3, ..last }));
    assert!(order("PriorityWeightQOS = 100", Job { qos: "high", ..last }));
    assert!(order("PriorityWeightJobSize = 100", last));
    assert!(!order("PriorityWeightJobSize = 100\nPriorityFavorSmall = Yes", last));
    assert!(!order(
        "PriorityWeightJobSize = 100\nPriorityWeightAge = 1000\nPriorityMaxAge = 00:20:00",
        last
    ));
    assert!(!order("PriorityWeightJobSize = 100\nPriorityType = priority/basic", last));
    assert!(order("PriorityWeightAge = 100000", Job { partition: "first", ..last }));
}

#[test]
fn among_tenants_a_booked_job_keeps_its_turn_when_another_outranks_it() {
    let urgent = Job { user: 3, qos: "high", ..job(2, 10, 1, 4) };
    let site = site(1, "PriorityWeightQOS = 100", &[job(0, 10, 1, 4), job(1, 10, 1, 4), urgent])
        .with("qos.txt", "Name|Priority\nnormal|1\nhigh|5\n")
        .with("tenants.toml", "");
    assert_eq!(starts(&site, ""), [0, 20, 10]);
    assert_eq!(starts(&site, "--tenants tenants.toml"), [0, 10, 20]);
}

#[test]
fn past_use_decays() {
    let third = |job| Job { user: 3, ..job };
    let jobs = [
        job(0, 100, 1, 4),
        third(job(1000, 20, 1, 4)),
        third(job(1001, 10, 1, 4)),
        job(1002, 10, 1, 4),
    ];
    let with = |half_life| {
        site(
            1,
            &format!("PriorityWeightFairShare = 100\nPriorityDecayHalfLife = {half_life}"),
            &jobs,
        )
    };
    assert_eq!(starts(&with("00:00:00"), "")[2..], [1020, 1030]);
    assert_eq!(starts(&with("01:00:00"), "")[2..], [1030, 1020]);
}

#[test]
fn a_job_over_a_limit_is_passed_over_and_says_so() {
    let jobs = [job(0, 10, 1, 1), job(0, 10, 1, 4), Job { user: 3, ..job(1, 60, 1, 1) }];
    let limited = |settings| {
        site(1, settings, &jobs)
            .with("associations.txt", ASSOCIATIONS.replace("u1||1|||", "u1||1|||1"))
    };
    assert_eq!(starts(&limited(""), ""), [0, 61, 1]);
    assert_eq!(starts(&limited("AccountingStorageEnforce = none"), ""), [0, 10, 20]);
    assert_eq!(starts(&limited("").with("teams.toml", ""), "--tenants teams.toml"), [0, 10, 20]);
    assert_snapshot!(limited("PriorityWeightFairShare = 100").transcript("replay . --explain 2"));
}

#[test]
fn reservations_are_known_beforehand_and_outages_are_not() {
    let reservations = format!(
        "Name|TimeStart|TimeEnd|NodeName|Flags\nclass|{0}|{2}|n2|\nupgrade|{1}|{3}|n[1-2]|MAINT\n",
        date(10),
        date(30),
        date(100),
        date(40)
    );
    let in_class = Job { reservation: "class", ..job(1, 30, 1, 4) };
    let site = site(2, "", &[job(0, 5, 2, 8), job(1, 35, 1, 4), in_class, job(200, 5, 2, 8)])
        .with("reservations.txt", reservations)
        .with("events.txt", format!("NodeName|TimeStart|TimeEnd|State\nn1|{}|{}|DRAIN\nn1|{}|{}|DOWN*\nn2|{0}|Unknown|IDLE+POWERED_DOWN\n", date(50), date(210), date(205), date(220)));
    assert_eq!(starts(&site, ""), [0, 40, 40, 220]);
}

#[test]
fn a_job_that_misses_an_occurrence_takes_the_next_and_then_runs_outside() {
    let daily = Job { reservation: "daily", limit: 30, ..job(5, 10, 1, 4) };
    let rows =
        [0, 100].map(|from| format!("daily|{}|{}|n1\n", date(from), date(from + 15))).concat();
    let site = site(1, "", &[daily; 4])
        .with("reservations.txt", format!("Name|TimeStart|TimeEnd|NodeName\n{rows}"));
    assert_eq!(starts(&site, ""), [0, 95, 105, 115], "counted from the first submission");
}

#[test]
fn a_long_array_does_not_fill_the_depth() {
    let mut jobs = vec![job(0, 10, 1, 3); 30];
    jobs.push(job(1, 5, 1, 1));
    let site = site(1, "SchedulerParameters = bf_max_job_test=25", &jobs);
    assert_eq!(site.starts(".")["31"], 3000);
    let rows: Vec<_> = site
        .read("jobs.txt")
        .lines()
        .map(|row| if row.contains("cpu=3") { format!("7_{row}") } else { row.into() })
        .collect();
    assert_eq!(site.with("jobs.txt", rows.join("\n")).starts(".")["31"], 60);
}

#[test]
fn only_a_noted_period_puts_running_jobs_in_place() {
    let running = Job { start: 30, hosts: "n2", ..job(0, 60, 1, 4) };
    let waiting = Job { start: 70, partition: "first", ..job(10, 10, 1, 4) };
    let site = site(2, "", &[running, waiting, Job { start: 90, ..job(65, 30, 2, 8) }]);
    assert_eq!(starts(&site, ""), [0, 60, 70]);
    let site =
        site.with("period.txt", format!("Start={}\nEnd={}\nTimeZone=UTC\n", date(60), date(100)));
    assert_eq!(starts(&site, ""), [30, 60, 90]);
    let run = &site.json("replay .")["runs"][0];
    let figures =
        ["jobs", "total_wait_s", "makespan_s", "utilisation"].map(|key| run[key].as_f64());
    assert_eq!(figures, [2.0, 1500.0, 2400.0, 0.75].map(Some));
}

#[test]
fn what_is_assumed_or_not_modelled_is_said() {
    let settings = "PreemptType = preempt/qos\nPreemptMode = GANG,SUSPEND\nResvOverRun = 5 min\nOverTimeLimit = 0 min\nSchedulerParameters = bf_continue,bf_max_job_user=20,bf_interval=60\n";
    let site =
        site(1, settings, &[Job { user: 9, qos: "gone", reservation: "old", ..job(0, 5, 1, 1) }])
            .with(
                "qos.txt",
                "Name|Priority|GrpTRESMins|MaxTRESPU\nnormal|1|cpu=100|gres/gpu:a100=2\n",
            )
            .with(
                "events.txt",
                format!(
                    "NodeName|TimeStart|TimeEnd|State\nn1|{0}|{1}|BROKEN\nn9|{0}|{1}|DOWN\n",
                    date(0),
                    date(9)
                ),
            )
            .with("partitions.txt", "PartitionName=all PriorityJobFactor=1 PriorityTier=1 LLN=YES");
    assert_snapshot!(site.transcript("replay ."));
}

#[test]
fn a_bad_file_is_named_with_its_line() {
    let bad = [
        ("config.txt", "SchedulerType = sched/backfill\nPriorityWeightAge = lots".to_owned()),
        ("config.txt", "command not found".into()),
        ("associations.txt", ASSOCIATIONS.replace("root|b", "b|b")),
        ("associations.txt", format!("{ASSOCIATIONS}|b|u3||2|||\n")),
        ("associations.txt", ASSOCIATIONS.replace("root|b|||1||", "root|b|||1||cpu=many")),
        ("qos.txt", "      Name   Priority\n    normal          0\n".into()),
        ("partitions.txt", "PartitionName=all".into()),
        (
            "events.txt",
            format!("NodeName|TimeStart|TimeEnd|State\nn1|{}|{}|DOWN\n", date(5), date(4)),
        ),
        (
            "reservations.txt",
            format!("Name|TimeStart|TimeEnd|NodeName\nr|{}|{}|n[1-\n", date(4), date(5)),
        ),
        ("events.txt", "NodeName|TimeStart|TimeEnd|State\nn1|45352.1|45352.2|DOWN\n".into()),
        ("period.txt", format!("Start={0}\nEnd={0}", date(0))),
    ];
    let mut all = bad
        .map(|(name, text)| site(1, "", &[job(0, 5, 1, 1)]).with(name, text).run("replay .").stderr)
        .concat();
    all += &site(1, "", &[job(0, 5, 1, 1)]).transcript("replay jobs.txt --queue slurm");
    assert_snapshot!(all);
}

fn any_job() -> impl Strategy<Value = Job> {
    let (qos, partition) = (
        prop::sample::select(&["normal", "high"][..]),
        prop::sample::select(&["all", "all", "first"][..]),
    );
    (1..4_u32, qos, partition, 0..40_u32, (1..30_u32, 0..20_u32), 1..4_u32, 1..5_u32).prop_map(
        |(user, qos, partition, submit, (run, spare), nodes, cpus)| {
            let nodes = if partition == "first" { 1 } else { nodes };
            Job {
                user,
                qos,
                partition,
                limit: run + spare,
                ..job(submit, run, nodes, nodes * cpus)
            }
        },
    )
}

proptest! {
    #![proptest_config(crate::fixtures::seeded(48))]

    #[test]
    fn every_job_runs_and_no_limit_is_passed(jobs in prop::collection::vec(any_job(), 1..70), depth in prop::sample::select(&[2, 40, 500][..]), window in 10..400) {
        let settings = format!("PriorityWeightFairShare = 100\nPriorityWeightAge = 90\nPriorityMaxAge = 30:00\nSchedulerParameters = bf_max_job_test={depth},bf_window={window}");
        let site = site(3, &settings, &jobs)
            .with("associations.txt", ASSOCIATIONS.replace("root|a|||1||", "root|a|||1||cpu=9").replace("u3||1|||", "u3||1|||2"))
            .with("qos.txt", "Name|Priority|GrpJobs\nnormal|1|\nhigh|5|1\n")
            .with("events.txt", format!("NodeName|TimeStart|TimeEnd|State\nn2|{}|{}|DRAIN\n", date(45), date(70)))
            .with("reservations.txt", format!("Name|TimeStart|TimeEnd|NodeName\nr|{}|{}|n1\n", date(90), date(120)));
        let export = Reader::new().read_export(|name| std::fs::File::open(site.path(name))).unwrap();
        let mut cluster = export.machine().cluster(allotter::schema()).unwrap();
        let (pinned, outages) = (export.reserve_on(&mut cluster), export.outages(&cluster));
        let simulation = Simulation::new(cluster, Queue::new(Policy::Easy), Placement::first_fit()).with_slurm(export.slurm().clone()).with_outages(outages);
        let mut running = BTreeMap::new();
        let figures = simulation.run_with(export.jobs(export.machine(), &pinned), |record, _| {
            match record {
                Record::Started { job: Some(job), .. } => drop(running.insert(job.line(), job.clone())),
                Record::Ended { job: Some(job), .. } => drop(running.remove(&job.line())),
                _ => {}
            }
            let of_a: Resource = running.values().filter(|job| job.account() == Some("a")).map(|job| job.request().total()).sum();
            assert!(of_a.cpu() <= 9000 || running.values().filter(|job| job.account() == Some("a")).count() == 1);
            assert!(running.values().filter(|job| job.account() == Some("b")).count() <= 2);
            assert!(running.values().filter(|job| job.qos() == Some("high")).count() <= 1);
        });
        prop_assert_eq!(figures.waits().count(), jobs.len() as u64);
    }
}
