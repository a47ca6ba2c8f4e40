//! When and where a job could start.

use std::borrow::Cow;

use opportunistic::NodeId;
use resource_types::{Span, Time};

use super::{Backfill, Bookings, Standing, Status};
use crate::cluster::{Cluster, FAR_FUTURE, Occupancy};
use crate::queue::job::JobKey;
use crate::queue::lists::{GroupId, WaitLists};
use crate::queue::rules;
use crate::request::Request;
use crate::tenants::Accounts;

impl Bookings {
    /// The earliest booking that `request` can get on `nodes`, beside the firm ones.
    pub(in crate::queue) fn search(
        &mut self,
        request: &Request,
        nodes: &[NodeId],
        cluster: &Cluster,
    ) -> Standing {
        let now = cluster.now();
        if let Some(found) = self.earliest(request, nodes, now, FAR_FUTURE, cluster) {
            // The future does not show opportunistic work, which need never leave.
            let is_blocked = || {
                !request.may_preempt()
                    && cluster.try_propose_at(&request.choose(found.chosen), &found.sites).is_none()
            };
            return if found.start <= now && is_blocked() {
                Standing::Unbookable { retry: now }
            } else if found.start.saturating_since(now) <= self.window {
                Standing::Booked(found)
            } else {
                Standing::BehindOthers { retry: found.start.saturating_sub(self.window) }
            };
        }
        // Only a search that fails even with no other work has not failed because of jobs with no limit.
        let idle = self.idle_future.get_or_insert_with(|| self.future.idle(cluster));
        if idle.earliest(cluster, request, nodes, now, FAR_FUTURE).is_none() {
            let halfway = |end: Time| Time::from_millis(end.as_millis().midpoint(now.as_millis()));
            let retry = idle.gave_up_at().map_or(Time::MAX, halfway);
            return Standing::Unbookable {
                retry: if cluster.could_make_way(request) { now } else { retry },
            };
        }
        match self.future.far(cluster, request, nodes) {
            Some(found) if self.window == Span::MAX => Standing::Booked(found),
            None if request.reservation().is_some() => Standing::Unbookable { retry: now },
            _ => Standing::BehindOthers { retry: Time::MAX },
        }
    }

    /// Brings a job's standing up to date, and returns another if the job should have that instead. Its own is then lifted.
    ///
    /// A booking keeps its nodes unless it no longer fits there or can start earlier, so that looking again changes nothing.
    /// Only the `gained` nodes can let it start earlier, or any if that is `None`.
    pub(in crate::queue) fn review(
        &mut self,
        key: JobKey,
        gained: Option<&[NodeId]>,
        lists: &WaitLists,
        cluster: &Cluster,
    ) -> Option<Standing> {
        let (now, was_firm) = (cluster.now(), self.jobs[key].status == Status::Firm);
        let (request, nodes) = (lists[key].wanted(), lists.nodes_of(key));
        let is_in_crowd = lists.footprint_of(key).is_some_and(|(_, member)| member.is_some());
        let own =
            gained.filter(|_| is_in_crowd).map(|gained| cluster.allowed_among(request, gained));
        let gained = own.as_deref().or(gained);
        // The jobs ahead may have taken the room of a booking while it was lifted.
        let is_valid = was_firm || self.recheck(key, lists, cluster);
        let standing = &self.jobs[key].standing;
        let is_worth_a_search = match *standing {
            _ if !is_valid => true,
            Standing::Booked(ref booked) if booked.start < FAR_FUTURE => {
                let start = booked.start;
                if start <= now
                    || gained
                        .is_some_and(|gained| !self.may_move_up(request, booked, gained, cluster))
                {
                    return None;
                }
                self.set_status(key, Status::Lifted);
                let nodes = gained.filter(|_| request.is_one_container()).unwrap_or(nodes);
                return self.earliest(request, nodes, now, start, cluster).map(Standing::Booked);
            }
            // The jobs ahead may also have made its nodes a worse choice than others.
            Standing::Booked(_) if !was_firm => true,
            Standing::Unbookable { retry } => retry <= now,
            _ => {
                let may_help = |&node: &NodeId| {
                    standing.occupancy().is_some_and(|booked| booked.is_on(node))
                        || self.future.may_start_far(cluster, request, node)
                        || self.future.may_start(cluster, request, node, FAR_FUTURE)
                };
                standing.due() <= now || gained.is_none_or(|gained| gained.iter().any(may_help))
            }
        };
        if !is_worth_a_search {
            return None;
        }
        self.set_status(key, Status::Lifted);
        Some(self.search(request, nodes, cluster))
            .filter(|found| !is_valid || *found != self.jobs[key].standing)
    }

