//! Device claims: where those that are allocated can be used, and where the others can be.

use super::search::{self, MOST_DEVICES, OpenClaim};
use super::view::{Check, Hindrance, View};
use crate::kube::objects::{
    ClaimId, ClaimKind, ClaimRef, DeviceClaim, Exactly, Node, NodeSelector, Origin, Pod, Reach,
    quote,
};
use crate::kube::watched::{Ask, Choice, GpuUse, Offer, Stores};

/// The API server's limit for one claim.
const MOST_CONSUMERS: usize = 256;

/// Of the ways to choose among the alternatives of a pod's requests, only the first so many are tried.
const MOST_WAYS: usize = 64;

#[derive(PartialEq, Eq, Hash)]
pub(super) struct Demand {
    /// Where the claims that have their devices can be used.
    nodes: Vec<NodeSelector>,
    /// The ways to serve the other claims, best first. Each has every one of them, and there is always a way.
    ways: Vec<Vec<OpenClaim>>,
    extended_gpu: ExtendedGpu,
}

/// How a pod gets the extended resource that is called `gpu`.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
enum ExtendedGpu {
    NotAsked,
    /// The library has one kind of GPU, but this pod cannot use those of a slice.
    FromPlugin,
    /// Its last open claim is for that, and is not needed on a node that has the resource itself.
    FromEither,
    /// Its status names that claim, which cannot be undone.
    FromClaim,
}

impl Demand {
    pub(super) fn new(pod: &Pod) -> Self {
        let is_asked = !pod.needs.gpu_requests.is_empty();
        let extended_gpu = if is_asked { ExtendedGpu::FromPlugin } else { ExtendedGpu::NotAsked };
        Self { nodes: Vec::new(), ways: vec![Vec::new()], extended_gpu }
    }

    pub(super) fn add(
        &mut self,
        ClaimRef { id, origin }: &ClaimRef,
        pod: &Pod,
        view: View<'_>,
    ) -> Result<(), Hindrance> {
        let claim = view.stores.device_claims.get(&id.key);
        match claim {
            Some(claim) => check_usable(claim, id, *origin, pod, view)?,
            None if *origin == Origin::Scheduler => {}
            None => return Err(Hindrance::Pause(format!("{id} does not exist"))),
        }
        let allocated = claim
            .and_then(|claim| claim.allocation.as_ref())
            .map(|allocation| &allocation.node_selector);
        let chosen = view.residents.choices.get(id).and_then(|choice| match choice {
            Choice::Devices { nodes, .. } => Some(nodes),
            Choice::Volume(_) | Choice::Provision(_) => None,
        });
        let settled = allocated.or(chosen);
        if *origin == Origin::Scheduler {
            let is_decided = settled.is_some() || pod.extended_claim.is_some();
            self.extended_gpu =
                if is_decided { ExtendedGpu::FromClaim } else { ExtendedGpu::FromEither };
        }
        if let Some(nodes) = settled {
            self.nodes.extend(nodes.clone());
            return Ok(());
        }
        let own = match claim {
            Some(claim) => ways_of(claim, view.stores),
            None => extended_claim(pod, view.stores).map(|claim| vec![claim]),
        };
        let mut own = own.map_err(|hindrance| match hindrance {
            Hindrance::Flaw(cause) => Hindrance::Flaw(format!("for {id}, {cause}")),
            Hindrance::Pause(cause) => Hindrance::Pause(format!("for {id}, {cause}")),
            other @ Hindrance::GivingBack(_) => other,
        })?;
        for way in &mut own {
            way.key.clone_from(&id.key);
        }
        self.ways = product(&self.ways, &own);
        Ok(())
    }

    pub(super) fn has_open(&self) -> bool {
        !self.ways[0].is_empty()
    }

    pub(super) fn has_alternatives(&self) -> bool {
        self.ways.len() > 1
    }

    /// What the ways count as, each amount once and in their order.
    pub(super) fn sizes(&self, pod: &Pod) -> Vec<GpuUse> {
        let mut sizes = Vec::new();
        for size in self.ways.iter().map(|way| size_of(way, pod)) {
            if !sizes.contains(&size) {
                sizes.push(size);
            }
        }
        sizes
    }

    /// Leaves the ways that count as `size`, if any do.
    pub(super) fn narrow(&mut self, size: GpuUse, pod: &Pod) {
        if self.ways.iter().any(|way| size_of(way, pod) == size) {
            self.ways.retain(|way| size_of(way, pod) == size);
        }
    }

    /// Leaves a claim that pods of a gang share to the first of them.
    pub(super) fn relax(&mut self, pod: &Pod, mates: &[&Pod]) {
        let earlier = || {
            mates
                .iter()
                .take_while(|mate| mate.uid != pod.uid)
                .flat_map(|mate| mate.claims_of(ClaimKind::Device))
        };
        for way in &mut self.ways {
            way.retain(|open| !earlier().any(|claim| claim.id.key == open.key));
        }
        self.ways.dedup();
    }

