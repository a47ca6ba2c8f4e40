//! What ties the rows of `sacct` together: the runs of a preempted job, dependencies, and the throttles of arrays.
//!
//! The record has only when each job became eligible. A replay that took that time as given would have the outcome in its input, so a
//! job arrives at its submission wherever the cause of its hold is known or can be told.

use std::sync::Arc;

use hashbrown::{HashMap, HashSet};
use resource_types::{Interval, Span, Time};

use super::submit_line::{Options, throttle_of};
use crate::sim::Past;
use crate::trace::dependencies::Dependencies;
use crate::trace::log::Trace;
use crate::trace::logged_job::{LoggedJob, Stay};
use crate::trace::remarks::Remarks;
use crate::trace::site::Reach;

/// Slurm notices within this time that a job has become eligible, by default.
const NOTICED_WITHIN: Span = Span::MINUTE;

/// A job that is preempted is submitted again once its nodes have been cleaned, which takes no longer than this.
const REQUEUED_WITHIN: Span = Span::HOUR;

/// Of the jobs that ended just before another became eligible, so many are looked at.
const MOST_SUSPECTS: usize = 64;

/// Of an array whose tasks are also awaited one by one, a job waits for so many: those that ended last.
const MOST_TASKS_AWAITED: usize = 1000;

/// What one row says of a job's life. The times are as in the file.
#[derive(Debug, Clone)]
pub(super) struct History {
    pub(super) submitted: Time,
    pub(super) eligible: Time,
    pub(super) start: Option<Time>,
    /// That of its last run, if it has had several.
    pub(super) last_start: Option<Time>,
    /// `None` if it had not ended.
    pub(super) end: Option<Time>,
    pub(super) outcome: Outcome,
    pub(super) raw_id: Option<u64>,
    pub(super) dependency: Option<Box<str>>,
    pub(super) throttle: Option<u32>,
    /// Whether it was submitted with `--hold` or `--begin`.
    pub(super) is_held: bool,
    /// Whether it still waits, and has never been eligible or is shut out of its partition.
    pub(super) is_blocked: bool,
}

/// Only a trace that [tells states](Trace::tells_states) has any but the first.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) enum Outcome {
    Ended,
    Preempted,
    Running,
    NeverStarted,
}

/// One for each job of the trace, in its order.
#[derive(Default)]
pub(super) struct Histories {
    all: Vec<History>,
    /// The position of each job whose latest run was preempted, by its id.
    preempted: HashMap<String, usize>,
}

/// What a job waits for.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
enum Parent {
    /// The job at this position.
    Job(usize),
    /// Every task of the array with this number.
    Array(u64),
}

/// The jobs by what others can know them by.
struct Directory<'a> {
    jobs: &'a [LoggedJob],
    all: &'a [History],
    /// The position of the last row with each raw id, or number and task.
    singles: HashMap<(u64, Option<u64>), usize>,
    /// Each array's tasks, in the order in which they ended, with those that have not first.
    arrays: HashMap<u64, Vec<usize>>,
    /// Each user's jobs that have ended, in that order.
    by_user: HashMap<&'a str, Vec<usize>>,
    users: Vec<&'a str>,
}

impl History {
    /// `waiting_tasks` are those in an id such as `12_[3-100%2]`.
    pub(super) fn take_in(&mut self, options: &Options<'_>, waiting_tasks: Option<&str>) {
        self.dependency = options.get("dependency").map(Box::from);
        self.throttle = options.throttle().or(waiting_tasks.and_then(throttle_of));
        self.is_held = options.get("hold").or(options.get("begin")).is_some();
    }

    pub(super) fn reach(&self, line: u64, limit: Span, hosts: &str) -> Option<Reach> {
        let (start, held_until) =
            (self.start?, Some(self.eligible).filter(|&time| time > self.submitted));
        Some(Reach {
            line,
            held_until,
            start,
            until: start.saturating_add(limit),
            hosts: hosts.into(),
        })
    }
}

impl Histories {
    /// Makes `run` part of an earlier job, if that was preempted and this is its next run. Returns whether it is.
    ///
    /// The state of a cluster needs each run as it was, so a trace that keeps unfinished jobs joins none.
    pub(super) fn continues(
        &mut self,
        run: &LoggedJob,
        history: &History,
        trace: &mut Trace,
    ) -> bool {
        let Some(position) = (!self.preempted.is_empty() && !trace.keeps_unfinished)
            .then(|| self.preempted.remove(&run.label()))
            .flatten()
        else {
            return false;
        };
        let first = &mut self.all[position];
        if history.submitted < first.submitted
            || first.end.is_none_or(|end| history.submitted > end.saturating_add(REQUEUED_WITHIN))
        {
            return false;
        }
        let is_in_place = trace.site.is_before_period(first.start);
        let job = &mut trace.jobs_mut()[position];
        (job.run, job.limit) = (
            if history.outcome == Outcome::Ended { run.run } else { job.run.max(run.run) },
            run.limit,
        );
        if !is_in_place {
            job.wait = history.start.and_then(|start| start.checked_since(job.submit));
        }
        (first.last_start, first.end, first.outcome) =
            (history.start, history.end, history.outcome);
        if history.outcome == Outcome::Preempted {
            self.preempted.insert(run.label(), position);
        }
        true
    }

