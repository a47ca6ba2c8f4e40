//! Choosing devices for a pod's claims on one node, by backtracking.

use super::View;
use super::devices::{MOST_DEVICES, Wish};
use crate::kube::objects::{Capacities, Device, Grant, Node};
use crate::kube::scheduler::inventory::Ask;

/// After trying so many devices, the node counts as having none that suit.
const MOST_STEPS: usize = 10_000;

pub(super) struct Pick<'a> {
    pub(super) wish: usize,
    pub(super) device: &'a Device,
    pub(super) grant: Grant,
}

/// One request, with the devices that could serve it.
struct Level<'a> {
    wish: usize,
    ask: &'a Ask,
    count: usize,
    candidates: Vec<&'a Device>,
}

struct Search<'a> {
    wishes: &'a [Wish],
    /// `None` as if no other claim held anything.
    view: Option<View<'a>>,
    picks: Vec<Pick<'a>>,
    steps: usize,
}

/// Prefers the earlier of `devices`.
pub(super) fn find<'a>(
    wishes: &'a [Wish],
    devices: &[&'a Device],
    view: View<'a>,
    heeds_others: bool,
) -> Option<Vec<Pick<'a>>> {
    let mut levels = Vec::new();
    for (index, wish) in wishes.iter().enumerate() {
        let first = levels.len();
        for ask in &wish.asks {
            let candidates: Vec<_> =
                devices.iter().copied().filter(|device| ask.accepts(device)).collect();
            let knows_all = || {
                devices.iter().all(|device| {
                    view.stores.inventory.is_complete(&device.id)
                        && (device.unimplemented.is_none() || !ask.selects(device))
                })
            };
            let count = ask.count.or_else(|| knows_all().then_some(candidates.len().max(1)))?;
            levels.push(Level { wish: index, ask, count, candidates });
        }
        (levels[first..].iter().map(|level| level.count).sum::<usize>() <= MOST_DEVICES)
            .then_some(())?;
    }
    let mut search =
        Search { wishes, view: heeds_others.then_some(view), picks: Vec::new(), steps: 0 };
    for level in &mut levels {
        level.candidates.retain(|device| search.grant(level.ask, device).is_some());
        (level.candidates.len() >= level.count).then_some(())?;
    }
    search.fill(&levels, 0, 0).then_some(search.picks)
}

/// Whether grants that were chosen for the claim with this key still fit beside what the API server shows.
pub(super) fn are_free(key: &str, grants: &[Grant], node: &Node, view: View<'_>) -> bool {
    let devices = view.stores.inventory.reachable(node);
    grants.iter().filter(|grant| !grant.admin_access).all(|grant| {
        let others = view
            .stores
            .usage
            .on(&grant.device)
            .filter(|(other, _)| *other != key)
            .flat_map(|(_, grants)| grants);
        let others: Vec<_> = others.collect();
        devices.iter().any(|device| {
            device.id == grant.device && has_room(device, &grant.consumed_capacity, &others)
        })
    })
}

fn has_room(device: &Device, consumed: &Capacities, others: &[&Grant]) -> bool {
    let fits = |name: &String| {
        let amounts = others
            .iter()
            .map(|other| &other.consumed_capacity)
            .chain([consumed])
            .filter_map(|amounts| amounts.get(name));
        amounts.map(|amount| u128::from(amount.0)).sum::<u128>()
            <= device.capacity[name].value.0.into()
    };
    others.is_empty()
        || (device.is_shareable
            && others.iter().all(|other| other.share_id.is_some())
            && device.capacity.keys().all(fits))
}

impl<'a> Search<'a> {
    /// The first level `has` so many devices, and takes the next from its candidate `from` on.
    fn fill(&mut self, levels: &[Level<'a>], has: usize, from: usize) -> bool {
        let Some(level) = levels.first() else { return true };
        if has == level.count {
            return self.fill(&levels[1..], 0, 0);
        }
        let last = level.candidates.len() - (level.count - has);
        for (index, &device) in level.candidates[..=last].iter().enumerate().skip(from) {
            self.steps += 1;
            if self.steps > MOST_STEPS {
                break;
            }
            if let Some(grant) =
                self.grant(level.ask, device).filter(|_| self.keeps_constraints(level, device))
            {
                self.picks.push(Pick { wish: level.wish, device, grant });
                if self.fill(levels, has + 1, index + 1) {
                    return true;
                }
                self.picks.pop();
            }
        }
        false
    }

    fn grant(&self, ask: &Ask, device: &Device) -> Option<Grant> {
        let consumed = device.consumption(&ask.capacity)?;
        let mut others: Vec<_> = self
            .picks
            .iter()
            .map(|pick| &pick.grant)
            .filter(|grant| grant.device == device.id)
            .collect();
        if let Some(View { stores, residents, .. }) = self.view {
            let is_unseen = |key: &String| stores.usage.on(&device.id).all(|(seen, _)| seen != key);
            let chosen = residents.chosen_devices.on(&device.id).filter(|(key, _)| is_unseen(key));
            others.extend(stores.usage.on(&device.id).chain(chosen).flat_map(|(_, grants)| grants));
        }
        has_room(device, &consumed, &others).then(|| Grant {
            request: ask.name.clone(),
            device: device.id.clone(),
            // The id is made when the grant is written.
            share_id: device.is_shareable.then(String::new),
            consumed_capacity: consumed,
            admin_access: false,
        })
    }

    fn keeps_constraints(&self, level: &Level<'_>, device: &Device) -> bool {
        self.wishes[level.wish].constraints.iter().all(|constraint| {
            let covers = |request: &String| {
                constraint.requests.is_empty() || constraint.requests.contains(request)
            };
            let mut earlier = self
                .picks
                .iter()
                .filter(|pick| pick.wish == level.wish && covers(&pick.grant.request));
            let name =
                constraint.match_attribute.as_ref().or(constraint.distinct_attribute.as_ref());
            let keeps = |name: &String| {
                let own = device.attribute(name);
                own.is_some()
                    && earlier.all(|pick| {
                        (pick.device.attribute(name) == own) == constraint.match_attribute.is_some()
                    })
            };
            !covers(&level.ask.name) || name.is_some_and(keeps)
        })
    }
}
