//! What a job waits for or is refused for, in the words of its files.

use allotter::cluster::{Obstacle, Refusal};
use allotter::node::NodeStatus;
use allotter::placement::Site;
use allotter::queue::Wait;
use allotter::sim::Job;
use allotter::trace::Machine;
use allotter::{Cluster, Request, Time};

use super::dates::Dates;
use crate::text;

/// Of more nodes or jobs, the rest are only counted.
const MOST_NAMED: usize = 4;

/// Where a reason leaves a job, in the order in which such jobs are listed.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Standing {
    Starting,
    Queued,
    Refused,
    Held,
}

#[derive(Debug, Clone)]
pub(crate) struct Reason {
    /// One word, for a table.
    pub(crate) cause: &'static str,
    /// With no capital and no full stop.
    pub(crate) sentence: String,
    pub(super) standing: Standing,
}

impl Reason {
    /// `other` is the job that `wait` names. It leaves out when the job could start.
    pub(super) fn waiting(
        wait: &Wait,
        other: Option<&Job>,
        cluster: &Cluster,
        dates: &Dates,
    ) -> Self {
        let cause = match wait {
            Wait::Room { refusal, .. } => cause_of(refusal),
            Wait::Parked { .. } => "room",
            Wait::Limit { .. } => "limit",
            Wait::Counter { .. } => "licence",
            Wait::Conditions { .. } => "reservation",
            _ => "turn",
        };
        Self::queued(cause, sentence(wait, other, cluster, dates))
    }

    /// With no `parents`, it waits for the throttle of its array.
    pub(super) fn parents(parents: &[&str]) -> Self {
        match parents {
            [] => Self::queued("limit", "its array may run only so many tasks at once".into()),
            _ => Self::queued("dependency", format!("it waits for {} to end", jobs(parents))),
        }
    }

    pub(super) fn passed_over(rule: &str) -> Self {
        Self::queued("limit", format!("it is passed over: {rule}"))
    }

    /// For a job that an `idle` cluster refuses too.
    pub(super) fn even_when_idle(refusal: &Refusal, idle: &Cluster, dates: &Dates) -> Self {
        let obstacle = words(refusal, None, idle, dates);
        match *refusal {
            Refusal::NotNow { from: Some(from), .. } if from > idle.now() => Self::queued(
                "reservation",
                format!("reservations leave it no room before {}: {obstacle}", dates.show(from)),
            ),
            _ if idle.nodes().all(|node| node.status() == NodeStatus::Open) => {
                Self::queued(cause_of(refusal), obstacle)
            }
            _ => Self::queued(
                "outage",
                format!("it does not fit on the nodes that are in service: {obstacle}"),
            ),
        }
    }

    pub(super) fn never(
        refusal: &Refusal,
        parent: Option<&str>,
        cluster: &Cluster,
        dates: &Dates,
    ) -> Self {
        let sentence = format!("it can never start: {}", words(refusal, parent, cluster, dates));
        Self { cause: "refused", sentence, standing: Standing::Refused }
    }

    /// For a job that has been placed, in the room of these `victims` if it has any.
    pub(super) fn placed(victims: &[&str]) -> Self {
        let (cause, sentence) = match victims {
            [] => ("nothing", "it fits now, and nothing that is modelled holds it back".into()),
            _ => ("preemption", format!("it starts by stopping {}", jobs(victims))),
        };
        Self { cause, sentence, standing: Standing::Starting }
    }

    pub(super) fn held() -> Self {
        let sentence =
            "it is not eligible: it is held, or waits for a time, a job or its partition".into();
        Self { cause: "hold", sentence, standing: Standing::Held }
    }

    /// The same, for a job that does not start if all run to their limits.
    pub(super) fn without_start(mut self) -> Self {
        if self.standing == Standing::Queued {
            self.sentence += "; it has no start by limits, since jobs with no limit, holds or outages are in its way";
        }
        self
    }

    fn queued(cause: &'static str, sentence: String) -> Self {
        Self { cause, sentence, standing: Standing::Queued }
    }
}

fn cause_of(refusal: &Refusal) -> &'static str {
    match refusal.obstacle() {
        Obstacle::Reserved { .. }
        | Obstacle::Pinned { .. }
        | Obstacle::Kept { .. }
        | Obstacle::ReservationClosed { .. }
        | Obstacle::ReservationShort { .. } => "reservation",
        Obstacle::CounterShort { .. } => "licence",
        _ => "room",
    }
}

