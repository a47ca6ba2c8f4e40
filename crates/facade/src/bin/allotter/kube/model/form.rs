//! Forming groups of the pods that have none.

use std::collections::{BTreeSet, HashMap};
use std::rc::Rc;

use super::backlog::{Likeness, Waiting};
use super::books::Place;
use super::groups::{Group, Stage};
use super::job::Job;
use super::state::Model;
use crate::kube::claims::held_gpus;
use crate::kube::gangs::{Roll, Start};
use crate::kube::objects::{ClaimKind, Gang, Topology};
use crate::kube::rules::{Hindrance, Setting};
use crate::kube::watched::{PodId, Role, State, Watched};

/// Where the pods of a gang must or should stay.
#[derive(Clone, Default)]
struct Bounds {
    level: Option<Topology>,
    /// The label and value that its running pods have settled on.
    domain: Option<(String, String)>,
}

/// The groups that are to be formed.
#[derive(Default)]
struct Plan {
    placed: Vec<(Job, Vec<PodId>)>,
    /// Each gang that has vacancies, with the pods that are its core.
    short: Vec<(Gang, Vec<PodId>)>,
    waiting: Vec<(Start, Bounds)>,
}

/// `loose` are the pods that have no group, and `gangs` has every gang of theirs.
pub(super) fn form_groups(
    model: &mut Model,
    watched: &mut Watched,
    loose: &BTreeSet<PodId>,
    gangs: &BTreeSet<Gang>,
) {
    let mut plan = Plan::default();
    for &id in loose {
        let tracked = &mut watched.pods[id];
        let is_stray = tracked.node().is_some_and(|node| model.books.node_id(node).is_none());
        // A pod whose node has gone counts against no limit, so it must not be bound should that come back.
        if is_stray && matches!(tracked.state, State::Unsent(_) | State::Sent(_)) {
            tracked.state = State::Waiting;
            tracked.leave_group();
        }
        match (tracked.gang(), &tracked.state) {
            (_, State::Bound(_) | State::Nominated(_)) if is_stray => drop(model.strays.insert(id)),
            (Some(_), _) | (_, State::Succeeded) => {}
            (None, State::Waiting) => {
                plan.waiting.push((
                    Start { pods: vec![id], hindrance: None, completes_gang: false },
                    Bounds::default(),
                ));
            }
            (None, _) => plan.placed.push((model.job(&[id], &watched.pods), vec![id])),
        }
    }
    for gang in gangs {
        plan.add_gang(gang, model, watched);
    }

    // On a node that is overfull, it is the borrowers that count as less than they ask.
    plan.placed.sort_by_key(|(job, _)| (job.role, job.started, job.id));
    for (job, pods) in plan.placed {
        adopt(&job, pods, model, watched);
    }
    for (gang, core) in plan.short {
        keep_vacancies(&gang, &core, model, watched);
    }
    for (start, bounds) in plan.waiting {
        begin_waiting(start, bounds, model, watched);
    }
}

impl Plan {
    fn add_gang(&mut self, gang: &Gang, model: &mut Model, watched: &Watched) {
        let (roll, pods) = (Roll::new(gang, watched), &watched.pods);
        model.short_gangs.review(&roll, model.now());
        let is_loose = |id: &PodId| {
            pods[*id].group.is_none()
                && pods[*id].node().and_then(|node| model.books.node_id(node)).is_some()
        };
        let (core, spares) = roll.core_and_spares();
        let core: Vec<_> = core.iter().copied().filter(is_loose).collect();
        let core_job = core.first().map(|_| model.job(&core, pods));
        for id in spares.iter().chain(&roll.doomed).chain(&roll.leaving).copied().filter(is_loose) {
            let mut job = model.job(&[id], pods);
            // A pod that the gang is losing is no cheap victim, since its replacement will need the room.
            if let Some(core) = core_job
                .as_ref()
                .filter(|_| job.role == Role::Leaving && roll.is_short() && !pods[id].is_evicted())
            {
                job.role = core.role;
            }
            self.placed.push((job, vec![id]));
        }
        if let Some(job) = core_job {
            self.short.extend(
                model.short_gangs.vacancies(gang).first().map(|_| (gang.clone(), core.clone())),
            );
            self.placed.push((job, core));
        }
        let bounds = Bounds { level: roll.level(), domain: roll.domain() };
        self.waiting.extend(roll.starts().into_iter().map(|start| (start, bounds.clone())));
    }
}

