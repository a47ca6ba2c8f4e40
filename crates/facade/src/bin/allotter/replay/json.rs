//! The object of `--json`.

use allotter::Interval;
use serde::Serialize;

use crate::study::{Calibration, Comparison, Inferred, Measure, Owner, Run, Study};

#[derive(Serialize)]
pub(super) struct Output<'a> {
    runs: Vec<Compared<'a>>,
    /// `None` unless the study is calibrated.
    #[serde(skip_serializing_if = "Option::is_none")]
    inferred: Option<Listed<'a>>,
}

#[derive(Serialize)]
struct Compared<'a> {
    #[serde(flatten)]
    run: &'a Run,
    #[serde(skip_serializing_if = "Option::is_none")]
    baseline: Option<&'a Run>,
}

#[derive(Serialize)]
struct Listed<'a> {
    outages: Vec<Loss<'a>>,
    lost_capacity: Vec<Loss<'a>>,
    caps: Vec<ListedCap<'a>>,
    held_jobs: usize,
}

/// A share of the machine, or of a partition, that is out of service.
#[derive(Serialize)]
struct Loss<'a> {
    start_s: f64,
    end_s: f64,
    share: f64,
    partition: Option<&'a str>,
}

#[derive(Serialize)]
struct ListedCap<'a> {
    owner: Owner,
    name: &'a str,
    on: Measure,
    /// Over all weeks.
    least: f64,
    most: f64,
}

impl<'a> Output<'a> {
    pub(super) fn new(study: &'a Study<'_>) -> Self {
        let compared = |Comparison { baseline, runs, .. }: &'a Comparison| {
            runs.iter().map(|run| Compared { run, baseline: baseline.as_ref() })
        };
        let inferred = match &study.calibration {
            Calibration::Found(inferred) => Some(Listed::new(inferred)),
            _ => None,
        };
        Self { runs: study.comparisons.iter().flat_map(compared).collect(), inferred }
    }
}

impl<'a> Listed<'a> {
    fn new(inferred: &'a Inferred) -> Self {
        let loss = |during: Interval, share| Loss {
            start_s: during.start().as_secs_f64(),
            end_s: during.end().as_secs_f64(),
            share,
            partition: None,
        };
        let caps = inferred.listed_caps().into_iter().map(|(owner, name, cap)| {
            let [least, most] = [cap.least(), cap.most].map(|milli| milli as f64 / 1000.0);
            ListedCap { owner, name, on: cap.measure, least, most }
        });
        Self {
            outages: inferred.pauses().map(|during| loss(during, 1.0)).collect(),
            lost_capacity: inferred
                .lost_capacity
                .iter()
                .map(|one| Loss {
                    partition: one.partition.as_deref(),
                    ..loss(one.during, 1.0 - one.left.to_f64())
                })
                .collect(),
            caps: caps.collect(),
            held_jobs: inferred.holds.len(),
        }
    }
}
