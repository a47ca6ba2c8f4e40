//! Whole replays: against unpacking the log, and against a tenth of the work.

use std::env;
use std::fs::File;
use std::path::PathBuf;
use std::process::Command;

use allotter::queue::Policy;
use allotter::sim::Simulation;
use allotter::trace::Reader;
use allotter::{Placement, Queue, Time};
use anyhow::{Context, Result};

use crate::{Suite, Timing};

pub(crate) const LOG: &str = "swf/SDSC-BLUE-2000-4.2-cln.swf.gz";

/// A public trace, if there is a copy.
pub(crate) fn trace(name: &str) -> Option<PathBuf> {
    Some(PathBuf::from(env::var_os("ALLOTTER_TRACES")?).join(name)).filter(|path| path.exists())
}

pub(crate) fn rows(suite: &mut Suite) {
    suite.row("replay SDSC-BLUE under easy", "self: gzip -dc of the log", 1.0 / 5.0, |timer| {
        let Some(log) = trace(LOG) else { return Ok((Timing::MISSING, Timing::MISSING)) };
        Ok((
            timer.command(replay()?.arg(&log))?,
            timer.command(Command::new("gzip").arg("-dc").arg(&log))?,
        ))
    });

    suite.row("replay SDSC-BLUE ten times over", "self: once", 1.0 / 12.0, |timer| {
        let Some(log) = trace(LOG) else { return Ok((Timing::MISSING, Timing::MISSING)) };
        let log = Reader::new().read_jobs(File::open(log)?)?;
        let machine = log.machine().context("the log has no machine")?;
        let cluster = machine.cluster(allotter::schema())?;
        let log: Vec<_> = log.jobs(machine)?.collect();
        let length = log.last().map_or(Time::ZERO, allotter::sim::Job::submit_time) - Time::ZERO;
        let play = |copies| {
            let shifts = (0..copies).filter_map(|copy| length.checked_mul(copy));
            let jobs = shifts.flat_map(|shift| {
                log.iter().map(move |job| job.clone().with_submit_time(job.submit_time() + shift))
            });
            Ok(Simulation::new(cluster.clone(), Queue::new(Policy::Easy), Placement::best_fit())
                .run(jobs))
        };
        Ok((timer.long(|| play(10))?, timer.long(|| play(1))?))
    });

    // The full size takes minutes.
    let nodes = if suite.is_quick() { 10_000 } else { 100_000 };
    let name = format!("replay {nodes} generated nodes, 100 tasks each");
    suite.row(&name, "self: a tenth of each", 1.0 / 15.0, |timer| {
        let generated = |nodes: u64| {
            timer.command(replay()?.args([
                format!("--generate-nodes={nodes}"),
                format!("--generate-tasks={}", nodes * 100),
            ]))
        };
        Ok((generated(nodes)?, generated(nodes / 10)?))
    });
}

pub(crate) fn replay() -> Result<Command> {
    let mut command = Command::new(env::current_exe()?.with_file_name("allotter"));
    command.args(["replay", "--queue", "easy"]);
    Ok(command)
}
