//! What the work on a node and the earmarks there leave to one more job.

use opportunistic::NodeId;
use resource_types::{Interval, Resource, Time};

use super::{Draw, Profile};
use crate::cluster::future::with_far_future;
use crate::cluster::pool::Commitment;
use crate::cluster::{Cluster, Occupancy};
use crate::node::{Node, Room, job_of};
use crate::placement::{Access, Site, by_node};
use crate::request::{JobId, Request};

/// Lists the bookings on a node that a job must heed.
pub(crate) type Booked<'a> = &'a dyn Fn(NodeId) -> Vec<(&'a Request, &'a Occupancy)>;

pub(crate) const NO_BOOKINGS: Booked<'static> = &|_| Vec::new();

/// Which work counts on the nodes.
#[derive(Clone, Copy)]
pub(in crate::cluster) enum Work<'a> {
    /// There is none, and every node and device is in service.
    None,
    /// The guaranteed jobs until their limits, and these bookings. The job that is asked about is left out if it runs already.
    Planned(Booked<'a>),
}

/// A stretch of time in which the work on a node does not change, and something is held there.
#[derive(Debug, Clone)]
pub(in crate::cluster) struct Stretch {
    pub(in crate::cluster) start: Time,
    /// What the work leaves.
    pub(in crate::cluster) room: Room,
    /// What reservations keep of that.
    pub(in crate::cluster) kept: Resource,
}

impl Stretch {
    /// The stretch as `request` sees it. A job that does not share its node would keep the reservations' jobs off it, and so gets none of it.
    pub(in crate::cluster) fn for_job(self, request: &Request) -> Self {
        if request.is_exclusive() {
            Self { kept: self.kept.each_max(self.room.amounts()), ..self }
        } else {
            self
        }
    }

    /// How much of what is kept the work does not leave.
    pub(super) fn lacks(&self) -> Resource {
        self.room.lacks(&self.kept)
    }

    /// Whether the containers of `request` at `sites` take nothing that is kept.
    pub(in crate::cluster) fn spares(&self, request: &Request, sites: &[Site]) -> bool {
        let mut after = self.room.clone();
        for site in sites {
            after.take_what_there_is(&site.part_of(request), site.devices());
        }
        after.lacks(&self.kept).fits_in(&self.lacks())
    }
}

/// What is left of `room` beside all that is kept in these stretches. Of devices that are alike then, those are kept that are of least
/// use anyway: in `room`, and then in the smaller room `free`.
pub(in crate::cluster) fn least_room(
    room: Room,
    free: Option<&Room>,
    stretches: impl IntoIterator<Item = Stretch>,
) -> Room {
    stretches.into_iter().fold(room, |least, Stretch { mut room, kept, .. }| {
        let slots = |room: &Room, device: usize| room.devices().get(device).copied();
        room.keep(&kept, |device| {
            (slots(&least, device), free.and_then(|free| slots(free, device)))
        });
        least.within(&room)
    })
}

impl Commitment {
    /// What a job with this commitment draws on a node where it has `amounts`.
    pub(in crate::cluster) fn draw(&self, amounts: &Resource) -> Option<Draw> {
        let cover = self.cover.as_ref()?;
        Some(Draw {
            reservation: cover.reservation,
            during: cover.window,
            amounts: amounts.clone(),
        })
    }
}

impl Cluster {
    /// What reservations leave of `node` to a guaranteed job that starts now with this commitment.
    #[inline]
    pub(in crate::cluster) fn access_beside_earmarks(
        &self,
        node: NodeId,
        request: &Request,
        commitment: &Commitment,
        booked: Booked<'_>,
    ) -> Access {
        let Some(earmarks) = self.earmarks.before(node, commitment.window.end()) else {
            return Access::Full;
        };
        if commitment.cover.is_none() && earmarks.shuts_out(request, commitment.window) {
            return Access::Denied;
        }
        let Some((node, room)) = self.node(node).and_then(|node| Some((node, node.reclaimable()?)))
        else {
            return Access::Denied;
        };
        let stretches = self.stretches_for(node, request, commitment, Work::Planned(booked));
        Access::Within(least_room(room.clone(), node.free(), stretches))
    }

    /// Whether one container of a guaranteed job that draws on no reservation could run on `node` throughout `window`, as far as earmarks go.
    #[inline]
    pub(crate) fn earmarks_admit(
        &self,
        node: NodeId,
        request: &Request,
        window: Interval,
        booked: Booked<'_>,
    ) -> bool {
        self.access_beside_earmarks(node, request, &Commitment { window, cover: None }, booked)
            .admits(|room| room.fits(request))
    }

