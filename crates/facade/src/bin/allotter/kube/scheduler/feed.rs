//! Putting waiting pods in the queue, and keeping their requests up to date.

use std::collections::{BTreeSet, HashMap};
use std::rc::Rc;

use allotter::cluster::Refusal;
use allotter::request::Part;
use allotter::{Class, JobId, NodeId, NodeSet, Request, ReservationId, Span};

use super::eligibility::{FilterId, Setting};
use super::tracked::State;
use super::{Group, PodId, Scheduler, Stage};
use crate::kube::objects::{Needs, Pod, Topology};
use crate::policies::OrderName;

pub(super) struct Waiting {
    /// One for each part.
    pub(super) filters: Vec<FilterId>,
    pub(super) line: Option<LineKey>,
    pub(super) level: Option<Topology>,
    /// What its gang or its claims lack.
    pub(super) obstacle: Option<Blocker>,
    /// Why it is not in the queue.
    pub(super) blocker: Option<Blocker>,
}

#[derive(Clone)]
pub(super) enum Blocker {
    /// Its own manifest is at fault.
    Flaw(String),
    /// Something else must happen first.
    Pause(String),
    NoNodeHas(String),
    Never(Refusal),
    /// No nodes were found that suit all its rules.
    Unarranged,
}

/// Pods that have it in common are alike to the queue.
#[derive(Clone, PartialEq, Eq, Hash)]
pub(super) struct LineKey {
    needs: Rc<Needs>,
    filter: FilterId,
    namespace: String,
    priority: i32,
    limit: Span,
}

impl Scheduler {
    pub(super) fn is_victim(&self, group: Option<JobId>) -> bool {
        group.is_some_and(|job| self.model.stopping.contains(&job))
    }

    pub(super) fn start_waiting(&mut self, ids: &[PodId], of_gang: Option<Blocker>) {
        let Some(&job) = ids.iter().min() else { return };
        let timer =
            ids.iter().filter_map(|id| self.pods.get_mut(id)?.review_setbacks(self.now)).min();
        for &id in ids {
            self.give_back_claims(id);
        }
        let pods: Vec<_> = ids.iter().map(|id| &self.pods[id].pod).collect();
        let domain = pods[0].gang.as_ref().and_then(|gang| self.running_domain(gang));
        let level = self.level_of(&pods);
        let verdicts = ids.iter().zip(&pods).map(|(id, pod)| {
            let avoided = self.pods[id].avoided.clone().unwrap_or_default().1;
            self.model.eligibility.filter_of(
                pod,
                Setting { mates: &pods, domain: domain.clone(), avoided },
                &self.stores,
            )
        });
        let verdicts: Vec<_> = verdicts.collect();
        let is_arranged = ids.iter().any(|id| self.pods[id].arranged.is_some());
        let is_sensitive = verdicts[0].is_sensitive;

        let (mut parts, mut numbers, mut filters, mut obstacle) =
            (Vec::<Vec<PodId>>::new(), HashMap::new(), Vec::new(), None);
        for (id, verdict) in ids.iter().zip(verdicts) {
            let Some(tracked) = self.pods.get_mut(id) else { continue };
            (tracked.group, tracked.gpu_slots) = (Some(job), verdict.gpu_slots);
            obstacle =
                obstacle.or(verdict.blocker.map(|blocker| blocker.of(&tracked.pod, ids.len() > 1)));
            let key = (Rc::as_ptr(&tracked.pod.needs), verdict.filter, is_arranged.then_some(id));
            let part = *numbers.entry(key).or_insert_with(|| {
                filters.push(verdict.filter);
                parts.push(Vec::new());
                parts.len() - 1
            });
            parts[part].push(*id);
        }
        if level.as_ref().is_some_and(|level| self.model.levels.insert(level.key.clone())) {
            self.changes.nodes.extend(self.nodes.keys().cloned());
        }
        self.model.arranged.extend(is_arranged.then_some(job));
        let (pod, obstacle) = (&self.pods[&job].pod, obstacle.or(of_gang));
        let is_in_line =
            is_sensitive && pod.gang.is_none() && timer.is_none() && obstacle.is_none();
        let line = is_in_line.then(|| self.line_key(pod, filters[0]));
        let first = line.as_ref().and_then(|key| {
            let line = self.model.lines.entry(key.clone()).or_default();
            let first = line.first().copied();
            line.insert(job);
            first
        });
        if first.is_none_or(|first| job < first) {
            if let Some(first) = first {
                self.leave_queue(first);
            }
            self.enter_queue(job);
        }
        let stage =
            Stage::Waiting(Box::new(Waiting { filters, line, level, obstacle, blocker: None }));
        self.model.groups.insert(job, Group { pods: parts, stage, timer: None });
        self.model.set_timer(job, timer);
    }

