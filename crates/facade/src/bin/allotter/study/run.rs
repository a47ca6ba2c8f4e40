//! What came of each run, as the JSON has it.

use std::collections::BTreeMap;

use allotter::sim::{Cause, Figures, Job};
use allotter::{GPU, Ratio, Resource, Span, Tier};
use serde::Serialize;

use super::change::Change;
use super::explanation::Step;
use super::groups::{Agreement, Group};
use super::history::History;
use super::range::Ranges;
use super::scenario::Scenario;
use super::trust::Verdict;
use super::waits::{Causes, JobWaits, Waits};
use crate::policies::{OrderName, Policies};

const FEW_STEPS: usize = 4;

/// The runs of one queue and placement.
#[derive(Debug)]
pub(crate) struct Comparison {
    /// `None` if the one run is no what-if, or the baseline could not be played.
    pub(crate) baseline: Option<Run>,
    /// The baseline without its faults, and perhaps its tenants and reservations, if the record is of that.
    pub(crate) bare: Option<Run>,
    /// There is at least one.
    pub(crate) runs: Vec<Run>,
}

#[derive(Debug, Clone, Serialize)]
pub(crate) struct Run {
    pub(crate) queue: &'static str,
    pub(crate) order: &'static str,
    pub(crate) placement: String,
    /// That of its baseline, if it has one; `None` with no record to compare with.
    pub(crate) trust: Option<Verdict>,
    pub(crate) nodes: usize,
    pub(crate) cpus: f64,
    memory_bytes: u64,
    pub(crate) gpus: f64,
    pub(crate) scale_nodes: f64,
    pub(crate) scale_load: f64,
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    settings: BTreeMap<String, String>,
    #[serde(flatten)]
    pub(crate) waits: JobWaits,
    /// How many jobs it refuses that its baseline ran, and how many more of them it cancels.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(crate) jobs_dropped: Option<usize>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(crate) change_range: Option<Ranges>,
    skipped: u64,
    pub(crate) skipped_by_reason: BTreeMap<String, u64>,
    pub(crate) cut_at_limit: u64,
    pub(crate) causes: Causes,
    pub(crate) mean_bounded_slowdown: f64,
    pub(crate) makespan_s: f64,
    pub(crate) utilisation: f64,
    pub(crate) gpu_utilisation: f64,
    start_checksum: u64,
    guaranteed_waits: Waits,
    pub(crate) reserved_waits: Waits,
    pub(crate) opportunistic_waits: Waits,
    recorded_waits: Waits,
    pub(crate) preemptions: u64,
    pub(crate) interruptions: u64,
    pub(crate) work_lost_cpu_s: f64,
    pub(crate) idle_won_back: f64,
    pub(crate) locality: Locality,
    pub(crate) straddled: Straddled,
    pub(crate) executors: Executors,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(crate) groups: Option<Vec<Group>>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(crate) explanation: Option<Vec<Step>>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(crate) sizing: Option<Sizing>,
    #[serde(skip)]
    pub(crate) played_with: Policies,
    #[serde(skip)]
    pub(crate) change: Change,
    #[serde(skip)]
    pub(crate) capacity: Resource,
    /// The jobs that could never start.
    #[serde(skip)]
    pub(crate) refused: Vec<JobMark>,
    /// How many jobs a preemption ended for good.
    #[serde(skip)]
    pub(crate) cancelled: usize,
    /// The wait of each job that finished, by its line. Only calibration asks for them.
    #[serde(skip)]
    pub(crate) waits_by_line: Vec<(u64, Span)>,
    /// Whether it has met the target that it was played against.
    #[serde(skip)]
    pub(crate) meets_target: bool,
    #[serde(skip)]
    pub(crate) refused_reservations: usize,
    /// By group.
    #[serde(skip)]
    pub(crate) agreements: Vec<(String, Agreement)>,
    #[serde(skip)]
    pub(crate) history: Option<History>,
    #[serde(skip)]
    pub(crate) warnings: Vec<String>,
}

/// What `--size-for` found.
#[derive(Debug, Clone, Default, Serialize)]
pub(crate) struct Sizing {
    pub(crate) target: String,
    pub(crate) met: bool,
    pub(crate) scale_nodes: Option<f64>,
    pub(crate) copies: Option<u32>,
    pub(crate) replays: u32,
    pub(crate) obstacle: Option<String>,
    /// Whether no search was made, because the model cannot support an answer.
    #[serde(skip)]
    pub(crate) is_withheld: bool,
    /// Whether inferred holds are what keeps the largest size from the target.
    #[serde(skip)]
    pub(crate) is_held_up: bool,
    /// The nodes, or a pool's CPUs, of each size that was played to its end, with the target's figure in seconds.
    #[serde(skip)]
    pub(crate) tried: Vec<(f64, f64)>,
}

/// What tells a job from the others of its workload in every scenario: its line, and its id.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
pub(crate) struct JobMark(Option<u64>, u64);

impl JobMark {
    pub(crate) fn of(job: &Job) -> Self {
        Self(job.line(), job.request().job().number())
    }
}

