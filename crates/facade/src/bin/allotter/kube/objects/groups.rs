//! The objects that say how large a gang is: those of Kubernetes itself, of scheduler-plugins and of Volcano.

use std::collections::BTreeMap;

use kube::api::ObjectMeta;
use serde::Serialize;
use serde::de::IgnoredAny;

use super::json::{lenient, metadata, or_empty, served};

served! {
    PodGroupObject: "scheduling.k8s.io" ["v1beta1", "v1alpha3", "v1alpha2"] "PodGroup" "podgroups" NamespaceResourceScope;
    WorkloadObject: "scheduling.k8s.io" ["v1alpha1"] "Workload" "workloads" NamespaceResourceScope;
    PluginsGroupObject: "scheduling.x-k8s.io" ["v1alpha1"] "PodGroup" "podgroups" NamespaceResourceScope;
    VolcanoGroupObject: "scheduling.volcano.sh" ["v1beta1"] "PodGroup" "podgroups" NamespaceResourceScope;
}

lenient! {
    pub(crate) struct PodGroupObject {
        #[serde(deserialize_with = "metadata")]
        metadata: ObjectMeta,
        spec: PodGroupSpec,
    }

    struct PodGroupSpec {
        scheduling_policy: Policy,
        #[serde(deserialize_with = "or_empty")]
        scheduling_constraints: SchedulingConstraints,
        /// It is a word in Kubernetes 1.36, and an object with one key from 1.37 on.
        disruption_mode: serde_json::Value,
        parent_composite_pod_group_name: Option<IgnoredAny>,
        resource_claims: Vec<IgnoredAny>,
    }

    /// With no gang, the pods start one by one.
    struct Policy {
        gang: GangPolicy,
    }

    struct GangPolicy {
        min_count: usize,
    }

    struct SchedulingConstraints {
        topology: Vec<TopologyConstraint>,
    }

    struct TopologyConstraint {
        key: String,
    }

    pub(crate) struct WorkloadObject {
        #[serde(deserialize_with = "metadata")]
        metadata: ObjectMeta,
        spec: WorkloadSpec,
    }

    struct WorkloadSpec {
        #[serde(deserialize_with = "or_empty")]
        pod_groups: Vec<WorkloadGroup>,
    }

    struct WorkloadGroup {
        name: String,
        policy: Policy,
    }

    pub(crate) struct PluginsGroupObject {
        #[serde(deserialize_with = "metadata")]
        metadata: ObjectMeta,
        spec: MembersSpec,
    }

    pub(crate) struct VolcanoGroupObject {
        #[serde(deserialize_with = "metadata")]
        metadata: ObjectMeta,
        spec: MembersSpec,
        pub(crate) status: VolcanoStatus,
    }

    struct MembersSpec {
        min_member: i64,
        min_task_member: BTreeMap<String, i64>,
        network_topology: Option<NetworkTopology>,
        sub_group_policy: Vec<IgnoredAny>,
    }

    struct NetworkTopology {
        mode: String,
    }

    #[derive(PartialEq, Serialize)]
    pub(crate) struct VolcanoStatus {
        pub(crate) phase: String,
        pub(crate) running: usize,
        pub(crate) succeeded: usize,
        /// Volcano's own scheduler leaves these on each group that it holds back.
        #[serde(skip_serializing)]
        pub(crate) conditions: Vec<IgnoredAny>,
    }
}

#[derive(Debug, Default, PartialEq, Eq)]
pub(crate) struct PodGroup {
    /// How many pods must start together. It is zero if they start one by one.
    pub(crate) size: usize,
    /// How many of those must be of each task.
    pub(crate) tasks: BTreeMap<String, usize>,
    /// The label of the nodes to whose one value all its pods keep.
    pub(crate) level: Option<String>,
    /// Whether the pods beyond its size, too, are evicted only with the rest.
    pub(crate) is_indivisible: bool,
    pub(crate) unimplemented: Option<&'static str>,
}

/// The groups of one object, by name. Only a `Workload` has several, and in the others the name is empty.
#[derive(Debug, PartialEq, Eq)]
pub(crate) struct PodGroups(pub(crate) BTreeMap<String, PodGroup>);

impl From<PodGroup> for PodGroups {
    fn from(group: PodGroup) -> Self {
        Self([(String::new(), group)].into())
    }
}

impl From<PodGroupObject> for PodGroups {
    fn from(PodGroupObject { spec, .. }: PodGroupObject) -> Self {
        let parent = spec.parent_composite_pod_group_name.map(|_| "parentCompositePodGroupName");
        Self::from(PodGroup {
            size: spec.scheduling_policy.gang.min_count,
            tasks: BTreeMap::new(),
            level: spec.scheduling_constraints.topology.into_iter().next().map(|one| one.key),
            is_indivisible: spec.disruption_mode == "PodGroup"
                || spec.disruption_mode["all"].is_object(),
            unimplemented: parent.or(spec.resource_claims.first().map(|_| "resourceClaims")),
        })
    }
}

impl From<WorkloadObject> for PodGroups {
    fn from(WorkloadObject { spec, .. }: WorkloadObject) -> Self {
        let group = |WorkloadGroup { name, policy }| {
            (name, PodGroup { size: policy.gang.min_count, ..PodGroup::default() })
        };
        Self(spec.pod_groups.into_iter().map(group).collect())
    }
}

impl From<MembersSpec> for PodGroups {
    fn from(spec: MembersSpec) -> Self {
        let count = |count: i64| usize::try_from(count).unwrap_or(0);
        let size = count(spec.min_member).max(1);
        let mut tasks: BTreeMap<_, _> =
            spec.min_task_member.into_iter().map(|(task, least)| (task, count(least))).collect();
        // Volcano ignores the tasks' numbers if they add up to more than the group's.
        if tasks.values().fold(0, |sum, &least| least.saturating_add(sum)) > size {
            tasks.clear();
        }
        let topology = spec.network_topology.filter(|topology| topology.mode != "soft");
        let unimplemented = topology
            .map(|_| "networkTopology")
            .or(spec.sub_group_policy.first().map(|_| "subGroupPolicy"));
        Self::from(PodGroup { size, tasks, unimplemented, ..PodGroup::default() })
    }
}

impl From<PluginsGroupObject> for PodGroups {
    fn from(object: PluginsGroupObject) -> Self {
        object.spec.into()
    }
}

impl From<VolcanoGroupObject> for PodGroups {
    fn from(object: VolcanoGroupObject) -> Self {
        object.spec.into()
    }
}
