//! Going through a window piece by piece, without the pieces that only repeat earlier ones.

use resource_types::{Interval, Span, Time};

use crate::timeline::Toward;

#[derive(Clone, Copy)]
pub(super) struct Sweep {
    toward: Toward,
    /// The time after which a steady stretch repeats.
    cycle: Span,
    rest: Interval,
    steps: u64,
    /// Where the sweep entered the steady stretch that it is in, or some earlier instant that it has passed.
    steady_from: Time,
}

impl Sweep {
    pub(super) fn new(window: Interval, toward: Toward, cycle: Span) -> Self {
        Self { toward, cycle, rest: window, steps: 0, steady_from: toward.first_of(window) }
    }

    /// The part of the window that is still to come.
    pub(super) fn rest(self) -> Interval {
        self.rest
    }

    /// How often it has moved on.
    pub(super) fn steps(self) -> u64 {
        self.steps
    }

    /// The next `length` of the window, or all that is left.
    pub(super) fn ahead(self, length: Span) -> Interval {
        let (start, end) = (self.rest.start(), self.rest.end());
        let ahead = match self.toward {
            Toward::Future => Interval::new(start, start.saturating_add(length).min(end)),
            Toward::Past => Interval::new(end.saturating_sub(length).max(start), end),
        };
        ahead.unwrap_or(self.rest)
    }

    /// Moves on from `piece`, unless nothing follows. Once a whole cycle of a steady stretch has been passed, the
    /// remainder of that stretch can show nothing new, and is passed too.
    pub(super) fn past(
        self,
        piece: Interval,
        steady_around: impl Fn(Time) -> Interval,
    ) -> Option<Self> {
        let Self { toward, cycle, mut steady_from, .. } = self;
        let mut rest = toward.beyond(piece, self.rest)?;
        let next = toward.first_of(rest);
        let is_a_cycle_back =
            |time: Time| time.as_millis().abs_diff(next.as_millis()) >= cycle.as_millis();
        if is_a_cycle_back(steady_from) {
            let steady = steady_around(next);
            steady_from = toward.first_of(steady);
            if is_a_cycle_back(steady_from) {
                rest = toward.beyond(steady, rest)?;
                steady_from = toward.first_of(rest);
            }
        }
        Some(Self { rest, steps: self.steps + 1, steady_from, ..self })
    }
}
