//! What-ifs on sites whose truth is known: calibration, ranges and verdicts.

use std::fmt::Write;

use insta::assert_snapshot;
use rand::{RngExt, SeedableRng};
use rand_chacha::ChaCha8Rng;
use serde_json::{Value, json};

use crate::command::Folder;

const HOUR: u64 = 3600;

/// Each of the four users may run two jobs.
const LIMITS: &str = "tenant = [{ name = '1', max_jobs = 2 }, { name = '2', max_jobs = 2 }, \
                      { name = '3', max_jobs = 2 }, { name = '4', max_jobs = 2 }]";

/// The machine is down from hour 100 to hour 112.
const MAINTENANCE: &str =
    "[[reservation]]\nid = 'down'\nnodes = ['ALL']\nstart = '2027-01-05 04:00'\nduration = '12h'";

#[derive(Clone, Copy)]
struct Job {
    submit: u64,
    run: u64,
    cpus: u64,
    user: u64,
}

/// About nine days of jobs in bursts, which fill three fifths of 16 CPUs.
fn jobs() -> Vec<Job> {
    let (mut random, mut submit, mut jobs) = (ChaCha8Rng::seed_from_u64(1), 0, Vec::new());
    while jobs.len() < 800 {
        submit += random.random_range(0..3 * HOUR);
        let (user, cpus) = (random.random_range(1..=4), random.random_range(1..=4));
        for _ in 0..random.random_range(1..=10) {
            jobs.push(Job { submit, run: random.random_range(600..2 * HOUR), cpus, user });
        }
    }
    jobs
}

/// A job's id is its position from 1, and its group is its user unless it has a wait.
fn swf(jobs: &[Job], wait: impl Fn(usize) -> Option<u64>) -> String {
    let mut text = "; MaxProcs: 16\n".to_owned();
    for (id, &Job { submit, run, cpus, user }) in (1..).zip(jobs) {
        let (wait, group) = wait(id)
            .map_or(("-1".into(), user.to_string()), |wait| (wait.to_string(), "-1".into()));
        writeln!(
            text,
            "{id} {submit} {wait} {run} {cpus} -1 -1 {cpus} 7200 -1 1 {user} {group} -1 -1 -1 -1 -1"
        )
        .unwrap();
    }
    text
}

/// `log.swf` has the waits of `jobs.swf` under these flags, and nothing else of them.
fn site(jobs: &[Job], hidden: &str) -> Folder {
    let folder = Folder::new()
        .with("jobs.swf", swf(jobs, |_| None))
        .with("limits.toml", LIMITS)
        .with("down.toml", MAINTENANCE);
    let starts = folder.starts(&format!("jobs.swf --trace-start 2027-01-01 --repeats 0 {hidden}"));
    folder.with("log.swf", swf(jobs, |id| Some(starts[&id.to_string()] - jobs[id - 1].submit)))
}

/// Every tenth job became eligible only six hours after the log has it submitted.
fn site_with_holds() -> Folder {
    let logged = jobs();
    let late = |(id, job): (usize, &Job)| Job {
        submit: job.submit + if id % 10 == 0 { 6 * HOUR } else { 0 },
        ..*job
    };
    let folder = Folder::new()
        .with("jobs.swf", swf(&logged.iter().enumerate().map(late).collect::<Vec<_>>(), |_| None));
    let starts = folder.starts("jobs.swf");
    folder.with("log.swf", swf(&logged, |id| Some(starts[&id.to_string()] - logged[id - 1].submit)))
}

fn ask(folder: &Folder, flags: &str) -> Value {
    folder.json(&format!("replay --queue easy --trace-start 2027-01-01 {flags}"))
}

fn run(folder: &Folder, flags: &str) -> Value {
    ask(folder, flags)["runs"][0].take()
}

fn change(run: &Value) -> f64 {
    run["mean_wait_s"].as_f64().unwrap() / run["baseline"]["mean_wait_s"].as_f64().unwrap() - 1.0
}

fn range(run: &Value) -> [f64; 2] {
    serde_json::from_value(run["change_range"]["mean_wait"].clone()).unwrap()
}

/// What comes before the first table.
fn sentences(folder: &Folder, flags: &str) -> String {
    let text = folder.run(&format!("replay log.swf --queue easy {flags}")).stdout;
    text.split("\n\n").skip(1).take(2).collect::<Vec<_>>().join("\n\n")
}

