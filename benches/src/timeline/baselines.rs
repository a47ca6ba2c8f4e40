//! Step functions as one would write them with a map or a list, behind the API of `Timeline`.
//!
//! Like it they hold a `Resource`, join equal neighbours and refuse to go negative. They skip its
//! check for overflow.

use std::collections::BTreeMap;

use rangemap::RangeMap;
use rle_plan::{Interval, Resource, Span, Time, Timeline};

pub(super) trait StepFunction {
    fn new() -> Self;

    fn add(&mut self, interval: Interval, size: &Resource);

    fn remove(&mut self, interval: Interval, size: &Resource) -> bool;

    fn at(&self, time: Time) -> Resource;

    fn min_in(&self, interval: Interval) -> Resource;

    fn earliest_fit(
        &self,
        capacity: &Resource,
        size: &Resource,
        duration: Span,
        within: Interval,
    ) -> Option<Time>;

    /// Visits each step, and sums what it sees.
    fn total(&self, interval: Interval) -> u64;
}

impl StepFunction for Timeline {
    fn new() -> Self {
        Self::new()
    }

    fn add(&mut self, interval: Interval, size: &Resource) {
        self.add(interval, size).expect("the amounts are small");
    }

    fn remove(&mut self, interval: Interval, size: &Resource) -> bool {
        self.remove(interval, size).is_ok()
    }

    fn at(&self, time: Time) -> Resource {
        self.at(time)
    }

    fn min_in(&self, interval: Interval) -> Resource {
        self.min_in(interval)
    }

    fn earliest_fit(
        &self,
        capacity: &Resource,
        size: &Resource,
        duration: Span,
        within: Interval,
    ) -> Option<Time> {
        self.earliest_fit(capacity, size, duration, within)
    }

    fn total(&self, interval: Interval) -> u64 {
        self.steps(interval).map(|(step, value)| weigh(step.start(), &value)).sum()
    }
}

fn weigh(start: Time, value: &Resource) -> u64 {
    start.as_millis().unsigned_abs() + value.memory() + value.cpu()
}

/// A collection of steps that covers all time.
pub(super) trait Steps {
    fn zero() -> Self;

    fn value(&self, time: Time) -> &Resource;

    /// The start and value of each step that overlaps `interval`.
    fn within(&self, interval: Interval) -> impl Iterator<Item = (Time, &Resource)>;

    fn change(&mut self, interval: Interval, change: impl Fn(&mut Resource));
}

impl<T: Steps> StepFunction for T {
    fn new() -> Self {
        Self::zero()
    }

    fn add(&mut self, interval: Interval, size: &Resource) {
        self.change(interval, |value| *value += size);
    }

    fn remove(&mut self, interval: Interval, size: &Resource) -> bool {
        let there = self.within(interval).all(|(_, value)| size.fits_in(value));
        if there {
            self.change(interval, |value| *value -= size);
        }
        there
    }

    fn at(&self, time: Time) -> Resource {
        self.value(time).clone()
    }

    fn min_in(&self, interval: Interval) -> Resource {
        let mut values = self.within(interval).map(|(_, value)| value);
        let first = values.next().cloned().unwrap_or_default();
        values.fold(first, |least, value| least.each_min(value))
    }

    fn earliest_fit(
        &self,
        capacity: &Resource,
        size: &Resource,
        duration: Span,
        within: Interval,
    ) -> Option<Time> {
        let most = capacity.checked_sub(size).ok()?;
        let mut free_since: Option<Time> = None;
        for (start, value) in self.within(within) {
            if free_since.is_some_and(|since| since.saturating_add(duration) <= start) {
                break;
            }
            free_since =
                value.fits_in(&most).then(|| free_since.unwrap_or(start.max(within.start())));
        }
        free_since.filter(|since| since.saturating_add(duration) <= within.end())
    }

    fn total(&self, interval: Interval) -> u64 {
        self.within(interval).map(|(start, value)| weigh(start.max(interval.start()), value)).sum()
    }
}

pub(super) type Map = BTreeMap<Time, Resource>;