#[derive(Debug, Clone, Serialize)]
pub(crate) struct Locality {
    pub(crate) host: u64,
    pub(crate) rack: u64,
    any: u64,
}

#[derive(Debug, Clone, Serialize)]
pub(crate) struct Straddled {
    pub(crate) gpu_groups: u64,
    pub(crate) racks: u64,
    pub(crate) blocks: u64,
}

#[derive(Debug, Clone, Serialize)]
pub(crate) struct Executors {
    pub(crate) launched: u64,
    pub(crate) target_met: f64,
}

impl Comparison {
    /// The baseline first.
    pub(crate) fn all(&self) -> impl Iterator<Item = &Run> + Clone {
        self.baseline.iter().chain(&self.runs)
    }

    /// Its runs or, of a long sweep, the first and the last.
    pub(crate) fn ends(&self) -> impl Iterator<Item = &Run> {
        self.runs.iter().step_by(if self.runs.len() > FEW_STEPS { self.runs.len() - 1 } else { 1 })
    }

    /// The run that is compared with the record.
    pub(crate) fn judged(&self) -> &Run {
        self.bare.as_ref().unwrap_or(self.first())
    }

    pub(crate) fn first(&self) -> &Run {
        self.baseline.as_ref().unwrap_or(&self.runs[0])
    }
}

impl Run {
    pub(crate) fn new(
        scenario: &Scenario<'_>,
        policies: Policies,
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
        let settings = scenario.workload.settings_of(scenario.change);
        let given = settings.into_iter().flat_map(|settings| &settings.given);
        Self {
            queue: policies.queue.name(),
            order: policies.order.name(),
            placement,
            trust: None,
            nodes: scenario.cluster.nodes().count(),
            cpus: capacity.cpu() as f64 / 1000.0,
            memory_bytes: capacity.memory(),
            gpus: capacity.get(GPU) as f64 / 1000.0,
            scale_nodes: scenario.factor.to_f64(),
            scale_load: scenario.change.load.map_or(1.0, Ratio::to_f64),
            settings: given.map(|one| (one.key(), one.value().to_owned())).collect(),
            waits: figures.waits().into(),
            jobs_dropped: None,
            change_range: None,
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
            played_with: policies,
            change: scenario.change,
            capacity: capacity.clone(),
            refused: Vec::new(),
            cancelled: 0,
            waits_by_line: Vec::new(),
            meets_target: false,
            refused_reservations: scenario.reservations.refusals.len(),
            agreements: Vec::new(),
            history: None,
            warnings: Vec::new(),
        }
    }

    /// The waits on the real machine, if the trace tells them.
    pub(crate) fn recorded(&self) -> Option<&Waits> {
        Some(&self.recorded_waits).filter(|waits| waits.jobs > 0)
    }

    /// With the record, over all groups.
    pub(crate) fn agreement(&self) -> Option<Agreement> {
        let mut all = Agreement::default();
        self.agreements.iter().for_each(|&(_, one)| all.add(one));
        (all.jobs > 0).then_some(all)
    }

    /// How far the run is from the record.
    pub(crate) fn verdict(&self) -> Option<Verdict> {
        let (agreement, recorded) = self.agreement().zip(self.recorded())?;
        // Percentiles compare only if they are of the same jobs.
        let tails =
            (agreement.jobs == self.waits.jobs).then_some([self.waits.p90_wait_s, recorded.p90_s]);
        Some(Verdict::new(agreement.means(), tails, self.causes.share(Cause::Hold)))
    }

    /// The replayed waiting over the recorded. A second is added to each mean, since either may be zero.
    pub(crate) fn share_of_record(&self) -> f64 {
        let [replayed, recorded] = self.agreement().unwrap_or_default().means();
        (replayed + 1.0) / (recorded + 1.0)
    }

    /// Whether its mean wait is off the record by a smaller factor than that of `other`.
    pub(crate) fn is_nearer_than(&self, other: &Self) -> bool {
        self.share_of_record().ln().abs() < other.share_of_record().ln().abs()
    }

    /// Whether `--size-for` declined to give a size, so that it is only its baseline.
    pub(crate) fn is_withheld(&self) -> bool {
        self.sizing.as_ref().is_some_and(|sizing| sizing.is_withheld)
    }

    /// Whether its waits are of fewer jobs than its baseline's, so that a change in them is no gain.
    pub(crate) fn drops_jobs(&self) -> bool {
        self.jobs_dropped > Some(0)
    }

    /// The ranges of its changes, unless it drops jobs and so does not compare.
    pub(crate) fn ranges(&self) -> Option<Ranges> {
        self.change_range.filter(|_| !self.drops_jobs())
    }

    pub(crate) fn policies(&self) -> String {
        format!("{}, {}", self.played_with, self.placement)
    }

    pub(crate) fn is_reordered(&self) -> bool {
        self.played_with.order != OrderName::Arrival
    }
}

impl Locality {
    pub(crate) fn placed(&self) -> u64 {
        self.host + self.rack + self.any
    }
}
