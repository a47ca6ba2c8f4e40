//! Which pods of a gang start together, which are evicted together, and what is done for a gang that has lost some.
//!
//! A gang is *short* if it runs with fewer pods than its size. The room of a pod that it has lost is then kept as a *vacancy*, and
//! the pods that would make it whole go before all others. If they cannot be placed for long, the rest is evicted.

use std::collections::BTreeMap;
use std::rc::Rc;

use allotter::{JobId, Span, Time};

use super::objects::{Gang, GroupKind, Needs, PodGroup, Topology, quote};
use super::rules::Hindrance;
use super::watched::{GpuUse, PodId, Role, State, Tracked, Watched};

/// How long a vacancy is kept. A Job waits for up to ten minutes before it replaces a pod.
const KEEP_VACANCY_FOR: Span = Span::from_mins(11);

/// How long a short gang is left running while its missing pods cannot be placed. One that was never whole has done no work yet, and
/// one that was is worth waiting for a new node.
const PATIENCE_IF_HALF_BOUND: Span = Span::from_secs(10);
const PATIENCE_AFTER_LOSS: Span = Span::from_mins(5);

/// A vacancy is a job of the library, whose id is its pod's with this bit set.
const VACANCY_BIT: u64 = 1 << 63;

/// The pods of a gang, by what they are doing.
pub(super) struct Roll<'a> {
    gang: &'a Gang,
    watched: &'a Watched,
    /// `None` while nothing says how large it is.
    size: Option<usize>,
    /// The pods that have nodes and are to stay there. Those that the gang needs most come first.
    pub(super) running: Vec<PodId>,
    /// The pods that have nodes, and cannot go on without others that are victims.
    pub(super) doomed: Vec<PodId>,
    /// The pods that are terminating or being evicted.
    pub(super) leaving: Vec<PodId>,
    /// Those that the gang needs most come first.
    waiting: Vec<PodId>,
    succeeded: Vec<PodId>,
}

/// Waiting pods that start together.
pub(super) struct Start {
    pub(super) pods: Vec<PodId>,
    pub(super) hindrance: Option<Hindrance>,
    /// Whether they are what a short gang lacks.
    pub(super) completes_gang: bool,
}

/// What is remembered of the gangs that are short.
#[derive(Default)]
pub(super) struct ShortGangs(BTreeMap<Gang, Shortage>);

#[derive(Default)]
struct Shortage {
    vacancies: Vec<Vacancy>,
    /// Whether a pod that was bound has gone.
    has_lost: bool,
    /// When the gang is evicted, unless its waiting pods have been placed by then.
    deadline: Option<Time>,
}

/// The room of a pod that a gang has lost.
#[derive(Clone)]
pub(super) struct Vacancy {
    pub(super) job: JobId,
    pub(super) node: String,
    pub(super) needs: Rc<Needs>,
    pub(super) gpus: GpuUse,
    pub(super) until: Time,
}

/// `None` while nothing says how large a gang is. Once it runs, that is in its pods' seals.
pub(super) fn size_of(gang: &Gang, Watched { pods, stores, .. }: &Watched) -> Option<usize> {
    if let GroupKind::Annotated(size) = gang.kind {
        return Some(size);
    }
    let mut placed = pods.members_of(gang).filter(|&id| pods[id].node().is_some());
    placed
        .find_map(|id| pods[id].pod.terms.gang_size)
        .or(stores.pod_group(gang).map(|group| group.size))
}

impl<'a> Roll<'a> {
    pub(super) fn new(gang: &'a Gang, watched: &'a Watched) -> Self {
        let pods = &watched.pods;
        let members = |is_chosen: fn(&Tracked) -> bool| -> Vec<_> {
            pods.members_of(gang).filter(|&id| is_chosen(&pods[id])).collect()
        };
        let group = watched.stores.pod_group(gang);
        let mut roll = Self {
            gang,
            watched,
            size: size_of(gang, watched),
            running: by_need(
                members(|one| one.node().is_some() && one.leaves_by().is_none() && !one.is_victim),
                group,
                watched,
            ),
            doomed: Vec::new(),
            leaving: members(|one| one.node().is_some() && one.leaves_by().is_some()),
            waiting: by_need(members(Tracked::is_waiting), group, watched),
            succeeded: members(|one| one.state == State::Succeeded),
        };
        let has_victim =
            pods.members_of(gang).any(|id| pods[id].is_victim && pods[id].leaves_by().is_none());
        if has_victim && roll.is_short() {
            roll.doomed = std::mem::take(&mut roll.running);
        }
        roll
    }

