//! Saying in each waiting pod's condition what is in its way, and writing that no more often than it matters.

use std::collections::HashMap;

use allotter::cluster::{Obstacle, Refusal};
use allotter::queue::{Estimate, Wait};
use allotter::{Class, JobId, Span, Time};

use super::feed::{Blocker, LineKey};
use super::outbox::Verb;
use super::tracked::{State, Tracked};
use super::{PodId, Scheduler, Stage};
use crate::kube::objects::quote;

/// Autoscalers add nodes for the pods that have this reason.
const UNSCHEDULABLE: &str = "Unschedulable";

/// What follows the cause in a message.
const TURN: &str = "; it is the turn of tenant ";
const START: &str = "; it is expected to start at ";
const ROOM: &str = "; room is expected from ";
const RULED_OUT: &str = "; nodes ruled out: ";

const OBJECTIONS_SHOWN: usize = 8;
const GROUPS_IN_A_PASS: usize = 64;

/// Only so many of the first pods to start are given their time, and only within the horizon.
const MOST_ESTIMATES: usize = 1000;
const HORIZON: Span = Span::WEEK;

/// Sweeps are a millisecond apart for each few nodes and pods, up to a limit.
const OBJECTS_A_MILLISECOND: usize = 4;
const LONGEST_GAP: Span = Span::from_secs(10);

/// A pod's first few causes are written at once. Then the pause between writes doubles.
const FREE_WRITES: u32 = 6;
const LONGEST_PAUSE: Span = Span::from_mins(10);
/// Autoscalers must not act on a stale code for long.
const LONGEST_PAUSE_FOR_CODE: Span = Span::from_secs(30);

#[derive(Clone)]
pub(super) struct Reason {
    /// The condition's `reason`.
    code: &'static str,
    cause: String,
    /// From when time limits and reservations leave room.
    room: Option<Time>,
    start: Option<Time>,
    ruled_out: String,
}

/// What a pod's condition was last set to.
pub(super) struct Explanation {
    code: &'static str,
    message: String,
    start: Option<Time>,
    at: Time,
    writes: u32,
    is_news: bool,
    is_queued: bool,
}

/// A look at every waiting group, a few in each pass.
#[derive(Default)]
pub(super) struct Sweep {
    /// The groups still to explain, in reverse order.
    left: Vec<JobId>,
    starts: HashMap<JobId, Time>,
    /// Of single pods with no booking. It is forgotten at every change.
    known: HashMap<LineKey, Reason>,
    is_due: bool,
    not_before: Time,
}

impl Sweep {
    pub(super) fn note_change(&mut self) {
        self.is_due = true;
        self.known.clear();
    }
}

impl Reason {
    pub(super) fn waiting(cause: String) -> Self {
        Self { code: "Waiting", cause, room: None, start: None, ruled_out: String::new() }
    }
}

impl Scheduler {
    pub(super) fn may_explain(&self) -> bool {
        let Sweep { left, is_due, not_before, .. } = &self.sweep;
        !self.model.needs_schedule
            && !self.has_changes()
            && (!left.is_empty() || (*is_due && *not_before <= self.now))
    }

    /// Returns when the next sweep is due, if that is later.
    pub(super) fn explain_some(&mut self) -> Option<Time> {
        if self.may_explain() {
            if self.sweep.left.is_empty() {
                self.begin_sweep();
            }
            let rest = self.sweep.left.len().saturating_sub(GROUPS_IN_A_PASS);
            for job in self.sweep.left.split_off(rest).into_iter().rev() {
                self.explain_group(job);
            }
        }
        Some(self.sweep.not_before).filter(|&time| self.sweep.is_due && time > self.now)
    }

