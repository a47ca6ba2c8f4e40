//! The shape of a pooled reservation: the fewest nodes that hold it, and its share of each.

use std::cmp::Reverse;
use std::collections::{BTreeSet, BinaryHeap};
use std::sync::Arc;

use hashbrown::HashMap;
use opportunistic::NodeId;
use resource_types::{Interval, Ratio, Resource, Rounding, Time};
use rle_plan::{Reservation, ReservationId};

use super::Share;
use crate::cluster::{Allocation, Cluster};
use crate::node::{Node, NodeStatus, job_of};
use crate::placement::share;
use crate::request::GPU;

/// One search for the shape of a reservation that is on no node at present.
#[derive(Clone, Copy)]
pub(super) struct Shaper<'a> {
    pub(super) cluster: &'a Cluster,
    pub(super) id: ReservationId,
    pub(super) times: &'a Reservation,
    /// The nodes that it had, which it keeps if no others are better.
    pub(super) previous: &'a BTreeSet<NodeId>,
    /// The nodes that it takes only if the others are not enough.
    pub(super) avoided: &'a BTreeSet<NodeId>,
}

#[derive(Default)]
pub(super) struct Shape {
    pub(super) shares: Vec<(NodeId, Share)>,
    /// The nodes on which other reservations hold some of what should go with this one's devices.
    pub(super) cramped: Vec<NodeId>,
}

/// A node that could hold part of the reservation.
struct Candidate<'a> {
    node: &'a Node,
    /// What is in service, less the node's permanent work.
    lasting: Resource,
    /// What other reservations leave of that at this one's times.
    usable: Resource,
    /// What the running jobs leave of that when the reservation next opens.
    clear: Resource,
    /// When the last of the jobs that are then running ends.
    busy_until: Time,
}

/// How well a node suits the part of a reservation that is still missing. The greatest is chosen, and earlier fields count for more.
#[derive(PartialEq, Eq, PartialOrd, Ord)]
#[expect(clippy::struct_excessive_bools, reason = "each is a criterion of its own")]
struct Merit {
    is_of_use: bool,
    /// Whether it is not among the nodes to avoid.
    is_welcome: bool,
    /// The slots that it would hold, and then the sum of its shares of all types. Devices count for most, so that a job which needs
    /// several finds them together.
    gain: (u64, i64),
    /// Whether other reservations leave all that goes with those slots.
    has_companions: bool,
    /// When running jobs leave room for that gain, if they are in its way.
    wait: Reverse<Time>,
    gain_beside_jobs: (u64, i64),
    is_previous: bool,
    /// Whether another reservation has it too, so that no further node is closed to endless jobs.
    is_held_anyway: bool,
    size: Reverse<(u64, u64, u64)>,
    busy_until: Reverse<Time>,
    node: NodeId,
}

/// Of two shapes for one stretch of time, the one for which this is less is the better.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
struct Flaws {
    nodes: usize,
    cramped_nodes: usize,
}

impl Shape {
    fn flaws(&self) -> Flaws {
        Flaws { nodes: self.shares.len(), cramped_nodes: self.cramped.len() }
    }
}

impl<'a> Shaper<'a> {
    /// The best shape, if any nodes hold the reservation. A series stays on the same nodes throughout, unless other reservations leave
    /// it better ones when it changes nodes between occurrences.
    pub(super) fn shape(self) -> Option<Shape> {
        let whole = self.shape_during(Interval::ALL, true);
        if whole.as_ref().is_some_and(|whole| whole.flaws() <= Flaws { nodes: 1, cramped_nodes: 0 })
        {
            return whole;
        }
        let switches = self.switch_times();
        if switches.is_empty() {
            return whole;
        }
        let ideal = self.shape_during(Interval::ALL, false)?.flaws();
        Some(self.best_of_pieces(whole, Interval::ALL, &switches, ideal)?.0)
    }

