//! Why a job cannot start.

use std::fmt;

use opportunistic::NodeId;
use resource_types::{Schema, Shortfall, Time};
use rle_plan::ReservationId;

use crate::request::{CounterId, Ending, GPU, JobId, Request, SLOTS_PER_DEVICE};
use crate::tenants::Excess;

/// Why a job cannot start, and whether it ever can.
///
/// A refusal prints bare amounts; [`display`](Self::display) adds their units, and when the job could start.
#[derive(Debug, Clone, PartialEq, Eq, Hash, thiserror::Error)]
#[cfg_attr(feature = "serde", derive(serde::Serialize, serde::Deserialize))]
#[cfg_attr(feature = "serde", serde(rename_all = "snake_case", deny_unknown_fields))]
#[non_exhaustive]
pub enum Refusal {
    /// Waiting cannot help, unless nodes or reservations change.
    #[error("can never start: {obstacle}")]
    #[non_exhaustive]
    Never {
        /// What is in the way.
        obstacle: Obstacle,
    },
    /// The job may start later.
    #[error("cannot start yet: {obstacle}")]
    #[non_exhaustive]
    NotNow {
        /// What is in the way.
        obstacle: Obstacle,
        /// When time limits and reservations first leave the job room, if that can be told from them. Work that ends
        /// early can bring this forward, and fragmentation can put it off.
        from: Option<Time>,
    },
}

impl Refusal {
    /// What is in the way.
    pub fn obstacle(&self) -> &Obstacle {
        let (Self::Never { obstacle } | Self::NotNow { obstacle, .. }) = self;
        obstacle
    }

    /// Whether waiting cannot help.
    pub fn is_never(&self) -> bool {
        matches!(self, Self::Never { .. })
    }

    /// Prints amounts with the names and units of `schema`, and instants as `time` writes them.
    pub fn display<T: fmt::Display>(
        &self,
        schema: &Schema,
        time: impl Fn(Time) -> T,
    ) -> impl fmt::Display {
        fmt::from_fn(move |f| {
            match self {
                Self::Never { .. } => f.write_str("can never start"),
                Self::NotNow { from: None, .. } => f.write_str("cannot start yet"),
                Self::NotNow { from: Some(from), .. } => {
                    write!(f, "cannot start before {}", time(*from))
                }
            }?;
            write!(f, ": {}", self.obstacle().display(schema, &time))
        })
    }

    pub(crate) fn never(obstacle: Obstacle) -> Self {
        Self::Never { obstacle }
    }

    pub(super) fn not_now(obstacle: Obstacle, from: Option<Time>) -> Self {
        Self::NotNow { obstacle, from }
    }
}

