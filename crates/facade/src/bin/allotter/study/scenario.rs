//! A workload with one set of changes: the cluster, and the jobs as they come to it.

use allotter::resource_types::Rounding;
use allotter::sim::{Job, Service, Simulation, Slurm};
use allotter::trace::{Export, Generator, Machine, Pinned, Trace, UnknownReservation};
use allotter::{Cluster, Interval, Placement, Ratio};
use anyhow::{Context, Result, anyhow};

use super::change::{Change, Growth};
use super::reservations::Admitted;
use super::window::Arrivals;
use super::workload::{Source, Workload};
use super::{additions, tenants};
use crate::policies::{PlacementName, Policies, QueueName};

/// Enough generated jobs to show their mix.
const GENERATED_SAMPLE: usize = 2000;

pub(crate) type Jobs<'a> = Box<dyn Iterator<Item = Job> + 'a>;

pub(crate) struct Scenario<'a> {
    pub(crate) workload: &'a Workload,
    pub(crate) change: Change,
    /// What the machine is multiplied by, and how many of the cluster's last nodes are added ones.
    pub(crate) factor: Ratio,
    pub(crate) added_nodes: usize,
    pub(crate) cluster: Cluster,
    pub(crate) reservations: Admitted,
    /// `None` for a generated workload.
    machine: Option<Machine>,
    pinned: Pinned,
    arrivals: Option<Arrivals>,
}

impl<'a> Scenario<'a> {
    pub(crate) fn new(workload: &'a Workload, change: Change) -> Result<Self> {
        let Workload { name, dates, source, .. } = workload;
        let nodes = source.nodes();
        let factor = change.growth.map_or(Ratio::ONE, |growth| growth.factor(nodes));
        let (machine, added_nodes, mut cluster) = match source {
            Source::Generated { generator, .. } => {
                (None, 0, generated_cluster(generator, nodes, factor)?)
            }
            Source::Read(_, machine) | Source::Exported(_, machine) => {
                let (machine, added_nodes) = changed_machine(workload, machine, factor, change)?;
                let cluster =
                    machine.cluster(allotter::schema()).with_context(|| {
                        match &workload.nodes_name {
                            Some(nodes) => nodes.clone(),
                            None if machine.is_pooled() => {
                                "one node cannot stand for this machine; give --nodes".into()
                            }
                            None => name.clone(),
                        }
                    })?;
                (Some(machine), added_nodes, cluster)
            }
        };
        let pinned =
            workload.export().map(|export| export.reserve_on(&mut cluster)).unwrap_or_default();
        if let Some((tenants, _)) = workload.tenants.as_ref().filter(|_| change.has_tenants) {
            cluster.set_tenants(tenants.clone());
        }
        let mut reservations = Admitted::default();
        if let Some((file, file_name)) =
            workload.reservations.as_ref().filter(|_| change.has_reservations)
        {
            let origin = dates.origin.with_context(|| {
                format!("{name} has no UnixStartTime; say when it starts with --trace-start")
            })?;
            let last = source.trace().and_then(Trace::last_submission);
            reservations =
                Admitted::new(file, file_name, &mut cluster, origin, last.unwrap_or_default())?;
        }

        let mut scenario = Self {
            workload,
            change,
            factor,
            added_nodes,
            cluster,
            reservations,
            machine,
            pinned,
            arrivals: None,
        };
        let jobs = scenario.logged_jobs().map_err(|error| {
            let refusals =
                scenario.reservations.refusals.iter().map(|refusal| format!("; {refusal}"));
            anyhow!(
                "{name}: {error} among those admitted from --reservations{}",
                refusals.collect::<String>()
            )
        })?;
        scenario.arrivals = workload.window.arrivals(change.load, dates, jobs)?;
        Ok(scenario)
    }

    /// Whether `growth` would leave the machine as it is, though it is not meant to.
    pub(crate) fn is_rounded_away(workload: &Workload, growth: Growth) -> bool {
        let (source, nodes) = (&workload.source, workload.source.nodes());
        let factor = growth.factor(nodes);
        let is_same = |own: &Machine| {
            let cpus = |machine: &Machine| {
                machine.nodes().map(|node| node.capacity().cpu()).collect::<Vec<_>>()
            };
            own.scaled(factor).is_ok_and(|scaled| cpus(&scaled) == cpus(own))
        };
        let is_same_count = || factor.checked_scale(nodes, Rounding::Up) == Some(nodes);
        factor != Ratio::ONE && source.machine().map_or_else(is_same_count, is_same)
    }

    /// What does not go together in it. This goes through the jobs.
    pub(crate) fn warnings(&self) -> Vec<String> {
        let Workload { name, dates, .. } = self.workload;
        let mut warnings = self.warnings_of_files();
        if let Some((_, name)) =
            self.workload.reservations.as_ref().filter(|_| self.change.has_reservations)
        {
            warnings.extend(self.reservations.note_if_elsewhere(name, self.jobs(), dates));
        }
        if let Some(arrivals) = self.arrivals.as_ref().filter(|arrivals| arrivals.cuts_parents())
            && let Ok(jobs) = self.logged_jobs()
        {
            warnings.extend(arrivals.note_on_parents(jobs).map(|note| format!("{name}: {note}")));
        }
        if self.workload.is_generated() && self.change.load.is_some() {
            warnings.push("with --scale-load, the generated workload has no executor services, as its baseline may".to_owned());
        }
        warnings
    }

