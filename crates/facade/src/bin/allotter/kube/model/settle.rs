//! Taking in what has changed.

use std::collections::BTreeSet;

use allotter::queue::Decision;

use super::backlog::Blocker;
use super::feed::feed_queue;
use super::form::form_groups;
use super::groups::Stage;
use super::state::Model;
use crate::kube::objects::Gang;
use crate::kube::watched::{PodId, State, Tracked, Watched};

/// Afterwards every pod is in the right group, and every waiting group has the right request.
pub(crate) fn settle(model: &mut Model, watched: &mut Watched) {
    take_in_departures(model, watched);
    let mut has_new_bounds = false;
    loop {
        while model.has_changes(watched) {
            has_new_bounds |= take_in_changes(model, watched);
        }
        let stale = model.eligibility.take_stale(watched);
        // Forming a gang again would withdraw its promise, and so change its claims again.
        let pods = &watched.pods;
        let has_promise =
            |gang| pods.members_of(gang).any(|id| matches!(pods[id].state, State::Promised(_)));
        watched
            .changes
            .pods
            .extend(stale.into_iter().filter(|&id| !pods[id].gang().is_some_and(has_promise)));
        if watched.changes.pods.is_empty() {
            break;
        }
    }
    for past in std::mem::take(&mut model.inherited) {
        past.add_to(&mut model.books.cluster, &model.books.units.schema);
    }
    feed_queue(model, watched);
    if has_new_bounds {
        model.backlog.queue.purge(&model.books.cluster);
        while let Some(decision) = model.backlog.queue.poll_decision() {
            if let Decision::Refused { job, refusal, .. } = decision {
                model.backlog.set_blocker(job, Some(Blocker::Never(refusal)));
            }
        }
    }
}

fn take_in_departures(model: &mut Model, watched: &mut Watched) {
    // A gang's oldest pod stands for it.
    for (id, ran) in watched.changes.ended.drain(..) {
        if let Some((run_times, job)) =
            model.backlog.queue.run_times_mut().zip(model.books.cluster.job(id))
        {
            run_times.learn(job.request(), ran);
        }
    }
    for (id, tracked) in watched.changes.gone.drain(..) {
        model.short_gangs.note_loss(id, &tracked, model.now());
        model.eligibility.leave(id);
        model.strays.remove(&id);
    }
    for node in std::mem::take(&mut watched.changes.holdings) {
        match node.map(|name| model.books.node_id(&name)) {
            Some(None) => {}
            node => model.eligibility.note_holdings(node.flatten()),
        }
        watched.changes.may_have_room = true;
    }
}

/// Returns whether a waiting job may have become one that can never start.
fn take_in_changes(model: &mut Model, watched: &mut Watched) -> bool {
    let (nodes, mut is_resized) = (std::mem::take(&mut watched.changes.nodes), false);
    for name in &nodes {
        match model.books.node_id(name) {
            None => watched.changes.pods.append(&mut model.strays),
            Some(id) if model.books.is_resized(name, &watched.stores) => model.vacate(id, watched),
            Some(_) => continue,
        }
        is_resized = true;
    }
    let applies_files =
        std::mem::take(&mut model.has_new_files) || (is_resized && model.admitted.depends_on_nodes);
    if applies_files {
        watched
            .changes
            .pods
            .extend(watched.pods.ids_where(|one| one.pod.terms.reservation.is_some()));
        model.withdraws_promises = true;
    }

    let (loose, gangs) = dissolve_changed(model, watched);
    for name in &nodes {
        // Room that is out of service must not count towards keeping a reservation.
        if let Some(id) =
            model.books.set_node(name, model.files.reservations.is_some(), &watched.stores)
        {
            model.eligibility.set_node(id, watched.stores.nodes.get(name).cloned());
        }
    }
    if applies_files {
        apply_files(model);
    }
    // A node's labels may put it in other domains now.
    let (has_new_room, has_new_domains) =
        (applies_files || is_resized, !nodes.is_empty() && !model.books.levels.is_empty());
    if has_new_room || has_new_domains {
        model.backlog.outdate(|waiting| has_new_room || waiting.level.is_some());
    }
    form_groups(model, watched, &loose, &gangs);

    watched.changes.may_have_room |= !nodes.is_empty();
    model.has_new_standings |= has_new_room;
    model.needs_schedule = true;
    has_new_room || has_new_domains
}

fn apply_files(model: &mut Model) {
    let (cluster, units) = (&mut model.books.cluster, &model.books.units);
    let tenants =
        model.files.tenants(cluster.schema()).map(|tenants| units.extend_to_slices(tenants));
    if let Some(tenants) = tenants.filter(|tenants| cluster.tenants() != Some(tenants)) {
        cluster.set_tenants(tenants);
    }
    model.admitted.apply(model.files.reservations.as_ref(), cluster);
}

/// Dissolves the groups that the changes reach. Returns the pods that then have none, and the gangs that were reached.
fn dissolve_changed(model: &mut Model, watched: &mut Watched) -> (BTreeSet<PodId>, BTreeSet<Gang>) {
    let (mut loose, mut gangs) = (BTreeSet::new(), BTreeSet::new());
    loop {
        let Watched { changes, pods, .. } = watched;
        if std::mem::take(&mut model.withdraws_promises) {
            model.resumed.extend(model.groups.promised());
            // Promises go first: releasing a victim would start the job that waits for it.
            let jobs: Vec<_> = model
                .groups
                .promised()
                .iter()
                .chain(model.groups.stopping().keys())
                .copied()
                .collect();
            for job in jobs {
                model.dissolve(job, watched);
            }
        } else if let Some(gang) = changes.gangs.pop_first() {
            if !gangs.contains(&gang) {
                changes.pods.extend(pods.members_of(&gang));
                changes
                    .groups
                    .extend(model.short_gangs.vacancies(&gang).iter().map(|vacancy| vacancy.job));
                gangs.insert(gang);
            }
        } else if let Some(id) = changes.pods.pop_first() {
            let Some(tracked) = pods.get(id) else { continue };
            changes.gangs.extend(tracked.gang().filter(|gang| !gangs.contains(*gang)).cloned());
            changes.groups.extend(tracked.group);
            loose.extend(tracked.group.is_none().then_some(id));
        } else if let Some(job) = changes.groups.pop_first() {
            let Some(group) = model.groups.get(job) else { continue };
            let on_nodes = group
                .members()
                .filter(|&id| pods.get(id).and_then(Tracked::node).is_some())
                .count();
            match (&group.stage, on_nodes) {
                (Stage::Stopping(_), count) if count == group.members().count() => {}
                // The room of a gang's pods that have left is free only once the others are jobs of their own.
                (Stage::Promised, _) | (Stage::Stopping(_), 1..) => model.withdraws_promises = true,
                _ => model.dissolve(job, watched),
            }
        } else {
            return (loose, gangs);
        }
    }
}
