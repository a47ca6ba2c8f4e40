//! Saying what a job waits for.

use resource_types::{Interval, Span, Time};

use super::waiting::Waiting;
use super::{Booking, Policy, Queue, Wait};
use crate::cluster::{Cluster, FAR, Hold, Proposal, window};
use crate::placement::{Placement, Site};
use crate::request::{DEFAULT_TENANT, JobId, Tier};
use crate::tenants::Excess;

impl Queue {
    /// Says why a job was left waiting by the last [`schedule`](Self::schedule); `None` if it is not here.
    ///
    /// It costs O(n) and a [`Cluster::propose`].
    pub fn explain(
        &self,
        job: JobId,
        cluster: &Cluster,
        placement: &mut Placement,
    ) -> Option<Wait> {
        let waiting = self.find(job)?;
        if self.parking.jobs.get(job).is_some() {
            return Some(
                cluster
                    .check(&waiting.request)
                    .map_or_else(|refusal| Wait::Parked { refusal }, |()| Wait::Ready),
            );
        }
        let booking = waiting.hold().map(Booking::new);
        let backlog = self.backlog_of(waiting.request.tier());
        if let Some((tenant, excess)) = self.excess(waiting, cluster) {
            return Some(Wait::Limit { tenant: tenant.to_owned(), excess });
        }
        let ahead = backlog.first_ahead(waiting, cluster);
        let turn = |refusal| {
            let head = &ahead.filter(|head| head.account != waiting.account)?.request;
            let (tenant, user) =
                (head.tenant().unwrap_or(DEFAULT_TENANT).into(), head.user().map(Into::into));
            Some(Wait::Turn { head: head.job(), tenant, user, refusal })
        };
        let proposal = match cluster.propose(&waiting.request, placement) {
            Ok(proposal) => proposal,
            Err(refusal)
                if let Some(turn) = turn(Some(refusal.clone())).filter(|_| !refusal.is_never()) =>
            {
                return Some(turn);
            }
            Err(refusal) => return Some(Wait::Room { refusal, booking }),
        };
        let (tier, delays) = (waiting.request.tier(), self.delayed_by(waiting, &proposal, cluster));
        Some(match delays {
            _ if self.policy == Policy::Conservative
                && tier != Tier::Opportunistic
                && (delays.is_some() || waiting.booking.is_some()) =>
            {
                Wait::Booked { start: booking.as_ref().and_then(Booking::start), booking, delays }
            }
            Some((head, due)) => Wait::WouldDelay { head, due, booking },
            None if let Some(turn) = turn(None) => turn,
            None => {
                let first = || {
                    backlog
                        .jobs()
                        .min_by_key(|job| &job.rank)
                        .filter(|_| cluster.tenants().is_none())
                };
                let head = ahead.or_else(first).map(|head| head.request.job());
                let is_in_order = self.policy == Policy::Fifo && tier != Tier::Reserved;
                head.filter(|&head| is_in_order && head != job)
                    .map_or(Wait::Ready, |head| Wait::Behind { head })
            }
        })
    }

    #[cfg(feature = "sim")]
    pub(crate) fn is_over_limit(&self, job: JobId, cluster: &Cluster) -> bool {
        cluster.tenants().is_some()
            && self.find(job).is_some_and(|job| self.excess(job, cluster).is_some())
    }

    /// The nearest limit that a job would pass, and whose it is.
    fn excess<'a>(&self, waiting: &Waiting, cluster: &'a Cluster) -> Option<(&'a str, Excess)> {
        let (turns, accounts) =
            self.backlog_of(waiting.request.tier()).turns(cluster).zip(cluster.accounts())?;
        // Opportunistic work counts only against a job that may not preempt it.
        let beside_all =
            || accounts.excess(waiting.account?, &waiting.request, |id| accounts[id].usage.clone());
        let excess = turns
            .excess(waiting, accounts)
            .or_else(|| (!waiting.request.may_preempt()).then(beside_all)?);
        excess.map(|(tenant, excess)| (&*accounts[tenant].name, excess))
    }

    /// The booked job that `proposal` would run into first, and when that is due.
    fn delayed_by(
        &self,
        waiting: &Waiting,
        proposal: &Proposal,
        cluster: &Cluster,
    ) -> Option<(JobId, Time)> {
        let (request, now) = (&waiting.request, cluster.now());
        let window =
            window(now, request.time_limit()).filter(|_| request.tier() != Tier::Opportunistic)?;
        let is_heeded = |other: &&Waiting| match self.policy {
            Policy::Conservative => other.rank != waiting.rank,
            _ => other.rank < waiting.rank,
        };
        let others = self
            .guaranteed
            .jobs()
            .filter(is_heeded)
            .filter_map(|other| Some((other, other.hold()?)));
        let mut sites = proposal.sites().to_vec();
        sites.sort_by_key(Site::node);
        let shares_a_node = |hold: &Hold| {
            hold.nodes().any(|node| sites.binary_search_by_key(&node, Site::node).is_ok())
        };
        let is_short_by = |hold: &Hold| {
            let until =
                Interval::new(now, hold.start.max(now).saturating_add(Span::from_millis(1)));
            until.is_ok_and(|until| !self.guaranteed.future().has_room(request, &sites, until))
        };
        // A booking on other nodes can hold a job back only through the pooled amounts that reservations leave.
        let suspects = others.filter(|(_, hold)| {
            (hold.start <= now || hold.overlaps(window))
                && (shares_a_node(hold) || !cluster.plan().is_empty())
        });
        let (other, hold) = suspects.min_by_key(|&(other, hold)| {
            let is_near = shares_a_node(hold);
            (!(is_near && is_short_by(hold)), !is_near, hold.start, &other.rank)
        })?;
        Some((other.request.job(), if hold.start < FAR { hold.start } else { Time::MAX }))
    }
}
