//! The twin of `HeartbeatWork.java`.

use opportunistic::tokens::Keyring;
use opportunistic::{Allocator, Application, Limits, Resource, Span, Time};

use super::{Draws, Peers, Row};
use crate::heartbeat::{NODES_IN_A_RACK, ask, cluster};

const COUNT: usize = 16;
const NODES: usize = 5000;
const RACK: u64 = NODES_IN_A_RACK as u64;

pub(super) fn rows(peers: &mut Peers<'_>) {
    let (nodes, mut draws) = (cluster(NODES, None), Draws::new());
    let asks = (0..COUNT).map(|_| draws.below(NODES as u64 / RACK)).map(|rack| {
        let hosts =
            (0..4).map(|host| format!("n{}", rack * RACK + host)).chain(["absent".to_owned()]);
        hosts.fold(ask(10), |ask, host| ask.on_host(host, 1)).in_rack(format!("/r{rack}"), 3)
    });
    let asks: Vec<_> = asks.collect();
    let size = Resource::new(1024, 1);
    let limits = Limits::new()
        .with_minimum(size.clone())
        .with_increment(size)
        .with_maximum(Resource::new(65_536, 32));
    let keys = Keyring::new(1, &[7; 32]).expect("the key is long enough");
    let mut allocator = Allocator::new(0, 1).with_limits(limits).with_tokens(keys, Span::MINUTE);
    let (mut application, mut containers) = (Application::new("ada"), Vec::new());

    let row = Row {
        name: "heartbeat of 10 with preferences and tokens, 5,000 nodes".to_owned(),
        peer: "hadoop DistributedOpportunisticContainerAllocator",
        target: 50.0,
        workload: format!("heartbeat:ten:{NODES}"),
        operations: COUNT,
    };
    peers.row(&row, |verify| {
        let mut checksum = 0;
        for ask in &asks {
            application.ask(ask.clone());
            allocator.heartbeat(&mut application, &nodes, Time::ZERO, &mut containers);
            checksum += containers.len() as u64;
            for (rank, container) in containers.iter().enumerate().take(if verify { 7 } else { 0 })
            {
                let node = container.node().index() as u64;
                checksum += if rank < 4 { node } else { node / RACK }
                    + u64::from(container.token().is_some());
            }
        }
        Ok(checksum)
    });
}
