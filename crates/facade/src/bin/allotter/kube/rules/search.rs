//! Choosing devices for a pod's claims on one node, by backtracking.

use super::view::View;
use crate::kube::objects::{Capacities, DeviceConstraint, DeviceId, Grant, Node, covers};
use crate::kube::watched::{Ask, GpuUse, Offer, Stores};

/// The API server's limit for one claim.
pub(super) const MOST_DEVICES: usize = 32;

/// After trying so many devices, the node counts as having none that suit.
const MOST_STEPS: usize = 10_000;

/// A claim that has no devices yet, with one alternative chosen for each of its requests.
#[derive(Clone, PartialEq, Eq, Hash)]
pub(super) struct OpenClaim {
    pub(super) key: String,
    /// Each with what it counts as until it has devices.
    pub(super) asks: Vec<(Ask, GpuUse)>,
    pub(super) constraints: Vec<DeviceConstraint>,
}

pub(super) struct Pick<'a> {
    /// The position of its claim.
    pub(super) claim: usize,
    pub(super) offer: &'a Offer,
    pub(super) grant: Grant,
}

/// One request, with the devices that could serve it.
struct Level<'a> {
    claim: usize,
    ask: &'a Ask,
    count: usize,
    candidates: Vec<&'a Offer>,
}

struct Search<'a> {
    claims: &'a [OpenClaim],
    /// With `None`, it is as if no other claim held anything.
    view: Option<View<'a>>,
    picks: Vec<Pick<'a>>,
    steps: usize,
}

/// Prefers the earlier of `offers`. With no `view`, it is as if no other claim held anything.
pub(super) fn find<'a>(
    claims: &'a [OpenClaim],
    offers: &[&'a Offer],
    view: Option<View<'a>>,
) -> Option<Vec<Pick<'a>>> {
    let mut levels = Vec::new();
    for (index, claim) in claims.iter().enumerate() {
        let first = levels.len();
        for (ask, _) in &claim.asks {
            let candidates: Vec<_> =
                offers.iter().copied().filter(|offer| ask.accepts(offer)).collect();
            let can_have_all = || {
                offers
                    .iter()
                    .all(|offer| offer.is_pool_complete && ask.selects(offer) == ask.accepts(offer))
            };
            let count = ask.count.or_else(|| can_have_all().then_some(candidates.len().max(1)))?;
            levels.push(Level { claim: index, ask, count, candidates });
        }
        (levels[first..].iter().map(|level| level.count).sum::<usize>() <= MOST_DEVICES)
            .then_some(())?;
    }
    let mut search = Search { claims, view, picks: Vec::new(), steps: 0 };
    for level in &mut levels {
        level.candidates.retain(|offer| search.grant(level.ask, offer).is_some());
        (level.candidates.len() >= level.count).then_some(())?;
    }
    search.fill(&levels, 0, 0).then_some(search.picks)
}

/// Whether the grants of the claim with this key fit beside those that the API server shows for other claims.
pub(crate) fn are_free(key: &str, grants: &[Grant], node: &Node, stores: &Stores) -> bool {
    let offers = stores.inventory.reachable(node);
    let others = |id: &DeviceId| {
        let claims = stores.usage.on(id).filter(|(other, _)| *other != key);
        claims.flat_map(|(_, grants)| grants).collect()
    };
    grants.iter().filter(|grant| !grant.admin_access).all(|grant| {
        offers.iter().any(|offer| {
            offer.device.id == grant.device && has_room(offer, &grant.consumed_capacity, others)
        })
    })
}

/// Whether a device can serve one more grant. `grants_on` gives those that each device has.
fn has_room<'a>(
    offer: &Offer,
    consumed: &Capacities,
    grants_on: impl Fn(&DeviceId) -> Vec<&'a Grant>,
) -> bool {
    let (device, others) = (&offer.device, grants_on(&offer.device.id));
    if others.is_empty() {
        return offer.has_counters(|other| !grants_on(other).is_empty());
    }
    let fits = |name: &String| {
        let all = others.iter().map(|other| &other.consumed_capacity).chain([consumed]);
        let amounts = all.filter_map(|amounts| amounts.get(name));
        amounts.map(|amount| u128::from(amount.0)).sum::<u128>()
            <= device.capacity[name].value.0.into()
    };
    device.is_shareable
        && others.iter().all(|other| other.share_id.is_some())
        && device.capacity.keys().all(fits)
}

impl<'a> Search<'a> {
    /// The first level `has` so many devices, and takes the next from its candidate `from` on.
    fn fill(&mut self, levels: &[Level<'a>], has: usize, from: usize) -> bool {
        let Some(level) = levels.first() else { return true };
        if has == level.count {
            return self.fill(&levels[1..], 0, 0);
        }
        let last = level.candidates.len() - (level.count - has);
        for (index, &offer) in level.candidates[..=last].iter().enumerate().skip(from) {
            self.steps += 1;
            if self.steps > MOST_STEPS {
                break;
            }
            if let Some(grant) =
                self.grant(level.ask, offer).filter(|_| self.keeps_constraints(level, offer))
            {
                self.picks.push(Pick { claim: level.claim, offer, grant });
                if self.fill(levels, has + 1, index + 1) {
                    return true;
                }
                self.picks.pop();
            }
        }
        false
    }

    fn grants_on(&self, device: &DeviceId) -> Vec<&Grant> {
        let mut grants: Vec<_> = self
            .picks
            .iter()
            .map(|pick| &pick.grant)
            .filter(|grant| grant.device == *device)
            .collect();
        if let Some(View { stores, residents, .. }) = self.view {
            let is_unseen = |key: &String| stores.usage.on(device).all(|(seen, _)| seen != key);
            let chosen = residents.chosen_devices.on(device).filter(|(key, _)| is_unseen(key));
            grants.extend(stores.usage.on(device).chain(chosen).flat_map(|(_, grants)| grants));
        }
        grants
    }

    fn grant(&self, ask: &Ask, offer: &Offer) -> Option<Grant> {
        let consumed = offer.device.consumption(&ask.capacity)?;
        has_room(offer, &consumed, |device| self.grants_on(device)).then(|| Grant {
            request: ask.name.clone(),
            device: offer.device.id.clone(),
            // The id is made when the grant is written.
            share_id: offer.device.is_shareable.then(String::new),
            consumed_capacity: consumed,
            tolerations: ask.tolerations.clone(),
            admin_access: false,
        })
    }

    fn keeps_constraints(&self, level: &Level<'_>, offer: &Offer) -> bool {
        let constraints = self.claims[level.claim].constraints.iter();
        constraints.filter(|constraint| covers(&constraint.requests, &level.ask.name)).all(
            |constraint| {
                let picks = self.picks.iter();
                let mut earlier = picks.filter(|pick| {
                    pick.claim == level.claim && covers(&constraint.requests, &pick.grant.request)
                });
                let name =
                    constraint.match_attribute.as_ref().or(constraint.distinct_attribute.as_ref());
                name.is_some_and(|name| {
                    let own = offer.device.attribute(name);
                    own.is_some()
                        && earlier.all(|pick| {
                            (pick.offer.device.attribute(name) == own)
                                == constraint.match_attribute.is_some()
                        })
                })
            },
        )
    }
}