    fn begin_sweep(&mut self) {
        let model = &self.model;
        let behind = model.lines.values().flat_map(|line| line.iter().skip(1));
        let mut left: Vec<_> =
            model.waiting.iter().chain(behind).chain(&model.promised).copied().collect();
        left.sort_by_cached_key(|job| {
            let tracked = self.pods.get(job);
            std::cmp::Reverse((
                tracked.is_some_and(|one| one.pod.explained.is_some()),
                tracked.map(|one| !one.pod.priority),
                *job,
            ))
        });
        let estimates = (!model.queue.is_empty()).then(|| {
            model.queue.estimates_until(self.now + HORIZON, &model.cluster, &model.placement)
        });
        let starts =
            estimates.into_iter().flatten().take(MOST_ESTIMATES).filter_map(|(job, estimate)| {
                match estimate {
                    Estimate::Start { time, .. } if time > self.now => Some((job, time)),
                    _ => None,
                }
            });
        let gap = Span::from_millis(
            ((self.nodes.len() + self.pods.len()) / OBJECTS_A_MILLISECOND) as u64,
        );
        let not_before = self.now + gap.min(LONGEST_GAP);
        self.sweep = Sweep {
            left,
            starts: starts.collect(),
            known: HashMap::new(),
            is_due: false,
            not_before,
        };
    }

    fn explain_group(&mut self, job: JobId) {
        let Some(group) = self.model.groups.get(&job) else { return };
        let members: Vec<_> = group.members().collect();
        match &group.stage {
            // Until its victims have been evicted, it may yet be withdrawn.
            Stage::Promised if self.model.victims.is_empty() => {
                for id in members {
                    if let Some(reason) = self.promise_reason(id) {
                        self.explain(id, &reason);
                    }
                }
            }
            Stage::Waiting(_) => {
                let Some(mut reason) = self.reason(job) else { return };
                reason.start = self.sweep.starts.get(&job).copied().or(reason.start);
                for id in members {
                    self.explain(id, &reason);
                }
            }
            _ => {}
        }
    }

    fn promise_reason(&self, id: PodId) -> Option<Reason> {
        let State::Promised(node) = &self.pods[&id].state else { return None };
        let victims = self
            .jobs_on(self.model.node_id(node)?)
            .into_iter()
            .filter(|job| self.model.stopping.contains(job));
        let mut pods = victims
            .flat_map(|job| self.model.groups[&job].members())
            .filter_map(|id| self.pods.get(&id));
        let which = if pods.all(|one| one.pod.needs.class == Class::Opportunistic) {
            "opportunistic"
        } else {
            "other"
        };
        Some(Reason::waiting(format!("it will run on {node} once {which} pods have left")))
    }

    /// `None` if the next pass will start it.
    fn reason(&mut self, job: JobId) -> Option<Reason> {
        let (waiting, pod) = (self.waiting(job)?, &self.pods[&job].pod);
        let first = waiting
            .line
            .as_ref()
            .and_then(|line| self.model.lines[line].first().copied())
            .unwrap_or(job);
        let is_plain = pod.gang.is_none()
            && waiting.obstacle.is_none()
            && self.model.groups[&job].timer.is_none()
            && self.model.queue.booking(job).is_none();
        let key = is_plain.then(|| self.line_key(pod, waiting.filters[0]));
        if let Some(known) = key.as_ref().and_then(|key| self.sweep.known.get(key)) {
            return Some(known.clone());
        }
        let mut reason = match self.waiting(first)?.blocker.clone() {
            Some(Blocker::Flaw(flaw)) => Reason { code: "Refused", ..Reason::waiting(flaw) },
            Some(Blocker::Pause(cause)) => Reason::waiting(cause),
            Some(Blocker::NoNodeHas(name)) => {
                Reason { code: UNSCHEDULABLE, ..Reason::waiting(format!("no node has any {name}")) }
            }
            Some(Blocker::Unarranged) => {
                let whose = pod
                    .gang
                    .as_ref()
                    .map_or("its".to_owned(), |gang| format!("gang {}'s", quote(&gang.name)));
                Reason {
                    code: UNSCHEDULABLE,
                    ..Reason::waiting(format!(
                        "no nodes with room suit {whose} affinity, spread and claims together"
                    ))
                }
            }
            Some(Blocker::Never(refusal)) => self.refusal_reason(first, &refusal),
            None => {
                let wait = self.model.queue.explain(
                    first,
                    &self.model.cluster,
                    &mut self.model.placement,
                )?;
                self.wait_reason(first, &wait)?
            }
        };
        reason.start = reason.start.filter(|&start| first == job && start > self.now);
        self.sweep.known.extend(key.map(|key| (key, reason.clone())));
        Some(reason)
    }

