//! Admitting the entries in file order: to a plan of their own, or to a cluster.

use std::collections::BTreeMap;

use opportunistic::NodeId;
use resource_types::{Interval, Resource, Span, Time};
use rle_plan::{
    Agent, AgentError, Plan, Reservation, ReservationError, ReservationId, ReserveError,
};

use super::continuation::continued;
use super::entry::{ALL, Entry, Schedule, Staged};
use super::series::{END_EARLIER, MOST_LISTED};
use super::{ChosenTimes, Rejection, Reservations};
use crate::cluster::{self, Cluster, Pins};
use crate::config::error::{ConfigError, Result};
use crate::config::fields::overlay;
use crate::config::zone::divides_a_week;
use crate::request::NodeSet;

const MOST_WAVES: usize = 256;

/// The most waves times clock changes in one series, each wave being placed anew at each change.
const MOST_PLACINGS: usize = 10_000;

/// The most nodes times listed occurrences in one series, as each node keeps its own copy of them.
const MOST_PINS: usize = 2_000_000;

type Outcome = Result<(ReservationId, Reservation), Rejection>;

/// An entry of the file, and whether it was admitted.
#[derive(Debug)]
pub struct Admission<'a> {
    entry: &'a Entry,
    outcome: Result<Reservation, Rejection>,
    reservation_id: Option<ReservationId>,
}

impl<'a> Admission<'a> {
    /// The entry's `id`.
    pub fn id(&self) -> &'a str {
        &self.entry.id
    }

    /// The line on which it starts.
    pub fn line(&self) -> usize {
        self.entry.place.line()
    }

    /// Whose caps apply to it.
    pub fn owner(&self) -> Option<&'a str> {
        self.entry.owner.as_deref()
    }

    /// The nodes that it pins, in alphabetical order; none if it is pooled. `ALL` stands for every node.
    pub fn nodes(&self) -> &'a [String] {
        &self.entry.nodes
    }

    /// Its period, if it is a series.
    pub fn period(&self) -> Option<Span> {
        self.entry.every
    }

    /// What it holds, at times that count from the Unix epoch. It has no zone, so
    /// [`Reservation::starting_at`] moves every occurrence by the same time.
    ///
    /// # Errors
    ///
    /// Says why it was not admitted.
    pub fn outcome(&self) -> Result<&Reservation, &Rejection> {
        self.outcome.as_ref()
    }

    /// The id by which jobs name it, if it was [admitted to a cluster](Reservations::reserve_on).
    pub fn reservation_id(&self) -> Option<ReservationId> {
        self.reservation_id
    }
}

