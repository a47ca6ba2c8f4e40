//! Format 1, which also held what the next pass would look at. That is read past, and the next pass looks at everything.

use opportunistic::NodeId;
use resource_types::{Span, Time};
use serde::Deserialize;

use super::form::{State, StoredJob};
use crate::cluster::StoredSite;
use crate::request::{JobId, StoredRequest};

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub(super) struct Job {
    request: StoredRequest<usize>,
    arrival: u64,
    turn: Option<u64>,
    booking: Option<Booking>,
    owed_until: Option<Time>,
    may_park: bool,
    /// `None` while the job is parked.
    progress: Option<Progress>,
}

#[derive(Deserialize)]
#[serde(rename_all = "snake_case", deny_unknown_fields)]
enum Booking {
    Booked { start: Option<Time>, sites: Vec<StoredSite> },
    BehindOthers,
    Nowhere { retry: Time },
}

#[derive(PartialEq, Deserialize)]
#[serde(rename_all = "snake_case")]
enum Progress {
    New,
    Untried,
    Tried,
    Deferred,
    Lifted,
}

/// A format without keys can be read past only by those who know its fields.
#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
#[expect(dead_code, reason = "it is only read past")]
pub(super) struct Pending {
    last_walk: Option<(Time, Option<Time>)>,
    freed: Vec<(NodeId, Time)>,
    vacated: Vec<NodeId>,
    has_gained_all: bool,
    has_intruders: bool,
    is_unchecked: bool,
    to_walk: Vec<JobId>,
    shallow: Vec<(JobId, u32)>,
    rounds: Option<Rounds>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
#[expect(dead_code, reason = "it is only read past")]
struct Rounds {
    cost: u32,
    debt: u32,
    due: Option<Time>,
    suspects: Vec<String>,
    failed: Vec<(JobId, Span)>,
}

impl From<Job> for StoredJob {
    fn from(Job { request, arrival, turn, booking, owed_until, may_park, progress }: Job) -> Self {
        let state = match booking {
            _ if progress.is_none() => State::Parked,
            Some(Booking::Booked { start, sites }) => {
                State::Booked { start, sites, tasks: Vec::new(), alternative: None }
            }
            Some(Booking::BehindOthers) => State::BehindOthers,
            Some(Booking::Nowhere { retry }) => State::Unbookable { retry },
            None if progress == Some(Progress::New) => State::New,
            None => State::Waiting,
        };
        let booking_age = (progress == Some(Progress::Deferred)).then_some(0);
        Self {
            request,
            arrival,
            submitted: None,
            state,
            turn,
            booking_age,
            owed_until,
            may_park,
            found_no_victims: None,
            limit_turn: None,
            vigil: None,
            lapses: 0,
            additions: None,
            conditions: None,
            counters: None,
            counted_minute: None,
        }
    }
}
