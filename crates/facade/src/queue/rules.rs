//! The rules that hold a job back whatever room the nodes have.
//!
//! To add one, give [`Hold`] a variant, return it from [`check`], and say in [`Hold::until`] when it ends and in
//! [`Hold::describe`] what it means. Under every policy, [`check`] is asked before a job is placed, and about
//! each start that a search for a booking finds.

use resource_types::Time;

use super::shortlist::Depths;
use crate::cluster::Cluster;
use crate::request::{CounterKey, Request};

/// Why a job is set aside. It keeps its place in the order, and holds up nobody.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) enum Hold {
    /// The nodes cannot hold it. It is checked again when they change, and when its reservation ends.
    Parked { reservation_ends: Option<Time> },
    /// A counter that it charges has too little left, in a queue that passes such jobs over. It is released when a job gives some of that back.
    Counter(CounterKey),
    /// It is in the [line](super::counters) of a counter, which says when it comes back.
    InLine,
    /// It has [conditions](super::Conditions) to meet, which if nothing else is missing are met at a time.
    Conditions { until: Option<Time> },
    /// It is not on the [shortlist](super::shortlist).
    Depth(Depths),
}

/// The first rule that keeps `request` from starting at `_start`. That is now, or the start of a booking that the job is
/// about to get.
#[inline]
pub(super) fn check(request: &Request, _start: Time, cluster: &Cluster) -> Option<Hold> {
    let charges =
        Some(request.named_charges()).filter(|charges| !charges.is_empty())?.iter().copied();
    let overdraft = cluster.counters().overdraft(charges, |_, counter| counter.used);
    let short = overdraft.map(|overdraft| overdraft.counter);
    short.or_else(|| cluster.node_limit_in_the_way(request)).map(Hold::Counter)
}

impl Hold {
    /// When the job is looked at again although nothing else has changed. No booking is made before then.
    pub(super) fn until(self) -> Option<Time> {
        match self {
            Self::Parked { reservation_ends: until } | Self::Conditions { until } => until,
            Self::Counter(_) | Self::InLine | Self::Depth(_) => None,
        }
    }

    /// The words that follow "it is passed over: " in an [explanation](super::Wait::PassedOver).
    pub(super) fn describe(self, cluster: &Cluster) -> String {
        match self {
            Self::Parked { .. } => "the nodes cannot hold it".into(),
            Self::Conditions { .. } => "its conditions are not met".into(),
            Self::InLine => "it is in line for a counter".into(),
            Self::Counter(counter) => match &cluster.counters()[counter] {
                limit if limit.is_site_limit() => limit.name().into(),
                counter => format!("too little of {:?} is free", counter.name()),
            },
            Self::Depth(Depths { all, user, array }) => {
                let user = user.map(|user| format!(", {user} of a user")).unwrap_or_default();
                format!("backfill looks only at the first {all} jobs{user} and {array} of an array")
            }
        }
    }
}
