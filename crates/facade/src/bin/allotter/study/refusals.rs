//! What is in a job's way, in the words of its files.

use allotter::cluster::{Obstacle, Refusal};
use allotter::trace::Machine;
use allotter::{Cluster, Request};

use super::dates::Dates;
use crate::text;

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

pub(crate) fn licence_shortage(name: &str, asked: u64, free: u64) -> String {
    format!("it needs {asked} of the licence {name:?}, which has {free} free")
}