    /// The nodes among `sites` on which a job would take what a reservation keeps, in order.
    pub(in crate::cluster) fn nodes_held_from(
        &self,
        request: &Request,
        commitment: &Commitment,
        sites: &[Site],
        work: Work<'_>,
    ) -> Vec<NodeId> {
        let is_held =
            |site: &&Site| self.earmarks.before(site.node, commitment.window.end()).is_some();
        let mut sites: Vec<_> = sites.iter().filter(is_held).cloned().collect();
        sites.sort_by_key(Site::node);
        let is_in_the_way = |sites: &&[Site]| {
            let earmarks = self.earmarks.before(sites[0].node, Time::MAX);
            (commitment.cover.is_none()
                && earmarks.is_some_and(|earmarks| earmarks.shuts_out(request, commitment.window)))
                || self.node(sites[0].node).is_some_and(|node| {
                    !self
                        .stretches_for(node, request, commitment, work)
                        .iter()
                        .all(|stretch| stretch.spares(request, sites))
                })
        };
        by_node(&sites).filter(is_in_the_way).map(|sites| sites[0].node).collect()
    }

    /// The stretches of a job's run in which something is kept from it on `node`.
    pub(in crate::cluster) fn stretches_for(
        &self,
        node: &Node,
        request: &Request,
        commitment: &Commitment,
        work: Work<'_>,
    ) -> Vec<Stretch> {
        self.earmarks.before(node.id(), commitment.window.end()).map_or_else(Vec::new, |earmarks| {
            let own = commitment.draw(earmarks.profile.capacity());
            let (profile, draws) = (&earmarks.profile, own.into_iter().collect());
            let stretches =
                self.stretches(node, profile, commitment.window, draws, work, Some(request.job()));
            stretches.into_iter().map(|stretch| stretch.for_job(request)).collect()
        })
    }

    /// Whether the running jobs on `node` would leave the shares of `profile` less than their reservations name.
    pub(super) fn is_crowded(&self, node: &Node, profile: &Profile) -> bool {
        if node.jobs().next().is_none() && node.failed_devices().next().is_none() {
            return false;
        }
        let excused = profile.shares().map(|share| Draw {
            reservation: share.reservation,
            during: Interval::ALL,
            amounts: if share.is_pin { share.most.clone() } else { share.companions.clone() },
        });
        let excused = excused.filter(|draw| !draw.amounts.is_zero()).collect();
        self.rest_of_time().is_some_and(|rest| {
            let stretches =
                self.stretches(node, profile, rest, excused, Work::Planned(NO_BOOKINGS), None);
            stretches.iter().any(|stretch| !stretch.lacks().is_zero())
        })
    }

    /// Cuts `window` where the work on `node` changes, and says what `profile` keeps in each part beyond the `draws` and those of the work.
    pub(super) fn stretches(
        &self,
        node: &Node,
        profile: &Profile,
        window: Interval,
        mut draws: Vec<Draw>,
        work: Work<'_>,
        without: Option<JobId>,
    ) -> Vec<Stretch> {
        let (mut whole, mut containers) = (self.fleet.whole(node).clone(), Vec::new());
        if let Work::Planned(booked) = work {
            whole = self.in_service(node);
            let running = node.queue().containers().filter_map(|resident| {
                let job = self
                    .jobs
                    .get(&job_of(resident.id()))
                    .filter(|job| Some(job.request.job()) != without)?;
                let (commitment, site) =
                    (job.commitment.as_ref()?, &job.sites[resident.id().issuer() as usize]);
                Some((commitment.window, Some(commitment), &job.request, site))
            });
            containers.extend(running);
            for (request, booking) in booked(node.id()) {
                let Some(during) = booking.window() else { continue };
                containers.extend(
                    booking
                        .sites_on(node.id())
                        .map(|site| (during, booking.commitment(), request, site)),
                );
            }
        }
        containers.retain(|(during, ..)| during.overlaps(window));
        draws.extend(containers.iter().filter_map(|(_, commitment, request, site)| {
            (*commitment)?.draw(site.part_of(request).size())
        }));
        let edges = containers.iter().flat_map(|(during, ..)| [during.start(), during.end()]);
        let mut edges: Vec<_> = edges
            .filter(|&edge| window.contains(edge))
            .chain([window.start(), window.end()])
            .collect();
        edges.sort_unstable();
        let stretch = |during: Interval| {
            let kept = Some(profile.kept(with_far_future(during), &draws))
                .filter(|kept| !kept.is_zero())?;
            let mut room = whole.clone();
            for (_, commitment, request, site) in
                containers.iter().filter(|(theirs, ..)| theirs.contains(during.start()))
            {
                room.take_what_there_is(&site.part_of(request), site.devices());
                if request.is_exclusive() && commitment.is_none_or(|own| own.cover.is_none()) {
                    room = room.emptied();
                }
            }
            Some(Stretch { start: during.start(), room, kept })
        };
        edges.windows(2).filter_map(|pair| stretch(Interval::new(pair[0], pair[1]).ok()?)).collect()
    }

    /// All of `node` but its failed devices.
    pub(super) fn in_service(&self, node: &Node) -> Room {
        self.fleet.whole(node).clone().without_devices(node.failed_devices())
    }
}
