//! Reads the files that the flags name.

use std::fs::File;
use std::path::{Path, PathBuf};

use allotter::Time;
use allotter::config::{Zone, parse_tenants};
use allotter::trace::{Export, Generator, Reader, Setting, Trace};
use anyhow::{Context, Result, ensure};

use crate::licences::{self, Pool};
use crate::policies::{OrderName, PlacementName, Policies, QueueName};
use crate::study::{self, Dates, EASY, Settings, Source, StandIn, Window, Workload};
use crate::{input, output};

/// The flags, of `replay` and of `forecast`, that say what a cluster is like beside its jobs.
#[derive(Debug, clap::Args)]
pub(crate) struct ClusterFlags {
    /// The nodes: CSV, sinfo output or an SLS topology [default: the trace's own machine].
    #[arg(long, value_name = "FILE", requires = "trace")]
    pub(crate) nodes: Option<PathBuf>,

    /// Hold the reservations in this file, as `allotter plan` reads it, while the workload plays.
    #[arg(long, value_name = "FILE.toml")]
    reservations: Option<PathBuf>,

    /// Share the cluster among the teams in this file: weights, guarantees, limits and preemption.
    #[arg(long, value_name = "FILE.toml")]
    tenants: Option<PathBuf>,

    /// How many there are of each licence that the jobs of a CSV file ask for: solver=3,cad=4.
    #[arg(
        long,
        alias = "licenses",
        value_name = "NAME=COUNT",
        value_delimiter = ',',
        requires = "trace"
    )]
    licences: Vec<Pool>,

    /// The date and time of time zero, for a workload that does not say.
    #[arg(long, value_name = "TIME")]
    trace_start: Option<String>,

    /// The zone of dates with no offset, such as Europe/Helsinki [default: the reservations file's, or UTC].
    #[arg(long, value_name = "ZONE", value_parser = Zone::named)]
    time_zone: Option<Zone>,
}

/// All that is read for one command.
pub(crate) struct Files<'a> {
    pub(crate) jobs: Jobs<'a>,
    pub(crate) cluster: &'a ClusterFlags,
    pub(crate) reader: Reader,
    pub(crate) added_nodes: Option<&'a Path>,
    pub(crate) stand_ins: &'a [StandIn],
    /// One for each step of a sweep.
    pub(crate) settings: Vec<Vec<Setting>>,
}

