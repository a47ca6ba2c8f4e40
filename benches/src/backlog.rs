//! Large workloads against a tenth of themselves, and deep backfilling against shallow.

use crate::Suite;
use crate::replay::EASY;
use crate::workloads::{Size, Workload};

/// The start of a row's name, the command's flags, and how many times as long ten times the work may take.
type Task = (&'static str, &'static str, f64);

const REPLAY: Task = ("replay", EASY, 15.0);
const BEST_FIT: Task = ("pack best-fit", "pack --placement best-fit", 15.0);
const FRAG: Task = ("pack frag", "pack --placement frag --seeds 1", 30.0);

const BACKLOG: Workload = Workload::site(1000, 30_000, 1.2);

/// Each task has a workload, and then a tenth of it.
const GROWTH: [(Task, Workload, Workload); 6] = [
    (REPLAY, Workload::Array { tasks: 100_000 }, Workload::Array { tasks: 10_000 }),
    (REPLAY, Workload::site(1000, 300_000, 1.2), BACKLOG),
    (REPLAY, Workload::site(10_000, 500_000, 0.85), Workload::site(1000, 50_000, 0.85)),
    (BEST_FIT, Workload::Pods { copies: 10 }, Workload::Pods { copies: 1 }),
    (FRAG, Workload::Pods { copies: 10 }, Workload::Pods { copies: 1 }),
    (
        FRAG,
        Workload::Shares { nodes: 1000, jobs: 10_000 },
        Workload::Shares { nodes: 100, jobs: 1000 },
    ),
];

const EXPORTED: Workload = Workload::SlurmSite(Size::new(1000, 600_000, 0.9));

pub(crate) fn rows(suite: &mut Suite) {
    for ((label, flags, times), larger, smaller) in GROWTH {
        let row = suite
            .row(&format!("{label} {larger}"), "self, a tenth", 1.0 / times, move || {
                Ok([larger.run(flags)?, smaller.run(flags)?])
            })
            .needs(larger.needs());
        if matches!(larger, Workload::Shares { .. }) {
            row.only_by_name();
        }
    }
    suite
        .row(&format!("replay {BACKLOG} at depth 500"), "self, depth 1", 0.1, || {
            Ok([BACKLOG.run(&format!("{EASY} --depth 500"))?, BACKLOG.run(EASY)?])
        })
        .needs(BACKLOG.needs());
    suite
        .row(&format!("replay {EXPORTED}"), "self, under easy", 0.1, || {
            Ok([EXPORTED.run("replay")?, EXPORTED.run(EASY)?])
        })
        .needs(EXPORTED.needs());
}
