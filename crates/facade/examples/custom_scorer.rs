//! A scorer and a queue order of one's own, beside the built-in ones, on the generated workload.

use allotter::placement::Candidate;
use allotter::queue::Policy;
use allotter::sim::Simulation;
use allotter::trace::Generator;
use allotter::{GPU, Placement, Queue};

/// Keeps work that needs no GPU away from free GPUs, and otherwise packs the CPUs.
fn away_from_gpus(candidate: &Candidate<'_>) -> i64 {
    let left = candidate.after().amounts();
    let blocked = if candidate.size().get(GPU) == 0 { left.get(GPU) } else { 0 };
    (blocked * 100 + left.cpu()).cast_signed()
}

fn main() {
    let workload = Generator::new(1).with_tasks(5000);
    let shortest_first = Queue::new(Policy::Easy)
        .with_order(|request| request.limit().as_millis().try_into().unwrap_or(i64::MAX));
    for (order, queue) in
        [("by arrival", Queue::new(Policy::Easy)), ("shortest first", shortest_first)]
    {
        for placement in [Placement::best_fit(), Placement::new("away-from-gpus", away_from_gpus)] {
            let name = placement.name().to_owned();
            let figures =
                Simulation::new(workload.cluster(), queue.clone(), placement).run(workload.jobs());
            println!(
                "{order}, {name}: mean wait {:.0} s, {} preemptions",
                figures.waits.mean_s, figures.preemptions
            );
        }
    }
}
