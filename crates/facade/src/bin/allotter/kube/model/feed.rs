//! Making the requests of the waiting groups, and keeping them up to date.

use std::collections::{BTreeSet, HashMap};

use allotter::cluster::Refusal;
use allotter::request::Part;
use allotter::{JobId, NodeSet, Request};

use super::arrange::arrange;
use super::backlog::{Blocker, Waiting};
use super::job::request_of;
use super::state::Model;
use crate::kube::objects::Pod;
use crate::kube::rules::{Hindrance, Variant, repels};
use crate::kube::watched::{PodId, Stores, Watched};

/// Makes the requests that are new, or that a change has reached.
pub(super) fn feed_queue(model: &mut Model, watched: &mut Watched) {
    if watched.changes.may_have_room {
        model.backlog.outdate_arranged();
    }
    let changed = model.eligibility.refresh(watched);
    if !changed.is_empty() {
        model.backlog.outdate(|waiting| waiting.filters().any(|filter| changed.contains(&filter)));
    }
    // Finding out why a pod fits nowhere looks at every node, so it is done once for all that are alike.
    let mut refusals = HashMap::<Request, Refusal>::new();
    while let Some(job) = model.backlog.pop_outdated() {
        let outcome = request(job, model, watched).and_then(|request| {
            let like = request.clone().with_job(JobId::new(0));
            let created = watched.pods[job].pod.created;
            let known = refusals.get(&like).cloned();
            let outcome = known
                .map_or_else(|| model.backlog.submit(request, created, &model.books.cluster), Err);
            outcome
                .map_err(|refusal| Blocker::Never(refusals.entry(like).or_insert(refusal).clone()))
        });
        model.backlog.set_blocker(job, outcome.err());
        model.needs_schedule = true;
    }
}

fn request(job: JobId, model: &mut Model, watched: &mut Watched) -> Result<Request, Blocker> {
    let (ids, waiting) = (
        model.groups.members(job),
        model.backlog.get(job).expect("only waiting groups are outdated"),
    );
    check(&ids, waiting, model, watched)?;
    // In each alternative, every part has its variant of the same rank, or else its last.
    let ranks = 0..waiting.variants.iter().map(Vec::len).max().unwrap_or(0);
    let of_rank = |rank: usize| {
        waiting.variants.iter().map(|own| own[rank.min(own.len() - 1)]).collect::<Vec<_>>()
    };
    let choices: Vec<_> = ranks.map(of_rank).collect();
    // Its victims may be leaving those nodes already.
    let nominated: NodeSet = ids
        .iter()
        .filter_map(|&id| model.books.node_id(watched.pods[id].pod.nominated.as_ref()?))
        .collect();

    let shape = if waiting.is_arranged {
        choices.iter().find_map(|variants| {
            let nodes = arrange(job, variants, model, watched)?;
            let parts = ids.iter().zip(nodes).map(|(&id, nodes)| {
                Part::new(model.books.size_of(&watched.pods[id])).with_eligible(nodes)
            });
            Some(request_of(parts))
        })
    } else {
        let heeds_preferences = nominated.is_empty() && waiting.completes.is_none();
        choices
            .iter()
            .flat_map(|variants| alternatives(job, variants, heeds_preferences, model, watched))
            .reduce(Request::or)
    };
    let request = model.job(&ids, &watched.pods).apply_to(shape.ok_or(Blocker::Unarranged)?);
    Ok(if nominated.is_empty() { request } else { request.with_preferred(nominated) })
}

