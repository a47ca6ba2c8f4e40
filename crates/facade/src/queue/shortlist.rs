//! Which jobs a pass looks at, in a queue that looks only so deep.
//!
//! As in Slurm, the *shortlist* has two kinds of job. *Backfill* takes the first jobs of the whole queue, and of those only the first
//! of each user. The *main loop* takes the first job of each partition, unless a job ahead waits for all the same nodes. Of a job
//! array only the first tasks compete, so that one array cannot fill the list, and a job that a rule holds back does not compete at all.

use std::collections::{BTreeMap, VecDeque};

use hashbrown::HashMap;

use super::order::Line;
use super::rank::Rank;
use crate::request::JobId;

type Jobs = BTreeMap<Rank, JobId>;

/// How many jobs backfill looks at: in all, of one user, and of one array.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) struct Depths {
    pub(crate) all: usize,
    pub(crate) user: Option<usize>,
    pub(crate) array: usize,
}

/// How a job is on the shortlist.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) enum Listed {
    MayBeBooked,
    /// Backfill passes it over for its user's other jobs, so it holds up none of the jobs behind.
    StartsOnly,
}

#[derive(Debug, Clone)]
pub(super) struct Shortlist {
    depths: Depths,
    /// Every waiting job, with a rank that has no turn.
    jobs: HashMap<JobId, (Rank, Line)>,
    /// The jobs that backfill looks at.
    backfilled: Jobs,
    partitions: Vec<Partition>,
    /// If users have a depth, the jobs of each that compete: those within it, and the rest.
    users: Vec<[Jobs; 2]>,
    /// The waiting tasks of each array, in order of arrival.
    arrays: HashMap<u64, VecDeque<JobId>>,
    /// The jobs that are on the shortlist.
    listed: HashMap<JobId, Listed>,
    /// Those of them that only the main loop looks at.
    heads: Vec<JobId>,
    /// The jobs that may have come onto the shortlist, or gone off it, since it was last filled.
    moved: Vec<JobId>,
    /// Whether nothing has changed since then.
    is_settled: bool,
}

/// The jobs of one partition that compete, and that backfill does not look at.
#[derive(Debug, Clone, Default)]
struct Partition {
    too_deep: Jobs,
    /// These are beyond their users' depth.
    too_many: Jobs,
}

/// What filling the shortlist asks of its queue.
pub(super) trait Judge {
    /// Whether no rule holds back a job that is about to get onto the shortlist. If one does, the job is withdrawn.
    fn admits(&mut self, job: JobId) -> bool;

    /// Whether `ahead`, while it waits, keeps the main loop from all the nodes that `job` could use.
    fn shuts_out(&mut self, ahead: JobId, job: JobId) -> bool;
}

impl Shortlist {
    #[cfg(any(feature = "sim", test))]
    pub(super) fn new(depths: Depths) -> Self {
        Self {
            depths,
            jobs: HashMap::new(),
            backfilled: Jobs::new(),
            partitions: Vec::new(),
            users: Vec::new(),
            arrays: HashMap::new(),
            listed: HashMap::new(),
            heads: Vec::new(),
            moved: Vec::new(),
            is_settled: true,
        }
    }

    pub(super) fn depths(&self) -> Depths {
        self.depths
    }

    /// The main loop's jobs, and then those of backfill in order.
    pub(super) fn iter(&self) -> impl Iterator<Item = JobId> {
        self.heads.iter().chain(self.backfilled.values()).copied()
    }

    /// Has a job compete: a new one, or one that was [withdrawn](Self::withdraw).
    pub(super) fn enter(&mut self, id: JobId, rank: Rank, line: Line) {
        if self.partitions.len() <= line.partition {
            self.partitions.resize_with(line.partition + 1, Partition::default);
        }
        if self.depths.user.is_some() && self.users.len() <= line.user {
            self.users.resize_with(line.user + 1, Default::default);
        }
        let is_new = self.jobs.insert(id, (rank, line)).is_none();
        if let Some(array) = line.array.filter(|_| is_new) {
            self.arrays.entry(array).or_default().push_back(id);
        }
        self.compete(id);
    }

