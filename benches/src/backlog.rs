//! Large workloads against a tenth of themselves, and deep backfilling against shallow.

use std::path::Path;

use anyhow::Result;

use crate::inputs::{Input, allotter, workload, written_once};
use crate::replay::EASY;
use crate::{Side, Suite, slurm_site};

const FILES: &str = "jobs.csv --nodes nodes.csv";

/// A name, the command's flags, the workload, a tenth of it, and how many times as long the larger may take.
const GROWTH: [(&str, &str, &str, &str, f64); 5] = [
    ("replay", EASY, "array 100000", "array 10000", 15.0),
    ("replay", EASY, "site 1000 300000 1.2", "site 1000 30000 1.2", 15.0),
    ("replay", EASY, "site 10000 500000 0.85", "site 1000 50000 0.85", 15.0),
    ("pack best-fit", "pack --placement best-fit", "pods 10", "pods 1", 15.0),
    ("pack frag", "pack --placement frag --seeds 1", "pods 10", "pods 1", 30.0),
];

const BACKLOG: &str = "site 1000 30000 1.2";

const EXPORTED: &str = "site 1000 600000 0.9";

pub(crate) fn rows(suite: &mut Suite) {
    for (label, flags, larger, smaller, times) in GROWTH {
        suite
            .row(&format!("{label} {larger}"), "self, a tenth", 1.0 / times, move || {
                Ok([run(flags, larger)?, run(flags, smaller)?])
            })
            .needs(&[Input::Command, Input::Traces, Input::Workloads]);
    }
    suite
        .row(&format!("replay {BACKLOG} at depth 500"), "self, depth 1", 0.1, || {
            Ok([run(&format!("{EASY} --depth 500"), BACKLOG)?, run(EASY, BACKLOG)?])
        })
        .needs(&[Input::Command, Input::Workloads]);
    suite
        .row(&format!("replay {EXPORTED} as a Slurm site"), "self, under easy", 0.1, || {
            let plain = workload(EXPORTED)?;
            let folder = written_once("export", |folder| slurm_site::write(&plain, folder))?;
            Ok([run_in(&folder, "replay .")?, run_in(&folder, &format!("{EASY} ."))?])
        })
        .needs(&[Input::Command, Input::Workloads]);
}

/// The command on the workload that the script makes of these arguments.
pub(crate) fn run(flags: &str, arguments: &str) -> Result<Side> {
    run_in(&workload(arguments)?, &format!("{flags} {FILES}"))
}

fn run_in(folder: &Path, flags: &str) -> Result<Side> {
    let mut command = allotter(flags)?;
    command.current_dir(folder);
    Ok(Side::command(command))
}
