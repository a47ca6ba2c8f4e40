//! Working out why a job cannot start.

use opportunistic::Class;
use resource_types::{Interval, Resource, Time};
use rle_plan::Timeline;

use super::forecast::PooledForecast;
use super::{Cluster, Obstacle, Refusal};
use crate::node::{Node, Room};
use crate::request::{Request, Tier};

/// How many of a reservation's next intervals are tried for one that suits a job. An endless series
/// repeats long before this.
const OPENINGS_TRIED: usize = 4096;

impl Cluster {
    /// Says whether `request` could ever start: with every node open and no other work.
    ///
    /// It looks at nodes only until it has found enough.
    ///
    /// # Errors
    ///
    /// [`Refusal::Never`], with the reason.
    pub fn check(&self, request: &Request) -> Result<(), Refusal> {
        self.check_form(request)?;
        if let Some(id) = request.reservation().filter(|&id| self.pool.plan.get(id).is_none()) {
            return Err(Refusal::never(Obstacle::UnknownReservation { reservation: id }));
        }
        if !self.idle_nodes_hold(request, |_| true) {
            let capacities = self.eligible_nodes(request).map(|node| node.spec().capacity());
            return Err(Refusal::never(shortage(request, capacities)));
        }
        self.check_limits(request)?;
        if request.class() == Class::Opportunistic || self.pool.plan.is_empty() {
            return Ok(());
        }
        self.first_opening(request).map_err(Refusal::never)?;
        let has_gap =
            |node: &Node| self.pins.first_gap(node.id(), request.time_limit(), self.now).is_some();
        if self.pins.nodes_of(request).is_none() && !self.idle_nodes_hold(request, has_gap) {
            return Err(Refusal::never(Obstacle::Pinned));
        }
        Ok(())
    }

    /// Explains a request that found no place.
    pub(crate) fn diagnose(&self, request: &Request) -> Refusal {
        if let Err(never) = self.check(request) {
            return never;
        }
        let room =
            if request.class() == Class::Guaranteed { Node::reclaimable } else { Node::free };
        let pooled_from = match request.tier() {
            Tier::Opportunistic => None,
            Tier::Reserved => self.first_opening(request).ok(),
            Tier::Guaranteed => {
                self.forecast().earliest(&request.total(), request.time_limit(), self.now)
            }
        }
        .filter(|&from| from > self.now);

        let commitment = match self.admissible_commitment(request) {
            Err(Obstacle::Reserved { .. }) if !self.has_amounts_for(request) => None,
            Err(obstacle) => return Refusal::not_now(obstacle, pooled_from),
            Ok(commitment) => commitment,
        };
        let gaps = self
            .eligible_nodes(request)
            .filter(|node| room(node).is_some_and(|room| room.fits(request)))
            .filter(|node| !self.is_usable(node.id(), request, commitment.as_ref()))
            .map(|node| self.pins.first_gap(node.id(), request.time_limit(), self.now));
        if let Some(gap) = gaps.min_by_key(|gap| gap.unwrap_or(Time::MAX)) {
            return Refusal::not_now(Obstacle::Pinned, gap.max(pooled_from));
        }
        let amounts = self.eligible_nodes(request).filter_map(room).map(Room::amounts);
        Refusal::not_now(shortage(request, amounts), pooled_from)
    }

    /// When reservations alone would first let a guaranteed job start, or why they never do.
    fn first_opening(&self, request: &Request) -> Result<Time, Obstacle> {
        let idle =
            PooledForecast { withheld: &Resource::ZERO, busy: &Timeline::new(), ..self.forecast() };
        let try_at = |start| {
            let window =
                Interval::starting(start, request.time_limit()).map_err(|_| Obstacle::NoTime)?;
            let commitment = self.pool.commitment_alone(request, window);
            let held = |id| self.pool.plan.held_at(id, start);
            self.check_commitment(request, &commitment, idle, held).map(|()| start)
        };
        let Some(id) = request.reservation() else {
            return idle
                .earliest(&request.total(), request.time_limit(), self.now)
                .map_or_else(|| try_at(self.now), Ok);
        };
        let future = self.rest_of_time().ok_or(Obstacle::NoTime)?;
        let mut verdict = Err(Obstacle::ReservationClosed { reservation: id });
        for (occurrence, _) in self.pool.plan.occurrences(id, future).take(OPENINGS_TRIED) {
            verdict = try_at(occurrence.start().max(self.now));
            if verdict.is_ok() {
                break;
            }
        }
        verdict
    }

    fn idle_nodes_hold(&self, request: &Request, counts: impl Fn(&Node) -> bool) -> bool {
        let mut missing = u64::from(request.gang());
        request.size().fits_in(self.fleet.largest())
            && self.eligible_nodes(request).filter(|node| counts(node)).any(|node| {
                missing = missing.saturating_sub(node.could_hold(request));
                missing == 0
            })
    }

    pub(crate) fn eligible_nodes<'a>(
        &'a self,
        request: &'a Request,
    ) -> impl Iterator<Item = &'a Node> {
        let listed = self.pins.nodes_of(request).or(request.eligible());
        let all = listed.is_none().then(|| self.fleet.iter());
        let listed =
            listed.into_iter().flat_map(|nodes| nodes.iter().filter_map(|id| self.fleet.get(id)));
        all.into_iter().flatten().chain(listed.filter(|node| request.allows(node.id())))
    }
}

/// Why `request` fits on none of the nodes that have these amounts, or not on enough.
fn shortage<'a>(request: &Request, amounts: impl Iterator<Item = &'a Resource>) -> Obstacle {
    let sums = amounts.map(|amounts| (amounts.clone(), amounts.clone()));
    let Some((most, all)) =
        sums.reduce(|(most, all), (amounts, _)| (most.each_max(&amounts), all + amounts))
    else {
        return Obstacle::NoNodes;
    };
    match (request.size().check_fit(&most), request.total().check_fit(&all)) {
        (Err(shortfall), _) => Obstacle::NodeShort { shortfall },
        (_, Err(shortfall)) => Obstacle::ClusterShort { shortfall },
        _ => Obstacle::Fragmented,
    }
}