    /// Has a job that was [withdrawn](Self::withdraw) compete again, unless too many tasks of its array are ahead of it.
    pub(super) fn compete(&mut self, id: JobId) {
        let Some((rank, line)) = self.jobs.get(&id).cloned() else { return };
        let first_tasks = |array| self.arrays[&array].iter().take(self.depths.array);
        if line.array.is_some_and(|array| first_tasks(array).all(|&task| task != id))
            || self.backfilled.contains_key(&rank)
        {
            return;
        }
        self.is_settled = false;
        self.partitions[line.partition].too_deep.insert(rank.clone(), id);
        let Some(depth) = self.depths.user else { return };
        let [within, rest] = &mut self.users[line.user];
        within.insert(rank, id);
        if within.len() > depth
            && let Some((rank, last)) = within.pop_last()
        {
            rest.insert(rank.clone(), last);
            let partition = &mut self.partitions[self.jobs[&last].1.partition];
            self.moved.extend(self.backfilled.remove(&rank));
            partition.too_deep.remove(&rank);
            partition.too_many.insert(rank, last);
        }
    }

    /// Has a job stop competing, although it still waits. The next job of its user takes its place.
    pub(super) fn withdraw(&mut self, id: JobId) {
        let Some((rank, line)) = self.jobs.get(&id) else { return };
        let Partition { too_deep, too_many } = &mut self.partitions[line.partition];
        let found = self.backfilled.remove(rank).or_else(|| too_deep.remove(rank));
        if found.or_else(|| too_many.remove(rank)).is_none() {
            return;
        }
        self.is_settled = false;
        self.listed.remove(&id);
        self.heads.retain(|&head| head != id);
        let Some([within, rest]) = self.users.get_mut(line.user) else { return };
        if within.remove(rank).is_none() {
            rest.remove(rank);
        } else if let Some((rank, next)) = rest.pop_first() {
            let partition = &mut self.partitions[self.jobs[&next].1.partition];
            partition.too_many.remove(&rank);
            partition.too_deep.insert(rank.clone(), next);
            within.insert(rank, next);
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

    /// Brings the shortlist up to date. Returns the jobs that are now on it in another way than before, or no longer.
    pub(super) fn fill(&mut self, judge: &mut impl Judge) -> Vec<(JobId, Option<Listed>)> {
        if self.is_settled {
            return Vec::new();
        }
        let mut moved = std::mem::take(&mut self.heads);
        let heads = loop {
            self.fill_backfill(judge);
            let heads = self.main_loop(judge);
            let is_new = |id: &JobId| !self.listed.contains_key(id);
            match heads.iter().map(|&(id, _)| id).find(|id| is_new(id) && !judge.admits(*id)) {
                Some(refused) => self.withdraw(refused),
                None => break heads,
            }
        };
        self.heads = heads.iter().map(|&(id, _)| id).collect();
        self.is_settled = true;
        moved.extend(self.moved.drain(..).chain(self.heads.iter().copied()));
        let change = |id| {
            let is_backfilled = self.backfilled.contains_key(&self.jobs.get(&id)?.0);
            let as_head = || heads.iter().find(|(head, _)| *head == id).map(|&(_, how)| how);
            let new = is_backfilled.then_some(Listed::MayBeBooked).or_else(as_head);
            let old = match new {
                Some(how) => self.listed.insert(id, how),
                None => self.listed.remove(&id),
            };
            (old != new).then_some((id, new))
        };
        moved.into_iter().filter_map(change).collect()
    }

    /// Takes in the jobs' new ranks. The next [`Self::fill`] acts on them.
    pub(super) fn rank_again(&mut self, rank_of: impl Fn(JobId) -> Option<Rank>) {
        for (&id, (rank, _)) in &mut self.jobs {
            if let Some(new) = rank_of(id) {
                *rank = new.with_turn(None);
            }
        }
        self.is_settled = false;
        let sort = |jobs: &mut Jobs| {
            *jobs = jobs.values().map(|id| (self.jobs[id].0.clone(), *id)).collect();
        };
        sort(&mut self.backfilled);
        for Partition { too_deep, too_many } in &mut self.partitions {
            sort(too_deep);
            sort(too_many);
        }
        self.users.iter_mut().flatten().for_each(sort);
        for user in 0..self.users.len() {
            while let [within, rest] = &mut self.users[user]
                && rest.keys().next().is_some_and(|next| Some(next) < within.keys().next_back())
                && let Some((rank, next)) = rest.pop_first()
            {
                self.partitions[self.jobs[&next].1.partition].too_many.remove(&rank);
                self.compete(next);
            }
        }
    }

    /// Panics unless every job that competes is in one place, and backfill is within its depths.
    pub(super) fn check_invariants(&self) {
        assert!(self.backfilled.len() <= self.depths.all);
        let others =
            self.partitions.iter().flat_map(|own| own.too_deep.iter().chain(&own.too_many));
        let mut seen = Jobs::new();
        for (rank, id) in self.backfilled.iter().chain(others) {
            let (known, line) = &self.jobs[id];
            assert!(known == rank && seen.insert(rank.clone(), *id).is_none());
            let first = |array| self.arrays[&array].iter().take(self.depths.array);
            assert!(line.array.is_none_or(|array| first(array).any(|task| task == id)));
            let is_too_many = self.partitions[line.partition].too_many.contains_key(rank);
            let of_user = self.users.get(line.user);
            assert!(of_user.is_none_or(|jobs| jobs[usize::from(is_too_many)].contains_key(rank)));
        }
        assert!(self.users.iter().all(|[within, _]| Some(within.len()) <= self.depths.user));
    }

    fn fill_backfill(&mut self, judge: &mut impl Judge) {
        loop {
            let firsts = self.partitions.iter_mut().filter_map(|own| own.too_deep.first_entry());
            let Some(next) = firsts.min_by(|one, other| one.key().cmp(other.key())) else { return };
            let is_full = self.backfilled.len() >= self.depths.all;
            if is_full && self.backfilled.keys().next_back().is_none_or(|last| last < next.key()) {
                return;
            }
            let (rank, id) = next.remove_entry();
            self.backfilled.insert(rank, id);
            self.moved.push(id);
            if !self.listed.contains_key(&id) && !judge.admits(id) {
                self.withdraw(id);
            } else if let Some((rank, last)) = is_full.then(|| self.backfilled.pop_last()).flatten()
            {
                self.partitions[self.jobs[&last].1.partition].too_deep.insert(rank, last);
                self.moved.push(last);
            }
        }
    }

    /// The jobs that the main loop comes to and backfill does not.
    fn main_loop(&self, judge: &mut impl Judge) -> Vec<(JobId, Listed)> {
        let first = |Partition { too_deep, too_many }: &'_ Partition| {
            let kinds = [(too_deep, Listed::MayBeBooked), (too_many, Listed::StartsOnly)];
            let firsts =
                kinds.into_iter().filter_map(|(jobs, how)| Some((jobs.first_key_value()?, how)));
            let ((rank, &id), how) = firsts.min_by_key(|&((rank, _), _)| rank)?;
            Some((rank.clone(), id, how))
        };
        let mut firsts: Vec<_> = self.partitions.iter().filter_map(first).collect();
        firsts.sort_unstable_by(|one, other| one.0.cmp(&other.0));
        // The first job of each partition that has one so far.
        let (mut blockers, mut heads) = (Vec::<(usize, JobId)>::new(), Vec::new());
        let mut ahead = self.backfilled.iter().peekable();
        for (rank, id, how) in firsts {
            let partition = self.jobs[&id].1.partition;
            let mut is_blocked = blockers.iter().any(|&(other, _)| other == partition);
            while !is_blocked && let Some((_, &job)) = ahead.next_if(|&(other, _)| *other < rank) {
                let theirs = self.jobs[&job].1.partition;
                if blockers.iter().all(|&(other, _)| other != theirs) {
                    blockers.push((theirs, job));
                }
                is_blocked = theirs == partition;
            }
            if !is_blocked && !blockers.iter().any(|&(_, job)| judge.shuts_out(job, id)) {
                blockers.push((partition, id));
                heads.push((id, how));
            }
        }
        heads
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;
    use crate::queue::testing::seeded;
    use crate::request::Tier;

    /// A key, an arrival that is also the id, and a line.
    type Job = (i64, u64, Line);

    /// It holds back every seventh job. Partition 0 has the nodes of partition 1.
    struct Rules<'a>(&'a [Job]);

    impl Judge for Rules<'_> {
        fn admits(&mut self, job: JobId) -> bool {
            !job.number().is_multiple_of(7)
        }

        fn shuts_out(&mut self, ahead: JobId, job: JobId) -> bool {
            let find = |id: JobId| self.0.iter().find(|job| job.1 == id.number()).unwrap();
            [ahead, job].map(|id| find(id).2.partition) == [0, 1]
        }
    }

