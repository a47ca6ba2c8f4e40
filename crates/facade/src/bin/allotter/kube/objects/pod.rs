//! What is kept of a pod.

use std::rc::Rc;

use allotter::config::parse_span;
use allotter::{Class, Span, Time};

use super::constraints::{Port, Repulsion};
use super::wire::PodSpec;
use super::{Amounts, Constraints, Labels, PodObject};

const CLASS: &str = "allotter/class";
const GANG: &str = "allotter/gang";
const GANG_SIZE: &str = "allotter/gang-size";
const RESERVATION: &str = "allotter/reservation";
const TIME_LIMIT: &str = "allotter/time-limit";

/// Volumes that tie a pod to some nodes, or that a scheduler must bind or count.
const PLACED_VOLUMES: &[&str] = &[
    "awsElasticBlockStore",
    "azureDisk",
    "cinder",
    "ephemeral",
    "gcePersistentDisk",
    "iscsi",
    "persistentVolumeClaim",
    "portworxVolume",
    "rbd",
    "vsphereVolume",
];

/// A pod that holds room on a node, or waits for this scheduler.
#[derive(Debug)]
pub(crate) struct Pod {
    pub(crate) uid: String,
    pub(crate) namespace: String,
    pub(crate) name: String,
    pub(crate) version: String,
    pub(crate) node: Option<String>,
    pub(crate) nominated: Option<String>,
    pub(crate) priority: i32,
    pub(crate) created: Time,
    pub(crate) started: Option<Time>,
    pub(crate) is_terminating: bool,
    /// The message of its `PodScheduled` condition, if that is false.
    pub(crate) explained: Option<String>,
    pub(crate) gang: Option<Gang>,
    pub(crate) needs: Rc<Needs>,
    /// Kept only while it waits.
    pub(super) labels: Labels,
}

#[derive(Debug, Clone, PartialEq, Eq, Hash)]
pub(crate) struct Gang {
    namespace: String,
    /// Pods that differ in this are not one gang, so none is preempted while the others wait.
    is_opportunistic: bool,
    pub(crate) name: String,
    pub(crate) size: usize,
}

/// What the pods of one workload have in common.
#[derive(Debug, PartialEq, Eq, Hash)]
pub(crate) struct Needs {
    pub(crate) amounts: Amounts,
    pub(crate) class: Class,
    pub(crate) limit: Span,
    pub(crate) reservation: Option<String>,
    pub(crate) may_preempt: bool,
    pub(crate) constraints: Constraints,
    pub(crate) ports: Vec<Port>,
    pub(crate) repulsions: Vec<Repulsion>,
    /// Why this scheduler can never place it.
    pub(crate) flaw: Option<String>,
}

#[derive(Default)]
struct Annotations {
    is_opportunistic: bool,
    limit: Option<Span>,
    reservation: Option<String>,
    gang: Option<Gang>,
}

impl Pod {
    /// `None` for one that neither holds room nor is for `scheduler` to place yet.
    pub(crate) fn new(object: PodObject, scheduler: &str) -> Option<Self> {
        let amounts = Amounts::effective(&object);
        let PodObject { metadata, spec, status } = object;
        let is_ours = spec.scheduler_name == scheduler;
        let is_terminating = metadata.deletion_timestamp.is_some();
        let is_due = is_ours && !is_terminating && spec.scheduling_gates.is_empty();
        if matches!(&*status.phase, "Succeeded" | "Failed") || (spec.node_name.is_none() && !is_due)
        {
            return None;
        }

        let read = is_ours.then(|| Annotations::read(&metadata.annotations, &metadata.namespace));
        let (annotations, flaw) = match read.transpose() {
            Ok(annotations) => (annotations.unwrap_or_default(), unsupported(&spec)),
            Err(flaw) => (Annotations::default(), Some(flaw)),
        };
        let deadline =
            spec.active_deadline_seconds.and_then(|count| Span::SECOND.checked_mul(count));
        let sidecars = spec.init_containers.into_iter().filter(super::wire::Container::is_sidecar);
        let ports = spec.containers.into_iter().chain(sidecars).flat_map(|one| one.ports);
        let needs = Needs {
            amounts,
            class: if annotations.is_opportunistic {
                Class::Opportunistic
            } else {
                Class::Guaranteed
            },
            limit: deadline.into_iter().chain(annotations.limit).min().unwrap_or(Span::MAX),
            reservation: annotations.reservation,
            may_preempt: spec.preemption_policy != "Never",
            constraints: Constraints {
                selector: spec.node_selector,
                affinity: spec.affinity.nodes.required.map(|nodes| nodes.node_selector_terms),
                tolerations: spec.tolerations,
            },
            ports: ports.filter(|port| port.number > 0).collect(),
            repulsions: spec.affinity.against_pods.required,
            flaw,
        };

        let condition = status.condition("PodScheduled");
        let bound = condition.filter(|one| one.status == "True");
        let bound_at = bound.and_then(|one| one.last_transition_time.as_ref());
        Some(Self {
            created: metadata.creation_timestamp.as_deref().and_then(time).unwrap_or(Time::ZERO),
            started: status.start_time.as_ref().or(bound_at).and_then(|text| time(text)),
            explained: condition.filter(|one| one.status == "False").map(|one| one.message.clone()),
            labels: if spec.node_name.is_none() { metadata.labels } else { Labels::new() },
            uid: metadata.uid,
            namespace: metadata.namespace,
            name: metadata.name,
            version: metadata.resource_version,
            node: spec.node_name,
            nominated: status.nominated_node_name,
            priority: spec.priority,
            is_terminating,
            gang: annotations.gang,
            needs: Rc::new(needs),
        })
    }
}

