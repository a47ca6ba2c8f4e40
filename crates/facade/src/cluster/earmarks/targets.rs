//! Finding the nodes that shares can move to.
//!
//! The shares that are in a job's way on one node go to one other node together. That node's work must leave them room, so a move takes
//! nothing from the reservation, from a running job or from a booking. If no node has room, a reservation's job can have them change places
//! with the shares on one of that reservation's nodes.

use std::cmp::Reverse;

use hashbrown::HashSet;
use opportunistic::{Class, ContainerState, NodeId};
use resource_types::{Interval, Resource, Span, Time};
use rle_plan::Reservation;

use super::moves::{Move, Moves};
use super::{Profile, Share, Work};
use crate::cluster::pool::Commitment;
use crate::cluster::{Cluster, FAR_FUTURE};
use crate::node::{Node, NodeStatus, job_of};
use crate::placement::Site;
use crate::request::{GPU, Request};

/// One search for the moves that make room for a job.
#[derive(Clone, Copy)]
pub(super) struct Mover<'a, 'work> {
    pub(super) cluster: &'a Cluster,
    pub(super) request: &'a Request,
    /// The shares that hold something in its window are the ones that move.
    pub(super) commitment: &'a Commitment,
    /// Where the job is to run, if that is known yet.
    pub(super) sites: &'a [Site],
    pub(super) work: Work<'work>,
    /// Whether a node will also do that has room only once its work, or other reservations, have ended.
    pub(super) may_wait: bool,
}

impl Mover<'_, '_> {
    /// The moves that take the shares off all `sources`, each to a node of its own. The largest choose first.
    pub(super) fn moves_off(self, sources: &[NodeId]) -> Option<Moves> {
        let mut taken: HashSet<_> = sources.iter().copied().collect();
        let mut steps: Vec<_> = sources.iter().map(|&from| self.step_off(from)).collect();
        steps.sort_by_cached_key(|step| {
            let size: Resource = step.shares.iter().map(|share| &share.most).sum();
            Reverse((size.get(GPU), size.cpu(), size.memory()))
        });
        let mut moves: Vec<Move> = Vec::new();
        for step in steps {
            let excused = self.cluster.companions_in_use(step.from, &step.shares, self.work);
            // No node before the one that took the last such shares can take these.
            let is_like_last = |last: &&Move| {
                last.during.start() == Time::MIN && last.shares == step.shares && excused.is_zero()
            };
            let tried = moves.last().filter(is_like_last).map(|last| last.to);
            let is_open =
                |node: &&Node| matches!(self.work, Work::None) || node.status() == NodeStatus::Open;
            let targets =
                self.cluster.nodes().filter(|node| is_open(node) && !taken.contains(&node.id()));
            let untried = targets.clone().filter(|node| Some(node.id()) > tried);
            let found = match self
                .at_once(&step, untried, &excused)
                .or_else(|| self.later(&step, targets.clone(), &excused))
            {
                Some((to, during)) => vec![Move { to, during, ..step }],
                None => self.exchange(&step, targets)?.into(),
            };
            taken.insert(found[0].to);
            moves.extend(found);
        }
        Some(Moves(moves))
    }

    /// A move of the shares that are in the way on node `from`, which has yet to be given its new node and times.
    fn step_off(self, from: NodeId) -> Move {
        Move { from, to: from, shares: self.shares_on(from), during: Interval::ALL }
    }

