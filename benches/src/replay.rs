//! Whole replays: against unpacking the log, against each other, and against a tenth of the work.

use std::fs::File;
use std::process::Command;

use allotter::queue::Policy;
use allotter::sim::{Job, Simulation};
use allotter::trace::Reader;
use allotter::{Placement, Queue, Time};
use anyhow::{Context, Result};

use crate::inputs::{Input, allotter, trace};
use crate::workloads::Workload;
use crate::{Side, Suite};

pub(crate) const LOG: &str = "swf/SDSC-BLUE-2000-4.2-cln.swf.gz";
pub(crate) const EASY: &str = "replay --queue easy";

pub(crate) fn rows(suite: &mut Suite) {
    suite
        .row("replay SDSC-BLUE", "self, gzip -dc of the log", 1.0 / 3.0, || {
            let mut gzip = Command::new("gzip");
            gzip.arg("-dc").arg(trace(LOG)?);
            Ok([of_log(EASY)?, Side::command(gzip)])
        })
        .needs(&[Input::Command, Input::Traces]);
    suite
        .row("replay a job of site 1000 500000 0.85", "self, a job of SDSC-BLUE", 0.25, || {
            let logged = Reader::new().read_jobs(File::open(trace(LOG)?)?)?.len();
            Ok([
                Workload::site(1000, 500_000, 0.85).run(EASY)?.per(500_000),
                of_log(EASY)?.per(logged),
            ])
        })
        .needs(&[Input::Command, Input::Scratch, Input::Traces]);
    suite
        .row("replay SDSC-BLUE ten times over", "self, once", 1.0 / 12.0, || {
            Ok([repeated(10)?, repeated(1)?])
        })
        .needs(&[Input::Traces]);
    for (nodes, size) in [(1000, "1,000"), (10_000, "10,000"), (100_000, "100,000")] {
        let generated = |nodes: u64| {
            let tasks = nodes * 100;
            allotter(&format!("{EASY} --generate-nodes={nodes} --generate-tasks={tasks}"))
                .map(Side::command)
        };
        let name = format!("replay {size} generated nodes");
        let row = suite
            .row(&name, "self, a tenth", 1.0 / 15.0, move || {
                Ok([generated(nodes)?, generated(nodes / 10)?])
            })
            .needs(&[Input::Command]);
        match nodes {
            1000 => row.headline(),
            100_000 => row.only_by_name(),
            _ => {}
        }
    }
}

/// The command on SDSC-BLUE.
pub(crate) fn of_log(flags: &str) -> Result<Side> {
    let mut command = allotter(flags)?;
    command.arg(trace(LOG)?);
    Ok(Side::command(command))
}

/// The simulation alone, of so many copies of the log one after another.
fn repeated(copies: u64) -> Result<Side> {
    let log = Reader::new().read_jobs(File::open(trace(LOG)?)?)?;
    let machine = log.machine().context("the log has no machine")?;
    let cluster = machine.cluster(allotter::schema())?;
    let log: Vec<_> = log.jobs(machine)?.collect();
    let length = log.last().map_or(Time::ZERO, Job::submit_time) - Time::ZERO;
    Ok(Side::long(move || {
        let shifts = (0..copies).filter_map(|copy| length.checked_mul(copy));
        let jobs = shifts.flat_map(|shift| {
            log.iter().map(move |job| job.clone().with_submit_time(job.submit_time() + shift))
        });
        Ok(Simulation::new(cluster.clone(), Queue::new(Policy::Easy), Placement::best_fit())
            .run(jobs))
    }))
}
