//! Checks what-ifs on real logs: how near calibration brings them to their records, and their answers where the truth is known.

mod site;

use std::io::{Write, stdout};
use std::path::Path;
use std::process::Command;

use anyhow::{Result, ensure};
use serde_json::Value;

use self::site::{Hidden, Site};
use crate::cargo::{self, Profile};
use crate::output::{self, number};

/// Each log that has recorded waits, with the file of its nodes if it needs one.
const RECORDED: [(&str, Option<&str>); 7] = [
    ("swf/KTH-SP2-1996-2.1-cln.swf.gz", None),
    ("swf/SDSC-BLUE-2000-4.2-cln.swf.gz", None),
    ("sites/pozidriv.sacct.gz", Some("sites/pozidriv.sinfo")),
    ("sites/wagap-2013.swf.gz", Some("sites/wagap.nodes.csv")),
    ("sites/theta.swf.gz", None),
    ("sites/thetagpu.swf.gz", None),
    ("sites/curie.swf.gz", None),
];

/// `folder` has the public logs.
pub(crate) fn run(folder: &Path) -> Result<()> {
    let allotter = cargo::build_allotter(Profile::Release, "")?;
    let outcomes = [check_records(&allotter, folder), check_truths(&allotter, folder)];
    outcomes.into_iter().collect()
}

fn check_records(allotter: &Path, folder: &Path) -> Result<()> {
    let mut ratios = Vec::new();
    for (log, nodes) in RECORDED {
        let ratio = |flag: &str| {
            let nodes = nodes.map(|nodes| format!("--nodes {nodes}")).unwrap_or_default();
            let run = replay(allotter, folder, &format!("{log} {nodes} {flag}"))?;
            let ratio = number(&run["mean_wait_s"])? / number(&run["recorded_waits"]["mean_s"])?;
            anyhow::Ok((ratio, run))
        };
        let ((plain, _), (calibrated, run)) = (ratio("")?, ratio("--calibrate")?);
        writeln!(
            stdout(),
            "{log}: {plain:.2} of the recorded mean wait, and calibrated {calibrated:.2}; holds are {:.0}% of it; trust is {}",
            100.0 * number(&run["causes"]["hold"])?,
            run["trust"].as_str().unwrap_or_default()
        )?;
        ratios.push(calibrated);
    }
    let within = |low, high| ratios.iter().filter(|&&ratio| low <= ratio && ratio <= high).count();
    ensure!(
        within(1.0 / 1.5, 1.5) == ratios.len() && within(0.85, 1.15) >= 4,
        "calibration must bring every log within a factor of 1.5 of its record, and four within 15%"
    );
    Ok(())
}

fn check_truths(allotter: &Path, folder: &Path) -> Result<()> {
    let (mut errors, mut widths, mut covered) = (Vec::new(), Vec::new(), 0);
    let mut worst_trusted = 0.0_f64;
    for (log, _) in RECORDED.iter().filter(|(_, nodes)| nodes.is_none()) {
        let site = Site::read(&folder.join(log))?;
        for hidden in Hidden::ALL {
            let scratch = tempfile::tempdir()?;
            let replay = |flags: &str| replay(allotter, scratch.path(), flags);
            let played = |percent| {
                let flags = site.write_truth(hidden, percent, scratch.path())?;
                let run = replay(&format!(
                    "jobs.swf {flags} --scale-nodes {percent}% --no-calibrate --repeats 0 --schedule schedule.csv"
                ))?;
                number(&run["mean_wait_s"])
            };
            let truth = 100.0 * (played(125)? / played(100)? - 1.0);
            site.write_log(&scratch.path().join("schedule.csv"), &scratch.path().join("log.swf"))?;

            let ask = |flags: &str| replay(&format!("log.swf --scale-nodes 1.25 {flags}"));
            let (plain, run) = (ask("--no-calibrate --repeats 0")?, ask("")?);
            let end = |index: usize| {
                Ok::<_, anyhow::Error>(100.0 * number(&run["change_range"]["mean_wait"][index])?)
            };
            let (predicted, low, high) = (change(&run)?, end(0)?, end(1)?);
            writeln!(
                stdout(),
                "{log} with {hidden:?}: truth {truth:+.0}%, uncalibrated {:+.0}%, predicted {predicted:+.0}% ({low:+.0}% to {high:+.0}%); trust is {}",
                change(&plain)?,
                run["trust"].as_str().unwrap_or_default()
            )?;
            errors.push((predicted - truth).abs());
            if run["trust"] != "poor" {
                worst_trusted = worst_trusted.max((predicted - truth).abs());
            }
            widths.push(high - low);
            covered += usize::from(low - 5.0 <= truth && truth <= high + 5.0);
        }
    }
    errors.sort_by(f64::total_cmp);
    widths.sort_by(f64::total_cmp);
    let (count, worst) = (errors.len(), errors[errors.len() - 1]);
    let (error, width) = (errors[count / 2], widths[count / 2]);
    writeln!(
        stdout(),
        "what-ifs: off by {error:.1} points at the median and {worst:.1} at worst ({worst_trusted:.1} where trust is not poor); the range, give or take 5 points, \
         holds the truth on {covered} of {count} sites, and is {width:.1} points wide at the median"
    )?;
    ensure!(
        error <= 5.0 && worst_trusted <= 15.0 && 5 * covered >= 4 * count && width < 20.0,
        "what-ifs must be within 5 points at the median and, unless trust is poor, 15 at worst, with a range under 20 points wide that holds four in five"
    );
    Ok(())
}

/// The one run of a replay under `easy` in `folder`.
fn replay(allotter: &Path, folder: &Path, flags: &str) -> Result<Value> {
    let mut command = Command::new(allotter);
    command.current_dir(folder).args(["replay", "--queue", "easy"]);
    Ok(output::json(command.args(flags.split_whitespace()))?["runs"][0].take())
}

/// That of the mean wait, in percent.
fn change(run: &Value) -> Result<f64> {
    Ok(100.0 * (number(&run["mean_wait_s"])? / number(&run["baseline"]["mean_wait_s"])? - 1.0))
}
