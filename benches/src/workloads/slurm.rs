//! Writes generated jobs and nodes as a Slurm site's export.

use std::fmt::Write;
use std::fs;
use std::path::Path;

use anyhow::Result;

use super::random::Random;
use super::tables::{Job, Node, Tables};

const ACCOUNTS: u32 = 50;

/// The partition of jobs and nodes that name none.
const PARTITION: &str = "gpu";

/// All else is Slurm's default: Fair Tree every five minutes, a week's half-life, depth 500 and a day's window.
const CONFIG: &str = "SchedulerType = sched/backfill
PriorityWeightFairShare = 10000
PriorityWeightAge = 1000
";

/// What an export has beside jobs and nodes: its users, who are spread over 50 accounts, and its settings.
pub(super) struct Accounting {
    users: u32,
    /// Whether a few users submit much of the work. Otherwise jobs are dealt out evenly.
    is_demand_skewed: bool,
    /// The accounts have from one share to so many, in turn.
    most_shares: u32,
    /// How many jobs each user may run at once.
    max_jobs: Option<u32>,
    /// A line that is added to `CONFIG`.
    setting: &'static str,
}

impl Accounting {
    pub(super) const OF_SITE: Self = Self {
        users: 500,
        is_demand_skewed: false,
        most_shares: 3,
        max_jobs: None,
        setting: "PriorityWeightJobSize = 1000",
    };

    /// So many users with equal shares and unequal demand, who may each run four jobs.
    pub(super) fn with_limited_users(users: u32) -> Self {
        let setting = "AccountingStorageEnforce = associations,limits";
        Self { users, is_demand_skewed: true, most_shares: 1, max_jobs: Some(4), setting }
    }

    pub(super) fn write(&self, tables: &Tables, folder: &Path) -> Result<()> {
        for (name, text) in [
            ("jobs.txt", self.jobs(&tables.jobs)?),
            ("nodes.txt", nodes(&tables.nodes)?),
            ("associations.txt", self.associations()?),
            ("config.txt", format!("{CONFIG}{}\n", self.setting)),
        ] {
            fs::write(folder.join(name), text)?;
        }
        Ok(())
    }

    fn jobs(&self, jobs: &[Job]) -> Result<String> {
        let mut text =
            "JobID|User|Account|Partition|Submit|Elapsed|Timelimit|AllocTRES\n".to_owned();
        let mut random = Random::another();
        for (job, id) in jobs.iter().zip(1..) {
            let Job { submit, run_time, nodes, cpus, memory_mib, gpus, .. } = job;
            let user = if self.is_demand_skewed {
                random.skewed_below(self.users)
            } else {
                id % self.users * 7919 % self.users
            };
            let (account, partition) =
                (user % ACCOUNTS, job.partition.as_deref().unwrap_or(PARTITION));
            let minutes = job.limit.map_or("UNLIMITED".into(), |limit| (limit / 60).to_string());
            let size = format!("cpu={cpus},mem={memory_mib}M,node={nodes},gres/gpu={gpus}");
            writeln!(
                text,
                "{id}|u{user}|a{account}|{partition}|{submit}|{run_time}|{minutes}|{size}"
            )?;
        }
        Ok(text)
    }

    fn associations(&self) -> Result<String> {
        let mut text = "ParentName|Account|User|Share|MaxJobs\n".to_owned();
        for account in 0..ACCOUNTS {
            writeln!(text, "root|a{account}||{}|", 1 + account % self.most_shares)?;
        }
        let max_jobs = self.max_jobs.map(|jobs| jobs.to_string()).unwrap_or_default();
        for user in 0..self.users {
            writeln!(text, "|a{}|u{user}|1|{max_jobs}", user % ACCOUNTS)?;
        }
        Ok(text)
    }
}

fn nodes(nodes: &[Node]) -> Result<String> {
    let mut text = String::new();
    for Node { name, cpus, memory_mib, gpus, model, partitions, .. } in nodes {
        let cards = model.map_or(gpus.to_string(), |model| format!("{model}:{gpus}"));
        let partitions = if partitions.is_empty() { PARTITION } else { &partitions.join(",") };
        writeln!(
            text,
            "NodeName={name} CPUTot={cpus} RealMemory={memory_mib} Gres=gpu:{cards} State=IDLE Partitions={partitions}"
        )?;
    }
    Ok(text)
}
