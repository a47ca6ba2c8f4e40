//! What came of each run, as the JSON has it.

use std::collections::BTreeMap;

use allotter::sim::Figures;
use allotter::{GPU, Ratio, Resource, Tier};
use serde::Serialize;

use super::explain::Step;
use super::groups::{Agreement, Group};
use super::history::History;
use super::scenario::Scenario;
use super::waits::{Causes, JobWaits, Waits};
use super::what_if::Change;
use crate::policies::QueueName;

const FEW_STEPS: usize = 4;

/// The runs of one queue and placement.
#[derive(Debug)]
pub(super) struct Comparison {
    /// `None` if the one run is no what-if, or the baseline could not be played.
    pub(super) baseline: Option<Run>,
    /// There is at least one.
    pub(super) runs: Vec<Run>,
}

#[derive(Debug, Clone, Serialize)]
pub(super) struct Run {
    pub(super) queue: &'static str,
    pub(super) placement: String,
    pub(super) nodes: usize,
    pub(super) cpus: f64,
    memory_bytes: u64,
    pub(super) gpus: f64,
    pub(super) scale_nodes: f64,
    pub(super) scale_load: f64,
    #[serde(flatten)]
    pub(super) waits: JobWaits,
    skipped: u64,
    pub(super) skipped_by_reason: BTreeMap<String, u64>,
    pub(super) cut_at_limit: u64,
    pub(super) causes: Causes,
    pub(super) mean_bounded_slowdown: f64,
    pub(super) makespan_s: f64,
    pub(super) utilisation: f64,
    pub(super) gpu_utilisation: f64,
    start_checksum: u64,
    guaranteed_waits: Waits,
    pub(super) reserved_waits: Waits,
    pub(super) opportunistic_waits: Waits,
    recorded_waits: Waits,
    pub(super) preemptions: u64,
    pub(super) interruptions: u64,
    pub(super) work_lost_cpu_s: f64,
    pub(super) idle_won_back: f64,
    pub(super) locality: Locality,
    pub(super) straddled: Straddled,
    pub(super) executors: Executors,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(super) groups: Option<Vec<Group>>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(super) explanation: Option<Vec<Step>>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(super) sizing: Option<Sizing>,
    #[serde(skip)]
    pub(super) change: Change,
    #[serde(skip)]
    pub(super) capacity: Resource,
    /// How many jobs could never start, and how many reservations were refused.
    #[serde(skip)]
    pub(super) refused: u64,
    #[serde(skip)]
    pub(super) refused_reservations: usize,
    /// By group.
    #[serde(skip)]
    pub(super) agreements: Vec<(String, Agreement)>,
    #[serde(skip)]
    pub(super) history: Option<History>,
    #[serde(skip)]
    pub(super) warnings: Vec<String>,
}

/// What `--size-for` found.
#[derive(Debug, Clone, Serialize)]
pub(super) struct Sizing {
    pub(super) target: String,
    pub(super) met: bool,
    pub(super) scale_nodes: Option<f64>,
    pub(super) copies: Option<u32>,
    pub(super) replays: u32,
    pub(super) obstacle: Option<String>,
}

#[derive(Debug, Clone, Serialize)]
pub(super) struct Locality {
    pub(super) host: u64,
    pub(super) rack: u64,
    any: u64,
}

#[derive(Debug, Clone, Serialize)]
pub(super) struct Straddled {
    pub(super) gpu_groups: u64,
    pub(super) racks: u64,
    pub(super) blocks: u64,
}

#[derive(Debug, Clone, Serialize)]
pub(super) struct Executors {
    pub(super) launched: u64,
    pub(super) target_met: f64,
}

#[derive(Serialize)]
pub(super) struct Compared<'a> {
    #[serde(flatten)]
    run: &'a Run,
    #[serde(skip_serializing_if = "Option::is_none")]
    baseline: Option<&'a Run>,
}

