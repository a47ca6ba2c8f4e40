//! The keys by which the jobs of one tier, or of one user among tenants, are ordered.

use std::any::Any;
use std::sync::Arc;

use resource_types::{Span, Time};

use super::job::WaitingJob;
use super::rank::{Compare, Rank};
use super::run_times::RunTimes;
use super::short_first::counted_minute;
use crate::cluster::{Allocation, Cluster};
use crate::request::Request;

/// Keys that are set again as time passes. The lowest goes first.
pub(crate) trait Keys: Any + Send + Sync {
    /// The key of a job at `time`, which is the later of its submission and the last setting.
    fn key(&self, request: &Request, submitted: Time, time: Time) -> i64;

    /// Keys are set again every so often, counting from the time given.
    fn period(&self) -> (Span, Time);

    /// Where the job stands in line, if the queue has a [shortlist](super::shortlist).
    fn line(&self, _: &Request) -> Line {
        Line::default()
    }

    /// What orders the job among those with the same key, given how many jobs have been pushed. No two jobs may get the same.
    fn tie(&self, _: &Request, arrival: u64) -> u64 {
        arrival
    }

    /// Whether any job runs that some other could preempt.
    fn has_victims(&self) -> bool {
        false
    }

    /// False if a waiting job could not start even if all the jobs were gone that it may preempt.
    fn could_preempt(&self, _: &Request, _: &Cluster) -> bool {
        false
    }

    /// If a waiting job may preempt `_victim`, that one's place among the others that it may. The lowest goes first.
    fn victim_order(&self, _: &Request, _victim: &Allocation) -> Option<i128> {
        None
    }

    fn boxed_clone(&self) -> Box<dyn Keys>;
}

/// The sets of jobs of which a pass looks only at the first few.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub(crate) struct Line {
    /// Partitions and users are numbered from 0.
    pub(crate) partition: usize,
    pub(crate) user: usize,
    /// The job array of which the job is a task.
    pub(crate) array: Option<u64>,
}

#[derive(Clone)]
pub(super) enum Order {
    /// By the requests' own priorities.
    Priority,
    /// By those, and then by submission, set back for each job's expected run time.
    ShortFirst,
    /// By a caller's comparison of requests.
    Fixed(Arc<Compare>),
    /// By keys that change. Every waiting job has its key as of `set_at`, or of its submission if that was later.
    Changing { keys: Box<dyn Keys>, set_at: Time },
}

impl Order {
    pub(super) fn changing(keys: impl Keys) -> Self {
        Self::Changing { keys: Box::new(keys), set_at: Time::MIN }
    }

    /// `model` is the queue's, which it has under short first.
    #[inline]
    pub(super) fn rank(
        &self,
        request: &Request,
        submitted: Time,
        arrival: u64,
        model: Option<&RunTimes>,
    ) -> Rank {
        let key = match (self, model) {
            (Self::ShortFirst, Some(model)) => {
                return Rank::by_minute(
                    request,
                    counted_minute(submitted, model.setback(request)),
                    arrival,
                );
            }
            (Self::Priority | Self::ShortFirst, _) => request.priority().into(),
            (Self::Fixed(compare), _) => return Rank::compared(request, compare, arrival),
            (Self::Changing { keys, set_at }, _) => {
                keys.key(request, submitted, submitted.max(*set_at))
            }
        };
        Rank::new(request.tier(), key, arrival)
    }

    /// The same job with another request, as if no pass had seen it. It keeps its place among its equals.
    ///
    /// Under short first a longer limit can set it back, or a job could take its place with a short one and then ask for more.
    pub(super) fn with_request(
        &self,
        job: &WaitingJob,
        request: Request,
        model: Option<&RunTimes>,
    ) -> WaitingJob {
        let mut rank = self.rank(&request, job.submitted, job.rank.arrival(), model);
        if let Some(minute) = self.minute(job) {
            let is_longer = request.time_limit() > job.request.time_limit();
            let minute = if is_longer { minute.max(rank.minute()) } else { minute };
            rank = Rank::by_minute(&request, minute, rank.arrival());
        }
        WaitingJob {
            owed_until: job.owed_until.filter(|_| request.reservation().is_some()),
            may_park: job.may_park,
            limit_turn: job.limit_turn.filter(|_| {
                request.owner() == job.request.owner()
                    && request.priority() <= job.request.priority()
            }),
            vigil: job.vigil.clone(),
            lapses: job.lapses,
            starts_only: job.starts_only,
            ..WaitingJob::new(request, rank, job.submitted)
        }
    }

