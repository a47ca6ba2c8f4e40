//! Infers from a log's recorded starts what its files do not say.
//!
//! It goes in stages, and stops as soon as the replay comes near the record. First come outages, lost capacity and caps. Then come holds,
//! which copy part of the answer, and last more holds on weaker evidence.
//! A stage is kept only if it brings the mean wait nearer, and it adds only what the replay before it contradicts.

mod capacity;
mod caps;
mod holds;
mod levels;
mod line;
mod outages;
mod overtaking;
mod record;

use allotter::sim::Cause;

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

/// A replay that is off the recorded waiting by no more than this share needs nothing inferred.
const NEAR_ENOUGH: f64 = 0.05;

/// A replay that has this share of the recorded waiting needs no holds.
const ENOUGH_WITHOUT_HOLDS: f64 = 0.9;

/// One that has this share needs none on weak evidence, as it is no longer poor.
const ENOUGH_WITHOUT_WEAK_HOLDS: f64 = 2.0 / 3.0;

/// What came of calibrating.
#[derive(Debug)]
pub(crate) enum Calibration {
    /// It was not asked for, or there is no record.
    NotTried,
    TooFewJobs,
    /// Too many of the jobs have no record.
    Incomplete,
    /// It may be empty.
    Found(Box<Inferred>),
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
        Some(_) if (best.share_of_record() - 1.0).abs() <= NEAR_ENOUGH => {
            return Ok((Calibration::Found(inferred.into()), best));
        }
        Some(_) => {}
    }

    let mut record = Record::new(scenario);
    record.set_replayed(&best.waits_by_line);
    inferred.lanes =
        record.jobs.iter().filter(|job| job.lane > 0).map(|job| (job.line, job.lane)).collect();
    let (mut caps, has_limits) = (Caps::find(&record), best.causes.share(Cause::Limit) > 0.0);
    if !has_limits {
        caps.share_among_users(&record);
    }
    let overtaken = overtaking::overtaken(&record, &caps);
    let outages = outages::outages(&record, &caps, &overtaken);
    let mut lost_capacity = outages::of_lanes(&record, &caps, &overtaken, &outages);
    // Capacity that the files already take away must not be taken twice.
    if scenario.is_always_whole() {
        lost_capacity.extend(capacity::lost_capacity(&record, &caps, &overtaken));
    }
    lost_capacity.retain(|loss| scenario.workload.window.overlaps(loss.during));
    let limited = Inferred {
        outages,
        lost_capacity,
        caps: if has_limits {
            caps.unenforced(&record).by_name(&record)
        } else {
            caps.by_name(&record)
        },
        ..inferred.clone()
    };
    let if_nearer = |stage: Inferred, best: &Run| {
        let run = (!stage.is_empty()).then(|| play(&stage).ok())??;
        run.is_nearer_than(best).then_some((stage, run))
    };
    (inferred, best) = if_nearer(limited, &best).unwrap_or((inferred, best));
    for (enough, is_weak) in [(ENOUGH_WITHOUT_HOLDS, false), (ENOUGH_WITHOUT_WEAK_HOLDS, true)] {
        if best.share_of_record() >= enough {
            break;
        }
        record.set_replayed(&best.waits_by_line);
        let holds = if is_weak {
            holds::while_beside_room(&record, &caps, &overtaken)
        } else {
            holds::while_overtaken(&record, &overtaken)
        };
        if !holds.is_empty() {
            let mut held = inferred.clone();
            held.holds.extend(holds);
            (inferred, best) = if_nearer(held, &best).unwrap_or((inferred, best));
        }
    }
    Ok((Calibration::Found(inferred.into()), best))
}
