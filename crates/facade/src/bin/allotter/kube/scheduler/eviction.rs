//! Evicting the queue's victims: all of them, or none.
//!
//! An eviction cannot be undone, and a disruption budget may refuse the next. So the victims are first counted against the
//! budgets, and then tried in dry runs. One that cannot go is protected for a while, and the queue chooses again.

use std::collections::BTreeSet;

use allotter::cluster::Allocation;
use allotter::{JobId, Span};

use super::outbox::Outcome;
use super::tracked::{Eviction, State, Tracked};
use super::{PodId, Scheduler, Source, Stage};
use crate::kube::objects::Phase;

const PROTECTED_FOR: Span = Span::from_secs(10);
const DRY_RUN_HOLDS_FOR: Span = Span::from_secs(5);

impl Scheduler {
    /// The queue has preempted a job.
    pub(super) fn stop(&mut self, job: JobId, by: JobId) {
        let Some(group) = self.model.groups.get_mut(&job) else { return };
        let members: Vec<_> = group.members().collect();
        let is_sent = |id: &PodId| matches!(self.pods[id].state, State::Sent(_) | State::Bound(_));
        if matches!(group.stage, Stage::Placed) && members.iter().any(is_sent) {
            group.stage = Stage::Stopping;
            self.model.stopping.insert(job);

            let staying =
                members.iter().filter(|id| is_sent(id) && self.pods[*id].leaves_by().is_none());
            self.model.victims.extend(staying.map(|&id| (id, by)));
            // A replacement that has just been placed is a job of its own, and must go with the rest.
            let stays = |one: &&Tracked| {
                one.group.is_some() && one.node().is_some() && one.leaves_by().is_none()
            };
            let gang = self.pods.get(&job).filter(stays).and_then(|one| one.pod.gang.as_ref());
            let is_split = gang.is_some_and(|gang| {
                self.members_of(gang).any(|one| stays(&one) && one.group != Some(job))
            });
            self.changes.withdraws_promises |= is_split;
            if !self.model.victims.is_empty() {
                self.stores.want(Source::Budgets);
            }
        } else {
            // It has not begun, and waits again. If it was only promised, its own victims now leave for the other.
            group.stage = Stage::Placed;
            self.model.promised.remove(&job);
            self.changes.groups.insert(job);
        }
        self.take_back_unsent(job);
    }

    /// Protects the victims that are more than a budget lets go.
    pub(super) fn check_budgets(&mut self) {
        if self.model.victims.is_empty() {
            return;
        }
        let mut protected = Vec::new();
        for budget in self.stores.budgets.objects.values() {
            let counts = |one: &Tracked| {
                one.pod.phase == Phase::Ready
                    && one.pod.leaves_by.is_none()
                    && budget.covers(&one.pod)
            };
            let victims: Vec<_> =
                self.model.victims.keys().copied().filter(|id| counts(&self.pods[id])).collect();
            if victims.is_empty() {
                continue;
            }
            // The budget may not yet have heard of these.
            let ordered = self
                .outbox
                .evictions_in_flight()
                .filter(|id| self.pods.get(id).is_some_and(counts));
            let allowed = budget.allowed.saturating_sub(ordered.count());
            if victims.len() > allowed {
                // All but the newest victims, or the queue would try the budget's other pods one by one.
                let going = &victims[victims.len() - allowed..];
                let staying = self.pods.iter().filter(|(id, one)| {
                    counts(one) && one.leaves_by().is_none() && going.binary_search(id).is_err()
                });
                protected.extend(staying.map(|(&id, _)| id));
            }
        }
        for id in protected {
            self.protect(id);
        }
    }

