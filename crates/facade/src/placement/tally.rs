//! How many containers of one shape each domain holds, kept so that the tightest that fits is at hand.

use std::collections::BTreeSet;

use opportunistic::NodeId;

use super::cache::Follower;
use super::search::{Members, Reach};
use crate::journal::Mark;
use crate::node::{Node, Scope};
use crate::request::{NodeSet, Part, Request};

/// A domain's count of containers, and its position.
pub(super) type Entry = (u64, usize);

/// What a tally counts.
#[derive(Debug, Clone, PartialEq, Eq, Hash)]
pub(super) struct Counted {
    container: Part,
    most_on_a_node: u32,
    scope: Scope,
    reach: Reach,
}

impl Counted {
    pub(super) fn new(part: &Part, scope: Scope, reach: Reach) -> Self {
        let most_on_a_node = if part.is_apart() { 1 } else { Request::MAX_GANG };
        Self { container: part.alone(), most_on_a_node, scope, reach }
    }

    fn on(&self, node: &Node) -> u32 {
        let room = self.reach.room(node);
        room.map_or(0, |room| room.count_up_to(&self.container, self.most_on_a_node))
    }
}

#[derive(Debug, Clone, Default)]
pub(super) struct Tally {
    /// Each domain's members, and how many containers they hold.
    domains: Vec<(NodeSet, u64)>,
    /// By position among the members: the node's domain, and its own count.
    nodes: Vec<Option<(usize, u32)>>,
    by_count: BTreeSet<Entry>,
    mark: Mark,
}

impl Follower for Tally {
    fn mark(&self) -> &Mark {
        &self.mark
    }
}

impl Tally {
    pub(super) fn bytes(members: usize) -> usize {
        members * (size_of::<Option<(usize, u32)>>() + size_of::<NodeId>())
    }

    /// Counts the nodes that have changed since the last call.
    pub(super) fn update(&mut self, counted: &Counted, members: Members<'_>) {
        let Some(changed) = members.fleet.changes(&mut self.mark) else {
            return self.rebuild(counted, members);
        };
        for node in changed {
            let position = members.position(node.id());
            let Some((domain, old)) = position.and_then(|at| self.nodes[at].as_mut()) else {
                continue;
            };
            let (new, sum) = (counted.on(node), &mut self.domains[*domain].1);
            if new != *old {
                self.by_count.remove(&(*sum, *domain));
                *sum = *sum + u64::from(new) - u64::from(std::mem::replace(old, new));
                self.by_count.insert((*sum, *domain));
            }
        }
    }

    pub(super) fn len(&self) -> usize {
        self.domains.len()
    }

    /// The tightest domain that is not below `from`.
    pub(super) fn next(&self, from: Entry) -> Option<Entry> {
        self.by_count.range(from..).next().copied()
    }

    pub(super) fn domain_of(&self, node: NodeId, members: Members<'_>) -> Option<Entry> {
        let (domain, _) = (*self.nodes.get(members.position(node)?)?)?;
        Some((self.domains[domain].1, domain))
    }

    pub(super) fn nodes(&self, (_, domain): Entry) -> &NodeSet {
        &self.domains[domain].0
    }

    fn rebuild(&mut self, counted: &Counted, members: Members<'_>) {
        let Members { fleet, .. } = members;
        let sets = fleet.domains().split(members.nodes().flatten().map(Node::id), counted.scope);
        (self.nodes, self.domains) = (vec![None; members.len()], Vec::with_capacity(sets.len()));
        for (domain, set) in sets.into_iter().enumerate() {
            let mut sum = 0;
            for (position, node) in
                set.iter().filter_map(|&id| members.position(id).zip(fleet.get(id)))
            {
                let count = counted.on(node);
                self.nodes[position] = Some((domain, count));
                sum += u64::from(count);
            }
            self.domains.push((set.into_iter().collect(), sum));
        }
        self.by_count = self.domains.iter().map(|&(_, sum)| sum).zip(0..).collect();
    }
}
