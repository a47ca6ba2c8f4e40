//! Pods and nodes in the library's terms.

use allotter::request::{Part, SLOTS_PER_DEVICE};
use allotter::resource_types::Unit;
use allotter::{GPU, JobId, Kind, NodeSpec, Request, Resource, Span};

use super::Scheduler;
use super::tracked::Tracked;
use crate::kube::objects::{Amounts, ClaimKind, Node, Pod};

/// More than any real node has. It keeps the sum over the nodes within a cluster's limit.
const MOST_ON_A_NODE: u64 = 1 << 48;

impl Scheduler {
    pub(super) fn kind(&self, name: &str) -> Option<Kind> {
        let own = self.model.schema.kind(name).filter(|&kind| kind != GPU);
        own.or((name == self.settings.gpu_resource).then_some(GPU))
    }

    /// With its claims' GPUs. More than one card counts as whole ones.
    pub(super) fn size_of(&self, tracked: &Tracked) -> Resource {
        let size = self.size(&tracked.pod.needs.amounts);
        let slots = size.get(GPU).saturating_add(tracked.gpu_slots);
        let whole = u64::from(SLOTS_PER_DEVICE);
        size.with(GPU, if slots > whole { slots.next_multiple_of(whole) } else { slots })
    }

    /// Leaves out what no node has.
    fn size(&self, amounts: &Amounts) -> Resource {
        amounts.iter().fold(Resource::ZERO, |size, (name, amount)| match self.kind(name) {
            Some(GPU) => size.with(GPU, amount.min(u32::MAX.into()) * u64::from(SLOTS_PER_DEVICE)),
            Some(kind) => size.with(kind, amount),
            None => size,
        })
    }

    /// Also gives each of its resources a type.
    pub(super) fn node_spec(&mut self, node: &Node) -> NodeSpec {
        for (name, _) in node.allocatable.iter() {
            if self.kind(name).is_none()
                && let Ok(schema) = self.model.schema.clone().with(name, Unit::One)
            {
                self.model.schema = schema;
            }
        }
        let size = self.size(&node.allocatable);
        let most_slots = u64::from(NodeSpec::MAX_DEVICES) * u64::from(SLOTS_PER_DEVICE);
        let capacity =
            Resource::from_amounts(size.amounts().map(|amount| amount.min(MOST_ON_A_NODE)));
        // A node that offers its GPUs both ways has each once.
        let slots = size.get(GPU).max(
            u64::from(self.stores.inventory.gpu_count(&node.name)) * u64::from(SLOTS_PER_DEVICE),
        );
        let domains =
            self.model.levels.iter().filter_map(|level| Some((level, node.labels.get(level)?)));
        domains.fold(
            NodeSpec::new(&*node.name, capacity.with(GPU, slots.min(most_slots))),
            |spec, (level, name)| spec.in_domain(level, name),
        )
    }

    /// The shortest of its limits, and then the time that it is given to stop.
    pub(super) fn time_limit(&self, pod: &Pod) -> Span {
        let of_job = pod.job.as_ref().and_then(|uid| self.stores.deadlines.get(uid)).copied();
        let limit = [pod.needs.deadline, pod.needs.time_limit, of_job].into_iter().flatten().min();
        limit
            .and_then(|limit| limit.checked_add(pod.needs.grace))
            .map_or(Span::MAX, |limit| limit.max(Span::SECOND))
    }

    /// The pods that say how long a gang runs. If some have GPUs, a launcher that has none does not.
    fn timed_pods<'a>(&self, pods: &[&'a Pod]) -> Vec<&'a Pod> {
        let has_gpus = |pod: &&Pod| {
            pod.needs.amounts.get(&self.settings.gpu_resource) > 0
                || pod.claims.iter().any(|claim| claim.id.kind == ClaimKind::Device)
        };
        let with_gpus: Vec<_> = pods.iter().copied().filter(has_gpus).collect();
        if with_gpus.is_empty() { pods.to_vec() } else { with_gpus }
    }

    /// What a group's request has whether it waits or runs. There must be a pod, and a part.
    pub(super) fn request(
        &self,
        job: JobId,
        pods: &[&Pod],
        parts: impl IntoIterator<Item = Part>,
    ) -> Request {
        let mut parts = parts.into_iter();
        let first = Request::from_part(job, parts.next().expect("a group has a pod"));
        // In the library the lower number is the more urgent.
        let priority = !pods.iter().map(|pod| pod.priority).fold(i32::MIN, i32::max);
        let limit = self.timed_pods(pods).into_iter().map(|pod| self.time_limit(pod)).max();
        parts
            .fold(first, Request::with_part)
            .with_priority(priority)
            .with_time_limit(limit.unwrap_or(Span::MAX))
            .with_tenant(self.rules.tenant_of(pods[0]))
    }
}
