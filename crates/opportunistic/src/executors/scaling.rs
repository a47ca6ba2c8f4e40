//! A target that follows the backlog.

use resource_types::{Ratio, Rounding, Span, Time};

/// How a profile's target follows its [backlog](super::Pool::set_backlog), as in Spark's dynamic
/// allocation.
///
/// While tasks wait, the target rises by 1, 2, 4 and so on, up to the executors that the waiting and
/// running tasks would fill. When fewer would do, it falls to that at once, and executors above it are
/// released once they have been idle for a while.
///
/// A target that you [set](super::Pool::set_target) at the start is kept until there are tasks or an
/// executor has been idle for the timeout, so that the first job need not ramp up.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
pub struct Scaling {
    least: u32,
    most: u32,
    backlog_timeout: Span,
    ramp_interval: Span,
    idle_timeout: Span,
    share: Ratio,
}

impl Scaling {
    /// Keeps the target from `least` to `most`. If they cross, `least` wins.
    pub fn new(least: u32, most: u32) -> Self {
        Self {
            least,
            most: most.max(least),
            backlog_timeout: Span::SECOND,
            ramp_interval: Span::SECOND,
            idle_timeout: Span::MINUTE,
            share: Ratio::ONE,
        }
    }

    /// Raises the target once tasks have waited for `first`, and again after each `interval`, which is
    /// at least a millisecond. Both are a second by default.
    #[must_use]
    pub fn with_ramp(self, first: Span, interval: Span) -> Self {
        Self { backlog_timeout: first, ramp_interval: interval.max(Span::from_millis(1)), ..self }
    }

    /// Releases an executor above the target once it has had no task for `timeout`. The default is a
    /// minute.
    #[must_use]
    pub fn with_idle_timeout(self, timeout: Span) -> Self {
        Self { idle_timeout: timeout, ..self }
    }

    /// Wants room for only `share` of the tasks at once, rounded up, which suits short tasks. The
    /// default is all of them.
    #[must_use]
    pub fn with_share(self, share: Ratio) -> Self {
        Self { share, ..self }
    }
}

/// How one profile's scaling stands.
#[derive(Debug, Clone)]
pub(super) struct Ramp {
    scaling: Scaling,
    task_slots: u32,
    pending: u64,
    /// When to raise the target next; `None` while no task waits.
    due: Option<Time>,
    step: u32,
    /// Whether the target is still the caller's first one.
    pub(super) is_initial: bool,
}

impl Ramp {
    pub(super) fn new(scaling: Scaling, task_slots: u32) -> Self {
        Self { scaling, task_slots, pending: 0, due: None, step: 1, is_initial: true }
    }

    pub(super) fn set_backlog(&mut self, pending: u64, now: Time) {
        self.pending = pending;
        if pending == 0 {
            (self.due, self.step) = (None, 1);
        } else {
            self.is_initial = false;
            self.due.get_or_insert(now.saturating_add(self.scaling.backlog_timeout));
        }
    }

    pub(super) fn due(&self) -> Option<Time> {
        self.due
    }

    pub(super) fn idle_timeout(&self) -> Span {
        self.scaling.idle_timeout
    }

    /// `target`, brought within the bounds and down to what the tasks would fill.
    pub(super) fn bound(&self, target: u32, running_tasks: u64) -> u32 {
        let ceiling = if self.is_initial { self.scaling.most } else { self.needed(running_tasks) };
        target.clamp(self.scaling.least, ceiling)
    }

    /// The target at `now`, when `running` executors are up.
    pub(super) fn advance(&mut self, now: Time, target: u32, running: u32, tasks: u64) -> u32 {
        let bounded = self.bound(target, tasks);
        if bounded < target {
            self.step = 1;
        }
        if self.due.is_none_or(|due| due > now) {
            return bounded;
        }
        // A wake at the end of time must not come round again.
        self.due = now.checked_add(self.scaling.ramp_interval);
        let raised = bounded.max(running).saturating_add(self.step).min(self.needed(tasks));
        self.step = if raised - bounded == self.step { self.step.saturating_mul(2) } else { 1 };
        raised
    }

    fn needed(&self, running_tasks: u64) -> u32 {
        let Scaling { least, most, share, .. } = self.scaling;
        let tasks = share.checked_scale(self.pending.saturating_add(running_tasks), Rounding::Up);
        let executors = tasks.unwrap_or(u64::MAX).div_ceil(self.task_slots.into());
        u32::try_from(executors).unwrap_or(u32::MAX).clamp(least, most)
    }
}
