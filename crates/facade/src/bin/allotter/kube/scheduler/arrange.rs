//! What the queue cannot know: how the pods of a gang bear on each other, and which volumes and devices a pod gets.
//!
//! So each of its decisions is checked pod by pod. If that fails, nodes are found pod by pod too, and for a while the queue may use
//! only those.

use allotter::placement::Site;
use allotter::request::Part;
use allotter::{JobId, NodeId, Request, Span};

use super::eligibility::Eligibility;
use super::{PodId, Scheduler};

const ARRANGED_FOR: Span = Span::from_secs(5);

impl Scheduler {
    /// Enters the pods of a job that the queue has placed, or else has them wait again. Returns which.
    pub(super) fn admit(&mut self, job: JobId) -> bool {
        let (Some(group), Some(allocation)) =
            (self.model.groups.get(&job), self.model.cluster.job(job))
        else {
            return false;
        };
        let starts = allocation.started().is_some();
        let sites: Vec<_> = group.sites(allocation).map(|(id, site)| (id, site.clone())).collect();
        for (id, _) in &sites {
            self.model.eligibility.leave(*id);
        }
        if until_stuck(sites.clone(), |(id, site)| self.try_enter(*id, site, starts)) {
            return true;
        }
        for (id, site) in sites {
            if let Some(tracked) = self.pods.get_mut(&id) {
                // One that was arranged already must not be tried again at once.
                if tracked.arranged.replace((self.now + ARRANGED_FOR, site.node())).is_some() {
                    tracked.set_back(
                        self.now,
                        "the nodes that were found for it no longer suit".to_owned(),
                    );
                }
                tracked.pod.nominated = None;
            }
        }
        self.dissolve(job);
        false
    }

    fn try_enter(&mut self, id: PodId, site: &Site, starts: bool) -> bool {
        let Some(tracked) = self.pods.get_mut(&id) else { return false };
        let Some(choices) = self.model.eligibility.choose(&tracked.pod, site, starts, &self.stores)
        else {
            return false;
        };
        self.model.eligibility.enter(id, &tracked.pod, site.node(), &choices);
        if !starts {
            self.model.eligibility.mark_promised(id);
        }
        tracked.choices = choices;
        true
    }

    /// Finds a node for each part of a waiting group's request, which has one pod in each, on a copy of the cluster.
    pub(super) fn arrange(&mut self, whole: &Request) -> Option<Vec<NodeId>> {
        let (job, waiting) = (whole.job(), self.waiting(whole.job())?);
        let (pods, filters): (Vec<_>, _) =
            (self.model.groups[&job].members().collect(), waiting.filters.clone());
        // The queue has chosen a domain with room for all.
        let label = |eligibility: &Eligibility, node| {
            whole.required_level().map(|key| eligibility.node(node)?.labels.get(key).cloned())
        };
        let domain =
            label(&self.model.eligibility, pods.iter().find_map(|id| self.pods[id].arranged)?.1);
        let (mut cluster, mut placement) =
            (self.model.cluster.clone(), self.model.placement.clone());
        let mut nodes = vec![None; pods.len()];
        until_stuck((0..pods.len()).collect(), |&index| {
            let (id, eligibility) = (pods[index], &self.model.eligibility);
            let suits = |node: &NodeId| {
                eligibility.nodes(filters[index]).is_none_or(|nodes| nodes.contains(*node))
                    && label(eligibility, *node) == domain
            };
            let allowed = eligibility
                .allowed_now(&self.pods[&id].pod, &self.stores)
                .into_iter()
                .filter(suits)
                .collect();
            let request = Request::from_part(id, Part::new(whole.parts()[index].size().clone()));
            let request = request
                .with_eligible(allowed)
                .with_class(whole.class())
                .with_time_limit(whole.time_limit());
            let request = whole.reservation().into_iter().fold(request, Request::with_reservation);
            let request = if whole.may_preempt() { request } else { request.never_preempting() };
            let Some(proposal) = cluster.try_propose(&request, &mut placement) else {
                return false;
            };
            let site = proposal.sites()[0].clone();
            nodes[index] = (self.try_enter(id, &site, true) && cluster.commit(proposal).is_ok())
                .then(|| site.node());
            nodes[index].is_some()
        });
        for id in pods {
            self.model.eligibility.leave(id);
        }
        nodes.into_iter().collect()
    }
}

/// Goes through the items again while any is accepted, since one pod's affinity may be to a later one. Returns whether all were.
fn until_stuck<T>(mut left: Vec<T>, mut accept: impl FnMut(&T) -> bool) -> bool {
    loop {
        let before = left.len();
        left.retain(|item| !accept(item));
        if left.is_empty() || left.len() == before {
            return left.is_empty();
        }
    }
}