    pub(super) fn stop_waiting(&mut self, job: JobId, waiting: &Waiting) {
        self.leave_queue(job);
        let Some((key, line)) =
            waiting.line.as_ref().and_then(|key| Some((key, self.model.lines.get_mut(key)?)))
        else {
            return;
        };
        line.remove(&job);
        match line.first() {
            Some(&next) if !self.model.waiting.contains(&next) => self.enter_queue(next),
            Some(_) => {}
            None => drop(self.model.lines.remove(key)),
        }
    }

    pub(super) fn line_key(&self, pod: &Pod, filter: FilterId) -> LineKey {
        let (needs, namespace) = (Rc::clone(&pod.needs), pod.namespace.clone());
        LineKey { needs, filter, namespace, priority: pod.priority, limit: self.time_limit(pod) }
    }

    fn enter_queue(&mut self, job: JobId) {
        self.model.waiting.insert(job);
        self.model.outdated.insert(job);
    }

    fn leave_queue(&mut self, job: JobId) {
        self.model.waiting.remove(&job);
        self.model.outdated.remove(&job);
        self.model.arranged.remove(&job);
        self.model.queue.remove(job);
    }

    /// Makes the requests that are new, or that a change has reached.
    pub(super) fn feed_queue(&mut self) {
        let waiting = self.pods.iter().filter(|(_, one)| one.state == State::Waiting);
        let mut stale = self
            .model
            .eligibility
            .take_stale(waiting.map(|(&id, one)| (id, &one.pod)), &self.stores);
        // Forming a gang again would withdraw its promise, and so change its claims again.
        let has_promise =
            |gang| self.members_of(gang).any(|one| matches!(one.state, State::Promised(_)));
        stale.retain(|id| {
            self.pods[id].state == State::Waiting
                && !self.pods[id].pod.gang.as_ref().is_some_and(has_promise)
        });
        if !stale.is_empty() {
            self.changes.pods.extend(stale);
            return self.settle();
        }
        if self.changes.may_have_room {
            self.model.outdated.extend(&self.model.arranged);
        }
        let changed = self.model.eligibility.refresh(&self.stores);
        if !changed.is_empty() {
            let is_reached = |job: &&JobId| {
                self.waiting(**job)
                    .is_some_and(|one| one.filters.iter().any(|filter| changed.contains(filter)))
            };
            let reached: Vec<_> = self.model.waiting.iter().filter(is_reached).copied().collect();
            self.model.outdated.extend(reached);
        }
        // Finding out why a pod fits nowhere looks at every node, so it is done once for all that are alike.
        let mut refusals = HashMap::<Request, Refusal>::new();
        while let Some(job) = self.model.outdated.pop_first() {
            let request = self.waiting_request(job, None).and_then(|request| {
                if !self.model.arranged.contains(&job) {
                    return Ok(request);
                }
                let nodes = self.arrange(&request).ok_or(Blocker::Unarranged)?;
                self.waiting_request(job, Some(&nodes))
            });
            let outcome = request.and_then(|request| {
                let model = &mut self.model;
                if model.queue.get(job) == Some(&request) {
                    return Ok(());
                }
                let like = request.clone().with_job(JobId::new(0));
                if let Some(refusal) = refusals.get(&like) {
                    return Err(Blocker::Never(refusal.clone()));
                }
                let entered = match model.queue.get(job) {
                    Some(_) => model.queue.update(request, &model.cluster),
                    None if self.settings.order == OrderName::Arrival => {
                        model.queue.push(request, &model.cluster)
                    }
                    None => {
                        model.queue.push_since(request, self.pods[&job].pod.created, &model.cluster)
                    }
                };
                entered.map_err(|refusal| {
                    Blocker::Never(refusals.entry(like).or_insert(refusal).clone())
                })
            });
            self.set_blocker(job, outcome.err());
            self.model.needs_schedule = true;
        }
        if std::mem::take(&mut self.model.needs_purge) {
            self.model.queue.purge(&self.model.cluster);
            self.take_decisions();
        }
    }

    pub(super) fn set_blocker(&mut self, job: JobId, blocker: Option<Blocker>) {
        if blocker.is_some() {
            self.model.queue.remove(job);
        }
        if let Some(Group { stage: Stage::Waiting(waiting), .. }) = self.model.groups.get_mut(&job)
        {
            waiting.blocker = blocker;
        }
    }

    pub(super) fn waiting(&self, job: JobId) -> Option<&Waiting> {
        if let Stage::Waiting(waiting) = &self.model.groups.get(&job)?.stage {
            Some(waiting)
        } else {
            None
        }
    }