    /// Under short first, the minute at which a job counts as having come.
    pub(super) fn minute(&self, job: &WaitingJob) -> Option<i32> {
        matches!(self, Self::ShortFirst).then(|| job.rank.minute())
    }

    /// Moves on to the keys of `now`. Returns whether those are new, so that every job must be ranked again.
    #[inline]
    pub(super) fn advance(&mut self, now: Time) -> bool {
        let Self::Changing { keys, set_at } = self else { return false };
        let latest = last_setting(&**keys, now);
        std::mem::replace(set_at, latest) != latest
    }

    /// When the keys were last set, if they change.
    #[cfg(feature = "serde")]
    pub(super) fn set_at(&self) -> Option<Time> {
        if let Self::Changing { set_at, .. } = *self { Some(set_at) } else { None }
    }

    /// The first time after `now` at which keys are set again.
    #[inline]
    pub(super) fn next_change(&self, now: Time) -> Option<Time> {
        let Self::Changing { keys, .. } = self else { return None };
        last_setting(&**keys, now).checked_add(keys.period().0).filter(|&next| next > now)
    }

    /// `None` if the order is fixed.
    #[inline]
    pub(super) fn keys(&self) -> Option<&dyn Keys> {
        if let Self::Changing { keys, .. } = self { Some(&**keys) } else { None }
    }
}

/// The last time at or before `now` at which `keys` are set.
pub(crate) fn last_setting(keys: &dyn Keys, now: Time) -> Time {
    let (period, origin) = keys.period();
    let since = i128::from(now.as_millis()) - i128::from(origin.as_millis());
    let since = since.checked_rem_euclid(period.as_millis().into()).unwrap_or(0);
    now.saturating_sub(Span::from_millis(since.try_into().unwrap_or(0)))
}

impl Clone for Box<dyn Keys> {
    fn clone(&self) -> Self {
        self.boxed_clone()
    }
}

/// A caller's function of a request, its submission time and the present time.
pub(super) struct KeyFunction<F> {
    pub(super) period: Span,
    pub(super) key: Arc<F>,
}

impl<F: Fn(&Request, Time, Time) -> i64 + Send + Sync + 'static> Keys for KeyFunction<F> {
    fn key(&self, request: &Request, submitted: Time, time: Time) -> i64 {
        (self.key)(request, submitted, time)
    }

    fn period(&self) -> (Span, Time) {
        (self.period, Time::ZERO)
    }

    fn boxed_clone(&self) -> Box<dyn Keys> {
        Box::new(Self { period: self.period, key: Arc::clone(&self.key) })
    }
}

#[cfg(test)]
mod tests {
    use resource_types::Resource;

    use super::*;
    use crate::request::JobId;

    #[test]
    fn a_key_is_that_of_the_last_setting_or_of_a_later_submission() {
        let key = Arc::new(|_: &Request, _, time: Time| time.as_millis());
        let mut order = Order::changing(KeyFunction { period: Span::from_millis(10), key });
        let (request, at) = (Request::new(JobId::new(1), Resource::ZERO), Time::from_millis);

        assert_eq!([-1, 25, 29].map(|now| order.advance(at(now))), [true, true, false]);
        assert_eq!(order.next_change(at(29)), Some(at(30)));
        assert_eq!(order.rank(&request, at(3), 1, None), Rank::new(request.tier(), 20, 1));
        assert_eq!(order.rank(&request, at(27), 1, None), Rank::new(request.tier(), 27, 1));
    }
}