    /// The shares on `node` that are in the job's way. An endless series that takes over from one of them goes with it, or it would seem
    /// that the new node is free for good in the end.
    fn shares_on(self, node: NodeId) -> Vec<Share> {
        let Self { cluster, commitment, .. } = self;
        let profile = cluster.earmarks.profile(node);
        let mut shares: Vec<_> = profile
            .into_iter()
            .flat_map(|profile| profile.pooled_in(commitment.window))
            .cloned()
            .collect();
        let times = |share: &Share| cluster.plan().get(share.reservation);
        let takes_over = |sequel: &&Share| {
            let start =
                times(sequel).filter(|times| times.end() == Time::MAX).map(Reservation::start);
            let ends_before = |times: &Reservation| {
                Some(times.end()) <= start && times.occurrences(Interval::ALL).nth(1).is_some()
            };
            start.is_some()
                && !shares.contains(sequel)
                && shares
                    .iter()
                    .any(|share| share.most == sequel.most && times(share).is_some_and(ends_before))
        };
        let sequels = cluster.earmarks.pooled_on(node).filter(takes_over);
        shares.extend(sequels.cloned().collect::<Vec<_>>());
        shares
    }

    /// The first of `targets` that can take the shares of `step` now, and for how long.
    fn at_once<'n>(
        self,
        step: &Move,
        targets: impl Iterator<Item = &'n Node>,
        excused: &Resource,
    ) -> Option<(NodeId, Interval)> {
        let Self { cluster, work, .. } = self;
        let first = cluster.first_held(step.shares.first()?, Time::MIN)?;
        let instant = Interval::starting(first.0, Span::from_millis(1)).ok()?;
        if matches!(work, Work::Planned(_)) && !cluster.forecast().fits(&first.1, instant) {
            return None;
        }
        targets
            .filter(|node| cluster.may_take(node, &first, work))
            .find_map(|node| self.stay_on(node, step, Time::MIN, excused))
    }

    /// The one of `targets` that can take the shares of `step` soonest, and when.
    fn later<'n>(
        self,
        step: &Move,
        targets: impl Iterator<Item = &'n Node>,
        excused: &Resource,
    ) -> Option<(NodeId, Interval)> {
        let cluster = self.may_wait.then_some(self.cluster)?;
        let times = targets.flat_map(|node| {
            let work = cluster.end_of_work(node, self.work);
            let reservations =
                cluster.earmarks.profile(node.id()).and_then(|profile| profile.last_end());
            [work, reservations.filter(|_| reservations > work)]
                .into_iter()
                .flatten()
                .map(move |at| (at, node))
        });
        let mut times: Vec<_> = times.collect();
        times.sort_by_key(|&(at, _)| at);
        let mut times = times.into_iter().take_while(|&(at, _)| self.holds_after(step, at));
        times.find_map(|(at, node)| self.stay_on(node, step, at, excused))
    }

    /// For how long from `at` on `node` can take the shares of `step`, if that is long enough for the job: for good, or else, if
    /// they come at once, until the reservation begins that they would not fit beside.
    fn stay_on(
        self,
        node: &Node,
        step: &Move,
        at: Time,
        excused: &Resource,
    ) -> Option<(NodeId, Interval)> {
        let can_stay = |end| {
            Interval::new(at, end)
                .is_ok_and(|during| self.can_take(node, step, during, &[], excused))
        };
        let end = if can_stay(Time::MAX) {
            Time::MAX
        } else if at == Time::MIN {
            let ends = self.ends_of_stay(node, step)?;
            ends.first().filter(|&&end| can_stay(end))?;
            *ends[..ends.partition_point(|&end| can_stay(end))].last()?
        } else {
            return None;
        };
        Some((node.id(), Interval::new(at, end).ok()?))
    }

    /// The times, in order, at which the shares of `step` could leave `node` again: before each share there first holds something, but
    /// after they have held something themselves and the job could have ended.
    fn ends_of_stay(self, node: &Node, step: &Move) -> Option<Vec<Time>> {
        let Self { cluster, request, commitment: Commitment { window, .. }, .. } = self;
        let opens = |share: &Share| Some(cluster.first_held(share, Time::MIN)?.0);
        let first = step.shares.iter().filter_map(opens).min()?;
        let needed = window.start().saturating_add(request.time_limit()).min(window.end());
        // Shares do not go back in the middle of an occurrence.
        let before_occurrence = |time: Time| {
            let open = step.shares.iter().filter_map(|share| {
                let instant = Interval::starting(time, Span::from_millis(1)).ok()?;
                cluster.plan().get(share.reservation)?.occurrences(instant).next()
            });
            open.map(|(during, _)| during.start()).fold(time, Time::min)
        };
        let starts = cluster.earmarks.profile(node.id())?.shares().filter_map(opens);
        let mut ends: Vec<_> =
            starts.map(before_occurrence).filter(|&end| end > first && end >= needed).collect();
        ends.sort_unstable();
        Some(ends)
    }

    /// The two moves by which the shares of `step` change places with those on a node of the job's own reservation.
    fn exchange<'n>(
        self,
        step: &Move,
        targets: impl Iterator<Item = &'n Node>,
    ) -> Option<[Move; 2]> {
        let Self { cluster, work, .. } = self;
        let (own, source) = (self.request.reservation()?, cluster.node(step.from)?);
        let can_take = |node, step: &Move, during, leaving: &Move| {
            let excused = cluster.companions_in_use(step.from, &step.shares, work);
            self.can_take(node, step, during, &leaving.shares, &excused)
        };
        let targets = targets.filter(|node| cluster.earmarks.has_share(node.id(), own));
        let exchanges = targets.filter_map(|node| {
            let back = self.step_off(node.id());
            let drained = cluster.end_of_work(node, work).max(cluster.end_of_work(source, work));
            let drained = drained.filter(|&at| self.may_wait && self.holds_after(step, at));
            let mut times =
                [Time::MIN].into_iter().chain(drained).flat_map(|at| Interval::new(at, Time::MAX));
            let during = times.find(|&during| {
                can_take(node, step, during, &back) && can_take(source, &back, during, step)
            })?;
            Some([
                Move { to: node.id(), during, ..step.clone() },
                Move { to: step.from, during, ..back },
            ])
        });
        exchanges.min_by_key(|[step, _]| step.during.start())
    }

    fn holds_after(self, step: &Move, time: Time) -> bool {
        step.shares.iter().any(|share| self.cluster.first_held(share, time).is_some())
    }

    /// Whether `node` has room for the shares of `step` throughout `during`, beside its work, the job, and the shares there that are not `leaving`.
    /// Its work may have taken what is `excused`.
    fn can_take(
        self,
        node: &Node,
        step: &Move,
        during: Interval,
        leaving: &[Share],
        excused: &Resource,
    ) -> bool {
        let Self { cluster, request, commitment, work, .. } = self;
        let rest = cluster.rest_of_time().and_then(|rest| rest.intersection(during));
        let Some((profile, rest)) = cluster.profile_after(node, step, during, leaving).zip(rest)
        else {
            return false;
        };
        let sites: Vec<_> =
            self.sites.iter().filter(|site| site.node == node.id()).cloned().collect();
        let has_room_for_job = || {
            // A job that is not about to start is booked after the work, whatever that is.
            let work = if self.may_wait { Work::None } else { work };
            let own = commitment.draw(profile.capacity()).into_iter().collect();
            let stretches = cluster.stretches(
                node,
                &profile,
                commitment.window,
                own,
                work,
                Some(request.job()),
            );
            stretches.into_iter().all(|stretch| stretch.for_job(request).spares(request, &sites))
        };
        cluster
            .stretches(node, &profile, rest, Vec::new(), work, None)
            .iter()
            .all(|stretch| stretch.lacks().fits_in(excused))
            && (sites.is_empty() || has_room_for_job())
    }
}

