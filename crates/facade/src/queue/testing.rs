//! What the tests of the queue's parts share.

use proptest::test_runner::{Config, RngSeed};
use resource_types::{Resource, Span, Time};

use super::job::WaitingJob;
use super::rank::Rank;
use crate::cluster::Cluster;
use crate::node::NodeSpec;
use crate::request::{JobId, Request, Tier};

pub(crate) fn seeded() -> Config {
    Config {
        cases: 100,
        rng_seed: RngSeed::Fixed(1),
        failure_persistence: None,
        ..Config::default()
    }
}

/// A cluster with a node of each of these numbers of CPUs.
pub(super) fn cluster(cpus: impl IntoIterator<Item = u64>) -> Cluster {
    let mut cluster = Cluster::new(crate::schema());
    for (name, cpus) in cpus.into_iter().enumerate() {
        cluster.add_node(NodeSpec::new(name.to_string(), Resource::new(0, cpus))).unwrap();
    }
    cluster
}

/// The job whose id and arrival are `id`.
pub(super) fn job(id: u64, cpus: u64, hours: u32) -> WaitingJob {
    let request = Request::new(JobId::new(id), Resource::new(0, cpus))
        .with_time_limit(Span::from_hours(hours));
    WaitingJob::new(request, Rank::new(Tier::Guaranteed, 0, id), Time::ZERO)
}
