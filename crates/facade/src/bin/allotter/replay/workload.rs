//! What a replay plays: a log or a generated workload, and its cluster.

use std::collections::BTreeMap;
use std::path::Path;

use allotter::resource_types::Rounding;
use allotter::sim::{Job, Service};
use allotter::trace::{Generator, Machine, Trace};
use allotter::{Cluster, Placement};
use anyhow::{Context, Result, anyhow};

use super::Args;
use super::bookings::Bookings;
use super::dates::Dates;
use super::what_if::Arrivals;
use crate::policies::PlacementName;
use crate::reservations::{Clock, Reservations};
use crate::{input, output, text};

/// Enough generated jobs to show their mix.
const GENERATED_SAMPLE: usize = 2000;

pub(super) struct Workload {
    pub(super) name: String,
    pub(super) cluster: Cluster,
    pub(super) services: Vec<Service>,
    pub(super) skipped: BTreeMap<String, u64>,
    pub(super) tasks: u64,
    pub(super) dates: Dates,
    pub(super) bookings: Bookings,
    source: Source,
}

enum Source {
    Read(Vec<Job>),
    Generated(Generator, Option<Arrivals>),
}

impl Workload {
    pub(super) fn load(args: &Args) -> Result<Self> {
        let file = args.reservations.as_deref().map(Reservations::read).transpose()?;
        let clock = args.time_zone.as_ref().or(file.as_ref().map(|file| &file.clock));
        let clock = clock.cloned().unwrap_or(Clock::UTC);
        let (mut workload, log) = match &args.trace {
            Some(path) => {
                Self::read(args, path, clock).map(|(workload, log)| (workload, Some(log)))?
            }
            None => (Self::generate(args, clock)?, None),
        };

        let file = file.zip(args.reservations.as_deref().map(input::name));
        let bookings = file.as_ref().map(|(file, name)| {
            let origin = workload.dates.origin.with_context(|| {
                format!(
                    "{} has no UnixStartTime; say when it starts with --trace-start",
                    workload.name
                )
            })?;
            Bookings::new(file, name, &mut workload.cluster, origin)
        });
        let bookings = bookings.transpose()?.unwrap_or_default();
        if let Some((trace, machine)) = log {
            let mut jobs = trace.jobs(&machine, |name| bookings.id(name)).map_err(|error| {
                anyhow!("{}: {error} among those admitted from --reservations", workload.name)
            })?;
            drop(trace);
            let arrivals = args.what_if.arrivals(&workload.dates, jobs.iter().map(Job::submit))?;
            if let Some(arrivals) = arrivals {
                jobs = jobs.into_iter().filter_map(|job| arrivals.apply(job)).collect();
            }
            workload.tasks = jobs.iter().map(|job| u64::from(job.tasks())).sum();
            workload.source = Source::Read(jobs);
        }
        if let Some((_, name)) = &file {
            bookings.warn_if_elsewhere(name, &workload);
        }
        Ok(Self { bookings, ..workload })
    }

    pub(super) fn title(&self) -> String {
        format!("{} on {}", self.name, text::cluster(&self.cluster))
    }

    pub(super) fn is_generated(&self) -> bool {
        matches!(self.source, Source::Generated(..))
    }

    pub(super) fn jobs(&self) -> Box<dyn Iterator<Item = Job> + '_> {
        match &self.source {
            Source::Read(jobs) => Box::new(jobs.iter().cloned()),
            Source::Generated(generator, None) => Box::new(generator.jobs()),
            Source::Generated(generator, Some(arrivals)) => {
                Box::new(generator.jobs().filter_map(|job| arrivals.apply(job)))
            }
        }
    }

    pub(super) fn placement(&self, name: PlacementName) -> Placement {
        match &self.source {
            Source::Read(jobs) => name.build(&self.cluster, jobs.iter().map(Job::request)),
            Source::Generated(generator, _) => {
                let sample: Vec<_> = generator.jobs().take(GENERATED_SAMPLE).collect();
                name.build(&self.cluster, sample.iter().map(Job::request))
            }
        }
    }

    fn generate(args: &Args, clock: Clock) -> Result<Self> {
        let (nodes, tasks) = (args.generated.generate_nodes, args.generated.generate_tasks);
        let generator = Generator::new(args.seed).with_nodes(nodes).with_tasks(tasks);
        let scaled = args.what_if.factor(nodes.into()).map_or(Some(nodes), |factor| {
            factor.checked_scale(nodes.into(), Rounding::Up)?.try_into().ok()
        });
        let (least, most) = (Generator::MIN_NODES, Machine::MAX_NODES);
        let scaled = scaled.filter(|nodes| (least..=most).contains(nodes));
        let scaled = scaled.with_context(|| {
            format!("--scale-nodes: a generated cluster has {least} to {most} nodes")
        })?;
        let dates = Dates::new(clock, None, args.trace_start.as_deref())?;
        let arrivals = args.what_if.arrivals(&dates, generator.jobs().map(|job| job.submit()))?;
        Ok(Self {
            name: format!("generated workload (seed {})", args.seed),
            cluster: generator.with_nodes(scaled).cluster(),
            // Their lives are made to match the whole workload's.
            services: generator.services().filter(|_| arrivals.is_none()).collect(),
            skipped: BTreeMap::new(),
            tasks,
            dates,
            bookings: Bookings::default(),
            source: Source::Generated(generator, arrivals),
        })
    }

    /// The jobs come later, because they may name bookings, which need the cluster.
    fn read(args: &Args, path: &Path, clock: Clock) -> Result<(Self, (Trace, Machine))> {
        let (name, mut reader) = (input::name(path), args.input.reader());
        if clock.name() != Clock::UTC.name() {
            reader = reader.with_time_zone(clock.name())?;
        }
        let machine = args.nodes.as_deref().map(|nodes| input::read_nodes(&reader, nodes, path));
        let machine = machine.transpose()?;
        let trace = input::read_jobs(&reader, path, machine.as_ref())?;
        let skipped = trace.remarks().skipped().map(|(reason, count)| (reason.to_owned(), count));
        let skipped = skipped.collect();

        let machine = machine.or_else(|| trace.machine().cloned()).or_else(|| {
            trace.peak_machine().inspect(|_| {
                output::warn(
                    "with no --nodes, the machine is one node the size of the trace's peak use",
                );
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
        let dates = Dates::new(clock, trace.unix_start(), args.trace_start.as_deref())?;
        let source = Source::Read(Vec::new());
        let workload = Self {
            name,
            cluster,
            services: Vec::new(),
            skipped,
            tasks: 0,
            dates,
            bookings: Bookings::default(),
            source,
        };
        Ok((workload, (trace, machine)))
    }
}
