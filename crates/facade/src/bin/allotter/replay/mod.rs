//! `allotter replay`: plays a workload through time and compares policies.

mod args;
mod backlog;
mod dates;
mod explain;
mod history;
mod page;
mod reservations;
mod schedule;
mod summary;
mod tenants;
mod what_if;
mod workload;

use std::collections::BTreeSet;

use allotter::cluster::Refusal;
use allotter::queue::Policy;
use allotter::sim::{Faults, Job, Record, Simulation, Slurm};
use allotter::trace::Export;
use allotter::{Cluster, Placement, Queue};
use anyhow::{Result, ensure};
pub(crate) use args::Args;
use backlog::Patience;
use explain::Explanation;
use history::History;
use indicatif::ProgressBar;
use rayon::prelude::*;
use schedule::Schedule;
use summary::Run;
use workload::Workload;

use crate::input;
use crate::output::text;
use crate::output::{self, OutputFile, UsageError};
use crate::policies::{PlacementName, QueueName};

const EASY: QueueName = QueueName::Policy(Policy::Easy);

/// More jobs that can never start than this are only counted.
const REFUSALS_SHOWN: usize = 5;

/// Updating the bar for every job would cost more than the job.
const PROGRESS_STEP: u64 = 1024;

pub(crate) fn run(args: &Args) -> Result<()> {
    let folder = args.folder();
    let queues = match (&*args.queue, &args.schedule) {
        ([], _) if folder.is_some() => vec![QueueName::Slurm],
        ([], None) => Policy::ALL.iter().copied().map(QueueName::Policy).collect(),
        ([], Some(_)) => vec![EASY],
        (named, _) => named.to_vec(),
    };
    let placements = match &*args.placement {
        [] if folder.is_some() => &[PlacementName::FirstFit],
        [] => &[PlacementName::BestFit],
        named => named,
    };
    if folder.is_none() && queues.contains(&QueueName::Slurm) {
        return Err(UsageError(
            "--queue slurm needs the folder of a site's export, which has its settings",
        )
        .into());
    }
    let pairs: Vec<_> = queues
        .iter()
        .flat_map(|&queue| placements.iter().map(move |&placement| (queue, placement)))
        .collect();
    if args.schedule.is_some() && pairs.len() > 1 {
        return Err(
            UsageError("--schedule needs a single run: name one queue and one placement").into()
        );
    }

    if args.depth > Some(1) && !queues.contains(&EASY) && !queues.contains(&QueueName::Slurm) {
        output::warn("--depth is ignored, as it applies to easy alone");
    }

    let exported: Vec<_> = folder.into_iter().flat_map(input::export_files).collect();
    let mut inputs = [&args.trace, &args.nodes, &args.reservations, &args.tenants]
        .map(Option::as_deref)
        .to_vec();
    inputs.extend(exported.iter().map(|file| Some(file.as_path())));
    output::require_distinct(&inputs, &[args.schedule.as_deref(), args.report.as_deref()])?;
    let report = args.report.as_deref().map(OutputFile::create).transpose()?;

    let workload = Workload::load(args)?;
    let unmodelled: Vec<_> = workload.export().into_iter().flat_map(Export::unmodelled).collect();
    if !unmodelled.is_empty() && queues.contains(&QueueName::Slurm) {
        output::warn(&format!(
            "{}: these settings affect scheduling and are not modelled: {}",
            workload.name,
            unmodelled.join(", ")
        ));
    }
    if let Some(label) = &args.explain {
        let is_known = workload.jobs().any(|job| job.is_called(label));
        ensure!(
            is_known,
            "{}: no job {label:?} is played, so it cannot be explained",
            workload.name
        );
    }
    let submissions =
        || Some((workload.jobs().next()?.submit_time(), workload.jobs().last()?.submit_time()));
    let tasks = || match args.trace {
        Some(_) => workload.jobs().map(|job| u64::from(job.tasks())).sum(),
        None => args.generated.generate_tasks,
    };
    let bar = output::progress(|| tasks() * pairs.len() as u64, "replaying");
    let replay = Replay { args, workload: &workload, faults: args.faults.faults(submissions), bar };
    let outcomes: Vec<_> = pairs
        .par_iter()
        .map(|&(queue, placement)| replay.play(queue, placement))
        .collect::<Result<_>>()?;
    drop(replay);

    let (runs, warnings): (Vec<_>, Vec<_>) = outcomes.into_iter().unzip();
    let runs: Vec<_> = runs.into_iter().flatten().collect();
    let mut shown = BTreeSet::new();
    warnings
        .iter()
        .flatten()
        .filter(|warning| shown.insert(*warning))
        .for_each(|warning| output::warn(warning));
    let story = args.explain.as_ref().map(|label| {
        let text = |run: &Run| {
            let steps = run.explanation.as_deref().unwrap_or_default();
            explain::text(label, &run.name(), steps, &workload.dates)
        };
        runs.iter().map(text).collect::<Vec<_>>().join("\n")
    });
    report.map(|file| page::page(&workload, &runs, story.as_deref()).write(file)).transpose()?;
    if args.json {
        return output::print_runs(&runs);
    }
    let title = workload.title();
    output::print(format_args!("{}\n\n{}", text::for_terminal(&title), summary::table(&runs)))?;
    story.map_or(Ok(()), output::print)
}