impl Cluster {
    /// What would be held on `node` without the shares that are `leaving`, and with those of `step` throughout `during`; `None` if they do not fit.
    pub(super) fn profile_after(
        &self,
        node: &Node,
        step: &Move,
        during: Interval,
        leaving: &[Share],
    ) -> Option<Profile> {
        let own = self.earmarks.profile(node.id());
        let mut profile =
            own.map_or_else(|| Profile::new(node.spec().capacity()), |own| Profile::clone(own));
        profile.remove(|share| leaving.contains(share));
        let fits = self.arrivals(node, step, during).all(|share| {
            self.plan()
                .get(share.reservation)
                .is_some_and(|times| profile.insert(share, times, self.now))
        });
        fits.then_some(profile)
    }

    /// The shares of `step` as they are on `node` throughout `during`. What they keep along with their devices follows the size of that node,
    /// but does not grow if it has given way to another reservation.
    pub(super) fn arrivals(
        &self,
        node: &Node,
        step: &Move,
        during: Interval,
    ) -> impl Iterator<Item = Share> {
        step.shares.iter().filter_map(move |share| {
            let mut share = share.within(during)?;
            share.makes_way |= during.start() > self.now;
            if !share.companions.is_zero() {
                let due = |node| {
                    self.companions(share.reservation, share.most.get(GPU), &self.lasting(node))
                };
                let is_whole = due(self.node(step.from)?).fits_in(&share.companions);
                share.companions =
                    if is_whole { due(node) } else { due(node).each_min(&share.companions) };
            }
            Some(share)
        })
    }

