//! What an application asks for.

use std::sync::Arc;

use resource_types::Resource;

/// Orders an application's asks: lowest priority number first, then lowest request id.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
#[cfg_attr(feature = "serde", derive(serde::Serialize, serde::Deserialize))]
pub struct AskKey {
    priority: i32,
    request_id: u64,
}

impl AskKey {
    /// The key of request `request_id` at `priority`.
    pub const fn new(priority: i32, request_id: u64) -> Self {
        Self { priority, request_id }
    }

    /// Lower numbers are served first.
    pub const fn priority(self) -> i32 {
        self.priority
    }

    /// The application's own number for the request.
    pub const fn request_id(self) -> u64 {
        self.request_id
    }
}

/// A number of like containers, and where they are wanted.
///
/// Clones share the names, so an ask that is kept and sent again allocates nothing.
///
/// ```
/// use opportunistic::{Ask, AskKey, Resource};
///
/// // Five containers: two on n1 if it can be, else up to four in its rack, else anywhere.
/// let ask = Ask::new(AskKey::new(1, 0), Resource::new(1024, 1), 5).on_host("n1", 2).in_rack("/r0", 4);
/// assert!(ask.hosts().eq([("n1", 2)]));
/// ```
#[derive(Debug, Clone, Eq)]
#[cfg_attr(feature = "serde", derive(serde::Serialize, serde::Deserialize))]
#[cfg_attr(feature = "serde", serde(deny_unknown_fields))]
pub struct Ask {
    pub(crate) key: AskKey,
    pub(crate) size: Resource,
    pub(crate) count: u32,
    #[cfg_attr(feature = "serde", serde(default))]
    places: Option<Arc<Places>>,
}

#[derive(Debug, Clone, Default, PartialEq, Eq)]
#[cfg_attr(feature = "serde", derive(serde::Serialize, serde::Deserialize))]
#[cfg_attr(feature = "serde", serde(default, deny_unknown_fields))]
pub(crate) struct Places {
    pub(crate) partition: String,
    pub(crate) hosts: Vec<(String, u32)>,
    pub(crate) racks: Vec<(String, u32)>,
    pub(crate) strict: bool,
}

static ANYWHERE: Places =
    Places { partition: String::new(), hosts: Vec::new(), racks: Vec::new(), strict: false };

impl Ask {
    /// `count` containers of `size`, anywhere in the default partition. A count of 0 cancels.
    #[inline]
    pub fn new(key: AskKey, size: Resource, count: u32) -> Self {
        Self { key, size, count, places: None }
    }

    /// Wants up to `count` of them on `host`. Wanted hosts take turns, in the order given.
    #[must_use]
    pub fn on_host(self, host: impl Into<String>, count: u32) -> Self {
        self.placed(|places| places.hosts.push((host.into(), count)))
    }

    /// Wants up to `count` of those that get no wanted host in `rack`.
    #[must_use]
    pub fn in_rack(self, rack: impl Into<String>, count: u32) -> Self {
        self.placed(|places| places.racks.push((rack.into(), count)))
    }

    /// Keeps to the nodes of `partition`. The default partition's name is empty.
    #[must_use]
    pub fn in_partition(self, partition: impl Into<String>) -> Self {
        self.placed(|places| places.partition = partition.into())
    }

    /// Waits rather than go outside the wanted hosts and racks. No effect if there are none.
    #[must_use]
    pub fn strict(self) -> Self {
        self.placed(|places| places.strict = true)
    }

    /// Its place in the order of service.
    pub fn key(&self) -> AskKey {
        self.key
    }

    /// The size of each container, before the allocator's limits.
    pub fn size(&self) -> &Resource {
        &self.size
    }

    /// The number of containers.
    pub fn count(&self) -> u32 {
        self.count
    }

    /// The partition that they must be in.
    pub fn partition(&self) -> &str {
        &self.places().partition
    }

    /// The wanted hosts, with their counts.
    pub fn hosts(&self) -> impl ExactSizeIterator<Item = (&str, u32)> {
        self.places().hosts.iter().map(|(host, count)| (host.as_str(), *count))
    }

    /// The wanted racks, with their counts.
    pub fn racks(&self) -> impl ExactSizeIterator<Item = (&str, u32)> {
        self.places().racks.iter().map(|(rack, count)| (rack.as_str(), *count))
    }

    /// Whether it is confined to its wanted hosts and racks.
    pub fn is_strict(&self) -> bool {
        let Places { strict, hosts, racks, .. } = self.places();
        *strict && !(hosts.is_empty() && racks.is_empty())
    }

    pub(crate) fn places(&self) -> &Places {
        self.places.as_deref().unwrap_or(&ANYWHERE)
    }

    fn placed(mut self, change: impl FnOnce(&mut Places)) -> Self {
        change(Arc::make_mut(self.places.get_or_insert_default()));
        self
    }
}

impl PartialEq for Ask {
    fn eq(&self, other: &Self) -> bool {
        (self.key, &self.size, self.count, self.places())
            == (other.key, &other.size, other.count, other.places())
    }
}
