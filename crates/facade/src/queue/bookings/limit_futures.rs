//! Each limit's future: what its jobs will hold of it, until they reach their time limits.
//!
//! Every job counts from the beginning of time, even one that is only booked, so use never rises.

use hashbrown::HashMap;
use resource_types::{Interval, Resource, Span, Time};
use rle_plan::Timeline;
use smallvec::SmallVec;

use crate::cluster::{Counters, PerCounter};
use crate::queue::job::JobKey;
use crate::request::{Charge, CounterKey, JobId};

pub(super) type Charges = SmallVec<[Charge; 2]>;

#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
pub(super) enum Holder {
    Running(JobId),
    Waiting(JobKey),
}

#[derive(Debug, Clone, Default)]
pub(super) struct LimitFutures {
    /// A limit has one amount, which its timeline keeps in the first type.
    used: PerCounter<Timeline>,
    holders: HashMap<Holder, (Interval, Charges)>,
}

impl LimitFutures {
    /// The running jobs that are counted, in no order.
    pub(super) fn running(&self) -> impl Iterator<Item = JobId> {
        self.holders
            .keys()
            .filter_map(|holder| if let Holder::Running(job) = *holder { Some(job) } else { None })
    }

    /// Counts `holder`, which must be new, until `end`.
    pub(super) fn insert(&mut self, holder: Holder, mut charges: Charges, end: Time) {
        let Ok(window) = Interval::new(Time::MIN, end) else { return };
        // A sum that a timeline cannot hold is far beyond any cluster, and so beyond any limit that could bind.
        charges.retain(|charge| {
            self.used.get_mut(charge.counter).add(window, &amount(charge.amount)).is_ok()
        });
        if !charges.is_empty() {
            self.holders.insert(holder, (window, charges));
        }
    }

    /// Stops counting `holder`, and returns the last limit that it had charged, which is that of its highest tenant.
    pub(super) fn remove(&mut self, holder: Holder) -> Option<CounterKey> {
        let (window, charges) = self.holders.remove(&holder)?;
        for charge in &charges {
            self.used
                .get_mut(charge.counter)
                .remove(window, &amount(charge.amount))
                .expect("it was added");
        }
        charges.last().map(|charge| charge.counter)
    }

    pub(super) fn used_at(&self, limit: CounterKey, time: Time) -> u64 {
        self.used.get(limit).map_or(0, |used| used.at(time).memory())
    }

    /// The time from which all of `charges` fit, or `None` if permanent jobs leave too little.
    pub(super) fn earliest(&self, charges: &[Charge], counters: &Counters) -> Option<Time> {
        charges.iter().try_fold(Time::MIN, |start, charge| {
            let unused = Timeline::new();
            let used = self.used.get(charge.counter).unwrap_or(&unused);
            let capacity =
                amount(counters[charge.counter].capacity().try_into().unwrap_or(u64::MAX));
            used.earliest_fit(
                &capacity,
                &amount(charge.amount),
                Span::from_millis(1),
                Interval::new(start, Time::MAX).ok()?,
            )
        })
    }

    /// Panics unless the timelines have just the holders.
    pub(super) fn check_invariants(&self) {
        let mut rest = self.clone();
        for &holder in self.holders.keys() {
            rest.remove(holder);
        }
        assert!(rest.used.values().all(Timeline::is_empty));
    }
}

const fn amount(amount: u64) -> Resource {
    Resource::new(amount, 0)
}
