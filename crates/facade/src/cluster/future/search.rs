//! Finding the earliest time at which a job fits, and on which nodes and devices.

use std::cmp::Reverse;
use std::collections::BinaryHeap;

use addr_alloc::Strategy;
use opportunistic::NodeId;
use resource_types::{Interval, Resource, Span, Time};
use smallvec::SmallVec;

use super::{Future, LAST_BEFORE_FAR, Occupancy, TICK, window};
use crate::cluster::earmarks::Profile;
use crate::cluster::pool::Commitment;
use crate::cluster::{Cluster, PooledForecast};
use crate::node::Node;
use crate::placement::{Bin, Site, Sites, fit_parts, on_fewest_nodes, share};
use crate::request::{Part, Request};

/// How many steps for each node a search may take after the last time limit of any job or booking. Only reservations
/// are in the way by then, and a search that runs out of steps assumes that they always will be, as with pins that
/// never leave a gang's nodes free together.
const MAX_STEPS_PAST_HORIZON: usize = 256;

/// In place of an index in the queue of recounts, it stands for all the counts that have not been queued yet.
const THE_REST: usize = usize::MAX;

/// One in so many counts is looked at to guess how far a search will get.
const SAMPLED: usize = 16;

/// The working state of a search. It is kept between searches, so that they do not allocate.
#[derive(Debug, Clone, Default)]
pub(super) struct Scratch {
    /// One count for each part of the job on each node that might have room for it.
    counts: Vec<NodeCount>,
    /// For each of the search's parts, the sum of the containers in its counts.
    totals: Vec<u64>,
    /// When each count is next due for a recount, with its index in `counts`, soonest first. An entry whose time
    /// differs from the count's `recount_at` is stale.
    recount_queue: BinaryHeap<Reverse<(Time, usize)>>,
    /// The indices of the counts that have been above zero since the candidates were last recounted together.
    candidates: Vec<usize>,
    /// The time that the last search had reached when it ran out of steps, if it did.
    gave_up_at: Option<Time>,
    /// For each node, when the last search for a gang found room there. Most gangs ask for the same size, a whole node,
    /// so the answer can often be used again.
    cached_starts: Vec<CachedStart>,
}

/// The time `from` which the running jobs on a node leave the amounts of `size` free. It is valid while the node is at
/// this `version`.
#[derive(Debug, Clone, Default)]
struct CachedStart {
    version: u64,
    size: Resource,
    from: Option<Time>,
}

/// How many containers of one part could start on one node.
#[derive(Debug, Clone, Copy)]
struct NodeCount {
    node: NodeId,
    /// The part's index in [`Search::parts`].
    part: usize,
    containers: u32,
    /// The start time for which `containers` was counted.
    counted_at: Time,
    /// The node has room for no more containers before this time. `None` means none before the search ends.
    recount_at: Option<Time>,
    /// Whether this count is listed in [`Scratch::candidates`].
    is_candidate: bool,
    /// Whether it has been in [`Scratch::recount_queue`].
    is_queued: bool,
}

/// One search for a job's earliest start.
struct Search<'a> {
    future: &'a Future,
    cluster: &'a Cluster,
    request: &'a Request,
    /// The job's parts, followed by a merged part that stands for those that need nodes of their own, if there are
    /// several. Each part must fit by itself before all can fit together.
    parts: &'a [Part],
    /// Only starts before this time are wanted.
    before: Time,
}

impl Future {
    /// The earliest booking on `nodes` that starts in `from..before` and before the far future. Of alternatives that can start at the same time,
    /// the first is booked. The nodes may be those that any of them could use.
    pub(crate) fn earliest(
        &mut self,
        cluster: &Cluster,
        request: &Request,
        nodes: &[NodeId],
        from: Time,
        before: Time,
    ) -> Option<Occupancy> {
        if !request.is_open() {
            return self.earliest_for(cluster, request, nodes, from, before);
        }
        let (mut best, mut gave_up_at) = (None::<Occupancy>, None);
        for request in request.alternatives() {
            let (nodes, before) = (
                cluster.allowed_among(&request, nodes),
                best.as_ref().map_or(before, |best| best.start),
            );
            best = self.earliest_for(cluster, &request, &nodes, from, before).or(best);
            gave_up_at = gave_up_at.into_iter().chain(self.scratch.gave_up_at).min();
        }
        self.scratch.gave_up_at = gave_up_at;
        best
    }

