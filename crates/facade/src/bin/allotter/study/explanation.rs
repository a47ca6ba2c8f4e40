//! `--explain`: what one job waited for, and until when.

use std::fmt::Write;
use std::mem::{Discriminant, discriminant};

use allotter::cluster::{Obstacle, Refusal, StopCause};
use allotter::queue::{Booking, Wait};
use allotter::request::Part;
use allotter::sim::{Job, Priority, Record};
use allotter::trace::Machine;
use allotter::{Cluster, JobId, Span, Time};
use serde::Serialize;

use super::dates::Dates;
use super::reasons::{self, Reason, place};
use crate::text::{self, exact};

/// Of a longer story, the start and the end are told.
const MOST_STEPS: usize = 200;

#[derive(Debug, Clone, Serialize)]
pub(crate) struct Step {
    time_s: f64,
    /// For a wait, when it ended or its cause changed.
    until_s: Option<f64>,
    pub(crate) event: &'static str,
    pub(crate) detail: String,
    #[serde(skip)]
    pub(crate) time: Time,
    #[serde(skip)]
    pub(crate) until: Option<Time>,
}

/// What a wait is for, apart from amounts, which change with every other job.
#[derive(PartialEq)]
enum Cause {
    Queued(Discriminant<Wait>, Option<Discriminant<Obstacle>>, Option<JobId>, Option<Booking>),
    Licence(String, Option<JobId>, Option<Time>),
    Parents,
    PassedOver,
}

pub(crate) struct Explanation<'a> {
    label: &'a str,
    dates: &'a Dates,
    machine: Option<&'a Machine>,
    steps: Vec<Step>,
    cause: Option<Cause>,
    omitted: usize,
    /// Whether the job has an inferred hold, and has yet to start.
    has_hold: bool,
}

impl<'a> Explanation<'a> {
    pub(crate) fn new(label: &'a str, dates: &'a Dates, machine: Option<&'a Machine>) -> Self {
        Self { label, dates, machine, steps: Vec::new(), cause: None, omitted: 0, has_hold: false }
    }

    pub(crate) fn observe(&mut self, record: Record<'_>, cluster: &Cluster) {
        let is_ours = |job: &Job| job.is_called(self.label);
        let (mut cause, now) = (None, cluster.now());
        let (event, detail) = match record {
            Record::Submitted { job, .. } if is_ours(job) => {
                self.has_hold = !job.hold().is_zero();
                ("submitted", needs(job, self.machine, cluster))
            }
            Record::Cancelled { job, .. } if is_ours(job) => {
                ("cancelled", "it will not start".to_owned())
            }
            Record::Held { parents, .. } => {
                cause = Some(Cause::Parents);
                ("held", Reason::parents(parents).sentence)
            }
            Record::Ready { job, parent, .. } if is_ours(job) => {
                ("ready", format!("job {parent} has ended, and its wait counts from now"))
            }
            Record::Waiting { wait, other, .. } => {
                let obstacle = match wait {
                    Wait::Room { refusal, .. } => Some(discriminant(refusal.obstacle())),
                    _ => None,
                };
                cause = Some(match wait {
                    Wait::Counter { counter, behind, from, .. } => {
                        Cause::Licence(counter.clone(), *behind, *from)
                    }
                    _ => Cause::Queued(
                        discriminant(wait),
                        obstacle,
                        wait.held_by(),
                        wait.booking().cloned(),
                    ),
                });
                if cause == self.cause {
                    return;
                }
                (
                    "waiting",
                    match wait {
                        Wait::Conditions { .. } if self.has_hold => {
                            "it has a hold, inferred from later jobs that overtook it in the record"
                                .to_owned()
                        }
                        _ => {
                            Reason::waiting(wait, other, cluster, self.dates).sentence
                                + &self.booking(wait, cluster)
                        }
                    },
                )
            }
            Record::Prioritised { priority, .. } => ("priority", parts(priority)),
            Record::PassedOver { reason, .. } => {
                cause = Some(Cause::PassedOver);
                ("waiting", Reason::passed_over(reason).sentence)
            }
            Record::Refused { job, refusal, parent, .. } if is_ours(job) => {
                ("refused", Reason::never(refusal, parent, cluster, self.dates).sentence)
            }
            Record::Started { job: Some(job), allocation, .. } if is_ours(job) => {
                self.has_hold = false;
                let real = job
                    .recorded_wait()
                    .map(|wait| format!("; the recorded wait is {}", exact(wait)));
                let (wait, place) = (
                    exact(now.saturating_since(job.ready_time().unwrap_or(now))),
                    place(allocation.sites(), cluster),
                );
                (
                    "started",
                    format!("on {place}, after a wait of {wait}{}", real.unwrap_or_default()),
                )
            }
            Record::Ended { job: Some(job), start, stopped, .. } if is_ours(job) => {
                let event = match stopped {
                    None => "finished",
                    Some(StopCause::Preempted { .. }) => "preempted",
                    Some(_) => "interrupted",
                };
                (event, format!("after running for {}", exact(now - start)))
            }
            _ => return,
        };
        if let Some(last) = self.steps.last_mut().filter(|_| self.cause.is_some()) {
            (last.until, last.until_s) = (Some(now), Some(now.as_secs_f64()));
        }
        if self.steps.len() == MOST_STEPS {
            self.steps.remove(MOST_STEPS / 2);
            self.omitted += 1;
        }
        self.cause = cause;
        self.steps.push(Step::new(now, event, detail));
    }

