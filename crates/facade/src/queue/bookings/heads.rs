//! The jobs that are booked on limits.
//!
//! The first job that a tenant's limit holds back is that tenant's *head*. It holds no nodes, but has a *claim* on every limit
//! that it charges, from the time when they will all admit it. Other jobs may charge those limits only if they end before then,
//! or fit in what the head leaves spare. A job stays the head until it starts or is booked on nodes.

use std::collections::{BTreeMap, BTreeSet};

use hashbrown::HashMap;
use resource_types::{Span, Time};
use smallvec::SmallVec;

use super::limit_futures::{Charges, Holder, LimitFutures};
use crate::cluster::{Cluster, FAR_FUTURE, PerCounter};
use crate::journal::Mark;
use crate::queue::job::JobKey;
use crate::request::{Charge, CounterKey, JobId, Request};
use crate::tenants::AccountId;

/// Sorts the heads: by their highest tenant that has limits, then in the order in which they became heads, and then by the
/// tenant whose head each is.
type Place = (AccountId, u64, AccountId);

#[derive(Debug, Clone, Default)]
pub(in crate::queue) struct Heads {
    by_place: BTreeMap<Place, Head>,
    places: HashMap<JobKey, Place>,
    /// The head of each tenant that has one, and that among each user's jobs.
    by_account: HashMap<AccountId, JobKey>,
    /// The heads that wait for jobs with no time limit, each with its tenant.
    far: BTreeMap<JobKey, AccountId>,
    claims: PerCounter<SmallVec<[Claim; 1]>>,
    futures: LimitFutures,
    /// How far the jobs that have started and ended have been taken in. That is put off while there is no head.
    mark: Mark,
    /// The highest tenants under which the claims must be worked out again.
    stale: BTreeSet<AccountId>,
}

#[derive(Debug, Clone)]
struct Head {
    key: JobKey,
    user: AccountId,
    charges: Charges,
    time_limit: Span,
    /// What the limits allowed it when they were last checked.
    allowance: Time,
}

/// What one head keeps of one limit.
#[derive(Debug, Clone, Copy, PartialEq)]
pub(in crate::queue) struct Claim {
    pub(in crate::queue) head: JobKey,
    place: Place,
    pub(in crate::queue) start: Time,
    /// How much of the limit other jobs may hold past that time.
    pub(super) spare: u64,
}

impl Heads {
    #[inline]
    pub(in crate::queue) fn is_empty(&self) -> bool {
        self.places.is_empty()
    }

    /// The head of a tenant, or the one among the jobs of a user.
    #[inline]
    pub(in crate::queue) fn of(&self, account: AccountId) -> Option<JobKey> {
        self.by_account.get(&account).copied()
    }

    /// Every head, in order.
    pub(in crate::queue) fn keys(&self) -> impl Iterator<Item = JobKey> {
        self.by_place.values().map(|head| head.key)
    }

    /// The heads that wait for jobs with no time limit, each with its tenant.
    #[inline]
    pub(in crate::queue) fn far(&self) -> impl ExactSizeIterator<Item = (JobKey, AccountId)> {
        self.far.iter().map(|(&key, &tenant)| (key, tenant))
    }

    /// Notes that the use under `top`, which is a highest tenant that has limits, has changed.
    pub(super) fn note_change(&mut self, top: AccountId) {
        self.stale.insert(top);
    }

    /// Notes what the limits now allow a head, and returns whether that is more than before.
    pub(super) fn set_allowance(&mut self, key: JobKey, allowance: Time) -> bool {
        let head = self.places.get(&key).and_then(|place| self.by_place.get_mut(place));
        head.is_some_and(|head| std::mem::replace(&mut head.allowance, allowance) < allowance)
    }

    /// A turn behind those of all the heads under `top`.
    pub(in crate::queue) fn next_turn(&self, top: AccountId) -> u64 {
        self.by_place.range(places_under(top)).next_back().map_or(1, |(&(_, turn, _), _)| turn + 1)
    }

