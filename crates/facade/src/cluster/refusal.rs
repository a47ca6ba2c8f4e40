//! Why a job cannot start.

use std::fmt;

use opportunistic::NodeId;
use resource_types::{Schema, Shortfall, Time};
use rle_plan::ReservationId;

use crate::request::{JobId, Request, SLOTS_PER_DEVICE};

/// Why a job cannot start, and whether it ever can.
#[derive(Debug, Clone, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
pub enum Refusal {
    /// Waiting cannot help, unless nodes or reservations change.
    #[error("can never start: {obstacle}")]
    #[non_exhaustive]
    Never {
        /// What is in the way.
        obstacle: Obstacle,
    },
    /// It may start later.
    #[error("cannot start yet: {obstacle}")]
    #[non_exhaustive]
    NotNow {
        /// What is in the way.
        obstacle: Obstacle,
        /// When time limits and reservations first leave it room, if they tell. Work that ends early
        /// can bring this forward, and fragmentation can put it off.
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

    pub(super) fn never(obstacle: Obstacle) -> Self {
        Self::Never { obstacle }
    }

    pub(super) fn not_now(obstacle: Obstacle, from: Option<Time>) -> Self {
        Self::NotNow { obstacle, from }
    }
}

/// What is in a job's way.
#[derive(Debug, Clone, PartialEq, Eq)]
#[non_exhaustive]
pub enum Obstacle {
    /// The id is in use.
    #[non_exhaustive]
    RepeatedJob {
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
    NoTime,
    /// No node is eligible and open.
    NoNodes,
    /// The cluster as a whole has too little for all the job's containers.
    ClusterShort(Shortfall),
    /// Every node has too little for one container. The amount available is the best node's.
    NodeShort(Shortfall),
    /// The amounts are there, but not together on enough nodes or devices.
    Fragmented,
    /// Before the job's limit, reservations take what it needs.
    #[non_exhaustive]
    Reserved {
        /// The first instant at which it would not fit.
        at: Time,
        /// What it needs then, and what neither reservations nor other guaranteed work hold.
        shortfall: Shortfall,
        /// Whether the job has no time limit, and so counts as endless.
        endless: bool,
    },
    /// The nodes that have room are pinned by a reservation before the job's limit.
    Pinned,
    /// The job's reservation is not open.
    ReservationClosed(ReservationId),
    /// The job's reservation holds too little beside the work already on it.
    ReservationShort(ReservationId, Shortfall),
    /// The cluster has no such reservation.
    UnknownReservation(ReservationId),
    /// A node that was chosen for the job is gone, closed, reserved or out of room.
    NodeTaken(NodeId),
    /// The node lets no more containers wait.
    QueueFull(NodeId),
    /// The number of sites given is not the gang's, or a site has the wrong number of devices.
    WrongSites,
}

impl Obstacle {
    /// Prints amounts with the names and units of `schema`, and instants as `time` writes them.
    pub fn display<T: fmt::Display>(
        &self,
        schema: &Schema,
        time: impl Fn(Time) -> T,
    ) -> impl fmt::Display {
        fmt::from_fn(move |f| self.write(f, |shortfall| schema.display_shortfall(shortfall), &time))
    }

    fn write<S: fmt::Display, T: fmt::Display>(
        &self,
        f: &mut fmt::Formatter<'_>,
        short: impl Fn(Shortfall) -> S,
        time: impl Fn(Time) -> T,
    ) -> fmt::Result {
        match *self {
            Self::RepeatedJob { job } => write!(f, "there is already a job {job}"),
            Self::BadGang { gang } => {
                write!(f, "a gang has 1 to {} containers, not {gang}", Request::MAX_GANG)
            }
            Self::BadDevices { slots } => {
                let devices = slots as f64 / f64::from(SLOTS_PER_DEVICE);
                write!(f, "{devices} devices are neither a share of one nor a whole number")
            }
            Self::NoTime => f.write_str("its time limit is zero"),
            Self::NoNodes => f.write_str("no node is eligible and open"),
            Self::ClusterShort(shortfall) => {
                write!(f, "the cluster is short of {}", short(shortfall))
            }
            Self::NodeShort(shortfall) => {
                write!(f, "even the best node is short of {}", short(shortfall))
            }
            Self::Fragmented => {
                f.write_str("what it needs is not found together on enough nodes or devices")
            }
            Self::Reserved { at, shortfall, endless } => {
                write!(f, "at {} reservations leave too little {}", time(at), short(shortfall))?;
                if endless {
                    f.write_str("; with no time limit it counts as endless, and may use only what no reservation holds")?;
                }
                Ok(())
            }
            Self::Pinned => {
                f.write_str("a reservation pins the nodes that have room before the job would end")
            }
            Self::ReservationClosed(_) => f.write_str("its reservation is not open"),
            Self::ReservationShort(_, shortfall) => {
                write!(f, "its reservation is short of {}", short(shortfall))
            }
            Self::UnknownReservation(id) => write!(f, "there is no reservation {id}"),
            Self::NodeTaken(node) => write!(f, "node {} has no room for it", node.index()),
            Self::QueueFull(node) => write!(f, "the queue of node {} is full", node.index()),
            Self::WrongSites => {
                f.write_str("the sites given do not match its containers and devices")
            }
        }
    }
}

/// With bare amounts and milliseconds; [`Obstacle::display`] adds units.
impl fmt::Display for Obstacle {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.write(f, |shortfall| shortfall, |time| time)
    }
}
