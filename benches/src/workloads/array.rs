//! One job array on 100 nodes, beside 100 nodes of another partition that stay idle.

use super::random::Random;
use super::tables::{Job, Node, Tables};

pub(super) fn tables(tasks: u32) -> Tables {
    let mut random = Random::new();
    let task = |_| Job {
        run_time: random.within(300..=3599).into(),
        limit: Some(7200),
        nodes: 1,
        cpus: 4.0,
        memory_mib: 8 * 1024,
        partition: Some("batch".into()),
        ..Job::default()
    };
    let node = |index| Node {
        name: format!("n{index}"),
        cpus: 64,
        memory_mib: 250 * 1024,
        partitions: vec![if index < 100 { "batch" } else { "other" }.into()],
        ..Node::default()
    };
    Tables { jobs: (0..tasks).map(task).collect(), nodes: (0..200).map(node).collect() }
}
