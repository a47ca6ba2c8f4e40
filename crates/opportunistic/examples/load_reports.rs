//! Twenty allocators place tasks by load reports of several ages, in simulated time.
//!
//! Every fourth node is slow, so the expected wait says more than the number of containers. The queue
//! limit follows the cluster's load, and the view forgets hosts that are replaced.

use std::collections::VecDeque;
use std::error::Error;

use opportunistic::resource_types::Ratio;
use opportunistic::{
    Allocator, Application, Ask, AskKey, ContainerId, LoadReport, NodeQueue, NodeSpec, Nodes,
    Resource, Selection, Span, Time,
};

const NODES: usize = 40;
const ALLOCATORS: u32 = 20;
const CAPACITY: Resource = Resource::new(2048, 2);
const TASK: Resource = Resource::new(1024, 1);
const STEP: Span = Span::from_millis(10);
const STEPS: u64 = 2000;
const TASKS_PER_STEP: u32 = 4;

struct Worker {
    queue: NodeQueue,
    task_time: Span,
    /// When each waiting container came, and when each running one ends; the oldest first.
    waiting: VecDeque<Time>,
    running: VecDeque<(Time, ContainerId)>,
}

impl Worker {
    fn new(index: usize) -> Self {
        let task_time = Span::from_millis(if index.is_multiple_of(4) { 400 } else { 100 });
        let queue = NodeQueue::new(CAPACITY, usize::MAX);
        Self { queue, task_time, waiting: VecDeque::new(), running: VecDeque::new() }
    }

    /// Ends and starts tasks, and adds the waits of those that start to `waits`.
    fn step(&mut self, now: Time, waits: &mut Vec<Span>) -> Result<(), Box<dyn Error>> {
        while let Some((_, id)) = self.running.pop_front_if(|(end, _)| *end <= now) {
            self.queue.release(id)?;
        }
        while let Some(id) = self.queue.poll_start(|_| true) {
            waits.extend(self.waiting.pop_front().map(|since| now - since));
            self.running.push_back((now + self.task_time, id));
        }
        Ok(())
    }

    fn report(&self, now: Time) -> LoadReport {
        let per_container = self.task_time.as_millis() / CAPACITY.cpu();
        let ahead = (self.queue.len() as u64 + 1).saturating_sub(CAPACITY.cpu());
        let [wait, per_container] = [ahead * per_container, per_container].map(Span::from_millis);
        self.queue.report(now).with_wait(wait, per_container)
    }
}

fn cluster() -> Nodes {
    (0..NODES).map(|index| NodeSpec::new(format!("n{index}"), CAPACITY)).collect()
}

/// The mean wait of a task in milliseconds, when nodes report once in `report_steps`.
fn mean_wait(selection: Selection, report_steps: u64, adapts: bool) -> Result<u64, Box<dyn Error>> {
    let mut view = cluster();
    let ids: Vec<_> = view.iter().map(opportunistic::Node::id).collect();
    let mut workers: Vec<_> = (0..NODES).map(Worker::new).collect();
    let allocator = |issuer| Allocator::new(issuer, 42).with_selection(selection);
    let mut allocators: Vec<_> = (0..ALLOCATORS).map(allocator).collect();
    let (mut application, mut placed, mut waits) =
        (Application::new("ada"), Vec::new(), Vec::new());
    let mut now = Time::ZERO;

    for step in 0..STEPS {
        if step % report_steps == 0 {
            for (&id, worker) in ids.iter().zip(&workers) {
                view.update(id, &worker.report(now))?;
            }
            if adapts {
                let limit = view.adaptive_queue_limit(Ratio::ONE, 2..=20);
                ids.iter().try_for_each(|&id| view.set_queue_limit(id, limit))?;
            }
        }
        let left = application.outstanding().next().map_or(0, opportunistic::Outstanding::left);
        application.ask(Ask::new(AskKey::default(), TASK, left + TASKS_PER_STEP));
        allocators.rotate_left(1);
        allocators[0].heartbeat(&mut application, &view, now, &mut placed);
        for container in &placed {
            let worker = &mut workers[container.node().index()];
            worker.queue.enqueue(container.id(), TASK)?;
            worker.waiting.push_back(now);
        }
        workers.iter_mut().try_for_each(|worker| worker.step(now, &mut waits))?;
        now += STEP;
    }
    Ok(waits.iter().map(|wait| wait.as_millis()).sum::<u64>() / waits.len() as u64)
}

fn main() -> Result<(), Box<dyn Error>> {
    println!("{:30}{:>9}{:>9}{:>9}", "mean wait, with reports every", "10 ms", "100 ms", "1 s");
    for (name, selection, adapts) in [
        ("random", Selection::Random, false),
        ("random, adaptive queue limit", Selection::Random, true),
        ("least loaded", Selection::LeastLoaded { samples: 2 }, false),
        ("shortest wait", Selection::ShortestWait { samples: 2 }, false),
    ] {
        print!("{name:30}");
        for report_steps in [1, 10, 100] {
            print!("{:6} ms", mean_wait(selection, report_steps, adapts)?);
        }
        println!();
    }

    let mut view = cluster();
    for index in NODES..10_000 {
        view.forget(&format!("n{}", index - NODES));
        view.insert(&NodeSpec::new(format!("n{index}"), CAPACITY));
    }
    let ids = view.iter().last().map_or(0, |node| node.id().index() + 1);
    println!("after 10,000 hosts, the view has {} nodes under {ids} ids", view.len());
    Ok(())
}
