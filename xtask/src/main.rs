//! Development commands: `cargo xtask --help` lists them.

#![deny(clippy::print_stdout, reason = "it panics once the reader of a pipe has gone")]

mod api;
mod bench;
mod cargo;
mod chart;
mod checkout;
mod ci;
mod conda;
mod conformance;
mod diff;
mod e2e;
mod features;
mod forecasts;
mod logs;
mod manual;
mod output;
mod package;
mod peers;
mod release;
mod slurm;
mod snapshots;
mod swf;
mod what_ifs;

use std::io;
use std::path::PathBuf;
use std::process::ExitCode;

use clap::Parser;

/// Allotter's development commands.
#[derive(Debug, Parser)]
#[command(bin_name = "cargo xtask")]
enum Task {
    /// Compare each crate's public API with its snapshot in `api/`, and with the release.
    Api {
        /// Rewrite the snapshots. Losing a released item still fails, unless CHANGELOG.md gives its upgrade step.
        #[arg(long)]
        write: bool,
    },
    /// Run the benchmarks and print each beside its peer and its target, or time them with criterion.
    Bench(bench::Options),
    /// Check the Helm chart, and compare `deploy/allotter.yaml` with what it renders.
    Chart {
        /// Rewrite the manifest.
        #[arg(long)]
        write: bool,
    },
    /// Run everything that CI runs.
    Ci {
        /// The folder that holds `conformance/`, `traces/` and `slurm/`; their checks are left out without it.
        #[arg(long, value_name = "FOLDER")]
        shared: Option<PathBuf>,
    },
    /// Run the conformance cases in a folder.
    Conformance {
        /// A folder of `.jsonl` case files.
        folder: PathBuf,
    },
    /// Give recorded inputs to the real Hadoop and Spark classes, and compare their answers.
    Divergences {
        /// A `divergences.jsonl`.
        file: PathBuf,
    },
    /// Build each crate with each feature alone, and check what it depends on by default.
    Features,
    /// Check forecasts and the short-first order on public logs, and a forecast against Slurm's own.
    Forecasts {
        /// The folder that holds `traces/` and `slurm/`.
        folder: PathBuf,
    },
    /// Replay SWF logs and compare the figures with those in the folder's `expected.csv`.
    Logs {
        /// A folder of logs.
        folder: PathBuf,
    },
    /// Run `allotter kube` against a real API server on loopback.
    E2e(e2e::Options),
    /// Run the commands in the Markdown pages, compare the output shown, and follow the links.
    Manual(manual::Options),
    /// Package the crates, then install and use them from outside the checkout.
    Package,
    /// Replay exports of real Slurm, and compare the starts and fair shares with Slurm's own.
    Slurm {
        /// A folder of exports, in place of the repository's own recordings.
        folder: Option<PathBuf>,
    },
    /// Rewrite the snapshots that no longer match; review them with `git diff`.
    Snapshots {
        /// Accept or reject each test's snapshot, inline ones too, in `cargo insta review`.
        #[arg(long)]
        review: bool,
    },
    /// Calibrate public logs against their records, and ask what if of sites whose truth is known.
    WhatIfs {
        /// The folder that holds `swf/` and `sites/`.
        folder: PathBuf,
    },
}

fn main() -> ExitCode {
    if let Some(status) = api::stand_in_for_rustdoc() {
        return status;
    }
    let outcome = match Task::parse() {
        Task::Api { write } => api::run(write),
        Task::Bench(options) => bench::run(&options),
        Task::Chart { write } => chart::run(write),
        Task::Ci { shared } => ci::run(shared.as_deref()),
        Task::Conformance { folder } => conformance::run(&folder),
        Task::Divergences { file } => peers::confirm(&file),
        Task::Features => features::run(),
        Task::Forecasts { folder } => forecasts::run(&folder),
        Task::Logs { folder } => logs::run(&folder),
        Task::E2e(options) => e2e::run(&options),
        Task::Manual(options) => manual::run(&options),
        Task::Package => package::run(),
        Task::Slurm { folder } => slurm::run(folder.as_deref()),
        Task::Snapshots { review } => snapshots::run(review),
        Task::WhatIfs { folder } => what_ifs::run(&folder),
    };
    match outcome {
        Ok(()) => ExitCode::SUCCESS,
        // The checks did not run to their end, and nobody is listening.
        Err(error) if is_closed_pipe(&error) => ExitCode::FAILURE,
        Err(error) => {
            eprintln!("error: {error:#}");
            ExitCode::FAILURE
        }
    }
}

fn is_closed_pipe(error: &anyhow::Error) -> bool {
    error.downcast_ref::<io::Error>().is_some_and(|error| error.kind() == io::ErrorKind::BrokenPipe)
}
