//! Finding the nodes that a job names.

use hashbrown::HashMap;
use opportunistic::NodeId;

use super::{Machine, Member};
use crate::request::NodeSet;

fn names(list: &str) -> impl Iterator<Item = &str> {
    list.split(['|', ',']).map(str::trim).filter(|name| !name.is_empty())
}

/// Models and partitions match in any case. `sinfo` stars the default partition.
fn keys(list: &str) -> impl Iterator<Item = String> {
    names(list).map(|name| name.trim_end_matches('*').to_lowercase())
}

#[derive(Default)]
pub(in crate::trace) struct Index<'a> {
    count: usize,
    hosts: HashMap<&'a str, NodeId>,
    models: HashMap<String, Vec<NodeId>>,
    partitions: HashMap<String, Vec<NodeId>>,
    sets: HashMap<[Vec<String>; 2], Option<NodeSet>>,
}

impl Index<'_> {
    pub(in crate::trace) fn has_models(&self) -> bool {
        !self.models.is_empty()
    }

    pub(in crate::trace) fn has_partitions(&self) -> bool {
        !self.partitions.is_empty()
    }

    /// `None` if that is every node. A list counts only if the machine has such names at all.
    pub(in crate::trace) fn eligible(&mut self, models: &str, partitions: &str) -> Option<NodeSet> {
        let groups = [&self.models, &self.partitions];
        let lists = [(models, groups[0]), (partitions, groups[1])].map(|(list, groups)| {
            let known = |key: String| if groups.contains_key(&key) { key } else { String::new() };
            let mut keys: Vec<_> = keys(list).filter(|_| !groups.is_empty()).map(known).collect();
            keys.sort_unstable();
            keys.dedup();
            keys
        });
        let set = self.sets.entry(lists).or_insert_with_key(|lists| {
            let lists = lists.iter().zip(groups).filter(|(keys, _)| !keys.is_empty());
            let sets = lists.map(|(keys, groups)| {
                keys.iter()
                    .filter_map(|key| groups.get(key))
                    .flatten()
                    .copied()
                    .collect::<NodeSet>()
            });
            sets.reduce(|one, other| one.iter().filter(|&node| other.contains(node)).collect())
                .filter(|set| set.len() < self.count)
        });
        set.clone()
    }

    /// `None` if the machine has none of them.
    pub(in crate::trace) fn named(&self, hosts: &str) -> Option<NodeSet> {
        let nodes: NodeSet =
            names(hosts).filter_map(|host| self.hosts.get(host).copied()).collect();
        Some(nodes).filter(|nodes| !nodes.is_empty())
    }
}

impl Machine {
    pub(in crate::trace) fn index(&self) -> Index<'_> {
        let mut index = Index { count: self.members.len(), ..Index::default() };
        for (Member { spec, partitions }, id) in self.members.iter().zip((0..).map(NodeId::new)) {
            index.hosts.insert(spec.host(), id);
            for model in keys(spec.model()) {
                index.models.entry(model).or_default().push(id);
            }
            for partition in keys(partitions) {
                index.partitions.entry(partition).or_default().push(id);
            }
        }
        index
    }
}
