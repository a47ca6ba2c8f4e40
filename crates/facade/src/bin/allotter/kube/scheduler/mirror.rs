//! Keeping the cluster in step with the nodes, and with the pods on them.

use std::collections::{BTreeMap, BTreeSet, HashMap, HashSet};

use allotter::node::NodeStatus;
use allotter::placement::Site;
use allotter::request::{Part, SLOTS_PER_DEVICE};
use allotter::{Class, GPU, JobId, NodeId, NodeSpec, Request, Resource, Time};

use super::tracked::{Role, State};
use super::{Group, PodId, Scheduler, Stage};
use crate::kube::objects::Pod;

impl Scheduler {
    /// Takes in every change.
    pub(super) fn settle(&mut self) {
        if !self.changes.jobs.is_empty() {
            let jobs = std::mem::take(&mut self.changes.jobs);
            let pods = self
                .pods
                .iter()
                .filter(|(_, one)| one.pod.job.as_ref().is_some_and(|uid| jobs.contains(uid)));
            self.changes.pods.extend(pods.map(|(&id, _)| id));
        }
        self.take_in_sources();
        while self.has_changes() {
            let nodes = std::mem::take(&mut self.changes.nodes);
            let is_resized = nodes.iter().filter(|name| self.vacate_if_resized(name)).count() > 0;
            let has_new_rules = std::mem::take(&mut self.changes.has_new_rules)
                || (is_resized && self.model.reservations.depends_on_nodes);
            if has_new_rules {
                let reserved =
                    self.pods.iter().filter(|(_, one)| one.pod.needs.reservation.is_some());
                self.changes.pods.extend(reserved.map(|(&id, _)| id));
                self.changes.withdraws_promises = true;
            }
            let loose = self.dissolve_changed();
            for name in &nodes {
                self.change_node(name);
            }
            if has_new_rules {
                self.apply_rules();
            }
            if has_new_rules || is_resized {
                self.report_reservations();
                self.model.outdated.extend(&self.model.waiting);
                self.model.needs_purge = true;
            }
            // Their labels may be other domains now.
            if !nodes.is_empty() && !self.model.levels.is_empty() {
                let has_level =
                    |job: &&JobId| self.waiting(**job).is_some_and(|one| one.level.is_some());
                let jobs: Vec<_> = self.model.waiting.iter().filter(has_level).copied().collect();
                self.model.outdated.extend(jobs);
                self.model.needs_purge = true;
            }
            self.regroup(&loose);
            self.changes.may_have_room |= !nodes.is_empty();
            self.model.needs_schedule = true;
        }
        self.feed_queue();
    }

    pub(super) fn has_changes(&self) -> bool {
        let changes = &self.changes;
        !(changes.nodes.is_empty()
            && changes.pods.is_empty()
            && changes.gangs.is_empty()
            && changes.groups.is_empty()
            && changes.sources.is_empty())
            || changes.withdraws_promises
            || changes.has_new_rules
    }

    /// Returns whether the node has come, gone or changed its size. Its pods are then counted afresh.
    fn vacate_if_resized(&mut self, name: &str) -> bool {
        let Some(id) = self.model.node_id(name) else {
            self.changes.pods.append(&mut self.model.strays);
            return true;
        };
        let new = self.nodes.get(name).cloned().map(|node| self.node_spec(&node));
        let is_resized = self.model.cluster.node(id).map(|old| old.spec().capacity())
            != new.as_ref().map(NodeSpec::capacity);
        if is_resized {
            self.vacate(id);
        }
        is_resized
    }

    fn vacate(&mut self, node: NodeId) {
        self.model.overfull.remove(&node);
        for job in self.model.cluster.node(node).into_iter().flat_map(allotter::node::Node::jobs) {
            self.changes.withdraws_promises |= self.model.stopping.contains(&job);
            self.changes.groups.insert(job);
        }
    }

