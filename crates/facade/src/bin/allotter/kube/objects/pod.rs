//! What is kept of a pod.

use std::fmt;
use std::rc::Rc;

use allotter::{Span, Time};
use kube::api::ObjectMeta;

use super::amounts::Amounts;
use super::constraints::{Constraints, NodePreference, PodPreference, PodTerm, Port, Spread};
use super::json::{Labels, controller, quote, seconds, time};
use super::markers::{Markers, Topology};
use super::pod_json::{Container, PodObject, PodSpec, PodStatus};
use super::requests::{self, ExtendedRequest};
use super::storage::migrated_driver;
use super::terms::Terms;

/// Disks that no CSI driver has taken over, and that a scheduler must keep apart.
const EXCLUSIVE_DISKS: [&str; 2] = ["iscsi", "rbd"];

#[derive(Debug)]
pub(crate) struct Pod {
    pub(crate) uid: String,
    pub(crate) namespace: String,
    pub(crate) name: String,
    pub(crate) version: String,
    pub(crate) is_ours: bool,
    pub(crate) priority: i32,
    pub(crate) controller: Controller,
    pub(crate) needs: Rc<Needs>,
    pub(crate) identity: Rc<Identity>,
    /// The one that a scheduler makes comes last.
    pub(crate) claims: Vec<ClaimRef>,
    /// Whether the controller has yet to make one of its device claims.
    pub(crate) lacks_claim: bool,
    /// The claim that its status names for its extended resources.
    pub(crate) extended_claim: Option<String>,

    /// The terms that its annotations ask for.
    pub(crate) asked: Terms,
    pub(crate) seal: Option<Terms>,
    /// The terms that are in force. They are left plain here, since they also depend on other objects.
    pub(crate) terms: Terms,

    pub(crate) phase: Phase,
    pub(crate) is_gated: bool,
    pub(crate) node: Option<String>,
    pub(crate) nominated: Option<String>,
    /// The reason and message of its `PodScheduled` condition, if that is false.
    pub(crate) explained: Option<(String, String)>,
    pub(crate) created: Time,
    pub(crate) bound: Option<Time>,
    pub(crate) started: Option<Time>,
    /// When the last of its containers that have ended did so.
    pub(crate) finished: Option<Time>,
    /// When one of its conditions last changed.
    pub(crate) changed: Option<Time>,
    /// If it is terminating, when its grace ends.
    pub(crate) leaves_by: Option<Time>,
}

/// What has made a pod.
#[derive(Debug, Clone, PartialEq, Eq)]
pub(crate) enum Controller {
    None,
    /// A `DaemonSet`, or the node itself.
    Daemon,
    /// A `ReplicaSet`, `StatefulSet` or `ReplicationController`.
    Service,
    /// A Job, with its uid.
    Job(String),
    /// An object of some other kind, such as a `PyTorchJob`, with its uid.
    Other(String),
}

/// What other pods' rules select a pod by.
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
    pub(crate) origin: Origin,
}

/// Who makes a claim. Unless a user does, the pod must be its owner.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Origin {
    User,
    Template,
    /// A scheduler does, if a DRA driver serves the pod's extended resource on the node that it chooses.
    Scheduler,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum Phase {
    Unready,
    Ready,
    Succeeded,
    Failed,
}

/// What the pods of one workload have in common.
#[derive(Debug, PartialEq, Eq, Hash)]
pub(crate) struct Needs {
    pub(crate) amounts: Amounts,
    /// How its containers divide the extended resource that is called `gpu`.
    pub(crate) gpu_requests: Vec<ExtendedRequest>,
    pub(crate) deadline: Option<Span>,
    pub(crate) grace: Span,
    pub(crate) may_preempt: bool,
    pub(crate) constraints: Constraints,
    pub(crate) ports: Vec<Port>,
    pub(crate) affinity: Vec<PodTerm>,
    pub(crate) anti_affinity: Vec<PodTerm>,
    pub(crate) spreads: Vec<Spread>,
    pub(crate) preferred_nodes: Vec<NodePreference>,
    pub(crate) preferred_pods: Vec<PodPreference>,
    /// The CSI driver of each disk that it names without a claim.
    pub(crate) inline_disks: Vec<&'static str>,
    pub(crate) topology: Option<Topology>,
    /// Its task in a Volcano group.
    pub(crate) task: Option<String>,
    /// Why this scheduler can never place it.
    pub(crate) flaw: Option<String>,
}

