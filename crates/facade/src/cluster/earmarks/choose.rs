//! Choosing the nodes on which reservations are held, and choosing again when nodes or reservations change.

use std::cmp::Reverse;
use std::collections::{BTreeMap, BTreeSet, BinaryHeap};
use std::sync::Arc;

use hashbrown::HashMap;
use opportunistic::NodeId;
use resource_types::{Interval, Ratio, Resource, Rounding, Time};
use rle_plan::{Reservation, ReservationId};

use super::{Held, Share};
use crate::cluster::{Allocation, Cluster};
use crate::node::{Node, NodeStatus, job_of};
use crate::placement::share;
use crate::request::GPU;

/// A node that could hold part of a pooled reservation.
struct Candidate<'a> {
    node: &'a Node,
    /// What is in service, less the node's permanent work.
    lasting: Resource,
    /// What other reservations leave of that at this one's times.
    usable: Resource,
    /// What the running jobs leave of that when the reservation next opens, and when the last of those then running ends.
    clear: Resource,
    busy_until: Time,
}

impl Cluster {
    /// Has a pooled reservation of devices also keep, on its nodes, the same share of each type that `types` has.
    #[cfg(feature = "config")]
    pub(crate) fn keep_with_devices(&mut self, id: ReservationId, types: &Resource) {
        if !types.is_zero() {
            self.earmarks.companions.insert(id, types.clone());
            self.choose_nodes_again(&[id].into());
            self.layout.add(id);
        }
    }

