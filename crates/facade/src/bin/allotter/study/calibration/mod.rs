//! Infers from a log's recorded starts what its files do not say.
//!
//! It goes in stages, and stops as soon as the replay comes near the record. First come outages, lost capacity and caps. Then come holds,
//! which copy part of the answer, and last the capacity that was in use every few hours, which copies more. A stage is kept only if it brings the mean wait nearer, and it adds only what the replay before it contradicts.

mod capacity;
mod caps;
mod holds;
mod levels;
mod line;
mod outages;
mod record;

use self::capacity::Evidence;
use self::caps::Caps;
use self::record::Record;
use super::inferred::Inferred;
use super::play::{Extras, GivenUp, Player};
use super::run::Run;
use super::scenario::Scenario;

/// Fewer jobs with a recorded wait are too little evidence.
pub(crate) const LEAST_JOBS: u64 = 200;

/// With a record for a smaller share of the jobs, the machine would seem to have had room when it had none.
const LEAST_RECORDED: f64 = 0.9;

/// A replay that has this share of the recorded waiting needs nothing inferred.
const ENOUGH: f64 = 0.95;

/// One that has this share needs no holds.
const ENOUGH_WITHOUT_HOLDS: f64 = 0.9;

/// One that has this share needs no capacity taken away on weak evidence.
const ENOUGH_WITHOUT_GUESSES: f64 = 0.7;

/// What came of calibrating.
#[derive(Debug)]
pub(crate) enum Calibration {
    /// It was not asked for, or there is no record.
    NotTried,
    TooFewJobs,
    /// Too many of the jobs have no record.
    Incomplete,
    /// It may be empty.
    Found(Inferred),
}

/// Also returns the run of `scenario` with what was found. `player` has nothing inferred.
pub(crate) fn calibrate(
    scenario: &Scenario<'_>,
    player: Player<'_>,
) -> Result<(Calibration, Run), GivenUp> {
    let play = |inferred: &Inferred| {
        let extras = Extras { keeps_waits: true, ..Extras::default() };
        Player { inferred, ..player }.play(scenario, extras)
    };
    let (mut inferred, mut best) = (Inferred::default(), play(player.inferred)?);
    match best.recorded().map(|waits| waits.jobs) {
        None => return Ok((Calibration::NotTried, best)),
        Some(..LEAST_JOBS) => return Ok((Calibration::TooFewJobs, best)),
        Some(jobs) if (jobs as f64) < LEAST_RECORDED * best.waits.jobs as f64 => {
            return Ok((Calibration::Incomplete, best));
        }
        Some(_) if best.share_of_record() >= ENOUGH => {
            return Ok((Calibration::Found(inferred), best));
        }
        Some(_) => {}
    }

    let mut record = Record::new(scenario);
    record.set_replayed(&best.waits_by_line);
    inferred.node_sets =
        record.jobs.iter().filter(|job| job.lane > 0).map(|job| (job.line, job.lane)).collect();
    let caps = Caps::find(&record);
    let overtaken = holds::overtaken(&record, &caps);
    // Capacity that the files already take away must not be taken twice.
    let is_whole = scenario.is_always_whole();
    let lost_capacity = |record: &Record, evidence| {
        if is_whole {
            capacity::lost_capacity(record, &caps, &overtaken, evidence)
        } else {
            Vec::new()
        }
    };
    let limited = Inferred {
        outages: outages::outages(&record, &caps, &overtaken),
        lost_capacity: lost_capacity(&record, Evidence::Firm),
        caps: caps.unenforced(&record),
        ..inferred.clone()
    };
    let if_nearer = |stage: Inferred, best: &Run| {
        let run = (!stage.is_empty()).then(|| play(&stage).ok())??;
        run.is_nearer_than(best).then_some((stage, run))
    };
    (inferred, best) = if_nearer(limited, &best).unwrap_or((inferred, best));
    if best.share_of_record() < ENOUGH_WITHOUT_HOLDS {
        record.set_replayed(&best.waits_by_line);
        let held = Inferred { holds: holds::holds(&record, &overtaken), ..inferred.clone() };
        if held.has_holds() {
            (inferred, best) = if_nearer(held, &best).unwrap_or((inferred, best));
        }
    }
    if best.share_of_record() < ENOUGH_WITHOUT_GUESSES {
        let lost_capacity = lost_capacity(&record, Evidence::Weak);
        if !lost_capacity.is_empty() {
            let guessed = Inferred { lost_capacity, has_guesses: true, ..inferred.clone() };
            (inferred, best) = if_nearer(guessed, &best).unwrap_or((inferred, best));
        }
    }
    Ok((Calibration::Found(inferred), best))
}
