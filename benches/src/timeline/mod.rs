//! `Timeline` against step functions on a `BTreeMap`, on `rangemap` and on a sorted `Vec`, and against Hadoop.

mod baselines;
mod hadoop;

use anyhow::Result;
use rle_plan::{Interval, Resource, Span, Time, Timeline};

use self::baselines::{List, Map, Ranges, StepFunction};
use crate::mix::mix;
use crate::{Side, Suite};

/// The length of a step, in milliseconds.
const STEP: u64 = 1000;
/// Enough that neither the branch predictor nor, on large timelines, the cache can learn them.
const INTERVALS: usize = 1 << 16;
/// At 200 a `Timeline` has just become a tree, which is where it gains least.
const SIZES: [(u64, &str); 6] = [
    (10, "10"),
    (100, "100"),
    (200, "200"),
    (1000, "1,000"),
    (10_000, "10,000"),
    (1_000_000, "1,000,000"),
];

#[derive(Clone, Copy, PartialEq)]
enum Operation {
    /// An addition and its removal.
    Update,
    Minimum,
    At,
    /// Half of the steps are too full, and the fit takes five of them: the worst case for a tree.
    FitAmongGaps,
    /// There is room throughout the interval.
    Fit,
    List,
}

#[derive(Clone, Copy, PartialEq)]
enum Length {
    /// Three steps.
    Short,
    /// Half of the timeline.
    Long,
}

#[derive(Clone, Copy)]
struct Workload {
    operation: Operation,
    length: Length,
    steps: u64,
}

pub(crate) fn rows(suite: &mut Suite) {
    for (label, operation, length) in [
        ("update, short", Operation::Update, Length::Short),
        ("update, long", Operation::Update, Length::Long),
        ("minimum, short", Operation::Minimum, Length::Short),
        ("minimum, long", Operation::Minimum, Length::Long),
        ("value at", Operation::At, Length::Short),
        ("earliest fit among gaps", Operation::FitAmongGaps, Length::Long),
        ("earliest fit, long", Operation::Fit, Length::Long),
        ("list steps, long", Operation::List, Length::Long),
    ] {
        for (steps, size) in SIZES {
            let workload = Workload { operation, length, steps };
            let name = format!("timeline {label}, {size} steps");
            let ours = move || workload.side::<Timeline>();
            let row =
                if matches!(operation, Operation::At | Operation::FitAmongGaps | Operation::List) {
                    let sides = move || Ok([ours()?, workload.side::<List>()?]);
                    suite.row(&name, "rust sorted Vec", workload.target(), sides)
                } else {
                    let sides = move || Ok([ours()?, workload.best_baseline()?]);
                    suite.row(&name, "rust, best of three", workload.target(), sides)
                };
            row.headline_if(steps == 10_000 && operation != Operation::Fit);
        }
    }
    hadoop::rows(suite);
}

impl Workload {
    fn target(self) -> f64 {
        match (self.operation, self.length, self.steps) {
            (Operation::Update | Operation::Minimum, Length::Long, 10_000) => 10.0,
            (Operation::Update | Operation::Minimum, Length::Long, 1_000_000) => 500.0,
            (Operation::List, ..) => 0.8,
            _ => 1.0,
        }
    }

    fn best_baseline(self) -> Result<Side> {
        Side::fastest([self.side::<Map>()?, self.side::<Ranges>()?, self.side::<List>()?])
    }

    fn side<T: StepFunction + 'static>(self) -> Result<Side> {
        static SIZE: Resource = Resource::new(1024, 1);
        let size = || std::hint::black_box(&SIZE);
        let sum = |value: Resource| value.memory() + value.cpu();
        let fit = move |function: &mut T, cpu, duration, interval| {
            let start =
                function.earliest_fit(&Resource::new(1 << 20, cpu), size(), duration, interval);
            start.map_or(0, |start| start.as_millis().unsigned_abs())
        };
        match self.operation {
            Operation::Update => self.repeat(move |function: &mut T, interval| {
                function.add(interval, size());
                function.remove(interval, size()).into()
            }),
            Operation::Minimum => {
                self.repeat(move |function: &mut T, interval| sum(function.min_in(interval)))
            }
            Operation::At => {
                self.repeat(move |function: &mut T, interval| sum(function.at(interval.start())))
            }
            Operation::FitAmongGaps => self.repeat(move |function, interval| {
                fit(function, 33, Span::from_millis(5 * STEP), interval)
            }),
            Operation::Fit => self
                .repeat(move |function, interval| fit(function, 65, interval.duration(), interval)),
            Operation::List => self.repeat(|function: &mut T, interval| function.total(interval)),
        }
    }

    /// `apply` returns a number that depends on the answer, and leaves the function as it was.
    fn repeat<T: StepFunction + 'static>(
        self,
        apply: impl Fn(&mut T, Interval) -> u64 + 'static,
    ) -> Result<Side> {
        let mut function = T::new();
        for step in 0..self.steps {
            // Neighbours differ in whether their CPU is even, so none are joined.
            let value = Resource::new(
                1024 * (1 + mix(2 * step, 64)),
                1 + 2 * mix(2 * step + 1, 32) + step % 2,
            );
            function.add(interval(step * STEP, STEP)?, &value);
        }
        let length = STEP * if self.length == Length::Short { 3 } else { self.steps / 2 };
        let start = |index| mix(2 * self.steps + index, self.steps * STEP - length);
        let intervals = (0..INTERVALS as u64).map(|index| interval(start(index), length));
        let intervals: Vec<_> = intervals.collect::<Result<_>>()?;

        let answers: u64 = intervals[..4].iter().map(|&next| apply(&mut function, next)).sum();
        let (checksum, mut next) = (answers + function.total(interval(0, self.steps * STEP)?), 0);
        let side = Side::short(move || {
            next = (next + 1) % INTERVALS;
            Ok(apply(&mut function, intervals[next]))
        });
        Ok(side.with_checksum(checksum))
    }
}

fn interval(start: u64, length: u64) -> Result<Interval> {
    Ok(Interval::starting(Time::ZERO + Span::from_millis(start), Span::from_millis(length))?)
}