/// Counts pods that are on nodes, as one job.
fn adopt(job: &Job, pods: Vec<PodId>, model: &mut Model, watched: &mut Watched) {
    let mut places = Vec::new();
    for &id in &pods {
        let (gpus, cards) = held_gpus(id, watched);
        let tracked = &mut watched.pods[id];
        let Some(node) = tracked.node().and_then(|node| model.books.node_id(node)) else {
            continue;
        };
        (tracked.gpus, tracked.group) = (gpus, Some(job.id));
        model.eligibility.enter(id, tracked, node, matches!(tracked.state, State::Nominated(_)));
        places.push(Place { node, size: model.books.size_of(tracked), cards });
    }
    // Binds to these nodes are checked before they are sent.
    for node in model.books.adopt(job, places) {
        model.withdraws_promises |= model.has_promise_on(node);
    }
    model
        .groups
        .insert(job.id, Group { parts: vec![pods], stage: Stage::Placed, timer: job.role_ends });
}

/// Makes each of a gang's vacancies a job like its `core`, if the room is still there.
fn keep_vacancies(gang: &Gang, core: &[PodId], model: &mut Model, watched: &Watched) {
    let mut job = model.job(core, &watched.pods);
    for vacancy in model.short_gangs.vacancies(gang) {
        let Some(node) = model.books.node_id(&vacancy.node) else { continue };
        job.id = vacancy.job;
        let size = model.books.units.size(&vacancy.needs.amounts, vacancy.gpus);
        if model.books.try_adopt(&job, &[Place { node, size, cards: Vec::new() }]) {
            let stage = Stage::Vacancy(Box::new(gang.clone()));
            model
                .groups
                .insert(job.id, Group { parts: Vec::new(), stage, timer: Some(vacancy.until) });
        }
    }
}

fn begin_waiting(start: Start, bounds: Bounds, model: &mut Model, watched: &mut Watched) {
    let (ids, now) = (start.pods, model.now());
    let Some(&job) = ids.iter().min() else { return };
    let timer = ids.iter().filter_map(|&id| watched.pods[id].review_setbacks(now)).min();
    let is_arranged = ids.iter().any(|&id| watched.pods[id].arranged.is_some());
    let mates: Vec<_> = ids.iter().map(|&id| &watched.pods[id].pod).collect();
    let setting = Setting { mates: &mates, domain: bounds.domain.as_ref() };

    let (mut parts, mut variants, mut numbers) =
        (Vec::<Vec<PodId>>::new(), Vec::new(), HashMap::new());
    let (mut hindrance, mut is_sensitive) = (None, false);
    for (&id, pod) in ids.iter().zip(&mates) {
        let verdict = model.eligibility.verdict(&watched.pods[id], &setting, watched);
        is_sensitive |= verdict.is_sensitive;
        let own = pod.needs.flaw.clone().map(Hindrance::Flaw).or(verdict.hindrance);
        hindrance = hindrance
            .or(own.map(|own| if ids.len() > 1 { of_member(own, &pod.name) } else { own }));
        // Pods that are alike are one part, unless each is to get its own node.
        let key = (Rc::as_ptr(&pod.needs), verdict.variants.clone(), is_arranged.then_some(id));
        let part = *numbers.entry(key).or_insert_with(|| {
            variants.push(verdict.variants);
            parts.push(Vec::new());
            parts.len() - 1
        });
        parts[part].push(id);
        model.newly_waiting.extend(pod.claims_of(ClaimKind::Device).next().map(|_| id));
    }

    let tie = model.eligibility.tie(&mates, watched).filter(|tie| tie.binds_all);
    let by_affinity = tie.map(|tie| Topology { key: tie.key, is_required: true });
    let level = by_affinity.into_iter().chain(bounds.level).max_by_key(|level| level.is_required);
    let (hindrance, gang) = (hindrance.or(start.hindrance), mates[0].terms.gang.as_deref());
    let is_in_line = is_sensitive && gang.is_none() && timer.is_none() && hindrance.is_none();
    let line = is_in_line.then(|| Likeness::new(mates[0], &variants[0]));
    let completes = gang.filter(|_| start.completes_gang).cloned();

    if level.as_ref().is_some_and(|level| model.books.levels.insert(level.key.clone())) {
        watched.changes.nodes.extend(watched.stores.nodes.objects.keys().cloned());
    }
    for (pods, variants) in parts.iter().zip(&variants) {
        for &id in pods {
            (watched.pods[id].group, watched.pods[id].gpus) = (Some(job), variants[0].gpus);
        }
    }
    model.backlog.insert(
        job,
        Waiting { variants, line, level, hindrance, is_arranged, completes, blocker: None },
    );
    model.groups.insert(job, Group { parts, stage: Stage::Waiting, timer });
}

/// Names the pod whose hindrance it is, since the others of its gang will give it too.
fn of_member(hindrance: Hindrance, pod: &str) -> Hindrance {
    match hindrance {
        Hindrance::Flaw(cause) => Hindrance::Flaw(format!("for {pod} of its gang, {cause}")),
        Hindrance::Pause(cause) => Hindrance::Pause(format!("for {pod} of its gang, {cause}")),
        other @ Hindrance::GivingBack(_) => other,
    }
}
