//! Volumes, their claims and classes, and the nodes' limits on them.

use std::collections::BTreeMap;

use kube::api::ObjectMeta;
use serde::de::IgnoredAny;

use super::amounts::{Amounts, Resources};
use super::constraints::{LabelSelector, NodeSelector};
use super::json::{Labels, controller, lenient, metadata, or_empty, served};

const BIND_COMPLETED: &str = "pv.kubernetes.io/bind-completed";
/// It goes before the field that has replaced it.
const BETA_CLASS: &str = "volume.beta.kubernetes.io/storage-class";

/// The disks that Kubernetes once attached itself: the field of a volume, the provisioner of a class, and the CSI driver that has
/// taken them over.
const MIGRATED: [(&str, &str, &str); 6] = [
    ("awsElasticBlockStore", "kubernetes.io/aws-ebs", "ebs.csi.aws.com"),
    ("azureDisk", "kubernetes.io/azure-disk", "disk.csi.azure.com"),
    ("cinder", "kubernetes.io/cinder", "cinder.csi.openstack.org"),
    ("gcePersistentDisk", "kubernetes.io/gce-pd", "pd.csi.storage.gke.io"),
    ("portworxVolume", "kubernetes.io/portworx-volume", "pxd.portworx.com"),
    ("vsphereVolume", "kubernetes.io/vsphere-volume", "csi.vsphere.vmware.com"),
];

served! {
    VolumeClaimObject: "" ["v1"] "PersistentVolumeClaim" "persistentvolumeclaims" NamespaceResourceScope;
    VolumeObject: "" ["v1"] "PersistentVolume" "persistentvolumes" ClusterResourceScope;
    StorageClassObject: "storage.k8s.io" ["v1"] "StorageClass" "storageclasses" ClusterResourceScope;
    CsiNodeObject: "storage.k8s.io" ["v1"] "CSINode" "csinodes" ClusterResourceScope;
    AttachmentObject: "storage.k8s.io" ["v1"] "VolumeAttachment" "volumeattachments" ClusterResourceScope;
}

lenient! {
    pub(crate) struct VolumeClaimObject {
        #[serde(deserialize_with = "metadata")]
        metadata: ObjectMeta,
        spec: Spec,
    }

    pub(crate) struct VolumeObject {
        #[serde(deserialize_with = "metadata")]
        metadata: ObjectMeta,
        spec: Spec,
        status: VolumeStatus,
    }

    /// Of a claim or a volume.
    struct Spec {
        access_modes: Vec<String>,
        storage_class_name: String,
        volume_mode: String,
        volume_attributes_class_name: String,
        resources: Resources,
        selector: Option<LabelSelector>,
        volume_name: Option<String>,
        capacity: Amounts,
        claim_ref: Option<Reference>,
        node_affinity: VolumeAffinity,
        csi: Option<Csi>,
        #[serde(flatten)]
        #[expect(clippy::zero_sized_map_values, reason = "it is a JSON object, of which only the keys matter")]
        other_sources: BTreeMap<String, IgnoredAny>,
    }

    struct Reference {
        namespace: String,
        name: String,
        uid: Option<String>,
    }

    struct VolumeAffinity {
        required: Option<NodeSelector>,
    }

    struct Csi {
        driver: String,
    }

    struct VolumeStatus {
        phase: String,
    }

    pub(crate) struct StorageClassObject {
        #[serde(deserialize_with = "metadata")]
        metadata: ObjectMeta,
        provisioner: String,
        volume_binding_mode: String,
        allowed_topologies: Vec<TopologyTerm>,
    }

    struct TopologyTerm {
        match_label_expressions: Vec<TopologyLabel>,
    }

    struct TopologyLabel {
        key: String,
        #[serde(deserialize_with = "or_empty")]
        values: Vec<String>,
    }

    pub(crate) struct CsiNodeObject {
        #[serde(deserialize_with = "metadata")]
        metadata: ObjectMeta,
        spec: CsiNodeSpec,
    }

    struct CsiNodeSpec {
        #[serde(deserialize_with = "or_empty")]
        drivers: Vec<CsiDriver>,
    }

    struct CsiDriver {
        name: String,
        allocatable: CsiLimit,
    }

    struct CsiLimit {
        count: Option<usize>,
    }

    pub(crate) struct AttachmentObject {
        #[serde(deserialize_with = "metadata")]
        metadata: ObjectMeta,
        pub(crate) spec: Attachment,
    }

    /// A volume that is attached to a node, which it can be for some time after its pod has gone.
    #[derive(PartialEq)]
    pub(crate) struct Attachment {
        #[serde(rename = "attacher")]
        pub(crate) driver: String,
        pub(crate) node_name: String,
        pub(crate) source: AttachmentSource,
    }

    #[derive(PartialEq)]
    pub(crate) struct AttachmentSource {
        pub(crate) persistent_volume_name: Option<String>,
    }
}

