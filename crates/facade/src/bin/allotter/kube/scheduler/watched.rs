//! Taking in what the watches report.

use std::rc::Rc;

use allotter::JobId;
use kube::ResourceExt;

use super::tracked::{Eviction, State, Tracked};
use super::{Model, PodId, Scheduler};
use crate::kube::objects::{Gang, Node, NodeObject, Pod, PodObject};

/// The low bits of a pod's id count the pods seen, and the rest is the second of its creation.
const COUNT_BITS: u32 = 30;

pub(crate) enum Change<T> {
    /// Every object follows, and then `Listed`. Those that do not are gone.
    Listing,
    Listed,
    Put(Box<T>),
    Gone(Box<T>),
    /// A request has failed, and will be tried again.
    Failed,
}

impl Scheduler {
    /// Whether it knows every node and pod. Until then it decides nothing.
    pub(in crate::kube) fn is_in_sync(&self) -> bool {
        self.unconfirmed_nodes.is_none() && self.unconfirmed_pods.is_none()
    }

    pub(in crate::kube) fn handle_node(&mut self, change: Change<NodeObject>) {
        match change {
            Change::Listing => self.unconfirmed_nodes = Some(self.nodes.keys().cloned().collect()),
            Change::Listed => {
                for name in self.unconfirmed_nodes.take().unwrap_or_default() {
                    self.nodes.remove(&name);
                    self.changes.nodes.insert(name);
                }
            }
            Change::Put(object) => {
                let node = Node::new(*object);
                self.unconfirmed_nodes.as_mut().map(|names| names.remove(&node.name));
                if self.nodes.get(&node.name).is_none_or(|old| **old != node) {
                    self.changes.nodes.insert(node.name.clone());
                    self.nodes.insert(node.name.clone(), Rc::new(node));
                }
            }
            Change::Gone(object) => {
                self.nodes.remove(&object.name_any());
                self.changes.nodes.insert(object.name_any());
            }
            Change::Failed => {}
        }
    }

    pub(in crate::kube) fn handle_pod(&mut self, change: Change<PodObject>) {
        match change {
            Change::Listing => self.unconfirmed_pods = Some(self.by_uid.keys().cloned().collect()),
            Change::Listed => {
                for uid in self.unconfirmed_pods.take().unwrap_or_default() {
                    self.forget(&uid);
                }
            }
            Change::Put(object) => {
                let uid = object.uid().unwrap_or_default();
                self.unconfirmed_pods.as_mut().map(|uids| uids.remove(&uid));
                match Pod::new(*object, &self.settings.name) {
                    Some(pod) => self.put(uid, pod),
                    None => self.forget(&uid),
                }
            }
            Change::Gone(object) => self.forget(&object.uid().unwrap_or_default()),
            Change::Failed => {}
        }
    }

    fn put(&mut self, uid: String, mut pod: Pod) {
        match self.needs.get(&pod.needs) {
            Some(known) => pod.needs = Rc::clone(known),
            None => drop(self.needs.insert(Rc::clone(&pod.needs))),
        }

        let id = *self.by_uid.entry(uid).or_insert_with(|| {
            self.pods_seen += 1;
            let second = u64::try_from(pod.created.as_millis() / 1000).unwrap_or(0);
            JobId::new(second << COUNT_BITS | (self.pods_seen % (1 << COUNT_BITS)))
        });
        if State::shown_by(&pod) == Some(State::Succeeded) {
            self.learn_run_time(id);
        }
        let Some(tracked) = self.pods.get_mut(&id) else {
            self.join_gang(id, pod.gang.clone());
            self.stores.add_pod(id, &pod);
            // A volume that becomes shared is attached once for all its pods on a node.
            for users in pod
                .claims
                .iter()
                .filter_map(|claim| self.stores.users.get(&claim.id))
                .filter(|users| users.len() == 2)
            {
                self.changes.pods.extend(users);
            }
            self.pods.insert(id, Tracked::new(pod, self.now));
            self.changes.pods.insert(id);
            return;
        };
        let (old, state) = (&tracked.pod, State::shown_by(&pod));
        let is_same = Rc::ptr_eq(&old.needs, &pod.needs)
            && (&old.gang, &old.job) == (&pod.gang, &pod.job)
            && (&old.identity, &old.claims, old.lacks_claim)
                == (&pod.identity, &pod.claims, pod.lacks_claim)
            && old.leaves_by.is_some() == pod.leaves_by.is_some()
            && match &state {
                None => true,
                Some(State::Bound(node)) => tracked.node() == Some(node),
                Some(other) => *other == tracked.state,
            };

        if let Some(state) = state {
            tracked.state = state;
        }
        pod.nominated = pod.nominated.or(tracked.pod.nominated.take());
        let old = std::mem::replace(&mut tracked.pod, pod);
        if !is_same {
            let (gang, group) = (tracked.pod.gang.clone(), tracked.group);
            self.stores.remove_pod(id, &old);
            self.stores.add_pod(id, &tracked.pod);
            self.leave_gang(id, &old);
            self.join_gang(id, gang);
            self.changes.pods.insert(id);
            self.note_room(old.node, group);
        }
    }

    /// Takes in how long a pod has run, now that it has ended. A gang's oldest pod stands for it, and one that was evicted says nothing.
    fn learn_run_time(&mut self, id: PodId) {
        let Model { queue, cluster, .. } = &mut self.model;
        if let Some((model, tracked)) = queue.run_times_mut().zip(self.pods.get(&id))
            && let (State::Bound(_), true) = (&tracked.state, tracked.pod.is_ours)
            && !matches!(tracked.eviction, Eviction::Ordered(_))
            && let Some(job) = cluster.job(id)
        {
            model.learn(job.request(), self.now.saturating_since(tracked.started()));
        }
    }

    fn forget(&mut self, uid: &str) {
        if let Some(&id) = self.by_uid.get(uid) {
            self.learn_run_time(id);
        }
        let Some((id, tracked)) =
            self.by_uid.remove(uid).and_then(|id| self.pods.remove_entry(&id))
        else {
            return;
        };
        self.stores.remove_pod(id, &tracked.pod);
        self.writes.forget(&tracked.pod);
        self.changes.has_new_claims |= tracked.preparing.is_some();
        self.leave_gang(id, &tracked.pod);
        self.model.eligibility.leave(id);
        self.model.victims.remove(&id);
        self.model.strays.remove(&id);
        self.changes.groups.extend(tracked.group);
        self.note_room(tracked.pod.node, tracked.group);
    }

    fn note_room(&mut self, node: Option<String>, group: Option<JobId>) {
        let is_victim = self.is_victim(group);
        self.changes.freed_nodes.extend(node.filter(|_| !is_victim));
        self.changes.may_have_room = true;
    }

    fn join_gang(&mut self, id: PodId, gang: Option<Gang>) {
        if let Some(gang) = gang {
            self.gangs.entry(gang).or_default().insert(id);
        }
    }

    fn leave_gang(&mut self, id: PodId, pod: &Pod) {
        let Some(gang) = &pod.gang else { return };
        if self.gangs.get_mut(gang).is_some_and(|pods| pods.remove(&id) && pods.is_empty()) {
            self.gangs.remove(gang);
        }
        self.changes.gangs.insert(gang.clone());
    }
}
