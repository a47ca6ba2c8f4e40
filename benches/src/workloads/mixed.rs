//! A GPU cluster and its jobs, with a choice of the scheduler's features in use.

use std::fs;
use std::path::Path;
use std::time::Duration;

use anyhow::Result;

use super::Size;
use super::random::Random;
use super::slurm::Accounting;
use super::tables::{Job, Node, Tables};
use super::tenancy::Tenancy;

/// How many cards each node has.
pub(super) const CARDS: u32 = 8;
const CPUS: u32 = 64;
const MEMORY_GIB: u32 = 512;

const NODES_IN_A_RACK: u32 = 10;
const NODES_IN_A_BLOCK: u32 = 50;
const NODES_OF_AN_OWNER: u32 = 5;

/// The features that a workload uses.
#[derive(Debug, Clone, Copy)]
pub(crate) struct Mix {
    pub(super) name: &'static str,
    /// Whether nearly every job has its own memory and time limit. Otherwise there are a few dozen sizes.
    has_unique_shapes: bool,
    /// The fraction of the jobs that take several whole nodes.
    gangs: f64,
    /// The fraction of the jobs that are opportunistic.
    opportunistic: f64,
    /// The fraction of the jobs that have no time limit.
    unlimited: f64,
    hardware: Hardware,
    tenancy: Option<Tenancy>,
    nightly: Option<Nightly>,
    /// Whether it is written as an export of Slurm, with a limit on each user.
    pub(crate) is_slurm_export: bool,
}

/// How the nodes differ, and what the jobs ask of that.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
enum Hardware {
    Alike,
    /// Racks have one of three card models. Jobs name models, gangs name a rack or a block, and 30% of jobs share a card.
    Varied,
    /// Each node reports a slightly different memory, as real ones do.
    UnlikeMemory,
    /// Each owner's five nodes are a partition, and one more spans them all. Half of the jobs go to that one.
    Partitioned,
}

/// How a fifth of the cluster is reserved for six hours each night.
#[derive(Debug, Clone, Copy)]
enum Nightly {
    /// The reservation is of amounts, on any nodes.
    Pooled,
    /// The reservation is of named nodes.
    Pinned,
}

impl Mix {
    /// The control, which uses none of the features.
    pub(crate) const PLAIN: Self = Self {
        name: "plain",
        has_unique_shapes: false,
        gangs: 0.05,
        opportunistic: 0.0,
        unlimited: 0.0,
        hardware: Hardware::Alike,
        tenancy: None,
        nightly: None,
        is_slurm_export: false,
    };
    pub(crate) const HARDWARE: Self =
        Self { name: "hardware", hardware: Hardware::Varied, ..Self::PLAIN };
    pub(crate) const RECLAIM: Self =
        Self { name: "reclaim", tenancy: Some(Tenancy::Reclaim), ..Self::PLAIN };
    pub(crate) const PREEMPT: Self =
        Self { name: "preempt", tenancy: Some(Tenancy::Preempt), ..Self::PLAIN };
    pub(crate) const POOLED: Self =
        Self { name: "pooled", nightly: Some(Nightly::Pooled), ..Self::PLAIN };
    pub(crate) const PINNED: Self =
        Self { name: "pinned", nightly: Some(Nightly::Pinned), ..Self::PLAIN };
    pub(crate) const SPOT: Self = Self { name: "spot", opportunistic: 0.33, ..Self::PLAIN };
    pub(crate) const SLURM_FEW_SHAPES: Self =
        Self { name: "slurm_few_shapes", is_slurm_export: true, ..Self::PLAIN };

    pub(crate) const UNIQUE: Self = Self { name: "unique", has_unique_shapes: true, ..Self::PLAIN };
    pub(crate) const POOLED_UNIQUE: Self =
        Self { name: "pooled_unique", nightly: Some(Nightly::Pooled), ..Self::UNIQUE };
    pub(crate) const SLURM_USERS: Self =
        Self { name: "slurm_users", is_slurm_export: true, ..Self::UNIQUE };
    pub(crate) const UNLIKE_NODES: Self =
        Self { name: "unlike_nodes", hardware: Hardware::UnlikeMemory, ..Self::UNIQUE };
    pub(crate) const NO_LIMITS: Self = Self { name: "no_limits", unlimited: 0.33, ..Self::UNIQUE };
    pub(crate) const MANY_GUARANTEES: Self =
        Self { name: "many_guarantees", tenancy: Some(Tenancy::ManyGuarantees), ..Self::UNIQUE };
    pub(crate) const EVERYTHING: Self = Self {
        name: "everything",
        opportunistic: 0.1,
        hardware: Hardware::Varied,
        tenancy: Some(Tenancy::Preempt),
        nightly: Some(Nightly::Pooled),
        ..Self::UNIQUE
    };

    // These have no gangs, since a wide one could exceed a limit or an owner's nodes, and would be refused.
    pub(crate) const LIMITS: Self =
        Self { name: "limits", gangs: 0.0, tenancy: Some(Tenancy::UserLimits), ..Self::UNIQUE };
    pub(crate) const TEAM_LIMITS: Self =
        Self { name: "team_limits", tenancy: Some(Tenancy::TeamLimits), ..Self::LIMITS };
    pub(crate) const PARTITIONS: Self =
        Self { name: "partitions", gangs: 0.0, hardware: Hardware::Partitioned, ..Self::UNIQUE };

