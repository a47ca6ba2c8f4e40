//! Ways to time one side of a row.

use std::fs;
use std::hint::black_box;
use std::path::PathBuf;
use std::process::{Command, Stdio};
use std::time::{Duration, Instant};

use anyhow::{Context, Result, ensure};
use criterion::{Bencher, Criterion};
use serde_json::Value;

/// How long one side took, and optionally proof of the work that it did.
#[derive(Debug, Clone, Copy)]
pub struct Timing {
    pub(crate) nanos: Option<f64>,
    pub(crate) checksum: Option<u64>,
}

impl Timing {
    /// A peer that could not be run. Its row is reported as missing.
    pub const MISSING: Self = Self { nanos: None, checksum: None };

    /// A time measured by other means.
    pub fn from_nanos(nanos: f64) -> Self {
        Self { nanos: Some(nanos), checksum: None }
    }

    /// The time for one of the `operations` that were timed together.
    #[must_use]
    pub fn per(self, operations: usize) -> Self {
        Self { nanos: self.nanos.map(|nanos| nanos / operations as f64), ..self }
    }

    /// Adds a checksum of the results. A row fails unless its sides have the same one.
    #[must_use]
    pub fn with_checksum(self, checksum: u64) -> Self {
        Self { checksum: Some(checksum), ..self }
    }
}

/// Times one side of a row. Every method gives a median.
#[derive(Debug)]
pub struct Timer {
    folder: PathBuf,
    quick: bool,
}

impl Timer {
    /// A timer that keeps criterion's files in `folder`.
    pub fn new(folder: PathBuf, quick: bool) -> Self {
        Self { folder, quick }
    }

    /// Whether the run is meant to be short.
    pub fn is_quick(&self) -> bool {
        self.quick
    }

    /// Times a short `routine` with criterion.
    ///
    /// # Errors
    ///
    /// Fails if criterion's estimate cannot be read back.
    pub fn short<T>(&self, mut routine: impl FnMut() -> T) -> Result<Timing> {
        self.bench(|bencher| bencher.iter(&mut routine))
    }

    /// Like [`short`](Self::short), with criterion's own bencher, for batched or custom timing.
    /// `routine` is called once for each sample.
    ///
    /// # Errors
    ///
    /// Fails if criterion's estimate cannot be read back.
    pub fn bench(&self, routine: impl FnMut(&mut Bencher)) -> Result<Timing> {
        let (warm_up, measurement, samples) =
            if self.quick { (100, 400, 15) } else { (500, 2000, 50) };
        // Left over from the last side, it would be taken for a baseline, or for this side's result.
        let side = self.folder.join("side");
        if side.exists() {
            fs::remove_dir_all(&side)
                .with_context(|| format!("cannot clear {}", side.display()))?;
        }
        Criterion::default()
            .output_directory(&self.folder)
            .warm_up_time(Duration::from_millis(warm_up))
            .measurement_time(Duration::from_millis(measurement))
            .sample_size(samples)
            .nresamples(1001)
            .without_plots()
            .bench_function("side", routine);

        let path = side.join("new/estimates.json");
        let text = fs::read(&path).with_context(|| format!("cannot read {}", path.display()))?;
        let estimates: Value = serde_json::from_slice(&text)?;
        let median = estimates["median"]["point_estimate"].as_f64();
        Ok(Timing::from_nanos(median.with_context(|| format!("no median in {}", path.display()))?))
    }

    /// Times a long `routine` by the clock: up to five runs, fewer once they have taken two seconds
    /// (twenty in a full run). Dropping its result is not timed.
    ///
    /// # Errors
    ///
    /// Fails if `routine` does.
    pub fn long<T>(&self, mut routine: impl FnMut() -> Result<T>) -> Result<Timing> {
        let allowance = Duration::from_secs(if self.quick { 2 } else { 20 });
        let mut runs = Vec::new();
        while runs.len() < 5 && runs.iter().sum::<Duration>() < allowance {
            let start = Instant::now();
            let result = black_box(routine()?);
            runs.push(start.elapsed());
            drop(result);
        }
        runs.sort();
        Ok(Timing::from_nanos(runs[(runs.len() - 1) / 2].as_secs_f64() * 1e9))
    }

    /// Times a whole command as a [`long`](Self::long) routine, and discards its standard output.
    ///
    /// # Errors
    ///
    /// Fails if it cannot be started or does not succeed.
    pub fn command(&self, command: &mut Command) -> Result<Timing> {
        command.stdin(Stdio::null()).stdout(Stdio::null());
        self.long(|| {
            let output = command.output().with_context(|| format!("cannot start {command:?}"))?;
            let complaint = String::from_utf8_lossy(&output.stderr);
            ensure!(output.status.success(), "{command:?} failed: {}", complaint.trim());
            Ok(())
        })
    }
}
