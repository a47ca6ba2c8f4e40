//! One application's outstanding asks.

use std::fmt;
use std::hash::BuildHasher;

use hashbrown::{DefaultHashBuilder, HashTable};
use resource_types::Resource;
use smallvec::SmallVec;

use crate::blacklist::Blacklist;
use crate::{Ask, AskKey};

/// Room for this many asks is kept for reuse; more is given back once it is mostly unused.
const KEPT_CAPACITY: usize = 256;

/// Why an ask is still outstanding. Where nodes fail for different reasons, it is the reason of
/// the node that came closest.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
#[cfg_attr(feature = "serde", derive(serde::Serialize, serde::Deserialize))]
#[cfg_attr(feature = "serde", serde(rename_all = "snake_case"))]
#[non_exhaustive]
pub enum WaitReason {
    /// No heartbeat has seen it yet.
    New,
    /// Its partition has no nodes.
    NoNodes,
    /// It is strict, and none of its hosts and racks with a count left is in its partition.
    NoLocalNodes,
    /// Every node that it could use is blacklisted.
    Blacklisted,
    /// No node that it could use is large enough, even when idle.
    TooLarge,
    /// Every node that it could use is at its queue limit.
    QueuesFull,
    /// Every node that it could use has had its share of this heartbeat.
    HostsUsed,
    /// The allocator's cap was reached first.
    Capped,
}

impl fmt::Display for WaitReason {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::New => "no heartbeat has seen it yet",
            Self::NoNodes => "its partition has no nodes",
            Self::NoLocalNodes => "it is strict, and none of its hosts and racks is left to use",
            Self::Blacklisted => "every node it could use is blacklisted",
            Self::TooLarge => "no node it could use is large enough",
            Self::QueuesFull => "every node it could use has a full queue",
            Self::HostsUsed => "every node it could use has had its share of this heartbeat",
            Self::Capped => "the allocator's cap was reached first",
        })
    }
}

/// What is left of an [`Ask`].
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Outstanding {
    pub(crate) ask: Ask,
    pub(crate) left: u32,
    /// The count left for each wanted host, then for each wanted rack.
    pub(crate) wanted: SmallVec<[u32; 16]>,
    pub(crate) reason: WaitReason,
}

impl Outstanding {
    fn new(ask: Ask) -> Self {
        let wanted = ask.hosts().chain(ask.racks()).map(|(_, count)| count).collect();
        Self { left: ask.count, ask, wanted, reason: WaitReason::New }
    }

    /// The ask as it was made.
    pub fn ask(&self) -> &Ask {
        &self.ask
    }

    /// How many containers are still to come; never 0.
    pub fn left(&self) -> u32 {
        self.left
    }

    /// Why the last heartbeat did not place them.
    pub fn reason(&self) -> WaitReason {
        self.reason
    }

    fn identity(&self) -> (AskKey, &Resource) {
        (self.ask.key, &self.ask.size)
    }
}

/// What one application still wants, and the hosts that it will not use.
///
/// Changes take effect at the next [heartbeat](crate::Allocator::heartbeat).
#[derive(Clone, Default)]
pub struct Application {
    pub(crate) user: String,
    pub(crate) asks: Vec<Outstanding>,
    pub(crate) blacklist: Blacklist,
    /// Positions in `asks`, by key and size.
    positions: HashTable<usize>,
    hasher: DefaultHashBuilder,
}

impl Application {
    /// An application of `user`, whose name goes into its tokens.
    pub fn new(user: impl Into<String>) -> Self {
        Self { user: user.into(), ..Self::default() }
    }

    /// Whom it runs for.
    pub fn user(&self) -> &str {
        &self.user
    }

    /// Replaces any earlier ask with the same key and size; a count of 0 only cancels.
    ///
    /// Amortised O(1). Reuses the room of finished asks, for up to 16 wanted hosts and racks each.
    pub fn ask(&mut self, ask: Ask) {
        self.cancel(ask.key, &ask.size);
        if ask.count > 0 {
            self.asks.push(Outstanding::new(ask));
            self.index(self.asks.len() - 1);
        }
    }

    /// Drops the ask with this key and size, and returns what was left of it. Amortised O(1).
    pub fn cancel(&mut self, key: AskKey, size: &Resource) -> Option<Outstanding> {
        let is_wanted = |&position: &usize| self.asks[position].identity() == (key, size);
        let entry = self.positions.find_entry(self.hasher.hash_one((key, size)), is_wanted).ok()?;
        let (gap, _) = entry.remove();
        let cancelled = self.asks.swap_remove(gap);
        if let Some(moved) = self.asks.get(gap) {
            let (hash, from) = (self.hasher.hash_one(moved.identity()), self.asks.len());
            *self.positions.find_mut(hash, |&position| position == from)? = gap;
        }
        if self.is_oversized() {
            self.reindex();
        }
        Some(cancelled)
    }

    /// What is left of the ask with this key and size. O(1).
    pub fn get(&self, key: AskKey, size: &Resource) -> Option<&Outstanding> {
        let is_wanted = |&position: &usize| self.asks[position].identity() == (key, size);
        Some(&self.asks[*self.positions.find(self.hasher.hash_one((key, size)), is_wanted)?])
    }

    /// Every unfinished ask. Straight after a heartbeat they are in the order of service.
    pub fn outstanding(&self) -> impl ExactSizeIterator<Item = &Outstanding> {
        self.asks.iter()
    }

    /// Whether nothing is outstanding.
    pub fn is_satisfied(&self) -> bool {
        self.asks.is_empty()
    }

    /// Keeps later containers off `host`, which need not exist yet. Returns whether it is new.
    pub fn blacklist(&mut self, host: &str) -> bool {
        self.blacklist.insert(host)
    }

    /// Takes `host` off the blacklist. Returns whether it was on it.
    pub fn unblacklist(&mut self, host: &str) -> bool {
        self.blacklist.remove(host)
    }

    /// The blacklisted hosts, in string order.
    pub fn blacklisted(&self) -> impl ExactSizeIterator<Item = &str> {
        self.blacklist.hosts()
    }

    /// Puts the asks in the order of service. [`Self::finish_heartbeat`] must follow.
    pub(crate) fn start_heartbeat(&mut self) {
        self.asks.sort_unstable_by(|Outstanding { ask: a, .. }, Outstanding { ask: b, .. }| {
            a.key.cmp(&b.key).then_with(|| a.size.lexical_cmp(&b.size))
        });
    }

    pub(crate) fn finish_heartbeat(&mut self) {
        self.asks.retain(|ask| ask.left > 0);
        self.reindex();
    }

    fn is_oversized(&self) -> bool {
        self.asks.capacity() > KEPT_CAPACITY.max(4 * self.asks.len())
    }

    fn reindex(&mut self) {
        if self.is_oversized() {
            self.asks.shrink_to(2 * self.asks.len());
            self.positions = HashTable::new();
        }
        self.positions.clear();
        (0..self.asks.len()).for_each(|position| self.index(position));
    }

    fn index(&mut self, position: usize) {
        let hash = |&position: &usize| self.hasher.hash_one(self.asks[position].identity());
        self.positions.insert_unique(hash(&position), position, hash);
    }
}

impl fmt::Debug for Application {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Application")
            .field("user", &self.user)
            .field("asks", &self.asks)
            .field("blacklist", &self.blacklist)
            .finish_non_exhaustive()
    }
}
