//! `--size-for`: the smallest machine, or the fewest copies of the added nodes, that meets a target.

use allotter::Ratio;
use allotter::sim::Cause;
use allotter::trace::Machine;

use super::change::{Change, Growth};
use super::play::{Extras, Player};
use super::run::{Run, Sizing};
use super::scenario::Scenario;
use super::search::{self, Outcome};
use super::target::Target;
use super::trust::Trust;
use super::waits::Waits;
use super::workload::Workload;
use crate::text;

/// A machine of so many times the size, or with so many copies, tells which jobs more nodes would let start.
const AMPLE: u64 = 64;

/// Where holds are over this share of the waiting, more nodes have little left to shorten.
const MOSTLY: f64 = 0.98;

/// What is searched for.
#[derive(Clone, Copy)]
enum Unknown {
    /// Of the added nodes.
    Copies,
    /// How many nodes, or CPUs of a pool, in place of today's.
    Size { today: u64 },
}

/// Returns the run at the size that was found, or else at the largest that was tried. It is the `baseline` if the model cannot support an answer.
/// `judged` is the run that is compared with the record.
pub(crate) fn size(
    start: &Scenario<'_>,
    player: Player<'_>,
    asked: Target,
    baseline: &Run,
    judged: &Run,
) -> Run {
    let (mut run, sizing) = match check_record(asked, judged, player.question.calibrates) {
        Ok(()) => search(start, player, asked, baseline),
        Err(cause) => {
            let obstacle = Some(format!("{cause}; {}", what_to_export(start.workload)));
            (
                baseline.clone(),
                Sizing { replays: 1, obstacle, is_withheld: true, ..Sizing::default() },
            )
        }
    };
    run.sizing = Some(Sizing { target: asked.to_string(), ..sizing });
    run
}

/// Says why the `judged` run cannot support an answer, if it cannot.
fn check_record(target: Target, judged: &Run, calibrates: bool) -> Result<(), &'static str> {
    let is_met = |waits: &Waits| target.is_met_by(waits);
    if calibrates && judged.verdict().is_some_and(|verdict| verdict.trust == Trust::Poor) {
        Err("the baseline is too far from the record")
    } else if is_met(&Waits::from(&judged.waits)) && !judged.recorded().is_none_or(is_met) {
        Err("today's machine meets the target in the replay, and missed it in the record")
    } else {
        Ok(())
    }
}

fn what_to_export(workload: &Workload) -> &'static str {
    if workload.export().is_some() {
        "export a longer period with all of qos.txt, associations.txt, reservations.txt and events.txt, and see the warnings for settings that are not modelled"
    } else {
        "export the site's limits, reservations and outages with its jobs, as a Slurm folder or as --tenants and --reservations"
    }
}

