//! What the rounds of one row come to: a ratio, its interval, and whether that meets the target.

use serde::{Deserialize, Serialize};

use super::{FEWEST_ROUNDS, MOST_ROUNDS};

/// Student's t for a two-sided interval of 95%, from the fewest rounds to the most.
const STUDENT: [f64; MOST_ROUNDS - FEWEST_ROUNDS + 1] = [4.303, 3.182, 2.776, 2.571, 2.447, 2.365];

/// A row as `measure` lists it.
#[derive(Debug, Serialize, Deserialize)]
pub(super) struct Question {
    #[serde(rename = "crate")]
    pub(super) package: String,
    pub(super) name: String,
    pub(super) peer: String,
    pub(super) target: f64,
    #[serde(skip_serializing)]
    pub(super) listing: Listing,
}

/// What it takes for a row to be measured.
#[derive(Debug, Clone, Copy, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(super) enum Listing {
    Headline,
    All,
    Peers,
    /// A name that matches no other row.
    Name,
}

#[derive(Debug, Clone, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(super) enum Round {
    /// Our nanoseconds, and the peer's.
    Times([f64; 2]),
    Missing(String),
    Error(String),
}

#[derive(Debug, Serialize)]
pub(super) struct Row {
    #[serde(flatten)]
    pub(super) question: Question,
    pub(super) ours_ns: Option<f64>,
    pub(super) peer_ns: Option<f64>,
    pub(super) ratio: Option<f64>,
    pub(super) interval: Option<[f64; 2]>,
    rounds: usize,
    /// `met`, `missed`, `draw`, `skipped` or `failed`.
    pub(super) result: &'static str,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(super) needs: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(super) error: Option<String>,
}

impl Row {
    /// Noise multiplies a time, so means and the interval are of logarithms.
    pub(super) fn new(question: Question, rounds: &[Round]) -> Self {
        let empty = Self {
            question,
            ours_ns: None,
            peer_ns: None,
            ratio: None,
            interval: None,
            rounds: 0,
            result: "failed",
            needs: None,
            error: None,
        };
        let mut logs = Vec::new();
        for round in rounds {
            match round {
                Round::Times(times) => logs.push(times.map(f64::ln)),
                Round::Missing(what) => {
                    return Self { result: "skipped", needs: Some(what.clone()), ..empty };
                }
                Round::Error(error) => return Self { error: Some(error.clone()), ..empty },
            }
        }
        let count = logs.len() as f64;
        let [ours, theirs] =
            [0, 1].map(|side| logs.iter().map(|pair| pair[side]).sum::<f64>() / count);
        let ratio = theirs - ours;
        let squares: f64 = logs.iter().map(|[ours, theirs]| (theirs - ours - ratio).powi(2)).sum();
        let margin = STUDENT[logs.len() - FEWEST_ROUNDS] * (squares / (count - 1.0) / count).sqrt();
        let [low, high] = [ratio - margin, ratio + margin].map(f64::exp);
        Self {
            ours_ns: Some(ours.exp()),
            peer_ns: Some(theirs.exp()),
            ratio: Some(ratio.exp()),
            interval: Some([low, high]),
            rounds: logs.len(),
            result: match empty.question.target {
                target if target < low => "met",
                target if target > high => "missed",
                _ => "draw",
            },
            ..empty
        }
    }
}

#[cfg(test)]
impl Question {
    pub(super) fn named(name: &str) -> Self {
        let [package, name, peer] = ["leaf", name, "rust"].map(String::from);
        Self { package, name, peer, target: 2.0, listing: Listing::Headline }
    }
}
