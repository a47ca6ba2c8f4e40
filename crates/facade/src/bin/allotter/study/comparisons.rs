//! Plays the baseline and each what-if under each pair of policies, and gathers their warnings.

use std::collections::BTreeSet;
use std::sync::{Mutex, PoisonError};

use anyhow::{Result, ensure};
use rayon::prelude::*;

use super::calibration::{self, Calibration};
use super::change::Change;
use super::groups::Agreement;
use super::history::History;
use super::inferred::Inferred;
use super::play::{Extras, GivenUp, Player, Watcher};
use super::question::{EASY, Question};
use super::repeats::Repeats;
use super::run::{Comparison, Run};
use super::scenario::Scenario;
use super::workload::Workload;
use super::{search, sizing};
use crate::policies::{OrderName, QueueName};
use crate::text;

pub(crate) struct Study<'a> {
    pub(crate) workload: &'a Workload,
    pub(crate) question: &'a Question,
    /// What the title names: the one what-if, or else the baseline.
    pub(crate) scenario: Scenario<'a>,
    pub(crate) calibration: Calibration,
    pub(crate) comparisons: Vec<Comparison>,
    /// That of the real machine, if the study is drawn and has a record.
    pub(crate) recorded: Option<History>,
    pub(crate) warnings: Vec<String>,
}

impl<'a> Study<'a> {
    /// `progress` is told how much more of the workload's length has been played, in any replay. `watcher` is for a question of a single run.
    pub(crate) fn play(
        workload: &'a Workload,
        question: &'a Question,
        progress: &(dyn Fn(u64) + Sync),
        watcher: Option<Watcher<'_>>,
    ) -> Result<Self> {
        let mut warnings = Vec::new();
        let mut scenarios = Scenarios::new(workload, question, &mut warnings)?;
        let nothing = Inferred::default();
        let player = |policies| Player {
            question,
            policies,
            inferred: &nothing,
            has_faults: false,
            progress,
        };

        // One model serves every policy, or they could not be compared. It is fitted under the likeliest.
        let policies = question.policies.iter().copied();
        let likeliest = policies.min_by_key(|one| {
            (one.queue != QueueName::Slurm, one.queue != EASY, one.order != OrderName::Arrival)
        });
        let likeliest = likeliest.expect("there is a policy");
        scenarios.bare = scenarios.find_bare(player(likeliest));
        let calibrated =
            (scenarios.real(question).filter(|_| question.calibrates && !workload.is_generated()))
                .and_then(|scenario| calibration::calibrate(scenario, player(likeliest)).ok());
        let (calibration, fitted) =
            calibrated.map_or((Calibration::NotTried, None), |(found, run)| (found, Some(run)));
        let inferred =
            if let Calibration::Found(inferred) = &calibration { &**inferred } else { &nothing };

        let watcher = watcher.map(Mutex::new);
        let compare = |&policies| {
            let fitted = fitted.as_ref().filter(|_| policies == likeliest);
            scenarios.compare(
                Player { inferred, has_faults: true, ..player(policies) },
                fitted,
                watcher.as_ref(),
            )
        };
        let outcomes: Vec<_> = question.policies.par_iter().map(compare).collect::<Result<_>>()?;
        let (mut comparisons, notes): (Vec<_>, Vec<_>) = outcomes.into_iter().unzip();
        comparisons.retain(|one| !one.runs.is_empty());

        let has_record = comparisons.iter().any(|one| one.first().trust.is_some());
        let recorded = scenarios.real(question).filter(|_| question.is_drawn && has_record);
        let recorded = recorded.map(|scenario| History::of_record(scenario.jobs()));
        let is_single = scenarios.asked.len() == 1 && question.target.is_none();
        let scenario = scenarios
            .baseline
            .take()
            .filter(|_| !is_single)
            .unwrap_or_else(|| scenarios.asked.swap_remove(0));
        let mut study =
            Self { workload, question, scenario, calibration, comparisons, recorded, warnings };
        let of_runs = study.warnings_of_runs();
        study.warnings.extend(of_runs.into_iter().chain(notes.into_iter().flatten()));
        Ok(study)
    }

