//! What the record shows of a site and its files do not say, as it bears on a replay.

use std::collections::BTreeMap;
use std::sync::Arc;

use allotter::sim::Job;
use allotter::{Cluster, GPU, Interval, Ratio, Resource, Span, Time};
use hashbrown::HashMap;
use serde::Serialize;

use super::node_choice::NodeChoice;

pub(crate) const WEEK: Span = Span::from_hours(7 * 24);

#[derive(Debug, Clone, Default)]
pub(crate) struct Inferred {
    pub(crate) outages: Vec<Outage>,
    /// In order of time for each set of nodes.
    pub(crate) lost_capacity: Vec<LostCapacity>,
    /// Whether those rest on weak evidence.
    pub(crate) has_guesses: bool,
    /// The number of the set of nodes that the job of each line may use, unless that is 0.
    pub(crate) node_sets: HashMap<u64, usize>,
    /// For each [`Owner`], by name.
    pub(crate) caps: [HashMap<String, Vec<Cap>>; 2],
    /// For how long the job of each line was not eligible.
    pub(crate) holds: HashMap<u64, Span>,
}

/// A time in which no job started, though some could have.
#[derive(Debug, Clone, Copy)]
pub(crate) struct Outage {
    pub(crate) during: Interval,
    /// Its end, if the limit of no earlier job reached into that: the scheduler then knew of it beforehand.
    pub(crate) announced: Option<Interval>,
}

/// A time in which some jobs could use only part of their nodes.
#[derive(Debug, Clone)]
pub(crate) struct LostCapacity {
    pub(crate) during: Interval,
    /// The share of the nodes that was in use at the peak.
    pub(crate) left: Ratio,
    /// The number of the set of nodes, which is 0 for the whole machine.
    pub(crate) nodes: usize,
    /// `None` for the whole machine, or nodes that no partition names.
    pub(crate) partition: Option<String>,
}

/// Whose jobs a cap adds up.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize)]
#[serde(rename_all = "lowercase")]
pub(crate) enum Owner {
    User,
    Account,
}

/// What a cap adds up.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize)]
#[serde(rename_all = "lowercase")]
pub(crate) enum Measure {
    Jobs,
    Cpus,
    Gpus,
}

/// How much one owner may run at once, in thousandths. A job that is larger runs alone.
#[derive(Debug, Clone)]
pub(crate) struct Cap {
    pub(crate) measure: Measure,
    /// The most that the owner ever ran.
    pub(crate) most: u64,
    /// The weeks in which it was less, by their [number](week_of).
    pub(crate) weeks: BTreeMap<i64, u64>,
    /// What an explanation says of it.
    pub(crate) reason: Arc<str>,
}

impl Inferred {
    pub(crate) fn is_empty(&self) -> bool {
        self.outages.is_empty()
            && self.lost_capacity.is_empty()
            && self.caps.iter().all(HashMap::is_empty)
            && !self.has_holds()
    }

    pub(crate) fn has_holds(&self) -> bool {
        !self.holds.is_empty()
    }

    pub(crate) fn pauses(&self) -> impl Iterator<Item = Interval> {
        self.outages.iter().map(|outage| outage.during)
    }

    pub(crate) fn maintenance(&self) -> impl Iterator<Item = Interval> {
        self.outages.iter().filter_map(|outage| outage.announced)
    }

    /// Each loss of capacity as a cap: its name, when it binds, and the share that is left.
    pub(crate) fn shortages(&self) -> impl Iterator<Item = (Arc<str>, Interval, Ratio)> {
        self.lost_capacity.iter().map(|loss| (shortage_of(loss.nodes), loss.during, loss.left))
    }

    /// Users before accounts, each by name.
    pub(crate) fn listed_caps(&self) -> Vec<(Owner, &str, &Cap)> {
        let mut listed = Vec::new();
        for (owner, all) in Owner::ALL.into_iter().zip(&self.caps) {
            for (name, caps) in all.iter().collect::<BTreeMap<_, _>>() {
                listed.extend(caps.iter().map(|cap| (owner, name.as_str(), cap)));
            }
        }
        listed
    }

