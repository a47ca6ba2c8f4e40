//! The nodes that each selector matches, kept until nodes join, leave or change.

use hashbrown::HashMap;

use super::search::Members;
use crate::journal::Digest;
use crate::node::{Fleet, Node};
use crate::request::{NodeSet, Selector};

/// All are forgotten once they hold so many ids between them.
const MOST_IDS: usize = 1 << 24;
/// What a selection costs beside its ids, in ids.
const OVERHEAD: usize = 64;

#[derive(Debug, Clone, Default)]
pub(super) struct Selections {
    sets: HashMap<(Selector, Option<NodeSet>), NodeSet>,
    ids: usize,
    membership: Digest,
}

impl Selections {
    /// The `eligible` nodes that `selector` matches.
    pub(super) fn get(
        &mut self,
        selector: &Selector,
        eligible: Option<&NodeSet>,
        fleet: &Fleet,
    ) -> NodeSet {
        if self.membership != fleet.membership() || self.ids > MOST_IDS {
            *self = Self { membership: fleet.membership(), ..Self::default() };
        }
        let set = self.sets.entry((selector.clone(), eligible.cloned())).or_insert_with(|| {
            let nodes = Members { fleet, eligible }.nodes().flatten();
            let set: NodeSet =
                nodes.filter(|node| node.spec().is_selected_by(selector)).map(Node::id).collect();
            self.ids += set.len() + OVERHEAD;
            set
        });
        set.clone()
    }
}
