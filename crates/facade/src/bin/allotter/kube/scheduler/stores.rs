//! The objects other than nodes and pods. Each kind is watched only once some pod needs it, and the role may not allow that.

use std::collections::{BTreeMap, BTreeSet, HashMap, HashSet};

use allotter::Span;
use kube::ResourceExt;

use super::inventory::{Inventory, Usage};
use super::tracked::State;
use super::watched::Change;
use super::{PodId, Scheduler};
use crate::kube::objects::{
    Budget, BudgetObject, ClaimId, ClaimKind, CsiNodeObject, DeviceClaim, DeviceClaimObject,
    DeviceClass, DeviceClassObject, Gang, GroupKind, JobObject, Labels, NamespaceObject, Pod,
    PodGroup, PodGroupObject, PodTerm, Slice, SliceObject, StorageClass, StorageClassObject,
    VolcanoGroupObject, Volume, VolumeClaim, VolumeClaimObject, VolumeObject,
};

#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Source {
    Jobs,
    Budgets,
    Namespaces,
    PodGroups,
    VolcanoGroups,
    VolumeClaims,
    Volumes,
    StorageClasses,
    CsiNodes,
    DeviceClaims,
    DeviceClasses,
    Slices,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Progress {
    Asked,
    Failed,
    Listed,
}

/// By `namespace/name`, or by name.
pub(super) struct Store<T> {
    pub(super) objects: BTreeMap<String, T>,
    unconfirmed: HashSet<String>,
}

#[derive(Default)]
pub(super) struct Stores {
    progress: BTreeMap<Source, Progress>,
    /// Of the Jobs that have one, by uid.
    pub(super) deadlines: Store<Span>,
    pub(super) budgets: Store<Budget>,
    pub(super) namespaces: Store<Labels>,
    pod_groups: Store<PodGroup>,
    volcano_groups: Store<PodGroup>,

    pub(super) volume_claims: Store<VolumeClaim>,
    pub(super) volumes: Store<Volume>,
    pub(super) storage_classes: Store<StorageClass>,
    /// By node, and then by driver.
    pub(super) attach_limits: Store<BTreeMap<String, usize>>,
    /// Those for which some node has had a limit.
    pub(super) limited_drivers: HashSet<String>,

    pub(super) device_claims: Store<DeviceClaim>,
    pub(super) device_classes: Store<DeviceClass>,
    pub(super) slices: Store<Slice>,
    pub(super) inventory: Inventory,
    /// As in the settings.
    pub(super) gpu_resource: String,
    /// What the claims hold, whoever allocated them.
    pub(super) usage: Usage,

    /// The pods that name each claim.
    pub(super) users: HashMap<ClaimId, BTreeSet<PodId>>,
}

impl Source {
    /// As a role names it.
    pub(crate) fn resource(self) -> &'static str {
        match self {
            Self::Jobs => "jobs.batch",
            Self::Budgets => "poddisruptionbudgets.policy",
            Self::Namespaces => "namespaces",
            Self::PodGroups => "podgroups.scheduling.x-k8s.io",
            Self::VolcanoGroups => "podgroups.scheduling.volcano.sh",
            Self::VolumeClaims => "persistentvolumeclaims",
            Self::Volumes => "persistentvolumes",
            Self::StorageClasses => "storageclasses.storage.k8s.io",
            Self::CsiNodes => "csinodes.storage.k8s.io",
            Self::DeviceClaims => "resourceclaims.resource.k8s.io",
            Self::DeviceClasses => "deviceclasses.resource.k8s.io",
            Self::Slices => "resourceslices.resource.k8s.io",
        }
    }

    /// What is lacking if it cannot be watched.
    pub(crate) fn loss(self) -> &'static str {
        match self {
            Self::Jobs => "a Job's activeDeadlineSeconds is not its pods' limit",
            Self::Budgets => "victims that share a budget may be evicted in part",
            _ => "the pods that need them wait",
        }
    }

    /// Those without which a pod cannot be placed.
    fn needed_by(pod: &Pod) -> impl Iterator<Item = Self> {
        let mut terms = pod.needs.affinity.iter().chain(&pod.needs.anti_affinity);
        let selects_namespaces = terms.any(|term: &PodTerm| {
            term.namespace_selector.as_ref().is_some_and(|one| !one.is_empty())
        });
        let has = |kind| pod.claims.iter().any(|claim| claim.id.kind == kind);
        let group = pod.gang.as_ref().map(|gang| gang.kind);
        let needs: [(bool, &[Self]); 5] = [
            (selects_namespaces, &[Self::Namespaces]),
            (group == Some(GroupKind::Plugins), &[Self::PodGroups]),
            (group == Some(GroupKind::Volcano), &[Self::VolcanoGroups]),
            (
                pod.is_ours && has(ClaimKind::Volume),
                &[Self::VolumeClaims, Self::Volumes, Self::StorageClasses, Self::CsiNodes],
            ),
            (
                pod.lacks_claim || has(ClaimKind::Device),
                &[Self::DeviceClaims, Self::DeviceClasses, Self::Slices],
            ),
        ];
        needs
            .into_iter()
            .filter(|&(is_needed, _)| is_needed)
            .flat_map(|(_, sources)| sources)
            .copied()
    }
}

