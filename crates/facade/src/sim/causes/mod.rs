//! Why jobs wait: looks at the waiting jobs between events, and adds up what each waits for.

mod spare;

use resource_types::{Kind, Span, Time};
use slotmap::{Key, SecondaryMap};
use smallvec::SmallVec;

use self::spare::{Lanes, Needs};
use crate::cluster::Cluster;
use crate::request::{JobId, Request};

/// Of more waiting jobs, a look takes an even sample.
const MOST_JOBS: usize = 64;

/// What looks may cost for each event, in nodes looked at. The first events get more, so that a short run is exact.
const ALLOWANCE: f64 = 1.0;
const EARLY_ALLOWANCE: f64 = 500.0;

/// After so many events, half of the early allowance is left.
const EARLY_EVENTS: f64 = 1000.0;

/// What a job costs a look, beside its nodes.
const JOB_COST: usize = 8;

/// What a job waits for at one instant. The first that applies counts: a hold, a [pause](super::Simulation::with_pauses) or maintenance, and then the rest in this order.
///
/// Free room is counted once, for the oldest of the jobs that could use the same nodes. So in a backlog that the
/// cluster could not hold however it were arranged, most jobs are [short](Self::Short) of something.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
#[non_exhaustive]
pub enum Cause {
    /// A pool of licences, or another [counter](Cluster::set_counter) that it charges, has too little or keeps it for another job.
    Licence,
    /// It would pass a limit of its tenant, or of its Slurm association or QOS, or a [cap](super::Job::with_cap).
    Limit,
    /// Its own reservation is closed or full, or it fits on room that another holds.
    Reservation,
    /// The amounts that it lacks are on nodes or devices that are out of service. Or the queue is paused, or its limit reaches into maintenance.
    Outage,
    /// The nodes that could hold it have too little of this between them. Of several, it is the scarcest.
    Short(Kind),
    /// The amounts are free, but not together on enough nodes or devices, or not on nodes that it may [share](Request::with_sharing).
    Fragmentation,
    /// It fits, and another job goes first or has yet to leave.
    Turn,
    /// It runs, but will be preempted or interrupted, and start over.
    Restart,
    /// It has a [hold](super::Job::with_hold) that has yet to end.
    Hold,
}

/// Seconds for each cause.
type Blame = SmallVec<[(Cause, f64); 2]>;

/// The jobs that wait, and the sums so far.
#[derive(Debug)]
pub(super) struct Census<K: Key> {
    jobs: SecondaryMap<K, Entry>,
    waiting: Vec<K>,
    lanes: Lanes,
    sampler: Sampler,
    arrivals: u64,
    /// Of the finished jobs: what the looks have found, and the milliseconds in which they had a task to start or not.
    blamed: Blame,
    queued: u128,
    restarted: u128,
}

#[derive(Debug, Default)]
struct Entry {
    arrival: u64,
    unstarted: u32,
    /// Its latest task in the central queue.
    task: Option<JobId>,
    /// Where it is among the waiting, and since when.
    position: usize,
    since: Time,
    queued: Span,
    seen: Option<Box<Seen>>,
}

/// What is kept of a job that a look has come to.
#[derive(Debug)]
struct Seen {
    needs: Needs,
    blamed: Blame,
}

impl<K: Key> Census<K> {
    pub(super) fn new() -> Self {
        Self {
            jobs: SecondaryMap::new(),
            waiting: Vec::new(),
            lanes: Lanes::default(),
            sampler: Sampler::default(),
            arrivals: 0,
            blamed: Blame::new(),
            queued: 0,
            restarted: 0,
        }
    }

    pub(super) fn arrive(&mut self, job: K, tasks: u32, now: Time) {
        self.arrivals += 1;
        self.jobs.insert(job, Entry { arrival: self.arrivals, ..Entry::default() });
        self.count(job, |_| tasks, now);
    }

    pub(super) fn queue(&mut self, job: K, task: JobId) {
        if let Some(entry) = self.jobs.get_mut(job) {
            entry.task = Some(task);
        }
    }

    /// Changes how many of a job's tasks have yet to start.
    pub(super) fn count(&mut self, job: K, change: impl FnOnce(u32) -> u32, now: Time) {
        let Some(entry) = self.jobs.get_mut(job) else { return };
        let after = change(entry.unstarted);
        match (std::mem::replace(&mut entry.unstarted, after), after) {
            (0, 1..) => {
                (entry.position, entry.since) = (self.waiting.len(), now);
                self.waiting.push(job);
            }
            (1.., 0) => {
                entry.queued += now.saturating_since(entry.since);
                let position = entry.position;
                self.waiting.swap_remove(position);
                if let Some(&moved) = self.waiting.get(position) {
                    self.jobs[moved].position = position;
                }
            }
            _ => {}
        }
    }

