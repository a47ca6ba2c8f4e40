//! What is in the way of each waiting pod.

use std::collections::HashMap;
use std::mem::{Discriminant, discriminant};

use allotter::cluster::{Obstacle, Refusal};
use allotter::queue::{Booking, Estimate, Policy, Wait};
use allotter::{JobId, Kind, Span, Time};

use super::backlog::{Blocker, Likeness};
use super::groups::Stage;
use super::state::Model;
use crate::kube::objects::quote;
use crate::kube::rules::Hindrance;
use crate::kube::settings::Files;
use crate::kube::watched::{PodId, State, Watched};

/// The reasons of a `PodScheduled` condition. Autoscalers add nodes for the pods that have the first.
const UNSCHEDULABLE: &str = "Unschedulable";
const WAITING: &str = "Waiting";
const REFUSED: &str = "Refused";

const OBJECTIONS_SHOWN: usize = 8;

/// Only so many of the first pods to start are given their time, and only within the horizon.
const MOST_ESTIMATES: usize = 1000;
const HORIZON: Span = Span::WEEK;

#[derive(Clone)]
pub(crate) struct Reason {
    pub(crate) code: &'static str,
    topic: Topic,
    /// The pod, gang or tenant that is in the way.
    pub(crate) other: Option<String>,
    pub(crate) expected: Option<Expected>,
    cause: String,
    /// How many nodes each of its rules leaves out.
    ruled_out: String,
}

/// What a reason comes to, without its figures and names.
#[derive(Clone, PartialEq)]
enum Topic {
    /// With the type that is short, if there is one.
    Obstacle(Discriminant<Obstacle>, Option<Kind>),
    Wait(Discriminant<Wait>),
    /// The words have no figures that change.
    Words(String),
}

#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Expected {
    Start(Time),
    /// From then on, time limits and reservations leave room.
    Room(Time),
}

/// The reasons of one look at all the waiting groups.
#[derive(Default)]
pub(crate) struct Reasons {
    /// The groups that are still to be looked at, in reverse order.
    left: Vec<JobId>,
    starts: HashMap<JobId, Time>,
    /// Those of single pods with no booking.
    known: HashMap<Likeness, Reason>,
}

impl Reason {
    pub(crate) fn waiting(cause: String) -> Self {
        Self::new(WAITING, Topic::Words(cause.clone()), cause)
    }

    fn new(code: &'static str, topic: Topic, cause: String) -> Self {
        Self { code, topic, other: None, expected: None, cause, ruled_out: String::new() }
    }

    pub(crate) fn has_cause_of(&self, other: &Self) -> bool {
        (self.code, &self.topic) == (other.code, &other.topic)
    }

    pub(crate) fn message(&self, files: &Files) -> String {
        let expected = self.expected.map(|expected| match expected {
            Expected::Start(time) => format!("it is expected to start at {}", files.show(time)),
            Expected::Room(time) => format!("room is expected from {}", files.show(time)),
        });
        let ruled_out =
            (!self.ruled_out.is_empty()).then(|| format!("nodes ruled out: {}", self.ruled_out));
        [Some(self.cause.clone()), expected, ruled_out]
            .into_iter()
            .flatten()
            .collect::<Vec<_>>()
            .join("; ")
    }
}

impl Reasons {
    /// The pods that do not say yet why they wait will come first, and then the more urgent.
    pub(crate) fn new(model: &Model, watched: &Watched) -> Self {
        let mut left: Vec<_> =
            model.backlog.jobs().chain(model.groups.promised().iter().copied()).collect();
        left.sort_by_cached_key(|&job| {
            let pod = &watched.pods[job].pod;
            std::cmp::Reverse((pod.explained.is_some(), !pod.priority, job))
        });
        let (queue, now) = (&model.backlog.queue, model.now());
        let estimates = (!queue.is_empty())
            .then(|| queue.estimates_until(now + HORIZON, &model.books.cluster, &model.placement));
        let starts =
            estimates.into_iter().flatten().take(MOST_ESTIMATES).filter_map(|(job, estimate)| {
                match estimate {
                    Estimate::Start { time, .. } if time > now => Some((job, time)),
                    _ => None,
                }
            });
        Self { left, starts: starts.collect(), known: HashMap::new() }
    }

    pub(crate) fn is_done(&self) -> bool {
        self.left.is_empty()
    }

    pub(crate) fn note_change(&mut self) {
        self.known.clear();
    }

