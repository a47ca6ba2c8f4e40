//! Limits on what one owner may hold.
//!
//! A cap on an instant is an average over one millisecond, so both kinds are checked by sliding a
//! window. Its total is piecewise linear in the window's start, and so peaks at a corner.

use std::{fmt, iter};

use resource_types::{Interval, Kind, Span, Time};

use super::Plan;
use super::cap_bound::{CapBound, Doubt};
use super::obstacle::Obstacle;
use super::pulse::Pulse;
use crate::Reservation;
use crate::cycle::{TICK, lcm};
use crate::names::{Describe, Names};
use crate::reservation::Run;
use crate::timeline::Toward;
use crate::wide::{FAR, far_or_millis, millis, nearest_time};

/// A limit on how much of one type an owner's reservations may hold together.
///
/// # Examples
///
/// ```
/// use rle_plan::{Cap, Interval, Kind, Plan, Reservation, Resource, Span, Time};
///
/// let mut plan = Plan::new(Resource::new(0, 64));
/// plan.set_caps("ml", [Cap::at_once(Kind::CPU, 32), Cap::average(Kind::CPU, 8, Span::DAY)])?;
///
/// let hours = |hours| Interval::starting(Time::ZERO, Span::from_hours(hours));
/// let burst = |interval| Reservation::once(interval, Resource::new(0, 32)).with_owner("ml");
/// assert!(plan.propose(burst(hours(6)?)).is_ok());
/// assert!(plan.propose(burst(hours(7)?)).is_err());
/// # Ok::<(), Box<dyn std::error::Error>>(())
/// ```
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
#[cfg_attr(feature = "serde", derive(serde::Serialize, serde::Deserialize))]
#[cfg_attr(feature = "serde", serde(deny_unknown_fields))]
pub struct Cap {
    kind: Kind,
    amount: u64,
    window: Span,
}

impl Cap {
    /// At most `amount` at any instant.
    pub fn at_once(kind: Kind, amount: u64) -> Self {
        Self { kind, amount, window: Span::ZERO }
    }

    /// At most `amount` on average over any stretch as long as `window`.
    pub fn average(kind: Kind, amount: u64, window: Span) -> Self {
        Self { kind, amount, window }
    }

    /// Returns the type that is limited.
    pub fn kind(self) -> Kind {
        self.kind
    }

    /// Returns the limit.
    pub fn amount(self) -> u64 {
        self.amount
    }

    /// Returns the time over which it is averaged, which is zero for a cap on each instant.
    pub fn window(self) -> Span {
        self.window
    }

    /// The time covered by the windows that `reservation` falls in.
    pub(super) fn reach(self, reservation: &Reservation) -> Interval {
        let start = reservation.start().saturating_sub(self.window);
        Interval::new(start, reservation.end().saturating_add(self.window)).unwrap_or(Interval::ALL)
    }
}

/// How an owner's reservations break a [`Cap`].
#[derive(Debug, Clone, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
pub enum CapError {
    /// The owner would hold more than the cap allows.
    #[error("{}", self.with(Names::PLAIN))]
    #[non_exhaustive]
    Exceeded {
        /// The owner's name.
        owner: String,
        /// The cap.
        cap: Cap,
        /// The first instant over the cap; for an average, the start of a window that is.
        at: Time,
        /// The amount held then; for an average, over that window and rounded up.
        held: u64,
    },
}

impl Describe for CapError {
    fn describe(&self, names: Names<'_>, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Exceeded { owner, cap, at, held } => {
                let (held, cap) = (names.amount(cap.kind, *held), cap.with(names));
                write!(f, "{owner:?} would hold {held} from time {at}, over the cap of {cap}")
            }
        }
    }
}

impl Describe for Cap {
    fn describe(&self, names: Names<'_>, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} of {}", names.amount(self.kind, self.amount), names.kind(self.kind))?;
        match self.window {
            Span::ZERO => f.write_str(" at once"),
            window => write!(f, " on average over {window}"),
        }
    }
}

impl fmt::Display for Cap {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.describe(Names::PLAIN, f)
    }
}

