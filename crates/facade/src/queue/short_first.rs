//! The order in which a job that is expected to be shorter may pass those that came a bounded time before it.

use resource_types::{Span, Time};

use super::Queue;
use super::order::Order;
use super::run_times::{RunTimes, SHORTEST};
use crate::request::Request;

/// Jobs that are expected to run longer than this are all alike.
const LONGEST: Span = Span::from_hours(7 * 24);

/// The bounds of a *step*, which is how far a job is set back for each doubling of its expected run time.
const LEAST_STEP: Span = Span::from_hours(4);
const MOST_STEP: Span = Span::from_hours(16);

/// Within those, a step is the longest wait so far over this, so that no wait grows out of proportion where waits are short.
const STEPS_IN_LONGEST_WAIT: u64 = 4;

impl Queue {
    /// Lets a job pass those of its priority that came a bounded time before it, if it is expected to be shorter. Among tenants, it passes
    /// only its own user's. To every promise of the queue, it has arrived ahead of them.
    ///
    /// A job's place is fixed when it is pushed: that of a job which comes one *step* later for each doubling of its
    /// [expected run time](RunTimes::expected), from ten seconds up to a week. A step is a quarter of the longest wait so far,
    /// and from 4 to 16 hours. So no job is passed by one that came 11 days after it.
    ///
    /// The queue learns [run times](Self::with_run_times) from then on. Jobs that already wait are sorted too.
    ///
    /// ```
    /// use allotter::queue::Policy;
    /// use allotter::{Cluster, JobId, NodeSpec, Queue, Request, Resource, Span};
    ///
    /// let mut cluster = Cluster::new(allotter::schema());
    /// cluster.add_node(NodeSpec::new("machine", Resource::new(0, 4000)))?;
    /// let job = |id, user| Request::new(JobId::new(id), Resource::new(0, 4000)).with_user(user).with_time_limit(Span::DAY);
    /// let mut queue = Queue::new(Policy::Easy).with_short_first();
    /// if let Some(model) = queue.run_times_mut() {
    ///     model.learn(&job(1, "slow"), Span::from_hours(20));
    ///     model.learn(&job(2, "quick"), Span::MINUTE);
    /// }
    /// queue.push(job(3, "slow"), &cluster)?;
    /// queue.push(job(4, "quick"), &cluster)?;
    /// assert_eq!(queue.requests().map(|job| job.job().number()).collect::<Vec<_>>(), [4, 3]);
    /// # Ok::<(), Box<dyn std::error::Error>>(())
    /// ```
    #[must_use]
    pub fn with_short_first(mut self) -> Self {
        self.run_times.get_or_insert_default();
        self.ordered(Order::ShortFirst)
    }

    /// Has the queue teach `model`, in place of any that it had, with each job that [finishes](Self::finish). It is saved with the queue.
    #[must_use]
    pub fn with_run_times(self, model: RunTimes) -> Self {
        Self { run_times: Some(Box::new(model)), ..self }
    }

    /// What the queue has learnt, if it [learns](Self::with_run_times).
    pub fn run_times(&self) -> Option<&RunTimes> {
        self.run_times.as_deref()
    }

    /// The same, to teach it of jobs that end without [`finish`](Self::finish). Waiting jobs keep their places.
    #[inline]
    pub fn run_times_mut(&mut self) -> Option<&mut RunTimes> {
        self.run_times.as_deref_mut()
    }
}

impl RunTimes {
    /// How much later than its submission a job counts as having come under [short first](Queue::with_short_first). The step never shrinks,
    /// so only a job that is expected to be shorter can get ahead of one that was submitted before it.
    #[expect(
        clippy::cast_possible_truncation,
        clippy::cast_sign_loss,
        reason = "it lies between zero and 11 days"
    )]
    pub fn setback(&self, request: &Request) -> Span {
        let step = (self.longest_wait().as_millis() / STEPS_IN_LONGEST_WAIT)
            .clamp(LEAST_STEP.as_millis(), MOST_STEP.as_millis());
        let expected = self.expected(request).clamp(SHORTEST, LONGEST);
        Span::from_millis(
            (step as f64 * (expected.as_secs_f64() / SHORTEST.as_secs_f64()).log2()) as u64,
        )
    }
}

/// The minute at which a job counts as having come.
#[expect(clippy::cast_possible_truncation, reason = "it is clamped")]
pub(super) fn counted_minute(submitted: Time, setback: Span) -> i32 {
    let minute = submitted.saturating_add(setback).as_millis().div_euclid(60_000);
    minute.clamp(i32::MIN.into(), i32::MAX.into()) as i32
}
