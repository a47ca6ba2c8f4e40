//! The large workloads. Each is generated from a fixed seed, and written as the files that the command reads.

mod array;
mod mixed;
mod pods;
mod random;
mod shares;
mod site;
mod slurm;
mod tables;
mod tenancy;

use std::fmt;
use std::path::PathBuf;

use anyhow::Result;

pub(crate) use self::mixed::Mix;
use self::slurm::Accounting;
use crate::Side;
use crate::inputs::{Input, allotter, written_once};

/// How much work there is, and on how many nodes.
#[derive(Debug, Clone, Copy)]
pub(crate) struct Size {
    pub(crate) nodes: u32,
    pub(crate) jobs: u32,
    /// The work that arrives, as a multiple of what the nodes can do in the same time.
    pub(crate) load: f64,
}

impl Size {
    pub(crate) const fn new(nodes: u32, jobs: u32, load: f64) -> Self {
        Self { nodes, jobs, load }
    }
}

impl fmt::Display for Size {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} {} {}", self.nodes, self.jobs, self.load)
    }
}

/// Jobs and the nodes for them. It is displayed as the names of rows have it.
#[derive(Debug, Clone, Copy)]
pub(crate) enum Workload {
    /// One job array of so many tasks.
    Array { tasks: u32 },
    /// A site with partitions for CPUs, large memory and GPUs.
    Site(Size),
    /// The same site as an export of Slurm.
    SlurmSite(Size),
    /// The pods of openb, on so many copies of its nodes.
    Pods { copies: u32 },
    /// Pods that ask for any share of a card.
    Shares { nodes: u32, jobs: u32 },
    /// A GPU cluster with some of the scheduler's features in use.
    Mixed(Mix, Size),
}

impl Workload {
    /// A [site](Self::Site) of this size.
    pub(crate) const fn site(nodes: u32, jobs: u32, load: f64) -> Self {
        Self::Site(Size::new(nodes, jobs, load))
    }

    /// What a row needs to run the command on it.
    pub(crate) fn needs(self) -> &'static [Input] {
        match self {
            Self::Pods { .. } => &[Input::Command, Input::Scratch, Input::Traces],
            _ => &[Input::Command, Input::Scratch],
        }
    }

    /// The folder with its files: `jobs.csv` and `nodes.csv`, unless it is an export of Slurm.
    pub(crate) fn folder(self) -> Result<PathBuf> {
        written_once(&self.to_string(), |folder| match self {
            Self::Array { tasks } => array::tables(tasks).write(folder),
            Self::Site(size) => site::tables(size).write(folder),
            Self::SlurmSite(size) => Accounting::OF_SITE.write(&site::tables(size), folder),
            Self::Pods { copies } => pods::write(copies, folder),
            Self::Shares { nodes, jobs } => shares::tables(nodes, jobs).write(folder),
            Self::Mixed(mix, size) => mix.write(size, folder),
        })
    }

    /// The command with these flags, on all its files.
    pub(crate) fn run(self, flags: &str) -> Result<Side> {
        let folder = self.folder()?;
        let mut command = allotter(flags)?;
        for (file, arguments) in [
            ("jobs.txt", "."),
            ("jobs.csv", "jobs.csv --nodes nodes.csv"),
            ("tenants.toml", "--tenants tenants.toml"),
            // The jobs have no dates, so they start on the day of the first reservation.
            ("reservations.toml", "--reservations reservations.toml --trace-start 2027-03-01"),
        ] {
            if folder.join(file).exists() {
                command.args(arguments.split(' '));
            }
        }
        // Tenants and reservations make a what-if, whose repeats would only multiply the time.
        if ["tenants.toml", "reservations.toml"].iter().any(|file| folder.join(file).exists()) {
            command.args(["--repeats", "0"]);
        }
        command.current_dir(folder);
        Ok(Side::command(command))
    }
}

impl fmt::Display for Workload {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Array { tasks } => write!(f, "array {tasks}"),
            Self::Site(size) => write!(f, "site {size}"),
            Self::SlurmSite(size) => write!(f, "site {size} as a Slurm site"),
            Self::Pods { copies } => write!(f, "pods {copies}"),
            Self::Shares { nodes, jobs } => write!(f, "shares {nodes} {jobs}"),
            Self::Mixed(mix, size) => write!(f, "mix {} {size}", mix.name),
        }
    }
}
