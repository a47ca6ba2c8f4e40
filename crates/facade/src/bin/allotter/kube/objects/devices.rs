//! Devices, their classes and their claims, as `resource.k8s.io/v1` has them.

use std::cell::RefCell;
use std::collections::{BTreeMap, HashMap};
use std::rc::Rc;

use allotter::resource_types::{Dialect, Quantity, Rounding, Unit};
use kube::api::ObjectMeta;
use serde::de::IgnoredAny;
use serde::{Deserialize, Deserializer, Serialize, Serializer};
use serde_json::Value;

use super::constraints::Taint;
use super::pod::owner;
use super::wire::{lenient, metadata, or_empty, resources};
use super::{NodeSelector, selector};

resources! {
    DeviceClaimObject: "resource.k8s.io" "v1" "ResourceClaim" "resourceclaims" NamespaceResourceScope;
    DeviceClassObject: "resource.k8s.io" "v1" "DeviceClass" "deviceclasses" ClusterResourceScope;
    SliceObject: "resource.k8s.io" "v1" "ResourceSlice" "resourceslices" ClusterResourceScope;
}

/// A quantity, in thousandths.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(crate) struct Milli(pub(crate) u64);

pub(crate) type Capacities = BTreeMap<String, Milli>;

lenient! {
    pub(crate) struct DeviceClassObject {
        #[serde(deserialize_with = "metadata")]
        metadata: ObjectMeta,
        pub(crate) spec: DeviceClass,
    }

    #[derive(PartialEq)]
    pub(crate) struct DeviceClass {
        pub(crate) selectors: Vec<Selector>,
        pub(crate) config: Vec<Value>,
    }

    #[derive(PartialEq)]
    pub(crate) struct Selector {
        pub(crate) cel: Cel,
    }

    #[derive(PartialEq)]
    pub(crate) struct Cel {
        pub(crate) expression: String,
    }

    pub(crate) struct SliceObject {
        #[serde(deserialize_with = "metadata")]
        metadata: ObjectMeta,
        spec: SliceSpec,
    }

    struct SliceSpec {
        driver: String,
        pool: Pool,
        #[serde(flatten)]
        place: Place,
        devices: Vec<DeviceSpec>,
    }

    #[derive(PartialEq)]
    pub(crate) struct Pool {
        pub(crate) name: String,
        pub(crate) generation: i64,
        pub(crate) resource_slice_count: usize,
    }

    /// Of a slice, or else of each of its devices.
    struct Place {
        node_name: Option<String>,
        node_selector: Option<NodeSelector>,
        all_nodes: bool,
    }

    struct DeviceSpec {
        name: String,
        attributes: BTreeMap<String, Attribute>,
        capacity: BTreeMap<String, Capacity>,
        allow_multiple_allocations: bool,
        #[serde(flatten)]
        place: Place,
        taints: Vec<Taint>,
        consumes_counters: Vec<IgnoredAny>,
        binding_conditions: Vec<IgnoredAny>,
        binds_to_node: bool,
    }

    #[derive(PartialEq)]
    pub(crate) struct Attribute {
        pub(super) int: Option<i64>,
        pub(super) bool: Option<bool>,
        pub(super) string: Option<String>,
        pub(super) version: Option<String>,
    }

    #[derive(PartialEq)]
    pub(crate) struct Capacity {
        pub(crate) value: Milli,
        request_policy: Policy,
    }

    #[derive(PartialEq)]
    struct Policy {
        default: Option<Milli>,
        valid_values: Vec<Milli>,
        valid_range: Option<Range>,
    }

    #[derive(PartialEq)]
    struct Range {
        min: Milli,
        max: Option<Milli>,
        step: Milli,
    }

    pub(crate) struct DeviceClaimObject {
        #[serde(deserialize_with = "metadata")]
        metadata: ObjectMeta,
        spec: ClaimSpec,
        status: ClaimStatus,
    }

    struct ClaimSpec {
        devices: Wanted,
    }

    #[derive(PartialEq)]
    pub(crate) struct Wanted {
        #[serde(deserialize_with = "or_empty")]
        pub(crate) requests: Vec<DeviceRequest>,
        pub(crate) constraints: Vec<DeviceConstraint>,
        pub(crate) config: Vec<Value>,
    }

    #[derive(PartialEq)]
    pub(crate) struct DeviceRequest {
        pub(crate) name: String,
        /// `None` if it lists alternatives.
        pub(crate) exactly: Option<Exactly>,
    }

    #[derive(PartialEq)]
    pub(crate) struct Exactly {
        pub(crate) device_class_name: String,
        pub(crate) selectors: Vec<Selector>,
        pub(crate) allocation_mode: String,
        pub(crate) count: usize,
        pub(crate) admin_access: bool,
        pub(crate) capacity: CapacityRequests,
    }

    #[derive(PartialEq)]
    pub(crate) struct CapacityRequests {
        pub(crate) requests: Capacities,
    }

    #[derive(PartialEq, Eq, Hash)]
    pub(crate) struct DeviceConstraint {
        /// None means all.
        pub(crate) requests: Vec<String>,
        pub(crate) match_attribute: Option<String>,
        pub(crate) distinct_attribute: Option<String>,
    }

    struct ClaimStatus {
        allocation: Option<Allocation>,
        reserved_for: Vec<Value>,
    }

    #[derive(PartialEq)]
    pub(crate) struct Allocation {
        pub(crate) devices: Results,
        pub(crate) node_selector: Option<NodeSelector>,
    }

    #[derive(PartialEq)]
    pub(crate) struct Results {
        pub(crate) results: Vec<Grant>,
    }

    /// One device of a claim.
    #[derive(PartialEq, Serialize)]
    pub(crate) struct Grant {
        pub(crate) request: String,
        #[serde(flatten)]
        pub(crate) device: DeviceId,
        /// A grant that has one shares its device.
        #[serde(rename = "shareID")]
        pub(crate) share_id: Option<String>,
        pub(crate) consumed_capacity: Capacities,
        #[serde(skip_serializing)]
        pub(crate) admin_access: bool,
    }

    #[derive(PartialEq, Eq, Hash, Serialize)]
    pub(crate) struct DeviceId {
        pub(crate) driver: String,
        pub(crate) pool: String,
        #[serde(rename = "device")]
        pub(crate) name: String,
    }
}

