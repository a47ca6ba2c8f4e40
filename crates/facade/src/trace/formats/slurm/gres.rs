//! Slurm's lists of generic resources, such as `gpu:a100:4(S:0-1),shard:a100:16,tmp:100G`.

use std::collections::BTreeMap;

use addr_alloc::GroupId;
use resource_types::Dialect::Slurm;
use resource_types::Unit;

use crate::node::DeviceSpec;
use crate::trace::error::BadRow;
use crate::trace::machine::{Machine, Shards, Sharing};
use crate::trace::text::rows::Cell;

/// More than any machine has, which bounds what a range can stand for.
const MOST_SOCKETS: u32 = 1024;

/// The most that one node has of another resource, so that a cluster can add them up. It is 16 TiB of a disk.
const MOST_OF_OTHERS: u64 = u64::MAX / (1 << 20);

#[derive(Default)]
pub(crate) struct Gres<'a> {
    gpus: Vec<Entry<'a>>,
    shards: Vec<Entry<'a>>,
    /// How much there is of each resource that is no part of a card, by its name in lower case.
    others: BTreeMap<Box<str>, u64>,
}

struct Entry<'a> {
    /// `None` for whole cards.
    sharing: Option<Sharing>,
    model: &'a str,
    count: u64,
    sockets: Vec<u32>,
}

impl<'a> Gres<'a> {
    pub(crate) fn parse(cell: Cell<'a>) -> Result<Self, BadRow> {
        let (mut gres, mut is_in_brackets) = (Self::default(), false);
        let ends_entry = |letter| {
            is_in_brackets = letter == '(' || (is_in_brackets && letter != ')');
            letter == ',' && !is_in_brackets
        };
        for entry in cell.text.split(ends_entry) {
            let (entry, note) = entry.split_once('(').unwrap_or((entry, ""));
            let mut words =
                entry.trim().split(':').filter(|word| !word.eq_ignore_ascii_case("no_consume"));
            let sharing = match cell.part(words.next().unwrap_or_default()) {
                name if name.is_any_of("gpu gres/gpu") => None,
                name if name.is_any_of("shard gres/shard") => Some(Sharing::Shard),
                name if name.is_any_of("mps gres/mps") => Some(Sharing::Mps),
                name => {
                    gres.add_other(name, words.next_back(), entry.contains("no_consume"));
                    continue;
                }
            };
            let (model, count) = match (words.next(), words.next()) {
                (Some(model), Some(count)) => (model, count),
                (Some(count), None) if is_count(count) => ("", count),
                (model, _) => (model.unwrap_or_default(), "1"),
            };
            let (list, count) = match sharing {
                None => {
                    (&mut gres.gpus, cell.part(count).count(Slurm, Machine::MAX_DEVICES)?.into())
                }
                // Some sites count shards in bytes of the card's memory.
                Some(_) => {
                    (&mut gres.shards, cell.part(count).amount(Slurm, Unit::One, Unit::One)?)
                }
            };
            let sockets = sockets(note)
                .ok_or_else(|| cell.error("has sockets that are not a list such as (S:0-1)"))?;
            list.push(Entry { sharing, model, count, sockets });
        }
        Ok(gres)
    }

    /// `last` is the entry's last word, if it has more than a name.
    fn add_other(&mut self, name: Cell<'_>, last: Option<&str>, is_never_used_up: bool) {
        let count = name.part(last.filter(|word| is_count(word)).unwrap_or("1"));
        let own = name.text.to_lowercase();
        let own = own.strip_prefix("gres/").unwrap_or(&own);
        let is_word = !own.is_empty()
            && own.chars().all(|letter| letter.is_alphanumeric() || "_-.".contains(letter));
        if let Some(count) =
            count.amount(Slurm, Unit::One, Unit::One).ok().filter(|_| is_word && !name.is_unknown())
        {
            let sum = self.others.entry(own.into()).or_default();
            *sum = sum
                .saturating_add(if is_never_used_up { MOST_OF_OTHERS } else { count })
                .min(MOST_OF_OTHERS);
        }
    }

