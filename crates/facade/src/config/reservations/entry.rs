//! What a `[[reservation]]` asks for.

use resource_types::{Interval, Span, Time};
use rle_plan::{Agent, Order, Reservation, Stage, StagedRequest};

use crate::config::fields::Place;
use crate::config::zone::Slot;

#[derive(Debug)]
pub(super) struct Entry {
    pub(super) id: String,
    pub(super) owner: Option<String>,
    /// The nodes that it pins; none if it is pooled.
    pub(super) nodes: Vec<String>,
    /// Its period, if it is a series.
    pub(super) every: Option<Span>,
    pub(super) place: Place,
    pub(super) schedule: Schedule,
}

#[derive(Debug)]
pub(super) enum Schedule {
    /// `slots` are its occurrences if they follow a clock that changes, and else there are none.
    Fixed {
        reservation: Reservation,
        slots: Vec<Slot>,
    },
    Staged(Staged),
}

/// Work whose times are left to an agent.
#[derive(Debug)]
pub(super) struct Staged {
    pub(super) agent: Agent,
    pub(super) order: Order,
    pub(super) stages: Vec<Stage>,
    /// From arrival to deadline. There is more than one only if the clock changes.
    pub(super) windows: Vec<Stretch>,
}

/// Intervals of one length at a fixed distance.
#[derive(Debug, Clone, Copy)]
pub(super) struct Stretch {
    pub(super) first: Interval,
    /// `None` if there is no last.
    pub(super) last_start: Option<Time>,
}

impl Entry {
    /// `reservation` under the entry's owner, whose caps then apply.
    pub(super) fn owned(&self, reservation: Reservation) -> Reservation {
        match &self.owner {
            Some(owner) => reservation.with_owner(owner),
            None => reservation,
        }
    }
}

impl Staged {
    pub(super) fn request(&self, entry: &Entry, window: Interval) -> StagedRequest {
        let request =
            StagedRequest::new(window, self.stages.iter().cloned()).with_order(self.order);
        match &entry.owner {
            Some(owner) => request.with_owner(owner),
            None => request,
        }
    }
}