    /// Lets pods with claims from one template have the same demands.
    pub(super) fn forget_names(&mut self) {
        self.ways.iter_mut().flatten().for_each(|open| open.key.clear());
    }

    /// The ways, with the claims that need devices on `node`.
    fn ways_on(
        &self,
        node: &Node,
        stores: &Stores,
    ) -> impl Iterator<Item = &[OpenClaim]> + use<'_> {
        let is_spared = self.extended_gpu == ExtendedGpu::FromEither && has_plugin(node, stores);
        self.ways.iter().map(move |way| &way[..way.len().saturating_sub(usize::from(is_spared))])
    }

    /// The position of the first way that a node's devices allow when they are free.
    pub(super) fn rank(&self, node: &Node, stores: &Stores) -> Option<usize> {
        let offers = stores.inventory.reachable(node);
        self.ways_on(node, stores).position(|way| search::find(way, &offers, None).is_some())
    }
}

fn has_plugin(node: &Node, stores: &Stores) -> bool {
    node.allocatable.get(&stores.gpu_resource) > 0
}

/// The claim for an extended resource is left out, since the pod's own amounts have its GPUs.
fn size_of(way: &[OpenClaim], pod: &Pod) -> GpuUse {
    let extended = pod.claims.last().filter(|claim| claim.origin == Origin::Scheduler);
    let others = way.iter().filter(|open| extended.is_none_or(|claim| claim.id.key != open.key));
    others.flat_map(|open| &open.asks).map(|&(_, gpus)| gpus).sum()
}

/// Each of `ways` with each of `next` after it.
fn product<T: Clone>(ways: &[Vec<T>], next: &[T]) -> Vec<Vec<T>> {
    let longer = ways
        .iter()
        .flat_map(|way| next.iter().map(move |one| way.iter().chain([one]).cloned().collect()));
    longer.take(MOST_WAYS).collect()
}

fn check_usable(
    claim: &DeviceClaim,
    id: &ClaimId,
    origin: Origin,
    pod: &Pod,
    view: View<'_>,
) -> Result<(), Hindrance> {
    let (pause, is_reserved) =
        (|cause| Err(Hindrance::Pause(format!("{id} {cause}"))), claim.is_reserved_for(&pod.uid));
    if claim.is_leaving {
        pause("is being deleted")
    } else if origin != Origin::User && claim.owner.as_ref() != Some(&pod.uid) {
        pause("was made for another pod")
    } else if is_reserved && view.itself.is_none() {
        Err(Hindrance::GivingBack(id.clone()))
    } else if !is_reserved && claim.consumers.len() >= MOST_CONSUMERS {
        pause("has as many pods as a claim can")
    } else {
        Ok(())
    }
}

/// What a claim with no devices counts as, if it gets its first alternatives.
pub(crate) fn unallocated_gpus(claim: &DeviceClaim, stores: &Stores) -> GpuUse {
    ways_of(claim, stores).iter().flat_map(|ways| &ways[0].asks).map(|&(_, gpus)| gpus).sum()
}

/// The ways to serve one claim, best first. There is at least one.
fn ways_of(claim: &DeviceClaim, stores: &Stores) -> Result<Vec<OpenClaim>, Hindrance> {
    let mut ways = vec![Vec::new()];
    for request in &claim.wanted.requests {
        let alternatives = request.alternatives().map(|(name, exactly)| ask(name, exactly, stores));
        ways = product(&ways, &alternatives.collect::<Result<Vec<_>, _>>()?);
    }
    ways.retain(|asks| {
        asks.iter().filter_map(|(ask, _)| ask.count).fold(0, usize::saturating_add) <= MOST_DEVICES
    });
    if ways.is_empty() {
        return Err(Hindrance::Flaw(format!(
            "there are more than the {MOST_DEVICES} devices that a claim can have"
        )));
    }
    let open = |asks| OpenClaim {
        key: String::new(),
        asks,
        constraints: claim.wanted.constraints.clone(),
    };
    Ok(ways.into_iter().map(open).collect())
}

/// The claim that will be made for a pod's extended resource.
fn extended_claim(pod: &Pod, stores: &Stores) -> Result<OpenClaim, Hindrance> {
    let class = stores.gpu_class().cloned().unwrap_or_default();
    let asks = pod.needs.gpu_requests.iter().map(|request| {
        ask(request.name.clone(), &Exactly::of_class(&class, request.count), stores)
    });
    Ok(OpenClaim {
        key: String::new(),
        asks: asks.collect::<Result<_, _>>()?,
        constraints: Vec::new(),
    })
}

