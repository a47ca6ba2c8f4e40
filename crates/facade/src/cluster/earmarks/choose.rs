//! Giving reservations their nodes, and choosing again when nodes or reservations change.

use std::collections::{BTreeMap, BTreeSet};

use opportunistic::NodeId;
use resource_types::{Interval, Resource};
use rle_plan::{Reservation, ReservationId};

use super::shape::{Shape, Shaper};
use super::{Held, Share};
use crate::cluster::Cluster;
use crate::node::{Node, NodeStatus};
use crate::request::GPU;

/// The pooled reservations that are to be given nodes, each with the nodes that it had. The key starts with whether one names no devices: those
/// that do come first, since few nodes can hold them, and then the oldest.
type Waiting = BTreeMap<(bool, ReservationId), BTreeSet<NodeId>>;

const NO_NODES: &BTreeSet<NodeId> = &BTreeSet::new();

impl Cluster {
    /// Has a new pooled reservation of devices also keep, on its nodes, the same share of each type that `types` has.
    pub(in crate::cluster) fn keep_with_devices(&mut self, id: ReservationId, types: &Resource) {
        if !types.is_zero() {
            self.earmarks.companions.insert(id, types.clone());
        }
    }

    /// Brings the earmarks into line with the reservations, and with a node that has `changed`. A reservation keeps its nodes unless it has
    /// changed itself, they no longer suit it, or the change may have freed better ones.
    pub(in crate::cluster) fn mend_earmarks(&mut self, changed: Option<NodeId>) {
        let (plan, known) = (&self.pool.plan, &self.earmarks.reservations);
        if plan.is_empty() && known.is_empty() && self.earmarks.companions.is_empty() {
            return;
        }
        self.earmarks.companions.retain(|&id, _| plan.get(id).is_some());
        let outdated: BTreeMap<_, _> =
            known.iter().filter(|&(&id, held)| plan.get(id) != Some(&held.times)).collect();
        let is_stale = |id: ReservationId, held: &Held| {
            if let Some(pin) = self.pins.get(id) {
                let is_resized = |node| held.nodes.contains(&node) && self.is_resized(node);
                return !pin.nodes.iter().eq(held.nodes.iter().copied())
                    || changed.is_some_and(is_resized);
            }
            let may_be_cramped =
                held.nodes.len() != 1 || self.earmarks.companions.contains_key(&id);
            changed.is_some_and(|node| self.lacks_nodes(held) || self.upsets(node, id, held))
                || (may_be_cramped
                    && outdated.values().any(|other| may_meet(&other.times, &held.times)))
        };
        let old = known
            .iter()
            .filter(|&(id, held)| outdated.contains_key(id) || is_stale(*id, held))
            .map(|(&id, _)| id);
        let new = plan
            .iter()
            .map(|(id, _)| id)
            .filter(|id| !known.contains_key(id) && !self.has_ended(*id));
        let stale = old.chain(new).collect();
        self.choose_nodes_again(&stale);
        if changed.is_some_and(|node| self.node(node).is_none()) {
            self.earmarks.nodes.retain(|node, _| Some(node) != changed);
        }
        self.review_crowding(changed);
    }

    /// Gives reservation `id` the shares that the `earlier` one has at its end, if those hold all of it and fit.
    #[cfg(feature = "config")]
    pub(in crate::cluster) fn hand_down_shares(
        &mut self,
        earlier: ReservationId,
        id: ReservationId,
    ) {
        let (Some(old), Some(new)) = (self.pool.plan.get(earlier), self.pool.plan.get(id)) else {
            return;
        };
        let last = self
            .earmarks
            .pooled_shares()
            .filter(|(_, share)| share.reservation == earlier && share.during.end() >= old.end());
        let shares = last.map(|(node, share)| {
            (node, Share { reservation: id, during: Interval::ALL, ..share.clone() })
        });
        let shares: Vec<_> = shares.collect();
        let peak = new.peak();
        let held: Resource = shares.iter().map(|(_, share)| &share.most).sum();
        if held == peak && shares.iter().all(|(_, share)| share.of(&peak) == share.peak()) {
            self.drop_shares(id);
            let nodes = self.hold(id, shares);
            if nodes.is_empty() {
                self.choose_nodes_again(&[id].into());
            }
            self.review_crowding(nodes);
        }
    }

    /// Looks for nodes for the reservations that have none, after others have ended.
    pub(super) fn shape_the_shapeless(&mut self) {
        let lacks_nodes = |cluster: &Self, id: &ReservationId| {
            cluster.pins.get(*id).is_none()
                && cluster.lacks_nodes(&cluster.earmarks.reservations[id])
        };
        let shapeless =
            self.earmarks.reservations.keys().copied().filter(|id| lacks_nodes(self, id)).collect();
        self.choose_nodes_again(&shapeless);
        for id in shapeless {
            if !lacks_nodes(self, &id) {
                self.layout.add(id);
            }
        }
    }

