//! One call of `schedule`: the cluster, and who hears of the decisions.

use std::collections::VecDeque;

use super::counters::{CounterLines, Place};
use super::job::WaitingJob;
use super::order::Keys;
use super::outcome::Decision;
use super::rules::Hold;
use super::run_times::RunTimes;
use crate::cluster::{Cluster, Proposal, Refusal, Start};
use crate::placement::Placement;
use crate::request::JobId;

pub(super) struct Pass<'a> {
    pub(super) cluster: &'a mut Cluster,
    pub(super) placement: &'a mut Placement,
    pub(super) decisions: &'a mut VecDeque<Decision>,
    pub(super) lines: &'a mut CounterLines,
    pub(super) run_times: Option<&'a mut RunTimes>,
    /// The keys of a Slurm site, while jobs run there that others could preempt.
    pub(super) preemption: Option<&'a dyn Keys>,
    /// The jobs that a rule has held back, which the queue sets aside afterwards.
    pub(super) held: Vec<(WaitingJob, Hold)>,
    /// The opportunistic jobs that it has placed, if guaranteed work is served again after them and may preempt them.
    pub(super) borrowers: &'a mut Option<Vec<WaitingJob>>,
    /// Hears of each job that is placed, and says whether the pass may go on.
    pub(super) goes_on: &'a mut dyn FnMut(JobId) -> bool,
    pub(super) is_stopped: bool,
}

impl Pass<'_> {
    /// Carries out a proposal whose victims, if any, are opportunistic. Returns false if the job is refused instead, as one
    /// whose id is in use is.
    #[inline]
    pub(super) fn commit(&mut self, job: &WaitingJob, proposal: Proposal) -> bool {
        if let Some(proposal) = self.cluster.displace_under_limits(&proposal) {
            return self.preempt(job, proposal);
        }
        let outcome = self.cluster.commit(proposal);
        self.announce(job, outcome)
    }

    /// Like [`Self::commit`], for a proposal whose victims may be guaranteed work.
    pub(super) fn preempt(&mut self, job: &WaitingJob, proposal: Proposal) -> bool {
        let outcome = self.cluster.preempt(proposal);
        self.announce(job, outcome)
    }

    /// Takes back a job that this pass has placed and then preempted for `successor`.
    pub(super) fn retract(&mut self, job: &WaitingJob, successor: JobId, is_displaced: bool) {
        let victim = job.id();
        self.lines.enter(job, Place::Free);
        let is_its = |decision: &Decision| matches!(*decision, Decision::Placed { job, .. } if job == victim);
        let position = self.decisions.iter().rposition(is_its);
        if let Some(Decision::Placed { start, .. }) =
            position.and_then(|position| self.decisions.remove(position))
        {
            self.cluster.retract(victim, successor, is_displaced, start);
        }
    }

    #[inline]
    fn announce(&mut self, waiting: &WaitingJob, outcome: Result<Start, Refusal>) -> bool {
        let (job, is_placed) = (waiting.id(), outcome.is_ok());
        if let Some(model) = self.run_times.as_mut().filter(|_| is_placed) {
            model.note_wait(self.cluster.now().saturating_since(waiting.submitted));
        }
        self.lines.forget(job);
        self.is_stopped |= is_placed && !(self.goes_on)(job);
        self.decisions.push_back(match outcome {
            Ok(start) => Decision::Placed { job, start },
            Err(refusal) => Decision::Refused { job, refusal },
        });
        is_placed
    }
}
