//! Which jobs a pass looks at, in a queue that looks only so deep.
//!
//! The *shortlist* has the first jobs of each partition. Of a job array only the first tasks compete for it, so that one
//! array cannot fill it, and a job that a rule holds back does not compete at all.

use std::collections::{BTreeMap, VecDeque};

use hashbrown::HashMap;

use super::order::Line;
use super::rank::Rank;
use crate::request::JobId;

/// How many jobs are looked at.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) struct Depths {
    pub(crate) partition: usize,
    pub(crate) array: usize,
}

#[derive(Debug, Clone)]
pub(super) struct Shortlist {
    depths: Depths,
    /// Every waiting job, with a rank that has no turn.
    jobs: HashMap<JobId, (Rank, Line)>,
    partitions: Vec<Partition>,
    /// The waiting tasks of each array, in order of arrival.
    arrays: HashMap<u64, VecDeque<JobId>>,
}

/// The jobs of one partition that compete.
#[derive(Debug, Clone, Default)]
struct Partition {
    shortlisted: BTreeMap<Rank, JobId>,
    others: BTreeMap<Rank, JobId>,
}

impl Shortlist {
    #[cfg(any(feature = "sim", test))]
    pub(super) fn new(depths: Depths) -> Self {
        Self { depths, jobs: HashMap::new(), partitions: Vec::new(), arrays: HashMap::new() }
    }

    pub(super) fn depths(&self) -> Depths {
        self.depths
    }

    pub(super) fn iter(&self) -> impl Iterator<Item = JobId> {
        self.partitions.iter().flat_map(|partition| partition.shortlisted.values().copied())
    }

    /// Has a job compete: a new one, or one that was [withdrawn](Self::withdraw).
    pub(super) fn enter(&mut self, id: JobId, rank: Rank, line: Line) {
        if self.partitions.len() <= line.partition {
            self.partitions.resize_with(line.partition + 1, Partition::default);
        }
        let is_new = self.jobs.insert(id, (rank, line)).is_none();
        if let Some(array) = line.array.filter(|_| is_new) {
            let tasks = self.arrays.entry(array).or_default();
            tasks.push_back(id);
            if tasks.len() > self.depths.array {
                return;
            }
        }
        self.compete(id);
    }

    /// Has a job stop competing, although it still waits.
    pub(super) fn withdraw(&mut self, id: JobId) {
        if let Some((rank, line)) = self.jobs.get(&id) {
            let Partition { shortlisted, others } = &mut self.partitions[line.partition];
            shortlisted.remove(rank).or_else(|| others.remove(rank));
        }
    }

    /// Forgets a job that no longer waits. The next task of its array takes its place.
    pub(super) fn remove(&mut self, id: JobId) {
        self.withdraw(id);
        let Some((_, Line { array: Some(array), .. })) = self.jobs.remove(&id) else { return };
        let Some(tasks) = self.arrays.get_mut(&array) else { return };
        let Some(position) = tasks.iter().position(|&task| task == id) else { return };
        tasks.remove(position);
        match tasks.get(self.depths.array - 1) {
            Some(&next) if position < self.depths.array => self.compete(next),
            None if tasks.is_empty() => drop(self.arrays.remove(&array)),
            _ => {}
        }
    }

    /// Puts the jobs that are now among the first on the shortlist. `admit` is asked about each, and one that it refuses
    /// is withdrawn. Returns the jobs that have had to make way.
    pub(super) fn fill(&mut self, mut admit: impl FnMut(JobId) -> bool) -> Vec<JobId> {
        let mut displaced = Vec::new();
        for Partition { shortlisted, others } in &mut self.partitions {
            while let Some(next) = others.first_entry() {
                let is_full = shortlisted.len() >= self.depths.partition;
                if is_full && shortlisted.last_key_value().is_none_or(|(last, _)| last < next.key())
                {
                    break;
                }
                let (rank, id) = next.remove_entry();
                if admit(id) {
                    if let Some((rank, last)) = is_full.then(|| shortlisted.pop_last()).flatten() {
                        others.insert(rank, last);
                        displaced.push(last);
                    }
                    shortlisted.insert(rank, id);
                }
            }
        }
        displaced
    }

