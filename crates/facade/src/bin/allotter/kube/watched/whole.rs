//! The pods and the other objects together, and which pods a change in any of them reaches.

use std::collections::{HashSet, VecDeque};
use std::rc::Rc;

use allotter::Time;
use kube::ResourceExt;

use super::changes::Changes;
use super::pods::Pods;
use super::source::Source;
use super::store::Change;
use super::stores::{News, Stores};
use super::terms::resolve;
use super::tracked::{PodId, State, Tracked};
use crate::kube::objects::{Phase, Pod, PodObject};
use crate::kube::settings::Settings;

pub(crate) struct Watched {
    pub(crate) stores: Stores,
    pub(crate) pods: Pods,
    pub(crate) changes: Changes,
    /// Our pods that were found on nodes with no seal, and may need one.
    pub(crate) unsealed: VecDeque<PodId>,
    scheduler: String,
    /// When a scheduler that seals its pods first led this cluster, by the API server's clock.
    sealing_began: Option<Time>,
    /// While a list of pods comes in, those that it has yet to confirm.
    unconfirmed: Option<HashSet<PodId>>,
}

impl Watched {
    pub(crate) fn new(settings: &Settings, sealing_began: Option<Time>) -> Self {
        let mut stores = Stores::new(&settings.gpu_resource, &settings.gpu_driver);
        // Volcano's controllers make no pods until their group has a status.
        stores.want(Source::VolcanoGroups);
        Self {
            stores,
            pods: Pods::default(),
            changes: Changes::default(),
            unsealed: VecDeque::new(),
            scheduler: settings.name.clone(),
            sealing_began,
            unconfirmed: Some(HashSet::new()),
        }
    }

    /// Whether every node and pod is known.
    pub(crate) fn is_in_sync(&self) -> bool {
        self.unconfirmed.is_none() && self.stores.has_all_nodes()
    }

    /// Whether enough is known to place pods. Only evictions need the budgets.
    pub(crate) fn is_complete(&self) -> bool {
        self.is_in_sync() && self.stores.awaited().all(|source| source == Source::Budgets)
    }

    pub(crate) fn has_changes(&self) -> bool {
        self.changes.reach_groups() || self.stores.news != News::default()
    }

    pub(crate) fn handle_pod(&mut self, change: Change<PodObject>, now: Time) {
        match change {
            Change::Listing => {
                self.unconfirmed = Some(self.pods.iter().map(|(id, _)| id).collect());
            }
            Change::Listed => {
                for id in self.unconfirmed.take().unwrap_or_default() {
                    self.forget(id, now);
                }
            }
            Change::Put(object) => {
                let pod = Pod::new(*object, Some(&self.scheduler), &self.stores.gpu_resource);
                self.put(pod, now);
            }
            Change::Gone(object) => {
                if let Some(id) = self.pods.find(&object.uid().unwrap_or_default()) {
                    self.forget(id, now);
                }
            }
            Change::Failed(_) => {}
        }
    }

    fn put(&mut self, mut pod: Pod, now: Time) {
        let known = self.pods.find(&pod.uid);
        let placed = known.map(|id| &self.pods[id]).filter(|old| !old.is_waiting());
        if let Some(old) = placed {
            pod.asked.clone_from(&old.pod.asked);
            pod.seal = old.pod.seal.clone().or(pod.seal);
        }
        let has_node = placed.is_some() || pod.node.is_some();
        resolve(&mut pod, has_node, self.sealing_began, &self.stores);
        if !is_of_account(&pod) {
            return known.into_iter().for_each(|id| self.forget(id, now));
        }
        self.pods.share_needs(&mut pod);
        let id = known.unwrap_or_else(|| self.pods.next_id(&pod));
        self.unconfirmed.as_mut().map(|pods| pods.remove(&id));
        if pod.is_ours
            && pod.node.is_some()
            && pod.seal.is_none()
            && known.is_none_or(|id| !self.pods[id].is_bound())
        {
            self.unsealed.push_back(id);
        }
        if known.is_some() {
            self.update(id, pod, now);
        } else {
            self.enter(id, Tracked::new(pod, now));
        }
    }

    fn update(&mut self, id: PodId, mut pod: Pod, now: Time) {
        let (tracked, state) = (&mut self.pods[id], State::shown_by(&pod));
        pod.nominated = pod.nominated.or(tracked.pod.nominated.take());
        let has_moved = match &state {
            None => false,
            Some(State::Bound(node)) if pod.is_ours => tracked.node() != Some(node),
            Some(other) => *other != tracked.state,
        };
        if !has_moved && is_alike(&tracked.pod, &pod) {
            tracked.pod = pod;
            return state.into_iter().for_each(|state| tracked.state = state);
        }
        if state == Some(State::Succeeded) {
            self.note_end(id, now);
        }
        let Some(mut tracked) = self.pods.remove(id) else { return };
        self.changes.note_departure(&tracked);
        tracked.pod = pod;
        tracked.state = state.unwrap_or(tracked.state);
        self.enter(id, tracked);
    }