    pub(crate) fn others(&self) -> Vec<(Box<str>, u64)> {
        self.others.clone().into_iter().collect()
    }

    pub(crate) fn cards(&self) -> u32 {
        sum(&self.gpus).try_into().unwrap_or(u32::MAX)
    }

    pub(crate) fn shard_count(&self) -> Option<(Sharing, u64)> {
        Some((self.shards.first()?.sharing?, sum(&self.shards)))
    }

    pub(crate) fn models(&self) -> impl Iterator<Item = &'a str> {
        self.gpus
            .iter()
            .chain(&self.shards)
            .map(|entry| entry.model)
            .filter(|model| !model.is_empty())
    }

    /// Slurm names an entry's sockets and not which card is on which, so the cards are dealt evenly among them.
    pub(crate) fn devices(&self) -> impl Iterator<Item = DeviceSpec> {
        self.gpus.iter().flat_map(|Entry { model, count, sockets, .. }| {
            let (device, count) =
                (DeviceSpec::new(model), usize::try_from(*count).unwrap_or(usize::MAX));
            (0..count).map(move |card| {
                let socket = sockets.get(card * sockets.len() / count).copied();
                device.clone().in_group(GroupId::new(socket.unwrap_or(0)))
            })
        })
    }

    /// Shards are divided evenly among the `devices` of their model, or among all if none has it.
    pub(crate) fn shards(&self, devices: &[DeviceSpec]) -> Vec<Shards> {
        let mut shards = Vec::<Shards>::new();
        for entry in self.shards.iter().filter(|entry| entry.count > 0) {
            let Some(sharing) = entry.sharing else { continue };
            let is_its = |device: &&DeviceSpec| device.model().eq_ignore_ascii_case(entry.model);
            let is_untyped = !devices.iter().any(|device| is_its(&device));
            let cards: Vec<_> =
                devices.iter().filter(|device| is_untyped || is_its(device)).collect();
            let alike = self
                .shards
                .iter()
                .filter(|other| (other.sharing, other.model) == (entry.sharing, entry.model));
            let count = sum(alike);
            for card in &cards {
                if !shards
                    .iter()
                    .any(|known| known.sharing == sharing && known.model == card.model())
                {
                    let on_a_card = count.div_ceil(cards.len() as u64);
                    shards.push(Shards { sharing, model: card.model().to_owned(), on_a_card });
                }
            }
        }
        shards
    }
}

/// Such as `4` or `80G`, and not a model such as `1g.10gb`.
pub(super) fn is_count(word: &str) -> bool {
    let digits =
        word.strip_suffix(['K', 'M', 'G', 'T']).filter(|digits| !digits.is_empty()).unwrap_or(word);
    digits.bytes().all(|byte| byte.is_ascii_digit())
}

fn sum<'a>(entries: impl IntoIterator<Item = &'a Entry<'a>>) -> u64 {
    entries.into_iter().map(|entry| entry.count).fold(0, u64::saturating_add)
}

/// The sockets in a note such as `S:0,2-3)`; none for a note of another kind.
fn sockets(note: &str) -> Option<Vec<u32>> {
    let Some(ranges) = note.trim().strip_prefix(['S', 's']).and_then(|rest| rest.strip_prefix(':'))
    else {
        return Some(Vec::new());
    };
    let mut sockets = Vec::new();
    for range in ranges.split_once(')')?.0.split(',') {
        let (first, last) = range.split_once('-').unwrap_or((range, range));
        let (first, last): (u32, u32) = (first.trim().parse().ok()?, last.trim().parse().ok()?);
        sockets.extend((first <= last && last < MOST_SOCKETS).then_some(first..=last)?);
    }
    Some(sockets)
}