    /// Those of its warnings that hold whichever part of the log is played.
    pub(crate) fn warnings_of_files(&self) -> Vec<String> {
        let name = &self.workload.name;
        let mut warnings: Vec<_> =
            self.pinned.notes().map(|note| format!("{name}: {note}")).collect();
        warnings.extend_from_slice(&self.reservations.refusals);
        if let Some((_, name)) = &self.workload.tenants {
            warnings.extend(tenants::mismatches(name, &self.cluster, self.jobs()));
        }
        warnings.extend(self.added_use().warnings);
        warnings
    }

    /// Whether its files have no reservation or outage.
    pub(crate) fn is_always_whole(&self) -> bool {
        let has_outages = |export: &Export| !export.outages(&self.cluster).is_empty();
        self.cluster.plan().is_empty() && !self.workload.export().is_some_and(has_outages)
    }

    pub(crate) fn added_use(&self) -> additions::Use {
        additions::find_use(self.workload, self.change, &self.cluster, self.added_nodes, || {
            self.jobs()
        })
    }

    /// What is played of the period that was exported.
    pub(crate) fn period(&self) -> Option<Interval> {
        let period = self.workload.export()?.period()?;
        self.arrivals.as_ref().map_or(Some(period), |arrivals| arrivals.within(period))
    }

    /// The jobs that are played.
    pub(crate) fn jobs(&self) -> Jobs<'_> {
        self.arriving(self.logged())
    }

    /// All jobs, at the times of the log.
    pub(crate) fn logged(&self) -> Jobs<'_> {
        self.logged_jobs().expect("every reservation was found")
    }

    /// Those of the `logged` jobs that are played, each at the time that it then arrives.
    pub(crate) fn arriving<'b>(&'b self, logged: Jobs<'b>) -> Jobs<'b> {
        match &self.arrivals {
            Some(arrivals) => Box::new(logged.filter_map(move |job| arrivals.apply(job))),
            None => logged,
        }
    }

    pub(crate) fn services(&self) -> Vec<Service> {
        match (&self.workload.source, &self.arrivals) {
            // Their lives are made to match the whole workload's.
            (Source::Generated { generator, .. }, None) => generator.services().collect(),
            _ => Vec::new(),
        }
    }

    /// The cluster under its rules, with nothing yet that happens to it.
    pub(crate) fn simulation(
        &self,
        policies: Policies,
        depth: Option<u32>,
        placement: Placement,
    ) -> Simulation {
        let queue = policies.queue().with_depth(depth.unwrap_or(1));
        let simulation = Simulation::new(self.cluster.clone(), queue, placement);
        let Some(export) = self.workload.export() else { return simulation };
        let simulation = simulation.with_pinned(&self.pinned);
        if policies.queue != QueueName::Slurm {
            return simulation;
        }
        let slurm =
            self.workload.settings_of(self.change).map_or(export.slurm(), |step| &step.slurm);
        simulation.with_slurm(depth.into_iter().fold(slurm.clone(), Slurm::with_depth))
    }

    pub(crate) fn placement(&self, name: PlacementName) -> Placement {
        self.placement_for(name, || self.jobs())
    }

    /// One that goes by the mix of jobs takes that from `jobs`.
    pub(crate) fn placement_for<I: Iterator<Item = Job>>(
        &self,
        name: PlacementName,
        jobs: impl FnOnce() -> I,
    ) -> Placement {
        let count = match name {
            PlacementName::Slurm if let Some(machine) = &self.machine => {
                return machine.slurm_placement();
            }
            PlacementName::Fgd | PlacementName::Frag if self.workload.is_generated() => {
                GENERATED_SAMPLE
            }
            PlacementName::Fgd | PlacementName::Frag => usize::MAX,
            _ => 0,
        };
        let sample: Vec<_> = jobs().take(count).collect();
        name.build(&self.cluster, sample.iter().map(Job::request))
    }

    fn logged_jobs(&self) -> Result<Jobs<'_>, UnknownReservation> {
        let changed = |own| self.machine.as_ref().unwrap_or(own);
        Ok(match &self.workload.source {
            Source::Read(trace, machine) => {
                Box::new(trace.jobs_with(changed(machine), |name| self.reservations.id(name))?)
            }
            Source::Exported(export, machine) => {
                Box::new(export.jobs(changed(machine), &self.pinned))
            }
            Source::Generated { generator, .. } => Box::new(generator.jobs()),
        })
    }
}

fn generated_cluster(generator: &Generator, nodes: u64, factor: Ratio) -> Result<Cluster> {
    let (least, most) = (Generator::MIN_NODES, Machine::MAX_NODES);
    let scaled = factor.checked_scale(nodes, Rounding::Up).and_then(|nodes| nodes.try_into().ok());
    let scaled = (scaled.filter(|nodes| (least..=most).contains(nodes))).with_context(|| {
        format!("--scale-nodes: a generated cluster has {least} to {most} nodes")
    })?;
    Ok(generator.with_nodes(scaled).cluster())
}

/// Also returns how many nodes are added ones.
fn changed_machine(
    workload: &Workload,
    own: &Machine,
    factor: Ratio,
    change: Change,
) -> Result<(Machine, usize)> {
    let mut machine = if factor == Ratio::ONE {
        own.clone()
    } else {
        own.scaled(factor).context("--scale-nodes")?
    };
    let before = machine.nodes().len();
    if let Some((added, _)) = workload.added.as_ref().filter(|_| change.copies > 0) {
        machine = machine.extended(added, change.copies).context("--add-nodes")?;
    }
    for stand_in in workload.stand_ins.iter().filter(|_| change.has_stand_ins) {
        machine = machine.with_stand_in(&stand_in.new, &stand_in.old, stand_in.speed);
    }
    let added = machine.nodes().len() - before;
    Ok((machine, added))
}