    fn expected(waiting: &[Job], depths: Depths) -> HashMap<JobId, Listed> {
        let competes = |job: &&Job| {
            let ahead =
                waiting.iter().filter(|other| other.1 < job.1 && other.2.array == job.2.array);
            (job.2.array.is_none() || ahead.count() < depths.array) && !job.1.is_multiple_of(7)
        };
        let mut competing: Vec<_> = waiting.iter().filter(competes).collect();
        competing.sort_by_key(|job| (job.0, job.1));
        let (mut listed, mut backfilled) = (HashMap::new(), 0);
        for (position, &&(_, id, line)) in competing.iter().enumerate() {
            let ahead = || competing[..position].iter().map(|job| job.2);
            let of_user = ahead().filter(|other| other.user == line.user).count();
            let is_too_many = depths.user.is_some_and(|depth| of_user >= depth);
            let blocks = |other: Line| {
                other.partition == line.partition || [other.partition, line.partition] == [0, 1]
            };
            let is_backfilled = !is_too_many && backfilled < depths.all;
            backfilled += usize::from(is_backfilled);
            if is_backfilled || !ahead().any(blocks) {
                listed.insert(
                    JobId::new(id),
                    if is_too_many { Listed::StartsOnly } else { Listed::MayBeBooked },
                );
            }
        }
        listed
    }

