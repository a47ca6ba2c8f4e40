//! The nearest time at which a refused entry would fit.

use crate::{Interval, Reservation, Span, Time};
use rle_plan::{Agent, Plan};

use super::admit::{Pinning, Planner};
use super::entry::{Entry, Schedule};
use super::series;
use crate::cluster::WHOLE_NODE;
use crate::config::zone::{Slot, TICK, Zone};

/// How often a start is tried again because it suits one plan and not another, or because a clock
/// change spoils it.
const MOST_TRIES: usize = 16;

/// How much later a series may start, which bounds the work.
const LONGEST_DELAY: Span = Span::from_hours(366 * 24);

type Search = fn(&Plan, &Reservation, Interval) -> Option<Time>;

impl Planner<'_> {
    /// A fixed entry moves whole, either way; stages may only end after their deadline.
    pub(super) fn nearest(&self, entry: &Entry, pinning: Pinning<'_>) -> Option<Interval> {
        let end = self.file.horizon.unwrap_or(Zone::LAST);
        let (reservation, slots) = match &entry.schedule {
            Schedule::Fixed { reservation, slots } => (reservation, slots),
            Schedule::Staged(_) if entry.every.is_some() => return None,
            Schedule::Staged(staged) => {
                let window = Interval::new(staged.windows.first()?.first.start(), end).ok()?;
                let request = staged.request(entry, window);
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

        let find = |search, starts| self.search(entry, pinning, reservation, slots, search, starts);
        let later = Interval::new(wanted, latest + TICK).ok();
        let later = later.and_then(|starts| find(Plan::earliest_start, starts));
        let as_near = later.map(|later| wanted - (later.start() - wanted) + TICK);
        let earlier = Interval::new(earliest.max(as_near.unwrap_or(earliest)), wanted).ok();
        let earlier = earlier.and_then(|starts| find(Plan::latest_start, starts));
        earlier.filter(|found| self.file.zone.local(found.start()).is_some()).or(later)
    }

    /// From when every week is like the one before.
    fn settled(&self, entry: &Entry) -> Time {
        let caps = entry.owner.iter().flat_map(|owner| self.plan.caps(owner));
        let window = caps.map(|cap| cap.window()).max().unwrap_or_default();
        self.file.last_named.saturating_add(window).saturating_add(Span::WEEK)
    }

    /// Returns the first occurrence of a moved entry that has passed the same check as any other.
    fn search(
        &self,
        entry: &Entry,
        pinning: Pinning<'_>,
        asked: &Reservation,
        slots: &[Slot],
        search: Search,
        mut starts: Interval,
    ) -> Option<Interval> {
        let is_later = starts.start() >= asked.start();
        let mut moved = asked.clone();
        for _ in 0..MOST_TRIES {
            let owned = entry.owned(moved.clone());
            let mut start = search(&self.plan, &owned, starts)?;
            for pins in pinning.nodes.iter().filter_map(|&node| pinning.pins.plan(node)) {
                let free = search(pins, &moved.resized(WHOLE_NODE), starts)?;
                start = if is_later { start.max(free) } else { start.min(free) };
            }
            moved = self.moved(asked, slots, start)?;
            if self.check(entry, moved.clone(), pinning).is_ok() {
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

    /// What follows the wall clock is moved along it.
    fn moved(&self, asked: &Reservation, slots: &[Slot], start: Time) -> Option<Reservation> {
        if slots.is_empty() {
            return asked.starting_at(start).ok();
        }
        let zone = &self.file.zone;
        let by =
            zone.local(start)?.datetime().duration_since(zone.local(asked.start())?.datetime());
        let slots = slots.iter().filter_map(|slot| slot.shifted(zone, by));
        series::reservation(zone, slots, &asked.peak()).ok()
    }
}
