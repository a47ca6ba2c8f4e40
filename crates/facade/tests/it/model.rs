//! What fits when, by looking at every tick of every node and card.

use std::collections::BTreeSet;
use std::rc::Rc;

use allotter::placement::Site;
use allotter::{Cluster, NodeId};

use crate::world::{Host, PERIOD, Piece, Run, Task, World, time};

pub(crate) const TICKS: usize = 2000;

/// Memory, CPUs, and the slots of each of four cards.
type Use = [u64; 6];

/// The runs and bookings of some jobs, each until its limit.
#[derive(Clone)]
pub(crate) struct Model<'a> {
    world: &'a World,
    held: Vec<(Task, Run)>,
    /// It says only on which nodes the pooled reservations are kept, which is its choice.
    cluster: Option<Rc<Cluster>>,
}

impl<'a> Model<'a> {
    pub(crate) fn new(world: &'a World) -> Self {
        Self { world, held: Vec::new(), cluster: None }
    }

    /// Has the pooled reservations keep the CPUs of each node that they do on `cluster`. Otherwise they are only amounts.
    pub(crate) fn keeping(self, cluster: &Cluster) -> Self {
        let has_pooled = self.world.reservations.iter().any(|reserved| reserved.node.is_none());
        Self { cluster: has_pooled.then(|| Rc::new(cluster.clone())), ..self }
    }

    pub(crate) fn world(&self) -> &World {
        self.world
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
        self.fits_within(task, start, |_| true)
    }

    /// Whether it fits on the hosts that count.
    pub(crate) fn fits_within(
        &self,
        task: &Task,
        start: usize,
        counts: impl Fn(&Host) -> bool,
    ) -> bool {
        match task.within {
            Some(level) => (0..4).any(|name| {
                self.fits_on(task, start, |host| counts(host) && host.domain(level) == Some(name))
            }),
            None => self.fits_on(task, start, counts),
        }
    }

    /// Adds up, node by node, every number of containers of each piece that fit there together.
    fn fits_on(&self, task: &Task, start: usize, counts: impl Fn(&Host) -> bool) -> bool {
        let wanted = [task.first.gang, task.second.map_or(0, |second| second.gang)];
        let mut sums = BTreeSet::from([[0, 0]]);
        for (node, host) in self.world.hosts.iter().enumerate() {
            if counts(host) && !sums.contains(&wanted) && self.may_use(task, node, start) {
                let used = self.peak(node, task, start);
                let here = (0..=wanted[0])
                    .flat_map(|first| (0..=wanted[1]).map(move |second| [first, second]));
                let here: Vec<_> =
                    here.filter(|counts| holds(host, used, &containers(task, *counts))).collect();
                let add = |sum: [u32; 2]| {
                    here.iter().map(move |more| [0, 1].map(|at| wanted[at].min(sum[at] + more[at])))
                };
                sums = sums.into_iter().flat_map(add).collect();
            }
        }
        sums.contains(&wanted) && self.pool_admits(task, start)
    }

