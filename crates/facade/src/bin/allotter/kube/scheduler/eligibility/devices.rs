//! Device claims: where those that are allocated can be used, and where the others can be.

use super::{Check, Choice, View, search};
use crate::kube::objects::{
    ClaimId, ClaimKind, ClaimRef, Device, DeviceConstraint, Node, NodeSelector, Pod, Reach, quote,
};
use crate::kube::scheduler::feed::Blocker;
use crate::kube::scheduler::inventory::Ask;

/// The API server's limits for one claim.
const MOST_CONSUMERS: usize = 256;
pub(super) const MOST_DEVICES: usize = 32;

#[derive(Default, PartialEq, Eq, Hash)]
pub(super) struct Demand {
    /// Of the claims that have their devices.
    nodes: Vec<NodeSelector>,
    open: Vec<Wish>,
    /// The library has one kind of GPU, but a pod that asks for the extended resource cannot use those of a slice.
    extended_gpu: Option<String>,
}

/// A claim that has no devices yet.
#[derive(PartialEq, Eq, Hash)]
pub(super) struct Wish {
    pub(super) key: String,
    pub(super) asks: Vec<Ask>,
    pub(super) constraints: Vec<DeviceConstraint>,
    /// For each of the asks.
    gpu_slots: Vec<u64>,
}

impl Demand {
    pub(super) fn new(pod: &Pod, view: View<'_>) -> Self {
        let name = &view.stores.gpu_resource;
        Self {
            extended_gpu: (pod.needs.amounts.get(name) > 0).then(|| name.clone()),
            ..Self::default()
        }
    }

    pub(super) fn add(
        &mut self,
        ClaimRef { id, is_generated }: &ClaimRef,
        pod: &Pod,
        view: View<'_>,
    ) -> Result<(), Blocker> {
        let (stores, pause) = (view.stores, |cause| Blocker::Pause(format!("{id} {cause}")));
        let claim = stores.device_claims.get(&id.key).ok_or_else(|| pause("does not exist"))?;
        let is_reserved = claim.is_reserved_for(&pod.uid);
        if claim.is_leaving {
            return Err(pause("is being deleted"));
        } else if *is_generated && claim.owner.as_ref() != Some(&pod.uid) {
            return Err(pause("was made for another pod"));
        } else if is_reserved && view.itself.is_none() {
            return Err(pause("is being given back"));
        } else if !is_reserved && claim.consumers.len() >= MOST_CONSUMERS {
            return Err(pause("has as many pods as a claim can"));
        }
        if let Some(allocation) = &claim.allocation {
            self.nodes.extend(allocation.node_selector.clone());
            return Ok(());
        } else if let Some(Choice::Devices { nodes, .. }) = view.residents.choice(id) {
            self.nodes.extend(nodes.clone());
            return Ok(());
        }
        let flaw = |cause: &str| Blocker::Flaw(format!("for {id}, {cause}"));
        let (mut asks, mut gpu_slots) = (Vec::new(), Vec::new());
        for request in &claim.wanted.requests {
            let exactly = request
                .exactly
                .as_ref()
                .ok_or_else(|| flaw("this scheduler does not implement firstAvailable"))?;
            let count = match &*exactly.allocation_mode {
                _ if exactly.admin_access => {
                    return Err(flaw("this scheduler does not implement adminAccess"));
                }
                "" | "ExactCount" => Some(exactly.count.max(1)),
                "All" => None,
                mode => {
                    return Err(flaw(&format!(
                        "this scheduler does not implement the allocationMode {}",
                        quote(mode)
                    )));
                }
            };
            let name = &exactly.device_class_name;
            let class = stores.device_classes.get(name).ok_or_else(|| {
                Blocker::Pause(format!("for {id}, there is no DeviceClass {}", quote(name)))
            })?;
            let selectors = class
                .selectors
                .iter()
                .chain(&exactly.selectors)
                .map(|selector| selector.cel.expression.clone());
            let ask = Ask {
                name: request.name.clone(),
                selectors: selectors.collect(),
                count,
                capacity: exactly.capacity.requests.clone(),
            };
            gpu_slots.push(stores.inventory.survey(&ask).map_err(|cause| flaw(&cause))?);
            asks.push(ask);
        }
        if asks.iter().filter_map(|ask| ask.count).fold(0, usize::saturating_add) > MOST_DEVICES {
            return Err(flaw(&format!(
                "there are more than the {MOST_DEVICES} devices that a claim can have"
            )));
        }
        self.open.push(Wish {
            key: id.key.clone(),
            asks,
            constraints: claim.wanted.constraints.clone(),
            gpu_slots,
        });
        Ok(())
    }

