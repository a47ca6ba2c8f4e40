//! Playing one scenario under one queue and placement.

use std::cell::Cell;
use std::collections::BTreeSet;

use allotter::queue::Policy;
use allotter::resource_types::Rounding;
use allotter::sim::{Job, Record, Simulation, Summary};
use allotter::{Cluster, Interval, Placement, Ratio, Span, Time};
use hashbrown::HashSet;
use rand::{RngExt, SeedableRng};
use rand_chacha::ChaCha8Rng;

use super::backlog::Patience;
use super::explanation::Explanation;
use super::groups::Groups;
use super::history::History;
use super::inferred::Inferred;
use super::question::{EASY, Question};
use super::reasons;
use super::run::{JobMark, Run};
use super::scenario::{Jobs, Scenario};
use super::target::Slack;
use super::workload::Workload;
use crate::policies::{Policies, QueueName};

/// More jobs that can never start than this are only counted.
const REFUSALS_SHOWN: usize = 5;

/// Reporting progress for every job would cost more than the job.
const PROGRESS_STEP: u64 = 1024;

/// A repeat moves each run time by up to so many millionths.
const MOST_MOVED: u64 = 20_000;

/// It is shown every step of a run.
pub(crate) type Watcher<'a> = &'a mut (dyn FnMut(Record<'_>, &Cluster) + Send);

#[derive(Clone, Copy)]
pub(crate) struct Player<'a> {
    pub(crate) question: &'a Question,
    pub(crate) policies: Policies,
    pub(crate) inferred: &'a Inferred,
    /// Whether the question's faults are injected.
    pub(crate) has_faults: bool,
    /// It is told how much more of the workload's [length](super::workload::Source::length) has been played.
    pub(crate) progress: &'a (dyn Fn(u64) + Sync),
}

/// What a run does beside giving its figures.
#[derive(Default)]
pub(crate) struct Extras<'a> {
    /// The run is judged by this.
    pub(crate) slack: Option<Slack>,
    /// Whether it is given up once no slack is left.
    pub(crate) stops_early: bool,
    pub(crate) keeps_waits: bool,
    pub(crate) watcher: Option<Watcher<'a>>,
}

/// How a scenario is played otherwise, to see how much its figures depend on that.
#[derive(Clone, Copy, Default)]
pub(crate) struct Variation<'a> {
    /// Seeds the moving of run times; with 0 they stay.
    pub(crate) repeat: u32,
    pub(crate) drops_holds: bool,
    /// Whether nothing that is inferred is played.
    pub(crate) is_plain: bool,
    pub(crate) left_out: Option<&'a HashSet<JobMark>>,
}

/// A run that was given up, and the warning if it was for being slow.
pub(crate) struct GivenUp(pub(crate) Option<String>);

