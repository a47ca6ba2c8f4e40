//! When each job ran: by Slurm's record, and by a replay's schedule.

use std::collections::BTreeMap;
use std::fs;
use std::path::Path;

use anyhow::{Context, Result};
use jiff::civil::DateTime;

pub(super) type Row = BTreeMap<String, String>;

/// The jobs that ran, by their ids.
pub(super) type Jobs = BTreeMap<String, Job>;

/// Its times are seconds from the first submission.
pub(super) struct Job {
    pub(super) user: String,
    pub(super) arrival: f64,
    /// One for each run, in order.
    pub(super) starts: Vec<f64>,
}

impl Job {
    pub(super) fn last_start(&self) -> f64 {
        self.starts.last().copied().unwrap_or(self.arrival)
    }
}

pub(super) fn recorded(site: &Path) -> Result<Jobs> {
    let time = |row: &Row, column| {
        anyhow::Ok(
            cell(row, column)?.parse::<DateTime>()?.duration_since(DateTime::ZERO).as_secs_f64(),
        )
    };
    let (rows, mut jobs) = (rows(&site.join("jobs.txt"))?, Jobs::new());
    let first = time(rows.first().context("there is no job")?, "Submit")?;
    for row in
        rows.iter().filter(|row| row.get("NodeList").is_none_or(|nodes| nodes != "None assigned"))
    {
        let arrival = time(row, "Submit")?.max(time(row, "Eligible")?) - first;
        add(
            &mut jobs,
            cell(row, "JobID")?,
            cell(row, "User")?,
            arrival,
            time(row, "Start")? - first,
        );
    }
    Ok(jobs)
}

pub(super) fn replayed(schedule: &Path) -> Result<Jobs> {
    let mut jobs = Jobs::new();
    for row in &rows(schedule)? {
        if cell(row, "outcome")? != "unrecorded" {
            let [arrival, start] =
                ["submit_s", "start_s"].map(|column| anyhow::Ok(cell(row, column)?.parse()?));
            add(&mut jobs, cell(row, "job")?, cell(row, "user")?, arrival?, start?);
        }
    }
    Ok(jobs)
}

/// A job of several sizes has a row for each, with the same start.
fn add(jobs: &mut Jobs, id: &str, user: &str, arrival: f64, start: f64) {
    let job =
        jobs.entry(id.into()).or_insert(Job { user: user.into(), arrival, starts: Vec::new() });
    if let Err(position) = job.starts.binary_search_by(|other| other.total_cmp(&start)) {
        job.starts.insert(position, start);
    }
}

/// The differences in each user's total wait, added up, as a share of all the waiting of `theirs`.
pub(super) fn distance(theirs: &Jobs, ours: &Jobs) -> f64 {
    let (mut by_user, mut waited) = (BTreeMap::<_, f64>::new(), 0.0);
    for (theirs, ours) in theirs.iter().filter_map(|(id, job)| Some((job, ours.get(id)?))) {
        *by_user.entry(&theirs.user).or_default() += ours.last_start() - theirs.last_start();
        waited += theirs.last_start() - theirs.arrival;
    }
    by_user.values().map(|off| off.abs()).sum::<f64>() / waited
}

pub(super) fn rows(path: &Path) -> Result<Vec<Row>> {
    let text = fs::read(path).with_context(|| format!("cannot read {}", path.display()))?;
    let separator = text.iter().copied().find(|byte| b"\t|,".contains(byte)).unwrap_or(b',');
    let rows =
        csv::ReaderBuilder::new().delimiter(separator).from_reader(&*text).into_deserialize();
    rows.collect::<Result<_, _>>().with_context(|| format!("cannot read {}", path.display()))
}

pub(super) fn cell<'a>(row: &'a Row, column: &str) -> Result<&'a str> {
    row.get(column).map(String::as_str).with_context(|| format!("no column {column}"))
}
