//! The annotations and labels by which a pod speaks to a scheduler: Allotter's own, and those of others.

use allotter::Span;
use allotter::config::parse_span;

use super::{Labels, quote};

const CLASS: &str = "allotter/class";
const GANG: &str = "allotter/gang";
const GANG_SIZE: &str = "allotter/gang-size";
const RESERVATION: &str = "allotter/reservation";
const TIME_LIMIT: &str = "allotter/time-limit";

const PLUGINS_GROUP: &str = "scheduling.x-k8s.io/pod-group";
const VOLCANO_GROUPS: [&str; 2] =
    ["scheduling.k8s.io/group-name", "scheduling.volcano.sh/group-name"];
const VOLCANO_TASK: &str = "volcano.sh/task-spec";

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

#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(crate) struct Gang {
    pub(crate) namespace: String,
    /// Pods that differ in this are not one gang, so none is preempted while the others wait.
    is_opportunistic: bool,
    pub(crate) name: String,
    pub(crate) kind: GroupKind,
}

/// What says how large a gang is.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(crate) enum GroupKind {
    Annotated(usize),
    Plugins,
    Volcano,
}

/// A gang must, or should, keep to one value of this label of the nodes.
#[derive(Debug, Clone, PartialEq, Eq, Hash)]
pub(crate) struct Topology {
    pub(crate) key: String,
    pub(crate) is_required: bool,
}

#[derive(Default)]
pub(super) struct Markers {
    pub(super) is_opportunistic: bool,
    pub(super) limit: Option<Span>,
    pub(super) reservation: Option<String>,
    pub(super) gang: Option<Gang>,
    pub(super) task: Option<String>,
    pub(super) topology: Option<Topology>,
    /// What asks for something that is not implemented.
    pub(super) unimplemented: Option<String>,
}

impl Markers {
    pub(super) fn read(all: &Labels, labels: &Labels, namespace: &str) -> Result<Self, String> {
        let known = [CLASS, GANG, GANG_SIZE, RESERVATION, TIME_LIMIT];
        let mut ours = all.keys().filter(|key| key.starts_with("allotter/"));
        if let Some(key) = ours.find(|key| !known.contains(&key.as_str())) {
            return Err(format!(
                "the annotation {} is unknown; there are {}",
                quote(key),
                known.join(", ")
            ));
        }
        let bad = |key, what| format!("the annotation {key} is {}, not {what}", quote(&all[key]));
        let is_opportunistic = match all.get(CLASS).map(String::as_str) {
            None | Some("guaranteed") => false,
            Some("opportunistic") => true,
            Some(_) => return Err(bad(CLASS, "guaranteed or opportunistic")),
        };
        let limit = all.get(TIME_LIMIT).map(|text| {
            let limit = parse_span(text).ok().filter(|limit| !limit.is_zero());
            limit.ok_or_else(|| bad(TIME_LIMIT, "a duration such as 90m"))
        });

        let group = match (all.get(GANG), all.get(GANG_SIZE)) {
            (None, None) => {
                let of_volcano = || {
                    VOLCANO_GROUPS
                        .iter()
                        .find_map(|key| all.get(*key))
                        .map(|name| (name, GroupKind::Volcano))
                };
                labels
                    .get(PLUGINS_GROUP)
                    .map(|name| (name, GroupKind::Plugins))
                    .or_else(of_volcano)
                    .filter(|(name, _)| !name.is_empty())
            }
            (Some(name), Some(size)) => {
                let size = size.parse().ok().filter(|&size| size > 0);
                Some((
                    name,
                    GroupKind::Annotated(
                        size.ok_or_else(|| bad(GANG_SIZE, "a whole number from 1"))?,
                    ),
                ))
            }
            _ => return Err(format!("a gang needs both annotations, {GANG} and {GANG_SIZE}")),
        };
        let gang = group.map(|(name, kind)| Gang {
            namespace: namespace.to_owned(),
            is_opportunistic,
            name: name.clone(),
            kind,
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
            is_opportunistic,
            limit: limit.transpose()?,
            reservation: all.get(RESERVATION).cloned(),
            task: all.get(VOLCANO_TASK).cloned(),
            topology: topology(REQUIRED_TOPOLOGY).or_else(|| topology(PREFERRED_TOPOLOGY)),
            unimplemented: other.or(lone),
            gang,
        })
    }
}
