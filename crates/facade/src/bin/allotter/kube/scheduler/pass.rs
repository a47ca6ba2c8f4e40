//! One round of decisions.

use std::rc::Rc;

use allotter::{Class, JobId, Span, Time};

use super::model::Model;
use super::place::Refusals;
use super::{Scheduler, State};
use crate::policies::PlacementName;

/// Waiting pods are tried this often even if nothing has happened, as time limits run out.
const RETRY: Span = Span::from_secs(5);

/// Deciding further ahead of the binds would only let decisions go stale.
const MOST_UNSENT: usize = 128;

impl Scheduler {
    /// Moves the time on, never back, and decides what can be decided. Returns when to call again
    /// if nothing else happens first.
    pub(in crate::kube) fn pass(&mut self, now: Time) -> Time {
        self.now = self.now.max(now);
        if !self.is_in_sync() {
            return self.now + RETRY;
        }
        let spared = self.spared.len();
        self.spared.retain(|_, until| *until > self.now);
        let learns = matches!(self.settings.placement, PlacementName::Fgd | PlacementName::Frag);
        if self.spared.len() < spared || (learns && self.pods.len() > 2 * self.sampled) {
            self.discard_model();
        }
        if self.retry_at <= self.now {
            self.due.clone_from(&self.waiting);
            self.retry_at = self.now + RETRY;
            self.needs.retain(|needs| Rc::strong_count(needs) > 1);
        }

        let is_idle = self.due.is_empty() && self.outbox.next_retry().is_none();
        if self.model.is_none() && is_idle && self.outbox.has_reported_reservations() {
            return self.retry_at;
        }
        let mut model = self.model.take().unwrap_or_else(|| self.build_model());
        model.cluster.advance(self.now).ok();
        self.try_due(&mut model);
        while let Some(victim) = model.poll_victim() {
            self.evict(victim);
        }
        let is_kept = |jobs: &mut Vec<JobId>| jobs.iter().all(|&job| model.has_started(job));
        for job in self.promises.extract_if(.., is_kept).flatten().collect::<Vec<_>>() {
            self.bind(job);
        }
        self.retry_at =
            self.retry_at.min(model.cluster.plan().next_change(self.now).unwrap_or(Time::MAX));
        self.model = Some(model);
        self.retry_binds();
        self.retry_at.min(self.outbox.next_retry().unwrap_or(Time::MAX))
    }

    /// Whether another pass would decide more at once.
    pub(in crate::kube) fn is_behind(&self) -> bool {
        self.is_in_sync() && !self.due.is_empty() && self.outbox.unsent_binds() < MOST_UNSENT
    }

    fn build_model(&mut self) -> Model {
        let residents = self.pods.iter().filter_map(|(&job, one)| one.resident(job, &self.spared));
        let mut residents: Vec<_> = residents.collect();
        residents.sort_by_key(|one| {
            (one.class == Class::Opportunistic, one.is_leaving, one.started, one.job)
        });
        let sample = self.pods.values().map(|tracked| &*tracked.pod.needs);
        let model = Model::new(&self.settings, self.now, &self.nodes, &residents, sample);
        self.sampled = self.pods.len();
        self.outbox.report_reservations(&model.reservations);
        model
    }

    fn try_due(&mut self, model: &mut Model) {
        let mut refusals = Refusals::new();
        while self.outbox.unsent_binds() < MOST_UNSENT
            && let Some(turn) = self.due.pop_first()
        {
            if self.pods[&turn.job].held_until > self.now {
                continue;
            }
            let (together, lack) = self.company(turn.job);
            let pods: Vec<_> = together.iter().map(|&job| (job, &self.pods[&job].pod)).collect();
            match lack.map_or_else(|| model.place(&pods, &mut refusals), Err) {
                Ok(placed) => self.promise(placed, model),
                Err(reason) => self.refuse(turn.job, &reason),
            }
        }
    }

    /// The waiting pods that must start with `job`, and why they are too few, if they are.
    fn company(&self, job: JobId) -> (Vec<JobId>, Option<String>) {
        let Some(gang) = &self.pods[&job].pod.gang else { return (vec![job], None) };
        let others =
            self.gangs[gang].iter().filter(|&one| *one != job && !self.pods[one].is_leaving());
        let (mut waiting, placed): (Vec<JobId>, Vec<_>) =
            others.partition(|one| self.pods[one].state == State::Waiting);
        let needed = gang.size.saturating_sub(placed.len()).max(1);
        waiting.sort_by_key(|&one| self.pods[&one].turn(one));
        let together: Vec<_> = [job].into_iter().chain(waiting).take(needed).collect();
        let lack = || format!("its gang {:?} has fewer than {} pods ready", gang.name, gang.size);
        let lack = (together.len() < needed).then(lack);
        (together, lack)
    }

    /// A gang that has not started waits as one.
    fn refuse(&mut self, job: JobId, reason: &str) {
        let gang = self.pods[&job].pod.gang.as_ref().map(|gang| (gang.size, &self.gangs[gang]));
        let waiting = gang.and_then(|(size, pods)| {
            let is_waiting = |one: &JobId| self.pods[one].state == State::Waiting;
            let waiting: Vec<_> = pods.iter().copied().filter(is_waiting).collect();
            (pods.len() - waiting.len() < size).then_some(waiting)
        });
        for job in waiting.unwrap_or_else(|| vec![job]) {
            self.due.remove(&self.pods[&job].turn(job));
            self.explain(job, reason);
        }
    }

    fn promise(&mut self, placed: Vec<(JobId, String)>, model: &Model) {
        let jobs: Vec<_> = placed.iter().map(|&(job, _)| job).collect();
        let can_start = jobs.iter().all(|&job| model.has_started(job));
        for (job, node) in placed {
            let Some(tracked) = self.pods.get_mut(&job) else { continue };
            self.waiting.remove(&tracked.turn(job));
            self.due.remove(&tracked.turn(job));
            if can_start {
                tracked.state = State::Promised(node);
                self.bind(job);
            } else {
                let reason = format!("it will run on {node} once opportunistic pods have left");
                tracked.pod.nominated = Some(node.clone());
                tracked.state = State::Promised(node);
                self.explain(job, &reason);
            }
        }
        if !can_start {
            self.promises.push(jobs);
        }
    }
}
