//! `--licences`: the pools, and the words for what a job needs of them.

use std::collections::HashSet;
use std::str::FromStr;

use allotter::trace::Machine;
use allotter::{Cluster, Request};
use anyhow::Result;

use crate::output::{self, text};

#[derive(Debug, Clone)]
pub(super) struct Pool {
    pub(super) name: String,
    pub(super) count: u64,
}

impl FromStr for Pool {
    type Err = &'static str;

    /// Takes Slurm's `solver:3` too.
    fn from_str(text: &str) -> Result<Self, Self::Err> {
        let form = "it must be a name and a whole number, as in solver=3,cad=4";
        let (name, count) = text.rsplit_once(['=', ':']).ok_or(form)?;
        let name = Some(name.trim()).filter(|name| !name.is_empty() && !name.contains(['=', '|']));
        Ok(Self { name: name.ok_or(form)?.to_owned(), count: count.trim().parse().or(Err(form))? })
    }
}

/// Refuses a name that is given twice.
pub(super) fn check(pools: &[Pool]) -> Result<()> {
    let mut names = HashSet::new();
    match pools.iter().find(|pool| !names.insert(pool.name.to_lowercase())) {
        Some(Pool { name, .. }) => {
            Err(output::usage(format!("--licences: {name:?} is given twice")))
        }
        None => Ok(()),
    }
}

/// Such as `solver:2 and cad:1`; `None` if the job needs none.
pub(super) fn of(
    request: &Request,
    machine: Option<&Machine>,
    cluster: &Cluster,
) -> Option<String> {
    let needed = machine?.licences().filter_map(|(name, _)| {
        let id = cluster.counter(name)?.id;
        let (_, count) = request.charges().find(|&(counter, _)| counter == id)?;
        Some(format!("{name}:{count}"))
    });
    Some(text::list(needed, "and")).filter(|all| !all.is_empty())
}

pub(super) fn shortage(name: &str, asked: u64, free: u64) -> String {
    format!("it needs {asked} of the licence {name:?}, which has {free} free")
}
