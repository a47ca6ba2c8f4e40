//! Kubernetes' objects, with only the fields that scheduling reads. The rest is skipped while parsing.

mod amounts;
mod constraints;
mod devices;
mod markers;
mod node;
mod others;
mod pod;
mod selector;
mod storage;
mod wire;

pub(super) use amounts::Amounts;
pub(super) use constraints::{
    Constraints, LabelSelector, NodeSelector, Objection, PodTerm, Port, Spread,
};
pub(super) use devices::{
    Capacities, Device, DeviceClaim, DeviceClaimObject, DeviceClass, DeviceClassObject,
    DeviceConstraint, DeviceId, Grant, Reach, Slice, SliceObject,
};
pub(super) use markers::{Gang, GroupKind, Topology};
pub(super) use node::Node;
pub(super) use others::{Budget, PodGroup};
pub(super) use pod::{ClaimId, ClaimKind, ClaimRef, Identity, Needs, Phase, Pod, quote};
pub(super) use storage::{
    CsiNodeObject, StorageClass, StorageClassObject, Volume, VolumeClaim, VolumeClaimObject,
    VolumeObject, VolumeWish,
};
pub(super) use wire::{
    BudgetObject, JobObject, NamespaceObject, NodeObject, PodGroupObject, PodObject,
    VolcanoGroupObject,
};

pub(super) type Labels = std::collections::BTreeMap<String, String>;
