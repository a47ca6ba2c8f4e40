//! Pods for `pack`, each with its own CPU and memory. A quarter ask for a share of a card, in any hundredths.

use super::mixed::Mix;
use super::random::Random;
use super::tables::{Job, Tables};

pub(super) fn tables(nodes: u32, jobs: u32) -> Tables {
    let mut random = Random::new();
    let pod = |_| {
        let share = f64::from(random.within(5..=95)) / 100.0;
        Job {
            run_time: 60,
            limit: Some(60),
            nodes: 1,
            cpus: f64::from(random.within(10..=160)) / 20.0,
            memory_mib: random.within(2000..=40_000),
            gpus: random.one_of(&[share, 1.0, 1.0, 2.0]),
            ..Job::default()
        }
    };
    Tables { jobs: (0..jobs).map(pod).collect(), nodes: Mix::PLAIN.nodes(nodes) }
}
