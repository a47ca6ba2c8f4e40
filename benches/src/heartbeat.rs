//! How heartbeats scale: with the cluster, and with cores.

use anyhow::{Result, ensure};
use opportunistic::tokens::Keyring;
use opportunistic::{
    Allocator, Application, Ask, AskKey, LoadReport, NodeId, NodeSpec, Nodes, Resource, Selection,
    Span, Time, par_heartbeat,
};
use rayon::ThreadPoolBuilder;

use crate::{Suite, Timer, Timing};

pub(crate) const NODES_IN_A_RACK: usize = 40;

pub(crate) fn rows(suite: &mut Suite) {
    for (label, selection, queue_limit) in [
        ("even", Selection::Even, None),
        ("random", Selection::Random, None),
        // A limit that is checked every time and never reached.
        ("random with queue limits", Selection::Random, Some(1 << 30)),
        ("least loaded", Selection::LeastLoaded { samples: 2 }, None),
    ] {
        let name = format!("heartbeat of 10, {label}, 100,000 nodes");
        suite.row(&name, "self, 1,000 nodes", 0.5, |timer| {
            let on = |nodes| place_ten(timer, selection, &cluster(nodes, queue_limit));
            Ok((on(100_000)?, on(1000)?))
        });
    }
    let name = "heartbeat of 10, least loaded on timed reports, 100,000 nodes";
    suite.row(name, "self, 1,000 nodes", 0.5, |timer| {
        let on = |nodes| place_ten(timer, Selection::LeastLoaded { samples: 2 }, &reported(nodes)?);
        Ok((on(100_000)?, on(1000)?))
    });
    suite.row("heartbeats in parallel, two cores", "self, one core", 1.7, |timer| {
        Ok((in_parallel(timer, 2)?, in_parallel(timer, 1)?))
    });
}

pub(crate) fn cluster(nodes: usize, queue_limit: Option<usize>) -> Nodes {
    let spec = |index| {
        let rack = format!("/r{}", index / NODES_IN_A_RACK);
        let spec = NodeSpec::new(format!("n{index}"), Resource::new(65_536, 32)).in_rack(rack);
        queue_limit.into_iter().fold(spec, NodeSpec::with_queue_limit)
    };
    (0..nodes).map(spec).collect()
}

/// A cluster whose nodes each reported one of several loads 10 ms ago.
fn reported(nodes: u32) -> Result<Nodes> {
    let mut view = cluster(nodes as usize, None);
    for index in 0..nodes {
        let report = LoadReport::new(Time::from_millis(-10), index as usize % 7, 0);
        view.update(NodeId::new(index), &report)?;
    }
    Ok(view)
}

pub(crate) fn ask(count: u32) -> Ask {
    Ask::new(AskKey::new(1, 0), Resource::new(1024, 1), count)
}

fn place_ten(timer: &Timer, selection: Selection, nodes: &Nodes) -> Result<Timing> {
    let mut allocator = Allocator::new(0, 1).with_selection(selection);
    let (mut application, mut containers) = (Application::new("ada"), Vec::new());
    let timing = timer.short(|| {
        application.ask(ask(10));
        allocator.heartbeat(&mut application, nodes, Time::ZERO, &mut containers);
    })?;
    ensure!(containers.len() == 10, "{} of 10 containers were placed", containers.len());
    Ok(timing)
}

/// 256 applications each get 100 containers with tokens, on 5,000 nodes. One thread runs the same
/// code, which costs it no more than a plain loop.
fn in_parallel(timer: &Timer, threads: usize) -> Result<Timing> {
    let nodes = cluster(5000, None);
    let keys = Keyring::new(1, &[7; 32])?;
    let scheduler = |issuer| {
        let allocator = Allocator::new(issuer, 1).with_tokens(keys.clone(), Span::MINUTE);
        (allocator, Application::new("ada"), Vec::new())
    };
    let mut schedulers: Vec<_> = (0..256).map(scheduler).collect();
    let timing = ThreadPoolBuilder::new().num_threads(threads).build()?.install(|| {
        timer.short(|| {
            for (_, application, _) in &mut schedulers {
                application.ask(ask(100));
            }
            par_heartbeat(&mut schedulers, &nodes, Time::ZERO);
        })
    })?;
    let placed = schedulers.iter().map(|(_, _, containers)| containers.len() as u64).sum();
    Ok(timing.with_checksum(placed))
}