/// Such as `job 7`, or `jobs 7, 8`.
fn jobs(labels: &[&str]) -> String {
    format!("{} {}", if labels.len() == 1 { "job" } else { "jobs" }, first_few(labels))
}

fn sentence(wait: &Wait, other: Option<&Job>, cluster: &Cluster, dates: &Dates) -> String {
    let other = other.map_or("another job".to_owned(), |job| format!("job {}", job.label()));
    let show = |time| dates.show(time);
    let obstacle = |refusal| words(refusal, None, cluster, dates);
    match *wait {
        Wait::Room { ref refusal, .. } => obstacle(refusal),
        Wait::Turn { ref tenant, ref user, ref refusal, .. } => {
            let room = refusal.as_ref().map_or("it fits".to_owned(), obstacle);
            let user = user.as_ref().map(|user| format!("user {user:?} of ")).unwrap_or_default();
            format!("{room}; it is the turn of {user}tenant {tenant:?}, with {other}")
        }
        Wait::Counter { ref counter, asked, free, behind, from, .. } => {
            let first = behind.map(|_| format!("; {other} goes first"));
            let booked =
                from.map(|from| format!("; it is booked on its licences for {}", show(from)));
            licence_shortage(counter, asked, free)
                + &first.unwrap_or_default()
                + &booked.unwrap_or_default()
        }
        Wait::Behind { .. } => format!("it fits, but may not pass {other}"),
        Wait::WouldDelay { due, .. } | Wait::Booked { delays: Some((_, due)), .. } => match due {
            Time::MAX => {
                format!("it fits, but would delay {other}, which waits for jobs with no limit")
            }
            due => format!("it fits, but would delay {other}, which is due at {}", show(due)),
        },
        Wait::Booked { .. } => "it fits, but would delay earlier jobs".to_owned(),
        _ => wait.display(cluster.schema(), show).to_string(),
    }
}

/// `parent` is the id of the job that is to blame, if one is. The library knows it only by a number, and speaks of labels and
/// counters where files have features and licences.
pub(crate) fn words(
    refusal: &Refusal,
    parent: Option<&str>,
    cluster: &Cluster,
    dates: &Dates,
) -> String {
    match (refusal.obstacle(), parent) {
        (Obstacle::DependencyFailed { .. }, Some(parent)) => {
            format!("it is after job {parent}, which can never start")
        }
        (_, Some(parent)) => format!("it is after job {parent}, which never ends"),
        (Obstacle::NoLabels { selector, .. }, _) => {
            format!("no eligible node has the features for its constraint {selector:?}")
        }
        (Obstacle::CounterShort { counter, asked, available, .. }, _) if refusal.is_never() => {
            format!("it needs {asked} of the licence {counter:?}, which has {available} in all")
        }
        (Obstacle::CounterShort { counter, asked, available, .. }, _) => {
            licence_shortage(counter, *asked, *available)
        }
        (obstacle, _) => obstacle.display(cluster.schema(), |time| dates.show(time)).to_string(),
    }
}

/// The licences that a job needs, such as `solver:2 and cad:1`; `None` if the job needs none.
pub(crate) fn licences(
    request: &Request,
    machine: Option<&Machine>,
    cluster: &Cluster,
) -> Option<String> {
    let needed = machine?.licences().filter_map(|(name, _)| {
        let id = cluster.counter(name)?.id;
        let (_, count) = request.charges().find(|&(counter, _)| counter == id)?;
        Some(format!("{name}:{count}"))
    });
    Some(text::list(needed, "and")).filter(|all| !all.is_empty())
}

fn licence_shortage(name: &str, asked: u64, free: u64) -> String {
    format!("it needs {asked} of the licence {name:?}, which has {free} free")
}

pub(super) fn place(sites: &[Site], cluster: &Cluster) -> String {
    let mut nodes: Vec<_> = text::nodes(sites, cluster).collect();
    nodes.sort_unstable();
    nodes.dedup();
    first_few(&nodes)
}

fn first_few(names: &[&str]) -> String {
    match names.split_at_checked(MOST_NAMED) {
        Some((first, rest @ [_, ..])) => format!("{} and {} more", first.join(", "), rest.len()),
        _ => names.join(", "),
    }
}