impl<T> Default for Store<T> {
    fn default() -> Self {
        Self { objects: BTreeMap::new(), unconfirmed: HashSet::new() }
    }
}

fn key(object: &impl ResourceExt) -> String {
    object
        .namespace()
        .map_or_else(|| object.name_any(), |namespace| format!("{namespace}/{}", object.name_any()))
}

impl<T: PartialEq> Store<T> {
    pub(super) fn get(&self, key: &str) -> Option<&T> {
        self.objects.get(key)
    }

    /// Returns the keys for which something else is kept than before, with what that was.
    fn handle<O: ResourceExt>(
        &mut self,
        change: Change<O>,
        keep: impl FnOnce(O) -> T,
    ) -> Vec<(String, Option<T>)> {
        self.handle_by(change, key, |object| Some(keep(object)))
    }

    fn handle_by<O>(
        &mut self,
        change: Change<O>,
        key: fn(&O) -> String,
        keep: impl FnOnce(O) -> Option<T>,
    ) -> Vec<(String, Option<T>)> {
        let updates = match change {
            Change::Listing => {
                self.unconfirmed = self.objects.keys().cloned().collect();
                Vec::new()
            }
            Change::Listed => self.unconfirmed.drain().map(|key| (key, None)).collect(),
            Change::Put(object) => vec![(key(&object), keep(*object))],
            Change::Gone(object) => vec![(key(&object), None)],
            Change::Failed => Vec::new(),
        };
        let update = |(key, new): (String, Option<T>)| {
            self.unconfirmed.remove(&key);
            let old = self.objects.remove(&key);
            let is_changed = old != new;
            self.objects.extend(new.map(|new| (key.clone(), new)));
            is_changed.then_some((key, old))
        };
        updates.into_iter().filter_map(update).collect()
    }
}

impl Stores {
    pub(super) fn new(gpu_resource: String) -> Self {
        Self { gpu_resource, ..Self::default() }
    }

    pub(super) fn want(&mut self, source: Source) {
        self.progress.entry(source).or_insert(Progress::Asked);
    }

    /// The sources whose first list has neither come nor failed.
    pub(super) fn awaited(&self) -> impl Iterator<Item = Source> {
        self.progress
            .iter()
            .filter(|(_, progress)| **progress == Progress::Asked)
            .map(|(&source, _)| source)
    }

    pub(super) fn is_listed(&self, source: Source) -> bool {
        self.progress.get(&source) == Some(&Progress::Listed)
    }

    pub(super) fn missing_for(&self, pod: &Pod) -> Option<Source> {
        Source::needed_by(pod).find(|&source| !self.is_listed(source))
    }

    pub(super) fn add_pod(&mut self, id: PodId, pod: &Pod) {
        let jobs = (pod.is_ours && pod.job.is_some()).then_some(Source::Jobs);
        Source::needed_by(pod).chain(jobs).for_each(|source| self.want(source));
        for claim in &pod.claims {
            self.users.entry(claim.id.clone()).or_default().insert(id);
        }
    }

