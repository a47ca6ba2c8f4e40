//! What an observer of a simulation sees.

use resource_types::{Span, Time};

use super::{Job, Priority};
use crate::cluster::{Allocation, Refusal, StopCause};
use crate::queue::Wait;

/// One step of a simulation, for [`Simulation::run_with`](super::Simulation::run_with). It happens at the cluster's present time.
#[derive(Debug, Clone, Copy)]
#[non_exhaustive]
pub enum Record<'a> {
    /// A job has arrived.
    #[non_exhaustive]
    Submitted {
        /// The job.
        job: &'a Job,
    },
    /// The job being [explained](super::Simulation::with_explained) has arrived, and waits for its [parents](Job::with_after).
    #[non_exhaustive]
    Held {
        /// The job.
        job: &'a Job,
        /// The names of those that have yet to end. With none, it waits for the throttle of its array.
        parents: &'a [&'a str],
    },
    /// A job that arrived before its [parents](Job::with_after) had ended now competes for room.
    #[non_exhaustive]
    Ready {
        /// The job.
        job: &'a Job,
        /// The name of the parent that ended last.
        parent: &'a str,
    },
    /// A task of a Slurm site's job will not run, or not again: its user has cancelled it, or a preemption has.
    #[non_exhaustive]
    Cancelled {
        /// The job.
        job: &'a Job,
    },
    /// A job can never start, and is dropped.
    #[non_exhaustive]
    Refused {
        /// The job.
        job: &'a Job,
        /// Why.
        refusal: &'a Refusal,
        /// The name of the [parent](Job::with_after) that was refused, never came or waits for this job in turn, if that is why.
        /// `refusal` has only a number for it, which is 0 if none is known.
        parent: Option<&'a str>,
    },
    /// The job being [explained](super::Simulation::with_explained) waits, for another reason than before.
    #[non_exhaustive]
    Waiting {
        /// The job.
        job: &'a Job,
        /// What it waits for.
        wait: &'a Wait,
        /// The job that `wait` names, if it names one.
        other: Option<&'a Job>,
    },
    /// Under [`Slurm`](super::Slurm), the job being explained has its first priority, or another fair share.
    #[non_exhaustive]
    Prioritised {
        /// The job.
        job: &'a Job,
        /// Its priority.
        priority: &'a Priority,
    },
    /// The job being explained is passed over, for another reason than before: a limit of [`Slurm`](super::Slurm), a [cap](Job::with_cap) or a pause.
    #[non_exhaustive]
    PassedOver {
        /// The job.
        job: &'a Job,
        /// A phrase for people to read, which names the limit.
        reason: &'a str,
    },
    /// A task or an executor has started.
    #[non_exhaustive]
    Started {
        /// The task's job; `None` for an executor.
        job: Option<&'a Job>,
        /// What it holds, and where.
        allocation: &'a Allocation,
    },
    /// A task or an executor has ended, and is released.
    #[non_exhaustive]
    Ended {
        /// The task's job; `None` for an executor.
        job: Option<&'a Job>,
        /// What it held, and where.
        allocation: &'a Allocation,
        /// When it started.
        start: Time,
        /// Why it was cut short, if it was.
        stopped: Option<StopCause>,
    },
    /// A job's scheduler has heard that its last task has finished.
    #[non_exhaustive]
    Finished {
        /// The job.
        job: &'a Job,
        /// Its [wait](super::Figures::waits); `None` if it was [in place](Job::is_in_place), or [never started](Job::never_started) in the record.
        wait: Option<Span>,
    },
    /// Nothing more will happen.
    Done,
}