    fn is_resized(&self, node: NodeId) -> bool {
        let capacity = self.node(node).map(|node| node.spec().capacity());
        self.earmarks.profile(node).is_some_and(|profile| Some(profile.capacity()) != capacity)
    }

    /// Whether a `changed` node can no longer hold its shares of pooled reservation `id`, or might let it do with fewer nodes.
    fn upsets(&self, changed: NodeId, id: ReservationId, held: &Held) -> bool {
        let open = self.node(changed).filter(|node| node.status() == NodeStatus::Open);
        if held.nodes.contains(&changed) {
            let lasting = open.map(|node| self.lasting(node)).filter(|_| !self.is_resized(changed));
            let mut shares = self
                .earmarks
                .profile(changed)
                .into_iter()
                .flat_map(|profile| profile.shares_of(id));
            return lasting
                .is_none_or(|lasting| shares.any(|share| !share.peak().fits_in(&lasting)));
        }
        open.filter(|_| held.nodes.len() > 1).is_some_and(|node| {
            let size = self.in_service(node).amounts().each_min(&held.times.peak());
            let mut holders = held.nodes.iter().filter_map(|&node| self.node(node));
            holders.any(|holder| {
                !size.fits_in(holder.spec().capacity()) || holder.failed_devices().next().is_some()
            })
        })
    }

    /// Works out the shares of the `stale` reservations afresh: first the pins, which push pooled ones aside, and then those.
    pub(super) fn choose_nodes_again(&mut self, stale: &BTreeSet<ReservationId>) {
        if stale.is_empty() {
            return;
        }
        self.earmarks.nodes.cover(self.fleet.iter().map(Node::id));
        let (mut waiting, mut chosen) = (Waiting::new(), BTreeSet::new());
        self.take_off(stale.iter().copied(), &mut waiting);
        for &id in stale {
            self.earmark_pin(id, &mut waiting);
        }
        while let Some(((_, id), previous)) = waiting.pop_first() {
            chosen.extend(self.earmark_pooled(id, &previous, &mut waiting));
        }
        self.earmarks.plan_refresh(self.now);
        self.review_crowding(chosen);
    }

    /// Takes reservations off their nodes. The pooled ones that are still in the plan then wait for others.
    fn take_off(&mut self, ids: impl IntoIterator<Item = ReservationId>, waiting: &mut Waiting) {
        for id in ids {
            let nodes = self.drop_shares(id);
            if let Some(times) = self
                .pool
                .plan
                .get(id)
                .filter(|_| self.pins.get(id).is_none() && !self.has_ended(id))
            {
                waiting.insert((!has_devices(times), id), nodes);
            }
        }
    }

    /// Takes a reservation off its nodes, and returns those.
    fn drop_shares(&mut self, id: ReservationId) -> BTreeSet<NodeId> {
        let nodes =
            self.earmarks.reservations.remove(&id).map(|held| held.nodes).unwrap_or_default();
        self.earmarks.remove(nodes.iter().copied(), |share| share.reservation == id, self.now);
        nodes
    }

    /// The pooled reservations on `nodes` that may be open at some of these `times`, among those that `counts`.
    fn rivals(
        &self,
        nodes: impl IntoIterator<Item = NodeId>,
        times: &Reservation,
        counts: impl Fn(&Share, &Reservation) -> bool,
    ) -> BTreeSet<ReservationId> {
        let is_held_then = |node: &NodeId| {
            let profile = self.earmarks.profile(*node).filter(|profile| profile.has_pooled());
            profile
                .zip(self.rest_of_time())
                .is_some_and(|(profile, rest)| !profile.taken_during(times, rest).is_zero())
        };
        let shares =
            nodes.into_iter().filter(is_held_then).flat_map(|node| self.earmarks.pooled_on(node));
        let is_rival = |share: &&Share| {
            let theirs = self.earmarks.reservations.get(&share.reservation).map(|held| &held.times);
            theirs.is_some_and(|theirs| may_meet(theirs, times) && counts(share, theirs))
        };
        shares.filter(is_rival).map(|share| share.reservation).collect()
    }