    /// Evicts the victims once all can go. Several promises may rest on one victim, so they all go together.
    pub(super) fn evict_victims(&mut self) {
        if !self.has_changes() {
            self.spare_needless_victims();
            self.check_budgets();
        }
        let is_bound = |id| matches!(self.pods[id].state, State::Bound(_));
        // Evicting a pod that is not bound would delete it for nothing.
        if self.model.victims.is_empty()
            || self.has_changes()
            || self.stores.awaited().next().is_some()
            || !self.model.victims.keys().all(is_bound)
        {
            return;
        }
        let mut are_allowed = true;
        for &id in self.model.victims.keys().filter(|_| self.model.victims.len() > 1) {
            let Some(tracked) = self.pods.get_mut(&id) else { continue };
            match tracked.eviction {
                Eviction::Allowed(until) if self.now < until => continue,
                Eviction::Checking => {}
                _ => self.outbox.try_eviction(id),
            }
            (tracked.eviction, are_allowed) = (Eviction::Checking, false);
        }
        if !are_allowed {
            return;
        }
        for (id, by) in std::mem::take(&mut self.model.victims) {
            let Some(tracked) = self.pods.get_mut(&id) else { continue };
            (tracked.eviction, tracked.failures) = (Eviction::Ordered(self.now), 0);
            if let Some(job) = tracked.group {
                self.model.set_timer(job, tracked.role(self.now, false).1);
            }
            self.outbox.evict(id, self.pods.get(&by).map(Tracked::full_name).unwrap_or_default());
        }
        self.sweep.note_change();
    }

    /// Lets those stay whose preemptor has started or been displaced, unless another is promised their room.
    fn spare_needless_victims(&mut self) {
        let model = &self.model;
        let orphans = model.victims.iter().filter(|(_, by)| !model.promised.contains(by));
        let jobs: BTreeSet<_> = orphans.filter_map(|(id, _)| self.pods[id].group).collect();
        for job in jobs {
            let mut sites = self.model.cluster.job(job).into_iter().flat_map(Allocation::sites);
            if !sites.any(|site| self.has_promise_on(site.node())) {
                self.dissolve(job);
            }
        }
    }

    pub(super) fn handle_dry_run(&mut self, id: PodId, outcome: &Outcome) {
        let Some(tracked) = self.pods.get_mut(&id).filter(|one| one.eviction == Eviction::Checking)
        else {
            return;
        };
        if *outcome != Outcome::Done {
            return self.protect(id);
        }
        // The dry runs of a large set take time, and the first must last until the last is in.
        let until = self.now + DRY_RUN_HOLDS_FOR;
        tracked.eviction = Eviction::Allowed(until);
        if self.outbox.has_dry_runs()
            || self.model.victims.keys().any(|id| self.pods[id].eviction == Eviction::Checking)
        {
            return;
        }
        for id in self.model.victims.keys() {
            if let Some(Tracked { eviction: Eviction::Allowed(time), .. }) = self.pods.get_mut(id) {
                *time = until;
            }
        }
    }

    /// Returns whether to send it again.
    pub(super) fn handle_eviction(&mut self, id: PodId, outcome: &Outcome) -> bool {
        let Some(tracked) = self.pods.get(&id) else { return false };
        let mut gang = tracked.pod.gang.iter().flat_map(|gang| &self.gangs[gang]);
        let is_going = |one: &Tracked| {
            one.pod.leaves_by.is_some() || (one.leaves_by().is_some() && one.failures == 0)
        };
        match outcome {
            Outcome::Done => false,
            Outcome::Unknown(_) | Outcome::Outdated => true,
            // The rest of its gang is going, and it is no use alone.
            Outcome::Denied(_) if gang.any(|other| *other != id && is_going(&self.pods[other])) => {
                true
            }
            Outcome::Denied(_) => {
                self.protect(id);
                false
            }
        }
    }

    fn protect(&mut self, id: PodId) {
        if let Some(tracked) = self.pods.get_mut(&id) {
            tracked.eviction = Eviction::Refused(self.now + PROTECTED_FOR);
            self.changes.pods.insert(id);
            self.changes.withdraws_promises = true;
        }
    }
}
