//! What is kept of a pod.

use std::rc::Rc;

use allotter::config::parse_span;
use allotter::{Class, Span, Time};

use super::constraints::{AntiAffinityTerm, Port};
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

/// More of an annotation than this is left out of messages.
const LONGEST_QUOTE: usize = 64;

/// A pod that holds room on a node, waits for this scheduler, or has done its part in a gang.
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
    /// If it is terminating, when its grace ends.
    pub(crate) leaves_by: Option<Time>,
    pub(crate) is_ours: bool,
    pub(crate) phase: Phase,
    /// The uid of the Job that controls it.
    pub(crate) job: Option<String>,
    /// The reason and message of its `PodScheduled` condition, if that is false.
    pub(crate) explained: Option<(String, String)>,
    pub(crate) gang: Option<Gang>,
    pub(crate) needs: Rc<Needs>,
    /// Kept only for this scheduler's pods.
    pub(crate) labels: Labels,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum Phase {
    Unready,
    Ready,
    Succeeded,
}

#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord, Hash)]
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
    /// Its `activeDeadlineSeconds`, and its annotation, which nothing enforces.
    pub(crate) deadline: Option<Span>,
    pub(crate) time_limit: Option<Span>,
    pub(crate) grace: Span,
    pub(crate) reservation: Option<String>,
    pub(crate) may_preempt: bool,
    pub(crate) constraints: Constraints,
    pub(crate) ports: Vec<Port>,
    pub(crate) anti_affinity: Vec<AntiAffinityTerm>,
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
    /// `None` for one that is of no account to `scheduler`, or not yet.
    pub(crate) fn new(object: PodObject, scheduler: &str) -> Option<Self> {
        let amounts = Amounts::effective(&object);
        let PodObject { metadata, spec, status } = object;
        let (is_ours, namespace) =
            (spec.scheduler_name == scheduler, metadata.namespace.unwrap_or_default());
        let is_due =
            is_ours && metadata.deletion_timestamp.is_none() && spec.scheduling_gates.is_empty();
        let read = is_ours
            .then(|| Annotations::read(&metadata.annotations.unwrap_or_default(), &namespace));
        let (annotations, flaw) = match read.transpose() {
            Ok(annotations) => (annotations.unwrap_or_default(), unsupported(&spec)),
            Err(flaw) => (Annotations::default(), Some(flaw)),
        };
        let phase = match &*status.phase {
            "Succeeded" => annotations.gang.as_ref().map(|_| Phase::Succeeded)?,
            "Failed" => return None,
            _ if spec.node_name.is_none() && !is_due => return None,
            _ if status.condition("Ready").is_some_and(|ready| ready.status == "True") => {
                Phase::Ready
            }
            _ => Phase::Unready,
        };

        let sidecars = spec.init_containers.into_iter().filter(super::wire::Container::is_sidecar);
        let ports = spec.containers.into_iter().chain(sidecars).flat_map(|one| one.ports);
        let needs = Needs {
            amounts,
            class: if annotations.is_opportunistic {
                Class::Opportunistic
            } else {
                Class::Guaranteed
            },
            deadline: spec.active_deadline_seconds.and_then(seconds),
            time_limit: annotations.limit,
            grace: spec
                .termination_grace_period_seconds
                .try_into()
                .ok()
                .and_then(seconds)
                .unwrap_or_default(),
            reservation: annotations.reservation,
            may_preempt: spec.preemption_policy != "Never",
            constraints: Constraints {
                selector: spec.node_selector,
                affinity: spec.affinity.nodes.required.map(|nodes| nodes.node_selector_terms),
                tolerations: spec.tolerations,
            },
            ports: ports.filter(|port| port.number > 0).collect(),
            anti_affinity: spec.affinity.against_pods.required,
            flaw,
        };

        let condition = status.condition("PodScheduled");
        let bound = condition.filter(|one| one.status == "True");
        let bound_at = bound.and_then(|one| one.last_transition_time.as_ref());
        let mut owners = metadata.owner_references.into_iter().flatten();
        let job = owners.find(|owner| {
            owner.controller == Some(true)
                && (&*owner.api_version, &*owner.kind) == ("batch/v1", "Job")
        });
        let [created, leaves_by] = [metadata.creation_timestamp, metadata.deletion_timestamp]
            .map(|time| time.map(|time| Time::from_millis(time.0.as_millisecond())));
        Some(Self {
            created: created.unwrap_or(Time::ZERO),
            started: status.start_time.as_ref().or(bound_at).and_then(|text| time(text)),
            explained: condition
                .filter(|one| one.status == "False")
                .map(|one| (one.reason.clone(), one.message.clone())),
            labels: metadata.labels.filter(|_| is_ours).unwrap_or_default(),
            uid: metadata.uid.unwrap_or_default(),
            namespace,
            name: metadata.name.unwrap_or_default(),
            version: metadata.resource_version.unwrap_or_default(),
            node: spec.node_name,
            nominated: status.nominated_node_name,
            priority: spec.priority,
            leaves_by,
            is_ours,
            phase,
            job: job.map(|job| job.uid),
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

/// A user's text, cut short.
pub(crate) fn quote(text: &str) -> String {
    match text.char_indices().nth(LONGEST_QUOTE) {
        Some((end, _)) => format!("{:?}...", &text[..end]),
        None => format!("{text:?}"),
    }
}

/// `None` for more than any plan can hold, which is as good as none.
pub(super) fn seconds(count: u64) -> Option<Span> {
    count.try_into().ok().map(Span::from_secs)
}

fn time(text: &str) -> Option<Time> {
    Some(Time::from_millis(text.parse::<jiff::Timestamp>().ok()?.as_millisecond()))
}
