//! Nodes and models that a machine does not have yet.

use hashbrown::HashSet;
use resource_types::{Ratio, Resource};

use super::{BLOCK, Machine, Member, RACK, ScaleError, Sharing, StandIn, devices};
use crate::placement::Listing;
use crate::request::GPU;

impl Machine {
    /// With so many `copies` of the nodes of `added`, behind its own. A name that is in use gets `+1`, `+2` and so on.
    /// A [pooled](Self::is_pooled) machine grows by their amounts instead.
    ///
    /// They lose [what only they describe](Self::undescribed_of), or the jobs that ask for it could run nowhere else.
    ///
    /// # Errors
    ///
    /// Refuses a result that is past the limits.
    pub fn extended(&self, added: &Self, copies: u32) -> Result<Self, ScaleError> {
        let lacking: Vec<_> = self.undescribed_of(added).collect();
        let added: Vec<_> =
            added.members.iter().map(|member| without(member.clone(), &lacking)).collect();
        if self.is_pooled {
            let grown =
                added.iter().try_fold(self.members[0].spec.capacity().clone(), |size, member| {
                    size.checked_add(&member.spec.capacity().checked_mul(copies.into())?)
                });
            return grown.map(|size| self.resized(size)).ok_or(ScaleError::TooLarge);
        }
        let is_within = |count: fn(&Member) -> u64, most: u32| {
            let [own, more] =
                [&self.members, &added].map(|members| members.iter().map(count).sum::<u64>());
            own + more * u64::from(copies) <= most.into()
        };
        if !is_within(|_| 1, Self::MAX_NODES)
            || !is_within(|member| devices(&member.spec), Self::MAX_DEVICES)
        {
            return Err(ScaleError::TooLarge);
        }
        let mut extended = self.clone();
        let mut hosts: HashSet<_> = self.nodes().map(|node| node.host().to_owned()).collect();
        let mut suffixes = vec![0_u64; added.len()];
        for _ in 0..copies {
            for (member, suffix) in added.iter().zip(&mut suffixes) {
                let mut host = member.spec.host().to_owned();
                while !hosts.insert(host.clone()) {
                    *suffix += 1;
                    host = format!("{}+{suffix}", member.spec.host());
                }
                // A file that gives no weights has none that could be compared with the machine's own.
                let weight = extended.members.last().map_or(0, |last| last.listing.weight);
                let listing = Listing { weight, position: extended.members.len() };
                extended.members.push(Member { listing, ..member.named(host) });
            }
        }
        Ok(extended)
    }

    /// What the nodes of `added` describe and its own do not, in the words of [`Trace::unknown_to`](crate::trace::Trace::unknown_to).
    pub fn undescribed_of(&self, added: &Self) -> impl Iterator<Item = &'static str> + use<> {
        let described = |machine: &Self| {
            let index = machine.index();
            [
                (MEMORY, machine.has_memory()),
                (MODELS, index.has_models()),
                (PARTITIONS, index.has_partitions()),
                (SHARDS, index.has_shards(Sharing::Shard) || index.has_shards(Sharing::Mps)),
                (FEATURES, machine.has_features()),
                (RACKS, index.has_level(RACK)),
                (BLOCKS, index.has_level(BLOCK)),
            ]
        };
        // With no GPUs at all, it has nothing to lose to a model.
        let has_no_gpus = !self.is_pooled && self.nodes().all(|node| node.capacity().get(GPU) == 0);
        let both = described(self).into_iter().zip(described(added));
        both.filter(move |&((what, own), (_, theirs))| {
            theirs && !own && !(has_no_gpus && [MODELS, SHARDS].contains(&what))
        })
        .map(|((what, _), _)| what)
    }

    /// Lets cards of the model `new` serve the jobs that ask for `old`, `speed` times as fast. Models match in any case.
    ///
    /// A job runs at the pace of its slowest card. One that asks for no model, or for `new` too, runs as it did. Limits stay as they
    /// are, so on a slower card a job may outstay its own. A speed of 0 serves nobody.
    #[must_use]
    pub fn with_stand_in(mut self, new: &str, old: &str, speed: Ratio) -> Self {
        let [new, old] = [new, old].map(|model| model.trim().to_lowercase());
        self.stand_ins.extend((speed > Ratio::ZERO).then_some(StandIn { new, old, speed }));
        self
    }
}

pub(in crate::trace) const MEMORY: &str = "memory";
pub(in crate::trace) const MODELS: &str = "GPU models";
pub(in crate::trace) const PARTITIONS: &str = "partitions";
pub(in crate::trace) const SHARDS: &str = "GPU shards";
pub(in crate::trace) const FEATURES: &str = "features";
pub(in crate::trace) const RACKS: &str = "racks";
pub(in crate::trace) const BLOCKS: &str = "blocks";

fn without(mut member: Member, lacking: &[&str]) -> Member {
    for &what in lacking {
        match what {
            MEMORY => {
                let size = member.spec.capacity();
                let size = Resource::new(0, size.cpu()).with(GPU, size.get(GPU));
                member.spec = member.spec.with_capacity(size);
            }
            MODELS => {
                member.spec = member.spec.with_model("");
                member.shards.iter_mut().for_each(|shards| shards.model.clear());
            }
            PARTITIONS => member.partitions.clear(),
            SHARDS => member.shards.clear(),
            FEATURES => member.spec = member.spec.with_labels([""; 0]),
            RACKS => member.spec = member.spec.in_domain(RACK, ""),
            _ => member.spec = member.spec.in_domain(BLOCK, ""),
        }
    }
    member
}
