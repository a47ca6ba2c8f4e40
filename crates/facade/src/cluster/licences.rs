//! The counters that a caller makes, such as pools of licences and throttles.

use super::{Cluster, Obstacle, Refusal};
use crate::request::{Charge, CounterId, CounterKey, Request};

/// A [counter](Cluster::set_counter) as it stands.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
#[cfg_attr(feature = "serde", derive(serde::Serialize))]
#[non_exhaustive]
pub struct CounterUse {
    /// The id by which requests [charge](Request::with_charge) it.
    pub id: CounterId,
    /// How much jobs may hold at once.
    pub capacity: u64,
    /// What the jobs hold that have been placed and not yet released.
    pub used: u64,
}

/// A counter could not be removed, because jobs that have not been released hold some of it.
#[derive(Debug, Clone, PartialEq, Eq, thiserror::Error)]
#[error("jobs still hold {used} of {name:?}")]
#[non_exhaustive]
pub struct CounterInUse {
    /// The counter's name.
    pub name: String,
    /// What the jobs hold.
    pub used: u64,
}

impl Cluster {
    /// Makes the counter called `name`, or gives it another capacity. A counter is an amount that belongs to no node, such as a pool of
    /// licences or the throttle of a job array, and requests [charge](Request::with_charge) it by the id that this returns. O(1).
    ///
    /// Running jobs go on, even above a lower capacity, and nobody is preempted for a counter. Waiting jobs that need more than all of
    /// it hold up nobody, and start if it grows again; [`Queue::purge`](crate::Queue::purge) refuses them.
    ///
    /// ```
    /// use allotter::{Cluster, JobId, NodeSpec, Placement, Request, Resource};
    ///
    /// let mut cluster = Cluster::new(allotter::schema());
    /// cluster.add_node(NodeSpec::new("machine", Resource::new(0, 8000)))?;
    /// let solver = cluster.set_counter("solver", 3);
    /// let job = |id| Request::new(JobId::new(id), Resource::new(0, 1000)).with_charge(solver, 2);
    ///
    /// let mut placement = Placement::best_fit();
    /// cluster.commit(cluster.propose(&job(1), &mut placement)?)?;
    /// let refusal = cluster.propose(&job(2), &mut placement).unwrap_err();
    /// assert_eq!(refusal.to_string(), r#"cannot start yet: the counter "solver" is short: 2 asked, 1 available"#);
    /// # Ok::<(), Box<dyn std::error::Error>>(())
    /// ```
    pub fn set_counter(&mut self, name: &str, capacity: u64) -> CounterId {
        self.counters.set(name, capacity)
    }

    /// The [counter](Self::set_counter) called `name`. O(1).
    pub fn counter(&self, name: &str) -> Option<CounterUse> {
        let id = self.counters.find(name)?;
        let counter = &self.counters[CounterKey::Named(id)];
        let [capacity, used] =
            [counter.capacity(), counter.used].map(|sum| sum.try_into().unwrap_or(u64::MAX));
        Some(CounterUse { id, capacity, used })
    }

    /// Forgets a [counter](Self::set_counter), if there is one of this name. A queue refuses the waiting jobs that charge it.
    ///
    /// # Errors
    ///
    /// Refuses a counter of which a job holds any.
    pub fn remove_counter(&mut self, name: &str) -> Result<(), CounterInUse> {
        if let Some(CounterUse { used: used @ 1.., .. }) = self.counter(name) {
            return Err(CounterInUse { name: name.into(), used });
        }
        self.counters.close(name);
        Ok(())
    }

    /// Refuses a job that charges a counter which the cluster does not have.
    #[inline]
    pub(super) fn check_counters_exist(&self, request: &Request) -> Result<(), Refusal> {
        match request.charges().find(|&(id, _)| !self.counters.has(id)) {
            Some((counter, _)) => Err(Refusal::never(Obstacle::UnknownCounter { counter })),
            None => Ok(()),
        }
    }

    /// Refuses a job that needs more than all of a counter.
    #[inline]
    pub(crate) fn check_counter_capacities(&self, request: &Request) -> Result<(), Refusal> {
        self.counter_shortage(request, true).map_or(Ok(()), |short| Err(Refusal::never(short)))
    }

    /// The first counter that has too little for the job: beside the jobs that hold some, or if it is `alone` even so.
    #[inline]
    pub(crate) fn counter_shortage(&self, request: &Request, alone: bool) -> Option<Obstacle> {
        if request.named_charges().is_empty() {
            None
        } else {
            self.first_short_counter(request, alone)
        }
    }

    fn first_short_counter(&self, request: &Request, alone: bool) -> Option<Obstacle> {
        // A simulation's limits refuse nobody: a job fills one at most, or waits for a shortage to end.
        let counts = |charge: &Charge| !alone || !self.counters[charge.counter].is_site_limit();
        let charges = request.named_charges().iter().copied().filter(counts);
        let short =
            self.counters.overdraft(charges, |_, counter| if alone { 0 } else { counter.used })?;
        let counter = &self.counters[short.counter];
        Some(Obstacle::CounterShort {
            counter: counter.name().into(),
            asked: short.asked,
            available: counter.capacity().saturating_sub(short.used).try_into().unwrap_or(u64::MAX),
        })
    }
}
