//! The objects of one kind.

use std::collections::{BTreeMap, HashSet};

use kube::ResourceExt;

use super::source::Failure;

/// What a watch reports.
pub(crate) enum Change<T> {
    /// Every object follows, and then `Listed`. Those that do not are gone.
    Listing,
    Listed,
    Put(Box<T>),
    Gone(Box<T>),
    /// A request has failed, and will be tried again.
    Failed(Failure),
}

/// The keys are `namespace/name`, or the name for a kind with no namespaces.
pub(crate) struct Store<T> {
    pub(crate) objects: BTreeMap<String, T>,
    /// While a list comes in, the keys that it has yet to confirm.
    unconfirmed: Option<HashSet<String>>,
}

impl<T> Default for Store<T> {
    fn default() -> Self {
        Self { objects: BTreeMap::new(), unconfirmed: None }
    }
}

pub(super) fn key(object: &impl ResourceExt) -> String {
    object
        .namespace()
        .map_or_else(|| object.name_any(), |namespace| format!("{namespace}/{}", object.name_any()))
}

impl<T: PartialEq> Store<T> {
    pub(crate) fn get(&self, key: &str) -> Option<&T> {
        self.objects.get(key)
    }

    pub(super) fn is_listing(&self) -> bool {
        self.unconfirmed.is_some()
    }

    /// Returns the keys for which something else is kept than before, with what that was.
    pub(super) fn handle<O: ResourceExt>(
        &mut self,
        change: Change<O>,
        keep: impl FnOnce(O) -> T,
    ) -> Vec<(String, Option<T>)> {
        self.handle_by(change, key, keep)
    }

    pub(super) fn handle_by<O>(
        &mut self,
        change: Change<O>,
        key: fn(&O) -> String,
        keep: impl FnOnce(O) -> T,
    ) -> Vec<(String, Option<T>)> {
        let updates = match change {
            Change::Listing => {
                self.unconfirmed = Some(self.objects.keys().cloned().collect());
                Vec::new()
            }
            Change::Listed => {
                self.unconfirmed.take().into_iter().flatten().map(|key| (key, None)).collect()
            }
            Change::Put(object) => vec![(key(&object), Some(keep(*object)))],
            Change::Gone(object) => vec![(key(&object), None)],
            Change::Failed(_) => Vec::new(),
        };
        let update = |(key, new): (String, Option<T>)| {
            self.unconfirmed.as_mut().map(|keys| keys.remove(&key));
            // What is kept may be shared, so an equal object does not take its place.
            if self.objects.get(&key) == new.as_ref() {
                return None;
            }
            let old = match new {
                Some(new) => self.objects.insert(key.clone(), new),
                None => self.objects.remove(&key),
            };
            Some((key, old))
        };
        updates.into_iter().filter_map(update).collect()
    }
}
