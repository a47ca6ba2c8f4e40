//! What groups, causes and sizing add to a replay.

use std::fs::File;
use std::path::Path;

use allotter::queue::Policy;
use allotter::sim::Simulation;
use allotter::trace::Reader;
use allotter::{Placement, Queue};
use anyhow::{Context, Result};

use crate::replay::{LOG, replay, trace};
use crate::{Suite, Timer, Timing, backlog};

const BACKLOG: &str = "site 1000 100000 1.2";

pub(crate) fn rows(suite: &mut Suite) {
    for (flags, times) in [("--by user", 1.1), ("--size-for p90=1h", 12.0)] {
        suite.row(
            &format!("answers: SDSC-BLUE with {flags}"),
            "self: without",
            1.0 / times,
            |timer| {
                let Some(log) = trace(LOG) else { return Ok((Timing::MISSING, Timing::MISSING)) };
                Ok((
                    timer.command(replay()?.arg(&log).args(flags.split(' ')))?,
                    timer.command(replay()?.arg(&log))?,
                ))
            },
        );
    }
    suite.row("answers: SDSC-BLUE with causes", "self: without", 1.0 / 1.5, |timer| {
        match trace(LOG) {
            Some(log) => causes(timer, &log, None),
            None => Ok((Timing::MISSING, Timing::MISSING)),
        }
    });
    suite.row(
        &format!("answers: workload {BACKLOG} with causes"),
        "self: without",
        1.0 / 1.5,
        |timer| {
            let Some(script) = backlog::script() else {
                return Ok((Timing::MISSING, Timing::MISSING));
            };
            let folder = backlog::make(&script, BACKLOG)?;
            causes(timer, &folder.path().join("jobs.csv"), Some(&folder.path().join("nodes.csv")))
        },
    );
}

/// The simulation alone, which makes the causes' share the largest.
fn causes(timer: &Timer, jobs: &Path, nodes: Option<&Path>) -> Result<(Timing, Timing)> {
    let log = Reader::new().read_jobs(File::open(jobs)?)?;
    let machine = match nodes {
        Some(nodes) => Reader::new().read_nodes(File::open(nodes)?)?,
        None => log.machine().context("the log has no machine")?.clone(),
    };
    let plain = Simulation::new(
        machine.cluster(allotter::schema())?,
        Queue::new(Policy::Easy),
        Placement::best_fit(),
    );
    let time =
        |simulation: Simulation| timer.long(|| Ok(simulation.clone().run(log.jobs(&machine)?)));
    Ok((time(plain.clone().with_causes())?, time(plain)?))
}
