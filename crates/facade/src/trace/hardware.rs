//! The nodes and cards that a job's constraints leave it on one machine.

use std::collections::{BTreeMap, BTreeSet};

use super::logged_job::NodeConstraints;
use super::machine::index::Index;
use super::split::Alike;
use crate::request::{DeviceFilter, NodeSet, SLOTS_PER_DEVICE, Selector};
use crate::sim::Speeds;

pub(super) struct Hardware {
    pub(super) eligible: Option<NodeSet>,
    pub(super) filter: DeviceFilter,
    pub(super) speeds: Option<Speeds>,
    /// What its shards are on each node: so many cards, and slots of each.
    pub(super) share: Option<(u32, u16)>,
    /// The sizes of those nodes, with only those cards: of all, or of each distinct domain that it may keep to.
    pub(super) sizes: Vec<Vec<Alike>>,
    /// For a job that names models and has fewer cards than nodes, some of which then need none.
    pub(super) with_cardless: Option<Box<Self>>,
}

impl Hardware {
    /// `selector` narrows only the sizes, since the job's request has it too. Each part of a gang has a selector of its
    /// own, which a request cannot hold, so there it narrows the eligible nodes.
    pub(super) fn new(
        wanted: &NodeConstraints,
        selector: Option<&Selector>,
        index: &mut Index<'_>,
        cpu_unit: u64,
    ) -> Self {
        let (models, speeds) = index.with_stand_ins(&wanted.models);
        let mut eligible = index.eligible(&models, &wanted.partitions);
        let (mut models, mut share) = (index.spellings(&models), None);
        if let Some((sharing, shards)) =
            wanted.shards.filter(|&(sharing, _)| index.has_shards(sharing))
        {
            let mut cards = index.shards(eligible.as_ref(), &models, sharing);
            // Slurm keeps a job's shards to one card unless it is set up otherwise.
            if cards.iter().any(|(_, card)| card.on_a_card >= shards) {
                cards.retain(|(_, card)| card.on_a_card >= shards);
            }
            share =
                cards.iter().map(|(_, card)| card.on_a_card).min().map(|all| share_of(shards, all));
            eligible = Some(cards.iter().map(|&(node, _)| node).collect());
            models = cards.iter().map(|(_, card)| &*card.model).collect();
        }
        let (filter, partitions) =
            (DeviceFilter::default().with_models(models), index.eligible("", &wanted.partitions));
        let [eligible, partitions] =
            [eligible, partitions].map(|nodes| index.narrowed(nodes, wanted.named.as_deref()));
        let eligible = match selector.filter(|_| wanted.division.is_gang()) {
            Some(selector) => {
                let members = index.members(eligible.as_ref());
                let selected = members.filter(|(_, member)| member.spec.is_selected_by(selector));
                Some(selected.map(|(node, _)| node).collect())
            }
            None => eligible,
        };
        let on = |eligible: Option<NodeSet>, with_cardless| Self {
            sizes: sizes(index, eligible.as_ref(), selector, &filter, wanted.within, cpu_unit),
            eligible,
            filter: filter.clone(),
            speeds: speeds.clone(),
            share,
            with_cardless,
        };
        let has_cardless = filter.has_models() && share.is_none() && partitions != eligible;
        on(eligible, has_cardless.then(|| Box::new(on(partitions, None))))
    }
}

fn sizes(
    index: &Index<'_>,
    eligible: Option<&NodeSet>,
    selector: Option<&Selector>,
    filter: &DeviceFilter,
    level: Option<&str>,
    cpu_unit: u64,
) -> Vec<Vec<Alike>> {
    let (mut domains, level) =
        (BTreeMap::<_, BTreeMap<_, _>>::new(), level.filter(|level| index.has_level(level)));
    for (_, member) in index.members(eligible) {
        if selector.is_some_and(|selector| !member.spec.is_selected_by(selector)) {
            continue;
        }
        let (size, layout) = (member.spec.capacity(), member.spec.layout());
        let cards = (0..member.spec.device_count().unwrap_or(0))
            .filter(|&card| filter.accepts(layout.model(card)));
        if let Some(domain) = level.map_or(Some(""), |level| member.spec.domain(level)) {
            let amounts = [size.memory(), size.cpu() / cpu_unit, cards.count() as u64];
            *domains.entry(domain).or_default().entry(amounts).or_insert(0) += 1;
        }
    }
    let distinct: BTreeSet<Vec<_>> =
        domains.into_values().map(|sizes| sizes.into_iter().collect()).collect();
    distinct.into_iter().collect()
}

/// So many `shards` as cards and slots of each. Rounding down lets a card take as many jobs as it has shards.
fn share_of(shards: u64, on_a_card: u64) -> (u32, u16) {
    let cards = shards.div_ceil(on_a_card);
    let slots =
        u128::from(shards.div_ceil(cards)) * u128::from(SLOTS_PER_DEVICE) / u128::from(on_a_card);
    (cards.try_into().unwrap_or(u32::MAX), slots.max(1).try_into().unwrap_or(SLOTS_PER_DEVICE))
}