impl Reservations {
    /// Admits the entries in order against the file's own `[capacity]`.
    ///
    /// # Errors
    ///
    /// Fails if there is no capacity, or an entry turns out to make no sense. A [`Rejection`] is an answer.
    pub fn plan<'a>(&'a self) -> Result<Vec<Admission<'a>>> {
        let capacity = self.capacity.clone();
        let capacity = capacity.ok_or_else(|| ConfigError::new("it has no [capacity] table"))?;
        let (mut planner, mut pins) = (Planner::new(self, capacity)?, Pins::default());
        // There is no cluster to number the nodes.
        let names = self.entries.iter().flat_map(|entry| &entry.nodes);
        let numbers: BTreeMap<_, _> = names.zip((0..).map(NodeId::new)).collect();
        let admit = |entry: &'a Entry| {
            let nodes: Vec<_> = if entry.pins_all() {
                numbers.iter().map(|(name, &node)| (name.as_str(), node)).collect()
            } else {
                entry.nodes.iter().map(|name| (name.as_str(), numbers[name])).collect()
            };
            let pinning = Pinning { pins: &pins, nodes: &nodes, origin: Time::ZERO };
            let outcome = match planner.propose(entry, None, pinning)? {
                Ok(reservation) => {
                    let id = planner.enter(entry, &reservation, None)?;
                    pins.insert(id, &reservation, nodes.iter().map(|&(_, node)| node).collect());
                    Ok(reservation)
                }
                Err(rejection) => {
                    Err(Rejection { nearest: planner.nearest(entry, pinning), ..rejection })
                }
            };
            Ok(Admission { entry, outcome, reservation_id: None })
        };
        self.entries.iter().map(admit).collect()
    }

    /// Admits the entries in order to `cluster`, whose nodes take the place of `[capacity]` and whose time
    /// zero is the Unix time `origin`.
    ///
    /// # Errors
    ///
    /// Fails if an entry turns out to make no sense, and then leaves `cluster` as it was.
    pub fn reserve_on(&self, cluster: &mut Cluster, origin: Time) -> Result<Vec<Admission<'_>>> {
        self.admit_on(cluster, |planner, entry, trial| planner.reserve_on(entry, trial, origin))
    }

    /// Like [`reserve_on`](Self::reserve_on), for a live cluster whose time is Unix time, and which may have lost nodes or be
    /// running work. Work that runs is not judged. An entry with fixed times that lacks capacity or nodes is admitted
    /// [cut](Cluster::cut_reservations), as it would be had they left since.
    ///
    /// # Errors
    ///
    /// As for [`reserve_on`](Self::reserve_on).
    pub fn adopt_on(&self, cluster: &mut Cluster) -> Result<Vec<Admission<'_>>> {
        self.adopt_keeping(cluster, &mut ChosenTimes::default())
    }

    /// Like [`adopt_on`](Self::adopt_on), but an entry that has not changed keeps the times that an agent chose for it
    /// in the last call with `chosen`.
    ///
    /// If those no longer fit, it is cut or rejected as an entry with fixed times would be. Only if it has not begun,
    /// and an entry before it is new or changed, does the agent first try for other times from now on. Changed entries
    /// are placed afresh, and removed ones are forgotten.
    ///
    /// # Errors
    ///
    /// As for [`reserve_on`](Self::reserve_on). `chosen` too is then left as it was.
    pub fn adopt_keeping(
        &self,
        cluster: &mut Cluster,
        chosen: &mut ChosenTimes,
    ) -> Result<Vec<Admission<'_>>> {
        let (mut by_text, mut follows_change) = (BTreeMap::new(), false);
        let admissions = self.admit_on(cluster, |planner, entry, trial| {
            let is_staged = matches!(entry.schedule, Schedule::Staged(_));
            let known = chosen.by_text.get(&entry.text);
            let kept = known.and_then(Option::as_ref).filter(|_| is_staged);
            let outcome = planner.adopt_on(entry, trial, kept, follows_change)?;
            let times =
                outcome.as_ref().ok().filter(|_| is_staged).map(|(_, asked)| asked).or(kept);
            // An entry that finds room for the first time is as new to those after it as one just written.
            follows_change |= known.is_none() || times != kept;
            by_text.insert(entry.text.clone(), times.cloned());
            Ok(outcome)
        })?;
        chosen.by_text = by_text;
        Ok(admissions)
    }

    fn admit_on<'a>(
        &'a self,
        cluster: &mut Cluster,
        mut admit: impl FnMut(&mut Planner<'a>, &'a Entry, &mut Cluster) -> Result<Outcome>,
    ) -> Result<Vec<Admission<'a>>> {
        let mut planner = Planner::new(self, cluster.capacity().clone())?;
        let mut trial = cluster.clone();
        let admit = |entry| {
            let outcome = admit(&mut planner, entry, &mut trial)?;
            let reservation_id = outcome.as_ref().ok().map(|&(id, _)| id);
            Ok(Admission { entry, outcome: outcome.map(|(_, held)| held), reservation_id })
        };
        let admissions = self.entries.iter().map(admit).collect::<Result<_>>()?;
        *cluster = trial;
        Ok(admissions)
    }

    /// Keeps up, past the [horizon](Self::horizon), the room of the series that only it stops. A job that fits
    /// no gap between their occurrences is then refused, and does not wait for them to stop. No job can
    /// draw on that room.
    ///
    /// `admissions` are what [`reserve_on`](Self::reserve_on) gave for this `cluster` and `origin`.
    pub fn reserve_past_horizon(
        &self,
        admissions: &[Admission<'_>],
        cluster: &mut Cluster,
        origin: Time,
    ) {
        for Admission { entry, outcome, reservation_id } in admissions {
            let (Some(horizon), true, Some(every), Ok(held), Some(id)) =
                (self.horizon, entry.is_endless, entry.every, outcome, *reservation_id)
            else {
                continue;
            };
            let nodes = nodes_on(entry, cluster).unwrap_or_default();
            let nodes: NodeSet = nodes.into_iter().map(|(_, node)| node).collect();
            for series in
                continued(held, every, horizon).filter_map(|series| since(origin, &series).ok())
            {
                // One that finds no room clashes with another there, which keeps that room in its stead.
                let _ = if nodes.is_empty() {
                    cluster.continue_reservation(id, series, &entry.companions)
                } else {
                    cluster.reserve_nodes(&series, &nodes)
                };
            }
        }
    }
}

