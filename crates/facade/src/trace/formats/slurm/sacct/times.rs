//! When a row's job was submitted, ran and ended.

use resource_types::Dialect::Slurm;
use resource_types::Span;

use super::histories::{History, Outcome};
use super::{ELAPSED, ELIGIBLE, END, HOSTS, RAW_ID, START, STATE, SUBMIT, SUSPENDED};
use crate::trace::error::BadRow;
use crate::trace::log::Trace;
use crate::trace::text::rows::Row;
use crate::trace::text::time::TimeParser;

/// The row's history, with nothing yet from its submit line, and how long it ran.
pub(super) fn times(
    row: &Row<'_>,
    parser: &mut TimeParser,
    trace: &mut Trace,
) -> Result<Result<(History, Span), &'static str>, BadRow> {
    let span = |column| row.known(column).map(|cell| cell.span(Slurm, Span::SECOND)).transpose();
    let mut time = |column| row.known(column).map(|cell| cell.time(parser)).transpose();
    let times = [time(&SUBMIT)?, time(&ELIGIBLE)?, time(&START)?, time(&END)?];
    let is_in_state = |state| {
        trace.tells_states()
            && row.text(&STATE).split(' ').next().is_some_and(|own| own.eq_ignore_ascii_case(state))
    };
    // Before Slurm 22.05, a job that is cancelled while it waits has that time as its start.
    let is_unplaced =
        is_in_state("cancelled") && row.text(&HOSTS).eq_ignore_ascii_case("none assigned");
    let never_started = (row.known(&START).is_none() && row.has(&START)) || is_unplaced;
    let was_eligible =
        row.known(&SUBMIT).is_some() && (row.known(&ELIGIBLE).is_some() || !row.has(&ELIGIBLE));
    let is_pending = row.known(&SUBMIT).is_some()
        && row.known(&END).is_none()
        && (row.has(&END) || is_in_state("pending"));
    let is_kept = (trace.tells_states() && was_eligible && row.has(&END))
        || (trace.keeps_unfinished && is_pending);
    if never_started && !is_kept {
        return Ok(Err("never started"));
    }
    let outcome = match () {
        () if never_started => Outcome::NeverStarted,
        () if is_in_state("preempted") => Outcome::Preempted,
        () if is_in_state("running")
            || (trace.tells_states() && row.has(&END) && row.known(&END).is_none()) =>
        {
            Outcome::Running
        }
        () => Outcome::Ended,
    };
    // `Elapsed` leaves out the time suspended.
    let (elapsed, suspended) = (span(&ELAPSED)?, span(&SUSPENDED)?.unwrap_or_default());
    let [submit, eligible, start, end] =
        parser.repeated_hour.choose(times, elapsed.map(|elapsed| elapsed + suspended));
    if !suspended.is_zero() {
        trace.remarks.count("jobs that were suspended, which are played without the pause");
    }
    let submitted =
        if row.has(&SUBMIT) { submit } else { start }.ok_or_else(|| row.missing(&SUBMIT))?;
    // Until it is eligible, a job waits for a dependency or a hold, and not for the scheduler.
    let eligible = submitted.max(eligible.unwrap_or(submitted));
    let run = match (elapsed, start.zip(end).zip(row.known(&END))) {
        _ if never_started && end.is_some_and(|end| end <= eligible) => {
            return Ok(Err("never started"));
        }
        _ if never_started => Span::SECOND,
        (Some(elapsed), _) if outcome == Outcome::Ended => elapsed,
        (Some(elapsed), _) => elapsed.max(Span::SECOND),
        (None, Some(((start, end), cell))) => (end.checked_since(start))
            .ok_or_else(|| cell.error_as("end before start", "is before the start"))?
            .checked_sub(suspended)
            .unwrap_or_default(),
        (None, None) if outcome == Outcome::Running => Span::SECOND,
        (None, None) => return Ok(Err("never ended")),
    };
    let start = start.filter(|_| !never_started);
    let end = end.or(start
        .filter(|_| !row.has(&END) && outcome != Outcome::Running)
        .map(|start| start.saturating_add(run)));
    let raw_id = row.text(&RAW_ID).parse().ok();
    Ok(Ok((
        History {
            submitted,
            eligible,
            start,
            last_start: start,
            end,
            outcome,
            raw_id,
            dependency: None,
            throttle: None,
            is_held: false,
            is_blocked: never_started && !was_eligible,
        },
        run,
    )))
}
