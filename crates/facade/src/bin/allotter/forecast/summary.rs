//! A forecast and a backtest in words and tables.

use allotter::Span;

use super::Answer;
use crate::output::table::Table;
use crate::study::forecast::{Backtest, Errors, Log, Outlook, Starts, Team};
use crate::text::{self, approximate, counted};

/// Of so many jobs, each reason is given in full.
const FEW_JOBS: usize = 10;

pub(super) fn text(answer: &Answer<'_>) -> String {
    let title = title(answer.log);
    let mut blocks = vec![text::lines([title]), text::lines(opening(answer))];
    if !answer.jobs.is_empty() {
        blocks.push(jobs(answer, usize::MAX).to_string());
    }
    blocks.push(text::lines(reasons(answer)));
    blocks.extend(teams(answer).map(|table| table.to_string()));
    blocks.retain(|block| !block.is_empty());
    blocks.join("\n\n")
}

fn title(Log { scenario, settings, .. }: &Log<'_>) -> String {
    format!(
        "{} on {}, under {}",
        scenario.workload.name,
        text::cluster(&scenario.cluster),
        settings.policies
    )
}

/// What the state is, what the starts rest on, and what the what-if does.
pub(super) fn opening(answer: &Answer<'_>) -> Vec<String> {
    let Answer { log: Log { scenario, .. }, forecast, .. } = answer;
    let (now, running) = (scenario.workload.dates.show(forecast.now), forecast.running.len());
    let state =
        format!("At {now}, {} running and {} waiting.", are(running), are(forecast.waiting.len()));
    if forecast.waiting.is_empty() {
        let hint = (running == 0)
            .then(|| "--at names an earlier moment, and --backtest tries many.".to_owned());
        return [state].into_iter().chain(hint).collect();
    }
    if answer.jobs.is_empty() {
        return vec![
            state,
            "None of those that wait is among the jobs that were asked for.".to_owned(),
        ];
    }
    let basis = match forecast.ended {
        0 => "Starts count from then. No job has ended, so likely starts go by limits too."
            .to_owned(),
        ended => format!(
            "Starts count from then. Likely ones go by the run times of {}, and a range should hold four times in five.",
            counted(ended, "ended job")
        ),
    };
    let check = match forecast.agreement {
        None => "The log has too few waits to check the model by, so rules that its files lack may make starts later.".to_owned(),
        Some(share) => format!(
            "Given the real run times, the model finds {:.0}% of recent starts. Likely starts and ranges allow for its misses.",
            100.0 * share
        ),
    };
    [state, basis, check].into_iter().chain(effect(answer)).collect()
}

fn are(jobs: usize) -> String {
    format!("{} {}", counted(jobs, "job"), if jobs == 1 { "is" } else { "are" })
}

fn effect(Answer { jobs, what_if, .. }: &Answer<'_>) -> Option<String> {
    let what_if = what_if.as_ref()?;
    let pairs = || {
        jobs.iter().filter_map(|outlook| Some([outlook.baseline?.likely, outlook.starts.likely]))
    };
    let count = |is_so: fn(Span, Span) -> bool| {
        pairs()
            .filter(|pair| is_so(pair[0].unwrap_or(Span::MAX), pair[1].unwrap_or(Span::MAX)))
            .count()
    };
    Some(match [count(|before, after| after < before), count(|before, after| after > before)] {
        [0, 0] => format!("With {what_if}, no likely start changes."),
        [sooner, later] => format!(
            "With {what_if}, the likely start is sooner for {} and later for {later}.",
            counted(sooner, "job")
        ),
    })
}

/// The first `most`.
pub(super) fn jobs(answer: &Answer<'_>, most: usize) -> Table {
    let (mut table, has_baseline) = (Table::default(), answer.what_if.is_some());
    let has_users = answer.jobs.iter().any(|outlook| outlook.job.request().user().is_some());
    let heads = [has_users.then_some("user")].into_iter().flatten();
    let heads = heads.chain(["place", "waited", "waits for", "by limits", "likely", "range"]);
    table.row("job", heads.chain(has_baseline.then_some("likely without")).map(str::to_owned));
    table.gap();
    for Outlook { job, place, waited, reason, starts, baseline, .. } in
        answer.jobs.iter().take(most)
    {
        let user = has_users.then(|| job.request().user().unwrap_or_default().to_owned());
        let cells = [
            place.map(|place| place.to_string()).unwrap_or_default(),
            approximate(waited.as_secs_f64()),
            reason.cause.to_owned(),
            start(starts.by_limits),
            start(starts.likely),
            range(*starts),
        ];
        let cells =
            user.into_iter().chain(cells).chain(baseline.map(|before| start(before.likely)));
        table.row(&job.label().to_string(), cells);
    }
    table
}

