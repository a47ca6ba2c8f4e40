//! One round of decisions.

use std::rc::Rc;

use allotter::cluster::{Event, StopCause};
use allotter::queue::Decision;
use allotter::{Class, JobId, Request, Span, Time};

use super::feed::Blocker;
use super::tracked::State;
use super::{PodId, Scheduler, Source, Stage};
use crate::policies::PlacementName;

/// The queue is looked at this often even if nothing has happened, as shares decay and limits run out.
const RETRY: Span = Span::from_secs(5);

/// A clock that is set back by less is waited for.
const CLOCK_SLACK: Span = Span::from_secs(10);

/// Deciding further ahead of the binds would only let decisions go stale.
const MOST_UNSENT: usize = 128;

/// After so many passes of the queue, watches and requests get their turn.
const MOST_ROUNDS: usize = 16;

impl Scheduler {
    /// Decides what can be decided at `now`. Returns when to call again if nothing else happens first.
    pub(in crate::kube) fn pass(&mut self, now: Time) -> Time {
        let is_set_back = now.saturating_add(CLOCK_SLACK) < self.now;
        self.now = if is_set_back { now } else { self.now.max(now) };
        if is_set_back {
            self.start_over();
        }
        if !self.may_decide() {
            return self.now + RETRY;
        }
        self.model.cluster.advance(self.now).ok();
        self.follow_time();
        for _ in 0..MOST_ROUNDS {
            self.settle();
            self.review_promises();
            self.review_claims();
            self.check_budgets();
            if self.has_changes() {
                continue;
            }
            if !self.may_schedule() {
                break;
            }
            self.schedule();
        }
        self.evict_victims();
        let sweep = self.explain_some();
        let timer = self.model.timers.first().map(|&(time, _)| time);
        [sweep, timer, self.outbox.next_retry()]
            .into_iter()
            .flatten()
            .fold(self.model.next_wake, Time::min)
    }

    /// Whether another pass would do more at once.
    pub(in crate::kube) fn is_behind(&self) -> bool {
        self.may_decide()
            && (self.has_changes()
                || self.changes.has_new_claims
                || self.may_schedule()
                || self.may_explain())
    }

    pub(super) fn may_decide(&self) -> bool {
        self.is_in_sync() && self.stores.awaited().all(|source| source == Source::Budgets)
    }

    fn may_schedule(&self) -> bool {
        self.model.needs_schedule
            && self.outbox.unsent_binds() + self.writes.unsent() <= MOST_UNSENT / 2
    }

    fn follow_time(&mut self) {
        for &(_, job) in self.model.timers.iter().take_while(|&&(time, _)| time <= self.now) {
            self.changes.withdraws_promises |= self.model.stopping.contains(&job);
            self.changes.groups.insert(job);
        }
        self.retry_requests();
        if self.model.next_wake <= self.now {
            (self.model.next_wake, self.model.needs_schedule) = (self.now + RETRY, true);
            self.changes.has_new_claims = true;
        }
        if self.model.next_tidy <= self.now {
            self.model.next_tidy = self.now + Span::MINUTE;
            self.tidy_writes();
            self.needs.retain(|needs| Rc::strong_count(needs) > 1);
            let filters = self
                .model
                .waiting
                .iter()
                .filter_map(|&job| self.waiting(job))
                .flat_map(|one| &one.filters);
            let used = filters.copied().collect();
            self.model.eligibility.tidy(&used);
        }
    }

    fn schedule(&mut self) {
        self.learn();
        let (pods, model) = (&self.pods, &mut self.model);
        let (groups, mut room) = (&model.groups, MOST_UNSENT - self.outbox.unsent_binds());
        let eligibility = &model.eligibility;
        let goes_on = |job| {
            let mut members = groups[&job].members();
            room = room.saturating_sub(members.clone().count());
            // The queue cannot know what a pod's ports, claims and labels mean for the next.
            room > 0 && !members.any(|id| eligibility.affects_others(&pods[&id].pod))
        };
        model.needs_schedule =
            !model.queue.schedule_while(&mut model.cluster, &mut model.placement, goes_on);
        model.next_wake =
            model.queue.next_wake(&model.cluster).unwrap_or(Time::MAX).min(self.now + RETRY);
        self.take_decisions();
        while let Some(event) = self.model.cluster.poll_event() {
            if let Event::Stop { job, cause: StopCause::Preempted { by, .. }, .. } = event {
                self.stop(job, by);
            }
        }
        self.sweep.note_change();
    }

