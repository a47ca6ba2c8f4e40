//! What is held when.

mod error;
mod run;
#[cfg(feature = "wall-clock")]
pub(crate) mod wall_clock;
#[cfg(feature = "wall-clock")]
mod zoned;

use std::collections::{BTreeMap, BTreeSet};
use std::{fmt, iter};

use resource_types::{Interval, Lexical, Resource, Span, Time};

pub use self::error::ReservationError;
pub(crate) use self::run::Run;
#[cfg(feature = "serde")]
pub(crate) use self::run::first_clash;
use crate::Timeline;
use crate::cycle::{TICK, phase};

/// Names a reservation in a [`Plan`](crate::Plan). Later ones are greater, and none is reused.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
#[cfg_attr(feature = "serde", derive(serde::Serialize, serde::Deserialize), serde(transparent))]
pub struct ReservationId(pub(crate) u64);

impl ReservationId {
    /// The id with this [`number`](Self::number), for ids that travel as plain numbers.
    pub const fn new(number: u64) -> Self {
        Self(number)
    }

    /// Returns its number.
    pub const fn number(self) -> u64 {
        self.0
    }
}

impl fmt::Display for ReservationId {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "#{}", self.0)
    }
}

/// What is held when, and for whom. It is a plain value until a [`Plan`](crate::Plan) admits it.
///
/// It has at least one occurrence, and its occurrences never overlap. A series takes the same
/// memory however often it occurs; on a wall clock, that much for each clock change.
///
/// # Examples
///
/// ```
/// use rle_plan::{Interval, Reservation, Resource, Span, Time};
///
/// let first = Interval::from_millis(10, 20)?;
/// let mut series = Reservation::recurring(first, Resource::new(0, 1), Span::from_millis(100))?;
/// series.move_occurrence(first.start(), Interval::from_millis(30, 40)?)?;
///
/// let starts = series.occurrences(Interval::ALL).map(|(when, _)| when.start().as_millis());
/// assert!(starts.take(3).eq([30, 110, 210]));
/// # Ok::<(), Box<dyn std::error::Error>>(())
/// ```
#[derive(Debug, Clone, PartialEq, Eq, Hash)]
pub struct Reservation {
    owner: Option<Box<str>>,
    /// The single occurrences in order of time, then the series in order of their starts.
    runs: Box<[Run]>,
    singles: usize,
    /// For each series, the latest end of it and those before it. A search for a time skips by this.
    latest_ends: Box<[Time]>,
    #[cfg(feature = "wall-clock")]
    rule: Option<std::sync::Arc<wall_clock::Rule>>,
}

impl Reservation {
    /// Holds `size` during `interval`.
    pub fn once(interval: Interval, size: Resource) -> Self {
        Self::from_sorted(Box::new([Run::single(interval, size)]))
    }

    /// Holds `size` during `first`, and again after each period of `every`, for ever. To end the
    /// series, see [`Self::until`].
    ///
    /// # Errors
    ///
    /// [`ReservationError::PeriodTooShort`] if `every` is shorter than `first`.
    pub fn recurring(
        first: Interval,
        size: Resource,
        every: Span,
    ) -> Result<Self, ReservationError> {
        if every < first.duration() {
            return Err(ReservationError::PeriodTooShort { every, duration: first.duration() });
        }
        Self::from_runs(None, vec![Run::endless(first, every, size)])
    }

    /// Holds each size during its interval, given in any order. This is how months and holidays
    /// come in. Intervals that overlap are cut where they meet, and summed there.
    ///
    /// # Errors
    ///
    /// If there are no intervals, or a sum is too large.
    pub fn from_intervals(
        intervals: impl IntoIterator<Item = (Interval, Resource)>,
    ) -> Result<Self, ReservationError> {
        let mut parts: Vec<_> = intervals.into_iter().collect();
        parts.sort_by_key(|(interval, _)| *interval);
        let mut runs = Vec::with_capacity(parts.len());
        let mut rest = &parts[..];
        while let Some((first, size)) = rest.first() {
            let mut end = first.end();
            let overlapping = rest.iter().take_while(|(interval, _)| {
                let overlaps = interval.start() < end;
                end = if overlaps { end.max(interval.end()) } else { end };
                overlaps
            });
            let (group, later) = rest.split_at(overlapping.count());
            if group.len() == 1 {
                runs.push(Run::single(*first, size.clone()));
            } else {
                let mut sum = Timeline::new();
                group.iter().try_for_each(|(interval, size)| sum.add(*interval, size))?;
                let steps = sum.steps(Interval::new(first.start(), end).unwrap_or(*first));
                runs.extend(steps.map(|(step, size)| Run::single(step, size)));
            }
            rest = later;
        }
        Self::from_runs(None, runs)
    }

