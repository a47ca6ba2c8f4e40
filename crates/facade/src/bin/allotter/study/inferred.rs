//! What the record shows of a site and its files do not say, as it bears on a replay.

use std::collections::BTreeMap;
use std::sync::Arc;

use allotter::resource_types::Kind;
use allotter::sim::Job;
use allotter::{Cluster, GPU, Interval, Ratio, Resource, Span, Time};
use hashbrown::HashMap;
use serde::Serialize;

use super::node_choice::NodeChoice;
use crate::text;

pub(crate) const WEEK: Span = Span::from_hours(7 * 24);

#[derive(Debug, Clone, Default)]
pub(crate) struct Inferred {
    pub(crate) outages: Vec<Outage>,
    pub(crate) lost_capacity: Vec<LostCapacity>,
    /// The lane of the job of each line, unless that is 0. A lane is the nodes that some jobs may use.
    pub(crate) lanes: HashMap<u64, usize>,
    /// For each [`Owner`], by name.
    pub(crate) caps: [HashMap<String, Vec<Cap>>; 2],
    /// For how long the job of each line was not eligible.
    pub(crate) holds: HashMap<u64, Span>,
}

/// A time in which no job started, though some could have.
#[derive(Debug, Clone, Copy)]
pub(crate) struct Outage {
    pub(crate) during: Interval,
    /// The last part of it, into which the limit of no earlier job reached. The scheduler then knew of that part beforehand.
    pub(crate) announced: Option<Interval>,
}

/// A time in which some jobs could use only part of their nodes.
#[derive(Debug, Clone)]
pub(crate) struct LostCapacity {
    pub(crate) during: Interval,
    /// The share of the nodes that was in use at the peak.
    pub(crate) left: Ratio,
    /// The number of the lane, which is 0 for the whole machine.
    pub(crate) lane: usize,
    /// `None` for the whole machine, or nodes that no partition names.
    pub(crate) partition: Option<String>,
    /// What an explanation says of its CPUs and of its GPUs. These name the caps that stand for the lane's losses.
    pub(crate) reasons: [Arc<str>; 2],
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
    weeks: BTreeMap<i64, u64>,
    /// What an explanation says of it.
    reason: Arc<str>,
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

    /// Each loss of capacity as a cap on CPUs and one on GPUs: its name, when it binds, and the share that is left.
    pub(crate) fn shortages(&self) -> impl Iterator<Item = (Arc<str>, Interval, Ratio)> {
        self.lost_capacity
            .iter()
            .flat_map(|loss| loss.reasons.clone().map(|name| (name, loss.during, loss.left)))
    }

    /// For how long some nodes or other have lost capacity.
    pub(crate) fn time_with_less(&self) -> Span {
        let mut all: Vec<_> = self.lost_capacity.iter().map(|loss| loss.during).collect();
        all.sort_unstable();
        let (mut total, mut counted_to) = (Span::ZERO, Time::MIN);
        for during in all {
            total += during.end().saturating_since(during.start().max(counted_to));
            counted_to = counted_to.max(during.end());
        }
        total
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
        let losses = self.lost_capacity.iter().map(|loss| (loss.lane, (&loss.reasons, None)));
        let mut by_lane: HashMap<_, _> = losses.collect();
        move |mut job| {
            let Some(line) = job.line() else { return job };
            let start = job.recorded_start().unwrap_or(job.submit_time());
            let end = start.saturating_add(job.run_time());
            for (owner, all) in
                Owner::ALL.into_iter().zip(&self.caps).filter(|(_, all)| !all.is_empty())
            {
                for cap in owner.of(&job).and_then(|name| all.get(name)).into_iter().flatten() {
                    let share = Ratio::new(cap.measure.of(&job), cap.over(start, end));
                    job = job.with_cap(Arc::clone(&cap.reason), share.unwrap_or(Ratio::ONE));
                }
            }
            let own = self.lanes.get(&line).copied();
            for lane in own.into_iter().chain([0]) {
                let Some((reasons, capacity)) = by_lane.get_mut(&lane) else { continue };
                let choice = || {
                    if lane == 0 { NodeChoice::default() } else { NodeChoice::of(job.request()) }
                };
                let capacity: &Resource =
                    capacity.get_or_insert_with(|| choice().capacity(cluster));
                let total = job.request().total();
                for (kind, reason) in [Kind::CPU, GPU].into_iter().zip(*reasons) {
                    if let Some(share) = Ratio::new(total.get(kind), capacity.get(kind))
                        .filter(|&own| own > Ratio::ZERO)
                    {
                        job = job.with_cap(Arc::clone(reason), share);
                    }
                }
            }
            match self.holds.get(&line).filter(|_| with_holds) {
                Some(&hold) => job.with_hold(hold),
                None => job,
            }
        }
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

    /// What each task of `job` has of it, in thousandths.
    pub(crate) fn of(self, job: &Job) -> u64 {
        match self {
            Self::Jobs => 1000,
            Self::Cpus => job.request().total().cpu(),
            Self::Gpus => job.request().total().get(GPU),
        }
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
    pub(crate) fn new(
        owner: Owner,
        name: &str,
        measure: Measure,
        most: u64,
        weeks: BTreeMap<i64, u64>,
    ) -> Self {
        let (owner, amount) = (owner.noun(), text::counted(most as f64 / 1000.0, measure.noun()));
        let reason =
            format!("{owner} {name:?} is at a cap of at most {amount}, inferred from the record");
        Self { measure, most, weeks, reason: reason.into() }
    }

    /// In its lowest week.
    pub(crate) fn least(&self) -> u64 {
        self.weeks.values().copied().min().unwrap_or(self.most)
    }

    /// The highest from `start` to `end`, so that a long job does not carry a low week's cap into a higher one.
    pub(crate) fn over(&self, start: Time, end: Time) -> u64 {
        let higher = |highest: u64, week| Some(highest.max(*self.weeks.get(&week)?));
        (week_of(start)..=week_of(end)).try_fold(0, higher).unwrap_or(self.most)
    }

    pub(crate) fn at(&self, time: Time) -> u64 {
        self.weeks.get(&week_of(time)).copied().unwrap_or(self.most)
    }
}

/// Weeks count from the log's time zero.
pub(crate) fn week_of(time: Time) -> i64 {
    time.as_millis().div_euclid(WEEK.as_millis().cast_signed())
}
