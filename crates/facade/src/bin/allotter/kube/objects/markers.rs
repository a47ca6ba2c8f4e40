//! The annotations and labels by which a pod speaks to a scheduler: Allotter's own, and those of others.

use allotter::config::parse_span;

use super::json::{Labels, quote};
use super::pod_json::PodSpec;
use super::terms::{Gang, GroupKind, Terms};

const CLASS: &str = "allotter/class";
const GANG: &str = "allotter/gang";
const GANG_SIZE: &str = "allotter/gang-size";
const RESERVATION: &str = "allotter/reservation";
const TIME_LIMIT: &str = "allotter/time-limit";

const PLUGINS_GROUP: &str = "scheduling.x-k8s.io/pod-group";
const VOLCANO_GROUPS: [&str; 2] =
    ["scheduling.k8s.io/group-name", "scheduling.volcano.sh/group-name"];
const VOLCANO_TASK: &str = "volcano.sh/task-spec";

/// These labels name one replica of a `LeaderWorkerSet`, and the annotation says how many pods that has.
const REPLICA: [&str; 3] = [
    "leaderworkerset.sigs.k8s.io/name",
    "leaderworkerset.sigs.k8s.io/group-index",
    "leaderworkerset.sigs.k8s.io/group-key",
];
const REPLICA_SIZE: &str = "leaderworkerset.sigs.k8s.io/size";

const REQUIRED_TOPOLOGY: &str = "kueue.x-k8s.io/podset-required-topology";
const PREFERRED_TOPOLOGY: &str = "kueue.x-k8s.io/podset-preferred-topology";
const SLICE_TOPOLOGY: &str = "kueue.x-k8s.io/podset-slice-required-topology";
/// Kueue puts this label on the pods that it has admitted, and has then chosen their domains itself.
const KUEUE_POD_SET: &str = "kueue.x-k8s.io/podset";

/// Of KAI, the older scheduler-plugins, Koordinator and `YuniKorn`. A gang that is understood takes their place.
const OTHER_GROUPS: [&str; 6] = [
    "pod-group-name",
    "kai.scheduler/subgroup-name",
    "pod-group.scheduling.sigs.k8s.io",
    "pod-group.scheduling.sigs.k8s.io/name",
    "gang.scheduling.koordinator.sh/name",
    "yunikorn.apache.org/task-group-name",
];
const KAI_FRACTIONS: [&str; 3] = ["gpu-fraction", "gpu-memory", "gpu-fraction-num-devices"];

/// A gang must, or should, keep to one value of this label of the nodes.
#[derive(Debug, Clone, PartialEq, Eq, Hash)]
pub(crate) struct Topology {
    pub(crate) key: String,
    pub(crate) is_required: bool,
}

#[derive(Default)]
pub(super) struct Markers {
    pub(super) terms: Terms,
    pub(super) task: Option<String>,
    pub(super) topology: Option<Topology>,
    /// What asks for something that is not implemented.
    pub(super) unimplemented: Option<String>,
}

impl Markers {
    pub(super) fn read(
        all: &Labels,
        labels: &Labels,
        namespace: &str,
        spec: &PodSpec,
    ) -> Result<Self, String> {
        let known = [CLASS, GANG, GANG_SIZE, RESERVATION, TIME_LIMIT];
        let mut ours = all.keys().filter(|key| key.starts_with("allotter/"));
        if let Some(key) = ours.find(|key| !known.contains(&key.as_str())) {
            return Err(format!(
                "the annotation {} is unknown; there are {}",
                quote(key),
                known.join(", ")
            ));
        }
        let is_opportunistic = match all.get(CLASS).map(String::as_str) {
            None | Some("guaranteed") => false,
            Some("opportunistic") => true,
            Some(_) => return Err(bad(all, CLASS, "guaranteed or opportunistic")),
        };
        let limit = all.get(TIME_LIMIT).map(|text| {
            let limit = parse_span(text).ok().filter(|limit| !limit.is_zero());
            limit.ok_or_else(|| bad(all, TIME_LIMIT, "a duration such as 90m"))
        });

        let gang = read_gang(all, labels, spec)?.map(|gang| Gang {
            namespace: namespace.to_owned(),
            is_opportunistic,
            ..gang
        });
        let level = |name| all.get(name).filter(|_| !labels.contains_key(KUEUE_POD_SET));
        let topology = |name| {
            level(name)
                .map(|key| Topology { key: key.clone(), is_required: name == REQUIRED_TOPOLOGY })
        };

        let mut others = OTHER_GROUPS.into_iter().filter(|_| gang.is_none()).chain(KAI_FRACTIONS);
        let other = others.find(|&key| all.contains_key(key) || labels.contains_key(key));
        let other = other
            .or(level(SLICE_TOPOLOGY).map(|_| SLICE_TOPOLOGY))
            .map(|key| format!("the marker {key}"));
        let lone = level(REQUIRED_TOPOLOGY)
            .filter(|_| gang.is_none())
            .map(|_| format!("{REQUIRED_TOPOLOGY} for a pod in no gang"));
        Ok(Self {
            terms: Terms {
                is_opportunistic,
                limit: limit.transpose()?,
                reservation: all.get(RESERVATION).cloned(),
                gang: gang.map(Box::new),
                gang_size: None,
            },
            task: all.get(VOLCANO_TASK).cloned(),
            topology: topology(REQUIRED_TOPOLOGY).or_else(|| topology(PREFERRED_TOPOLOGY)),
            unimplemented: other.or(lone),
        })
    }
}

fn bad(all: &Labels, key: &str, what: &str) -> String {
    format!("the annotation {key} is {}, not {what}", quote(&all[key]))
}

/// The pod's gang, as yet without its namespace and class.
fn read_gang(all: &Labels, labels: &Labels, spec: &PodSpec) -> Result<Option<Gang>, String> {
    let gang = |name: &String, kind| Gang {
        namespace: String::new(),
        name: name.clone(),
        kind,
        part: String::new(),
        instance: String::new(),
        is_opportunistic: false,
    };
    match (all.get(GANG), all.get(GANG_SIZE)) {
        (Some(name), Some(size)) => {
            let size = size.parse().ok().filter(|&size| size > 0);
            let size = size.ok_or_else(|| bad(all, GANG_SIZE, "a whole number from 1"))?;
            let spans_replicas = all
                .get(REPLICA_SIZE)
                .and_then(|own| own.parse().ok())
                .is_some_and(|own: usize| own < size);
            let replica =
                REPLICA.iter().filter_map(|key| labels.get(*key)).filter(|_| !spans_replicas);
            let instance = replica.map(String::as_str).collect::<Vec<_>>().join("/");
            Ok(Some(Gang { instance, ..gang(name, GroupKind::Annotated(size)) }))
        }
        (None, None) => {
            let named = [
                (spec.scheduling_group.pod_group_name.as_ref(), GroupKind::PodGroup),
                (labels.get(PLUGINS_GROUP), GroupKind::Plugins),
                (VOLCANO_GROUPS.iter().find_map(|key| all.get(*key)), GroupKind::Volcano),
            ];
            let of_workload = spec.workload_ref.as_ref().map(|own| Gang {
                part: own.pod_group.clone(),
                instance: own.pod_group_replica_key.clone(),
                ..gang(&own.name, GroupKind::Workload)
            });
            let mut named = named.into_iter().filter_map(|(name, kind)| Some(gang(name?, kind)));
            Ok(of_workload.or(named.find(|gang| !gang.name.is_empty())))
        }
        _ => Err(format!("a gang needs both annotations, {GANG} and {GANG_SIZE}")),
    }
}
