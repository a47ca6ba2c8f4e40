//! The earliest time at which a job fits, and on which nodes and cards.

use std::cmp::Reverse;
use std::collections::BinaryHeap;

use addr_alloc::Strategy;
use opportunistic::NodeId;
use resource_types::{Interval, Resource, Span, Time};

use super::{Future, LAST_BEFORE_FAR, Occupancy, TICK, window};
use crate::cluster::{Cluster, PooledForecast};
use crate::node::Node;
use crate::placement::{Bin, Site, Sites, fit_parts, share};
use crate::request::{Part, Request};

/// Past the last limit only reservations are in the way. After so many tries for each node there, they are taken to
/// be so for good, as pins that never free a gang's nodes together are.
const MOST_TRIES_PAST_HORIZON: usize = 256;

/// Kept between searches, so that they do not allocate.
#[derive(Debug, Clone, Default)]
pub(super) struct Scratch {
    counts: Vec<Count>,
    /// For each of the search's parts, the sum of its counts.
    totals: Vec<u64>,
    /// Each count's `next`, soonest first. An entry that no longer agrees with it is stale.
    agenda: BinaryHeap<Reverse<(Time, usize)>>,
    /// The counts that have been above zero since they were last checked together.
    found: Vec<usize>,
    gave_up_at: Option<Time>,
    /// For each node, what the last search for a gang found there. Gangs mostly want the same: a whole node.
    ready: Vec<Ready>,
}

/// From when the jobs on a node, at one version of it, leave the amounts of `size`.
#[derive(Debug, Clone, Default)]
struct Ready {
    version: u64,
    size: Resource,
    from: Option<Time>,
}

/// How many containers of one part a node holds from the time `at`. It holds no more before `next`.
#[derive(Debug, Clone, Copy)]
struct Count {
    node: NodeId,
    part: usize,
    containers: u32,
    at: Time,
    next: Option<Time>,
    /// Whether it is among the `found`.
    is_found: bool,
}

struct Search<'a> {
    future: &'a Future,
    cluster: &'a Cluster,
    request: &'a Request,
    /// The job's, and then any that stands for several of them. Each must fit by itself before all can.
    parts: &'a [Part],
    /// Only starts before this are wanted.
    before: Time,
}

impl Future {
    /// The earliest booking on `nodes` that starts in `from..before`, and short of the far future.
    pub(crate) fn earliest(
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
        let hold = cluster.fleet.cheapest(request, nodes, |request, nodes| {
            let merged = request.merged_apart().map(|merged| [request.parts(), &[merged]].concat());
            let parts = merged.as_deref().unwrap_or(request.parts());
            let hold = Search { future: self, cluster, request, parts, before }.run(
                &mut scratch,
                nodes,
                from,
            )?;
            before = hold.start.saturating_add(TICK);
            // Of the domains that are ready first, the one with the least room then.
            Some((hold.start, scratch.totals.iter().sum::<u64>(), hold))
        });
        self.scratch = scratch;
        hold
    }

    /// How far the last search got, if it ran out of tries.
    pub(crate) fn gave_up_at(&self) -> Option<Time> {
        self.scratch.gave_up_at
    }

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

