//! What one claim needs next.

use serde_json::Value;

use crate::kube::objects::{Call, Method, Served};

pub(super) enum Step {
    Nothing,
    Wait,
    Write(Write),
    /// The claim will not be ready, for this reason.
    GiveUp(&'static str),
    /// The provisioner has handed the claim back.
    TryElsewhere,
}

#[derive(Debug)]
pub(crate) struct Write {
    pub(crate) call: Call,
    /// What it does, for the log, or nothing if that is of no interest.
    pub(crate) what: Option<String>,
    /// The version of the object that it is written over.
    pub(super) version: String,
}

impl Step {
    /// A merge patch that fails unless the object still has this version.
    pub(super) fn patch<T: Served>(
        key: &str,
        version: &str,
        mut patch: Value,
        what: Option<String>,
    ) -> Self {
        patch["metadata"]["resourceVersion"] = version.into();
        let suffix = if patch["status"].is_null() { "" } else { "/status" };
        Self::Write(Write {
            call: Call::new::<T>(Method::MergePatch, key, suffix, &patch),
            what,
            version: version.to_owned(),
        })
    }
}
