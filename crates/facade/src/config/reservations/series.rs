//! Entries that repeat. Days and weeks follow the wall clock, so where that changes their
//! occurrences are listed one by one.

use std::iter;

use crate::{Interval, Reservation, Resource, Span, Time};
use rle_plan::ReservationError;

use super::entry::{Schedule, Stretch};
use super::reader::Reader;
use crate::config::error::Result;
use crate::config::fields::{Field, Fields};
use crate::config::zone::{Length, Slot, TICK, Zone};

/// The most occurrences that are listed for one entry, and for one file.
pub(super) const MOST_IN_ENTRY: usize = 100_000;
const MOST_IN_FILE: usize = 4_000_000;

pub(super) fn period(text: &str) -> Result<Length, String> {
    let period = Length::parse(text)?;
    if !Span::WEEK.as_millis().is_multiple_of(period.nominal().as_millis()) {
        Err(format!("the period {text:?} does not divide a week; list `intervals` instead"))
    } else if period.nominal() < Span::MINUTE {
        Err(format!("the period {text:?} is under a minute"))
    } else {
        Ok(period)
    }
}

/// The slots' intervals in order. One that a short day runs into the next is cut there.
pub(super) fn intervals(zone: &Zone, slots: impl IntoIterator<Item = Slot>) -> Vec<Interval> {
    let mut whole: Vec<_> = slots.into_iter().filter_map(|slot| slot.interval(zone)).collect();
    whole.sort_unstable();
    let next_starts = whole.iter().skip(1).map(|next| next.start()).chain([Time::MAX]);
    let cut = whole.iter().zip(next_starts);
    cut.filter_map(|(one, next)| Interval::new(one.start(), one.end().min(next)).ok()).collect()
}

pub(super) fn reservation(
    zone: &Zone,
    slots: impl IntoIterator<Item = Slot>,
    size: &Resource,
) -> Result<Reservation, ReservationError> {
    Reservation::from_intervals(intervals(zone, slots).into_iter().map(|one| (one, size.clone())))
}

