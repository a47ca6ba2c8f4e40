//! Replays recordings of real Slurm with the command, and compares with what Slurm did.

use std::collections::BTreeMap;
use std::io::{Write, stdout};
use std::path::Path;
use std::process::Command;

use anyhow::{Context, Result, ensure};
use jiff::civil::DateTime;
use serde_json::Value;

use crate::cargo::{self, Profile};

const MOST_SECONDS_OFF: f64 = 3.0;

/// Slurm does not repeat a `mixed` run, so those are compared by each user's waiting.
const MOST_WAITING_OFF: f64 = 0.25;

type Row = BTreeMap<String, String>;

/// Seconds from the first arrival.
struct Run {
    job: String,
    user: String,
    arrival: f64,
    start: f64,
}

pub(crate) fn run(folder: &Path) -> Result<()> {
    let entries = folder.read_dir().with_context(|| format!("cannot read {}", folder.display()))?;
    let mut sites = entries.map(|entry| Ok(entry?.path())).collect::<Result<Vec<_>>>()?;
    sites.sort();
    let (allotter, mut failed) = (cargo::build_allotter(Profile::Release, "")?, 0);
    for site in &sites {
        let outcome = check(&allotter, site);
        failed += usize::from(outcome.is_err());
        writeln!(
            stdout(),
            "{}: {}",
            site.display(),
            outcome.unwrap_or_else(|error| format!("FAILED: {error:#}"))
        )?;
    }
    writeln!(stdout(), "slurm: {} passed, {failed} failed", sites.len() - failed)?;
    ensure!(failed == 0 && !sites.is_empty(), "the replays do not agree with Slurm");
    Ok(())
}

/// Says how near the replay came.
fn check(allotter: &Path, site: &Path) -> Result<String> {
    let replay = |flags: &[&str]| {
        let output =
            Command::new(allotter).arg("replay").arg(site).arg("--json").args(flags).output()?;
        ensure!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
        Ok(serde_json::from_slice::<Value>(&output.stdout)?)
    };
    let scratch = tempfile::tempdir()?;
    let schedule = scratch.path().join("schedule.csv");
    replay(&["--schedule", &schedule.to_string_lossy()])?;
    let (theirs, ours) = (recorded(site)?, replayed(&schedule)?);
    ensure!(
        theirs.iter().map(|run| &run.job).eq(ours.iter().map(|run| &run.job)),
        "other jobs ran"
    );

    let mut verdict =
        if site.file_name().is_some_and(|name| name.to_string_lossy().starts_with("mixed")) {
            let mut by_user = BTreeMap::<_, f64>::new();
            for (theirs, ours) in theirs.iter().zip(&ours) {
                *by_user.entry(&theirs.user).or_default() += ours.start - theirs.start;
            }
            let waited: f64 = theirs.iter().map(|run| run.start - run.arrival).sum();
            let off = by_user.values().map(|off| off.abs()).sum::<f64>() / waited;
            ensure!(off <= MOST_WAITING_OFF, "users' waiting is {:.1}% off", off * 100.0);
            format!("users' waiting within {:.1}%", off * 100.0)
        } else {
            let offs = theirs
                .iter()
                .zip(&ours)
                .map(|(theirs, ours)| ((ours.start - theirs.start).abs(), &theirs.job));
            let (off, job) =
                offs.max_by(|one, other| one.0.total_cmp(&other.0)).context("no job ran")?;
            ensure!(off <= MOST_SECONDS_OFF, "job {job} starts {off} s from Slurm's start");
            format!("starts within {off} s")
        };
    for entry in site.read_dir()? {
        let entry = entry?;
        let name = entry.file_name().to_string_lossy().into_owned();
        let Some(time) =
            name.strip_prefix("sshare-at-").and_then(|rest| rest.strip_suffix("s.txt"))
        else {
            continue;
        };
        let (time, shares, mut count): (f64, _, _) = (time.parse()?, rows(&entry.path(), b'|')?, 0);
        for run in ours.iter().filter(|run| (run.arrival..run.start).contains(&time)) {
            let row = shares
                .iter()
                .find(|row| row.get("User") == Some(&run.user))
                .context("sshare lacks a user")?;
            let (expected, report) = (cell(row, "FairShare")?, replay(&["--explain", &run.job])?);
            let steps = report["runs"][0]["explanation"].as_array().context("no explanation")?;
            let step = steps
                .iter()
                .rfind(|step| step["event"] == "priority" && step["time_s"].as_f64() <= Some(time));
            let said = step.and_then(|step| step["detail"].as_str()).unwrap_or_default();
            ensure!(
                said.ends_with(expected),
                "job {}: sshare has {expected}, and the replay {said:?}",
                run.job
            );
            count += 1;
        }
        ensure!(count > 0, "no job waits when {name} was taken");
        verdict = format!("{verdict}; the fair shares of {count} waiting jobs equal sshare's");
    }
    Ok(verdict)
}

fn recorded(site: &Path) -> Result<Vec<Run>> {
    let run = |row: &Row| {
        let time = |column| {
            anyhow::Ok(
                cell(row, column)?
                    .parse::<DateTime>()?
                    .duration_since(DateTime::ZERO)
                    .as_secs_f64(),
            )
        };
        let (job, user) = (cell(row, "JobID")?.to_owned(), cell(row, "User")?.to_owned());
        Ok(Run {
            job,
            user,
            arrival: time("Submit")?.max(time("Eligible")?),
            start: time("Start")?,
        })
    };
    let mut runs =
        rows(&site.join("jobs.txt"), b'|')?.iter().map(run).collect::<Result<Vec<_>>>()?;
    let first = runs.iter().map(|run| run.arrival).fold(f64::INFINITY, f64::min);
    for run in &mut runs {
        (run.arrival, run.start) = (run.arrival - first, run.start - first);
    }
    Ok(sorted(runs))
}

fn replayed(schedule: &Path) -> Result<Vec<Run>> {
    let run = |row: &Row| {
        let (job, user) = (cell(row, "job")?.to_owned(), cell(row, "user")?.to_owned());
        Ok(Run {
            job,
            user,
            arrival: cell(row, "submit_s")?.parse()?,
            start: cell(row, "start_s")?.parse()?,
        })
    };
    rows(schedule, b',')?.iter().map(run).collect::<Result<_>>().map(sorted)
}

/// With one for each run, though a job of several sizes has a row for each.
fn sorted(mut runs: Vec<Run>) -> Vec<Run> {
    runs.sort_by(|one, other| one.job.cmp(&other.job).then(one.arrival.total_cmp(&other.arrival)));
    runs.dedup_by(|next, last| next.job == last.job && next.start.total_cmp(&last.start).is_eq());
    runs
}

fn rows(path: &Path, separator: u8) -> Result<Vec<Row>> {
    let reader = csv::ReaderBuilder::new().delimiter(separator).from_path(path);
    let rows = reader.and_then(|mut reader| reader.deserialize().collect());
    rows.with_context(|| format!("cannot read {}", path.display()))
}

fn cell<'a>(row: &'a Row, column: &str) -> Result<&'a str> {
    row.get(column).map(String::as_str).with_context(|| format!("no column {column}"))
}