    pub(super) fn write(self, size: Size, folder: &Path) -> Result<()> {
        let tables = Tables { jobs: self.jobs(size), nodes: self.nodes(size.nodes) };
        if self.is_slurm_export {
            return Accounting::with_limited_users(size.jobs / 20).write(&tables, folder);
        }
        if let Some(tenancy) = self.tenancy {
            fs::write(folder.join("tenants.toml"), tenancy.toml(size)?)?;
        }
        if let Some(nightly) = self.nightly {
            fs::write(folder.join("reservations.toml"), nightly.toml(size.nodes / 5))?;
        }
        tables.write(folder)
    }

    pub(super) fn nodes(self, count: u32) -> Vec<Node> {
        let node = |index| {
            let rack = index / NODES_IN_A_RACK;
            let mut node = Node {
                name: format!("n{index}"),
                cpus: CPUS,
                memory_mib: MEMORY_GIB * 1024,
                gpus: CARDS,
                model: Some("A100"),
                gpu_groups: Some(2),
                rack: Some(rack),
                block: Some(index / NODES_IN_A_BLOCK),
                partitions: Vec::new(),
            };
            match self.hardware {
                Hardware::Alike => {}
                Hardware::Varied => node.model = Some(["A100", "H100", "V100"][rack as usize % 3]),
                Hardware::UnlikeMemory => node.memory_mib = 515_000 + index,
                Hardware::Partitioned => {
                    node.partitions = vec!["all".into(), format!("p{}", index / NODES_OF_AN_OWNER)];
                }
            }
            node
        };
        (0..count).map(node).collect()
    }

    /// The jobs arrive at random, at the rate that puts the load on the cards.
    fn jobs(self, size: Size) -> Vec<Job> {
        let mut random = Random::new();
        let mut jobs: Vec<_> = (0..size.jobs).map(|_| self.job(size, &mut random)).collect();
        let card_seconds: f64 = jobs.iter().map(|job| job.run_time as f64 * job.gpus).sum();
        let rate = size.load * f64::from(size.nodes * CARDS) * f64::from(size.jobs) / card_seconds;
        let mut now = Duration::ZERO;
        for job in &mut jobs {
            now += random.gap(rate);
            job.submit = now.as_secs();
        }
        jobs
    }

    fn job(self, size: Size, random: &mut Random) -> Job {
        let mut job = match random.fraction() - self.gangs {
            ..0.0 => self.gang(random),
            ..0.3 if self.hardware == Hardware::Varied => self.share_of_a_card(random),
            _ => self.whole_cards(random),
        };
        job.run_time = random.run_time();
        job.limit = if random.happens(self.unlimited) {
            None
        } else if self.has_unique_shapes {
            Some(random.own_limit(job.run_time))
        } else {
            Some(random.usual_limit(job.run_time))
        };
        job.is_opportunistic = random.happens(self.opportunistic);
        match self.hardware {
            Hardware::Alike | Hardware::UnlikeMemory => {}
            Hardware::Varied => {
                let models = random.one_of(&["A100", "H100", "V100", "A100|H100"]);
                job.models = random.one_of(&[None, Some(models), Some(models)]);
            }
            Hardware::Partitioned => {
                let owner = random.within(0..=size.nodes / NODES_OF_AN_OWNER - 1);
                job.partition =
                    Some(if random.happens(0.5) { "all".into() } else { format!("p{owner}") });
            }
        }
        if let Some(tenancy) = self.tenancy {
            tenancy.assign(&mut job, size, random);
        }
        job
    }

    fn gang(self, random: &mut Random) -> Job {
        let nodes = random.one_of(&[2, 2, 2, 4, 4, 8]);
        let level =
            (self.hardware == Hardware::Varied).then(|| random.one_of(&["rack", "rack", "block"]));
        let (within, near) = random.one_of(&[(level, None), (None, level)]);
        let (cpus, gpus) = ((48 * nodes).into(), (CARDS * nodes).into());
        Job { nodes, cpus, memory_mib: 400_000 * nodes, gpus, within, near, ..Job::default() }
    }

    fn share_of_a_card(self, random: &mut Random) -> Job {
        let (memory_mib, gpus) =
            (self.memory_for_a_card(random) / 4, random.one_of(&[0.1, 0.25, 0.5]));
        Job { nodes: 1, cpus: 1.0, memory_mib, gpus, ..Job::default() }
    }

    fn whole_cards(self, random: &mut Random) -> Job {
        let cards = random.one_of(&[1, 1, 1, 1, 2, 4, 8]);
        let cpus = cards * random.one_of(&[2, 4, 8]);
        let memory_mib = cards * self.memory_for_a_card(random);
        Job { nodes: 1, cpus: cpus.into(), memory_mib, gpus: cards.into(), ..Job::default() }
    }

    fn memory_for_a_card(self, random: &mut Random) -> u32 {
        if self.has_unique_shapes {
            random.within(2000..=60_000)
        } else {
            random.one_of(&[8, 16, 48]) * 1024
        }
    }
}

impl Nightly {
    /// The file for `--reservations`, which holds so many nodes or their amounts.
    fn toml(self, nodes: u32) -> String {
        let held = match self {
            Self::Pinned => format!("nodes = ['n[0-{}]']", nodes - 1),
            Self::Pooled => {
                let [gpu, cpu, memory] = [CARDS, CPUS, MEMORY_GIB].map(|amount| amount * nodes);
                format!("resources = {{ gpu = {gpu}, cpu = {cpu}, memory = '{memory}Gi' }}")
            }
        };
        let times = "start = '2027-03-01 22:00'\nduration = '6h'\nevery = '1d'";
        format!("[[reservation]]\nid = 'night'\n{held}\n{times}\n")
    }
}
