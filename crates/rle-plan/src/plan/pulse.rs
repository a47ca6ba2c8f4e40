//! One type's amount in a run.

use resource_types::{Kind, Time};

use crate::reservation::Run;
use crate::wide::{FAR, far_or_millis, length, millis};

/// `amount` for `length`, once every `every`, from `start` to `end`.
#[derive(Debug, Clone, Copy)]
pub(super) struct Pulse {
    pub(super) start: i128,
    pub(super) end: i128,
    pub(super) length: i128,
    pub(super) every: i128,
    pub(super) amount: i128,
}

impl Pulse {
    pub(super) fn new(run: &Run, kind: Kind) -> Self {
        let (start, length) = (millis(run.start()), length(run.first()));
        let every = if run.is_single() { length } else { run.every().as_millis().into() };
        let end = match run.end() {
            Time::MAX if !run.is_single() => start + FAR / every * every + length,
            end => far_or_millis(end),
        };
        Self { start, end, length, every, amount: run.size.get(kind).into() }
    }

    pub(super) fn is_single(&self) -> bool {
        self.start + self.length == self.end
    }

    /// The same with time running backwards.
    pub(super) fn mirrored(self) -> Self {
        Self { start: -self.end, end: -self.start, ..self }
    }

    pub(super) fn at(&self, time: i128) -> i128 {
        let alive = (self.start..self.end).contains(&time);
        if alive && (time - self.start) % self.every < self.length { self.amount } else { 0 }
    }

    /// Amount times milliseconds over `from..to`.
    pub(super) fn area(&self, from: i128, to: i128) -> i128 {
        let held_before = |time: i128| {
            let since = time.clamp(self.start, self.end) - self.start;
            since / self.every * self.length + (since % self.every).min(self.length)
        };
        (held_before(to) - held_before(from)) * self.amount
    }

    /// The first start or end of an occurrence after `time`.
    pub(super) fn next_edge(&self, time: i128) -> Option<i128> {
        if time < self.start {
            return Some(self.start);
        }
        let into = (time - self.start) % self.every;
        let edge = if into < self.length { self.length } else { self.every };
        (time < self.end).then_some(time - into + edge)
    }
}
