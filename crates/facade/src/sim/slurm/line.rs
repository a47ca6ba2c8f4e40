//! Which waiting jobs are in the queue, and where.
//!
//! The queue has only the first of each partition, as many as the scheduler would look at. Priorities all change
//! with time while their order mostly stays, so the queue is given places instead, and only the jobs that overtake move.

use std::cmp::Reverse;
use std::collections::{BTreeMap, BTreeSet};

use crate::request::JobId;

/// The most between one place and the next.
const STEP: i64 = 1 << 36;

/// Lowest first.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct Key {
    /// Whether it has a reservation, its partition's tier, and its priority.
    pub(super) urgency: Reverse<(bool, u32, u32)>,
    pub(super) arrival: u64,
    pub(super) job: JobId,
    /// The jobs of its reservations count as another.
    pub(super) partition: usize,
}

/// What the queue must do.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) enum Move {
    In(JobId, i64),
    Out(JobId),
}

#[derive(Debug)]
pub(super) struct Line {
    depth: usize,
    partitions: Vec<Jobs>,
    /// The jobs that are in the queue.
    places: BTreeMap<Key, i64>,
    pub(super) moves: Vec<Move>,
}

#[derive(Debug, Default)]
struct Jobs {
    inside: BTreeSet<Key>,
    outside: BTreeSet<Key>,
}

impl Line {
    pub(super) fn new(depth: usize) -> Self {
        Self { depth, partitions: Vec::new(), places: BTreeMap::new(), moves: Vec::new() }
    }

    pub(super) fn inside(&self) -> impl Iterator<Item = Key> {
        self.places.keys().copied()
    }

    /// It stays outside until [`Self::fill`].
    pub(super) fn add(&mut self, key: Key) {
        if key.partition >= self.partitions.len() {
            self.partitions.resize_with(key.partition + 1, Jobs::default);
        }
        self.partitions[key.partition].outside.insert(key);
    }

    /// For a job that has left the queue, or that the caller takes out.
    pub(super) fn remove(&mut self, key: Key) {
        self.places.remove(&key);
        if let Some(Jobs { inside, .. }) = self.partitions.get_mut(key.partition) {
            inside.remove(&key);
        }
    }

    /// Lets in the jobs that are now among the first. Those that `admits` refuses leave the line.
    pub(super) fn fill(&mut self, mut admits: impl FnMut(JobId) -> bool) {
        let mut partition = 0;
        while let Some(Jobs { inside, outside }) = self.partitions.get_mut(partition) {
            let last = inside.last().copied().filter(|_| inside.len() >= self.depth);
            let Some(key) =
                outside.first().copied().filter(|&key| last.is_none_or(|last| key < last))
            else {
                partition += 1;
                continue;
            };
            outside.pop_first();
            if admits(key.job) {
                if let Some(last) = last {
                    self.put_out(last);
                }
                self.put_in(key);
            }
        }
    }

    /// Gives every job a new key. As many as can keep their places.
    pub(super) fn reorder(&mut self, mut new_key: impl FnMut(JobId) -> Key) {
        for Jobs { inside, outside } in &mut self.partitions {
            inside.clear();
            *outside = outside.iter().map(|key| new_key(key.job)).collect();
        }
        let mut places: Vec<_> =
            self.places.iter().map(|(key, &place)| (new_key(key.job), place)).collect();
        places.sort();
        let stays = longest_rising(&places);
        let mut stays = stays.into_iter();
        places.retain(|&(key, _)| {
            let (Jobs { inside, outside }, stays) =
                (&mut self.partitions[key.partition], stays.next() == Some(true));
            if stays { inside } else { outside }.insert(key);
            self.moves.extend((!stays).then_some(Move::Out(key.job)));
            stays
        });
        self.places = places.into_iter().collect();
    }

    fn put_out(&mut self, key: Key) {
        self.remove(key);
        self.add(key);
        self.moves.push(Move::Out(key.job));
    }