    /// `fgd` and `frag` learn afresh whenever the pods have doubled.
    fn learn(&mut self) {
        let learns = matches!(self.settings.placement, PlacementName::Fgd | PlacementName::Frag);
        if learns && self.pods.len() > 2 * self.model.sampled {
            let sizes = self.pods.values().map(|tracked| self.size_of(tracked));
            let sample: Vec<_> = sizes.map(|size| Request::new(JobId::new(0), size)).collect();
            self.model.placement = self.settings.placement.build(&self.model.cluster, &sample);
            self.model.sampled = sample.len();
        }
    }

    pub(super) fn take_decisions(&mut self) {
        while let Some(decision) = self.model.queue.poll_decision() {
            match decision {
                Decision::Placed { job, .. } => self.promise(job),
                Decision::Refused { job, refusal, .. } => {
                    self.set_blocker(job, Some(Blocker::Never(refusal)));
                }
                _ => {}
            }
        }
    }

    /// Gives each pod of a job that has been placed its node.
    fn promise(&mut self, job: JobId) {
        let model = &mut self.model;
        let (Some(group), Some(allocation)) = (model.groups.get_mut(&job), model.cluster.job(job))
        else {
            return;
        };
        for (id, site) in group.sites(allocation) {
            let (Some(tracked), Some(node)) =
                (self.pods.get_mut(&id), model.cluster.node(site.node()))
            else {
                continue;
            };
            tracked.state = State::Promised(node.spec().host().to_owned());
            if allocation.started().is_none() {
                tracked.pod.nominated = Some(node.spec().host().to_owned());
            }
        }
        let has_started = allocation.started().is_some();
        if let Stage::Waiting(waiting) = std::mem::replace(&mut group.stage, Stage::Promised) {
            self.stop_waiting(job, &waiting);
        }
        self.model.promised.insert(job);
        if self.admit(job) && has_started {
            self.start(job);
        }
    }

    /// Starts the jobs whose victims have left, and withdraws the promises if one need not wait for its own.
    fn review_promises(&mut self) {
        let has_started =
            |job: &JobId| self.model.cluster.job(*job).is_some_and(|job| job.started().is_some());
        for job in self.model.promised.iter().copied().filter(has_started).collect::<Vec<_>>() {
            if self.admit(job) {
                self.start(job);
            }
        }
        if !std::mem::take(&mut self.changes.may_have_room) {
            return;
        }
        let freed = std::mem::take(&mut self.changes.freed_nodes);
        self.changes.withdraws_promises |= !self.model.promised.is_empty()
            && freed
                .iter()
                .filter_map(|name| self.model.node_id(name))
                .any(|node| self.has_promise_on(node));
        let model = &mut self.model;
        self.changes.withdraws_promises |=
            model.promised.iter().filter_map(|&job| model.cluster.job(job)).any(|job| {
                // Opportunistic work takes only free room. A gang may need just some of that.
                let request = job.request().clone().with_class(Class::Opportunistic);
                request.gang() > 1
                    || model.cluster.try_propose(&request, &mut model.placement).is_some()
            });
    }

    fn start(&mut self, job: JobId) {
        let Some(group) = self.model.groups.get_mut(&job) else { return };
        self.model.promised.remove(&job);
        group.stage = Stage::Placed;
        let members: Vec<PodId> = group.members().collect();
        self.bind(&members);
        self.model.set_timer(job, self.role(&members).1);
        // The rest of its gang may be running, or waiting for it.
        let gang = self.pods[&job].pod.gang.as_ref();
        self.changes
            .gangs
            .extend(gang.filter(|gang| self.gangs[*gang].len() > members.len()).cloned());
    }
}