    /// About how many replays it takes to answer `question`.
    pub(crate) fn replays(question: &Question) -> u64 {
        let (what_ifs, repeats) = (question.what_ifs.len() as u64, u64::from(question.repeats));
        let searches = question.target.map_or(0, |_| what_ifs * u64::from(search::MOST_TRIES - 2));
        let each = if what_ifs > 0 { (1 + what_ifs) * (1 + repeats) + searches } else { 1 };
        each * question.policies.len() as u64 + if question.calibrates { 2 } else { 0 }
    }

    /// The runs that sentences and curves are about: the site's own, or those whose baseline is nearest to the
    /// record, or easy's.
    pub(crate) fn lead(&self) -> &Comparison {
        let key = |one: &Comparison| {
            let gap = one.judged().agreement().map_or(0.0, Agreement::gap);
            (
                one.first().queue != "slurm",
                one.first().is_reordered(),
                gap,
                one.first().queue != "easy",
            )
        };
        let lead = self
            .comparisons
            .iter()
            .reduce(|lead, other| if key(other) < key(lead) { other } else { lead });
        lead.expect("only conservative is given up, and never alone")
    }

    /// What sets a run apart from its baseline, in a few words.
    pub(crate) fn label(&self, run: &Run) -> String {
        let Change { growth, load, copies, settings, has_stand_ins, has_tenants, has_reservations } =
            run.change;
        let before = self.question.baseline;
        let is_resized = growth.is_some() || copies > 0 || run.sizing.is_some();
        let parts = [
            (is_resized, self.size(run)),
            (load.is_some(), format!("load {}", text::factor(run.scale_load))),
            (settings.is_some(), self.settings(run)),
            (has_stand_ins && !is_resized, "the stand-in".to_owned()),
            (has_tenants && !before.has_tenants, "tenants".to_owned()),
            (has_reservations && !before.has_reservations, "reservations".to_owned()),
        ];
        text::list(parts.into_iter().filter_map(|(applies, words)| applies.then_some(words)), "and")
    }

    /// The settings in which a run differs from the other steps of a sweep, or its only one.
    pub(crate) fn settings(&self, run: &Run) -> String {
        let steps = &self.workload.settings;
        let given = self.workload.settings_of(run.change).map_or(&[][..], |step| &step.given);
        let differs =
            |one: &&_| given.len() == 1 || steps.iter().any(|step| !step.given.contains(one));
        let named = text::list(given.iter().filter(differs).map(ToString::to_string), "and");
        if named.is_empty() { "new settings".to_owned() } else { named }
    }

    /// Its nodes, or a pool's CPUs.
    pub(crate) fn size(&self, run: &Run) -> String {
        if self.workload.is_pooled() {
            text::counted(run.cpus, "CPU")
        } else {
            text::counted(run.nodes, "node")
        }
    }

    /// The queue in its order, and the placement if there are several.
    pub(crate) fn policies(&self, run: &Run) -> String {
        let is_one = self.comparisons.iter().all(|one| one.first().placement == run.placement);
        if is_one {
            run.played_with.to_string()
        } else {
            format!("{} with {}", run.played_with, run.placement)
        }
    }

