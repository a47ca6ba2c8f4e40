//! Choosing times for staged requests.

use resource_types::{Interval, Resource, Time};

use super::orders::Orders;
use super::{AgentError, Draft, Order, Plan, Proposal, ReserveError, StagedRequest};
use crate::Reservation;
use crate::timeline::{Toward, largest_amount};

/// Turns a [`StagedRequest`] into a [`Proposal`].
///
/// A request for one gang gets a time whenever there is one. So do up to five [unordered](Order::All)
/// stages of one gang each, unless their owner has a cap on an average. Larger requests are placed
/// greedily, wave after wave of as many gangs as fit, so an agent can miss an arrangement that exists.
///
/// # Examples
///
/// ```
/// use rle_plan::{Agent, Interval, Order, Plan, Resource, Span, Stage, StagedRequest};
///
/// let mut plan = Plan::new(Resource::new(0, 8));
/// let (core, ten) = (Resource::new(0, 1), Span::from_millis(10));
/// // Twelve workers in gangs of four, then one container to gather their results.
/// let stages = [Stage::new(core.clone(), ten).with_count(12).with_gang(4), Stage::new(core, ten)];
/// let request = StagedRequest::new(Interval::from_millis(0, 100)?, stages);
///
/// let proposal = Agent::Latest.propose(&plan, &request.with_order(Order::InOrder))?;
/// let id = plan.commit(proposal)?;
/// let held = plan.occurrences(id, Interval::ALL);
/// let held = held.map(|(when, size)| (when.start().as_millis(), size.cpu()));
/// assert!(held.eq([(70, 4), (80, 8), (90, 1)]));
/// # Ok::<(), Box<dyn std::error::Error>>(())
/// ```
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum Agent {
    /// As early as possible.
    #[default]
    Earliest,
    /// As late as possible.
    Latest,
    /// Where the most stays unreserved at the tightest instant, as a share of the capacity of the
    /// scarcest type that the stage uses; of equal times, the earliest. Gangs are spread out. If
    /// that leaves no room for some, all are placed as early as possible.
    LowestLoad,
}

/// Other orders of the stages are tried until so many waves have been placed in vain. That covers all 120 orders
/// of five stages of one gang each.
const MOST_WAVES_RETRIED: usize = 1024;

/// So many orders are tried however many waves they have. That covers all orders of three stages.
const FEWEST_ORDERS: usize = 6;

type Part = (Interval, Resource);

impl Agent {
    /// The most waves in which one stage is placed, which bounds the work.
    pub const MAX_WAVES: u64 = super::request::MAX_WAVES;

    /// Finds times for `request`, and changes nothing.
    ///
    /// # Errors
    ///
    /// If the request is malformed, or the agent finds no room for it.
    pub fn propose(self, plan: &Plan, request: &StagedRequest) -> Result<Proposal, AgentError> {
        let mut runs = Vec::new();
        for (index, part) in request.between_clock_changes().enumerate() {
            match self.propose_evenly(plan, &part) {
                Ok(placed) => runs.extend_from_slice(placed.reservation().runs()),
                Err(AgentError::DeadlineTooEarly { needed, allowed }) if index > 0 => {
                    let arrival = part.window.start();
                    return Err(AgentError::WindowShortened { arrival, needed, allowed });
                }
                Err(error) => return Err(error),
            }
        }
        if runs.is_empty() {
            return self.propose_evenly(plan, request);
        }
        Ok(plan.propose(Reservation::from_runs(request.owner.as_deref(), runs)?)?)
    }

    /// Like [`Self::propose`], with the work at the same place in every window.
    fn propose_evenly(self, plan: &Plan, request: &StagedRequest) -> Result<Proposal, AgentError> {
        request.validate()?;
        if self == Self::Latest && request.window.end() == Time::MAX {
            return Err(AgentError::NoDeadline);
        }
        let parts = match self.place(plan, request) {
            Err(_) if self == Self::LowestLoad => Self::Earliest.place(plan, request),
            placed => placed,
        };
        Ok(plan.propose(request.reservation(parts?)?)?)
    }

    fn place(self, plan: &Plan, request: &StagedRequest) -> Result<Vec<Part>, AgentError> {
        let fresh = || Placement::new(self, plan, request);
        let mut placement = fresh();
        match request.order {
            Order::All => return self.place_in_some_order(plan, request),
            Order::Any => {
                let alone = |stage| {
                    let mut placement = fresh();
                    placement.stage(stage, request.window).map(|_| placement.parts)
                };
                return alone(0).or_else(|error| {
                    (1..request.stages.len()).find_map(|stage| alone(stage).ok()).ok_or(error)
                });
            }
            Order::InOrder => drop(placement.in_order()?),
            Order::InOrderWithoutGap => placement.without_gap()?,
        }
        Ok(placement.parts)
    }