    /// False if not even one container could start on `node` between now and `before`.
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

impl Search<'_> {
    /// Sweeps through time with an upper bound on what each node holds. Once the bounds add up to the gang,
    /// it counts those nodes again, since a booking may have come in the way meanwhile.
    fn run(&self, scratch: &mut Scratch, nodes: &[NodeId], mut time: Time) -> Option<Occupancy> {
        let mut tries = MOST_TRIES_PAST_HORIZON * nodes.len();
        self.begin(scratch, nodes, time)?;
        loop {
            let soonest = scratch.agenda.peek().map(|&Reverse(soonest)| soonest);
            let is_short = self.is_short(scratch);
            if let Some((next, index)) = soonest.filter(|&(next, _)| is_short || next <= time) {
                scratch.agenda.pop();
                if scratch.counts[index].next != Some(next) {
                    continue;
                }
                time = time.max(next);
                if self.recount(scratch, index, time) > 0
                    && !std::mem::replace(&mut scratch.counts[index].is_found, true)
                {
                    scratch.found.push(index);
                }
            } else if is_short || time >= self.before {
                return None;
            } else if let Some(commitment) =
                self.future.commitment(self.cluster, self.request, time)
            {
                let mut found = std::mem::take(&mut scratch.found);
                found.retain(|&index| {
                    if scratch.counts[index].at < time {
                        self.recount(scratch, index, time);
                    }
                    let count = &mut scratch.counts[index];
                    count.is_found = count.containers > 0;
                    count.is_found
                });
                scratch.found = found;
                if !self.is_short(scratch) {
                    match self.choose(scratch, time) {
                        Some(sites) => return Some(self.future.hold(commitment, sites)),
                        None => time = self.next_change(scratch, time)?,
                    }
                }
            } else {
                time = self.pool_opens(time)?;
            }
            if time > self.future.horizon {
                scratch.gave_up_at = scratch.gave_up_at.or((tries == 0).then_some(time));
                tries = tries.checked_sub(1)?;
            }
        }
    }

    #[inline]
    fn is_short(&self, scratch: &Scratch) -> bool {
        scratch.totals.iter().zip(self.parts).any(|(&total, part)| total < part.gang().into())
    }

    /// The parts fit one by one at `time`, but not together. Nor do they before the answer.
    fn next_change(
        &self,
        Scratch { counts, agenda, found, .. }: &Scratch,
        time: Time,
    ) -> Option<Time> {
        let nodes = found.iter().map(|&index| &self.future.nodes[counts[index].node]);
        let changes = nodes.filter_map(|node| node.next_change(time));
        changes
            .chain(agenda.peek().map(|&Reverse((next, _))| next))
            .min()
            .filter(|&next| next > time)
    }

    /// Notes when each node first has the amounts of one container.
    fn begin(&self, scratch: &mut Scratch, nodes: &[NodeId], from: Time) -> Option<()> {
        let (duration, mut within) = self.bounds(from)?;
        // Where amounts alone decide, no later start than the best so far is of interest.
        let is_plain =
            self.request.gang() == 1 && !self.request.uses_devices() && self.future.load.is_none();
        scratch.counts.clear();
        scratch.found.clear();
        scratch.ready.resize_with(self.future.nodes.len(), Ready::default);
        scratch.totals.clear();
        scratch.totals.resize(self.parts.len(), 0);
        let is_gang = self.request.gang() > 1;
        for (number, part) in self.parts.iter().enumerate() {
            for &node in nodes.iter().filter(|&&node| part.allows(node)) {
                // A booking that slides may have been on a node that has left.
                let (Some(future), size) = (self.future.nodes.get(node), part.size()) else {
                    continue;
                };
                let next = if is_gang && future.booked_starts.is_empty() {
                    let ready = &mut scratch.ready[self.future.nodes.position(node)?];
                    if ready.version != future.version || ready.size != *size {
                        let from = future.earliest_amounts(size, TICK, Interval::ALL);
                        *ready = Ready { version: future.version, size: size.clone(), from };
                    }
                    ready.from.map(|ready| ready.max(from))
                } else {
                    future.earliest_amounts(size, duration, within)
                };
                if let Some(start) = next.filter(|&next| next < self.before) {
                    if is_plain
                        && let Some(run) = window(start, duration)
                        && run.end() < within.end()
                    {
                        scratch.counts.clear();
                        within = Interval::new(from, run.end()).ok()?;
                    }
                    scratch.counts.push(Count {
                        node,
                        part: number,
                        containers: 0,
                        at: from,
                        next,
                        is_found: false,
                    });
                }
            }
        }
        scratch.agenda.clear();
        let nexts = scratch
            .counts
            .iter()
            .enumerate()
            .filter_map(|(index, count)| Some((count.next?, index)));
        scratch.agenda.extend(nexts.map(Reverse));
        Some(())
    }

