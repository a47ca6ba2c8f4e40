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

/// Returns the run at the size that was found, or else at the largest that was tried. `baseline` tells which jobs must
/// still be played: a machine does not meet the target by skipping those that it cannot hold.
pub(super) fn size(
    workload: &Workload<'_>,
    player: Player<'_>,
    target: Target,
    change: Change,
    baseline: &Run,
) -> Run {
    let (first, most) = range(workload, baseline);
    let at = |size: u64| match first {
        0 => Change { copies: size.try_into().unwrap_or(u32::MAX), ..change },
        _ => {
            Change { growth: (size != first).then(|| Growth::Times(factor(size, first))), ..change }
        }
    };
    let is_met = |run: &Run| {
        target.of(run) <= target.most().as_secs_f64()
            && run.waits.jobs >= baseline.waits.jobs.max(1)
            && run.refused <= baseline.refused
            && run.refused_reservations <= baseline.refused_reservations
    };
    // The best so far is `None` while it is the baseline.
    let (mut best, mut has_met, mut replays) = (None::<Run>, false, 1);
    let found = search::smallest(first, most, |size| {
        let mut run = None;
        if at(size) != baseline.change {
            let Ok(scenario) = Scenario::new(workload, at(size)) else { return Verdict::Missed };
            replays += 1;
            let Ok(finished) =
                player.play(&scenario, has_met.then(|| target.slack(baseline)), None)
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
        if verdict == Verdict::Met || !has_met {
            (best, has_met) = (run, verdict == Verdict::Met);
        }
        verdict
    });
    let mut run = best.unwrap_or_else(|| baseline.clone());
    run.sizing = Some(Sizing {
        target: target.to_string(),
        met: found.is_some(),
        scale_nodes: found.filter(|_| first > 0).map(|_| run.scale_nodes),
        copies: found.filter(|_| first == 0).map(|_| run.change.copies),
        replays,
        obstacle: found.is_none().then(|| obstacle(&run, baseline, first == 0)),
    });
    run
}

/// The size of today's machine, and the largest. Copies of added nodes count from zero, and a pool goes by its CPUs.
fn range(workload: &Workload<'_>, baseline: &Run) -> (u64, u64) {
    let (nodes, most) = (baseline.nodes as u64, u64::from(Machine::MAX_NODES));
    match &workload.added {
        Some((added, _)) => (0, most.saturating_sub(nodes) / added.nodes().len() as u64),
        None if workload.is_pooled() => ((baseline.capacity.cpu() / 1000).clamp(1, most), u64::MAX),
        None => (nodes, most),
    }
}

/// The shortest decimal by which `first` becomes `size`, so that `--scale-nodes` can be given just that.
fn factor(size: u64, first: u64) -> Ratio {
    let mut units = (2..).map(|places| 10_u64.pow(places));
    let unit = units.find(|unit| size * unit % first * 4 < *unit).unwrap_or(1);
    Ratio::new(size * unit / first, unit).unwrap_or(Ratio::ONE)
}

/// Whether nobody waits for room, and more nodes have not helped or cannot.
fn is_hopeless(run: &Run, smaller: &Run) -> bool {
    let is_all =
        |test: fn(Cause) -> bool| run.causes.ranked().iter().all(|&(cause, ..)| test(cause));
    run.refused == 0
        && (is_all(|cause| cause == Cause::Limit)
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
        Cause::Limit | Cause::Reservation | Cause::Restart => ", which more nodes do not change",
        _ => "",
    };
    format!("{:.0}% of the waiting is due to {name}{remark}", 100.0 * share)
}
