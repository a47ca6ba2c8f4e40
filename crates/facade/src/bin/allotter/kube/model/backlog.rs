//! The groups that wait, and the library's queue, which has those that could start.

use std::collections::{BTreeMap, BTreeSet, HashMap, HashSet};
use std::rc::Rc;

use allotter::cluster::Refusal;
use allotter::queue::RunTimes;
use allotter::{Cluster, JobId, Queue, Request, Time};

use crate::kube::objects::{Gang, Needs, Pod, Terms, Topology};
use crate::kube::rules::{FilterId, Hindrance, Variant};
use crate::kube::settings::Settings;
use crate::policies::OrderName;

pub(super) struct Backlog {
    pub(super) queue: Queue,
    order: OrderName,
    waiting: HashMap<JobId, Waiting>,
    /// The groups that are not behind another in a line.
    front: BTreeSet<JobId>,
    /// Single pods that are alike, and have host ports, claims or rules about their peers. Each that starts may take nodes from the
    /// rest, so only the first of a line is in the queue.
    lines: HashMap<Likeness, BTreeSet<JobId>>,
    /// The groups whose requests must be made again.
    outdated: BTreeSet<JobId>,
    /// The groups whose nodes are found pod by pod.
    arranged: BTreeSet<JobId>,
    /// The groups that would make a short gang whole.
    completing: BTreeMap<JobId, Gang>,
}

pub(super) struct Waiting {
    /// Those of each part.
    pub(super) variants: Vec<Vec<Variant>>,
    /// The line that it is in, if any.
    pub(super) line: Option<Likeness>,
    pub(super) level: Option<Topology>,
    /// What its gang or its claims lack.
    pub(super) hindrance: Option<Hindrance>,
    pub(super) is_arranged: bool,
    /// The short gang that it would make whole.
    pub(super) completes: Option<Gang>,
    /// Why it is not in the queue.
    pub(super) blocker: Option<Blocker>,
}

#[derive(Clone)]
pub(super) enum Blocker {
    Hindrance(Hindrance),
    NoNodeHas(String),
    Never(Refusal),
    /// No nodes were found that suit all its rules.
    Unarranged,
}

/// Pods that have this in common are alike to the queue.
#[derive(Clone, PartialEq, Eq, Hash)]
pub(super) struct Likeness {
    needs: Rc<Needs>,
    terms: Terms,
    variants: Vec<Variant>,
    namespace: String,
    priority: i32,
}

impl Likeness {
    pub(super) fn new(pod: &Pod, variants: &[Variant]) -> Self {
        Self {
            needs: Rc::clone(&pod.needs),
            terms: pod.terms.clone(),
            variants: variants.to_vec(),
            namespace: pod.namespace.clone(),
            priority: pod.priority,
        }
    }
}

impl Waiting {
    pub(super) fn filters(&self) -> impl Iterator<Item = FilterId> {
        self.variants.iter().flatten().map(|variant| variant.filter)
    }
}

impl Backlog {
    pub(super) fn new(settings: &Settings, run_times: Option<RunTimes>) -> Self {
        let queue = Queue::new(settings.policy);
        Self {
            queue: match settings.order {
                OrderName::Arrival => {
                    queue.with_order(|request| (request.priority(), request.job()))
                }
                OrderName::ShortFirst => {
                    queue.with_short_first().with_run_times(run_times.unwrap_or_default())
                }
            },
            order: settings.order,
            waiting: HashMap::new(),
            front: BTreeSet::new(),
            lines: HashMap::new(),
            outdated: BTreeSet::new(),
            arranged: BTreeSet::new(),
            completing: BTreeMap::new(),
        }
    }

    pub(super) fn get(&self, job: JobId) -> Option<&Waiting> {
        self.waiting.get(&job)
    }

    pub(super) fn jobs(&self) -> impl Iterator<Item = JobId> {
        self.waiting.keys().copied()
    }

    pub(super) fn completing(&self) -> &BTreeMap<JobId, Gang> {
        &self.completing
    }

    pub(super) fn filters(&self) -> HashSet<FilterId> {
        self.front.iter().flat_map(|job| self.waiting[job].filters()).collect()
    }

    /// The group that stands for this one in the queue.
    pub(super) fn first_in_line(&self, job: JobId) -> JobId {
        let line = self.get(job).and_then(|waiting| self.lines.get(waiting.line.as_ref()?));
        line.and_then(BTreeSet::first).copied().unwrap_or(job)
    }

    pub(super) fn insert(&mut self, job: JobId, waiting: Waiting) {
        let line = waiting.line.clone().map(|key| self.lines.entry(key).or_default());
        let first = line.as_ref().and_then(|line| line.first().copied());
        line.map(|line| line.insert(job));
        self.arranged.extend(waiting.is_arranged.then_some(job));
        self.completing.extend(waiting.completes.clone().map(|gang| (job, gang)));
        self.waiting.insert(job, waiting);
        if first.is_none_or(|first| job < first) {
            if let Some(first) = first {
                self.leave_front(first);
            }
            self.enter_front(job);
        }
    }

    pub(super) fn remove(&mut self, job: JobId) -> Option<Waiting> {
        let waiting = self.waiting.remove(&job)?;
        self.arranged.remove(&job);
        self.completing.remove(&job);
        self.leave_front(job);
        if let Some((key, line)) =
            waiting.line.as_ref().and_then(|key| Some((key, self.lines.get_mut(key)?)))
        {
            line.remove(&job);
            match line.first() {
                Some(&next) => self.enter_front(next),
                None => drop(self.lines.remove(key)),
            }
        }
        Some(waiting)
    }

    fn enter_front(&mut self, job: JobId) {
        self.outdated.extend(self.front.insert(job).then_some(job));
    }

    fn leave_front(&mut self, job: JobId) {
        self.front.remove(&job);
        self.outdated.remove(&job);
        self.queue.remove(job);
    }

    /// Has the requests of some groups made again.
    pub(super) fn outdate(&mut self, is_reached: impl Fn(&Waiting) -> bool) {
        self.outdated.extend(self.front.iter().filter(|job| is_reached(&self.waiting[job])));
    }

    pub(super) fn outdate_arranged(&mut self) {
        self.outdated.extend(&self.arranged);
    }

    pub(super) fn pop_outdated(&mut self) -> Option<JobId> {
        self.outdated.pop_first()
    }

    /// Puts a request in the queue, in the place of the job's last one.
    pub(super) fn submit(
        &mut self,
        request: Request,
        created: Time,
        cluster: &Cluster,
    ) -> Result<(), Refusal> {
        match (self.queue.get(request.job()), self.order) {
            (Some(old), _) if *old == request => Ok(()),
            (Some(_), _) => self.queue.update(request, cluster),
            (None, OrderName::Arrival) => self.queue.push(request, cluster),
            (None, OrderName::ShortFirst) => self.queue.push_since(request, created, cluster),
        }
    }

    pub(super) fn set_blocker(&mut self, job: JobId, blocker: Option<Blocker>) {
        if blocker.is_some() {
            self.queue.remove(job);
        }
        if let Some(waiting) = self.waiting.get_mut(&job) {
            waiting.blocker = blocker;
        }
    }
}
