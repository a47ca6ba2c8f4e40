//! Going through a window piece by piece, without the pieces that only repeat earlier ones.

use resource_types::{Interval, Span, Time};

use crate::timeline::Toward;

#[derive(Clone, Copy)]
pub(super) struct Sweep {
    toward: Toward,
    rest: Interval,
    /// Where the sweep entered the steady stretch that it is in, or some earlier instant that it has passed.
    steady_from: Time,
}

impl Sweep {
    pub(super) fn new(window: Interval, toward: Toward) -> Self {
        Self { toward, rest: window, steady_from: toward.first_of(window) }
    }

    /// The part of the window that is still to come.
    pub(super) fn rest(self) -> Interval {
        self.rest
    }

    /// Moves on from `piece`, unless nothing follows. Once a whole `cycle` of a steady stretch has been passed, the
    /// remainder of that stretch can show nothing new, and is passed too.
    pub(super) fn past(
        self,
        piece: Interval,
        cycle: Span,
        steady_around: impl Fn(Time) -> Interval,
    ) -> Option<Self> {
        let Self { toward, steady_from, .. } = self;
        let rest = toward.beyond(piece, self.rest)?;
        let next = toward.first_of(rest);
        let is_a_cycle_back =
            |time: Time| time.as_millis().abs_diff(next.as_millis()) >= cycle.as_millis();
        if !is_a_cycle_back(steady_from) {
            return Some(Self { rest, ..self });
        }
        let steady = steady_around(next);
        if is_a_cycle_back(toward.first_of(steady)) {
            Some(Self::new(toward.beyond(steady, rest)?, toward))
        } else {
            Some(Self { toward, rest, steady_from: toward.first_of(steady) })
        }
    }
}
