//! Decisions of a `Placement`: with its index against scoring every node, and on many nodes against a tenth of them.

use std::collections::VecDeque;
use std::fs::File;

use allotter::sim::{Job, Packing};
use allotter::trace::{Generator, Reader};
use allotter::{Cluster, GPU, JobId, NodeSpec, Placement, Ratio, Request, Resource};
use anyhow::{Context, Result, ensure};

use crate::inputs::{Input, trace};
use crate::{Side, Suite};

const GANG: u32 = 64;
const RACK: u32 = 25;
const BLOCK: u32 = 250;

pub(crate) fn rows(suite: &mut Suite) {
    let best_fit = || Ok([pack_generated(true)?, pack_generated(false)?]);
    suite
        .row("best-fit decision, 1,000 nodes", "self, scoring every node", 1.0, best_fit)
        .headline();
    suite
        .row("frag decision, 1,213 nodes", "self, scoring every node", 10.0, || {
            Ok([pack_openb(1, true)?, pack_openb(1, false)?])
        })
        .needs(&[Input::Traces]);
    suite
        .row("frag decision, 12,130 nodes", "self, a tenth", 1.0 / 3.0, || {
            Ok([pack_openb(10, true)?, pack_openb(1, true)?])
        })
        .needs(&[Input::Traces]);
    let gangs = || Ok([churn(100_000)?, churn(10_000)?]);
    suite.row("gang of 64 in a block, 100,000 nodes", "self, a tenth", 1.0 / 3.0, gangs).headline();
}

fn pack_generated(is_indexed: bool) -> Result<Side> {
    let generator = Generator::new(1).with_nodes(1000).with_tasks(20_000);
    pack(generator.cluster(), generator.jobs().collect(), Placement::best_fit(), is_indexed)
}

/// The default openb trace, on its nodes so many times over.
fn pack_openb(scale: u64, is_indexed: bool) -> Result<Side> {
    let nodes = File::open(trace("openb/openb_node_list_gpu_node.csv")?)?;
    let pods = File::open(trace("openb/openb_pod_list_default.csv")?)?;
    let machine = Reader::new().read_nodes(nodes)?.scaled(Ratio::whole(scale))?;
    let jobs: Vec<_> = Reader::new().without_times().read_jobs(pods)?.jobs(&machine)?.collect();
    let cluster = machine.cluster(allotter::schema())?;
    let placement = Placement::frag(cluster.nodes(), jobs.iter().map(Job::request));
    pack(cluster, jobs, placement, is_indexed)
}

/// A whole packing, commits included, over the number of jobs that it is offered.
fn pack(cluster: Cluster, jobs: Vec<Job>, placement: Placement, is_indexed: bool) -> Result<Side> {
    // A packing borrows these, and the process ends with the round.
    let packing = Packing::new(Box::leak(Box::new(cluster)), jobs.leak(), Ratio::percent(130), 1)?;
    let offers = packing.offers().len();
    let place = move |placement: Placement| packing.run(placement).placed();
    if is_indexed {
        return Ok(Side::long(move || Ok(place(placement.clone()))).per(offers));
    }
    let placed = place(placement.clone());
    let scan = move || {
        ensure!(
            place(placement.clone().without_index()) == placed,
            "the index changed the packing"
        );
        Ok(())
    };
    Ok(Side::long(scan).per(offers))
}

/// Each step releases the oldest gang and places another, on a cluster that is nearly full: a tenth of the nodes have a
/// small job, and gangs take what blocks can hold of the rest.
fn churn(nodes: u32) -> Result<Side> {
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
    let mut place = move |cluster: &mut Cluster, job| {
        let proposal = cluster.try_propose(&gang.clone().with_job(job), &mut placement)?;
        cluster.commit(proposal).ok()?;
        while cluster.poll_event().is_some() {}
        Some(job)
    };
    let mut running: VecDeque<_> =
        (nodes.into()..).map_while(|id| place(&mut cluster, JobId::new(id))).collect();
    let mut step = move || {
        let oldest = running.pop_front()?;
        cluster.release(oldest).ok()?;
        running.push_back(place(&mut cluster, oldest)?);
        Some(())
    };
    Ok(Side::short(move || step().context("a gang found no room where one had left")))
}
