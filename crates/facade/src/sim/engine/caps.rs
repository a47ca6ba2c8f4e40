//! The [caps](Job::with_cap) of jobs, as counters of the cluster.

use std::sync::Arc;

use hashbrown::HashMap;
use resource_types::{Interval, Ratio, Rounding};

use super::{Engine, Event};
use crate::cluster::Cluster;
use crate::queue::Queue;
use crate::request::{Charge, CounterKey, Request};
use crate::sim::Job;

/// The capacity of a cap's counter. Shares are rounded down, so those that add up to one always fit.
const WHOLE: u64 = 1 << 48;

#[derive(Debug, Default)]
pub(super) struct Caps {
    counters: HashMap<Arc<str>, CounterKey>,
    /// For each counter that has shortages under way, what each of them leaves.
    shortages: HashMap<CounterKey, Vec<u64>>,
}

impl Caps {
    /// Returns `request`, which is for a task of `job`, with what it charges to that job's caps.
    #[inline]
    pub(super) fn charge(
        &mut self,
        request: Request,
        job: &Job,
        queue: &mut Queue,
        cluster: &mut Cluster,
    ) -> Request {
        if job.caps().is_empty() || job.is_in_place() {
            return request;
        }
        let mut charges = request.named_charges().to_vec();
        for (name, share) in job.caps() {
            let (counter, amount) = (self.counter(name, queue, cluster), part_of_whole(*share));
            charges.extend((amount > 0).then_some(Charge { counter, amount, is_binding: true }));
        }
        request.with_charges(&charges)
    }

    /// Whether a shortage that is under way has too little left for `request`, which has its charges.
    #[inline]
    pub(super) fn is_short_for(&self, request: &Request, cluster: &Cluster) -> bool {
        request.named_charges().iter().any(|&Charge { counter, amount, .. }| {
            self.shortages.contains_key(&counter) && amount > cluster.counters()[counter].room()
        })
    }

    pub(super) fn has_shortage(&self) -> bool {
        !self.shortages.is_empty()
    }

    fn counter(&mut self, name: &Arc<str>, queue: &mut Queue, cluster: &mut Cluster) -> CounterKey {
        if let Some(&counter) = self.counters.get(name) {
            return counter;
        }
        // Only licences need the lines of counters, which cost several times as much.
        if !cluster.counters().has_named() {
            queue.pass_over_counters();
        }
        let counter = cluster.open_counter(name.to_string(), WHOLE, false);
        self.counters.insert(Arc::clone(name), counter);
        counter
    }
}

fn part_of_whole(share: Ratio) -> u64 {
    share.checked_scale(WHOLE, Rounding::Down).map_or(WHOLE, |own| own.min(WHOLE))
}

impl Engine<'_> {
    pub(super) fn plan_shortages(&mut self, shortages: Vec<(Arc<str>, Interval, Ratio)>) {
        for (name, during, left) in shortages {
            let counter = self.caps.counter(&name, &mut self.queue, &mut self.cluster);
            self.cluster.resize_counter(counter, u64::MAX);
            for (time, begins) in [(during.start(), true), (during.end(), false)] {
                self.agenda
                    .push(time, Event::Shortage { counter, left: part_of_whole(left), begins });
            }
        }
    }

    /// Has `counter` hold what the worst of its shortages leaves, now that one begins or ends.
    pub(super) fn change_shortage(&mut self, counter: CounterKey, left: u64, begins: bool) {
        let mut all = self.caps.shortages.remove(&counter).unwrap_or_default();
        if begins {
            all.push(left);
        } else if let Some(position) = all.iter().position(|&own| own == left) {
            all.swap_remove(position);
        }
        self.cluster.resize_counter(counter, all.iter().copied().min().unwrap_or(u64::MAX));
        self.caps.shortages.extend((!all.is_empty()).then_some((counter, all)));
        self.needs_schedule = true;
    }
}
