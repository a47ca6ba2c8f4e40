//! The devices that drivers have published, and who holds them.

use std::cell::RefCell;
use std::collections::{BTreeMap, HashMap};
use std::iter::Sum;
use std::rc::Rc;

use allotter::request::SLOTS_PER_DEVICE;

use crate::kube::objects::{
    Capacities, Counters, Device, DeviceClass, DeviceId, Grant, Node, Reach, Selector, Slice,
    Taint, TaintRule, Toleration, quote,
};

const WHOLE: u64 = SLOTS_PER_DEVICE as u64;

/// The longest message of the CEL interpreter that is passed on.
const LONGEST_ERROR: usize = 200;

/// So many surveys are remembered.
const MOST_SURVEYS: usize = 1000;

#[derive(Default)]
pub(crate) struct Inventory {
    by_node: HashMap<String, Vec<Rc<Offer>>>,
    /// The devices that several nodes can reach.
    networked: Vec<Rc<Offer>>,
    by_id: HashMap<DeviceId, Rc<Offer>>,
    surveys: RefCell<HashMap<Ask, Result<GpuUse, String>>>,
}

/// A device, with what its pool and the cluster's rules add to it.
pub(crate) struct Offer {
    pub(crate) device: Rc<Device>,
    /// Its index among its node's GPUs, if it is one.
    pub(crate) card: Option<u16>,
    /// Whether all slices of its pool are there, with every set of counters that their devices use.
    pub(crate) is_pool_complete: bool,
    /// Its share of a card, if it is a MIG slice.
    slice_slots: u64,
    taints: Vec<Taint>,
    counter_sets: Vec<Rc<CounterSet>>,
}

/// One of a pool's sets of counters, with the devices that use it.
struct CounterSet {
    total: Counters,
    devices: Vec<Rc<Device>>,
}

/// What devices count as, in the library's slots of GPUs.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(crate) struct GpuUse {
    /// Whole cards, and shares of them.
    pub(crate) cards: u64,
    /// MIG slices, which count for tenants but take none of the library's cards.
    pub(crate) slices: u64,
}

/// One way to serve a request of a claim.
#[derive(Clone, PartialEq, Eq, Hash)]
pub(crate) struct Ask {
    pub(crate) name: String,
    /// Those of its class, and then its own.
    pub(crate) selectors: Vec<String>,
    /// `None` asks for all that the node has.
    pub(crate) count: Option<usize>,
    pub(crate) capacity: Capacities,
    pub(crate) tolerations: Vec<Toleration>,
}

/// The grants on each device, by the keys of their claims.
#[derive(Default)]
pub(crate) struct Usage(HashMap<DeviceId, BTreeMap<String, Vec<Grant>>>);

impl Sum for GpuUse {
    fn sum<I: Iterator<Item = Self>>(all: I) -> Self {
        all.fold(Self::default(), |sum, one| Self {
            cards: sum.cards.saturating_add(one.cards),
            slices: sum.slices.saturating_add(one.slices),
        })
    }
}

impl Ask {
    fn judge(&self, device: &Device) -> Result<bool, String> {
        for expression in &self.selectors {
            if !device.matches(expression)? {
                return Ok(false);
            }
        }
        Ok(device.consumption(&self.capacity).is_some())
    }

    pub(crate) fn selects(&self, offer: &Offer) -> bool {
        self.judge(&offer.device) == Ok(true)
    }

    /// Whether it may be given the device, once that is free.
    pub(crate) fn accepts(&self, offer: &Offer) -> bool {
        let tolerates = |taint| self.tolerations.iter().any(|one| one.tolerates(taint));
        offer.is_pool_complete
            && offer.device.unimplemented.is_none()
            && offer.taints.iter().all(tolerates)
            && self.selects(offer)
    }
}

impl Offer {
    /// Whether its counters have enough for it, beside the other devices for which `is_held` is true.
    pub(crate) fn has_counters(&self, is_held: impl Fn(&DeviceId) -> bool) -> bool {
        self.counter_sets.iter().all(|set| {
            let held =
                set.devices.iter().filter(|other| other.id == self.device.id || is_held(&other.id));
            let draws =
                held.flat_map(|device| &device.consumes).filter(|own| own.set == set.total.set);
            let mut used = HashMap::<_, u128>::new();
            for (name, amount) in draws.flat_map(|own| &own.amounts) {
                *used.entry(name).or_default() += u128::from(amount.value.0);
            }
            used.into_iter().all(|(name, used)| {
                set.total.amounts.get(name).is_some_and(|total| used <= total.value.0.into())
            })
        })
    }

