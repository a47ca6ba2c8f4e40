//! A `frag` decision with the index: against scoring every node, and against a tenth of the nodes.
//!
//! Each side is a whole packing of the default openb trace, commits included, over its number of pods.

use std::fs::File;

use allotter::sim::{Job, Packing};
use allotter::trace::Reader;
use allotter::{Placement, Ratio};
use anyhow::Result;

use crate::replay::trace;
use crate::{Suite, Timer, Timing};

pub(crate) fn rows(suite: &mut Suite) {
    suite.row("frag decision, 1,213 nodes", "self: scoring every node", 10.0, |timer| {
        let side =
            |prepare| pack(timer, 1, prepare).map(|(timing, placed)| timing.with_checksum(placed));
        Ok((side(|indexed| indexed)?, side(Placement::without_index)?))
    });
    suite.row("frag decision, 12,130 nodes", "self: 1,213 nodes", 1.0 / 3.0, |timer| {
        Ok((pack(timer, 10, |indexed| indexed)?.0, pack(timer, 1, |indexed| indexed)?.0))
    });
}

/// The time for one pod, and how many were placed.
fn pack(timer: &Timer, scale: u64, prepare: fn(Placement) -> Placement) -> Result<(Timing, u64)> {
    let files =
        trace("openb/openb_node_list_gpu_node.csv").zip(trace("openb/openb_pod_list_default.csv"));
    let Some((nodes, pods)) = files else { return Ok((Timing::MISSING, 0)) };
    let machine = Reader::new().read_nodes(File::open(nodes)?)?.scaled(Ratio::whole(scale))?;
    let pods = Reader::new().without_times().read_jobs(File::open(pods)?)?;
    let jobs: Vec<_> = pods.jobs(&machine)?.collect();
    let cluster = machine.cluster(allotter::schema())?;
    let packing = Packing::new(&cluster, &jobs, Ratio::percent(130), 1)?;
    let placement = prepare(Placement::frag(cluster.nodes(), jobs.iter().map(Job::request)));

    let mut placed = 0;
    let timing = timer.long(|| {
        placed = packing.run(placement.clone()).placed();
        Ok(())
    })?;
    Ok((timing.per(packing.offers().len()), placed))
}