#[derive(Clone, Copy)]
pub(crate) enum Jobs<'a> {
    /// A file or, for a site's export, a folder.
    Logged(&'a Path),
    /// The same, to learn the state of a cluster from. Its jobs say nothing of the machine's size.
    Present(&'a Path),
    Generated {
        seed: u64,
        nodes: u32,
        tasks: u64,
    },
}

impl Files<'_> {
    /// Refuses, before anything is read, flags that cannot go together and `outputs` that would overwrite an input.
    pub(crate) fn check(&self, outputs: &[Option<&Path>]) -> Result<()> {
        let ClusterFlags { nodes, reservations, tenants, licences, .. } = self.cluster;
        licences::check(licences)?;
        let tables = [self.trace(), nodes.as_deref(), self.added_nodes];
        input::require_one_standard_input(tables)?;
        let exported: Vec<_> = self.folder().into_iter().flat_map(input::export_files).collect();
        let mut inputs = [&tables[..], &[reservations.as_deref(), tenants.as_deref()]].concat();
        inputs.extend(exported.iter().map(|file| Some(file.as_path())));
        output::require_distinct(&inputs, outputs)
    }

    /// Each queue in each order and with each placement. With no `placements`, it is the usual one.
    pub(crate) fn policies(
        &self,
        queues: &[QueueName],
        orders: &[OrderName],
        placements: &[PlacementName],
        depth: Option<u32>,
    ) -> Result<Vec<Policies>> {
        let placements = match placements {
            [] if self.folder().is_some() => &[PlacementName::Slurm],
            [] => &[PlacementName::BestFit],
            named => named,
        };
        let is_only_slurm = queues == [QueueName::Slurm];
        if self.folder().is_none() && queues.contains(&QueueName::Slurm) {
            return Err(output::usage(
                "--queue slurm needs the folder of a site's export, which has its settings",
            ));
        }
        if !self.settings.is_empty() && !is_only_slurm {
            return Err(output::usage(
                "--set needs the folder of a site's export, and no queue but slurm, which has its settings",
            ));
        }
        if is_only_slurm && orders.contains(&OrderName::ShortFirst) {
            return Err(output::usage(
                "the slurm queue goes by the site's priorities, so --order short-first needs another, as with --queue easy",
            ));
        }
        if depth > Some(1) && !queues.contains(&EASY) && !queues.contains(&QueueName::Slurm) {
            output::warn("--depth is ignored, as it applies to easy alone");
        }
        let mut all = Vec::new();
        for &queue in queues {
            let orders = if queue == QueueName::Slurm { &[OrderName::Arrival] } else { orders };
            for &order in orders {
                all.extend(placements.iter().map(|&placement| Policies {
                    queue,
                    order,
                    placement,
                }));
            }
        }
        Ok(all)
    }

    /// The site's export, if that is what is read.
    pub(crate) fn folder(&self) -> Option<&Path> {
        self.trace().filter(|path| path.is_dir())
    }

    /// The whole log is in its window.
    pub(crate) fn read(&self) -> Result<Workload> {
        let flags = self.cluster;
        let reservations = named(flags.reservations.as_deref(), input::read_reservations)?;
        let tenants = named(flags.tenants.as_deref(), |path| {
            input::read_toml(path, |text| parse_tenants(text, &allotter::schema()))
        })?;
        let zone = flags.time_zone.as_ref().or(reservations.as_ref().map(|(file, _)| file.zone()));
        let zone = zone.cloned().unwrap_or(Zone::UTC);
        let (name, source) = match self.jobs {
            Jobs::Logged(path) | Jobs::Present(path) => {
                (input::name(path), self.read_log(path, &zone)?)
            }
            Jobs::Generated { seed, nodes, tasks } => {
                let generator = Generator::new(seed).with_nodes(nodes).with_tasks(tasks);
                (
                    format!("generated workload (seed {seed})"),
                    Source::Generated { generator, nodes, tasks },
                )
            }
        };
        let added = named(self.added_nodes, |path| input::read_nodes(&self.reader, path))?;
        let zone = match (&source, self.jobs, &flags.time_zone) {
            // Those who ask when a job will start think in the site's own time.
            (Source::Exported(export, _), Jobs::Present(_), None) => {
                export.time_zone().and_then(|name| Zone::named(name).ok()).unwrap_or(zone)
            }
            _ => zone,
        };
        let dates = dates(zone, source.trace().and_then(Trace::unix_start), flags)?;
        let settings = match (&source, self.folder()) {
            (Source::Exported(export, _), Some(folder)) => {
                let steps = self.settings.iter();
                steps.map(|given| settings(given.clone(), export, folder)).collect::<Result<_>>()?
            }
            _ => Vec::new(),
        };
        let workload = Workload {
            name,
            nodes_name: flags.nodes.as_deref().map(input::name),
            window: Window { from: None, until: None },
            dates,
            source,
            added,
            reservations,
            tenants,
            stand_ins: self.stand_ins.to_vec(),
            settings,
        };
        for warning in study::unfit_additions(&workload) {
            output::warn(&warning);
        }
        if let Some((StandIn { new, old, .. }, cause)) = study::useless_stand_in(&workload) {
            return Err(output::usage(format!(
                "--stand-in {new}={old}: {cause}; the new model comes first, as in --add-nodes new.csv --stand-in h100=a100:1.8"
            )));
        }
        Ok(workload)
    }

    fn trace(&self) -> Option<&Path> {
        if let Jobs::Logged(path) | Jobs::Present(path) = self.jobs { Some(path) } else { None }
    }

    fn read_log(&self, path: &Path, zone: &Zone) -> Result<Source> {
        let pools = self.cluster.licences.iter().map(|pool| (&pool.name, pool.count));
        let mut reader = self.reader.clone().with_licences(pools);
        if zone.name() != Zone::UTC.name() {
            reader = reader.with_time_zone(zone.name())?;
        }
        let machine = self
            .cluster
            .nodes
            .as_deref()
            .map(|nodes| input::read_nodes(&reader, nodes))
            .transpose()?;
        if self.folder().is_some() {
            let export = input::read_export(&reader, path, machine.as_ref())?;
            let machine = machine.unwrap_or_else(|| export.machine().clone());
            return Ok(Source::Exported(Box::new(export), machine));
        }
        let trace = input::read_jobs(&reader, path, machine.as_ref())?;
        let machine = machine.or_else(|| trace.machine().cloned());
        ensure!(
            machine.is_some() || matches!(self.jobs, Jobs::Logged(_)),
            "{}: it does not say what nodes there are; give --nodes",
            input::name(path)
        );
        let machine = machine.or_else(|| {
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
}

/// The `logged` start overrules the flag's.
fn dates(zone: Zone, logged: Option<Time>, flags: &ClusterFlags) -> Result<Dates> {
    let given = flags.trace_start.as_deref().map(|text| zone.parse(text));
    let given = given.transpose().context("--trace-start")?;
    if let Some(logged) = logged.filter(|&logged| given.is_some_and(|given| given != logged)) {
        let start = zone.show(logged);
        output::warn(&format!("--trace-start is ignored: the log's UnixStartTime is {start}"));
    }
    Ok(Dates { zone, origin: logged.or(given) })
}

/// Warns of each setting without which the site would schedule just the same.
fn settings(given: Vec<Setting>, export: &Export, folder: &Path) -> Result<Settings> {
    let with =
        |settings: &[Setting]| export.slurm_with(settings, |name| File::open(folder.join(name)));
    let slurm = with(&given).map_err(|error| output::usage(format!("--set {error}")))?;
    for setting in &given {
        let others: Vec<_> = given.iter().filter(|&other| other != setting).cloned().collect();
        if let Some(subject) = export.unused_subject(setting, &slurm) {
            output::warn(&format!("--set {setting}: no job in jobs.txt has {subject}"));
        } else if with(&others).is_ok_and(|without| without == slurm) {
            output::warn(&format!(
                "--set {setting} changes nothing: the site has it already, or another setting turns it off"
            ));
        }
    }
    Ok(Settings { given, slurm })
}

fn named<T>(
    path: Option<&Path>,
    read: impl FnOnce(&Path) -> Result<T>,
) -> Result<Option<(T, String)>> {
    path.map(|path| Ok((read(path)?, input::name(path)))).transpose()
}

/// Warns of what the model of a site lacks, under its own settings and under each what-if's. `advice` ends the warning on a short export.
pub(crate) fn warn_of_settings(workload: &Workload, advice: &str) {
    let (name, Some(export)) = (&workload.name, workload.export()) else { return };
    for slurm in [export.slurm()].into_iter().chain(workload.settings.iter().map(|one| &one.slurm))
    {
        let unmodelled = slurm.unmodelled().collect::<Vec<_>>().join(", ");
        if !unmodelled.is_empty() {
            output::warn(&format!(
                "{name}: these settings affect scheduling and are not modelled: {unmodelled}"
            ));
        }
        if let Some(note) = export.note_on_fair_share(slurm) {
            output::warn(&format!("{name}: {note}{advice}"));
        }
    }
}
