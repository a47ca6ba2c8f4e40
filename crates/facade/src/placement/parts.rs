//! Fitting the unlike parts of one job onto nodes together.
//!
//! Containers that may share nodes are placed by a depth-first search. Those that are apart then each need one of the
//! nodes to itself, which is a bipartite matching.

use std::cmp::Reverse;

use addr_alloc::Strategy;
use hashbrown::HashMap;
use opportunistic::NodeId;
use resource_types::{Lexical, Resource};
use smallvec::SmallVec;

use super::site::{Site, Sites};
use crate::node::{DeviceList, Room};
use crate::request::{GPU, Part, Request};

/// The search gives up after so many dead ends.
const MOST_DEAD_ENDS: usize = 10_000;

/// So many sets of devices are tried for one container on one node.
const MOST_DEVICE_SETS: usize = 256;

/// What one node offers.
#[derive(Debug, Clone)]
pub(crate) struct Bin {
    pub(crate) room: Room,
    /// If work must end before all of `room` is free, what is free before. Devices are taken where least must end.
    pub(crate) before: Option<Room>,
}

impl From<Room> for Bin {
    fn from(room: Room) -> Self {
        Self { room, before: None }
    }
}

/// Why no sites were found. The variants are in order of how much hope they leave.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Misfit {
    /// There are none.
    NoRoom,
    /// The search gave up before it had tried everything.
    GaveUp,
}

/// Sites for all of `request`, in order of node. `nodes` lists the candidates for the part at an index, best first.
///
/// Of those it needs no more than the job has containers: one of them is then always free of the others.
pub(crate) fn fit_parts<N: IntoIterator<Item = NodeId>>(
    request: &Request,
    strategy: Strategy,
    mut nodes: impl FnMut(usize) -> N,
    mut bin: impl FnMut(NodeId) -> Option<Bin>,
) -> Result<Sites, Misfit> {
    let (parts, most) = (request.parts(), request.gang() as usize);
    let (mut positions, mut bins, mut lists) =
        (HashMap::new(), Vec::<Candidate>::new(), Vec::new());
    for (index, part) in parts.iter().enumerate() {
        let useful =
            nodes(index).into_iter().filter(|&node| part.allows(node)).filter_map(|node| {
                let position = (*positions.entry(node).or_insert_with(|| {
                    bins.push(Candidate { node, bin: bin(node)?, parts: SmallVec::new() });
                    Some(bins.len() - 1)
                }))?;
                let Candidate { bin, parts, .. } = &mut bins[position];
                let is_useful = parts.last() != Some(&index) && bin.room.holds(part);
                parts.extend(is_useful.then_some(index));
                is_useful.then_some(position)
            });
        lists.push(useful.take(most).collect());
    }
    let mut sites =
        Packer { parts, strategy, bins, lists, spare: Vec::new(), has_skipped_devices: false }
            .run(&request.total())?;
    sites.sort_by_key(|site| (site.node, site.part()));
    Ok(sites)
}

struct Candidate {
    node: NodeId,
    bin: Bin,
    /// The parts that list it.
    parts: SmallVec<[usize; 4]>,
}

struct Packer<'a> {
    parts: &'a [Part],
    strategy: Strategy,
    bins: Vec<Candidate>,
    /// For each part, positions in `bins`.
    lists: Vec<Vec<usize>>,
    /// For each part, how many more containers its bins hold than it has left to place.
    spare: Vec<i64>,
    /// Whether some node had more sets of devices for a container than were tried.
    has_skipped_devices: bool,
}

/// One container that may share a node, and how far the search for its place has got.
struct Step {
    part: usize,
    /// In the part's list.
    position: usize,
    /// While it is placed: its devices, and its bin as that was.
    taken: Option<(DeviceList, Bin)>,
    /// The sets of devices that are left to try in this bin, once the first has failed.
    others: Option<Vec<DeviceList>>,
    /// The bins in which it has failed. It would fail in any like them.
    failed: Vec<usize>,
}

impl Step {
    fn new(part: usize, position: usize) -> Self {
        Self { part, position, taken: None, others: None, failed: Vec::new() }
    }
}

