//! The devices that drivers have published, and who holds them.

use std::cell::RefCell;
use std::collections::{BTreeMap, HashMap, HashSet};
use std::rc::Rc;

use allotter::request::SLOTS_PER_DEVICE;

use crate::kube::objects::{Capacities, Device, DeviceId, Grant, Node, Reach, Slice, quote};

const WHOLE: u64 = SLOTS_PER_DEVICE as u64;

/// The longest message of the CEL interpreter that is passed on.
const LONGEST_ERROR: usize = 200;

#[derive(Default)]
pub(super) struct Inventory {
    by_node: HashMap<String, Vec<Rc<Device>>>,
    /// Those that several nodes can reach.
    networked: Vec<Rc<Device>>,
    /// With its index among its node's GPUs, if it is one.
    by_id: HashMap<DeviceId, (Rc<Device>, Option<u16>)>,
    gpu_counts: HashMap<String, u16>,
    /// By driver and name, the pools of which some slices are missing.
    incomplete: HashSet<(String, String)>,
    surveys: RefCell<HashMap<Ask, Result<u64, String>>>,
}

/// One request of a claim, with its class's selectors before its own.
#[derive(Clone, PartialEq, Eq, Hash)]
pub(super) struct Ask {
    pub(super) name: String,
    pub(super) selectors: Vec<String>,
    /// `None` for all that the node has.
    pub(super) count: Option<usize>,
    pub(super) capacity: Capacities,
}

/// The grants on each device, by the keys of their claims.
#[derive(Default)]
pub(super) struct Usage(HashMap<DeviceId, BTreeMap<String, Vec<Grant>>>);

impl Ask {
    fn judge(&self, device: &Device) -> Result<bool, String> {
        for expression in &self.selectors {
            if !device.matches(expression)? {
                return Ok(false);
            }
        }
        Ok(device.consumption(&self.capacity).is_some())
    }

    pub(super) fn selects(&self, device: &Device) -> bool {
        self.judge(device) == Ok(true)
    }

    pub(super) fn accepts(&self, device: &Device) -> bool {
        device.unimplemented.is_none() && self.selects(device)
    }
}

