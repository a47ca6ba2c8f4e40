//! The devices that drivers publish in slices.

use std::cell::RefCell;
use std::collections::{BTreeMap, HashMap};
use std::rc::Rc;

use allotter::resource_types::{Dialect, Quantity, Rounding, Unit};
use kube::api::ObjectMeta;
use serde::de::IgnoredAny;
use serde::{Deserialize, Deserializer, Serialize, Serializer};

use super::constraints::NodeSelector;
use super::json::{lenient, metadata, or_empty, served};
use super::mig;
use super::node::Taint;

served! {
    SliceObject: "resource.k8s.io" ["v1"] "ResourceSlice" "resourceslices" ClusterResourceScope;
}

/// A quantity, in thousandths.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(crate) struct Milli(pub(crate) u64);

pub(crate) type Capacities = BTreeMap<String, Milli>;

lenient! {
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
        #[serde(deserialize_with = "or_empty")]
        devices: Vec<DeviceSpec>,
        shared_counters: Vec<Counters>,
    }

    /// Amounts of one of a pool's sets of counters: all that it has, or what a device uses. The partitions of one card share a set,
    /// so that those which overlap are never given out together.
    #[derive(PartialEq)]
    pub(crate) struct Counters {
        #[serde(rename = "name", alias = "counterSet")]
        pub(crate) set: String,
        #[serde(rename = "counters")]
        pub(crate) amounts: BTreeMap<String, Capacity>,
        compatibility_groups: Vec<IgnoredAny>,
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
        consumes_counters: Vec<Counters>,
        node_allocatable_resources: Option<IgnoredAny>,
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
    pub(crate) counter_sets: Vec<Counters>,
}

#[derive(Debug, PartialEq)]
pub(crate) struct Device {
    pub(crate) id: DeviceId,
    pub(crate) reach: Reach,
    pub(super) attributes: BTreeMap<String, Attribute>,
    pub(crate) capacity: BTreeMap<String, Capacity>,
    pub(crate) is_shareable: bool,
    pub(crate) taints: Vec<Taint>,
    pub(crate) consumes: Vec<Counters>,
    /// What keeps this scheduler from giving it out.
    pub(crate) unimplemented: Option<&'static str>,
    /// What the selectors that have been evaluated gave, by expression.
    pub(super) verdicts: RefCell<HashMap<String, Result<bool, String>>>,
}

/// The nodes that can use a device.
#[derive(Debug, Clone, PartialEq)]
pub(crate) enum Reach {
    Node(String),
    Some(NodeSelector),
    All,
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
        SliceObject { spec: SliceSpec { driver, pool, place, devices, shared_counters }, .. }: SliceObject,
    ) -> Self {
        let reach = place.reach();
        let device = |spec: DeviceSpec| {
            let features = [
                (
                    spec.consumes_counters.iter().any(|own| !own.compatibility_groups.is_empty()),
                    "compatibility groups of devices",
                ),
                (
                    spec.node_allocatable_resources.is_some(),
                    "devices that take a node's own resources",
                ),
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
                taints: spec.taints,
                consumes: spec.consumes_counters,
                unimplemented: features
                    .into_iter()
                    .find_map(|(is_used, name)| is_used.then_some(name)),
                verdicts: RefCell::default(),
            }))
        };
        Self {
            devices: devices.into_iter().filter_map(device).collect(),
            driver,
            pool,
            counter_sets: shared_counters,
        }
    }
}

impl Device {
    /// `name` has its domain, which the device may leave out if that is its driver.
    pub(crate) fn attribute(&self, name: &str) -> Option<&Attribute> {
        self.attributes
            .get(name)
            .or_else(|| self.attributes.get(name.strip_prefix(&self.id.driver)?.strip_prefix('/')?))
    }

    fn text(&self, attribute: &str) -> Option<&str> {
        self.attributes.get(attribute)?.string.as_deref()
    }

    /// Whether a GPU driver's device is a whole card. Its other types, such as MIG slices, are not.
    pub(crate) fn is_card(&self) -> bool {
        self.text("type").is_none_or(|kind| kind == "gpu")
    }

    /// The share of a card that a GPU driver's device is if it is a MIG slice, in the library's slots.
    pub(crate) fn slice_slots(&self) -> Option<u64> {
        mig::slots(self.text("profile").filter(|_| self.text("type") == Some("mig"))?)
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
