//! Saying what a job waits for.

use resource_types::Time;

use super::backlog::Backlog;
use super::bookings::BookedJob;
use super::job::{JobKey, WaitingJob};
use super::rank::Rank;
use super::rules::{self, Hold};
use super::{Booking, Policy, Queue, Wait};
use crate::cluster::{Cluster, FAR_FUTURE, Obstacle, Overdraft, Proposal, Refusal, window};
use crate::placement::{Placement, Site, by_node};
use crate::request::{DEFAULT_TENANT, JobId, Request, Tier};
use crate::tenants::NoReclaim;

impl Queue {
    /// Says why a job was left waiting by the last [`schedule`](Self::schedule); `None` if it is not here.
    ///
    /// It costs a [`Cluster::propose`] and a look at the bookings in its way, and with tenants at each user's next job.
    pub fn explain(
        &self,
        job: JobId,
        cluster: &Cluster,
        placement: &mut Placement,
    ) -> Option<Wait> {
        let waiting = self.find(job)?;
        if let Some(conditions) = self.conditions(job) {
            return Some(
                conditions
                    .unmet_at(cluster.now())
                    .map_or(Wait::Ready, |unmet| Wait::Conditions { unmet }),
            );
        } else if let Some(wait) = self.lines.explain(job, cluster) {
            return Some(wait);
        }
        match self.hold_of(waiting, cluster) {
            Some(Hold::Parked { .. }) => {
                return Some(
                    cluster
                        .check(&waiting.request)
                        .map_or_else(|refusal| Wait::Parked { refusal }, |()| Wait::Ready),
                );
            }
            Some(hold) => return Some(Wait::PassedOver { reason: hold.describe(cluster) }),
            None => {}
        }
        let (tier, booking) = (waiting.rank.tier(), self.booking(job));
        let backlog = self.backlog(tier);
        let Some(key) = backlog.lists().key(job) else { return Some(Wait::Ready) };
        let limit = |request: &Request| {
            let (tenant, excess) = cluster.excess(overdraft(backlog, key, request, cluster)?)?;
            Some(Wait::Limit { tenant, excess })
        };
        let Some(within_limits) = waiting.request.narrowed(|request| limit(request).is_none())
        else {
            return waiting.request.find_alternative(limit);
        };
        let is_fifo = self.policy == Policy::Fifo && tier != Tier::Reserved;
        let head = first_rival(backlog, key, is_fifo, cluster).filter(|head| head.id() != job);
        let turn = |refusal: Option<Refusal>| {
            let head = &head.filter(|head| head.account != waiting.account)?.request;
            let (tenant, user) =
                (head.tenant().unwrap_or(DEFAULT_TENANT).into(), head.user().map(Into::into));
            let no_reclaim =
                refusal.as_ref().and_then(|refusal| no_reclaim(waiting, refusal, cluster));
            Some(Wait::Turn { head: head.job(), tenant, user, refusal, no_reclaim })
        };
        let proposal = match cluster.propose_beside_earmarks(&within_limits, placement) {
            Ok(proposal) => proposal,
            Err(_)
                if let Some(limit) = waiting.request.find_alternative(|request| {
                    limit(request).filter(|_| cluster.try_propose(request, placement).is_some())
                }) =>
            {
                return Some(limit);
            }
            Err(refusal)
                if let Some(turn) = turn(Some(refusal.clone())).filter(|_| !refusal.is_never()) =>
            {
                return Some(turn);
            }
            Err(refusal) => {
                let no_reclaim = no_reclaim(waiting, &refusal, cluster);
                return Some(Wait::Room { refusal, booking, no_reclaim });
            }
        };
        let delays = self.first_delayed_by(waiting, &proposal, cluster);
        let has_standing = backlog.bookings().get(key).is_some();
        Some(match (delays, head) {
            _ if self.policy == Policy::Conservative && (delays.is_some() || has_standing) => {
                Wait::Booked { start: booking.as_ref().and_then(Booking::start), booking, delays }
            }
            (Some((head, due)), _) => Wait::WouldDelay { head, due, booking },
            _ if let Some(turn) = turn(None) => turn,
            (None, Some(head)) if is_fifo => Wait::Behind { head: head.id() },
            _ => Wait::Ready,
        })
    }

    /// Whether one of the caller's counters holds a waiting job back.
    #[cfg(feature = "sim")]
    pub(crate) fn awaits_counter(&self, job: JobId, cluster: &Cluster) -> bool {
        match self.find(job).and_then(|job| self.hold_of(job, cluster)) {
            Some(Hold::Counter(counter)) => !cluster.counters()[counter].is_site_limit(),
            _ => self.lines.explain(job, cluster).is_some(),
        }
    }

    /// Whether a waiting job would pass a limit of its tenants, or a counter that it charges.
    #[cfg(feature = "sim")]
    pub(crate) fn is_over_limit(&self, job: JobId, cluster: &Cluster) -> bool {
        let is_over = |job: &WaitingJob| {
            let backlog = self.backlog(job.rank.tier());
            matches!(rules::check(&job.request, cluster.now(), cluster), Some(Hold::Counter(_)))
                || backlog.lists().key(job.id()).is_some_and(|key| {
                    !job.request.any_alternative(|request| {
                        overdraft(backlog, key, request, cluster).is_none()
                    })
                })
        };
        !cluster.counters().is_empty() && self.find(job).is_some_and(is_over)
    }

    /// What holds a job back whatever room there is. A pass asks the rules only of the jobs that it tries, so they are
    /// asked again here.
    fn hold_of(&self, job: &WaitingJob, cluster: &Cluster) -> Option<Hold> {
        match self.held.get(job.id()) {
            Some((_, hold @ Hold::Parked { .. })) => Some(hold),
            _ if self.lines.place(job.id()).is_some() => None,
            held => {
                rules::check(&job.request, cluster.now(), cluster).or(held.map(|(_, hold)| hold))
            }
        }
    }