impl Packer<'_> {
    fn run(mut self, total: &Resource) -> Result<Sites, Misfit> {
        let spare = |(part, list): (&Part, &Vec<usize>)| {
            let counts = list.iter().map(|&bin| i64::from(self.bins[bin].bin.room.count(part)));
            counts.sum::<i64>() - i64::from(part.gang())
        };
        self.spare = self.parts.iter().zip(&self.lists).map(spare).collect();
        let amounts: Resource = self.bins.iter().map(|one| one.bin.room.amounts()).sum();
        if !self.has_spare() || !total.fits_in(&amounts) {
            return Err(Misfit::NoRoom);
        }
        // Small containers fit around large ones more often than the reverse.
        let mut order: Vec<_> = (0..self.parts.len()).collect();
        order.sort_by_cached_key(|&part| {
            let size = self.parts[part].size();
            Reverse((size.get(GPU), size.cpu(), Lexical(size.clone())))
        });
        let (apart, sharing): (Vec<_>, Vec<_>) =
            order.into_iter().partition(|&part| self.parts[part].is_apart());
        let alone = self.match_apart(&apart).ok_or(Misfit::NoRoom)?;
        if sharing.is_empty() { Ok(alone) } else { self.search(&sharing, &apart) }
    }

    fn search(&mut self, sharing: &[usize], apart: &[usize]) -> Result<Sites, Misfit> {
        let containers =
            |&part: &usize| std::iter::repeat_n(part, self.parts[part].gang() as usize);
        let containers: Vec<_> = sharing.iter().flat_map(containers).collect();
        let (mut steps, mut dead_ends) = (vec![Step::new(containers[0], 0)], 0);
        while dead_ends < MOST_DEAD_ENDS {
            let placed = steps.len();
            let step = steps.last_mut().ok_or(if self.has_skipped_devices {
                Misfit::GaveUp
            } else {
                Misfit::NoRoom
            })?;
            if !self.advance(step) {
                steps.pop();
            } else if !self.has_spare() {
                dead_ends += 1;
            } else if let Some(&part) = containers.get(placed) {
                // The containers of one part are alike, so they go through its list in order.
                let position = if part == step.part { step.position } else { 0 };
                steps.push(Step::new(part, position));
                continue;
            } else if let Some(mut sites) = self.match_apart(apart) {
                sites.extend(steps.into_iter().filter_map(
                    |Step { part, position, taken, .. }| {
                        Some(
                            Site::on(self.bins[self.lists[part][position]].node, taken?.0)
                                .for_part(part),
                        )
                    },
                ));
                return Ok(sites);
            } else {
                dead_ends += 1;
            }
            dead_ends += usize::from(steps.len() < placed);
        }
        Err(Misfit::GaveUp)
    }

    /// Moves a container to the next place that it has not tried, and returns whether there is one.
    fn advance(&mut self, step: &mut Step) -> bool {
        let part = &self.parts[step.part];
        if let Some((first, old)) = step.taken.take() {
            let bin = self.lists[step.part][step.position];
            self.replace(bin, old);
            self.spare[step.part] -= 1;
            let others = step
                .others
                .get_or_insert_with(|| other_devices(&self.bins[bin].bin.room, part, &first));
            self.has_skipped_devices |= others.len() + 1 >= MOST_DEVICE_SETS;
            if let Some(devices) = others.pop() {
                self.take(step, devices);
                return true;
            }
            step.others = None;
            step.failed.push(bin);
        }
        while let Some(&bin) = self.lists[step.part].get(step.position) {
            let ours = &self.bins[bin];
            let is_alike = |&other: &usize| {
                self.bins[other].parts == ours.parts && self.bins[other].bin.room == ours.bin.room
            };
            if ours.bin.room.holds(part) && !step.failed.iter().any(is_alike) {
                self.take(step, self.pick(&ours.bin, part));
                return true;
            }
            step.position += 1;
        }
        false
    }

    fn take(&mut self, step: &mut Step, devices: DeviceList) {
        let (part, position) = (&self.parts[step.part], self.lists[step.part][step.position]);
        let mut bin = self.bins[position].bin.clone();
        bin.room.take(part, &devices);
        if let Some(before) = &mut bin.before {
            before.take_what_there_is(part, &devices);
        }
        step.taken = Some((devices, self.replace(position, bin)));
        self.spare[step.part] += 1;
    }

    fn replace(&mut self, position: usize, new: Bin) -> Bin {
        let Candidate { bin, parts, .. } = &mut self.bins[position];
        for &index in &*parts {
            let part = &self.parts[index];
            self.spare[index] += i64::from(new.room.count(part)) - i64::from(bin.room.count(part));
        }
        std::mem::replace(bin, new)
    }

    fn has_spare(&self) -> bool {
        self.spare.iter().all(|&spare| spare >= 0)
    }

    fn pick(&self, Bin { room, before }: &Bin, part: &Part) -> DeviceList {
        match before {
            Some(before) => room.emptiest(part, before),
            None => room.pick(part, self.strategy),
        }
    }

    fn match_apart(&self, apart: &[usize]) -> Option<Sites> {
        let mut matching = Matching {
            packer: self,
            owners: vec![None; self.bins.len()],
            next: vec![0; self.parts.len()],
            is_asked: vec![false; self.parts.len()],
        };
        for &part in apart {
            for _ in 0..self.parts[part].gang() {
                matching.is_asked.fill(false);
                matching.add(part).then_some(())?;
            }
        }
        let sites = self.bins.iter().zip(matching.owners).filter_map(|(one, owner)| {
            Some(Site::on(one.node, self.pick(&one.bin, &self.parts[owner?])).for_part(owner?))
        });
        Some(sites.collect())
    }
}

