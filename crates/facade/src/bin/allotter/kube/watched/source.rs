//! The kinds of object other than pods. Most are watched only once some pod needs them, and the role may not allow that.

use crate::kube::objects::{ClaimKind, GroupKind, Pod};

#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Source {
    Nodes,
    Jobs,
    Budgets,
    Namespaces,
    PodGroups,
    Workloads,
    PluginsGroups,
    VolcanoGroups,
    VolumeClaims,
    Volumes,
    StorageClasses,
    CsiNodes,
    Attachments,
    DeviceClaims,
    DeviceClasses,
    Slices,
    TaintRules,
}

/// Why a watch has failed.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum Failure {
    /// The cluster has no such kind of object.
    NotServed,
    Other,
}

impl Source {
    /// Its name in a role.
    pub(crate) fn resource(self) -> &'static str {
        match self {
            Self::Nodes => "nodes",
            Self::Jobs => "jobs.batch",
            Self::Budgets => "poddisruptionbudgets.policy",
            Self::Namespaces => "namespaces",
            Self::PodGroups => "podgroups.scheduling.k8s.io",
            Self::Workloads => "workloads.scheduling.k8s.io",
            Self::PluginsGroups => "podgroups.scheduling.x-k8s.io",
            Self::VolcanoGroups => "podgroups.scheduling.volcano.sh",
            Self::VolumeClaims => "persistentvolumeclaims",
            Self::Volumes => "persistentvolumes",
            Self::StorageClasses => "storageclasses.storage.k8s.io",
            Self::CsiNodes => "csinodes.storage.k8s.io",
            Self::Attachments => "volumeattachments.storage.k8s.io",
            Self::DeviceClaims => "resourceclaims.resource.k8s.io",
            Self::DeviceClasses => "deviceclasses.resource.k8s.io",
            Self::Slices => "resourceslices.resource.k8s.io",
            Self::TaintRules => "devicetaintrules.resource.k8s.io",
        }
    }

    /// What the scheduler lacks if it may not watch these.
    pub(crate) fn loss(self) -> &'static str {
        match self {
            Self::Jobs => {
                "a Job's activeDeadlineSeconds is not its pods' limit, and no gang spans Jobs"
            }
            Self::Budgets => "victims that share a budget may be evicted in part",
            Self::Attachments => {
                "a volume that outlasts its pod does not count towards attach limits"
            }
            Self::TaintRules => "devices that a rule taints are given out",
            _ => "the pods that need them wait",
        }
    }

    pub(crate) fn of_group(kind: GroupKind) -> Option<Self> {
        match kind {
            GroupKind::Annotated(_) => None,
            GroupKind::PodGroup => Some(Self::PodGroups),
            GroupKind::Workload => Some(Self::Workloads),
            GroupKind::Plugins => Some(Self::PluginsGroups),
            GroupKind::Volcano => Some(Self::VolcanoGroups),
        }
    }

    /// The sources without which a pod cannot be placed.
    pub(super) fn needed_by(pod: &Pod) -> impl Iterator<Item = Self> {
        let preferred = pod.needs.preferred_pods.iter().map(|one| &one.term);
        let mut terms = pod.needs.affinity.iter().chain(&pod.needs.anti_affinity).chain(preferred);
        let selects_namespaces =
            terms.any(|term| term.namespace_selector.as_ref().is_some_and(|one| !one.is_empty()));
        let needs: [(bool, &[Self]); 3] = [
            (selects_namespaces, &[Self::Namespaces]),
            (
                has_volumes(pod),
                &[Self::VolumeClaims, Self::Volumes, Self::StorageClasses, Self::CsiNodes],
            ),
            (has_devices(pod), &[Self::DeviceClaims, Self::DeviceClasses, Self::Slices]),
        ];
        let needed =
            needs.into_iter().filter(|&(is_needed, _)| is_needed).flat_map(|(_, sources)| sources);
        needed.copied().chain(pod.terms.gang.as_ref().and_then(|gang| Self::of_group(gang.kind)))
    }

    /// Those, and the sources that bear on the pod where they can be watched.
    pub(crate) fn used_by(pod: &Pod) -> impl Iterator<Item = Self> {
        let others = [
            (pod.controller.job().is_some(), Self::Jobs),
            (has_volumes(pod), Self::Attachments),
            (has_devices(pod), Self::TaintRules),
            (!pod.needs.gpu_requests.is_empty(), Self::DeviceClasses),
        ];
        let used = others.into_iter().filter(|&(is_used, _)| is_used && pod.is_ours);
        Self::needed_by(pod).chain(used.map(|(_, source)| source))
    }
}

fn has_volumes(pod: &Pod) -> bool {
    pod.is_ours && pod.claims_of(ClaimKind::Volume).next().is_some()
}

fn has_devices(pod: &Pod) -> bool {
    pod.lacks_claim || pod.claims_of(ClaimKind::Device).next().is_some()
}