/// The nodes that an entry would pin, and what pins them already.
#[derive(Clone, Copy)]
pub(super) struct Pinning<'a> {
    pub(super) pins: &'a Pins,
    pub(super) nodes: &'a [(&'a str, NodeId)],
    /// The Unix time of the pins' time zero.
    origin: Time,
}

/// The entries admitted so far, under the file's caps and capacity changes.
pub(super) struct Planner<'a> {
    pub(super) file: &'a Reservations,
    pub(super) plan: Plan,
    /// The entries' ids, by their ids in `plan` and in the pins.
    in_plan: BTreeMap<ReservationId, &'a str>,
    in_pins: BTreeMap<ReservationId, &'a str>,
}

impl<'a> Planner<'a> {
    fn new(file: &'a Reservations, capacity: Resource) -> Result<Self> {
        let mut plan = Plan::new(capacity);
        for change in &file.changes {
            for (step, old) in plan.capacity().steps(change.during).collect::<Vec<_>>() {
                plan.set_capacity(step, overlay(old, &change.amounts)).map_err(ConfigError::new)?;
            }
        }
        for (owner, caps) in &file.caps {
            plan.set_caps(owner, caps.iter().copied()).map_err(ConfigError::new)?;
        }
        Ok(Self { file, plan, in_plan: BTreeMap::new(), in_pins: BTreeMap::new() })
    }

    fn reserve_on(
        &mut self,
        entry: &'a Entry,
        cluster: &mut Cluster,
        origin: Time,
    ) -> Result<Outcome> {
        let rejected = |reason: String| Ok(Err(Rejection::because(reason)));
        let nodes = match nodes_on(entry, cluster) {
            Ok(nodes) => nodes,
            Err(name) => return rejected(format!("the cluster has no node {name:?}")),
        };
        let mut size = None;
        for node in nodes.iter().filter_map(|&(_, node)| cluster.node(node)) {
            *size.get_or_insert(Resource::ZERO) += node.spec().capacity();
        }
        let pinning = Pinning { pins: cluster.pins(), nodes: &nodes, origin };
        let reservation = match self.propose(entry, size, pinning)? {
            Ok(reservation) => reservation,
            Err(rejection) => return Ok(Err(rejection)),
        };
        let shifted = since(origin, &reservation).map_err(|cause| entry.place.error(cause))?;
        let nodes: NodeSet = nodes.into_iter().map(|(_, node)| node).collect();
        let reserved = if nodes.is_empty() {
            cluster.reserve_with_companions(shifted, &entry.companions)
        } else {
            cluster.reserve_nodes(&shifted, &nodes)
        };
        match reserved {
            Ok(id) => self.enter(entry, &reservation, Some(id)).map(|_| Ok((id, reservation))),
            Err(cluster::ReserveError::Plan(ReserveError::Overcommit { shortfall, .. })) => {
                let shortfall = self.file.schema.display_shortfall(shortfall);
                rejected(format!("the cluster is short of {shortfall}"))
            }
            Err(other) => rejected(other.to_string()),
        }
    }

    /// `kept` are the times that an agent chose before, and `follows_change` says that an earlier entry is new or changed.
    fn adopt_on(
        &mut self,
        entry: &'a Entry,
        cluster: &mut Cluster,
        kept: Option<&Reservation>,
        follows_change: bool,
    ) -> Result<Outcome> {
        let find = |name: &'a String| Some((name.as_str(), cluster.find_node(name)?.id()));
        let (nodes, absent) = nodes_on(entry, cluster).map_or_else(
            |_| {
                let absent = entry.nodes.iter().filter(|name| find(name).is_none());
                (
                    entry.nodes.iter().filter_map(find).collect(),
                    absent.map(String::as_str).collect(),
                )
            },
            |nodes| (nodes, Vec::new()),
        );
        let sizes =
            nodes.iter().filter_map(|&(_, node)| Some(cluster.node(node)?.spec().capacity()));
        let size = (!entry.nodes.is_empty()).then(|| sizes.sum::<Resource>());
        let pinning = Pinning { pins: cluster.pins(), nodes: &nodes, origin: Time::ZERO };
        let is_announced = |at| self.file.changes.iter().any(|change| change.during.contains(at));
        let proposed = match kept {
            Some(kept) => self.check(entry, kept.clone(), pinning).or_else(|rejection| {
                let may_move = follows_change && cluster.now() < kept.start();
                may_move.then(|| self.place_from(entry, cluster.now())).flatten().ok_or(rejection)
            }),
            None => self.propose(entry, size.clone(), pinning)?,
        };
        let fixed = || match &entry.schedule {
            Schedule::Fixed(fixed) => {
                Some(size.map_or_else(|| fixed.clone(), |size| fixed.resized(size)).without_zone())
            }
            Schedule::Staged(_) => kept.cloned(),
        };
        let (asked, planned) = match proposed {
            Ok(reservation) => (reservation.clone(), reservation),
            Err(rejection @ Rejection { shortfall: Some(_), at: Some(at), .. })
                if !is_announced(at) =>
            {
                let Some(asked) = fixed().map(|times| entry.owned(times)) else {
                    return Ok(Err(rejection));
                };
                match self.check(entry, self.plan.cut_to_fit(&asked), pinning) {
                    Ok(cut) => (asked, cut),
                    Err(rejection) => return Ok(Err(rejection)),
                }
            }
            Err(rejection) => return Ok(Err(rejection)),
        };
        let nodes = nodes.into_iter().map(|(_, node)| node).collect();
        match cluster.adopt_reservation(&asked, nodes, &absent, &entry.companions) {
            Ok(id) => self.enter(entry, &planned, Some(id)).map(|_| Ok((id, asked))),
            Err(error) => Ok(Err(self.rejection(&error))),
        }
    }

