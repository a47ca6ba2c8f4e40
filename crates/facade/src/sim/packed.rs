//! How full a packing left a cluster.

use super::{Job, Straddles};
use crate::cluster::Cluster;
use crate::placement::{Mix, slivers};
use crate::request::GPU;

/// How full a cluster got. All figures but the counts are shares of its devices, from 0 to 1.
#[derive(Debug, Clone, PartialEq)]
pub struct Packed {
    pub(super) placed: u64,
    pub(super) dropped: u64,
    pub(super) allocated_at_full_load: f64,
    pub(super) allocated: f64,
    pub(super) curve: Vec<f64>,
    pub(super) leftover: Leftover,
    pub(super) straddles: Straddles,
}

impl Packed {
    /// How many jobs found room.
    pub fn placed(&self) -> u64 {
        self.placed
    }

    /// How many did not.
    pub fn dropped(&self) -> u64 {
        self.dropped
    }

    /// What was allocated when the demand offered reached the cluster's size, or at the end if it never did.
    pub fn allocated_at_full_load(&self) -> f64 {
        self.allocated_at_full_load
    }

    /// What was allocated at the end.
    pub fn allocated(&self) -> f64 {
        self.allocated
    }

    /// What was allocated as the demand offered reached 0%, 1%, 2% and so on of the cluster's size, up to ten times it.
    pub fn curve(&self) -> &[f64] {
        &self.curve
    }

    /// How many of the jobs placed were spread over groups of devices, or over domains.
    pub fn straddles(&self) -> &Straddles {
        &self.straddles
    }

    /// Why the rest is free.
    pub fn leftover(&self) -> Leftover {
        self.leftover
    }
}

/// The free devices, split by what keeps one more job from them. The job is drawn from those that need
/// devices, and the first cause that holds counts. The parts add up to all that is free.
#[derive(Debug, Clone, Copy, Default, PartialEq)]
pub struct Leftover {
    slivers: f64,
    cpu_or_memory: f64,
    model: f64,
    usable: f64,
}

impl Leftover {
    /// On cards with less free than the job needs, or on a node with too few such cards.
    pub fn slivers(&self) -> f64 {
        self.slivers
    }

    /// On a node without the CPU, memory or other amounts to go with them.
    pub fn cpu_or_memory(&self) -> f64 {
        self.cpu_or_memory
    }

    /// Of a model that the job cannot use.
    pub fn model(&self) -> f64 {
        self.model
    }

    /// What the job could still use.
    pub fn usable(&self) -> f64 {
        self.usable
    }

    pub(super) fn of(cluster: &Cluster, jobs: &[Job]) -> Self {
        let mix = Mix::new(cluster.nodes(), jobs.iter().map(Job::request));
        let shapes = || mix.shapes.iter().filter(|shape| shape.devices > 0);
        let mut left = Self::default();
        for node in cluster.nodes() {
            let Some(room) = node.free().filter(|room| room.amounts().get(GPU) > 0) else {
                continue;
            };
            let free = room.amounts().get(GPU);
            let models: Vec<_> =
                room.indices().map(|card| mix.model(room.layout().model(card))).collect();
            for shape in shapes() {
                let (slivers, enough) = slivers(room, shape.slots);
                let slivers = if enough < shape.devices { free } else { slivers };
                let allowed = room
                    .devices()
                    .iter()
                    .zip(&models)
                    .filter(|&(&free, &model)| free >= shape.slots && shape.allows(model));
                let usable = match allowed.clone().count() {
                    count if count < shape.devices as usize => 0,
                    _ => allowed.map(|(&free, _)| u64::from(free)).sum(),
                };
                let weighted = |slots: u64| shape.count as f64 * slots as f64;
                left.slivers += weighted(slivers);
                if shape.size.fits_in(room.amounts()) {
                    left.usable += weighted(usable);
                    left.model += weighted(free - slivers - usable);
                } else {
                    left.cpu_or_memory += weighted(free - slivers);
                }
            }
        }
        let whole = shapes().map(|shape| shape.count).sum::<u64>().max(1) as f64
            * cluster.capacity().get(GPU) as f64;
        let [slivers, cpu_or_memory, model, usable] =
            [left.slivers, left.cpu_or_memory, left.model, left.usable].map(|part| part / whole);
        Self { slivers, cpu_or_memory, model, usable }
    }
}
