//! `--reservations`: puts the bookings of a file on the cluster before the replay.

use std::path::Path;

use allotter::{Interval, Span, Time};
use anyhow::{Context, Result};

use super::workload::Workload;
use crate::output;
use crate::reservations::{Decision, Reservations, Verdict};

pub(super) fn book(workload: &mut Workload, path: &Path, trace_start: Option<&str>) -> Result<()> {
    let (file, name) = (Reservations::read(path)?, path.display());
    let given = trace_start.map(|text| file.clock.parse(text).map_err(anyhow::Error::msg));
    let given = given.transpose().context("--trace-start")?;
    let logged = workload.unix_start.map(|seconds| Time::from_millis(seconds.saturating_mul(1000)));
    let origin = logged.or(given).with_context(|| {
        format!("{} has no UnixStartTime; say when it starts with --trace-start", workload.name)
    })?;
    if given.is_some_and(|given| given != origin) {
        let start = file.clock.show(origin);
        output::warn(&format!("--trace-start is ignored: the log's UnixStartTime is {start}"));
    }

    let unix = |time: Time| Time::from_millis(time.as_millis().saturating_add(origin.as_millis()));
    let first = workload.jobs().next().map_or(Time::ZERO, |job| job.submit());
    let last = workload.jobs().map(|job| job.submit().saturating_add(job.run())).max();
    let (first, last) = (unix(first), unix(last.unwrap_or(first)));
    let trace = Interval::new(first, last).or(Interval::starting(first, Span::SECOND)).ok();

    let decisions = file.reserve_on(&mut workload.cluster, origin);
    let mut overlaps = false;
    for Decision { entry, verdict } in decisions.with_context(|| name.to_string())? {
        match verdict {
            Verdict::Admitted { reservation, .. } => {
                overlaps |= trace.is_some_and(|all| reservation.occurrences(all).next().is_some());
            }
            Verdict::Refused(refusal) => {
                output::warn(&format!("{name}: {}", entry.refused(&refusal)));
            }
        }
    }
    if !overlaps {
        let [first, last] = [first, last].map(|time| file.clock.show(time));
        output::warn(&format!("no booking in {name} overlaps the trace, from {first} to {last}"));
    }
    Ok(())
}
