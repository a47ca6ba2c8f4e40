//! What has been read: a log or a generated workload, its machine, and what the what-ifs bring.

use allotter::config::Reservations;
use allotter::sim::Slurm;
use allotter::tenants::Tenants;
use allotter::trace::{Export, Generator, Machine, Setting, Trace};

use super::change::{Change, StandIn};
use super::dates::Dates;
use super::window::Window;

pub(crate) struct Workload {
    /// What messages call it.
    pub(crate) name: String,
    pub(crate) dates: Dates,
    pub(crate) source: Source,
    /// What messages call the file of nodes, if there is one.
    pub(crate) nodes_name: Option<String>,
    pub(crate) window: Window,
    /// Each with the name of its file.
    pub(crate) added: Option<(Machine, String)>,
    pub(crate) reservations: Option<(Reservations, String)>,
    pub(crate) tenants: Option<(Tenants, String)>,
    pub(crate) stand_ins: Vec<StandIn>,
    /// One for each step of a sweep over a site's settings.
    pub(crate) settings: Vec<Settings>,
}

pub(crate) enum Source {
    Read(Box<Trace>, Machine),
    Exported(Box<Export>, Machine),
    Generated { generator: Generator, nodes: u32, tasks: u64 },
}

/// Some settings of a site, and how it schedules with them.
pub(crate) struct Settings {
    pub(crate) given: Vec<Setting>,
    pub(crate) slurm: Slurm,
}

impl Workload {
    pub(crate) fn is_generated(&self) -> bool {
        matches!(self.source, Source::Generated { .. })
    }

    pub(crate) fn is_pooled(&self) -> bool {
        self.source.machine().is_some_and(Machine::is_pooled)
    }

    /// Whether jobs name the reservations of its file, and so cannot be played without them.
    pub(crate) fn needs_reservations(&self) -> bool {
        self.reservations.is_some()
            && matches!(&self.source, Source::Read(trace, machine) if trace.jobs(machine).is_err())
    }

    /// The settings that `change` gives the site, if any.
    pub(crate) fn settings_of(&self, change: Change) -> Option<&Settings> {
        change.settings.map(|step| &self.settings[step])
    }

    pub(crate) fn export(&self) -> Option<&Export> {
        if let Source::Exported(export, _) = &self.source { Some(export) } else { None }
    }
}

impl Source {
    pub(crate) fn trace(&self) -> Option<&Trace> {
        match self {
            Self::Read(trace, _) => Some(trace),
            Self::Exported(export, _) => Some(export.trace()),
            Self::Generated { .. } => None,
        }
    }

    pub(crate) fn machine(&self) -> Option<&Machine> {
        match self {
            Self::Read(_, machine) | Self::Exported(_, machine) => Some(machine),
            Self::Generated { .. } => None,
        }
    }

    pub(crate) fn nodes(&self) -> u64 {
        match self {
            Self::Read(_, machine) | Self::Exported(_, machine) => machine.nodes().len() as u64,
            Self::Generated { nodes, .. } => (*nodes).into(),
        }
    }

    /// How many jobs a log has, or how many tasks are generated.
    pub(crate) fn length(&self) -> u64 {
        match self {
            Self::Read(trace, _) => trace.len() as u64,
            Self::Exported(export, _) => export.trace().len() as u64,
            Self::Generated { tasks, .. } => *tasks,
        }
    }
}
