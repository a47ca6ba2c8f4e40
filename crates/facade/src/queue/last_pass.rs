//! The cluster as a queue's last pass saw it.

use resource_types::Time;

use crate::cluster::Cluster;
use crate::journal::Digest;
use crate::tenants::Accounts;

#[derive(Debug, Clone, Copy)]
pub(super) struct LastPass {
    time: Time,
    /// Stands for the nodes and the reservations.
    layout: Digest,
    /// Stands for the tenants.
    tenants: Option<Digest>,
    /// When a reservation next opens or closes.
    next_edge: Option<Time>,
    /// False if the caller stopped the pass early.
    is_complete: bool,
}

impl LastPass {
    /// A pass that begins now. The `last` one, if it still [holds](Self::holds_for), spares a look at the reservations.
    #[inline]
    pub(super) fn new(cluster: &Cluster, last: Option<Self>) -> Self {
        last.map_or_else(
            || Self::at(cluster.now(), cluster),
            |last| Self { time: cluster.now(), ..last },
        )
    }

    /// A whole pass at `time`, over the nodes, reservations and tenants that `cluster` has now.
    pub(super) fn at(time: Time, cluster: &Cluster) -> Self {
        let next_edge = cluster.plan().next_change(time);
        Self {
            time,
            layout: cluster.layout(),
            tenants: tenants_of(cluster),
            next_edge,
            is_complete: true,
        }
    }

    pub(super) fn cut_short(self) -> Self {
        Self { is_complete: false, ..self }
    }

    #[cfg(feature = "serde")]
    pub(super) fn time(self) -> Time {
        self.time
    }

    /// Whether the pass was a whole one, and the nodes, reservations and tenants are still as it saw them.
    #[inline]
    pub(super) fn holds_for(self, cluster: &Cluster) -> bool {
        self.is_complete
            && self.layout == cluster.layout()
            && self.tenants == tenants_of(cluster)
            && self.time <= cluster.now()
            && self.next_edge.is_none_or(|edge| cluster.now() < edge)
    }
}

#[inline]
fn tenants_of(cluster: &Cluster) -> Option<Digest> {
    cluster.accounts().map(|accounts| accounts[Accounts::ROOT].lineage)
}