impl Plan {
    /// Replaces the caps on `owner`. With none, the owner is limited by capacity alone.
    ///
    /// Admission for an owner who stays well below them still takes O(log n) time. Close to one, it
    /// takes time in proportion to the bookings within a window of the new one.
    ///
    /// # Errors
    ///
    /// If what the owner already holds breaks one of them.
    pub fn set_caps(
        &mut self,
        owner: &str,
        caps: impl IntoIterator<Item = Cap>,
    ) -> Result<(), CapError> {
        let caps: Vec<_> = caps.into_iter().collect();
        for &cap in &caps {
            let held = self.runs_of(owner, Interval::ALL);
            Usage::new(owner, cap, self.ledger.since, [], held).check()?;
        }
        if caps.is_empty() {
            self.caps.remove(owner);
            self.cap_bounds.remove(owner);
            return Ok(());
        }
        let bound = |cap: &Cap| {
            let mut bound = CapBound::new(cap.kind, cap.amount, cap.window);
            let held = self.reservations.values().filter(|held| held.owner() == Some(owner));
            held.for_each(|held| bound.insert(held));
            bound
        };
        self.cap_bounds.insert(owner.to_owned(), caps.iter().map(bound).collect());
        self.caps.insert(owner.to_owned(), caps);
        Ok(())
    }

    /// Returns the caps on `owner`.
    pub fn caps(&self, owner: &str) -> &[Cap] {
        self.caps.get(owner).map_or(&[], Vec::as_slice)
    }

    pub(super) fn caps_of(&self, reservation: &Reservation) -> &[Cap] {
        reservation.owner().map_or(&[], |owner| self.caps(owner))
    }

    /// The runs of `owner` that occur in `window`.
    pub(super) fn runs_of(&self, owner: &str, window: Interval) -> impl Iterator<Item = &Run> {
        let theirs = self.overlapping(window).filter(move |(_, held)| held.owner() == Some(owner));
        theirs.flat_map(|(_, held)| held.runs()).filter(move |run| run.overlaps(window))
    }
}

/// What counts against one cap.
pub(super) struct Usage<'a> {
    owner: &'a str,
    cap: Cap,
    /// What the owner already holds, which keeps to the cap by itself.
    booked: Vec<Pulse>,
    added: Vec<Pulse>,
    since: i128,
    /// Windows that reach past this do not count.
    until: i128,
    /// Spares the sweeps that could find nothing.
    doubt: Option<Doubt<'a>>,
    window: i128,
    cycle: i128,
}

/// A window that holds too much.
#[derive(Clone, Copy)]
struct Excess {
    start: i128,
    area: i128,
}

/// The single occurrences' area in the window from `start`, and how it changes until the next mark.
struct Mark {
    start: i128,
    area: i128,
    slope: i128,
}

