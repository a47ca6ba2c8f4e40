//! The pools of licences that a site has, and a job's list of those that it needs.

use std::sync::Arc;

use hashbrown::HashMap;
use resource_types::Dialect;

use super::error::{BadRow, quote};
use super::text::rows::Cell;
use crate::cluster::Cluster;
use crate::request::CounterId;

/// The positions of some pools, lowest first, each with how many of its licences a job needs.
pub(super) type Licences = Vec<(usize, u64)>;

#[derive(Debug, Clone, Default)]
pub(super) struct Pools {
    counts: Vec<(Box<str>, u64)>,
    /// By the name in lower case, since names match in any case.
    positions: HashMap<String, usize>,
}

impl Pools {
    /// Of two with one name, the later counts.
    pub(super) fn new(pools: impl IntoIterator<Item = (impl AsRef<str>, u64)>) -> Arc<Self> {
        let mut all = Self::default();
        for (name, count) in pools {
            let (name, next) = (name.as_ref().trim(), all.counts.len());
            match *all.positions.entry(name.to_lowercase()).or_insert(next) {
                position if position == next => all.counts.push((name.into(), count)),
                position => all.counts[position].1 = count,
            }
        }
        Arc::new(all)
    }

    pub(super) fn is_empty(&self) -> bool {
        self.counts.is_empty()
    }

    pub(super) fn iter(&self) -> impl Iterator<Item = (&str, u64)> {
        self.counts.iter().map(|(name, count)| (&**name, *count))
    }

    /// Gives `cluster` a counter for each, and returns those by position.
    pub(super) fn set_on(&self, cluster: &mut Cluster) -> Vec<CounterId> {
        self.counts.iter().map(|(name, count)| cluster.set_counter(name, *count)).collect()
    }

    /// For each pool by position, its counter in a new cluster that is given the pools of `machine`, if that has one of its name.
    pub(super) fn counters_among(&self, machine: &Self) -> Vec<Option<CounterId>> {
        let counters = machine.set_on(&mut Cluster::new(crate::schema()));
        self.counts.iter().map(|(name, _)| Some(counters[machine.find(name)?])).collect()
    }

    /// Reads a list such as `solver:2|cad`. A name with no count means one, and the counts of a repeated name add up.
    pub(super) fn read(&self, cell: Cell<'_>) -> Result<Licences, BadRow> {
        let mut licences = Licences::new();
        for item in cell.items() {
            let (name, count) = item.rsplit_once([':', '=']).unwrap_or((item, "1"));
            let [name, count] = [name, count].map(|text| cell.part(text.trim()));
            if name.text.is_empty() || count.text.is_empty() {
                return Err(cell.error("is not a list such as solver:2|cad:1"));
            }
            let position = self.find(name.text).ok_or_else(|| self.unknown(name))?;
            licences.push((position, count.count(Dialect::Kubernetes, u32::MAX)?.into()));
        }
        licences.sort_unstable();
        licences.dedup_by(|(position, count), (first, sum)| {
            *sum += if position == first { *count } else { 0 };
            position == first
        });
        licences.retain(|&(_, count)| count > 0);
        Ok(licences)
    }

    pub(super) fn find(&self, name: &str) -> Option<usize> {
        self.positions.get(name).or_else(|| self.positions.get(&name.to_lowercase())).copied()
    }

    fn unknown(&self, name: Cell<'_>) -> BadRow {
        const MOST_NAMED: usize = 8;
        let names = self.counts.iter().take(MOST_NAMED).map(|(name, _)| quote(name));
        let more = (self.counts.len() > MOST_NAMED).then(|| "...".to_owned());
        let complaint = match names.chain(more).collect::<Vec<_>>().join(", ") {
            names if names.is_empty() => {
                "is an unknown licence; say how many there are with --licences NAME=COUNT"
                    .to_owned()
            }
            names => format!("is an unknown licence; --licences has {names}"),
        };
        name.error_as("unknown licence", complaint)
    }
}