    /// The `whole` shape for `during`, or better ones for pieces of that between `switches`. It comes with the flaws of its best piece.
    fn best_of_pieces(
        self,
        whole: Option<Shape>,
        during: Interval,
        switches: &[Time],
        ideal: Flaws,
    ) -> Option<(Shape, Flaws)> {
        let whole = whole.map(|shape| (shape.flaws(), shape)).map(|(flaws, shape)| (shape, flaws));
        if switches.is_empty() || whole.as_ref().is_some_and(|&(_, flaws)| flaws <= ideal) {
            return whole;
        }
        let piece = |start, end, switches: &[Time]| {
            let during = Interval::new(start, end).ok()?;
            self.best_of_pieces(self.shape_during(during, true), during, switches, ideal)
        };
        let pieces = || {
            let middle = switches.len() / 2;
            let (mut shape, flaws) = piece(during.start(), switches[middle], &switches[..middle])?;
            let (later, later_flaws) =
                piece(switches[middle], during.end(), &switches[middle + 1..])?;
            shape.shares.extend(later.shares);
            shape.cramped.extend(later.cramped);
            Some((shape, flaws.min(later_flaws)))
        };
        whole.into_iter().chain(pieces()).min_by_key(|&(_, flaws)| flaws)
    }

    /// The starts of those later occurrences by which another reservation has begun or ended, in order.
    fn switch_times(self) -> Vec<Time> {
        let start_after = |time: Time| {
            let occurrences = self.times.occurrences(Interval::new(time, Time::MAX).ok()?);
            occurrences.map(|(during, _)| during.start()).find(|&start| start >= time)
        };
        let first_meeting = |time| {
            Some(self.times.occurrences(Interval::new(time, Time::MAX).ok()?).next()?.0.start())
        };
        let rest = self.cluster.rest_of_time();
        let Some((second, _)) = rest.and_then(|rest| self.times.occurrences(rest).nth(1)) else {
            return Vec::new();
        };
        let others = self.cluster.earmarks.reservations.values();
        let switches = others
            .flat_map(|other| [first_meeting(other.times.start()), start_after(other.times.end())]);
        let switches: BTreeSet<_> =
            switches.flatten().filter(|&time| time >= second.start()).collect();
        switches.into_iter().collect()
    }

    /// The shape on one set of nodes for all of `during`: beside the other reservations, or as if there were none.
    fn shape_during(self, during: Interval, beside_others: bool) -> Option<Shape> {
        let rest = self.cluster.rest_of_time().and_then(|rest| rest.intersection(during));
        let Some((rest, times)) =
            rest.and_then(|rest| Some((rest, self.times.portion(rest, Resource::clone)?)))
        else {
            return Some(Shape::default());
        };
        let peak = times.peak();
        let nodes = self.fewest_nodes(self.candidates(&times, rest, beside_others), &peak)?;
        let mut shape = self.split(&peak, &nodes, during);
        if times.portion(rest, |size| peak.saturating_sub(size)).is_none() {
            // All occurrences are of one size. Shares that are alike then have one profile.
            for (_, held) in &mut shape.shares {
                held.before = Resource::ZERO;
            }
        }
        Some(shape)
    }

