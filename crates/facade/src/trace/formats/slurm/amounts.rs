//! A job's `AllocTRES` or `ReqTRES`.

use resource_types::Dialect::Slurm;
use resource_types::Unit;

use crate::trace::error::BadRow;
use crate::trace::machine::{Machine, Sharing};
use crate::trace::text::rows::Cell;

#[derive(Default)]
pub(super) struct Tres<'a> {
    pub(super) cpus: Option<u32>,
    pub(super) billing: Option<u32>,
    pub(super) memory: Option<u64>,
    pub(super) nodes: Option<u32>,
    pub(super) cards: Option<u32>,
    pub(super) shards: Option<(Sharing, u64)>,
    pub(super) models: Vec<&'a str>,
    /// Its licences and generic resources, but for the plain number of cards. The names are in lower case.
    pub(super) named: Vec<(String, u64)>,
}

impl<'a> Tres<'a> {
    /// Such as `billing=8,cpu=8,gres/gpu:a100=2,gres/gpu=2,mem=64G,node=1`.
    pub(super) fn parse(cell: Cell<'a>) -> Result<Self, BadRow> {
        let (mut size, mut by_model) = (Self::default(), Self::default());
        for pair in cell.pairs() {
            let (whole, amount) = pair?;
            let (name, model) =
                whole.split_once(':').map_or((whole, None), |(name, model)| (name, Some(model)));
            let name = name.to_ascii_lowercase();
            if (name.starts_with("gres/") || name.starts_with("license/"))
                && (name != "gres/gpu" || model.is_some())
            {
                size.named
                    .push((whole.to_lowercase(), amount.amount(Slurm, Unit::One, Unit::One)?));
            }
            match (&*name, model) {
                ("cpu", _) => size.cpus = Some(amount.count(Slurm, u32::MAX)?),
                ("billing", _) => size.billing = amount.count(Slurm, u32::MAX).ok(),
                ("mem", _) => size.memory = Some(amount.amount(Slurm, Unit::Mebi, Unit::One)?),
                ("node", _) => size.nodes = Some(amount.count(Slurm, Machine::MAX_NODES)?),
                ("gres/gpu", None) => size.cards = Some(amount.count(Slurm, Machine::MAX_DEVICES)?),
                ("gres/gpu", Some(model)) => {
                    let cards = amount.count(Slurm, Machine::MAX_DEVICES)?;
                    by_model.cards = Some(cards.saturating_add(by_model.cards.unwrap_or(0)));
                    size.models.push(model);
                }
                (name @ ("gres/shard" | "gres/mps"), model) => {
                    let sharing = if name == "gres/mps" { Sharing::Mps } else { Sharing::Shard };
                    let sum = if model.is_some() { &mut by_model.shards } else { &mut size.shards };
                    let (_, count) = sum.get_or_insert((sharing, 0));
                    *count = count.saturating_add(amount.amount(Slurm, Unit::One, Unit::One)?);
                    size.models.extend(model);
                }
                _ => {}
            }
        }
        Ok(Self {
            cards: size.cards.or(by_model.cards),
            shards: size.shards.or(by_model.shards),
            ..size
        })
    }

    pub(super) fn licences(&self) -> impl Iterator<Item = (&str, u64)> {
        self.named.iter().filter_map(|(name, count)| Some((name.strip_prefix("license/")?, *count)))
    }

    /// The generic resources that are no part of a card. Where one is listed both with types and without, the latter is the sum.
    pub(super) fn other_gres(&self) -> impl Iterator<Item = (&str, u64)> {
        let all = || {
            self.named
                .iter()
                .filter_map(|(name, count)| Some((name.strip_prefix("gres/")?, *count)))
        };
        all().filter_map(move |(whole, count)| {
            let name = whole.split(':').next()?;
            let is_summed = name != whole && all().any(|(other, _)| other == name);
            (!is_summed && !["gpu", "shard", "mps"].contains(&name)).then_some((name, count))
        })
    }
}

/// Before Slurm 21.08, a last `c` means for each CPU and `n` for each node.
pub(super) fn requested_memory(cell: Cell<'_>, cpus: u32, nodes: u32) -> Result<u64, BadRow> {
    let text = cell.text.trim_end_matches('?');
    let (text, times) = match (text.strip_suffix(['c', 'C']), text.strip_suffix(['n', 'N'])) {
        (Some(text), _) => (text, cpus),
        (_, Some(text)) => (text, nodes),
        _ => (text, 1),
    };
    let each = cell.part(text).amount(Slurm, Unit::Mebi, Unit::One)?;
    each.checked_mul(times.into()).ok_or_else(|| cell.error("is out of range"))
}

/// A list such as `solver:2,cad`, in which a name with no count means one. Of `a|b`, which takes either, the first counts.
pub(crate) fn licence_list(list: &str) -> impl Iterator<Item = (&str, u64)> {
    let items = list.split('|').take(1).flat_map(|all| all.split([',', ';'])).map(str::trim);
    items.filter(|item| !item.is_empty()).map(|item| {
        let counted = item
            .rsplit_once([':', '=', '*'])
            .and_then(|(name, count)| Some((name, count.parse().ok()?)));
        counted.unwrap_or((item, 1))
    })
}
