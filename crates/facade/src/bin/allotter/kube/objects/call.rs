//! A write to the API server, and what can come of it.

use super::json::Served;

#[derive(Debug)]
pub(crate) struct Call {
    pub(crate) method: Method,
    pub(crate) path: String,
    pub(crate) body: String,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum Method {
    Create,
    MergePatch,
    StrategicPatch,
    /// Of the patches, only this one leaves the values in it as they are written.
    JsonPatch,
}

#[derive(Debug, PartialEq, Eq)]
pub(crate) enum Outcome {
    Done,
    /// The object is gone or has changed, and the watch will say how.
    Outdated,
    /// The call did not take effect.
    Denied(String),
    /// The call may have taken effect.
    Unknown(String),
}

impl Call {
    /// `key` is `namespace/name`, or a name for a kind with no namespaces. The name is empty for a new object. `suffix` ends the
    /// path, and may name a subresource.
    pub(crate) fn new<T: Served>(
        method: Method,
        key: &str,
        suffix: &str,
        body: &impl ToString,
    ) -> Self {
        let (namespace, name) =
            key.split_once('/').map_or((None, key), |(own, name)| (Some(own), name));
        let all = T::url_path(&T::VERSIONS[0], namespace);
        let slash = if name.is_empty() { "" } else { "/" };
        Self { method, path: format!("{all}{slash}{name}{suffix}"), body: body.to_string() }
    }
}
