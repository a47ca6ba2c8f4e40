//! What the JSON of all objects has in common.

use std::collections::BTreeMap;

use allotter::{Span, Time};
use k8s_openapi::apimachinery::pkg::apis::meta::v1::{self as meta, ObjectMeta, OwnerReference};
use serde::de::DeserializeOwned;
use serde::{Deserialize, Deserializer};

/// More of a user's text than this is left out of messages.
const LONGEST_QUOTE: usize = 64;

pub(crate) type Labels = BTreeMap<String, String>;

/// A kind of object that the API server has. The dynamic type is one of its versions.
pub(crate) trait Served:
    kube::Resource<DynamicType = &'static str>
    + Clone
    + std::fmt::Debug
    + DeserializeOwned
    + Send
    + 'static
{
    /// The versions that have all the fields which are read, newest first.
    const VERSIONS: &[&str];
}

/// Makes each type [`Served`], from its group, versions, kind, plural and scope.
macro_rules! served {
    ($($slim:ty: $group:literal $versions:tt $kind:literal $plural:literal $scope:ident;)*) => {$(
        impl super::json::Served for $slim {
            const VERSIONS: &[&str] = &$versions;
        }

        impl kube::Resource for $slim {
            type DynamicType = &'static str;
            type Scope = k8s_openapi::$scope;

            fn group(_: &Self::DynamicType) -> std::borrow::Cow<'_, str> {
                $group.into()
            }

            fn version(version: &Self::DynamicType) -> std::borrow::Cow<'_, str> {
                (*version).into()
            }

            fn kind(_: &Self::DynamicType) -> std::borrow::Cow<'_, str> {
                $kind.into()
            }

            fn plural(_: &Self::DynamicType) -> std::borrow::Cow<'_, str> {
                $plural.into()
            }

            fn meta(&self) -> &ObjectMeta {
                &self.metadata
            }

            fn meta_mut(&mut self) -> &mut ObjectMeta {
                &mut self.metadata
            }
        }
    )*};
}
pub(super) use served;

/// Declares structs in which every field may be absent.
macro_rules! lenient {
    ($($item:item)*) => {$(
        #[derive(Debug, Clone, Default, serde::Deserialize)]
        #[serde(default, rename_all = "camelCase")]
        $item
    )*};
}
pub(super) use lenient;

lenient! {
    /// It leaves out `managedFields`, which is most of a pod.
    struct Metadata {
        name: Option<String>,
        namespace: Option<String>,
        uid: Option<String>,
        resource_version: Option<String>,
        creation_timestamp: Option<meta::Time>,
        deletion_timestamp: Option<meta::Time>,
        labels: Option<Labels>,
        annotations: Option<Labels>,
        owner_references: Option<Vec<OwnerReference>>,
        finalizers: Option<Vec<String>>,
    }
}

/// Go writes what is empty as `null` in some fields.
pub(super) fn or_empty<'de, D: Deserializer<'de>, T: Deserialize<'de> + Default>(
    deserializer: D,
) -> Result<T, D::Error> {
    Option::deserialize(deserializer).map(Option::unwrap_or_default)
}

pub(super) fn metadata<'de, D: Deserializer<'de>>(deserializer: D) -> Result<ObjectMeta, D::Error> {
    let slim = Metadata::deserialize(deserializer)?;
    Ok(ObjectMeta {
        name: slim.name,
        namespace: slim.namespace,
        uid: slim.uid,
        resource_version: slim.resource_version,
        creation_timestamp: slim.creation_timestamp,
        deletion_timestamp: slim.deletion_timestamp,
        labels: slim.labels,
        annotations: slim.annotations,
        owner_references: slim.owner_references,
        finalizers: slim.finalizers,
        ..ObjectMeta::default()
    })
}

/// The owner that controls an object.
pub(super) fn controller(metadata: &ObjectMeta) -> Option<&OwnerReference> {
    metadata.owner_references.iter().flatten().find(|owner| owner.controller == Some(true))
}

pub(crate) fn time(time: &meta::Time) -> Time {
    Time::from_millis(time.0.as_millisecond())
}

/// Gives `None` for more than any plan can hold, which is as good as no limit.
pub(super) fn seconds(count: u64) -> Option<Span> {
    count.try_into().ok().map(Span::from_secs)
}

/// A user's text, in quotes and cut short.
pub(crate) fn quote(text: &str) -> String {
    match text.char_indices().nth(LONGEST_QUOTE) {
        Some((end, _)) => format!("{:?}...", &text[..end]),
        None => format!("{text:?}"),
    }
}
