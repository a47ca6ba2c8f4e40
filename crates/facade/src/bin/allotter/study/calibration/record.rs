//! The jobs as the real machine ran them.

use std::sync::Arc;

use allotter::sim::Job;
use allotter::{GPU, Interval, Ratio, Resource, Span, Time};
use hashbrown::{HashMap, HashSet};

use super::levels::{self, Amounts, Levels, ONE_JOB};
use crate::study::inferred::{LostCapacity, Owner};
use crate::study::node_choice::NodeChoice;
use crate::study::scenario::Scenario;

pub(super) struct Record {
    /// In order of their starts.
    pub(super) jobs: Vec<RecordedJob>,
    /// The first is the whole machine, and every job counts there.
    pub(super) lanes: Vec<Lane>,
    /// For each [`Owner`], their names and what each ran.
    pub(super) owners: [Vec<(String, Levels)>; 2],
    is_pool: bool,
}

#[derive(Debug, Clone)]
pub(super) struct RecordedJob {
    pub(super) line: u64,
    /// When its wait began.
    pub(super) ready: Time,
    pub(super) start: Time,
    end: Time,
    pub(super) limit: Span,
    /// That of all its tasks together.
    pub(super) size: Amounts,
    pub(super) lane: usize,
    /// Its position among the owners of each kind, if it names one.
    pub(super) owners: [Option<u32>; 2],
    /// Whether its files give it parents or a reservation to wait for, so that its wait is no evidence.
    pub(super) has_conditions: bool,
    /// Its wait in the latest replay, if it was played.
    pub(super) replayed: Option<Span>,
}

/// The nodes that some jobs may use, and what those jobs held there.
pub(super) struct Lane {
    pub(super) capacity: Amounts,
    pub(super) used: Levels,
    /// That of its first job, unless it is the whole machine.
    partition: Option<String>,
    /// Those of its [losses](LostCapacity::reasons).
    reasons: [Arc<str>; 2],
    /// The positions of its jobs in the record.
    pub(super) jobs: Vec<usize>,
}

impl Record {
    pub(super) fn new(scenario: &Scenario<'_>) -> Self {
        let cluster = &scenario.cluster;
        let whole = Lane::new(cluster.capacity(), None, "the machine");
        let mut partitions = HashSet::new();
        let mut record = Self {
            jobs: Vec::new(),
            lanes: vec![whole],
            owners: Default::default(),
            is_pool: cluster.nodes().count() == 1,
        };
        let mut lanes = HashMap::<_, _>::from([(NodeChoice::default(), 0)]);
        let mut owners = [(); 2].map(|()| HashMap::<String, u32>::new());
        for job in scenario.logged() {
            let Some(start) = job.recorded_start() else { continue };
            let ready = start.saturating_sub(job.recorded_wait().unwrap_or_default());
            let request = job.request();
            let lane = *lanes.entry(NodeChoice::of(request)).or_insert_with_key(|key| {
                let partition = job.partition();
                // The words tell one lane's caps from another's.
                let nodes = match partition.filter(|&name| partitions.insert(name.to_owned())) {
                    Some(name) => format!("partition {name:?}"),
                    None => format!("the nodes that job {} may use", job.label()),
                };
                record.lanes.push(Lane::new(&key.capacity(cluster), partition, &nodes));
                record.lanes.len() - 1
            });
            let owner = |kind: usize| {
                let (name, all) = (Owner::ALL[kind].of(&job)?, &mut record.owners[kind]);
                Some(*owners[kind].entry_ref(name).or_insert_with(|| {
                    all.push((name.to_owned(), Levels::default()));
                    u32::try_from(all.len() - 1).expect("a log has fewer jobs")
                }))
            };
            record.jobs.push(RecordedJob {
                line: job.line().unwrap_or_default(),
                ready,
                start,
                end: start.saturating_add(job.run_time()),
                limit: request.time_limit(),
                size: size(&job),
                lane,
                owners: [0, 1].map(owner),
                has_conditions: job.ready_time() != Some(ready) || request.reservation().is_some(),
                replayed: None,
            });
        }
        record.jobs.sort_by_key(|job| job.start);
        for (position, job) in record.jobs.iter().enumerate() {
            record.lanes[job.lane].jobs.push(position);
        }
        record.add_up();
        record
    }

