//! A job service for two teams: submit, cancel, extend, ask when, and restart from disk.
//!
//! The library decides and keeps the books. The service owns the clock and the file, and stands in for the machines.

use std::error::Error;
use std::fs::File;
use std::io::{BufReader, BufWriter};
use std::path::Path;

use allotter::cluster::{Allocation, Event};
use allotter::queue::{Decision, Estimate, Policy, SavedQueue};
use allotter::resource_types::Dialect;
use allotter::tenants::{Tenant, Tenants};
use allotter::{Cluster, GPU, JobId, NodeSpec, Placement, Queue, Request, Span, Time};

type Result<T> = std::result::Result<T, Box<dyn Error>>;

struct Service {
    cluster: Cluster,
    queue: Queue,
    placement: Placement,
}

impl Service {
    fn new(cluster: Cluster) -> Self {
        Self { cluster, queue: Queue::new(Policy::Easy), placement: Placement::best_fit() }
    }

    fn open(path: &Path) -> Result<Self> {
        let (cluster, saved): (Cluster, SavedQueue) =
            serde_json::from_reader(BufReader::new(File::open(path)?))?;
        let mut service = Self::new(cluster);
        service.queue.restore(saved, &service.cluster)?;
        Ok(service)
    }

    /// Both go in one file, which replaces the last only once it is whole.
    fn save(&self, path: &Path) -> Result<()> {
        let draft = path.with_extension("draft");
        let mut file = BufWriter::new(File::create(&draft)?);
        serde_json::to_writer(&mut file, &(&self.cluster, self.queue.save(&self.cluster)))?;
        file.into_inner()?.sync_all()?;
        Ok(std::fs::rename(draft, path)?)
    }

    fn add_node(&mut self, host: &str, size: &str) -> Result<()> {
        self.cluster.add_node(NodeSpec::new(
            host,
            self.cluster.schema().parse(size, Dialect::Kubernetes)?,
        ))?;
        self.schedule()
    }

    /// A job that no node can hold waits for one that can.
    fn submit(&mut self, job: u64, team: &str, size: &str, hours: u32) -> Result<()> {
        let (job, size) =
            (JobId::new(job), self.cluster.schema().parse(size, Dialect::Kubernetes)?);
        let request =
            Request::new(job, size).with_tenant(team).with_time_limit(Span::from_hours(hours));
        if let Err(refusal) = self.queue.push_or_park(request, &self.cluster) {
            self.log(job, refusal.display(self.cluster.schema(), clock));
        }
        self.schedule()
    }

    fn cancel(&mut self, job: u64) -> Result<()> {
        let job = JobId::new(job);
        if self.queue.remove(job).is_none() {
            self.cluster.release(job)?;
        }
        self.log(job, "is cancelled");
        self.schedule()
    }

    fn extend(&mut self, job: u64, hours: u32) -> Result<()> {
        let job = JobId::new(job);
        match self.queue.set_time_limit(job, Span::from_hours(hours), &mut self.cluster) {
            Ok(()) => self.log(job, format_args!("may run for {hours} hours")),
            Err(refusal) => self.log(job, format_args!("keeps its limit: {refusal}")),
        }
        self.schedule()
    }

    fn show_estimates(&self) {
        for (job, estimate) in self.queue.estimates(&self.cluster, &self.placement) {
            match estimate {
                Estimate::Start { time, .. } => {
                    self.log(job, format_args!("should start at {}", clock(time)));
                }
                _ => self.log(job, "has no start in sight"),
            }
        }
    }

    /// Lets time pass. Here every job uses its whole limit.
    fn run_until(&mut self, hour: u32) -> Result<()> {
        let end = |job: &Allocation| {
            Some((job.started()? + job.request().time_limit(), job.request().job()))
        };
        let until = Time::ZERO + Span::from_hours(hour);
        while self.cluster.now() < until {
            let ends: Vec<_> = self.cluster.jobs().filter_map(end).collect();
            let next = ends
                .iter()
                .map(|&(time, _)| time)
                .chain(self.queue.next_wake(&self.cluster))
                .fold(until, Time::min);
            self.cluster.advance(next)?;
            for (_, job) in ends.into_iter().filter(|&(time, _)| time == next) {
                self.cluster.release(job)?;
                self.log(job, "ends");
            }
            self.schedule()?;
        }
        Ok(())
    }

    fn schedule(&mut self) -> Result<()> {
        self.queue.schedule(&mut self.cluster, &mut self.placement);
        while let Some(decision) = self.queue.poll_decision() {
            match decision {
                Decision::Placed { job, .. } => self.log(job, "is placed"),
                Decision::Refused { job, refusal, .. } => self.log(job, refusal),
                _ => {}
            }
        }
        while let Some(event) = self.cluster.poll_event() {
            if let Event::Stop { job, .. } = event {
                self.log(job, "is preempted, and queues again");
                let victim = self.cluster.release(job)?;
                self.queue.push_or_park(victim.request().clone(), &self.cluster)?;
                return self.schedule();
            }
        }
        Ok(())
    }

    fn log(&self, job: JobId, what: impl std::fmt::Display) {
        println!("{}  job {job} {what}", clock(self.cluster.now()));
    }
}

fn clock(time: Time) -> String {
    format!("{:02}:00", time.as_millis() / 3_600_000)
}

fn main() -> Result<()> {
    let mut service = Service::new(Cluster::new(allotter::schema()));
    let teams = ["vision", "speech"].map(|name| Tenant::new(name).with_guarantee(GPU, 8000));
    service.cluster.set_tenants(Tenants::new(teams)?.with_half_life(Span::WEEK).with_reclaim());

    service.submit(1, "vision", "cpu=32,gpu=8", 4)?;
    service.add_node("gpu-1", "cpu=64,gpu=8")?;
    service.add_node("gpu-2", "cpu=64,gpu=8")?;
    service.submit(2, "vision", "cpu=32,gpu=8", 6)?;
    service.submit(2, "vision", "cpu=32,gpu=8", 6)?;
    service.run_until(1)?;
    service.submit(3, "speech", "cpu=16,gpu=8", 2)?;
    service.submit(4, "speech", "cpu=16,gpu=4", 3)?;
    service.submit(5, "vision", "cpu=16,gpu=4", 1)?;
    service.show_estimates();
    service.extend(1, 9)?;
    service.extend(4, 4)?;

    let path = std::env::temp_dir().join(format!("allotter-service-{}.json", std::process::id()));
    service.save(&path)?;
    drop(service);
    println!("the service restarts");
    let mut service = Service::open(&path)?;
    std::fs::remove_file(path)?;

    service.cancel(5)?;
    service.show_estimates();
    service.run_until(24)
}
