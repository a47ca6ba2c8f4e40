//! The status of Volcano's pod groups. Its controllers make a group's pods only once that says it is in the queue.

use std::collections::{HashMap, VecDeque};

use allotter::{Span, Time};
use serde_json::json;

use super::action::{Action, Verb};
use crate::kube::objects::{Call, GroupKind, Method, VolcanoGroupObject, VolcanoStatus};
use crate::kube::watched::{State, Watched};

const REVIEW_EVERY: Span = Span::SECOND;

/// A group does not name its scheduler. One with no pods is taken for ours if Volcano's own has left it alone for so long.
const UNTENDED_AFTER: Span = Span::from_secs(5);

/// A status that has not shown so long after its write is written again.
const WRITE_AGAIN_AFTER: Span = Span::from_secs(10);

#[derive(Default)]
pub(crate) struct VolcanoStatuses {
    last_review: Time,
    /// By the groups' keys: when each was first seen, or else when it was last written and with what.
    known: HashMap<String, (Time, Option<VolcanoStatus>)>,
    unsent: VecDeque<Action>,
}

/// How many of a group's pods are ours, by what they are doing.
#[derive(Default)]
struct Counts {
    size: usize,
    bound: usize,
    succeeded: usize,
    others: usize,
}

impl VolcanoStatuses {
    pub(crate) fn review(&mut self, Watched { stores, pods, .. }: &Watched, now: Time) {
        if (self.last_review..self.last_review + REVIEW_EVERY).contains(&now)
            || !self.unsent.is_empty()
        {
            return;
        }
        self.last_review = now;
        self.known
            .retain(|key, (time, _)| *time <= now && stores.volcano_statuses.contains_key(key));
        let mut counts = HashMap::<_, Counts>::new();
        for gang in pods.gangs().filter(|gang| gang.kind == GroupKind::Volcano) {
            let own = counts.entry(gang.key()).or_default();
            own.size = stores.pod_group(gang).map_or(1, |group| group.size);
            for id in pods.members_of(gang) {
                *match pods[id].state {
                    State::Bound(_) => &mut own.bound,
                    State::Succeeded => &mut own.succeeded,
                    _ => &mut own.others,
                } += 1;
            }
        }
        for (key, shown) in &stores.volcano_statuses {
            let (since, written) = self.known.entry(key.clone()).or_insert((now, None));
            let is_untended = matches!(&*shown.phase, "" | "Pending")
                && shown.conditions.is_empty()
                && now >= *since + UNTENDED_AFTER;
            let has_lost_its_pods = written.is_some() && shown.phase == "Running";
            let Some(counts) =
                counts.remove(key).or((is_untended || has_lost_its_pods).then(Counts::default))
            else {
                continue;
            };
            let status = VolcanoStatus { conditions: shown.conditions.clone(), ..counts.status() };
            if status != *shown
                && (written.as_ref() != Some(&status) || now >= *since + WRITE_AGAIN_AFTER)
            {
                // Only newer releases of Volcano make the status a subresource, and then the first of these changes nothing.
                let patch = json!({"status": status});
                let calls = ["", "/status"].map(|suffix| {
                    Call::new::<VolcanoGroupObject>(Method::MergePatch, key, suffix, &patch)
                });
                self.unsent.push_back(Action {
                    subject: key.clone(),
                    verb: Verb::GroupStatus,
                    calls: calls.into(),
                });
                (*since, *written) = (now, Some(status));
            }
        }
    }

    pub(crate) fn poll(&mut self) -> Option<Action> {
        self.unsent.pop_front()
    }
}

impl Counts {
    fn status(&self) -> VolcanoStatus {
        let phase = if self.bound + self.succeeded < self.size.max(1) {
            "Inqueue"
        } else if self.bound + self.others == 0 {
            "Completed"
        } else {
            "Running"
        };
        VolcanoStatus {
            phase: phase.to_owned(),
            running: self.bound,
            succeeded: self.succeeded,
            conditions: Vec::new(),
        }
    }
}