    /// Says which scenario a warning is of, if there are several and it is not of all.
    fn warnings_of_runs(&self) -> Vec<String> {
        let mut warnings = Vec::new();
        for comparison in &self.comparisons {
            let has = |run: &Run, warning| run.warnings.contains(warning);
            for run in &comparison.runs {
                for warning in &run.warnings {
                    if comparison.runs.iter().all(|run| has(run, warning)) {
                        warnings.push(warning.clone());
                    } else {
                        warnings.push(format!("with {}: {warning}", self.label(run)));
                    }
                }
            }
            let Some(baseline) = &comparison.baseline else { continue };
            for warning in baseline
                .warnings
                .iter()
                .filter(|&one| !comparison.runs.iter().all(|run| has(run, one)))
            {
                warnings.push(format!("in the baseline: {warning}"));
            }
            for run in comparison.runs.iter().filter(|run| run.waits.jobs != baseline.waits.jobs) {
                warnings.push(format!(
                    "with {}, the number of jobs played is {}, and in the baseline {}, so their waits are not of the same jobs",
                    self.label(run),
                    run.waits.jobs,
                    baseline.waits.jobs
                ));
            }
        }
        let names: BTreeSet<_> =
            self.lead().runs[0].groups.iter().flatten().map(|group| &*group.name).collect();
        if let Some(by) = self.question.by.filter(|_| names == [""].into()) {
            warnings.push(format!("--by: no job names its {}", by.noun()));
        }
        warnings
    }
}

struct Scenarios<'a> {
    baseline: Option<Scenario<'a>>,
    /// What the record is of, if that is not the baseline.
    bare: Option<Scenario<'a>>,
    /// The what-ifs, or else the one that is played. With a target, they are where each search starts.
    asked: Vec<Scenario<'a>>,
}

impl<'a> Scenarios<'a> {
    fn new(
        workload: &'a Workload,
        question: &Question,
        warnings: &mut Vec<String>,
    ) -> Result<Self> {
        let is_what_if = question.is_what_if();
        let asked = question.what_ifs.iter().chain((!is_what_if).then_some(&question.baseline));
        let asked: Vec<_> =
            asked.map(|&change| Scenario::new(workload, change)).collect::<Result<_>>()?;
        if let Some(label) = &question.explained {
            let is_known = asked[0].jobs().any(|job| job.is_called(label));
            ensure!(
                is_known,
                "{}: no job {label:?} is played, so it cannot be explained",
                workload.name
            );
        }
        let baseline =
            match is_what_if.then(|| Scenario::new(workload, question.baseline)).transpose() {
                Err(error) if question.target.is_none() => {
                    warnings.push(format!("there is no baseline: {error:#}"));
                    None
                }
                baseline => baseline?,
            };
        Ok(Self { baseline, bare: None, asked })
    }