    pub(super) fn has_open(&self) -> bool {
        !self.open.is_empty()
    }

    pub(super) fn gpu_slots(&self) -> u64 {
        self.open.iter().flat_map(|wish| &wish.gpu_slots).sum()
    }

    /// Leaves a claim that pods of a gang share to the first of them.
    pub(super) fn relax(&mut self, pod: &Pod, mates: &[&Pod]) {
        let earlier =
            || mates.iter().take_while(|mate| mate.uid != pod.uid).flat_map(|mate| &mate.claims);
        self.open.retain(|wish| {
            !earlier().any(|claim| claim.id.kind == ClaimKind::Device && claim.id.key == wish.key)
        });
    }

    /// So that pods with claims from one template have the same demands.
    pub(super) fn forget_names(&mut self) {
        self.open.iter_mut().for_each(|wish| wish.key.clear());
    }

    /// Whether the library's count of the node's GPUs says all about whether the claims fit. If so, the node is eligible even
    /// while they are taken, and the queue can book it or evict for it.
    fn is_left_to_library(&self, devices: &[&Device], view: View<'_>) -> bool {
        let is_counted = |key: &String| {
            view.residents
                .users
                .contains_key(&ClaimId { kind: ClaimKind::Device, key: key.clone() })
        };
        let mut gpus =
            devices.iter().filter(|device| view.stores.inventory.gpu_index(&device.id).is_some());
        self.open.iter().all(|wish| wish.constraints.is_empty() && !wish.gpu_slots.contains(&0))
            && gpus.all(|gpu| {
                self.open.iter().flat_map(|wish| &wish.asks).all(|ask| ask.accepts(gpu))
                    && view.stores.usage.on(&gpu.id).all(|(key, _)| is_counted(key))
            })
    }
}

pub(super) fn check<'a>(demand: &'a Demand, view: View<'a>) -> Option<Check<'a>> {
    if *demand == Demand::default() {
        return None;
    }
    let inventory = &view.stores.inventory;
    Some(Box::new(move |_, node| {
        if demand.extended_gpu.as_ref().is_some_and(|name| {
            inventory.gpu_count(&node.name) > 0 && node.allocatable.get(name) == 0
        }) {
            return Some(("whose GPUs need a claim", ""));
        } else if !demand.nodes.iter().all(|nodes| nodes.selects(node)) {
            return Some(("out of reach of its devices", ""));
        }
        demand.open.first()?;
        let devices = inventory.reachable(node);
        if search::find(&demand.open, &devices, view, false).is_none() {
            return Some(("without the devices that it claims", ""));
        }
        let fits = (!view.is_strict && demand.is_left_to_library(&devices, view))
            || search::find(&demand.open, &devices, view, true).is_some();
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
    let inventory = &view.stores.inventory;
    let mut devices = if demand.has_open() { inventory.reachable(node) } else { Vec::new() };
    devices.sort_by_key(|device| {
        !inventory.gpu_index(&device.id).is_some_and(|index| cards.contains(&index))
    });
    let found = search::find(&demand.open, &devices, view, true).unwrap_or_default();
    let choice = |(index, wish): (usize, &Wish)| {
        let picks = || found.iter().filter(|pick| pick.wish == index);
        let mut reaches =
            picks().map(|pick| &pick.device.reach).filter(|reach| **reach != Reach::All);
        let nodes = reaches.next().map(|first| match first {
            Reach::Some(nodes) if reaches.all(|other| other == first) => nodes.clone(),
            _ => NodeSelector::named(&node.name),
        });
        let are_local = picks().all(|pick| matches!(pick.device.reach, Reach::Node(_)));
        let grants = picks().map(|pick| pick.grant.clone()).collect();
        (
            ClaimId { kind: ClaimKind::Device, key: wish.key.clone() },
            Choice::Devices { grants, nodes, are_local },
        )
    };
    demand
        .open
        .iter()
        .enumerate()
        .filter(|_| !found.is_empty() || demand.open.iter().all(|wish| wish.asks.is_empty()))
        .map(choice)
        .collect()
}
