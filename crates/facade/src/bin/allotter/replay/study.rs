//! Plays the baseline and each what-if under each pair of policies, and gives their warnings.

use std::collections::BTreeSet;

use allotter::trace::Trace;
use anyhow::{Result, ensure};
use rayon::prelude::*;

use super::groups::Agreement;
use super::play::{GivenUp, Player};
use super::run::{Comparison, Run};
use super::scenario::Scenario;
use super::schedule::Schedule;
use super::what_if::Change;
use super::workload::Workload;
use super::{search, sizing};
use crate::output::{self, text};
use crate::policies::{PlacementName, QueueName};

pub(super) struct Study<'a> {
    pub(super) workload: &'a Workload<'a>,
    /// What the title names: the one what-if, or else the baseline.
    pub(super) scenario: Scenario<'a>,
    /// What the baseline plays; `None` unless it asks what if.
    pub(super) unchanged: Option<Change>,
    pub(super) comparisons: Vec<Comparison>,
}

impl<'a> Study<'a> {
    pub(super) fn play(
        workload: &'a Workload<'a>,
        pairs: &[(QueueName, PlacementName)],
    ) -> Result<Self> {
        let ((unchanged, changes), args) = (workload.changes(), workload.args);
        let mut scenarios = Scenarios::new(workload, unchanged, &changes)?;
        let target = args.what_if.size_for;
        let replays = if target.is_some() {
            1 + changes.len() * (search::MOST_TRIES as usize - 1)
        } else {
            scenarios.all().count()
        };
        let tasks = || match args.trace {
            Some(_) => scenarios.asked[0].jobs().map(|job| u64::from(job.tasks())).sum(),
            None => args.generated.generate_tasks,
        };
        let bar = output::progress(
            || tasks() * (replays * pairs.len()) as u64,
            if target.is_some() { "sizing" } else { "replaying" },
        );
        let outcomes: Vec<_> = pairs
            .par_iter()
            .map(|&(queue, placement)| scenarios.compare(Player { queue, placement, bar: &bar }))
            .collect::<Result<_>>()?;
        drop(bar);

        let (comparisons, notes): (Vec<_>, Vec<_>) = outcomes.into_iter().unzip();
        let comparisons: Vec<_> =
            comparisons.into_iter().filter(|one| !one.runs.is_empty()).collect();
        let is_single = scenarios.asked.len() == 1 && target.is_none();
        let scenario = scenarios
            .baseline
            .take()
            .filter(|_| !is_single)
            .unwrap_or_else(|| scenarios.asked.swap_remove(0));
        let study = Self {
            workload,
            scenario,
            unchanged: (!changes.is_empty()).then_some(unchanged),
            comparisons,
        };
        study.warn();
        notes.iter().flatten().for_each(|note| output::warn(note));
        Ok(study)
    }

    /// The runs that sentences and curves are about: the site's own, or those whose baseline is nearest to the
    /// record, or easy's.
    pub(super) fn lead(&self) -> &Comparison {
        let key = |one: &Comparison| {
            let gap = one.first().agreement().map_or(0.0, Agreement::gap);
            (one.first().queue != "slurm", gap, one.first().queue != "easy")
        };
        let lead = self
            .comparisons
            .iter()
            .reduce(|lead, other| if key(other) < key(lead) { other } else { lead });
        lead.expect("only conservative is given up, and never alone")
    }

    /// What sets a run apart from its baseline, in a few words.
    pub(super) fn label(&self, run: &Run) -> String {
        let Change { growth, load, copies, has_stand_ins, has_tenants, has_reservations } =
            run.change;
        let before = self.unchanged.unwrap_or_default();
        let is_resized = growth.is_some() || copies > 0 || run.sizing.is_some();
        let parts = [
            (is_resized, self.size(run)),
            (load.is_some(), format!("load {}", text::factor(run.scale_load))),
            (has_stand_ins && !is_resized, "the stand-in".to_owned()),
            (has_tenants && !before.has_tenants, "tenants".to_owned()),
            (has_reservations && !before.has_reservations, "reservations".to_owned()),
        ];
        text::list(parts.into_iter().filter_map(|(applies, words)| applies.then_some(words)), "and")
    }

    /// Its nodes, or a pool's CPUs.
    pub(super) fn size(&self, run: &Run) -> String {
        if self.workload.is_pooled() {
            text::counted(run.cpus, "CPU")
        } else {
            text::counted(run.nodes, "node")
        }
    }

    /// The queue, and the placement if there are several.
    pub(super) fn policies(&self, run: &Run) -> String {
        let is_one = self.comparisons.iter().all(|one| one.first().placement == run.placement);
        if is_one { run.queue.to_owned() } else { format!("{} with {}", run.queue, run.placement) }
    }