    fn enter(&mut self, id: PodId, tracked: Tracked) {
        Source::used_by(&tracked.pod).for_each(|source| self.stores.want(source));
        // A volume that becomes shared is attached once for all its pods on a node.
        for claim in &tracked.pod.claims {
            let mut users = self.pods.users_of(&claim.id);
            self.changes.pods.extend(users.next().filter(|_| users.next().is_none()));
        }
        self.pods.insert(id, tracked);
        self.changes.pods.insert(id);
    }

    fn forget(&mut self, id: PodId, now: Time) {
        self.note_end(id, now);
        if let Some(tracked) = self.pods.remove(id) {
            self.changes.note_departure(&tracked);
            self.changes.gone.push((id, tracked));
        }
    }

    fn note_end(&mut self, id: PodId, now: Time) {
        let ended =
            self.pods.get(id).filter(|one| one.pod.is_ours && one.is_bound() && !one.is_evicted());
        self.changes.ended.extend(ended.map(|one| (id, now.saturating_since(one.started()))));
    }

    /// Has a pod whose bind has not taken effect wait again.
    pub(crate) fn take_back(&mut self, id: PodId) {
        self.pods[id].state = State::Waiting;
        self.changes.pods.insert(id);
    }

    /// Has every pod and node taken in afresh.
    pub(crate) fn start_over(&mut self, now: Time) {
        for id in self.pods.ids_where(|_| true) {
            self.pods[id].start_over(now);
            self.changes.pods.insert(id);
        }
        self.changes.nodes.extend(self.stores.nodes.objects.keys().cloned());
    }

    /// Turns the changes in the stores into those of the pods that they reach.
    pub(crate) fn spread_news(&mut self) {
        let news = self.stores.take_news();
        let mut affected: Vec<_> = news.jobs.iter().flat_map(|uid| self.pods.of_job(uid)).collect();
        if news.sources.contains(&Source::DeviceClasses) {
            affected.extend(
                self.pods
                    .ids_where(|one| one.is_waiting() && !one.pod.needs.gpu_requests.is_empty()),
            );
        }
        for id in affected {
            self.resolve_again(id);
        }

        let Self { pods, changes, .. } = self;
        if !news.sources.is_empty() {
            // A running pod's anti-affinity may select any pod by its namespace.
            let reaches_all = news.sources.contains(&Source::Namespaces);
            let is_reached = |pod| {
                reaches_all || Source::used_by(pod).any(|source| news.sources.contains(&source))
            };
            let reached =
                pods.iter().filter(|(_, one)| one.state == State::Waiting && is_reached(&one.pod));
            changes.pods.extend(reached.map(|(id, _)| id));
            changes.holdings.insert(None);
        }
        if !news.pod_groups.is_empty() {
            changes
                .gangs
                .extend(pods.gangs().filter(|gang| news.pod_groups.contains(&gang.key())).cloned());
        }
        changes.pods.extend(news.claims.iter().flat_map(|claim| pods.users_of(claim)));
        changes.has_new_claims |= !(news.claims.is_empty() && news.holdings.is_empty());
        changes.may_have_room |= news.has_freed_devices;
        changes.holdings.extend(news.holdings);
        changes.nodes.extend(news.nodes);
    }

    fn resolve_again(&mut self, id: PodId) {
        let Some(mut tracked) = self.pods.remove(id) else { return };
        let (terms, claims) = (tracked.pod.terms.clone(), tracked.pod.claims.clone());
        let has_node = !tracked.is_waiting();
        resolve(&mut tracked.pod, has_node, self.sealing_began, &self.stores);
        if (&terms, &claims) == (&tracked.pod.terms, &tracked.pod.claims) {
            self.pods.insert(id, tracked);
        } else {
            self.changes.gangs.extend(terms.gang.map(|gang| *gang));
            self.enter(id, tracked);
        }
    }
}

/// Whether a pod holds room, waits for this scheduler, or has done its part in a gang.
fn is_of_account(pod: &Pod) -> bool {
    let stays = pod.leaves_by.is_none();
    match pod.phase {
        Phase::Failed => false,
        // A pod that is told to stop may exit with success, and has not done its part for that.
        Phase::Succeeded => stays && pod.terms.gang.is_some(),
        _ if pod.node.is_some() => true,
        _ if pod.is_ours => stays && !pod.is_gated,
        _ => stays && pod.nominated.is_some(),
    }
}

/// Whether the model sees no difference between two states of a pod.
fn is_alike(old: &Pod, new: &Pod) -> bool {
    Rc::ptr_eq(&old.needs, &new.needs)
        && (&old.terms, &old.controller, &old.identity)
            == (&new.terms, &new.controller, &new.identity)
        && (&old.claims, old.lacks_claim, &old.extended_claim)
            == (&new.claims, new.lacks_claim, &new.extended_claim)
        && old.leaves_by.is_some() == new.leaves_by.is_some()
}