impl Comparison {
    pub(super) fn each(&self) -> impl Iterator<Item = Compared<'_>> {
        self.runs.iter().map(|run| Compared { run, baseline: self.baseline.as_ref() })
    }

    /// The baseline first.
    pub(super) fn all(&self) -> impl Iterator<Item = &Run> + Clone {
        self.baseline.iter().chain(&self.runs)
    }

    /// Its runs or, of a long sweep, the first and the last.
    pub(super) fn ends(&self) -> impl Iterator<Item = &Run> {
        self.runs.iter().step_by(if self.runs.len() > FEW_STEPS { self.runs.len() - 1 } else { 1 })
    }

    pub(super) fn first(&self) -> &Run {
        self.baseline.as_ref().unwrap_or(&self.runs[0])
    }
}

impl Run {
    pub(super) fn new(
        scenario: &Scenario<'_>,
        queue: QueueName,
        placement: String,
        figures: &Figures,
    ) -> Self {
        let unread = scenario
            .workload
            .source
            .trace()
            .into_iter()
            .flat_map(|trace| trace.remarks().skipped());
        let mut skipped_by_reason = BTreeMap::<_, u64>::new();
        for (reason, count) in unread.chain(figures.refused()) {
            *skipped_by_reason.entry(reason.to_owned()).or_default() += count;
        }
        let (straddles, capacity) = (figures.straddles(), scenario.cluster.capacity());
        let [host, rack, any] = allotter::Locality::ALL.map(|near| figures.placed(near));
        Self {
            queue: queue.name(),
            placement,
            nodes: scenario.cluster.nodes().count(),
            cpus: capacity.cpu() as f64 / 1000.0,
            memory_bytes: capacity.memory(),
            gpus: capacity.get(GPU) as f64 / 1000.0,
            scale_nodes: scenario.factor.to_f64(),
            scale_load: scenario.change.load.map_or(1.0, Ratio::to_f64),
            waits: figures.waits().into(),
            skipped: skipped_by_reason.values().sum(),
            skipped_by_reason,
            cut_at_limit: figures.cut_at_limit(),
            causes: Causes::new(figures),
            mean_bounded_slowdown: figures.mean_bounded_slowdown(),
            makespan_s: figures.makespan().as_secs_f64(),
            utilisation: figures.utilisation(),
            gpu_utilisation: figures.gpu_utilisation(),
            start_checksum: figures.start_checksum(),
            guaranteed_waits: figures.waits_in(Tier::Guaranteed).into(),
            reserved_waits: figures.waits_in(Tier::Reserved).into(),
            opportunistic_waits: figures.waits_in(Tier::Opportunistic).into(),
            recorded_waits: figures.recorded_waits().into(),
            preemptions: figures.preemptions(),
            interruptions: figures.interruptions(),
            work_lost_cpu_s: figures.work_lost() / 1000.0,
            idle_won_back: figures.idle_won_back(),
            locality: Locality { host, rack, any },
            straddled: Straddled {
                gpu_groups: straddles.groups(),
                racks: straddles.domains("rack"),
                blocks: straddles.domains("block"),
            },
            executors: Executors {
                launched: figures.executors_launched(),
                target_met: figures.executor_target_met(),
            },
            groups: None,
            explanation: None,
            sizing: None,
            change: scenario.change,
            capacity: capacity.clone(),
            refused: figures.refused().map(|(_, count)| count).sum(),
            refused_reservations: scenario.reservations.refusals.len(),
            agreements: Vec::new(),
            history: None,
            warnings: Vec::new(),
        }
    }

    /// The waits on the real machine, if the trace tells them.
    pub(super) fn recorded(&self) -> Option<&Waits> {
        Some(&self.recorded_waits).filter(|waits| waits.jobs > 0)
    }

    /// With the record, over all groups.
    pub(super) fn agreement(&self) -> Option<Agreement> {
        let mut all = Agreement::default();
        self.agreements.iter().for_each(|&(_, one)| all.add(one));
        (all.jobs > 0).then_some(all)
    }

    pub(super) fn policies(&self) -> String {
        format!("{}, {}", self.queue, self.placement)
    }
}

impl Locality {
    pub(super) fn placed(&self) -> u64 {
        self.host + self.rack + self.any
    }
}
