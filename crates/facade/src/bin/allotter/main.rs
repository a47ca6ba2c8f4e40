//! The `allotter` command. It uses only the library's public API.

#![forbid(unsafe_code)]

mod forecast;
mod input;
#[cfg(feature = "kube")]
mod kube;
mod licences;
mod load;
mod output;
mod pack;
mod plan;
mod policies;
mod replay;
mod study;
mod text;

use std::io::{self, Write};
use std::process::ExitCode;

use anyhow::Result;
use clap::{CommandFactory, Parser};

const EXAMPLES: &str = "\
Examples:
  allotter replay                                   a generated cluster, under every queue policy
  allotter replay sacct.txt --nodes sinfo.txt       your own log on your own nodes
  allotter forecast site/                           when the jobs that wait will start
  allotter pack pods.csv --nodes nodes.csv          how much of a GPU cluster can be used
  allotter plan reservations.toml                   which reservations fit, and when

Exit status: 0 done, 1 bad input or failure, 2 bad usage.";

const COMPLETION_EXAMPLES: &str = "\
Examples:
  source <(allotter completions bash)
  allotter completions fish > ~/.config/fish/completions/allotter.fish";

/// Schedules workloads on a cluster, exactly, and says why.
#[derive(Debug, Parser)]
#[command(name = "allotter", version, propagate_version = true, after_help = EXAMPLES)]
enum Command {
    Replay(Box<replay::Args>),
    Forecast(Box<forecast::Args>),
    Pack(pack::Args),
    Plan(plan::Args),
    #[cfg(feature = "kube")]
    Kube(kube::Args),
    #[cfg(feature = "kube")]
    Record(kube::record::Args),
    #[cfg(not(feature = "kube"))]
    #[command(hide = true, alias = "record", disable_help_flag = true)]
    Kube {
        #[arg(allow_hyphen_values = true)]
        _flags: Vec<String>,
    },
    /// Print a script that completes commands and flags in a shell.
    #[command(after_help = COMPLETION_EXAMPLES)]
    Completions {
        /// The shell to write it for.
        #[arg(ignore_case = true)]
        shell: clap_complete::Shell,
    },
}

fn print_completions(shell: clap_complete::Shell) -> Result<()> {
    // The generator panics if it cannot write, as on a closed pipe.
    let mut script = Vec::new();
    clap_complete::generate(shell, &mut Command::command(), "allotter", &mut script);
    output::print(String::from_utf8_lossy(&script).trim_end())
}

fn main() -> ExitCode {
    let outcome = match Command::parse() {
        Command::Replay(args) => replay::run(&args),
        Command::Forecast(args) => forecast::run(&args),
        Command::Pack(args) => pack::run(&args),
        Command::Plan(args) => plan::run(&args),
        #[cfg(feature = "kube")]
        Command::Kube(args) => kube::run(&args),
        #[cfg(feature = "kube")]
        Command::Record(args) => kube::record::run(&args),
        #[cfg(not(feature = "kube"))]
        Command::Kube { .. } => Err(output::usage(
            "this build lacks `kube` and `record`; install it with --features kube",
        )),
        Command::Completions { shell } => print_completions(shell),
    };
    match outcome {
        Ok(()) => ExitCode::SUCCESS,
        Err(error) if output::is_closed_pipe(&error) => ExitCode::SUCCESS,
        Err(error) => {
            // With standard error gone too, the status is all that is left to say it.
            writeln!(io::stderr(), "error: {}", text::for_terminal(&format!("{error:#}"))).ok();
            ExitCode::from(if error.is::<output::UsageError>() { 2 } else { 1 })
        }
    }
}
