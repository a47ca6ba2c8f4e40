//! What each team runs, and has waiting.

use std::collections::BTreeMap;

use allotter::sim::Job;
use allotter::{GPU, Span};
use serde::Serialize;

use super::Outlook;

#[derive(Debug, Default, Serialize)]
pub(crate) struct Team {
    /// Empty for the jobs that name neither a team nor a user.
    pub(crate) name: String,
    pub(crate) running: Work,
    pub(crate) waiting: Work,
    /// Of the jobs that wait now.
    pub(crate) longest_wait_s: f64,
    /// From now; `None` if none of its jobs has one.
    pub(crate) last_likely_start_s: Option<f64>,
}

#[derive(Debug, Default, Serialize)]
pub(crate) struct Work {
    pub(crate) jobs: usize,
    pub(crate) cpus: f64,
    pub(crate) gpus: f64,
}

/// The team that uses most comes first.
pub(super) fn teams<'a>(running: &[&'a Job], waiting: &[Outlook<'a>]) -> Vec<Team> {
    let mut teams = BTreeMap::<_, Team>::new();
    for job in running {
        teams.entry(Team::name_of(job)).or_default().running.add(job);
    }
    for Outlook { job, waited, starts, .. } in waiting {
        let team = teams.entry(Team::name_of(job)).or_default();
        team.waiting.add(job);
        team.longest_wait_s = team.longest_wait_s.max(waited.as_secs_f64());
        let both = team.last_likely_start_s.into_iter().chain(starts.likely.map(Span::as_secs_f64));
        team.last_likely_start_s = both.reduce(f64::max);
    }
    let mut teams: Vec<_> =
        teams.into_iter().map(|(name, team)| Team { name: name.to_owned(), ..team }).collect();
    teams.sort_by(|Team { running: one, .. }, Team { running: other, .. }| {
        other.gpus.total_cmp(&one.gpus).then(other.cpus.total_cmp(&one.cpus))
    });
    teams
}

impl Team {
    /// Its tenant or account, or failing that its user.
    pub(crate) fn name_of(job: &Job) -> &str {
        job.request().tenant().or(job.request().user()).unwrap_or_default()
    }
}

impl Work {
    fn add(&mut self, job: &Job) {
        let (total, tasks) = (job.request().total(), f64::from(job.tasks()));
        self.jobs += 1;
        self.cpus += tasks * total.cpu() as f64 / 1000.0;
        self.gpus += tasks * total.get(GPU) as f64 / 1000.0;
    }
}
