//! The nodes that each selector matches, kept until nodes join, leave or change.

use hashbrown::HashMap;

use super::search::Members;
use crate::journal::Digest;
use crate::node::{Fleet, Node};
use crate::request::{NodeSet, Selector};

/// All are forgotten once they hold so many ids between them.
const MOST_IDS: usize = 1 << 24;
/// So many selectors are worth an index each.
const FEW_SELECTORS: usize = 8;
/// What a selection costs beside its ids, in ids.
const OVERHEAD: usize = 64;

#[derive(Debug, Clone, Default)]
pub(super) struct Selections {
    sets: HashMap<(Selector, Option<NodeSet>), NodeSet>,
    ids: usize,
    membership: Digest,
}

impl Selections {
    /// Whether the index of all nodes serves better than one of `selected` alone would. With many selectors, each of theirs would have to
    /// catch up on every change, while a search of all soon comes to a node that a broad one matches.
    pub(super) fn prefers_all_nodes(&self, selected: &NodeSet, fleet: &Fleet) -> bool {
        self.sets.len() > FEW_SELECTORS && selected.len().pow(2) >= fleet.len()
    }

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