/// What is in a job's way.
#[derive(Debug, Clone, PartialEq, Eq, Hash)]
#[cfg_attr(feature = "serde", derive(serde::Serialize, serde::Deserialize))]
#[cfg_attr(feature = "serde", serde(rename_all = "snake_case", deny_unknown_fields))]
#[non_exhaustive]
pub enum Obstacle {
    /// The job's id is in use.
    #[non_exhaustive]
    DuplicateJob {
        /// The id.
        job: JobId,
    },
    /// The gang is empty or above [`Request::MAX_GANG`].
    #[non_exhaustive]
    BadGang {
        /// The containers asked for.
        gang: u32,
    },
    /// The devices asked for are neither shares nor whole ones.
    #[non_exhaustive]
    BadDevices {
        /// The slots asked for in all.
        slots: u64,
    },
    /// The time limit is zero, or the end of time has come.
    #[non_exhaustive]
    NoTime,
    /// No node is eligible and open.
    #[non_exhaustive]
    NoNodes,
    /// The cluster as a whole has too little for all the job's containers.
    #[non_exhaustive]
    ClusterShort {
        /// What the containers need together, and what the nodes have together.
        shortfall: Shortfall,
    },
    /// Every node has too little for one container.
    #[non_exhaustive]
    NodeShort {
        /// What one container needs, and what the best node has.
        shortfall: Shortfall,
    },
    /// The amounts are there, but not together on enough nodes or devices.
    #[non_exhaustive]
    Fragmented,
    /// Before the job's limit, reservations take what it needs.
    #[non_exhaustive]
    Reserved {
        /// The first instant at which the job would not fit.
        at: Time,
        /// What the job needs then, and what neither reservations nor other guaranteed work hold.
        shortfall: Shortfall,
        /// Whether the job has no time limit, and so counts as endless.
        endless: bool,
    },
    /// The nodes that have room are pinned by a reservation before the job's limit.
    #[non_exhaustive]
    Pinned,
    /// The job's reservation is not open.
    #[non_exhaustive]
    ReservationClosed {
        /// The job's reservation.
        reservation: ReservationId,
    },
    /// The job's reservation holds too little beside the work already on it.
    #[non_exhaustive]
    ReservationShort {
        /// The job's reservation.
        reservation: ReservationId,
        /// What the job needs, and what is left of the reservation.
        shortfall: Shortfall,
    },
    /// The cluster has no such reservation.
    #[non_exhaustive]
    UnknownReservation {
        /// The job's reservation.
        reservation: ReservationId,
    },
    /// A node that was chosen for the job is gone, closed, reserved or out of room.
    #[non_exhaustive]
    NodeTaken {
        /// The node.
        node: NodeId,
    },
    /// The node lets no more containers wait.
    #[non_exhaustive]
    QueueFull {
        /// The node.
        node: NodeId,
    },
    /// Each container needs one site.
    #[non_exhaustive]
    WrongSites {
        /// How many sites were given, for the job or for one of its parts.
        sites: usize,
        /// How many containers the job, or that part, has.
        gang: u32,
    },
    /// A site names all the devices of its container, or none.
    #[non_exhaustive]
    WrongDevices {
        /// The site's node.
        node: NodeId,
        /// How many devices the site names.
        given: usize,
        /// How many devices the container needs.
        needed: u32,
    },
    /// The job alone is above a limit of its tenant, or of one above that.
    #[non_exhaustive]
    TenantLimit {
        /// The tenant that has the limit.
        tenant: String,
        /// The limit.
        excess: Excess,
    },
    /// The job alone is above a limit that a Slurm site is given in a simulation.
    #[non_exhaustive]
    SiteLimit {
        /// The limit, in words.
        limit: String,
    },
    /// No node has enough devices of the models, or in the one group, that a container needs.
    #[non_exhaustive]
    DevicesShort {
        /// The models that the container accepts; empty if it accepts any.
        models: Vec<String>,
        /// Whether the devices must be of one group.
        in_one_group: bool,
        /// How many devices the container needs.
        needed: u32,
        /// How many suitable devices the best node has.
        available: u32,
    },
    /// No domain of the level that the job must stay within has room for it.
    #[non_exhaustive]
    DomainShort {
        /// The level, such as `rack`.
        level: String,
        /// How many containers the job has, or the part of it that fits in no domain.
        needed: u32,
        /// Whether each of those containers needs a node of its own.
        apart: bool,
        /// The domain with room for the most containers.
        best: String,
        /// How many containers the best domain has room for.
        available: u32,
    },
    /// Each of the job's parts fits in some domain of the level that it must stay within, but not all in one.
    #[non_exhaustive]
    DomainFragmented {
        /// The level, such as `rack`.
        level: String,
    },
    /// None of the job's nodes is in a domain of the level that it must stay within.
    #[non_exhaustive]
    NoDomains {
        /// The level, such as `rack`.
        level: String,
    },
    /// The search for a way to fit the job's parts on the nodes together gave up. There may be one.
    #[non_exhaustive]
    SearchGaveUp,
    /// The room that it needs is kept for a pooled reservation before the job's limit.
    #[non_exhaustive]
    Kept,
    /// No eligible node has the labels that the job selects.
    #[non_exhaustive]
    NoLabels {
        /// The job's selector, as text.
        selector: String,
    },
    /// The nodes that have room also have jobs with which this one may not [share](crate::request::Sharing) them.
    #[non_exhaustive]
    NotShared,
    /// A counter that the job charges has too little.
    #[non_exhaustive]
    CounterShort {
        /// The counter's name.
        counter: String,
        /// What the job charges.
        asked: u64,
        /// What the counter has left, or if the job can never start, its capacity.
        available: u64,
    },
    /// The cluster has no such counter.
    #[non_exhaustive]
    UnknownCounter {
        /// The counter that the job charges.
        counter: CounterId,
    },
    /// The job to be changed does not wait in the queue.
    #[non_exhaustive]
    NotWaiting {
        /// The job.
        job: JobId,
    },
    /// The job would wait for one that neither waits nor has been placed, and so may have ended long ago.
    #[non_exhaustive]
    UnknownDependency {
        /// The job that it would wait for.
        job: JobId,
    },
    /// The job would wait for itself, directly or through others.
    #[non_exhaustive]
    Circle {
        /// The job that it would wait for, and that waits for it in turn.
        job: JobId,
    },
    /// A job that had to succeed first has not.
    #[non_exhaustive]
    DependencyFailed {
        /// That job.
        job: JobId,
        /// What became of it.
        ending: Ending,
    },
}

impl Obstacle {
    /// Prints amounts with the names and units of `schema`, and instants as `time` writes them.
    pub fn display<T: fmt::Display>(
        &self,
        schema: &Schema,
        time: impl Fn(Time) -> T,
    ) -> impl fmt::Display {
        fmt::from_fn(move |f| self.write(f, Some(schema), &time))
    }