    /// Brings the earmarks into line with the reservations, and with a node that has `changed`. A reservation keeps its nodes unless it has
    /// changed itself, or they no longer suit it.
    pub(in crate::cluster) fn mend_earmarks(&mut self, changed: Option<NodeId>) {
        let plan = &self.pool.plan;
        if plan.is_empty()
            && self.earmarks.reservations.is_empty()
            && self.earmarks.companions.is_empty()
        {
            return;
        }
        self.earmarks.companions.retain(|&id, _| plan.get(id).is_some());
        let is_stale = |id: ReservationId, held: &Held| {
            plan.get(id) != Some(&held.times)
                || match self.pins.get(id) {
                    Some(pin) => {
                        !pin.nodes.iter().eq(held.nodes.iter().copied())
                            || changed.is_some_and(|node| {
                                held.nodes.contains(&node) && self.is_resized(node)
                            })
                    }
                    None => {
                        self.lacks_nodes(held)
                            || changed.is_some_and(|node| self.upsets(node, id, held))
                    }
                }
        };
        let known = &self.earmarks.reservations;
        let old = known.iter().filter(|&(&id, held)| is_stale(id, held)).map(|(&id, _)| id);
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

    /// Takes the shares of a stored cluster, whose reservations and pins are loaded, and works out the rest.
    #[cfg(feature = "serde")]
    pub(in crate::cluster) fn load_earmarks(
        &mut self,
        shares: Vec<(NodeId, Share)>,
    ) -> Result<(), String> {
        let pinned = self.pins.iter().map(|(id, _)| id).collect();
        self.choose_nodes_again(&pinned);
        for (node, share) in shares {
            let id = share.reservation;
            let fail = |cause| format!("reservation {id}: its share of node {node} {cause}");
            let times = self.pool.plan.get(id).filter(|_| !pinned.contains(&id));
            let times = times.ok_or_else(|| fail("is not that of a pooled reservation"))?;
            self.earmarks
                .reservations
                .entry(id)
                .or_insert_with(|| Held { times: times.clone(), nodes: BTreeSet::new() });
            let node = self.fleet.get(node).filter(|node| node.status() == NodeStatus::Open);
            if !self
                .earmarks
                .insert([(node.ok_or_else(|| fail("is on no open node"))?, share)], self.now)
            {
                return Err(fail("does not fit there"));
            }
        }
        if let Some(id) = self
            .earmarks
            .reservations
            .keys()
            .find(|id| !pinned.contains(id) && !self.do_shares_add_up(**id))
        {
            return Err(format!("reservation {id}: its shares do not add up to it"));
        }
        self.earmarks.refresh(self.now);
        self.mend_earmarks(None);
        self.review_crowding(self.earmarks.pooled.clone());
        Ok(())
    }

    /// Whether the shares hold all of the reservation: now, and whenever one of them arrives or leaves.
    #[cfg(feature = "serde")]
    fn do_shares_add_up(&self, id: ReservationId) -> bool {
        let Held { times, nodes } = &self.earmarks.reservations[&id];
        let profiles = nodes.iter().filter_map(|&node| self.earmarks.profile(node));
        let shares: Vec<_> = profiles.flat_map(|profile| profile.shares_of(id)).collect();
        let edges: BTreeSet<_> = shares
            .iter()
            .flat_map(|share| [share.during.start(), share.during.end()])
            .chain([self.now, Time::MAX])
            .map(|edge| edge.max(self.now))
            .collect();
        edges.iter().zip(edges.iter().skip(1)).all(|(&start, &end)| {
            let part = Interval::new(start, end)
                .ok()
                .and_then(|during| times.portion(during, Resource::clone));
            let (peak, there) = (
                part.map_or(Resource::ZERO, |part| part.peak()),
                shares.iter().filter(|share| share.during.contains(start)),
            );
            there
                .fold(Resource::ZERO, |sum, share| sum.saturating_add(&share.of(&peak)))
                .in_types_of(&peak)
                == peak
        })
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

    /// Works out the shares of the `stale` reservations afresh: first the pins, which push pooled ones aside, and then those, oldest first.
    fn choose_nodes_again(&mut self, stale: &BTreeSet<ReservationId>) {
        self.earmarks.nodes.cover(self.fleet.iter().map(Node::id).filter(|_| !stale.is_empty()));
        let mut previous: BTreeMap<_, _> =
            stale.iter().map(|&id| (id, self.drop_shares(id))).collect();
        for &id in stale {
            let Some(pin) = self.pins.get(id).map(|pin| pin.nodes.clone()) else { continue };
            let Some((times, rest)) = self.pool.plan.get(id).cloned().zip(self.rest_of_time())
            else {
                continue;
            };
            for node in pin.iter() {
                if self.earmarks.profile(node).is_some_and(|profile| {
                    profile.has_pooled() && !profile.taken_during(&times, rest).is_zero()
                }) {
                    for other in self
                        .earmarks
                        .pooled_on(node)
                        .map(|share| share.reservation)
                        .collect::<BTreeSet<_>>()
                    {
                        previous.insert(other, self.drop_shares(other));
                    }
                }
            }
            let shares = pin.iter().filter_map(|node| self.fleet.get(node)).map(|node| {
                let (most, none) = (node.spec().capacity().clone(), Resource::ZERO);
                (
                    node,
                    Share {
                        reservation: id,
                        before: none.clone(),
                        most,
                        companions: none,
                        during: Interval::ALL,
                        is_pin: true,
                    },
                )
            });
            self.earmarks.reservations.insert(id, Held { times, nodes: BTreeSet::new() });
            self.earmarks.insert(shares, self.now);
        }
        let mut chosen = Vec::new();
        for (id, previous) in previous {
            let Some(times) =
                self.pool.plan.get(id).filter(|_| self.pins.get(id).is_none()).cloned()
            else {
                continue;
            };
            // What is kept along with devices gives way to what a reservation names.
            let is_held = self.earmark_pooled(id, &times, &previous, true)
                || (self.give_up_companions(&times)
                    && self.earmark_pooled(id, &times, &previous, false));
            chosen.extend(self.reserved_nodes(id).iter().filter(|_| is_held));
        }
        if !stale.is_empty() {
            self.earmarks.refresh(self.now);
            self.review_crowding(chosen);
        }
    }

    /// Takes a reservation off its nodes, and returns those.
    fn drop_shares(&mut self, id: ReservationId) -> BTreeSet<NodeId> {
        let nodes =
            self.earmarks.reservations.remove(&id).map(|held| held.nodes).unwrap_or_default();
        self.earmarks.remove(nodes.iter().copied(), |share| share.reservation == id, self.now);
        nodes
    }

    /// Has the shares that meet `times` keep nothing along with their devices. Returns false if no reservation keeps any such thing.
    fn give_up_companions(&mut self, times: &Reservation) -> bool {
        let Some(rest) = self.rest_of_time().filter(|_| !self.earmarks.companions.is_empty())
        else {
            return false;
        };
        for node in self.earmarks.pooled.clone() {
            let meets =
                |profile: &Arc<super::Profile>| !profile.taken_during(times, rest).is_zero();
            let Some(found) =
                self.fleet.get(node).filter(|_| self.earmarks.profile(node).is_some_and(meets))
            else {
                continue;
            };
            let has_any = |share: &Share| !share.companions.is_zero();
            let bare = self.earmarks.pooled_on(node).filter(|share| has_any(share));
            let bare: Vec<_> = bare
                .map(|share| (found, Share { companions: Resource::ZERO, ..share.clone() }))
                .collect();
            self.earmarks.remove([node], has_any, self.now);
            self.earmarks.insert(bare, self.now);
        }
        true
    }

    /// Puts a pooled reservation on the fewest nodes that hold it. Returns false if there are none.
    fn earmark_pooled(
        &mut self,
        id: ReservationId,
        times: &Reservation,
        previous: &BTreeSet<NodeId>,
        with_companions: bool,
    ) -> bool {
        let unheld = Held { times: times.clone(), nodes: BTreeSet::new() };
        self.earmarks.reservations.insert(id, unheld.clone());
        let peak = self.still_to_come(times);
        if peak.is_zero() {
            return true;
        }
        let types = self
            .earmarks
            .companions
            .get(&id)
            .filter(|_| with_companions)
            .cloned()
            .unwrap_or_default();
        let Some(nodes) = self.fewest_nodes(id, times, &peak, previous) else { return false };
        let mut shares = split(id, &peak, &types, &nodes);
        let smaller = |size: &Resource| {
            if size.is_zero() { Resource::ZERO } else { peak.saturating_sub(size) }
        };
        if self.rest_of_time().is_some_and(|rest| times.portion(rest, smaller).is_none()) {
            // Shares that are alike then have one profile.
            for (_, share) in &mut shares {
                share.before = Resource::ZERO;
            }
        }
        let shares =
            shares.into_iter().filter_map(|(node, share)| Some((self.fleet.get(node)?, share)));
        let fits = self.earmarks.insert(shares, self.now);
        if !fits {
            self.drop_shares(id);
            self.earmarks.reservations.insert(id, unheld);
        }
        fits
    }

    /// Takes the node that holds most of what is still missing, until nothing is. Among equals it takes one that running jobs leave
    /// clear or leave soonest, then one that the reservation had, one that is held anyway, the smallest, and the newest.
    fn fewest_nodes(
        &self,
        id: ReservationId,
        times: &Reservation,
        peak: &Resource,
        previous: &BTreeSet<NodeId>,
    ) -> Option<Vec<Candidate<'_>>> {
        let rest = self.rest_of_time()?;
        let opens =
            times.occurrences(rest).find(|(_, size)| !size.is_zero())?.0.start().max(self.now);
        let mut taken = HashMap::new();
        let open = self.nodes().filter(|node| node.status() == NodeStatus::Open).map(|node| {
            let lasting = self.lasting(node);
            let usable = self.earmarks.profile(node.id()).map_or_else(
                || lasting.clone(),
                |profile| {
                    lasting.saturating_sub(
                        taken
                            .entry(Arc::as_ptr(profile))
                            .or_insert_with(|| profile.taken_during(times, rest)),
                    )
                },
            );
            let is_in_the_way = |job: &Allocation| {
                job.planned_end() > Some(opens)
                    && job.request.reservation() != Some(id)
                    && !job.request.is_permanent()
            };
            let clear = usable.saturating_sub(&self.held_by(node, is_in_the_way));
            let jobs = node.jobs().filter_map(|job| self.job(job)).filter(|job| is_in_the_way(job));
            let busy_until = jobs.filter_map(Allocation::planned_end).fold(Time::MIN, Time::max);
            Some(Candidate { node, lasting, usable, clear, busy_until })
        });
        let mut candidates: Vec<_> = open.collect();
        let merit = |candidate: &Candidate<'_>, missing: &Resource| {
            let gain = |room: &Resource| {
                let part = room.each_min(missing);
                // Devices count for most, so that a job which needs several finds them together.
                (
                    part.get(GPU),
                    part.used().map(|(kind, _)| share(&part, peak, kind).max(1)).sum::<i64>(),
                )
            };
            let (node, capacity) = (candidate.node.id(), candidate.node.spec().capacity());
            let is_clear = gain(&candidate.clear) == gain(&candidate.usable);
            let size = (capacity.get(GPU), capacity.cpu(), capacity.memory());
            let is_held = self.earmarks.profile(node).is_some();
            let wait = if is_clear { Time::MIN } else { candidate.busy_until };
            (
                gain(&candidate.usable),
                Reverse(wait),
                gain(&candidate.clear),
                previous.contains(&node),
                is_held,
                Reverse(size),
                Reverse(candidate.busy_until),
                node,
            )
        };
        let mut missing = peak.clone();
        let mut best: BinaryHeap<_> = candidates
            .iter()
            .flatten()
            .map(|candidate| merit(candidate, peak))
            .zip(0_usize..)
            .collect();
        let mut chosen = Vec::new();
        while !missing.is_zero() {
            let (known, index) = best.pop()?;
            let present = merit(candidates[index].as_ref()?, &missing);
            // A node's gain only falls as others are chosen, so one whose merit is up to date is the best.
            if present != known {
                best.push((present, index));
            } else if present.0.1 == 0 {
                return None;
            } else {
                let candidate = candidates[index].take()?;
                missing = missing.saturating_sub(&candidate.usable);
                chosen.push(candidate);
            }
        }
        Some(chosen)
    }

