//! `--size-for`: the smallest machine, or the fewest copies of the added nodes, that meets a target.

use allotter::Ratio;
use allotter::sim::Cause;
use allotter::trace::Machine;

use super::play::Player;
use super::run::{Run, Sizing};
use super::scenario::Scenario;
use super::search::{self, Verdict};
use super::target::Target;
use super::what_if::{Change, Growth};
use super::workload::Workload;
use crate::output::text;

/// What is searched for.
#[derive(Clone, Copy)]
enum Unknown {
    /// Of the added nodes.
    Copies,
    /// How many nodes, or CPUs of a pool, in place of today's.
    Size { today: u64 },
}

/// Returns the run at the size that was found, or else at the largest that was tried. `baseline` tells which jobs must
/// still be played: a machine does not meet the target by skipping those that it cannot hold.
pub(super) fn size(
    start: &Scenario<'_>,
    player: Player<'_>,
    target: Target,
    baseline: &Run,
) -> Run {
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
    let is_met = |run: &Run| {
        target.of(run) <= target.most().as_secs_f64()
            && run.waits.jobs >= baseline.waits.jobs.max(1)
            && run.refused <= baseline.refused
            && run.refused_reservations <= baseline.refused_reservations
    };
    // The best so far is `None` while it is the baseline.
    let (mut best, mut is_found, mut replays) = (None::<Run>, false, 1);
    search::smallest(first, most, |size| {
        let mut run = None;
        if at(size) != baseline.change {
            let Ok(scenario) = Scenario::new(workload, at(size)) else { return Verdict::Missed };
            replays += 1;
            let Ok(finished) =
                player.play(&scenario, is_found.then(|| target.slack(baseline)), None)
            else {
                return Verdict::Missed;
            };
            run = Some(finished);
        }
        let (latest, before) =
            (run.as_ref().unwrap_or(baseline), best.as_ref().unwrap_or(baseline));
        let verdict = match is_met(latest) {
            true => Verdict::Met,
            false if size > first && is_hopeless(latest, before) => Verdict::Hopeless,
            false => Verdict::Missed,
        };
        if verdict == Verdict::Met || !is_found {
            (best, is_found) = (run, verdict == Verdict::Met);
        }
        verdict
    });
    let (mut run, adds_nodes) =
        (best.unwrap_or_else(|| baseline.clone()), matches!(unknown, Unknown::Copies));
    let obstacle = || {
        if is_useless {
            "no job can use the added nodes".to_owned()
        } else {
            obstacle(&run, baseline, adds_nodes)
        }
    };
    run.sizing = Some(Sizing {
        target: target.to_string(),
        met: is_found,
        scale_nodes: (is_found && !adds_nodes).then_some(run.scale_nodes),
        copies: (is_found && adds_nodes).then_some(run.change.copies),
        replays,
        obstacle: (!is_found).then(obstacle),
    });
    run
}

/// The shortest decimal that builds the same machine as `size / today`, so that `--scale-nodes` can be given just that.
fn factor(size: u64, today: u64, workload: &Workload<'_>) -> Ratio {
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
    run.refused == 0
        && (is_all(|cause| matches!(cause, Cause::Limit | Cause::Licence))
            || (is_all(|cause| !matches!(cause, Cause::Short(_) | Cause::Fragmentation))
                && run.waits.total_wait_s >= smaller.waits.total_wait_s))
}

fn obstacle(run: &Run, baseline: &Run, adds_nodes: bool) -> String {
    if run.waits.jobs < baseline.waits.jobs.max(1) || run.refused > baseline.refused {
        return format!("{} can never start", text::counted(run.refused, "job"));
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