    /// The one that stands for the real machine, if it can be played.
    fn real(&self, question: &Question) -> Option<&Scenario<'a>> {
        self.bare.as_ref().or(self.unchanged(question))
    }

    fn unchanged(&self, question: &Question) -> Option<&Scenario<'a>> {
        if question.is_what_if() { self.baseline.as_ref() } else { self.asked.first() }
    }

    /// What the record is of, if that is not the baseline. Injected faults never happened. Tenants and reservations may be the
    /// site's own or only planned, and the record tells which.
    fn find_bare(&self, player: Player<'_>) -> Option<Scenario<'a>> {
        let (question, own) = (player.question, self.unchanged(player.question)?);
        (own.change != question.bare || question.faults.is_some()).then_some(())?;
        own.jobs().find(|job| job.recorded_wait().is_some())?;
        let play = |scenario: &Scenario<'_>| player.play(scenario, Extras::default()).ok();
        let nearer = Scenario::new(own.workload, question.bare).ok().filter(|bare| {
            let both = || rayon::join(|| play(bare), || play(own));
            bare.change != own.change
                && matches!(both(), (Some(without), Some(with)) if without.is_nearer_than(&with))
        });
        nearer
            .or_else(|| question.faults.and_then(|_| Scenario::new(own.workload, own.change).ok()))
    }

    /// `calibrated` is the run of the real machine's scenario, if calibration has made it. Also returns the notes on runs that were given up.
    fn compare(
        &self,
        player: Player<'_>,
        calibrated: Option<&Run>,
        watcher: Option<&Mutex<Watcher<'_>>>,
    ) -> Result<(Comparison, Vec<String>)> {
        let (workload, question) = (self.asked[0].workload, player.question);
        let play = |scenario: &Scenario<'_>, watcher: Option<&Mutex<Watcher<'_>>>| {
            let mut watcher = watcher.map(|one| one.lock().unwrap_or_else(PoisonError::into_inner));
            let mut run = match (
                calibrated.filter(|run| self.bare.is_none() && run.change == scenario.change),
                &mut watcher,
            ) {
                (Some(run), None) => run.clone(),
                (_, Some(watcher)) => player.play(
                    scenario,
                    Extras { watcher: Some(&mut ***watcher), ..Extras::default() },
                )?,
                (None, None) => player.play(scenario, Extras::default())?,
            };
            run.warnings.splice(..0, scenario.warnings());
            Ok(run)
        };
        let baseline = || self.baseline.as_ref().map(|scenario| play(scenario, None));
        let bare = self.bare.as_ref().and_then(|scenario| {
            let judge = Player { has_faults: false, ..player };
            calibrated.cloned().or_else(|| judge.play(scenario, Extras::default()).ok())
        });
        let mut sized = Vec::new();
        let (baseline, mut runs): (_, Vec<_>) = match question.target {
            None => rayon::join(baseline, || {
                self.asked.par_iter().map(|scenario| play(scenario, watcher)).collect()
            }),
            Some(target) => {
                let baseline = baseline();
                let size = |start: &Scenario<'_>| {
                    let Some(Ok(baseline)) = &baseline else {
                        return Ok((Err(GivenUp(None)), Scenario::new(workload, start.change)?));
                    };
                    let mut run = sizing::size(
                        start,
                        player,
                        target,
                        baseline,
                        bare.as_ref().unwrap_or(baseline),
                    );
                    let scenario = Scenario::new(workload, run.change)?;
                    if run.change != baseline.change {
                        run.warnings.splice(..0, scenario.warnings());
                    }
                    run.warnings.extend(start.added_use().warnings);
                    if watcher.is_some() {
                        play(&scenario, watcher).ok();
                    }
                    Ok((Ok(run), scenario))
                };
                let runs;
                (runs, sized) =
                    self.asked.par_iter().map(size).collect::<Result<(Vec<_>, Vec<_>)>>()?;
                (baseline, runs)
            }
        };
        if let Some((scenario, Ok(baseline))) = self.baseline.as_ref().zip(baseline.as_ref())
            && runs.iter().any(Result::is_ok)
        {
            let repeats =
                Repeats::new(player, scenario, baseline, bare.as_ref().unwrap_or(baseline));
            let scenarios = if sized.is_empty() { &self.asked } else { &sized };
            runs.par_iter_mut().zip(scenarios).for_each(|(run, scenario)| {
                if let Ok(run) = run {
                    repeats.compare(scenario, run);
                }
            });
        }
        let mut notes = Vec::new();
        let mut kept = |run: Result<Run, GivenUp>, of: String| {
            run.map_err(|GivenUp(note)| notes.extend(note.map(|note| format!("{of}{note}")))).ok()
        };
        let steps = self.asked.len();
        let step = |number| {
            if steps > 1 { format!("in step {number} of the sweep: ") } else { String::new() }
        };
        let runs: Vec<_> =
            runs.into_iter().zip(1..).filter_map(|(run, number)| kept(run, step(number))).collect();
        let baseline = baseline
            .filter(|_| !runs.is_empty())
            .and_then(|run| kept(run, "in the baseline: ".into()));
        let mut comparison = Comparison { baseline, bare, runs };
        let unchanged = comparison.all().find(|run| run.change == question.baseline);
        let trust = comparison.bare.as_ref().or(unchanged).and_then(Run::verdict);
        comparison
            .baseline
            .iter_mut()
            .chain(&mut comparison.runs)
            .for_each(|run| run.trust = trust);
        Ok((comparison, notes))
    }
}
