//! When the jobs that wait at one moment will start.
//!
//! A [`Moment`] has what a [`Log`] knew then. It is played once with every job running to its limit, and then in many drawn
//! [futures]. Their starts, moved by the model's past [misses], give each job its likely one and a range.

mod backtest;
mod futures;
mod idle;
mod log;
mod misses;
mod moment;
mod teams;

use allotter::cluster::StopCause;
use allotter::sim::{Job, Record, Simulation};
use allotter::{Span, Time};
pub(crate) use backtest::{Backtest, Errors};
pub(crate) use futures::Starts;
use hashbrown::HashMap;
use log::Memory;
pub(crate) use log::{Log, Settings};
use moment::{Moment, Played};
pub(crate) use teams::Team;

use super::change::Change;
use super::reasons::{Reason, Standing};
use super::run::JobMark;

pub(crate) struct Forecast<'a> {
    pub(crate) now: Time,
    /// Each with its likely end, from now.
    pub(crate) running: Vec<(&'a Job, Option<Span>)>,
    /// Those that start at once, then the others by place, and then those that have none.
    pub(crate) waiting: Vec<Outlook<'a>>,
    pub(crate) teams: Vec<Team>,
    /// How many jobs the run times are learnt from.
    pub(crate) ended: usize,
    pub(crate) futures: usize,
    /// The share of recent starts that the model finds, given the real run times; `None` if there are too few.
    pub(crate) agreement: Option<f64>,
    /// The cluster as it is, if that is not what the forecast is of.
    pub(crate) baseline: Option<Change>,
    pub(crate) warnings: Vec<String>,
}

/// What is said of one job that waits.
pub(crate) struct Outlook<'a> {
    pub(crate) job: &'a Job,
    /// From 1; `None` if it starts at once, is held or can never start.
    pub(crate) place: Option<usize>,
    /// Since its submission.
    pub(crate) waited: Span,
    pub(crate) reason: Reason,
    pub(crate) starts: Starts,
    /// Its starts without the what-if, if there is one.
    pub(crate) baseline: Option<Starts>,
    pub(crate) likely_run: Span,
}

/// A moment, played by limits.
struct Explained {
    starts: Played,
    /// The position of each waiting job with its reason, in the order of their places.
    waiting: Vec<(usize, Reason)>,
    /// The positions of the running jobs that found no room.
    misfits: Vec<usize>,
}

impl<'a> Forecast<'a> {
    /// If `log` is on a cluster that a what-if may have changed, `unchanged` has it on each that the real one could be. The record tells which.
    pub(crate) fn new(log: &'a Log<'a>, unchanged: &[Log<'_>], now: Time) -> Self {
        let (moment, mut memory) = (log.moment(now), Memory::new(&log.jobs));
        let model = memory.at(now);
        let checked =
            unchanged.iter().map(|log| log.moment(now)).map(|moment| (moment.misses(), moment));
        let nearest = checked
            .reduce(|one, other| if other.0.agreement() > one.0.agreement() { other } else { one });
        let (misses, real) = nearest.unzip();
        let misses = misses.unwrap_or_else(|| moment.misses());
        let real = real.filter(|real| real.log.scenario.change != log.scenario.change);
        let baseline: Option<HashMap<_, _>> = real.as_ref().map(|real| {
            let marks = real.logged[real.waiting()].iter().map(|job| JobMark::of(job));
            marks.zip(real.starts(model, &misses)).collect()
        });
        let simulation = moment.simulation();
        let Explained { starts, waiting, misfits } = moment.explain(simulation.clone());
        let starts = moment.starts_beside(&starts, &simulation, model, &misses);

        let likely_run = |position: usize| moment.outcomes(&moment.jobs[position], model, 1)[0];
        let outlook = |job: &'a Job, reason| Outlook {
            job,
            place: None,
            waited: now.saturating_since(job.recorded_submit()),
            reason,
            starts: Starts::default(),
            baseline: baseline
                .as_ref()
                .map(|all| all.get(&JobMark::of(job)).copied().unwrap_or_default()),
            likely_run: Span::ZERO,
        };
        let mut places = 1..;
        let played = waiting.into_iter().map(|(position, reason)| Outlook {
            place: (reason.standing == Standing::Queued).then(|| places.next()).flatten(),
            starts: starts[position - moment.running],
            likely_run: likely_run(position),
            ..outlook(moment.logged[position], reason)
        });
        let waiting: Vec<_> =
            played.chain(moment.held.iter().map(|job| outlook(job, Reason::held()))).collect();
        let with_end = |position: usize| {
            let run = Some(likely_run(position)).filter(|&run| run < Span::MAX);
            let end = run.map(|run| {
                moment.jobs[position].submit_time().saturating_add(run).saturating_since(now)
            });
            (moment.logged[position], end)
        };
        Self {
            now,
            running: (0..moment.running).map(with_end).collect(),
            teams: teams::teams(&moment.logged[..moment.running], &waiting),
            waiting,
            ended: moment.ended.len(),
            futures: moment.futures(),
            baseline: real.map(|real| real.log.scenario.change),
            agreement: misses.agreement(),
            warnings: moment.warnings(&misfits),
        }
    }
}

