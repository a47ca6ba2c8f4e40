//! Large workloads against a tenth of themselves, a deep `easy` against a shallow one, and many tenants against few.

use std::fmt::Write;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::{env, fs};

use anyhow::{Context, Result, ensure};

use tempfile::TempDir;

use crate::{Suite, Timer, Timing, slurm_site};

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

/// Those that tenants share: one with no backlog, and one whose backlog grows.
const SHARED: [&str; 2] = ["site 1000 100000 0.85", "site 1000 100000 1.2"];

const EXPORTED: &str = "site 1000 600000 0.9";

pub(crate) fn rows(suite: &mut Suite) {
    let script = script();
    for (larger, smaller, times) in PAIRS {
        let name = format!("workload {}, {}", larger.1, larger.0);
        let peer = format!("self: {}", if larger.0 == smaller.0 { smaller.1 } else { smaller.0 });
        suite.row(&name, &peer, 1.0 / times, |timer| match &script {
            Some(script) => Ok((run(timer, script, larger, 0)?, run(timer, script, smaller, 0)?)),
            None => Ok((Timing::MISSING, Timing::MISSING)),
        });
    }
    suite.row(
        &format!("workload {EXPORTED}, as a Slurm site of 500 users"),
        &format!("self: {EASY}"),
        0.1,
        |timer| {
            let Some(script) = &script else { return Ok((Timing::MISSING, Timing::MISSING)) };
            let folder = make(script, EXPORTED)?;
            slurm_site::write(folder.path())?;
            let time = |flags| timer.command(allotter(flags, folder.path())?.arg("."));
            Ok((time("replay")?, time(EASY)?))
        },
    );
    for (workload, (many, few)) in
        SHARED.into_iter().flat_map(|workload| [(workload, (1000, 0)), (workload, (10_000, 1000))])
    {
        let name = format!("workload {workload}, {EASY}, {many} tenants");
        suite.row(&name, &format!("self: {few} tenants"), 0.5, |timer| {
            let Some(script) = &script else { return Ok((Timing::MISSING, Timing::MISSING)) };
            Ok((
                run(timer, script, (EASY, workload), many)?,
                run(timer, script, (EASY, workload), few)?,
            ))
        });
    }
}

fn run(timer: &Timer, script: &Path, (flags, workload): Side, tenants: usize) -> Result<Timing> {
    let folder = make(script, workload)?;
    let mut command = allotter(flags, folder.path())?;
    command.args(["jobs.csv", "--nodes", "nodes.csv"]);
    if tenants > 0 {
        share(folder.path(), tenants)?;
        command.args(["--tenants", "tenants.toml"]);
    }
    timer.command(&mut command)
}

/// The script that writes workloads, if there is one.
pub(crate) fn script() -> Option<PathBuf> {
    env::var_os("ALLOTTER_WORKLOADS").map(PathBuf::from).filter(|path| path.exists())
}

pub(crate) fn make(script: &Path, workload: &str) -> Result<TempDir> {
    let folder = tempfile::tempdir()?;
    let made =
        Command::new("python3").arg(script).arg(folder.path()).args(workload.split(' ')).status();
    ensure!(made.context("cannot start python3")?.success(), "{} failed", script.display());
    Ok(folder)
}

fn allotter(flags: &str, folder: &Path) -> Result<Command> {
    let mut command = Command::new(env::current_exe()?.with_file_name("allotter"));
    // On one thread, the time that passes is the CPU's.
    command.args(flags.split(' ')).current_dir(folder).env("RAYON_NUM_THREADS", "1");
    Ok(command)
}

/// Deals the jobs out to so many teams, in ten divisions of ten departments, with unlike weights and a half-life.
fn share(folder: &Path, teams: usize) -> Result<()> {
    let mut file = "half_life = '7d'\n".to_owned();
    for (level, count, above) in [
        ("division", 10, None),
        ("department", 100, Some(("division", 10))),
        ("team", teams, Some(("department", 100))),
    ] {
        for index in 0..count {
            writeln!(file, "[[tenant]]\nname = '{level}{index}'\nweight = {}", 1 + index % 3)?;
            if let Some((level, count)) = above {
                writeln!(file, "parent = '{level}{}'", index % count)?;
            }
        }
    }
    fs::write(folder.join("tenants.toml"), file)?;
    let mut jobs = String::new();
    for (index, row) in fs::read_to_string(folder.join("jobs.csv"))?.lines().enumerate() {
        match index {
            0 => writeln!(jobs, "{row},tenant"),
            _ => writeln!(jobs, "{row},team{}", index * 7919 % teams),
        }?;
    }
    Ok(fs::write(folder.join("jobs.csv"), jobs)?)
}
