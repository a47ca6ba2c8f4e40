//! Putting waiting pods in the queue, and keeping their requests up to date.

use std::collections::{BTreeSet, HashMap};
use std::rc::Rc;

use allotter::cluster::Refusal;
use allotter::request::Part;
use allotter::{Class, JobId, NodeSet, Request, ReservationId, Span};

use super::eligibility::FilterId;
use super::tracked::State;
use super::{Group, PodId, Scheduler, Stage};
use crate::kube::objects::{Gang, Needs, Pod, quote};

pub(super) struct Waiting {
    /// One for each part.
    pub(super) filters: Vec<FilterId>,
    pub(super) line: Option<LineKey>,
    /// Why its gang cannot start yet.
    why_incomplete: Option<String>,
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
    /// Divides a gang's `waiting` pods into the groups that start together, each with what it lacks.
    pub(super) fn starting_together(
        &self,
        gang: &Gang,
        mut waiting: Vec<PodId>,
    ) -> Vec<(Vec<PodId>, Option<String>)> {
        let members = || self.gangs[gang].iter().map(|id| &self.pods[id]);
        let running = members()
            .filter(|one| {
                one.node().is_some() && one.leaves_by().is_none() && !self.is_victim(one.group)
            })
            .count();
        // Those of whole earlier runs do not count.
        let succeeded = members().filter(|one| one.state == State::Succeeded).count() % gang.size;
        waiting.sort_by_key(|id| (!self.pods[id].pod.priority, *id));
        let others = waiting.split_off(gang.size.saturating_sub(running).min(waiting.len()));
        let is_short = running == 0 && waiting.len() + succeeded < gang.size;
        let why_incomplete = is_short.then(|| {
            format!("its gang {} has fewer than {} pods ready", quote(&gang.name), gang.size)
        });
        let after = (running == 0).then(|| {
            format!(
                "it is beyond the size of its gang {}, which has yet to start",
                quote(&gang.name)
            )
        });
        let first = (!waiting.is_empty()).then_some((waiting, why_incomplete));
        first.into_iter().chain(others.into_iter().map(|id| (vec![id], after.clone()))).collect()
    }

    pub(super) fn is_victim(&self, group: Option<JobId>) -> bool {
        group.is_some_and(|job| self.model.stopping.contains(&job))
    }

    pub(super) fn start_waiting(&mut self, pods: &[PodId], why_incomplete: Option<String>) {
        let Some(&job) = pods.iter().min() else { return };
        let (mut parts, mut numbers, mut filters) =
            (Vec::<Vec<PodId>>::new(), HashMap::new(), Vec::new());
        for id in pods {
            let Some(tracked) = self.pods.get_mut(id) else { continue };
            tracked.group = Some(job);
            let filter = self.model.eligibility.filter_of(&tracked.pod);
            let part =
                *numbers.entry((Rc::as_ptr(&tracked.pod.needs), filter)).or_insert_with(|| {
                    filters.push(filter);
                    parts.push(Vec::new());
                    parts.len() - 1
                });
            parts[part].push(*id);
        }
        let denied_until = pods
            .iter()
            .filter_map(|id| Some(self.pods[id].denied.as_ref()?.0))
            .max()
            .filter(|&time| time > self.now);
        let pod = &self.pods[&job].pod;
        let is_in_line =
            !pod.needs.ports.is_empty() && pod.gang.is_none() && denied_until.is_none();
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
            Stage::Waiting(Box::new(Waiting { filters, line, why_incomplete, blocker: None }));
        self.model.groups.insert(job, Group { pods: parts, stage, timer: None });
        self.model.set_timer(job, denied_until);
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
        self.model.queue.remove(job);
    }

    /// Makes the requests that are new, or that a change has reached.
    pub(super) fn feed_queue(&mut self) {
        let terms = self.model.eligibility.take_new_terms();
        if !terms.is_empty() {
            let is_selected = |pod: &Pod| terms.iter().any(|term| term.0.repels(&term.1, pod));
            let waiting = self
                .pods
                .iter()
                .filter(|(_, one)| one.state == State::Waiting && is_selected(&one.pod));
            self.changes.pods.extend(waiting.map(|(&id, _)| id));
            return self.settle();
        }
        let changed = self.model.eligibility.refresh();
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
            let outcome = self.waiting_request(job).and_then(|request| {
                let model = &mut self.model;
                if model.queue.get(job) == Some(&request) {
                    return Ok(());
                }
                let like = request.clone().with_job(JobId::new(0));
                if let Some(refusal) = refusals.get(&like) {
                    return Err(Blocker::Never(refusal.clone()));
                }
                model.queue.update(request, &model.cluster).map_err(|refusal| {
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

    fn waiting_request(&self, job: JobId) -> Result<Request, Blocker> {
        let (group, waiting) = (
            &self.model.groups[&job],
            self.waiting(job).expect("only waiting groups are outdated"),
        );
        let pods: Vec<_> = group.members().map(|id| &self.pods[&id].pod).collect();
        if let Some((pod, flaw)) = pods.iter().find_map(|pod| Some((pod, pod.needs.flaw.clone()?)))
        {
            return Err(Blocker::Flaw(if pods.len() > 1 {
                format!("for {} of its gang, {flaw}", pod.name)
            } else {
                flaw
            }));
        }
        let denial = group
            .members()
            .find_map(|id| self.pods[&id].denied.clone().filter(|&(until, _)| until > self.now));
        if let Some(reason) = waiting.why_incomplete.clone().or(denial.map(|(_, reason)| reason)) {
            return Err(Blocker::Pause(reason));
        }
        let samples: Vec<_> =
            group.pods.iter().map(|pods| &*self.pods[&pods[0]].pod.needs).collect();
        let mut names = samples.iter().flat_map(|needs| needs.amounts.iter().map(|(name, _)| name));
        let reservation = self.named_reservation(&pods)?;
        if let Some(name) = names.find(|name| self.kind(name).is_none()) {
            return Err(Blocker::NoNodeHas(name.to_owned()));
        }

        let is_alone = samples.len() == 1;
        let parts = group.pods.iter().zip(&waiting.filters).enumerate().map(
            |(index, (members, &filter))| {
                let ports = |needs: &&Needs| {
                    needs.ports.iter().any(|theirs| {
                        samples[index].ports.iter().any(|ours| ours.clashes_with(theirs))
                    })
                };
                let clashes = samples
                    .iter()
                    .enumerate()
                    .any(|(other, needs)| (other != index || members.len() > 1) && ports(needs));
                let (part, count) = (
                    Part::new(self.size(&samples[index].amounts)),
                    members.len().try_into().unwrap_or(u32::MAX),
                );
                let part =
                    if clashes { part.with_gang_apart(count) } else { part.with_gang(count) };
                match self.model.eligibility.nodes(filter).filter(|_| !is_alone) {
                    Some(nodes) => part.with_eligible(nodes.clone()),
                    None => part,
                }
            },
        );
        let limit = self.timed_pods(&pods).into_iter().map(|pod| self.time_limit(pod)).max();
        let mut request = self
            .request(job, &pods, parts)
            .with_class(samples[0].class)
            .with_time_limit(limit.unwrap_or(Span::MAX));
        if let Some(nodes) = self.model.eligibility.nodes(waiting.filters[0]).filter(|_| is_alone) {
            request = request.with_eligible(nodes.clone());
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