    proptest! {
        #![proptest_config(seeded())]

        #[test]
        fn it_has_the_jobs_that_backfill_or_the_main_loop_comes_to(
            (all, user) in (1..6_usize, prop::option::of(1..3_usize)),
            steps in prop::collection::vec((0..9_i64, 0..3_usize, 0..3_usize, prop::option::of(0..2_u64), 0..40_usize), 0..80),
        ) {
            let depths = Depths { all, user, array: 2 };
            let (mut shortlist, mut waiting, mut listed) = (Shortlist::new(depths), Vec::<Job>::new(), HashMap::new());
            for (arrival, (key, partition, user, array, choice)) in (1..).zip(steps) {
                let line = Line { partition, user, array };
                shortlist.enter(JobId::new(arrival), Rank::new(Tier::Guaranteed, key, arrival), line);
                waiting.push((key, arrival, line));
                if choice < waiting.len() {
                    let id = JobId::new(waiting.remove(choice).1);
                    shortlist.remove(id);
                    listed.remove(&id);
                } else if choice > 35 {
                    for job in &mut waiting { job.0 ^= key; }
                    let job = |id: JobId| waiting.iter().find(|job| job.1 == id.number());
                    shortlist.rank_again(|id| job(id).map(|job| Rank::new(Tier::Guaranteed, job.0, job.1)));
                }
                // A job that a rule holds back counts towards its user's depth until it is about to be listed.
                waiting.iter().filter(|job| job.1.is_multiple_of(7) && depths.user.is_some()).for_each(|job| shortlist.withdraw(JobId::new(job.1)));
                for (id, how) in shortlist.fill(&mut Rules(&waiting)) {
                    let old = match how { Some(how) => listed.insert(id, how), None => listed.remove(&id) };
                    prop_assert_ne!(old, how);
                }
                shortlist.check_invariants();
                prop_assert_eq!(&listed, &expected(&waiting, depths));
            }
        }
    }
}