    fn earliest_for(
        &mut self,
        cluster: &Cluster,
        request: &Request,
        nodes: &[NodeId],
        from: Time,
        before: Time,
    ) -> Option<Occupancy> {
        let mut scratch = std::mem::take(&mut self.scratch);
        let mut before = before.min(LAST_BEFORE_FAR);
        scratch.gave_up_at = None;
        let booking = cluster.fleet.cheapest(request, nodes, |request, nodes| {
            let merged = request.merged_apart().map(|merged| [request.parts(), &[merged]].concat());
            let parts = merged.as_deref().unwrap_or(request.parts());
            let booking = Search { future: self, cluster, request, parts, before }.run(
                &mut scratch,
                nodes,
                from,
            )?;
            before = booking.start.saturating_add(TICK);
            // Among the domains with the earliest start, the one with room for the fewest containers wins.
            Some((booking.start, scratch.totals.iter().sum::<u64>(), booking))
        });
        self.scratch = scratch;
        booking
    }

    /// The time that the last search had reached when it ran out of steps, if it did.
    pub(crate) fn gave_up_at(&self) -> Option<Time> {
        self.scratch.gave_up_at
    }

    /// Whether `node` has the least amounts that any of the job's containers needs, at the instant before `time`.
    pub(crate) fn has_amounts_just_before(
        &self,
        request: &Request,
        node: NodeId,
        time: Time,
    ) -> bool {
        let instant = Interval::starting(time.saturating_sub(TICK), TICK).ok();
        instant
            .and_then(|instant| self.nodes[node].amounts(instant))
            .is_some_and(|free| request.least_size().fits_in(&free))
    }

    /// A quick test that returns false only if not even one container could start on `node` between now and `before`.
    pub(crate) fn may_start(
        &self,
        cluster: &Cluster,
        request: &Request,
        node: NodeId,
        before: Time,
    ) -> bool {
        let (parts, before) = (request.parts(), before.min(LAST_BEFORE_FAR));
        let search = Search { future: self, cluster, request, parts, before };
        search.bounds(cluster.now()).is_some_and(|(duration, within)| {
            let start = self.nodes[node].earliest_amounts(&request.least_size(), duration, within);
            start.is_some_and(|start| start < search.before)
        })
    }
}

impl Scratch {
    /// Most searches end after about as many nodes as the gang has, so only some times as many are put in order at first.
    fn queue_first_recounts(&mut self, gang: u32) {
        let mut sample: SmallVec<[_; 64]> =
            self.counts.iter().step_by(SAMPLED).filter_map(|count| count.recount_at).collect();
        let rank = 2 * gang as usize / SAMPLED + 3;
        let cut = (rank < sample.len() / 2).then(|| *sample.select_nth_unstable(rank).1);
        self.recount_queue.clear();
        self.queue_recounts(|count| cut.is_none() || count.recount_at <= cut);
        self.recount_queue.extend(cut.map(|cut| Reverse((cut.saturating_add(TICK), THE_REST))));
    }

    fn queue_recounts(&mut self, is_wanted: impl Fn(&NodeCount) -> bool) {
        let wanted = self.counts.iter_mut().enumerate().filter(|(_, count)| is_wanted(count));
        self.recount_queue.extend(wanted.filter_map(|(index, count)| {
            count.is_queued = true;
            Some(Reverse((count.recount_at?, index)))
        }));
    }
}