    /// A node that has gone or changed its size must be idle.
    fn change_node(&mut self, name: &str) {
        let (known, node) = (self.model.node_id(name), self.nodes.get(name).cloned());
        let spec = node.as_ref().map(|node| self.node_spec(node));
        let cluster = &mut self.model.cluster;
        let id = match (known, spec) {
            (None, spec) => spec.and_then(|spec| cluster.add_node(spec).ok()),
            (Some(id), None) => cluster.retire_node(id).ok().and(known),
            (Some(id), Some(spec)) => {
                if cluster.node(id).is_some_and(|old| *old.spec() != spec) {
                    cluster.update_node(id, spec).ok();
                }
                known
            }
        };
        let Some(id) = id else { return };
        // Room that is out of service must not count towards keeping a reservation.
        let is_closed = self.rules.reservations.is_some()
            && node.as_ref().is_some_and(|node| node.is_out_of_service());
        match cluster.node(id).map(|node| node.status() == NodeStatus::Open) {
            Some(true) if is_closed => drop(cluster.drain_node(id)),
            Some(false) if !is_closed => drop(cluster.restore_node(id)),
            _ => {}
        }
        self.model.eligibility.set_node(id, node);
    }

    /// Dissolves the groups that the changes reach, and returns the pods that then have none.
    fn dissolve_changed(&mut self) -> BTreeSet<PodId> {
        let (mut loose, mut gangs) = (BTreeSet::new(), HashSet::new());
        loop {
            if std::mem::take(&mut self.changes.withdraws_promises) {
                // Promises go first: releasing a victim would start the job that waits for it.
                let jobs: Vec<_> =
                    self.model.promised.iter().chain(&self.model.stopping).copied().collect();
                for job in jobs {
                    self.dissolve(job);
                }
                self.model.victims.clear();
            } else if let Some(gang) = self.changes.gangs.pop_first() {
                self.changes.pods.extend(self.gangs.get(&gang).into_iter().flatten());
                gangs.insert(gang);
            } else if let Some(id) = self.changes.pods.pop_first() {
                let Some(tracked) = self.pods.get(&id) else { continue };
                self.changes
                    .gangs
                    .extend(tracked.pod.gang.iter().filter(|gang| !gangs.contains(*gang)).cloned());
                self.changes.groups.extend(tracked.group);
                loose.extend(tracked.group.is_none().then_some(id));
            } else if let Some(job) = self.changes.groups.pop_first() {
                let Some(group) = self.model.groups.get(&job) else { continue };
                let is_there =
                    |id: &PodId| self.pods.get(id).is_some_and(|one| one.node().is_some());
                match (&group.stage, group.members().filter(is_there).count()) {
                    (Stage::Stopping, count) if count == group.members().count() => {}
                    // The room of a gang's pods that have left is free only once the others are jobs of their own.
                    (Stage::Promised, _) | (Stage::Stopping, 1..) => {
                        self.changes.withdraws_promises = true;
                    }
                    _ => self.dissolve(job),
                }
            } else {
                return loose;
            }
        }
    }

    pub(super) fn dissolve(&mut self, job: JobId) {
        self.model.set_timer(job, None);
        let Some(group) = self.model.groups.remove(&job) else { return };
        self.model.promised.remove(&job);
        self.model.stopping.remove(&job);

        if let Stage::Waiting(waiting) = &group.stage {
            self.stop_waiting(job, waiting);
        } else if let Ok(allocation) = self.model.cluster.release(job) {
            for node in allocation.sites().iter().map(Site::node) {
                if self.model.overfull.contains(&node) {
                    self.vacate(node);
                }
            }
        }
        for id in group.members() {
            self.model.eligibility.leave(id);
            self.model.victims.remove(&id);
            if let Some(tracked) = self.pods.get_mut(&id) {
                tracked.leave_group();
                self.changes.pods.insert(id);
            }
        }
    }

