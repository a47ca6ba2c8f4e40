//! Checks forecasts and the short-first order on real logs, and a forecast against Slurm's own.

use std::collections::HashMap;
use std::fs;
use std::io::{Write, stdout};
use std::path::Path;
use std::process::Command;

use anyhow::{Context, Result, ensure};
use serde_json::Value;

use crate::cargo::{self, Profile};
use crate::output::{self, number};
use crate::swf;

const KTH: &str = "swf/KTH-SP2-1996-2.1-cln.swf.gz";
const THETA: &str = "sites/theta.swf.gz";
const CURIE: &str = "sites/curie.swf.gz";

/// Each log, with the highest slowdown that short first may have on it.
const ORDERED: [(&str, f64); 6] = [
    (KTH, 40.0),
    ("swf/SDSC-BLUE-2000-4.2-cln.swf.gz", 10.0),
    ("swf/LLNL-Thunder-2007-1.1-cln.swf.gz", f64::INFINITY),
    (THETA, f64::INFINITY),
    ("sites/thetagpu.swf.gz", f64::INFINITY),
    (CURIE, f64::INFINITY),
];

/// The fields of an SWF record, from 0.
const ID: usize = 0;
const WAIT: usize = 2;
const RUN: usize = 3;
const SIZE: usize = 7;
const LIMIT: usize = 8;
const USER: usize = 11;

/// A wide job takes a quarter of the machine or more.
const WIDE: i64 = 4;

/// Of so many of the busiest users, each in turn games the order, with so many decoys before each job.
const GAMERS: usize = 5;
const DECOYS: i64 = 8;

struct Checker<'a> {
    allotter: &'a Path,
    scratch: &'a Path,
}

#[derive(Clone)]
struct Log {
    processors: i64,
    records: Vec<[i64; 18]>,
}

/// `shared` has `traces/` and `slurm/`.
pub(crate) fn run(shared: &Path) -> Result<()> {
    let (allotter, scratch) = (cargo::build_allotter(Profile::Release, "")?, tempfile::tempdir()?);
    let (checker, traces) =
        (Checker { allotter: &allotter, scratch: scratch.path() }, shared.join("traces"));
    let outcomes = [
        checker.against_slurm(&shared.join("slurm/queue-now")),
        checker.backtests(&traces),
        checker.orders(&traces),
        checker.gaming(&Log::read(&traces.join(KTH))?),
    ];
    outcomes.into_iter().collect()
}