#[derive(Debug, PartialEq, Eq)]
pub(crate) struct VolumeClaim {
    pub(crate) uid: String,
    pub(crate) version: String,
    pub(crate) owner: Option<String>,
    pub(crate) is_leaving: bool,
    pub(crate) request: VolumeRequest,
    /// The volume that it names, and whether the controller has completed the binding.
    pub(crate) volume: Option<(String, bool)>,
    /// The node for which a provisioner is making its volume.
    pub(crate) selected_node: Option<String>,
}

/// What a claim asks of a volume.
#[derive(Debug, Clone, PartialEq, Eq, Hash)]
pub(crate) struct VolumeRequest {
    pub(crate) traits: Traits,
    pub(crate) bytes: u64,
    access_modes: Vec<String>,
    selector: Option<LabelSelector>,
}

/// A claim and its volume must agree on these.
#[derive(Debug, Clone, PartialEq, Eq, Hash)]
pub(crate) struct Traits {
    pub(crate) class: String,
    attributes_class: String,
    is_block: bool,
}

#[derive(Debug, PartialEq, Eq)]
pub(crate) struct Volume {
    pub(crate) version: String,
    pub(crate) bytes: u64,
    pub(crate) labels: Labels,
    pub(crate) nodes: Option<NodeSelector>,
    pub(crate) driver: Option<String>,
    /// The key of the claim that it is kept for, and that claim's uid if it is known.
    pub(crate) claim: Option<(String, Option<String>)>,
    is_available: bool,
    pub(crate) traits: Traits,
    access_modes: Vec<String>,
}

#[derive(Debug, Clone, PartialEq, Eq, Hash)]
pub(crate) struct StorageClass {
    pub(crate) waits_for_pod: bool,
    pub(crate) provisioner: Option<String>,
    /// Where it can provision; `None` for anywhere.
    pub(crate) nodes: Option<NodeSelector>,
}

/// The CSI driver that has taken over a kind of disk, which is named by its field or its provisioner.
pub(super) fn migrated_driver(name: &str) -> Option<&'static str> {
    MIGRATED
        .iter()
        .find(|(field, provisioner, _)| [*field, *provisioner].contains(&name))
        .map(|disk| disk.2)
}

impl Traits {
    fn new(metadata: &ObjectMeta, spec: &Spec) -> Self {
        let beta = metadata.annotations.as_ref().and_then(|all| all.get(BETA_CLASS));
        Self {
            class: beta.unwrap_or(&spec.storage_class_name).clone(),
            attributes_class: spec.volume_attributes_class_name.clone(),
            is_block: spec.volume_mode == "Block",
        }
    }
}

impl VolumeClaim {
    pub(crate) const SELECTED_NODE: &str = "volume.kubernetes.io/selected-node";
}