    /// Whether the job has room on just the sites of `run`, and they are all that it requires.
    pub(crate) fn fits_at(&self, id: usize, run: &Run) -> bool {
        let (task, mut with) = (&self.world.tasks[id], self.clone());
        with.add(id, run);
        let has_room = |node: usize| {
            let (host, used) = (self.world.hosts[node], with.peak(node, task, run.start));
            self.may_use(task, node, run.start)
                && used[0] <= host.memory
                && used[1] <= host.cpus
                && used[2..].iter().all(|&slots| slots <= 1000)
        };
        meets_requirements(task, &run.sites, &self.world.hosts)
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
        task.partition.is_none_or(|partition| partition == host.partition)
            && task.within.is_none_or(|level| host.domain(level).is_some())
            && pin.is_none_or(|pin| pin == node)
            && task.pieces().any(|piece| holds(host, Use::default(), &[piece]))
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

    /// The CPUs of `node` that pooled reservations keep at `tick` from a task that starts at `start`, beyond what their jobs use there.
    fn kept(&self, node: usize, task: &Task, start: usize, tick: usize) -> u64 {
        let Some(cluster) = &self.cluster else { return 0 };
        let pooled =
            cluster.plan().iter().map(|(id, _)| (id, usize::try_from(id.number()).unwrap() - 1));
        let pooled = pooled.filter(|&(_, index)| {
            self.world.reservations[index].node.is_none() && !self.covers(index, task, start, tick)
        });
        let kept = |(id, index): (_, usize)| {
            let running = self.held.iter().filter(|(task, run)| {
                (run.start..run.start + task.limit).contains(&tick)
                    && self.covers(index, task, run.start, tick)
            });
            let here = running.flat_map(|(task, run)| {
                run.sites
                    .iter()
                    .filter(|site| site.node().index() == node)
                    .map(|site| piece_of(task, site).cpus)
            });
            let share = cluster.reserved_on(id, NodeId::new(node.try_into().unwrap()), time(tick));
            (share.cpu() / 1000).saturating_sub(here.sum())
        };
        pooled.map(kept).sum()
    }

    /// The most that is used, or kept from it, while a task runs from `start`.
    fn peak(&self, node: usize, task: &Task, start: usize) -> Use {
        let ticks = start..start + task.limit;
        let mut used: Vec<Use> =
            ticks.clone().map(|tick| [0, self.kept(node, task, start, tick), 0, 0, 0, 0]).collect();
        for (task, run) in &self.held {
            for site in run.sites.iter().filter(|site| site.node().index() == node) {
                for tick in run.start.max(ticks.start)..(run.start + task.limit).min(ticks.end) {
                    let used = &mut used[tick - ticks.start];
                    *used = with(*used, piece_of(task, site), cards_of(site));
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
                .map(|(task, _)| task.cpus())
                .sum();
            let reserved: u64 =
                (0..reservations.len()).filter(|&index| self.is_open(index, tick)).map(size).sum();
            used <= own.map_or(hosts.iter().map(|host| host.cpus).sum::<u64>() - reserved, size)
        };
        task.reservation.is_none_or(|index| self.is_open(index, start))
            && (reservations.is_empty() || (start..start + task.limit).all(is_within))
    }
}

/// Whether `sites` are those of all the task's containers, on nodes and cards that it accepts.
pub(crate) fn meets_requirements(task: &Task, sites: &[Site], hosts: &[Host]) -> bool {
    let host = |site: &Site| &hosts[site.node().index()];
    let is_right = |site: &Site| {
        let (piece, host) = (piece_of(task, site), host(site));
        let beside = sites
            .iter()
            .filter(|other| other.node() == site.node() && piece_of(task, other).is_apart);
        [task.partition, piece.partition]
            .into_iter()
            .flatten()
            .all(|partition| partition == host.partition)
            && accepts(piece, host, cards_of(site))
            && beside.count() <= 1
    };
    let count = |part| sites.iter().filter(|site| site.part() == part).count();
    let domains =
        |level| sites.iter().map(|site| host(site).domain(level)).collect::<BTreeSet<_>>();
    task.pieces().enumerate().all(|(part, piece)| count(part) == piece.gang as usize)
        && sites.iter().all(is_right)
        && task
            .within
            .map(domains)
            .is_none_or(|domains| domains.len() == 1 && !domains.contains(&None))
}

fn piece_of<'a>(task: &'a Task, site: &Site) -> &'a Piece {
    task.pieces().nth(site.part()).unwrap()
}

/// A bit for each card.
fn cards_of(site: &Site) -> u8 {
    site.devices().iter().map(|card| 1 << card).sum()
}

fn containers(task: &Task, counts: [u32; 2]) -> Vec<&Piece> {
    task.pieces()
        .zip(counts)
        .flat_map(|(piece, count)| std::iter::repeat_n(piece, count as usize))
        .collect()
}

fn with(mut used: Use, piece: &Piece, cards: u8) -> Use {
    used[0] += piece.memory;
    used[1] += piece.cpus;
    for card in (0..4).filter(|card| cards >> card & 1 == 1) {
        used[2 + card] += u64::from(piece.slots);
    }
    used
}

fn accepts(piece: &Piece, host: &Host, cards: u8) -> bool {
    let mut taken = (0..4).filter(|card| cards >> card & 1 == 1);
    let group = cards.trailing_zeros() as usize / host.group;
    cards.count_ones() as usize == piece.cards
        && taken.all(|card| {
            card < host.cards
                && piece.model.is_none_or(|model| model == host.model_of(card))
                && (!piece.in_one_group || card / host.group == group)
        })
}

/// Tries every set of cards for each container.
fn holds(host: &Host, used: Use, containers: &[&Piece]) -> bool {
    let (memory, cpus) = containers
        .iter()
        .fold((used[0], used[1]), |sum, piece| (sum.0 + piece.memory, sum.1 + piece.cpus));
    let is_within =
        memory <= host.memory && cpus <= host.cpus && used[2..].iter().all(|&slots| slots <= 1000);
    let [piece, rest @ ..] = containers else { return is_within };
    is_within
        && containers.iter().filter(|piece| piece.is_apart).count() <= 1
        && piece.partition.is_none_or(|partition| partition == host.partition)
        && (0..1 << host.cards)
            .any(|cards| accepts(piece, host, cards) && holds(host, with(used, piece, cards), rest))
}