    /// Keeps the occurrences that start no later than `last`.
    ///
    /// # Errors
    ///
    /// [`ReservationError::EndsBeforeStart`] if none does.
    pub fn until(self, last: Time) -> Result<Self, ReservationError> {
        let limit = last.saturating_add(TICK);
        self.with_runs(self.runs.iter().filter_map(|run| run.before(limit)).collect())
            .map_err(|_| ReservationError::EndsBeforeStart { start: self.start(), last })
    }

    /// Names its owner, to whom [caps](crate::Cap) apply.
    #[must_use]
    pub fn with_owner(self, owner: impl Into<String>) -> Self {
        Self { owner: Some(owner.into().into()), ..self }
    }

    /// Returns the same times and owner with `size` throughout.
    #[must_use]
    #[expect(clippy::needless_pass_by_value, reason = "sizes are given as to the constructors")]
    pub fn resized(&self, size: Resource) -> Self {
        let mut resized = self.clone();
        resized.runs.iter_mut().for_each(|run| run.size.clone_from(&size));
        resized
    }

    /// Returns the part that lies in `during`, with `resize` of each size, and with no owner or wall clock. An occurrence that
    /// reaches outside is cut short, and one that is left with nothing is dropped. `None` if that leaves none.
    ///
    /// # Examples
    ///
    /// ```
    /// use rle_plan::{Interval, Reservation, Resource, Span};
    ///
    /// let (cpus, during) = (|count| Resource::new(0, count), Interval::from_millis);
    /// let series = Reservation::recurring(during(0, 10)?, cpus(6), Span::from_millis(100))?;
    ///
    /// let part = series.portion(during(105, 300)?, |size| size.each_min(&cpus(4))).unwrap();
    /// assert!(part.occurrences(Interval::ALL).eq([(during(105, 110)?, cpus(4)), (during(200, 210)?, cpus(4))]));
    /// # Ok::<(), Box<dyn std::error::Error>>(())
    /// ```
    pub fn portion(
        &self,
        during: Interval,
        resize: impl Fn(&Resource) -> Resource,
    ) -> Option<Self> {
        let mut runs: Vec<_> = self.runs.iter().flat_map(|run| run.within(during)).collect();
        runs.retain_mut(|run| {
            run.size = resize(&run.size);
            !run.size.is_zero()
        });
        Self::from_runs(None, runs).ok()
    }

    /// Returns the whole reservation moved so that it begins at `start`. What lasts for ever
    /// still does. A series on a wall clock moves along that clock, and keeps its new local time.
    ///
    /// # Errors
    ///
    /// [`ReservationError::OutOfRange`] if that moves an occurrence past [`Time::MAX`], or a series
    /// off its calendar. [`ReservationError::Overlap`] if a clock change would run an occurrence that
    /// was moved on its own into another.
    pub fn starting_at(&self, start: Time) -> Result<Self, ReservationError> {
        #[cfg(feature = "wall-clock")]
        if self.rule.is_some() {
            return self.shape_at(start).ok_or(ReservationError::OutOfRange { start })?.0;
        }
        let millis = i128::from(start.as_millis()) - i128::from(self.start().as_millis());
        let runs: Option<_> = self.runs.iter().map(|run| run.shifted(millis)).collect();
        self.with_runs(runs.ok_or(ReservationError::OutOfRange { start })?)
    }

    /// Drops the occurrence that begins at `start`.
    ///
    /// # Errors
    ///
    /// If there is no such occurrence, or no other.
    pub fn skip_occurrence(&mut self, start: Time) -> Result<(), ReservationError> {
        *self = self.with_runs(self.without(start)?.0)?;
        Ok(())
    }

    /// Moves the occurrence that begins at `start` to `to`, and leaves the others where they are.
    ///
    /// # Errors
    ///
    /// If there is no such occurrence, or `to` overlaps another.
    pub fn move_occurrence(&mut self, start: Time, to: Interval) -> Result<(), ReservationError> {
        let (mut runs, size) = self.without(start)?;
        if let Some(other) = runs.iter().filter_map(|run| run.occurrences(to).next()).min() {
            return Err(ReservationError::Overlap { interval: to, other });
        }
        runs.push(Run::single(to, size));
        *self = self.with_runs(runs)?;
        Ok(())
    }

    /// Returns the owner's name.
    pub fn owner(&self) -> Option<&str> {
        self.owner.as_deref()
    }

    /// Returns the start of the first occurrence.
    pub fn start(&self) -> Time {
        let firsts = self.singles().first().into_iter().chain(self.series().first());
        firsts.map(Run::start).fold(Time::MAX, Time::min)
    }

    /// Returns the end of the last occurrence, which is [`Time::MAX`] if there is no last.
    pub fn end(&self) -> Time {
        let last_single = self.singles().last().map(Run::end);
        last_single.max(self.latest_ends.last().copied()).unwrap_or(Time::MIN)
    }

    /// Returns the most of each type that it ever holds.
    pub fn peak(&self) -> Resource {
        self.runs.iter().fold(Resource::ZERO, |peak, run| peak.each_max(&run.size))
    }

    /// Returns what it holds at `time`.
    pub fn held_at(&self, time: Time) -> Resource {
        self.holding(time).map_or(Resource::ZERO, |(_, run)| run.size.clone())
    }

