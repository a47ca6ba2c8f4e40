//! What is free on the nodes that waiting jobs could use, and how far it would go.

use std::borrow::Cow;

use hashbrown::HashMap;
use opportunistic::Class;
use resource_types::Resource;
use smallvec::SmallVec;

use super::Cause;
use crate::cluster::{Cluster, Fit};
use crate::node::{Node, Room};
use crate::request::{DeviceFilter, GPU, NodeSet, Part, Request, Selector};

/// What one task of a job needs of each lane.
pub(super) type Needs = SmallVec<[(usize, Resource); 1]>;

#[derive(Debug, Default)]
pub(super) struct Lanes {
    numbers: HashMap<Key, usize>,
    /// Unlike keys can come to the same nodes.
    by_nodes: HashMap<(Class, DeviceFilter, NodeSet), usize>,
    by_number: Vec<Lane>,
    look: u64,
    /// How many nodes this look has gone through.
    pub(super) cost: usize,
}

#[derive(Debug, PartialEq, Eq, Hash)]
struct Key {
    class: Class,
    /// Its reservation's, its job's and its own.
    nodes: [Option<NodeSet>; 3],
    selector: Option<Selector>,
    filter: DeviceFilter,
    /// Whether one container fits each class of hardware.
    hardware: SmallVec<[bool; 16]>,
}

/// The nodes and cards that some containers could use.
#[derive(Debug)]
struct Lane {
    class: Class,
    nodes: NodeSet,
    filter: DeviceFilter,
    capacity: Resource,
    /// The look that the rest is from.
    look: u64,
    /// What is free and no older job has been counted against, and the same if everything were in service.
    spare: Resource,
    repaired: Resource,
}

impl Lanes {
    pub(super) fn begin_look(&mut self) {
        (self.look, self.cost) = (self.look + 1, 0);
    }

    #[inline]
    pub(super) fn needs(&mut self, request: &Request, cluster: &Cluster) -> Needs {
        let mut needs = Needs::new();
        for part in request.parts() {
            let lane = self.lane_of(request, part, cluster);
            match needs.iter_mut().find(|(own, _)| *own == lane) {
                Some((_, total)) => *total = total.saturating_add(&part.total()),
                None => needs.push((lane, part.total())),
            }
        }
        needs
    }