    fn write<T: fmt::Display>(
        &self,
        f: &mut fmt::Formatter<'_>,
        schema: Option<&Schema>,
        time: impl Fn(Time) -> T,
    ) -> fmt::Result {
        let describe = |shortfall| {
            fmt::from_fn(move |f| match schema {
                Some(schema) => write!(f, "{}", schema.display_shortfall(shortfall)),
                None => write!(f, "{}", display_without_schema(shortfall)),
            })
        };
        match *self {
            Self::DuplicateJob { job } => write!(f, "there is already a job {job}"),
            Self::BadGang { gang } => {
                write!(f, "a gang has 1 to {} containers, not {gang}", Request::MAX_GANG)
            }
            Self::BadDevices { slots } => {
                let devices = slots as f64 / f64::from(SLOTS_PER_DEVICE);
                write!(f, "{devices} devices are neither a share of one nor a whole number")
            }
            Self::NoTime => f.write_str("its time limit is zero"),
            Self::NoNodes => f.write_str("no node is eligible and open"),
            Self::ClusterShort { shortfall } => {
                write!(f, "the cluster is short of {}", describe(shortfall))
            }
            Self::NodeShort { shortfall } => {
                write!(f, "even the best node is short of {}", describe(shortfall))
            }
            Self::SearchGaveUp => f.write_str("the search for a way to fit its parts together gave up; name the nodes of some parts"),
            Self::Fragmented => {
                f.write_str("what it needs is not found together on enough nodes or devices")
            }
            Self::Reserved { at, shortfall, endless } => {
                write!(f, "at {} reservations leave too little {}", time(at), describe(shortfall))?;
                if endless {
                    f.write_str("; with no time limit it counts as endless, and may use only what no reservation holds")?;
                }
                Ok(())
            }
            Self::Pinned => {
                f.write_str("a reservation pins the nodes that have room before the job would end")
            }
            Self::Kept => f.write_str("the room that it needs is kept for a reservation before the job would end"),
            Self::ReservationClosed { .. } => f.write_str("its reservation is not open"),
            Self::ReservationShort { shortfall, .. } => {
                write!(f, "its reservation is short of {}", describe(shortfall))
            }
            Self::UnknownReservation { reservation } => {
                write!(f, "there is no reservation {reservation}")
            }
            Self::NodeTaken { node } => write!(f, "node {node} has no room for it"),
            Self::QueueFull { node } => write!(f, "the queue of node {node} is full"),
            Self::WrongSites { sites, gang } => {
                write!(f, "its gang of {gang} needs as many sites, not {sites}")
            }
            Self::WrongDevices { node, given, needed } => {
                write!(f, "the site on node {node} has a device count of {given}, not {needed}")
            }
            Self::SiteLimit { ref limit } => write!(f, "it is above a new limit: {limit}"),
            Self::TenantLimit { ref tenant, excess } => {
                write!(f, "{}", excess.display(tenant, schema))
            }
            Self::DevicesShort { ref models, in_one_group, needed, available } => {
                write!(f, "no node has {needed} free device{}", plural(needed))?;
                if models.iter().any(|model| !model.is_empty()) {
                    write!(f, " of model {}", models.join(" or "))?;
                }
                let group = if in_one_group && needed > 1 { " in one group" } else { "" };
                write!(f, "{group}; the best has {available}")
            }
            Self::DomainShort { ref level, needed, apart: true, ref best, available } => {
                write!(
                    f,
                    "no {level} has {needed} free node{}; {best} has {available}",
                    plural(needed)
                )
            }
            Self::DomainShort { ref level, needed, ref best, available, .. } => write!(
                f,
                "no {level} has room for {needed} container{}; {best} has room for {available}",
                plural(needed)
            ),
            Self::DomainFragmented { ref level } => {
                write!(f, "no {level} has room for all its parts together")
            }
            Self::NoLabels { ref selector } => write!(f, "no eligible node has the labels {selector:?}"),
            Self::NotShared => f.write_str("the nodes that have room run jobs with which it may not share them"),
            Self::CounterShort { ref counter, asked, available } => {
                write!(f, "the counter {counter:?} is short: {asked} asked, {available} available")
            }
            Self::UnknownCounter { counter } => write!(f, "there is no counter {counter}"),
            Self::NotWaiting { job } => write!(f, "job {job} is not waiting"),
            Self::UnknownDependency { job } => {
                write!(f, "it would wait for job {job}, which neither waits nor runs")
            }
            Self::Circle { job } => write!(f, "it would wait for itself, through job {job}"),
            Self::DependencyFailed { job, ending } => write!(f, "it needs job {job} to succeed, and that has {ending}"),
            Self::NoDomains { ref level } => write!(f, "no eligible node is in a {level}"),
        }
    }
}

/// Prints bare amounts, and times in milliseconds; [`Obstacle::display`] adds units.
impl fmt::Display for Obstacle {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.write(f, None, |time| time)
    }
}

fn plural(count: u32) -> &'static str {
    if count == 1 { "" } else { "s" }
}

/// Prints a shortfall without a schema. The third type is still called `gpu`, since in a cluster it is always devices.
pub(super) fn display_without_schema(shortfall: Shortfall) -> impl fmt::Display {
    fmt::from_fn(move |f| match shortfall.kind() {
        GPU => write!(f, "gpu: {} asked, {} available", shortfall.asked(), shortfall.available()),
        _ => write!(f, "{shortfall}"),
    })
}
