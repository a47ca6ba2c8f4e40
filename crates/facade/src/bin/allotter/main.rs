//! The `allotter` command. It uses only the library's public API.

#![forbid(unsafe_code)]

mod output;
mod plan;
mod policies;
mod replay;
mod reservations;
mod table;
mod text;

use std::io::{self, Write};
use std::process::ExitCode;

use clap::Parser;

/// Schedules workloads on a cluster, exactly, and says why.
#[derive(Debug, Parser)]
#[command(name = "allotter", version, propagate_version = true)]
enum Command {
    Replay(Box<replay::Args>),
    Plan(plan::Args),
}

fn main() -> ExitCode {
    let outcome = match Command::parse() {
        Command::Replay(args) => replay::run(&args),
        Command::Plan(args) => plan::run(&args),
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
