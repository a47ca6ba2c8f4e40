//! The jobs of a file.

use std::sync::Arc;

use hashbrown::HashMap;
use resource_types::{Resource, Span, Time};
use rle_plan::ReservationId;

use super::dependencies::{Dependencies, Graph};
use super::error::{ReadError, UnknownReservation};
use super::interner::Interner;
use super::licences::{Licences, Pools};
use super::logged_job::{Constraint, JobOrSkip, Labels, LoggedJob, NodeConstraints, Stay};
use super::machine::additions::{BLOCKS, FEATURES, MEMORY, MODELS, PARTITIONS, RACKS, SHARDS};
use super::machine::{BLOCK, MILLICORES, Machine, RACK, Sharing};
use super::remarks::Remarks;
use super::request_builder::{RequestBuilder, Tables};
use super::site::{Reach, SiteFacts};
use super::text::header::Header;
use super::text::time::TimeParser;
use crate::cluster::Cluster;
use crate::host_list;
use crate::request::{GPU, NodeSet, SLOTS_PER_DEVICE};
use crate::sim::{Job, Past};

/// The jobs of a log, in order of submission, ties in the order of the file.
#[derive(Debug, Clone)]
#[expect(
    clippy::struct_excessive_bools,
    reason = "they are facts of the file, of which any may hold"
)]
pub struct Trace {
    jobs: Vec<LoggedJob>,
    /// The further components of each heterogeneous job, by its line. Its times are theirs.
    components: HashMap<u64, Vec<LoggedJob>>,
    pub(super) constraints: Interner<NodeConstraints>,
    pub(super) labels: Interner<Labels>,
    pub(super) feature_constraints: Vec<Constraint>,
    pub(super) licences: Interner<Licences>,
    pub(super) pools: Arc<Pools>,
    pub(super) dependencies: Dependencies,
    /// By line.
    pub(super) stays: HashMap<u64, Stay>,
    /// Whether jobs that still run or wait are [kept](super::Reader::with_unfinished).
    pub(super) keeps_unfinished: bool,
    /// If so, the list of hosts on which each job last ran, by its line.
    pub(super) hosts: HashMap<u64, Box<str>>,
    /// An export's recorded starts outside reservations.
    pub(super) reaches: Vec<Reach>,
    /// How many tasks the counts in the file have added.
    copies: u64,
    pub(super) machine: Option<Machine>,
    pub(super) unix_start: Option<i64>,
    /// Whether jobs ask for processors, wherever they are, and not for room on a node.
    pub(super) counts_processors: bool,
    /// Whether a job on several nodes has whole CPUs on each.
    pub(super) has_whole_cpus: bool,
    /// Whether it is Slurm's and names no GPU, which Slurm records only if it is told to.
    pub(super) may_omit_gpus: bool,
    pub(super) site: SiteFacts,
    pub(super) remarks: Remarks,
}

impl Trace {
    /// The most jobs in a file.
    pub const MAX_JOBS: usize = 20_000_000;

    /// The most tasks that one count may stand for. They all queue at once, and conservative backfilling takes
    /// time that is quadratic in the queue's length.
    pub const MAX_COUNT: u32 = 10_000;

    /// The most tasks that the counts in a file may add to those that it spells out.
    pub const MAX_COPIES: u32 = 1_000_000;

    /// The most components of one job, which is Slurm's own limit.
    pub(super) const MOST_COMPONENTS: usize = 128;

    /// How many jobs it has.
    pub fn len(&self) -> usize {
        self.jobs.len()
    }

    /// Whether every record was skipped.
    pub fn is_empty(&self) -> bool {
        self.jobs.is_empty()
    }

    /// Whether some job [waits for another](Job::with_after), or for the throttle of its array.
    pub fn has_dependencies(&self) -> bool {
        let has_throttle =
            |labels: &Labels| labels.terms.as_ref().is_some_and(|terms| terms.throttle.is_some());
        !self.dependencies.is_empty() || self.labels.values().iter().any(has_throttle)
    }