impl Pod {
    /// The pods that name `scheduler` are ours, and with none all are. Only our pods' markers are read.
    pub(crate) fn new(object: PodObject, scheduler: Option<&str>, gpu_resource: &str) -> Self {
        let amounts = requests::effective(&object);
        let PodObject { metadata, spec, status } = object;
        let controller = Controller::of(&metadata);
        let is_ours = scheduler.is_none_or(|name| spec.scheduler_name == name);
        let [namespace, name] = [metadata.namespace, metadata.name].map(Option::unwrap_or_default);
        let [labels, annotations] =
            [metadata.labels, metadata.annotations].map(Option::unwrap_or_default);
        let marked = is_ours.then(|| Markers::read(&annotations, &labels, &namespace, &spec));
        let (mut markers, flaw) = match marked.transpose() {
            Ok(markers) => (markers.unwrap_or_default(), None),
            Err(flaw) => (Markers::default(), Some(flaw)),
        };
        let (claims, lacks_claim) = claims(&namespace, &name, &spec, &status);
        let verdict = |is| status.condition("PodScheduled").filter(|one| one.status == is);
        let bound = verdict("True").and_then(|one| one.last_transition_time.as_ref()).map(time);
        let ends = status.container_statuses.iter().chain(&status.init_container_statuses);
        let seal = status.condition(Terms::SEAL).filter(|_| is_ours);
        Self {
            uid: metadata.uid.unwrap_or_default(),
            version: metadata.resource_version.unwrap_or_default(),
            is_ours,
            priority: spec.priority,
            controller,
            claims,
            lacks_claim,
            asked: std::mem::take(&mut markers.terms),
            seal: seal.and_then(|seal| serde_json::from_str(&seal.message).ok()),
            terms: Terms::default(),
            phase: Phase::of(&status),
            is_gated: !spec.scheduling_gates.is_empty(),
            node: spec.node_name.clone(),
            explained: verdict("False").map(|one| (one.reason.clone(), one.message.clone())),
            created: metadata.creation_timestamp.as_ref().map_or(Time::ZERO, time),
            bound,
            started: status.start_time.as_ref().map(time).or(bound),
            finished: ends
                .filter_map(|one| one.state.terminated.finished_at.as_ref())
                .map(time)
                .max(),
            changed: status
                .conditions
                .iter()
                .filter_map(|one| one.last_transition_time.as_ref())
                .map(time)
                .max(),
            leaves_by: metadata.deletion_timestamp.as_ref().map(time),
            nominated: status.nominated_node_name,
            extended_claim: status.extended_resource_claim_status.resource_claim_name,
            needs: Rc::new(Needs::new(spec, amounts, &labels, gpu_resource, markers, flaw)),
            identity: Rc::new(Identity { namespace: namespace.clone(), labels }),
            namespace,
            name,
        }
    }

    pub(crate) fn key(&self) -> String {
        format!("{}/{}", self.namespace, self.name)
    }

    pub(crate) fn claims_of(&self, kind: ClaimKind) -> impl Iterator<Item = &ClaimRef> {
        self.claims.iter().filter(move |claim| claim.id.kind == kind)
    }

    /// The shortest of the limits that it declares.
    pub(crate) fn limit(&self) -> Option<Span> {
        self.needs.deadline.into_iter().chain(self.terms.limit).min()
    }

    /// How long it may hold its room: until its limit, and then for the time that it is given to stop.
    pub(crate) fn limit_with_grace(&self) -> Span {
        let limit = self.limit().and_then(|limit| limit.checked_add(self.needs.grace));
        limit.map_or(Span::MAX, |limit| limit.max(Span::SECOND))
    }
}

