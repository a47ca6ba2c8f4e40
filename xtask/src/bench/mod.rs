//! Measures the benchmarks' rows in rounds, and prints their table; or has criterion time them.

mod criterion;
mod row;
mod table;

use std::io::{Write as _, stdout};
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};
use std::time::{Duration, Instant};

use anyhow::{Context, Result, ensure};
use serde::de::DeserializeOwned;

use self::row::{Listing, Question, Round, Row};
use crate::{cargo, peers};

/// Builds `measure` and the command that some rows run.
const BUILD: &str = "build --release --package benches --package allotter";

const FEWEST_ROUNDS: usize = 3;
const MOST_ROUNDS: usize = 8;

/// A row that has taken so long gets no more than the fewest rounds.
const ALLOWANCE: Duration = Duration::from_secs(15);

#[derive(Debug, clap::Args)]
#[expect(clippy::struct_excessive_bools, reason = "they are flags")]
pub(crate) struct Options {
    /// Measure all rows that need no Java, and not only the headlines.
    #[arg(long)]
    all: bool,
    /// Also run the real Hadoop and Spark classes. Needs Java 17 and Maven.
    #[arg(long)]
    peers: bool,
    /// Take three rounds of each row, or criterion's quick mode, which gives wider intervals.
    #[arg(long)]
    quick: bool,
    /// Print one JSON object instead of the table. It has the rows of --all.
    #[arg(long)]
    json: bool,
    /// The folder that holds `swf/` and `openb/`. Rows that need a trace are skipped without it.
    #[arg(long, value_name = "FOLDER", default_value = "../shared/traces")]
    traces: PathBuf,
    /// Have criterion time our side of each row, and compare it with the run before or with a baseline.
    #[arg(long, conflicts_with_all = ["peers", "json"])]
    criterion: bool,
    /// Keep criterion's results under this name.
    #[arg(long, value_name = "BASELINE", requires = "criterion")]
    save_baseline: Option<String>,
    /// Compare with the results that were kept under this name, and leave them as they are.
    #[arg(long, value_name = "BASELINE", requires = "criterion", conflicts_with = "save_baseline")]
    baseline: Option<String>,
    /// Measure only the rows whose name, crate or peer contains this.
    name: Option<String>,
}

/// A missed target is a result; only a row that could not be measured is a failure.
pub(crate) fn run(options: &Options) -> Result<()> {
    let scratch = tempfile::tempdir()?;
    let inputs = options.inputs(scratch.path())?;
    if options.criterion {
        return criterion::run(options, &inputs);
    }
    cargo::run(&mut cargo::command(BUILD))?;
    let classpath = options.peers.then(peers::build).transpose().unwrap_or_else(|error| {
        eprintln!("warning: the peers are missing: {error:#}");
        None
    });
    let program = cargo::target()?.join("release/measure");
    let measure = || {
        let mut command = Command::new(&program);
        command
            .envs(inputs.clone())
            .envs(classpath.iter().map(|classpath| ("ALLOTTER_PEERS", classpath)));
        command
    };
    let questions = options.select(answer(measure().arg("list"))?)?;
    // A process for each, since where memory lies and how hashes are seeded move a ratio as much as noise does.
    let rows = in_rounds(questions, options.quick, |position, round| {
        let outcome = answer(measure().args(["round", &position.to_string(), &round.to_string()]));
        outcome.unwrap_or_else(|error| Round::Error(format!("{error:#}")))
    });

    let text = if options.json {
        serde_json::json!({ "rows": rows }).to_string()
    } else {
        table::table(&rows)
    };
    writeln!(stdout(), "{text}")?;
    let failure = |row: &Row| Some(format!("{}: {}", row.question.name, row.error.as_ref()?));
    let failures: Vec<_> = rows.iter().filter_map(failure).collect();
    ensure!(failures.is_empty(), "{}", failures.join("\n"));
    Ok(())
}

impl Options {
    /// The variables that tell the rows where their inputs are, of those that exist.
    fn inputs(&self, scratch: &Path) -> Result<Vec<(&'static str, PathBuf)>> {
        let traces = self.traces.canonicalize().ok().map(|folder| ("ALLOTTER_TRACES", folder));
        let command = cargo::target()?.join("release/allotter");
        Ok(traces
            .into_iter()
            .chain([("ALLOTTER_COMMAND", command), ("ALLOTTER_SCRATCH", scratch.to_owned())])
            .collect())
    }

