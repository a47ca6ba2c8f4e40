//! Which pods of a gang start together, and where they must stay.

use super::feed::Blocker;
use super::tracked::{State, Tracked};
use super::{PodId, Scheduler};
use crate::kube::objects::{Gang, GroupKind, Pod, Topology, quote};

impl Scheduler {
    pub(super) fn members_of(&self, gang: &Gang) -> impl Iterator<Item = &Tracked> + use<'_> {
        self.gangs.get(gang).into_iter().flatten().map(|id| &self.pods[id])
    }

    fn is_running(&self, tracked: &Tracked) -> bool {
        tracked.node().is_some() && tracked.leaves_by().is_none() && !self.is_victim(tracked.group)
    }

    fn gang_size(&self, gang: &Gang) -> Result<usize, Blocker> {
        let name = quote(&gang.name);
        match (gang.kind, self.stores.pod_group(gang)) {
            (GroupKind::Annotated(size), _) => Ok(size),
            (_, None) => Err(Blocker::Pause(format!("there is no PodGroup {name}"))),
            (_, Some(group)) => group.unimplemented.map_or(Ok(group.size), |what| {
                Err(Blocker::Flaw(format!(
                    "this scheduler does not implement the {what} of PodGroup {name}"
                )))
            }),
        }
    }

    /// Divides a gang's `waiting` pods into the groups that start together, each with what keeps it from that.
    pub(super) fn starting_together(
        &self,
        gang: &Gang,
        mut waiting: Vec<PodId>,
    ) -> Vec<(Vec<PodId>, Option<Blocker>)> {
        let size = match self.gang_size(gang) {
            Ok(size) => size,
            Err(blocker) => {
                return waiting.into_iter().map(|id| (vec![id], Some(blocker.clone()))).collect();
            }
        };
        let running = self.members_of(gang).filter(|one| self.is_running(one)).count();
        // Those of whole earlier runs do not count.
        let succeeded =
            self.members_of(gang).filter(|one| one.state == State::Succeeded).count() % size;
        waiting.sort_by_key(|id| (!self.pods[id].pod.priority, *id));

        // The pods that a task must have go first.
        let mut lacking =
            self.stores.pod_group(gang).map(|group| group.tasks.clone()).unwrap_or_default();
        let mut is_needed = |id: &PodId| {
            let left = self.pods[id]
                .pod
                .needs
                .task
                .as_ref()
                .and_then(|task| lacking.get_mut(task))
                .filter(|left| **left > 0);
            left.map(|left| *left -= 1).is_some()
        };
        let (needed, spare): (Vec<_>, Vec<_>) = waiting.into_iter().partition(|id| is_needed(id));
        let mut waiting = [needed, spare].concat();
        let others = waiting.split_off(size.saturating_sub(running).min(waiting.len()));

        let (name, pause) =
            (quote(&gang.name), |cause| (running == 0).then_some(Blocker::Pause(cause)));
        let blocker = match lacking.iter().find(|&(_, &left)| left > 0 && succeeded == 0) {
            _ if waiting.len() + succeeded < size => {
                pause(format!("its gang {name} has fewer than {size} pods ready"))
            }
            Some((task, _)) => {
                pause(format!("its gang {name} has too few pods of task {}", quote(task)))
            }
            None => None,
        };
        let after =
            pause(format!("it is beyond the size of its gang {name}, which has yet to start"));
        let first = (!waiting.is_empty()).then_some((waiting, blocker));
        first.into_iter().chain(others.into_iter().map(|id| (vec![id], after.clone()))).collect()
    }

    /// The label and value that the gang's running pods have settled on, if it must keep to one.
    pub(super) fn running_domain(&self, gang: &Gang) -> Option<(String, String)> {
        let key = &self
            .members_of(gang)
            .find_map(|one| one.pod.needs.topology.as_ref().filter(|one| one.is_required))?
            .key;
        let mut nodes = self
            .members_of(gang)
            .filter(|one| self.is_running(one))
            .filter_map(|one| self.nodes.get(one.node()?));
        Some((key.clone(), nodes.find_map(|node| node.labels.get(key))?.clone()))
    }

    /// The level that pods which start together keep to.
    pub(super) fn level_of(&self, pods: &[&Pod]) -> Option<Topology> {
        let asked = pods
            .iter()
            .filter_map(|pod| pod.needs.topology.as_ref())
            .filter(|_| pods[0].gang.is_some());
        let by_affinity =
            self.model.eligibility.shared_level(pods, &self.stores).filter(|_| pods.len() > 1);
        by_affinity
            .map(|key| Topology { key: key.to_owned(), is_required: true })
            .into_iter()
            .chain(asked.cloned())
            .max_by_key(|one| one.is_required)
    }
}
