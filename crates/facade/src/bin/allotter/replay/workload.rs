//! What a replay has read: a log or a generated workload, its machine, and the files of the what-if flags.

use std::path::Path;

use allotter::config::{Reservations, Zone, parse_tenants};
use allotter::tenants::Tenants;
use allotter::trace::{Export, Generator, Machine, Trace};
use anyhow::{Context, Result};

use super::dates::Dates;
use super::what_if::{Change, Growth};
use super::{Args, additions};
use crate::input;
use crate::output;

pub(super) struct Workload<'a> {
    pub(super) args: &'a Args,
    /// What messages call it.
    pub(super) name: String,
    pub(super) dates: Dates,
    pub(super) source: Source,
    /// Each with the name of its file.
    pub(super) added: Option<(Machine, String)>,
    pub(super) reservations: Option<(Reservations, String)>,
    pub(super) tenants: Option<(Tenants, String)>,
}

pub(super) enum Source {
    Read(Box<Trace>, Machine),
    Exported(Box<Export>, Machine),
    Generated(Generator),
}

impl<'a> Workload<'a> {
    pub(super) fn load(args: &'a Args) -> Result<Self> {
        let reservations = named(args.reservations.as_deref(), input::read_reservations)?;
        let tenants = named(args.tenants.as_deref(), |path| {
            input::read_toml(path, |text| parse_tenants(text, &allotter::schema()))
        })?;
        let zone = args.time_zone.as_ref().or(reservations.as_ref().map(|(file, _)| file.zone()));
        let zone = zone.cloned().unwrap_or(Zone::UTC);
        let (name, source) = if let Some(path) = &args.trace {
            input::require_one_standard_input([
                Some(path),
                args.nodes.as_ref(),
                args.what_if.add_nodes.as_ref(),
            ])?;
            (input::name(path), read(args, path, &zone)?)
        } else {
            let (nodes, tasks) = (args.generated.generate_nodes, args.generated.generate_tasks);
            let generator = Generator::new(args.seed).with_nodes(nodes).with_tasks(tasks);
            (format!("generated workload (seed {})", args.seed), Source::Generated(generator))
        };
        let added = named(args.what_if.add_nodes.as_deref(), |path| {
            input::read_nodes(&args.input.reader(), path)
        })?;
        let logged = source.trace().and_then(Trace::unix_start);
        let dates = Dates::new(zone, logged, args.trace_start.as_deref())?;

        let workload = Self { args, name, dates, source, added, reservations, tenants };
        if workload.is_pooled()
            && args.what_if.scale_nodes.iter().any(|growth| matches!(growth, Growth::Nodes(_)))
        {
            return Err(output::usage(
                "this machine is one pool, so --scale-nodes takes a factor; or give --nodes",
            ));
        }
        additions::check(&workload)?;
        Ok(workload)
    }

    /// The baseline, and each what-if.
    pub(super) fn changes(&self) -> (Change, Vec<Change>) {
        let has_reservations = self.reservations.is_some();
        let are_named = has_reservations
            && matches!(&self.source, Source::Read(trace, machine) if trace.jobs(machine).is_err());
        self.args.what_if.changes(
            Change { has_reservations, has_tenants: self.tenants.is_some(), ..Change::default() },
            Change { has_reservations: are_named, ..Change::default() },
        )
    }

    pub(super) fn is_generated(&self) -> bool {
        matches!(self.source, Source::Generated(_))
    }

    pub(super) fn is_pooled(&self) -> bool {
        self.source.machine().is_some_and(Machine::is_pooled)
    }

    pub(super) fn export(&self) -> Option<&Export> {
        if let Source::Exported(export, _) = &self.source { Some(export) } else { None }
    }
}

impl Source {
    pub(super) fn trace(&self) -> Option<&Trace> {
        match self {
            Self::Read(trace, _) => Some(trace),
            Self::Exported(export, _) => Some(export.trace()),
            Self::Generated(_) => None,
        }
    }

    pub(super) fn machine(&self) -> Option<&Machine> {
        match self {
            Self::Read(_, machine) | Self::Exported(_, machine) => Some(machine),
            Self::Generated(_) => None,
        }
    }
}

fn named<T>(
    path: Option<&Path>,
    read: impl FnOnce(&Path) -> Result<T>,
) -> Result<Option<(T, String)>> {
    path.map(|path| Ok((read(path)?, input::name(path)))).transpose()
}

fn read(args: &Args, path: &Path, zone: &Zone) -> Result<Source> {
    let pools = args.licences.iter().map(|pool| (&pool.name, pool.count));
    let mut reader = args.input.reader().with_licences(pools);
    if zone.name() != Zone::UTC.name() {
        reader = reader.with_time_zone(zone.name())?;
    }
    let machine =
        args.nodes.as_deref().map(|nodes| input::read_nodes(&reader, nodes)).transpose()?;
    if args.folder().is_some() {
        let export = input::read_export(&reader, path, machine.as_ref())?;
        let machine = machine.unwrap_or_else(|| export.machine().clone());
        return Ok(Source::Exported(Box::new(export), machine));
    }
    let trace = input::read_jobs(&reader, path, machine.as_ref())?;
    let machine = machine.or_else(|| trace.machine().cloned()).or_else(|| {
        trace.peak_machine().inspect(|machine| {
            output::warn(
                "with no --nodes, the machine is one node the size of the trace's peak use",
            );
            input::warn_of_unknown(&trace, machine);
        })
    });
    let machine = machine.with_context(|| {
        format!(
            "{}: it has no `; MaxProcs:` line to give the machine's size; give --nodes",
            input::name(path)
        )
    })?;
    Ok(Source::Read(Box::new(trace), machine))
}