    /// The one node on which it matters whether the device is held.
    pub(crate) fn only_node(&self) -> Option<&str> {
        let Reach::Node(node) = &self.device.reach else { return None };
        let mut rivals = self.counter_sets.iter().flat_map(|set| &set.devices);
        rivals.all(|other| other.reach == self.device.reach).then_some(node)
    }

    fn gpus(&self, consumed: &Capacities) -> GpuUse {
        GpuUse {
            cards: self.card.map_or(0, |_| share(&self.device, consumed)),
            slices: self.slice_slots,
        }
    }
}

impl Inventory {
    pub(super) fn new<'a>(
        slices: impl Iterator<Item = &'a Slice>,
        rules: &[&TaintRule],
        classes: &BTreeMap<String, DeviceClass>,
        gpu_driver: &str,
    ) -> Self {
        let (mut inventory, mut pools) = (Self::default(), BTreeMap::<_, Vec<&Slice>>::new());
        for slice in slices {
            pools.entry((&slice.driver, &slice.pool.name)).or_default().push(slice);
        }
        for mut slices in pools.into_values() {
            let newest = slices.iter().map(|slice| slice.pool.generation).max();
            slices.retain(|slice| Some(slice.pool.generation) == newest);
            let (devices, sets) =
                (slices.iter().flat_map(|slice| &slice.devices), counter_sets(&slices));
            let is_pool_complete = slices.len() == slices[0].pool.resource_slice_count
                && devices
                    .clone()
                    .flat_map(|device| &device.consumes)
                    .all(|own| sets.contains_key(&*own.set));
            for device in devices {
                let by_rules = rules
                    .iter()
                    .filter(|rule| is_tainted_by(rule, device, classes))
                    .map(|rule| &rule.taint);
                let is_gpu = device.id.driver == gpu_driver;
                inventory.add(
                    Offer {
                        device: Rc::clone(device),
                        card: None,
                        is_pool_complete,
                        slice_slots: device.slice_slots().filter(|_| is_gpu).unwrap_or(0),
                        taints: device
                            .taints
                            .iter()
                            .chain(by_rules)
                            .filter(|taint| taint.keeps_away())
                            .cloned()
                            .collect(),
                        counter_sets: device
                            .consumes
                            .iter()
                            .filter_map(|own| sets.get(&*own.set))
                            .cloned()
                            .collect(),
                    },
                    is_gpu && device.is_card(),
                );
            }
        }
        inventory
    }

    fn add(&mut self, mut offer: Offer, is_card: bool) {
        if self.by_id.contains_key(&offer.device.id) {
            return;
        }
        let list = if let Reach::Node(node) = &offer.device.reach {
            offer.card = is_card.then(|| self.card_count(node));
            self.by_node.entry(node.clone()).or_default()
        } else {
            &mut self.networked
        };
        let offer = Rc::new(offer);
        list.push(Rc::clone(&offer));
        self.by_id.insert(offer.device.id.clone(), offer);
    }

    fn on<'a>(&'a self, node: &str) -> impl DoubleEndedIterator<Item = &'a Offer> + use<'a> {
        self.by_node.get(node).into_iter().flatten().map(Rc::as_ref)
    }

    /// The names of the nodes whose own devices differ.
    pub(super) fn nodes_unlike<'a>(&'a self, other: &'a Self) -> impl Iterator<Item = String> {
        let devices =
            |of: &'a Self, node: &String| of.on(node).map(|offer| Rc::as_ptr(&offer.device));
        let nodes = self.by_node.keys().chain(other.by_node.keys());
        nodes.filter(move |node| !devices(self, node).eq(devices(other, node))).cloned()
    }

    pub(crate) fn reachable<'a>(&'a self, node: &Node) -> Vec<&'a Offer> {
        let is_away = |offer: &Offer| matches!(&offer.device.reach, Reach::Some(nodes) if !nodes.selects(node));
        self.on(&node.name)
            .chain(self.networked.iter().map(Rc::as_ref).filter(|offer| !is_away(offer)))
            .collect()
    }

    pub(super) fn only_node_of(&self, id: &DeviceId) -> Option<&str> {
        self.by_id.get(id)?.only_node()
    }

    pub(crate) fn card_count(&self, node: &str) -> u16 {
        self.on(node).rev().find_map(|offer| offer.card).map_or(0, |last| last.saturating_add(1))
    }

    pub(crate) fn card(&self, id: &DeviceId) -> Option<u16> {
        self.by_id.get(id)?.card
    }

    /// The slots of all of a node's MIG slices, of which some may overlap.
    pub(crate) fn slice_slots(&self, node: &str) -> u64 {
        self.on(node).map(|offer| offer.slice_slots).sum()
    }

    pub(crate) fn gpus(&self, grant: &Grant) -> GpuUse {
        let offer = self.by_id.get(&grant.device).filter(|_| !grant.admin_access);
        offer.map(|offer| offer.gpus(&grant.consumed_capacity)).unwrap_or_default()
    }

    /// What a request counts as until it has devices: the least that it can be given. Fails, with a cause, if a selector does on any
    /// device, or if all that match need what is not implemented.
    pub(crate) fn survey(&self, ask: &Ask) -> Result<GpuUse, String> {
        let mut surveys = self.surveys.borrow_mut();
        if surveys.len() == MOST_SURVEYS {
            surveys.clear();
        }
        surveys.entry(ask.clone()).or_insert_with(|| self.survey_afresh(ask)).clone()
    }

    fn survey_afresh(&self, ask: &Ask) -> Result<GpuUse, String> {
        let fail = |error: String| {
            let line: String =
                error.lines().next().unwrap_or_default().chars().take(LONGEST_ERROR).collect();
            format!("a selector of request {} fails: {line}", quote(&ask.name))
        };
        let (mut least, mut unimplemented, mut counts) =
            (None::<GpuUse>, None, HashMap::<_, usize>::new());
        for offer in self.by_id.values() {
            if !ask.judge(&offer.device).map_err(fail)? {
                continue;
            }
            if offer.device.unimplemented.is_some() {
                unimplemented = unimplemented.max(offer.device.unimplemented);
                continue;
            }
            let gpus = offer.gpus(&offer.device.consumption(&ask.capacity).unwrap_or_default());
            least = Some(least.map_or(gpus, |least| least.min(gpus)));
            *counts.entry(offer.only_node()).or_default() += 1;
        }
        if let Some(what) = unimplemented.filter(|_| least.is_none()) {
            return Err(format!(
                "this scheduler does not implement {what}, which request {} needs",
                quote(&ask.name)
            ));
        }
        let count = ask.count.or(counts.into_values().max()).unwrap_or(0) as u64;
        let GpuUse { cards, slices } = least.unwrap_or_default();
        Ok(GpuUse { cards: cards.saturating_mul(count), slices: slices.saturating_mul(count) })
    }
}

