//! What is kept of a pod.

use std::rc::Rc;

use allotter::{Class, Span, Time};
use kube::api::ObjectMeta;

use super::markers::Markers;
use super::wire::{PodSpec, PodStatus};
use super::{Amounts, Constraints, Gang, Labels, PodObject, PodTerm, Port, Spread, Topology};

/// Disks that a pod names without a claim, and that a scheduler must count or keep apart.
const PLACED_VOLUMES: &[&str] = &[
    "awsElasticBlockStore",
    "azureDisk",
    "cinder",
    "gcePersistentDisk",
    "iscsi",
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
    pub(crate) identity: Rc<Identity>,
    pub(crate) claims: Vec<ClaimRef>,
    /// Whether the controller has yet to make one of its device claims.
    pub(crate) lacks_claim: bool,
}

/// What other pods' rules select it by.
#[derive(Debug, PartialEq, Eq)]
pub(crate) struct Identity {
    pub(crate) namespace: String,
    pub(crate) labels: Labels,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(crate) enum ClaimKind {
    Volume,
    Device,
}

#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(crate) struct ClaimId {
    pub(crate) kind: ClaimKind,
    /// `namespace/name`.
    pub(crate) key: String,
}

#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct ClaimRef {
    pub(crate) id: ClaimId,
    /// Whether it is made for the pod, which must then be its owner.
    pub(crate) is_generated: bool,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum Phase {
    Unready,
    Ready,
    Succeeded,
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
    pub(crate) affinity: Vec<PodTerm>,
    pub(crate) anti_affinity: Vec<PodTerm>,
    pub(crate) spreads: Vec<Spread>,
    pub(crate) topology: Option<Topology>,
    /// Its task in a Volcano group.
    pub(crate) task: Option<String>,
    /// Why this scheduler can never place it.
    pub(crate) flaw: Option<String>,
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
        let (name, labels) =
            (metadata.name.unwrap_or_default(), metadata.labels.unwrap_or_default());
        let read = is_ours
            .then(|| Markers::read(&metadata.annotations.unwrap_or_default(), &labels, &namespace));
        let (markers, flaw) = match read.transpose().map(Option::unwrap_or_default) {
            Ok(mut markers) => {
                let what = markers.unimplemented.take().or_else(|| unimplemented(&spec));
                (markers, what.map(|what| format!("this scheduler does not implement {what}")))
            }
            Err(flaw) => (Markers::default(), Some(flaw)),
        };
        let phase = match &*status.phase {
            "Succeeded" => markers.gang.as_ref().map(|_| Phase::Succeeded)?,
            "Failed" => return None,
            _ if spec.node_name.is_none() && !is_due => return None,
            _ if status.condition("Ready").is_some_and(|ready| ready.status == "True") => {
                Phase::Ready
            }
            _ => Phase::Unready,
        };

        let (claims, lacks_claim) = claims(&namespace, &name, &spec, &status);
        let spreads = spec
            .topology_spread_constraints
            .into_iter()
            .filter(|one| is_ours && one.when_unsatisfiable != "ScheduleAnyway");
        let sidecars = spec.init_containers.into_iter().filter(super::wire::Container::is_sidecar);
        let ports = spec.containers.into_iter().chain(sidecars).flat_map(|one| one.ports);
        let needs = Needs {
            amounts,
            class: if markers.is_opportunistic { Class::Opportunistic } else { Class::Guaranteed },
            deadline: spec.active_deadline_seconds.and_then(seconds),
            time_limit: markers.limit,
            grace: spec
                .termination_grace_period_seconds
                .try_into()
                .ok()
                .and_then(seconds)
                .unwrap_or_default(),
            reservation: markers.reservation,
            may_preempt: spec.preemption_policy != "Never",
            constraints: Constraints {
                selector: spec.node_selector,
                affinity: spec.affinity.nodes.required,
                tolerations: spec.tolerations,
            },
            ports: ports.filter(|port| port.number > 0).collect(),
            affinity: spec.affinity.with_pods.required,
            anti_affinity: spec.affinity.against_pods.required,
            spreads: spreads.map(|spread| spread.narrowed(&labels)).collect(),
            topology: markers.topology,
            task: markers.task,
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
            identity: Rc::new(Identity { namespace: namespace.clone(), labels }),
            claims,
            lacks_claim,
            uid: metadata.uid.unwrap_or_default(),
            namespace,
            name,
            version: metadata.resource_version.unwrap_or_default(),
            node: spec.node_name,
            nominated: status.nominated_node_name,
            priority: spec.priority,
            leaves_by,
            is_ours,
            phase,
            job: job.map(|job| job.uid),
            gang: markers.gang,
            needs: Rc::new(needs),
        })
    }
}

impl ClaimId {
    pub(crate) fn name(&self) -> &str {
        self.key.split_once('/').map_or(&self.key, |(_, name)| name)
    }
}

impl std::fmt::Display for ClaimId {
    fn fmt(&self, formatter: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        let kind = if self.kind == ClaimKind::Volume { "volume" } else { "device" };
        write!(formatter, "its {kind} claim {}", quote(self.name()))
    }
}

/// Each once, and whether any has yet to be made.
fn claims(namespace: &str, pod: &str, spec: &PodSpec, status: &PodStatus) -> (Vec<ClaimRef>, bool) {
    let (mut claims, mut lacks_claim) = (Vec::new(), false);
    let mut add = |kind, name: &str, is_generated| {
        claims.push(ClaimRef {
            id: ClaimId { kind, key: format!("{namespace}/{name}") },
            is_generated,
        });
    };
    for volume in &spec.volumes {
        if let Some(claim) = &volume.persistent_volume_claim {
            add(ClaimKind::Volume, &claim.claim_name, false);
        } else if volume.other_sources.contains_key("ephemeral") {
            add(ClaimKind::Volume, &format!("{pod}-{}", volume.name), true);
        }
    }
    for claim in &spec.resource_claims {
        let made = status.resource_claim_statuses.iter().find(|made| made.name == claim.name);
        match (&claim.resource_claim_name, made.map(|made| &made.resource_claim_name)) {
            (Some(name), _) => add(ClaimKind::Device, name, false),
            (None, Some(Some(name))) => add(ClaimKind::Device, name, true),
            (None, made) => lacks_claim |= made.is_none(),
        }
    }
    claims.sort();
    claims.dedup_by(|one, other| one.id == other.id);
    (claims, lacks_claim)
}

/// Names a hard constraint that would be broken by ignoring it.
fn unimplemented(spec: &PodSpec) -> Option<String> {
    let mut sources = spec.volumes.iter().flat_map(|volume| volume.other_sources.keys());
    let disk = sources
        .find(|source| PLACED_VOLUMES.contains(&source.as_str()))
        .map(|source| format!("{source} volumes"));
    disk.or(spec.scheduling_group.map(|_| "schedulingGroup".to_owned()))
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

/// The uid of the object's controller.
pub(super) fn owner(metadata: &ObjectMeta) -> Option<String> {
    metadata
        .owner_references
        .iter()
        .flatten()
        .find(|owner| owner.controller == Some(true))
        .map(|owner| owner.uid.clone())
}
