//! All the objects other than pods.

use std::collections::{BTreeMap, BTreeSet, HashSet};
use std::rc::Rc;

use super::inventory::{Inventory, Usage};
use super::members::Members;
use super::source::{Failure, Source};
use super::store::Store;
use crate::kube::objects::{
    Attachment, Budget, ClaimId, DeviceClaim, DeviceClass, Gang, Job, Labels, Node, Pod, PodGroup,
    PodGroups, Slice, StorageClass, TaintRule, VolcanoStatus, Volume, VolumeClaim,
};

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) enum Progress {
    Asked,
    Failed(Failure),
    Listed,
}

#[derive(Default)]
pub(crate) struct Stores {
    /// Kubernetes' name for what the files call `gpu`, and the driver whose devices are that too.
    pub(crate) gpu_resource: String,
    gpu_driver: String,
    pub(super) progress: BTreeMap<Source, Progress>,
    pub(super) news: News,

    pub(crate) nodes: Store<Rc<Node>>,
    /// The keys are uids.
    pub(crate) jobs: Store<Job>,
    pub(crate) budgets: Store<Budget>,
    pub(crate) namespaces: Store<Labels>,
    pub(super) pod_groups: BTreeMap<Source, Store<PodGroups>>,
    pub(crate) volcano_statuses: BTreeMap<String, VolcanoStatus>,

    pub(crate) volume_claims: Store<VolumeClaim>,
    pub(crate) volumes: Store<Volume>,
    pub(crate) storage_classes: Store<StorageClass>,
    /// By node, and then by driver.
    pub(crate) attach_limits: Store<BTreeMap<String, usize>>,
    /// The drivers for which some node has had a limit.
    pub(crate) limited_drivers: HashSet<String>,
    pub(super) attachments: Store<Attachment>,
    /// The names of the attachments of each node, and of each volume.
    pub(super) attachments_by_node: Members<String, String>,
    pub(super) attachments_by_volume: Members<String, String>,

    pub(crate) device_claims: Store<DeviceClaim>,
    pub(crate) device_classes: Store<DeviceClass>,
    pub(super) slices: Store<Slice>,
    pub(super) taint_rules: Store<TaintRule>,
    pub(crate) inventory: Inventory,
    /// What the device claims hold, whoever allocated them.
    pub(crate) usage: Usage,
}

/// What has changed in the stores.
#[derive(Default, PartialEq)]
pub(crate) struct News {
    pub(super) nodes: BTreeSet<String>,
    /// The sources of which anything may have changed.
    pub(super) sources: BTreeSet<Source>,
    pub(crate) jobs: BTreeSet<String>,
    /// The keys of objects that say how large gangs are.
    pub(super) pod_groups: BTreeSet<String>,
    pub(super) claims: BTreeSet<ClaimId>,
    /// The nodes whose volumes or devices are held differently. `None` stands for those that are not one node's.
    pub(super) holdings: BTreeSet<Option<String>>,
    pub(super) has_freed_devices: bool,
}

impl News {
    pub(crate) fn has_nodes(&self) -> bool {
        !self.nodes.is_empty()
    }
}

impl Stores {
    pub(crate) fn new(gpu_resource: &str, gpu_driver: &str) -> Self {
        Self {
            gpu_resource: gpu_resource.to_owned(),
            gpu_driver: gpu_driver.to_owned(),
            progress: [(Source::Nodes, Progress::Asked)].into(),
            ..Self::default()
        }
    }

    /// Has a source watched from now on.
    pub(crate) fn want(&mut self, source: Source) {
        self.progress.entry(source).or_insert(Progress::Asked);
    }

    /// The sources whose first list has neither come nor failed.
    pub(crate) fn awaited(&self) -> impl Iterator<Item = Source> {
        let asked = self.progress.iter().filter(|(_, progress)| **progress == Progress::Asked);
        asked.map(|(&source, _)| source)
    }

    pub(crate) fn is_listed(&self, source: Source) -> bool {
        self.progress.get(&source) == Some(&Progress::Listed)
    }

    pub(crate) fn has_all_nodes(&self) -> bool {
        self.is_listed(Source::Nodes) && !self.nodes.is_listing()
    }

    /// Says so if a source that a pod needs cannot be watched.
    pub(crate) fn missing_for(&self, pod: &Pod) -> Option<String> {
        let source = Source::needed_by(pod).find(|&source| !self.is_listed(source))?;
        Some(match self.progress.get(&source) {
            Some(Progress::Failed(Failure::NotServed)) => {
                format!("the cluster has no {}", source.resource())
            }
            _ => format!("this scheduler cannot watch {}; its log says why", source.resource()),
        })
    }

    pub(crate) fn pod_group(&self, gang: &Gang) -> Option<&PodGroup> {
        self.pod_groups.get(&Source::of_group(gang.kind)?)?.get(&gang.key())?.0.get(&gang.part)
    }

    pub(crate) fn attachments_on(
        &self,
        node: &String,
    ) -> impl Iterator<Item = &Attachment> + use<'_> {
        self.attachments_by_node.of(node).filter_map(|name| self.attachments.get(name))
    }

    pub(crate) fn is_attached(&self, volume: &String) -> bool {
        self.attachments_by_volume.of(volume).next().is_some()
    }

    /// The name of the class whose devices serve the extended resource that is called `gpu`. Of several, the newest does.
    pub(crate) fn gpu_class(&self) -> Option<&String> {
        let classes = self.device_classes.objects.iter();
        let serving = classes
            .filter(|(_, class)| class.extended_resource_name.as_ref() == Some(&self.gpu_resource));
        serving.rev().max_by_key(|(_, class)| class.created).map(|(name, _)| name)
    }

    /// Brings the inventory up to date, and returns what has changed since the last call.
    pub(crate) fn take_news(&mut self) -> News {
        let mut news = std::mem::take(&mut self.news);
        if [Source::Slices, Source::TaintRules, Source::DeviceClasses]
            .iter()
            .any(|source| news.sources.contains(source))
        {
            let rules: Vec<_> = self.taint_rules.objects.values().collect();
            let new = Inventory::new(
                self.slices.objects.values(),
                &rules,
                &self.device_classes.objects,
                &self.gpu_driver,
            );
            news.nodes.extend(new.nodes_unlike(&self.inventory));
            self.inventory = new;
        }
        news
    }
}