    #[inline]
    pub(super) fn claims_on(&self, limit: CounterKey) -> &[Claim] {
        self.claims.get(limit).map_or(&[], |claims| claims)
    }

    /// Whether any head that has a claim on `limit` was within its limits when they were last checked.
    pub(super) fn has_admitted(&self, limit: CounterKey) -> bool {
        self.claims_on(limit).iter().any(|claim| self.by_place[&claim.place].allowance > Time::MIN)
    }

    /// The claims that `key` must heed, and that leave too little spare for one of `charges`. Each comes with that charge.
    pub(in crate::queue) fn in_the_way(
        &self,
        key: Option<JobKey>,
        charges: impl Iterator<Item = Charge>,
    ) -> impl Iterator<Item = (Charge, &Claim)> {
        let own = key.and_then(|key| self.places.get(&key));
        charges.flat_map(move |charge| {
            let claims = self.claims_on(charge.counter).iter();
            let is_heeded = move |claim: &&Claim| own.is_none_or(|own| claim.place < *own);
            claims
                .take_while(is_heeded)
                .filter(move |claim| charge.amount > claim.spare)
                .map(move |claim| (charge, claim))
        })
    }

    /// Makes a job of `user` the head at `place`. Neither its tenant nor that user may have one.
    pub(super) fn insert(
        &mut self,
        key: JobKey,
        place: Place,
        user: AccountId,
        charges: Charges,
        time_limit: Span,
    ) {
        let (top, _, tenant) = place;
        self.by_place.insert(place, Head { key, user, charges, time_limit, allowance: Time::MIN });
        self.places.insert(key, place);
        self.by_account.extend([(tenant, key), (user, key)]);
        self.stale.insert(top);
    }

    /// Ends the claims of a job, if it is a head.
    #[inline]
    pub(super) fn remove(&mut self, key: JobKey) {
        let Some((place, head)) =
            self.places.remove(&key).and_then(|place| self.by_place.remove_entry(&place))
        else {
            return;
        };
        let (top, _, tenant) = place;
        self.far.remove(&key);
        self.by_account.remove(&tenant);
        self.by_account.remove(&head.user);
        for charge in head.charges {
            self.claims.get_mut(charge.counter).retain(|claim| claim.head != key);
        }
        self.stale.insert(top);
    }

    /// Counts a job that has a turn until the end of its booking, or with `None` no longer.
    pub(super) fn set_booked(
        &mut self,
        key: JobKey,
        booked: Option<(Charges, Time)>,
        cluster: &Cluster,
    ) {
        self.set(Holder::Waiting(key), booked, cluster);
    }

    /// Has every running job counted afresh, as when others have come to be taken for permanent.
    pub(super) fn forget_running(&mut self) {
        self.mark = Mark::default();
    }

    /// Takes in the jobs that have started, changed and ended.
    pub(super) fn catch_up(&mut self, cluster: &Cluster, is_permanent: impl Fn(&Request) -> bool) {
        let jobs: Vec<JobId> = match cluster.changed_jobs(&mut self.mark) {
            Some(jobs) => jobs.collect(),
            None => self
                .futures
                .running()
                .chain(cluster.jobs().map(|job| job.request().job()))
                .collect(),
        };
        for id in jobs {
            let running = cluster.job(id).and_then(|job| {
                let end = if is_permanent(job.request()) { Time::MAX } else { FAR_FUTURE };
                Some((
                    cluster.limit_charges(job.account()?, job.request()).collect(),
                    job.planned_end()?.min(end),
                ))
            });
            self.set(Holder::Running(id), running, cluster);
        }
    }

    /// Whether the jobs that are not permanent could ever leave room for `charges`. It must have caught up.
    pub(super) fn could_admit(&self, charges: &[Charge], cluster: &Cluster) -> bool {
        self.futures.earliest(charges, cluster.counters()).is_some()
    }

