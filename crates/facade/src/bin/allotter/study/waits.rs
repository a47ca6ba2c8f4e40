//! Waits and their causes, under the keys that the JSON gives them.

use allotter::resource_types::Kind;
use allotter::sim::{Cause, Figures, Summary};
use allotter::{GPU, Span};
use serde::{Serialize, Serializer};

/// It stands for every type of resource past the GPUs.
const OTHER_GRES: Kind = Kind::new(3);

/// Each cause, its key, and what a job waits for.
pub(crate) const CAUSES: [(Cause, &str, &str); 12] = [
    (Cause::Short(GPU), "gpus", "GPUs"),
    (Cause::Short(Kind::CPU), "cpus", "CPUs"),
    (Cause::Short(Kind::MEMORY), "memory", "memory"),
    (Cause::Fragmentation, "fragmentation", "fragmentation"),
    (Cause::Limit, "limit", "a limit"),
    (Cause::Reservation, "reservation", "a reservation"),
    (Cause::Turn, "turn", "another job's turn"),
    (Cause::Outage, "outage", "an outage"),
    (Cause::Licence, "licence", "a licence"),
    (Cause::Short(OTHER_GRES), "other_gres", "another generic resource"),
    (Cause::Hold, "hold", "an inferred hold"),
    (Cause::Restart, "restart", "starting over"),
];

/// Those of a run or a group.
#[derive(Debug, Clone, Serialize)]
pub(crate) struct JobWaits {
    pub(crate) jobs: u64,
    pub(crate) total_wait_s: f64,
    pub(crate) mean_wait_s: f64,
    pub(crate) p50_wait_s: f64,
    pub(crate) p90_wait_s: f64,
    pub(crate) p99_wait_s: f64,
    pub(crate) max_wait_s: f64,
}

/// Those of some of its jobs.
#[derive(Debug, Clone, Serialize)]
pub(crate) struct Waits {
    pub(crate) jobs: u64,
    pub(crate) mean_s: f64,
    pub(crate) p50_s: f64,
    pub(crate) p90_s: f64,
    pub(crate) p99_s: f64,
    pub(crate) max_s: f64,
}

/// The share of all waiting that is due to each of [`CAUSES`].
#[derive(Debug, Clone)]
pub(crate) struct Causes(pub(crate) [f64; CAUSES.len()]);

impl From<Summary> for Waits {
    fn from(times: Summary) -> Self {
        let [p50_s, p90_s, p99_s, max_s] =
            [times.p50(), times.p90(), times.p99(), times.max()].map(Span::as_secs_f64);
        Self { jobs: times.count(), mean_s: times.mean_secs(), p50_s, p90_s, p99_s, max_s }
    }
}

impl From<Summary> for JobWaits {
    fn from(times: Summary) -> Self {
        let Waits {
            jobs,
            mean_s: mean_wait_s,
            p50_s: p50_wait_s,
            p90_s: p90_wait_s,
            p99_s: p99_wait_s,
            max_s: max_wait_s,
        } = times.into();
        Self {
            jobs,
            total_wait_s: times.total_secs(),
            mean_wait_s,
            p50_wait_s,
            p90_wait_s,
            p99_wait_s,
            max_wait_s,
        }
    }
}

impl From<&JobWaits> for Waits {
    fn from(all: &JobWaits) -> Self {
        Self {
            jobs: all.jobs,
            mean_s: all.mean_wait_s,
            p50_s: all.p50_wait_s,
            p90_s: all.p90_wait_s,
            p99_s: all.p99_wait_s,
            max_s: all.max_wait_s,
        }
    }
}

impl Causes {
    pub(crate) fn new(figures: &Figures) -> Self {
        let whole = figures.causes().map(|(_, seconds)| seconds).sum();
        let seconds = |cause| {
            let is_its = |&(own, _): &(Cause, f64)| match own {
                Cause::Short(kind) => cause == Cause::Short(kind.min(OTHER_GRES)),
                _ => cause == own,
            };
            figures.causes().filter(is_its).fold(0.0, |sum, (_, seconds)| sum + seconds)
        };
        Self(CAUSES.map(|(cause, ..)| share(seconds(cause), whole)))
    }

    pub(crate) fn share(&self, cause: Cause) -> f64 {
        CAUSES.iter().position(|own| own.0 == cause).map_or(0.0, |index| self.0[index])
    }

    /// Those that have a share, the largest first.
    pub(crate) fn ranked(&self) -> Vec<(Cause, &'static str, f64)> {
        let all = CAUSES.iter().zip(self.0).map(|(&(cause, _, name), share)| (cause, name, share));
        let mut all: Vec<_> = all.filter(|&(.., share)| share > 0.0).collect();
        all.sort_by(|one, other| other.2.total_cmp(&one.2));
        all
    }
}

impl Serialize for Causes {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_map(CAUSES.iter().map(|(_, key, _)| key).zip(self.0))
    }
}

pub(crate) fn share(part: f64, whole: f64) -> f64 {
    if whole > 0.0 { part / whole } else { 0.0 }
}
