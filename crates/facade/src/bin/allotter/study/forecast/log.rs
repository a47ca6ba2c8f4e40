//! A log with its record, and what could be learnt from it by each moment.

use std::cmp::Reverse;

use allotter::queue::RunTimes;
use allotter::sim::{Job, Stage};
use allotter::trace::Machine;
use allotter::{Interval, NodeId, Time};
use anyhow::{Result, ensure};

use super::moment::Moment;
use crate::policies::{OrderName, Policies};
use crate::study::parents::CutParents;
use crate::study::scenario::Scenario;

/// How the cluster schedules, and what the draws begin with.
#[derive(Clone, Copy)]
pub(crate) struct Settings {
    pub(crate) policies: Policies,
    pub(crate) depth: Option<u32>,
    pub(crate) seed: u64,
}

pub(crate) struct Log<'a> {
    pub(crate) scenario: &'a Scenario<'a>,
    pub(crate) settings: Settings,
    /// In order of arrival. They have their whole record, so a forecast reads each through [`Job::known_at`].
    pub(crate) jobs: Vec<Job>,
    /// From its first submission to the last thing that it records, or an export's own.
    pub(crate) period: [Time; 2],
}

/// Goes through a log from one moment to a later one, and learns from the jobs that end on the way.
pub(super) struct Memory<'a> {
    /// With the one that ends first last.
    to_learn: Vec<(Time, &'a Job)>,
    model: RunTimes,
}

impl<'a> Log<'a> {
    pub(crate) fn new(scenario: &'a Scenario<'a>, settings: Settings) -> Result<Self> {
        let mut jobs: Vec<_> = scenario.logged().collect();
        ensure!(
            jobs.iter().any(|job| job.recorded_start().is_some() || job.never_started()),
            "{}: it does not say when jobs started, so it cannot tell which run and which wait",
            scenario.workload.name
        );
        if settings.policies.order == OrderName::ShortFirst {
            jobs = with_setbacks(&jobs);
        }
        let ends = [
            jobs.iter().map(Job::recorded_submit).min(),
            jobs.iter().map(Job::last_recorded).max(),
        ];
        let own = ends.map(Option::unwrap_or_default);
        let period = scenario.period().map_or(own, |period| [period.start(), period.end()]);
        Ok(Self { scenario, settings, jobs, period })
    }

    pub(super) fn moment(&self, now: Time) -> Moment<'_> {
        Moment::new(self, &self.jobs, CutParents::default(), now)
    }

    /// The nodes that are out of service at `now`. Nothing says for how long.
    pub(super) fn outages(&self, now: Time) -> Vec<(NodeId, Interval)> {
        let Scenario { workload, cluster, .. } = self.scenario;
        let mut all =
            workload.export().map(|export| export.outages_at(now, cluster)).unwrap_or_default();
        // The file of nodes has their states at the end of the log.
        let machine = workload.source.machine().filter(|_| now >= self.period[1]);
        let listed = machine.into_iter().flat_map(Machine::out_of_service);
        all.extend(listed.filter_map(|name| {
            Some((cluster.find_node(name)?.id(), Interval::new(now, Time::MAX).ok()?))
        }));
        all.sort_by_key(|&(node, during)| (node, during.start()));
        all.dedup_by_key(|(node, _)| *node);
        all
    }
}

impl<'a> Memory<'a> {
    pub(super) fn new(jobs: &'a [Job]) -> Self {
        let mut to_learn: Vec<_> =
            jobs.iter().rev().filter_map(|job| Some((job.recorded_end()?, job))).collect();
        to_learn.sort_by_key(|&(end, _)| Reverse(end));
        Self { to_learn, model: RunTimes::new() }
    }

    /// `now` must not be before the last time.
    pub(super) fn at(&mut self, now: Time) -> &RunTimes {
        while let Some((_, job)) = self.to_learn.pop_if(|(end, _)| *end <= now) {
            if job.stage_at(now) == Stage::Ended {
                let known = job.known_at(now);
                self.model.learn(known.request(), known.run_time());
            }
        }
        &self.model
    }
}

/// Under short first, each job got its place from what had been learnt when it came.
fn with_setbacks(jobs: &[Job]) -> Vec<Job> {
    let mut memory = Memory::new(jobs);
    let mut starts: Vec<_> = jobs
        .iter()
        .filter_map(|job| Some((job.recorded_start()?, job.recorded_submit())))
        .collect();
    starts.sort_unstable_by_key(|&times| Reverse(times));
    let set_back = |job: &Job| {
        let now = job.submit_time();
        while let Some((start, submit)) = starts.pop_if(|(start, _)| *start < now) {
            memory.model.note_wait(start.saturating_since(submit));
        }
        job.clone().with_setback(memory.at(now).setback(job.known_at(now).request()))
    };
    jobs.iter().map(set_back).collect()
}
