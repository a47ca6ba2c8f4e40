//! The jobs of a file.

use hashbrown::HashMap;
use resource_types::{Resource, Time};
use rle_plan::ReservationId;

use super::error::{ReadError, UnknownReservation};
use super::logged_job::{Entry, Outcome, Wish};
use super::machine::Machine;
use super::remarks::Remarks;
use super::request_builder::Binding;
use super::text::header::Header;
use super::text::time::Calendar;
use crate::request::{GPU, SLOTS_PER_DEVICE};
use crate::sim::Job;

/// The jobs of a log, in order of submission, ties in the order of the file.
#[derive(Debug, Clone)]
pub struct Trace {
    entries: Vec<Entry>,
    /// The first is the empty one.
    wishes: Vec<Wish>,
    wish_numbers: HashMap<Wish, u32>,
    copies: u64,
    pub(super) machine: Option<Machine>,
    pub(super) unix_start: Option<i64>,
    /// Whether jobs ask for processors, wherever they are, and not for room on a node.
    pub(super) counts_processors: bool,
    pub(super) remarks: Remarks,
}

impl Trace {
    /// The most jobs in a file.
    pub const MAX_JOBS: usize = 20_000_000;

    /// The most tasks that one count may stand for. They all queue at once, and backfilling takes time
    /// that is quadratic in the queue's length.
    pub const MAX_COUNT: u32 = 10_000;

    /// The most tasks that the counts in a file may add to those that it spells out.
    pub const MAX_COPIES: u32 = 1_000_000;

    /// How many jobs it has.
    pub fn len(&self) -> usize {
        self.entries.len()
    }

    /// Whether every record was skipped.
    pub fn is_empty(&self) -> bool {
        self.entries.is_empty()
    }

    /// The machine, if the log describes it.
    pub fn machine(&self) -> Option<&Machine> {
        self.machine.as_ref()
    }

    /// One node just large enough for the jobs to run when the log says that they did, or on arrival if it
    /// does not say. `None` for an SWF log, whose header is the authority. O(n log n).
    pub fn peak_machine(&self) -> Option<Machine> {
        let edges = self.entries.iter().flat_map(|entry| {
            let start = entry.submit.saturating_add(entry.wait.unwrap_or_default());
            [(start, 1, entry), (start.saturating_add(entry.run.min(entry.limit)), -1, entry)]
        });
        let mut edges: Vec<_> = (!self.counts_processors).then_some(edges)?.collect();
        edges.sort_by_key(|&(time, sign, _)| (time, sign));
        let (mut used, mut peak) = ([0_i128; 3], [0; 3]);
        for (_, sign, entry) in edges {
            let gpu = u64::from(entry.cards) * u64::from(entry.slots);
            for (kind, amount) in [entry.memory, entry.cpu, gpu].into_iter().enumerate() {
                used[kind] += sign * i128::from(amount) * i128::from(entry.tasks);
                peak[kind] = used[kind].max(peak[kind]);
            }
        }
        let [memory, cpu, gpu] = peak.map(|amount| u64::try_from(amount).unwrap_or(u64::MAX));
        let gpu = gpu.checked_next_multiple_of(SLOTS_PER_DEVICE.into()).unwrap_or(gpu);
        Some(Machine::pooled(Resource::new(memory, cpu).with(GPU, gpu)))
    }

    /// The log's time zero, counted from the Unix epoch, if it tells. In a log of dates, that is the
    /// first submission.
    pub fn unix_start(&self) -> Option<Time> {
        self.unix_start.map(|seconds| Time::from_millis(seconds.saturating_mul(1000)))
    }

    /// What was left out or assumed.
    pub fn remarks(&self) -> &Remarks {
        &self.remarks
    }

    /// The GPU models that each job allows, as written, in the order of [`Self::jobs`].
    pub fn models(&self) -> impl ExactSizeIterator<Item = &str> {
        self.entries.iter().map(|entry| &*self.wishes[entry.wish as usize].models)
    }