    pub(crate) fn finish(mut self) -> Vec<Step> {
        if self.omitted > 0 {
            let time = self.steps[MOST_STEPS / 2 - 1].time;
            let gap = Step::new(time, "omitted", text::counted(self.omitted, "more step"));
            self.steps.insert(MOST_STEPS / 2, gap);
        }
        self.steps
    }

    /// The end of a sentence, which says when the job could start if `wait` tells.
    fn booking(&self, wait: &Wait, cluster: &Cluster) -> String {
        let booking = match (wait.booking(), wait) {
            (Some(booking), _) => booking,
            (None, Wait::Room { refusal: Refusal::NotNow { from: Some(from), .. }, .. }) => {
                return format!("; time limits leave room from {}", self.dates.show(*from));
            }
            (None, _) => return String::new(),
        };
        let start = booking
            .start()
            .map_or("when jobs with no limit have ended".to_owned(), |time| self.dates.show(time));
        format!("; it is booked on {} for {start}", place(booking.sites(), cluster))
    }
}

impl Step {
    fn new(time: Time, event: &'static str, detail: String) -> Self {
        Self { time_s: time.as_secs_f64(), until_s: None, event, detail, time, until: None }
    }
}

fn needs(job: &Job, machine: Option<&Machine>, cluster: &Cluster) -> String {
    let request = job.request();
    let part = |part: &Part| {
        let copies = match u64::from(part.gang()) * u64::from(job.tasks()) {
            1 => String::new(),
            count => format!("{count} times "),
        };
        let models = match part.models().filter(|model| !model.is_empty()).collect::<Vec<_>>() {
            models if models.is_empty() => String::new(),
            models => format!(" ({})", models.join(" or ")),
        };
        format!("{copies}{}{models}", cluster.schema().display(part.size()))
    };
    let mut needs = request.parts().iter().map(part).collect::<Vec<_>>().join(" and ");
    if let Some(selector) = request.selector() {
        write!(needs, " on nodes with {selector}").ok();
    }
    if let Some(level) = request.required_level() {
        write!(needs, " within one {level}").ok();
    }
    if let Some(level) = request.preferred_level() {
        write!(needs, ", in one {level} if it can be,").ok();
    }
    let limit = match request.time_limit() {
        Span::MAX => "with no time limit".to_owned(),
        limit => format!("for up to {}", exact(limit)),
    };
    let licences =
        reasons::licences(request, machine, cluster).map(|all| format!(", and licences ({all})"));
    format!("it needs {needs} {limit}{}", licences.unwrap_or_default())
}

fn parts(priority: &Priority) -> String {
    let Priority { age, fair_share, size, partition, qos, tres, nice, fair_share_factor, .. } =
        priority;
    let nice = if *nice == 0 { String::new() } else { format!("nice {nice}, ") };
    format!(
        "{}: age {age:.0}, size {size:.0}, partition {partition:.0}, QOS {qos:.0}, TRES {tres:.0}, \
         {nice}fair share {fair_share:.0} for a factor of {fair_share_factor:.6}",
        priority.total()
    )
}
