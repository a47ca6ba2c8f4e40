//! What the model has yet to take in.

use std::collections::BTreeSet;

use allotter::{JobId, Span};

use super::tracked::{PodId, Tracked};
use crate::kube::objects::Gang;

#[derive(Default)]
pub(crate) struct Changes {
    pub(crate) nodes: BTreeSet<String>,
    pub(crate) pods: BTreeSet<PodId>,
    pub(crate) gangs: BTreeSet<Gang>,
    pub(crate) groups: BTreeSet<JobId>,
    /// The pods that have failed or are gone, as they last were.
    pub(crate) gone: Vec<(PodId, Tracked)>,
    /// Our pods that have ended by themselves, and how long each ran.
    pub(crate) ended: Vec<(PodId, Span)>,
    /// The nodes whose volumes or devices are held differently. `None` stands for those that are not one node's.
    pub(crate) holdings: BTreeSet<Option<String>>,

    /// Whether the pods that wait for their claims must be looked at.
    pub(crate) has_new_claims: bool,
    /// Whether a pod has left or a node has changed.
    pub(crate) may_have_room: bool,
    /// The nodes where a pod that was no victim has left or changed.
    pub(crate) freed_nodes: BTreeSet<String>,
}

impl Changes {
    /// Whether some groups must be formed again.
    pub(crate) fn reach_groups(&self) -> bool {
        !(self.nodes.is_empty()
            && self.pods.is_empty()
            && self.gangs.is_empty()
            && self.groups.is_empty()
            && self.gone.is_empty())
    }

    /// Notes that a pod no longer is what it was.
    pub(super) fn note_departure(&mut self, old: &Tracked) {
        self.groups.extend(old.group);
        self.gangs.extend(old.gang().cloned());
        self.freed_nodes.extend(old.node().filter(|_| !old.is_victim).map(str::to_owned));
        self.has_new_claims |= old.preparing.is_some();
        self.may_have_room = true;
    }
}
