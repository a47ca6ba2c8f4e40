//! Fragmentation gradient descent (Weng et al., USENIX ATC 2023).

use super::mix::{Mix, SampledShape, slivers};
use super::scorer::{Candidate, Scorer};
use crate::node::Room;
use crate::request::{GPU, SLOTS_PER_DEVICE};

/// Bounds the cost of a score on a trace in which hardly two requests are alike.
const MOST_SHAPES: usize = 128;

/// The share of requests that the paper's typical shapes cover, in percent.
const TYPICAL: u64 = 95;

/// The free slots of a node that the next container is expected to find no use for.
#[derive(Debug)]
pub(super) struct Fragmentation {
    /// By slots, so that shapes with the same need share one look at the devices.
    shapes: Vec<SampledShape>,
    count: u64,
}

impl Fragmentation {
    /// Keeps the commonest of `shapes`, until they cover `percent` of the containers.
    pub(super) fn new(mut shapes: Vec<SampledShape>, percent: u64) -> Self {
        let (all, mut count) =
            (shapes.iter().map(|shape| u128::from(shape.count)).sum::<u128>(), 0);
        shapes.truncate(MOST_SHAPES);
        shapes.retain(|shape| {
            let wanted = u128::from(count) * 100 < all * u128::from(percent);
            count += if wanted { shape.count } else { 0 };
            wanted
        });
        shapes.sort_by_key(|shape| shape.slots);
        Self { shapes, count: count.max(1) }
    }

    pub(super) fn of(&self, room: &Room, model: Option<usize>) -> f64 {
        let (free, cpu) = (room.amounts().get(GPU), room.amounts().cpu());
        let mut sum = 0.0;
        for group in self.shapes.chunk_by(|a, b| a.slots == b.slots) {
            let (slivers, enough) = slivers(room, group[0].slots);
            let fits = |shape: &&SampledShape| {
                (1..=enough).contains(&shape.devices)
                    && shape.size.cpu() <= cpu
                    && shape.allows(model)
            };
            // A shape that fits has a use for all but the slivers; any other, for nothing.
            sum += group.iter().filter(fits).map(|shape| shape.count).sum::<u64>() as f64
                * (free - slivers) as f64;
        }
        free as f64 - sum / self.count as f64
    }
}

#[derive(Debug)]
pub(super) struct Fgd {
    fragmentation: Fragmentation,
    mix: Mix,
}

impl Fgd {
    pub(super) fn new(mix: Mix) -> Self {
        Self { fragmentation: Fragmentation::new(mix.without_memory(true), TYPICAL), mix }
    }
}

impl Scorer for Fgd {
    #[expect(clippy::cast_possible_truncation, reason = "the score is meant to be a whole percent")]
    fn score(&self, candidate: &Candidate<'_>) -> i64 {
        let model = self.mix.model(candidate.model());
        let rise = self.fragmentation.of(candidate.after(), model)
            - self.fragmentation.of(candidate.before(), model);
        // The authors squeeze the change into Kubernetes' 0 to 100. The ties that this makes are worth
        // up to a point of their published result, because they pack the first nodes.
        -((100.0 / (1.0 + (rise / f64::from(SLOTS_PER_DEVICE)).exp())) as i64)
    }
}
