//! Claims to devices, their classes, and the rules that taint devices.

use allotter::Time;
use kube::api::ObjectMeta;
use serde::Serialize;
use serde::de::IgnoredAny;
use serde_json::Value;
use serde_json::value::RawValue;

use super::constraints::{NodeSelector, Toleration};
use super::devices::{Capacities, DeviceId};
use super::json::{controller, lenient, metadata, or_empty, served, time};
use super::node::Taint;

served! {
    DeviceClaimObject: "resource.k8s.io" ["v1"] "ResourceClaim" "resourceclaims" NamespaceResourceScope;
    DeviceClassObject: "resource.k8s.io" ["v1"] "DeviceClass" "deviceclasses" ClusterResourceScope;
    TaintRuleObject: "resource.k8s.io" ["v1", "v1beta2", "v1alpha3"] "DeviceTaintRule" "devicetaintrules" ClusterResourceScope;
}

/// JSON that only a driver understands, as the API server wrote it.
#[derive(Debug, Clone, Default, serde::Deserialize, Serialize)]
pub(crate) struct Opaque(Box<RawValue>);

lenient! {
    pub(crate) struct DeviceClassObject {
        #[serde(deserialize_with = "metadata")]
        metadata: ObjectMeta,
        spec: DeviceClass,
    }

    #[derive(PartialEq)]
    pub(crate) struct DeviceClass {
        pub(crate) selectors: Vec<Selector>,
        pub(crate) config: Vec<DriverConfig>,
        /// The extended resource that its devices serve, on the nodes that do not offer it themselves.
        pub(crate) extended_resource_name: Option<String>,
        #[serde(skip)]
        pub(crate) created: Time,
    }

    #[derive(PartialEq)]
    pub(crate) struct Selector {
        pub(crate) cel: Cel,
    }

    #[derive(PartialEq)]
    pub(crate) struct Cel {
        pub(crate) expression: String,
    }

    #[derive(PartialEq)]
    pub(crate) struct DriverConfig {
        /// With none, it is for all.
        pub(crate) requests: Vec<String>,
        pub(crate) opaque: Opaque,
    }

    pub(crate) struct TaintRuleObject {
        #[serde(deserialize_with = "metadata")]
        metadata: ObjectMeta,
        pub(crate) spec: TaintRule,
    }

    #[derive(PartialEq)]
    pub(crate) struct TaintRule {
        /// With none, it taints no device.
        pub(crate) device_selector: Option<TaintSelector>,
        pub(crate) taint: Taint,
    }

    /// Only Kubernetes 1.34 has the class and the selectors.
    #[derive(PartialEq)]
    pub(crate) struct TaintSelector {
        pub(crate) driver: Option<String>,
        pub(crate) pool: Option<String>,
        pub(crate) device: Option<String>,
        pub(crate) device_class_name: Option<String>,
        pub(crate) selectors: Vec<Selector>,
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
        pub(crate) config: Vec<DriverConfig>,
    }

    #[derive(PartialEq)]
    pub(crate) struct DeviceRequest {
        name: String,
        exactly: Option<Exactly>,
        first_available: Vec<Exactly>,
    }

    /// A request, or one of its alternatives, which alone have names.
    #[derive(PartialEq)]
    pub(crate) struct Exactly {
        name: String,
        pub(crate) device_class_name: String,
        pub(crate) selectors: Vec<Selector>,
        pub(crate) allocation_mode: String,
        pub(crate) count: usize,
        pub(crate) admin_access: bool,
        pub(crate) capacity: CapacityRequests,
        pub(crate) tolerations: Vec<Toleration>,
        pub(crate) derived_attributes: Vec<IgnoredAny>,
    }

    #[derive(PartialEq)]
    pub(crate) struct CapacityRequests {
        pub(crate) requests: Capacities,
    }

    #[derive(PartialEq, Eq, Hash)]
    pub(crate) struct DeviceConstraint {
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
        /// Those of its request. Without them, the pod would be evicted for a taint that it tolerates.
        pub(crate) tolerations: Vec<Toleration>,
        #[serde(skip_serializing)]
        pub(crate) admin_access: bool,
    }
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

impl From<DeviceClaimObject> for DeviceClaim {
    fn from(DeviceClaimObject { metadata, spec, status }: DeviceClaimObject) -> Self {
        Self {
            owner: controller(&metadata).map(|owner| owner.uid.clone()),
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

impl From<DeviceClassObject> for DeviceClass {
    fn from(DeviceClassObject { metadata, spec }: DeviceClassObject) -> Self {
        Self { created: metadata.creation_timestamp.as_ref().map_or(Time::ZERO, time), ..spec }
    }
}

impl DeviceRequest {
    /// The ways to serve it, best first, each with the name that its grants have.
    pub(crate) fn alternatives(&self) -> impl Iterator<Item = (String, &Exactly)> {
        let listed =
            self.first_available.iter().map(|one| (format!("{}/{}", self.name, one.name), one));
        self.exactly.iter().map(|exactly| (self.name.clone(), exactly)).chain(listed)
    }
}

impl Exactly {
    pub(crate) fn of_class(class: &str, count: u64) -> Self {
        Self {
            device_class_name: class.to_owned(),
            count: count.try_into().unwrap_or(usize::MAX),
            ..Self::default()
        }
    }
}

/// Whether a constraint or a configuration for `requests` is for the grants with this name. None means all.
pub(crate) fn covers(requests: &[String], name: &str) -> bool {
    let main = name.split_once('/').map_or(name, |(main, _)| main);
    requests.is_empty() || requests.iter().any(|request| request == name || request == main)
}

impl PartialEq for Opaque {
    fn eq(&self, other: &Self) -> bool {
        self.0.get() == other.0.get()
    }
}