    /// The reasons of the next group's pods. A promise is not given as one while some victims are `undecided`, as it may be withdrawn.
    pub(crate) fn next(
        &mut self,
        undecided: bool,
        model: &mut Model,
        watched: &Watched,
    ) -> Vec<(PodId, Reason)> {
        let Some((job, group)) =
            self.left.pop().and_then(|job| Some((job, model.groups.get(job)?)))
        else {
            return Vec::new();
        };
        let members = model.groups.members(job).into_iter();
        match group.stage {
            Stage::Promised if !undecided => {
                members.filter_map(|id| Some((id, of_promise(id, model, watched)?))).collect()
            }
            Stage::Waiting => {
                let Some(mut reason) = self.of_waiting(job, model, watched) else {
                    return Vec::new();
                };
                reason.expected =
                    self.starts.get(&job).copied().map(Expected::Start).or(reason.expected);
                members.map(|id| (id, reason.clone())).collect()
            }
            _ => Vec::new(),
        }
    }

    /// `None` if the next pass will start it.
    fn of_waiting(&mut self, job: JobId, model: &mut Model, watched: &Watched) -> Option<Reason> {
        let (waiting, pod, first) =
            (model.backlog.get(job)?, &watched.pods[job].pod, model.backlog.first_in_line(job));
        let is_plain = pod.terms.gang.is_none()
            && waiting.hindrance.is_none()
            && model.groups.get(job)?.timer.is_none()
            && model.backlog.queue.booking(job).is_none();
        let key = is_plain.then(|| Likeness::new(pod, &waiting.variants[0]));
        if let Some(known) = key.as_ref().and_then(|key| self.known.get(key)) {
            return Some(known.clone());
        }
        let with_code = |code, cause| Reason { code, ..Reason::waiting(cause) };
        let mut reason = match model.backlog.get(first)?.blocker.clone() {
            Some(Blocker::Hindrance(Hindrance::Flaw(flaw))) => with_code(REFUSED, flaw),
            Some(Blocker::Hindrance(Hindrance::Pause(cause))) => Reason::waiting(cause),
            Some(Blocker::Hindrance(Hindrance::GivingBack(claim))) => {
                Reason::waiting(format!("{claim} is being given back"))
            }
            Some(Blocker::NoNodeHas(name)) => {
                with_code(UNSCHEDULABLE, format!("no node has any {name}"))
            }
            Some(Blocker::Unarranged) => {
                let whose = pod
                    .terms
                    .gang
                    .as_ref()
                    .map_or("its".to_owned(), |gang| format!("gang {}'s", quote(&gang.name)));
                with_code(
                    UNSCHEDULABLE,
                    format!("no nodes with room suit {whose} affinity, spread and claims together"),
                )
            }
            Some(Blocker::Never(refusal)) => of_refusal(first, &refusal, model, watched),
            None => of_wait(first, &explain(first, model)?, model, watched)?,
        };
        reason.expected.take_if(|expected| matches!(*expected, Expected::Start(time) if first != job || time <= model.now()));
        self.known.extend(key.map(|key| (key, reason.clone())));
        Some(reason)
    }
}

fn explain(job: JobId, model: &mut Model) -> Option<Wait> {
    model.backlog.queue.explain(job, &model.books.cluster, &mut model.placement)
}

fn of_promise(id: PodId, model: &Model, watched: &Watched) -> Option<Reason> {
    let State::Promised(node) = &watched.pods[id].state else { return None };
    let jobs = model.books.jobs_on(model.books.node_id(node)?).into_iter();
    let mut victims = jobs
        .flat_map(|job| model.groups.members(job))
        .map(|id| &watched.pods[id])
        .filter(|one| one.is_victim);
    let which =
        if victims.all(|one| one.pod.terms.is_opportunistic) { "opportunistic" } else { "other" };
    Some(Reason::waiting(format!("it will run on {node} once {which} pods have left")))
}

