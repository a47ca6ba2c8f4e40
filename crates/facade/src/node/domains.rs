//! Which nodes lie together, in racks, blocks and the like.

use std::cmp::Reverse;

use hashbrown::HashMap;
use opportunistic::NodeId;
use smallvec::SmallVec;

use super::spec::NodeSpec;
use crate::request::Request;

/// The levels at each of which a job is kept to one domain, by number. With none it may use any nodes together.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Hash)]
pub(crate) struct Scope {
    required: Option<usize>,
    preferred: Option<usize>,
}

impl Scope {
    #[inline]
    pub(crate) fn is_anywhere(self) -> bool {
        self.required.is_none() && self.preferred.is_none()
    }
}

#[derive(Debug, Clone, Default)]
pub(crate) struct Domains {
    /// In order of name.
    levels: Vec<Level>,
}

#[derive(Debug, Clone, Default)]
struct Level {
    name: Box<str>,
    domains: HashMap<Box<str>, Domain>,
    of_node: HashMap<NodeId, u64>,
    next_number: u64,
}

#[derive(Debug, Clone)]
struct Domain {
    number: u64,
    /// Lowest first, and never empty.
    nodes: Vec<NodeId>,
}

impl Domains {
    pub(super) fn add(&mut self, id: NodeId, spec: &NodeSpec) {
        for (level, name) in spec.domains() {
            let position = self.levels.partition_point(|other| *other.name < *level);
            if self.level(level).is_none() {
                self.levels.insert(position, Level { name: level.into(), ..Level::default() });
            }
            let Level { domains, of_node, next_number, .. } = &mut self.levels[position];
            let Domain { number, nodes } = domains.entry(name.into()).or_insert_with(|| {
                *next_number += 1;
                Domain { number: *next_number, nodes: Vec::new() }
            });
            nodes.insert(nodes.partition_point(|&other| other < id), id);
            of_node.insert(id, *number);
        }
    }

    pub(super) fn remove(&mut self, id: NodeId, spec: &NodeSpec) {
        self.levels.retain_mut(|Level { name: level, domains, of_node, .. }| {
            if let Some(name) = spec.domain(level)
                && let Some(Domain { nodes, .. }) = domains.get_mut(name)
            {
                of_node.remove(&id);
                nodes.retain(|&other| other != id);
                if nodes.is_empty() {
                    domains.remove(name);
                }
            }
            !domains.is_empty()
        });
    }

    /// The scope that a job must keep to; `None` if no node has that level.
    #[inline]
    pub(crate) fn required(&self, request: &Request) -> Option<Scope> {
        match request.required_level() {
            Some(level) => Some(Scope { required: Some(self.level(level)?), preferred: None }),
            None => Some(Scope::default()),
        }
    }

    /// The scopes within `required` that a job would rather keep to, best first.
    pub(super) fn preferred(&self, request: &Request, required: Scope) -> SmallVec<[Scope; 2]> {
        let Some(wanted) = request.preferred_level().and_then(|level| self.level(level)) else {
            return SmallVec::new();
        };
        // Of two nested levels, the outer has fewer domains.
        let count = |level: usize| self.levels[level].domains.len();
        let is_between = |&level: &usize| {
            count(level) < count(wanted)
                && required.required.is_none_or(|outer| count(level) > count(outer))
        };
        let mut levels: SmallVec<[_; 2]> = (0..self.levels.len()).filter(is_between).collect();
        levels.extend((required.required != Some(wanted)).then_some(wanted));
        levels.sort_by_key(|&level| Reverse(count(level)));
        levels.into_iter().map(|level| Scope { preferred: Some(level), ..required }).collect()
    }

    /// The nodes of each domain of `level`, in no order.
    pub(crate) fn members(&self, level: &str) -> impl Iterator<Item = &[NodeId]> {
        let domains =
            self.level(level).into_iter().flat_map(|level| self.levels[level].domains.values());
        domains.map(|domain| &*domain.nodes)
    }

    /// Sorts `nodes` into the sets that a job may use together, in the order of their oldest.
    pub(crate) fn split(
        &self,
        nodes: impl Iterator<Item = NodeId>,
        scope: Scope,
    ) -> Vec<Vec<NodeId>> {
        let number = |node, level: Option<usize>| match level {
            Some(level) => self.levels[level].of_node.get(&node).copied(),
            None => Some(0),
        };
        let keyed =
            |node| Some(([number(node, scope.required)?, number(node, scope.preferred)?], node));
        let mut nodes: Vec<_> = nodes.filter_map(keyed).collect();
        nodes.sort_unstable();
        let sets = nodes.chunk_by(|one, next| one.0 == next.0);
        let mut sets: Vec<Vec<_>> =
            sets.map(|set| set.iter().map(|&(_, node)| node).collect()).collect();
        sets.sort_unstable_by_key(|set| set[0]);
        sets
    }

    fn level(&self, name: &str) -> Option<usize> {
        self.levels.iter().position(|level| *level.name == *name)
    }
}
