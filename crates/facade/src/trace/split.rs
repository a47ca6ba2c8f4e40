//! Dividing a job's totals among its nodes, exactly and as evenly as the machine allows.

use std::cmp::Reverse;

/// Memory, CPU and cards, each in a unit that cannot be divided.
pub(super) type Amounts = [u64; 3];

/// A size, and how many nodes or containers have it.
pub(super) type Alike = (Amounts, u32);

/// The search for nodes that are large enough together gives up after so many.
const MOST_STEPS: usize = 10_000;

/// The containers, largest first, of a job that has `total` on so many `nodes` of one of the `machines`. `None` if no
/// nodes hold it. As in Slurm, each has a card if there are enough.
pub(super) fn split(total: Amounts, nodes: u32, machines: &[Vec<Alike>]) -> Option<Vec<Alike>> {
    let even = split_evenly(total, nodes);
    let holds_even = |machine: &Vec<Alike>| {
        // Each size fits wherever the one before it does.
        let mut needed = 0;
        even.iter().all(|&(size, count)| {
            let fitting = machine.iter().filter(|(capacity, _)| fits(size, *capacity));
            needed += u64::from(count);
            fitting.map(|&(_, count)| u64::from(count)).sum::<u64>() >= needed
        })
    };
    if machines.iter().any(holds_even) {
        return Some(even);
    }
    machines
        .iter()
        .find_map(|machine| choose(total, nodes, machine))
        .map(|nodes| fill(total, &nodes))
}

/// A number of nodes below which none of the `machines` has `total`. `None` if all the nodes of each have less.
pub(super) fn least_nodes(total: Amounts, machines: &[Vec<Alike>]) -> Option<u32> {
    let for_kind = |machine: &Vec<Alike>, kind: usize| {
        let mut largest_first = machine.clone();
        largest_first.retain(|(capacity, _)| capacity[kind] > 0);
        largest_first.sort_unstable_by_key(|(capacity, _)| Reverse(capacity[kind]));
        let (mut missing, mut nodes) = (total[kind], 0);
        for (capacity, count) in largest_first {
            let taken = missing.div_ceil(capacity[kind]).min(count.into());
            missing = missing.saturating_sub(capacity[kind].saturating_mul(taken));
            nodes += taken;
        }
        u32::try_from(nodes).ok().filter(|_| missing == 0)
    };
    let for_machine =
        |machine| (0..3).try_fold(1, |most, kind| Some(for_kind(machine, kind)?.max(most)));
    machines.iter().filter_map(for_machine).min()
}

pub(super) fn split_evenly(total: Amounts, nodes: u32) -> Vec<Alike> {
    fill(total, &[([u64::MAX; 3], nodes)])
}

/// What is left of `machine` once each of the `containers` has the smallest node that holds it.
pub(super) fn without(machine: &[Alike], containers: &[Alike]) -> Vec<Alike> {
    let mut left = machine.to_vec();
    left.sort_unstable_by_key(|&([memory, cpu, cards], _)| (cards, cpu, memory));
    for &(size, mut count) in containers {
        for (_, nodes) in left.iter_mut().filter(|(capacity, _)| fits(size, *capacity)) {
            let taken = count.min(*nodes);
            (count, *nodes) = (count - taken, *nodes - taken);
        }
    }
    left
}

fn fits(size: Amounts, capacity: Amounts) -> bool {
    size.iter().zip(capacity).all(|(&amount, capacity)| amount <= capacity)
}

/// Raises one level on all the `nodes` that have room, until they have `total`, which they must hold.
fn fill(total: Amounts, nodes: &[Alike]) -> Vec<Alike> {
    let mut containers: Vec<_> = nodes.to_vec();
    for (kind, total) in total.into_iter().enumerate() {
        let mut by_capacity = containers.clone();
        by_capacity.sort_unstable_by_key(|(capacity, _)| capacity[kind]);
        let (mut left, mut open) =
            (total, nodes.iter().map(|&(_, count)| u64::from(count)).sum::<u64>());
        for (capacity, count) in by_capacity {
            if open > count.into() && capacity[kind] <= left / open {
                (left, open) = (left - capacity[kind] * u64::from(count), open - u64::from(count));
            }
        }
        let (level, mut extra) = (left / open, u32::try_from(left % open).unwrap_or(u32::MAX));
        let divide = |(size, count): Alike| {
            let raised = if size[kind] > level { count.min(extra) } else { 0 };
            extra -= raised;
            [(level.saturating_add(1), raised), (level.min(size[kind]), count - raised)].map(
                |(amount, count)| {
                    let mut size = size;
                    size[kind] = amount;
                    (size, count)
                },
            )
        };
        containers =
            containers.into_iter().flat_map(divide).filter(|&(_, count)| count > 0).collect();
    }
    containers.sort_unstable_by_key(|&(size, _)| Reverse(size));
    let alike = containers.chunk_by(|one, next| one.0 == next.0);
    alike.map(|alike| (alike[0].0, alike.iter().map(|&(_, count)| count).sum())).collect()
}

