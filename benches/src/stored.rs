//! Saving and restoring a cluster, against only parsing its JSON.

use std::mem::ManuallyDrop;

use allotter::{Cluster, GPU, JobId, NodeSpec, Placement, Request, Resource, Span};
use anyhow::{Result, ensure};
use serde_json::Value;

use crate::{Side, Suite};

const NODES: u64 = 10_000;
const JOBS: u64 = 100_000;

pub(crate) fn rows(suite: &mut Suite) {
    let name = "save and restore 100,000 jobs";
    suite.row(name, "rust serde_json, parsing alone", 1.0 / 3.0, sides).headline();
}

fn sides() -> Result<[Side; 2]> {
    let cluster = full_cluster()?;
    let text = serde_json::to_string(&cluster)?;
    // Nothing large is freed, as the allocator would tidy up after one side in the other's time.
    let restored = ManuallyDrop::new(serde_json::from_str::<Cluster>(&text)?);
    ensure!(*restored == cluster, "the cluster came back changed");
    let ours = move || {
        Ok(ManuallyDrop::new(serde_json::from_str::<Cluster>(&serde_json::to_string(&cluster)?)?))
    };
    let theirs = move || Ok(ManuallyDrop::new(serde_json::from_str::<Value>(&text)?));
    Ok([Side::long(ours), Side::long(theirs)])
}

/// Most jobs have a share of a card, and they belong to a hundred tenants.
fn full_cluster() -> Result<Cluster> {
    let (mut cluster, mut placement) = (Cluster::new(allotter::schema()), Placement::best_fit());
    cluster.set_tenants(allotter::tenants::Tenants::default());
    for index in 0..NODES {
        let spec =
            NodeSpec::new(format!("n{index}"), Resource::new(1 << 40, 64_000).with(GPU, 8000));
        cluster.add_node(spec.with_model("a100").in_rack((index / 25).to_string()))?;
    }
    for id in 0..JOBS {
        let size = Resource::new(16 << 30, 6000).with(GPU, id % 5 * 250);
        let request =
            Request::new(JobId::new(id), size).with_time_limit(Span::from_mins(60) * (1 + id % 48));
        let proposal =
            cluster.propose(&request.with_tenant(&format!("team{}", id % 100)), &mut placement)?;
        cluster.commit(proposal)?;
    }
    Ok(cluster)
}