    fn regroup(&mut self, loose: &BTreeSet<PodId>) {
        // A pod whose node has gone counts against no limit, so it must not be bound should that come back.
        for id in loose {
            if let Some(tracked) = self.pods.get_mut(id)
                && let State::Unsent(node) | State::Sent(node) = &tracked.state
                && self.model.node_id(node).is_none()
            {
                tracked.state = State::Waiting;
                tracked.leave_group();
            }
        }
        let (mut placed, mut waiting) = (Vec::new(), Vec::new());
        let mut gangs = BTreeMap::<_, [Vec<PodId>; 2]>::new();
        for &id in loose {
            let tracked = &self.pods[&id];
            // A pod that is leaving is a job of its own, since the rest of its gang may stay.
            let gang = tracked.pod.gang.as_ref().filter(|_| tracked.leaves_by().is_none());
            match (tracked.node().map(|node| self.model.node_id(node)), gang) {
                _ if tracked.state == State::Succeeded => {}
                (Some(None), _) => drop(self.model.strays.insert(id)),
                (Some(_), None) => placed.push(vec![id]),
                (None, None) => waiting.push((vec![id], None)),
                (node, Some(gang)) => {
                    gangs.entry(gang).or_default()[usize::from(node.is_none())].push(id);
                }
            }
        }
        for (gang, [running, pending]) in gangs {
            placed.extend((!running.is_empty()).then_some(running));
            waiting.extend(self.starting_together(gang, pending));
        }
        // On a node that is overfull, it is the borrowers that count as less than they ask.
        placed
            .sort_by_cached_key(|pods| (self.role(pods).0, self.pods[&pods[0]].started(), pods[0]));
        for pods in placed {
            self.adopt(&pods);
        }
        for (pods, blocker) in waiting {
            self.start_waiting(&pods, blocker);
        }
    }

    /// A group has the role of the pod that is hardest to evict. Also returns when any pod's role changes.
    pub(super) fn role(&self, pods: &[PodId]) -> (Role, Option<Time>) {
        let roles =
            pods.iter().map(|id| self.pods[id].role(self.now, self.rules.tenancy.is_some()));
        (
            roles.clone().map(|(role, _)| role).fold(Role::Leaving, Role::min),
            roles.filter_map(|(_, until)| until).min(),
        )
    }

    /// Counts pods that are on nodes, as one job.
    fn adopt(&mut self, pods: &[PodId]) {
        let cards: Vec<_> = pods.iter().map(|&id| self.count_claimed_gpus(id)).collect();
        let place = |id: &PodId| {
            let tracked = &self.pods[id];
            Some((self.model.node_id(tracked.node()?)?, self.size_of(tracked)))
        };
        let (job, mut places) = (pods[0], pods.iter().filter_map(place).collect::<Vec<_>>());
        let knows_cards = cards.iter().any(|cards| !cards.is_empty());
        if !((knows_cards && self.try_adopt(pods, &places, &cards))
            || self.try_adopt(pods, &places, &[]))
        {
            self.clamp(&mut places);
            // Shares that fit in total may not fit on the cards, and the rest must count even so.
            if !self.try_adopt(pods, &places, &[]) {
                for (_, size) in &mut places {
                    *size = size.clone().with(GPU, 0);
                }
                self.try_adopt(pods, &places, &[]);
            }
        }
        for (id, (node, _)) in pods.iter().zip(places) {
            let Some(tracked) = self.pods.get_mut(id) else { continue };
            tracked.group = Some(job);
            self.model.eligibility.enter(*id, &tracked.pod, node, &tracked.choices);
        }
        self.model
            .groups
            .insert(job, Group { pods: vec![pods.to_vec()], stage: Stage::Placed, timer: None });
        self.model.set_timer(job, self.role(pods).1);
    }

