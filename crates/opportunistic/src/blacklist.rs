//! The hosts that an application avoids.

use std::collections::BTreeSet;
use std::sync::{Arc, Weak};
use std::{fmt, ptr};

use bitvec::vec::BitVec;

use crate::NodeId;
use crate::topology::Topology;

/// Kept by name, since a host may be listed before it joins; looked up by id.
#[derive(Clone, Default)]
pub(crate) struct Blacklist {
    hosts: BTreeSet<String>,
    nodes: BitVec,
    /// The topology that `nodes` was made for. While this refers to it, any change moves it to a
    /// new address, so the address tells whether `nodes` still holds.
    resolved_for: Weak<Topology>,
}

impl Blacklist {
    pub(crate) fn insert(&mut self, host: &str) -> bool {
        let is_new = !self.hosts.contains(host);
        if is_new {
            self.hosts.insert(host.to_owned());
            self.resolved_for = Weak::new();
        }
        is_new
    }

    pub(crate) fn remove(&mut self, host: &str) -> bool {
        let was_listed = self.hosts.remove(host);
        if was_listed {
            self.nodes.clear();
            self.resolved_for = Weak::new();
        }
        was_listed
    }

    pub(crate) fn hosts(&self) -> impl ExactSizeIterator<Item = &str> {
        self.hosts.iter().map(String::as_str)
    }

    /// Makes [`Self::contains_node`] answer for the ids of `topology`.
    pub(crate) fn resolve(&mut self, topology: &Arc<Topology>) {
        if self.hosts.is_empty() || ptr::eq(self.resolved_for.as_ptr(), Arc::as_ptr(topology)) {
            return;
        }
        self.nodes.clear();
        self.nodes.resize(topology.sites.end(), false);
        for node in self.hosts.iter().filter_map(|host| topology.by_host.get(host.as_str())) {
            self.nodes.set(node.index(), true);
        }
        self.resolved_for = Arc::downgrade(topology);
    }

    #[inline]
    pub(crate) fn contains_node(&self, node: NodeId) -> bool {
        self.nodes.get(node.index()).is_some_and(|barred| *barred)
    }
}

impl fmt::Debug for Blacklist {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.hosts.fmt(f)
    }
}
