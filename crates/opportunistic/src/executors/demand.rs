//! What an application tells its resource manager.

use resource_types::Resource;

use super::message::ProfileId;
use super::spread::Counts;
use crate::{Application, Ask, AskKey};

/// All that an application still wants of one profile. It replaces every earlier demand for that
/// profile, as a YARN ask does.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Demand {
    pub(super) profile: ProfileId,
    pub(super) revision: u64,
    pub(super) size: Resource,
    pub(super) count: u32,
    pub(super) owed: u32,
    pub(super) hosts: Counts,
    pub(super) racks: Counts,
    pub(super) excluded: Vec<String>,
}

impl Demand {
    /// The profile. Its grants must [name it](super::Grant::for_profile).
    pub fn profile(&self) -> ProfileId {
        self.profile
    }

    /// Counts up from 1 for each profile. Where messages can be repeated or reordered, the receiver
    /// must ignore a demand whose revision is not above all that it has seen for the profile.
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

    /// The hosts on which the application wants no container of any profile, in string order.
    pub fn excluded(&self) -> impl ExactSizeIterator<Item = &str> {
        self.excluded.iter().map(String::as_str)
    }

    /// The demand as an ask to an [`Application`], without the excluded hosts. Use the
    /// same `key` every time.
    pub fn to_ask(&self, key: AskKey) -> Ask {
        let ask = Ask::new(key, self.size.clone(), self.count);
        let ask = self.hosts().fold(ask, |ask, (host, count)| ask.on_host(host, count));
        self.racks().fold(ask, |ask, (rack, count)| ask.in_rack(rack, count))
    }

    /// Gives `application` the ask, with the profile's number as its request id, and makes the excluded
    /// hosts its whole blacklist. Use the same `priority` for a profile every time.
    pub fn apply_to(&self, application: &mut Application, priority: i32) {
        application.ask(self.to_ask(AskKey::new(priority, self.profile.number().into())));
        let listed = application.blacklisted().map(str::to_owned);
        for host in
            listed.filter(|host| self.excluded.binary_search(host).is_err()).collect::<Vec<_>>()
        {
            application.unblacklist(&host);
        }
        for host in self.excluded() {
            application.blacklist(host);
        }
    }
}
