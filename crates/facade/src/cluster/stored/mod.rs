//! The stored form of a cluster, and writing it.

mod load;

use std::borrow::Cow;
use std::collections::{BTreeSet, VecDeque};

pub(crate) use load::checked_sites;
use opportunistic::{ContainerState, NodeId};
use resource_types::{Resource, Schema, Span, Time};
use rle_plan::{Plan, Reservation, ReservationId};
use serde::de::Error;
use serde::{Deserialize, Deserializer, Serialize, Serializer};

use super::earmarks::Share;
use super::stops::Record;
use super::{Allocation, Cluster, Event, StopCause};
use crate::node::{Node, NodeSpec, NodeStatus, job_of};
use crate::placement::Site;
use crate::request::{CounterId, JobId, NodeSet, NodeSets, RequestAdditions, StoredRequest};
use crate::stored::{Format, read_either_format};
use crate::tenants::{StoredTenants, Tenants};

#[derive(Serialize, Deserialize)]
#[serde(rename = "Cluster", deny_unknown_fields)]
struct Stored<'a> {
    version: Format,
    schema: Cow<'a, Schema>,
    now: Time,
    next_node: u64,
    /// The nodes, lowest id first.
    nodes: Vec<StoredNode<'a>>,
    /// What the reservations hold.
    plan: Cow<'a, Plan>,
    /// The reservations that hold less than they asked for, each as it was asked for.
    cut: Vec<(ReservationId, Cow<'a, Reservation>)>,
    pins: Vec<StoredPin<'a>>,
    /// Reservations that had ended by this time may be forgotten a week after it.
    last_swept: Option<Time>,
    /// The sets of nodes that the jobs' requests refer to, by position in this list.
    node_sets: Vec<NodeSet>,
    /// The jobs, in the order in which they were placed.
    jobs: Vec<StoredJob>,
    tenants: Option<StoredTenants>,
    events: Cow<'a, VecDeque<Event>>,
    #[serde(default, skip_serializing_if = "Additions::is_empty")]
    additions: Additions,
}

const FIELDS: &[&str] = &[
    "version",
    "schema",
    "now",
    "next_node",
    "nodes",
    "plan",
    "cut",
    "pins",
    "last_swept",
    "node_sets",
    "jobs",
    "tenants",
    "events",
    "additions",
];

/// What format 2 has beyond format 1.
#[derive(Default, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
struct Additions {
    grace: Span,
    global_priority_preemption: bool,
    /// The jobs that have been preempted lately, lowest id first.
    stops: Vec<(JobId, Record)>,
    /// The jobs of which format 1 cannot say everything, in the order in which they were placed.
    jobs: Vec<(JobId, JobAdditions)>,
    /// The counters that requests name, lowest id first, each with its name and capacity.
    counters: Vec<(CounterId, String, u64)>,
    next_counter: u64,
    /// The shares of pooled reservations, in order of node.
    shares: Vec<(NodeId, Share)>,
    /// The reservations that keep other types along with their devices, each with some amount of those types.
    companions: Vec<(ReservationId, Resource)>,
}

#[derive(PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
struct JobAdditions {
    request: Box<RequestAdditions<usize>>,
    /// How many tasks each site holds; empty if each holds one.
    tasks: Vec<u32>,
}

impl Additions {
    fn is_empty(&self) -> bool {
        *self == Self::default()
    }
}

#[derive(Serialize, Deserialize)]
#[serde(rename = "Node", deny_unknown_fields)]
struct StoredNode<'a> {
    id: NodeId,
    spec: Cow<'a, NodeSpec>,
    status: NodeStatus,
    failed_devices: Vec<u16>,
    /// Each container's job, its position among that job's sites, and its state. Containers in the same state are
    /// listed oldest first.
    containers: Vec<(JobId, u32, ContainerState)>,
}

#[derive(Serialize, Deserialize)]
#[serde(rename = "Pin", deny_unknown_fields)]
struct StoredPin<'a> {
    reservation: ReservationId,
    nodes: NodeSet,
    absent_hosts: Cow<'a, BTreeSet<Box<str>>>,
}

#[derive(Serialize, Deserialize)]
#[serde(rename = "Job", deny_unknown_fields)]
struct StoredJob {
    request: StoredRequest<usize>,
    sites: Vec<StoredSite>,
    started: Option<Time>,
    stopping: Option<StopCause>,
    /// The stopped jobs that must be released before this job is within its tenant's limits.
    awaited: Vec<JobId>,
    /// The time from which the job counts against reservations, as it does until its limit.
    planned_from: Option<Time>,
    draws: Option<Draw>,
}