fn start(start: Option<Span>) -> String {
    start_in(start.map(Span::as_secs_f64))
}

fn start_in(seconds: Option<f64>) -> String {
    match seconds {
        None => "unknown".to_owned(),
        Some(0.0) => "now".to_owned(),
        Some(seconds) => approximate(seconds),
    }
}

fn range(Starts { earliest, latest, .. }: Starts) -> String {
    match [earliest, latest].map(start) {
        [earliest, latest] if earliest == latest => String::new(),
        [earliest, latest] => format!("{earliest} to {latest}"),
    }
}

/// Of many jobs, only the first that have no start get a sentence.
pub(super) fn reasons(
    Answer { log: Log { scenario, .. }, forecast, jobs, .. }: &Answer<'_>,
) -> Vec<String> {
    let is_told =
        |outlook: &&Outlook<'_>| jobs.len() <= FEW_JOBS || outlook.starts.by_limits.is_none();
    let sentence = |Outlook { job, reason, starts, .. }: &Outlook<'_>| {
        let date = starts.likely.filter(|start| !start.is_zero()).and_then(|start| {
            let (dates, time) = (&scenario.workload.dates, forecast.now.saturating_add(start));
            let whole =
                allotter::Time::from_millis(time.as_millis() - time.as_millis().rem_euclid(1000));
            dates.origin.map(|_| format!(" It is likely to start at {}.", dates.show(whole)))
        });
        format!("Job {}: {}.{}", job.label(), reason.sentence, date.unwrap_or_default())
    };
    let mut told: Vec<_> =
        jobs.iter().copied().filter(is_told).take(FEW_JOBS).map(sentence).collect();
    told.extend(
        (jobs.len() > FEW_JOBS).then(|| "--job ID gives a job's reason in full.".to_owned()),
    );
    told
}

/// `None` if no job runs or waits.
pub(super) fn teams(Answer { forecast, .. }: &Answer<'_>) -> Option<Table> {
    let (mut table, teams) = (Table::default(), &forecast.teams);
    teams.first()?;
    let has_gpus = teams.iter().any(|team| team.running.gpus + team.waiting.gpus > 0.0);
    let with_amounts = |first: String, cpus: String, gpus: String| {
        [first, cpus].into_iter().chain(has_gpus.then_some(gpus))
    };
    let heads = ["running", "waiting"]
        .map(|first| with_amounts(first.into(), "CPUs".into(), "GPUs".into()));
    table.row(
        "team",
        heads.into_iter().flatten().chain(["longest wait".into(), "last likely start".into()]),
    );
    table.gap();
    for Team { name, running, waiting, longest_wait_s, last_likely_start_s } in teams {
        let work = [running, waiting].map(|work| {
            with_amounts(work.jobs.to_string(), text::factor(work.cpus), text::factor(work.gpus))
        });
        let last = start_in(*last_likely_start_s);
        let waits = [approximate(*longest_wait_s), last].into_iter().filter(|_| waiting.jobs > 0);
        table.row(team_name(name), work.into_iter().flatten().chain(waits));
    }
    Some(table)
}

pub(super) fn team_name(name: &str) -> &str {
    if name.is_empty() { "(none)" } else { name }
}

pub(super) fn backtest(backtest: &Backtest, log: &Log<'_>) -> String {
    let (title, moments) = (text::lines([title(log)]), counted(backtest.moments, "moment"));
    let Some(wait) = backtest.median_wait_s else {
        return format!(
            "{title}\n\nNo job waited at any of {moments}, so there is nothing to score."
        );
    };
    let (mut table, all) = (Table::default(), [&backtest.by_limits, &backtest.likely]);
    table.row("error of the start", ["by limits", "likely"].map(str::to_owned));
    table.gap();
    let mut row = |label, figure: fn(&Errors) -> Option<f64>| {
        table.row(label, all.map(|errors| figure(errors).map(approximate).unwrap_or_default()));
    };
    row("median", |errors| errors.median_s);
    row("90th percentile", |errors| errors.p90_s);
    if all.iter().any(|errors| errors.no_start > 0) {
        table.row("gave no start", all.map(|errors| errors.no_start.to_string()));
    }
    let [before, within, after] = [backtest.before_range, backtest.in_range, backtest.after_range]
        .map(|share| text::percent(share.unwrap_or_default()));
    format!(
        "{title}\n\nAt {moments} there were {}. Their jobs had {} left to wait, at the median.\n\n{table}\n\n\
         The range held {within} of the real starts; {before} came sooner, and {after} later.",
        counted(backtest.forecasts, "forecast"),
        approximate(wait)
    )
}
