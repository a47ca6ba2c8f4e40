//! The events that tell a pod's owner what was done.

use std::collections::VecDeque;

use allotter::Time;
use serde_json::json;

use super::action::{Action, Verb, timestamp};
use crate::kube::objects::{Call, Method, Pod};

/// Beyond so many that are unsent, the oldest are dropped.
const MOST_UNSENT: usize = 20_000;

pub(crate) struct Events {
    /// The scheduler's name, which is given as their source.
    source: String,
    unsent: VecDeque<Action>,
    dropped: u64,
}

impl Events {
    pub(crate) fn new(source: &str) -> Self {
        Self { source: source.to_owned(), unsent: VecDeque::new(), dropped: 0 }
    }

    /// `kind` is `Normal` or `Warning`.
    pub(super) fn call(
        &self,
        pod: &Pod,
        kind: &str,
        reason: &str,
        message: &str,
        now: Time,
    ) -> Call {
        let now = timestamp(now);
        let event = json!({
            "metadata": {"generateName": "allotter-"},
            "involvedObject": {"apiVersion": "v1", "kind": "Pod", "namespace": pod.namespace, "name": pod.name, "uid": pod.uid},
            "type": kind, "reason": reason, "message": message, "source": {"component": self.source},
            "firstTimestamp": now, "lastTimestamp": now, "count": 1,
        });
        Call {
            method: Method::Create,
            path: format!("/api/v1/namespaces/{}/events", pod.namespace),
            // Thousands may wait, so none keeps spare capacity.
            body: event.to_string().into_boxed_str().into(),
        }
    }

    pub(super) fn push(&mut self, subject: String, call: Call) {
        if self.unsent.len() == MOST_UNSENT {
            self.unsent.pop_front();
            self.dropped += 1;
        }
        self.unsent.push_back(Action { subject, verb: Verb::Event, calls: vec![call] });
    }

    pub(crate) fn poll(&mut self) -> Option<Action> {
        self.unsent.pop_front()
    }

    /// How many have been dropped since the last call.
    pub(crate) fn take_dropped(&mut self) -> u64 {
        std::mem::take(&mut self.dropped)
    }
}
