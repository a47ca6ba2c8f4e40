//! The pods that hold room, wait for this scheduler, or have done their part in a gang.

use std::collections::{HashMap, HashSet};
use std::ops::{Index, IndexMut};
use std::rc::Rc;

use allotter::JobId;

use super::members::Members;
use super::tracked::{PodId, Tracked};
use crate::kube::objects::{ClaimId, Gang, Needs, Pod};

/// The low bits of a pod's id count the pods seen, and the rest is the second of its creation.
const COUNT_BITS: u32 = 30;

#[derive(Default)]
pub(crate) struct Pods {
    /// They are boxed, since they are large and the table may be half empty.
    all: HashMap<PodId, Box<Tracked>>,
    by_uid: HashMap<String, PodId>,
    by_gang: Members<Gang, PodId>,
    /// The keys are the uids of Jobs.
    by_job: Members<String, PodId>,
    by_claim: Members<ClaimId, PodId>,
    /// Pods that are alike share one of these.
    needs: HashSet<Rc<Needs>>,
    seen: u64,
}

impl Pods {
    pub(crate) fn len(&self) -> usize {
        self.all.len()
    }

    pub(crate) fn get(&self, id: PodId) -> Option<&Tracked> {
        self.all.get(&id).map(Box::as_ref)
    }

    pub(crate) fn get_mut(&mut self, id: PodId) -> Option<&mut Tracked> {
        self.all.get_mut(&id).map(Box::as_mut)
    }

    pub(crate) fn iter(&self) -> impl Iterator<Item = (PodId, &Tracked)> {
        self.all.iter().map(|(&id, tracked)| (id, &**tracked))
    }

    pub(crate) fn ids_where(&self, is_chosen: impl Fn(&Tracked) -> bool) -> Vec<PodId> {
        self.iter().filter(|(_, tracked)| is_chosen(tracked)).map(|(id, _)| id).collect()
    }

    pub(crate) fn gangs(&self) -> impl Iterator<Item = &Gang> {
        self.by_gang.keys()
    }

    /// Oldest first, as in the two that follow.
    pub(crate) fn members_of(&self, gang: &Gang) -> impl Iterator<Item = PodId> + Clone + use<'_> {
        self.by_gang.of(gang).copied()
    }

    pub(crate) fn users_of(&self, claim: &ClaimId) -> impl Iterator<Item = PodId> + use<'_> {
        self.by_claim.of(claim).copied()
    }

    pub(super) fn of_job(&self, uid: &String) -> impl Iterator<Item = PodId> + use<'_> {
        self.by_job.of(uid).copied()
    }

    pub(super) fn find(&self, uid: &str) -> Option<PodId> {
        self.by_uid.get(uid).copied()
    }

    pub(super) fn next_id(&mut self, pod: &Pod) -> PodId {
        self.seen += 1;
        let second = u64::try_from(pod.created.as_millis() / 1000).unwrap_or(0);
        JobId::new(second << COUNT_BITS | (self.seen % (1 << COUNT_BITS)))
    }

    pub(super) fn share_needs(&mut self, pod: &mut Pod) {
        match self.needs.get(&pod.needs) {
            Some(known) => pod.needs = Rc::clone(known),
            None => drop(self.needs.insert(Rc::clone(&pod.needs))),
        }
    }

    /// Forgets the needs that no pod has.
    pub(crate) fn tidy(&mut self) {
        self.needs.retain(|needs| Rc::strong_count(needs) > 1);
    }

    pub(super) fn insert(&mut self, id: PodId, tracked: Tracked) {
        self.by_uid.insert(tracked.pod.uid.clone(), id);
        self.set_member(id, &tracked, true);
        self.all.insert(id, Box::new(tracked));
    }

    pub(super) fn remove(&mut self, id: PodId) -> Option<Tracked> {
        let tracked = self.all.remove(&id)?;
        self.by_uid.remove(&tracked.pod.uid);
        self.set_member(id, &tracked, false);
        Some(*tracked)
    }

    fn set_member(&mut self, id: PodId, tracked: &Tracked, is_member: bool) {
        if let Some(gang) = tracked.gang() {
            self.by_gang.set(gang, id, is_member);
        }
        if let Some(job) = tracked.pod.controller.job().filter(|_| tracked.pod.is_ours) {
            self.by_job.set(job, id, is_member);
        }
        for claim in &tracked.pod.claims {
            self.by_claim.set(&claim.id, id, is_member);
        }
    }
}

impl Index<PodId> for Pods {
    type Output = Tracked;

    fn index(&self, id: PodId) -> &Tracked {
        &self.all[&id]
    }
}

impl IndexMut<PodId> for Pods {
    fn index_mut(&mut self, id: PodId) -> &mut Tracked {
        self.all.get_mut(&id).expect("the pod is known")
    }
}
