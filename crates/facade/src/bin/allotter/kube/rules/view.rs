//! What every rule looks at, and what it answers.

use std::collections::BTreeMap;
use std::rc::Rc;

use allotter::NodeId;

use super::residents::Residents;
use crate::kube::objects::{ClaimId, Node, Objection};
use crate::kube::watched::{PodId, Pods, Stores};

/// Gives a rule's objection to a node.
pub(super) type Check<'a> = Box<dyn Fn(NodeId, &'a Node) -> Option<Objection<'a>> + 'a>;

#[derive(Clone, Copy)]
pub(super) struct View<'a> {
    pub(super) nodes: &'a BTreeMap<NodeId, Rc<Node>>,
    pub(super) residents: &'a Residents,
    pub(super) stores: &'a Stores,
    pub(super) pods: &'a Pods,
    /// A pod that has been entered is not in its own way.
    pub(super) itself: Option<PodId>,
    /// Whether the pod's devices must be free now, and not just once the library has room for it.
    pub(super) is_strict: bool,
}

/// What keeps a pod off every node, whatever room there is.
#[derive(Clone, PartialEq, Eq)]
pub(crate) enum Hindrance {
    /// Its own manifest is at fault.
    Flaw(String),
    /// Something else must happen first.
    Pause(String),
    /// This claim still has the devices of an earlier try, and is about to be rid of them.
    GivingBack(ClaimId),
}

impl View<'_> {
    /// Whether another pod that names a claim is on a node.
    pub(super) fn is_in_use(&self, claim: &ClaimId) -> bool {
        self.pods
            .users_of(claim)
            .any(|id| Some(id) != self.itself && self.residents.all.contains_key(&id))
    }
}