    fn wait_reason(&mut self, job: JobId, wait: &Wait) -> Option<Reason> {
        let other =
            wait.held_by().and_then(|other| self.pods.get(&other)).map(|one| match &one.pod.gang {
                Some(gang) => {
                    format!("gang {}", quote(&format!("{}/{}", one.pod.namespace, gang.name)))
                }
                None => format!("pod {:?}", one.full_name()),
            });
        let mut reason = match (wait, other) {
            (Wait::Ready, _) => return None,
            (Wait::Room { refusal, .. } | Wait::Parked { refusal, .. }, _) => {
                self.refusal_reason(job, refusal)
            }
            (Wait::Turn { tenant, refusal, .. }, _) => {
                let room = refusal.as_ref().map(|refusal| self.refusal_reason(job, refusal));
                let room = room.unwrap_or_else(|| Reason::waiting("it fits".to_owned()));
                Reason { cause: format!("{}{TURN}{tenant:?}", room.cause), ..room }
            }
            (Wait::Behind { .. }, Some(other)) => {
                Reason::waiting(format!("it fits, but may not pass {other}"))
            }
            (_, Some(other)) => Reason::waiting(format!("it fits, but would delay {other}")),
            _ => Reason::waiting(
                wait.display(&self.model.schema, |time| self.rules.show(time)).to_string(),
            ),
        };
        // A reservation that is cut gets back what it asked for as nodes join.
        if matches!(wait, Wait::Parked { .. }) {
            reason.code = UNSCHEDULABLE;
        }
        reason.start = wait.booking().and_then(allotter::queue::Booking::start);
        Some(reason)
    }

    fn refusal_reason(&mut self, job: JobId, refusal: &Refusal) -> Reason {
        let obstacle = refusal.obstacle();
        let mut reason = Reason::waiting(
            obstacle.display(&self.model.schema, |time| self.rules.show(time)).to_string(),
        );
        if let Refusal::NotNow { from, .. } = *refusal {
            reason.room = from;
        }
        if matches!(
            obstacle,
            Obstacle::TenantLimit { .. }
                | Obstacle::ReservationClosed { .. }
                | Obstacle::ReservationShort { .. }
                | Obstacle::UnknownReservation { .. }
        ) {
            return reason;
        }
        let (group, filter) =
            (&self.model.groups[&job], self.waiting(job).map(|waiting| waiting.filters[0]));
        let objections = filter
            .map(|filter| self.model.eligibility.objections(filter, &self.stores))
            .unwrap_or_default();
        let counts = objections
            .iter()
            .take(OBJECTIONS_SHOWN)
            .map(|(words, count)| format!("{count} {words}"));
        (reason.code, reason.ruled_out) = (UNSCHEDULABLE, counts.collect::<Vec<_>>().join(", "));
        if self.nodes.is_empty() {
            "the cluster has no nodes".clone_into(&mut reason.cause);
        } else if let Some((most, _)) = objections
            .iter()
            .max_by_key(|(_, count)| **count)
            .filter(|_| matches!(obstacle, Obstacle::NoNodes { .. }))
        {
            reason.cause = format!("no node is eligible (mostly: {most})");
        }
        if let Some(gang) =
            self.pods[&job].pod.gang.as_ref().filter(|_| group.members().nth(1).is_some())
        {
            reason.cause = format!("its gang {} does not fit: {}", quote(&gang.name), reason.cause);
        }
        if self.model.queue.get(job).is_some_and(|request| !request.may_preempt()) {
            reason.cause.push_str(", and its preemptionPolicy is Never");
        }
        reason
    }