    fn group(&self) -> Option<&'a PodGroup> {
        self.watched.stores.pod_group(self.gang)
    }

    /// How many more pods it must have before it is whole. Those that succeeded in whole earlier runs do not count, and the last run
    /// of a Job has only the pods that are left.
    fn missing(&self) -> usize {
        let (size, succeeded) = (self.size.unwrap_or(0), self.succeeded.len());
        let job = self.watched.stores.jobs.get(&self.gang.instance);
        let left = job
            .and_then(|job| job.completions)
            .map_or(usize::MAX, |all| all.saturating_sub(succeeded));
        (size - succeeded.checked_rem(size).unwrap_or(0))
            .min(left)
            .saturating_sub(self.running.len())
    }

    /// Nor is it short if it was whole with pods that have succeeded since, as when a Job starts each pod as another ends.
    pub(super) fn is_short(&self) -> bool {
        let pods = &self.watched.pods;
        let Some(began) = self.running.iter().map(|&id| pods[id].started()).min() else {
            return false;
        };
        let ran_beside =
            |id: &&PodId| pods[**id].started() >= began || pods[**id].pod.finished > Some(began);
        self.missing() > 0
            && self.running.len() + self.succeeded.iter().filter(ran_beside).count()
                < self.size.unwrap_or(0)
    }

    /// Divides the running pods into those that are evicted only together, and those that it can spare one by one.
    pub(super) fn core_and_spares(&self) -> (&[PodId], &[PodId]) {
        let size = self.size.filter(|_| !self.group().is_some_and(|group| group.is_indivisible));
        self.running.split_at(size.unwrap_or(usize::MAX).min(self.running.len()))
    }

    /// Divides the waiting pods into those that start together.
    pub(super) fn starts(&self) -> Vec<Start> {
        let name = quote(&self.gang.name);
        let singly = |pods: &[PodId], hindrance: Option<Hindrance>| -> Vec<_> {
            pods.iter()
                .map(|&id| Start {
                    pods: vec![id],
                    hindrance: hindrance.clone(),
                    completes_gang: false,
                })
                .collect()
        };
        if let Some(what) = self.group().and_then(|group| group.unimplemented) {
            let flaw = format!("this scheduler does not implement the {what} of PodGroup {name}");
            return singly(&self.waiting, Some(Hindrance::Flaw(flaw)));
        }
        let Some(size) = self.size else {
            let absent = match self.gang.kind {
                GroupKind::Workload => {
                    format!("there is no Workload {name} with the group {}", quote(&self.gang.part))
                }
                _ => format!("there is no PodGroup {name}"),
            };
            return singly(&self.waiting, Some(Hindrance::Pause(absent)));
        };

        let has_started = !self.running.is_empty() || size == 0;
        let (first, others) =
            self.waiting.split_at(size.saturating_sub(self.running.len()).min(self.waiting.len()));
        let has_enough = |&(task, &least): &(&String, &usize)| {
            first
                .iter()
                .filter(|&&id| self.watched.pods[id].pod.needs.task.as_ref() == Some(task))
                .count()
                >= least
        };
        let lacking_task =
            self.group().into_iter().flat_map(|group| &group.tasks).find(|task| !has_enough(task));
        let lack = match lacking_task.filter(|_| self.missing() == size) {
            _ if has_started => None,
            _ if first.len() < self.missing() => {
                Some(format!("its gang {name} has fewer than {size} pods ready"))
            }
            Some((task, _)) => {
                Some(format!("its gang {name} has too few pods of task {}", quote(task)))
            }
            None => None,
        };
        let first = (!first.is_empty()).then(|| Start {
            pods: first.to_vec(),
            hindrance: lack.map(Hindrance::Pause),
            completes_gang: self.is_short(),
        });
        let after = (!has_started).then(|| {
            Hindrance::Pause(format!(
                "it is beyond the size of its gang {name}, which has yet to start"
            ))
        });
        first.into_iter().chain(singly(others, after)).collect()
    }

    /// The label of the nodes to whose one value its pods must, or should, keep.
    pub(super) fn level(&self) -> Option<Topology> {
        let pods = &self.watched.pods;
        let of_group = self
            .group()
            .and_then(|group| group.level.clone())
            .map(|key| Topology { key, is_required: true });
        let asked =
            pods.members_of(self.gang).filter_map(|id| pods[id].pod.needs.topology.as_ref());
        of_group.or(asked.max_by_key(|level| level.is_required).cloned())
    }

    /// The label and value that its running pods have settled on, if it must keep to one.
    pub(super) fn domain(&self) -> Option<(String, String)> {
        let (key, Watched { stores, pods, .. }) =
            (self.level().filter(|level| level.is_required)?.key, self.watched);
        let value = self
            .running
            .iter()
            .find_map(|&id| stores.nodes.get(pods[id].node()?)?.labels.get(&key))?
            .clone();
        Some((key, value))
    }

    /// Whether it is short with pods that have no place, and none that is about to leave them one.
    fn is_stuck(&self, now: Time) -> bool {
        self.is_short()
            && self.leaving.iter().all(|&id| self.watched.pods[id].role(now).0 != Role::Leaving)
            && self.waiting.iter().any(|&id| self.watched.pods[id].state == State::Waiting)
    }

    /// Whether a pod that waits was there already when the first was bound.
    fn is_half_bound(&self) -> bool {
        let pods = &self.watched.pods;
        let first_bind =
            self.running.iter().map(|&id| pods[id].pod.bound.unwrap_or(pods[id].started())).min();
        self.waiting.iter().any(|&id| Some(pods[id].pod.created) <= first_bind)
    }
}