    /// The job's duration, and the interval that holds every run that starts in `from..before`.
    fn bounds(&self, from: Time) -> Option<(Span, Interval)> {
        let limit = self.request.time_limit();
        let last =
            window(self.before.saturating_sub(TICK), limit).filter(|_| from < self.before)?;
        let duration = if window(from, limit)?.end() == Time::MAX { Span::MAX } else { limit };
        Some((duration, Interval::new(from, last.end()).ok()?))
    }

    /// Returns the new count.
    fn recount(&self, scratch: &mut Scratch, index: usize, time: Time) -> u32 {
        let count = &mut scratch.counts[index];
        let (containers, next) =
            self.count(count.node, &self.parts[count.part], time).unwrap_or_default();
        let next = next.filter(|&next| next < self.before);
        let total = &mut scratch.totals[count.part];
        *total = *total - u64::from(count.containers) + u64::from(containers);
        if let Some(next) = next.filter(|_| next != count.next) {
            scratch.agenda.push(Reverse((next, index)));
        }
        *count = Count { containers, at: time, next, ..*count };
        containers
    }

    /// How many containers can start on `id` at `time`, and a later time before which no more can.
    fn count(&self, id: NodeId, part: &Part, time: Time) -> Option<(u32, Option<Time>)> {
        let (request, node) = (self.request, &self.future.nodes[id]);
        let ((duration, within), window) =
            (self.bounds(time)?, window(time, request.time_limit())?);
        match self.unpinned(id, time)? {
            gap if gap > time => return Some((0, Some(gap))),
            _ => {}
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
            node.earliest_cards(part, count, duration, within)
        };
        Some((count, next))
    }

    /// `time` if the pins on `node` let the job start then; otherwise a later time before which they do not.
    fn unpinned(&self, node: NodeId, time: Time) -> Option<Time> {
        let (Cluster { pins, pool, .. }, request) = (self.cluster, self.request);
        if pins.nodes_of(request).is_none() {
            return pins.first_gap(node, request.time_limit(), time);
        }
        let commitment =
            pool.commitment_alone(request, Interval::starting(time, request.time_limit()).ok()?);
        if pins.allows(node, &commitment) { Some(time) } else { pins.plan(node)?.next_change(time) }
    }

    /// The pooled amounts refuse a start at `time`, and at any other before the answer.
    fn pool_opens(&self, time: Time) -> Option<Time> {
        let (load, plan, request) = (self.future.load.as_ref()?, self.cluster.plan(), self.request);
        let Some(id) = request.reservation() else {
            self.future.leaves_far_pool(self.cluster, request, time).then_some(())?;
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

    /// Takes the preferred nodes, and then those with the least free now, which leaves the idle ones to backfill.
    /// A booking that is due already wants the most free, as the others run jobs past their limits.
    fn choose(&self, Scratch { counts, found, .. }: &mut Scratch, time: Time) -> Option<Sites> {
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
        found.sort_by_cached_key(|&index| {
            let Count { node: id, part, .. } = counts[index];
            let free =
                self.cluster.node(id).and_then(|node| free(node, &self.parts[part])).unwrap_or(0);
            (!request.prefers(id), if time > self.cluster.now() { free } else { -free }, id)
        });
        let (mut sites, window) = (Sites::new(), window(time, request.time_limit())?);
        let found = found.iter().map(|&index| counts[index]);
        let Some(part) = request.only_part() else {
            let nodes = |part| {
                found.clone().filter(move |count| count.part == part).map(|count| count.node)
            };
            let bin = |node| self.future.room(node, window, request.uses_devices()).map(Bin::from);
            return fit_parts(request, Strategy::Pack, nodes, bin);
        };
        for Count { node, containers, .. } in found {
            let wanted = (part.gang() as usize - sites.len()).min(containers as usize);
            if part.devices() == 0 {
                sites.extend((0..wanted).map(|_| Site::new(node, [])));
            } else if wanted > 0 {
                let mut room = self.future.nodes[node].room(window, true)?;
                for _ in 0..wanted {
                    sites.push(Site::on(node, room.pack(part)?));
                }
            }
        }
        sites.sort_by_key(Site::node);
        Some(sites)
    }
}
