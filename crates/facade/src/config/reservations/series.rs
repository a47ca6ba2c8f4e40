//! Entries that repeat. A period of days or weeks follows the wall clock, and one of hours does not.

use crate::{Interval, Reservation, Resource, Span, Time};
use rle_plan::{ReservationError, Stage, StagedRequest, WallClockError};

use super::reader::{Reader, Slot};
use crate::config::error::{ConfigError, Result};
use crate::config::fields::{Field, Fields};
use crate::config::zone::{Length, TICK, Zone, clock_changes, divides_a_week};

/// The most clock changes that the series of one file may span together, which bounds their memory.
const MOST_CLOCK_CHANGES: usize = 400_000;

/// The most occurrences that a file's series may have together, of those that are listed one by one.
pub(super) const MOST_LISTED: usize = 200_000;

pub(super) const END_EARLIER: &str = "set an earlier `until` or `horizon`";

pub(super) fn period(text: &str) -> Result<Length, String> {
    let period = Length::parse(text)?;
    if period.nominal() < Span::MINUTE {
        Err(format!("the period {text:?} is under a minute"))
    } else {
        Ok(period)
    }
}

impl Reader<'_> {
    pub(super) fn series(
        &mut self,
        table: &Fields<'_>,
        first: &Slot,
        every: Length,
        size: Resource,
    ) -> Result<Reservation> {
        let last = self.last_start(table, first, every)?;
        let mut reservation = if every.is_on_the_clock() {
            self.count_clock_changes(table, first, last)?;
            Reservation::on_wall_clock(&first.local, size, every.nominal(), last)
                .map_err(|cause| wall_clock_error(table, &cause))?
        } else {
            // The first may be longer than the others, if the clock changes during it.
            let first = Interval::starting(first.interval().start(), first.length.nominal())
                .map_err(|cause| table.error(cause))?;
            Reservation::recurring(first, size, every.nominal())
                .and_then(|endless| endless.until(last))
                .map_err(|cause| table.error(cause))?
        };

        for skip in table.list("skip") {
            for start in self.starts_at(&skip, &reservation)? {
                let skipped = reservation.skip_occurrence(start);
                skipped.map_err(|_| skip.error("no occurrence would be left"))?;
            }
        }
        for item in table.list("move") {
            self.move_one(&item.table()?, first.length, &mut reservation)?;
        }
        if divides_a_week(every.nominal()) {
            Ok(reservation)
        } else {
            self.listed(table, &reservation)
        }
    }

    /// A series as a list of its occurrences, which a plan takes whatever the period.
    fn listed(&mut self, table: &Fields<'_>, series: &Reservation) -> Result<Reservation> {
        let room = MOST_LISTED - self.listed_occurrences;
        let occurrences: Vec<_> = series.occurrences(Interval::ALL).take(room + 1).collect();
        if occurrences.len() > room {
            return Err(table.error(format_args!(
                "series whose periods do not divide a week may occur {MOST_LISTED} times in all; {END_EARLIER}"
            )));
        }
        self.listed_occurrences += occurrences.len();
        Reservation::from_intervals(occurrences).map_err(|cause| table.error(cause))
    }

    /// The request for `stages` in every repeat of `window`, and how many clock changes it spans.
    pub(super) fn staged_series(
        &mut self,
        table: &Fields<'_>,
        window: &Slot,
        every: Length,
        stages: Vec<Stage>,
    ) -> Result<(StagedRequest, usize)> {
        let last = self.last_start(table, window, every)?;
        if every.is_on_the_clock() {
            let changes = self.count_clock_changes(table, window, last)?;
            let request =
                StagedRequest::on_wall_clock(&window.local, stages, every.nominal(), last);
            return Ok((request.map_err(|cause| wall_clock_error(table, &cause))?, changes));
        }
        let request = StagedRequest::new(window.interval(), stages);
        let repeats = last > window.interval().start();
        Ok((if repeats { request.recurring(every.nominal()).until(last) } else { request }, 0))
    }

    /// Checks that the series makes sense, and returns the latest start that it allows.
    fn last_start(&mut self, table: &Fields<'_>, first: &Slot, every: Length) -> Result<Time> {
        if first.length.nominal() > every.nominal() {
            let every = table.require("every")?;
            let cause = format!("the period {:?} is shorter than one occurrence", every.text()?);
            return Err(every.error(cause));
        }
        let start = first.interval().start();
        let last_to_end = (Zone::LAST - first.length.nominal()).max(start);
        let limit = self.horizon.map_or(Time::MAX, |horizon| last_to_end.min(horizon - TICK));
        let Some(field) = table.get("until") else { return Ok(limit) };
        let until = self.moment(&field)?;
        self.check_horizon(until.time(), &field.place)?;
        let last = until.extent().end() - TICK;
        if last < start {
            return Err(self.not_after(&field, until.time(), start));
        }
        Ok(limit.min(last))
    }

    /// Returns how many a series spans, and counts them against the file's limit.
    fn count_clock_changes(
        &mut self,
        table: &Fields<'_>,
        first: &Slot,
        last: Time,
    ) -> Result<usize> {
        let (start, room) = (first.local.start(), MOST_CLOCK_CHANGES - self.clock_changes);
        let changes = clock_changes(start.zone(), start.time(), last, room + 1);
        if changes > room {
            return Err(table.error(format_args!(
                "the file's series span over {MOST_CLOCK_CHANGES} clock changes; {END_EARLIER}"
            )));
        }
        self.clock_changes += changes;
        Ok(changes)
    }

    /// The starts of the occurrences that a time or a date names; at least one.
    fn starts_at(&mut self, field: &Field<'_>, reservation: &Reservation) -> Result<Vec<Time>> {
        let extent = self.moment(field)?.extent();
        let starts = reservation.occurrences(extent).map(|(occurrence, _)| occurrence.start());
        let starts: Vec<_> = starts.filter(|&start| extent.contains(start)).collect();
        if starts.is_empty() {
            return Err(field.error(format_args!("no occurrence starts at {:?}", field.text()?)));
        }
        Ok(starts)
    }

    fn move_one(
        &mut self,
        table: &Fields<'_>,
        length: Length,
        reservation: &mut Reservation,
    ) -> Result<()> {
        table.allow(&["from", "to", "duration"])?;
        let (from, to) = (table.require("from")?, table.require("to")?);
        let [start] = self.starts_at(&from, reservation)?[..] else {
            return Err(from.error("several occurrences start that day; give the time"));
        };
        let length = table.get("duration").map_or(Ok(length), |own| own.parse(Length::parse))?;
        let new_start = self.moment(&to)?;
        if new_start.is_date() {
            return Err(to.error("give the time of day too"));
        }
        let interval = self.slot_from(new_start, length, &to.place)?.interval();
        self.check_horizon(interval.end(), &to.place)?;
        reservation.move_occurrence(start, interval).map_err(|cause| match cause {
            ReservationError::Overlap { other, .. } => to.error(format_args!(
                "it would overlap the occurrence at {}",
                self.zone.show(other.start())
            )),
            cause => to.error(cause),
        })
    }
}

fn wall_clock_error(table: &Fields<'_>, cause: &WallClockError) -> ConfigError {
    match cause {
        WallClockError::TooManyClockChanges { .. } => {
            table.error(format_args!("{cause}; {END_EARLIER}"))
        }
        _ => table.error(cause),
    }
}
