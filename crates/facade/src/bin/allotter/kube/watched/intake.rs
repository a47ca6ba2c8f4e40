//! How each kind of object is kept, and what a change in it reaches.

use std::collections::BTreeMap;
use std::rc::Rc;

use kube::ResourceExt;

use super::source::Source;
use super::store::{Change, key};
use super::stores::{Progress, Stores};
use crate::kube::objects::{
    Attachment, AttachmentObject, BudgetObject, ClaimId, ClaimKind, CsiNodeObject, DeviceClaim,
    DeviceClaimObject, DeviceClassObject, JobObject, NamespaceObject, NodeObject,
    PluginsGroupObject, PodGroupObject, PodGroups, Served, SliceObject, StorageClassObject,
    TaintRuleObject, VolcanoGroupObject, VolumeClaimObject, VolumeObject, WorkloadObject,
};

/// A kind of object that has a store.
pub(crate) trait Stored: Served {
    const SOURCE: Source;

    fn store(change: Change<Self>, stores: &mut Stores);

    /// Takes in what the kind's watch reports.
    fn handle(change: Change<Self>, stores: &mut Stores) {
        let progress = match change {
            Change::Listed => Some(Progress::Listed),
            // What has been listed once is of use until the watch is back.
            Change::Failed(failure) if !stores.is_listed(Self::SOURCE) => {
                Some(Progress::Failed(failure))
            }
            _ => None,
        };
        if progress.is_some_and(|new| stores.progress.insert(Self::SOURCE, new) != Some(new)) {
            stores.news.sources.insert(Self::SOURCE);
        }
        Self::store(change, stores);
    }
}

impl Stored for NodeObject {
    const SOURCE: Source = Source::Nodes;

    fn store(change: Change<Self>, stores: &mut Stores) {
        let changed = stores.nodes.handle(change, |object| Rc::new(object.into()));
        stores.news.nodes.extend(changed.into_iter().map(|(name, _)| name));
    }
}

impl Stored for JobObject {
    const SOURCE: Source = Source::Jobs;

    fn store(change: Change<Self>, stores: &mut Stores) {
        let changed =
            stores.jobs.handle_by(change, |job| job.uid().unwrap_or_default(), Into::into);
        stores.news.jobs.extend(changed.into_iter().map(|(uid, _)| uid));
    }
}

impl Stored for BudgetObject {
    const SOURCE: Source = Source::Budgets;

    fn store(change: Change<Self>, stores: &mut Stores) {
        stores.budgets.handle(change, Into::into);
    }
}

impl Stored for NamespaceObject {
    const SOURCE: Source = Source::Namespaces;

    fn store(change: Change<Self>, stores: &mut Stores) {
        let changed =
            stores.namespaces.handle(change, |object| object.metadata.labels.unwrap_or_default());
        stores.news.sources.extend(changed.first().map(|_| Self::SOURCE));
    }
}

fn store_groups<T: Stored + Into<PodGroups>>(change: Change<T>, stores: &mut Stores) {
    let changed = stores.pod_groups.entry(T::SOURCE).or_default().handle(change, Into::into);
    stores.news.pod_groups.extend(changed.into_iter().map(|(key, _)| key));
}

impl Stored for PodGroupObject {
    const SOURCE: Source = Source::PodGroups;

    fn store(change: Change<Self>, stores: &mut Stores) {
        store_groups(change, stores);
    }
}

impl Stored for WorkloadObject {
    const SOURCE: Source = Source::Workloads;

    fn store(change: Change<Self>, stores: &mut Stores) {
        store_groups(change, stores);
    }
}

impl Stored for PluginsGroupObject {
    const SOURCE: Source = Source::PluginsGroups;

    fn store(change: Change<Self>, stores: &mut Stores) {
        store_groups(change, stores);
    }
}

impl Stored for VolcanoGroupObject {
    const SOURCE: Source = Source::VolcanoGroups;

    fn store(change: Change<Self>, stores: &mut Stores) {
        // The statuses are kept apart, since a new one is no change to the gang.
        match &change {
            Change::Listing => stores.volcano_statuses.clear(),
            Change::Put(group) => {
                drop(stores.volcano_statuses.insert(key(&**group), group.status.clone()));
            }
            Change::Gone(group) => drop(stores.volcano_statuses.remove(&key(&**group))),
            Change::Listed | Change::Failed(_) => {}
        }
        store_groups(change, stores);
    }
}

impl Stored for VolumeClaimObject {
    const SOURCE: Source = Source::VolumeClaims;

