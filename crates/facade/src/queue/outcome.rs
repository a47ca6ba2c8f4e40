//! What a queue says of a job.

use std::fmt;

use resource_types::{Schema, Time};

use super::Conditions;
use crate::cluster::{FAR_FUTURE, Occupancy, Refusal, Start};
use crate::placement::{Site, Sites};
use crate::request::JobId;
use crate::tenants::{Excess, NoReclaim};

const NODES_NAMED: usize = 4;

/// How a job left a [`Queue`](super::Queue).
#[derive(Debug, Clone, PartialEq, Eq, Hash)]
#[cfg_attr(feature = "serde", derive(serde::Serialize, serde::Deserialize))]
#[cfg_attr(feature = "serde", serde(rename_all = "snake_case", deny_unknown_fields))]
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
    /// It can no longer ever start, as when its reservation has ended without ever having room for it.
    #[non_exhaustive]
    Refused {
        /// The job.
        job: JobId,
        /// Why.
        refusal: Refusal,
    },
}

/// When a waiting job will start if every job runs to its limit, and on which nodes and cards.
#[derive(Debug, Clone, PartialEq, Eq, Hash)]
#[cfg_attr(feature = "serde", derive(serde::Serialize))]
pub struct Booking {
    start: Option<Time>,
    #[cfg_attr(feature = "serde", serde(serialize_with = "crate::placement::as_list"))]
    sites: Sites,
    alternative: Option<usize>,
}

impl Booking {
    /// Its start; `None` if it waits for jobs that have no limit.
    pub fn start(&self) -> Option<Time> {
        self.start
    }

    /// One site for each of its containers, in order of node.
    pub fn sites(&self) -> &[Site] {
        &self.sites
    }

    /// Which of the job's [alternatives](crate::Request::or) it is for, if that has any.
    pub fn alternative(&self) -> Option<usize> {
        self.alternative
    }

    pub(super) fn new(booked: &Occupancy) -> Self {
        Self {
            start: Some(booked.start).filter(|&start| start < FAR_FUTURE),
            sites: booked.sites.clone(),
            alternative: booked.chosen,
        }
    }
}

/// What a job in a [`Queue`](super::Queue) is waiting for.
#[derive(Debug, Clone, PartialEq, Eq, Hash)]
#[cfg_attr(feature = "serde", derive(serde::Serialize), serde(rename_all = "snake_case"))]
#[non_exhaustive]
pub enum Wait {
    /// It does not fit.
    #[non_exhaustive]
    Room {
        /// Why not.
        refusal: Refusal,
        /// Its own booking, if it has one.
        booking: Option<Booking>,
        /// Why it does not take room from other tenants, if they reclaim.
        no_reclaim: Option<NoReclaim>,
    },
    /// It fits, but may not pass the job at the head.
    #[non_exhaustive]
    Behind {
        /// The job at the head.
        head: JobId,
    },
    /// It fits, but would delay a booked job ahead of it.
    #[non_exhaustive]
    WouldDelay {
        /// That job.
        head: JobId,
        /// When that job is due to start; [`Time::MAX`] if it waits for jobs that have no limit.
        due: Time,
        /// Its own booking, if it has one.
        booking: Option<Booking>,
    },
    /// It fits, but would delay the bookings of others, under [`Policy::Conservative`](super::Policy).
    #[non_exhaustive]
    Booked {
        /// The start of its own booking, if that has one.
        start: Option<Time>,
        /// Its own booking, if it has one.
        booking: Option<Booking>,
        /// The first job that it would delay, and when that is due, as for [`Wait::WouldDelay`].
        delays: Option<(JobId, Time)>,
    },
    /// It would take its tenant, or one above that, past a limit.
    #[non_exhaustive]
    Limit {
        /// The tenant that has the limit.
        tenant: String,
        /// The limit.
        excess: Excess,
    },
    /// It has no booking, and another tenant or user goes first.
    #[non_exhaustive]
    Turn {
        /// The first job ahead of it that could use one of its nodes; under [`Policy::Fifo`](super::Policy), of all.
        head: JobId,
        /// That job's tenant.
        tenant: String,
        /// That job's user, if it names one.
        user: Option<String>,
        /// Why it does not fit, if it does not.
        refusal: Option<Refusal>,
        /// Why it does not take room from other tenants, if it does not fit and they reclaim.
        no_reclaim: Option<NoReclaim>,
    },
    /// It is [parked](super::Queue::push_or_park) until nodes join.
    #[non_exhaustive]
    Parked {
        /// Why the nodes that are there cannot hold it.
        refusal: Refusal,
    },
    /// A rule holds it back whatever room there is, as a limit of a simulated Slurm site does. It holds up nobody.
    #[non_exhaustive]
    PassedOver {
        /// A phrase for people to read, which names the rule.
        reason: String,
    },
    /// It has conditions to meet.
    #[non_exhaustive]
    Conditions {
        /// Those that it has yet to meet.
        unmet: Conditions,
    },
    /// A [counter](crate::Cluster::set_counter) that it charges has too little for it.
    #[non_exhaustive]
    Counter {
        /// The counter's name.
        counter: String,
        /// What the job charges.
        asked: u64,
        /// What no running job holds.
        free: u64,
        /// A waiting job that goes first, and for which some of the counter is kept.
        behind: Option<JobId>,
        /// When its counters will admit it, if it is the first in line and time limits tell.
        from: Option<Time>,
    },
    /// It fits, and nothing holds it back: it or its room has come since the last [`schedule`](super::Queue::schedule).
    Ready,
}

