//! One thing to be done on the API server.

use allotter::{Span, Time};
use serde_json::{Value, json};

use crate::kube::objects::{Call, ClaimId, Method, Pod, PodObject};
use crate::kube::watched::PodId;

#[derive(Debug)]
pub(crate) struct Action {
    /// The `namespace/name` of the pod, or of the pod group, that it is about.
    pub(crate) subject: String,
    pub(crate) verb: Verb,
    /// They are made in order, until one fails. Each has the pod's uid or version, so that none touches a later pod of the same name.
    pub(crate) calls: Vec<Call>,
}

#[derive(Debug)]
pub(crate) enum Verb {
    Bind {
        pod: PodId,
        node: String,
        waited: Span,
    },
    /// It seals a pod that was found on a node.
    Seal,
    Evict {
        pod: PodId,
        node: String,
        is_dry_run: bool,
    },
    /// It writes to one of a pod's claims. The words are for the log.
    Claim {
        pod: PodId,
        claim: ClaimId,
        what: Option<String>,
    },
    Explain {
        pod: PodId,
        message: String,
    },
    Event,
    GroupStatus,
}

/// Merges `status` into a pod's, if its metadata still has what `guard` has.
pub(super) fn patch_status(pod: &Pod, guard: &Value, status: &Value) -> Call {
    Call::new::<PodObject>(
        Method::StrategicPatch,
        &pod.key(),
        "/status",
        &json!({"metadata": guard, "status": status}),
    )
}

/// A time as Kubernetes writes it.
pub(super) fn timestamp(time: Time) -> String {
    format!("{:.0}", jiff::Timestamp::from_millisecond(time.as_millis()).unwrap_or_default())
}