    /// Takes in the jobs' new ranks. The next [`Self::fill`] acts on them.
    pub(super) fn rank_again(&mut self, rank_of: impl Fn(JobId) -> Option<Rank>) {
        for (&id, (rank, _)) in &mut self.jobs {
            if let Some(new) = rank_of(id) {
                *rank = new.with_turn(None);
            }
        }
        for Partition { shortlisted, others } in &mut self.partitions {
            for jobs in [shortlisted, others] {
                *jobs = jobs.values().map(|id| (self.jobs[id].0.clone(), *id)).collect();
            }
        }
    }

    /// Panics unless the partitions are within their depth, and have only the first tasks of arrays.
    pub(super) fn check_invariants(&self) {
        for (number, Partition { shortlisted, others }) in self.partitions.iter().enumerate() {
            assert!(shortlisted.len() <= self.depths.partition);
            for (rank, id) in shortlisted.iter().chain(others) {
                let (known, line) = &self.jobs[id];
                assert_eq!((known, line.partition), (rank, number));
                let first = |array| self.arrays[&array].iter().take(self.depths.array);
                assert!(line.array.is_none_or(|array| first(array).any(|task| task == id)));
            }
        }
    }

    /// Has a job that was [withdrawn](Self::withdraw) compete again.
    pub(super) fn compete(&mut self, id: JobId) {
        let Some((rank, line)) = self.jobs.get(&id) else { return };
        self.partitions[line.partition].others.insert(rank.clone(), id);
    }
}

#[cfg(test)]
mod tests {
    use std::collections::BTreeSet;

    use proptest::prelude::*;

    use super::*;
    use crate::queue::testing::seeded;
    use crate::request::Tier;

    proptest! {
        #![proptest_config(seeded())]

        #[test]
        fn it_has_the_first_jobs_of_each_partition(
            partition in 1..5_usize,
            steps in prop::collection::vec((0..9_i64, 0..2_usize, prop::option::of(0..2_u64), 0..40_usize), 0..80),
        ) {
            let mut shortlist = Shortlist::new(Depths { partition, array: 2 });
            let (mut waiting, mut admitted) = (Vec::<(i64, u64, Line)>::new(), BTreeSet::new());
            for (arrival, (key, number, array, choice)) in (1..).zip(steps) {
                let line = Line { partition: number, array };
                shortlist.enter(JobId::new(arrival), Rank::new(Tier::Guaranteed, key, arrival), line);
                waiting.push((key, arrival, line));
                if choice < waiting.len() {
                    let id = JobId::new(waiting.remove(choice).1);
                    shortlist.remove(id);
                    admitted.remove(&id);
                } else if choice > 35 {
                    for job in &mut waiting { job.0 ^= key; }
                    let job = |id: JobId| waiting.iter().find(|job| job.1 == id.number());
                    shortlist.rank_again(|id| job(id).map(|job| Rank::new(Tier::Guaranteed, job.0, job.1)));
                }
                for id in shortlist.fill(|id| admitted.insert(id)) {
                    prop_assert!(admitted.remove(&id));
                }
                shortlist.check_invariants();

                let is_early = |job: &&(i64, u64, Line)| {
                    let ahead = waiting.iter().filter(|other| other.1 < job.1 && other.2.array == job.2.array);
                    job.2.array.is_none() || ahead.count() < 2
                };
                let mut competing: Vec<_> = waiting.iter().filter(is_early).collect();
                competing.sort_by_key(|job| (job.0, job.1));
                let first = |number| competing.iter().filter(move |job| job.2.partition == number).take(partition);
                let expected: BTreeSet<_> = first(0).chain(first(1)).map(|job| JobId::new(job.1)).collect();
                prop_assert_eq!(&admitted, &expected);
            }
        }
    }
}
