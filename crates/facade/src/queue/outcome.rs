//! What a queue says of a job.

use std::fmt;

use resource_types::{Schema, Time};

use crate::cluster::{Refusal, Start};
use crate::request::JobId;

/// How a job left a [`Queue`](super::Queue).
#[derive(Debug, Clone, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum Decision {
    /// It was committed to the cluster.
    #[non_exhaustive]
    Placed {
        /// The job.
        job: JobId,
        /// Whether it runs yet.
        start: Start,
    },
    /// It can no longer ever start, as when its reservation has ended.
    #[non_exhaustive]
    Refused {
        /// The job.
        job: JobId,
        /// Why.
        refusal: Refusal,
    },
}

/// What a job in a [`Queue`](super::Queue) is waiting for.
#[derive(Debug, Clone, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum Wait {
    /// It does not fit.
    #[non_exhaustive]
    Room {
        /// Why not.
        refusal: Refusal,
    },
    /// It fits, but may not pass the job at the head.
    #[non_exhaustive]
    Behind {
        /// The job at the head.
        head: JobId,
    },
    /// It fits, but would delay the job at the head.
    #[non_exhaustive]
    WouldDelay {
        /// The job at the head.
        head: JobId,
        /// When that job is due to start.
        due: Time,
    },
    /// It fits, but would delay the bookings of others.
    #[non_exhaustive]
    Booked {
        /// Its own booking, if it has one.
        start: Option<Time>,
    },
}

impl Wait {
    /// Prints amounts with the names and units of `schema`, and instants as `time` writes them.
    pub fn display<T: fmt::Display>(
        &self,
        schema: &Schema,
        time: impl Fn(Time) -> T,
    ) -> impl fmt::Display {
        fmt::from_fn(move |f| match *self {
            Self::Room { ref refusal } => write!(f, "it {}", refusal.display(schema, &time)),
            Self::Behind { head } => write!(f, "it fits, but may not pass job {head}"),
            Self::WouldDelay { head, due } => {
                write!(f, "it fits, but would delay job {head}, which is due at {}", time(due))
            }
            Self::Booked { start } => {
                f.write_str("it fits, but would delay earlier jobs")?;
                start.map_or(Ok(()), |start| write!(f, "; it is booked for {}", time(start)))
            }
        })
    }
}
