//! Work to be planned, when its times are left to an agent.

use std::cmp::Ordering;
use std::fmt;

use resource_types::{Calculator, Interval, Resource, Span, Time};

use super::ReserveError;
use crate::names::{Describe, Names};
use crate::reservation::Run;
#[cfg(feature = "wall-clock")]
use crate::reservation::wall_clock::{LocalInterval, Rule, WallClockError};
use crate::{Reservation, ReservationError};

pub(super) const MAX_WAVES: u64 = 1 << 14;

/// Containers of one size that each run for one duration. [`Agent`](crate::Agent) has an example.
#[derive(Debug, Clone, PartialEq, Eq, Hash)]
pub struct Stage {
    size: Resource,
    pub(super) duration: Span,
    count: u32,
    gang: u32,
}

impl Stage {
    /// One container of `size` for `duration`.
    pub fn new(size: Resource, duration: Span) -> Self {
        Self { size, duration, count: 1, gang: 1 }
    }

    /// Asks for `count` containers in all, which must make whole gangs.
    #[must_use]
    pub fn with_count(self, count: u32) -> Self {
        Self { count, ..self }
    }

    /// Makes containers start together in gangs of `gang`. Different gangs may run at different times.
    #[must_use]
    pub fn with_gang(self, gang: u32) -> Self {
        Self { gang, ..self }
    }

    /// Puts first the stage that is harder to place: that of the larger gangs, then the longer, then the more
    /// numerous. Stages that tie would be placed alike.
    pub(super) fn compare_difficulty(&self, other: &Self, capacity: &Resource) -> Ordering {
        let (own, others) = (self.size_of(1), other.size_of(1));
        Calculator::Dominant
            .compare(&others, &own, capacity)
            .then((other.duration, other.gangs()).cmp(&(self.duration, self.gangs())))
            .then_with(|| others.lexical_cmp(&own))
    }

    pub(super) fn gangs(&self) -> u64 {
        (self.count / self.gang).into()
    }

    /// An amount that saturates is more than any plan has.
    pub(super) fn size_of(&self, gangs: u64) -> Resource {
        self.size.saturating_mul(gangs * u64::from(self.gang))
    }
}

/// How the stages of a request relate.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum Order {
    /// All of them, at any times. The order of the list makes no difference.
    #[default]
    All,
    /// Only the first in the list that fits.
    Any,
    /// Each starts after the one before it has ended.
    InOrder,
    /// Each starts just as the one before it ends.
    InOrderWithoutGap,
}

/// Stages to be run between an arrival and a deadline, for an [`Agent`](crate::Agent) to place, which
/// has an example.
#[derive(Debug, Clone, PartialEq, Eq, Hash)]
pub struct StagedRequest {
    pub(super) window: Interval,
    pub(super) stages: Vec<Stage>,
    pub(super) order: Order,
    pub(super) owner: Option<String>,
    every: Option<Span>,
    /// The latest arrival.
    last: Time,
    /// On a wall clock, its windows in runs between the clock changes. Otherwise there are none.
    windows: Vec<Run>,
}

/// Why an agent has no proposal. Stages are counted from zero, and in messages from one.
#[derive(Debug, Clone, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
pub enum AgentError {
    /// The request has no stages.
    #[error("the request has no stages")]
    NoStages,
    /// A stage takes no time.
    #[error("stage {} has a duration of zero", stage + 1)]
    #[non_exhaustive]
    ZeroDuration {
        /// Its position in the request.
        stage: usize,
    },
    /// A stage's containers do not make one or more whole gangs.
    #[error("stage {} has {count} containers, which do not make whole gangs of {gang}", stage + 1)]
    #[non_exhaustive]
    BrokenGang {
        /// Its position in the request.
        stage: usize,
        /// How many containers it has.
        count: u32,
        /// How many make a gang.
        gang: u32,
    },
    /// Even an empty plan could not meet the deadline.
    #[error("the deadline is too early: the stages need {needed}, and have {allowed}")]
    #[non_exhaustive]
    DeadlineTooEarly {
        /// The least time that the stages take.
        needed: Span,
        /// From the arrival to the deadline.
        allowed: Span,
    },
    /// A clock change makes a later window of a series too short for the stages.
    #[error(
        "after a clock change, the stages need {needed} from time {arrival}, and have {allowed}"
    )]
    #[non_exhaustive]
    WindowShortened {
        /// When that window starts.
        arrival: Time,
        /// The least time that the stages take.
        needed: Span,
        /// The length of that window.
        allowed: Span,
    },
    /// There is no latest time without a deadline.
    #[error("planning as late as possible needs a deadline")]
    NoDeadline,
    /// The request would arrive again before its deadline.
    #[error("the period, {every}, is shorter than the {allowed} from arrival to deadline")]
    #[non_exhaustive]
    PeriodTooShort {
        /// The period.
        every: Span,
        /// From the arrival to the deadline.
        allowed: Span,
    },
    /// The agent found no time for a stage.
    #[error("{}", self.with(Names::PLAIN))]
    #[non_exhaustive]
    NoRoom {
        /// Its position in the request. Stages without a gap fail together, as the first.
        stage: usize,
        /// Why it cannot start at the beginning of the time that was left for it.
        refusal: ReserveError,
    },
    /// Earlier gangs and stages left too little time before the deadline.
    #[error("stage {} has no time left, once the rest of the request is placed", stage + 1)]
    #[non_exhaustive]
    NoTimeLeft {
        /// Its position in the request.
        stage: usize,
    },
    /// A stage would have to run in more than [`Agent::MAX_WAVES`](crate::Agent::MAX_WAVES) waves.
    #[error("stage {} needs more than {} waves", stage + 1, MAX_WAVES)]
    #[non_exhaustive]
    TooManyWaves {
        /// Its position in the request.
        stage: usize,
    },
    /// The request does not make a reservation.
    #[error(transparent)]
    Invalid(#[from] ReservationError),
    /// The plan would not admit it at any time.
    #[error(transparent)]
    Refused(#[from] ReserveError),
}

impl Describe for AgentError {
    fn describe(&self, names: Names<'_>, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::NoRoom { stage, refusal } => {
                let (stage, refusal) = (stage + 1, refusal.with(names));
                write!(
                    f,
                    "stage {stage} finds no room before the deadline; at the first try: {refusal}"
                )
            }
            Self::Invalid(cause) => cause.describe(names, f),
            Self::Refused(cause) => cause.describe(names, f),
            _ => write!(f, "{self}"),
        }
    }
}

