//! `--licences`: the pools.

use std::collections::HashSet;
use std::str::FromStr;

use anyhow::Result;

use crate::output;

#[derive(Debug, Clone)]
pub(crate) struct Pool {
    pub(crate) name: String,
    pub(crate) count: u64,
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
pub(crate) fn check(pools: &[Pool]) -> Result<()> {
    let mut names = HashSet::new();
    match pools.iter().find(|pool| !names.insert(pool.name.to_lowercase())) {
        Some(Pool { name, .. }) => {
            Err(output::usage(format!("--licences: {name:?} is given twice")))
        }
        None => Ok(()),
    }
}
