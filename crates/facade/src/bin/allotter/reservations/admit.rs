//! Admitting the entries in file order: to a plan of their own, or to a cluster.

use std::collections::{BTreeMap, HashMap};

use allotter::rle_plan::{Agent, AgentError, Plan, ReserveError, StagedRequest};
use allotter::{Cluster, Interval, NodeSet, Reservation, ReservationId, Resource, Time};
use anyhow::{Context, Result};

use super::entry::{Ask, Entry, Staged};
use super::fields::overlay;
use super::series::MOST_IN_ENTRY;
use super::{Refusal, Reservations};
use crate::text;

const MOST_WAVES: usize = 256;

/// A node is pinned whole, so its plan has a capacity of one.
pub(super) const WHOLE_NODE: Resource = Resource::new(1, 0);

#[derive(Debug)]
pub(crate) struct Decision<'a> {
    pub(crate) entry: &'a Entry,
    pub(crate) verdict: Verdict,
}

#[derive(Debug)]
pub(crate) enum Verdict {
    /// `id` is the plan's or the cluster's. The times of `reservation` count from the Unix epoch.
    Admitted {
        id: ReservationId,
        reservation: Reservation,
    },
    Refused(Refusal),
}

/// A plan, and the entries that hold its reservations.
pub(super) struct Book<'a> {
    pub(super) plan: Plan,
    names: BTreeMap<ReservationId, &'a str>,
}

impl<'a> Book<'a> {
    fn new(capacity: Resource) -> Self {
        Self { plan: Plan::new(capacity), names: BTreeMap::new() }
    }

    fn refusal(&self, error: &ReserveError, file: &Reservations) -> Refusal {
        Refusal::new(error, file, |id| self.names.get(&id).copied())
    }

    fn enter(&mut self, entry: &'a Entry, reservation: Reservation) -> Result<ReservationId> {
        let id = self.plan.reserve(reservation).map_err(|cause| entry.place.error(cause))?;
        self.names.insert(id, &entry.id);
        Ok(id)
    }
}

/// What has been admitted so far.
pub(super) struct Admission<'a> {
    pub(super) file: &'a Reservations,
    pub(super) pool: Book<'a>,
    pub(super) pins: HashMap<&'a str, Book<'a>>,
}

impl Reservations {
    /// Admits the entries against the file's own capacity. A refusal is an answer; an error means that
    /// the file makes no sense.
    pub(crate) fn plan(&self) -> Result<Vec<Decision<'_>>> {
        let capacity = self.capacity.clone().context("it has no [capacity] table")?;
        let mut admission = Admission::new(self, capacity)?;
        let mut decisions = Vec::new();
        for entry in &self.entries {
            let verdict = match admission.propose(entry, None)? {
                Ok(reservation) => {
                    Verdict::Admitted { id: admission.enter(entry, &reservation)?, reservation }
                }
                Err(refusal) => {
                    Verdict::Refused(Refusal { nearest: admission.nearest(entry), ..refusal })
                }
            };
            decisions.push(Decision { entry, verdict });
        }
        Ok(decisions)
    }

    /// Admits the entries to `cluster`, whose nodes take the place of `[capacity]` and whose time zero
    /// is the Unix time `origin`.
    pub(crate) fn reserve_on(
        &self,
        cluster: &mut Cluster,
        origin: Time,
    ) -> Result<Vec<Decision<'_>>> {
        let mut admission = Admission::new(self, cluster.capacity().clone())?;
        let decide = |entry| {
            let verdict = admission.reserve_on(entry, cluster, origin)?;
            Ok(Decision { entry, verdict })
        };
        self.entries.iter().map(decide).collect()
    }
}

impl<'a> Admission<'a> {
    fn new(file: &'a Reservations, capacity: Resource) -> Result<Self> {
        let mut pool = Book::new(capacity);
        for change in &file.changes {
            for (step, old) in pool.plan.capacity().steps(change.during).collect::<Vec<_>>() {
                pool.plan.set_capacity(step, overlay(old, &change.amounts))?;
            }
        }
        for (owner, caps) in &file.caps {
            pool.plan.set_caps(owner, caps.iter().copied())?;
        }
        Ok(Self { file, pool, pins: HashMap::new() })
    }

    fn reserve_on(
        &mut self,
        entry: &'a Entry,
        cluster: &mut Cluster,
        origin: Time,
    ) -> Result<Verdict> {
        let refused = |reason: String| Ok(Verdict::Refused(Refusal::because(reason)));
        if let Some(name) = entry.nodes.iter().find(|name| cluster.find_node(name).is_none()) {
            return refused(format!("the cluster has no node {name:?}"));
        }
        let nodes = entry.nodes.iter().filter_map(|name| cluster.find_node(name));
        let size = nodes.clone().map(|node| node.spec().capacity()).sum();
        let pinned: Option<NodeSet> =
            (!entry.nodes.is_empty()).then(|| nodes.map(allotter::node::Node::id).collect());
        let reservation = match self.propose(entry, pinned.as_ref().map(|_| size))? {
            Ok(reservation) => reservation,
            Err(refusal) => return Ok(Verdict::Refused(refusal)),
        };
        let start = reservation.start().as_millis().saturating_sub(origin.as_millis());
        let shifted = reservation.starting_at(Time::from_millis(start))?;
        let reserved = match &pinned {
            Some(nodes) => cluster.reserve_nodes(&shifted, nodes),
            None => cluster.reserve(shifted),
        };
        match reserved {
            Ok(id) => {
                self.enter(entry, &reservation).map(|_| Verdict::Admitted { id, reservation })
            }
            Err(allotter::cluster::ReserveError::Plan(ReserveError::Overcommit {
                shortfall,
                ..
            })) => refused(format!(
                "the cluster is short of {}",
                self.file.schema.display_shortfall(shortfall)
            )),
            Err(other) => refused(other.to_string()),
        }
    }