fn ask(name: String, exactly: &Exactly, stores: &Stores) -> Result<(Ask, GpuUse), Hindrance> {
    let unimplemented =
        |what: &str| Err(Hindrance::Flaw(format!("this scheduler does not implement {what}")));
    let count = match &*exactly.allocation_mode {
        _ if exactly.admin_access => return unimplemented("adminAccess"),
        _ if !exactly.derived_attributes.is_empty() => return unimplemented("derivedAttributes"),
        "" | "ExactCount" => Some(exactly.count.max(1)),
        "All" => None,
        mode => return unimplemented(&format!("the allocationMode {}", quote(mode))),
    };
    let class = stores.device_classes.get(&exactly.device_class_name);
    let class = class.ok_or_else(|| {
        Hindrance::Pause(format!("there is no DeviceClass {}", quote(&exactly.device_class_name)))
    })?;
    let selectors = class.selectors.iter().chain(&exactly.selectors);
    let ask = Ask {
        name,
        selectors: selectors.map(|selector| selector.cel.expression.clone()).collect(),
        count,
        capacity: exactly.capacity.requests.clone(),
        tolerations: exactly.tolerations.clone(),
    };
    let gpus = stores.inventory.survey(&ask).map_err(Hindrance::Flaw)?;
    Ok((ask, gpus))
}

/// Whether the library's count of a node's GPUs says all about whether some claims fit. If so, the node is eligible even while the
/// GPUs are taken, and the queue can book it or evict for it.
fn is_left_to_library(way: &[OpenClaim], offers: &[&Offer], view: View<'_>) -> bool {
    let is_counted =
        |key: &String| view.is_in_use(&ClaimId { kind: ClaimKind::Device, key: key.clone() });
    let is_held = |id: &_| {
        view.stores.usage.on(id).chain(view.residents.chosen_devices.on(id)).next().is_some()
    };
    let asks = || way.iter().flat_map(|open| &open.asks);
    way.iter().all(|open| open.constraints.is_empty())
        && asks().all(|(_, gpus)| gpus.cards > 0)
        && offers.iter().filter(|offer| offer.card.is_some()).all(|card| {
            asks().all(|(ask, _)| ask.accepts(card))
                && view.stores.usage.on(&card.device.id).all(|(key, _)| is_counted(key))
                // The library does not know that a card whose slices are held cannot be had whole.
                && card.has_counters(is_held)
        })
}

pub(super) fn check<'a>(demand: &'a Demand, view: View<'a>) -> Option<Check<'a>> {
    if demand.nodes.is_empty() && !demand.has_open() && demand.extended_gpu == ExtendedGpu::NotAsked
    {
        return None;
    }
    let stores = view.stores;
    Some(Box::new(move |_, node| {
        match demand.extended_gpu {
            ExtendedGpu::FromPlugin
                if stores.inventory.card_count(&node.name) > 0 && !has_plugin(node, stores) =>
            {
                return Some(("whose GPUs need a claim", ""));
            }
            ExtendedGpu::FromClaim if has_plugin(node, stores) => {
                return Some(("whose GPUs need no claim", ""));
            }
            _ if !demand.nodes.iter().all(|nodes| nodes.selects(node)) => {
                return Some(("out of reach of its devices", ""));
            }
            _ if !demand.has_open() => return None,
            _ => {}
        }
        let offers = stores.inventory.reachable(node);
        let mut possible = demand
            .ways_on(node, stores)
            .filter(|way| search::find(way, &offers, None).is_some())
            .peekable();
        if possible.peek().is_none() {
            return Some(("without the devices that it claims", ""));
        }
        let fits = possible.any(|way| {
            (!view.is_strict && is_left_to_library(way, &offers, view))
                || search::find(way, &offers, Some(view)).is_some()
        });
        (!fits).then_some(("whose devices are taken", ""))
    }))
}

/// The GPUs at `cards` are tried first, as the placement chose them. Gives nothing if the devices are still taken.
pub(super) fn choose(
    demand: &Demand,
    node: &Node,
    cards: &[u16],
    view: View<'_>,
) -> Vec<(ClaimId, Choice)> {
    let mut offers =
        if demand.has_open() { view.stores.inventory.reachable(node) } else { Vec::new() };
    offers.sort_by_key(|offer| !offer.card.is_some_and(|index| cards.contains(&index)));
    let mut ways = demand.ways_on(node, view.stores);
    let Some((way, found)) =
        ways.find_map(|way| Some((way, search::find(way, &offers, Some(view))?)))
    else {
        return Vec::new();
    };
    let choice = |(index, open): (usize, &OpenClaim)| {
        let picks = || found.iter().filter(|pick| pick.claim == index);
        let mut reaches =
            picks().map(|pick| &pick.offer.device.reach).filter(|reach| **reach != Reach::All);
        let nodes = reaches.next().map(|first| match first {
            Reach::Some(nodes) if reaches.all(|other| other == first) => nodes.clone(),
            _ => NodeSelector::named(&node.name),
        });
        let are_local = picks().all(|pick| pick.offer.only_node().is_some());
        let grants = picks().map(|pick| pick.grant.clone()).collect();
        (
            ClaimId { kind: ClaimKind::Device, key: open.key.clone() },
            Choice::Devices { grants, nodes, are_local },
        )
    };
    way.iter().enumerate().map(choice).collect()
}
