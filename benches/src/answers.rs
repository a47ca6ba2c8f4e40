//! What groups, causes, calibration and sizing add to a replay.

use std::fs::File;
use std::path::Path;

use allotter::queue::Policy;
use allotter::sim::Simulation;
use allotter::trace::Reader;
use allotter::{Placement, Queue};
use anyhow::{Context, Result};

use crate::inputs::{Input, trace};
use crate::replay::{EASY, LOG, of_log};
use crate::workloads::Workload;
use crate::{Side, Suite};

const BACKLOG: Workload = Workload::site(1000, 100_000, 1.2);
const PEER: &str = "self, without";

pub(crate) fn rows(suite: &mut Suite) {
    for (flags, times) in [
        ("--by user", 1.1),
        ("--calibrate", 4.0),
        ("--size-for p90=1h --no-calibrate --repeats 0", 12.0),
    ] {
        suite
            .row(&format!("replay SDSC-BLUE with {flags}"), PEER, 1.0 / times, move || {
                Ok([of_log(&format!("{EASY} {flags}"))?, of_log(EASY)?])
            })
            .needs(&[Input::Command, Input::Traces]);
    }
    suite
        .row("simulate SDSC-BLUE with causes", PEER, 1.0 / 1.5, || causes(&trace(LOG)?, None))
        .needs(&[Input::Traces]);
    suite
        .row(&format!("simulate {BACKLOG} with causes"), PEER, 1.0 / 1.5, || {
            let folder = BACKLOG.folder()?;
            causes(&folder.join("jobs.csv"), Some(&folder.join("nodes.csv")))
        })
        .needs(&[Input::Scratch]);
}

/// The simulation alone, which makes the causes' share the largest.
fn causes(jobs: &Path, nodes: Option<&Path>) -> Result<[Side; 2]> {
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
    let side = |simulation: Simulation| {
        let (log, machine) = (log.clone(), machine.clone());
        Side::long(move || Ok(simulation.clone().run(log.jobs(&machine)?)))
    };
    Ok([side(plain.clone().with_causes()), side(plain)])
}