    /// What `entry` would hold, with `size` in place of its own.
    fn propose(
        &self,
        entry: &Entry,
        size: Option<Resource>,
    ) -> Result<Result<Reservation, Refusal>> {
        let reservation = match &entry.ask {
            Ask::Fixed { reservation, .. } => {
                size.map_or_else(|| reservation.clone(), |size| reservation.resized(size))
            }
            Ask::Staged(staged) => match self.place(entry, staged)? {
                Ok(reservation) => reservation,
                refused @ Err(_) => return Ok(refused),
            },
        };
        Ok(self.check(entry, reservation))
    }

    /// Gives `reservation` its owner, and returns it if it fits.
    pub(super) fn check(
        &self,
        entry: &Entry,
        reservation: Reservation,
    ) -> Result<Reservation, Refusal> {
        for node in &entry.nodes {
            if let Some(book) = self.pins.get(node.as_str())
                && let Err(error) = book.plan.propose(reservation.resized(WHOLE_NODE))
            {
                return Err(book.refusal(&error, self.file).pinned(node, self.file));
            }
        }
        match self.pool.plan.propose(entry.owner.iter().fold(reservation, Reservation::with_owner))
        {
            Ok(proposal) => Ok(proposal.into_reservation()),
            Err(error) => Err(self.pool.refusal(&error, self.file)),
        }
    }

    fn enter(&mut self, entry: &'a Entry, reservation: &Reservation) -> Result<ReservationId> {
        for node in &entry.nodes {
            let book = self.pins.entry(node).or_insert_with(|| Book::new(WHOLE_NODE));
            book.enter(entry, reservation.resized(WHOLE_NODE))?;
        }
        self.pool.enter(entry, reservation.clone())
    }

    /// Has the agent place each stretch of windows.
    fn place(&self, entry: &Entry, staged: &Staged) -> Result<Result<Reservation, Refusal>> {
        self.check_waves(entry, staged)?;
        let mut parts = Vec::new();
        for (index, stretch) in staged.windows.iter().enumerate() {
            let mut request = staged.request(entry, stretch.first);
            if let Some(every) = entry.every
                && stretch.last_start != Some(stretch.first.start())
            {
                request = request.recurring(every).until(stretch.last_start.unwrap_or(Time::MAX));
            }
            let placed = match staged.agent.propose(&self.pool.plan, &request) {
                Ok(proposal) => proposal.into_reservation(),
                Err(AgentError::DeadlineTooEarly { .. }) if index > 0 => {
                    let arrival = self.file.clock.show(stretch.first.start());
                    let reason = format!("a clock change leaves too little time after {arrival}");
                    return Ok(Err(Refusal::because(reason)));
                }
                Err(error) => return self.judge(entry, &error).map(Err),
            };
            if staged.windows.len() == 1 {
                return Ok(Ok(placed));
            }
            parts.extend(placed.occurrences(Interval::ALL).take(MOST_IN_ENTRY + 1));
            if parts.len() > MOST_IN_ENTRY {
                return Err(entry.place.error(format_args!(
                    "it has over {MOST_IN_ENTRY} occurrences; set an earlier `until` or `horizon`"
                )));
            }
        }
        Ok(Ok(Reservation::from_intervals(parts).map_err(|cause| entry.place.error(cause))?))
    }

    /// Placing a series takes time in the square of its waves, so they are counted on one window first.
    fn check_waves(&self, entry: &Entry, staged: &Staged) -> Result<()> {
        let once = entry.every.and(staged.windows.first()).and_then(|stretch| {
            Agent::Earliest.propose(&self.pool.plan, &staged.request(entry, stretch.first)).ok()
        });
        match once.map(|once| once.reservation().occurrences(Interval::ALL).count()) {
            Some(waves) if waves > MOST_WAVES => Err(entry.place.error(format_args!(
                "it needs {waves} waves each time, and a series may have {MOST_WAVES}"
            ))),
            _ => Ok(()),
        }
    }

    /// Tells a lack of room from a request that makes no sense.
    fn judge(&self, entry: &Entry, error: &AgentError) -> Result<Refusal> {
        match *error {
            AgentError::NoRoom { stage, ref refusal, .. } => {
                let first_try = self.pool.refusal(refusal, self.file);
                let reason = format!(
                    "stage {} finds no room before the deadline; on the first try, {}",
                    stage + 1,
                    first_try.reason
                );
                Ok(Refusal { reason, ..first_try })
            }
            AgentError::Refused(ref refusal) => Ok(self.pool.refusal(refusal, self.file)),
            AgentError::NoTimeLeft { .. } | AgentError::TooManyWaves { .. } => {
                Ok(Refusal::because(error.to_string()))
            }
            AgentError::DeadlineTooEarly { needed, allowed, .. } => {
                Err(entry.place.error(format_args!(
                    "the deadline is too early: the work needs {}, and has {}",
                    text::exact(needed),
                    text::exact(allowed)
                )))
            }
            _ => Err(entry.place.error(error)),
        }
    }
}

impl Staged {
    pub(super) fn request(&self, entry: &Entry, window: Interval) -> StagedRequest {
        let request =
            StagedRequest::new(window, self.stages.iter().cloned()).with_order(self.order);
        entry.owner.iter().fold(request, StagedRequest::with_owner)
    }
}
