//! How heartbeats scale, with the cluster and with cores, and how they compare with `HeartbeatWork.java`.

use anyhow::{Result, ensure};
use opportunistic::tokens::Keyring;
use opportunistic::{
    Allocator, Application, Ask, AskKey, Limits, LoadReport, NodeId, NodeSpec, Nodes, Resource,
    Selection, Span, Time, par_heartbeat,
};
use rayon::ThreadPoolBuilder;

use crate::mix::Draws;
use crate::{Side, Suite, jvm};

/// How many heartbeats are in a batch against Hadoop.
const COUNT: usize = 16;

const LEAST_LOADED: Selection = Selection::LeastLoaded { samples: 2 };

pub(crate) fn rows(suite: &mut Suite) {
    for (label, selection, queue_limit) in [
        ("even", Selection::Even, None),
        ("random", Selection::Random, None),
        // A limit that is checked every time and never reached.
        ("queue limits", Selection::Random, Some(1 << 30)),
        ("least loaded", LEAST_LOADED, None),
    ] {
        let name = format!("heartbeat, {label}, 100,000 nodes");
        let on = move |nodes| place_ten(selection, cluster(nodes, queue_limit));
        let row = suite.row(&name, "self, 1,000 nodes", 0.5, move || Ok([on(100_000), on(1000)]));
        row.headline_if(selection != Selection::Random);
    }
    suite.row("heartbeat, timed reports, 100,000 nodes", "self, 1,000 nodes", 0.5, || {
        Ok([reported(100_000)?, reported(1000)?].map(|nodes| place_ten(LEAST_LOADED, nodes)))
    });
    let cores = || Ok([in_parallel(2)?, in_parallel(1)?]);
    suite.row("heartbeats in parallel, two cores", "self, one core", 1.7, cores).headline();
    // Hadoop shows its allocator the ten least loaded nodes, unless it is told otherwise.
    for (nodes, size, target) in [(10, "10", 5.0), (5000, "5,000", 100.0)] {
        let name = format!("heartbeat with preferences and tokens, {size} nodes");
        suite.row(&name, "hadoop opportunistic allocator", target, move || {
            Ok([with_preferences(nodes)?, jvm::side(COUNT, &format!("heartbeat:ten:{nodes}"))?])
        });
    }
}

fn nodes_in_a_rack(nodes: usize) -> usize {
    (nodes / 2).min(40)
}

fn cluster(nodes: usize, queue_limit: Option<usize>) -> Nodes {
    let spec = |index| {
        let rack = format!("/r{}", index / nodes_in_a_rack(nodes));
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

fn ask(count: u32) -> Ask {
    Ask::new(AskKey::new(1, 0), Resource::new(1024, 1), count)
}

fn place_ten(selection: Selection, nodes: Nodes) -> Side {
    let mut allocator = Allocator::new(0, 1).with_selection(selection);
    let (mut application, mut containers) = (Application::new("ada"), Vec::new());
    Side::short(move || {
        application.ask(ask(10));
        allocator.heartbeat(&mut application, &nodes, Time::ZERO, &mut containers);
        ensure!(containers.len() == 10, "{} of 10 containers were placed", containers.len());
        Ok(())
    })
}

/// Ten containers with tokens: four on wanted hosts, three in a wanted rack, three anywhere.
fn with_preferences(count: usize) -> Result<Side> {
    let (nodes, mut draws, in_a_rack) =
        (cluster(count, None), Draws::new(), nodes_in_a_rack(count) as u64);
    let asks = (0..COUNT).map(|_| draws.below(count as u64 / in_a_rack)).map(|rack| {
        let hosts =
            (0..4).map(|host| format!("n{}", rack * in_a_rack + host)).chain(["absent".to_owned()]);
        hosts.fold(ask(10), |ask, host| ask.on_host(host, 1)).in_rack(format!("/r{rack}"), 3)
    });
    let asks: Vec<_> = asks.collect();
    let size = Resource::new(1024, 1);
    let limits = Limits::new()
        .with_minimum(size.clone())
        .with_increment(size)
        .with_maximum(Resource::new(65_536, 32));
    let keys = Keyring::new(1, &[7; 32])?;
    let mut allocator = Allocator::new(0, 1).with_limits(limits).with_tokens(keys, Span::MINUTE);
    let (mut application, mut containers) = (Application::new("ada"), Vec::new());
    Side::batch(COUNT, move |verify| {
        let mut checksum = 0;
        for ask in &asks {
            application.ask(ask.clone());
            allocator.heartbeat(&mut application, &nodes, Time::ZERO, &mut containers);
            checksum += containers.len() as u64;
            for (rank, container) in containers.iter().enumerate().take(if verify { 7 } else { 0 })
            {
                let node = container.node().index() as u64;
                checksum += if rank < 4 { node } else { node / in_a_rack }
                    + u64::from(container.token().is_some());
            }
        }
        Ok(checksum)
    })
}

/// 256 applications each get 100 containers with tokens, on 5,000 nodes. One thread runs the same
/// code, which costs it no more than a plain loop.
fn in_parallel(threads: usize) -> Result<Side> {
    let nodes = cluster(5000, None);
    let keys = Keyring::new(1, &[7; 32])?;
    let scheduler = |issuer| {
        let allocator = Allocator::new(issuer, 1).with_tokens(keys.clone(), Span::MINUTE);
        (allocator, Application::new("ada"), Vec::new())
    };
    let mut schedulers: Vec<_> = (0..256).map(scheduler).collect();
    let pool = ThreadPoolBuilder::new().num_threads(threads).build()?;
    Side::batch(1, move |_| {
        pool.install(|| {
            for (_, application, _) in &mut schedulers {
                application.ask(ask(100));
            }
            par_heartbeat(&mut schedulers, &nodes, Time::ZERO);
        });
        Ok(schedulers.iter().map(|(_, _, containers)| containers.len() as u64).sum())
    })
}