    pub(super) fn remove_pod(&mut self, id: PodId, pod: &Pod) {
        for claim in &pod.claims {
            if self
                .users
                .get_mut(&claim.id)
                .is_some_and(|users| users.remove(&id) && users.is_empty())
            {
                self.users.remove(&claim.id);
            }
        }
    }

    pub(super) fn users_of(&self, claim: &ClaimId) -> impl Iterator<Item = PodId> + use<'_> {
        self.users.get(claim).into_iter().flatten().copied()
    }

    pub(super) fn pod_group(&self, gang: &Gang) -> Option<&PodGroup> {
        let groups = match gang.kind {
            GroupKind::Annotated(_) => return None,
            GroupKind::Plugins => &self.pod_groups,
            GroupKind::Volcano => &self.volcano_groups,
        };
        groups.get(&format!("{}/{}", gang.namespace, gang.name))
    }
}

impl Scheduler {
    /// The kinds that must be watched, and have not answered yet.
    pub(in crate::kube) fn awaited(&self) -> impl Iterator<Item = Source> {
        self.stores.awaited()
    }

    fn note_progress<O>(&mut self, source: Source, change: &Change<O>) {
        let new = match change {
            Change::Listed => Progress::Listed,
            Change::Failed => Progress::Failed,
            _ => return,
        };
        if self.stores.progress.get(&source) < Some(&new) {
            self.stores.progress.insert(source, new);
            self.changes.sources.insert(source);
        }
    }

    /// Has the pods that need a source of which anything may have changed looked at again.
    pub(super) fn take_in_sources(&mut self) {
        let sources = std::mem::take(&mut self.changes.sources);
        if sources.is_empty() {
            return;
        }
        if sources.contains(&Source::Slices) {
            let new =
                Inventory::new(self.stores.slices.objects.values(), &self.settings.gpu_driver);
            self.changes.nodes.extend(new.nodes_unlike(&self.stores.inventory));
            self.stores.inventory = new;
        }
        self.stores.inventory.forget_surveys();
        self.model.eligibility.note_pool_change();
        // A running pod's anti-affinity may select any pod by its namespace.
        let reaches_all = sources.contains(&Source::Namespaces);
        let is_reached = |pod: &Pod| {
            reaches_all || Source::needed_by(pod).any(|source| sources.contains(&source))
        };
        let reached =
            self.pods.iter().filter(|(_, one)| one.state == State::Waiting && is_reached(&one.pod));
        self.changes.pods.extend(reached.map(|(&id, _)| id));
    }

    fn note_claim(&mut self, kind: ClaimKind, key: String) {
        self.changes.pods.extend(self.stores.users_of(&ClaimId { kind, key }));
        self.changes.has_new_claims = true;
    }

    fn note_groups(&mut self, changed: &[(String, Option<PodGroup>)]) {
        let is_changed = |gang: &&Gang| {
            changed
                .iter()
                .any(|(key, _)| key.split_once('/') == Some((&gang.namespace, &gang.name)))
        };
        self.changes.gangs.extend(self.gangs.keys().filter(is_changed).cloned());
    }

    pub(in crate::kube) fn handle_job(&mut self, change: Change<JobObject>) {
        self.note_progress(Source::Jobs, &change);
        let changed = self.stores.deadlines.handle_by(
            change,
            |job| job.uid().unwrap_or_default(),
            JobObject::deadline,
        );
        self.changes.jobs.extend(changed.into_iter().map(|(uid, _)| uid));
    }

    pub(in crate::kube) fn handle_budget(&mut self, change: Change<BudgetObject>) {
        self.note_progress(Source::Budgets, &change);
        self.stores.budgets.handle_by(change, key, Budget::new);
    }

    pub(in crate::kube) fn handle_namespace(&mut self, change: Change<NamespaceObject>) {
        self.note_progress(Source::Namespaces, &change);
        let changed = self
            .stores
            .namespaces
            .handle(change, |object| object.metadata.labels.unwrap_or_default());
        self.changes.sources.extend(changed.first().map(|_| Source::Namespaces));
    }