    /// Gives reservation `id` the nodes that it pins, if it is a pinned one.
    fn earmark_pin(&mut self, id: ReservationId, waiting: &mut Waiting) {
        let Some((pin, times)) =
            self.pins.get(id).zip(self.pool.plan.get(id)).filter(|_| !self.has_ended(id))
        else {
            return;
        };
        let whole = |node: &Node| Share {
            reservation: id,
            before: Resource::ZERO,
            most: node.spec().capacity().clone(),
            companions: Resource::ZERO,
            during: Interval::ALL,
            makes_way: false,
            is_pin: true,
        };
        let shares =
            pin.nodes.iter().filter_map(|node| Some((node, whole(self.node(node)?)))).collect();
        self.take_off(self.rivals(pin.nodes.iter(), times, |_, _| true), waiting);
        self.hold(id, shares);
    }

    /// Puts a pooled reservation on the fewest nodes that hold it, if there are any. Returns the nodes that have been given shares.
    fn earmark_pooled(
        &mut self,
        id: ReservationId,
        previous: &BTreeSet<NodeId>,
        waiting: &mut Waiting,
    ) -> Vec<NodeId> {
        let Some(times) = self.pool.plan.get(id).cloned() else { return Vec::new() };
        let mut shape = self.shape_of(id, previous, NO_NODES);
        // Devices are of no use without the CPUs and memory beside them, and a reservation of those alone can go elsewhere.
        let cramped = shape.iter().flat_map(|shape| shape.cramped.iter().copied());
        let rivals = self.rivals(cramped, &times, |_, theirs| !has_devices(theirs));
        if !rivals.is_empty() {
            self.take_off(rivals, waiting);
            shape = self.shape_of(id, previous, NO_NODES);
        }
        match shape {
            Some(shape) => self.hold(id, shape.shares),
            None => self.earmark_before_companions(id, &times, previous),
        }
    }

    /// Puts a pooled reservation on room that others keep along with their devices, as far as the other nodes are not enough. Those
    /// others then keep what it leaves.
    fn earmark_before_companions(
        &mut self,
        id: ReservationId,
        times: &Reservation,
        previous: &BTreeSet<NodeId>,
    ) -> Vec<NodeId> {
        let peak = times.peak();
        let keeps_its_types =
            |share: &Share, _: &Reservation| !share.companions.in_types_of(&peak).is_zero();
        let nodes =
            self.earmarks.pooled.iter().copied().filter(|_| !self.earmarks.companions.is_empty());
        let rivals = self.rivals(nodes, times, keeps_its_types);
        let shares =
            self.earmarks.pooled_shares().filter(|(_, share)| rivals.contains(&share.reservation));
        let shares: Vec<_> = shares.map(|(node, share)| (node, share.clone())).collect();
        let rivals: Vec<_> =
            rivals.into_iter().map(|rival| (rival, self.drop_shares(rival))).collect();
        let avoided: BTreeSet<_> = shares.iter().map(|&(node, _)| node).collect();
        let shape = (!rivals.is_empty()).then(|| self.shape_of(id, previous, &avoided)).flatten();
        let has_shape = shape.is_some();
        let mut chosen = self.hold(id, shape.unwrap_or_default().shares);
        for (rival, nodes) in rivals {
            let shares = if has_shape {
                self.shape_of(rival, &nodes, NO_NODES).unwrap_or_default().shares
            } else {
                shares.iter().filter(|(_, share)| share.reservation == rival).cloned().collect()
            };
            chosen.extend(self.hold(rival, shares));
        }
        chosen
    }

    fn shape_of(
        &self,
        id: ReservationId,
        previous: &BTreeSet<NodeId>,
        avoided: &BTreeSet<NodeId>,
    ) -> Option<Shape> {
        Shaper { cluster: self, id, times: self.pool.plan.get(id)?, previous, avoided }.shape()
    }

    /// Records a reservation with all these shares, or with none if one does not fit. Returns the nodes that have any.
    fn hold(&mut self, id: ReservationId, shares: Vec<(NodeId, Share)>) -> Vec<NodeId> {
        let Some(times) = self.pool.plan.get(id).cloned() else { return Vec::new() };
        self.earmarks.reservations.insert(id, Held { times, nodes: BTreeSet::new() });
        let nodes: Vec<_> = shares.iter().map(|&(node, _)| node).collect();
        let shares =
            shares.into_iter().filter_map(|(node, share)| Some((self.fleet.get(node)?, share)));
        if self.earmarks.insert(shares, self.now) {
            return nodes;
        }
        self.earmarks.remove(nodes, |share| share.reservation == id, self.now);
        Vec::new()
    }
}

fn has_devices(times: &Reservation) -> bool {
    times.peak().get(GPU) > 0
}

/// Whether each of two reservations begins before the other has ended.
fn may_meet(one: &Reservation, other: &Reservation) -> bool {
    one.start() < other.end() && other.start() < one.end()
}