impl Moment<'_> {
    fn explain(&self, simulation: Simulation) -> Explained {
        let dates = &self.log.scenario.workload.dates;
        let (mut order, mut reasons, mut misfits) =
            (Vec::new(), vec![None; self.jobs.len()], Vec::new());
        // The labels of the jobs that have been stopped, by the cluster's id of the one that gets their room.
        let mut victims = HashMap::<_, Vec<_>>::new();
        let simulation = simulation.with_all_explained_at(self.now);
        let starts =
            self.play(simulation, self.jobs.iter().cloned(), |position, record, cluster| {
                let reason = match record {
                    Record::Ended {
                        job: Some(job),
                        stopped: Some(StopCause::Preempted { by, .. }),
                        ..
                    } => {
                        return victims.entry(by).or_default().push(job.label().to_string());
                    }
                    Record::Refused { .. }
                        if position < self.running && cluster.now() <= self.now =>
                    {
                        return misfits.push(position);
                    }
                    _ if position < self.running => return,
                    Record::Refused { refusal, parent, .. } => {
                        Reason::never(refusal, parent, cluster, dates)
                    }
                    // A job that has not been explained was placed at once, and may have waited for its victims since.
                    Record::Started { allocation, .. } if reasons[position].is_none() => {
                        let own = victims.get(&allocation.request().job()).into_iter().flatten();
                        Reason::placed(&own.map(String::as_str).collect::<Vec<_>>())
                    }
                    Record::Held { parents, .. } => Reason::parents(parents),
                    Record::PassedOver { reason, .. } => Reason::passed_over(reason),
                    Record::Waiting { wait, other, .. } => {
                        Reason::waiting(wait, other, cluster, dates)
                    }
                    _ => return,
                };
                order.extend(reasons[position].is_none().then_some(position));
                if reasons[position].is_none() || reason.standing == Standing::Refused {
                    reasons[position] = Some(reason);
                }
            });
        order.extend(self.waiting().filter(|&position| reasons[position].is_none()));

        // What would hold a job back with no other job there is the deeper reason.
        let mut idle = self.idle();
        let with_reason = |position: usize| {
            let mut reason = reasons[position]
                .take()
                .unwrap_or_else(|| Reason::passed_over("its reservation has yet to get its nodes"));
            let job = &self.jobs[position];
            if let Some(idle) = idle
                .as_mut()
                .filter(|_| reason.standing == Standing::Queued && job.after().len() == 0)
                && let Some(refusal) = idle.refusal(job.request(), self.now)
            {
                return (position, Reason::even_when_idle(&refusal, idle.cluster(), dates));
            } else if starts[position].is_none() {
                reason = reason.without_start();
            }
            (position, reason)
        };
        let mut waiting: Vec<_> = order.into_iter().map(with_reason).collect();
        // Among tenants, whose turn it is changes with every start.
        let takes_turns = self.log.scenario.cluster.tenants().is_some();
        waiting.sort_by_key(|(position, reason)| {
            (reason.standing, takes_turns.then(|| starts[*position].unwrap_or(Span::MAX)))
        });
        Explained { starts, waiting, misfits }
    }

    fn warnings(&self, misfits: &[usize]) -> Vec<String> {
        let (running, now) = (&self.jobs[..self.running], self.now);
        let started = self.ended.iter().chain(&self.logged[..self.running]);
        let is_overdue =
            |job: &&Job| job.submit_time().saturating_add(job.request().time_limit()) <= now;
        let first = misfits
            .first()
            .map(|&position| running[position].label().to_string())
            .unwrap_or_default();
        let counts = [
            (
                "jobs with no recorded start, which are taken to have started on arrival",
                started.filter(|job| job.recorded_start().is_none()).count(),
            ),
            (
                "jobs that run past their limit, which are taken to end now",
                running.iter().filter(is_overdue).count(),
            ),
            (
                "nodes that are out of service, and are taken to stay so",
                self.log.outages(now).len(),
            ),
            (
                &format!(
                    "running jobs that the nodes have no room for, such as {first}, which are left out and so hold up nobody"
                ),
                misfits.len(),
            ),
        ];
        let (name, counts) =
            (&self.log.scenario.workload.name, counts.into_iter().filter(|&(_, count)| count > 0));
        counts.map(|(what, count)| format!("{name}: {what}: {count}")).collect()
    }
}
