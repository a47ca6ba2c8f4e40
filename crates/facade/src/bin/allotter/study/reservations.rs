//! `--reservations`: puts the entries of a file on the cluster before the replay.

use std::collections::{BTreeMap, BTreeSet};

use allotter::config::Reservations;
use allotter::sim::Job;
use allotter::{Cluster, Interval, Reservation, ReservationId, Span, Time};
use anyhow::{Context, Result};

use super::dates::Dates;

/// The entries of a file that were admitted.
#[derive(Default)]
pub(crate) struct Admitted {
    entries: BTreeMap<String, (ReservationId, Reservation)>,
    /// A warning for each of the others.
    pub(crate) refusals: Vec<String>,
}

impl Admitted {
    /// `origin` is the Unix time of the cluster's time zero, and `name` is the file's.
    pub(crate) fn new(
        file: &Reservations,
        name: &str,
        cluster: &mut Cluster,
        origin: Time,
        last_submission: Time,
    ) -> Result<Self> {
        let (mut entries, mut refusals) = (BTreeMap::new(), Vec::new());
        let admissions = file.reserve_on(cluster, origin).context(name.to_owned())?;
        // A horizon within the trace is where the series are meant to stop.
        let last_submission = origin.saturating_add(last_submission.saturating_since(Time::ZERO));
        if file.horizon().is_some_and(|horizon| horizon > last_submission) {
            file.reserve_past_horizon(&admissions, cluster, origin);
        }
        for admission in admissions {
            match admission.outcome() {
                Ok(held) => entries.extend(
                    admission
                        .reservation_id()
                        .map(|id| (admission.id().to_owned(), (id, held.clone()))),
                ),
                Err(rejection) => refusals.push(format!(
                    "{name}: line {}: reservation {:?}: refused: {rejection}",
                    admission.line(),
                    admission.id()
                )),
            }
        }
        Ok(Self { entries, refusals })
    }

    pub(crate) fn id(&self, name: &str) -> Option<ReservationId> {
        self.entries.get(name).map(|&(id, _)| id)
    }

    /// A warning for a run in which these reservations were at times shapeless, if any is of the file.
    pub(crate) fn note_on_shapeless(&self, ids: &BTreeSet<ReservationId>) -> Option<String> {
        let names = self
            .entries
            .iter()
            .filter(|(_, (id, _))| ids.contains(id))
            .map(|(name, _)| format!("{name:?}"));
        let names = Some(names.collect::<Vec<_>>().join(", ")).filter(|names| !names.is_empty())?;
        Some(format!(
            "at times no nodes were left to hold these reservations, which were then kept only as amounts: {names}"
        ))
    }

    /// Each with its name.
    pub(crate) fn entries(&self) -> impl Iterator<Item = (&str, &Reservation)> {
        self.entries.iter().map(|(name, (_, held))| (name.as_str(), held))
    }

    /// `jobs` are in order of submission.
    pub(crate) fn note_if_elsewhere(
        &self,
        name: &str,
        jobs: impl Iterator<Item = Job>,
        dates: &Dates,
    ) -> Option<String> {
        let mut jobs = jobs.peekable();
        let first = jobs.peek().map_or(Time::ZERO, Job::submit_time);
        let last = jobs.map(|job| job.submit_time().saturating_add(job.run_time())).max();
        let times = [first, last.unwrap_or(first)];
        let [first, last] = times.map(|time| dates.unix(time).unwrap_or(time));
        let trace = Interval::new(first, last).or(Interval::starting(first, Span::SECOND));
        let overlaps =
            |all| self.entries.values().any(|(_, held)| held.occurrences(all).next().is_some());
        let [first, last] = times.map(|time| dates.show(time));
        (!trace.is_ok_and(overlaps))
            .then(|| format!("no booking in {name} overlaps the trace, from {first} to {last}"))
    }
}