impl Reader<'_> {
    pub(super) fn series(
        &mut self,
        table: &Fields<'_>,
        (slot, first): (Slot, Interval),
        every: Length,
        size: &Resource,
    ) -> Result<Schedule> {
        let last_start = self.last_start(table, slot, every)?;
        let mut slots = self.expand(table, slot, every, last_start)?;
        let whole = if slots.is_empty() {
            // The first may be longer than the others, if the clock changes during it.
            let first = Interval::starting(first.start(), slot.length.nominal())
                .map_err(|cause| table.error(cause))?;
            let endless = Reservation::recurring(first, size.clone(), every.nominal());
            match last_start {
                Some(last) => endless.and_then(|endless| endless.until(last)),
                None => endless,
            }
        } else {
            reservation(self.zone, slots.iter().copied(), size)
        };
        let mut reservation = whole.map_err(|cause| table.error(cause))?;

        for skip in table.list("skip") {
            for start in self.starts_at(&skip, &reservation)? {
                let skipped = reservation.skip_occurrence(start);
                skipped.map_err(|_| skip.error("no occurrence would be left"))?;
                slots.retain(|slot| slot.start.time != start);
            }
        }
        for item in table.list("move") {
            let (from, to) = self.move_one(&item.table()?, slot.length, &mut reservation)?;
            slots.iter_mut().filter(|slot| slot.start.time == from).for_each(|slot| *slot = to);
        }
        Ok(Schedule::Fixed { reservation, slots })
    }

    /// The repeats of a window, in as few stretches as the clock allows.
    pub(super) fn stretches(
        &mut self,
        table: &Fields<'_>,
        (slot, first): (Slot, Interval),
        every: Length,
    ) -> Result<Vec<Stretch>> {
        let last_start = self.last_start(table, slot, every)?;
        let windows = intervals(self.zone, self.expand(table, slot, every, last_start)?);
        if windows.is_empty() {
            return Ok(vec![Stretch { first, last_start }]);
        }
        let regular = windows.chunk_by(|one, next| {
            one.duration() == next.duration() && next.start() - one.start() == every.nominal()
        });
        let stretch = |alike: &[Interval]| Stretch {
            first: alike[0],
            last_start: alike.last().map(|last| last.start()),
        };
        Ok(regular.map(stretch).collect())
    }

    /// Checks that the series makes sense, and returns the latest start that it allows.
    fn last_start(
        &mut self,
        table: &Fields<'_>,
        slot: Slot,
        every: Length,
    ) -> Result<Option<Time>> {
        if slot.length.nominal() > every.nominal() {
            let every = table.require("every")?;
            let cause = format!("the period {:?} is shorter than one occurrence", every.text()?);
            return Err(every.error(cause));
        }
        let limit = self.horizon.map(|horizon| horizon - TICK);
        let Some(field) = table.get("until") else { return Ok(limit) };
        let until = self.moment(&field)?;
        self.check_horizon(until.time, &field.place)?;
        let last = self.zone.extent(until).end() - TICK;
        if last < slot.start.time {
            return Err(self.not_after(&field, until.time, slot.start.time));
        }
        Ok(Some(limit.map_or(last, |limit| limit.min(last))))
    }

    /// Lists the occurrences, or none if a fixed period describes them.
    fn expand(
        &mut self,
        table: &Fields<'_>,
        first: Slot,
        every: Length,
        last_start: Option<Time>,
    ) -> Result<Vec<Slot>> {
        let step = every.on_the_clock().filter(|_| self.zone.changes_after(first.start.time));
        let Some((step, last_start)) = step.zip(last_start) else { return Ok(Vec::new()) };
        let room = MOST_IN_ENTRY.min(MOST_IN_FILE - self.expanded);
        let slots = iter::successors(Some(first), |slot| slot.shifted(self.zone, step));
        let slots: Vec<_> =
            slots.take_while(|slot| slot.start.time <= last_start).take(room + 1).collect();
        if slots.len() > room {
            return Err(table.error(format_args!(
                "it has too many occurrences (the most is {MOST_IN_ENTRY} in an entry and \
                 {MOST_IN_FILE} in a file); set an earlier `until` or `horizon`"
            )));
        }
        self.expanded += slots.len();
        Ok(slots)
    }

    /// The starts of the occurrences that a time or a date names; at least one.
    fn starts_at(&mut self, field: &Field<'_>, reservation: &Reservation) -> Result<Vec<Time>> {
        let extent = self.zone.extent(self.moment(field)?);
        let starts = reservation.occurrences(extent).map(|(occurrence, _)| occurrence.start());
        let starts: Vec<_> = starts.filter(|&start| extent.contains(start)).collect();
        if starts.is_empty() {
            return Err(field.error(format_args!("no occurrence starts at {:?}", field.text()?)));
        }
        Ok(starts)
    }

    /// Returns where the occurrence started, and where it now is.
    fn move_one(
        &mut self,
        table: &Fields<'_>,
        length: Length,
        reservation: &mut Reservation,
    ) -> Result<(Time, Slot)> {
        table.allow(&["from", "to", "duration"])?;
        let (from, to) = (table.require("from")?, table.require("to")?);
        let [start] = self.starts_at(&from, reservation)?[..] else {
            return Err(from.error("several occurrences start that day; give the time"));
        };
        let length = table.get("duration").map_or(Ok(length), |own| own.parse(Length::parse))?;
        let slot = Slot { start: self.moment(&to)?, length };
        if slot.start.is_date() {
            return Err(to.error("give the time of day too"));
        }
        let interval = self.interval(slot, &to.place)?;
        self.check_horizon(interval.end(), &to.place)?;
        reservation.move_occurrence(start, interval).map_err(|cause| match cause {
            ReservationError::Overlap { other, .. } => to.error(format_args!(
                "it would overlap the occurrence at {}",
                self.zone.show(other.start())
            )),
            cause => to.error(cause),
        })?;
        Ok((start, slot))
    }
}
