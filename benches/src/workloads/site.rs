//! A site with three partitions and thousands of shapes of job, 8% of them on several nodes.

use std::time::Duration;

use super::Size;
use super::random::Random;
use super::tables::{Job, Node, Tables};

/// How many jobs are drawn to learn the mean work of a partition's job. It takes many, as a few large jobs are
/// much of the work.
const TRIAL_JOBS: u32 = 200_000;

/// A partition, and the size of each of its nodes.
struct Partition {
    name: &'static str,
    /// How many of every ten nodes of the site it has.
    tenths: u32,
    cpus: u32,
    memory_gib: u32,
    gpus: u32,
}

const PARTITIONS: [Partition; 3] = [
    Partition { name: "cpu", tenths: 7, cpus: 128, memory_gib: 512, gpus: 0 },
    Partition { name: "bigmem", tenths: 1, cpus: 64, memory_gib: 2048, gpus: 0 },
    Partition { name: "gpu", tenths: 2, cpus: 64, memory_gib: 512, gpus: 8 },
];

pub(super) fn tables(size: Size) -> Tables {
    let mut random = Random::new();
    let rates = PARTITIONS.map(|partition| partition.arrival_rate(size, &mut random));
    let total_rate: f64 = rates.iter().sum();
    let mut now = Duration::ZERO;
    let job = |_| {
        now += random.gap(total_rate);
        let partition = match random.fraction() * total_rate {
            draw if draw < rates[0] => &PARTITIONS[0],
            draw if draw < rates[0] + rates[1] => &PARTITIONS[1],
            _ => &PARTITIONS[2],
        };
        Job { submit: now.as_secs(), ..partition.job(&mut random) }
    };
    let nodes = PARTITIONS
        .iter()
        .flat_map(|partition| (0..partition.node_count(size)).map(|index| partition.node(index)));
    Tables { jobs: (0..size.jobs).map(job).collect(), nodes: nodes.collect() }
}

impl Partition {
    fn node_count(&self, size: Size) -> u32 {
        size.nodes * self.tenths / 10
    }

    fn node(&self, index: u32) -> Node {
        Node {
            name: format!("{}{index:04}", self.name),
            cpus: self.cpus,
            memory_mib: self.memory_gib * 1024,
            gpus: self.gpus,
            partitions: vec![self.name.into()],
            ..Node::default()
        }
    }

    /// The jobs a second that give it the site's load: on its cards if it has any, and else on its CPUs.
    fn arrival_rate(&self, size: Size, random: &mut Random) -> f64 {
        let node_seconds = |job: Job| {
            let (asked, of_node) =
                if self.gpus > 0 { (job.gpus, self.gpus) } else { (job.cpus, self.cpus) };
            job.run_time as f64 * asked / f64::from(of_node)
        };
        let work: f64 = (0..TRIAL_JOBS).map(|_| node_seconds(self.job(random))).sum();
        size.load * f64::from(self.node_count(size)) * f64::from(TRIAL_JOBS) / work
    }

    fn job(&self, random: &mut Random) -> Job {
        let (nodes, cpus, memory_mib, gpus) = if random.happens(0.08) {
            let nodes = random.one_of(&[2, 2, 2, 4, 4, 8, 16]);
            (nodes, nodes * self.cpus, nodes * self.memory_gib * 900, nodes * self.gpus)
        } else if self.gpus > 0 {
            let cards = random.one_of(&[1, 1, 1, 1, 2, 4, 8]);
            (1, cards * random.within(2..=8), cards * random.within(4..=60) * 1024, cards)
        } else {
            let cpus = random.one_of(&[1, 1, 2, 4, 8, 12, 16, 24, 32, 48, 64]);
            (1, cpus, cpus * random.within(5..=self.memory_gib * 10 / self.cpus) * 100, 0)
        };
        let run_time = random.run_time();
        Job {
            run_time,
            limit: Some(random.usual_limit(run_time)),
            nodes,
            cpus: cpus.into(),
            memory_mib,
            gpus: gpus.into(),
            partition: Some(self.name.into()),
            ..Job::default()
        }
    }
}