    fn store(change: Change<Self>, stores: &mut Stores) {
        let changed = stores.volume_claims.handle(change, Into::into);
        stores
            .news
            .claims
            .extend(changed.into_iter().map(|(key, _)| ClaimId { kind: ClaimKind::Volume, key }));
    }
}

impl Stored for VolumeObject {
    const SOURCE: Source = Source::Volumes;

    fn store(change: Change<Self>, stores: &mut Stores) {
        for (name, old) in stores.volumes.handle(change, Into::into) {
            let claims = old
                .iter()
                .chain(stores.volumes.get(&name))
                .filter_map(|volume| volume.claim.clone());
            stores
                .news
                .claims
                .extend(claims.map(|(key, _)| ClaimId { kind: ClaimKind::Volume, key }));
            stores.news.holdings.insert(None);
        }
    }
}

impl Stored for StorageClassObject {
    const SOURCE: Source = Source::StorageClasses;

    fn store(change: Change<Self>, stores: &mut Stores) {
        let changed = stores.storage_classes.handle(change, Into::into);
        stores.news.sources.extend(changed.first().map(|_| Self::SOURCE));
    }
}

impl Stored for CsiNodeObject {
    const SOURCE: Source = Source::CsiNodes;

    fn store(change: Change<Self>, stores: &mut Stores) {
        for (node, _) in stores.attach_limits.handle(change, Self::limits) {
            for driver in stores.attach_limits.get(&node).into_iter().flat_map(BTreeMap::keys) {
                if stores.limited_drivers.insert(driver.clone()) {
                    stores.news.sources.insert(Self::SOURCE);
                }
            }
            stores.news.holdings.insert(Some(node));
        }
    }
}

impl Stored for AttachmentObject {
    const SOURCE: Source = Source::Attachments;

    fn store(change: Change<Self>, stores: &mut Stores) {
        for (name, old) in stores.attachments.handle(change, |object| object.spec) {
            for (attachment, is_there) in
                [(old.as_ref(), false), (stores.attachments.get(&name), true)]
            {
                let Some(Attachment { node_name, source, .. }) = attachment else { continue };
                let Some(volume) = &source.persistent_volume_name else { continue };
                stores.attachments_by_node.set(node_name, name.clone(), is_there);
                stores.attachments_by_volume.set(volume, name.clone(), is_there);
                stores.news.holdings.insert(Some(node_name.clone()));
                // The volume's own pods take no further place on that node.
                let claim = stores.volumes.get(volume).and_then(|volume| volume.claim.clone());
                stores
                    .news
                    .claims
                    .extend(claim.map(|(key, _)| ClaimId { kind: ClaimKind::Volume, key }));
            }
        }
    }
}

impl Stored for DeviceClaimObject {
    const SOURCE: Source = Source::DeviceClaims;

    fn store(change: Change<Self>, stores: &mut Stores) {
        let Stores { device_claims, usage, inventory, news, .. } = stores;
        for (key, old) in device_claims.handle(change, Into::into) {
            let [old, new] = [old.as_ref(), device_claims.get(&key)]
                .map(|claim| claim.map(DeviceClaim::grants).unwrap_or_default());
            if old != new {
                usage.remove(&key, old);
                usage.add(&key, new);
                let nodes =
                    old.iter().chain(new).map(|grant| inventory.only_node_of(&grant.device));
                news.holdings.extend(nodes.map(|node| node.map(str::to_owned)));
                news.has_freed_devices |= new.len() < old.len();
            }
            news.claims.insert(ClaimId { kind: ClaimKind::Device, key });
        }
    }
}

impl Stored for DeviceClassObject {
    const SOURCE: Source = Source::DeviceClasses;

    fn store(change: Change<Self>, stores: &mut Stores) {
        let changed = stores.device_classes.handle(change, Into::into);
        stores.news.sources.extend(changed.first().map(|_| Self::SOURCE));
    }
}

impl Stored for SliceObject {
    const SOURCE: Source = Source::Slices;

    fn store(change: Change<Self>, stores: &mut Stores) {
        let changed = stores.slices.handle(change, Into::into);
        stores.news.sources.extend(changed.first().map(|_| Self::SOURCE));
    }
}

impl Stored for TaintRuleObject {
    const SOURCE: Source = Source::TaintRules;

    fn store(change: Change<Self>, stores: &mut Stores) {
        let changed = stores.taint_rules.handle(change, |object| object.spec);
        stores.news.sources.extend(changed.first().map(|_| Self::SOURCE));
    }
}