    /// Under `conservative`, makes the lifted bookings fit again after a delay or a loss. In the order of their starts, each
    /// slides along its own nodes; those whose nodes are gone take what is then left. Returns the bookings that have moved,
    /// as they were.
    pub(in crate::queue) fn repair(
        &mut self,
        lists: &WaitLists,
        cluster: &Cluster,
    ) -> Vec<Occupancy> {
        let mut lifted: Vec<_> =
            self.keys().filter(|&key| self.jobs[key].status == Status::Lifted).collect();
        lifted.sort_by_key(|&key| {
            (self.occupancy(key).map(|booked| booked.start), &self.jobs[key].rank)
        });
        let near = lifted.partition_point(|&key| {
            self.occupancy(key).is_none_or(|booked| booked.start < FAR_FUTURE)
        });
        let mut moved = Vec::new();
        for keys in [&lifted[..near], &lifted[near..]] {
            let mut displaced = Vec::new();
            for &key in keys {
                let (request, Some(old)) =
                    (&self.jobs[key].request.clone(), self.occupancy(key).cloned())
                else {
                    self.set_status(key, Status::Firm);
                    continue;
                };
                let from = old.start.max(cluster.now());
                let slid =
                    self.future.occupancy_at(cluster, request, from, &old.sites).or_else(|| {
                        let nodes: Vec<_> = old.nodes().collect();
                        self.earliest(
                            request,
                            &cluster.allowed_among(request, &nodes),
                            from,
                            FAR_FUTURE,
                            cluster,
                        )
                    });
                match slid {
                    Some(slid) => {
                        moved.extend(self.replace(
                            key,
                            Standing::Booked(slid),
                            Status::Firm,
                            lists,
                        ));
                    }
                    None => displaced.push(key),
                }
            }
            for key in displaced {
                // Under a tenant's limit, only the alternative that it has is known to fit.
                let is_limited = cluster.accounts().is_some_and(Accounts::has_limits);
                let request =
                    if is_limited { &self.jobs[key].request } else { &lists[key].request }.clone();
                let nodes = lists.lanes()[self.jobs[key].lane].nodes();
                let nodes = request.chosen().map_or(Cow::Borrowed(nodes), |_| {
                    cluster.allowed_among(&request, nodes).into()
                });
                let standing = self.search(&request, &nodes, cluster);
                moved.extend(self.replace(key, standing, Status::Firm, lists));
            }
        }
        moved
    }

    /// A booking for `request` at the time and sites of `old`, if it fits there beside the firm ones.
    pub(in crate::queue) fn same_place(
        &self,
        request: &Request,
        old: &Occupancy,
        cluster: &Cluster,
    ) -> Option<Standing> {
        self.future.occupancy_at(cluster, request, old.start, &old.sites).map(Standing::Booked)
    }

    /// Notes that no job of `group` with this `limit`, or a longer one, can be booked before `retry`.
    pub(in crate::queue) fn note_unbookable(&mut self, group: GroupId, limit: Span, retry: Time) {
        self.unbookable_groups.insert(group, (limit, retry));
    }

    /// The shortest limit with which a job of `group` that awaits a turn is known to be unbookable.
    pub(in crate::queue) fn unbookable_from(&self, group: GroupId) -> Option<Span> {
        self.unbookable_groups.get(&group).map(|&(limit, _)| limit)
    }

    /// Forgets, and returns, the unbookable groups whose time for another try has come.
    pub(in crate::queue) fn take_groups_to_retry(
        &mut self,
        now: Time,
    ) -> impl Iterator<Item = GroupId> {
        self.unbookable_groups
            .extract_if(move |_, (_, retry)| *retry <= now)
            .map(|(group, _)| group)
    }

    /// Puts `standing` in place of the job's own. Returns the old booking if the new one has another time or other sites.
    fn replace(
        &mut self,
        key: JobKey,
        standing: Standing,
        status: Status,
        lists: &WaitLists,
    ) -> Option<Occupancy> {
        match (&mut self.jobs[key].standing, standing) {
            (Standing::Booked(old), Standing::Booked(new))
                if (old.start, old.chosen, &old.sites) == (new.start, new.chosen, &new.sites) =>
            {
                *old = new;
                self.set_status(key, status);
                None
            }
            (_, standing) => {
                let old = self.remove(key);
                self.insert(key, standing, status, lists);
                old?.into_occupancy()
            }
        }
    }

    /// Lifts a standing that is not firm, and says whether it still holds. A booking that is late slides to the present.
    fn recheck(&mut self, key: JobKey, lists: &WaitLists, cluster: &Cluster) -> bool {
        self.set_status(key, Status::Lifted);
        let Some(job) = self.jobs.get_mut(key) else { return true };
        let Standing::Booked(old) = &mut job.standing else { return true };
        if (cluster.now()..FAR_FUTURE).contains(&old.start) {
            return self.future.renew(cluster, &job.request, old);
        }
        let start = old.start.max(cluster.now());
        let checked = self.future.occupancy_at(cluster, &job.request, start, &old.sites);
        checked
            .map(|checked| self.replace(key, Standing::Booked(checked), Status::Lifted, lists))
            .is_some()
    }

    /// False if none of the `gained` nodes can let a booking start earlier.
    fn may_move_up(
        &self,
        request: &Request,
        booked: &Occupancy,
        gained: &[NodeId],
        cluster: &Cluster,
    ) -> bool {
        // On its own nodes, a firm booking looks like a lack of room from its start on. An earlier run that overlaps the
        // booking needs the instant before it, so that is tested instead.
        gained.iter().any(|&node| {
            (booked.is_on(node) && self.future.has_amounts_just_before(request, node, booked.start))
                || self.future.may_start(cluster, request, node, booked.start)
        })
    }

    /// The earliest booking on `nodes` that starts in `from..before`, at a time that its counters and the [rules] allow.
    fn earliest(
        &mut self,
        request: &Request,
        nodes: &[NodeId],
        mut from: Time,
        before: Time,
        cluster: &Cluster,
    ) -> Option<Occupancy> {
        let heeds_all = self.backfill == Backfill::Conservative || cluster.tenants().is_some();
        from = from.max(self.charged.free_from(request, heeds_all, cluster));
        loop {
            let found = self.future.earliest(cluster, request, nodes, from, before)?;
            match rules::check(request, found.start, cluster).and_then(rules::Hold::until) {
                Some(until) if until > found.start => from = until,
                _ => return Some(found),
            }
        }
    }
}
