//! Our fragmentation-aware scorer: the slots that a node is expected to waste in the end.
//!
//! The weights were chosen together on Alibaba's 2023 GPU traces and on variants of them.

use resource_types::{Kind, Resource};

use super::fgd::Fragmentation;
use super::mix::Mix;
use super::scorer::{Candidate, Scorer};
use crate::node::Room;
use crate::request::{GPU, SLOTS_PER_DEVICE};

const NEXT_CONTAINER_WEIGHT: f64 = 0.4;
const CARD_WEIGHT: f64 = 3.0;
const STRANDING_WEIGHT: f64 = 0.8;
const SCARCITY_WEIGHT: f64 = 0.3;

/// A filling of a card that wastes this many slots more is e times less likely.
const TEMPERATURE: f64 = 10.0;
const FITTING_ROUNDS: usize = 400;

/// Into how many groups, at most, the shapes are sorted by their appetite for CPU.
const APPETITES: f64 = 48.0;

/// Scores are in fractions of a slot.
const RESOLUTION: f64 = 16.0;

const CARD: usize = SLOTS_PER_DEVICE as usize;

#[derive(Debug)]
pub(super) struct Frag {
    next_container: Fragmentation,
    /// By free slots: what a card is expected to waste once it is filled to the end.
    card_waste: Vec<f64>,
    appetites: Vec<Appetite>,
    /// By model: how much of it the requests that cannot go elsewhere will need, from 0 to 1.
    scarcity: Vec<f64>,
    mix: Mix,
}

/// A share of the demand for slots, and how many slots it fills with one unit of CPU or of memory.
#[derive(Debug)]
struct Appetite {
    share: f64,
    slots_per_cpu: f64,
    slots_per_memory: f64,
}

impl Frag {
    pub(super) fn new(mix: Mix) -> Self {
        // Turning away a container of many devices loses more, so it counts by the root of their number.
        let mut shapes = mix.without_memory(false);
        for shape in &mut shapes {
            shape.count *= (u64::from(shape.devices.clamp(1, 64)) << 8).isqrt();
        }
        let next_container = Fragmentation::new(shapes, 100);
        Self {
            next_container,
            card_waste: card_waste(&mix),
            appetites: appetites(&mix),
            scarcity: scarcity(&mix),
            mix,
        }
    }

    fn waste(&self, room: &Room) -> f64 {
        let (mut on_cards, mut usable) = (0.0, 0.0);
        for &free in room.devices() {
            let waste = self.card_waste[usize::from(free)];
            on_cards += waste;
            usable += f64::from(free) - waste.clamp(0.0, free.into());
        }
        let (cpu, memory) = (room.amounts().cpu() as f64, room.amounts().memory() as f64);
        let stranded = self.appetites.iter().map(|appetite| {
            appetite.share
                * (usable - (cpu * appetite.slots_per_cpu).min(memory * appetite.slots_per_memory))
                    .max(0.0)
        });
        NEXT_CONTAINER_WEIGHT * self.next_container.of(room, None)
            + CARD_WEIGHT * on_cards
            + STRANDING_WEIGHT * stranded.sum::<f64>()
    }
}

impl Scorer for Frag {
    #[expect(clippy::cast_possible_truncation, reason = "the score is rounded on purpose")]
    fn score(&self, candidate: &Candidate<'_>) -> i64 {
        if candidate.before().amounts().get(GPU) == 0 {
            return 0;
        }
        let scarcity = self.mix.model(candidate.model()).map_or(0.0, |model| self.scarcity[model]);
        let rise = self.waste(candidate.after()) - self.waste(candidate.before());
        ((rise + SCARCITY_WEIGHT * scarcity * candidate.size().get(GPU) as f64) * RESOLUTION)
            .round() as i64
    }
}