/// Says what keeps a group out of the queue, before its nodes are looked at.
fn check(
    ids: &[PodId],
    waiting: &Waiting,
    model: &Model,
    watched: &Watched,
) -> Result<(), Blocker> {
    let (all, flaw) = (
        || ids.iter().map(|&id| &watched.pods[id]),
        |cause| Blocker::Hindrance(Hindrance::Flaw(cause)),
    );
    let setback =
        || all().find_map(|one| one.setback.clone()).map(|(_, cause)| Hindrance::Pause(cause));
    if let Some(hindrance) = waiting.hindrance.clone().or_else(setback) {
        return Err(Blocker::Hindrance(hindrance));
    }
    let guaranteed = all().filter(|one| !one.pod.terms.is_opportunistic);
    let mut names: BTreeSet<_> =
        guaranteed.filter_map(|one| one.pod.terms.reservation.as_deref()).collect();
    if names.len() > 1 {
        return Err(flaw("the pods of its gang name different reservations".to_owned()));
    } else if let Some(name) = names.pop_first() {
        model
            .admitted
            .id_for(name, &watched.pods[ids[0]].pod.namespace, &model.files)
            .map_err(flaw)?;
    }
    let mut resources = all().flat_map(|one| one.pod.needs.amounts.iter());
    resources
        .find(|(name, _)| model.books.units.kind(name).is_none())
        .map_or(Ok(()), |(name, _)| Err(Blocker::NoNodeHas(name.to_owned())))
}

/// The group on the nodes that it likes best, then on more of them, and at last on all that it may use.
fn alternatives(
    job: JobId,
    variants: &[Variant],
    heeds_preferences: bool,
    model: &Model,
    watched: &Watched,
) -> Vec<Request> {
    let (Some(group), Some(waiting)) = (model.groups.get(job), model.backlog.get(job)) else {
        return Vec::new();
    };
    let samples: Vec<_> =
        group.parts.iter().map(|pods| (&watched.pods[pods[0]].pod, pods.len())).collect();
    let selections: Vec<_> =
        variants.iter().map(|variant| model.eligibility.selection(variant.filter)).collect();
    let tiers = selections
        .iter()
        .map(|own| own.preferred.len())
        .max()
        .filter(|_| heeds_preferences)
        .unwrap_or(0);
    let alternative = |tier: usize| {
        let nodes = |part: usize| {
            selections[part]
                .preferred
                .get(tier)
                .filter(|_| tier < tiers)
                .or(selections[part].allowed.as_ref())
                .cloned()
        };
        let parts =
            samples.iter().zip(variants).enumerate().map(|(index, (&(pod, count), variant))| {
                let (part, count) = (
                    Part::new(model.books.units.size(&pod.needs.amounts, variant.gpus)),
                    count.try_into().unwrap_or(u32::MAX),
                );
                let part = if is_apart(index, &samples, &watched.stores) {
                    part.with_gang_apart(count)
                } else {
                    part.with_gang(count)
                };
                nodes(index)
                    .filter(|_| samples.len() > 1)
                    .into_iter()
                    .fold(part, Part::with_eligible)
            });
        let mut request = nodes(0)
            .filter(|_| samples.len() == 1)
            .into_iter()
            .fold(request_of(parts), Request::with_eligible);
        if let Some(level) = &waiting.level {
            request = if level.is_required {
                request.within(&level.key)
            } else {
                request.near(&level.key)
            };
        }
        // A gang that is too large for the best nodes still fills those first.
        let best = selections[0].preferred.first().filter(|_| tier > 0 && request.gang() > 1);
        best.cloned().into_iter().fold(request, Request::with_preferred)
    };
    (0..=tiers).map(alternative).collect()
}

/// Whether the pods of one part each need a node of their own. `parts` has a pod of each, and how many it stands for.
fn is_apart(index: usize, parts: &[(&Pod, usize)], stores: &Stores) -> bool {
    let (pod, count) = parts[index];
    let mut others = parts.iter().enumerate().filter(|&(other, _)| other != index || count > 1);
    let clashes = |other: &Pod| {
        pod.needs
            .ports
            .iter()
            .any(|ours| other.needs.ports.iter().any(|theirs| ours.clashes_with(theirs)))
    };
    (!pod.needs.ports.is_empty() && others.any(|(_, (other, _))| clashes(other)))
        || (count > 1
            && pod.needs.anti_affinity.iter().any(|term| repels(term, &pod.namespace, pod, stores)))
}