    /// Takes in the history of the trace's last job.
    pub(super) fn push(&mut self, job: &LoggedJob, history: History) {
        if history.outcome == Outcome::Preempted
            && !job.name.as_ref().is_some_and(|name| name.contains('+'))
        {
            self.preempted.insert(job.label(), self.all.len());
        }
        self.all.push(history);
    }

    /// Gives the trace's jobs their arrivals, run times, parents and throttles.
    pub(super) fn finish(self, trace: &mut Trace) {
        let is_tied = |own: &History| {
            own.dependency.is_some() || own.throttle.is_some() || own.eligible > own.submitted
        };
        let mut holds = vec![(None, None); self.all.len()];
        if self.all.iter().any(is_tied) {
            let mut remarks = std::mem::take(&mut trace.remarks);
            let dependencies = Directory::new(trace, &self.all).link(
                trace.site.is_export,
                &mut holds,
                &mut remarks,
            );
            (trace.remarks, trace.dependencies) = (remarks, dependencies);
        }
        let last_seen = |(job, own): (&LoggedJob, &History)| {
            own.end.or(own.start.map(|start| start.saturating_add(job.run))).unwrap_or(own.eligible)
        };
        let exported = trace.logged_jobs().iter().zip(&self.all).map(last_seen).max();
        for (position, (history, (arrival, throttle))) in self.all.iter().zip(holds).enumerate() {
            let History { submitted, eligible, end, outcome, .. } = *history;
            // A job arrives at another time than its eligibility only if parents or a throttle explain that.
            let (is_blocked, arrival) =
                (history.is_blocked && arrival.is_none(), arrival.unwrap_or(eligible));
            let is_last_run = outcome == Outcome::Preempted && !trace.keeps_unfinished;
            if throttle.is_some() || is_last_run {
                trace.relabel(position, |labels| {
                    let terms = Arc::make_mut(labels.terms.get_or_insert_default());
                    // A job that was preempted and has no later run could not be requeued.
                    terms.requeues = is_last_run.then_some(false).or(terms.requeues);
                    terms.throttle = throttle;
                });
            }
            let job = &mut trace.jobs_mut()[position];
            let sooner = job.submit.saturating_since(arrival);
            (job.submit, job.wait) = (job.submit.min(arrival), job.wait.map(|wait| wait + sooner));
            let ran_so_far = if outcome == Outcome::Running { job.run } else { Span::ZERO };
            if outcome != Outcome::Ended {
                // With no limit, it is taken to be halfway through.
                let unlimited = (job.run + job.run).max(Span::HOUR);
                job.run = if job.limit == Span::MAX { unlimited } else { job.limit };
            }
            let waited_until = end
                .or(exported.max(trace.site.period.map(Interval::end)))
                .filter(|_| outcome == Outcome::NeverStarted);
            let job = &trace.logged_jobs()[position];
            let past = Past {
                held: arrival.saturating_since(submitted),
                waited_in_vain: waited_until.map(|time| time.saturating_since(arrival)),
                is_cancelled: waited_until.and(end).is_some(),
                is_blocked,
                ran_so_far,
                really_ran: job.start().filter(|_| outcome != Outcome::Ended).map(|_| {
                    let ran = history.last_start.zip(end).filter(|_| outcome == Outcome::Preempted);
                    ran.map_or(Span::MAX, |(start, end)| end.saturating_since(start))
                }),
                ..Past::default()
            };
            let (stay, line) = (Stay { past, held_for: sooner }, job.line);
            if stay != Stay::default() {
                trace.stays.insert(line, stay);
            }
            match outcome {
                _ if trace.keeps_unfinished => {}
                Outcome::Ended => {}
                Outcome::Preempted => trace.remarks.count("jobs that a preemption ended for good, which run to their limits unless it does so again"),
                Outcome::Running => trace.remarks.count("jobs that still ran at the export, which run to their limits"),
                Outcome::NeverStarted => trace.remarks.count("jobs that were cancelled while they waited or still wait, which hold bookings and count in no wait"),
            }
        }
    }
}

