//! One look at the queue: the cluster, and who hears of the decisions.

use std::collections::VecDeque;

use super::Decision;
use crate::cluster::{Cluster, Proposal, Refusal, Start};
use crate::placement::Placement;
use crate::request::{JobId, Request};

/// Limits that somebody else keeps, and that a pass must heed between one start and the next.
pub(crate) trait Gate {
    /// A job that is not admitted leaves the queue, with no decision.
    fn admits(&self, job: JobId) -> bool;

    fn started(&mut self, job: JobId);
}

pub(super) struct Pass<'a> {
    pub(super) gate: Option<&'a mut (dyn Gate + 'static)>,
    /// Hears of each job that is placed.
    pub(super) goes_on: &'a mut dyn FnMut(JobId) -> bool,
    pub(super) is_stopped: bool,
    pub(super) cluster: &'a mut Cluster,
    pub(super) placement: &'a mut Placement,
    pub(super) decisions: &'a mut VecDeque<Decision>,
}

impl Pass<'_> {
    #[inline]
    pub(super) fn admits(&self, request: &Request) -> bool {
        self.gate.as_ref().is_none_or(|gate| gate.admits(request.job()))
    }

    /// Places the job if it fits now, and says whether it has left the queue.
    #[inline]
    pub(super) fn place(&mut self, request: &Request) -> bool {
        self.cluster.has_amounts_for(request) && self.place_on_nodes(request)
    }

    fn place_on_nodes(&mut self, request: &Request) -> bool {
        let proposal = self.cluster.try_propose(request, self.placement);
        proposal.map(|proposal| self.commit(proposal)).is_some()
    }

    /// Returns false if the job is refused instead, as one whose id is in use is.
    pub(super) fn commit(&mut self, proposal: Proposal) -> bool {
        if let Some(proposal) = self.cluster.displace_under_limits(&proposal) {
            return self.preempt(proposal);
        }
        let job = proposal.request().job();
        let outcome = self.cluster.commit(proposal);
        self.announce(job, outcome)
    }

    /// Like [`Self::commit`], for a proposal whose victims may be guaranteed work.
    pub(super) fn preempt(&mut self, proposal: Proposal) -> bool {
        let job = proposal.request().job();
        let outcome = self.cluster.preempt(proposal);
        self.announce(job, outcome)
    }

    /// Takes back a job that this pass has placed and then preempted.
    pub(super) fn retract(&mut self, victim: JobId) {
        let is_its = |decision: &Decision| matches!(*decision, Decision::Placed { job, .. } if job == victim);
        if let Some(position) = self.decisions.iter().rposition(is_its) {
            self.decisions.remove(position);
        }
        self.cluster.retract(victim);
    }

    fn announce(&mut self, job: JobId, outcome: Result<Start, Refusal>) -> bool {
        let is_placed = outcome.is_ok();
        if let Some(gate) = self.gate.as_mut().filter(|_| is_placed) {
            gate.started(job);
        }
        self.is_stopped |= is_placed && !(self.goes_on)(job);
        self.decisions.push_back(match outcome {
            Ok(start) => Decision::Placed { job, start },
            Err(refusal) => Decision::Refused { job, refusal },
        });
        is_placed
    }
}
