//! `Timeline` against step functions on a `BTreeMap`, on `rangemap` and on a sorted `Vec`.

mod baselines;

use anyhow::{Result, ensure};
use rle_plan::{Interval, Resource, Span, Time, Timeline};

use self::baselines::{List, Map, Ranges, StepFunction};
use crate::mix::mix;
use crate::{Suite, Timer, Timing};

/// The length of a step, in milliseconds.
const STEP: u64 = 1000;
/// Enough that neither the branch predictor nor, on large timelines, the cache can learn them.
const INTERVALS: u64 = 1 << 16;
const SIZES: [(u64, &str); 5] =
    [(10, "10"), (100, "100"), (1000, "1,000"), (10_000, "10,000"), (1_000_000, "1,000,000")];

#[derive(Clone, Copy, PartialEq)]
enum Operation {
    AddAndRemove,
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
        ("add and remove, short", Operation::AddAndRemove, Length::Short),
        ("add and remove, long", Operation::AddAndRemove, Length::Long),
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
            if let Some(target) = workload.target_against_map() {
                suite.row(&name, "rust BTreeMap", target, |timer| {
                    Ok((workload.time::<Timeline>(timer)?, workload.time::<Map>(timer)?))
                });
            }
            suite.row(&name, "rust, best of BTreeMap, rangemap, Vec", 1.0, |timer| {
                Ok((workload.time::<Timeline>(timer)?, workload.time_best_baseline(timer)?))
            });
        }
    }
}

impl Workload {
    fn target_against_map(self) -> Option<f64> {
        match (self.steps, self.length) {
            _ if !matches!(self.operation, Operation::AddAndRemove | Operation::Minimum) => None,
            (10_000, Length::Long) => Some(10.0),
            (1_000_000, Length::Long) => Some(500.0),
            (100 | 10_000 | 1_000_000, _) => Some(1.0),
            _ => None,
        }
    }

    fn time_best_baseline(self, timer: &Timer) -> Result<Timing> {
        let mut best = self.time::<Map>(timer)?;
        for other in [self.time::<Ranges>(timer)?, self.time::<List>(timer)?] {
            ensure!(other.checksum == best.checksum, "the baselines disagree");
            best = if other.nanos < best.nanos { other } else { best };
        }
        Ok(best)
    }

    fn time<T: StepFunction>(self, timer: &Timer) -> Result<Timing> {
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
        let intervals = (0..INTERVALS).map(|index| interval(start(index), length));
        let intervals: Vec<_> = intervals.collect::<Result<_>>()?;

        let answers: u64 = intervals[..4].iter().map(|&next| self.apply(&mut function, next)).sum();
        let mut intervals = intervals.iter().cycle();
        let timing =
            timer.short(|| intervals.next().map(|&next| self.apply(&mut function, next)))?;
        Ok(timing.with_checksum(answers + function.total(interval(0, self.steps * STEP)?)))
    }

    /// Returns a number that depends on the answer, and leaves `function` as it was.
    #[inline]
    fn apply(self, function: &mut impl StepFunction, interval: Interval) -> u64 {
        static SIZE: Resource = Resource::new(1024, 1);
        let size = std::hint::black_box(&SIZE);
        let sum = |value: Resource| value.memory() + value.cpu();
        let fit = |cpu, duration| {
            let capacity = Resource::new(1 << 20, cpu);
            let start = function.earliest_fit(&capacity, size, duration, interval);
            start.map_or(0, |start| start.as_millis().unsigned_abs())
        };
        match self.operation {
            Operation::AddAndRemove => {
                function.add(interval, size);
                function.remove(interval, size).into()
            }
            Operation::Minimum => sum(function.min_in(interval)),
            Operation::At => sum(function.at(interval.start())),
            Operation::FitAmongGaps => fit(33, Span::from_millis(5 * STEP)),
            Operation::Fit => fit(65, interval.duration()),
            Operation::List => function.total(interval),
        }
    }
}

fn interval(start: u64, length: u64) -> Result<Interval> {
    Ok(Interval::starting(Time::ZERO + Span::from_millis(start), Span::from_millis(length))?)
}