/// Puts first the pods that the group's tasks must have, and then the more urgent and the older.
fn by_need(mut pods: Vec<PodId>, group: Option<&PodGroup>, watched: &Watched) -> Vec<PodId> {
    pods.sort_by_key(|&id| (!watched.pods[id].pod.priority, id));
    let mut lacking = group.map(|group| group.tasks.clone()).unwrap_or_default();
    let (needed, others): (Vec<_>, Vec<_>) = pods.into_iter().partition(|&id| {
        let task = watched.pods[id].pod.needs.task.as_ref();
        task.and_then(|task| lacking.get_mut(task))
            .filter(|left| **left > 0)
            .map(|left| *left -= 1)
            .is_some()
    });
    [needed, others].concat()
}

impl ShortGangs {
    /// Keeps the room of a pod that its gang has lost, unless that was this scheduler's doing.
    pub(super) fn note_loss(&mut self, id: PodId, lost: &Tracked, now: Time) {
        let Some((gang, node)) =
            lost.gang().zip(lost.node()).filter(|_| !lost.is_victim && !lost.is_evicted())
        else {
            return;
        };
        let (shortage, job) =
            (self.0.entry(gang.clone()).or_default(), JobId::new(id.number() | VACANCY_BIT));
        shortage.deadline.take_if(|_| lost.is_bound());
        shortage.has_lost |= lost.is_bound();
        shortage.vacancies.retain(|vacancy| vacancy.job != job);
        let (node, needs) = (node.to_owned(), Rc::clone(&lost.pod.needs));
        shortage.vacancies.push(Vacancy {
            job,
            node,
            needs,
            gpus: lost.gpus,
            until: now + KEEP_VACANCY_FOR,
        });
    }

    pub(super) fn vacancies(&self, gang: &Gang) -> &[Vacancy] {
        self.0.get(gang).map_or(&[], |shortage| &shortage.vacancies)
    }

    /// Gives up the first of a gang's vacancies that `is_chosen`.
    pub(super) fn remove_vacancy(
        &mut self,
        gang: &Gang,
        is_chosen: impl Fn(&Vacancy) -> bool,
    ) -> Option<Vacancy> {
        let vacancies = &mut self.0.get_mut(gang)?.vacancies;
        Some(vacancies.remove(vacancies.iter().position(is_chosen)?))
    }

    /// Drops the vacancies that a gang no longer needs, and sets its deadline once it is stuck.
    pub(super) fn review(&mut self, roll: &Roll<'_>, now: Time) {
        let mut shortage = self.0.remove(roll.gang).unwrap_or_default();
        shortage.vacancies.retain(|vacancy| vacancy.until > now);
        shortage.vacancies.truncate(if roll.is_short() { roll.missing() } else { 0 });
        if roll.is_stuck(now) {
            let patience = if roll.is_half_bound() && !shortage.has_lost {
                PATIENCE_IF_HALF_BOUND
            } else {
                PATIENCE_AFTER_LOSS
            };
            shortage.deadline.get_or_insert(now + patience);
        }
        // A bind that is under way may be denied again, and must not win the gang more time.
        let has_binds = roll.running.iter().any(|&id| !roll.watched.pods[id].is_bound());
        shortage.deadline.take_if(|_| !roll.is_stuck(now) && !has_binds);
        if shortage.deadline.is_some() || !shortage.vacancies.is_empty() {
            self.0.insert(roll.gang.clone(), shortage);
        }
    }

    pub(super) fn next_deadline(&self, now: Time) -> Option<Time> {
        self.0.values().filter_map(|shortage| shortage.deadline).filter(|&time| time > now).min()
    }

    pub(super) fn has_time_left(&self, gang: &Gang, now: Time) -> bool {
        self.0.get(gang).and_then(|shortage| shortage.deadline).is_some_and(|time| time > now)
    }

    /// The running pods of each gang that has been stuck for too long.
    pub(super) fn overdue(&self, watched: &Watched, now: Time) -> Vec<Vec<PodId>> {
        let late =
            self.0.iter().filter(|(_, shortage)| shortage.deadline.is_some_and(|time| time <= now));
        late.map(|(gang, _)| Roll::new(gang, watched))
            .filter(|roll| roll.is_stuck(now))
            .map(|roll| roll.running)
            .collect()
    }
}
