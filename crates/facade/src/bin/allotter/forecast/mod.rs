//! `allotter forecast`: says when the jobs that wait will start.

mod args;
mod json;
mod page;
mod summary;

use allotter::sim::{Job, Stage};
use allotter::{Span, Time};
use anyhow::{Context, Result, bail, ensure};
pub(crate) use args::Args;

use crate::output::{self, OutputFile};
use crate::policies::QueueName;
use crate::study::forecast::{Forecast, Log, Outlook, Settings};
use crate::study::{Change, EASY, Scenario, Workload};
use crate::{input, load, text};

/// A forecast, and the part of it that was asked for.
struct Answer<'a> {
    log: &'a Log<'a>,
    forecast: &'a Forecast<'a>,
    jobs: Vec<&'a Outlook<'a>>,
    /// What the what-if changes, in a few words.
    what_if: Option<String>,
}

pub(crate) fn run(args: &Args) -> Result<()> {
    let files = args.files()?;
    let queue =
        args.queue.unwrap_or(if files.folder().is_some() { QueueName::Slurm } else { EASY });
    let policies =
        files.policies(&[queue], &[args.order], args.placement.as_slice(), args.depth)?[0];
    files.check(&[args.report.as_deref()])?;
    let report = args.report.as_deref().map(OutputFile::create).transpose()?;
    let workload = files.read()?;
    if queue == QueueName::Slurm {
        load::warn_of_settings(&workload, "");
    }
    if let Some(trace) = workload.source.trace() {
        input::warn_of_skipped(&workload.name, trace.remarks());
    }
    let settings = Settings { policies, depth: args.depth, seed: args.seed };
    let scenario = Scenario::new(&workload, change(&workload))?;
    scenario.warnings_of_files().iter().for_each(|warning| output::warn(warning));
    let log = Log::new(&scenario, settings)?;
    if let Some(moments) = args.backtest {
        return backtest(&log, moments, args.json);
    }

    let now = now(args.at.as_deref(), &log, &workload)?;
    let unchanged =
        baselines(&scenario, now).into_iter().map(|change| Scenario::new(&workload, change));
    let unchanged: Vec<_> = unchanged.collect::<Result<_>>()?;
    let unchanged: Vec<_> =
        unchanged.iter().map(|scenario| Log::new(scenario, settings)).collect::<Result<_>>()?;
    let forecast = Forecast::new(&log, &unchanged, now);
    forecast.warnings.iter().for_each(|warning| output::warn(warning));
    let answer = Answer {
        log: &log,
        forecast: &forecast,
        jobs: chosen(args, &forecast, &log, &workload)?.collect(),
        what_if: forecast.baseline.map(|baseline| what_if(&workload, baseline)),
    };
    if let Some(file) = report {
        page::page(&answer).write(file)?;
    }
    if args.json {
        output::print_json(&json::Output::new(&answer))
    } else {
        output::print(summary::text(&answer))
    }
}

fn backtest(log: &Log<'_>, moments: u32, is_json: bool) -> Result<()> {
    let bar = output::progress(|| moments.into(), "forecasting");
    let backtest = log.backtest(moments, || bar.inc(1));
    drop(bar);
    if is_json {
        return output::print_json(&json::Scored::new(&backtest, &log.settings));
    }
    output::print(summary::backtest(&backtest, log))
}

/// All that the flags give.
fn change(workload: &Workload) -> Change {
    Change {
        has_tenants: workload.tenants.is_some(),
        has_reservations: workload.reservations.is_some(),
        copies: workload.added.is_some().into(),
        settings: (!workload.settings.is_empty()).then_some(0),
        has_stand_ins: !workload.stand_ins.is_empty(),
        ..Change::default()
    }
}

/// What the real cluster could be, unless it can only be that of `scenario`. The tenants are its own, and so are reservations that
/// jobs name. Others that have begun by `now` may be, or may be planned.
fn baselines(scenario: &Scenario<'_>, now: Time) -> Vec<Change> {
    let (workload, with) = (
        scenario.workload,
        Change { copies: 0, settings: None, has_stand_ins: false, ..scenario.change },
    );
    let has_begun = scenario
        .reservations
        .entries()
        .any(|(_, held)| Some(held.start()) < workload.dates.unix(now));
    let without = Change { has_reservations: workload.needs_reservations(), ..with };
    let mut all: Vec<_> = [without].into_iter().chain(has_begun.then_some(with)).collect();
    all.dedup();
    if all == [scenario.change] { Vec::new() } else { all }
}

