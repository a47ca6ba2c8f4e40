//! The nearest time at which a refused entry would fit.

use crate::{Interval, Reservation, Span, Time};
use rle_plan::{Agent, LocalTime, Plan};

use super::admit::{Pinning, Planner};
use super::entry::{Entry, Schedule};
use crate::cluster::WHOLE_NODE;
use crate::config::zone::{TICK, Zone};

/// How often a start is tried again because it suits one plan and not another.
const MOST_TRIES: usize = 16;

/// How much later a series may start, which bounds the work.
const LONGEST_DELAY: Span = Span::from_hours(366 * 24);

type Search = fn(&Plan, &Reservation, Interval) -> Option<Time>;

impl Planner<'_> {
    /// A fixed entry moves whole, either way; stages may only end after their deadline.
    pub(super) fn nearest(&self, entry: &Entry, pinning: Pinning<'_>) -> Option<Interval> {
        let end = self.file.horizon.unwrap_or(Zone::LAST);
        let reservation = match &entry.schedule {
            Schedule::Fixed(reservation) => reservation,
            Schedule::Staged(_) if entry.every.is_some() => return None,
            Schedule::Staged(staged) => {
                let window = Interval::new(staged.first_window.start(), end).ok()?;
                let request = staged.once_in(window, entry);
                let placed = Agent::Earliest.propose(&self.plan, &request).ok()?;
                return Interval::new(placed.reservation().start(), placed.reservation().end())
                    .ok();
            }
        };
        let wanted = reservation.start();
        let (earliest, latest) = match entry.every {
            Some(every) => (wanted - every, end.min(wanted + LONGEST_DELAY)),
            None => (Time::MIN, end - (reservation.end() - wanted)),
        };
        // Room that appears only because the series stop at the horizon is no room.
        let settled = self.file.horizon.map(|_| self.settled(entry));
        let latest = settled.map_or(latest, |settled| latest.min(settled));

        let find = |search, starts| self.search(entry, pinning, reservation, search, starts);
        let later = Interval::new(wanted, latest + TICK).ok();
        let later = later.and_then(|starts| find(Plan::earliest_start, starts));
        let as_near = later.map(|later| wanted - (later.start() - wanted) + TICK);
        let earlier = Interval::new(earliest.max(as_near.unwrap_or(earliest)), wanted).ok();
        let earlier = earlier.and_then(|starts| find(Plan::latest_start, starts));
        earlier
            .filter(|found| LocalTime::at(found.start(), self.file.zone.name()).is_ok())
            .or(later)
    }

    /// From when every week, or every longer period, is like the one before.
    fn settled(&self, entry: &Entry) -> Time {
        let caps = entry.owner.iter().flat_map(|owner| self.plan.caps(owner));
        let window = caps.map(|cap| cap.window()).max().unwrap_or_default();
        let periods = self.file.entries.iter().filter_map(|entry| entry.every);
        self.file
            .last_named
            .saturating_add(window)
            .saturating_add(periods.fold(Span::WEEK, Span::max))
    }

    /// Returns the first occurrence of a moved entry that fits. With pins, a start that suits one plan may not suit another.
    fn search(
        &self,
        entry: &Entry,
        pinning: Pinning<'_>,
        asked: &Reservation,
        search: Search,
        mut starts: Interval,
    ) -> Option<Interval> {
        let is_later = starts.start() >= asked.start();
        let (owned, whole_node) = (entry.owned(asked.clone()), asked.resized(WHOLE_NODE));
        for _ in 0..MOST_TRIES {
            let mut start = search(&self.plan, &owned, starts)?;
            for pins in pinning.nodes.iter().filter_map(|&(_, node)| pinning.pins.plan(node)) {
                let free = search(pins, &whole_node, starts)?;
                start = if is_later { start.max(free) } else { start.min(free) };
            }
            let moved = asked.starting_at(start).ok()?;
            if pinning.nodes.is_empty() || self.check(entry, moved.clone(), pinning).is_ok() {
                return moved.occurrences(Interval::ALL).next().map(|(first, _)| first);
            }
            let rest = if is_later {
                Interval::new(start, starts.end())
            } else {
                Interval::new(starts.start(), start + TICK)
            };
            starts = rest.ok()?;
        }
        None
    }
}
