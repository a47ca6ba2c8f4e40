//! 100,000 jobs through a `Queue` under `easy`, with dependencies, selectors or licences against the same jobs with none, and tasks against a gang.

use std::cmp::Reverse;
use std::collections::BinaryHeap;

use allotter::queue::{Conditions, Decision, Policy};
use allotter::request::{Ending, Selector};
use allotter::{Cluster, JobId, NodeSpec, Placement, Queue, Request, Resource, Span, Time};
use anyhow::{Result, bail, ensure};

use crate::mix::mix;
use crate::{Side, Suite};

const NODES: u64 = 1000;
const CPUS: u64 = 64;
const JOBS: u64 = 100_000;
const CHAIN: u64 = 100;
const LABELS: u64 = 20;
const SELECTORS: u64 = 1000;
const LICENCES: u64 = 100;
/// Jobs take 1, 2, 4 and so on up to 64 CPUs, and run for 10 minutes to 4 hours.
const RUNNING_WHEN_FULL: u64 = NODES * CPUS * 7 / 127;
const MEAN_RUN: Span = Span::from_secs(7470);

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
enum Feature {
    Plain,
    /// Each job waits for the one that came 1,000 before it, so there are 1,000 chains.
    Chains,
    /// Each node has half of the labels, and a selector matches a quarter of the nodes or more.
    Selectors,
    /// Each pool is as large as the mean demand for it on a full cluster, so it runs out often.
    Licences,
}

pub(crate) fn rows(suite: &mut Suite) {
    let features = [
        (Feature::Chains, "in chains of 100"),
        (Feature::Selectors, "with 1,000 selectors"),
        (Feature::Licences, "with 100 licences"),
    ];
    for (feature, label) in features {
        for load in [95, 130] {
            let side = move |feature| Side::long(move || play(feature, load));
            let name = format!("queue plays 100,000 jobs {label}, load {load}%");
            suite.row(&name, "self, plain", 0.5, move || Ok([side(feature), side(Feature::Plain)]));
        }
    }
    let task = Request::new(JobId::new(0), Resource::new(0, 1000));
    let gang = Request::new(JobId::new(0), Resource::new(0, CPUS * 1000)).with_gang_apart(157);
    let sides =
        move || Ok([start_and_end(task.clone().with_tasks(10_000))?, start_and_end(gang.clone())?]);
    suite.row("start and end 10,000 tasks", "self, a gang on as many nodes", 1.0, sides);
}

fn cluster() -> Result<Cluster> {
    let mut cluster = Cluster::new(allotter::schema());
    for node in 0..NODES {
        let labels = (0..LABELS).filter(|label| mix(node * LABELS + label, 2) == 0);
        let spec = NodeSpec::new(format!("n{node}"), Resource::new(256 << 30, CPUS * 1000));
        cluster.add_node(spec.with_labels(labels.map(|label| format!("f{label}"))))?;
    }
    Ok(cluster)
}

fn start_and_end(request: Request) -> Result<Side> {
    let (mut cluster, mut placement) = (cluster()?, Placement::best_fit());
    Ok(Side::short(move || {
        cluster.commit(cluster.propose(&request, &mut placement)?)?;
        Ok(cluster.release(request.job())?)
    }))
}

fn index(number: u64) -> usize {
    number.try_into().unwrap_or(usize::MAX)
}

fn selector(number: u64) -> Selector {
    let label = |number: u64| Selector::label(&format!("f{}", number % LABELS));
    let (first, second) = (number % LABELS, number / LABELS % 10 + 1);
    let (one, other, third) = (label(first), label(first + second), label(first + 11 + number % 7));
    match number / 200 {
        0 => one & other,
        1 => one & !other,
        2 => (one | other) & third,
        3 => (one & other) | third,
        _ => (one | other) & !third,
    }
}

/// `load` is in percent. Returns the sum of the waits, in seconds.
fn play(feature: Feature, load: u64) -> Result<u64> {
    let (mut cluster, mut placement) = (cluster()?, Placement::best_fit());

    let gap = Span::from_millis(MEAN_RUN.as_millis() * 100 / (RUNNING_WHEN_FULL * load));
    let selectors: Vec<_> = (0..SELECTORS).map(selector).collect();
    let pools = (0..LICENCES).filter(|_| feature == Feature::Licences);
    let pools: Vec<_> = pools
        .map(|pool| cluster.set_counter(&pool.to_string(), RUNNING_WHEN_FULL / LICENCES))
        .collect();
    let run_of = |id: u64| Span::from_mins(10) + Span::from_mins(1) * mix(id << 8, 230);
    let (mut queue, mut ends) = (Queue::new(Policy::Easy), BinaryHeap::new());
    let (mut is_over, mut next, mut waited) = (vec![false; index(JOBS)], 0, 0);
    loop {
        let arrival = (next < JOBS).then(|| Time::ZERO + gap * next);
        let end = ends.peek().map(|&Reverse((end, _))| end);
        let Some(now) = [arrival, end, queue.next_wake(&cluster)].into_iter().flatten().min()
        else {
            break;
        };
        cluster.advance(now)?;
        while let Some(&Reverse((_, id))) = ends.peek().filter(|Reverse((end, _))| *end == now) {
            ends.pop();
            queue.finish(JobId::new(id), Ending::Succeeded, &mut cluster)?;
            is_over[index(id)] = true;
        }
        if arrival == Some(now) {
            let cpus = 1 << mix(next << 16, 7);
            let size = Resource::new((cpus * (1 + mix(next << 24, 4))) << 30, cpus * 1000);
            let mut request = Request::new(JobId::new(next), size)
                .with_time_limit(run_of(next) * (1 + mix(next << 32, 3)));
            let (mut conditions, parent) = (Conditions::new(), next.checked_sub(JOBS / CHAIN));
            match (feature, parent.filter(|&parent| !is_over[index(parent)])) {
                (Feature::Chains, Some(parent)) => {
                    conditions = conditions.after_success(JobId::new(parent));
                }
                (Feature::Selectors, _) => {
                    request =
                        request.with_selector(selectors[index(mix(next << 40, SELECTORS))].clone());
                }
                (Feature::Licences, _) => {
                    request = request.with_charge(pools[index(mix(next << 40, LICENCES))], 1);
                }
                _ => {}
            }
            queue.push_with(request, conditions, &cluster)?;
            next += 1;
        }
        queue.schedule(&mut cluster, &mut placement);
        while let Some(decision) = queue.poll_decision() {
            let Decision::Placed { job, .. } = decision else { bail!("{decision:?}") };
            ends.push(Reverse((now + run_of(job.number()), job.number())));
            waited += (now - (Time::ZERO + gap * job.number())).as_millis() / 1000;
        }
    }
    ensure!(is_over.iter().all(|&is_over| is_over), "some jobs never ran");
    Ok(waited)
}
