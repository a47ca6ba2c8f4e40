//! The main loop of a batch scheduler: a backfilling queue on two GPU nodes, with a maintenance window.
//!
//! The library decides and keeps the books. The loop owns the clock, and stands in for the machines.

use std::collections::{BTreeMap, VecDeque};
use std::error::Error;

use allotter::cluster::{Event, Start};
use allotter::queue::{Decision, Policy};
use allotter::resource_types::Dialect;
use allotter::{
    Class, Cluster, Interval, JobId, NodeSpec, Placement, Queue, Request, Reservation, Span, Time,
};

type Result<T> = std::result::Result<T, Box<dyn Error>>;

/// The hour of submission, the size of a container, their number, the limit in hours, and the class.
const JOBS: [(u32, &str, u32, u32, Class); 7] = [
    (0, "cpu=8,gpu=4", 1, 3, Class::Guaranteed),
    (0, "cpu=8,gpu=4", 2, 2, Class::Guaranteed),
    (1, "cpu=4,gpu=2", 1, 4, Class::Guaranteed),
    (1, "cpu=2,gpu=0.5", 1, 2, Class::Guaranteed),
    (2, "cpu=4,gpu=1", 1, 2, Class::Opportunistic),
    (2, "cpu=8,gpu=6", 1, 1, Class::Guaranteed),
    (4, "cpu=8,gpu=2", 1, 6, Class::Guaranteed),
];

struct Scheduler {
    cluster: Cluster,
    queue: Queue,
    placement: Placement,
    /// When each running job will end. Here they all use their whole limit.
    ends: BTreeMap<JobId, Time>,
}

impl Scheduler {
    fn submit(&mut self, request: Request) {
        let job = request.job();
        if let Err(refusal) = self.queue.push(request, &self.cluster) {
            self.log(job, refusal.display(self.cluster.schema(), clock));
        }
    }

    fn schedule(&mut self) -> Result<()> {
        self.queue.schedule(&mut self.cluster, &mut self.placement);
        while let Some(decision) = self.queue.poll_decision() {
            match decision {
                Decision::Placed { job, start: Start::Now, .. } => self.launch(job),
                Decision::Refused { job, refusal, .. } => self.log(job, refusal),
                // Its room is kept, and an event will say when its victims have left.
                _ => {}
            }
        }
        while let Some(event) = self.cluster.poll_event() {
            match event {
                Event::Started { job, .. } => self.launch(job),
                Event::Stop { job, .. } => {
                    self.log(job, "is preempted, and queues again");
                    self.ends.remove(&job);
                    let request = self.cluster.release(job)?.request().clone();
                    self.submit(request);
                }
                _ => {}
            }
        }
        Ok(())
    }

    fn launch(&mut self, job: JobId) {
        let Some(allocation) = self.cluster.job(job) else { return };
        self.ends.insert(job, self.cluster.now() + allocation.request().time_limit());
        for site in allocation.sites() {
            let host = self.cluster.node(site.node()).map_or("", |node| node.spec().host());
            self.log(job, format!("starts on {host}, cards {:?}", site.devices()));
        }
    }

    fn log(&self, job: JobId, news: impl std::fmt::Display) {
        println!("{:>3}  job {job} {news}", clock(self.cluster.now()));
    }
}

fn hour(hours: u32) -> Time {
    Time::ZERO + Span::from_hours(hours)
}

fn clock(time: Time) -> Span {
    time - Time::ZERO
}

fn main() -> Result<()> {
    let schema = allotter::schema();
    let size = |text| schema.parse(text, Dialect::Kubernetes);
    let mut cluster = Cluster::new(schema.clone());
    for host in ["a", "b"] {
        cluster.add_node(NodeSpec::new(host, size("memory=256Gi,cpu=32,gpu=4")?))?;
    }
    let maintenance = Interval::new(hour(10), hour(11))?;
    cluster.reserve(Reservation::once(maintenance, cluster.capacity().clone()))?;

    let mut arrivals = VecDeque::new();
    for (number, (submitted, text, gang, limit, class)) in (1..).zip(JOBS) {
        let request =
            Request::new(JobId::new(number), size(text)?).with_gang(gang).with_class(class);
        arrivals.push_back((hour(submitted), request.with_time_limit(Span::from_hours(limit))));
    }

    let (queue, placement) = (Queue::new(Policy::Easy), Placement::best_fit());
    let mut scheduler = Scheduler { cluster, queue, placement, ends: BTreeMap::new() };
    loop {
        let Scheduler { cluster, queue, ends, .. } = &mut scheduler;
        let others = [arrivals.front().map(|&(time, _)| time), queue.next_wake(cluster)];
        let Some(now) = ends.values().copied().chain(others.into_iter().flatten()).min() else {
            return Ok(());
        };
        cluster.advance(now)?;
        for (job, _) in ends.extract_if(.., |_, end| *end <= now) {
            cluster.release(job)?;
        }
        let mut newcomers = Vec::new();
        while let Some((_, request)) = arrivals.pop_front_if(|(time, _)| *time <= now) {
            newcomers.push(request.job());
            scheduler.submit(request);
        }
        scheduler.schedule()?;
        for job in newcomers {
            if let Some(wait) =
                scheduler.queue.explain(job, &scheduler.cluster, &mut scheduler.placement)
            {
                scheduler.log(job, format!("waits: {}", wait.display(&schema, clock)));
            }
        }
    }
}
