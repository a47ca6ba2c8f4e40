//! Runs the benchmarks and prints their table.

use std::fs;
use std::io::{BufRead, BufReader, Write as _, stdout};
use std::path::PathBuf;
use std::process::{Command, Stdio};

use anyhow::{Context, Result, ensure};
use serde::{Deserialize, Serialize};

use crate::{cargo, peers};

#[derive(Debug, clap::Args)]
pub(crate) struct Options {
    /// Take fewer and shorter samples.
    #[arg(long)]
    quick: bool,
    /// Also run the real Hadoop and Spark classes. Needs Java 17 and Maven.
    #[arg(long)]
    peers: bool,
    /// Print one JSON object instead of the table.
    #[arg(long)]
    json: bool,
    /// The folder that holds `swf/` and `openb/`. Rows that need a trace are missing without it.
    #[arg(long, value_name = "FOLDER", default_value = "../shared/traces")]
    traces: PathBuf,
    /// The script that writes the large workloads. Their rows are missing without it.
    #[arg(long, value_name = "FILE", default_value = "../shared/workloads/make.py")]
    workloads: PathBuf,
    /// Measure only the rows whose name contains this.
    name: Option<String>,
}

#[derive(Serialize, Deserialize)]
struct Report {
    rows: Vec<Row>,
}

#[derive(Serialize, Deserialize)]
struct Row {
    name: String,
    ours_ns: Option<f64>,
    peer: String,
    peer_ns: Option<f64>,
    ratio: Option<f64>,
    target: f64,
    #[serde(skip_serializing_if = "Option::is_none")]
    error: Option<String>,
}

/// A missed target is a result; only a row that could not be measured is a failure.
pub(crate) fn run(options: &Options) -> Result<()> {
    let folder = cargo::root().join("target/bench");
    // Built together, because the replay rows run the command that lies beside `measure`.
    cargo::run(&mut cargo::command("build --release --package benches --package allotter"))?;
    let mut command = Command::new(cargo::target()?.join("release/measure"));
    command.env("ALLOTTER_TRACES", &options.traces).env("ALLOTTER_WORKLOADS", &options.workloads);
    if options.peers {
        let classpath = peers::build()
            .inspect_err(|error| eprintln!("warning: the peers are missing: {error:#}"));
        command.env("ALLOTTER_PEERS", classpath.unwrap_or_default());
    }
    command
        .arg("--folder")
        .arg(&folder)
        .args(options.quick.then_some("--quick"))
        .arg("--")
        .args(&options.name);
    measure(&mut command)?;

    let path = folder.join("rows.json");
    let text = fs::read(&path).with_context(|| format!("cannot read {}", path.display()))?;
    let report: Report = serde_json::from_slice(&text)?;
    writeln!(
        stdout(),
        "{}",
        if options.json { serde_json::to_string(&report)? } else { table(&report.rows) }
    )?;

    let failure = |row: &Row| Some(format!("{}: {}", row.name, row.error.as_ref()?));
    let failures: Vec<_> = report.rows.iter().filter_map(failure).collect();
    ensure!(failures.is_empty(), "{}", failures.join("\n"));
    Ok(())
}

/// Passes on the progress and any complaint, but not criterion's running commentary.
fn measure(command: &mut Command) -> Result<()> {
    command.stdout(Stdio::null()).stderr(Stdio::piped());
    let mut child = command.spawn().with_context(|| format!("cannot start {command:?}"))?;
    for line in child.stderr.take().into_iter().flat_map(|pipe| BufReader::new(pipe).lines()) {
        let line = line?;
        if !(line.is_empty()
            || line.starts_with("Benchmarking ")
            || line.starts_with("Warning: Unable to complete"))
        {
            eprintln!("{line}");
        }
    }
    let status = child.wait()?;
    ensure!(status.success(), "the benchmarks did not run to their end: {status}");
    Ok(())
}

/// A Markdown table that also lines up in a terminal.
fn table(rows: &[Row]) -> String {
    const IS_FIGURE: [bool; 7] = [false, true, false, true, true, true, false];
    let heading = ["work", "ours", "peer", "theirs", "ratio", "target", "result"].map(String::from);
    let mut lines: Vec<_> = [heading].into_iter().chain(rows.iter().map(Row::cells)).collect();
    let widths: [usize; 7] = std::array::from_fn(|column| {
        lines.iter().map(|cells| cells[column].chars().count()).max().unwrap_or(0)
    });
    lines.insert(1, widths.map(|width| "-".repeat(width)));

    let line = |cells: &[String; 7]| {
        let cells = cells.iter().zip(widths).zip(IS_FIGURE).map(|((cell, width), is_figure)| {
            if is_figure { format!("{cell:>width$}") } else { format!("{cell:width$}") }
        });
        format!("| {} |", cells.collect::<Vec<_>>().join(" | "))
    };
    let met = rows.iter().filter(|row| row.result() == "met").count();
    format!(
        "{}\n\n{met} of {} targets met. A ratio is the peer's time over ours.",
        lines.iter().map(line).collect::<Vec<_>>().join("\n"),
        rows.len()
    )
}

impl Row {
    fn cells(&self) -> [String; 7] {
        [
            self.name.clone(),
            self.ours_ns.map(duration).unwrap_or_default(),
            self.peer.clone(),
            self.peer_ns.map(duration).unwrap_or_default(),
            self.ratio.map(three_digits).unwrap_or_default(),
            three_digits(self.target),
            self.result().to_owned(),
        ]
    }

    fn result(&self) -> &'static str {
        match self.ratio {
            _ if self.error.is_some() => "FAILED",
            Some(ratio) if ratio >= self.target => "met",
            Some(_) => "MISSED",
            None => "peer missing",
        }
    }
}

fn duration(nanos: f64) -> String {
    let larger =
        [(1e9, "s"), (1e6, "ms"), (1e3, "µs")].into_iter().find(|&(unit, _)| nanos >= unit);
    let (unit, symbol) = larger.unwrap_or((1.0, "ns"));
    format!("{} {symbol}", three_digits(nanos / unit))
}

fn three_digits(value: f64) -> String {
    let decimals = usize::from(value < 100.0) + usize::from(value < 10.0);
    format!("{value:.decimals$}")
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_table_says_how_each_row_fared() {
        let row = |name: &str, ours_ns: f64, peer_ns: Option<f64>| Row {
            name: name.into(),
            ours_ns: Some(ours_ns),
            peer: "rust".into(),
            peer_ns,
            ratio: peer_ns.map(|peer_ns| peer_ns / ours_ns),
            target: 2.0,
            error: None,
        };
        let rows =
            [row("add", 500.0, Some(1e3)), row("replay", 2e9, Some(25e6)), row("fit", 1.5, None)];
        let expected = "\
| work   |    ours | peer |  theirs | ratio | target | result       |
| ------ | ------- | ---- | ------- | ----- | ------ | ------------ |
| add    |  500 ns | rust | 1.00 µs |  2.00 |   2.00 | met          |
| replay |  2.00 s | rust | 25.0 ms |  0.01 |   2.00 | MISSED       |
| fit    | 1.50 ns | rust |         |       |   2.00 | peer missing |

1 of 3 targets met. A ratio is the peer's time over ours.";
        assert_eq!(table(&rows), expected);
    }
}
