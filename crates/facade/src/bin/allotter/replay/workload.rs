//! What a replay plays: a log or a generated workload, and its cluster.

use std::collections::BTreeMap;
use std::path::Path;

use allotter::config::{Reservations, Zone, parse_tenants};
use allotter::resource_types::Rounding;
use allotter::sim::{Job, Service};
use allotter::trace::{Export, Generator, Machine, Pinned, Trace, UnknownReservation};
use allotter::{Cluster, Interval, Placement};
use anyhow::{Context, Result, anyhow};

use super::dates::Dates;
use super::reservations::Admitted;
use super::what_if::Arrivals;
use super::{Args, tenants};
use crate::input;
use crate::output::{self, text};
use crate::policies::PlacementName;

/// Enough generated jobs to show their mix.
const GENERATED_SAMPLE: usize = 2000;

pub(super) struct Workload {
    pub(super) name: String,
    pub(super) cluster: Cluster,
    pub(super) dates: Dates,
    pub(super) reservations: Admitted,
    source: Source,
    arrivals: Option<Arrivals>,
}

enum Source {
    Read(Box<Trace>, Machine),
    Exported(Box<Export>, Machine, Pinned),
    Generated(Generator),
}

impl Workload {
    pub(super) fn load(args: &Args) -> Result<Self> {
        let file = args.reservations.as_deref().map(input::read_reservations).transpose()?;
        let read_tenants =
            |path| input::read_toml(path, |text| parse_tenants(text, &allotter::schema()));
        let tenants = args.tenants.as_deref().map(read_tenants).transpose()?;
        let zone = args.time_zone.as_ref().or(file.as_ref().map(Reservations::zone));
        let zone = zone.cloned().unwrap_or(Zone::UTC);
        let (name, source, mut cluster) = match &args.trace {
            Some(path) => read(args, path, &zone)?,
            None => generate(args)?,
        };
        if let Some(tenants) = tenants {
            cluster.set_tenants(tenants);
        }
        let logged = source.trace().and_then(Trace::unix_start);
        let dates = Dates::new(zone, logged, args.trace_start.as_deref())?;

        let file = file.zip(args.reservations.as_deref().map(input::name));
        let reservations = file.as_ref().map(|(file, file_name)| {
            let origin = dates.origin.with_context(|| {
                format!("{name} has no UnixStartTime; say when it starts with --trace-start")
            })?;
            let last = source.trace().and_then(Trace::last_submission);
            Admitted::new(file, file_name, &mut cluster, origin, last.unwrap_or_default())
        });
        let reservations = reservations.transpose()?.unwrap_or_default();
        let jobs = source
            .jobs(&reservations)
            .map_err(|error| anyhow!("{name}: {error} among those admitted from --reservations"))?;
        let arrivals = args
            .what_if
            .arrivals(&dates, jobs.filter(|job| !job.is_in_place()).map(|job| job.submit_time()))?;

        let workload = Self { name, cluster, dates, reservations, source, arrivals };
        if let Some((_, name)) = &file {
            workload.reservations.warn_if_elsewhere(name, workload.jobs(), &workload.dates);
        }
        if let Some(path) = &args.tenants {
            tenants::warn_of_mismatches(&input::name(path), &workload.cluster, workload.jobs());
        }
        Ok(workload)
    }

    pub(super) fn title(&self) -> String {
        format!("{} on {}", self.name, text::cluster(&self.cluster))
    }

    pub(super) fn is_generated(&self) -> bool {
        matches!(self.source, Source::Generated(_))
    }

    pub(super) fn export(&self) -> Option<&Export> {
        if let Source::Exported(export, ..) = &self.source { Some(export) } else { None }
    }

    /// What is played of the period that was exported.
    pub(super) fn period(&self) -> Option<Interval> {
        let period = self.export()?.period()?;
        self.arrivals.map_or(Some(period), |arrivals| arrivals.within(period))
    }

