//! What a `[[reservation]]` asks for.

use resource_types::{Interval, Resource, Span};
use rle_plan::{Agent, Order, Reservation, Stage, StagedRequest};

use crate::config::fields::Place;

/// Among an entry's nodes, it stands for every node.
pub(super) const ALL: &str = "ALL";

#[derive(Debug)]
pub(super) struct Entry {
    pub(super) id: String,
    pub(super) owner: Option<String>,
    /// The nodes that it pins; none if it is pooled.
    pub(super) nodes: Vec<String>,
    /// Some amount of each type that it does not name, and keeps along with its GPUs.
    pub(super) companions: Resource,
    /// Its period, if it is a series.
    pub(super) every: Option<Span>,
    /// Whether it is a series that only a horizon stops.
    pub(super) is_endless: bool,
    /// What it asks, in a form that changes only when that does. Stored [`ChosenTimes`](super::ChosenTimes) hold it.
    pub(super) text: String,
    pub(super) place: Place,
    pub(super) schedule: Schedule,
}

#[derive(Debug)]
pub(super) enum Schedule {
    Fixed(Reservation),
    Staged(Staged),
}

/// Work whose times are left to an agent.
#[derive(Debug)]
pub(super) struct Staged {
    pub(super) agent: Agent,
    pub(super) order: Order,
    pub(super) stages: Vec<Stage>,
    /// From the first arrival to its deadline.
    pub(super) first_window: Interval,
    /// The stages in all of its windows, as yet without their order and owner.
    pub(super) request: StagedRequest,
    /// Its windows, if a plan cannot repeat them. `request` then has only the first.
    pub(super) listed_windows: Vec<Interval>,
    /// How many clock changes its windows span.
    pub(super) clock_changes: usize,
}

impl Entry {
    pub(super) fn pins_all(&self) -> bool {
        self.nodes.iter().any(|name| name == ALL)
    }

    /// `reservation` under the entry's owner, whose caps then apply.
    pub(super) fn owned(&self, reservation: Reservation) -> Reservation {
        match &self.owner {
            Some(owner) => reservation.with_owner(owner),
            None => reservation,
        }
    }
}

impl Staged {
    /// The request for all of its windows.
    pub(super) fn in_every_window(&self, entry: &Entry) -> StagedRequest {
        self.completed(self.request.clone(), entry)
    }

    pub(super) fn once_in(&self, window: Interval, entry: &Entry) -> StagedRequest {
        self.completed(StagedRequest::new(window, self.stages.iter().cloned()), entry)
    }

    fn completed(&self, request: StagedRequest, entry: &Entry) -> StagedRequest {
        let request = request.with_order(self.order);
        match &entry.owner {
            Some(owner) => request.with_owner(owner),
            None => request,
        }
    }
}
