//! Development commands: `cargo xtask --help` lists them.

mod bench;
mod cargo;
mod ci;
mod conformance;
mod e2e;
mod logs;
mod peers;

use std::path::PathBuf;
use std::process::ExitCode;

use clap::Parser;

/// Allotter's development commands.
#[derive(Debug, Parser)]
#[command(bin_name = "cargo xtask")]
enum Task {
    /// Run the benchmarks and print each beside its peer and its target.
    Bench(bench::Options),
    /// Run everything that CI runs.
    Ci {
        /// The folder that holds `conformance/` and `traces/`; their checks are left out without it.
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
    /// Replay SWF logs and compare the figures with those in the folder's `expected.csv`.
    Logs {
        /// A folder of logs.
        folder: PathBuf,
    },
    /// Run `allotter kube` against a real API server on loopback.
    E2e(e2e::Options),
    /// Rewrite the snapshots that no longer match; review them with `git diff`.
    Snapshots,
}

fn main() -> ExitCode {
    let outcome = match Task::parse() {
        Task::Bench(options) => bench::run(&options),
        Task::Ci { shared } => ci::run(shared.as_deref()),
        Task::Conformance { folder } => conformance::run(&folder),
        Task::Divergences { file } => peers::confirm(&file),
        Task::Logs { folder } => logs::run(&folder),
        Task::E2e(options) => e2e::run(&options),
        Task::Snapshots => cargo::run(cargo::command(cargo::TEST).env("INSTA_UPDATE", "always")),
    };
    match outcome {
        Ok(()) => ExitCode::SUCCESS,
        Err(error) => {
            eprintln!("error: {error:#}");
            ExitCode::FAILURE
        }
    }
}
