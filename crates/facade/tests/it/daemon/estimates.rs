//! Estimates against what then happens, and what a change of priority does to them.

use std::collections::BTreeMap;

use allotter::cluster::Allocation;
use allotter::placement::Site;
use allotter::queue::Estimate;
use allotter::request::Ending;
use allotter::{JobId, Request, Span, Time};
use proptest::prelude::*;
use proptest::sample::Index;

use crate::fixtures::{events, seeded};
use crate::scheduler::{Scheduler, Script, pick, script};
use crate::world::{span, task};

/// Longer than any script's jobs take, with a daily reservation in their way.
const TICKS: usize = 3000;

type Starts = BTreeMap<JobId, (Time, Vec<Site>)>;

fn played(script: Script) -> Scheduler {
    let mut scheduler = Scheduler::new(&script);
    for (id, call) in script.calls.into_iter().enumerate() {
        scheduler.apply(id, call);
    }
    scheduler
}

impl Scheduler {
    /// Goes on tick by tick, with every job running to its limit.
    fn play_on(mut self) -> Starts {
        let waiting: Vec<_> = self.queue.requests().map(Request::job).collect();
        let (mut starts, mut wake) = (Starts::new(), Some(self.cluster.now()));
        for _ in 0..TICKS {
            let now = self.cluster.now();
            let is_over = |job: &&Allocation| {
                job.stopping().is_some()
                    || job.started().is_some_and(|start| {
                        start.saturating_add(job.request().time_limit()) <= now
                    })
            };
            let mut is_due = wake == Some(now);
            loop {
                for job in self.cluster.jobs().filter(|job| waiting.contains(&job.request().job()))
                {
                    starts.extend(
                        job.started()
                            .map(|start| (job.request().job(), (start, job.sites().to_vec()))),
                    );
                }
                let over = self.cluster.jobs().find(is_over).map(|job| job.request().job());
                if let Some(job) = over {
                    is_due = self.end(job);
                } else if std::mem::take(&mut is_due) {
                    self.schedule();
                    wake = self.queue.next_wake(&self.cluster);
                } else {
                    break;
                }
            }
            events(&mut self.cluster);
            if starts.len() == waiting.len() {
                break;
            }
            self.cluster.advance(now + span(1)).unwrap();
        }
        starts
    }

    /// A job that has not been told to stop has succeeded.
    fn end(&mut self, job: JobId) -> bool {
        if self.cluster.job(job).unwrap().stopping().is_some() {
            self.cluster.release(job).is_ok()
        } else {
            self.queue.finish(job, Ending::Succeeded, &mut self.cluster).is_ok()
        }
    }

    fn start_of(&self, job: JobId) -> Time {
        match self.queue.estimate(job, &self.cluster, &self.placement).unwrap() {
            Estimate::Start { time, .. } => time,
            _ => Time::MAX,
        }
    }
}

fn start(estimate: Estimate) -> Option<(Time, Vec<Site>)> {
    if let Estimate::Start { time, sites, .. } = estimate { Some((time, sites)) } else { None }
}

proptest! {
    #![proptest_config(seeded(100))]

    #[test]
    fn when_jobs_run_to_their_limits_every_estimate_is_exact(script in script(80), new in task()) {
        let mut scheduler = played(script);
        let Scheduler { cluster, queue, placement, hosts, reservations } = &mut scheduler;
        let new = new.request(1000, hosts, reservations);
        let hoped = queue.estimate_new(new.clone(), cluster, placement);
        queue.push(new.clone(), cluster).ok();

        let estimates: Vec<_> = queue.estimates(cluster, placement).collect();
        prop_assert_eq!(estimates.len(), queue.len());
        let estimated: Starts = estimates.into_iter().filter_map(|(job, estimate)| Some((job, start(estimate)?))).collect();
        prop_assert_eq!(start(hoped), estimated.get(&new.job()).cloned());
        prop_assert_eq!(estimated, scheduler.play_on());
    }

    #[test]
    fn raising_a_priority_never_makes_a_job_later(script in script(80), index in any::<Index>(), by in 1..3) {
        let mut scheduler = played(script);
        scheduler.schedule();
        let Some(request) = pick(index, scheduler.queue.requests().cloned()) else { return Ok(()) };
        let before = scheduler.start_of(request.job());
        scheduler.queue.set_priority(request.job(), request.priority() - by, &mut scheduler.cluster).unwrap();
        prop_assert!(scheduler.start_of(request.job()) <= before, "job {}", request.job());
    }

    #[test]
    fn an_extension_that_the_queue_allows_delays_no_booking(script in script(80), index in any::<Index>(), ticks in 1..9_usize) {
        let mut scheduler = played(script);
        scheduler.schedule();
        let Scheduler { cluster, queue, .. } = &mut scheduler;
        let Some(request) = pick(index, cluster.jobs().map(|job| job.request().clone())) else { return Ok(()) };
        let due = |queue: &allotter::Queue, job| queue.booking(job).and_then(|booking| booking.start());
        let promised: Vec<_> = queue.requests().filter_map(|job| Some((job.job(), due(queue, job.job())?))).collect();
        let limit = request.time_limit().checked_add(span(ticks)).unwrap_or(Span::MAX);
        let is_late = promised.iter().any(|&(_, start)| start <= cluster.now());
        if !is_late && queue.set_time_limit(request.job(), limit, cluster).is_ok() {
            scheduler.schedule();
            for (job, start) in promised {
                prop_assert!(due(&scheduler.queue, job).is_none_or(|now| now <= start), "job {}", job);
            }
        }
    }
}
