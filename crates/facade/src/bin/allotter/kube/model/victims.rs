//! The pods that must be evicted.

use std::collections::BTreeMap;

use allotter::JobId;
use allotter::cluster::Allocation;

use super::state::Model;
use crate::kube::gangs::Roll;
use crate::kube::watched::{PodId, Role, Source, Watched};

/// The pods that have yet to be evicted.
pub(crate) type Victims = BTreeMap<PodId, Cause>;

#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Cause {
    /// It, or the gang that it needs, gives way to this job.
    Preempted(JobId),
    /// Its gang has been short for too long.
    ShortGang,
}

/// It also spares those that are no longer needed, and has those whose binds have not been sent wait again. The model must have been
/// settled, and the answer holds only if it still is.
pub(crate) fn victims(model: &mut Model, watched: &mut Watched) -> Victims {
    let (now, pods) = (model.now(), &watched.pods);
    let can_go = |id: &PodId| pods[*id].role(now).0 != Role::Protected;
    let (mut victims, mut needless) = (Victims::new(), Vec::new());
    for (&job, &by) in model.groups.stopping() {
        let mut staying = model.groups.members(job);
        staying.retain(|&id| pods[id].leaves_by().is_none());
        let Some(&first) = staying.first() else { continue };
        // Its preemptor may have started or been displaced, and another have been promised its room.
        let mut sites = model.books.cluster.job(job).into_iter().flat_map(Allocation::sites);
        if !model.groups.promised().contains(&by)
            && !sites.any(|site| model.has_promise_on(site.node()))
        {
            needless.push(job);
        }
        let doomed =
            pods[first].gang().map(|gang| Roll::new(gang, watched).doomed).unwrap_or_default();
        victims.extend(
            staying
                .into_iter()
                .chain(doomed.into_iter().filter(can_go))
                .map(|id| (id, Cause::Preempted(by))),
        );
    }
    for running in
        model.short_gangs.overdue(watched, now).into_iter().filter(|pods| pods.iter().all(can_go))
    {
        victims.extend(running.into_iter().map(|id| (id, Cause::ShortGang)));
    }

    if !needless.is_empty() {
        for job in needless {
            model.dissolve(job, watched);
        }
        return Victims::new();
    }
    for &id in victims.keys() {
        watched.stores.want(Source::Budgets);
        // The pause keeps it from making its gang whole again before the others have been evicted.
        if watched.pods[id].is_unsent() {
            watched.pods[id].set_back(now, "the rest of its gang is being evicted".to_owned());
            watched.take_back(id);
        }
    }
    victims
}