    /// What is in service on `node`, less its permanent work.
    fn lasting(&self, node: &Node) -> Resource {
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

/// Splits a reservation's `peak` among the nodes that were chosen for it. Devices fill the nodes in order, and the other types go with
/// the devices as far as there is room. The shares also keep their part of the node in these other `types`.
fn split(
    id: ReservationId,
    peak: &Resource,
    types: &Resource,
    nodes: &[Candidate<'_>],
) -> Vec<(NodeId, Share)> {
    let scaled = |amounts: &Resource, part, whole| {
        Ratio::new(part, whole)
            .and_then(|ratio| amounts.checked_scale(ratio, Rounding::Down))
            .unwrap_or_default()
    };
    let mut missing = peak.clone();
    let with_devices = nodes.iter().map(|candidate| {
        let slots = missing.get(GPU).min(candidate.usable.get(GPU));
        let amounts = scaled(peak, slots, peak.get(GPU)).each_min(&candidate.usable);
        missing = missing.saturating_sub(&amounts);
        amounts
    });
    let with_devices: Vec<_> = with_devices.collect();
    let mut before = Resource::ZERO;
    let shares =
        nodes.iter().zip(with_devices).map(|(Candidate { node, lasting, usable, .. }, amounts)| {
            let more = usable.saturating_sub(&amounts).each_min(&missing);
            missing -= &more;
            let most = amounts + &more;
            let companions = scaled(&lasting.in_types_of(types), most.get(GPU), lasting.get(GPU))
                .each_min(usable);
            let share = Share {
                reservation: id,
                before: before.clone(),
                most,
                companions,
                during: Interval::ALL,
                is_pin: false,
            };
            before += &share.most;
            (node.id(), share)
        });
    shares.collect()
}