    /// The machine, if the log describes it.
    pub fn machine(&self) -> Option<&Machine> {
        self.machine.as_ref()
    }

    /// One node just large enough for the jobs to run when the log says that they did, or on arrival if it
    /// does not say. `None` for an SWF log, whose header is the authority. O(n log n).
    pub fn peak_machine(&self) -> Option<Machine> {
        let edges = self.jobs.iter().flat_map(|job| {
            let start = job.start().unwrap_or(job.submit);
            [(start, 1, job), (start.saturating_add(job.run.min(job.limit)), -1, job)]
        });
        let mut edges: Vec<_> = (!self.counts_processors).then_some(edges)?.collect();
        edges.sort_by_key(|&(time, sign, _)| (time, sign));
        let (mut used, mut peak) = ([0_i128; 3], [0; 3]);
        for (_, sign, job) in edges {
            for job in [job].into_iter().chain(self.components(job)) {
                let gpu = u64::from(job.cards) * u64::from(job.slots);
                for (kind, amount) in [job.memory, job.cpu, gpu].into_iter().enumerate() {
                    used[kind] += sign * i128::from(amount) * i128::from(job.tasks);
                    peak[kind] = used[kind].max(peak[kind]);
                }
            }
        }
        let [memory, cpu, gpu] = peak.map(|amount| u64::try_from(amount).unwrap_or(u64::MAX));
        let gpu = gpu.checked_next_multiple_of(SLOTS_PER_DEVICE.into()).unwrap_or(gpu);
        Some(Machine::pooled(Resource::new(memory, cpu).with(GPU, gpu)).with_pools(&self.pools))
    }

    /// The log's time zero, counted from the Unix epoch, if it tells. In a log of dates, that is the
    /// first submission.
    pub fn unix_start(&self) -> Option<Time> {
        self.unix_start.map(|seconds| Time::from_millis(seconds.saturating_mul(1000)))
    }

    /// When its last job is submitted.
    pub fn last_submission(&self) -> Option<Time> {
        self.jobs.last().map(|job| job.submit)
    }

    /// What was left out or assumed.
    pub fn remarks(&self) -> &Remarks {
        &self.remarks
    }

    /// The nodes of `cluster` on which one of its jobs ran, if it is Slurm's and was read [with unfinished jobs](super::Reader::with_unfinished).
    pub fn recorded_nodes(&self, job: &Job, cluster: &Cluster) -> Option<NodeSet> {
        let hosts = host_list::expand(self.hosts.get(&job.line()?)?)?;
        hosts.iter().map(|host| Some(cluster.find_node(host)?.id())).collect()
    }

    /// The GPU models that each job allows, as written, in the order of [`Self::jobs`].
    pub fn models(&self) -> impl ExactSizeIterator<Item = &str> {
        self.jobs.iter().map(|job| &*self.constraints.values()[job.constraints_id as usize].models)
    }