    fn try_adopt(
        &mut self,
        ids: &[PodId],
        places: &[(NodeId, Resource)],
        cards: &[Vec<u16>],
    ) -> bool {
        let (mut parts, mut sites) = (Vec::<(&Resource, u32)>::new(), Vec::new());
        for (node, size) in places {
            let part = parts.iter().position(|(own, _)| *own == size).unwrap_or_else(|| {
                parts.push((size, 0));
                parts.len() - 1
            });
            parts[part].1 += 1;
            sites.push(
                Site::new(*node, cards.get(sites.len()).cloned().unwrap_or_default())
                    .for_part(part),
            );
        }
        let started =
            ids.iter().map(|id| self.pods[id].started()).fold(Time::MIN, Time::max).min(self.now);
        let request = self.running_request(
            ids,
            parts.into_iter().map(|(size, count)| Part::new(size.clone()).with_gang(count)),
        );
        self.model.cluster.adopt(request, sites, started).is_ok()
    }

    fn running_request(&self, ids: &[PodId], parts: impl Iterator<Item = Part>) -> Request {
        let pods: Vec<_> = ids.iter().map(|id| &self.pods[id].pod).collect();

        let mut request = self.request(ids[0], &pods, parts);
        let reservation = |pod: &&Pod| self.reservation(pod.needs.reservation.as_ref()?, pod).ok();
        if let Some(id) =
            pods.iter().find_map(reservation).filter(|_| pods[0].needs.class == Class::Guaranteed)
        {
            request = request.with_reservation(id);
        }
        match self.role(ids).0 {
            Role::Protected => request.protected(),
            Role::Guaranteed => request,
            Role::Borrower => request.with_class(Class::Opportunistic),
            Role::Leaving => request.with_class(Class::Opportunistic).with_priority(i32::MAX),
        }
    }

    /// Gives pods all that is left of what they ask for, so that nothing else gets any. Promises on those nodes are
    /// withdrawn, and binds are checked before they are sent.
    fn clamp(&mut self, places: &mut [(NodeId, Resource)]) {
        let (mut left, mut overfull) = (HashMap::new(), BTreeSet::new());
        for (node, size) in places {
            let left = left.entry(*node).or_insert_with(|| self.left_on(*node));
            overfull.extend((!size.fits_in(left)).then_some(*node));
            let (fitting, whole) = (size.each_min(left), u64::from(SLOTS_PER_DEVICE));
            let slots = fitting.get(GPU);
            *size = fitting.with(GPU, if slots > whole { slots - slots % whole } else { slots });
            *left -= &*size;
        }
        for node in overfull {
            self.model.overfull.insert(node);
            self.changes.withdraws_promises |= self.has_promise_on(node);
        }
    }

    pub(super) fn has_promise_on(&self, node: NodeId) -> bool {
        self.jobs_on(node).iter().any(|job| self.model.promised.contains(job))
    }

    pub(super) fn jobs_on(&self, node: NodeId) -> BTreeSet<JobId> {
        self.model.cluster.node(node).into_iter().flat_map(allotter::node::Node::jobs).collect()
    }

    fn left_on(&self, node: NodeId) -> Resource {
        let cluster = &self.model.cluster;
        let mut left =
            cluster.node(node).map(|node| node.spec().capacity().clone()).unwrap_or_default();
        for job in self.jobs_on(node).into_iter().filter_map(|job| cluster.job(job)) {
            for site in job.sites().iter().filter(|site| site.node() == node) {
                left = left.saturating_sub(job.request().parts()[site.part()].size());
            }
        }
        left
    }

    /// Has the pods of a group whose binds have not been sent wait again.
    pub(super) fn take_back_unsent(&mut self, job: JobId) {
        for id in self.model.groups.get(&job).into_iter().flat_map(Group::members) {
            if let Some(tracked) =
                self.pods.get_mut(&id).filter(|one| matches!(one.state, State::Unsent(_)))
            {
                tracked.state = State::Waiting;
                self.changes.pods.insert(id);
            }
        }
    }
}