    /// What `entry` would hold, with `size` in place of its own.
    fn propose(
        &self,
        entry: &Entry,
        size: Option<Resource>,
        pinning: Pinning<'_>,
    ) -> Result<Result<Reservation, Rejection>> {
        let reservation = match &entry.schedule {
            // Callers move what is admitted to their own time zero, which a zone would distort.
            Schedule::Fixed(reservation) => size
                .map_or_else(|| reservation.clone(), |size| reservation.resized(size))
                .without_zone(),
            Schedule::Staged(staged) => match self.place(entry, staged)? {
                Ok(reservation) => reservation,
                rejected @ Err(_) => return Ok(rejected),
            },
        };
        let is_listed = entry.every.is_some_and(|every| !divides_a_week(every));
        let (nodes, listed) =
            (pinning.nodes.len(), || reservation.occurrences(Interval::ALL).count());
        if is_listed && nodes * listed() > MOST_PINS {
            return Err(entry.place.error(format_args!(
                "its {} occurrences are too many for {nodes} nodes; {END_EARLIER}",
                listed()
            )));
        }
        Ok(self.check(entry, reservation, pinning))
    }

    /// Gives `reservation` its owner, and returns it if it fits.
    pub(super) fn check(
        &self,
        entry: &Entry,
        reservation: Reservation,
        Pinning { pins, nodes, origin }: Pinning<'_>,
    ) -> Result<Reservation, Rejection> {
        for &(name, node) in nodes {
            if let Ok(shifted) = since(origin, &reservation)
                && let Some((at, holders)) = pins.conflict(node, &shifted)
            {
                let at = Time::from_millis(at.as_millis().saturating_add(origin.as_millis()));
                let holders = holders.iter().filter_map(|id| self.in_pins.get(id).copied());
                return Err(Rejection::pinned(
                    name,
                    at,
                    &holders.collect::<Vec<_>>(),
                    &self.file.zone,
                ));
            }
        }
        match self.plan.propose(entry.owned(reservation)) {
            Ok(proposal) => Ok(proposal.into_reservation()),
            Err(error) => Err(self.rejection(&error)),
        }
    }

    fn enter(
        &mut self,
        entry: &'a Entry,
        reservation: &Reservation,
        in_cluster: Option<ReservationId>,
    ) -> Result<ReservationId> {
        let id =
            self.plan.reserve(reservation.clone()).map_err(|cause| entry.place.error(cause))?;
        self.in_plan.insert(id, &entry.id);
        self.in_pins.insert(in_cluster.unwrap_or(id), &entry.id);
        Ok(id)
    }

    fn rejection(&self, error: &ReserveError) -> Rejection {
        Rejection::new(error, self.file, |id| self.in_plan.get(&id).copied())
    }

    fn place(&self, entry: &Entry, staged: &Staged) -> Result<Result<Reservation, Rejection>> {
        self.check_waves(entry, staged)?;
        if !staged.listed_windows.is_empty() {
            return self.place_in_each_window(entry, staged);
        }
        match staged.agent.propose(&self.plan, &staged.in_every_window(entry)) {
            Ok(proposal) => Ok(Ok(proposal.into_reservation())),
            Err(error) => self.agent_rejection(entry, &error).map(Err),
        }
    }

