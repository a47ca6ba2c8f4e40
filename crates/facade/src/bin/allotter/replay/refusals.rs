//! What is in a job's way, in the words of its files.

use allotter::Cluster;
use allotter::cluster::{Obstacle, Refusal};

use super::dates::Dates;
use super::licences;

/// `parent` is the id of the job that is to blame, if one is. The library knows it only by a number, and speaks of labels and
/// counters where files have features and licences.
pub(super) fn words(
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
            licences::shortage(counter, *asked, *available)
        }
        (obstacle, _) => obstacle.display(cluster.schema(), |time| dates.show(time)).to_string(),
    }
}