fn of_wait(job: JobId, wait: &Wait, model: &mut Model, watched: &Watched) -> Option<Reason> {
    let ahead = wait.held_by().and_then(|other| Some((other, &watched.pods.get(other)?.pod)));
    let topic = Topic::Wait(discriminant(wait));
    let mut reason = match (wait, ahead) {
        (Wait::Ready, _) => return None,
        (Wait::Room { refusal, .. } | Wait::Turn { refusal: Some(refusal), .. }, _) => {
            of_refusal(job, refusal, model, watched)
        }
        // A reservation that is cut gets back what it asked for as nodes join.
        (Wait::Parked { refusal, .. }, _) => {
            Reason { code: UNSCHEDULABLE, ..of_refusal(job, refusal, model, watched) }
        }
        (_, Some((other, pod))) => {
            let name = match &pod.terms.gang {
                Some(gang) => format!("gang {}", quote(&gang.key())),
                None => format!("pod {:?}", pod.key()),
            };
            let cause = match wait {
                Wait::Turn { .. } => "it fits".to_owned(),
                Wait::Behind { .. } => format!("it fits, but may not pass {name}"),
                _ => format!("it fits, but would delay {name}"),
            };
            let code = if do_nodes_help_behind(other, model) { UNSCHEDULABLE } else { WAITING };
            Reason { other: Some(name), ..Reason::new(code, topic, cause) }
        }
        _ => {
            let code = if matches!(wait, Wait::Booked { .. }) { UNSCHEDULABLE } else { WAITING };
            Reason::new(
                code,
                topic,
                wait.display(&model.books.units.schema, |time| model.files.show(time)).to_string(),
            )
        }
    };
    if let Wait::Turn { tenant, .. } = wait {
        reason.cause = format!("{}; it is the turn of tenant {tenant:?}", reason.cause);
        reason.other = Some(tenant.clone());
    }
    reason.expected =
        wait.booking().and_then(Booking::start).map(Expected::Start).or(reason.expected);
    Some(reason)
}

/// Whether new nodes would start a pod that fits, and is held up by the job `ahead`.
fn do_nodes_help_behind(ahead: JobId, model: &mut Model) -> bool {
    match explain(ahead, model) {
        Some(Wait::Limit { .. }) => false,
        // Elsewhere a pod may pass on nodes that the other does not need.
        Some(Wait::Room { refusal, .. }) if model.backlog.queue.policy() == Policy::Fifo => {
            do_nodes_help(refusal.obstacle())
        }
        _ => true,
    }
}

fn do_nodes_help(obstacle: &Obstacle) -> bool {
    !matches!(
        obstacle,
        Obstacle::TenantLimit { .. }
            | Obstacle::ReservationClosed { .. }
            | Obstacle::ReservationShort { .. }
            | Obstacle::UnknownReservation { .. }
    )
}

fn of_refusal(job: JobId, refusal: &Refusal, model: &Model, watched: &Watched) -> Reason {
    let obstacle = refusal.obstacle();
    let short_of = match obstacle {
        Obstacle::ClusterShort { shortfall, .. }
        | Obstacle::NodeShort { shortfall, .. }
        | Obstacle::Reserved { shortfall, .. }
        | Obstacle::ReservationShort { shortfall, .. } => Some(shortfall.kind()),
        _ => None,
    };
    let cause =
        obstacle.display(&model.books.units.schema, |time| model.files.show(time)).to_string();
    let mut reason = Reason::new(WAITING, Topic::Obstacle(discriminant(obstacle), short_of), cause);
    if let Refusal::NotNow { from, .. } = *refusal {
        reason.expected = from.map(Expected::Room);
    }
    if !do_nodes_help(obstacle) {
        return reason;
    }

    let filter = model.backlog.get(job).and_then(|waiting| waiting.filters().next());
    let objections =
        filter.map(|filter| model.eligibility.objections(filter, watched)).unwrap_or_default();
    let counts =
        objections.iter().take(OBJECTIONS_SHOWN).map(|(words, count)| format!("{count} {words}"));
    (reason.code, reason.ruled_out) = (UNSCHEDULABLE, counts.collect::<Vec<_>>().join(", "));
    let commonest = objections
        .iter()
        .max_by_key(|(_, count)| **count)
        .filter(|_| matches!(obstacle, Obstacle::NoNodes { .. }));
    let words = match commonest {
        _ if watched.stores.nodes.objects.is_empty() => Some("the cluster has no nodes".to_owned()),
        commonest => commonest.map(|(words, _)| format!("no node is eligible (mostly: {words})")),
    };
    if let Some(words) = words {
        (reason.topic, reason.cause) = (Topic::Words(words.clone()), words);
    }
    if let Some(gang) = watched.pods[job].gang().filter(|_| model.groups.members(job).len() > 1) {
        reason.cause = format!("its gang {} does not fit: {}", quote(&gang.name), reason.cause);
    }
    if model.backlog.queue.get(job).is_some_and(|request| !request.may_preempt()) {
        reason.cause.push_str(", and its preemptionPolicy is Never");
    }
    reason
}