impl<'a> Directory<'a> {
    fn new(trace: &'a Trace, all: &'a [History]) -> Self {
        let users = trace.logged().map(|(_, labels)| &*labels.user).collect();
        let (singles, arrays, by_user) = Default::default();
        let mut directory =
            Self { jobs: trace.logged_jobs(), all, singles, arrays, by_user, users };
        for (position, (job, history)) in directory.jobs.iter().zip(all).enumerate() {
            let (number, task) = (job.number(), job.task());
            if job.is_in_array() {
                directory.arrays.entry(number).or_default().push(position);
                directory.singles.extend(history.raw_id.map(|id| ((id, None), position)));
            }
            directory.singles.insert((number, task), position);
            if history.end.is_some() {
                directory.by_user.entry(directory.users[position]).or_default().push(position);
            }
        }
        for jobs in directory.arrays.values_mut().chain(directory.by_user.values_mut()) {
            jobs.sort_by_key(|&position| all[position].end);
        }
        directory
    }

    /// Sets each job's arrival, if that is not when it became eligible, and its throttle. Only if it `infers` does it go beyond what submit lines say.
    fn link(
        &self,
        infers: bool,
        holds: &mut [(Option<Time>, Option<u32>)],
        remarks: &mut Remarks,
    ) -> Dependencies {
        for tasks in self.arrays.values() {
            let said = tasks.iter().find_map(|&task| self.all[task].throttle).map(|said| {
                let seen = self.most_at_once(tasks);
                if seen > said {
                    remarks.count("arrays whose throttle is taken to have been raised, as more of their tasks ran at once");
                }
                said.max(seen)
            });
            let inferred = || {
                let slots = infers.then(|| self.apparent_throttle(tasks))??;
                remarks.count(
                    "arrays taken to have a throttle, as their tasks became eligible one by one",
                );
                Some(slots)
            };
            if let Some(slots) = said.or_else(inferred) {
                let first = tasks.iter().map(|&task| self.all[task].eligible).min();
                for &task in tasks {
                    holds[task] = (first, Some(slots));
                }
            }
        }
        let mut parents = Vec::new();
        for (position, history) in self.all.iter().enumerate() {
            let eligible = holds[position].0.unwrap_or(history.eligible);
            let is_explained = |own: &[Parent]| {
                let last = own.iter().filter_map(|&parent| self.end(parent)).max();
                if history.is_blocked {
                    return !history.is_held
                        && own.iter().any(|&parent| self.end(parent).is_none());
                }
                last.is_some_and(|last| eligible <= last.saturating_add(NOTICED_WITHIN))
            };
            let dependency = history.dependency.as_deref().unwrap_or_default();
            let mut own = self.named(dependency, position);
            let may_infer = dependency.contains("singleton")
                || (infers && dependency.is_empty() && !history.is_held);
            if may_infer
                && !is_explained(&own)
                && let Some(parent) = self.apparent_parent(position, eligible)
            {
                remarks.count("jobs taken to wait for a job of their user, as they became eligible when that ended");
                own.push(parent);
            }
            if is_explained(&own) {
                holds[position].0 = Some(history.submitted);
            } else if !dependency.is_empty() && eligible > history.submitted {
                remarks.count("jobs whose dependency is not the end of a job in the log, which arrive when they became eligible");
            }
            parents.push(own);
        }
        self.dependencies(&parents)
    }

    /// The parents in a list such as `afterok:7:8_1,afterany:9` that had ended when the job at `position` started or, if it is still blocked, that have not.
    fn named(&self, dependency: &str, position: usize) -> Vec<Parent> {
        let (History { eligible, start, end, is_blocked, .. }, mut parents) =
            (&self.all[position], Vec::new());
        for item in dependency.split([',', '?']).filter(|item| !item.is_empty()) {
            let (kind, ids) = item.split_once(':').unwrap_or(("afterany", item));
            let ids = ids
                .split(':')
                .filter(|_| ["afterany", "afterok", "afternotok", "aftercorr"].contains(&kind));
            parents.extend(ids.filter_map(|id| {
                let (number, task) = id
                    .split_once('_')
                    .map_or((id, None), |(number, task)| (number, task.parse().ok()));
                let (number, task) = (
                    number.parse().ok()?,
                    task.or(self.jobs[position].task().filter(|_| kind == "aftercorr")),
                );
                if task.is_none() && self.arrays.contains_key(&number) {
                    return Some(Parent::Array(number));
                }
                self.singles.get(&(number, task)).map(|&parent| Parent::Job(parent))
            }));
        }
        let by = start.or(*end).unwrap_or(*eligible);
        parents.retain(|&parent| {
            parent != Parent::Job(position) && self.end(parent).map_or(*is_blocked, |end| end <= by)
        });
        if dependency.contains('?') {
            let in_time =
                parents.iter().copied().filter(|&parent| self.end(parent) <= Some(*eligible));
            return in_time.max_by_key(|&parent| self.end(parent)).into_iter().collect();
        }
        parents
    }

