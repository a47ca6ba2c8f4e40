//! A node's future beside what reservations hold there.

use opportunistic::NodeId;
use resource_types::{Interval, Resource, Span, Time};

use super::{Future, LAST_BEFORE_FAR, by_node, with_far_future};
use crate::cluster::Cluster;
use crate::cluster::earmarks::{Profile, Stretch, least_room};
use crate::cluster::pool::Commitment;
use crate::node::Room;
use crate::placement::Site;
use crate::request::Request;

impl Future {
    /// What work and reservations leave of `node` throughout `window`, to a job with this commitment.
    pub(super) fn room_beside_earmarks(
        &self,
        cluster: &Cluster,
        request: &Request,
        commitment: &Commitment,
        node: NodeId,
        window: Interval,
    ) -> Option<Room> {
        let room = self.room(node, window, request.uses_devices())?;
        Some(least_room(room, None, self.stretches(cluster, request, commitment, node, window)))
    }

    /// Whether a job at `sites` would take nothing in `window` that a reservation keeps.
    pub(super) fn spares_earmarks(
        &self,
        cluster: &Cluster,
        request: &Request,
        commitment: &Commitment,
        sites: &[Site],
        window: Interval,
    ) -> bool {
        by_node(sites).all(|sites| {
            let earmarks = cluster.earmarks.before(sites[0].node, window.end());
            earmarks.is_none_or(|earmarks| {
                (commitment.cover.is_some() || !earmarks.shuts_out(request, window))
                    && self
                        .stretches(cluster, request, commitment, sites[0].node, window)
                        .iter()
                        .all(|stretch| stretch.spares(request, sites))
            })
        })
    }

    /// Given that some containers do not fit beside the work and the earmarks on `node` at `time`, returns a later time
    /// before which they do not. `None` means that they never do. `needed` is their amounts, unless they draw on a reservation.
    pub(super) fn next_beside_earmarks(
        &self,
        profile: &Profile,
        needed: Option<&Resource>,
        duration: Span,
        node: NodeId,
        time: Time,
    ) -> Option<Time> {
        let (future, rest) = (&self.nodes[node], Interval::new(time, Time::MAX).ok()?);
        let work_changes = future.next_change(time).filter(|&next| next < LAST_BEFORE_FAR);
        let next = work_changes.into_iter().chain(profile.next_change(time)).min()?;
        // Once the work no longer changes, a series of earmarks need not be gone through one by one.
        match needed.filter(|_| work_changes.is_none() && future.draws(rest).next().is_none()) {
            Some(needed) => {
                let (_, used) = future.steps(rest).next()?;
                profile.first_gap(&needed.saturating_add(&used).in_types_of(needed), duration, next)
            }
            None => Some(next),
        }
    }

    fn stretches(
        &self,
        cluster: &Cluster,
        request: &Request,
        commitment: &Commitment,
        node: NodeId,
        window: Interval,
    ) -> Vec<Stretch> {
        let (Some(earmarks), Some(future)) =
            (cluster.earmarks.before(node, window.end()), self.nodes.get(node))
        else {
            return Vec::new();
        };
        let draws: Vec<_> =
            future.draws(window).chain(commitment.draw(earmarks.profile.capacity())).collect();
        let stretch = |(during, _): (Interval, _)| {
            let kept = Some(earmarks.profile.kept(with_far_future(during), &draws))
                .filter(|kept| !kept.is_zero())?;
            Some(
                Stretch {
                    start: during.start(),
                    room: future.room(during, request.uses_devices())?,
                    kept,
                }
                .for_job(request),
            )
        };
        future.steps(window).filter_map(stretch).collect()
    }
}
