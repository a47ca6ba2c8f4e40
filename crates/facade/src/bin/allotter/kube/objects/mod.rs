//! Kubernetes' objects, with only the fields that scheduling reads. The rest is skipped while parsing.

mod amounts;
mod call;
mod constraints;
mod device_claims;
mod devices;
mod groups;
mod json;
mod markers;
mod mig;
mod node;
mod others;
mod pod;
mod pod_json;
mod requests;
mod selector;
mod storage;
mod terms;

pub(super) use amounts::Amounts;
pub(super) use call::{Call, Method, Outcome};
pub(super) use constraints::{
    Constraints, LabelSelector, NodePreference, NodeSelector, NodeTerm, Objection, PodTerm, Port,
    Requirement, Spread, Toleration,
};
pub(super) use device_claims::{
    DeviceClaim, DeviceClaimObject, DeviceClass, DeviceClassObject, DeviceConstraint,
    DeviceRequest, Exactly, Grant, Opaque, Selector, TaintRule, TaintRuleObject, covers,
};
pub(super) use devices::{Capacities, Counters, Device, DeviceId, Reach, Slice, SliceObject};
pub(super) use groups::{
    PluginsGroupObject, PodGroup, PodGroupObject, PodGroups, VolcanoGroupObject, VolcanoStatus,
    WorkloadObject,
};
pub(super) use json::{Labels, Served, quote, time};
pub(super) use markers::Topology;
pub(super) use node::{Node, NodeObject, Taint};
pub(super) use others::{Budget, BudgetObject, Job, JobObject, NamespaceObject};
pub(super) use pod::{
    ClaimId, ClaimKind, ClaimRef, Controller, Identity, Needs, Origin, Phase, Pod,
};
pub(super) use pod_json::PodObject;
pub(super) use storage::{
    Attachment, AttachmentObject, CsiNodeObject, StorageClass, StorageClassObject, Volume,
    VolumeClaim, VolumeClaimObject, VolumeObject, VolumeRequest,
};
pub(super) use terms::{Gang, GroupKind, Terms};