/// The sets of counters of one pool's slices, by name.
fn counter_sets<'a>(slices: &[&'a Slice]) -> HashMap<&'a str, Rc<CounterSet>> {
    let set = |total: &'a Counters| {
        let devices = slices.iter().flat_map(|slice| &slice.devices);
        let users = devices.filter(|device| device.consumes.iter().any(|own| own.set == total.set));
        (
            &*total.set,
            Rc::new(CounterSet { total: total.clone(), devices: users.cloned().collect() }),
        )
    };
    slices.iter().flat_map(|slice| &slice.counter_sets).map(set).collect()
}

fn is_tainted_by(
    rule: &TaintRule,
    device: &Device,
    classes: &BTreeMap<String, DeviceClass>,
) -> bool {
    let Some(wanted) = &rule.device_selector else { return false };
    let select = |selectors: &[Selector]| {
        selectors.iter().all(|one| device.matches(&one.cel.expression) == Ok(true))
    };
    let names = [
        (&wanted.driver, &device.id.driver),
        (&wanted.pool, &device.id.pool),
        (&wanted.device, &device.id.name),
    ];
    let class = wanted.device_class_name.as_ref().map(|name| classes.get(name));
    names.into_iter().all(|(wanted, own)| wanted.as_ref().is_none_or(|wanted| wanted == own))
        && class.is_none_or(|class| class.is_some_and(|class| select(&class.selectors)))
        && select(&wanted.selectors)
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
    pub(crate) fn add(&mut self, claim: &str, grants: &[Grant]) {
        for grant in grants.iter().filter(|grant| !grant.admin_access) {
            self.0
                .entry(grant.device.clone())
                .or_default()
                .entry(claim.to_owned())
                .or_default()
                .push(grant.clone());
        }
    }

    pub(crate) fn remove(&mut self, claim: &str, grants: &[Grant]) {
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

    pub(crate) fn on(
        &self,
        device: &DeviceId,
    ) -> impl Iterator<Item = (&String, &Vec<Grant>)> + use<'_> {
        self.0.get(device).into_iter().flatten()
    }
}
