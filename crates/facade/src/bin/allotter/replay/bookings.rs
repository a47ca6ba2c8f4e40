//! `--reservations`: puts the bookings of a file on the cluster before the replay.

use std::collections::BTreeMap;

use allotter::{Cluster, Interval, Reservation, ReservationId, Span, Time};
use anyhow::{Context, Result};

use super::workload::Workload;
use crate::output;
use crate::report::Booking;
use crate::reservations::{Decision, Reservations, Verdict};

/// The entries of a file that were admitted.
#[derive(Default)]
pub(super) struct Bookings(BTreeMap<String, (ReservationId, Reservation)>);

impl Bookings {
    /// `origin` is the Unix time of the cluster's time zero, and `name` is the file's.
    pub(super) fn new(
        file: &Reservations,
        name: &str,
        cluster: &mut Cluster,
        origin: Time,
    ) -> Result<Self> {
        let mut admitted = BTreeMap::new();
        for Decision { entry, verdict } in
            file.reserve_on(cluster, origin).context(name.to_owned())?
        {
            match verdict {
                Verdict::Admitted { id, reservation } => {
                    admitted.insert(entry.id.clone(), (id, reservation));
                }
                Verdict::Refused(refusal) => {
                    output::warn(&format!("{name}: {}", entry.refused(&refusal)));
                }
            }
        }
        Ok(Self(admitted))
    }

    pub(super) fn id(&self, name: &str) -> Option<ReservationId> {
        self.0.get(name).map(|&(id, _)| id)
    }

    pub(super) fn rows(&self) -> impl Iterator<Item = Booking<'_>> {
        self.0.iter().map(|(name, (_, held))| Booking { name, held: Some(held), nearest: None })
    }

    pub(super) fn warn_if_elsewhere(&self, name: &str, workload: &Workload) {
        let first = workload.jobs().next().map_or(Time::ZERO, |job| job.submit_time());
        let last =
            workload.jobs().map(|job| job.submit_time().saturating_add(job.run_time())).max();
        let times = [first, last.unwrap_or(first)];
        let [first, last] = times.map(|time| workload.dates.unix(time).unwrap_or(time));
        let trace = Interval::new(first, last).or(Interval::starting(first, Span::SECOND));
        let overlaps =
            |all| self.0.values().any(|(_, held)| held.occurrences(all).next().is_some());
        if !trace.is_ok_and(overlaps) {
            let [first, last] = times.map(|time| workload.dates.show(time));
            output::warn(&format!(
                "no booking in {name} overlaps the trace, from {first} to {last}"
            ));
        }
    }
}
