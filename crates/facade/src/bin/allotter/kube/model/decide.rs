//! Having the library place the waiting groups, and giving its decisions to the pods.

use allotter::cluster::{Allocation, Event, StopCause};
use allotter::node::NodeStatus;
use allotter::placement::Site;
use allotter::queue::Decision;
use allotter::{Class, JobId, NodeSet, Request, Resource, Span, Time};

use super::arrange::until_stuck;
use super::backlog::Blocker;
use super::groups::Stage;
use super::state::Model;
use crate::kube::gangs::size_of;
use crate::kube::objects::Gang;
use crate::kube::watched::{PodId, State, Watched};

/// For so long after the queue has given a group nodes that its rules forbid, its nodes are found pod by pod.
const ARRANGED_FOR: Span = Span::from_secs(5);

/// What one call of [`schedule`] has decided.
pub(crate) struct Decided {
    /// The pods of each group that can be bound now.
    pub(crate) started: Vec<Vec<PodId>>,
    /// When the queue may decide more by the clock alone.
    pub(crate) next_wake: Option<Time>,
}

/// Places about `most` pods at most. The model must have been settled.
pub(crate) fn schedule(model: &mut Model, watched: &mut Watched, most: usize) -> Decided {
    model.train_placement(&watched.pods);
    let completing: Vec<_> =
        model.backlog.completing().iter().map(|(&job, gang)| (job, gang.clone())).collect();
    let completed = completing.into_iter().find(|(job, gang)| try_to_complete(*job, gang, model));
    let passed = completed.map(|(job, _)| job).or_else(|| resume(model));
    let placed = passed.map_or_else(|| run_queue(model, watched, most), |job| vec![job]);
    let started = placed.into_iter().filter_map(|job| promise(job, model, watched)).collect();
    while let Some(event) = model.books.cluster.poll_event() {
        if let Event::Stop { job, cause: StopCause::Preempted { by, .. }, .. } = event {
            stop(job, by, model, watched);
        }
    }
    Decided { started, next_wake: model.backlog.queue.next_wake(&model.books.cluster) }
}

/// Places the pods that a short gang lacks, in its vacancies or in any room. They pass the queue, since the gang has had its turn.
fn try_to_complete(
    job: JobId,
    gang: &Gang,
    Model { backlog, books, short_gangs, placement, .. }: &mut Model,
) -> bool {
    let (Some(request), vacancies) = (backlog.queue.get(job), short_gangs.vacancies(gang)) else {
        return false;
    };
    let lost: Resource = vacancies
        .iter()
        .map(|vacancy| books.units.size(&vacancy.needs.amounts, vacancy.gpus))
        .sum();
    // A pod that is larger than the one it replaces has had no turn for the rest.
    let has_had_turn =
        |own: &Request| vacancies.len() < own.gang() as usize || own.total().fits_in(&lost);
    let is_stopping = |job| books.cluster.job(job).is_some_and(|job| job.stopping().is_some());
    let lifted: Vec<_> =
        vacancies.iter().map(|vacancy| vacancy.job).filter(|&job| !is_stopping(job)).collect();
    let lifted: Vec<_> =
        lifted.into_iter().filter_map(|job| books.cluster.release(job).ok()).collect();
    let nodes: NodeSet = lifted.iter().flat_map(Allocation::sites).map(Site::node).collect();
    let request =
        if nodes.is_empty() { request.clone() } else { request.clone().with_preferred(nodes) };

    let proposal = books.cluster.try_propose(&request, placement);
    let proposal =
        proposal.filter(|own| has_had_turn(own.request()) && books.is_within_limits(own.request()));
    let is_placed = proposal.is_some_and(|proposal| books.cluster.commit(proposal).is_ok());
    // Vacancies that it has outgrown would only be in its way in the queue.
    for vacancy in
        lifted.into_iter().filter(|_| request.alternatives().any(|own| has_had_turn(&own)))
    {
        let since = vacancy.started().unwrap_or(books.cluster.now());
        books.cluster.adopt(vacancy.request().clone(), vacancy.sites().to_vec(), since).ok();
    }
    is_placed
}

