//! Against the real Hadoop and Spark classes, which JMH runs in `benches/peers`.
//!
//! Both sides draw the same operations from one seed, and must agree on a checksum of the results.

mod devices;
mod heartbeat;
mod resource;
mod timeline;

use std::env;
use std::hint::black_box;
use std::process::Command;

use anyhow::{Context, Result, ensure};

use crate::{Suite, Timer, Timing};

pub(crate) fn rows(suite: &mut Suite) {
    // Set by `cargo xtask bench --peers`, and empty if the peers could not be built.
    let Some(classpath) = env::var_os("ALLOTTER_PEERS") else { return };
    let peers = &mut Peers { suite, classpath };
    resource::rows(peers);
    devices::rows(peers);
    timeline::rows(peers);
    heartbeat::rows(peers);
}

struct Peers<'a> {
    suite: &'a mut Suite,
    classpath: std::ffi::OsString,
}

/// One row, and its twin on the JVM.
struct Row<'a> {
    name: String,
    peer: &'a str,
    target: f64,
    /// What `Workload.named` reads.
    workload: String,
    operations: usize,
}

impl Peers<'_> {
    /// `batch` runs the operations, leaves its state as it was, and returns a checksum. If it is told
    /// to verify, that also covers what is too costly to read while timing.
    fn row(&mut self, row: &Row<'_>, mut batch: impl FnMut(bool) -> Result<u64>) {
        self.suite.row(&row.name, row.peer, row.target, |timer| {
            let checksum = batch(true)?;
            let ours = timer.short(|| batch(black_box(false)))?.with_checksum(checksum);
            let theirs = if self.classpath.is_empty() {
                Timing::MISSING
            } else {
                jmh(&self.classpath, &row.workload, timer)?
            };
            Ok((ours.per(row.operations), theirs.per(row.operations)))
        });
    }
}

fn jmh(classpath: &std::ffi::OsStr, workload: &str, timer: &Timer) -> Result<Timing> {
    let iteration_ms = if timer.is_quick() { "300" } else { "1000" };
    let output = Command::new("java")
        .arg("-cp")
        .arg(classpath)
        .args(["allotter.Measure", workload, iteration_ms])
        .output();
    let output = output.context("cannot start java")?;
    ensure!(output.status.success(), "JMH failed: {}", String::from_utf8_lossy(&output.stderr));
    let text = String::from_utf8_lossy(&output.stdout);
    let (nanos, checksum) = text
        .lines()
        .last()
        .and_then(|line| line.split_once(' '))
        .context("JMH printed no result")?;
    Ok(Timing::from_nanos(nanos.parse()?).with_checksum(checksum.parse()?))
}

/// The stream of Java's `new SplittableRandom(1)`.
struct Draws(u64);

impl Draws {
    fn new() -> Self {
        Self(1)
    }

    fn below(&mut self, bound: u64) -> u64 {
        self.0 = self.0.wrapping_add(0x9e37_79b9_7f4a_7c15);
        let mixed = (self.0 ^ (self.0 >> 30)).wrapping_mul(0xbf58_476d_1ce4_e5b9);
        let mixed = (mixed ^ (mixed >> 27)).wrapping_mul(0x94d0_49bb_1331_11eb);
        (mixed ^ (mixed >> 31)) % bound
    }
}
