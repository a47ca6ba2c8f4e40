//! Turns a generated `site` workload into a Slurm site's export.

use std::fmt::Write;
use std::fs;
use std::path::Path;

use anyhow::{Result, bail};

const USERS: usize = 500;
const ACCOUNTS: usize = 50;

/// All else is Slurm's default: Fair Tree every five minutes, a week's half-life, depth 500 and a day's window.
const CONFIG: &str = "SchedulerType = sched/backfill
PriorityWeightFairShare = 10000
PriorityWeightAge = 1000
PriorityWeightJobSize = 1000
";

/// Reads `jobs.csv` and `nodes.csv` in `plain`, and writes the export in `folder`. Jobs are dealt out to the users evenly.
pub(crate) fn write(plain: &Path, folder: &Path) -> Result<()> {
    let mut jobs = "JobID|User|Account|Partition|Submit|Elapsed|Timelimit|AllocTRES\n".to_owned();
    for (index, row) in fs::read_to_string(plain.join("jobs.csv"))?.lines().skip(1).enumerate() {
        let [id, submit, run, limit, nodes, cpus, memory, gpus, partition] =
            row.split(',').collect::<Vec<_>>()[..]
        else {
            bail!("{row:?} is not a job");
        };
        let (user, minutes) = (index * 7919 % USERS, limit.parse::<u32>()? / 60);
        let (account, size) =
            (user % ACCOUNTS, format!("cpu={cpus},mem={memory}M,node={nodes},gres/gpu={gpus}"));
        writeln!(jobs, "{id}|u{user}|a{account}|{partition}|{submit}|{run}|{minutes}|{size}")?;
    }
    let mut nodes = String::new();
    for row in fs::read_to_string(plain.join("nodes.csv"))?.lines().skip(1) {
        let [name, count, cpus, gib, gpus, partition] = row.split(',').collect::<Vec<_>>()[..]
        else {
            bail!("{row:?} is not a kind of node");
        };
        let memory = gib.parse::<u32>()? * 1024;
        for number in 0..count.parse::<u32>()? {
            writeln!(
                nodes,
                "NodeName={name}{number:04} CPUTot={cpus} RealMemory={memory} Gres=gpu:{gpus} State=IDLE Partitions={partition}"
            )?;
        }
    }
    let mut associations = "ParentName|Account|User|Share\n".to_owned();
    for account in 0..ACCOUNTS {
        writeln!(associations, "root|a{account}||{}", 1 + account % 3)?;
    }
    for user in 0..USERS {
        writeln!(associations, "|a{}|u{user}|1", user % ACCOUNTS)?;
    }
    for (name, text) in
        [("jobs", &*jobs), ("nodes", &nodes), ("associations", &associations), ("config", CONFIG)]
    {
        fs::write(folder.join(format!("{name}.txt")), text)?;
    }
    Ok(())
}