    /// Says which scenario a warning is of, if there are several and it is not of all.
    fn warn(&self) {
        for comparison in &self.comparisons {
            let has = |run: &Run, warning| run.warnings.contains(warning);
            for run in &comparison.runs {
                for warning in &run.warnings {
                    if comparison.runs.iter().all(|run| has(run, warning)) {
                        output::warn(warning);
                    } else {
                        output::warn(&format!("with {}: {warning}", self.label(run)));
                    }
                }
            }
            let Some(baseline) = &comparison.baseline else { continue };
            for warning in baseline
                .warnings
                .iter()
                .filter(|&one| !comparison.runs.iter().all(|run| has(run, one)))
            {
                output::warn(&format!("in the baseline: {warning}"));
            }
            for run in comparison.runs.iter().filter(|run| run.waits.jobs != baseline.waits.jobs) {
                output::warn(&format!(
                    "with {}, the number of jobs played is {}, and in the baseline {}, so their waits are not of the same jobs",
                    self.label(run),
                    run.waits.jobs,
                    baseline.waits.jobs
                ));
            }
        }
        let names: BTreeSet<_> =
            self.lead().runs[0].groups.iter().flatten().map(|group| &*group.name).collect();
        if let Some(by) = self.workload.args.by.filter(|_| names == [""].into()) {
            output::warn(&format!("--by: no job names its {}", by.noun()));
        }
    }
}

struct Scenarios<'a> {
    baseline: Option<Scenario<'a>>,
    /// The what-ifs, or else the one that is played. For `--size-for`, they are where each search starts.
    asked: Vec<Scenario<'a>>,
}

impl<'a> Scenarios<'a> {
    fn new(workload: &'a Workload<'a>, unchanged: Change, changes: &[Change]) -> Result<Self> {
        let asked = changes.iter().chain(changes.is_empty().then_some(&unchanged));
        let asked: Vec<_> =
            asked.map(|&change| Scenario::new(workload, change)).collect::<Result<_>>()?;
        if let Some(label) = &workload.args.explain {
            let is_known = asked[0].jobs().any(|job| job.is_called(label));
            ensure!(
                is_known,
                "{}: no job {label:?} is played, so it cannot be explained",
                workload.name
            );
        }
        let baseline =
            match (!changes.is_empty()).then(|| Scenario::new(workload, unchanged)).transpose() {
                Err(error) if workload.args.what_if.size_for.is_none() => {
                    output::warn(&format!("there is no baseline: {error:#}"));
                    None
                }
                baseline => baseline?,
            };
        Ok(Self { baseline, asked })
    }

    fn all(&self) -> impl Iterator<Item = &Scenario<'a>> {
        self.baseline.iter().chain(&self.asked)
    }

    /// Also returns the notes on runs that were given up.
    fn compare(&self, player: Player<'_>) -> Result<(Comparison, Vec<String>)> {
        let workload = self.asked[0].workload;
        let play = |scenario: &Scenario<'_>, schedule: Option<&mut Schedule>| {
            let mut run = player.play(scenario, None, schedule)?;
            run.warnings.splice(..0, scenario.warnings());
            Ok(run)
        };
        let record = |scenario: &Scenario<'_>| {
            let has_dependencies = workload.source.trace().is_some_and(Trace::has_dependencies);
            let create = |path| Schedule::create(path, has_dependencies);
            let mut schedule = workload.args.schedule.as_deref().map(create).transpose()?;
            let run = play(scenario, schedule.as_mut());
            schedule.map(Schedule::finish).transpose()?;
            anyhow::Ok(run)
        };
        let baseline = || self.baseline.as_ref().map(|scenario| play(scenario, None));
        let (baseline, runs) = match workload.args.what_if.size_for {
            None => rayon::join(baseline, || {
                self.asked.par_iter().map(record).collect::<Result<Vec<_>>>()
            }),
            Some(target) => {
                let baseline = baseline();
                let sized = |start: &Scenario<'_>| {
                    let Some(Ok(baseline)) = &baseline else { return Ok(Err(GivenUp(None))) };
                    let mut run = sizing::size(start, player, target, baseline);
                    let scenario = Scenario::new(workload, run.change)?;
                    if run.change != baseline.change {
                        run.warnings.splice(..0, scenario.warnings());
                    }
                    run.warnings.extend(start.added_use().warnings);
                    if workload.args.schedule.is_some() {
                        record(&scenario)?.ok();
                    }
                    Ok(Ok(run))
                };
                let runs = self.asked.par_iter().map(sized).collect();
                (baseline, runs)
            }
        };
        let mut notes = Vec::new();
        let mut kept = |run: Result<Run, GivenUp>, of: String| {
            run.map_err(|GivenUp(note)| notes.extend(note.map(|note| format!("{of}{note}")))).ok()
        };
        let steps = self.asked.len();
        let step = |number| {
            if steps > 1 { format!("in step {number} of the sweep: ") } else { String::new() }
        };
        let runs: Vec<_> = runs?
            .into_iter()
            .zip(1..)
            .filter_map(|(run, number)| kept(run, step(number)))
            .collect();
        let baseline = baseline
            .filter(|_| !runs.is_empty())
            .and_then(|run| kept(run, "in the baseline: ".into()));
        Ok((Comparison { baseline, runs }, notes))
    }
}