    /// What work with no limit, such as an agent that runs on every node, has of the types that `shares` keep along with their devices on
    /// node `from`. The node that takes them may lack as much.
    fn companions_in_use(&self, from: NodeId, shares: &[Share], work: Work<'_>) -> Resource {
        let types =
            shares.iter().fold(Resource::ZERO, |types, share| types.each_max(&share.companions));
        let named = shares.iter().fold(Resource::ZERO, |named, share| named.each_max(&share.most));
        let node = self.node(from).filter(|_| !types.is_zero() && matches!(work, Work::Planned(_)));
        let endless = node
            .map_or(Resource::ZERO, |node| {
                self.held_by(node, |job| job.is_endless() && !job.request.is_permanent())
            })
            .in_types_of(&types);
        endless.saturating_sub(&endless.in_types_of(&named))
    }

    /// The first time, from now and from `time` on, at which a share holds something, and what it holds then of the types that its reservation names.
    fn first_held(&self, share: &Share, time: Time) -> Option<(Time, Resource)> {
        let rest = Interval::new(time.max(self.now), Time::MAX).ok()?.intersection(share.during)?;
        let (during, size) = self.plan().occurrences(share.reservation, rest).next()?;
        Some((during.start().max(rest.start()), share.of(&size).in_types_of(&size)))
    }

    /// A quick test, which is false only if `node` cannot take a share that holds this much at this time.
    fn may_take(&self, node: &Node, (time, amounts): &(Time, Resource), work: Work<'_>) -> bool {
        let earmarks = self
            .earmarks
            .before(node.id(), Time::MAX)
            .filter(|earmarks| earmarks.first.contains(*time));
        let unheld = earmarks.map_or(node.spec().capacity(), |earmarks| &earmarks.left);
        let Work::Planned(_) = work else { return amounts.fits_in(unheld) };
        let mut needed = amounts.clone();
        needed.fits_in(unheld)
            && node.queue().containers_in(ContainerState::Running(Class::Guaranteed)).all(
                |resident| {
                    let job = self.job(job_of(resident.id()));
                    if job.is_some_and(|job| {
                        job.planned_end() > Some(*time) && job.request.reservation().is_none()
                    }) {
                        needed = needed.saturating_add(resident.size());
                    }
                    needed.fits_in(unheld)
                },
            )
    }

    /// A time after now by which the jobs and bookings on `node` that have limits have ended.
    fn end_of_work(&self, node: &Node, work: Work<'_>) -> Option<Time> {
        let Work::Planned(booked) = work else { return None };
        let running = node.jobs().filter_map(|job| self.job(job)?.planned_end());
        let bookings =
            booked(node.id()).into_iter().filter_map(|(_, booking)| Some(booking.window()?.end()));
        running
            .chain(bookings)
            .filter(|&end| end < FAR_FUTURE)
            .chain(self.now.checked_add(Span::from_millis(1)))
            .max()
    }
}