impl<'a> Usage<'a> {
    /// All the runs together must fit the plan's capacity, which keeps areas within `i128`.
    pub(super) fn new<'r>(
        owner: &'a str,
        cap: Cap,
        since: Time,
        booked: impl IntoIterator<Item = &'r Run>,
        added: impl IntoIterator<Item = &'r Run>,
    ) -> Self {
        let mut cycle = TICK;
        let mut pulse = |run: &Run| {
            cycle = if run.is_single() { cycle } else { lcm(cycle, run.every()) };
            Some(Pulse::new(run, cap.kind)).filter(|pulse| pulse.amount > 0 && run.end() > since)
        };
        let booked = booked.into_iter().filter_map(&mut pulse).collect();
        let added = added.into_iter().filter_map(&mut pulse).collect();
        let (window, cycle) = (cap.window.max(TICK).as_millis().into(), cycle.as_millis().into());
        let (since, until) = (millis(since), FAR);
        Self { owner, cap, booked, added, since, until, doubt: None, window, cycle }
    }

    /// For when the booked runs are only those that begin before `end`.
    pub(super) fn until(self, end: Time) -> Self {
        Self { until: far_or_millis(end), ..self }
    }

    /// `doubt` must bound the booked runs and the added ones.
    pub(super) fn bounded_by(self, doubt: Option<Doubt<'a>>) -> Self {
        Self { doubt, ..self }
    }

    pub(super) fn check(&self) -> Result<(), CapError> {
        let Some([first, _]) = self.excesses(|first| first.start) else { return Ok(()) };
        Err(CapError::Exceeded {
            owner: self.owner.to_owned(),
            cap: self.cap,
            at: first.start.try_into().map_or(Time::MAX, Time::from_millis),
            held: ((first.area - 1) / self.window + 1).try_into().unwrap_or(u64::MAX),
        })
    }

    /// How far what is added must move at least, if it breaks the cap.
    pub(super) fn obstacle(mut self, toward: Toward) -> Option<Obstacle> {
        // A later excess in the same run can rule out a longer shift; one in a later run seldom does.
        let ends = self.added.iter().map(|pulse| pulse.end);
        let end_of_run =
            |first: Excess| ends.clone().filter(|&end| end > first.start).fold(FAR, i128::min);
        let mut excesses = self.excesses(end_of_run)?;
        if toward == Toward::Past {
            for pulse in self.booked.iter_mut().chain(&mut self.added) {
                *pulse = pulse.mirrored();
            }
            for excess in &mut excesses {
                excess.start = -excess.start - self.window;
            }
        }
        let obstacles = excesses
            .into_iter()
            .flat_map(|excess| [self.shift_to_leave(excess), self.shift_to_slide(excess)]);
        obstacles.max_by_key(|obstacle| obstacle.clear_after)
    }

    /// The area that a window may hold.
    fn allowance(&self) -> i128 {
        i128::from(self.cap.amount).saturating_mul(self.window)
    }

    fn pulses(&self) -> impl Iterator<Item = &Pulse> {
        self.booked.iter().chain(&self.added)
    }

    /// The first corner at which a window holds too much, and the last that was seen. Given the
    /// first, `look_until` says how far to look on.
    fn excesses(&self, look_until: impl Fn(Excess) -> i128) -> Option<[Excess; 2]> {
        let window = self.window;
        let from = (self.added.iter().map(|pulse| pulse.start).min()? - window).max(self.since);
        let (singles, series): (Vec<&Pulse>, Vec<_>) = self.pulses().partition(|p| p.is_single());

        // Where the singles' area changes its slope, and where a series starts or ends.
        let mut events = vec![(from, 0)];
        for pulse in self.pulses() {
            let amount = if pulse.is_single() { pulse.amount } else { 0 };
            for (edge, amount) in [(pulse.start, amount), (pulse.end, -amount)] {
                if edge < FAR / 2 {
                    events.extend([((edge - window).max(from), amount), (edge.max(from), -amount)]);
                }
            }
        }
        events.sort_unstable();
        let end = self.added.iter().map(|pulse| pulse.end).max()?;
        let end = end.min(events[events.len() - 1].0 + self.cycle).min(self.until - window + 1);

        let (mut found, mut enough) = (None, None);
        let mut area: i128 = singles.iter().map(|pulse| pulse.area(from, from + window)).sum();
        let mut slope = 0;
        // Stretches that touch are swept together, about a cycle at a time, which bounds both the
        // corners held at once and how often each series is set up.
        let (mut marks, mut marked_until) = (Vec::new(), from);
        for (index, &(start, change)) in events.iter().enumerate() {
            slope += change;
            let next = events.get(index + 1).map_or(end, |&(next, _)| next.min(end));
            if start >= next {
                continue;
            }
            // From one cycle to the next the area drifts evenly, so the outer two decide.
            let first_end = next.min(start + self.cycle);
            for (from, to) in [(start, first_end), (first_end.max(next - self.cycle), next)] {
                let is_long = |first: &Mark| from - first.start >= self.cycle;
                if from > marked_until || marks.first().is_some_and(is_long) {
                    self.sweep(&series, &marks, marked_until, &mut found);
                    marks.clear();
                    if let Some([first, _]) = found
                        && from > *enough.get_or_insert_with(|| look_until(first))
                    {
                        return found;
                    }
                }
                if from < to {
                    marks.push(Mark { start: from, area: area + slope * (from - start), slope });
                    marked_until = to;
                }
            }
            area += slope * (next - start);
        }
        self.sweep(&series, &marks, marked_until, &mut found);
        found
    }

    /// Adds to `found` the excesses at each mark, and at each corner from the first mark until `end`.
    fn sweep(&self, series: &[&Pulse], marks: &[Mark], end: i128, found: &mut Option<[Excess; 2]>) {
        let Some(&Mark { mut start, mut area, .. }) = marks.first() else { return };
        let starts = Interval::new(nearest_time(start), nearest_time(end)).ok();
        if self.doubt.as_ref().zip(starts).is_some_and(|(doubt, starts)| doubt.clears(starts)) {
            return;
        }
        let earlier_slopes = iter::once(0).chain(marks.iter().map(|mark| mark.slope));
        let changes = marks.iter().zip(earlier_slopes);
        let mut corners: Vec<_> =
            changes.map(|(mark, earlier)| (mark.start, mark.slope - earlier)).collect();
        let mut slope = 0;
        let near = |pulse: &&&Pulse| pulse.end > start && pulse.start < end + self.window;
        for pulse in series.iter().filter(near) {
            area += pulse.area(start, start + self.window);
            for (lead, sign) in [(self.window, 1), (0, -1)] {
                slope += sign * pulse.at(start + lead);
                let next = |&time: &i128| pulse.next_edge(time);
                let edges = iter::successors(next(&(start + lead)), next);
                corners.extend(
                    edges
                        .take_while(|edge| edge - lead < end)
                        .map(|edge| (edge - lead, sign * (pulse.at(edge) - pulse.at(edge - 1)))),
                );
            }
        }
        corners.sort_unstable();
        for (corner, change) in corners {
            area += slope * (corner - start);
            (start, slope) = (corner, slope + change);
            if area > self.allowance() {
                let excess = Excess { start, area };
                *found = Some([found.map_or(excess, |[first, _]| first), excess]);
            }
        }
    }

    /// The shift later after which enough of what is added has left a window that stays put.
    fn shift_to_leave(&self, excess: Excess) -> Obstacle {
        /// Stopping early understates the shift, which is safe.
        const MAX_CORNERS: usize = 16;
        let mirrored: Vec<_> = self.added.iter().map(|pulse| pulse.mirrored()).collect();
        let at = |time| mirrored.iter().map(|pulse| pulse.at(time)).sum::<i128>();
        let until_edge = |time| next_edge(&mirrored, time) - time;

        // Moving it later is moving the window earlier, or later in the mirror.
        let (mut shift, mut over) = (0, excess.area - self.allowance());
        for _ in 0..MAX_CORNERS {
            let (back, front) = (shift - excess.start - self.window, shift - excess.start);
            let (step, loss) = (until_edge(back).min(until_edge(front)), at(back) - at(front));
            if loss > 0 && (over - 1) / loss < step {
                shift += (over - 1) / loss + 1;
                break;
            }
            (shift, over) = (shift + step, over - loss * step);
        }
        Obstacle { clear_after: shift, repeats_for: self.steady_beyond(excess) }
    }

    /// The shift later for which the window can move along, because what is booked stays level.
    fn shift_to_slide(&self, excess: Excess) -> Obstacle {
        let level_for = next_edge(&self.booked, excess.start) - excess.start - self.window;
        Obstacle { clear_after: level_for + 1, repeats_for: self.steady_beyond(excess) - level_for }
    }

    /// How far the window can move before it meets the start or end of a booked run.
    fn steady_beyond(&self, excess: Excess) -> i128 {
        let edges = self.booked.iter().flat_map(|pulse| [pulse.start, pulse.end]);
        edges.filter(|&edge| edge > excess.start).fold(FAR, i128::min) - excess.start - self.window
    }
}

fn next_edge(pulses: &[Pulse], time: i128) -> i128 {
    pulses.iter().filter_map(|pulse| pulse.next_edge(time)).fold(time + FAR, i128::min)
}
