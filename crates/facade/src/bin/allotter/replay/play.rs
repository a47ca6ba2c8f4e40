//! Playing one scenario under one queue and placement.

use std::cell::Cell;
use std::collections::BTreeSet;

use allotter::queue::Policy;
use allotter::sim::{Record, Simulation, Slurm};
use allotter::{Placement, Queue};
use indicatif::ProgressBar;

use super::backlog::Patience;
use super::explain::Explanation;
use super::groups::Groups;
use super::history::History;
use super::refusals;
use super::run::Run;
use super::scenario::Scenario;
use super::schedule::Schedule;
use super::target::Slack;
use super::workload::Workload;
use crate::policies::{PlacementName, QueueName};

pub(super) const EASY: QueueName = QueueName::Policy(Policy::Easy);

/// More jobs that can never start than this are only counted.
const REFUSALS_SHOWN: usize = 5;

/// Updating the bar for every job would cost more than the job.
const PROGRESS_STEP: u64 = 1024;

#[derive(Clone, Copy)]
pub(super) struct Player<'a> {
    pub(super) queue: QueueName,
    pub(super) placement: PlacementName,
    pub(super) bar: &'a ProgressBar,
}

/// A run that was given up, and the warning if it was for being slow.
pub(super) struct GivenUp(pub(super) Option<String>);

impl Player<'_> {
    /// Gives up once no `slack` is left.
    pub(super) fn play(
        self,
        scenario: &Scenario<'_>,
        mut slack: Option<Slack>,
        mut schedule: Option<&mut Schedule>,
    ) -> Result<Run, GivenUp> {
        let Workload { args, name, dates, .. } = scenario.workload;
        let built = scenario.placement(self.placement);
        let placement_name = built.name().to_owned();
        let mut simulation = simulation(scenario, self.queue, built).with_causes();
        if let Some(label) = &args.explain {
            simulation = simulation.with_explained(label);
        }

        let machine = scenario.workload.source.machine();
        let mut explanation =
            args.explain.as_deref().map(|label| Explanation::new(label, dates, machine));
        let mut history = args.report.is_some().then(History::new);
        let (mut groups, mut warnings, mut unreported) = (Groups::new(args.by), Vec::new(), 0);
        let mut patience = (self.queue == QueueName::Policy(Policy::Conservative)
            && args.queue.is_empty())
        .then(Patience::default);
        let is_easy_within = |most| {
            let easy = self::simulation(scenario, EASY, scenario.placement(self.placement));
            easy.run_while(|waiting| waiting <= most, scenario.jobs(), |_, _| {}).is_some()
        };
        let mut shapeless = BTreeSet::new();
        let has_slack = Cell::new(true);
        let goes_on = |waiting| {
            has_slack.get()
                && patience.as_mut().is_none_or(|patience| patience.lasts(waiting, is_easy_within))
        };
        let figures = simulation.run_while(goes_on, scenario.jobs(), |record, cluster| {
            groups.observe(record, cluster);
            shapeless.extend(cluster.shapeless_reservations());
            if let Some(explanation) = &mut explanation {
                explanation.observe(record, cluster);
            }
            if let Some(history) = &mut history {
                history.observe(record, cluster);
            }
            if let Some(slack) = &mut slack {
                has_slack.set(slack.observe(record));
            }
            match record {
                Record::Submitted { job, .. } => {
                    unreported += u64::from(job.tasks());
                    if unreported >= PROGRESS_STEP {
                        self.bar.inc(std::mem::take(&mut unreported));
                    }
                }
                Record::Refused { job, refusal, parent, .. } if warnings.len() < REFUSALS_SHOWN => {
                    let line = job.line().map(|line| format!(" line {line}:")).unwrap_or_default();
                    warnings.push(format!(
                        "{name}:{line} job {} is skipped, as it can never start: {}",
                        job.label(),
                        refusals::words(refusal, parent, cluster, dates)
                    ));
                }
                Record::Ended { job, allocation, start, stopped, .. } => {
                    if let Some(schedule) = &mut schedule {
                        schedule.add(job, allocation, start, stopped, cluster);
                    }
                }
                _ => {}
            }
        });
        self.bar.inc(unreported);
        let figures = figures
            .ok_or_else(|| GivenUp(patience.map(|patience| patience.note(&placement_name))))?;
        let mut run = Run::new(scenario, self.queue, placement_name, &figures);
        if let count @ 1.. = run.cut_at_limit {
            warnings.push(format!(
                "{name}: jobs that ran past their limit, and are cut there: {count}"
            ));
        }
        warnings.extend(scenario.reservations.note_on_shapeless(&shapeless));
        (run.groups, run.agreements) = groups.finish();
        (run.explanation, run.history, run.warnings) =
            (explanation.map(Explanation::finish), history, warnings);
        Ok(run)
    }
}

fn simulation(scenario: &Scenario<'_>, queue: QueueName, placement: Placement) -> Simulation {
    let (workload, args) = (scenario.workload, scenario.workload.args);
    let policy = if let QueueName::Policy(policy) = queue { policy } else { Policy::Easy };
    let mut simulation = Simulation::new(
        scenario.cluster.clone(),
        Queue::new(policy).with_depth(args.depth.unwrap_or(1)),
        placement,
    )
    .with_services(scenario.services())
    .with_grace(args.grace)
    .with_seed(args.seed);
    if let Some(export) = workload.export() {
        simulation = simulation
            .with_outages(export.outages(&scenario.cluster))
            .with_pinned(&scenario.pinned);
        if let Some(period) = scenario.period() {
            simulation = simulation.with_period(period);
        }
        if queue == QueueName::Slurm {
            simulation = simulation
                .with_slurm(args.depth.into_iter().fold(export.slurm().clone(), Slurm::with_depth));
        }
    }
    if let Some(allocators) = args.allocators.build(if workload.is_generated() { 4 } else { 0 }) {
        simulation = simulation.with_allocators(allocators);
    }
    let submissions =
        || Some((scenario.jobs().next()?.submit_time(), scenario.jobs().last()?.submit_time()));
    if let Some(faults) = args.faults.faults(submissions) {
        simulation = simulation.with_faults(faults);
    }
    simulation
}