/// Solves the cutting-stock problem softly. Each way to fill a card gets a weight: the product of a factor
/// for each share on it, falling steeply with what is left over. The factors are fitted until the fillings
/// use the shares in the proportions in which they arrive, so a small share that is rare does not make
/// every sliver look useful.
fn card_waste(mix: &Mix) -> Vec<f64> {
    let mut arrivals = vec![0.0; CARD + 1];
    for shape in &mix.shapes {
        arrivals[usize::from(shape.slots)] += shape.count as f64 * f64::from(shape.devices);
    }
    let all: f64 = arrivals.iter().sum();
    let wanted: Vec<_> = arrivals
        .iter()
        .map(|count| count / all)
        .enumerate()
        .filter(|&(_, share)| share > 0.0)
        .collect();
    let left_over: Vec<_> = (0..=CARD).map(|free| (-(free as f64) / TEMPERATURE).exp()).collect();

    // By free slots, the weight of all the ways to go on from there.
    let mut onward = left_over.clone();
    let mut factors = wanted.clone();
    for _ in 0..FITTING_ROUNDS {
        let fitting = |free| factors.iter().take_while(move |&&(slots, _)| slots <= free);
        let mut weights = left_over.clone();
        for free in 1..=CARD {
            weights[free] +=
                fitting(free).map(|&(slots, factor)| factor * weights[free - slots]).sum::<f64>();
        }
        if !weights.iter().all(|weight| weight.is_normal()) {
            break;
        }
        let (mut reached, mut used) = (vec![0.0; CARD + 1], vec![0.0; factors.len()]);
        reached[CARD] = 1.0;
        for free in (1..=CARD).rev() {
            let scale = reached[free] / weights[free];
            for (&(slots, factor), used) in fitting(free).zip(&mut used).filter(|_| scale > 0.0) {
                let flow = scale * factor * weights[free - slots];
                reached[free - slots] += flow;
                *used += flow;
            }
        }
        let all_used: f64 = used.iter().sum();
        for (((_, factor), (_, share)), used) in factors.iter_mut().zip(&wanted).zip(used) {
            *factor *= (share * all_used / used).sqrt();
        }
        onward = weights;
    }
    // Only differences count, so an untouched card is put at zero.
    let waste = |free: usize| -TEMPERATURE * onward[free].ln();
    (0..=CARD).map(|free| waste(free) - waste(CARD) * free as f64 / CARD as f64).collect()
}

fn appetites(mix: &Mix) -> Vec<Appetite> {
    let per_slot = |size: &Resource, kind| size.get(kind) as f64 / size.get(GPU) as f64;
    let mut shapes: Vec<_> = mix.shapes.iter().filter(|shape| shape.devices > 0).collect();
    shapes.sort_by(|a, b| per_slot(&b.size, Kind::CPU).total_cmp(&per_slot(&a.size, Kind::CPU)));
    let all: f64 = shapes.iter().map(|shape| shape.demand()).sum();

    let (mut appetites, mut slots, mut cpu, mut memory) = (Vec::new(), 0.0, 0.0, 0.0);
    for (index, shape) in shapes.iter().enumerate() {
        slots += shape.demand();
        cpu += shape.demand() * per_slot(&shape.size, Kind::CPU);
        memory += shape.demand() * per_slot(&shape.size, Kind::MEMORY);
        if slots >= all / APPETITES || index + 1 == shapes.len() {
            // A type that the group does not need gives infinity, or with none free NaN; `min` passes over both.
            appetites.push(Appetite {
                share: slots / all,
                slots_per_cpu: slots / cpu,
                slots_per_memory: slots / memory,
            });
            (slots, cpu, memory) = (0.0, 0.0, 0.0);
        }
    }
    appetites
}

/// Spreads each confined shape's demand evenly over the slots that it may use, at a load of 1.
fn scarcity(mix: &Mix) -> Vec<f64> {
    let supply = mix.supply().sum::<u64>() as f64;
    let demand: f64 = mix.shapes.iter().map(super::mix::SampledShape::demand).sum();
    let mut scarcity = vec![0.0; mix.supply().count()];
    for shape in mix.shapes.iter().filter(|shape| shape.devices > 0) {
        let Some(models) = &shape.models else { continue };
        let within: u64 =
            mix.supply().zip(models).filter(|(_, allowed)| **allowed).map(|(slots, _)| slots).sum();
        for (scarcity, _) in scarcity.iter_mut().zip(models).filter(|(_, allowed)| **allowed) {
            *scarcity = f64::min(*scarcity + shape.demand() / demand * supply / within as f64, 1.0);
        }
    }
    scarcity
}