/// What a job takes from its reservation.
#[derive(Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
struct Draw {
    amounts: Resource,
    until: Time,
}

#[derive(Debug, Clone, Serialize, Deserialize)]
#[serde(rename = "Site", deny_unknown_fields)]
pub(crate) struct StoredSite {
    node: NodeId,
    part: usize,
    devices: Vec<u16>,
}

/// How many tasks each of `sites` holds, which a [`StoredSite`] cannot say. It is empty if each holds one.
pub(crate) fn stored_tasks(sites: &[Site]) -> Vec<u32> {
    if sites.iter().all(|site| site.tasks() == 1) {
        Vec::new()
    } else {
        sites.iter().map(Site::tasks).collect()
    }
}

impl From<&Site> for StoredSite {
    fn from(site: &Site) -> Self {
        Self { node: site.node(), part: site.part(), devices: site.devices().to_vec() }
    }
}

/// The stored form carries a format version: 2, or 1 if that can say everything. It has every id, every job that waits or is being stopped, the
/// events that have not been polled, and the tenants' past use. O(nodes + jobs log jobs).
impl Serialize for Cluster {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        let (mut jobs, mut node_sets) =
            (self.jobs.values().collect::<Vec<_>>(), NodeSets::default());
        jobs.sort_by_cached_key(|job| job.serial.0);
        let mut job_additions = Vec::new();
        let jobs = jobs.into_iter().map(|job| {
            let (request, additions) = node_sets.store(&job.request);
            let additions =
                additions.map(|request| JobAdditions { request, tasks: stored_tasks(&job.sites) });
            job_additions.extend(additions.map(|additions| (request.job, additions)));
            StoredJob::new(job, request)
        });
        let (jobs, (counters, next_counter)) = (jobs.collect(), self.counters.named());
        let additions = Additions {
            grace: self.grace,
            global_priority_preemption: self
                .tenants()
                .is_some_and(Tenants::preempts_by_global_priority),
            stops: self.stops.to_list(),
            shares: self
                .earmarks
                .pooled_shares()
                .map(|(node, share)| (node, share.clone()))
                .collect(),
            companions: self.earmarks.companions.clone().into_iter().collect(),
            jobs: job_additions,
            counters: counters
                .into_iter()
                .map(|(id, name, capacity)| (id, name.into(), capacity))
                .collect(),
            next_counter,
        };
        let pins = self.pins.iter().map(|(reservation, pin)| StoredPin {
            reservation,
            nodes: pin.nodes.clone(),
            absent_hosts: Cow::Borrowed(&pin.absent_hosts),
        });
        let stored = Stored {
            version: if additions.is_empty() { Format::One } else { Format::Two },
            schema: Cow::Borrowed(&self.schema),
            now: self.now,
            next_node: self.fleet.next_id(),
            nodes: self.nodes().map(StoredNode::new).collect(),
            plan: Cow::Borrowed(self.plan()),
            cut: self.pool.cuts.iter().map(|(&id, asked)| (id, Cow::Borrowed(asked))).collect(),
            pins: pins.collect(),
            last_swept: self.pool.last_swept,
            node_sets: node_sets.into_list(),
            jobs,
            tenants: self.accounts().map(StoredTenants::new),
            events: Cow::Borrowed(&self.events),
            additions,
        };
        stored.serialize(serializer)
    }
}

/// Refuses, with the cause, a form that no calls could have led to, such as one that over-commits a node.
impl<'de> Deserialize<'de> for Cluster {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        read_either_format::<Stored<'_>, D>(deserializer, "Cluster", FIELDS)?
            .load()
            .map_err(Error::custom)
    }
}

impl<'a> StoredNode<'a> {
    fn new(node: &'a Node) -> Self {
        let containers = node
            .queue()
            .containers()
            .map(|container| (job_of(container.id()), container.id().issuer(), container.state()));
        Self {
            id: node.id(),
            spec: Cow::Borrowed(node.spec()),
            status: node.status(),
            failed_devices: node.failed_devices().collect(),
            containers: containers.collect(),
        }
    }
}

impl StoredJob {
    fn new(job: &Allocation, request: StoredRequest<usize>) -> Self {
        let cover = job.commitment.as_ref().and_then(|commitment| commitment.cover.as_ref());
        Self {
            request,
            sites: job.sites.iter().map(StoredSite::from).collect(),
            started: job.started,
            stopping: job.stopping,
            awaited: job.awaited.clone(),
            planned_from: job.commitment.as_ref().map(|commitment| commitment.window.start()),
            draws: cover
                .map(|cover| Draw { amounts: cover.amounts.clone(), until: cover.window.end() }),
        }
    }
}