#[test]
fn hidden_limits_and_outages_are_found_and_the_answer_is_the_truth() {
    let both = "--tenants limits.toml --reservations down.toml";
    for hidden in ["--tenants limits.toml", "--reservations down.toml", both] {
        let folder = site(&jobs(), hidden);
        let grown = |flags: &str| run(&folder, &format!("{flags} --scale-nodes 1.5 --repeats 4"));
        let truth = change(&grown(&format!("jobs.swf {hidden}")));
        let (plain, calibrated) = (grown("log.swf --no-calibrate"), grown("log.swf"));
        let (predicted, [low, high]) = (change(&calibrated), range(&calibrated));
        assert!((predicted - truth).abs() < 0.1, "{hidden}: {predicted} for {truth}");
        assert!((change(&plain) - truth).abs() > 0.1, "{hidden}");
        assert!(low <= predicted && predicted <= high && low - 0.05 < truth && truth < high + 0.05);
        assert_eq!(
            (&plain["trust"], &calibrated["trust"]),
            (&json!("poor"), &json!("good")),
            "{hidden}"
        );
    }
    let folder = site(&jobs(), both);
    assert_snapshot!(format!("{:#}", ask(&folder, "log.swf --calibrate")["inferred"]));
    assert_snapshot!(sentences(&folder, "--scale-nodes 1.5 --repeats 4"));
}

#[test]
fn rules_that_are_given_are_not_inferred_and_those_that_are_only_planned_are_not_judged() {
    let nothing = json!({"outages": [], "lost_capacity": [], "caps": [], "held_jobs": 0});
    let folder = site(&jobs(), "");
    let planned = ask(&folder, "log.swf --scale-nodes 1.5 --repeats 0 --reservations down.toml");
    assert_eq!((&planned["inferred"], &planned["runs"][0]["trust"]), (&nothing, &json!("good")));
    let folder = site(&jobs(), "--reservations down.toml");
    let given = ask(&folder, "log.swf --scale-nodes 1.5 --repeats 0 --reservations down.toml");
    assert_eq!((&given["inferred"], &given["runs"][0]["trust"]), (&nothing, &json!("good")));
}

#[test]
fn holds_are_a_cause_and_the_range_covers_the_model_without_them() {
    let folder = site_with_holds();
    let (held, plain) = (
        run(&folder, "log.swf --scale-nodes 2 --repeats 2"),
        run(&folder, "log.swf --scale-nodes 2 --no-calibrate"),
    );
    assert!(held["baseline"]["causes"]["hold"].as_f64().unwrap() > 0.2);
    assert!(range(&held)[0] < change(&plain) + 0.05 && change(&held) > change(&plain) + 0.2);
    assert_snapshot!(sentences(&folder, "--scale-nodes 2 --repeats 2"));
    let story =
        |id| folder.run(&format!("replay log.swf --queue easy --calibrate --explain {id}")).stdout;
    let story =
        (1..100).step_by(10).map(story).find(|story| story.contains("it has a hold")).unwrap();
    assert_snapshot!(story.rsplit("\n\n").next().unwrap());
}

#[test]
fn only_a_what_if_on_enough_recorded_jobs_is_calibrated() {
    let folder = site(&jobs(), "--tenants limits.toml");
    let plain = run(&folder, "log.swf");
    assert_eq!(
        run(&folder, "log.swf --scale-load 2 --no-calibrate --repeats 0")["baseline"],
        plain
    );
    assert_eq!(
        run(&folder, "log.swf --scale-load 2 --repeats 0")["baseline"],
        run(&folder, "log.swf --calibrate")
    );
    assert_ne!(run(&folder, "log.swf --calibrate")["start_checksum"], plain["start_checksum"]);
    assert_eq!(run(&folder, "jobs.swf --scale-load 2 --repeats 0")["trust"], Value::Null);
    for (count, is_calibrated) in [(199, false), (200, true)] {
        let output = ask(&site(&jobs()[..count], "--tenants limits.toml"), "log.swf --calibrate");
        assert_eq!(output.get("inferred").is_some(), is_calibrated);
    }
}

#[test]
fn a_change_within_the_noise_is_no_change_on_any_number_of_threads() {
    let folder = site(&jobs(), "");
    let arguments = "replay log.swf --queue easy --scale-load 1.0005 --repeats 6";
    let [one, four] = ["1", "4"].map(|threads| {
        folder.command(arguments).env("RAYON_NUM_THREADS", threads).output().unwrap().stdout
    });
    assert_eq!(one, four);
    assert!(String::from_utf8(one).unwrap().contains("(no change; range -"));
    let exact = run(&folder, "log.swf --scale-load 1.2 --repeats 0");
    assert!(range(&exact).iter().all(|end| (end - change(&exact)).abs() < 1e-9));
}