#[derive(Debug, PartialEq)]
pub(crate) struct Slice {
    pub(crate) driver: String,
    pub(crate) pool: Pool,
    pub(crate) devices: Vec<Rc<Device>>,
}

#[derive(Debug, PartialEq)]
pub(crate) struct Device {
    pub(crate) id: DeviceId,
    pub(crate) reach: Reach,
    pub(super) attributes: BTreeMap<String, Attribute>,
    pub(crate) capacity: BTreeMap<String, Capacity>,
    pub(crate) is_shareable: bool,
    /// What keeps this scheduler from giving it out.
    pub(crate) unimplemented: Option<&'static str>,
    /// By expression.
    verdicts: RefCell<HashMap<String, Result<bool, String>>>,
}

/// The nodes that can use a device.
#[derive(Debug, Clone, PartialEq)]
pub(crate) enum Reach {
    Node(String),
    Some(NodeSelector),
    All,
}

#[derive(Debug, PartialEq)]
pub(crate) struct DeviceClaim {
    pub(crate) version: String,
    pub(crate) owner: Option<String>,
    pub(crate) is_leaving: bool,
    pub(crate) finalizers: Vec<String>,
    pub(crate) wanted: Wanted,
    pub(crate) allocation: Option<Allocation>,
    /// As the API server has them, to be written back.
    pub(crate) consumers: Vec<Value>,
}

impl Place {
    fn reach(self) -> Option<Reach> {
        self.node_name
            .map(Reach::Node)
            .or(self.node_selector.map(Reach::Some))
            .or(self.all_nodes.then_some(Reach::All))
    }
}

impl From<SliceObject> for Slice {
    fn from(
        SliceObject { spec: SliceSpec { driver, pool, place, devices }, .. }: SliceObject,
    ) -> Self {
        let reach = place.reach();
        let device = |spec: DeviceSpec| {
            let features = [
                (spec.taints.iter().any(|taint| taint.effect != "None"), "device taints"),
                (!spec.consumes_counters.is_empty(), "partitionable devices"),
                (
                    !spec.binding_conditions.is_empty() || spec.binds_to_node,
                    "binding conditions of devices",
                ),
            ];
            Some(Rc::new(Device {
                id: DeviceId { driver: driver.clone(), pool: pool.name.clone(), name: spec.name },
                reach: reach.clone().or(spec.place.reach())?,
                attributes: spec.attributes,
                capacity: spec.capacity,
                is_shareable: spec.allow_multiple_allocations,
                unimplemented: features
                    .into_iter()
                    .find_map(|(is_used, name)| is_used.then_some(name)),
                verdicts: RefCell::default(),
            }))
        };
        Self { devices: devices.into_iter().filter_map(device).collect(), driver, pool }
    }
}

