//! `--report`: who runs when.

use allotter::sim::Job;
use allotter::{Interval, Span, Time};

use super::{Answer, summary};
use crate::output::report::{self, Axis, Chart, Colour, Page, TimelineRow};
use crate::study::forecast::{Log, Outlook, Team};
use crate::text::{self, counted};

/// The chart has the largest jobs that run, and the first that wait.
const RUNNING_DRAWN: usize = 20;
const WAITING_DRAWN: usize = 60;
const WAITING_LISTED: usize = 500;

/// The other teams are grey.
const TEAMS_COLOURED: usize = 9;

pub(super) fn page(answer: &Answer<'_>) -> Page {
    let Answer { log: Log { scenario, settings, .. }, forecast, jobs, .. } = answer;
    let mut page = Page::new(
        &format!("Forecast for {}", report::file_name(&scenario.workload.name)),
        &format!("On {}, under {}", text::cluster(&scenario.cluster), settings.policies),
    );
    page.lead(&summary::opening(answer).join(" "));
    let part = |shown: usize, all: usize, words: &str| {
        if all > shown {
            format!(" Only the {shown} {words} are shown, of {all}.")
        } else {
            String::new()
        }
    };
    if let Some(chart) = timeline(answer) {
        let caption = format!(
            "Each bar runs from a job's likely start to its likely end, and a whisker is the range of the start.{}{}",
            part(RUNNING_DRAWN, forecast.running.len(), "largest running jobs"),
            part(WAITING_DRAWN, jobs.len(), "first waiting jobs"),
        );
        page.chart("Who runs when", &caption, &chart);
    }
    if !jobs.is_empty() {
        let caption = part(WAITING_LISTED, jobs.len(), "first");
        page.tables("Waiting jobs", caption.trim_start(), &[summary::jobs(answer, WAITING_LISTED)]);
        page.text("Reasons", &text::lines(summary::reasons(answer)));
    }
    if let Some(table) = summary::teams(answer) {
        page.tables("Teams", "", &[table]);
    }
    page
}

/// `None` if no job runs or waits.
fn timeline(Answer { log, forecast, jobs, .. }: &Answer<'_>) -> Option<Chart> {
    let mut running: Vec<_> = forecast.running.iter().collect();
    let size = |job: &Job| job.request().total().cpu().saturating_mul(job.tasks().into());
    running.sort_by_key(|(job, _)| std::cmp::Reverse(size(job)));
    running.truncate(RUNNING_DRAWN);
    running.sort_by_key(|(_, end)| end.unwrap_or(Span::MAX));
    let waiting = || jobs.iter().take(WAITING_DRAWN).copied();

    let mut teams = Vec::new();
    for name in
        waiting().map(|one| one.job).chain(running.iter().map(|&&(job, _)| job)).map(Team::name_of)
    {
        if teams.len() < TEAMS_COLOURED && !teams.contains(&name) {
            teams.push(name);
        }
    }
    teams.first()?;
    let dates = &log.scenario.workload.dates;
    let origin = dates.unix(forecast.now).unwrap_or(Time::ZERO);
    let at = |span: Option<Span>| origin.saturating_add(span.unwrap_or(Span::MAX)).as_secs_f64();
    let row = |job: &Job, runs, starts, note: String| TimelineRow {
        name: [
            Some(job.label().to_string()),
            job.request().user().map(|user| format!("of {user}")),
        ]
        .into_iter()
        .flatten()
        .collect::<Vec<_>>()
        .join(" "),
        colour: teams
            .iter()
            .position(|&name| name == Team::name_of(job))
            .map_or(Colour::GREY, Colour::nth),
        runs,
        starts,
        note,
    };
    let needs = |job: &Job| {
        let tasks = (job.tasks() > 1).then(|| format!("{} of ", counted(job.tasks(), "task")));
        tasks.unwrap_or_default() + &text::amounts(&job.request().total())
    };
    let rows = running.iter().map(|&&(job, end)| {
        row(job, Some([at(Some(Span::ZERO)), at(end)]), None, format!("runs on {}", needs(job)))
    });
    let end = |one: &Outlook<'_>| {
        one.starts.likely?.checked_add(one.likely_run).filter(|&end| end < Span::MAX)
    };
    let rows = rows.chain(waiting().map(|one @ &Outlook { job, ref reason, starts, .. }| {
        match starts.likely {
            None => row(job, None, None, format!("no start; it waits for: {}", reason.cause)),
            likely => {
                let range = (starts.earliest != starts.latest)
                    .then(|| [at(starts.earliest), at(starts.latest)]);
                row(
                    job,
                    Some([at(likely), at(end(one))]),
                    range,
                    format!("needs {}; {}", needs(job), reason.sentence),
                )
            }
        }
    }));

    let ends = waiting().filter_map(|one| end(one).or(one.starts.likely).max(one.starts.latest));
    let length = ends.chain(running.iter().filter_map(|(_, end)| *end)).max().unwrap_or(Span::HOUR);
    let range = Interval::starting(origin, length.max(Span::MINUTE)).ok()?;
    let axis = Axis::time(range, dates.origin.map(|_| &dates.zone));
    let keys: Vec<_> = teams
        .iter()
        .enumerate()
        .map(|(index, name)| (summary::team_name(name), Colour::nth(index)))
        .collect();
    Some(report::timeline(&rows.collect::<Vec<_>>(), &axis, &keys))
}