    /// `wait` is `None` for a job that counts in no figure of waits.
    pub(super) fn leave(&mut self, job: K, wait: Option<Span>, now: Time) {
        self.count(job, |_| 0, now);
        let (Some(entry), Some(wait)) = (self.jobs.remove(job), wait) else { return };
        let queued = entry.queued.min(wait).as_millis();
        self.queued += u128::from(queued);
        self.restarted += u128::from(wait.as_millis() - queued);
        for &(cause, seconds) in entry.seen.iter().flat_map(|seen| &seen.blamed) {
            add(&mut self.blamed, cause, seconds);
        }
    }

    /// Accounts for the time from now `until` the next event. `rule_in_the_way` tells of a job's task that waits whatever room there is.
    pub(super) fn pass<'a>(
        &mut self,
        until: Time,
        cluster: &Cluster,
        request_of: impl Fn(K) -> &'a Request,
        rule_in_the_way: impl Fn(K, JobId) -> Option<Cause>,
    ) {
        let seconds = until.saturating_since(cluster.now()).as_secs_f64();
        let Some(weight) = self.sampler.weight(seconds * self.waiting.len() as f64) else { return };
        let stride = self.waiting.len().div_ceil(MOST_JOBS);
        let sample = self.waiting.iter().skip(self.sampler.looks % stride).step_by(stride);
        let mut sample: Vec<_> = sample.map(|&job| (self.jobs[job].arrival, job)).collect();
        sample.sort_unstable_by_key(|&(arrival, _)| arrival);

        let each = weight / (sample.len() * stride) as f64;
        self.lanes.begin_look();
        for &(_, job) in &sample {
            let (entry, request) = (&mut self.jobs[job], request_of(job));
            let Seen { needs, blamed } = &mut **entry.seen.get_or_insert_with(|| {
                Box::new(Seen { needs: self.lanes.needs(request, cluster), blamed: Blame::new() })
            });
            let mut blame = |cause, jobs: u64| add(blamed, cause, each * jobs as f64);
            let counts = [entry.unstarted.into(), stride as u64];
            match entry.task {
                Some(task) if entry.unstarted == 1 && awaits_victims(task, cluster) => {
                    blame(Cause::Turn, stride as u64);
                }
                Some(task) if let Some(cause) = rule_in_the_way(job, task) => {
                    blame(cause, stride as u64);
                }
                _ => {
                    let nearest =
                        request.is_open().then(|| self.lanes.nearest_alternative(request, cluster));
                    let (request, needs) = nearest
                        .as_deref()
                        .map_or((request, &*needs), |(request, needs)| (request, needs));
                    self.lanes.judge(request, needs, counts, cluster, blame);
                }
            }
        }
        self.sampler.looked(self.lanes.cost + JOB_COST * sample.len());
    }

    /// The waiting of the finished jobs, by cause.
    pub(super) fn finish(self) -> Vec<(Cause, f64)> {
        let (mut causes, queued) = (self.blamed, self.queued as f64 / 1000.0);
        if causes.is_empty() {
            add(&mut causes, Cause::Turn, queued);
        }
        let seen: f64 = causes.iter().map(|&(_, seconds)| seconds).sum();
        causes.iter_mut().for_each(|(_, seconds)| *seconds *= queued / seen);
        add(&mut causes, Cause::Restart, self.restarted as f64 / 1000.0);
        causes.retain(|&mut (_, seconds)| seconds > 0.0);
        causes.sort_by_key(|&(cause, _)| cause);
        causes.into_vec()
    }
}

fn awaits_victims(task: JobId, cluster: &Cluster) -> bool {
    cluster.job(task).is_some_and(|job| job.started().is_none())
}

fn add(blame: &mut Blame, cause: Cause, seconds: f64) {
    match blame.iter_mut().find(|(own, _)| *own == cause) {
        Some((_, sum)) => *sum += seconds,
        None if seconds > 0.0 => blame.push((cause, seconds)),
        None => {}
    }
}

/// Decides when to look. If it cannot afford every event, it looks each time that so much more waiting has gone by,
/// which favours neither busy times nor quiet ones.
#[derive(Debug, Default)]
struct Sampler {
    events: f64,
    looks: usize,
    /// All waiting so far, and that for which no look stands.
    total: f64,
    unseen: f64,
    /// The waiting between two looks; zero to look at every event.
    step: f64,
}

impl Sampler {
    /// How much waiting a look now would stand for, if one is due. So much `waiting` is about to go by.
    fn weight(&mut self, waiting: f64) -> Option<f64> {
        (self.events, self.total, self.unseen) =
            (self.events + 1.0, self.total + waiting, self.unseen + waiting);
        if waiting == 0.0 || self.unseen < self.step {
            return None;
        }
        let left = if self.step > 0.0 { self.unseen % self.step } else { 0.0 };
        Some(std::mem::replace(&mut self.unseen, left) - left)
    }

    fn looked(&mut self, cost: usize) {
        self.looks += 1;
        let events =
            cost as f64 / (ALLOWANCE + EARLY_ALLOWANCE / (1.0 + self.events / EARLY_EVENTS));
        self.step = if events > 1.0 { events * self.total / self.events } else { 0.0 };
    }
}