    /// New times for a staged entry, if its agent finds some of which none has passed at `now`.
    fn place_from(&self, entry: &Entry, now: Time) -> Option<Reservation> {
        let Schedule::Staged(staged) = &entry.schedule else { return None };
        if entry.every.is_some() {
            // The windows of a series are all alike, so the first cannot be shortened.
            return self.place(entry, staged).ok()?.ok().filter(|times| times.start() >= now);
        }
        let window = staged.first_window;
        let rest = Interval::new(window.start().max(now), window.end()).ok()?;
        Some(
            staged.agent.propose(&self.plan, &staged.once_in(rest, entry)).ok()?.into_reservation(),
        )
    }

    fn place_in_each_window(
        &self,
        entry: &Entry,
        staged: &Staged,
    ) -> Result<Result<Reservation, Rejection>> {
        let mut parts = Vec::new();
        for &window in &staged.listed_windows {
            match staged.agent.propose(&self.plan, &staged.once_in(window, entry)) {
                Ok(proposal) => parts.extend(proposal.reservation().occurrences(Interval::ALL)),
                Err(error) => return self.agent_rejection(entry, &error).map(Err),
            }
            if parts.len() > MOST_LISTED {
                return Err(entry.place.error(format_args!(
                    "it needs over {MOST_LISTED} waves in all; {END_EARLIER}"
                )));
            }
        }
        Reservation::from_intervals(parts).map(Ok).map_err(|cause| entry.place.error(cause))
    }

    /// Placing a series takes time in the square of its waves, so they are counted on one window first.
    fn check_waves(&self, entry: &Entry, staged: &Staged) -> Result<()> {
        let once = entry.every.and_then(|_| {
            Agent::Earliest.propose(&self.plan, &staged.once_in(staged.first_window, entry)).ok()
        });
        match once.map(|once| once.reservation().occurrences(Interval::ALL).count()) {
            Some(waves) if waves > MOST_WAVES => Err(entry.place.error(format_args!(
                "it needs {waves} waves each time, and a series may have {MOST_WAVES}"
            ))),
            Some(waves) if waves * staged.clock_changes > MOST_PLACINGS => {
                Err(entry.place.error(format_args!(
                    "its {waves} waves are too many for {} clock changes; {END_EARLIER}",
                    staged.clock_changes
                )))
            }
            _ => Ok(()),
        }
    }

    /// Tells a lack of room from a request that makes no sense.
    fn agent_rejection(&self, entry: &Entry, error: &AgentError) -> Result<Rejection> {
        match *error {
            AgentError::NoRoom { stage, ref refusal, .. } => {
                let first_try = self.rejection(refusal);
                let reason = format!(
                    "stage {} finds no room before the deadline; on the first try, {}",
                    stage + 1,
                    first_try.reason
                );
                Ok(Rejection { reason, ..first_try })
            }
            AgentError::Refused(ref refusal) => Ok(self.rejection(refusal)),
            AgentError::NoTimeLeft { .. } | AgentError::TooManyWaves { .. } => {
                Ok(Rejection::because(error.to_string()))
            }
            AgentError::WindowShortened { arrival, .. } => {
                let arrival = self.file.zone.show(arrival);
                Ok(Rejection::because(format!(
                    "a clock change leaves too little time after {arrival}"
                )))
            }
            AgentError::DeadlineTooEarly { needed, allowed, .. } => {
                Err(entry.place.error(format_args!(
                    "the deadline is too early: the work needs {needed}, and has {allowed}"
                )))
            }
            _ => Err(entry.place.error(error)),
        }
    }
}

/// The nodes that `entry` pins on `cluster`, or the first name that it lacks.
fn nodes_on<'a>(entry: &'a Entry, cluster: &'a Cluster) -> Result<Vec<(&'a str, NodeId)>, &'a str> {
    if entry.pins_all() && cluster.find_node(ALL).is_none() && cluster.nodes().next().is_some() {
        return Ok(cluster.nodes().map(|node| (node.spec().host(), node.id())).collect());
    }
    let find =
        |name: &'a String| Ok((name.as_str(), cluster.find_node(name).ok_or(name.as_str())?.id()));
    entry.nodes.iter().map(find).collect()
}

/// `reservation` with its times counted from `origin`, where no wall clock applies.
fn since(origin: Time, reservation: &Reservation) -> Result<Reservation, ReservationError> {
    let start = reservation.start().as_millis().saturating_sub(origin.as_millis());
    reservation.clone().without_zone().starting_at(Time::from_millis(start))
}