    /// What some job asks for and `machine` does not describe, so that [`Self::jobs`] leaves it out.
    pub fn unknown_to(&self, machine: &Machine) -> impl Iterator<Item = &'static str> + use<> {
        let wished =
            |name: fn(&Wish) -> &str| self.wishes.iter().any(|wish| !name(wish).is_empty());
        let index = machine.index();
        [
            ("memory", !machine.has_memory() && self.entries.iter().any(|entry| entry.memory > 0)),
            ("GPU models", !index.has_models() && wished(|wish| &wish.models)),
            ("partitions", !index.has_partitions() && wished(|wish| &wish.partitions)),
        ]
        .into_iter()
        .filter_map(|(what, is_unknown)| is_unknown.then_some(what))
    }

    /// The jobs as requests on [`machine`'s cluster](Machine::cluster). Each is made as it is asked for,
    /// so that a long log is not held twice.
    ///
    /// Jobs with the same constraint share one [`NodeSet`](crate::NodeSet). On many nodes, an SWF job
    /// becomes a gang of pieces so small that it fits whenever enough processors are free.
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
        let sizes = self.counts_processors.then(|| self.entries.iter().map(|entry| entry.cpu));
        let binding = Binding::new(machine, &self.wishes, sizes, reservation);
        binding.check(&self.entries, &self.wishes)?;
        Ok(self.entries.iter().map(move |entry| binding.job(entry)))
    }

    pub(super) fn new(remarks: Remarks) -> Self {
        Self {
            entries: Vec::new(),
            wishes: vec![Wish::default()],
            wish_numbers: [(Wish::default(), 0)].into_iter().collect(),
            copies: 0,
            machine: None,
            unix_start: None,
            counts_processors: false,
            remarks,
        }
    }

    /// An id for the next job, if it has none.
    pub(super) fn next_id(&self) -> u64 {
        self.entries.len() as u64 + 1
    }

    /// The number by which entries know `wish`.
    pub(super) fn wish(&mut self, wish: Wish) -> u32 {
        *self.wish_numbers.entry(wish).or_insert_with_key(|wish| {
            self.wishes.push(wish.clone());
            u32::try_from(self.wishes.len() - 1).expect("a file has fewer lines")
        })
    }

    pub(super) fn add(&mut self, outcome: Outcome) -> Result<(), ReadError> {
        match outcome {
            Err(reason) => self.remarks.skip(reason),
            Ok(entry) if entry.run.is_zero() => self.remarks.skip("no run time"),
            Ok(entry) if entry.tasks == 0 => self.remarks.skip("no tasks"),
            Ok(Entry { line, .. }) if self.entries.len() == Self::MAX_JOBS => {
                return Err(ReadError::TooLarge {
                    line,
                    what: "jobs",
                    most: Self::MAX_JOBS as u64,
                });
            }
            Ok(entry) => {
                self.copy(entry.line, u64::from(entry.tasks - 1))?;
                self.entries.push(entry);
            }
        }
        Ok(())
    }

    /// Accounts for tasks that a count stands for.
    pub(super) fn copy(&mut self, line: u64, copies: u64) -> Result<(), ReadError> {
        self.copies += copies;
        let most = Self::MAX_COPIES.into();
        if self.copies > most {
            return Err(ReadError::TooLarge { line, what: "tasks added by counts", most });
        }
        Ok(())
    }

    /// Makes dates count from the first submission.
    pub(super) fn settle(&mut self, calendar: &Calendar, header: &Header) -> Result<(), ReadError> {
        if calendar.saw_serial_days() {
            return Err(header.error(
                "the times may be a spreadsheet's day numbers; save them as dates, \
                 or name the columns like submit_s if they are seconds"
                    .to_owned(),
            ));
        }
        let first = self.entries.iter().map(|entry| entry.submit).min();
        if let Some(first) = first.filter(|_| calendar.is_dated()) {
            let seconds = first.as_millis() / 1000;
            self.unix_start = Some(seconds);
            for entry in &mut self.entries {
                entry.submit = Time::from_millis(entry.submit.as_millis() - seconds * 1000);
            }
        }
        Ok(())
    }

    pub(super) fn finish(mut self) -> Result<Self, ReadError> {
        if self.entries.is_empty() && self.remarks.skipped().next().is_none() {
            return Err(ReadError::Empty { what: "jobs" });
        }
        if !self.entries.is_sorted_by_key(|entry| entry.submit) {
            self.entries.sort_by_key(|entry| entry.submit);
        }
        Ok(self)
    }
}