    /// Places the stages one by one, the hardest first, and starts again in another order if one finds no time.
    fn place_in_some_order(
        self,
        plan: &Plan,
        request: &StagedRequest,
    ) -> Result<Vec<Part>, AgentError> {
        let (stages, capacity) = (&request.stages, plan.capacity.max_in(request.window));
        let compare = |&a: &usize, &b: &usize| stages[a].compare_difficulty(&stages[b], &capacity);
        let mut hardest_first: Vec<_> = (0..stages.len()).collect();
        hardest_first.sort_by(compare);
        let alike: Vec<_> = hardest_first.chunk_by(|a, b| compare(a, b).is_eq()).collect();
        let ranks =
            alike.iter().enumerate().flat_map(|(rank, stages)| stages.iter().map(move |_| rank));

        let (mut orders, mut waves, mut first_error) = (Orders::new(ranks.collect()), 0, None);
        loop {
            let mut placement = Placement::new(self, plan, request);
            let mut unplaced: Vec<_> = alike.iter().map(|stages| stages.iter()).collect();
            let failure = orders.current().iter().enumerate().find_map(|(turn, &rank)| {
                Some((turn, placement.stage(*unplaced[rank].next()?, request.window).err()?))
            });
            let Some((turn, error)) = failure else { return Ok(placement.parts) };
            if turn == 0 {
                // Nothing of the request was in its way, so no order can help.
                return Err(error);
            }
            let error = first_error.take().unwrap_or(error);
            waves += placement.parts.len();
            if !orders.advance(turn)
                || (waves > MOST_WAVES_RETRIED && orders.tried() >= FEWEST_ORDERS)
            {
                return Err(error);
            }
            first_error = Some(error);
        }
    }
}

/// An agent's work on one request.
struct Placement<'a> {
    agent: Agent,
    request: &'a StagedRequest,
    draft: Draft<'a>,
    /// What is placed, for the first arrival.
    parts: Vec<Part>,
    /// How many of `parts` the draft has. They are added late, because that copies the ledger.
    parts_in_draft: usize,
}

impl<'a> Placement<'a> {
    fn new(agent: Agent, plan: &'a Plan, request: &'a StagedRequest) -> Self {
        Self { agent, request, draft: Draft::new(plan), parts: Vec::new(), parts_in_draft: 0 }
    }

    /// Places the stages one after another, and returns the start of each.
    fn in_order(&mut self) -> Result<Vec<Time>, AgentError> {
        let (window, count) = (self.request.window, self.request.stages.len());
        // A quiet time is no use if it leaves the later stages none.
        let latest_starts = match self.agent {
            Agent::LowestLoad if window.end() < Time::MAX => {
                Self::new(Agent::Latest, self.draft.plan, self.request).in_order()?
            }
            _ => Vec::new(),
        };
        let (mut from, mut to) = (window.start(), window.end());
        let mut starts = vec![from; count];
        for turn in 0..count {
            let stage = if self.agent == Agent::Latest { count - 1 - turn } else { turn };
            let left = Interval::new(from, latest_starts.get(stage + 1).copied().unwrap_or(to));
            let (start, end) =
                self.stage(stage, left.map_err(|_| AgentError::NoTimeLeft { stage })?)?;
            starts[stage] = start;
            (from, to) = if self.agent == Agent::Latest { (from, start) } else { (end, to) };
        }
        Ok(starts)
    }

    /// Places all stages as one block, with ever fewer gangs side by side until it fits.
    fn without_gap(&mut self) -> Result<(), AgentError> {
        let window = self.request.window;
        let mut width = self.request.stages.iter().map(super::Stage::gangs).max().unwrap_or(1);
        let mut first_error = None;
        while let Some(block) = self.block(width) {
            match self.find(0, &block, window) {
                Ok(start) => {
                    let shift = start - window.start();
                    let moved = block.into_iter().filter_map(|(part, size)| {
                        Some((
                            Interval::starting(part.start() + shift, part.duration()).ok()?,
                            size,
                        ))
                    });
                    self.parts.extend(moved);
                    return Ok(());
                }
                Err(error) => first_error.get_or_insert(error),
            };
            // Small widths are all tried; large ones in steps of a sixteenth.
            width -= width.div_ceil(16);
        }
        Err(first_error.unwrap_or(AgentError::NoTimeLeft { stage: 0 }))
    }

    /// The stages back to back from the arrival, in waves of up to `width` gangs.
    fn block(&self, width: u64) -> Option<Vec<Part>> {
        let mut start = self.request.window.start();
        let mut block = Vec::new();
        for stage in &self.request.stages {
            let (full, rest) = (stage.gangs().checked_div(width)?, stage.gangs() % width);
            for (waves, gangs) in [(full, width), (rest.min(1), rest)] {
                if waves > 0 {
                    let part =
                        Interval::starting(start, stage.duration.checked_mul(waves)?).ok()?;
                    start = part.end();
                    block.push((part, stage.size_of(gangs)));
                }
            }
        }
        (start <= self.request.window.end()).then_some(block)
    }

