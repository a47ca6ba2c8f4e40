//! What the scheduler has learnt or chosen, and no object of the cluster shows.

use allotter::config::ChosenTimes;
use allotter::queue::RunTimes;
use allotter::{Cluster, Schema, Time};
use serde::{Deserialize, Serialize};

#[derive(Clone, Default, Serialize, Deserialize)]
#[serde(default)]
pub(crate) struct Memory {
    pub(super) past_use: Vec<PastUse>,
    pub(super) chosen_times: ChosenTimes,
    pub(super) run_times: Option<RunTimes>,
}

/// A tenant's fading average of one resource, as it was at some time.
#[derive(Clone, Serialize, Deserialize)]
pub(super) struct PastUse {
    tenant: String,
    /// It is named, since each leader numbers the types in the order in which it meets them.
    resource: String,
    average: f64,
    at: Time,
}

impl PastUse {
    pub(super) fn all(cluster: &Cluster, schema: &Schema) -> Vec<Self> {
        let named = cluster.past_use().filter_map(|(tenant, _, kind, average)| {
            let (_, name, _) = schema.types().find(|&(own, ..)| own == kind)?;
            Some(Self {
                tenant: tenant.to_owned(),
                resource: name.to_owned(),
                average,
                at: cluster.now(),
            })
        });
        named.collect()
    }

    /// The use of a resource that no node has any more is no share of anything.
    pub(super) fn add_to(&self, cluster: &mut Cluster, schema: &Schema) {
        if let Some(kind) = schema.kind(&self.resource) {
            cluster.add_past_use(&self.tenant, "", kind, self.average, self.at);
        }
    }
}