impl Needs {
    fn new(
        spec: PodSpec,
        amounts: Amounts,
        labels: &Labels,
        gpu_resource: &str,
        markers: Markers,
        flaw: Option<String>,
    ) -> Self {
        let sources = || spec.volumes.iter().flat_map(|volume| volume.other_sources.keys());
        let disk = sources().find(|source| {
            migrated_driver(source).is_some() || EXCLUSIVE_DISKS.contains(&source.as_str())
        });
        let unimplemented =
            markers.unimplemented.or(disk.map(|source| format!("{source} volumes")));
        let (inline_disks, gpu_requests) = (
            sources().filter_map(|source| migrated_driver(source)).collect(),
            requests::extended(&spec, gpu_resource),
        );
        let sidecars = spec.init_containers.into_iter().filter(Container::is_sidecar);
        let ports = spec.containers.into_iter().chain(sidecars).flat_map(|one| one.ports);
        let against = spec.affinity.against_pods.preferred.into_iter();
        let against =
            against.map(|one| PodPreference { weight: one.weight.saturating_neg(), ..one });
        let grace = spec.termination_grace_period_seconds.try_into().ok().and_then(seconds);
        Self {
            amounts,
            gpu_requests,
            deadline: spec.active_deadline_seconds.and_then(seconds),
            grace: grace.unwrap_or_default(),
            may_preempt: spec.preemption_policy != "Never",
            constraints: Constraints {
                selector: spec.node_selector,
                affinity: spec.affinity.nodes.required,
                tolerations: spec.tolerations,
            },
            ports: ports.filter(|port| port.number > 0).collect(),
            affinity: spec.affinity.with_pods.required,
            anti_affinity: spec.affinity.against_pods.required,
            spreads: spec
                .topology_spread_constraints
                .into_iter()
                .map(|one| one.narrowed(labels))
                .collect(),
            preferred_nodes: spec.affinity.nodes.preferred,
            preferred_pods: spec.affinity.with_pods.preferred.into_iter().chain(against).collect(),
            inline_disks,
            topology: markers.topology,
            task: markers.task,
            flaw: flaw
                .or(unimplemented.map(|what| format!("this scheduler does not implement {what}"))),
        }
    }
}

impl Controller {
    fn of(metadata: &ObjectMeta) -> Self {
        let Some(owner) = controller(metadata) else { return Self::None };
        match (&*owner.api_version, &*owner.kind) {
            // Projects such as OpenKruise have their own kinds of these names.
            (_, "DaemonSet") | ("v1", "Node") => Self::Daemon,
            (_, "ReplicaSet" | "StatefulSet" | "ReplicationController") => Self::Service,
            ("batch/v1", "Job") => Self::Job(owner.uid.clone()),
            _ => Self::Other(owner.uid.clone()),
        }
    }

    /// Whether its pods are never expected to end.
    pub(crate) fn is_permanent(&self) -> bool {
        matches!(self, Self::Daemon | Self::Service)
    }

    pub(crate) fn job(&self) -> Option<&String> {
        if let Self::Job(uid) = self { Some(uid) } else { None }
    }
}

impl Phase {
    fn of(status: &PodStatus) -> Self {
        match &*status.phase {
            "Succeeded" => Self::Succeeded,
            "Failed" => Self::Failed,
            _ if status.condition("Ready").is_some_and(|ready| ready.status == "True") => {
                Self::Ready
            }
            _ => Self::Unready,
        }
    }
}

impl ClaimId {
    pub(crate) fn name(&self) -> &str {
        self.key.split_once('/').map_or(&self.key, |(_, name)| name)
    }
}

impl fmt::Display for ClaimId {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        let kind = if self.kind == ClaimKind::Volume { "volume" } else { "device" };
        write!(formatter, "its {kind} claim {}", quote(self.name()))
    }
}

/// Each claim of a pod once, and whether any has yet to be made.
fn claims(namespace: &str, pod: &str, spec: &PodSpec, status: &PodStatus) -> (Vec<ClaimRef>, bool) {
    let (mut claims, mut lacks_claim) = (Vec::new(), false);
    let mut add = |kind, name: &str, origin| {
        claims.push(ClaimRef { id: ClaimId { kind, key: format!("{namespace}/{name}") }, origin });
    };
    for volume in &spec.volumes {
        if let Some(claim) = &volume.persistent_volume_claim {
            add(ClaimKind::Volume, &claim.claim_name, Origin::User);
        } else if volume.other_sources.contains_key("ephemeral") {
            add(ClaimKind::Volume, &format!("{pod}-{}", volume.name), Origin::Template);
        }
    }
    for claim in &spec.resource_claims {
        let made = status.resource_claim_statuses.iter().find(|made| made.name == claim.name);
        match (&claim.resource_claim_name, made.map(|made| &made.resource_claim_name)) {
            (Some(name), _) => add(ClaimKind::Device, name, Origin::User),
            (None, Some(Some(name))) => add(ClaimKind::Device, name, Origin::Template),
            (None, made) => lacks_claim |= made.is_none(),
        }
    }
    claims.sort();
    claims.dedup_by(|one, other| one.id == other.id);
    (claims, lacks_claim)
}