struct Replay<'a> {
    args: &'a Args,
    workload: &'a Workload,
    faults: Option<Faults>,
    bar: ProgressBar,
}

impl Replay<'_> {
    /// Returns the run's figures, unless it is given up, and its warnings.
    fn play(
        &self,
        queue: QueueName,
        placement: PlacementName,
    ) -> Result<(Option<Run>, Vec<String>)> {
        let Self { args, workload, .. } = self;
        let built = workload.placement(placement);
        let placement_name = built.name().to_owned();
        let mut simulation = self.simulation(queue, built);
        if let Some(label) = &args.explain {
            simulation = simulation.with_explained(label);
        }

        let mut explanation =
            args.explain.as_deref().map(|label| Explanation::new(label, &workload.dates));
        let mut history = args.report.is_some().then(History::new);
        let mut schedule = args.schedule.as_deref().map(Schedule::create).transpose()?;
        let (mut warnings, mut unreported) = (Vec::new(), 0);
        let mut patience = (queue == QueueName::Policy(Policy::Conservative)
            && args.queue.is_empty())
        .then(Patience::default);
        let is_easy_within = |most| {
            let easy = self.simulation(EASY, workload.placement(placement));
            easy.run_while(|waiting| waiting <= most, workload.jobs(), |_, _| {}).is_some()
        };
        let goes_on = |waiting| {
            patience.as_mut().is_none_or(|patience| patience.lasts(waiting, is_easy_within))
        };
        let figures = simulation.run_while(goes_on, workload.jobs(), |record, cluster| {
            if let Some(explanation) = &mut explanation {
                explanation.observe(record, cluster);
            }
            if let Some(history) = &mut history {
                history.observe(record, cluster);
            }
            match record {
                Record::Submitted { job, .. } => {
                    unreported += u64::from(job.tasks());
                    if unreported >= PROGRESS_STEP {
                        self.bar.inc(std::mem::take(&mut unreported));
                    }
                }
                Record::Refused { job, refusal, .. } if warnings.len() < REFUSALS_SHOWN => {
                    warnings.push(self.refused(job, refusal, cluster));
                }
                Record::Ended { job, allocation, start, stopped, .. } => {
                    if let Some(schedule) = &mut schedule {
                        schedule.add(job, allocation, start, stopped, cluster);
                    }
                }
                _ => {}
            }
        });
        let Some(figures) = figures else {
            warnings.extend(patience.map(|patience| patience.note(&placement_name)));
            return Ok((None, warnings));
        };
        schedule.map(Schedule::finish).transpose()?;
        let mut run = Run::new(queue, placement_name, &figures, workload.skipped());
        if let count @ 1.. = run.cut_at_limit {
            warnings.push(format!(
                "{}: jobs that ran past their limit, and are cut there: {count}",
                workload.name
            ));
        }
        run.explanation = explanation.map(Explanation::finish);
        run.history = history;
        Ok((Some(run), warnings))
    }

    fn simulation(&self, queue: QueueName, placement: Placement) -> Simulation {
        let Self { args, workload, .. } = self;
        let policy = if let QueueName::Policy(policy) = queue { policy } else { Policy::Easy };
        let mut simulation = Simulation::new(
            workload.cluster.clone(),
            Queue::new(policy).with_depth(args.depth.unwrap_or(1)),
            placement,
        )
        .with_services(workload.services())
        .with_grace(args.grace)
        .with_seed(args.seed);
        if let Some(export) = workload.export() {
            simulation = simulation.with_outages(export.outages(&workload.cluster));
            if let Some(period) = workload.period() {
                simulation = simulation.with_period(period);
            }
            if queue == QueueName::Slurm {
                simulation = simulation.with_slurm(
                    args.depth.into_iter().fold(export.slurm().clone(), Slurm::with_depth),
                );
            }
        }
        if let Some(allocators) = args.allocators.build(if workload.is_generated() { 4 } else { 0 })
        {
            simulation = simulation.with_allocators(allocators);
        }
        if let Some(faults) = self.faults {
            simulation = simulation.with_faults(faults);
        }
        simulation
    }

    fn refused(&self, job: &Job, refusal: &Refusal, cluster: &Cluster) -> String {
        let line = job.line().map(|line| format!(" line {line}:")).unwrap_or_default();
        let obstacle =
            refusal.obstacle().display(cluster.schema(), |time| self.workload.dates.show(time));
        format!(
            "{}:{line} job {} is skipped, as it can never start: {obstacle}",
            self.workload.name,
            job.label()
        )
    }
}
