//! What a forecast and the short-first order cost, beside a plain replay.

use std::collections::HashMap;
use std::fmt::Write;
use std::fs::{self, File};
use std::path::Path;

use allotter::queue::Policy;
use allotter::sim::{Record, Simulation};
use allotter::trace::Reader;
use allotter::{Placement, Queue};
use anyhow::{Context, Result};

use crate::inputs::{Input, allotter, written_once};
use crate::replay::{EASY, of_log};
use crate::workloads::Workload;
use crate::{Side, Suite};

/// Its queue grows past `WAITING`.
const OVERLOADED: Workload = Workload::site(1000, 60_000, 2.0);
const WAITING: usize = 10_000;

const BUSY: Workload = Workload::site(1000, 100_000, 1.2);
const SHORT_FIRST: &str = "--order short-first";

pub(crate) fn rows(suite: &mut Suite) {
    suite
        .row(
            "forecast 10,000 waiting jobs on 1,000 nodes",
            "self, replaying them",
            1.0 / 30.0,
            || {
                let folder = written_once("a deep queue", write_deep_queue)?;
                let side = |flags: &str| {
                    let mut command = allotter(&format!("{flags} --nodes nodes.csv --queue easy"))?;
                    command.current_dir(&folder);
                    anyhow::Ok(Side::command(command))
                };
                Ok([side("forecast log.csv")?, side("replay waiting.csv")?])
            },
        )
        .needs(OVERLOADED.needs());
    suite
        .row("replay SDSC-BLUE short first", "self, by arrival", 1.0 / 1.3, || {
            Ok([of_log(&format!("{EASY} {SHORT_FIRST}"))?, of_log(EASY)?])
        })
        .needs(&[Input::Command, Input::Traces]);
    suite
        .row(&format!("replay {BUSY} short first"), "self, by arrival", 1.0 / 1.3, || {
            Ok([
                BUSY.run(&format!("replay --queue easy {SHORT_FIRST}"))?,
                BUSY.run("replay --queue easy")?,
            ])
        })
        .needs(BUSY.needs());
}

/// Writes the log of a replay as it is when `WAITING` jobs first wait, with all that have ended by then, and those waiting jobs alone.
fn write_deep_queue(folder: &Path) -> Result<()> {
    let source = OVERLOADED.folder()?;
    let (jobs, nodes) = (fs::read_to_string(source.join("jobs.csv"))?, source.join("nodes.csv"));
    fs::copy(&nodes, folder.join("nodes.csv"))?;
    let (trace, machine) =
        (Reader::new().read_jobs(jobs.as_bytes())?, Reader::new().read_nodes(File::open(nodes)?)?);
    let simulation = Simulation::new(
        machine.cluster(allotter::schema())?,
        Queue::new(Policy::Easy),
        Placement::best_fit(),
    );
    // By line, each job's start and end so far.
    let (mut times, mut waiting) = (HashMap::<_, Vec<f64>>::new(), 0);
    simulation.run_with(trace.jobs(&machine)?, |record, cluster| match record {
        _ if waiting == WAITING => {}
        Record::Submitted { job, .. } => {
            times.insert(job.line(), Vec::new());
            waiting += 1;
        }
        Record::Started { job: Some(job), .. } | Record::Ended { job: Some(job), .. } => {
            times.entry(job.line()).or_default().push(cluster.now().as_secs_f64());
            waiting -= usize::from(matches!(record, Record::Started { .. }));
        }
        _ => {}
    });
    let header = jobs.lines().next().context("there is no header")?;
    let (mut log, mut alone) = (format!("{header},start,end\n"), format!("{header}\n"));
    for (row, times) in
        jobs.lines().zip(1..).filter_map(|(row, line)| Some((row, times.get(&Some(line))?)))
    {
        let [start, end] =
            [0, 1].map(|index| times.get(index).map(f64::to_string).unwrap_or_default());
        writeln!(log, "{row},{start},{end}")?;
        if times.is_empty() {
            writeln!(alone, "{row}")?;
        }
    }
    fs::write(folder.join("log.csv"), log)?;
    Ok(fs::write(folder.join("waiting.csv"), alone)?)
}
