//! How near uncoordinated allocators come to an all-knowing scheduler, on the workload of the
//! simulation in Sparrow (Ousterhout et al., SOSP 2013).
//!
//! `cargo run --release -p benches --example sparrow [NODES]`. The experiment needs half
//! milliseconds, so one millisecond of the simulator stands for a microsecond.

use std::error::Error;
use std::io::{self, Write};

use allotter::opportunistic::Selection;
use allotter::queue::Policy;
use allotter::sim::{Allocators, Job, Record, Simulation};
use allotter::{Class, Cluster, JobId, NodeSpec, Placement, Queue, Request, Resource, Span, Time};
use rand::{RngExt, SeedableRng};
use rand_chacha::ChaCha8Rng;

const SLOTS: u32 = 4;
const ALLOCATORS: u32 = 100;
const TASKS: u32 = 100;
const LOAD: f64 = 0.8;
const MEAN_TASK_MS: f64 = 100.0;

/// Jobs arrive for three seconds. Those of the first 1.2 s fill the cluster and the views, and those of the
/// last 0.3 s keep the load up; neither are measured.
const ARRIVALS_MS: f64 = 3000.0;
const MEASURED_MS: std::ops::Range<f64> = 1200.0..2700.0;

#[expect(clippy::cast_possible_truncation, clippy::cast_sign_loss, reason = "small and positive")]
fn millis(millis: f64) -> Span {
    Span::from_millis((millis * 1000.0) as u64)
}

fn jobs(nodes: u32) -> Vec<Job> {
    let mut random = ChaCha8Rng::seed_from_u64(1);
    let mut exponential = |mean: f64| -mean * (1.0 - random.random::<f64>()).ln();
    let gap = f64::from(TASKS) * MEAN_TASK_MS / (LOAD * f64::from(nodes) * f64::from(SLOTS));
    let (mut jobs, mut clock) = (Vec::new(), 0.0);
    while clock < ARRIVALS_MS {
        let request = Request::new(JobId::new(jobs.len() as u64), Resource::new(0, 1))
            .with_class(Class::Opportunistic);
        jobs.push(
            Job::new(request, Time::ZERO + millis(clock), millis(exponential(MEAN_TASK_MS)))
                .with_tasks(TASKS),
        );
        clock += exponential(gap);
    }
    jobs
}

/// The median and the 95th percentile of the measured jobs' response times, in milliseconds.
fn responses(simulation: Simulation, jobs: &[Job]) -> [f64; 2] {
    let mut times = Vec::new();
    simulation.run_with(jobs.iter().cloned(), |record, cluster| {
        if let Record::Finished { job, .. } = record
            && MEASURED_MS.contains(&job.submit_time().as_secs_f64())
        {
            times.push(cluster.now() - job.submit_time());
        }
    });
    times.sort_unstable();
    [50, 95].map(|percent| {
        times.get(times.len() * percent / 100).map_or(f64::NAN, |time| time.as_secs_f64())
    })
}

fn main() -> Result<(), Box<dyn Error>> {
    let nodes = std::env::args().nth(1).map_or(Ok(10_000), |nodes| nodes.parse())?;
    let mut cluster = Cluster::new(allotter::Schema::default());
    for node in 0..nodes {
        cluster.add_node(NodeSpec::new(node.to_string(), Resource::new(0, SLOTS.into())))?;
    }
    let (jobs, central) =
        (jobs(nodes), Simulation::new(cluster, Queue::new(Policy::Fifo), Placement::first_fit()));
    let allocators = |selection, age_ms| {
        let options =
            Allocators::new(ALLOCATORS).with_selection(selection).with_view_age(millis(age_ms));
        options.with_delay(millis(0.5)).with_patience(millis(60_000.0))
    };
    let load_aware = Selection::LeastLoaded { samples: 2 };
    let mut rows = vec![
        (
            "late binding, 2 probes a task",
            1000.0,
            allocators(Selection::Random, 1000.0).with_late_binding(2),
        ),
        ("random", 1000.0, allocators(Selection::Random, 1000.0)),
        ("even spread", 1000.0, allocators(Selection::Even, 1000.0)),
    ];
    rows.extend(
        [0.0, 10.0, 100.0, 1000.0].map(|age| ("load-aware", age, allocators(load_aware, age))),
    );

    let mut out = io::stdout().lock();
    let [ideal, ideal_tail] = responses(central.clone(), &jobs);
    writeln!(
        out,
        "| placement | view age | median response | over all-knowing | 95th percentile |\n| --- | ---: | ---: | ---: | ---: |"
    )?;
    writeln!(out, "| all-knowing | | {ideal:.1} ms | | {ideal_tail:.0} ms |")?;
    for (name, age, options) in rows {
        let [median, tail] = responses(central.clone().with_allocators(options), &jobs);
        writeln!(
            out,
            "| {name} | {age} ms | {median:.1} ms | {:.1}% | {tail:.0} ms |",
            (median / ideal - 1.0) * 100.0
        )?;
    }
    Ok(())
}