    fn add_up(&mut self) {
        let mut ends: Vec<_> = self.jobs.iter().map(|job| job.end).zip(0..).collect();
        ends.sort_unstable();
        let mut starts = self.jobs.iter().peekable();
        let mut change = |job: &RecordedJob, time, starts| {
            for lane in [0, job.lane].into_iter().take(if job.lane == 0 { 1 } else { 2 }) {
                self.lanes[lane].used.change(time, &job.size, starts);
            }
            for (all, owner) in self.owners.iter_mut().zip(job.owners) {
                if let Some(owner) = owner {
                    all[owner as usize].1.change(time, &job.size, starts);
                }
            }
        };
        for (end, position) in ends {
            while let Some(job) = starts.next_if(|job| job.start <= end) {
                change(job, job.start, true);
            }
            change(&self.jobs[position], end, false);
        }
    }

    /// That lane `number` had only the share `left` in service `during` a time.
    pub(super) fn loss(&self, number: usize, during: Interval, left: Ratio) -> LostCapacity {
        let Lane { partition, reasons, .. } = &self.lanes[number];
        LostCapacity {
            during,
            left,
            lane: number,
            partition: partition.clone(),
            reasons: reasons.clone(),
        }
    }

    /// Notes the `waits` of a replay, which are by line.
    pub(super) fn set_replayed(&mut self, waits: &[(u64, Span)]) {
        let waits: HashMap<_, _> = waits.iter().copied().collect();
        for job in &mut self.jobs {
            job.replayed = waits.get(&job.line).copied();
        }
    }

    /// What each owner of one `kind` ran in the latest replay.
    pub(super) fn replayed_levels(&self, kind: usize) -> Vec<Levels> {
        let mut changes = Vec::new();
        for job in &self.jobs {
            let Some((owner, wait)) = job.owners[kind].zip(job.replayed) else { continue };
            let start = job.ready.saturating_add(wait);
            let end = start.saturating_add(job.end - job.start);
            changes.extend([(start, true, owner, &job.size), (end, false, owner, &job.size)]);
        }
        changes.sort_by_key(|&(time, ..)| time);
        let mut all = vec![Levels::default(); self.owners[kind].len()];
        for (time, starts, owner, size) in changes {
            all[owner as usize].change(time, size, starts);
        }
        all
    }

    /// Whether the amounts that `job` needs were idle at `time`, on the nodes that it may use.
    pub(super) fn had_room(&self, job: &RecordedJob, time: Time) -> bool {
        self.fits(&job.size, job.lane, time)
    }

    /// The same with as much again to spare, unless the machine is one pool. On nodes, idle amounts may lie in pieces.
    pub(super) fn had_ample_room(&self, job: &RecordedJob, time: Time) -> bool {
        let times = if self.is_pool { 1 } else { 2 };
        self.fits(&job.size.map(|amount| amount.saturating_mul(times)), job.lane, time)
    }

    fn fits(&self, size: &Amounts, lane: usize, time: Time) -> bool {
        let fits = |Lane { capacity, used, .. }: &Lane| levels::fits(size, used.at(time), capacity);
        fits(&self.lanes[0]) && (lane == 0 || fits(&self.lanes[lane]))
    }
}

impl Lane {
    /// `nodes` names it in words.
    fn new(all: &Resource, partition: Option<&str>, nodes: &str) -> Self {
        let reason = |what| {
            format!("too few {what} of {nodes} are in service, as inferred from the record").into()
        };
        Self {
            capacity: [u64::MAX, all.cpu(), all.get(GPU), all.memory()],
            used: Levels::default(),
            partition: partition.map(str::to_owned),
            reasons: ["CPUs", "GPUs"].map(reason),
            jobs: Vec::new(),
        }
    }
}

impl RecordedJob {
    pub(super) fn wait(&self) -> Span {
        self.start - self.ready
    }

    pub(super) fn user(&self) -> Option<u32> {
        self.owners[Owner::User as usize]
    }
}

fn size(job: &Job) -> Amounts {
    let total = job.request().total();
    [ONE_JOB, total.cpu(), total.get(GPU), total.memory()]
        .map(|one| one.saturating_mul(job.tasks().into()))
}