fn what_if(workload: &Workload, baseline: Change) -> String {
    let added =
        workload.added.iter().map(|(nodes, _)| text::counted(nodes.nodes().len(), "more node"));
    let reserved = (workload.reservations.is_some() && !baseline.has_reservations)
        .then(|| "the reservations".to_owned());
    let given = workload.settings.iter().flat_map(|step| &step.given).map(ToString::to_string);
    text::list(added.chain(reserved).chain(given), "and")
}

fn now(at: Option<&str>, log: &Log<'_>, workload: &Workload) -> Result<Time> {
    let ([first, last], Workload { name, dates, .. }) = (log.period, workload);
    let now = match at {
        None => return Ok(last),
        Some(text) if text.eq_ignore_ascii_case("now") => {
            dates.parse(&format!("{:.0}", jiff::Timestamp::now()))
        }
        Some(text) => dates.parse(text),
    };
    let now = now.context("--at")?;
    ensure!(
        now >= first,
        "--at: {} is before {name} begins, at {}",
        dates.show(now),
        dates.show(first)
    );
    // A log says nothing of when it was taken, so it may have been a while after its last event.
    let slack = if log.scenario.period().is_some() { Span::ZERO } else { Span::DAY };
    if now > last.saturating_add(slack) {
        output::warn(&format!(
            "{name} ends at {}, so nothing is known of what has happened since",
            dates.show(last)
        ));
    }
    Ok(now)
}

/// The waiting jobs that `--job` and `--user` leave.
fn chosen<'a>(
    args: &'a Args,
    forecast: &'a Forecast<'a>,
    log: &Log<'_>,
    Workload { name, dates, .. }: &Workload,
) -> Result<impl Iterator<Item = &'a Outlook<'a>> + use<'a>> {
    for id in
        args.job.iter().filter(|id| !forecast.waiting.iter().any(|one| is_called(one.job, id)))
    {
        let Some(job) = log.jobs.iter().rfind(|job| is_called(job, id)) else {
            bail!("--job: {name} has no job {id:?}");
        };
        let state = match job.stage_at(forecast.now) {
            Stage::Unsubmitted => "has not been submitted",
            Stage::Running => "is running",
            _ => "has ended",
        };
        output::warn(&format!(
            "job {id} does not wait: at {} it {state}",
            dates.show(forecast.now)
        ));
    }
    for user in &args.user {
        let is_known = log.jobs.iter().any(|job| job.request().user() == Some(user));
        ensure!(is_known, "--user: {name} has no job of user {user:?}");
    }
    Ok(forecast.waiting.iter().filter(move |Outlook { job, .. }| {
        (args.job.is_empty() || args.job.iter().any(|id| is_called(job, id)))
            && (args.user.is_empty()
                || args.user.iter().any(|user| job.request().user() == Some(user)))
    }))
}

/// An array is asked for by its number, and its tasks that still wait may be one row, such as `12_[3-100:2%8]`.
fn is_called(job: &Job, id: &str) -> bool {
    let label = job.label().to_string();
    let Some((array, tasks)) = label.split_once('_') else { return job.is_called(id) };
    let is_among_tasks = || {
        let task: u64 = id.strip_prefix(array)?.strip_prefix('_')?.parse().ok()?;
        let mut ranges = tasks.strip_prefix('[')?.split(['%', ']']).next()?.split(',');
        ranges.find_map(|range| {
            let (range, step) = range.split_once(':').unwrap_or((range, "1"));
            let (first, last) = range.split_once('-').unwrap_or((range, range));
            let distance = task.checked_sub(first.parse().ok()?)?;
            (task <= last.parse().ok()? && distance.is_multiple_of(step.parse().ok()?))
                .then_some(())
        })
    };
    label == id || array == id || is_among_tasks().is_some()
}