    pub(in crate::kube) fn handle_pod_group(&mut self, change: Change<PodGroupObject>) {
        self.note_progress(Source::PodGroups, &change);
        let changed = self.stores.pod_groups.handle(change, PodGroup::from);
        self.note_groups(&changed);
    }

    pub(in crate::kube) fn handle_volcano_group(&mut self, change: Change<VolcanoGroupObject>) {
        self.note_progress(Source::VolcanoGroups, &change);
        let changed = self.stores.volcano_groups.handle(change, PodGroup::from);
        self.note_groups(&changed);
    }

    pub(in crate::kube) fn handle_volume_claim(&mut self, change: Change<VolumeClaimObject>) {
        self.note_progress(Source::VolumeClaims, &change);
        for (key, _) in self.stores.volume_claims.handle(change, VolumeClaim::from) {
            self.note_claim(ClaimKind::Volume, key);
        }
    }

    pub(in crate::kube) fn handle_volume(&mut self, change: Change<VolumeObject>) {
        self.note_progress(Source::Volumes, &change);
        for (name, old) in self.stores.volumes.handle(change, Volume::from) {
            let claims = old
                .iter()
                .chain(self.stores.volumes.get(&name))
                .filter_map(|volume| volume.claim.clone());
            for (key, _) in claims.collect::<Vec<_>>() {
                self.note_claim(ClaimKind::Volume, key);
            }
            self.model.eligibility.note_pool_change();
            self.changes.has_new_claims = true;
        }
    }

    pub(in crate::kube) fn handle_storage_class(&mut self, change: Change<StorageClassObject>) {
        self.note_progress(Source::StorageClasses, &change);
        let changed = self.stores.storage_classes.handle(change, StorageClass::from);
        self.changes.sources.extend(changed.first().map(|_| Source::StorageClasses));
    }

    pub(in crate::kube) fn handle_csi_node(&mut self, change: Change<CsiNodeObject>) {
        self.note_progress(Source::CsiNodes, &change);
        for (node, _) in self.stores.attach_limits.handle(change, CsiNodeObject::limits) {
            for driver in self.stores.attach_limits.get(&node).into_iter().flat_map(BTreeMap::keys)
            {
                self.changes.sources.extend(
                    self.stores.limited_drivers.insert(driver.clone()).then_some(Source::CsiNodes),
                );
            }
            self.changes.nodes.insert(node);
        }
    }

    pub(in crate::kube) fn handle_device_claim(&mut self, change: Change<DeviceClaimObject>) {
        self.note_progress(Source::DeviceClaims, &change);
        for (key, old) in self.stores.device_claims.handle(change, DeviceClaim::from) {
            let Stores { device_claims, usage, inventory, .. } = &mut self.stores;
            let [old, new] = [old.as_ref(), device_claims.get(&key)]
                .map(|claim| claim.map(DeviceClaim::grants).unwrap_or_default());
            usage.remove(&key, old);
            usage.add(&key, new);
            for grant in old.iter().chain(new).filter(|_| old != new) {
                match inventory.node_of(&grant.device).and_then(|name| self.model.node_id(name)) {
                    Some(node) => self.model.eligibility.note_node_change(node),
                    None => self.model.eligibility.note_pool_change(),
                }
            }
            self.changes.may_have_room |= new.len() < old.len();
            self.note_claim(ClaimKind::Device, key);
        }
    }

    pub(in crate::kube) fn handle_device_class(&mut self, change: Change<DeviceClassObject>) {
        self.note_progress(Source::DeviceClasses, &change);
        let changed = self.stores.device_classes.handle(change, |object| object.spec);
        self.changes.sources.extend(changed.first().map(|_| Source::DeviceClasses));
    }

    pub(in crate::kube) fn handle_slice(&mut self, change: Change<SliceObject>) {
        self.note_progress(Source::Slices, &change);
        let changed = self.stores.slices.handle(change, Slice::from);
        self.changes.sources.extend(changed.first().map(|_| Source::Slices));
    }
}