impl Steps for Map {
    fn zero() -> Self {
        Self::from([(Time::MIN, Resource::ZERO)])
    }

    fn value(&self, time: Time) -> &Resource {
        self.range(..=time).next_back().expect("a step starts at Time::MIN").1
    }

    fn within(&self, interval: Interval) -> impl Iterator<Item = (Time, &Resource)> {
        let first =
            self.range(..=interval.start()).next_back().map_or(Time::MIN, |(&start, _)| start);
        let steps = self.range(first..).map(|(&start, value)| (start, value));
        steps.take_while(move |&(start, _)| start < interval.end())
    }

    fn change(&mut self, interval: Interval, change: impl Fn(&mut Resource)) {
        let (start, end) = (interval.start(), interval.end());
        // One pass backwards changes the steps and learns the values on both sides.
        let mut steps = self.range_mut(..=end).rev().peekable();
        let after = steps.peek().map(|(_, value)| (*value).clone()).unwrap_or_default();
        let end_is_step = steps.next_if(|&(&time, _)| time == end).is_some();
        let (mut first, mut last, mut start_is_step) = (None, None, false);
        while let Some((&time, value)) = steps.next_if(|&(&time, _)| time >= start) {
            change(value);
            last.get_or_insert_with(|| value.clone());
            start_is_step = time == start;
            first = start_is_step.then(|| value.clone());
        }
        let before = steps.next().map(|(_, value)| value.clone()).unwrap_or_default();
        let first = first.unwrap_or_else(|| changed(&before, &change));
        if last.as_ref().unwrap_or(&first) == &after {
            Self::remove(self, &end);
        } else if !end_is_step {
            self.insert(end, after);
        }
        if first == before {
            Self::remove(self, &start);
        } else if !start_is_step {
            self.insert(start, first);
        }
    }
}

fn changed(value: &Resource, change: impl Fn(&mut Resource)) -> Resource {
    let mut value = value.clone();
    change(&mut value);
    value
}

pub(super) type Ranges = RangeMap<Time, Resource>;

impl Steps for Ranges {
    fn zero() -> Self {
        Self::from([(Time::MIN..Time::MAX, Resource::ZERO)])
    }

    fn value(&self, time: Time) -> &Resource {
        self.get(&time).expect("all time is covered")
    }

    fn within(&self, interval: Interval) -> impl Iterator<Item = (Time, &Resource)> {
        self.overlapping(interval.start()..interval.end()).map(|(step, value)| (step.start, value))
    }

    fn change(&mut self, interval: Interval, change: impl Fn(&mut Resource)) {
        let (start, end) = (interval.start(), interval.end());
        let steps = self.overlapping(start..end).map(|(step, value)| {
            (step.start.max(start)..step.end.min(end), changed(value, &change))
        });
        let steps: Vec<_> = steps.collect();
        self.extend(steps);
    }
}

pub(super) type List = Vec<(Time, Resource)>;

fn position(list: &List, time: Time) -> usize {
    list.partition_point(|&(start, _)| start <= time) - 1
}

impl Steps for List {
    fn zero() -> Self {
        vec![(Time::MIN, Resource::ZERO)]
    }

    fn value(&self, time: Time) -> &Resource {
        &self[position(self, time)].1
    }

    fn within(&self, interval: Interval) -> impl Iterator<Item = (Time, &Resource)> {
        let steps = self[position(self, interval.start())..].iter();
        steps
            .map(|(start, value)| (*start, value))
            .take_while(move |&(start, _)| start < interval.end())
    }

    fn change(&mut self, interval: Interval, change: impl Fn(&mut Resource)) {
        let [first, after] = [interval.start(), interval.end()].map(|time| {
            let index = position(self, time);
            if self[index].0 == time {
                return index;
            }
            self.insert(index + 1, (time, self[index].1.clone()));
            index + 1
        });
        for (_, value) in &mut self[first..after] {
            change(value);
        }
        for index in [after, first] {
            if self[index].1 == self[index - 1].1 {
                self.remove(index);
            }
        }
    }
}