    /// Gives each job, which is still at its time in the log, the caps of the time at which it really started, and perhaps its hold.
    /// Lost capacity is a cap too, and takes the same share of the job's nodes in `cluster` however many there now are.
    pub(crate) fn restrainer(&self, cluster: &Cluster, with_holds: bool) -> impl FnMut(Job) -> Job {
        let names =
            self.lost_capacity.iter().map(|loss| (loss.nodes, (shortage_of(loss.nodes), None)));
        let mut shortages: HashMap<_, _> = names.collect();
        move |mut job| {
            // One that waits for its reservation, or in vain, would keep its owner's other jobs out all the while.
            let is_exempt = job.request().reservation().is_some() || job.never_started();
            let Some(line) = job.line().filter(|_| !is_exempt) else { return job };
            let time = job.recorded_start().unwrap_or(job.submit_time());
            for (owner, all) in
                Owner::ALL.into_iter().zip(&self.caps).filter(|(_, all)| !all.is_empty())
            {
                for cap in owner.of(&job).and_then(|name| all.get(name)).into_iter().flatten() {
                    let share = Ratio::new(
                        cap.measure.of(&job),
                        cap.over(time, time.saturating_add(job.run_time())),
                    )
                    .unwrap_or(Ratio::ONE);
                    job = job.with_cap(Arc::clone(&cap.reason), share);
                }
            }
            if let Some((name, capacity)) =
                shortages.get_mut(self.node_sets.get(&line).unwrap_or(&0))
            {
                let capacity =
                    capacity.get_or_insert_with(|| NodeChoice::of(job.request()).capacity(cluster));
                let share = share_of(&job, capacity).unwrap_or(Ratio::ONE);
                job = job.with_cap(Arc::clone(name), share);
            }
            match self.holds.get(&line).filter(|_| with_holds) {
                Some(&hold) => job.with_hold(hold),
                None => job,
            }
        }
    }
}

/// The name of the cap that stands for the lost capacity of a set of `nodes`, which is what an explanation says of it.
fn shortage_of(nodes: usize) -> Arc<str> {
    let nodes =
        if nodes == 0 { "the machine".to_owned() } else { format!("its nodes (set {nodes})") };
    format!("only part of {nodes} is in service, as inferred from the record").into()
}

/// The share that `job` takes of the GPUs of `capacity`, or of the CPUs if it has no GPU.
fn share_of(job: &Job, capacity: &Resource) -> Option<Ratio> {
    match Measure::Gpus.of(job) {
        0 => Ratio::new(Measure::Cpus.of(job), capacity.cpu()),
        gpus => Ratio::new(gpus, capacity.get(GPU)),
    }
}

impl Owner {
    pub(crate) const ALL: [Self; 2] = [Self::User, Self::Account];

    pub(crate) fn of(self, job: &Job) -> Option<&str> {
        let name = if self == Self::User { job.request().user() } else { job.account() };
        name.filter(|name| !name.is_empty())
    }

    pub(crate) fn noun(self) -> &'static str {
        if self == Self::User { "user" } else { "account" }
    }
}

impl Measure {
    pub(crate) const ALL: [Self; 3] = [Self::Jobs, Self::Cpus, Self::Gpus];

    /// What `job` has of it, in thousandths.
    pub(crate) fn of(self, job: &Job) -> u64 {
        let each = match self {
            Self::Jobs => 1000,
            Self::Cpus => job.request().total().cpu(),
            Self::Gpus => job.request().total().get(GPU),
        };
        each.saturating_mul(job.tasks().into())
    }

    pub(crate) fn noun(self) -> &'static str {
        match self {
            Self::Jobs => "job",
            Self::Cpus => "CPU",
            Self::Gpus => "GPU",
        }
    }
}

impl Cap {
    /// In its lowest week.
    pub(crate) fn least(&self) -> u64 {
        self.weeks.values().copied().min().unwrap_or(self.most)
    }

    /// The highest from `start` to `end`, so that a long job does not carry a low week's cap into a higher one.
    pub(crate) fn over(&self, start: Time, end: Time) -> u64 {
        let weeks = week_of(start)..=week_of(end);
        let own: Option<Vec<_>> = weeks.map(|week| self.weeks.get(&week).copied()).collect();
        own.and_then(|own| own.into_iter().max()).unwrap_or(self.most)
    }

    pub(crate) fn at(&self, time: Time) -> u64 {
        self.weeks.get(&week_of(time)).copied().unwrap_or(self.most)
    }
}

/// Weeks count from the log's time zero.
pub(crate) fn week_of(time: Time) -> i64 {
    time.as_millis().div_euclid(WEEK.as_millis().cast_signed())
}
