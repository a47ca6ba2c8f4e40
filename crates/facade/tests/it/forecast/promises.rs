//! What holds of every forecast.

use std::fmt::Write;

use proptest::prelude::*;
use proptest::sample::select;
use serde_json::Value;

use crate::command::Folder;
use crate::fixtures::seeded;

const TEAMS: &str =
    "half_life = '1d'\n[[tenant]]\nname = 't0'\nlimit.cpu = 6\n[[tenant]]\nname = 't1'";
const NIGHTS: &str = "[[reservation]]\nid = 'night'\nresources.cpu = 2\nstart = '2027-03-01 22:00'\nduration = '4h'\nevery = '1d'";
const EVERYTHING: &str = "--tenants teams.toml --reservations nights.toml --trace-start 2027-03-01";

#[derive(Debug, Clone)]
struct Job {
    submit: u64,
    run: u64,
    limit: Option<u64>,
    /// Its cells under `cpus,user,team,priority,licences,after`.
    rest: String,
}

/// Three days of work for six CPUs.
fn jobs() -> impl Strategy<Value = Vec<Job>> {
    let limit = prop::option::weighted(0.9, select(&[20_000, 40_000]));
    let job = (0..8000_u64, 1..20_000_u64, limit, 1..5_u8, 0..3_u8, 0..2_u8, 0..8_usize);
    prop::collection::vec(job, 70).prop_map(|all| {
        let mut submit = 0;
        let job = |(id, (gap, run, limit, cpus, user, priority, dice)): (
            usize,
            (u64, _, _, _, u8, _, _),
        )| {
            submit += gap + 1;
            let after = id
                .checked_sub(3)
                .filter(|_| dice == 0)
                .map(|id| id.to_string())
                .unwrap_or_default();
            let licence = if dice == 1 { "solver" } else { "" };
            Job {
                submit,
                run,
                limit,
                rest: format!("{cpus},u{user},t{},{priority},{licence},{after}", user % 2),
            }
        };
        all.into_iter().enumerate().map(job).collect()
    })
}

/// `times` gives a job's cells under `columns`, unless it is left out.
fn folder(jobs: &[Job], columns: &str, times: impl Fn(usize, &Job) -> Option<String>) -> Folder {
    let mut log = format!("id,submit,{columns},limit,cpus,user,team,priority,licences,after\n");
    for (id, job @ Job { submit, limit, rest, .. }) in jobs.iter().enumerate() {
        if let Some(times) = times(id, job) {
            writeln!(
                log,
                "{id},{submit},{times},{},{rest}",
                limit.map(|limit| limit.to_string()).unwrap_or_default()
            )
            .unwrap();
        }
    }
    Folder::new()
        .with("jobs.csv", log)
        .with("nodes.csv", "name,cpus\nn,6")
        .with("teams.toml", TEAMS)
        .with("nights.toml", NIGHTS)
}

/// By position; `None` for a job that is refused.
fn replayed(jobs: &[Job], flags: &str) -> Vec<Option<u64>> {
    let starts = folder(jobs, "duration", |_, job| Some(job.run.to_string()))
        .starts(&format!("{flags} --repeats 0"));
    (0..jobs.len()).map(|id| starts.get(&id.to_string()).copied()).collect()
}

/// With the log as it was written at `end`, which has nothing of what came after.
fn forecast(jobs: &[Job], starts: &[Option<u64>], end: u64, flags: &str) -> Value {
    let times = |id: usize, job: &Job| {
        let cell = |time: Option<u64>| {
            time.filter(|&time| time <= end).map(|time| time.to_string()).unwrap_or_default()
        };
        (job.submit <= end).then(|| {
            format!("{},{}", cell(starts[id]), cell(starts[id].map(|start| start + job.run)))
        })
    };
    folder(jobs, "start,end", times).json(&format!("forecast {flags}"))
}

fn flags(queue: &str, order: &str, rules: &str) -> String {
    format!(
        "jobs.csv --nodes nodes.csv --licences solver=1 --queue {queue} --order {order} {rules}"
    )
}

proptest! {
    #![proptest_config(seeded(3))]

    #[test]
    fn nothing_after_the_moment_changes_a_forecast(
        jobs in jobs(),
        now in 100_000..250_000_u64,
        order in select(&["arrival", "short-first"]),
        rules in select(&["", EVERYTHING]),
    ) {
        let flags = flags("easy", order, rules);
        let starts = replayed(&jobs, &flags);
        let [whole, cut] = [u64::MAX, now].map(|end| forecast(&jobs, &starts, end, &format!("{flags} --at {now}s")));
        prop_assert_eq!((&whole["jobs"], &whole["teams"]), (&cut["jobs"], &cut["teams"]));
        for job in whole["jobs"].as_array().unwrap() {
            let starts = ["earliest_s", "likely_start_s", "latest_s"].map(|key| job[key].as_f64().unwrap_or(f64::INFINITY));
            prop_assert!(starts.is_sorted() && job["reason"].is_string(), "{job}");
        }
    }
}

proptest! {
    #![proptest_config(seeded(16))]

    #[test]
    fn starts_by_limits_come_true_if_jobs_run_to_them_and_no_other_comes(
        mut jobs in jobs(),
        queue in select(&["fifo", "greedy", "easy"]),
        order in select(&["arrival", "short-first"]),
    ) {
        for job in &mut jobs {
            job.limit = Some(job.run);
        }
        let (flags, now) = (flags(queue, order, ""), jobs[jobs.len() - 1].submit);
        let starts = replayed(&jobs, &flags);
        let forecast = forecast(&jobs, &starts, now, &flags);
        let waiting = forecast["jobs"].as_array().unwrap();
        prop_assert_eq!(waiting.len(), starts.iter().filter(|start| start.unwrap() > now).count());
        for job in waiting {
            let real = starts[job["id"].as_str().unwrap().parse::<usize>().unwrap()].unwrap();
            prop_assert_eq!(job["start_s"].as_f64(), Some((real - now) as f64), "{} {}", flags, job);
        }
    }
}
