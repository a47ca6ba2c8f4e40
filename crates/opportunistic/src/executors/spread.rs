//! Where executors are wanted, and where they are.

use std::collections::BTreeMap;

use crate::Locality;

/// Hosts or racks, each with a count.
pub(super) type Counts = Vec<(String, u32)>;

#[derive(Debug, Clone, Default)]
pub(super) struct Spread {
    pub(super) hosts: Level,
    pub(super) racks: Level,
}

/// Neither map holds a zero.
#[derive(Debug, Clone, Default)]
pub(super) struct Level {
    wanted: BTreeMap<String, u32>,
    held: BTreeMap<String, u32>,
}

impl Spread {
    /// Replaces the preferences, and returns whether they differ from before.
    pub(super) fn prefer<Name: Into<String>>(
        &mut self,
        preferred: impl IntoIterator<Item = (Name, Name, u32)>,
    ) -> bool {
        let (mut hosts, mut racks) = (BTreeMap::new(), BTreeMap::new());
        for (host, rack, count) in preferred.into_iter().filter(|&(_, _, count)| count > 0) {
            raise(&mut hosts, host.into(), count);
            raise(&mut racks, rack.into(), count);
        }
        let changed = hosts != self.hosts.wanted || racks != self.racks.wanted;
        (self.hosts.wanted, self.racks.wanted) = (hosts, racks);
        changed
    }

    /// Whether a container at this place would meet a preference at `locality`.
    pub(super) fn wants(&self, host: &str, rack: &str, locality: Locality) -> bool {
        match locality {
            Locality::Host => self.hosts.unmet_at(host) > 0,
            Locality::Rack => self.racks.unmet_at(rack) > 0,
            Locality::Any => true,
        }
    }

    pub(super) fn add(&mut self, host: &str, rack: &str) {
        raise(&mut self.hosts.held, host.to_owned(), 1);
        raise(&mut self.racks.held, rack.to_owned(), 1);
    }

    /// Returns whether that leaves a preference less met than before.
    pub(super) fn remove(&mut self, host: &str, rack: &str) -> bool {
        self.hosts.remove(host);
        self.racks.remove(rack);
        self.wants(host, rack, Locality::Host) || self.wants(host, rack, Locality::Rack)
    }

    /// The hosts and the racks that are short of executors, by no more than `most` each.
    pub(super) fn unmet(&self, most: u32) -> (Counts, Counts) {
        (self.hosts.unmet(most), self.racks.unmet(most))
    }
}

impl Level {
    pub(super) fn held(&self, name: &str) -> u32 {
        self.held.get(name).copied().unwrap_or(0)
    }

    fn unmet_at(&self, name: &str) -> u32 {
        self.wanted.get(name).map_or(0, |wanted| wanted.saturating_sub(self.held(name)))
    }

    fn unmet(&self, most: u32) -> Counts {
        let counts = self.wanted.keys().map(|name| (name, self.unmet_at(name).min(most)));
        counts.filter(|&(_, count)| count > 0).map(|(name, count)| (name.clone(), count)).collect()
    }

    fn remove(&mut self, name: &str) {
        match self.held.get_mut(name) {
            Some(held @ 2..) => *held -= 1,
            _ => drop(self.held.remove(name)),
        }
    }
}

/// Shares out the executors that `tasks` would fill among their hosts, by how many tasks prefer each,
/// rounded up. Returns host, rack and count.
pub(super) fn share_out<Name: Into<String>>(
    tasks: impl IntoIterator<Item = (u32, impl IntoIterator<Item = (Name, Name)>)>,
    task_slots: u32,
) -> impl Iterator<Item = (String, String, u32)> {
    let (mut votes, mut local_tasks) = (BTreeMap::<(String, String), u128>::new(), 0_u128);
    for (count, hosts) in tasks.into_iter().filter(|&(count, _)| count > 0) {
        let mut hosts = hosts.into_iter().peekable();
        if hosts.peek().is_some() {
            local_tasks += u128::from(count);
        }
        for (host, rack) in hosts {
            *votes.entry((host.into(), rack.into())).or_default() += u128::from(count);
        }
    }
    let (executors, all_votes) = (local_tasks.div_ceil(task_slots.into()), votes.values().sum());
    votes.into_iter().map(move |((host, rack), votes)| {
        let count = executors.saturating_mul(votes).div_ceil(all_votes);
        (host, rack, count.try_into().unwrap_or(u32::MAX))
    })
}

fn raise(counts: &mut BTreeMap<String, u32>, name: String, by: u32) {
    let count = counts.entry(name).or_default();
    *count = count.saturating_add(by);
}