    pub(super) fn jobs(&self) -> Box<dyn Iterator<Item = Job> + '_> {
        let jobs = self.source.jobs(&self.reservations).expect("loading found every reservation");
        match self.arrivals {
            Some(arrivals) => Box::new(jobs.filter_map(move |job| arrivals.apply(job))),
            None => jobs,
        }
    }

    pub(super) fn services(&self) -> Vec<Service> {
        match (&self.source, self.arrivals) {
            // Their lives are made to match the whole workload's.
            (Source::Generated(generator), None) => generator.services().collect(),
            _ => Vec::new(),
        }
    }

    /// How many records of the trace are not played, by reason.
    pub(super) fn skipped(&self) -> BTreeMap<String, u64> {
        let Some(trace) = self.source.trace() else { return BTreeMap::new() };
        trace.remarks().skipped().map(|(reason, count)| (reason.to_owned(), count)).collect()
    }

    pub(super) fn placement(&self, name: PlacementName) -> Placement {
        let count = match name {
            PlacementName::Fgd | PlacementName::Frag if self.is_generated() => GENERATED_SAMPLE,
            PlacementName::Fgd | PlacementName::Frag => usize::MAX,
            _ => 0,
        };
        let sample: Vec<_> = self.jobs().take(count).collect();
        name.build(&self.cluster, sample.iter().map(Job::request))
    }
}

impl Source {
    fn trace(&self) -> Option<&Trace> {
        match self {
            Self::Read(trace, _) => Some(trace),
            Self::Exported(export, ..) => Some(export.trace()),
            Self::Generated(_) => None,
        }
    }

    fn jobs<'a>(
        &'a self,
        reservations: &'a Admitted,
    ) -> Result<Box<dyn Iterator<Item = Job> + 'a>, UnknownReservation> {
        Ok(match self {
            Self::Read(trace, machine) => {
                Box::new(trace.jobs_with(machine, |name| reservations.id(name))?)
            }
            Self::Exported(export, machine, pinned) => Box::new(export.jobs(machine, pinned)),
            Self::Generated(generator) => Box::new(generator.jobs()),
        })
    }
}

/// Returns what messages call the workload, its jobs and its cluster.
fn generate(args: &Args) -> Result<(String, Source, Cluster)> {
    let (nodes, tasks) = (args.generated.generate_nodes, args.generated.generate_tasks);
    let generator = Generator::new(args.seed).with_nodes(nodes).with_tasks(tasks);
    let scaled = args.what_if.factor(nodes.into()).map_or(Some(nodes), |factor| {
        factor.checked_scale(nodes.into(), Rounding::Up)?.try_into().ok()
    });
    let (least, most) = (Generator::MIN_NODES, Machine::MAX_NODES);
    let scaled = (scaled.filter(|nodes| (least..=most).contains(nodes))).with_context(|| {
        format!("--scale-nodes: a generated cluster has {least} to {most} nodes")
    })?;
    let name = format!("generated workload (seed {})", args.seed);
    Ok((name, Source::Generated(generator), generator.with_nodes(scaled).cluster()))
}

/// Returns the same as [`generate`].
fn read(args: &Args, path: &Path, zone: &Zone) -> Result<(String, Source, Cluster)> {
    let (name, mut reader) = (input::name(path), args.input.reader());
    if zone.name() != Zone::UTC.name() {
        reader = reader.with_time_zone(zone.name())?;
    }
    let machine = args.nodes.as_deref().map(|nodes| input::read_nodes(&reader, nodes, path));
    let machine = machine.transpose()?;
    if args.folder().is_some() {
        let export = input::read_export(&reader, path, machine.as_ref())?;
        let machine = args.what_if.machine(machine.unwrap_or_else(|| export.machine().clone()))?;
        let mut cluster = machine.cluster(allotter::schema()).context(name.clone())?;
        let pinned = export.reserve_on(&mut cluster);
        pinned.notes().for_each(|note| output::warn(&format!("{name}: {note}")));
        return Ok((name, Source::Exported(Box::new(export), machine, pinned), cluster));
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
        format!("{name}: it has no `; MaxProcs:` line to give the machine's size; give --nodes")
    })?;
    let machine = args.what_if.machine(machine)?;
    let cluster = machine.cluster(allotter::schema()).with_context(|| {
        args.nodes
            .as_deref()
            .map_or("one node cannot stand for this machine; give --nodes".into(), input::name)
    })?;
    Ok((name, Source::Read(Box::new(trace), machine), cluster))
}