    /// The last job of the same user that ended just before the one at `position` became `eligible`, and was submitted before it.
    fn apparent_parent(&self, position: usize, eligible: Time) -> Option<Parent> {
        let (submitted, own) = (self.all[position].submitted, &self.jobs[position]);
        let jobs = self.by_user.get(self.users[position]).filter(|_| eligible > submitted)?;
        let earlier =
            jobs[..jobs.partition_point(|&job| self.all[job].end <= Some(eligible))].iter().rev();
        let from = Some(submitted.max(eligible.saturating_sub(NOTICED_WITHIN)));
        let mut suspects = earlier.take(MOST_SUSPECTS).take_while(|&&job| self.all[job].end > from);
        let &parent = suspects.find(|&&job| {
            self.all[job].submitted <= submitted && self.jobs[job].number() != own.number()
        })?;
        let array = Parent::Array(self.jobs[parent].number());
        let is_last = self.jobs[parent].is_in_array() && self.end(array) == self.all[parent].end;
        Some(if is_last { array } else { Parent::Job(parent) })
    }

    /// The most tasks that ran at once, if most of those that became eligible late did so when another had just ended.
    fn apparent_throttle(&self, tasks: &[usize]) -> Option<u32> {
        let histories = || tasks.iter().map(|&task| &self.all[task]);
        let first = histories().map(|task| task.eligible).min()?;
        let ends: Vec<_> = histories().filter_map(|task| task.end).collect();
        let follows_an_end = |time: &Time| {
            let before = ends[..ends.partition_point(|end| end <= time)].last();
            before.is_some_and(|&end| time.saturating_since(end) <= NOTICED_WITHIN)
        };
        let late = || {
            histories()
                .map(|task| task.eligible)
                .filter(|&time| time > first.saturating_add(Span::SECOND))
        };
        (2 * late().filter(follows_an_end).count() > late().count()).then_some(())?;
        Some(self.most_at_once(tasks)).filter(|&slots| slots > 0)
    }

    fn most_at_once(&self, tasks: &[usize]) -> u32 {
        let runs = tasks
            .iter()
            .map(|&task| &self.all[task])
            .filter_map(|task| Some([(task.last_start?, 1), (task.end.unwrap_or(Time::MAX), -1)]));
        let mut edges: Vec<_> = runs.flatten().collect();
        edges.sort_unstable();
        let running = edges.into_iter().scan(0_i64, |running, (_, change)| {
            *running += change;
            Some(*running)
        });
        running.max().and_then(|most| most.try_into().ok()).unwrap_or(0)
    }

    fn end(&self, parent: Parent) -> Option<Time> {
        match parent {
            Parent::Job(position) => self.all[position].end,
            Parent::Array(number) => {
                let tasks = self.arrays.get(&number)?;
                self.all[*tasks.first()?].end.and(self.all[*tasks.last()?].end)
            }
        }
    }

    /// A job is awaited under one name. So an array has one for all its tasks, unless some are awaited singly.
    fn dependencies(&self, parents: &[Vec<Parent>]) -> Dependencies {
        let single = |parent: &Parent| {
            if let Parent::Job(position) = *parent { Some(position) } else { None }
        };
        let split: HashSet<_> = parents
            .iter()
            .flatten()
            .filter_map(single)
            .map(|job| self.jobs[job].number())
            .collect();
        let (mut names, mut arrays) = (Vec::<Arc<str>>::new(), HashMap::new());
        let mut add = |name: String| {
            names.push(name.into());
            names.len() - 1
        };
        let name_of = |job: &LoggedJob| {
            if job.is_in_array() && !split.contains(&job.number()) {
                return *arrays
                    .entry(job.number())
                    .or_insert_with(|| add(job.number().to_string()));
            }
            add(job.label())
        };
        let own: Vec<_> = self.jobs.iter().map(name_of).collect();
        let awaited_names = |parent: &Parent| match *parent {
            Parent::Job(position) => vec![own[position]],
            Parent::Array(number) => {
                let awaited = if split.contains(&number) { MOST_TASKS_AWAITED } else { 1 };
                self.arrays[&number].iter().rev().take(awaited).map(|&task| own[task]).collect()
            }
        };
        let rows = self.jobs.iter().zip(&own).zip(parents);
        Dependencies::of(
            names,
            rows.map(|((job, &name), parents)| {
                (job.line, name, parents.iter().flat_map(awaited_names).collect())
            }),
        )
    }
}
