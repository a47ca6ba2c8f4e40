//! Replays recordings of real Slurm with the command, and compares with what Slurm did.

mod runs;

use std::fs;
use std::io::{Write, stdout};
use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::{Context, Result, ensure};
use serde_json::Value;

use self::runs::{Jobs, cell, distance, recorded, replayed, rows};
use crate::cargo::{self, Profile};
use crate::output;

const MOST_SECONDS_OFF: f64 = 3.0;

/// Slurm does not repeat a `mixed` run, so those are compared by each user's waiting.
const MOST_WAITING_OFF: f64 = 0.16;

/// The beginnings of the names of recordings whose distance is reported and not bounded, each with the cause.
const UNBOUNDED: [(&str, &str); 4] = [
    ("licence-queue-booked", "bf_licenses is not modelled"),
    ("mixed-features", "a race within one second changes all that follows"),
    ("mixed-preempt", "a race within one second changes all that follows"),
    (
        "oversubscribe-beside-plain",
        "Slurm backfills a second later, when a limit no longer ends by a booking",
    ),
];

/// Without a `folder`, it takes the repository's own recordings.
pub(crate) fn run(folder: Option<&Path>) -> Result<()> {
    let scratch = tempfile::tempdir()?;
    if folder.is_none() {
        unpack(&cargo::root().join("xtask/recordings"), scratch.path())?;
    }
    let sites = entries(folder.unwrap_or(scratch.path()))?;
    let (allotter, mut failed) = (cargo::build_allotter(Profile::Release, "")?, 0);
    for site in &sites {
        let outcome = check(&allotter, site, &sites);
        failed += usize::from(outcome.is_err());
        let verdict = outcome.unwrap_or_else(|error| format!("FAILED: {error:#}"));
        writeln!(stdout(), "{}: {verdict}", name(site))?;
    }
    writeln!(stdout(), "slurm: {} compared, {failed} failed", sites.len())?;
    ensure!(failed == 0 && !sites.is_empty(), "the replays do not agree with Slurm");
    Ok(())
}

/// A recording is one file, with a line such as `==> jobs.txt <==` above each part. `site.txt` has the parts that most have alike.
fn unpack(recordings: &Path, into: &Path) -> Result<()> {
    let site = fs::read_to_string(recordings.join("site.txt"))?;
    for recording in entries(recordings)?.iter().filter(|path| name(path) != "site") {
        let (folder, all) =
            (into.join(name(recording)), site.clone() + &fs::read_to_string(recording)?);
        fs::create_dir(&folder)?;
        for (name, text) in all.split("==> ").filter_map(|part| part.split_once(" <==\n")) {
            fs::write(folder.join(name), text)?;
        }
    }
    Ok(())
}

/// Says how near the replay came.
fn check(allotter: &Path, site: &Path, all: &[PathBuf]) -> Result<String> {
    let replay =
        |flags: &[&str]| output::json(Command::new(allotter).arg("replay").arg(site).args(flags));
    let scratch = tempfile::tempdir()?;
    let schedule = scratch.path().join("schedule.csv");
    replay(&["--schedule", &schedule.to_string_lossy()])?;
    let (theirs, ours) = (recorded(site)?, replayed(&schedule)?);
    ensure!(theirs.keys().eq(ours.keys()), "other jobs ran");

    let (is_near, mut verdict) = if name(site).starts_with("mixed") {
        compare_waiting(&theirs, &ours, site, all)?
    } else {
        compare_starts(&theirs, &ours)?
    };
    match UNBOUNDED.iter().find(|(beginning, _)| name(site).starts_with(beginning)) {
        Some((_, cause)) => verdict = format!("{verdict}; not bounded, as {cause}"),
        None => ensure!(is_near, "{verdict}"),
    }
    for file in entries(site)? {
        let time = name(&file).strip_prefix("sshare-at-").and_then(|rest| rest.strip_suffix('s'));
        if let Some(time) = time {
            let count = compare_shares(&file, time.parse()?, &ours, replay)?;
            verdict = format!("{verdict}; the fair shares of {count} waiting jobs equal sshare's");
        }
    }
    Ok(verdict)
}

fn compare_starts(theirs: &Jobs, ours: &Jobs) -> Result<(bool, String)> {
    let mut offs = Vec::new();
    for ((id, theirs), ours) in theirs.iter().zip(ours.values()) {
        let runs = [theirs.starts.len(), ours.starts.len()];
        ensure!(runs[0] == runs[1], "job {id} has {} runs, and in Slurm {}", runs[1], runs[0]);
        offs.extend(
            theirs.starts.iter().zip(&ours.starts).map(|(one, other)| ((one - other).abs(), id)),
        );
    }
    let (off, id) =
        offs.into_iter().max_by(|one, other| one.0.total_cmp(&other.0)).context("no job ran")?;
    Ok((off <= MOST_SECONDS_OFF, format!("starts are at most {off} s off, as for job {id}")))
}

/// The runs of one script have names such as `mixed-1` and `mixed-2`.
fn compare_waiting(
    theirs: &Jobs,
    ours: &Jobs,
    site: &Path,
    all: &[PathBuf],
) -> Result<(bool, String)> {
    let script = |site| name(site).rsplit_once('-').map(|(script, _)| script);
    let percent = |other: &Jobs| format!("{:.1}%", 100.0 * distance(theirs, other));
    let repeats = all.iter().filter(|other| *other != site && script(other) == script(site));
    let repeats =
        repeats.map(|other| Ok(percent(&recorded(other)?))).collect::<Result<Vec<_>>>()?;
    let verdict = format!(
        "users' waiting is {} off, and in Slurm's other runs [{}]",
        percent(ours),
        repeats.join(", ")
    );
    Ok((distance(theirs, ours) <= MOST_WAITING_OFF, verdict))
}

/// Returns how many jobs waited at the `time` of `sshare`.
fn compare_shares(
    sshare: &Path,
    time: f64,
    ours: &Jobs,
    replay: impl Fn(&[&str]) -> Result<Value>,
) -> Result<usize> {
    let (shares, mut count) = (rows(sshare)?, 0);
    for (id, job) in ours.iter().filter(|(_, job)| (job.arrival..job.last_start()).contains(&time))
    {
        let row = shares
            .iter()
            .find(|row| row.get("User") == Some(&job.user))
            .context("sshare lacks a user")?;
        let (expected, report) = (cell(row, "FairShare")?, replay(&["--explain", id])?);
        let steps = report["runs"][0]["explanation"].as_array().context("no explanation")?;
        let step = steps
            .iter()
            .rfind(|step| step["event"] == "priority" && step["time_s"].as_f64() <= Some(time));
        let said = step.and_then(|step| step["detail"].as_str()).unwrap_or_default();
        ensure!(
            said.ends_with(expected),
            "job {id}: sshare has {expected}, and the replay {said:?}"
        );
        count += 1;
    }
    ensure!(count > 0, "no job waits when {} was taken", name(sshare));
    Ok(count)
}

fn entries(folder: &Path) -> Result<Vec<PathBuf>> {
    let entries = folder.read_dir().with_context(|| format!("cannot read {}", folder.display()))?;
    let mut paths = entries.map(|entry| Ok(entry?.path())).collect::<Result<Vec<_>>>()?;
    paths.sort();
    Ok(paths)
}

fn name(path: &Path) -> &str {
    path.file_stem().and_then(|name| name.to_str()).unwrap_or_default()
}
