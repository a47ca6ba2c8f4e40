//! Replays that use the scheduler's features: against a tenth of the work, and against a replay that uses none.

use anyhow::Result;

use crate::replay::EASY;
use crate::workloads::{Mix, Size, Workload};
use crate::{Side, Suite};

const BUSY: Size = Size::new(100, 5000, 0.95);
const OVERLOADED: Size = Size::new(100, 5000, 1.3);
const SMALL_OVERLOADED: Size = Size::new(50, 2000, 1.3);

/// What is ten times as large on our side of a row.
#[derive(Clone, Copy)]
enum Tenfold {
    Jobs,
    NodesAndJobs,
}

/// How long the larger replay may take. One that may take minutes is measured only by name.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Takes {
    Seconds,
    Minutes,
}

/// Each mix has its smaller size.
const GROWTH: [(Mix, Size, Tenfold, Takes); 9] = [
    (Mix::PLAIN, BUSY, Tenfold::NodesAndJobs, Takes::Seconds),
    (Mix::PINNED, BUSY, Tenfold::NodesAndJobs, Takes::Seconds),
    (Mix::POOLED_UNIQUE, BUSY, Tenfold::NodesAndJobs, Takes::Seconds),
    (Mix::PARTITIONS, OVERLOADED, Tenfold::NodesAndJobs, Takes::Minutes),
    (Mix::MANY_GUARANTEES, OVERLOADED, Tenfold::NodesAndJobs, Takes::Minutes),
    (Mix::EVERYTHING, SMALL_OVERLOADED, Tenfold::Jobs, Takes::Minutes),
    (Mix::PREEMPT, SMALL_OVERLOADED, Tenfold::Jobs, Takes::Minutes),
    (Mix::SLURM_USERS, SMALL_OVERLOADED, Tenfold::Jobs, Takes::Minutes),
    (Mix::TEAM_LIMITS, Size::new(50, 20_000, 1.3), Tenfold::Jobs, Takes::Minutes),
];

const AGAINST_PLAIN: [Mix; 9] = [
    Mix::UNIQUE,
    Mix::HARDWARE,
    Mix::RECLAIM,
    Mix::POOLED,
    Mix::SPOT,
    Mix::LIMITS,
    Mix::SLURM_FEW_SHAPES,
    Mix::UNLIKE_NODES,
    Mix::NO_LIMITS,
];

/// Each mix with a reservation, and the same without.
const RESERVED: [(Mix, Mix); 3] =
    [(Mix::POOLED, Mix::PLAIN), (Mix::PINNED, Mix::PLAIN), (Mix::POOLED_UNIQUE, Mix::UNIQUE)];
const LARGE_BUSY: Size = Size::new(1000, 50_000, 0.95);

pub(crate) fn rows(suite: &mut Suite) {
    for (mix, smaller, tenfold, takes) in GROWTH {
        let nodes = match tenfold {
            Tenfold::Jobs => smaller.nodes,
            Tenfold::NodesAndJobs => 10 * smaller.nodes,
        };
        let larger = Size { nodes, jobs: 10 * smaller.jobs, ..smaller };
        let workload = Workload::Mixed(mix, larger);
        let sides = move || Ok([replay(mix, larger)?, replay(mix, smaller)?]);
        let row = suite
            .row(&format!("replay {workload}"), "self, a tenth", 1.0 / 15.0, sides)
            .needs(workload.needs());
        if takes == Takes::Minutes {
            row.only_by_name();
        }
    }
    for (mix, without) in RESERVED {
        let workload = Workload::Mixed(mix, LARGE_BUSY);
        let sides = move || Ok([replay(mix, LARGE_BUSY)?, replay(without, LARGE_BUSY)?]);
        suite
            .row(
                &format!("replay {workload}, and its baseline"),
                "self, no reservation",
                0.2,
                sides,
            )
            .needs(workload.needs());
    }
    for mix in AGAINST_PLAIN {
        let workload = Workload::Mixed(mix, BUSY);
        let sides = move || Ok([replay(mix, BUSY)?, replay(Mix::PLAIN, BUSY)?]);
        suite.row(&format!("replay {workload}"), "self, plain", 0.1, sides).needs(workload.needs());
    }
}

fn replay(mix: Mix, size: Size) -> Result<Side> {
    Workload::Mixed(mix, size).run(if mix.is_slurm_export { "replay --queue slurm" } else { EASY })
}