    /// `pins` has the node of each part, for a group that is arranged.
    fn waiting_request(&self, job: JobId, pins: Option<&[NodeId]>) -> Result<Request, Blocker> {
        let (group, waiting) = (
            &self.model.groups[&job],
            self.waiting(job).expect("only waiting groups are outdated"),
        );
        let pods: Vec<_> = group.members().map(|id| &self.pods[&id].pod).collect();
        if let Some((pod, flaw)) = pods.iter().find_map(|pod| Some((pod, pod.needs.flaw.clone()?)))
        {
            return Err(Blocker::Flaw(flaw).of(pod, pods.len() > 1));
        }
        let denial = group.members().find_map(|id| self.pods[&id].denied.clone());
        if let Some(blocker) =
            waiting.obstacle.clone().or(denial.map(|(_, reason)| Blocker::Pause(reason)))
        {
            return Err(blocker);
        }
        let samples: Vec<_> =
            group.pods.iter().map(|pods| &*self.pods[&pods[0]].pod.needs).collect();
        let mut names = samples.iter().flat_map(|needs| needs.amounts.iter().map(|(name, _)| name));
        let reservation = self.named_reservation(&pods)?;
        if let Some(name) = names.find(|name| self.kind(name).is_none()) {
            return Err(Blocker::NoNodeHas(name.to_owned()));
        }

        let is_alone = samples.len() == 1 && pins.is_none();
        let parts = group.pods.iter().zip(&waiting.filters).enumerate().map(
            |(index, (members, &filter))| {
                let tracked = &self.pods[&members[0]];
                let part = Part::new(self.size_of(tracked));
                if let Some(pins) = pins {
                    return part.with_eligible([pins[index]].into_iter().collect());
                }
                let others = group
                    .pods
                    .iter()
                    .enumerate()
                    .filter(|&(other, _)| other != index || members.len() > 1);
                let mut others = others.map(|(_, pods)| &self.pods[&pods[0]].pod);
                let is_apart = others.any(|other| have_port_clash(&tracked.pod, other))
                    || (members.len() > 1 && repels_its_like(&tracked.pod));
                let count = members.len().try_into().unwrap_or(u32::MAX);
                let part =
                    if is_apart { part.with_gang_apart(count) } else { part.with_gang(count) };
                match self.model.eligibility.nodes(filter).filter(|_| !is_alone) {
                    Some(nodes) => part.with_eligible(nodes.clone()),
                    None => part,
                }
            },
        );

        let mut request = self.request(job, &pods, parts).with_class(samples[0].class);
        if let Some(nodes) = self.model.eligibility.nodes(waiting.filters[0]).filter(|_| is_alone) {
            request = request.with_eligible(nodes.clone());
        }
        if let Some(Topology { key, is_required }) =
            waiting.level.as_ref().filter(|_| pins.is_none())
        {
            request = if *is_required { request.within(key) } else { request.near(key) };
        }
        if let Some(id) = reservation {
            request = request.with_reservation(id);
        }
        if samples.iter().any(|needs| !needs.may_preempt) {
            request = request.never_preempting();
        }
        // Its victims may be leaving those nodes already.
        let nominated: NodeSet =
            pods.iter().filter_map(|pod| self.model.node_id(pod.nominated.as_ref()?)).collect();
        Ok(if nominated.is_empty() { request } else { request.with_preferred(nominated) })
    }

    fn named_reservation(&self, pods: &[&Pod]) -> Result<Option<ReservationId>, Blocker> {
        let guaranteed = pods.iter().filter(|pod| pod.needs.class == Class::Guaranteed);
        let mut names: BTreeSet<_> =
            guaranteed.filter_map(|pod| pod.needs.reservation.as_deref()).collect();
        match (names.pop_first(), names.is_empty()) {
            (_, false) => {
                Err(Blocker::Flaw("the pods of its gang name different reservations".to_owned()))
            }
            (name, true) => {
                name.map(|name| self.reservation(name, pods[0])).transpose().map_err(Blocker::Flaw)
            }
        }
    }
}

impl Blocker {
    /// Names the pod, if others of its gang will say it too.
    fn of(self, pod: &Pod, is_in_gang: bool) -> Self {
        let name = |cause| format!("for {} of its gang, {cause}", pod.name);
        match self {
            Self::Flaw(cause) if is_in_gang => Self::Flaw(name(cause)),
            Self::Pause(cause) if is_in_gang => Self::Pause(name(cause)),
            other => other,
        }
    }
}

fn have_port_clash(pod: &Pod, other: &Pod) -> bool {
    pod.needs
        .ports
        .iter()
        .any(|ours| other.needs.ports.iter().any(|theirs| ours.clashes_with(theirs)))
}

fn repels_its_like(pod: &Pod) -> bool {
    pod.needs.anti_affinity.iter().any(|term| {
        let is_in_scope = term.namespace_selector.is_none()
            && (term.namespaces.is_empty() || term.namespaces.contains(&pod.namespace));
        is_in_scope
            && term
                .label_selector
                .as_ref()
                .is_some_and(|selector| selector.selects(&pod.identity.labels))
    })
}