#[test]
fn a_size_is_withheld_unless_the_record_bears_it_out() {
    let sizing = |folder: &Folder, flags: &str| {
        run(folder, &format!("log.swf --repeats 0 --size-for {flags}"))["sizing"].take()
    };
    // Every job waited nine hours longer than it had to, and there are too few to calibrate.
    let few = &jobs()[..150];
    let starts = site(few, "").starts("jobs.swf");
    let later = |by: fn(u64) -> u64| {
        Folder::new()
            .with("log.swf", swf(few, |id| Some(by(starts[&id.to_string()] - few[id - 1].submit))))
    };
    let poor = later(|wait| wait + 9 * HOUR);
    assert_eq!(sizing(&poor, "mean=1m")["met"], false);
    assert_snapshot!(sentences(&poor, "--size-for mean=1m"));
    assert_eq!(sizing(&poor, "mean=1m --no-calibrate")["met"], true);
    assert_eq!(sizing(&poor, "mean=8h --no-calibrate")["met"], false);

    let rough = later(|wait| wait * 13 / 10);
    let between = run(&rough, "log.swf")["mean_wait_s"].as_f64().unwrap() * 1.1;
    assert_eq!(sizing(&rough, &format!("mean={between:.0}s"))["met"], false);
    assert_eq!(sizing(&rough, &format!("mean={:.0}s", between / 2.0))["met"], true);
}

#[test]
fn a_job_that_never_starts_has_missed_the_target_if_some_size_would_start_it() {
    let jobs = "id,submit,duration,cpus,gpus,nodes\nc,0,100,4,0,1\ng1,0,1000,4,4,1\ng2,0,1000,4,4,1\nhuge,0,10,999,0,1";
    let folder = Folder::new()
        .with("jobs.csv", jobs)
        .with("n.csv", "name,cpus\nc,16")
        .with("add.csv", "name,cpus,gpus\ng,16,4");
    let copies = |target| {
        run(&folder, &format!("jobs.csv --nodes n.csv --add-nodes add.csv --size-for {target}"))["sizing"]["copies"].take()
    };
    assert_eq!(["max=1m", "mean=1h", "p50=1m"].map(copies), [2, 1, 1].map(Value::from));
}

#[test]
fn a_what_if_that_loses_jobs_says_so_first_and_claims_no_gain() {
    let jobs =
        [(0, 16), (1, 8), (2, 8)].map(|(submit, cpus)| Job { submit, run: HOUR, cpus, user: 1 });
    let folder = site(&jobs, "");
    assert_snapshot!(
        folder.transcript("replay log.swf --queue easy --scale-nodes 0.99 --scale-load 2")
    );
    assert_snapshot!(folder.transcript("replay log.swf --queue easy --scale-nodes 0.5"));
    assert_eq!(run(&folder, "log.swf --scale-nodes 0.5")["jobs_dropped"], 1);
    assert_eq!(run(&folder, "log.swf --scale-nodes 2")["jobs_dropped"], 0);
}

#[test]
fn injected_faults_are_not_held_against_the_record() {
    let faulty =
        run(&site(&jobs(), ""), "log.swf --scale-nodes 2 --repeats 0 --lose-node-every 3h");
    assert!(
        faulty["baseline"]["mean_wait_s"].as_f64()
            > faulty["recorded_waits"]["mean_s"].as_f64().map(|mean| 1.5 * mean)
    );
    assert_eq!(faulty["trust"], "good");
}

#[test]
fn a_machine_that_was_half_in_service_has_lost_capacity() {
    let folder = site(&jobs(), "--scale-nodes 0.5");
    let output = ask(&folder, "log.swf --calibrate");
    let losses = output["inferred"]["lost_capacity"].as_array().unwrap();
    assert!(losses.len() > 10 && losses.iter().all(|loss| loss["share"] == 0.5), "{losses:?}");
    assert_ne!(output["runs"][0]["trust"], "poor");
    assert!(output["runs"][0]["causes"]["outage"].as_f64() > Some(0.5));
}

#[test]
fn jobs_that_a_higher_load_moves_into_lost_capacity_meet_it() {
    let lost =
        MAINTENANCE.replace("nodes = ['ALL']", "resources = { cpu = 10 }").replace("12h", "36h");
    let jobs = jobs();
    let folder = site(&jobs, "").with("down.toml", lost);
    let starts =
        folder.starts("jobs.swf --trace-start 2027-01-01 --repeats 0 --reservations down.toml");
    let folder = folder
        .with("log.swf", swf(&jobs, |id| Some(starts[&id.to_string()] - jobs[id - 1].submit)));
    let output = ask(&folder, "log.swf --scale-load 1.5 --repeats 0 --schedule out.csv");
    let losses = output["inferred"]["lost_capacity"].as_array().unwrap();
    let found = losses.iter().find(|loss| loss["share"] == 0.625).unwrap();
    let during = found["start_s"].as_f64().unwrap()..found["end_s"].as_f64().unwrap();
    let schedule = folder.read("out.csv");
    let run = |row: &str| {
        [2, 3, 8].map(|column| row.split(',').nth(column).unwrap().parse::<f64>().unwrap())
    };
    let runs: Vec<_> = schedule.lines().skip(1).map(run).collect();
    let in_use = |time: f64| {
        runs.iter()
            .filter(|[start, end, _]| (*start..*end).contains(&time))
            .map(|run| run[2])
            .sum::<f64>()
    };
    let starts = runs.iter().map(|run| run[0]).filter(|start| during.contains(start));
    assert_eq!(starts.map(in_use).reduce(f64::max), Some(6000.0));
}
