//! The parts of the model together.

use std::collections::{BTreeMap, BTreeSet};
use std::rc::Rc;

use allotter::placement::Site;
use allotter::{JobId, NodeId, Placement, Request, Time};

use super::backlog::Backlog;
use super::books::Books;
use super::groups::{Group, Groups, Stage};
use super::job::Job;
use super::memory::{Memory, PastUse};
use super::reservations::{Admitted, Standing};
use super::units::{Units, has_slices};
use crate::kube::gangs::ShortGangs;
use crate::kube::rules::{Eligibility, Hindrance};
use crate::kube::settings::{Files, Settings};
use crate::kube::watched::{PodId, Pods, Watched};
use crate::policies::PlacementName;

#[expect(
    clippy::struct_excessive_bools,
    reason = "each is work that is due, and any may come together"
)]
pub(crate) struct Model {
    settings: Rc<Settings>,
    pub(crate) files: Files,
    pub(super) books: Books,
    pub(super) placement: Placement,
    /// How many pods the placement has learnt from.
    sampled: usize,
    pub(super) admitted: Admitted,
    pub(crate) eligibility: Eligibility,
    pub(super) groups: Groups,
    pub(super) backlog: Backlog,
    pub(crate) short_gangs: ShortGangs,
    /// The pods on nodes that are not there.
    pub(super) strays: BTreeSet<PodId>,
    /// The jobs whose promises were withdrawn only to count their victims afresh. They have had their turn, and get one try before the queue.
    pub(super) resumed: BTreeSet<JobId>,
    /// What an earlier model knew of past use, until the nodes have given the resources their types.
    pub(super) inherited: Vec<PastUse>,

    pub(super) has_new_files: bool,
    /// Whether all promises must be withdrawn, and their victims counted afresh.
    pub(crate) withdraws_promises: bool,
    /// Whether the queue may have something to decide.
    pub(crate) needs_schedule: bool,
    /// Whether the reservations or the nodes under them have changed.
    pub(crate) has_new_standings: bool,
    /// The pods that have begun to wait, and may have devices from an earlier try.
    pub(crate) newly_waiting: Vec<PodId>,
}

impl Model {
    pub(crate) fn new(
        settings: Rc<Settings>,
        files: Files,
        memory: Memory,
        watched: &Watched,
        now: Time,
    ) -> Self {
        let books = Books::new(Units::new(files.schema(), &watched.stores), now);
        Self {
            placement: settings.placement.build(&books.cluster, []),
            backlog: Backlog::new(&settings, memory.run_times),
            settings,
            files,
            books,
            sampled: 0,
            admitted: Admitted::new(memory.chosen_times),
            eligibility: Eligibility::default(),
            groups: Groups::default(),
            short_gangs: ShortGangs::default(),
            strays: BTreeSet::new(),
            resumed: BTreeSet::new(),
            inherited: memory.past_use,
            has_new_files: true,
            withdraws_promises: false,
            needs_schedule: false,
            has_new_standings: false,
            newly_waiting: Vec::new(),
        }
    }

    /// Builds it afresh, for the two things that a cluster cannot change: its time going back, and its types.
    pub(crate) fn start_over(&mut self, watched: &mut Watched, now: Time) {
        let new =
            Self::new(Rc::clone(&self.settings), self.files.clone(), self.memory(), watched, now);
        self.short_gangs = std::mem::replace(self, new).short_gangs;
        watched.start_over(now);
    }

    pub(crate) fn memory(&self) -> Memory {
        let past_use = self
            .files
            .tenancy
            .as_ref()
            .map(|_| PastUse::all(&self.books.cluster, &self.books.units.schema));
        Memory {
            past_use: [past_use.unwrap_or_default(), self.inherited.clone()].concat(),
            chosen_times: self.admitted.chosen.clone(),
            run_times: self.backlog.queue.run_times().cloned(),
        }
    }

    pub(crate) fn set_files(&mut self, files: Files, watched: &mut Watched) {
        let old = std::mem::replace(&mut self.files, files);
        if old.schema() != self.files.schema() {
            return self.start_over(watched, self.now());
        }
        self.has_new_files = true;
        let moved = watched.pods.ids_where(|one| {
            old.tenant_of(&one.pod.namespace) != self.files.tenant_of(&one.pod.namespace)
        });
        watched.changes.pods.extend(moved);
    }

    /// Whether a node that has changed has the cluster's first MIG slices, which need a type.
    pub(crate) fn lacks_type(&self, Watched { stores, changes, .. }: &Watched) -> bool {
        let mut nodes = changes.nodes.iter().filter_map(|name| stores.nodes.get(name));
        self.books.units.tenants_gpus() == allotter::GPU
            && nodes.any(|node| has_slices(node, stores))
    }

    pub(crate) fn now(&self) -> Time {
        self.books.cluster.now()
    }

