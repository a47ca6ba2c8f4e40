//! The exact sum of many runs that have one period.
//!
//! Time is cut into *turns* of that period. A run adds the same arc of the period to each turn from its start
//! to its end, so a segment tree over the turns holds it in O(log n) blocks. The sum in a turn is then that of
//! the blocks above it, however many runs they hold.

use std::iter;
use std::ops::Range;

use resource_types::{Interval, Resource, Span, Time};

use crate::Timeline;
use crate::cycle::phase;
use crate::reservation::Run;
use crate::wide::{far_or_millis, length, millis, nearest_time};

#[derive(Debug, Clone)]
pub(super) struct Sum {
    period: Span,
    root: Block,
}

/// Some consecutive turns.
#[derive(Debug, Clone, Default)]
struct Block {
    /// What is held in every one of them, by the time into the turn. It is never zero throughout.
    pattern: Option<Timeline>,
    halves: Option<Box<Halves>>,
}

#[derive(Debug, Clone)]
struct Halves {
    early: Block,
    late: Block,
    /// The first turn of `late`.
    middle: i64,
}

/// An arc of the period, to be added to or taken from every turn within a run's lifetime.
struct Update<'a> {
    period: i128,
    arc: Range<i128>,
    lifetime: Range<i128>,
    apply: &'a dyn Fn(&mut Timeline, Interval),
}

/// A block's pattern, as one turn sees it through a window.
struct Layer<'a> {
    pattern: &'a Timeline,
    turn_start: i128,
    arc: Interval,
}

impl Sum {
    pub(super) fn new(period: Span) -> Self {
        Self { period, root: Block::default() }
    }

    /// Adds the part of `run` from `since` on, which must have been found to fit the plan.
    pub(super) fn add(&mut self, run: &Run, since: Time) {
        self.update(run, since, &|pattern, arc| {
            pattern.add(arc, &run.size).expect("what is held together is within the capacity");
        });
    }

    /// Undoes the [`add`](Self::add) that had the same arguments.
    pub(super) fn remove(&mut self, run: &Run, since: Time) {
        self.update(run, since, &|pattern, arc| {
            pattern.remove(arc, &run.size).expect("it was added");
        });
    }

    /// A bound on the sum in `window`, which is exact for an instant. It takes a step for each turn.
    pub(super) fn most_in(&self, window: Interval) -> Resource {
        let in_turn = |turn| {
            let highs = self.layers(turn, window).map(|layer| layer.pattern.max_in(layer.arc));
            highs.fold(Resource::ZERO, |sum, high| sum.saturating_add(&high))
        };
        self.turns(window).map(in_turn).fold(Resource::ZERO, |most, sum| most.each_max(&sum))
    }

    /// Amounts that add up to the sum in `window`, each with the interval that it is held for.
    pub(super) fn parts(&self, window: Interval) -> impl Iterator<Item = (Interval, Resource)> {
        let layers = self.turns(window).flat_map(move |turn| self.layers(turn, window));
        layers.flat_map(|Layer { pattern, turn_start, arc }| {
            pattern.steps(arc).filter_map(move |(step, size)| {
                let [start, end] = [step.start(), step.end()].map(|at| turn_start + millis(at));
                Some((between(start..end)?, size))
            })
        })
    }

    fn update(&mut self, run: &Run, since: Time, apply: &dyn Fn(&mut Timeline, Interval)) {
        let period = i128::from(self.period.as_millis());
        let start = i128::from(phase(run.start(), self.period));
        let end = start + length(run.first());
        let lifetime = millis(run.start().max(since))..far_or_millis(run.end());
        // An occurrence may reach into the next turn.
        for arc in [start..end.min(period), 0..end - period] {
            if !arc.is_empty() && !lifetime.is_empty() {
                let update = Update { period, arc, lifetime: lifetime.clone(), apply };
                self.root.update(self.turns(Interval::ALL), &update);
            }
        }
    }

    /// The turns that `window` touches, counted from the one that starts at time zero.
    fn turns(&self, window: Interval) -> Range<i64> {
        let turn = |millis: i64| millis.div_euclid(self.period.as_millis().cast_signed());
        turn(window.start().as_millis())..turn(window.end().as_millis() - 1) + 1
    }

    fn layers(&self, turn: i64, window: Interval) -> impl Iterator<Item = Layer<'_>> {
        let period = i128::from(self.period.as_millis());
        let turn_start = i128::from(turn) * period;
        let into_turn = |time| (millis(time) - turn_start).clamp(0, period);
        let arc = between(into_turn(window.start())..into_turn(window.end()));
        let path = iter::successors(Some(&self.root), move |block| {
            let Halves { early, late, middle } = block.halves.as_deref()?;
            Some(if turn < *middle { early } else { late })
        });
        path.filter_map(move |block| {
            Some(Layer { pattern: block.pattern.as_ref()?, turn_start, arc: arc? })
        })
    }
}

impl Block {
    fn update(&mut self, turns: Range<i64>, update: &Update<'_>) {
        let Update { period, arc, lifetime, apply } = update;
        let [first_turn, last_turn] =
            [turns.start, turns.end - 1].map(|turn| i128::from(turn) * period);
        let (start, end) = (first_turn + arc.start, last_turn + arc.end);
        if end <= lifetime.start || lifetime.end <= start {
            return;
        }
        if first_turn == last_turn || (lifetime.start <= start && end <= lifetime.end) {
            let alive =
                arc.start.max(lifetime.start - first_turn)..arc.end.min(lifetime.end - first_turn);
            if let Some(alive) = between(alive) {
                apply(self.pattern.get_or_insert_default(), alive);
                self.pattern.take_if(|pattern| pattern.is_empty());
            }
        } else {
            let halves = self.halves.get_or_insert_with(|| Box::new(Halves::of(&turns)));
            halves.early.update(turns.start..halves.middle, update);
            halves.late.update(halves.middle..turns.end, update);
            self.halves.take_if(|halves| halves.early.is_empty() && halves.late.is_empty());
        }
    }

    fn is_empty(&self) -> bool {
        self.pattern.is_none() && self.halves.is_none()
    }
}

impl Halves {
    /// Real dates lie near time zero, so turns that reach far from it are cut nearer than halfway. That halves
    /// the depth at which the dates are found.
    fn of(turns: &Range<i64>) -> Self {
        let reach = |turn: i64| turn.saturating_abs().max(1).saturating_mul(256);
        let middle = turns.start.midpoint(turns.end).clamp(-reach(turns.end), reach(turns.start));
        Self { early: Block::default(), late: Block::default(), middle }
    }
}

fn between(millis: Range<i128>) -> Option<Interval> {
    Interval::new(nearest_time(millis.start), nearest_time(millis.end)).ok()
}
