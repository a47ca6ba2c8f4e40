//! What an application tells its resource manager.

use opportunistic::{Ask, AskKey};
use resource_types::Resource;

use super::spread::Counts;

/// All that an application still wants. It replaces every earlier demand, as a YARN ask does.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Demand {
    pub(super) revision: u64,
    pub(super) size: Resource,
    pub(super) count: u32,
    pub(super) owed: u32,
    pub(super) hosts: Counts,
    pub(super) racks: Counts,
}

impl Demand {
    /// Counts up from 1. Where messages can be repeated or reordered, the receiver must ignore a
    /// demand whose revision is not above all that it has seen.
    pub fn revision(&self) -> u64 {
        self.revision
    }

    /// The size of each container, overhead included.
    pub fn size(&self) -> &Resource {
        &self.size
    }

    /// How many containers are wanted in all; 0 cancels everything.
    pub fn count(&self) -> u32 {
        self.count
    }

    /// How many of them are new: the count, less what the manager still owed.
    pub fn added(&self) -> u32 {
        self.count.saturating_sub(self.owed)
    }

    /// How many of those that the manager still owed are no longer wanted.
    pub fn cancelled(&self) -> u32 {
        self.owed.saturating_sub(self.count)
    }

    /// The preferred hosts that lack executors, and how many each, in string order.
    pub fn hosts(&self) -> impl ExactSizeIterator<Item = (&str, u32)> {
        self.hosts.iter().map(|(host, count)| (host.as_str(), *count))
    }

    /// The same for the racks of the preferred hosts.
    pub fn racks(&self) -> impl ExactSizeIterator<Item = (&str, u32)> {
        self.racks.iter().map(|(rack, count)| (rack.as_str(), *count))
    }

    /// The demand as an ask to an [`opportunistic::Application`]. Use the same `key` every time.
    pub fn to_ask(&self, key: AskKey) -> Ask {
        let ask = Ask::new(key, self.size.clone(), self.count);
        let ask = self.hosts().fold(ask, |ask, (host, count)| ask.on_host(host, count));
        self.racks().fold(ask, |ask, (rack, count)| ask.in_rack(rack, count))
    }
}