impl From<VolumeClaimObject> for VolumeClaim {
    fn from(VolumeClaimObject { metadata, spec }: VolumeClaimObject) -> Self {
        let (traits, owner) =
            (Traits::new(&metadata, &spec), controller(&metadata).map(|owner| owner.uid.clone()));
        let mut annotations = metadata.annotations.unwrap_or_default();
        let bytes = spec.resources.requests.get("storage");
        Self {
            uid: metadata.uid.unwrap_or_default(),
            version: metadata.resource_version.unwrap_or_default(),
            owner,
            is_leaving: metadata.deletion_timestamp.is_some(),
            request: VolumeRequest {
                traits,
                bytes,
                access_modes: spec.access_modes,
                selector: spec.selector,
            },
            volume: spec.volume_name.map(|name| (name, annotations.contains_key(BIND_COMPLETED))),
            selected_node: annotations.remove(Self::SELECTED_NODE),
        }
    }
}

impl VolumeRequest {
    pub(crate) fn has_mode(&self, mode: &str) -> bool {
        self.access_modes.iter().any(|own| own == mode)
    }

    /// Whether the controller will bind a volume that is kept for the claim.
    pub(crate) fn accepts_kept(&self, volume: &Volume) -> bool {
        let (ours, theirs) = (&self.traits, &volume.traits);
        volume.bytes >= self.bytes
            && (ours.is_block, &ours.attributes_class)
                == (theirs.is_block, &theirs.attributes_class)
    }

    pub(crate) fn may_take(&self, volume: &Volume) -> bool {
        volume.is_available
            && volume.claim.is_none()
            && volume.bytes >= self.bytes
            && volume.traits == self.traits
            && self.access_modes.iter().all(|mode| volume.access_modes.contains(mode))
            && self.selector.as_ref().is_none_or(|selector| selector.selects(&volume.labels))
    }
}

impl From<VolumeObject> for Volume {
    fn from(VolumeObject { metadata, spec, status }: VolumeObject) -> Self {
        Self {
            traits: Traits::new(&metadata, &spec),
            version: metadata.resource_version.unwrap_or_default(),
            bytes: spec.capacity.get("storage"),
            labels: metadata.labels.unwrap_or_default(),
            nodes: spec.node_affinity.required,
            driver: spec.csi.map(|csi| csi.driver).or_else(|| {
                spec.other_sources
                    .keys()
                    .find_map(|source| migrated_driver(source))
                    .map(str::to_owned)
            }),
            claim: spec
                .claim_ref
                .map(|claim| (format!("{}/{}", claim.namespace, claim.name), claim.uid)),
            is_available: status.phase == "Available" && metadata.deletion_timestamp.is_none(),
            access_modes: spec.access_modes,
        }
    }
}

impl Volume {
    pub(crate) fn is_kept_for(&self, key: &str, claim: &VolumeClaim) -> bool {
        self.claim.as_ref().is_some_and(|(own, uid)| {
            own == key && uid.as_ref().is_none_or(|uid| *uid == claim.uid)
        })
    }
}

impl From<StorageClassObject> for StorageClass {
    fn from(class: StorageClassObject) -> Self {
        let values = |term: TopologyTerm| {
            term.match_label_expressions
                .into_iter()
                .map(|label| (label.key, label.values))
                .collect()
        };
        let terms = Some(class.allowed_topologies).filter(|terms| !terms.is_empty());
        Self {
            waits_for_pod: class.volume_binding_mode == "WaitForFirstConsumer",
            provisioner: Some(
                migrated_driver(&class.provisioner).map_or(class.provisioner, str::to_owned),
            )
            .filter(|name| !matches!(&**name, "" | "kubernetes.io/no-provisioner")),
            nodes: terms.map(|terms| NodeSelector::from_values(terms.into_iter().map(values))),
        }
    }
}

impl CsiNodeObject {
    /// How many volumes of each driver the node can attach.
    pub(crate) fn limits(self) -> BTreeMap<String, usize> {
        self.spec
            .drivers
            .into_iter()
            .filter_map(|driver| Some((driver.name, driver.allocatable.count?)))
            .collect()
    }
}