impl Inventory {
    pub(super) fn new<'a>(slices: impl Iterator<Item = &'a Slice>, gpu_driver: &str) -> Self {
        let (mut inventory, mut pools) = (Self::default(), BTreeMap::<_, Vec<&Slice>>::new());
        for slice in slices {
            pools.entry((&slice.driver, &slice.pool.name)).or_default().push(slice);
        }
        for ((driver, pool), mut slices) in pools {
            let newest = slices.iter().map(|slice| slice.pool.generation).max();
            slices.retain(|slice| Some(slice.pool.generation) == newest);
            if slices.len() != slices[0].pool.resource_slice_count {
                inventory.incomplete.insert((driver.clone(), pool.clone()));
            }
            slices
                .iter()
                .flat_map(|slice| &slice.devices)
                .for_each(|device| inventory.add(device, gpu_driver));
        }
        inventory
    }

    fn add(&mut self, device: &Rc<Device>, gpu_driver: &str) {
        if self.by_id.contains_key(&device.id) {
            return;
        }
        let mut index = None;
        if let Reach::Node(node) = &device.reach {
            self.by_node.entry(node.clone()).or_default().push(Rc::clone(device));
            if device.is_card_of(gpu_driver) {
                let count = self.gpu_counts.entry(node.clone()).or_default();
                index = Some(std::mem::replace(count, count.saturating_add(1)));
            }
        } else {
            self.networked.push(Rc::clone(device));
        }
        self.by_id.insert(device.id.clone(), (Rc::clone(device), index));
    }

    /// The names of the nodes whose own devices differ.
    pub(super) fn nodes_unlike<'a>(&'a self, other: &'a Self) -> impl Iterator<Item = String> {
        let devices = |of: &'a Self, node: &String| {
            of.by_node.get(node).into_iter().flatten().map(Rc::as_ptr)
        };
        self.by_node
            .keys()
            .chain(other.by_node.keys())
            .filter(move |node| !devices(self, node).eq(devices(other, node)))
            .cloned()
    }

    pub(super) fn reachable<'a>(&'a self, node: &Node) -> Vec<&'a Device> {
        let networked = self
            .networked
            .iter()
            .filter(|device| !matches!(&device.reach, Reach::Some(nodes) if !nodes.selects(node)));
        self.by_node
            .get(&node.name)
            .into_iter()
            .flatten()
            .chain(networked)
            .map(Rc::as_ref)
            .collect()
    }

    pub(super) fn node_of(&self, id: &DeviceId) -> Option<&str> {
        if let Reach::Node(node) = &self.by_id.get(id)?.0.reach { Some(node) } else { None }
    }

    pub(super) fn gpu_count(&self, node: &str) -> u16 {
        self.gpu_counts.get(node).copied().unwrap_or(0)
    }

    pub(super) fn gpu_index(&self, id: &DeviceId) -> Option<u16> {
        self.by_id.get(id)?.1
    }

    pub(super) fn is_complete(&self, id: &DeviceId) -> bool {
        self.incomplete.is_empty()
            || !self.incomplete.contains(&(id.driver.clone(), id.pool.clone()))
    }

    /// How much of a GPU a grant is, in the library's slots.
    pub(super) fn slots(&self, grant: &Grant) -> u64 {
        match self.by_id.get(&grant.device) {
            Some((device, Some(_))) if !grant.admin_access => {
                share(device, &grant.consumed_capacity)
            }
            _ => 0,
        }
    }

    /// The slots that a request counts as until it has devices: none unless it can only be given GPUs. Fails, with a cause, if a
    /// selector does on any device, or if all that match need what is not implemented.
    pub(super) fn survey(&self, ask: &Ask) -> Result<u64, String> {
        self.surveys
            .borrow_mut()
            .entry(ask.clone())
            .or_insert_with(|| self.survey_afresh(ask))
            .clone()
    }

    pub(super) fn forget_surveys(&mut self) {
        self.surveys.get_mut().clear();
    }

    fn survey_afresh(&self, ask: &Ask) -> Result<u64, String> {
        let (mut least, mut unimplemented, mut counts) =
            (None::<u64>, None, HashMap::<_, u64>::new());
        for (device, index) in self.by_id.values() {
            let fail = |error: String| {
                let line: String =
                    error.lines().next().unwrap_or_default().chars().take(LONGEST_ERROR).collect();
                format!("a selector of request {} fails: {line}", quote(&ask.name))
            };
            if !ask.judge(device).map_err(fail)? {
                continue;
            }
            if device.unimplemented.is_some() {
                unimplemented = unimplemented.max(device.unimplemented);
                continue;
            }
            let slots = index.map_or(0, |_| {
                share(device, &device.consumption(&ask.capacity).unwrap_or_default())
            });
            least = Some(least.map_or(slots, |least| least.min(slots)));
            *counts.entry(self.node_of(&device.id)).or_default() += 1;
        }
        if let Some(what) = unimplemented.filter(|_| least.is_none()) {
            return Err(format!(
                "this scheduler does not implement {what}, which request {} needs",
                quote(&ask.name)
            ));
        }
        let count = ask.count.map(|count| count as u64).or(counts.into_values().max()).unwrap_or(0);
        Ok(least.unwrap_or(0).saturating_mul(count))
    }
}

/// The largest part that is consumed of any of its capacities. It is rounded down, so that shares that fit add up to no more than a card.
fn share(device: &Device, consumed: &Capacities) -> u64 {
    let parts = consumed.iter().filter_map(|(name, amount)| {
        (u128::from(amount.0) * u128::from(WHOLE))
            .checked_div(device.capacity.get(name)?.value.0.into())?
            .try_into()
            .ok()
    });
    parts.max().unwrap_or(WHOLE).clamp(1, WHOLE)
}

impl Usage {
    pub(super) fn add(&mut self, claim: &str, grants: &[Grant]) {
        for grant in grants.iter().filter(|grant| !grant.admin_access) {
            self.0
                .entry(grant.device.clone())
                .or_default()
                .entry(claim.to_owned())
                .or_default()
                .push(grant.clone());
        }
    }

    pub(super) fn remove(&mut self, claim: &str, grants: &[Grant]) {
        for grant in grants {
            if self
                .0
                .get_mut(&grant.device)
                .is_some_and(|claims| claims.remove(claim).is_some() && claims.is_empty())
            {
                self.0.remove(&grant.device);
            }
        }
    }

    pub(super) fn on(
        &self,
        device: &DeviceId,
    ) -> impl Iterator<Item = (&String, &Vec<Grant>)> + use<'_> {
        self.0.get(device).into_iter().flatten()
    }
}
