//! How often each shape of request occurs, whatever the order.

use std::cmp::Reverse;
use std::collections::BTreeMap;

use hashbrown::HashMap;
use resource_types::{Lexical, Resource};

use crate::node::{Node, Room};
use crate::request::{GPU, Request, SLOTS_PER_DEVICE};

/// The shapes of a sample of requests, and the device models of a cluster.
#[derive(Debug, Clone)]
pub(crate) struct Mix {
    /// Each model's name and slots, in the order of the names.
    models: Vec<(Box<str>, u64)>,
    /// Commonest first.
    pub(crate) shapes: Vec<SampledShape>,
}

#[derive(Debug, Clone)]
pub(crate) struct SampledShape {
    pub(crate) size: Resource,
    pub(crate) devices: u32,
    pub(crate) slots: u16,
    /// Whether it may use each model; `None` if it may use all.
    pub(crate) models: Option<Vec<bool>>,
    /// How many containers have this shape.
    pub(crate) count: u64,
}

impl Mix {
    pub(crate) fn new<'a>(
        nodes: impl IntoIterator<Item = &'a Node>,
        requests: impl IntoIterator<Item = &'a Request>,
    ) -> Self {
        // Each model's nodes and slots. A node with no devices counts too, so that a request can be without it.
        let mut by_model = BTreeMap::<_, (Vec<&Node>, u64)>::new();
        for node in nodes {
            let devices = node.spec().device_count().unwrap_or(0);
            for index in 0..devices.max(1) {
                let (nodes, slots) = by_model.entry(node.spec().layout().model(index)).or_default();
                nodes
                    .extend(nodes.last().is_none_or(|last| last.id() != node.id()).then_some(node));
                *slots += if devices == 0 { 0 } else { u64::from(SLOTS_PER_DEVICE) };
            }
        }
        let (mut allowed, mut counts) = (HashMap::new(), BTreeMap::new());
        let parts = requests
            .into_iter()
            .flat_map(|request| request.parts().iter().map(move |part| (request, part)));
        for (request, part) in parts.filter(|(_, part)| part.slots() <= SLOTS_PER_DEVICE) {
            let constraints = (
                request.eligible(),
                request.selector(),
                part.eligible(),
                part.filter(),
                part.devices() == 0,
            );
            let models = allowed.entry(constraints).or_insert_with(|| {
                let uses = by_model.iter().map(|(model, (nodes, _))| {
                    (part.devices() == 0 || part.filter().accepts(model))
                        && nodes
                            .iter()
                            .any(|&node| node.is_allowed_by(request) && part.allows(node.id()))
                });
                Some(uses.collect::<Vec<_>>()).filter(|models| models.contains(&false))
            });
            let key = (Lexical(part.size().clone()), part.devices(), part.slots(), models.clone());
            *counts.entry(key).or_insert(0) += u64::from(part.gang());
        }
        Self {
            models: by_model.iter().map(|(&name, &(_, slots))| (name.into(), slots)).collect(),
            shapes: commonest_first(counts),
        }
    }

    /// The position of a model in [`SampledShape::models`].
    pub(crate) fn model(&self, name: &str) -> Option<usize> {
        self.models.iter().position(|(known, _)| **known == *name)
    }

    /// The slots of each model.
    pub(super) fn supply(&self) -> impl Iterator<Item = u64> + Clone {
        self.models.iter().map(|&(_, slots)| slots)
    }

    /// The shapes by CPU, devices and, if they are to be kept, models; commonest first.
    pub(super) fn without_memory(&self, keep_models: bool) -> Vec<SampledShape> {
        let mut counts = BTreeMap::new();
        for shape in &self.shapes {
            let size = Resource::new(0, shape.size.cpu()).with(GPU, shape.size.get(GPU));
            let key = (
                Lexical(size),
                shape.devices,
                shape.slots,
                shape.models.clone().filter(|_| keep_models),
            );
            *counts.entry(key).or_insert(0) += shape.count;
        }
        commonest_first(counts)
    }
}

impl SampledShape {
    pub(crate) fn allows(&self, model: Option<usize>) -> bool {
        self.models.as_ref().zip(model).is_none_or(|(models, model)| models[model])
    }

    /// The slots that all its containers need together.
    pub(super) fn demand(&self) -> f64 {
        self.count as f64 * self.size.get(GPU) as f64
    }
}

/// The free slots on devices that have fewer than `slots`, and how many devices have enough.
pub(crate) fn slivers(room: &Room, slots: u16) -> (u64, u32) {
    room.devices().iter().fold((0, 0), |(slivers, enough), &free| {
        if free < slots { (slivers + u64::from(free), enough) } else { (slivers, enough + 1) }
    })
}

type Key = (Lexical, u32, u16, Option<Vec<bool>>);

fn commonest_first(counts: BTreeMap<Key, u64>) -> Vec<SampledShape> {
    let shape = |((size, devices, slots, models), count): (Key, u64)| SampledShape {
        size: size.0,
        devices,
        slots,
        models,
        count,
    };
    let mut shapes: Vec<_> = counts.into_iter().map(shape).collect();
    shapes.sort_by_key(|shape| Reverse(shape.count));
    shapes
}