impl Player<'_> {
    pub(crate) fn play(self, scenario: &Scenario<'_>, extras: Extras<'_>) -> Result<Run, GivenUp> {
        let (question, Workload { name, dates, source, .. }) = (self.question, scenario.workload);
        let Extras { slack, stops_early, keeps_waits, mut watcher } = extras;
        let built = scenario.placement(self.policies.placement);
        let placement_name = built.name().to_owned();
        let mut simulation = self.simulation(scenario, built).with_causes();
        if let Some(label) = &question.explained {
            simulation = simulation.with_explained(label);
        }

        let mut explanation = question
            .explained
            .as_deref()
            .map(|label| Explanation::new(label, dates, source.machine()));
        let mut history = question.is_drawn.then(History::new);
        let mut groups = Groups::new(question.by);
        let (mut warnings, mut refused, mut waits_by_line) = (Vec::new(), Vec::new(), Vec::new());
        let mut cancelled = 0;
        let mut patience = (self.policies.queue == QueueName::Policy(Policy::Conservative)
            && !question.is_patient)
            .then(Patience::default);
        let jobs = || self.jobs(scenario, Variation::default());
        let is_easy_within = |most| {
            let easy = Self { policies: Policies { queue: EASY, ..self.policies }, ..self };
            let easy = easy.simulation(scenario, scenario.placement(self.policies.placement));
            easy.run_while(|waiting| waiting <= most, jobs(), |_, _| {}).is_some()
        };
        let (mut shapeless, slack) = (BTreeSet::new(), Cell::new(slack));
        let goes_on = |waiting| {
            (!stops_early || slack.get().is_none_or(Slack::is_left))
                && patience.as_mut().is_none_or(|patience| patience.lasts(waiting, is_easy_within))
        };
        let figures = simulation.run_while(goes_on, jobs(), |record, cluster| {
            groups.observe(record, cluster);
            if scenario.change.has_reservations {
                shapeless.extend(cluster.shapeless_reservations());
            }
            if let Some(explanation) = &mut explanation {
                explanation.observe(record, cluster);
            }
            if let Some(history) = &mut history {
                history.observe(record, cluster);
            }
            if let Some(mut left) = slack.get() {
                left.observe(record);
                slack.set(Some(left));
            }
            if let Some(watcher) = &mut watcher {
                watcher(record, cluster);
            }
            match record {
                Record::Finished { job, wait: Some(wait), .. } if keeps_waits => {
                    waits_by_line.extend(job.line().map(|line| (line, wait)));
                }
                Record::Cancelled { job, .. } => cancelled += usize::from(!job.never_started()),
                Record::Refused { job, refusal, parent, .. } => {
                    refused.push(JobMark::of(job));
                    if warnings.len() < REFUSALS_SHOWN {
                        let line = job.line().map(|line| format!(" line {line}:"));
                        warnings.push(format!(
                            "{name}:{} job {} is skipped, as it can never start: {}",
                            line.unwrap_or_default(),
                            job.label(),
                            reasons::words(refusal, parent, cluster, dates)
                        ));
                    }
                }
                _ => {}
            }
        });
        let figures = figures
            .ok_or_else(|| GivenUp(patience.map(|patience| patience.note(&placement_name))))?;
        let mut run = Run::new(scenario, self.policies, placement_name, &figures);
        if let count @ 1.. = run.cut_at_limit {
            warnings.push(format!(
                "{name}: jobs that ran past their limit, and are cut there: {count}"
            ));
        }
        if figures.faults_were_cut() {
            warnings.push("faults were ended, as jobs did not get through them; how long those waited depends on when".to_owned());
        }
        warnings.extend(scenario.reservations.note_on_shapeless(&shapeless));
        (run.groups, run.agreements) = groups.finish();
        (run.explanation, run.history) = (explanation.map(Explanation::finish), history);
        (run.warnings, run.refused, run.waits_by_line) = (warnings, refused, waits_by_line);
        run.cancelled = cancelled;
        run.meets_target = slack.get().is_some_and(Slack::is_left);
        Ok(run)
    }

    /// Plays it for the waits alone.
    pub(crate) fn waits(self, scenario: &Scenario<'_>, variation: Variation<'_>) -> Summary {
        let nothing = Inferred::default();
        let player = if variation.is_plain { Player { inferred: &nothing, ..self } } else { self };
        let simulation = player.simulation(scenario, scenario.placement(self.policies.placement));
        simulation.run(player.jobs(scenario, variation)).waits()
    }

    fn jobs<'a>(&'a self, scenario: &'a Scenario<'_>, variation: Variation<'a>) -> Jobs<'a> {
        let Variation { repeat, drops_holds, left_out, .. } = variation;
        let (counts_tasks, mut unreported) = (scenario.workload.is_generated(), 0);
        let mut jobs: Jobs<'_> = Box::new(scenario.logged().inspect(move |job| {
            unreported += if counts_tasks { job.tasks().into() } else { 1 };
            if unreported >= PROGRESS_STEP {
                (self.progress)(std::mem::take(&mut unreported));
            }
        }));
        if repeat > 0 {
            // Every scenario has the same jobs in the same order, so a repeat moves each alike in all of them.
            let mut random = ChaCha8Rng::seed_from_u64(self.question.seed);
            random.set_stream(repeat.into());
            jobs = Box::new(jobs.map(move |job| moved(job, &mut random)));
        }
        if let Some(left_out) = left_out {
            jobs = Box::new(jobs.filter(move |job| !left_out.contains(&JobMark::of(job))));
        }
        if !self.inferred.is_empty() {
            jobs = Box::new(jobs.map(self.inferred.restrainer(&scenario.cluster, !drops_holds)));
        }
        scenario.arriving(jobs)
    }

    fn simulation(self, scenario: &Scenario<'_>, placement: Placement) -> Simulation {
        let Self { question, policies, inferred, .. } = self;
        let mut simulation = scenario
            .simulation(policies, question.depth, placement)
            .with_services(scenario.services())
            .with_grace(question.grace)
            .with_seed(question.seed)
            .with_shortages(inferred.shortages())
            .with_pauses(inferred.pauses())
            .with_maintenance(inferred.maintenance());
        if let Some(export) = scenario.workload.export() {
            simulation = simulation.with_outages(export.outages(&scenario.cluster));
        }
        if let Some(period) = scenario.period() {
            simulation = simulation.with_period(period);
        }
        if let Some(from) = scenario.workload.window.from {
            simulation = simulation
                .with_past_use(scenario.logged().take_while(|job| job.submit_time() < from), from);
        }
        if let Some(allocators) = question.allocators {
            simulation = simulation.with_allocators(allocators);
        }
        if let Some(faults) = question.faults.filter(|_| self.has_faults)
            && let Some(first) = scenario.jobs().next()
            && let Ok(during) = Interval::new(first.submit_time(), Time::MAX)
        {
            simulation = simulation.with_faults(faults.with_interval(during));
        }
        simulation
    }
}

/// The job, with a run time that is a little longer or shorter.
fn moved(job: Job, random: &mut ChaCha8Rng) -> Job {
    const MILLION: u64 = 1_000_000;
    let factor =
        Ratio::new(random.random_range(MILLION - MOST_MOVED..=MILLION + MOST_MOVED), MILLION);
    let run = factor.and_then(|by| by.checked_scale(job.run_time().as_millis(), Rounding::Up));
    job.with_run_time(run.map_or(Span::MAX, Span::from_millis))
}