    /// What some job asks for and `machine` does not describe, so that [`Self::jobs`] leaves it out.
    pub fn unknown_to(&self, machine: &Machine) -> impl Iterator<Item = &'static str> + use<> {
        let is_asked = |name: fn(&NodeConstraints) -> &str| {
            self.constraints.values().iter().any(|constraints| !name(constraints).is_empty())
        };
        let (index, all, gres) = (machine.index(), self.constraints.values(), machine.gres_kinds());
        let lacks_level = |level| {
            !index.has_level(level)
                && all.iter().any(|wanted| [wanted.within, wanted.near].contains(&Some(level)))
        };
        [
            (MEMORY, !machine.has_memory() && self.jobs.iter().any(|job| job.memory > 0)),
            (MODELS, !index.has_models() && is_asked(|wanted| &wanted.models)),
            (PARTITIONS, !index.has_partitions() && is_asked(|wanted| &wanted.partitions)),
            (
                SHARDS,
                [Sharing::Shard, Sharing::Mps].into_iter().any(|sharing| {
                    !index.has_shards(sharing)
                        && all
                            .iter()
                            .any(|wanted| wanted.shards.is_some_and(|(own, _)| own == sharing))
                }),
            ),
            (FEATURES, !self.feature_constraints.is_empty() && !machine.has_features()),
            (
                "generic resources of some kinds that jobs name",
                all.iter()
                    .flat_map(|wanted| &wanted.gres)
                    .any(|(name, _)| gres.iter().all(|(own, _)| **own != **name)),
            ),
            ("licences", self.needs_licences_beyond(machine)),
            (RACKS, lacks_level(RACK)),
            (BLOCKS, lacks_level(BLOCK)),
        ]
        .into_iter()
        .filter_map(|(what, is_unknown)| is_unknown.then_some(what))
    }

    /// Sentences for the user on what `machine` suggests that the log failed to record.
    pub fn notes_on(&self, machine: &Machine) -> impl Iterator<Item = String> + use<> {
        let has_gpus = machine.nodes().any(|node| node.capacity().get(GPU) > 0);
        let note = "the nodes have GPUs and no job has any; Slurm records them only if \
                    AccountingStorageTRES has gres/gpu, and sacct shows them in AllocTRES";
        (self.may_omit_gpus && has_gpus)
            .then(|| note.to_owned())
            .into_iter()
            .chain(self.spread_note(machine))
    }

    /// The jobs as requests on [`machine`'s cluster](Machine::cluster). Each is made as it is asked for,
    /// so that a long log is not held twice.
    ///
    /// Jobs with the same constraint share one [`NodeSet`]. On many nodes, an SWF job
    /// becomes a gang of pieces so small that it fits whenever enough processors are free. A job on several
    /// nodes keeps its exact totals, divided as evenly as its nodes allow.
    ///
    /// # Errors
    ///
    /// Reports the first job that names a reservation; those need [`jobs_with`](Self::jobs_with).
    pub fn jobs(
        &self,
        machine: &Machine,
    ) -> Result<impl ExactSizeIterator<Item = Job> + use<'_>, UnknownReservation> {
        self.jobs_with(machine, |_| None)
    }

    /// Like [`jobs`](Self::jobs), where `reservation` looks up the names of reservations.
    ///
    /// # Errors
    ///
    /// Reports the first job whose reservation is not known.
    pub fn jobs_with<R: Fn(&str) -> Option<ReservationId>>(
        &self,
        machine: &Machine,
        reservation: R,
    ) -> Result<impl ExactSizeIterator<Item = Job> + use<'_, R>, UnknownReservation> {
        let mut builder = self.builder(machine, reservation);
        builder.check_reservations(&self.jobs, self.constraints.values())?;
        Ok(self.jobs.iter().map(move |job| self.job(job, &mut builder)))
    }

    pub(super) fn jobs_in_no_reservation(
        &self,
        machine: &Machine,
    ) -> impl ExactSizeIterator<Item = Job> + use<'_> {
        let mut builder = self.builder(machine, |_| None);
        self.jobs.iter().map(move |job| self.job(job, &mut builder))
    }

    #[inline]
    fn job(&self, logged: &LoggedJob, builder: &mut RequestBuilder) -> Job {
        let mut job = builder.build(logged, self.components(logged));
        self.dependencies.apply(logged, &mut job);
        if let Some(&Stay { past, held_for }) =
            (!self.stays.is_empty()).then(|| self.stays.get(&logged.line)).flatten()
        {
            let details = job.details_mut();
            details.past = past;
            if logged.wait.is_none() {
                details.recorded_delay = held_for;
            }
            job.recorded_wait =
                logged.wait.map(|wait| wait.checked_sub(held_for).unwrap_or_default());
        }
        if let Some((whole, own)) = logged.wait.zip(job.recorded_wait)
            && own < whole
        {
            job.details_mut().recorded_delay = whole - own;
        }
        job
    }

    fn needs_licences_beyond(&self, machine: &Machine) -> bool {
        let counters = self.pools.counters_among(&machine.pools);
        self.licences.values().iter().flatten().any(|&(pool, _)| counters[pool].is_none())
    }

    /// Checks `graph`, which has a row for each job, and drops the jobs that fail. `place` names the column for messages.
    pub(super) fn set_dependencies(&mut self, graph: Graph, place: &str) -> Result<(), ReadError> {
        self.dependencies = graph.finish(&mut self.jobs, place, &mut self.remarks)?;
        Ok(())
    }

    /// In the order of [`Self::jobs`].
    pub(super) fn logged(&self) -> impl ExactSizeIterator<Item = (&LoggedJob, &Labels)> {
        self.jobs.iter().map(|job| (job, &self.labels.values()[job.labels_id as usize]))
    }

    /// In the order of [`Self::jobs`], or of the file while that is read.
    pub(super) fn logged_jobs(&self) -> &[LoggedJob] {
        &self.jobs
    }

    pub(super) fn jobs_mut(&mut self) -> &mut [LoggedJob] {
        &mut self.jobs
    }

    /// Changes the labels of the job at `position` alone.
    pub(super) fn relabel(&mut self, position: usize, change: impl FnOnce(&mut Labels)) {
        let mut labels = self.labels.values()[self.jobs[position].labels_id as usize].clone();
        change(&mut labels);
        self.jobs[position].labels_id = self.labels.intern(labels);
    }

    /// Has the jobs that started before `start` arrive when they did, and those that were waiting arrive at `start`.
    pub(super) fn begin_at(&mut self, start: Time) {
        for job in self.jobs.iter_mut().take_while(|job| job.submit < start) {
            let started = job.start();
            if let Some(started) = started.filter(|&started| started < start) {
                (job.submit, job.wait) = (started, None);
                if let Some(stay) = self.stays.get_mut(&job.line) {
                    let Past { really_ran, ran_so_far, .. } = stay.past;
                    let past = Past { really_ran, ran_so_far, ..Past::default() };
                    *stay = Stay { past, ..Stay::default() };
                }
            } else {
                let (Stay { past, held_for }, early) =
                    (self.stays.entry(job.line).or_default(), start - job.submit);
                let less = |span: Span, other| span.checked_sub(other).unwrap_or_default();
                (past.held, past.aged) = (past.held + early, less(early, *held_for));
                past.waited_in_vain = past.waited_in_vain.map(|span| less(span, early));
                *held_for = less(*held_for, early);
                (job.submit, job.wait) = (start, started.map(|started| started - start));
            }
        }
        self.jobs.sort_by_key(|job| job.submit);
    }

    pub(super) fn builder(
        &self,
        machine: &Machine,
        reservation: impl Fn(&str) -> Option<ReservationId>,
    ) -> RequestBuilder {
        let sizes = self.counts_processors.then(|| self.jobs.iter().map(|job| job.cpu));
        RequestBuilder::new(
            machine,
            &Tables {
                constraints: self.constraints.values(),
                labels: self.labels.values(),
                features: &self.feature_constraints,
                licences: self.licences.values(),
                pools: &self.pools,
            },
            sizes,
            if self.has_whole_cpus { MILLICORES } else { 1 },
            reservation,
        )
    }

    pub(super) fn new(remarks: Remarks) -> Self {
        Self {
            jobs: Vec::new(),
            components: HashMap::new(),
            has_whole_cpus: false,
            may_omit_gpus: false,
            constraints: Interner::new(),
            labels: Interner::new(),
            feature_constraints: Vec::new(),
            licences: Interner::new(),
            pools: Arc::default(),
            dependencies: Dependencies::default(),
            stays: HashMap::new(),
            keeps_unfinished: false,
            hosts: HashMap::new(),
            reaches: Vec::new(),
            copies: 0,
            machine: None,
            unix_start: None,
            counts_processors: false,
            site: SiteFacts::default(),
            remarks,
        }
    }

    /// Whether the record of a job that has not ended is read, in place of being skipped or taken for ended.
    pub(super) fn tells_states(&self) -> bool {
        self.site.is_export || self.keeps_unfinished
    }

    /// An id for the next job, if it has none.
    pub(super) fn next_id(&self) -> u64 {
        self.jobs.len() as u64 + 1
    }

    pub(super) fn add(&mut self, job: JobOrSkip) -> Result<(), ReadError> {
        match job {
            Err(reason) => self.remarks.skip(reason),
            Ok(job) if job.run.is_zero() => self.remarks.skip("no run time"),
            Ok(job) if job.tasks == 0 => self.remarks.skip("no tasks"),
            Ok(LoggedJob { line, .. }) if self.jobs.len() == Self::MAX_JOBS => {
                return Err(ReadError::TooLarge {
                    line,
                    what: "jobs",
                    most: Self::MAX_JOBS as u64,
                });
            }
            Ok(job) => {
                self.count_copies(job.line, u64::from(job.tasks - 1))?;
                if self.jobs.len() == self.jobs.capacity() {
                    // Doubling past the limit would ask for memory that no file can use.
                    let more = self.jobs.len().clamp(1, Self::MAX_JOBS - self.jobs.len());
                    let cause = std::io::ErrorKind::OutOfMemory.into();
                    (self.jobs.try_reserve_exact(more))
                        .map_err(|_| ReadError::Io { line: job.line, cause })?;
                }
                self.jobs.push(job);
            }
        }
        Ok(())
    }

    /// Makes `component` start and end with the job at `position`.
    pub(super) fn add_component(&mut self, position: usize, component: LoggedJob) {
        let job = &mut self.jobs[position];
        if job.run != component.run {
            self.remarks.note(
                "the components of a heterogeneous job all run for as long as its longest did",
            );
        }
        let start = job.start().max(component.start());
        job.submit = job.submit.max(component.submit);
        job.wait = start.and_then(|start| start.checked_since(job.submit));
        (job.run, job.limit) = (job.run.max(component.run), job.limit.max(component.limit));
        self.components.entry(job.line).or_default().push(component);
    }

    fn components(&self, job: &LoggedJob) -> &[LoggedJob] {
        self.components.get(&job.line).map_or(&[], Vec::as_slice)
    }

    /// Accounts for tasks that a count stands for.
    pub(super) fn count_copies(&mut self, line: u64, copies: u64) -> Result<(), ReadError> {
        self.copies += copies;
        let most = Self::MAX_COPIES.into();
        if self.copies > most {
            return Err(ReadError::TooLarge { line, what: "tasks added by counts", most });
        }
        Ok(())
    }

    /// Makes dates count from the first submission.
    pub(super) fn rebase_dates(
        &mut self,
        parser: &TimeParser,
        header: &Header,
    ) -> Result<(), ReadError> {
        if parser.saw_serial_days() {
            return Err(header.error(
                "the times may be a spreadsheet's day numbers; save them as dates, \
                 or name the columns like submit_s if they are seconds"
                    .to_owned(),
            ));
        }
        self.remarks.note_any(parser.repeated_hour.note());
        let first = self.jobs.iter().map(|job| job.submit).min();
        if let Some(first) = first.filter(|_| parser.is_dated()) {
            let seconds = first.as_millis() / 1000;
            self.unix_start = Some(seconds);
            for job in &mut self.jobs {
                job.submit = Time::from_millis(job.submit.as_millis() - seconds * 1000);
            }
        }
        Ok(())
    }

    pub(super) fn finish(mut self) -> Result<Self, ReadError> {
        if self.jobs.is_empty() && self.remarks.skipped().next().is_none() {
            return Err(ReadError::Empty { what: "jobs" });
        }
        if !self.pools.is_empty() && self.licences.values().len() == 1 {
            self.remarks.note("no job asks for a licence, so their counts change nothing; CSV has a column for licences, and Slurm records those that AccountingStorageTRES names");
        }
        self.remarks.note_counts();
        if !self.jobs.is_sorted_by_key(|job| (job.submit, job.line)) {
            self.jobs.sort_by_key(|job| (job.submit, job.line));
        }
        Ok(self)
    }
}