/// So many `nodes` that have `total` between them, by a depth-first search that takes the most useful first.
fn choose(total: Amounts, nodes: u32, machine: &[Alike]) -> Option<Vec<Alike>> {
    let mut machine = machine.to_vec();
    machine.retain(|(capacity, _)| capacity[2] > 0 || total[2] < nodes.into());
    machine.sort_by_cached_key(|&(capacity, _)| {
        let share = |kind: usize| {
            (u128::from(capacity[kind].min(total[kind])) << 32).checked_div(total[kind].into())
        };
        Reverse((0..3).filter_map(share).sum::<u128>())
    });
    // For each position, the largest capacities from there on.
    let mut largest = vec![[0; 3]; machine.len() + 1];
    for (position, (capacity, _)) in machine.iter().enumerate().rev() {
        largest[position] = [0, 1, 2].map(|kind| largest[position + 1][kind].max(capacity[kind]));
    }
    let times = |size: Amounts, count: u32| size.map(|amount| amount.saturating_mul(count.into()));
    // For each kind of node so far: how many are taken, and what was missing before.
    let (mut taken, mut missing) = (Vec::<(u32, Alike)>::new(), (total, nodes));
    for _ in 0..MOST_STEPS + machine.len() {
        let is_hopeful = fits(missing.0, times(largest[taken.len()], missing.1));
        let count = match machine.get(taken.len()) {
            _ if is_hopeful && missing.1 == 0 => {
                let chosen =
                    machine.iter().zip(taken).map(|(&(capacity, _), (count, _))| (capacity, count));
                return Some(chosen.filter(|&(_, count)| count > 0).collect());
            }
            Some(&(_, count)) if is_hopeful => count.min(missing.1),
            _ => {
                let (count, before) =
                    std::iter::from_fn(|| taken.pop()).find(|&(count, _)| count > 0)?;
                missing = before;
                count - 1
            }
        };
        let given = times(machine[taken.len()].0, count);
        taken.push((count, missing));
        missing =
            ([0, 1, 2].map(|kind| missing.0[kind].saturating_sub(given[kind])), missing.1 - count);
    }
    None
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: proptest::test_runner::RngSeed::Fixed(1), failure_persistence: None, ..ProptestConfig::with_cases(1000) })]

        #[test]
        fn totals_are_kept_and_fit_whenever_some_nodes_hold_them(
            machine in prop::collection::vec(([0..9_u64, 1..9_u64, 0..3_u64], 1..3_u32), 1..4),
            total in [0..20_u64, 0..20_u64, 0..5_u64],
            nodes in 1..5_u32,
        ) {
            let each = |list: &[Alike]| -> Vec<Amounts> {
                list.iter().flat_map(|&(size, count)| std::iter::repeat_n(size, count as usize)).collect()
            };
            let sum = |sizes: &[Amounts]| [0, 1, 2].map(|kind| sizes.iter().map(|size| size[kind]).sum::<u64>());
            let (hosts, containers) = (each(&machine), each(&split(total, nodes, std::slice::from_ref(&machine)).unwrap_or_else(|| split_evenly(total, nodes))));
            prop_assert_eq!((sum(&containers), containers.len()), (total, nodes as usize));

            let could_hold = (0..1_u32 << hosts.len()).filter(|set| set.count_ones() == nodes).any(|set| {
                let chosen = hosts.iter().enumerate().filter(|(host, _)| set >> host & 1 == 1);
                let chosen: Vec<_> = chosen.map(|(_, &size)| size).collect();
                fits(total, sum(&chosen)) && (total[2] < nodes.into() || chosen.iter().all(|size| size[2] > 0))
            });
            prop_assert_eq!(is_matched(&containers, &hosts), could_hold);
        }
    }

    fn is_matched(containers: &[Amounts], hosts: &[Amounts]) -> bool {
        let Some((&first, rest)) = containers.split_first() else { return true };
        (0..hosts.len()).any(|host| {
            fits(first, hosts[host])
                && is_matched(rest, &[&hosts[..host], &hosts[host + 1..]].concat())
        })
    }
}
