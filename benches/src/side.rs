//! One side of a row, and how it is timed.

use std::fmt;
use std::hint::black_box;
use std::process::{Command, Stdio};
use std::time::{Duration, Instant};

use anyhow::{Context, Result, ensure};

use crate::inputs::Missing;

/// About how long a short routine is repeated for in one sample. A shared machine's speed seldom moves within it.
pub(crate) const SAMPLE: Duration = Duration::from_millis(10);

/// The most steps in a sample of partly timed work. It bounds what they leave behind, such as the ids of retired nodes.
const MOST_STEPS: u32 = 100;

/// Work that can be timed again and again, and optionally proof of what it does.
pub struct Side {
    /// Does the work so many times, and returns the nanoseconds that took.
    run: Box<dyn FnMut(u64) -> Result<f64>>,
    /// For a short routine, how often it is repeated in a sample.
    repeats: Option<u64>,
    operations: usize,
    pub(crate) checksum: Option<u64>,
    /// What it lacks, if it cannot run.
    pub(crate) missing: Option<Missing>,
}

impl Side {
    /// Work that times itself, in nanoseconds.
    pub fn new(mut once: impl FnMut() -> Result<f64> + 'static) -> Self {
        let run = Box::new(move |times| (0..times).map(|_| once()).sum());
        Self { run, repeats: None, operations: 1, checksum: None, missing: None }
    }

    /// A routine that is repeated for each sample. It first runs for a while untimed, as the other side has had the caches.
    pub fn short<T>(mut routine: impl FnMut() -> Result<T> + 'static) -> Self {
        let run = Box::new(move |times| {
            let start = Instant::now();
            for _ in 0..times {
                black_box(&routine()?);
            }
            Ok(nanos(start.elapsed()))
        });
        Self { run, repeats: Some(1), operations: 1, checksum: None, missing: None }
    }

    /// A step that returns the time of the part of it that counts. A sample is the mean of several steps, and its
    /// length goes by the whole step, as the untimed part may be by far the longer.
    pub(crate) fn partly_timed(mut step: impl FnMut() -> Result<Duration> + 'static) -> Self {
        Self::new(move || {
            // The first step does not count, as the other side has had the caches.
            step()?;
            let (start, mut timed, mut steps) = (Instant::now(), step()?, 1);
            while steps < MOST_STEPS && start.elapsed() < SAMPLE {
                timed += step()?;
                steps += 1;
            }
            Ok(nanos(timed) / f64::from(steps))
        })
    }

    /// A peer that cannot run. Its row is skipped, but our side can still be timed alone.
    pub(crate) fn absent(missing: Missing) -> Self {
        Self { missing: Some(missing), ..Self::new(move || Err(anyhow::Error::msg(missing))) }
    }

    /// A [short](Self::short) `batch` of so many `operations`, which leaves its state as it was and returns a checksum.
    /// If it is told to verify, that also covers what is too costly to read while timing.
    ///
    /// # Errors
    ///
    /// Fails if `batch` does.
    pub fn batch(
        operations: usize,
        mut batch: impl FnMut(bool) -> Result<u64> + 'static,
    ) -> Result<Self> {
        let checksum = batch(true)?;
        Ok(Self::short(move || batch(black_box(false))).per(operations).with_checksum(checksum))
    }

    /// A routine that runs once for each sample. Dropping its result is not timed.
    pub fn long<T>(mut routine: impl FnMut() -> Result<T> + 'static) -> Self {
        Self::new(move || {
            let start = Instant::now();
            let _result = black_box(routine()?);
            Ok(nanos(start.elapsed()))
        })
    }

    /// A whole command, which must succeed. Its standard output is discarded.
    pub fn command(mut command: Command) -> Self {
        command.stdin(Stdio::null()).stdout(Stdio::null());
        Self::long(move || {
            let output = command.output().with_context(|| format!("cannot start {command:?}"))?;
            let complaint = String::from_utf8_lossy(&output.stderr);
            ensure!(output.status.success(), "{command:?} failed: {}", complaint.trim());
            Ok(())
        })
    }

    /// Of several ways to do the same work, the one with the best of three samples.
    ///
    /// # Errors
    ///
    /// Fails if one does, or if their checksums differ.
    pub fn fastest<const N: usize>(mut sides: [Self; N]) -> Result<Self> {
        sides.iter().try_for_each(|side| side.check_agrees(&sides[0]))?;
        let mut times = [f64::INFINITY; N];
        for _ in 0..3 {
            for (side, best) in sides.iter_mut().zip(&mut times) {
                *best = best.min(side.sample()?);
            }
        }
        let fastest = sides.into_iter().zip(times).min_by(|one, other| one.1.total_cmp(&other.1));
        Ok(fastest.context("there are no sides")?.0)
    }

    /// Gives the time for one of the `operations` that are timed together.
    #[must_use]
    pub fn per(self, operations: usize) -> Self {
        Self { operations, ..self }
    }

    /// Adds a checksum of the results. A row fails unless its sides have the same one.
    #[must_use]
    pub fn with_checksum(self, checksum: u64) -> Self {
        Self { checksum: Some(checksum), ..self }
    }

    /// Nanoseconds for one operation, so many `times` over.
    ///
    /// # Errors
    ///
    /// Fails if the work does.
    pub fn time(&mut self, times: u64) -> Result<f64> {
        Ok((self.run)(times)? / self.operations as f64)
    }

    /// Nanoseconds for one operation.
    pub(crate) fn sample(&mut self) -> Result<f64> {
        let Some(mut repeats) = self.repeats else { return self.time(1) };
        (self.run)(repeats / 2)?;
        loop {
            let elapsed = (self.run)(repeats)?;
            if elapsed >= nanos(SAMPLE / 2) {
                self.repeats = Some(repeats);
                return Ok(elapsed / (repeats as f64 * self.operations as f64));
            }
            repeats *= 2;
        }
    }

    pub(crate) fn check_agrees(&self, other: &Self) -> Result<()> {
        let (a, b) = (self.checksum, other.checksum);
        ensure!(a == b, "the sides did different work: checksums {a:?} and {b:?}");
        Ok(())
    }
}

impl fmt::Debug for Side {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Side").field("checksum", &self.checksum).finish_non_exhaustive()
    }
}

fn nanos(duration: Duration) -> f64 {
    duration.as_secs_f64() * 1e9
}