impl Device {
    /// So many verdicts are remembered.
    const MOST_VERDICTS: usize = 256;

    /// Evaluates a CEL selector, once.
    pub(crate) fn matches(&self, expression: &str) -> Result<bool, String> {
        let mut verdicts = self.verdicts.borrow_mut();
        if let Some(verdict) = verdicts.get(expression) {
            return verdict.clone();
        }
        if verdicts.len() == Self::MOST_VERDICTS {
            verdicts.clear();
        }
        verdicts
            .entry(expression.to_owned())
            .or_insert(selector::evaluate(expression, self))
            .clone()
    }

    /// `name` has its domain, which the device may leave out if that is its driver.
    pub(crate) fn attribute(&self, name: &str) -> Option<&Attribute> {
        self.attributes
            .get(name)
            .or_else(|| self.attributes.get(name.strip_prefix(&self.id.driver)?.strip_prefix('/')?))
    }

    /// A driver's other types, such as MIG instances, are not whole cards.
    pub(crate) fn is_card_of(&self, driver: &str) -> bool {
        self.id.driver == driver
            && self
                .attributes
                .get("type")
                .and_then(|kind| kind.string.as_ref())
                .is_none_or(|kind| kind == "gpu")
    }

    /// What a grant for these requests would consume of a shareable device; `None` if it cannot serve them even when idle.
    pub(crate) fn consumption(&self, requests: &Capacities) -> Option<Capacities> {
        let has = |(name, amount)| self.capacity.get(name).is_some_and(|own| own.value >= amount);
        requests.iter().map(|(name, &amount)| (name, amount)).all(has).then_some(())?;
        let consume = |(name, capacity): (&String, &Capacity)| {
            Some((name.clone(), capacity.round(requests.get(name).copied())?))
        };
        self.capacity.iter().filter(|_| self.is_shareable).map(consume).collect()
    }
}

impl Capacity {
    /// Up to what its policy allows.
    fn round(&self, asked: Option<Milli>) -> Option<Milli> {
        let Policy { default, valid_values, valid_range } = &self.request_policy;
        let amount = match (asked, valid_range) {
            (None, _) => default.unwrap_or(self.value),
            (Some(asked), Some(Range { min, max, step })) => {
                let above =
                    asked.0.saturating_sub(min.0).checked_next_multiple_of(step.0.max(1))?;
                Some(Milli(min.0.checked_add(above)?))
                    .filter(|amount| max.is_none_or(|max| *amount <= max))?
            }
            (Some(asked), None) if valid_values.is_empty() => asked,
            (Some(asked), None) => *valid_values.iter().filter(|&&value| value >= asked).min()?,
        };
        (amount <= self.value).then_some(amount)
    }
}

impl From<DeviceClaimObject> for DeviceClaim {
    fn from(DeviceClaimObject { metadata, spec, status }: DeviceClaimObject) -> Self {
        Self {
            owner: owner(&metadata),
            version: metadata.resource_version.unwrap_or_default(),
            is_leaving: metadata.deletion_timestamp.is_some(),
            finalizers: metadata.finalizers.unwrap_or_default(),
            wanted: spec.devices,
            allocation: status.allocation,
            consumers: status.reserved_for,
        }
    }
}

impl DeviceClaim {
    pub(crate) fn grants(&self) -> &[Grant] {
        self.allocation.as_ref().map_or(&[], |allocation| &allocation.devices.results)
    }

    pub(crate) fn is_reserved_for(&self, uid: &str) -> bool {
        self.consumers.iter().any(|consumer| consumer["uid"] == uid)
    }
}

impl Milli {
    pub(super) fn parse(text: &str) -> Option<Self> {
        Quantity::parse(text, Dialect::Kubernetes)
            .ok()?
            .rounded_amount(Unit::Milli, Rounding::Up)
            .ok()
            .map(Self)
    }
}

impl<'de> Deserialize<'de> for Milli {
    /// One odd object must not keep the others from being read.
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        Ok(Self::parse(&String::deserialize(deserializer)?).unwrap_or(Self(u64::MAX)))
    }
}

impl Serialize for Milli {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        let units = [(1000 << 30, "Gi"), (1000 << 20, "Mi"), (1000, "")];
        let (size, suffix) =
            units.into_iter().find(|&(size, _)| self.0.is_multiple_of(size)).unwrap_or((1, "m"));
        serializer.collect_str(&format_args!("{}{suffix}", self.0 / size))
    }
}
