//! Finding the nodes that a job names.

use hashbrown::HashMap;
use opportunistic::NodeId;

use super::{Machine, Member, Shards, Sharing, StandIn};
use crate::request::NodeSet;
use crate::sim::Speeds;
use crate::trace::logged_job::NamedHosts;

fn names(list: &str) -> impl Iterator<Item = &str> {
    list.split(['|', ',']).map(str::trim).filter(|name| !name.is_empty())
}

/// Models and partitions match in any case. `sinfo` stars the default partition.
fn keys(list: &str) -> impl Iterator<Item = String> {
    names(list).map(|name| name.trim_end_matches('*').to_lowercase())
}

#[derive(Default)]
pub(in crate::trace) struct Index<'a> {
    members: &'a [Member],
    stand_ins: &'a [StandIn],
    /// For each key of `models`, how the nodes spell it.
    spellings: HashMap<String, Vec<&'a str>>,
    hosts: HashMap<&'a str, NodeId>,
    models: HashMap<String, Vec<NodeId>>,
    partitions: HashMap<String, Vec<NodeId>>,
    sets: HashMap<[Vec<String>; 2], Option<NodeSet>>,
}

impl<'a> Index<'a> {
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
                .filter(|set| set.len() < self.members.len())
        });
        set.clone()
    }

    /// The list of `models` with those that stand in for them, and the speeds of those.
    pub(in crate::trace) fn with_stand_ins(&self, models: &str) -> (String, Option<Speeds>) {
        let (mut all, mut speeds) = (models.to_owned(), Vec::new());
        let is_asked = |model: &str| keys(models).any(|key| key == model);
        for StandIn { new, speed, .. } in
            self.stand_ins.iter().filter(|one| is_asked(&one.old) && !is_asked(&one.new))
        {
            all.extend(["|", new]);
            speeds.extend(self.spellings(new).into_iter().map(|model| (model.into(), *speed)));
        }
        // If a model stands in for several that the job allows, the first, and so the slowest, counts.
        speeds.sort();
        (all, (!speeds.is_empty()).then(|| speeds.into()))
    }

    /// The machine's own names for these models.
    pub(in crate::trace) fn spellings(&self, models: &str) -> Vec<&'a str> {
        keys(models).filter_map(|key| self.spellings.get(&key)).flatten().copied().collect()
    }

    pub(in crate::trace) fn has_shards(&self, sharing: Sharing) -> bool {
        self.members
            .iter()
            .flat_map(|member| &member.shards)
            .any(|shards| shards.sharing == sharing)
    }

    pub(in crate::trace) fn has_level(&self, level: &str) -> bool {
        self.members.iter().any(|member| member.spec.domain(level).is_some())
    }

    /// The `eligible` nodes, or all.
    pub(in crate::trace) fn members(
        &self,
        eligible: Option<&NodeSet>,
    ) -> impl Iterator<Item = (NodeId, &'a Member)> {
        let all = (0..).map(NodeId::new).zip(self.members);
        all.filter(move |&(id, _)| eligible.is_none_or(|nodes| nodes.contains(id)))
    }

    /// The cards of `models`, or of any, that are divided into shards on the `eligible` nodes.
    pub(in crate::trace) fn shards(
        &self,
        eligible: Option<&NodeSet>,
        models: &[&str],
        sharing: Sharing,
    ) -> Vec<(NodeId, &'a Shards)> {
        let all = self
            .members(eligible)
            .flat_map(|(id, member)| member.shards.iter().map(move |shards| (id, shards)));
        let is_wanted = |model| models.is_empty() || models.contains(&model);
        all.filter(|(_, shards)| shards.sharing == sharing && is_wanted(&shards.model)).collect()
    }

    /// Those of the `eligible` nodes that a job's `--nodelist` and `--exclude` leave it. A list of which the machine has no node is left out.
    pub(in crate::trace) fn narrowed(
        &self,
        eligible: Option<NodeSet>,
        hosts: Option<&NamedHosts>,
    ) -> Option<NodeSet> {
        let (only, excluded) = hosts
            .map_or((None, None), |hosts| (self.named(&hosts.only), self.named(&hosts.excluded)));
        if only.is_none() && excluded.is_none() {
            return eligible;
        }
        let is_left = |&node: &NodeId| {
            only.as_ref().is_none_or(|only| only.contains(node))
                && !excluded.as_ref().is_some_and(|excluded| excluded.contains(node))
        };
        Some(self.members(eligible.as_ref()).map(|(node, _)| node).filter(is_left).collect())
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
        let mut index =
            Index { members: &self.members, stand_ins: &self.stand_ins, ..Index::default() };
        for (Member { spec, partitions, .. }, id) in self.members.iter().zip((0..).map(NodeId::new))
        {
            index.hosts.insert(spec.host(), id);
            for model in spec.layout().models() {
                for key in keys(model) {
                    let spellings = index.spellings.entry_ref(&key).or_default();
                    spellings.extend((!spellings.contains(&model)).then_some(model));
                    index.models.entry(key).or_default().push(id);
                }
            }
            for partition in keys(partitions) {
                index.partitions.entry(partition).or_default().push(id);
            }
        }
        index
    }
}
