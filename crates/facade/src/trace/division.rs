//! The ways in which Slurm may lay a job on its nodes, other than evenly.

use resource_types::Resource;

use super::machine::MILLICORES;
use crate::request::{JobId, NodeSet, Part, Request};

/// So many uneven divisions of one job are tried beside the even one.
const MOST_DIVISIONS: u64 = 3;

/// A job of `total` as tasks of so many `cpus` each, on any number of nodes.
pub(super) fn tasks(id: JobId, total: &Resource, cpus: u32) -> Request {
    let count = (total.cpu() / MILLICORES / u64::from(cpus)).clamp(1, Request::MAX_GANG.into());
    let task = Resource::new(total.memory() / count, total.cpu() / count);
    Request::new(id, task).with_tasks(count.try_into().unwrap_or(Request::MAX_GANG))
}

/// Ways to have the tasks of a job, each of so many `cpus`, on exactly so many `nodes` of which the `largest` has so many CPUs. As in Slurm,
/// the first way fills some nodes and leaves the others one task or more.
pub(super) fn uneven(
    total: &Resource,
    nodes: u32,
    cpus: u32,
    largest: u64,
) -> impl DoubleEndedIterator<Item = Vec<Part>> {
    let (nodes, cpus) = (u64::from(nodes), u64::from(cpus));
    let tasks = (total.cpu() / MILLICORES / cpus).max(1);
    let (even, most) =
        (tasks.div_ceil(nodes), (largest / cpus).min((tasks + 1).saturating_sub(nodes)));
    let spare = most.saturating_sub(even);
    let ways = spare.min(MOST_DIVISIONS);
    let task = Resource::new(total.memory() / tasks, cpus * MILLICORES);
    (0..ways).map(move |way| {
        let full = most - spare * way / ways;
        let (filled, rest) = ((tasks - nodes) / (full - 1), (tasks - nodes) % (full - 1));
        let partly = u64::from(rest > 0);
        let sizes = [(full, filled), (1 + rest, partly), (1, nodes - filled - partly)];
        let part = |(tasks, count): (u64, u64)| {
            Part::new(task.saturating_mul(tasks))
                .with_gang_apart(count.try_into().unwrap_or(u32::MAX))
        };
        sizes.into_iter().filter(|&(_, count)| count > 0).map(part).collect()
    })
}

/// `parts`, with a container on each of the `required` nodes.
pub(super) fn on_required(parts: &[Part], required: &NodeSet) -> Vec<Part> {
    let (mut left, mut all) = (u32::try_from(required.len()).unwrap_or(u32::MAX), Vec::new());
    for part in parts {
        let bound = part.gang().min(left);
        left -= bound;
        all.extend(
            (bound > 0)
                .then(|| part.clone().with_gang_apart(bound).with_eligible(required.clone())),
        );
        all.extend(
            (bound < part.gang()).then(|| part.clone().with_gang_apart(part.gang() - bound)),
        );
    }
    all
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_uneven_division_has_all_the_tasks_on_just_so_many_nodes() {
        for (tasks, nodes) in (1..40).flat_map(|tasks| (2..6).map(move |nodes| (tasks, nodes))) {
            for parts in uneven(&Resource::new(0, tasks * 2000), nodes, 2, 16) {
                let total: Resource = parts.iter().map(Part::total).sum();
                assert_eq!(
                    (total.cpu(), parts.iter().map(Part::gang).sum()),
                    (tasks * 2000, nodes)
                );
                assert!(parts.iter().all(|part| part.size().cpu() <= 16_000));
            }
        }
        let cpus = |parts: Vec<Part>| {
            parts.iter().map(|part| part.size().cpu() / 1000).collect::<Vec<_>>()
        };
        assert!(uneven(&Resource::new(0, 10_000), 2, 1, 8).map(cpus).eq([[8, 2], [7, 3], [6, 4]]));
    }
}