    /// Works out again the claims that may have changed. Returns the heads that have them, and the tenants on whose limits any
    /// has changed. If `is_strict`, no job passes a head under its own tenant, however short.
    pub(super) fn renew_claims(
        &mut self,
        is_strict: bool,
        cluster: &Cluster,
    ) -> (Vec<JobKey>, Vec<AccountId>) {
        let (counters, mut heads, mut tenants) = (cluster.counters(), Vec::new(), Vec::new());
        while let Some(top) = self.stale.pop_first() {
            let mut claims = Vec::<(CounterKey, Claim)>::new();
            for (&place, head) in self.by_place.range(places_under(top)) {
                let start = if is_strict {
                    Some(Time::MIN)
                } else {
                    self.futures.earliest(&head.charges, counters)
                };
                let start = start.unwrap_or(FAR_FUTURE);
                if start == FAR_FUTURE {
                    self.far.insert(head.key, place.2)
                } else {
                    self.far.remove(&head.key)
                };
                // Jobs with no limit all count as ending together, so another may pass only where there is room beside them.
                let then = start.min(FAR_FUTURE.saturating_sub(Span::from_millis(1)));
                for &Charge { counter, amount, .. } in &head.charges {
                    let left = counters[counter].capacity().saturating_sub(
                        u128::from(self.futures.used_at(counter, then)) + u128::from(amount),
                    );
                    let is_closed = is_strict && counters[counter].tenant() == Some(place.2);
                    let spare = if is_closed { 0 } else { left.try_into().unwrap_or(u64::MAX) };
                    claims.push((counter, Claim { head: head.key, place, start, spare }));
                }
                // A head that waits only for nodes may start at any time, so the heads behind it cannot count on its end.
                let end = if start == Time::MIN {
                    FAR_FUTURE
                } else {
                    start.saturating_add(head.time_limit).min(FAR_FUTURE)
                };
                self.futures.insert(Holder::Waiting(head.key), head.charges.clone(), end);
                heads.push(head.key);
            }
            claims.sort_by_key(|&(counter, _)| counter);
            for claims in claims.chunk_by(|one, next| one.0 == next.0) {
                let (counter, new) =
                    (claims[0].0, claims.iter().map(|&(_, claim)| claim).collect());
                if *self.claims.get_mut(counter) != new {
                    *self.claims.get_mut(counter) = new;
                    tenants.extend(counters[counter].tenant());
                }
            }
        }
        for &head in &heads {
            self.futures.remove(Holder::Waiting(head));
        }
        (heads, tenants)
    }

    /// Panics unless the indexes agree, and only heads have claims.
    pub(super) fn check_invariants(&self) {
        for (place, head) in &self.by_place {
            assert_eq!(self.places[&head.key], *place);
            assert_eq!([self.of(place.2), self.of(head.user)], [Some(head.key); 2]);
        }
        assert_eq!([self.places.len() * 2, self.by_account.len()], [self.by_place.len() * 2; 2]);
        assert!(
            self.claims
                .values()
                .flatten()
                .all(|claim| self.places.get(&claim.head) == Some(&claim.place))
        );
        self.futures.check_invariants();
    }

    fn set(&mut self, holder: Holder, new: Option<(Charges, Time)>, cluster: &Cluster) {
        let old = self.futures.remove(holder);
        let limits = old
            .into_iter()
            .chain(new.as_ref().and_then(|(charges, _)| Some(charges.last()?.counter)));
        let tops = limits.filter_map(|limit| {
            cluster.accounts()?.limited_tenants(cluster.counters()[limit].tenant()?).last()
        });
        self.stale.extend(tops);
        if let Some((charges, end)) = new {
            self.futures.insert(holder, charges, end);
        }
    }
}

fn places_under(top: AccountId) -> std::ops::Range<Place> {
    (top, 0, 0)..(top + 1, 0, 0)
}