/// Places one of the jobs whose promises were withdrawn.
fn resume(Model { backlog, books, resumed, placement, .. }: &mut Model) -> Option<JobId> {
    std::iter::from_fn(|| resumed.pop_first()).find(|&job| {
        let proposal = backlog
            .queue
            .get(job)
            .and_then(|request| books.cluster.try_propose(request, placement));
        proposal
            .filter(|own| books.is_within_limits(own.request()))
            .is_some_and(|own| books.cluster.commit(own).is_ok())
    })
}

/// Returns the jobs that the queue has placed.
fn run_queue(model: &mut Model, watched: &Watched, mut room: usize) -> Vec<JobId> {
    let Model { backlog, books, placement, groups, eligibility, .. } = model;
    let goes_on = |job| {
        let members = groups.members(job);
        room = room.saturating_sub(members.len());
        // The queue cannot know what a pod's ports, claims and labels mean for the next.
        room > 0 && !members.iter().any(|&id| eligibility.affects_others(&watched.pods[id].pod))
    };
    model.needs_schedule = !backlog.queue.schedule_while(&mut books.cluster, placement, goes_on);
    let mut placed = Vec::new();
    while let Some(decision) = backlog.queue.poll_decision() {
        match decision {
            Decision::Placed { job, .. } => placed.push(job),
            Decision::Refused { job, refusal, .. } => {
                backlog.set_blocker(job, Some(Blocker::Never(refusal)));
            }
            _ => {}
        }
    }
    placed
}

/// Gives each pod of a job that has been placed its node. Returns the pods if they can be bound now.
fn promise(job: JobId, model: &mut Model, watched: &mut Watched) -> Option<Vec<PodId>> {
    let (waiting, allocation) = (model.backlog.remove(job)?, model.books.cluster.job(job)?);
    for (id, site) in model.groups.get(job)?.sites(allocation) {
        let (tracked, node) =
            (&mut watched.pods[id], model.books.cluster.node(site.node())?.spec().host());
        let size = allocation.request().parts()[site.part()].size();
        let mut variants = waiting.variants[site.part()].iter().map(|variant| variant.gpus);
        tracked.gpus = variants
            .find(|&gpus| model.books.units.size(&tracked.pod.needs.amounts, gpus) == *size)
            .unwrap_or(tracked.gpus);
        tracked.state = State::Promised(node.to_owned());
        if allocation.started().is_none() {
            tracked.pod.nominated = Some(node.to_owned());
        }
    }
    model.groups.change(job, |group| group.stage = Stage::Promised);
    admit(job, model, watched)
}

/// Checks a promised job pod by pod, and has it wait again if that fails. Returns its pods if they can be bound now.
fn admit(job: JobId, model: &mut Model, watched: &mut Watched) -> Option<Vec<PodId>> {
    let (allocation, now) = (model.books.cluster.job(job)?, model.now());
    let (sites, starts) =
        (model.groups.get(job)?.sites(allocation), allocation.started().is_some());
    for &(id, _) in &sites {
        model.eligibility.leave(id);
    }
    if until_stuck(sites.iter().collect(), |(id, site)| {
        model.eligibility.try_enter(*id, site, starts, watched)
    }) {
        return starts.then(|| start(job, model, watched));
    }
    for (id, site) in sites {
        let tracked = &mut watched.pods[id];
        // One that was arranged already must not be tried again at once.
        if tracked.arranged.replace((now + ARRANGED_FOR, site.node())).is_some() {
            tracked.set_back(now, "the nodes that were found for it no longer suit".to_owned());
        }
        tracked.pod.nominated = None;
    }
    model.dissolve(job, watched);
    None
}

