//! Taking in what the watches report.

use std::collections::{HashMap, HashSet};
use std::rc::Rc;

use allotter::JobId;
use kube::ResourceExt;

use super::tracked::{State, Tracked};
use super::{PodId, Scheduler};
use crate::kube::objects::{
    Budget, BudgetObject, Gang, JobObject, Node, NodeObject, Pod, PodObject,
};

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

/// Objects by uid, of a kind that is watched only once some pod needs it, and that the role may not allow.
pub(super) struct OnDemand<T> {
    pub(super) objects: HashMap<String, T>,
    pub(super) is_wanted: bool,
    /// Whether the first list has come, or failed.
    is_answered: bool,
    unconfirmed: HashSet<String>,
}

impl<T> Default for OnDemand<T> {
    fn default() -> Self {
        Self {
            objects: HashMap::new(),
            is_wanted: false,
            is_answered: false,
            unconfirmed: HashSet::new(),
        }
    }
}

impl<T: PartialEq> OnDemand<T> {
    pub(super) fn is_awaited(&self) -> bool {
        self.is_wanted && !self.is_answered
    }

    /// Returns the uids for which something else is kept than before.
    fn handle<O: ResourceExt>(
        &mut self,
        change: Change<O>,
        keep: impl FnOnce(O) -> Option<T>,
    ) -> Vec<String> {
        self.is_answered |= matches!(change, Change::Listed | Change::Failed);
        let updates = match change {
            Change::Listing => {
                self.unconfirmed = self.objects.keys().cloned().collect();
                Vec::new()
            }
            Change::Listed => self.unconfirmed.drain().map(|uid| (uid, None)).collect(),
            Change::Put(object) => vec![(object.uid().unwrap_or_default(), keep(*object))],
            Change::Gone(object) => vec![(object.uid().unwrap_or_default(), None)],
            Change::Failed => Vec::new(),
        };
        let update = |(uid, new): (String, Option<T>)| {
            self.unconfirmed.remove(&uid);
            let is_changed = self.objects.remove(&uid) != new;
            self.objects.extend(new.map(|new| (uid.clone(), new)));
            is_changed.then_some(uid)
        };
        updates.into_iter().filter_map(update).collect()
    }
}

impl Scheduler {
    /// Whether it knows every node and pod. Until then it decides nothing.
    pub(in crate::kube) fn is_in_sync(&self) -> bool {
        self.unconfirmed_nodes.is_none() && self.unconfirmed_pods.is_none()
    }

    pub(in crate::kube) fn wants_jobs(&self) -> bool {
        self.deadlines.is_wanted
    }

    pub(in crate::kube) fn wants_budgets(&self) -> bool {
        self.budgets.is_wanted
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

    pub(in crate::kube) fn handle_job(&mut self, change: Change<JobObject>) {
        let changed = self.deadlines.handle(change, JobObject::deadline);
        self.changes.jobs.extend(changed);
    }

    pub(in crate::kube) fn handle_budget(&mut self, change: Change<BudgetObject>) {
        self.budgets.handle(change, Budget::new);
    }

    fn put(&mut self, uid: String, mut pod: Pod) {
        match self.needs.get(&pod.needs) {
            Some(known) => pod.needs = Rc::clone(known),
            None => drop(self.needs.insert(Rc::clone(&pod.needs))),
        }
        self.deadlines.is_wanted |= pod.is_ours && pod.job.is_some();
        let id = *self.by_uid.entry(uid).or_insert_with(|| {
            self.pods_seen += 1;
            let second = u64::try_from(pod.created.as_millis() / 1000).unwrap_or(0);
            JobId::new(second << COUNT_BITS | (self.pods_seen % (1 << COUNT_BITS)))
        });
        let Some(tracked) = self.pods.get_mut(&id) else {
            self.join_gang(id, pod.gang.clone());
            self.pods.insert(id, Tracked::new(pod, self.now));
            self.changes.pods.insert(id);
            return;
        };
        let (old, state) = (&tracked.pod, State::shown_by(&pod));
        let is_same = Rc::ptr_eq(&old.needs, &pod.needs)
            && (&old.gang, &old.job) == (&pod.gang, &pod.job)
            && (old.leaves_by.is_some() == pod.leaves_by.is_some() || !pod.is_ours)
            && match &state {
                None => old.labels == pod.labels || !tracked.is_waiting(),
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
            self.leave_gang(id, &old);
            self.join_gang(id, gang);
            self.changes.pods.insert(id);
            self.note_room(old.node, group);
        }
    }

    fn forget(&mut self, uid: &str) {
        let Some((id, tracked)) =
            self.by_uid.remove(uid).and_then(|id| self.pods.remove_entry(&id))
        else {
            return;
        };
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
