//! The real Hadoop and Spark classes, which JMH runs in `benches/peers`.
//!
//! Both sides draw the same operations from one seed, and must agree on a checksum of the results.

use std::env;
use std::io::{BufRead, BufReader, Write};
use std::process::{Child, ChildStdout, Command, Stdio};

use anyhow::{Context, Result};

use crate::Side;
use crate::inputs::Missing;
use crate::side::SAMPLE;

/// A JVM that holds one workload, and is idle between samples.
struct Jvm {
    child: Child,
    answers: BufReader<ChildStdout>,
}

/// The peer's side, once it has warmed up. `workload` is what `Workload.named` reads.
pub(crate) fn side(operations: usize, workload: &str) -> Result<Side> {
    let Some(classpath) = env::var_os("ALLOTTER_PEERS") else {
        return Ok(Side::absent(Missing("Java and Maven")));
    };
    let mut child = Command::new("java")
        .args(["-XX:+UseParallelGC", "-Xms512m", "-Xmx512m", "-XX:+AlwaysPreTouch", "-cp"])
        .arg(classpath)
        .args(["allotter.Measure", workload])
        .stdin(Stdio::piped())
        .stdout(Stdio::piped())
        .spawn()
        .context("cannot start java")?;
    let answers = BufReader::new(child.stdout.take().context("java has no output")?);
    let mut jvm = Jvm { child, answers };
    let checksum = jvm.answer()?.parse()?;
    Ok(Side::new(move || jvm.run(2 * SAMPLE.as_millis())).per(operations).with_checksum(checksum))
}

impl Jvm {
    /// Repeats the batch for so long, and returns the nanoseconds for one.
    fn run(&mut self, millis: u128) -> Result<f64> {
        writeln!(self.child.stdin.as_mut().context("java has no input")?, "{millis}")?;
        Ok(self.answer()?.parse()?)
    }

    fn answer(&mut self) -> Result<String> {
        Ok((&mut self.answers).lines().next().context("JMH printed no result")??)
    }
}

/// Waiting closes its input, at which it ends.
impl Drop for Jvm {
    fn drop(&mut self) {
        self.child.wait().ok();
    }
}