impl Checker<'_> {
    fn against_slurm(&self, site: &Path) -> Result<()> {
        let forecast = self.json("forecast", site, "")?;
        let now: jiff::Timestamp = forecast["now"].as_str().context("there is no date")?.parse()?;
        let ours = forecast["jobs"].as_array().into_iter().flatten().map(|job| {
            let start = now + jiff::SignedDuration::from_secs_f64(number(&job["start_s"])?);
            Ok(format!("{} {start}", job["id"].as_str().unwrap_or_default()))
        });
        let (ours, table) =
            (ours.collect::<Result<Vec<_>>>()?, fs::read_to_string(site.join("squeue-start.txt"))?);
        let rows = table.lines().skip(1).map(|row| row.split_whitespace().collect::<Vec<_>>());
        let theirs: Vec<_> = rows.map(|cells| format!("{} {}Z", cells[0], cells[5])).collect();
        ensure!(ours == theirs, "the starts by limits are {ours:?}, and Slurm's {theirs:?}");
        Ok(writeln!(stdout(), "forecasts: {} starts equal those of squeue --start", ours.len())?)
    }

    fn backtests(&self, traces: &Path) -> Result<()> {
        for name in [KTH, THETA, CURIE] {
            let log = Log::read(&traces.join(name))?;
            let path = self.scratch.join("replayed.swf");
            log.replayed(&self.replay(&log, "arrival")?.1).write(&path)?;
            let backtest = self.json("forecast", &path, "--backtest")?["backtest"].take();
            let ratio = number(&backtest["likely"]["median_s"])?
                / number(&backtest["by_limits"]["median_s"])?;
            let held = number(&backtest["in_range"])?;
            writeln!(
                stdout(),
                "{name}, replayed: the median error is {ratio:.2} of that by limits, and the range holds {:.0}%",
                100.0 * held
            )?;
            ensure!(
                ratio <= 0.6 && held >= 0.7,
                "the error must be at most 0.6 of that by limits, and the range must hold 70%"
            );
        }
        Ok(())
    }

    fn orders(&self, traces: &Path) -> Result<()> {
        let (mut product, mut are_met) = (1.0, true);
        for (name, most) in ORDERED {
            let log = Log::read(&traces.join(name))?;
            let [before, after] =
                [self.replay(&log, "arrival")?, self.replay(&log, "short-first")?];
            let ratio = |key: &str| anyhow::Ok(number(&after.0[key])? / number(&before.0[key])?);
            let (slowdown, longest) = (ratio("mean_bounded_slowdown")?, ratio("max_wait_s")?);
            let is_wide = |record: &[i64; 18]| WIDE * record[SIZE] >= log.processors;
            let wide = log.mean_wait(&after.1, is_wide) / log.mean_wait(&before.1, is_wide);
            let [was, is] = [
                number(&before.0["mean_bounded_slowdown"])?,
                number(&after.0["mean_bounded_slowdown"])?,
            ];
            writeln!(
                stdout(),
                "{name}, short first: slowdown {was:.1} to {is:.1}; as ratios, slowdown {slowdown:.2}, mean wait {:.2}, longest {longest:.2}, wide jobs' mean {wide:.2}",
                ratio("mean_wait_s")?
            )?;
            product *= slowdown;
            are_met &= is <= most && slowdown <= 0.6 && longest <= 1.75;
        }
        let mean = f64::powf(product, 1.0 / ORDERED.len() as f64);
        writeln!(stdout(), "short first: {mean:.3} of the slowdown, as a geometric mean")?;
        ensure!(
            are_met && mean <= 0.36,
            "short first misses a target for slowdown or the longest wait"
        );
        Ok(())
    }

    /// It is reported, and has no bound.
    fn gaming(&self, log: &Log) -> Result<()> {
        let mut work = HashMap::<_, i64>::new();
        for record in &log.records {
            *work.entry(record[USER]).or_default() += record[RUN] * record[SIZE];
        }
        let mut users: Vec<_> = work.keys().copied().collect();
        users.sort_by_key(|user| (-work[user], *user));
        let (honest, mut sums) = (self.replay(log, "short-first")?.1, [0.0; 3]);
        for &user in users.iter().take(GAMERS) {
            let is_own = |record: &[i64; 18]| record[USER] == user;
            let (mut decoyed, mut tight) = (log.clone(), log.clone());
            for record in tight.records.iter_mut().filter(|record| is_own(record)) {
                record[LIMIT] = record[RUN];
            }
            for record in log.records.iter().filter(|record| is_own(record)) {
                // A decoy ends at once, on one processor. It is sent a quarter of an hour ahead, so that it can have ended.
                let mut decoy = *record;
                (decoy[ID], decoy[1], decoy[RUN], decoy[SIZE]) =
                    (0, (record[1] - 900).max(0), 1, 1);
                decoyed.records.extend((0..DECOYS).map(|_| decoy));
            }
            let waits = [
                &honest,
                &self.replay(&tight, "short-first")?.1,
                &self.replay(&decoyed, "short-first")?.1,
            ];
            sums = std::array::from_fn(|index| sums[index] + log.mean_wait(waits[index], is_own));
        }
        let [tight, decoyed] = [sums[1] / sums[0], sums[2] / sums[0]];
        Ok(writeln!(
            stdout(),
            "{KTH}, short first: the {GAMERS} busiest users' waits are {tight:.2} as long with exact limits, and {decoyed:.2} with {DECOYS} decoys for each job"
        )?)
    }

    /// The run's figures under `easy`, and each job's wait by its id.
    fn replay(&self, log: &Log, order: &str) -> Result<(Value, HashMap<i64, i64>)> {
        let path = self.scratch.join("log.swf");
        log.write(&path)?;
        let run = self.json(
            "replay",
            &path,
            &format!("--queue easy --order {order} --schedule schedule.csv"),
        )?["runs"][0]
            .take();
        Ok((run, output::waits(&self.scratch.join("schedule.csv"))?))
    }

    fn json(&self, verb: &str, input: &Path, flags: &str) -> Result<Value> {
        let mut command = Command::new(self.allotter);
        command.current_dir(self.scratch).arg(verb).arg(input.canonicalize()?);
        output::json(command.args(flags.split_whitespace()))
    }
}

impl Log {
    /// From a gzipped SWF log. Each record gets the size that a replay gives it, and a run that is within its limit.
    fn read(path: &Path) -> Result<Self> {
        let (processors, text) = swf::read(path)?;
        let record = |line: &str| {
            let fields: Vec<_> =
                line.split_whitespace().map(|field| field.parse().unwrap_or(-1)).collect();
            let mut record =
                <[i64; 18]>::try_from(fields).ok().filter(|_| !line.starts_with(';'))?;
            record[SIZE] = if record[SIZE] > 0 { record[SIZE] } else { record[4] };
            record[RUN] =
                if record[LIMIT] > 0 { record[RUN].min(record[LIMIT]) } else { record[RUN] };
            Some(record)
        };
        Ok(Self { processors, records: text.lines().filter_map(record).collect() })
    }

    fn write(&self, path: &Path) -> Result<()> {
        let lines = self
            .records
            .iter()
            .map(|record| record.map(|field| field.to_string()).join(" ") + "\n");
        Ok(fs::write(
            path,
            format!("; MaxProcs: {}\n{}", self.processors, lines.collect::<String>()),
        )?)
    }

    /// The jobs that have one of these `waits`, with that as their record.
    fn replayed(&self, waits: &HashMap<i64, i64>) -> Self {
        let with_wait = |&(mut record): &[i64; 18]| {
            record[WAIT] = *waits.get(&record[ID])?;
            Some(record)
        };
        Self {
            processors: self.processors,
            records: self.records.iter().filter_map(with_wait).collect(),
        }
    }

    fn mean_wait(&self, waits: &HashMap<i64, i64>, counts: impl Fn(&[i64; 18]) -> bool) -> f64 {
        let waits: Vec<_> = self
            .records
            .iter()
            .filter(|record| counts(record))
            .filter_map(|record| waits.get(&record[ID]))
            .collect();
        waits.iter().copied().sum::<i64>() as f64 / waits.len() as f64
    }
}