    /// The questions that are asked for, each with its position among all.
    fn select(&self, questions: Vec<Question>) -> Result<Vec<(usize, Question)>> {
        let name = self.name.as_deref().unwrap_or_default();
        let mut questions: Vec<_> = questions.into_iter().enumerate().collect();
        questions.retain(|(_, question)| {
            [&question.name, &question.package, &question.peer]
                .into_iter()
                .any(|text| contains(text, name))
        });
        ensure!(!questions.is_empty(), "no benchmark's name, crate or peer contains {name:?}");
        let is_alone = questions.len() == 1;
        questions.retain(|(_, question)| match question.listing {
            Listing::Headline => true,
            Listing::All => self.all || self.json || self.name.is_some(),
            Listing::Peers => self.peers,
            Listing::Name => is_alone,
        });
        ensure!(!questions.is_empty(), "the benchmarks that match {name:?} need --peers");
        Ok(questions)
    }
}

/// Goes through all rows in each round, so that a slow minute of the machine falls on no row alone.
fn in_rounds(
    questions: Vec<(usize, Question)>,
    is_quick: bool,
    mut measure: impl FnMut(usize, usize) -> Round,
) -> Vec<Row> {
    let mut rounds = vec![(Vec::new(), Duration::ZERO); questions.len()];
    let most = if is_quick { FEWEST_ROUNDS } else { MOST_ROUNDS };
    for round in 0..most {
        eprintln!("round {} of {most}", round + 1);
        for ((position, _), (done, spent)) in questions.iter().zip(&mut rounds) {
            let is_sound = done.iter().all(|round| matches!(round, Round::Times(_)));
            if is_sound && (round < FEWEST_ROUNDS || *spent < ALLOWANCE) {
                let start = Instant::now();
                done.push(measure(*position, round));
                *spent += start.elapsed();
            }
        }
    }
    questions
        .into_iter()
        .zip(rounds)
        .map(|((_, question), (done, _))| Row::new(question, &done))
        .collect()
}

fn answer<T: DeserializeOwned>(command: &mut Command) -> Result<T> {
    let output = command
        .stderr(Stdio::inherit())
        .output()
        .with_context(|| format!("cannot start {command:?}"))?;
    ensure!(output.status.success(), "the benchmark did not run to its end: {}", output.status);
    Ok(serde_json::from_slice(&output.stdout)?)
}

fn contains(text: &str, part: &str) -> bool {
    text.to_lowercase().contains(&part.to_lowercase())
}

#[cfg(test)]
mod tests {
    use clap::Parser;

    use super::*;

    #[derive(Parser)]
    struct Flags {
        #[command(flatten)]
        options: Options,
    }

    fn questions() -> Vec<Question> {
        let listed = [
            ("add", Listing::Headline),
            ("add more", Listing::All),
            ("pick", Listing::Peers),
            ("add most", Listing::Name),
        ];
        listed
            .into_iter()
            .map(|(name, listing)| Question { listing, ..Question::named(name) })
            .collect()
    }

    #[test]
    fn flags_and_names_choose_the_rows() {
        let chosen = |flags: &str| {
            let Flags { options } =
                Flags::parse_from(["bench"].into_iter().chain(flags.split_whitespace()));
            match options.select(questions()) {
                Ok(rows) => rows.iter().map(|(position, _)| position.to_string()).collect(),
                Err(error) => error.to_string(),
            }
        };
        let flags = ["", "--all", "--json", "--peers", "--all --peers", "ADD", "most"];
        assert_eq!(flags.map(chosen), ["0", "01", "01", "02", "012", "01", "3"]);
        assert_eq!(chosen("pick"), "the benchmarks that match \"pick\" need --peers");
        assert_eq!(chosen("x"), "no benchmark's name, crate or peer contains \"x\"");
    }

    #[test]
    fn rows_take_turns_and_a_failed_one_drops_out() {
        let mut order = Vec::new();
        let rows =
            in_rounds(questions().into_iter().enumerate().take(2).collect(), true, |row, round| {
                order.push(row);
                if (row, round) == (0, 1) {
                    Round::Error("it broke".into())
                } else {
                    Round::Times([1.0, 3.0])
                }
            });
        assert_eq!(order, [0, 1, 0, 1, 1]);
        assert_eq!(rows.iter().map(|row| row.result).collect::<Vec<_>>(), ["failed", "met"]);
    }
}
