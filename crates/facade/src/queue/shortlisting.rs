//! Moving jobs between their backlogs and the waiting room of a queue that has a [shortlist](super::shortlist).

use super::backlog::Backlog;
use super::held::HeldJobs;
use super::job::WaitingJob;
use super::rules::{self, Hold};
use super::shortlist::{Judge, Listed};
use super::{Decision, Queue};
use crate::cluster::Cluster;
use crate::request::{JobId, Request};

/// In one pass, so many jobs that have waited look for victims again. Each search looks at all the job's nodes.
const MOST_PREEMPTORS: usize = 32;

/// The queue's answers to its shortlist.
struct Rules<'a> {
    held: &'a mut HeldJobs,
    backlog: &'a Backlog,
    cluster: &'a Cluster,
}

impl Queue {
    /// Takes the jobs off the shortlist that have left the queue since there were `decided` decisions, and those that their
    /// starts have put over a limit. Returns whether there were any of the latter.
    pub(super) fn prune_shortlist(&mut self, decided: usize, cluster: &Cluster) -> bool {
        let Some(shortlist) = &mut self.shortlist else { return false };
        let mut has_charged = false;
        for &(Decision::Placed { job, .. } | Decision::Refused { job, .. }) in
            self.decisions.iter().skip(decided)
        {
            shortlist.remove(job);
            has_charged |=
                cluster.job(job).is_some_and(|job| !job.request().named_charges().is_empty());
        }
        if !has_charged {
            return false;
        }
        let shortlisted: Vec<_> = shortlist.iter().collect();
        let check = |id| Some((id, rules::check(&self.find(id)?.request, cluster.now(), cluster)?));
        let stopped: Vec<_> = shortlisted.into_iter().filter_map(check).collect();
        for &(id, hold) in &stopped {
            if let Some(job) = self.take(id) {
                self.set_aside(job, hold);
            }
        }
        !stopped.is_empty()
    }

    /// Moves the jobs that are now on the shortlist into the backlogs, and those that have gone off it out. Returns whether there
    /// were any.
    pub(super) fn fill_shortlist(&mut self, cluster: &Cluster) -> bool {
        let Some(shortlist) = &mut self.shortlist else { return false };
        let depth = Hold::Depth(shortlist.depths());
        let changes =
            shortlist.fill(&mut Rules { held: &mut self.held, backlog: &self.guaranteed, cluster });
        for &(id, listed) in &changes {
            let Some(job) = self.take(id) else { continue };
            if listed.is_none() {
                self.held.insert(job, depth);
            } else if let Err(refusal) = cluster.check(&job.request) {
                self.refuse(job, refusal, cluster);
            } else {
                let starts_only = listed == Some(Listed::StartsOnly);
                self.backlog_mut(job.rank.tier())
                    .push(WaitingJob { starts_only, ..job.into_arrival() });
            }
        }
        !changes.is_empty()
    }

    /// Has the first jobs that could preempt others tried again, since a walk comes by itself only to those that fit in free room.
    pub(super) fn wake_preemptors(&mut self, cluster: &Cluster) {
        let keys = self.order.keys().filter(|keys| keys.has_victims());
        let Some((keys, shortlist)) = keys.zip(self.shortlist.as_ref()) else { return };
        let could_preempt = |&id: &JobId| {
            self.guaranteed.get(id).is_some_and(|job| keys.could_preempt(&job.request, cluster))
        };
        for id in shortlist.iter().filter(could_preempt).take(MOST_PREEMPTORS).collect::<Vec<_>>() {
            self.guaranteed.wake(id);
        }
    }
}

impl Judge for Rules<'_> {
    fn admits(&mut self, id: JobId) -> bool {
        let Some((job, Hold::Depth(_))) = self.held.get(id) else { return false };
        let hold = rules::check(&job.request, self.cluster.now(), self.cluster);
        hold.inspect(|&hold| self.held.set_hold(id, hold)).is_none()
    }

    /// A reservation's jobs have nodes of their own.
    fn shuts_out(&mut self, ahead: JobId, job: JobId) -> bool {
        let request = |id| {
            let job = self.backlog.get(id).or_else(|| Some(self.held.get(id)?.0))?;
            Some(&job.request).filter(|request| request.reservation().is_none())
        };
        let covers = |ahead: &Request, job: &Request| match (ahead.eligible(), job.eligible()) {
            (Some(all), Some(some)) => {
                some.len() <= all.len() && some.iter().all(|node| all.contains(node))
            }
            (all, _) => all.is_none(),
        };
        request(ahead).zip(request(job)).is_some_and(|(ahead, job)| {
            !job.any_alternative(|job| !ahead.any_alternative(|ahead| covers(ahead, job)))
        })
    }
}
