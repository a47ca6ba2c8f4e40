//! What fits when, by looking at every tick of every node and card.

use std::ops::Range;

use crate::world::{PERIOD, Run, Task, World};

pub(crate) const TICKS: usize = 2000;

/// Memory, CPUs, and the slots of each of four cards.
type Use = [u64; 6];

/// The runs and bookings of some jobs, each until its limit.
#[derive(Clone)]
pub(crate) struct Model<'a> {
    world: &'a World,
    held: Vec<(Task, Run)>,
}

impl<'a> Model<'a> {
    pub(crate) fn new(world: &'a World) -> Self {
        Self { world, held: Vec::new() }
    }

    pub(crate) fn add(&mut self, id: usize, run: &Run) {
        self.held.push((self.world.tasks[id], run.clone()));
    }

    pub(crate) fn earliest(&self, task: &Task, from: usize) -> Option<usize> {
        let last =
            self.held.iter().map(|(task, run)| run.start + task.limit).fold(from, usize::max);
        (from..last + 2 * PERIOD).find(|&start| self.fits(task, start))
    }

    pub(crate) fn fits(&self, task: &Task, start: usize) -> bool {
        let containers = (0..self.world.hosts.len()).map(|node| self.containers(task, node, start));
        containers.sum::<u64>() >= task.gang.into() && self.pool_admits(task, start)
    }

    /// Whether the job has room on just the sites of `run`.
    pub(crate) fn fits_at(&self, id: usize, run: &Run) -> bool {
        let (task, mut with) = (&self.world.tasks[id], self.clone());
        with.add(id, run);
        let has_room = |node: usize| {
            let (host, used) =
                (self.world.hosts[node], with.peak(node, run.start..run.start + task.limit));
            self.may_use(task, node, run.start)
                && used[0] <= host.memory
                && used[1] <= host.cpus
                && used[2..].iter().all(|&slots| slots <= 1000)
        };
        run.sites.len() == task.gang as usize
            && run.sites.iter().all(|site| has_room(site.node().index()))
            && self.pool_admits(task, run.start)
    }

    /// Whether some node could hold a container of each.
    pub(crate) fn share_a_node(&self, one: &Task, other: &Task) -> bool {
        (0..self.world.hosts.len())
            .any(|node| self.could_use(one, node) && self.could_use(other, node))
    }

    fn could_use(&self, task: &Task, node: usize) -> bool {
        let (host, pin) = (
            &self.world.hosts[node],
            task.reservation.and_then(|index| self.world.reservations[index].node),
        );
        task.allows(host)
            && pin.is_none_or(|pin| pin == node)
            && task.memory <= host.memory
            && task.cpus <= host.cpus
            && task.cards <= host.cards
    }

    fn may_use(&self, task: &Task, node: usize, start: usize) -> bool {
        let pins = (0..self.world.reservations.len())
            .filter(|&index| self.world.reservations[index].node == Some(node));
        let is_shut_out = |index| {
            (start..start + task.limit)
                .any(|tick| self.is_open(index, tick) && !self.covers(index, task, start, tick))
        };
        self.could_use(task, node) && !pins.into_iter().any(is_shut_out)
    }

    fn containers(&self, task: &Task, node: usize, start: usize) -> u64 {
        if !self.may_use(task, node, start) {
            return 0;
        }
        let (host, used) = (self.world.hosts[node], self.peak(node, start..start + task.limit));
        let shares = used[2..2 + host.cards]
            .iter()
            .filter_map(|used| (1000 - used).checked_div(task.slots.into()));
        let counts = [
            (host.memory - used[0]).checked_div(task.memory),
            (host.cpus - used[1]).checked_div(task.cpus),
            shares.sum::<u64>().checked_div(task.cards as u64),
            task.is_apart.then_some(1),
        ];
        counts.into_iter().flatten().min().unwrap()
    }

    fn peak(&self, node: usize, ticks: Range<usize>) -> Use {
        let mut used = vec![Use::default(); ticks.len()];
        for (task, run) in &self.held {
            for site in run.sites.iter().filter(|site| site.node().index() == node) {
                for tick in run.start.max(ticks.start)..(run.start + task.limit).min(ticks.end) {
                    let used = &mut used[tick - ticks.start];
                    used[0] += task.memory;
                    used[1] += task.cpus;
                    for &card in site.devices() {
                        used[2 + usize::from(card)] += u64::from(task.slots);
                    }
                }
            }
        }
        std::array::from_fn(|column| used.iter().map(|used| used[column]).max().unwrap())
    }

    fn is_open(&self, index: usize, tick: usize) -> bool {
        let reserved = &self.world.reservations[index];
        reserved.first.contains(&if reserved.is_daily { tick % PERIOD } else { tick })
    }

    /// A job draws on its reservation until the occurrence in which it started ends.
    fn covers(&self, index: usize, task: &Task, start: usize, tick: usize) -> bool {
        task.reservation == Some(index) && (start..=tick).all(|tick| self.is_open(index, tick))
    }

    /// Only CPUs are judged, since a pin takes the other amounts with its node.
    fn pool_admits(&self, task: &Task, start: usize) -> bool {
        let World { hosts, reservations, .. } = self.world;
        let size = |index: usize| {
            reservations[index].node.map_or(reservations[index].cpus, |node| hosts[node].cpus)
        };
        let is_within = |tick: usize| {
            let held = self.held.iter().map(|(task, run)| (task, run.start)).chain([(task, start)]);
            let held = held.filter(|&(task, start)| (start..start + task.limit).contains(&tick));
            let source = |task: &Task, start| {
                task.reservation.filter(|&index| self.covers(index, task, start, tick))
            };
            let own = source(task, start);
            let used: u64 = held
                .filter(|&(task, start)| source(task, start) == own)
                .map(|(task, _)| task.cpus * u64::from(task.gang))
                .sum();
            let reserved: u64 =
                (0..reservations.len()).filter(|&index| self.is_open(index, tick)).map(size).sum();
            used <= own.map_or(hosts.iter().map(|host| host.cpus).sum::<u64>() - reserved, size)
        };
        task.reservation.is_none_or(|index| self.is_open(index, start))
            && (reservations.is_empty() || (start..start + task.limit).all(is_within))
    }
}