    /// The open nodes, with what each could hold at these `times`, which lie in `rest`.
    fn candidates(
        self,
        times: &Reservation,
        rest: Interval,
        beside_others: bool,
    ) -> Vec<Candidate<'a>> {
        let (cluster, mut taken) = (self.cluster, HashMap::new());
        let is_in_the_way = |job: &Allocation| {
            job.planned_end() > Some(times.start())
                && job.request.reservation() != Some(self.id)
                && !job.request.is_permanent()
        };
        let candidate = |node: &'a Node| {
            let lasting = cluster.lasting(node);
            let mut usable = lasting.clone();
            if let Some(profile) = cluster.earmarks.profile(node.id()).filter(|_| beside_others) {
                let taken = taken.entry(Arc::as_ptr(profile));
                usable = usable
                    .saturating_sub(taken.or_insert_with(|| profile.taken_during(times, rest)));
            }
            let clear = usable.saturating_sub(&cluster.held_by(node, is_in_the_way));
            let jobs =
                node.jobs().filter_map(|job| cluster.job(job)).filter(|job| is_in_the_way(job));
            let busy_until = jobs.filter_map(Allocation::planned_end).fold(Time::MIN, Time::max);
            Candidate { node, lasting, usable, clear, busy_until }
        };
        cluster.nodes().filter(|node| node.status() == NodeStatus::Open).map(candidate).collect()
    }

    /// Takes the node of most merit until nothing of `peak` is missing.
    fn fewest_nodes(
        self,
        candidates: Vec<Candidate<'a>>,
        peak: &Resource,
    ) -> Option<Vec<Candidate<'a>>> {
        let merits = candidates.iter().map(|candidate| self.merit(candidate, peak, peak));
        let mut best: BinaryHeap<_> = merits.zip(0_usize..).collect();
        let mut candidates: Vec<_> = candidates.into_iter().map(Some).collect();
        let (mut missing, mut chosen) = (peak.clone(), Vec::new());
        while !missing.is_zero() {
            let (known, index) = best.pop()?;
            let present = self.merit(candidates[index].as_ref()?, &missing, peak);
            // A node's gain only falls as others are chosen, so one whose merit is up to date is the best.
            if present == known {
                let candidate = candidates[index].take().filter(|_| present.is_of_use)?;
                missing = missing.saturating_sub(&candidate.usable);
                chosen.push(candidate);
            } else {
                best.push((present, index));
            }
        }
        Some(chosen)
    }

    fn merit(self, candidate: &Candidate<'_>, missing: &Resource, peak: &Resource) -> Merit {
        let gain_in = |room: &Resource| {
            let part = room.each_min(missing);
            (part.get(GPU), part.used().map(|(kind, _)| share(&part, peak, kind).max(1)).sum())
        };
        let (gain, gain_beside_jobs) = (gain_in(&candidate.usable), gain_in(&candidate.clear));
        let (node, capacity) = (candidate.node.id(), candidate.node.spec().capacity());
        Merit {
            is_of_use: gain != (0, 0),
            is_welcome: !self.avoided.contains(&node),
            gain,
            has_companions: self
                .cluster
                .companions(self.id, gain.0, &candidate.lasting)
                .fits_in(&candidate.usable),
            wait: Reverse(if gain_beside_jobs == gain { Time::MIN } else { candidate.busy_until }),
            gain_beside_jobs,
            is_previous: self.previous.contains(&node),
            is_held_anyway: self.cluster.earmarks.profile(node).is_some(),
            size: Reverse((capacity.get(GPU), capacity.cpu(), capacity.memory())),
            busy_until: Reverse(candidate.busy_until),
            node,
        }
    }

    /// Splits `peak` among the chosen nodes. Devices fill them in order, and the other types go with the devices as far as there is room.
    fn split(self, peak: &Resource, nodes: &[Candidate<'_>], during: Interval) -> Shape {
        let (mut shape, mut missing) = (Shape::default(), peak.clone());
        for Candidate { node, lasting, usable, .. } in nodes {
            let slots = missing.get(GPU).min(usable.get(GPU));
            let (named, companions) = (
                scaled(peak, slots, peak.get(GPU)),
                self.cluster.companions(self.id, slots, lasting),
            );
            if !named.saturating_add(&companions).each_min(lasting).fits_in(usable) {
                shape.cramped.push(node.id());
            }
            let held = Share {
                reservation: self.id,
                before: Resource::ZERO,
                most: named.each_min(usable),
                companions: companions.each_min(usable),
                during,
                makes_way: false,
                is_pin: false,
            };
            missing = missing.saturating_sub(&held.most);
            shape.shares.push((node.id(), held));
        }
        let mut before = Resource::ZERO;
        for (candidate, (_, held)) in nodes.iter().zip(&mut shape.shares) {
            let more = candidate.usable.saturating_sub(&held.most).each_min(&missing);
            missing -= &more;
            held.most += &more;
            held.before = before.clone();
            before += &held.most;
        }
        shape
    }
}

impl Cluster {
    /// What reservation `id` keeps of other types along with this many `slots`, on a node that has these [lasting](Self::lasting) amounts.
    pub(super) fn companions(&self, id: ReservationId, slots: u64, lasting: &Resource) -> Resource {
        let types = self.earmarks.companions.get(&id);
        types.map_or(Resource::ZERO, |types| {
            scaled(&lasting.in_types_of(types), slots, lasting.get(GPU))
        })
    }

    /// What is in service on `node`, less its permanent work.
    pub(super) fn lasting(&self, node: &Node) -> Resource {
        let permanent = self.held_by(node, |job| job.request.is_permanent() && job.is_planned());
        self.in_service(node).amounts().saturating_sub(&permanent)
    }

    /// What those jobs have of `node` that `counts`.
    pub(super) fn held_by(&self, node: &Node, counts: impl Fn(&Allocation) -> bool) -> Resource {
        let containers = node.queue().containers();
        let counted =
            containers.filter(|resident| self.job(job_of(resident.id())).is_some_and(&counts));
        counted.map(opportunistic::Resident::size).sum()
    }
}

fn scaled(amounts: &Resource, part: u64, whole: u64) -> Resource {
    Ratio::new(part, whole)
        .and_then(|ratio| amounts.checked_scale(ratio, Rounding::Down))
        .unwrap_or_default()
}
