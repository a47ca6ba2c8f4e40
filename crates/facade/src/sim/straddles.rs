//! Counting the jobs whose devices or nodes were not close together.

use std::collections::BTreeMap;

use crate::cluster::Cluster;
use crate::node::Node;
use crate::placement::Site;

/// How many jobs were spread over more than one group of devices, or domain, whether or not they had to be.
#[derive(Debug, Clone, Default, PartialEq, Eq)]
pub struct Straddles {
    groups: u64,
    domains: BTreeMap<Box<str>, u64>,
}

impl Straddles {
    /// The jobs of which a container had devices of several groups.
    pub fn groups(&self) -> u64 {
        self.groups
    }

    /// The jobs that had nodes both in and outside a domain of `level`.
    pub fn domains(&self, level: &str) -> u64 {
        self.domains.get(level).copied().unwrap_or(0)
    }

    #[inline]
    pub(super) fn count(&mut self, sites: &[Site], cluster: &Cluster) {
        let spec = |site: &Site| cluster.node(site.node()).map(Node::spec);
        let straddles = |site: &Site| {
            site.devices().len() > 1
                && spec(site).is_some_and(|spec| !spec.layout().is_one_group(site.devices()))
        };
        self.groups += u64::from(sites.iter().any(straddles));
        let [first, others @ ..] = sites else { return };
        let mut levels = Vec::new();
        for (first, other) in others.iter().filter_map(|site| spec(first).zip(spec(site))) {
            for (level, _) in first.domains().chain(other.domains()) {
                if !levels.contains(&level) && first.domain(level) != other.domain(level) {
                    levels.push(level);
                    *self.domains.entry(level.into()).or_default() += 1;
                }
            }
        }
    }
}
