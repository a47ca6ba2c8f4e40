//! Finding nodes pod by pod, for a group that the queue has given nodes which its rules forbid.
//!
//! The queue cannot know how the pods of a gang bear on each other, or which volumes and devices a pod gets.

use std::collections::BTreeMap;

use allotter::request::Part;
use allotter::{Cluster, JobId, NodeId, NodeSet, Placement};

use super::job::{Job, request_of};
use super::state::Model;
use crate::kube::rules::{Eligibility, Variant};
use crate::kube::watched::{PodId, Watched};

/// A copy of the cluster, on which pods are placed on trial.
struct Trial {
    cluster: Cluster,
    placement: Placement,
    /// The terms on which each pod is placed.
    job: Job,
}

/// One pod of the group.
struct Member {
    id: PodId,
    part: Part,
    /// The nodes that it may use, before the rest of its group is placed.
    allowed: Option<NodeSet>,
    /// Whether an affinity draws it to others of the group, or them to it.
    is_tied: bool,
}

/// The nodes that each pod of a waiting group may have, if each is of the size that its variant says.
pub(super) fn arrange(
    job: JobId,
    variants: &[Variant],
    model: &mut Model,
    watched: &mut Watched,
) -> Option<Vec<NodeSet>> {
    let (ids, waiting) = (model.groups.members(job), model.backlog.get(job)?);
    ids.iter().zip(variants).for_each(|(&id, variant)| watched.pods[id].gpus = variant.gpus);
    let tie = model
        .eligibility
        .tie(&ids.iter().map(|&id| &watched.pods[id].pod).collect::<Vec<_>>(), watched);
    let members = ids.iter().zip(variants).enumerate().map(|(index, (&id, variant))| Member {
        id,
        part: Part::new(model.books.size_of(&watched.pods[id])),
        allowed: model.eligibility.selection(variant.filter).allowed.clone(),
        is_tied: tie.as_ref().is_some_and(|tie| tie.is_tied[index]),
    });
    let members: Vec<_> = members.collect();
    let all: Vec<_> = model.eligibility.nodes().collect();
    if let [only] = &members[..] {
        let nodes = only.allowed_now(&all, &model.eligibility, watched);
        return (!nodes.is_empty()).then(|| vec![nodes]);
    }

    let mut trial = Trial {
        cluster: model.books.cluster.clone(),
        placement: model.placement.clone().without_index(),
        job: model.job(&ids, &watched.pods),
    };
    for vacancy in waiting.completes.iter().flat_map(|gang| model.short_gangs.vacancies(gang)) {
        trial.cluster.release(vacancy.job).ok();
    }
    // The queue has seen room for all in the domain that it chose, so that comes first.
    let chosen = ids.iter().find_map(|&id| watched.pods[id].arranged).map(|(_, node)| node);
    let level = waiting.level.as_ref().filter(|level| level.is_required).map(|level| &level.key);
    let tie = tie.as_ref().map(|tie| &tie.key).filter(|&key| Some(key) != level);
    let outer = level
        .map_or_else(|| vec![all.clone()], |key| domains(key, &all, chosen, &model.eligibility));
    outer.iter().find_map(|nodes| {
        let inner =
            tie.map(|key| domains(key, nodes, chosen, &model.eligibility)).unwrap_or_default();
        std::iter::once(nodes).chain(&inner).find_map(|of_tied| {
            trial.place(&members, of_tied, nodes, &mut model.eligibility, watched)
        })
    })
}

/// Divides nodes by their value of a label, and leaves out those with none. The domain of `first` comes first.
fn domains(
    key: &str,
    nodes: &[NodeId],
    first: Option<NodeId>,
    eligibility: &Eligibility,
) -> Vec<Vec<NodeId>> {
    let mut domains = BTreeMap::<_, Vec<_>>::new();
    for &id in nodes {
        if let Some(value) = eligibility.node(id).and_then(|node| node.labels.get(key)) {
            domains.entry(value).or_default().push(id);
        }
    }
    let mut domains: Vec<_> = domains.into_values().collect();
    domains.sort_by_cached_key(|nodes| !first.is_some_and(|first| nodes.contains(&first)));
    domains
}

impl Member {
    fn allowed_now(
        &self,
        nodes: &[NodeId],
        eligibility: &Eligibility,
        watched: &Watched,
    ) -> NodeSet {
        let nodes: Vec<_> = nodes
            .iter()
            .copied()
            .filter(|&node| self.allowed.as_ref().is_none_or(|own| own.contains(node)))
            .collect();
        eligibility.allowed_now(self.id, &nodes, watched).into_iter().collect()
    }
}

impl Trial {
    /// Finds a node for each member, among `of_tied` if it is tied and else among `of_others`. Nothing stays placed.
    fn place(
        &mut self,
        members: &[Member],
        of_tied: &[NodeId],
        of_others: &[NodeId],
        eligibility: &mut Eligibility,
        watched: &mut Watched,
    ) -> Option<Vec<NodeSet>> {
        let (mut found, mut order) =
            (vec![None; members.len()], (0..members.len()).collect::<Vec<_>>());
        order.sort_by_key(|&index| !members[index].is_tied);
        let mut lacks_room = false;
        until_stuck(order, |&index| {
            let member = &members[index];
            let nodes = if member.is_tied { of_tied } else { of_others };
            let Some(allowed) = (!lacks_room)
                .then(|| member.allowed_now(nodes, eligibility, watched))
                .filter(|own| !own.is_empty())
            else {
                return false;
            };
            self.job.id = member.id;
            let request =
                self.job.apply_to(request_of([member.part.clone()]).with_eligible(allowed));
            let Some(proposal) = self.cluster.try_propose(&request, &mut self.placement) else {
                // More pods in place can give this one more nodes only by its spread.
                lacks_room = watched.pods[member.id].pod.needs.spreads.is_empty();
                return false;
            };
            let site = proposal.sites()[0].clone();
            let is_placed = eligibility.try_enter(member.id, &site, true, watched)
                && self.cluster.commit(proposal).is_ok();
            found[index] = is_placed.then(|| [site.node()].into_iter().collect());
            is_placed
        });
        for member in members {
            eligibility.leave(member.id);
            self.cluster.release(member.id).ok();
        }
        found.into_iter().collect()
    }
}

/// Goes through the items again while any is accepted, since one pod's affinity may be to a later one. Returns whether all were.
pub(super) fn until_stuck<T>(mut left: Vec<T>, mut accept: impl FnMut(&T) -> bool) -> bool {
    loop {
        let before = left.len();
        left.retain(|item| !accept(item));
        if left.is_empty() || left.len() == before {
            return left.is_empty();
        }
    }
}