impl Annotations {
    fn read(all: &Labels, namespace: &str) -> Result<Self, String> {
        let known = [CLASS, GANG, GANG_SIZE, RESERVATION, TIME_LIMIT];
        let mut ours = all.keys().filter(|key| key.starts_with("allotter/"));
        if let Some(key) = ours.find(|key| !known.contains(&key.as_str())) {
            return Err(format!("the annotation {key} is unknown; there are {}", known.join(", ")));
        }
        let bad = |key, what| format!("the annotation {key} is {:?}, not {what}", all[key]);
        let is_opportunistic = match all.get(CLASS).map(String::as_str) {
            None | Some("guaranteed") => false,
            Some("opportunistic") => true,
            Some(_) => return Err(bad(CLASS, "guaranteed or opportunistic")),
        };
        let limit = all.get(TIME_LIMIT).map(|text| {
            let limit = parse_span(text).ok().filter(|limit| !limit.is_zero());
            limit.ok_or_else(|| bad(TIME_LIMIT, "a duration such as 90m"))
        });
        let gang = match (all.get(GANG), all.get(GANG_SIZE)) {
            (None, None) => None,
            (Some(name), Some(size)) => {
                let size = size.parse().ok().filter(|&size| size > 0);
                let size = size.ok_or_else(|| bad(GANG_SIZE, "a whole number from 1"))?;
                Some(Gang {
                    namespace: namespace.to_owned(),
                    is_opportunistic,
                    name: name.clone(),
                    size,
                })
            }
            _ => return Err(format!("a gang needs both annotations, {GANG} and {GANG_SIZE}")),
        };
        let reservation = all.get(RESERVATION).cloned();
        Ok(Self { is_opportunistic, limit: limit.transpose()?, reservation, gang })
    }
}

/// Names a hard constraint that would be broken by ignoring it.
fn unsupported(spec: &PodSpec) -> Option<String> {
    let spreads = &spec.topology_spread_constraints;
    let constraints = [
        (!spec.affinity.with_pods.required.is_empty(), "required podAffinity"),
        (!spec.affinity.against_pods.required.is_empty(), "required podAntiAffinity"),
        (
            spreads.iter().any(|spread| spread.when_unsatisfiable != "ScheduleAnyway"),
            "topologySpreadConstraints with DoNotSchedule",
        ),
        (!spec.resource_claims.is_empty(), "resourceClaims"),
        (spec.scheduling_group.is_some(), "schedulingGroup"),
    ];
    let constraint = constraints.into_iter().find(|&(is_used, _)| is_used);
    let constraint = constraint.map(|(_, name)| name.to_owned()).or_else(|| {
        let mut sources = spec.volumes.iter().flat_map(|volume| volume.keys());
        let source = sources.find(|source| PLACED_VOLUMES.contains(&source.as_str()))?;
        Some(format!("{source} volumes"))
    })?;
    Some(format!("this scheduler does not implement {constraint}"))
}

fn time(text: &str) -> Option<Time> {
    Some(Time::from_millis(text.parse::<jiff::Timestamp>().ok()?.as_millisecond()))
}
