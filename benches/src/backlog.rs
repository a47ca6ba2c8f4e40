//! Large workloads against a tenth of themselves, and a deep `easy` against a shallow one.

use std::env;
use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::{Context, Result, ensure};

use crate::{Suite, Timer, Timing};

/// The flags of a command, and the arguments of the script that writes its workload.
type Side = (&'static str, &'static str);

const EASY: &str = "replay --queue easy";
const BEST_FIT: &str = "pack --placement best-fit";
const FRAG: &str = "pack --placement frag --seeds 1";

/// The larger, the smaller, and how many times as long the larger may take.
const PAIRS: [(Side, Side, f64); 6] = [
    ((EASY, "array 100000"), (EASY, "array 10000"), 15.0),
    ((EASY, "site 1000 300000 1.2"), (EASY, "site 1000 30000 1.2"), 15.0),
    ((EASY, "site 10000 500000 0.85"), (EASY, "site 1000 50000 0.85"), 15.0),
    (
        ("replay --queue easy --depth 500", "site 1000 30000 1.2"),
        (EASY, "site 1000 30000 1.2"),
        10.0,
    ),
    ((BEST_FIT, "pods 10"), (BEST_FIT, "pods 1"), 15.0),
    ((FRAG, "pods 10"), (FRAG, "pods 1"), 30.0),
];

pub(crate) fn rows(suite: &mut Suite) {
    let script = env::var_os("ALLOTTER_WORKLOADS").map(PathBuf::from).filter(|path| path.exists());
    for (larger, smaller, times) in PAIRS {
        let name = format!("workload {}, {}", larger.1, larger.0);
        let peer = format!("self: {}", if larger.0 == smaller.0 { smaller.1 } else { smaller.0 });
        suite.row(&name, &peer, 1.0 / times, |timer| match &script {
            Some(script) => Ok((run(timer, script, larger)?, run(timer, script, smaller)?)),
            None => Ok((Timing::MISSING, Timing::MISSING)),
        });
    }
}

fn run(timer: &Timer, script: &Path, (flags, workload): Side) -> Result<Timing> {
    let folder = tempfile::tempdir()?;
    let made =
        Command::new("python3").arg(script).arg(folder.path()).args(workload.split(' ')).status();
    ensure!(made.context("cannot start python3")?.success(), "{} failed", script.display());
    let mut command = Command::new(env::current_exe()?.with_file_name("allotter"));
    command.args(flags.split(' ')).args(["jobs.csv", "--nodes", "nodes.csv"]).current_dir(&folder);
    // On one thread, the time that passes is the CPU's.
    timer.command(command.env("RAYON_NUM_THREADS", "1"))
}