    /// Lazily lists the occurrences that overlap `window`, whole and in order.
    pub fn occurrences(&self, window: Interval) -> impl Iterator<Item = (Interval, Resource)> {
        iter::successors(self.next(window.start()), |(last, _)| self.next(last.end()))
            .take_while(move |(occurrence, _)| occurrence.start() < window.end())
            .map(|(occurrence, run)| (occurrence, run.size.clone()))
    }

    /// The first instant from `from` on at which what it holds does not satisfy `test`, which a
    /// gap never does.
    pub(crate) fn holds_until(&self, from: Time, test: impl Fn(&Resource) -> bool) -> Time {
        // Each period of its series divides the longest of them.
        let cycle = self.series().iter().map(Run::every).max().unwrap_or(Span::MAX);
        let (mut time, mut cycle_start) = (from, from);
        while let Some((occurrence, _)) = self.holding(time).filter(|(_, run)| test(&run.size)) {
            time = occurrence.end();
            if time - cycle_start >= cycle {
                // A whole cycle passed, and so will the next ones until a run starts or ends.
                let edges = self.runs.iter().flat_map(|run| [run.start(), run.end()]);
                time =
                    time.max(edges.filter(|&edge| edge > cycle_start).fold(Time::MAX, Time::min));
                cycle_start = time;
            }
        }
        time
    }

    /// The runs must not overlap.
    pub(crate) fn from_runs(
        owner: Option<&str>,
        mut runs: Vec<Run>,
    ) -> Result<Self, ReservationError> {
        if runs.is_empty() {
            return Err(ReservationError::Empty);
        }
        runs.sort_by_key(|run| (!run.is_single(), run.start()));
        Ok(Self { owner: owner.map(Box::from), ..Self::from_sorted(runs.into()) })
    }

    fn from_sorted(runs: Box<[Run]>) -> Self {
        let singles = runs.partition_point(Run::is_single);
        let latest_ends = runs[singles..].iter().scan(Time::MIN, |latest, run| {
            *latest = run.end().max(*latest);
            Some(*latest)
        });
        Self {
            owner: None,
            latest_ends: latest_ends.collect(),
            runs,
            singles,
            #[cfg(feature = "wall-clock")]
            rule: None,
        }
    }

    pub(crate) fn with_runs(&self, runs: Vec<Run>) -> Result<Self, ReservationError> {
        Ok(Self {
            #[cfg(feature = "wall-clock")]
            rule: self.rule.clone(),
            ..Self::from_runs(self.owner(), runs)?
        })
    }

    pub(crate) fn runs(&self) -> &[Run] {
        &self.runs
    }

    pub(crate) fn singles(&self) -> &[Run] {
        &self.runs[..self.singles]
    }

    pub(crate) fn series(&self) -> &[Run] {
        &self.runs[self.singles..]
    }

    /// Its series in tracks: those of one period, phase, length and size, in order of time. Clock
    /// changes and skipped occurrences break a series into many runs, but few tracks.
    pub(crate) fn tracks(&self) -> impl Iterator<Item = Vec<&Run>> {
        let mut tracks = BTreeMap::<_, Vec<_>>::new();
        for run in self.series() {
            let grid = (run.every(), phase(run.start(), run.every()), run.first().duration());
            tracks.entry((grid, Lexical(run.size.clone()))).or_default().push(run);
        }
        tracks.into_values()
    }

    pub(crate) fn periods(&self) -> BTreeSet<Span> {
        self.series().iter().map(Run::every).collect()
    }

    /// The first occurrence that ends after `time`.
    fn next(&self, time: Time) -> Option<(Interval, &Run)> {
        let singles = self.singles();
        let single = singles.get(singles.partition_point(|run| run.end() <= time));
        let mut next = single.map(|run| (run.first(), run));
        for run in &self.series()[self.latest_ends.partition_point(|&end| end <= time)..] {
            if next.is_some_and(|(best, _)| best.start() < run.start()) {
                break;
            }
            let candidates = next.into_iter().chain(run.next(time).map(|own| (own, run)));
            next = candidates.min_by_key(|&(occurrence, _)| occurrence);
        }
        next
    }

    fn holding(&self, time: Time) -> Option<(Interval, &Run)> {
        self.next(time).filter(|(occurrence, _)| occurrence.start() <= time)
    }

    /// Its runs without the occurrence that begins at `start`, and that one's size.
    fn without(&self, start: Time) -> Result<(Vec<Run>, Resource), ReservationError> {
        let found = self.holding(start).filter(|(occurrence, _)| occurrence.start() == start);
        let (occurrence, split) = found.ok_or(ReservationError::NoSuchOccurrence { start })?;
        let others = self.runs.iter().filter(|&run| run != split).cloned();
        let runs = others.chain(split.before(start)).chain(split.after(occurrence.end()));
        Ok((runs.collect(), split.size.clone()))
    }
}