fn search(
    start: &Scenario<'_>,
    player: Player<'_>,
    target: Target,
    baseline: &Run,
) -> (Run, Sizing) {
    let (workload, nodes, most) =
        (start.workload, baseline.nodes as u64, u64::from(Machine::MAX_NODES));
    let is_useless = start.added_use().is_useless;
    let (unknown, most) = match &workload.added {
        Some(_) if is_useless => (Unknown::Copies, 0),
        Some((added, _)) => {
            (Unknown::Copies, most.saturating_sub(nodes) / added.nodes().len() as u64)
        }
        None if workload.is_pooled() => {
            (Unknown::Size { today: (baseline.capacity.cpu() / 1000).clamp(1, most) }, u64::MAX)
        }
        None => (Unknown::Size { today: nodes }, most),
    };
    let first = if let Unknown::Size { today } = unknown { today } else { 0 };
    let at = |size: u64| match unknown {
        Unknown::Copies => Change { copies: size.try_into().unwrap_or(u32::MAX), ..start.change },
        Unknown::Size { today } => Change {
            growth: (size != today).then(|| Growth::Times(factor(size, today, workload))),
            ..start.change
        },
    };
    let (mut replays, mut tried) = (1, Vec::new());
    let mut play = |size, extras| {
        let scenario = Scenario::new(workload, at(size)).ok()?;
        replays += 1;
        player.play(&scenario, extras).ok()
    };
    // A job that never starts misses the target, unless no size would let it start.
    let mut unstartable = baseline.refused.len();
    if unstartable > 0 && most > first {
        let ample = play(first.max(1).saturating_mul(AMPLE).min(most), Extras::default());
        unstartable = ample.map_or(unstartable, |run| unstartable.min(run.refused.len()));
    }
    let could_start = baseline.waits.jobs + (baseline.refused.len() - unstartable) as u64;
    let slack = Some(target.slack(could_start, unstartable as u64));
    let is_met = |run: &Run| {
        let has_all = run.refused.len() == unstartable;
        (has_all || run.meets_target)
            && target.is_met_by(&Waits::from(&run.waits))
            && run.waits.jobs >= baseline.waits.jobs.max(1)
            && run.refused.len() <= baseline.refused.len()
            && run.cancelled <= baseline.cancelled
            && run.refused_reservations <= baseline.refused_reservations
    };
    // The best so far is `None` while it is the baseline.
    let (mut best, mut is_found) = (None::<Run>, false);
    search::smallest(first, most, |size| {
        let mut run = None;
        if at(size) != baseline.change || baseline.refused.len() > unstartable {
            let stops_early = is_found && !player.question.is_drawn;
            let extras = Extras { slack, stops_early, ..Extras::default() };
            let Some(finished) = play(size, extras) else { return Outcome::Missed };
            run = Some(finished);
        }
        let (latest, before) =
            (run.as_ref().unwrap_or(baseline), best.as_ref().unwrap_or(baseline));
        let across = if workload.is_pooled() { latest.cpus } else { latest.nodes as f64 };
        tried.push((across, target.of(&Waits::from(&latest.waits))));
        // Jobs that a new limit refuses are refused at any size.
        let is_limited = start.change.settings.is_some()
            && latest.refused.len() > baseline.refused.len()
            && latest.refused.len() == before.refused.len();
        let is_stuck =
            is_limited || (latest.refused.len() <= unstartable && is_hopeless(latest, before));
        let outcome = match is_met(latest) {
            true => Outcome::Met,
            false if size > first && is_stuck => Outcome::Hopeless,
            false => Outcome::Missed,
        };
        if outcome == Outcome::Met || !is_found {
            (best, is_found) = (run, outcome == Outcome::Met);
        }
        outcome
    });
    let (run, adds_nodes) =
        (best.unwrap_or_else(|| baseline.clone()), matches!(unknown, Unknown::Copies));
    let is_held_up = run.causes.ranked().first().is_some_and(|own| own.0 == Cause::Hold);
    let obstacle = || {
        if is_useless {
            "no job can use the added nodes".to_owned()
        } else if is_held_up {
            let share = 100.0 * run.causes.share(Cause::Hold);
            format!(
                "{share:.0}% of the waiting is inferred holds, which more nodes might or might not shorten; {}",
                what_to_export(workload)
            )
        } else {
            obstacle(&run, baseline, unstartable, adds_nodes)
        }
    };
    let sizing = Sizing {
        met: is_found,
        scale_nodes: (is_found && !adds_nodes).then_some(run.scale_nodes),
        copies: (is_found && adds_nodes).then_some(run.change.copies),
        replays,
        obstacle: (!is_found).then(obstacle),
        is_held_up: !is_found && is_held_up,
        tried,
        ..Sizing::default()
    };
    (run, sizing)
}

/// The shortest decimal that builds the same machine as `size / today`, so that `--scale-nodes` can be given just that.
fn factor(size: u64, today: u64, workload: &Workload) -> Ratio {
    let (size, today) = (u128::from(size), u128::from(today));
    // A generated cluster rounds up. Others round to the nearest, and do so for each kind of node.
    let scaled = |unit: u128| {
        if workload.is_generated() { size * unit / today } else { (size * unit).div_ceil(today) }
    };
    let weight = if workload.is_generated() || workload.is_pooled() { 4 } else { 4 * today };
    let mut units = (2..19).map(|places| 10_u128.pow(places));
    let unit = units
        .find(|&unit| (scaled(unit) * today).abs_diff(size * unit) * weight < unit)
        .unwrap_or(today);
    let [numerator, denominator] =
        [scaled(unit), unit].map(|number| number.try_into().unwrap_or(u64::MAX));
    Ratio::new(numerator, denominator).unwrap_or(Ratio::ONE)
}

/// Whether nobody waits for room, and more nodes have not helped or cannot.
fn is_hopeless(run: &Run, smaller: &Run) -> bool {
    let is_all =
        |test: fn(Cause) -> bool| run.causes.ranked().iter().all(|&(cause, ..)| test(cause));
    is_all(|cause| matches!(cause, Cause::Limit | Cause::Licence | Cause::Hold))
        || run.causes.share(Cause::Hold) > MOSTLY
        || (is_all(|cause| !matches!(cause, Cause::Short(_) | Cause::Fragmentation))
            && run.waits.total_wait_s >= smaller.waits.total_wait_s)
}

fn obstacle(run: &Run, baseline: &Run, unstartable: usize, adds_nodes: bool) -> String {
    if run.waits.jobs < baseline.waits.jobs.max(1) || run.refused.len() > unstartable {
        return format!("{} can never start", text::counted(run.refused.len(), "job"));
    }
    if run.cancelled > baseline.cancelled {
        return format!("preemption cancels {}", text::counted(run.cancelled, "job"));
    }
    let Some(&(cause, name, share)) = run.causes.ranked().first() else {
        return "a reservation is refused".to_owned();
    };
    let remark = match cause {
        Cause::Short(_) | Cause::Fragmentation if adds_nodes => {
            " on nodes other than the added ones"
        }
        Cause::Limit | Cause::Licence | Cause::Restart => ", which more nodes do not change",
        Cause::Turn if run.opportunistic_waits.max_s >= run.waits.max_wait_s => {
            ", or to distributed allocators"
        }
        _ => "",
    };
    format!("{:.0}% of the waiting is due to {name}{remark}", 100.0 * share)
}
