//! The stored form of a queue, format 2. It holds facts, and nothing of how a pass finds its way.

use std::collections::VecDeque;

use opportunistic::NodeId;
use resource_types::Time;
use serde::{Deserialize, Serialize};

use crate::cluster::StoredSite;
use crate::queue::RunTimes;
use crate::queue::counters::Place;
use crate::queue::job::{LimitTurn, Vigil};
use crate::queue::{Conditions, Decision, Policy};
use crate::request::{CounterId, JobId, NodeSet, RequestAdditions, StoredRequest};
use crate::stored::Format;

#[derive(Debug, Clone, Serialize)]
#[serde(rename = "Queue")]
pub(super) struct Form {
    pub(super) version: Format,
    pub(super) policy: Policy,
    pub(super) depth: Option<u32>,
    /// Tells whether the cluster is still as it was.
    pub(super) cluster_checksum: u32,
    /// How many jobs have ever been pushed.
    pub(super) arrivals: u64,
    /// The jobs name these by position.
    pub(super) node_sets: Vec<NodeSet>,
    /// The jobs in the order of their keys, whatever their tiers and turns.
    pub(super) waiting: Vec<StoredJob>,
    pub(super) decisions: VecDeque<Decision>,
    /// `None` unless there has been a whole pass since nodes, reservations or tenants last changed.
    pub(super) last_pass: Option<StoredPass>,
    /// When the keys were last set, under an order that changes.
    pub(super) keys_set_at: Option<Time>,
    /// The sets of running jobs that are taken for permanent, each until one of it ends.
    pub(super) taken_for_permanent: Vec<Vec<JobId>>,
    /// The counters that booked jobs have lent some of, each with what running jobs held at the last pass.
    pub(super) lent: Vec<(CounterId, u64)>,
    /// `None` unless the queue learns.
    pub(super) run_times: Option<RunTimes>,
}

#[derive(Debug, Clone, Serialize, Deserialize)]
#[serde(rename = "Pass", deny_unknown_fields)]
pub(super) struct StoredPass {
    pub(super) time: Time,
    /// The nodes on which jobs or bookings have given back room since.
    pub(super) freed_since: Vec<NodeId>,
}

#[derive(Debug, Clone, Serialize, Deserialize)]
#[serde(rename = "Job", deny_unknown_fields)]
pub(super) struct StoredJob {
    pub(super) request: StoredRequest<usize>,
    pub(super) arrival: u64,
    /// `None` if that was not recorded. The job then counts as submitted when it is restored.
    pub(super) submitted: Option<Time>,
    pub(super) state: State,
    /// Among tenants, the place that its booking gave it.
    pub(super) turn: Option<u64>,
    /// In a deep queue, how often room has been offered since its booking was last at its earliest.
    pub(super) booking_age: Option<u32>,
    /// The end of its reservation, once that has had room for it while the nodes had none.
    pub(super) owed_until: Option<Time>,
    pub(super) may_park: bool,
    /// When it last searched for victims by priority and found none.
    pub(super) found_no_victims: Option<Time>,
    /// Its place among the jobs that are booked on their tenants' limits, if it is one.
    pub(super) limit_turn: Option<LimitTurn>,
    /// What it waits for, if it is booked behind jobs that have no limit.
    pub(super) vigil: Option<Vigil>,
    /// How often such a booking has lapsed.
    pub(super) lapses: u8,
    pub(super) additions: Option<Box<RequestAdditions<usize>>>,
    /// Those that it has yet to meet.
    pub(super) conditions: Option<Conditions>,
    /// Where it stands with its counters, if it charges any, and among tenants its round in line.
    pub(super) counters: Option<(Place, Option<u64>)>,
    /// Under short first, the minute at which it counts as having come.
    pub(super) counted_minute: Option<i32>,
}

#[derive(Debug, Clone, Serialize, Deserialize)]
#[serde(rename_all = "snake_case", deny_unknown_fields)]
pub(super) enum State {
    /// No pass has seen the job since it was pushed or changed.
    New,
    /// It has no booking.
    Waiting,
    Parked,
    /// It is out of its backlog, in the line of a counter.
    InLine,
    /// With no start, it waits for jobs that have no limit.
    Booked {
        start: Option<Time>,
        sites: Vec<StoredSite>,
        /// How many tasks each site holds; empty if each holds one.
        tasks: Vec<u32>,
        alternative: Option<usize>,
    },
    /// Other bookings hold its nodes for good.
    BehindOthers,
    /// It can have no booking before `retry`, unless nodes or reservations change.
    Unbookable {
        retry: Time,
    },
}
