//! What is recorded of one pod.

use std::collections::HashSet;

use allotter::request::SLOTS_PER_DEVICE;
use allotter::{Span, Time};
use serde::{Deserialize, Serialize};

use crate::kube::objects::Amounts;
use crate::output;

pub(super) const JOB_COLUMNS: [&str; 20] = [
    "id",
    "gang",
    "tenant",
    "state",
    "submit",
    "start",
    "end",
    "duration",
    "limit",
    "nodes",
    "cpus",
    "memory",
    "gpus",
    "priority",
    "class",
    "reservation",
    "constraint",
    "prefer",
    "node",
    "uid",
];

pub(super) const NODE_COLUMNS: [&str; 5] = ["name", "cpus", "memory", "gpus", "features"];

#[derive(Default, Serialize, Deserialize)]
#[serde(default)]
pub(super) struct Row {
    /// `namespace/name`.
    pub(super) id: String,
    pub(super) tenant: String,
    /// The key of the gang that the pod belongs to, and the name of the run if it is one of the pods that start that together.
    pub(super) gang: Option<String>,
    pub(super) run: Option<String>,
    pub(super) submit: Time,
    pub(super) start: Option<Time>,
    pub(super) end: Option<(Time, Ending)>,
    pub(super) limit: Option<Span>,
    pub(super) size: Size,
    /// As in Kubernetes, where the higher number is the more urgent.
    pub(super) priority: i32,
    pub(super) is_opportunistic: bool,
    pub(super) reservation: Option<String>,
    pub(super) constraint: String,
    pub(super) node: Option<String>,
}

#[derive(Clone, Copy, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub(super) enum Ending {
    Completed,
    Failed,
    /// It was deleted before it had ended.
    Cancelled,
}

#[derive(Clone, Copy, Default, Serialize, Deserialize)]
pub(super) struct Size {
    pub(super) millicores: u64,
    pub(super) bytes: u64,
    /// Thousandths of cards.
    pub(super) slots: u64,
}

impl Size {
    /// MIG slices count as their shares of cards.
    pub(super) fn of(amounts: &Amounts, gpu_resource: &str) -> Self {
        let slots = amounts
            .get(gpu_resource)
            .saturating_mul(SLOTS_PER_DEVICE.into())
            .saturating_add(amounts.slices());
        Self { millicores: amounts.get("cpu"), bytes: amounts.get("memory"), slots }
    }

    pub(super) fn less(self, other: Self) -> Self {
        Self {
            millicores: self.millicores.saturating_sub(other.millicores),
            bytes: self.bytes.saturating_sub(other.bytes),
            slots: self.slots.saturating_sub(other.slots),
        }
    }

    /// The cells for CPUs, memory and GPUs. Only where it `may_share` is less than a card not rounded up.
    pub(super) fn cells(self, may_share: bool) -> [String; 3] {
        // A decimal point could be taken for one that groups digits.
        let thousandths = |amount: u64| {
            if amount.is_multiple_of(1000) {
                (amount / 1000).to_string()
            } else {
                format!("{amount}m")
            }
        };
        let whole = u64::from(SLOTS_PER_DEVICE);
        let gpus = if may_share && self.slots < whole {
            thousandths(self.slots)
        } else {
            self.slots.div_ceil(whole).to_string()
        };
        let units = [(30, "Gi"), (20, "Mi"), (10, "Ki")]
            .into_iter()
            .find(|&(bits, _)| self.bytes > 0 && self.bytes.trailing_zeros() >= bits);
        let (bits, unit) = units.unwrap_or_default();
        [thousandths(self.millicores), format!("{}{unit}", self.bytes >> bits), gpus]
    }
}

impl Row {
    /// A pod that still runs has its time so far, and prefers its node so that a forecast finds it there. One that waits
    /// while its run has `begun` is a job of its own.
    pub(super) fn cells(&self, uid: &str, begun: &HashSet<&String>, now: Time) -> [String; 20] {
        let date = |time: Option<Time>| time.and_then(output::dates::rfc_3339).unwrap_or_default();
        let seconds = |span: Span| format!("{}s", span.as_millis().div_ceil(1000).max(1));
        let running = self.start.filter(|_| self.end.is_none());
        let state = match self.end {
            Some((_, Ending::Completed)) => "completed",
            Some((_, Ending::Failed)) => "failed",
            Some((_, Ending::Cancelled)) => "cancelled",
            None if running.is_some() => "running",
            None => "pending",
        };
        let ([cpus, memory, gpus], node) =
            (self.size.cells(true), self.node.clone().unwrap_or_default());
        [
            self.id.clone(),
            self.run
                .clone()
                .filter(|run| self.start.is_some() || !begun.contains(run))
                .unwrap_or_default(),
            self.tenant.clone(),
            state.to_owned(),
            date(Some(self.submit)),
            date(self.start),
            date(self.end.map(|(time, _)| time)),
            running.map(|start| seconds(now.saturating_since(start))).unwrap_or_default(),
            self.limit.map_or("unlimited".to_owned(), seconds),
            // A job with no number of nodes is divided if it is too large for any, and a pod is not.
            "1".to_owned(),
            cpus,
            memory,
            gpus,
            self.priority.saturating_neg().to_string(),
            if self.is_opportunistic { "opportunistic" } else { "guaranteed" }.to_owned(),
            self.reservation.clone().unwrap_or_default(),
            self.constraint.clone(),
            running.map(|_| node.clone()).unwrap_or_default(),
            node,
            uid.to_owned(),
        ]
    }
}
