//! What a job waits for or is refused for, in the words of its files.

use allotter::cluster::{Obstacle, Refusal};
use allotter::placement::Site;
use allotter::queue::Wait;
use allotter::sim::Job;
use allotter::trace::Machine;
use allotter::{Cluster, Request, Time};

use super::dates::Dates;
use crate::text;

/// Of more nodes or jobs, the rest are only counted.
const MOST_NAMED: usize = 4;

const NEVER: &str = "refused";

#[derive(Debug, Clone)]
pub(crate) struct Reason {
    /// One word, for a table.
    pub(crate) cause: &'static str,
    /// With no capital and no full stop.
    pub(crate) sentence: String,
}

impl Reason {
    /// `other` is the job that `wait` names. It leaves out the booking.
    pub(super) fn waiting(
        wait: &Wait,
        other: Option<&Job>,
        cluster: &Cluster,
        dates: &Dates,
    ) -> Self {
        let cause = match wait {
            Wait::Room { refusal, .. } => match refusal.obstacle() {
                Obstacle::Reserved { .. }
                | Obstacle::Pinned { .. }
                | Obstacle::Kept { .. }
                | Obstacle::ReservationClosed { .. }
                | Obstacle::ReservationShort { .. } => "reservation",
                Obstacle::CounterShort { .. } => "licence",
                _ => "room",
            },
            Wait::Parked { .. } => "room",
            Wait::Limit { .. } => "limit",
            Wait::Counter { .. } => "licence",
            Wait::Conditions { .. } => "reservation",
            _ => "turn",
        };
        Self { cause, sentence: sentence(wait, other, cluster, dates) }
    }

    /// With no `parents`, it waits for the throttle of its array.
    pub(super) fn parents(parents: &[&str]) -> Self {
        let sentence = match parents {
            [] => {
                return Self {
                    cause: "limit",
                    sentence: "its array may run only so many tasks at once".into(),
                };
            }
            [parent] => format!("it waits for job {parent} to end"),
            _ => format!("it waits for jobs {} to end", first_few(parents)),
        };
        Self { cause: "dependency", sentence }
    }

    pub(super) fn passed_over(rule: &str) -> Self {
        Self { cause: "limit", sentence: format!("it is passed over: {rule}") }
    }

    pub(super) fn never(
        refusal: &Refusal,
        parent: Option<&str>,
        cluster: &Cluster,
        dates: &Dates,
    ) -> Self {
        Self {
            cause: NEVER,
            sentence: format!("it can never start: {}", words(refusal, parent, cluster, dates)),
        }
    }

    pub(super) fn ready() -> Self {
        Self {
            cause: "nothing",
            sentence: "it fits now, and nothing that is modelled holds it back".into(),
        }
    }

    pub(super) fn held() -> Self {
        Self {
            cause: "hold",
            sentence: "it is not eligible: it is held, or waits for a time, a job or its partition"
                .into(),
        }
    }

    /// For a job that has been placed, or is out of the queue for a while.
    pub(super) fn displacing() -> Self {
        Self { cause: "room", sentence: "it waits for its nodes to be given up to it".into() }
    }

    /// The same, for a job that does not start if all run to their limits.
    pub(super) fn without_start(mut self) -> Self {
        if !self.is_final() {
            self.sentence += "; it has no start by limits, since jobs with no limit, holds or outages are in its way";
        }
        self
    }

    /// Whether the job can never start.
    pub(super) fn is_final(&self) -> bool {
        self.cause == NEVER
    }
}

fn sentence(wait: &Wait, other: Option<&Job>, cluster: &Cluster, dates: &Dates) -> String {
    let other = other.map_or("another job".to_owned(), |job| format!("job {}", job.label()));
    let show = |time| dates.show(time);
    let obstacle = |refusal| words(refusal, None, cluster, dates);
    match *wait {
        Wait::Room {
            refusal: ref refusal @ Refusal::NotNow { from: Some(from), .. },
            booking: None,
            ..
        } => {
            format!("{}; time limits leave room from {}", obstacle(refusal), show(from))
        }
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
