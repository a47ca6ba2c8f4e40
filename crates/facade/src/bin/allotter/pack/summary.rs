//! Each placement's figures over the seeds, as JSON and as a table.

use std::collections::BTreeMap;

use allotter::Ratio;
use allotter::sim::Packed;
use serde::Serialize;

use crate::output::table::Table;

/// Percentages are of the cluster's GPUs, and means over the seeds.
#[derive(Debug, Serialize)]
pub(super) struct Run<'a> {
    pub(super) placement: String,
    seeds: usize,
    load: f64,
    allocated_pct_at_full_load: f64,
    allocated_pct: f64,
    allocated_pct_min: f64,
    allocated_pct_max: f64,
    pods_placed: f64,
    pods_dropped: f64,
    pods_across_gpu_groups: f64,
    pub(super) free_pct: Free,
    /// What was allocated at a load of 0%, 1%, 2% and so on.
    #[serde(skip)]
    pub(super) curve: Vec<f64>,
    skipped: u64,
    skipped_by_reason: &'a BTreeMap<&'a str, u64>,
}

#[derive(Debug, Serialize)]
pub(super) struct Free {
    slivers: f64,
    cpu_or_memory: f64,
    model: f64,
    usable: f64,
}

impl Free {
    pub(super) const CAUSES: [&str; 4] =
        ["slivers on cards", "no CPU or memory beside", "wrong model", "still usable"];

    pub(super) fn parts(&self) -> [f64; Self::CAUSES.len()] {
        [self.slivers, self.cpu_or_memory, self.model, self.usable]
    }
}

impl<'a> Run<'a> {
    pub(super) fn new(
        placement: &str,
        load: Ratio,
        seeds: &[Packed],
        skipped: &'a BTreeMap<&'a str, u64>,
    ) -> Self {
        let mean =
            |figure: fn(&Packed) -> f64| seeds.iter().map(figure).sum::<f64>() / seeds.len() as f64;
        let allocated = || seeds.iter().map(|packed| 100.0 * packed.allocated());
        let loads = seeds.iter().map(|packed| packed.curve().len()).max().unwrap_or(0);
        let at = |load| {
            seeds
                .iter()
                .map(|packed| packed.curve().get(load).copied().unwrap_or(packed.allocated()))
                .sum::<f64>()
        };
        Self {
            placement: placement.to_owned(),
            seeds: seeds.len(),
            load: load.to_f64(),
            allocated_pct_at_full_load: mean(|packed| 100.0 * packed.allocated_at_full_load()),
            allocated_pct: mean(|packed| 100.0 * packed.allocated()),
            allocated_pct_min: allocated().fold(f64::INFINITY, f64::min),
            allocated_pct_max: allocated().fold(0.0, f64::max),
            pods_placed: mean(|packed| packed.placed() as f64),
            pods_dropped: mean(|packed| packed.dropped() as f64),
            pods_across_gpu_groups: mean(|packed| packed.straddles().groups() as f64),
            free_pct: Free {
                slivers: mean(|packed| 100.0 * packed.leftover().slivers()),
                cpu_or_memory: mean(|packed| 100.0 * packed.leftover().cpu_or_memory()),
                model: mean(|packed| 100.0 * packed.leftover().model()),
                usable: mean(|packed| 100.0 * packed.leftover().usable()),
            },
            curve: (0..loads).map(|load| 100.0 * at(load) / seeds.len() as f64).collect(),
            skipped: skipped.values().sum(),
            skipped_by_reason: skipped,
        }
    }
}

/// One column for each run.
pub(super) fn table(runs: &[Run<'_>]) -> Table {
    let mut table = Table::default();
    let Some(first) = runs.first() else { return table };
    let percents = |figure: &dyn Fn(&Run<'_>) -> f64| {
        runs.iter().map(|run| format!("{:.2}%", figure(run))).collect::<Vec<_>>()
    };
    table.row("placement", runs.iter().map(|run| run.placement.clone()));
    table.gap();
    if first.load > 1.0 {
        table.row("GPUs allocated at load 1", percents(&|run| run.allocated_pct_at_full_load));
    }
    table
        .row(&format!("GPUs allocated at load {}", first.load), percents(&|run| run.allocated_pct));
    if first.seeds > 1 {
        table.row("  worst seed", percents(&|run| run.allocated_pct_min));
        table.row("  best seed", percents(&|run| run.allocated_pct_max));
    }
    table.row("GPUs left free", percents(&|run| run.free_pct.parts().iter().sum()));
    for (index, cause) in Free::CAUSES.iter().enumerate() {
        table.row(&format!("  {cause}"), percents(&|run| run.free_pct.parts()[index]));
    }
    table.row("pods placed", runs.iter().map(|run| format!("{:.0}", run.pods_placed)));
    if runs.iter().any(|run| run.pods_across_gpu_groups > 0.0) {
        table.row(
            "  across GPU groups",
            runs.iter().map(|run| format!("{:.0}", run.pods_across_gpu_groups)),
        );
    }
    table.row("pods dropped", runs.iter().map(|run| format!("{:.0}", run.pods_dropped)));
    for (reason, count) in first.skipped_by_reason {
        table.row(&format!("skipped: {reason}"), runs.iter().map(|_| count.to_string()));
    }
    table
}