    /// A new cause is written soon, and other names or another start after a minute. New figures alone never are.
    pub(super) fn explain(&mut self, id: PodId, reason: &Reason) {
        let Some(tracked) = self.pods.get_mut(&id) else { return };
        let time =
            reason.start.map(|start| (START, start)).or(reason.room.map(|from| (ROOM, from)));
        let mut message = reason.cause.clone();
        message.extend(time.map(|(words, time)| format!("{words}{}", self.rules.show(time))));
        message.extend(
            (!reason.ruled_out.is_empty()).then(|| format!("{RULED_OUT}{}", reason.ruled_out)),
        );

        let own = tracked.explanation.as_deref();
        let shown = tracked.pod.explained.as_ref().map(|(code, message)| (&**code, &**message));
        let last = own.map(|own| (own.code, &*own.message)).or(shown);
        let is_news =
            last.is_none_or(|(code, last)| code != reason.code || !cause(last).eq(cause(&message)));
        let (start, waited) = (
            time.map(|(_, time)| time),
            own.map_or(Span::MAX, |own| self.now.saturating_since(own.at)),
        );
        let writes = own.map_or(0, |own| own.writes);
        let pause = writes
            .checked_sub(FREE_WRITES)
            .map_or(Span::ZERO, |more| Span::from_secs(1 << more.min(16)).min(LONGEST_PAUSE));
        let queued = own.filter(|own| own.is_queued);
        let is_due = match last {
            Some((code, last)) if code == reason.code && queued.is_none() => {
                let has_moved = match own.and_then(|own| own.start).zip(start) {
                    Some((old, new)) => {
                        old.max(new) - old.min(new)
                            > Span::from_millis(new.saturating_since(self.now).as_millis() / 10)
                    }
                    None => !times(last).eq(times(&message)),
                };
                let has_new_details = has_moved || !names(last).eq(names(&message));
                let has_new_start = last.contains(START) != message.contains(START);
                last != message
                    && waited >= pause
                    && (is_news || has_new_start || (has_new_details && waited >= Span::MINUTE))
            }
            Some(_) if queued.is_none() => waited >= pause.min(LONGEST_PAUSE_FOR_CODE),
            _ => true,
        };
        if is_due {
            self.outbox.explanations.extend(queued.is_none().then_some(id));
            let (is_news, writes) = (
                is_news || queued.is_some_and(|own| own.is_news),
                writes + u32::from(queued.is_none()),
            );
            let explanation = Explanation {
                code: reason.code,
                message,
                start,
                at: self.now,
                writes,
                is_news,
                is_queued: true,
            };
            tracked.explanation = Some(Box::new(explanation));
        }
    }

    /// After a write that failed.
    pub(super) fn explain_again(&mut self, id: PodId) {
        if let Some(tracked) = self.pods.get_mut(&id) {
            tracked.explanation.take_if(|own| !own.is_queued);
        }
    }
}

impl Tracked {
    pub(super) fn take_explanation(&mut self) -> Option<Verb> {
        let explanation = self.explanation.as_mut().filter(|own| own.is_queued)?;
        explanation.is_queued = false;
        (self.preparing.is_some()
            || !matches!(self.state, State::Unsent(_) | State::Bound(_) | State::Succeeded))
        .then(|| Verb::Explain {
            reason: explanation.code,
            message: explanation.message.clone(),
            version: self.pod.version.clone(),
            nominated: self
                .pod
                .nominated
                .clone()
                .filter(|_| matches!(self.state, State::Promised(_))),
            is_first: self.pod.explained.is_none(),
            is_news: explanation.is_news,
        })
    }
}

/// The words of a message's cause, without figures, names, or whose turn it is.
fn cause(message: &str) -> impl Iterator<Item = &str> {
    let end = [TURN, START, ROOM, RULED_OUT].iter().filter_map(|mark| message.find(mark)).min();
    let words = message[..end.unwrap_or(message.len())].split(' ');
    words.filter(|word| !word.starts_with(|c: char| c.is_ascii_digit() || c == '"'))
}

fn names(message: &str) -> impl Iterator<Item = &str> {
    message.split('"').skip(1).step_by(2)
}

fn times(message: &str) -> impl Iterator<Item = &str> {
    [START, ROOM].into_iter().filter_map(|mark| message.split_once(mark)?.1.split(';').next())
}
