//! Telling whether a cluster is the one with which a queue was saved.

use std::hash::{Hash, Hasher};

use crate::cluster::Cluster;
use crate::node::Room;

/// A sum over all that a queue would have to notice. If another build makes it differ, the jobs are only looked at afresh.
pub(super) fn checksum(cluster: &Cluster) -> u32 {
    let mut sum = Checksum(0);
    (cluster.now(), cluster.grace(), cluster.tenants(), cluster.counters().named()).hash(&mut sum);
    for job in cluster.jobs() {
        let request = job.request();
        (
            request.job(),
            job.started(),
            request.time_limit(),
            request.priority(),
            job.stopping().is_some(),
        )
            .hash(&mut sum);
    }
    for node in cluster.nodes() {
        (node.id(), node.spec(), node.reclaimable().map(Room::amounts)).hash(&mut sum);
        node.failed_devices().for_each(|device| device.hash(&mut sum));
    }
    for (id, reservation) in cluster.plan().iter() {
        (id, reservation, cluster.reserved_nodes(id)).hash(&mut sum);
    }
    (sum.finish() >> u32::BITS) as u32
}

/// Unlike the standard library's hashers, it is the same in every process.
struct Checksum(u64);

impl Hasher for Checksum {
    fn write(&mut self, bytes: &[u8]) {
        for &byte in bytes {
            self.write_u64(byte.into());
        }
    }

    fn write_u64(&mut self, number: u64) {
        self.0 = (self.0.rotate_left(23) ^ number).wrapping_mul(0x9e37_79b9_7f4a_7c15);
    }

    fn finish(&self) -> u64 {
        self.0
    }
}
