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
    levels: Vec<Level>,
}

#[derive(Debug, Clone, Default)]
struct Level {
    name: Box<str>,
    numbers: HashMap<Box<str>, usize>,
    /// Each domain's nodes, lowest first.
    members: Vec<Vec<NodeId>>,
    /// By node, up to the last that is in a domain.
    of_node: Vec<Option<usize>>,
}

impl Domains {
    /// `id` is above that of every other node.
    pub(super) fn add(&mut self, id: NodeId, spec: &NodeSpec) {
        for (level, name) in spec.domains() {
            let level = self.level(level).unwrap_or_else(|| {
                self.levels.push(Level { name: level.into(), ..Level::default() });
                self.levels.len() - 1
            });
            let Level { numbers, members, of_node, .. } = &mut self.levels[level];
            let number = *numbers.entry(name.into()).or_insert_with(|| {
                members.push(Vec::new());
                members.len() - 1
            });
            members[number].push(id);
            of_node.resize(id.index(), None);
            of_node.push(Some(number));
        }
    }

    pub(super) fn remove(&mut self, id: NodeId) {
        for Level { members, of_node, .. } in &mut self.levels {
            if let Some(number) = of_node.get_mut(id.index()).and_then(Option::take) {
                members[number].retain(|&member| member != id);
            }
        }
    }

    /// The scope that a job must keep to; `None` if no node has ever had that level.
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
        let count = |level: usize| self.levels[level].members.len();
        let is_between = |&level: &usize| {
            count(level) < count(wanted)
                && required.required.is_none_or(|outer| count(level) > count(outer))
        };
        let mut levels: SmallVec<[_; 2]> = (0..self.levels.len()).filter(is_between).collect();
        levels.extend((required.required != Some(wanted)).then_some(wanted));
        levels.sort_by_key(|&level| Reverse(count(level)));
        levels.into_iter().map(|level| Scope { preferred: Some(level), ..required }).collect()
    }

    /// The nodes of each domain of `level`.
    pub(crate) fn members(&self, level: &str) -> &[Vec<NodeId>] {
        self.level(level).map_or(&[], |level| &self.levels[level].members)
    }

    /// Nodes that a job may use together have the same answer; `None` for one that `scope` rules out.
    pub(crate) fn of(&self, node: NodeId, scope: Scope) -> Option<[usize; 2]> {
        let number = |level: Option<usize>| match level {
            Some(level) => *self.levels[level].of_node.get(node.index())?,
            None => Some(0),
        };
        Some([number(scope.required)?, number(scope.preferred)?])
    }

    /// Sorts `nodes` into the sets that a job may use together, in the order in which their domains were first named.
    pub(crate) fn split(
        &self,
        nodes: impl Iterator<Item = NodeId>,
        scope: Scope,
    ) -> Vec<Vec<NodeId>> {
        let mut nodes: Vec<_> =
            nodes.filter_map(|node| Some((self.of(node, scope)?, node))).collect();
        nodes.sort_unstable();
        let sets = nodes.chunk_by(|one, next| one.0 == next.0);
        sets.map(|set| set.iter().map(|&(_, node)| node).collect()).collect()
    }

    fn level(&self, name: &str) -> Option<usize> {
        self.levels.iter().position(|level| *level.name == *name)
    }
}
