//! A scorer and a queue order of one's own, beside the built-in ones, on the generated workload.

use allotter::placement::Candidate;
use allotter::queue::Policy;
use allotter::sim::Simulation;
use allotter::trace::Generator;
use allotter::{GPU, Placement, Queue, Request};

/// Keeps work that needs no GPU away from free GPUs, and otherwise packs the CPUs.
fn away_from_gpus(candidate: &Candidate<'_>) -> i64 {
    let left = candidate.after().amounts();
    let blocked = if candidate.size().get(GPU) == 0 { left.get(GPU) } else { 0 };
    (blocked * 100 + left.cpu()).cast_signed()
}

fn main() {
    let workload = Generator::new(1).with_tasks(5000);
    let by_arrival = Queue::new(Policy::Easy);
    let shortest_first = Queue::new(Policy::Easy).with_order(Request::time_limit);
    let placements = [Placement::best_fit(), Placement::from_fn("away-from-gpus", away_from_gpus)];

    for (order, queue) in [("by arrival", by_arrival), ("shortest first", shortest_first)] {
        for placement in &placements {
            let simulation = Simulation::new(workload.cluster(), queue.clone(), placement.clone());
            let figures = simulation.run(workload.jobs());
            let (wait, preemptions) = (figures.waits().mean_secs(), figures.preemptions());
            println!(
                "{order}, {}: mean wait {wait:.0} s, {preemptions} preemptions",
                placement.name()
            );
        }
    }
}