    /// The alternative by which a job is judged, with its needs: the first that fits now, or else the first that ever could.
    #[cold]
    #[expect(
        clippy::unnecessary_box_returns,
        reason = "the caller's frame stays small for plain jobs"
    )]
    pub(super) fn nearest_alternative(
        &mut self,
        request: &Request,
        cluster: &Cluster,
    ) -> Box<(Request, Needs)> {
        self.cost += request.alternatives().count() * cluster.fleet().len();
        let fits = |one: &Request| !matches!(cluster.fits_now(one), Fit::Nowhere);
        let nearest = (request.alternatives().find(fits))
            .or_else(|| request.alternatives().find(|one| cluster.check(one).is_ok()))
            .unwrap_or_else(|| request.clone());
        let needs = self.needs(&nearest, cluster);
        Box::new((nearest, needs))
    }

    /// Tells `blame` how many of so many like `jobs`, each with so many `tasks` to start, wait for each cause.
    pub(super) fn judge(
        &mut self,
        request: &Request,
        needs: &Needs,
        [tasks, jobs]: [u64; 2],
        cluster: &Cluster,
        mut blame: impl FnMut(Cause, u64),
    ) {
        if cluster.awaits_own_reservation(request) {
            return blame(Cause::Reservation, jobs);
        }
        let (mut held, mut held_if_repaired, mut short) = (jobs, jobs, None);
        for (lane, total) in needs {
            let lane = &mut self.by_number[*lane];
            if std::mem::replace(&mut lane.look, self.look) != self.look {
                lane.refresh(cluster);
                self.cost += lane.nodes.len();
            }
            // Most looks are at one task, which needs no division.
            let count = |amounts| match total.fits_in(amounts) {
                fits if !fits || [tasks, jobs] == [1, 1] => fits.into(),
                _ => total.count_in(amounts).map_or(jobs, |count| count / tasks),
            };
            held = held.min(count(&lane.spare));
            held_if_repaired = held_if_repaired.min(count(&lane.repaired));
        }
        let held = held.min(held_if_repaired);
        for (lane, total) in needs {
            let lane = &mut self.by_number[*lane];
            let total = if tasks == 1 { total } else { &total.saturating_mul(tasks) };
            if held_if_repaired > 0 {
                lane.spare = lane.spare.saturating_sub(&total.saturating_mul(held));
                lane.repaired =
                    lane.repaired.saturating_sub(&total.saturating_mul(held_if_repaired));
            }
            if held_if_repaired < jobs && short.is_none() {
                short = lane.shortage(total);
            }
        }
        if held > 0 {
            self.cost +=
                needs.iter().map(|&(lane, _)| self.by_number[lane].nodes.len()).sum::<usize>();
            // A selector is tried on the nodes outside its lane too.
            self.cost += request
                .selector()
                .map_or(0, |selector| selector.labels().count() * cluster.fleet().len());
            let cause = match cluster.fits_now(request) {
                Fit::Nowhere => Cause::Fragmentation,
                Fit::OnReserved => Cause::Reservation,
                Fit::Somewhere => Cause::Turn,
            };
            blame(cause, held);
        }
        if held_if_repaired > held {
            blame(Cause::Outage, held_if_repaired - held);
        }
        if let Some(cause) = short {
            blame(cause, jobs - held_if_repaired);
        }
    }

    fn lane_of(&mut self, request: &Request, part: &Part, cluster: &Cluster) -> usize {
        let fleet = cluster.fleet();
        let key = Key {
            class: request.class(),
            nodes: [cluster.pins().nodes_of(request), request.eligible(), part.eligible()]
                .map(Option::<&_>::cloned),
            selector: request.selector().cloned(),
            filter: part.filter().clone(),
            hardware: fleet.hardware().rooms().map(|room| room.holds(part)).collect(),
        };
        self.cost += key.hardware.len();
        *self.numbers.entry(key).or_insert_with(|| {
            let (class, filter) = (request.class(), part.filter());
            let nodes = cluster.eligible_nodes(request);
            let nodes =
                nodes.filter(|node| part.allows(node.id()) && fleet.whole(node).holds(part));
            let ids: NodeSet = nodes.clone().map(Node::id).collect();
            *self.by_nodes.entry((class, filter.clone(), ids.clone())).or_insert_with(|| {
                self.by_number.push(Lane {
                    class,
                    capacity: nodes
                        .map(|node| offered(fleet.whole(node), filter).into_owned())
                        .sum(),
                    nodes: ids,
                    filter: filter.clone(),
                    look: 0,
                    spare: Resource::ZERO,
                    repaired: Resource::ZERO,
                });
                self.by_number.len() - 1
            })
        })
    }
}

impl Lane {
    fn refresh(&mut self, cluster: &Cluster) {
        let nodes = self.nodes.iter().filter_map(|id| cluster.node(id));
        self.spare = if self.nodes.len() == cluster.fleet().len() && !self.filter.has_models() {
            cluster.within_reach(self.class).clone()
        } else {
            let rooms = nodes.clone().filter_map(|node| node.room_for(self.class));
            let mut spare = Resource::ZERO;
            rooms.for_each(|room| spare += &*offered(room, &self.filter));
            spare
        };
        self.repaired = self.spare.clone();
        if !cluster.fleet().withheld().is_zero() {
            self.repaired += &nodes.filter_map(Node::withheld).sum::<Resource>();
        }
    }

    /// Of the types that are too short for `total`, that with the least share left; of equals, the last.
    fn shortage(&self, total: &Resource) -> Option<Cause> {
        let share = |kind| {
            (u128::from(self.repaired.get(kind)) << 32) / u128::from(self.capacity.get(kind).max(1))
        };
        let mut scarcest = None;
        total.used().filter(|&(kind, amount)| amount > self.repaired.get(kind)).for_each(
            |(kind, _)| {
                if scarcest.is_none_or(|other| share(kind) <= share(other)) {
                    scarcest = Some(kind);
                }
            },
        );
        scarcest.map(Cause::Short)
    }
}

/// The amounts of `room`, with only the cards that `filter` accepts.
#[inline]
fn offered<'a>(room: &'a Room, filter: &DeviceFilter) -> Cow<'a, Resource> {
    if !filter.has_models() {
        return Cow::Borrowed(room.amounts());
    }
    let slots =
        (0..).take(room.devices().len()).map(|index| u64::from(room.offered(filter, index)));
    Cow::Owned(room.amounts().clone().with(GPU, slots.sum()))
}