fn start(job: JobId, model: &mut Model, watched: &mut Watched) -> Vec<PodId> {
    let (members, gang) = (model.groups.members(job), watched.pods[job].gang().cloned());
    let gang_size = gang.as_ref().and_then(|gang| size_of(gang, watched));
    for &id in &members {
        let tracked = &mut watched.pods[id];
        let State::Promised(node) = tracked.state.clone() else { continue };
        let filled = gang.as_ref().and_then(|gang| {
            model.short_gangs.remove_vacancy(gang, |vacancy| vacancy.node == node)
        });
        watched.changes.groups.extend(filled.map(|vacancy| vacancy.job));
        (tracked.state, tracked.since, tracked.pod.terms.gang_size) =
            (State::Unsent(node), model.now(), gang_size);
        tracked.seal();
    }
    let timer = model.job(&members, &watched.pods).role_ends;
    model.groups.change(job, |group| (group.stage, group.timer) = (Stage::Placed, timer));
    // The rest of its gang may be running, or waiting for it.
    watched
        .changes
        .gangs
        .extend(gang.filter(|gang| watched.pods.members_of(gang).nth(members.len()).is_some()));
    members
}

/// The library has preempted a job.
fn stop(job: JobId, by: JobId, model: &mut Model, watched: &mut Watched) {
    let (members, stage) =
        (model.groups.members(job), model.groups.get(job).map(|group| group.stage.clone()));
    let has_begun = members
        .iter()
        .any(|&id| matches!(watched.pods[id].state, State::Sent(_) | State::Bound(_)));
    if let Some(Stage::Vacancy(gang)) = stage {
        model.short_gangs.remove_vacancy(&gang, |vacancy| vacancy.job == job);
        watched.changes.groups.insert(job);
    } else if has_begun {
        model.groups.change(job, |group| group.stage = Stage::Stopping(by));
        for id in members {
            watched.pods[id].is_victim = true;
        }
    } else {
        // It waits again. If it was only promised, its own victims now leave for the other.
        model.groups.change(job, |group| group.stage = Stage::Placed);
        for id in members {
            watched.take_back(id);
        }
    }
}

/// Starts the jobs whose victims have left and returns their pods. The promises are withdrawn if one need not wait for its victims.
pub(crate) fn review_promises(model: &mut Model, watched: &mut Watched) -> Vec<Vec<PodId>> {
    let has_started =
        |job: &JobId| model.books.cluster.job(*job).is_some_and(|job| job.started().is_some());
    let ready: Vec<_> = model.groups.promised().iter().copied().filter(has_started).collect();
    let started = ready.into_iter().filter_map(|job| admit(job, model, watched)).collect();
    let freed = std::mem::take(&mut watched.changes.freed_nodes);
    if std::mem::take(&mut watched.changes.may_have_room) && !model.groups.promised().is_empty() {
        let shares_node = freed
            .iter()
            .filter_map(|name| model.books.node_id(name))
            .any(|node| model.has_promise_on(node));
        let cluster = &model.books.cluster;
        model.withdraws_promises |= shares_node
            || model.groups.promised().iter().filter_map(|&job| cluster.job(job)).any(|job| {
                // Opportunistic work takes only free room. A gang may need just some of that.
                let mut ways =
                    job.request().alternatives().map(|own| own.with_class(Class::Opportunistic));
                ways.any(|request| {
                    request.gang() > 1
                        || cluster.try_propose(&request, &mut model.placement).is_some()
                })
            });
    }
    started
}

/// Whether a pod may still be bound to the node that it was given.
pub(crate) fn still_suits(id: PodId, model: &Model, watched: &Watched) -> bool {
    let (books, name) = (&model.books, watched.pods[id].node());
    let Some(node) = name.and_then(|name| books.cluster.find_node(name)) else { return false };
    // A node may be overfull only in types that the pod does not need.
    let has_room = || {
        let others = books
            .jobs_on(node.id())
            .into_iter()
            .flat_map(|job| model.groups.members(job))
            .map(|id| &watched.pods[id]);
        let sum = others
            .filter(|one| one.node() == name)
            .fold(Resource::ZERO, |sum, one| sum.saturating_add(&books.size_of(one)));
        sum.in_types_of(&books.size_of(&watched.pods[id])).fits_in(node.spec().capacity())
    };
    node.status() == NodeStatus::Open
        && (!books.overfull.contains(&node.id()) || has_room())
        && model.eligibility.still_allows(id, node.id(), watched)
}
