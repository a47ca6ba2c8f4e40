//! Building the JVM side of the benchmarks.

use std::env;
use std::ffi::OsString;
use std::fs;
use std::io;
use std::path::Path;
use std::process::Command;

use anyhow::Result;

use crate::cargo;

/// Fetches the peers, compiles the drivers with every lint as an error, and returns the class path.
pub(crate) fn build() -> Result<OsString> {
    let project = cargo::root().join("benches/peers");
    let mut maven = Command::new("mvn");
    // Standard output is kept for the table or the JSON.
    maven
        .current_dir(&project)
        .args(["--quiet", "--batch-mode", "compile", "dependency:build-classpath"])
        .stdout(io::stderr());
    cargo::run(&mut maven)?;
    let jars = fs::read_to_string(project.join("target/classpath.txt"))?;
    Ok(env::join_paths(
        [project.join("target/classes")].into_iter().chain(env::split_paths(jars.trim())),
    )?)
}

/// Checks the `original` answers in a `divergences.jsonl` against the real classes.
pub(crate) fn confirm(file: &Path) -> Result<()> {
    let status = Command::new("java")
        .arg("-cp")
        .arg(build()?)
        .arg("allotter.Divergences")
        .arg(file)
        .status()?;
    anyhow::ensure!(status.success(), "the real classes do not agree with {}", file.display());
    Ok(())
}