struct Matching<'a> {
    packer: &'a Packer<'a>,
    /// For each bin, the part that has it.
    owners: Vec<Option<usize>>,
    /// For each part, the position in its list before which no bin is both free and large enough.
    next: Vec<usize>,
    is_asked: Vec<bool>,
}

impl Matching<'_> {
    /// Gives `part` one more bin, for which other parts may move.
    fn add(&mut self, part: usize) -> bool {
        let Packer { parts, bins, lists, .. } = self.packer;
        let holds = |bin: usize| bins[bin].bin.room.holds(&parts[part]);
        self.is_asked[part] = true;
        while let Some(&bin) = lists[part].get(self.next[part]) {
            self.next[part] += 1;
            if self.owners[bin].is_none() && holds(bin) {
                self.owners[bin] = Some(part);
                return true;
            }
        }
        for &bin in &lists[part] {
            if self.owners[bin]
                .is_some_and(|owner| !self.is_asked[owner] && holds(bin) && self.add(owner))
            {
                self.owners[bin] = Some(part);
                return true;
            }
        }
        false
    }
}

/// The sets of devices for one container that leave another room than `first` does, or than each other.
fn other_devices(room: &Room, part: &Part, first: &[u16]) -> Vec<DeviceList> {
    let layout = room.layout();
    let state = |&index: &u16| {
        (layout.group(index), layout.model(index), room.devices()[usize::from(index)])
    };
    let mut suitable: DeviceList = room.suitable(part).collect();
    suitable.sort_by_key(state);
    let states = |devices: &[u16]| {
        let mut states: Vec<_> = devices.iter().map(state).collect();
        states.sort_unstable();
        states
    };
    let (wanted, mut found) = (part.devices() as usize, Vec::new());
    for pool in
        suitable.chunk_by(|one, next| !part.is_in_one_group() || state(one).0 == state(next).0)
    {
        let (mut sets, mut left) = (vec![DeviceList::new()], pool.len());
        for alike in pool.chunk_by(|one, next| state(one) == state(next)) {
            left -= alike.len();
            let extend = |set: DeviceList| {
                let missing = wanted - set.len();
                (missing.saturating_sub(left)..=missing.min(alike.len()))
                    .map(move |count| set.iter().chain(&alike[..count]).copied().collect())
            };
            sets = sets.into_iter().flat_map(extend).take(MOST_DEVICE_SETS).collect();
        }
        found.extend(sets.into_iter().filter(|set| states(set) != states(first)));
    }
    for set in &mut found {
        set.sort_unstable();
    }
    found
}
