//! Placing a gang within a block, on a large cluster against a tenth of it.

use std::collections::VecDeque;

use allotter::{Cluster, GPU, JobId, NodeSpec, Placement, Request, Resource};
use anyhow::{Context, Result};

use crate::{Suite, Timer, Timing};

const GANG: u32 = 64;
const RACK: u32 = 25;
const BLOCK: u32 = 250;

pub(crate) fn rows(suite: &mut Suite) {
    let name = "gang of 64 nodes within a block, 100,000 nodes";
    suite.row(name, "self: 10,000 nodes", 1.0 / 3.0, |timer| {
        Ok((churn(timer, 100_000)?, churn(timer, 10_000)?))
    });
}

/// Each step releases the oldest gang and places another, on a cluster that is nearly full: a tenth of the nodes have a
/// small job, and gangs take what blocks can hold of the rest.
fn churn(timer: &Timer, nodes: u32) -> Result<Timing> {
    let whole = Resource::new(1 << 40, 64_000).with(GPU, 8000);
    let (mut cluster, mut placement) = (Cluster::new(allotter::schema()), Placement::best_fit());
    for index in 0..nodes {
        let spec =
            NodeSpec::new(format!("n{index}"), whole.clone()).in_rack((index / RACK).to_string());
        let node = cluster.add_node(spec.in_domain("block", &(index / BLOCK).to_string()))?;
        if index.wrapping_mul(2_654_435_761) < u32::MAX / 10 {
            let small =
                Request::new(JobId::new(index.into()), Resource::new(0, 1000).with(GPU, 1000));
            cluster.adopt(small, [allotter::placement::Site::new(node, [])], cluster.now())?;
        }
    }
    let gang = Request::new(JobId::new(0), whole).with_gang_apart(GANG).within("block");
    let mut place = |cluster: &mut Cluster, job| {
        let proposal = cluster.try_propose(&gang.clone().with_job(job), &mut placement)?;
        cluster.commit(proposal).ok()?;
        while cluster.poll_event().is_some() {}
        Some(job)
    };
    let mut running: VecDeque<_> =
        (nodes.into()..).map_while(|id| place(&mut cluster, JobId::new(id))).collect();
    let mut step = || {
        let oldest = running.pop_front()?;
        cluster.release(oldest).ok()?;
        running.push_back(place(&mut cluster, oldest)?);
        Some(())
    };
    let timing = timer.short(&mut step)?;
    step().context("a gang found no room where one had left")?;
    Ok(timing)
}
