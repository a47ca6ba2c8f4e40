//! The model and group of each of a node's devices.

use std::hash::{BuildHasher, BuildHasherDefault, DefaultHasher, Hash, Hasher};
use std::sync::Arc;

use addr_alloc::GroupId;

/// One device of a [`NodeSpec`](super::NodeSpec): a card, or a MIG slice with its profile as its model.
#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct DeviceSpec {
    model: Arc<str>,
    group: GroupId,
}

impl DeviceSpec {
    /// A device of `model`, such as `a100` or `1g.10gb`, in group 0.
    pub fn new(model: &str) -> Self {
        Self { model: model.into(), group: GroupId::new(0) }
    }

    /// Puts it with the node's other devices that work well together, such as an `NVLink` island or a socket's.
    #[must_use]
    pub fn in_group(self, group: GroupId) -> Self {
        Self { group, ..self }
    }

    /// Its model, or the empty string.
    pub fn model(&self) -> &str {
        &self.model
    }

    /// Its group.
    pub fn group(&self) -> GroupId {
        self.group
    }
}

/// Copies share the list. The default is devices of no model in one group.
#[derive(Debug, Clone, Default, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct Layout(Option<Arc<Devices>>);

#[derive(Debug, PartialEq, Eq, PartialOrd, Ord)]
struct Devices {
    /// Hashed once, because a layout is part of a node's state.
    digest: u64,
    /// By index; just one if all are alike.
    specs: Box<[DeviceSpec]>,
    /// The indices in each group, if there are several.
    groups: Box<[Box<[u16]>]>,
    has_several_models: bool,
}

impl Layout {
    pub(super) fn new(mut specs: Vec<DeviceSpec>) -> Self {
        if specs.iter().all(|spec| *spec == specs[0]) {
            specs.truncate(1);
        }
        if specs.iter().all(|spec| spec.model.is_empty() && spec.group.number() == 0) {
            return Self::default();
        }
        let mut members: Vec<_> = specs.iter().map(DeviceSpec::group).zip(0..=u16::MAX).collect();
        members.sort_unstable();
        let groups = members.chunk_by(|one, next| one.0 == next.0);
        let groups = groups.filter(|group| group.len() < members.len());
        Self(Some(Arc::new(Devices {
            groups: groups.map(|group| group.iter().map(|&(_, index)| index).collect()).collect(),
            has_several_models: specs.iter().any(|spec| spec.model != specs[0].model),
            digest: BuildHasherDefault::<DefaultHasher>::new().hash_one(&specs),
            specs: specs.into(),
        })))
    }

    pub(super) fn spec(&self, index: u16) -> DeviceSpec {
        self.get(index).cloned().unwrap_or_else(|| DeviceSpec::new(""))
    }

    #[inline]
    pub(crate) fn model(&self, index: u16) -> &str {
        self.get(index).map_or("", DeviceSpec::model)
    }

    #[inline]
    pub(crate) fn group(&self, index: u16) -> GroupId {
        self.get(index).map_or(GroupId::new(0), DeviceSpec::group)
    }

    /// The indices in each group; no groups if all devices are in one.
    #[inline]
    pub(crate) fn groups(&self) -> &[Box<[u16]>] {
        self.0.as_ref().map_or(&[], |devices| &devices.groups)
    }

    /// By index; one if all are alike, and none if they also have no model or group.
    pub(super) fn specs(&self) -> &[DeviceSpec] {
        self.0.as_ref().map_or(&[], |devices| &devices.specs)
    }

    /// Each model at least once.
    pub(crate) fn models(&self) -> impl Iterator<Item = &str> {
        self.specs().chunk_by(|one, next| one.model == next.model).map(|alike| alike[0].model())
    }

    pub(crate) fn has_several_models(&self) -> bool {
        self.0.as_ref().is_some_and(|devices| devices.has_several_models)
    }

    pub(crate) fn is_one_group(&self, devices: &[u16]) -> bool {
        self.groups().is_empty()
            || devices.iter().all(|&index| self.group(index) == self.group(devices[0]))
    }

    #[inline]
    fn get(&self, index: u16) -> Option<&DeviceSpec> {
        let specs = &self.0.as_ref()?.specs;
        specs.get(usize::from(index)).or(specs.first())
    }
}

impl Hash for Layout {
    fn hash<H: Hasher>(&self, state: &mut H) {
        state.write_u64(self.0.as_ref().map_or(0, |devices| devices.digest));
    }
}