    fn put_in(&mut self, key: Key) {
        let before = self.places.range(..key).next_back().map(|(_, &place)| place);
        let after = self.places.range(key..).next().map(|(_, &place)| place);
        // A user's jobs come one behind the other, so most of a gap is left behind the new place.
        let place = match (before, after) {
            (None, None) => Some(0),
            (Some(before), None) => before.checked_add(STEP),
            (None, Some(after)) => after.checked_sub(STEP),
            (Some(before), Some(after)) => {
                Some(before + (after.saturating_sub(before) / 16).clamp(1, STEP))
                    .filter(|&place| place < after)
            }
        };
        self.partitions[key.partition].inside.insert(key);
        self.places.insert(key, place.unwrap_or_default());
        if let Some(place) = place {
            return self.moves.push(Move::In(key.job, place));
        }
        for ((key, place), number) in self.places.iter_mut().zip(0..) {
            *place = number * STEP;
            self.moves.extend([Move::Out(key.job), Move::In(key.job, *place)]);
        }
    }
}

/// Marks a longest subsequence whose places rise.
fn longest_rising(places: &[(Key, i64)]) -> Vec<bool> {
    // For each length, where the subsequence with the lowest last place ends; for each place, the one before it.
    let (mut ends, mut previous) = (Vec::<usize>::new(), Vec::new());
    for (position, (_, place)) in places.iter().enumerate() {
        let length = ends.partition_point(|&end| places[end].1 < *place);
        previous.push(length.checked_sub(1).map(|shorter| ends[shorter]));
        match ends.get_mut(length) {
            Some(end) => *end = position,
            None => ends.push(position),
        }
    }
    let mut marks = vec![false; places.len()];
    std::iter::successors(ends.last().copied(), |&position| previous[position])
        .for_each(|position| marks[position] = true);
    marks
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::sim::Random;

    /// The queue that the moves make always has the first jobs of each partition, in order.
    #[test]
    fn the_queue_has_the_first_jobs_in_order() {
        for seed in 0..40 {
            let (mut random, depth) =
                (Random::new(seed), [1, 3, 50][usize::try_from(seed % 3).unwrap()]);
            let (mut line, mut keys, mut queue) =
                (Line::new(depth), BTreeMap::new(), BTreeMap::new());
            for arrival in 0..150 {
                // Arriving ever nearer the front uses up the gaps.
                let priority =
                    if seed % 2 == 0 { random.below(9) } else { random.below(2) * arrival };
                let urgency =
                    |priority: usize| Reverse((false, 0, u32::try_from(priority).unwrap()));
                let (job, partition) = (JobId::new(arrival as u64), random.below(2));
                let key = Key {
                    urgency: if arrival == 0 { urgency(999) } else { urgency(priority) },
                    arrival: arrival as u64,
                    job,
                    partition,
                };
                keys.insert(job, key);
                line.add(key);
                if random.below(30) == 0 {
                    for key in
                        keys.values_mut().filter(|_| random.below(4) == 0).collect::<Vec<_>>()
                    {
                        key.urgency = urgency(random.below(9));
                    }
                    line.reorder(|job| keys[&job]);
                } else if let Some(started) = line.inside().last().filter(|_| random.below(4) == 0)
                {
                    keys.remove(&started.job);
                    queue.remove(&started.job);
                    line.moves.push(Move::Out(started.job));
                    line.remove(started);
                }
                line.fill(|_| true);
                for step in line.moves.drain(..) {
                    match step {
                        Move::In(job, place) => assert_eq!(queue.insert(job, place), None),
                        Move::Out(job) => drop(queue.remove(&job)),
                    }
                }
                let mut sorted: Vec<_> = keys.values().collect();
                sorted.sort();
                let mut seen = [0; 2];
                sorted.retain(|key| {
                    seen[key.partition] += 1;
                    seen[key.partition] <= depth
                });
                assert_eq!(queue.len(), sorted.len());
                assert!(
                    sorted.iter().map(|key| queue[&key.job]).is_sorted_by(|one, next| one < next)
                );
            }
        }
    }
}