impl StagedRequest {
    /// All of `stages`, once, inside `window`: from the arrival to the deadline.
    pub fn new(window: Interval, stages: impl IntoIterator<Item = Stage>) -> Self {
        let stages = stages.into_iter().collect();
        let (order, last) = (Order::All, Time::MAX);
        Self { window, stages, order, owner: None, every: None, last, windows: Vec::new() }
    }

    /// All of `stages` inside `window`, and inside each repeat of it on the wall clock, as for
    /// [`Reservation::on_wall_clock`].
    ///
    /// The work has the same place in every window between two clock changes. What an agent
    /// proposes is those instants, and has no [zone](Reservation::zone).
    ///
    /// # Errors
    ///
    /// As for [`Reservation::on_wall_clock`].
    #[cfg(feature = "wall-clock")]
    pub fn on_wall_clock(
        window: &LocalInterval,
        stages: impl IntoIterator<Item = Stage>,
        every: Span,
        last: Time,
    ) -> Result<Self, WallClockError> {
        let (_, windows) = Rule::series(window, &Resource::ZERO, every, last)?;
        Ok(Self { windows, ..Self::new(window.interval(), stages) })
    }

    /// Sets how the stages relate.
    #[must_use]
    pub fn with_order(self, order: Order) -> Self {
        Self { order, ..self }
    }

    /// Names its owner, whose caps the agent keeps to.
    #[must_use]
    pub fn with_owner(self, owner: impl Into<String>) -> Self {
        Self { owner: Some(owner.into()), ..self }
    }

    /// Makes it arrive again after each period of `every`, for ever. Every occurrence is placed at
    /// the same offset from its arrival, whatever a wall clock does.
    #[must_use]
    pub fn recurring(self, every: Span) -> Self {
        Self { every: Some(every), windows: Vec::new(), ..self }
    }

    /// Makes it arrive no later than `last`, which ends a [recurring](Self::recurring) request.
    #[must_use]
    pub fn until(self, last: Time) -> Self {
        Self { last, ..self }
    }

    /// On a wall clock, a request for each run of its windows. Otherwise there are none.
    pub(super) fn between_clock_changes(&self) -> impl Iterator<Item = Self> {
        let windows = self.windows.iter().take_while(|windows| windows.start() <= self.last);
        windows.map(|windows| Self {
            window: windows.first(),
            stages: self.stages.clone(),
            order: self.order,
            owner: self.owner.clone(),
            every: Some(windows.every()).filter(|_| !windows.is_single()),
            last: windows.last_start().unwrap_or(Time::MAX).min(self.last),
            windows: Vec::new(),
        })
    }

    pub(super) fn validate(&self) -> Result<(), AgentError> {
        for (stage, &Stage { duration, count, gang, .. }) in self.stages.iter().enumerate() {
            if duration.is_zero() {
                return Err(AgentError::ZeroDuration { stage });
            }
            if count == 0 || !count.is_multiple_of(gang) {
                return Err(AgentError::BrokenGang { stage, count, gang });
            }
        }
        let durations = self.stages.iter().map(|stage| stage.duration);
        let needed = match self.order {
            Order::All => durations.max(),
            Order::Any => durations.min(),
            Order::InOrder | Order::InOrderWithoutGap => {
                durations.reduce(|sum, next| sum.checked_add(next).unwrap_or(Span::MAX))
            }
        };
        let (needed, allowed) = (needed.ok_or(AgentError::NoStages)?, self.window.duration());
        let (start, last) = (self.window.start(), self.last);
        match self.every {
            _ if start.saturating_add(needed) > self.window.end() => {
                Err(AgentError::DeadlineTooEarly { needed, allowed })
            }
            Some(every) if every < allowed => Err(AgentError::PeriodTooShort { every, allowed }),
            _ if last < start => Err(ReservationError::EndsBeforeStart { start, last }.into()),
            _ => Ok(()),
        }
    }

    /// The reservation that holds `parts`, which lie inside the window, at each arrival.
    pub(super) fn reservation(
        &self,
        parts: impl IntoIterator<Item = (Interval, Resource)>,
    ) -> Result<Reservation, ReservationError> {
        let once = Reservation::from_intervals(parts)?;
        let runs = once.runs().iter().filter_map(|run| {
            let Some(every) = self.every else { return Some(run.clone()) };
            let last = self.last.saturating_add(run.start() - self.window.start());
            Run::endless(run.first(), every, run.size.clone())
                .before(last.saturating_add(crate::cycle::TICK))
        });
        Reservation::from_runs(self.owner.as_deref(), runs.collect())
    }
}
