//! The cluster with no jobs on it, which shows what reservations and outages alone do to a job.

use allotter::cluster::Refusal;
use allotter::{Cluster, Placement, Request, Span, Time};

use super::futures::Starts;
use super::moment::Moment;

pub(super) struct Idle {
    cluster: Cluster,
    placement: Placement,
}

impl Moment<'_> {
    /// `None` if no reservation or outage could be in a job's way.
    pub(super) fn idle(&self) -> Option<Idle> {
        let (own, outages) = (&self.log.scenario.cluster, self.log.outages(self.now));
        let mut cluster = (!own.plan().is_empty() || !outages.is_empty()).then(|| own.clone())?;
        for (node, _) in outages {
            cluster.drain_node(node).ok();
        }
        Some(Idle { cluster, placement: Placement::first_fit() })
    }

    /// Puts off each of the waiting jobs' `starts` that a miss has moved into a reservation, until that leaves it room.
    pub(super) fn clear_reservations(&self, starts: &mut [Starts]) {
        let Some(mut idle) = self.idle() else { return };
        let mut all: Vec<(&mut Span, &Request)> = Vec::new();
        for (Starts { earliest, likely, latest, .. }, job) in
            starts.iter_mut().zip(&self.jobs[self.running..])
        {
            all.extend(
                [earliest, likely, latest]
                    .into_iter()
                    .flatten()
                    .map(|start| (start, job.request())),
            );
        }
        all.sort_by_key(|(start, _)| **start);
        for (start, request) in all {
            if let Some(Refusal::NotNow { from: Some(from), .. }) =
                idle.refusal(request, self.now.saturating_add(*start))
            {
                *start = from.saturating_since(self.now).max(*start);
            }
        }
        for Starts { earliest, likely, latest, .. } in starts {
            *likely = likely.and((*likely).max(*earliest));
            *latest = latest.and((*latest).max(*likely));
        }
    }
}

impl Idle {
    /// Why a job could not start at `time` even here. Times must not go back.
    pub(super) fn refusal(&mut self, request: &Request, time: Time) -> Option<Refusal> {
        self.cluster.advance(time).ok()?;
        self.cluster.propose(request, &mut self.placement).err()
    }

    pub(super) fn cluster(&self) -> &Cluster {
        &self.cluster
    }
}