impl Wait {
    /// The job's own booking, if it has one.
    pub fn booking(&self) -> Option<&Booking> {
        match self {
            Self::Room { booking, .. }
            | Self::WouldDelay { booking, .. }
            | Self::Booked { booking, .. } => booking.as_ref(),
            Self::Behind { .. }
            | Self::Limit { .. }
            | Self::Turn { .. }
            | Self::Parked { .. }
            | Self::PassedOver { .. }
            | Self::Conditions { .. }
            | Self::Counter { .. }
            | Self::Ready => None,
        }
    }

    /// The job that holds it back, if it fits, awaits its turn or a counter, or waits for other jobs to end.
    pub fn held_by(&self) -> Option<JobId> {
        match *self {
            Self::Room { .. }
            | Self::Limit { .. }
            | Self::Parked { .. }
            | Self::PassedOver { .. }
            | Self::Ready => None,
            Self::Behind { head } | Self::Turn { head, .. } | Self::WouldDelay { head, .. } => {
                Some(head)
            }
            Self::Booked { delays, .. } => delays.map(|(job, _)| job),
            Self::Conditions { ref unmet } => unmet.awaited().next(),
            Self::Counter { behind, .. } => behind,
        }
    }

    /// Prints amounts with the names and units of `schema`, instants as `time` writes them, and nodes by id.
    pub fn display<T: fmt::Display>(
        &self,
        schema: &Schema,
        time: impl Fn(Time) -> T,
    ) -> impl fmt::Display {
        fmt::from_fn(move |f| {
            match *self {
                // A booking says better than the refusal when there is room.
                Self::Room { ref refusal, booking: Some(_), .. } => {
                    write!(f, "it cannot start yet: {}", refusal.obstacle().display(schema, &time))
                }
                Self::Room { ref refusal, .. } => {
                    write!(f, "it {}", refusal.display(schema, &time))
                }
                Self::Parked { ref refusal } => {
                    write!(
                        f,
                        "it is parked until nodes join: {}",
                        refusal.obstacle().display(schema, &time)
                    )
                }
                Self::PassedOver { ref reason } => write!(f, "it is passed over: {reason}"),
                Self::Conditions { ref unmet } => write_conditions(f, unmet, &time),
                Self::Counter { ref counter, asked, free, behind, from } => {
                    write!(f, "it needs {asked} of {counter:?}, which has {free} free")?;
                    behind.map_or(Ok(()), |job| write!(f, ", and job {job} goes first"))?;
                    from.map_or(Ok(()), |from| {
                        write!(f, "; it is booked on that for {}", time(from))
                    })
                }
                Self::Ready => f.write_str("it fits, and has not been scheduled since"),
                Self::Behind { head } => write!(f, "it fits, but may not pass job {head}"),
                Self::WouldDelay { head, due, .. }
                | Self::Booked { delays: Some((head, due)), .. } => {
                    write!(f, "it fits, but would delay job {head}, which ")?;
                    match due {
                        Time::MAX => f.write_str("waits for jobs with no limit"),
                        due => write!(f, "is due at {}", time(due)),
                    }
                }
                Self::Booked { delays: None, .. } => {
                    f.write_str("it fits, but would delay earlier jobs")
                }
                Self::Limit { ref tenant, excess } => {
                    write!(f, "{}", excess.display(tenant, Some(schema)))
                }
                Self::Turn { head, ref tenant, ref user, ref refusal, .. } => {
                    match refusal {
                        Some(refusal) => write!(f, "it {}; ", refusal.display(schema, &time))?,
                        None => f.write_str("it fits, but ")?,
                    }
                    f.write_str("it is the turn of ")?;
                    if let Some(user) = user {
                        write!(f, "user {user:?} of ")?;
                    }
                    write!(f, "tenant {tenant:?}, with job {head}")
                }
            }?;
            if let Self::Room { no_reclaim: Some(reason), .. }
            | Self::Turn { no_reclaim: Some(reason), .. } = self
            {
                write!(f, "; it cannot reclaim: {}", reason.display(schema))?;
            }
            let Some(booking) = self.booking() else { return Ok(()) };
            let mut nodes: Vec<_> =
                booking.sites.iter().map(|site| site.node().to_string()).collect();
            nodes.dedup();
            let (named, rest) = nodes.split_at(nodes.len().min(NODES_NAMED));
            write!(
                f,
                "; it is booked on node{} {}",
                if nodes.len() == 1 { "" } else { "s" },
                named.join(", ")
            )?;
            if !rest.is_empty() {
                write!(f, " and {} more", rest.len())?;
            }
            match booking.start {
                Some(start) => write!(f, " for {}", time(start)),
                None => f.write_str(" for when jobs with no limit have ended"),
            }
        })
    }
}

fn write_conditions<T: fmt::Display>(
    f: &mut fmt::Formatter<'_>,
    unmet: &Conditions,
    time: impl Fn(Time) -> T,
) -> fmt::Result {
    let awaited = unmet.awaited().next().map(|first| match unmet.awaited().len() - 1 {
        0 => format!("waits for job {first}"),
        others => format!("waits for job {first} and {others} more"),
    });
    let early = unmet.earliest().map(|earliest| format!("may not start before {}", time(earliest)));
    let phrases: Vec<_> = [unmet.is_held().then(|| "is held".to_owned()), awaited, early]
        .into_iter()
        .flatten()
        .collect();
    write!(f, "it {}", phrases.join(", and "))
}
