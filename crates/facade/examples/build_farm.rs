//! A build farm that scales from zero: pipelines of jobs on labelled nodes, with a licence for the code analyser.
//!
//! The queue decides who runs and says which nodes to add. The program owns the clock, and stands in for the cloud and the machines.

use std::collections::BTreeMap;
use std::error::Error;

use allotter::queue::{Conditions, Decision, Policy};
use allotter::request::{CounterId, Ending, Selector, Sharing};
use allotter::{Cluster, JobId, NodeSpec, Placement, Queue, Request, Resource, Span, Time};

type Result<T> = std::result::Result<T, Box<dyn Error>>;

const GIB: u64 = 1 << 30;
/// The tests of this commit fail.
const BAD_COMMIT: u32 = 3;

struct Farm {
    cluster: Cluster,
    queue: Queue,
    placement: Placement,
    /// What the cloud sells, the cheapest first.
    kinds: Vec<NodeSpec>,
    nodes_bought: u32,
    analyser: CounterId,
    /// Each job's name, and how it will end.
    jobs: Vec<(String, Ending)>,
    ends: BTreeMap<(Time, JobId), Ending>,
}

impl Farm {
    fn new() -> Self {
        let kind = |name, cpus: u64, labels: [&str; 2]| {
            NodeSpec::new(name, Resource::new(4 * cpus * GIB, cpus * 1000)).with_labels(labels)
        };
        let mut cluster = Cluster::new(allotter::schema());
        Self {
            analyser: cluster.set_counter("analyser", 1),
            cluster,
            queue: Queue::new(Policy::Easy),
            placement: Placement::best_fit(),
            kinds: vec![
                kind("arm-spot", 16, ["arm", "spot"]),
                kind("x86-spot", 16, ["x86", "spot"]),
                kind("x86", 4, ["x86", "signing"]),
            ],
            nodes_bought: 0,
            jobs: Vec::new(),
            ends: BTreeMap::new(),
        }
    }

    /// Builds for two processors, then tests and analyses, and releases if all that has passed.
    fn submit_pipeline(&mut self, commit: u32) -> Result<()> {
        let x86 = self.submit(commit, "build-x86", step(8, "x86", 10)?, &[])?;
        let arm = self.submit(commit, "build-arm", step(8, "arm", 15)?, &[])?;
        let shards = |selector| step(1, selector, 20).map(|shard| shard.with_tasks(20));
        let test =
            self.submit(commit, "test", shards("arm")?.or(shards("x86 & spot")?), &[x86, arm])?;
        let analyse = step(4, "x86", 15)?.with_charge(self.analyser, 1);
        let analyse = self.submit(commit, "analyse", analyse, &[x86])?;
        let release = step(1, "signing & !spot", 5)?.with_sharing(Sharing::Nobody);
        self.submit(commit, "release", release, &[test, analyse])?;
        Ok(())
    }

    fn submit(
        &mut self,
        commit: u32,
        name: &str,
        request: Request,
        after: &[JobId],
    ) -> Result<JobId> {
        let job = JobId::new(self.jobs.len() as u64);
        let conditions =
            after.iter().copied().fold(Conditions::new().or_park(), Conditions::after_success);
        self.queue.push_with(request.with_job(job), conditions, &self.cluster)?;
        let fails = commit == BAD_COMMIT && name == "test";
        self.jobs.push((
            format!("{name} #{commit}"),
            if fails { Ending::Failed } else { Ending::Succeeded },
        ));
        Ok(job)
    }

    /// Starts what can start on the nodes that are there, buys nodes for the rest, and gives back those that are left idle.
    fn tick(&mut self) -> Result<()> {
        self.schedule()?;
        let growth = self.queue.nodes_to_add(&self.kinds, &self.cluster, &self.placement)?;
        for (kind, &count) in
            self.kinds.clone().into_iter().zip(&growth.nodes).filter(|(_, count)| **count > 0)
        {
            self.say(&format!("adding {count} of {}", kind.host()));
            for _ in 0..count {
                self.nodes_bought += 1;
                self.cluster.add_node(kind.clone().with_host(format!(
                    "{}-{}",
                    kind.host(),
                    self.nodes_bought
                )))?;
            }
        }
        self.schedule()?;
        let idle = self.cluster.nodes().filter(|node| node.jobs().next().is_none());
        for (node, host) in
            idle.map(|node| (node.id(), node.spec().host().to_owned())).collect::<Vec<_>>()
        {
            self.cluster.retire_node(node)?;
            self.say(&format!("retiring {host}"));
        }
        self.queue.purge(&self.cluster);
        Ok(())
    }

    fn schedule(&mut self) -> Result<()> {
        self.queue.schedule(&mut self.cluster, &mut self.placement);
        while let Some(decision) = self.queue.poll_decision() {
            match decision {
                Decision::Placed { job, .. } => {
                    let (name, ending) = &self.jobs[usize::try_from(job.number())?];
                    let allocation = self.cluster.job(job).ok_or("the job is gone")?;
                    let nodes =
                        allocation.sites().iter().filter_map(|site| self.cluster.node(site.node()));
                    let hosts: Vec<_> = nodes.map(|node| node.spec().host()).collect();
                    self.ends.insert(
                        (self.cluster.now() + allocation.request().time_limit(), job),
                        *ending,
                    );
                    self.say(&format!("{name} starts on {}", hosts.join(" and ")));
                }
                Decision::Refused { job, refusal, .. } => {
                    self.say(&format!("{} {refusal}", self.jobs[usize::try_from(job.number())?].0));
                }
                _ => {}
            }
        }
        Ok(())
    }

    fn say(&self, news: &str) {
        println!("{:>6}  {news}", (self.cluster.now() - Time::ZERO).to_string());
    }
}

fn step(cpus: u64, selector: &str, minutes: u32) -> Result<Request> {
    let request = Request::new(JobId::new(0), Resource::new(2 * cpus * GIB, cpus * 1000));
    Ok(request
        .with_selector(selector.parse::<Selector>()?)
        .with_time_limit(Span::from_mins(minutes)))
}

fn main() -> Result<()> {
    let mut farm = Farm::new();
    (1..=3).try_for_each(|commit| farm.submit_pipeline(commit))?;
    farm.tick()?;
    while let Some((&(now, _), _)) = farm.ends.first_key_value() {
        farm.cluster.advance(now)?;
        for ((_, job), ending) in farm.ends.extract_if(.., |&(end, _), _| end == now) {
            farm.queue.finish(job, ending, &mut farm.cluster)?;
        }
        farm.tick()?;
    }
    farm.say(&format!("{} jobs wait, on {} nodes", farm.queue.len(), farm.cluster.nodes().count()));
    Ok(())
}
