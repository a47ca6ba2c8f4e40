//! Kubernetes' resources as the library's types.

use allotter::request::SLOTS_PER_DEVICE;
use allotter::resource_types::Unit;
use allotter::tenants::{Tenant, Tenants};
use allotter::{GPU, Kind, NodeSpec, Resource, Schema};

use crate::kube::objects::{Amounts, Node};
use crate::kube::watched::{GpuUse, Stores};

const WHOLE: u64 = SLOTS_PER_DEVICE as u64;

/// More than any real node has. It keeps the sum over the nodes within a cluster's limit.
const MOST_ON_A_NODE: u64 = 1 << 48;

/// The type that counts cards and MIG slices together, in a cluster that has slices. The slices cannot be shares of the library's
/// cards, which it would divide otherwise than the driver has, and keep for reservations.
const WITH_SLICES: &str = "gpu+mig";

pub(super) struct Units {
    /// The types that the files name, and then the others that nodes have had.
    pub(super) schema: Schema,
    gpu_resource: String,
    with_slices: Option<Kind>,
}

pub(super) fn has_slices(node: &Node, stores: &Stores) -> bool {
    node.allocatable.slices() > 0 || stores.inventory.slice_slots(&node.name) > 0
}

impl Units {
    pub(super) fn new(mut schema: Schema, stores: &Stores) -> Self {
        if stores.nodes.objects.values().any(|node| has_slices(node, stores)) {
            schema = schema.clone().with(WITH_SLICES, Unit::Milli).unwrap_or(schema);
        }
        Self {
            with_slices: schema.kind(WITH_SLICES),
            schema,
            gpu_resource: stores.gpu_resource.clone(),
        }
    }

    /// The type that has all of a tenant's GPUs.
    pub(super) fn tenants_gpus(&self) -> Kind {
        self.with_slices.unwrap_or(GPU)
    }

    pub(super) fn kind(&self, name: &str) -> Option<Kind> {
        let own = self.schema.kind(name).filter(|&kind| kind != GPU);
        own.or((name == self.gpu_resource).then_some(GPU))
    }

    /// The size of a pod, whose claims count as `gpus`. More than one card counts as whole ones.
    pub(super) fn size(&self, amounts: &Amounts, gpus: GpuUse) -> Resource {
        let size = self.convert(amounts);
        let slots = size.get(GPU).saturating_add(gpus.cards);
        let slots = if slots > WHOLE { slots.next_multiple_of(WHOLE) } else { slots };
        self.with_gpus(size, slots, amounts.slices().saturating_add(gpus.slices))
    }

    /// Also gives each of the node's resources a type.
    pub(super) fn capacity(&mut self, node: &Node, stores: &Stores) -> Resource {
        for (name, _) in node.allocatable.iter() {
            if self.kind(name).is_none()
                && let Ok(schema) = self.schema.clone().with(name, Unit::One)
            {
                self.schema = schema;
            }
        }
        let size = self.convert(&node.allocatable);
        // A node that offers its GPUs both ways has each once.
        let slots = size.get(GPU).max(u64::from(stores.inventory.card_count(&node.name)) * WHOLE);
        let slices = node.allocatable.slices().max(stores.inventory.slice_slots(&node.name));
        let size =
            self.with_gpus(size, slots.min(u64::from(NodeSpec::MAX_DEVICES) * WHOLE), slices);
        Resource::from_amounts(size.amounts().map(|amount| amount.min(MOST_ON_A_NODE)))
    }

    fn with_gpus(&self, size: Resource, cards: u64, slices: u64) -> Resource {
        let size = size.with(GPU, cards);
        self.with_slices
            .into_iter()
            .fold(size, |size, kind| size.with(kind, cards.saturating_add(slices)))
    }

    /// Leaves out what no node has.
    fn convert(&self, amounts: &Amounts) -> Resource {
        amounts.iter().fold(Resource::ZERO, |size, (name, amount)| match self.kind(name) {
            Some(GPU) => size.with(GPU, amount.min(u32::MAX.into()) * WHOLE),
            Some(kind) => size.with(kind, amount),
            None => size,
        })
    }

    /// Has each guarantee and limit of GPUs count the slices too.
    pub(super) fn extend_to_slices(&self, tenants: Tenants) -> Tenants {
        let Some(both) = self.with_slices else { return tenants };
        let extend = |tenant: &Tenant| {
            let of_gpus = |(kind, amount)| (kind == GPU).then_some(amount);
            let limited = tenant
                .limits()
                .filter_map(of_gpus)
                .fold(tenant.clone(), |own, amount| own.with_limit(both, amount));
            tenant
                .guarantees()
                .filter_map(of_gpus)
                .fold(limited, |own, amount| own.with_guarantee(both, amount))
        };
        let Ok(extended) = Tenants::new(tenants.iter().map(extend)) else { return tenants };
        let rules: [(_, fn(_) -> _); 3] = [
            (tenants.reclaims(), Tenants::with_reclaim),
            (tenants.preempts_by_priority(), Tenants::with_priority_preemption),
            (tenants.preempts_by_global_priority(), Tenants::with_global_priority_preemption),
        ];
        let extended = extended.with_half_life(tenants.half_life().unwrap_or_default());
        rules
            .into_iter()
            .fold(extended, |own, (is_on, turn_on)| if is_on { turn_on(own) } else { own })
    }
}