    /// The booked job that `proposal` would run into first, and when that is due.
    fn first_delayed_by(
        &self,
        job: &WaitingJob,
        proposal: &Proposal,
        cluster: &Cluster,
    ) -> Option<(JobId, Time)> {
        let (bookings, request, now) =
            (self.guaranteed.bookings(), proposal.request(), cluster.now());
        let window =
            window(now, request.time_limit()).filter(|_| request.tier() != Tier::Opportunistic)?;
        let is_heeded = |other: &BookedJob| match self.policy {
            Policy::Conservative => other.rank != job.rank,
            _ => other.rank < job.rank,
        };
        let is_in_the_way = |other: &&BookedJob| {
            let booked = other.standing.occupancy();
            is_heeded(other)
                && booked.is_some_and(|booked| booked.start <= now || booked.overlaps(window))
        };
        let mut sites = proposal.sites().to_vec();
        sites.sort_by_key(Site::node);
        let clash = by_node(&sites)
            .filter_map(|sites| {
                bookings.first_clash(request, sites, window, |_, other| is_heeded(other))
            })
            .min();
        let near = by_node(&sites)
            .flat_map(|sites| bookings.on_node(sites[0].node()))
            .filter_map(|&key| bookings.get(key));
        let order = |other: &&BookedJob| {
            let start = other.standing.due();
            (clash.is_none_or(|clash| start.max(now) < clash), start, other.rank.clone())
        };
        // A booking on other nodes can hold a job back only through the pooled amounts that reservations leave.
        let far = || {
            let all = bookings.by_start().take_while(|_| !cluster.plan().is_empty());
            all.filter_map(|(_, key)| bookings.get(key))
                .filter(is_in_the_way)
                .min_by_key(|other| (other.standing.due(), &other.rank))
        };
        let other = near.filter(is_in_the_way).min_by_key(order).or_else(far)?;
        Some((
            other.request.job(),
            Some(other.standing.due()).filter(|&due| due < FAR_FUTURE).unwrap_or(Time::MAX),
        ))
    }
}

/// Why a job that has been refused room does not reclaim it. `None` if reclaim is off, or is not for the job's tier.
fn no_reclaim(job: &WaitingJob, refusal: &Refusal, cluster: &Cluster) -> Option<NoReclaim> {
    let accounts = cluster.accounts().filter(|accounts| accounts.tenants().reclaims())?;
    let user = accounts
        .find_user(job.request.owner())
        .filter(|_| job.rank.tier() == Tier::Guaranteed && !refusal.is_never())?;
    let short = match refusal.obstacle() {
        Obstacle::ClusterShort { shortfall } | Obstacle::NodeShort { shortfall } => {
            Some(shortfall.kind())
        }
        _ => None,
    };
    Some(
        match (
            accounts.why_no_reclaim(user, &job.request, short, cluster.capacity()),
            cluster.displacer_of(job.id()),
        ) {
            _ if !job.request.may_preempt() => NoReclaim::NeverPreempts,
            (NoReclaim::TooLittleBorrowed, Some(by)) => NoReclaim::Displaced { by },
            (reason, _) => reason,
        },
    )
}

/// The nearest limit of its tenants that a job would pass as `request`, which is one of its alternatives.
fn overdraft(
    backlog: &Backlog,
    key: JobKey,
    request: &Request,
    cluster: &Cluster,
) -> Option<Overdraft> {
    let job = Some(&backlog.lists()[key])
        .filter(|job| job.account.is_some() && backlog.turns(cluster).is_some())?;
    // Opportunistic work counts only against a job that may not preempt it.
    let beside_all = || {
        cluster
            .limit_overdraft(request, |_, counter| counter.used)
            .filter(|_| !request.may_preempt())
    };
    backlog.bookings().limits().overdraft_of(job, request, key, cluster).or_else(beside_all)
}

/// Under `fifo`, the job that goes next. Otherwise, for a job that awaits a turn, the first in turn that could use one of
/// its nodes.
fn first_rival<'a>(
    backlog: &'a Backlog,
    key: JobKey,
    is_fifo: bool,
    cluster: &Cluster,
) -> Option<&'a WaitingJob> {
    let lists = backlog.lists();
    if is_fifo && cluster.tenants().is_none() {
        return lists.arrivals().first().map(|(_, key)| &lists[key]);
    }
    let (turns, tier) =
        (backlog.turns(cluster).filter(|_| lists[key].rank.awaits_turn())?, lists[key].rank.tier());
    let lanes: Vec<_> = if is_fifo {
        (0..lists.lanes().len()).collect()
    } else {
        lists.lanes()[lists.lane_of(key)?].overlaps().into()
    };
    let mut rivals = Vec::new();
    for jobs in lanes.into_iter().map(|lane| lists.in_lane(lane)) {
        // A lane has its jobs with turns first, and then the others user by user. The first that is within its limits stands
        // for the rest of its user's.
        let mut next = jobs.after(&Rank::FRONT).filter(|(rank, _)| rank.tier() == tier);
        while let Some((rank, other)) = next {
            let is_blocked = rank.awaits_turn()
                && lists[other].account.is_some_and(|user| turns.is_blocked(user, tier));
            let is_within = !is_blocked
                && backlog.bookings().limits().overdraft(&lists[other], other, cluster).is_none();
            if is_within {
                rivals.push(&lists[other]);
            }
            next = match (is_within, rank.awaits_turn()) {
                (true, false) => None,
                (false, _) if !is_blocked => jobs.after(rank),
                _ => jobs.after(&rank.next_user()),
            };
        }
    }
    turns.first_of(rivals, tier, cluster)
}