    /// Moves the time on, and has the groups whose timers have run out formed again.
    pub(crate) fn advance(&mut self, now: Time, watched: &mut Watched) {
        self.books.cluster.advance(now).ok();
        for (_, job) in self.groups.timers().take_while(|&(time, _)| time <= now) {
            self.withdraws_promises |= self.groups.stopping().contains_key(&job);
            watched.changes.groups.insert(job);
        }
    }

    /// When something next happens by the clock alone.
    pub(crate) fn next_timer(&self) -> Option<Time> {
        self.groups
            .timers()
            .next()
            .map(|(time, _)| time)
            .into_iter()
            .chain(self.short_gangs.next_deadline(self.now()))
            .min()
    }

    pub(crate) fn has_changes(&self, watched: &Watched) -> bool {
        watched.has_changes() || self.withdraws_promises || self.has_new_files
    }

    /// Whether all else must wait a moment, because a short gang's pods have the devices that an earlier leader gave them.
    pub(crate) fn waits_for_gang(&self) -> bool {
        self.backlog.completing().iter().any(|(&job, gang)| {
            let hindrance = self.backlog.get(job).and_then(|waiting| waiting.hindrance.as_ref());
            matches!(hindrance, Some(Hindrance::GivingBack(_)))
                && self.short_gangs.has_time_left(gang, self.now())
        })
    }

    pub(crate) fn standings(&self) -> BTreeMap<String, Standing> {
        self.admitted.standings(&self.books.cluster, &self.books.units.schema)
    }

    /// The pods that are one job with this one, itself included.
    pub(crate) fn group_of(
        &self,
        id: PodId,
        pods: &Pods,
    ) -> impl Iterator<Item = PodId> + Clone + use<'_> {
        pods[id].group.and_then(|job| self.groups.get(job)).into_iter().flat_map(Group::members)
    }

    /// Has a victim counted afresh once its role has changed by its eviction.
    pub(crate) fn note_eviction(&mut self, id: PodId, watched: &mut Watched) {
        let (tracked, now) = (&watched.pods[id], self.now());
        match tracked.group.filter(|_| tracked.is_victim) {
            Some(job) => self.groups.change(job, |group| group.timer = tracked.role(now).1),
            None => drop(watched.changes.pods.insert(id)),
        }
    }

    /// Forgets the filters that no waiting pod has.
    pub(crate) fn tidy(&mut self) {
        self.eligibility.tidy(&self.backlog.filters());
    }

    /// Pods as one job. It draws on the first reservation that any of them may use.
    pub(super) fn job(&self, ids: &[PodId], pods: &Pods) -> Job {
        let (mut job, namespace) = (Job::new(ids, pods, self.now()), &pods[ids[0]].pod.namespace);
        let guaranteed =
            ids.iter().map(|&id| &pods[id].pod.terms).filter(|terms| !terms.is_opportunistic);
        let mut names = guaranteed.filter_map(|terms| terms.reservation.as_ref());
        job.reservation =
            names.find_map(|name| self.admitted.id_for(name, namespace, &self.files).ok());
        job.tenant = self.files.tenant_of(namespace).map(str::to_owned);
        job
    }

    pub(super) fn has_promise_on(&self, node: NodeId) -> bool {
        self.books.jobs_on(node).iter().any(|job| self.groups.promised().contains(job))
    }

    /// Has every job on a node counted afresh.
    pub(super) fn vacate(&mut self, node: NodeId, watched: &mut Watched) {
        self.books.overfull.remove(&node);
        for job in self.books.jobs_on(node) {
            self.withdraws_promises |= self.groups.stopping().contains_key(&job);
            watched.changes.groups.insert(job);
        }
    }

    /// Takes a group out of the library, and has its pods form groups again.
    pub(super) fn dissolve(&mut self, job: JobId, watched: &mut Watched) {
        let Some(group) = self.groups.remove(job) else { return };
        self.backlog.remove(job);
        if let Ok(allocation) = self.books.cluster.release(job) {
            for node in allocation.sites().iter().map(Site::node) {
                if self.books.overfull.contains(&node) {
                    self.vacate(node, watched);
                }
            }
        }
        for id in group.members() {
            self.eligibility.leave(id);
            if let Some(tracked) = watched.pods.get_mut(id) {
                tracked.leave_group();
                watched.changes.pods.insert(id);
            }
        }
        if let Stage::Vacancy(gang) = group.stage {
            watched.changes.gangs.insert(*gang);
        }
    }

    /// `fgd` and `frag` learn afresh whenever the pods have doubled.
    pub(super) fn train_placement(&mut self, pods: &Pods) {
        let learns = matches!(self.settings.placement, PlacementName::Fgd | PlacementName::Frag);
        if learns && pods.len() > 2 * self.sampled {
            let sizes = pods.iter().map(|(_, tracked)| self.books.size_of(tracked));
            let sample: Vec<_> = sizes.map(|size| Request::new(JobId::new(0), size)).collect();
            self.placement = self.settings.placement.build(&self.books.cluster, &sample);
            self.sampled = sample.len();
        }
    }
}
