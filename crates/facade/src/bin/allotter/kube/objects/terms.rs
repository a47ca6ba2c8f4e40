//! The terms on which a pod runs, and the seal that fixes them at its bind.
//!
//! A pod's owner can edit its annotations while it runs, but not its status. So the terms are written into a condition there, the
//! seal, before the pod is bound.

use allotter::Span;
use serde::{Deserialize, Serialize};

#[derive(Debug, Clone, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub(crate) struct Terms {
    pub(crate) is_opportunistic: bool,
    /// The limit that its annotation or its Job declares. The pod's own deadline is not here, since nobody can extend that.
    pub(crate) limit: Option<Span>,
    pub(crate) reservation: Option<String>,
    pub(crate) gang: Option<Box<Gang>>,
    /// How many pods its gang needed when this one was placed.
    pub(crate) gang_size: Option<usize>,
}

/// Pods that have all of this in common are one gang.
#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub(crate) struct Gang {
    pub(crate) namespace: String,
    pub(crate) name: String,
    pub(crate) kind: GroupKind,
    /// Which of a `Workload`'s groups it is.
    pub(crate) part: String,
    /// What tells it from other gangs that were made from the same template, such as the uid of its Job.
    pub(crate) instance: String,
    /// Pods that differ in this are not one gang, so none is preempted while the others wait.
    pub(crate) is_opportunistic: bool,
}

/// What says how large a gang is.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub(crate) enum GroupKind {
    Annotated(usize),
    PodGroup,
    Workload,
    Plugins,
    Volcano,
}

impl Terms {
    /// The type of the condition whose message is the terms, as JSON.
    pub(crate) const SEAL: &str = "allotter/Terms";

    /// Plain terms need no seal, which saves a request for most pods.
    pub(crate) fn is_plain(&self) -> bool {
        *self == Self::default()
    }
}

impl Gang {
    /// The key of the object that says how large it is.
    pub(crate) fn key(&self) -> String {
        format!("{}/{}", self.namespace, self.name)
    }
}