impl Search<'_> {
    /// Sweeps forward from `time`, keeping an upper bound on how many containers fit on each node. Once the bounds add
    /// up to the gang, it counts those nodes again, since a booking may have come in the way since their last count.
    fn run(&self, scratch: &mut Scratch, nodes: &[NodeId], mut time: Time) -> Option<Occupancy> {
        let mut steps_left = MAX_STEPS_PAST_HORIZON * nodes.len();
        self.seed_counts(scratch, nodes, time)?;
        loop {
            let soonest = scratch.recount_queue.peek().map(|&Reverse(soonest)| soonest);
            let lacks_containers = self.lacks_containers(scratch);
            if let Some((next, index)) =
                soonest.filter(|&(next, _)| lacks_containers || next <= time)
            {
                scratch.recount_queue.pop();
                if index == THE_REST {
                    scratch.queue_recounts(|count| !count.is_queued);
                    continue;
                } else if scratch.counts[index].recount_at != Some(next) {
                    continue;
                }
                time = time.max(next);
                if self.recount(scratch, index, time) > 0 && !scratch.counts[index].is_candidate {
                    scratch.counts[index].is_candidate = true;
                    scratch.candidates.push(index);
                }
            } else if lacks_containers || time >= self.before {
                return None;
            } else if let Some(commitment) =
                self.future.commitment(self.cluster, self.request, time)
            {
                let mut candidates = std::mem::take(&mut scratch.candidates);
                candidates.retain(|&index| {
                    if scratch.counts[index].counted_at < time {
                        self.recount(scratch, index, time);
                    }
                    let count = &mut scratch.counts[index];
                    count.is_candidate = count.containers > 0;
                    count.is_candidate
                });
                scratch.candidates = candidates;
                if !self.lacks_containers(scratch) {
                    match self.choose_sites(scratch, time) {
                        Some(sites) => {
                            return Some(self.future.new_booking(self.request, commitment, sites));
                        }
                        None => time = self.next_change(scratch, time)?,
                    }
                }
            } else {
                time = self.next_pooled_start(time)?;
            }
            if time > self.future.horizon {
                if steps_left == 0 {
                    scratch.gave_up_at.get_or_insert(time);
                    return None;
                }
                steps_left -= 1;
            }
        }
    }

    /// Whether the counts of some part add up to fewer containers than it has.
    #[inline]
    fn lacks_containers(&self, scratch: &Scratch) -> bool {
        scratch.totals.iter().zip(self.parts).any(|(&total, part)| total < part.gang().into())
    }

    /// The next start worth trying when the parts fit one by one at `time`, but not together: the first time at which a
    /// candidate node changes or a recount is due.
    fn next_change(
        &self,
        Scratch { counts, recount_queue, candidates, .. }: &Scratch,
        time: Time,
    ) -> Option<Time> {
        let nodes = candidates.iter().map(|&index| &self.future.nodes[counts[index].node]);
        let profiles = candidates
            .iter()
            .filter_map(|&index| self.cluster.earmarks.profile(counts[index].node));
        let changes = nodes
            .filter_map(|node| node.next_change(time))
            .chain(profiles.filter_map(|profile| profile.next_change(time)));
        changes
            .chain(recount_queue.peek().map(|&Reverse((next, _))| next))
            .min()
            .filter(|&next| next > time)
    }

    /// Resets `scratch`, and schedules each node's first count for the time at which it first has the amounts of one
    /// container. Returns `None` if the search can find nothing.
    fn seed_counts(&self, scratch: &mut Scratch, nodes: &[NodeId], from: Time) -> Option<()> {
        let (duration, mut within) = self.bounds(from)?;
        // For one container with no devices, on a node with no earmarks, amounts alone decide. A node whose start is
        // later than the best so far is then of no interest.
        let is_ordinary = self.request.reservation().is_none();
        let amounts_decide = self.request.gang() == 1
            && !self.request.uses_devices()
            && is_ordinary
            && !self.cluster.keeps_amounts()
            && !self.future.may_have_conflicts(self.request);
        scratch.counts.clear();
        scratch.candidates.clear();
        scratch.cached_starts.resize_with(self.future.nodes.len(), CachedStart::default);
        scratch.totals.clear();
        scratch.totals.resize(self.parts.len(), 0);
        let is_gang = self.request.gang() > 1;
        for (part_index, part) in self.parts.iter().enumerate() {
            let mut last_gap: Option<(&Profile, Option<Time>)> = None;
            for &node in nodes.iter().filter(|&&node| part.allows(node)) {
                let profile = self.cluster.earmarks.profile(node).filter(|_| is_ordinary);
                if let Some(profile) = profile
                    .filter(|profile| last_gap.is_none_or(|(last, _)| !last.is_like(profile)))
                {
                    last_gap = Some((profile, profile.first_gap(part.size(), duration, from)));
                }
                let Some(gap) = profile.and(last_gap).map_or(Some(from), |(_, gap)| gap) else {
                    continue;
                };
                // A booking that is being moved may list a node that has left the cluster.
                let (Some(future), size) = (self.future.nodes.get(node), part.size()) else {
                    continue;
                };
                let next = if is_gang && future.booked.is_empty() {
                    let cached = &mut scratch.cached_starts[self.future.nodes.position(node)?];
                    if cached.version != future.version || cached.size != *size {
                        let from = future.earliest_amounts(size, TICK, Interval::ALL);
                        *cached = CachedStart { version: future.version, size: size.clone(), from };
                    }
                    cached.from.map(|start| start.max(from))
                } else {
                    future.earliest_amounts(size, duration, within)
                };
                let next = next.map(|next| next.max(gap));
                if let Some(start) = next.filter(|&next| next < self.before) {
                    if amounts_decide
                        && profile.is_none()
                        && let Some(run) = window(start, duration)
                        && run.end() < within.end()
                    {
                        scratch.counts.retain(|count| count.recount_at < next);
                        within = Interval::new(from, run.end()).ok()?;
                    }
                    scratch.counts.push(NodeCount {
                        node,
                        part: part_index,
                        containers: 0,
                        counted_at: from,
                        recount_at: next,
                        is_candidate: false,
                        is_queued: false,
                    });
                }
            }
        }
        scratch.queue_first_recounts(self.request.gang());
        Some(())
    }

    /// The job's duration, and the interval that contains every run of it that starts in `from..self.before`.
    fn bounds(&self, from: Time) -> Option<(Span, Interval)> {
        let limit = self.request.time_limit();
        let last =
            window(self.before.saturating_sub(TICK), limit).filter(|_| from < self.before)?;
        let duration = if window(from, limit)?.end() == Time::MAX { Span::MAX } else { limit };
        Some((duration, Interval::new(from, last.end()).ok()?))
    }

    /// Brings the count at `index` up to `time`, schedules its next recount, and returns its new number of containers.
    fn recount(&self, scratch: &mut Scratch, index: usize, time: Time) -> u32 {
        let count = &mut scratch.counts[index];
        let (containers, next) =
            self.count(count.node, &self.parts[count.part], time).unwrap_or_default();
        let next = next.filter(|&next| next < self.before);
        let total = &mut scratch.totals[count.part];
        *total = *total - u64::from(count.containers) + u64::from(containers);
        if let Some(next) = next.filter(|_| next != count.recount_at) {
            scratch.recount_queue.push(Reverse((next, index)));
        }
        *count = NodeCount { containers, counted_at: time, recount_at: next, ..*count };
        containers
    }

    /// How many containers of `part` can start on node `id` at `time`, and a later time before which no more can.
    fn count(&self, id: NodeId, part: &Part, time: Time) -> Option<(u32, Option<Time>)> {
        let (request, node) = (self.request, &self.future.nodes[id]);
        let ((duration, within), window) =
            (self.bounds(time)?, window(time, request.time_limit())?);
        if let Some(end) = self.future.conflicts_end(self.cluster, id, request, window) {
            return Some((0, Some(end)));
        } else if let Some(earmarks) = self.cluster.earmarks.before(id, window.end()) {
            return self.count_beside_earmarks(id, &earmarks.profile, part, time);
        }
        let most = part.most_on_a_node();
        let by_amounts = part.size().count_in(&node.amounts(window)?);
        let by_amounts = by_amounts
            .and_then(|count| count.try_into().ok())
            .map_or(most, |count| most.min(count));
        let mut count = by_amounts;
        if part.devices() > 0 && count > 0 {
            count = node.room(window, true)?.count_up_to(part, by_amounts);
        }
        let next = if count == most {
            None
        } else if count == by_amounts {
            node.earliest_amounts(
                &part.size().saturating_mul(u64::from(count) + 1),
                duration,
                within,
            )
        } else {
            node.earliest_devices(part, count, duration, within)
        };
        Some((count, next))
    }

    /// Like [`Self::count`], for a node on which reservations hold room.
    fn count_beside_earmarks(
        &self,
        id: NodeId,
        profile: &Profile,
        part: &Part,
        time: Time,
    ) -> Option<(u32, Option<Time>)> {
        let Self { future, cluster, request, .. } = *self;
        let ((duration, within), window) =
            (self.bounds(time)?, window(time, request.time_limit())?);
        let is_ordinary = request.reservation().is_none();
        let gap_for = |needed: &Resource| {
            if is_ordinary { profile.first_gap(needed, duration, time) } else { Some(time) }
        };
        let first = future.nodes[id]
            .earliest_amounts(part.size(), duration, within)?
            .max(gap_for(part.size())?);
        if first > time {
            return Some((0, Some(first)));
        }
        let count = future
            .room_beside_earmarks(cluster, request, &self.commitment_alone(time)?, id, window)?
            .count(part);
        let next = || {
            let needed = part.size().saturating_mul(u64::from(count) + 1);
            let next = future.nodes[id]
                .earliest_amounts(&needed, duration, within)?
                .max(gap_for(&needed)?);
            if next > time {
                Some(next)
            } else {
                future.next_beside_earmarks(
                    profile,
                    is_ordinary.then_some(&needed),
                    duration,
                    id,
                    time,
                )
            }
        };
        Some((count, (count < part.most_on_a_node()).then(next).flatten()))
    }

    /// What the job would take from `start` on if no other work drew on its reservation.
    fn commitment_alone(&self, start: Time) -> Option<Commitment> {
        Some(self.cluster.pool.commitment_alone(
            self.request,
            Interval::starting(start, self.request.time_limit()).ok()?,
        ))
    }

    /// The next start worth trying when the pooled amounts have no room for a start at `time`.
    fn next_pooled_start(&self, time: Time) -> Option<Time> {
        let (load, plan, request) = (self.future.load.as_ref()?, self.cluster.plan(), self.request);
        let Some(id) = request.reservation() else {
            if !self.future.spares_far_bookings(self.cluster, request, time) {
                return None;
            }
            let forecast = PooledForecast { busy: &load.busy, ..self.cluster.forecast() };
            return forecast.earliest(
                &request.total(),
                request.time_limit(),
                time.checked_add(TICK)?,
            );
        };
        match plan.occurrences(id, Interval::new(time, Time::MAX).ok()?).next()?.0.start() {
            opens if opens > time => Some(opens),
            _ => plan.next_change(time).into_iter().chain(load.next_change(time)).min(),
        }
    }

    /// Picks the job's sites among the candidates: first those of its reservation and those that it prefers, and then those with the least free now, which
    /// leaves the idle ones to backfill. A booking that is already due takes the nodes with the most free instead,
    /// since the others are running jobs past their limits.
    fn choose_sites(
        &self,
        Scratch { counts, candidates, .. }: &mut Scratch,
        time: Time,
    ) -> Option<Sites> {
        let request = self.request;
        let free = |node: &Node, part: &Part| {
            let (room, capacity) = (node.reclaimable()?, node.spec().capacity());
            Some(
                part.size()
                    .used()
                    .map(|(kind, _)| share(room.amounts(), capacity, kind))
                    .sum::<i64>(),
            )
        };
        candidates.sort_by_cached_key(|&index| {
            let NodeCount { node: id, part, .. } = counts[index];
            let free =
                self.cluster.node(id).and_then(|node| free(node, &self.parts[part])).unwrap_or(0);
            let is_own =
                request.reservation().is_some_and(|own| self.cluster.earmarks.has_share(id, own));
            (
                !is_own,
                !request.prefers(id),
                if time > self.cluster.now() { free } else { -free },
                id,
            )
        });
        let (mut sites, window) = (Sites::new(), window(time, request.time_limit())?);
        let candidates = candidates.iter().map(|&index| counts[index]);
        let commitment = self.commitment_alone(time)?;
        let room = |node| {
            self.future.room_beside_earmarks(self.cluster, request, &commitment, node, window)
        };
        let Some(part) = request.only_part() else {
            let nodes = |part| {
                candidates.clone().filter(move |count| count.part == part).map(|count| count.node)
            };
            return fit_parts(request, Strategy::Pack, nodes, |node| room(node).map(Bin::from))
                .ok();
        };
        if part.is_tasks() {
            return on_fewest_nodes(
                part,
                candidates.map(|count| (count.node, count.containers)),
                room,
            );
        }
        for NodeCount { node, containers, .. } in candidates {
            let wanted = (part.gang() as usize - sites.len()).min(containers as usize);
            if part.devices() == 0 {
                sites.extend((0..wanted).map(|_| Site::new(node, [])));
            } else if wanted > 0 {
                let mut room = room(node)?;
                for _ in 0..wanted {
                    sites.push(Site::on(node, room.pack(part)?));
                }
            }
        }
        sites.sort_by_key(Site::node);
        Some(sites)
    }
}
