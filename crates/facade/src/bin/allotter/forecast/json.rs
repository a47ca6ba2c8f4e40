//! The objects of `--json`.

use allotter::Span;
use serde::Serialize;

use super::Answer;
use crate::output::dates;
use crate::study::forecast::{Backtest, Outlook, Settings, Starts, Team};

#[derive(Serialize)]
pub(super) struct Output<'a> {
    /// From time zero, and in RFC 3339 if the log has dates.
    now_s: f64,
    now: Option<String>,
    #[serde(flatten)]
    policies: Policies,
    running: usize,
    learnt_from: usize,
    futures: usize,
    /// `None` if the log has too few waits to tell.
    model_agreement: Option<f64>,
    jobs: Vec<WaitingJob<'a>>,
    teams: &'a [Team],
}

#[derive(Serialize)]
pub(super) struct Scored<'a> {
    #[serde(flatten)]
    policies: Policies,
    backtest: &'a Backtest,
}

#[derive(Serialize)]
struct Policies {
    queue: &'static str,
    order: &'static str,
}

#[derive(Serialize)]
struct WaitingJob<'a> {
    id: String,
    user: Option<&'a str>,
    team: Option<&'a str>,
    place: Option<usize>,
    waited_s: f64,
    cause: &'static str,
    reason: &'a str,
    #[serde(flatten)]
    starts: Seconds,
    #[serde(skip_serializing_if = "Option::is_none")]
    baseline: Option<Seconds>,
}

#[derive(Serialize)]
#[expect(clippy::struct_field_names, reason = "a key names its unit")]
struct Seconds {
    start_s: Option<f64>,
    likely_start_s: Option<f64>,
    earliest_s: Option<f64>,
    latest_s: Option<f64>,
}

impl<'a> Output<'a> {
    pub(super) fn new(Answer { log, forecast, jobs, .. }: &'a Answer<'a>) -> Self {
        let job = |&Outlook { job, place, waited, reason, starts, baseline, .. }: &&'a Outlook<
            'a,
        >| WaitingJob {
            id: job.label().to_string(),
            user: job.request().user(),
            team: Some(Team::name_of(job)).filter(|name| !name.is_empty()),
            place: *place,
            waited_s: waited.as_secs_f64(),
            cause: reason.cause,
            reason: &reason.sentence,
            starts: Seconds::new(*starts),
            baseline: baseline.map(Seconds::new),
        };
        Self {
            now_s: forecast.now.as_secs_f64(),
            now: log.scenario.workload.dates.unix(forecast.now).and_then(dates::rfc_3339),
            policies: Policies::new(&log.settings),
            running: forecast.running.len(),
            learnt_from: forecast.ended,
            futures: forecast.futures,
            model_agreement: forecast.agreement,
            jobs: jobs.iter().map(job).collect(),
            teams: &forecast.teams,
        }
    }
}

impl<'a> Scored<'a> {
    pub(super) fn new(backtest: &'a Backtest, settings: &Settings) -> Self {
        Self { policies: Policies::new(settings), backtest }
    }
}

impl Policies {
    fn new(Settings { policies, .. }: &Settings) -> Self {
        Self { queue: policies.queue.name(), order: policies.order.name() }
    }
}

impl Seconds {
    fn new(Starts { by_limits, likely, earliest, latest }: Starts) -> Self {
        let [start_s, likely_start_s, earliest_s, latest_s] =
            [by_limits, likely, earliest, latest].map(|start| start.map(Span::as_secs_f64));
        Self { start_s, likely_start_s, earliest_s, latest_s }
    }
}