    /// Places every gang of a stage inside `window`, and returns the first start and the last end.
    fn stage(&mut self, index: usize, window: Interval) -> Result<(Time, Time), AgentError> {
        /// Into how many batches a stage is cut at most, to spread it.
        const BATCHES: u64 = 64;
        let stage = &self.request.stages[index];
        let mut left = stage.gangs();
        let batch = if self.agent == Agent::LowestLoad { left.div_ceil(BATCHES) } else { left };
        let wave = |start, gangs| match Interval::starting(start, stage.duration) {
            Ok(interval) if interval.end() <= window.end() => Ok((interval, stage.size_of(gangs))),
            _ => Err(AgentError::NoTimeLeft { stage: index }),
        };

        let (mut first, mut last, mut open) = (Time::MAX, Time::MIN, window);
        for _ in 0..Agent::MAX_WAVES {
            let start = self.find(index, &[wave(open.start(), 1)?], open)?;
            let room = stage.size_of(1).count_in(&self.draft.left_at(start)).unwrap_or(left);
            let gangs = highest(1, left.min(batch).min(room), |gangs| {
                let part =
                    wave(start, gangs).ok().and_then(|part| self.request.reservation([part]).ok());
                part.is_some_and(|part| self.draft.fits(&part))
            });
            let (interval, size) = wave(start, gangs)?;
            self.parts.push((interval, size));
            (first, last) = (first.min(start), last.max(interval.end()));
            left -= gangs;
            if left == 0 {
                return Ok((first, last));
            }
            // What was passed over has no room for the next wave either.
            let rest = match self.agent {
                Agent::Earliest => Interval::new(start, open.end()),
                Agent::Latest => Interval::new(open.start(), interval.end()),
                Agent::LowestLoad => Ok(open),
            };
            open = rest.unwrap_or(open);
        }
        Err(AgentError::TooManyWaves { stage: index })
    }

    /// The agent's choice of start for `block`, which is laid out from the start of `window`.
    fn find(&mut self, stage: usize, block: &[Part], window: Interval) -> Result<Time, AgentError> {
        for part in &self.parts[self.parts_in_draft..] {
            self.draft.add_tentative(&self.request.reservation([part.clone()])?);
        }
        self.parts_in_draft = self.parts.len();

        let reservation = self.request.reservation(block.iter().cloned())?;
        self.draft.check_periods(&reservation)?;
        let toward = if self.agent == Agent::Latest { Toward::Past } else { Toward::Future };
        match self.draft.fit_inside(&reservation, window, toward, &Resource::ZERO) {
            Some(start) if self.agent == Agent::LowestLoad => {
                Ok(self.quietest(&reservation, window).unwrap_or(start))
            }
            Some(start) => Ok(start),
            None => Err(self.failure(stage, &reservation)),
        }
    }

    /// Why a stage has no time, going by its first try.
    fn failure(&self, stage: usize, first_try: &Reservation) -> AgentError {
        let outcome = match self.draft.check(first_try) {
            // That would blame the capacity, when it may be the rest of the request that is in the way.
            Err(ReserveError::Overcommit { in_the_way, .. }) if in_the_way.is_empty() => {
                Draft::new(self.draft.plan).check(first_try)
            }
            outcome => outcome,
        };
        match outcome {
            Err(refusal) => AgentError::NoRoom { stage, refusal },
            Ok(()) => AgentError::NoTimeLeft { stage },
        }
    }

    /// The earliest start that leaves the largest share of capacity unreserved.
    fn quietest(&self, reservation: &Reservation, window: Interval) -> Option<Time> {
        let capacity = self.draft.plan.capacity.max_in(window).in_types_of(&reservation.peak());
        let whole = largest_amount(&capacity).max(1);
        let start_leaving = |share: u64| {
            let headroom = Resource::from_amounts(capacity.amounts().map(|amount| {
                let part = (u128::from(amount) * u128::from(share)).div_ceil(whole.into());
                part.try_into().unwrap_or(amount)
            }));
            self.draft.fit_inside(reservation, window, Toward::Future, &headroom)
        };
        start_leaving(highest(0, whole, |share| start_leaving(share).is_some()))
    }
}

/// The highest number from `low` to `high` that passes, given that `low` and all below it do.
fn highest(mut low: u64, mut high: u64, passes: impl Fn(u64) -> bool) -> u64 {
    while low < high {
        let middle = low + (high - low).div_ceil(2);
        if passes(middle) {
            low = middle;
        } else {
            high = middle - 1;
        }
    }
    low
}
