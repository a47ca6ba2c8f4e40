//! When a row's job was submitted, ran and ended.

use resource_types::Dialect::Kubernetes;
use resource_types::{Span, Time};

use crate::sim::Past;
use crate::trace::error::BadRow;
use crate::trace::log::Trace;
use crate::trace::logged_job::{JobOrSkip, LoggedJob, Stay};
use crate::trace::text::header::{Column, Measure};
use crate::trace::text::rows::{Cell, Row};
use crate::trace::text::time::TimeParser;

pub(super) static SUBMIT: Column = Column::of(
    Measure::Time,
    "submit submittime submitted submittedat submission submissiontime arrival arrivaltime \
     creationtime created createdat queued",
)
.or_else("subtime");
pub(super) static START: Column =
    Column::of(Measure::Time, "start starttime started startedat begin scheduledtime")
        .or_else("startingtime");
pub(super) static END: Column = Column::of(
    Measure::Time,
    "end endtime ended endedat finish finishtime finished finishedat deletiontime",
);
pub(super) static DURATION: Column =
    Column::of(Measure::Time, "duration runtime run elapsed length").or_else("executiontime");
pub(super) static WALLTIME: Column = Column::of(Measure::Time, "walltime");
pub(super) static LIMIT: Column =
    Column::of(Measure::Time, "limit timelimit requestedtime reqtime estimate").or_else(
        "wallclockreq walltimereq walltimerequest reqwalltime requestedwalltime timerequest",
    );
pub(super) static WAIT: Column =
    Column::of(Measure::Time, "wait waittime waited").or_else("waitingtime");
pub(super) static STATE: Column = Column::of(Measure::Label, "state status podphase");

pub(super) fn with_times(
    job: LoggedJob,
    row: &Row<'_>,
    parser: &mut TimeParser,
    trace: &mut Trace,
) -> Result<JobOrSkip, BadRow> {
    // Batsim writes -1 for the start of a job that it rejected, and for no limit.
    let is_minus_one = |text: &str| text.parse() == Ok(-1.0);
    if is_minus_one(row.text(&START)) {
        return Ok(Err("never started"));
    }
    let known = |column| row.get(column).filter(|cell| !cell.is_unknown());
    let is_time = |cell: &Cell<'_>| !(trace.keeps_unfinished && is_minus_one(cell.text));
    let mut time = |column| known(column).filter(is_time).map(|cell| cell.time(parser)).transpose();
    let times = [time(&SUBMIT)?, time(&START)?, time(&END)?];
    let span =
        |cell: Option<Cell<'_>>| cell.map(|cell| cell.span(Kubernetes, Span::SECOND)).transpose();
    let duration = span(known(&DURATION))?;
    let [submit, start, end] = parser.repeated_hour.choose(times, duration);
    let since = |column, time: Time, earlier: Time, other: &str| {
        time.checked_since(earlier).ok_or_else(|| match row.get(column) {
            Some(cell) => cell.error_as(
                format_args!("{} before {other}", column.name()),
                format_args!("is before the {other}"),
            ),
            None => row.missing(column),
        })
    };

    let wait = submit.zip(start).map(|(submit, start)| since(&START, start, submit, "submit"));
    let wait = wait.transpose()?.or(span(known(&WAIT))?);
    let first = if row.has(&SUBMIT) { (submit, &SUBMIT) } else { (start, &START) };
    let submit = first.0.ok_or_else(|| row.missing(first.1))?;
    let began =
        if row.has(&START) { start } else { Some(submit.saturating_add(wait.unwrap_or_default())) };
    let between =
        began.zip(end).map(|(began, end)| since(&END, end, began, "start")).transpose()?;

    // A wall time is the run time unless something else gives that; then it is the limit.
    // It is the limit too in a table of jobs that may not have ended.
    let gives_run = row.has_any(&[&DURATION, &END]) || (trace.keeps_unfinished && !row.has(&LIMIT));
    let limit = || match known(&LIMIT).or(known(&WALLTIME).filter(|_| gives_run)) {
        Some(cell) if cell.is_any_of("unlimited infinite") => Ok(Some(Span::MAX)),
        cell => span(cell.filter(|cell| !is_minus_one(cell.text))),
    };
    let run = if gives_run { duration } else { span(known(&WALLTIME))? }.or(between);
    if trace.keeps_unfinished {
        let wait = wait.or((!row.has(&SUBMIT)).then_some(Span::ZERO));
        let Some(past) = unfinished(row, wait, run, end.map(|end| end.saturating_since(submit)))
        else {
            return Ok(Ok(LoggedJob { submit, run: run.unwrap_or_default(), wait, ..job }
                .with_limit(limit()?)));
        };
        trace.stays.insert(job.line, Stay { past, ..Stay::default() });
        let wait = wait.filter(|_| past.waited_in_vain.is_none());
        let job = LoggedJob { submit, run: Span::MAX, wait, ..job }.with_limit(limit()?);
        return Ok(Ok(LoggedJob { run: job.limit, ..job }));
    }
    let run = match run {
        Some(run) => run,
        None if began.is_none() => return Ok(Err("never started")),
        None if row.has(&END) => return Ok(Err("never ended")),
        None => return Err(row.missing(if gives_run { &DURATION } else { &WALLTIME })),
    };
    Ok(Ok(LoggedJob { submit, run, wait, ..job }.with_limit(limit()?)))
}

/// What is known of a job that has not run to its end; `None` for one that has. It may have a `wait`, a `run`, and an end so long
/// after its submission. Its state overrules those, which are then estimates or counted so far.
fn unfinished(
    row: &Row<'_>,
    wait: Option<Span>,
    run: Option<Span>,
    end: Option<Span>,
) -> Option<Past> {
    let state = row.get(&STATE);
    let is = |words| state.is_some_and(|state| state.is_any_of(words));
    let is_over = state.is_some_and(|state| {
        let word = state.text.split(' ').next().unwrap_or_default();
        ["cancelled", "canceled", "failed", "killed", "deleted", "completed", "timeout"]
            .iter()
            .any(|over| word.eq_ignore_ascii_case(over))
    });
    let is_pending = is("pending pd queued waiting");
    let has_ended =
        if row.has(&END) { end.is_some() || (is_over && run.is_some()) } else { run.is_some() };
    if is_pending || (wait.is_none() && (row.has(&START) || run.is_none()) && !is("running r")) {
        let end = end.or(is_over.then_some(Span::ZERO)).filter(|_| !is_pending);
        return Some(Past {
            waited_in_vain: Some(end.unwrap_or_default()),
            is_cancelled: end.is_some(),
            ..Past::default()
        });
    }
    let ran_so_far =
        run.filter(|_| row.get(&DURATION).is_some() && end.is_none()).unwrap_or_default();
    (is("running r") || !(has_ended || is_over)).then(|| Past {
        really_ran: Some(Span::MAX),
        ran_so_far,
        ..Past::default()
    })
}
