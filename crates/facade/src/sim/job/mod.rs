//! The jobs that a simulation plays.

mod known;

use std::borrow::Cow;
use std::fmt;
use std::sync::Arc;

pub use known::Stage;
use resource_types::{Ratio, Rounding, Span, Time};
use rle_plan::ReservationId;

use super::slurm::Terms;
use crate::cluster::Cluster;
use crate::placement::Site;
use crate::queue::RunTimes;
use crate::request::Request;

/// Models of device, each with how many times as fast a job runs on it. On others it runs as logged.
pub(crate) type Speeds = Arc<Vec<(Box<str>, Ratio)>>;

/// A request, when it arrives, and how long it really runs, which no policy sees.
///
/// Jobs may share an id: it only labels them.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Job {
    request: Request,
    submit: Time,
    run: Span,
    tasks: u32,
    name: Option<Box<str>>,
    line: Option<u64>,
    pub(crate) recorded_wait: Option<Span>,
    /// What Slurm charged it for each second.
    pub(crate) billing: Option<u32>,
    pub(crate) is_in_place: bool,
    /// False if its log gives it no limit, so that its run time stands in for one.
    pub(crate) has_limit: bool,
    /// `None` until one is set.
    pub(crate) details: Option<Arc<Details>>,
}

/// What many jobs have alike, or few have at all. It lies apart, since a job is moved often.
#[derive(Debug, Clone, Default, PartialEq, Eq)]
pub(crate) struct Details {
    pub(crate) account: Option<Arc<str>>,
    pub(crate) partition: Option<Arc<str>>,
    pub(crate) qos: Option<Arc<str>>,
    pub(crate) part_names: Vec<Box<str>>,
    pub(crate) terms: Option<Arc<Terms>>,
    pub(crate) past: Past,
    /// It does not start before then, when its reservation begins inside another.
    pub(crate) not_before: Option<Time>,
    /// For how long after its arrival it may not start, though it counts as waiting.
    pub(crate) hold: Span,
    /// Under short first, what it is set back by, if that is known already.
    pub(crate) setback: Option<Span>,
    /// The caps that it counts towards, each with its share of that.
    pub(crate) caps: Vec<(Arc<str>, Ratio)>,
    /// How long after its arrival its recorded wait began.
    pub(crate) recorded_delay: Span,
    /// For an exported job in a reservation: that one's next occurrences. If it misses them all, it is ordinary work.
    pub(crate) later_reservations: Option<Vec<ReservationId>>,
    pub(crate) speeds: Option<Speeds>,
    /// The names of the jobs that it waits for, each once.
    pub(crate) parents: Box<[Arc<str>]>,
    /// When the last of its parents ended and its array's throttle let it go, once a simulation has seen that. Any time will do that is not after its arrival.
    pub(crate) parents_ended: Option<Time>,
    /// The name by which others wait for it, and how many jobs have that name.
    pub(crate) awaited: Option<(Arc<str>, u32)>,
    /// Whether those others are known to have run. If it is refused, it then counts as running elsewhere.
    pub(crate) frees_dependants: bool,
}

/// What the record says of a job's time in the queue. The spans count back or on from its arrival.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub(crate) struct Past {
    /// How long ago it was submitted.
    pub(crate) held: Span,
    /// For how much of that it was eligible, before the exported period began.
    pub(crate) aged: Span,
    /// If it never started: how long it is known to have waited, until it was cancelled or until the export.
    pub(crate) waited_in_vain: Option<Span>,
    pub(crate) is_cancelled: bool,
    /// Whether it has never been eligible, for a cause that the record lacks.
    pub(crate) is_blocked: bool,
    /// If it is played to its limit because it did not run to its end: how long it did run, which is [`Span::MAX`] if it still did.
    pub(crate) really_ran: Option<Span>,
    /// If it still ran when the log was taken, for how long it had, or zero if the log does not say.
    pub(crate) ran_so_far: Span,
}

impl Job {
    /// A job that runs for `run`, or until its limit if that is shorter.
    pub fn new(request: Request, submit: Time, run: Span) -> Self {
        Self {
            request,
            submit,
            run,
            tasks: 1,
            name: None,
            line: None,
            recorded_wait: None,
            billing: None,
            is_in_place: false,
            has_limit: true,
            details: None,
        }
    }

    /// Makes it so many copies of its request, which start independently; it ends with the last.
    /// The count is brought within 1 and [`Request::MAX_GANG`].
    #[must_use]
    pub fn with_tasks(self, tasks: u32) -> Self {
        Self { tasks: tasks.clamp(1, Request::MAX_GANG), ..self }
    }

    /// Labels it with a name instead of its id.
    #[must_use]
    pub fn with_name(self, name: impl Into<String>) -> Self {
        Self { name: Some(name.into().into()), ..self }
    }

    /// Labels its request's [parts](Request::parts), in order, as Slurm does the components of a heterogeneous job.
    #[must_use]
    pub fn with_part_names(mut self, names: impl IntoIterator<Item = impl Into<String>>) -> Self {
        self.details_mut().part_names = names.into_iter().map(|name| name.into().into()).collect();
        self
    }

    /// Makes it wait for its *parents*, the jobs that are [awaited](Self::awaited_as) under these names, in place of any that it had.
    /// They may arrive before or after it. Until they have all ended it keeps its place in the queue, holds up nobody and does not count as waiting.
    ///
    /// A parent has ended when its last task has finished, even at its limit. If a parent is refused, so is this job. If one never
    /// comes, or waits for this job in turn, this job is refused when nothing else is left to happen.
    ///
    /// ```
    /// use allotter::queue::Policy;
    /// use allotter::sim::{Job, Simulation};
    /// use allotter::{Cluster, JobId, NodeSpec, Placement, Queue, Request, Resource, Span, Time};
    ///
    /// let mut cluster = Cluster::new(allotter::schema());
    /// cluster.add_node(NodeSpec::new("machine", Resource::new(0, 4000)))?;
    /// let job = |id| Job::new(Request::new(JobId::new(id), Resource::new(0, 1000)), Time::ZERO, Span::HOUR);
    /// let jobs = [job(1).awaited_as("build", 2), job(2).awaited_as("build", 2), job(3).with_after(["build"])];
    /// let figures = Simulation::new(cluster, Queue::new(Policy::Easy), Placement::best_fit()).run(jobs);
    /// assert_eq!((figures.makespan().as_secs_f64(), figures.waits().max()), (7200.0, Span::ZERO));
    /// # Ok::<(), Box<dyn std::error::Error>>(())
    /// ```
    #[must_use]
    pub fn with_after(mut self, parents: impl IntoIterator<Item = impl Into<Arc<str>>>) -> Self {
        let mut parents: Vec<_> = parents.into_iter().map(Into::into).collect();
        parents.sort_unstable();
        parents.dedup();
        let details = self.details_mut();
        (details.parents, details.parents_ended) = (parents.into(), None);
        self
    }

    /// Lets others [wait for it](Self::with_after) under `name`, which `count` jobs have in all. They then wait for all of those.
    /// A simulation reads its jobs one by one, and this tells it which to remember and how many are still to come.
    #[must_use]
    pub fn awaited_as(mut self, name: impl Into<Arc<str>>, count: u32) -> Self {
        self.details_mut().awaited = Some((name.into(), count));
        self
    }

    /// Notes the line of the file that it came from, for messages.
    #[must_use]
    pub fn with_line(self, line: u64) -> Self {
        Self { line: Some(line), ..self }
    }

    /// Notes how long it waited on the real machine.
    #[must_use]
    pub fn with_recorded_wait(self, wait: Span) -> Self {
        Self { recorded_wait: Some(wait), ..self }
    }

    /// Notes the account that it was charged to. Only its request's [tenant](Request::with_tenant) decides anything.
    #[must_use]
    pub fn with_account(mut self, account: impl Into<Arc<str>>) -> Self {
        self.details_mut().account = Some(account.into());
        self
    }

    /// Notes the partition that it asked for. Only its request's [nodes](Request::with_eligible) decide anything.
    #[must_use]
    pub fn with_partition(mut self, partition: impl Into<Arc<str>>) -> Self {
        self.details_mut().partition = Some(partition.into());
        self
    }

    /// The same job arriving at another time.
    #[must_use]
    pub fn with_submit_time(self, submit: Time) -> Self {
        Self { submit, ..self }
    }

    /// The same job running for another time, or until its limit if that is shorter.
    #[must_use]
    pub fn with_run_time(self, run: Span) -> Self {
        Self { run, ..self }
    }

    /// Keeps it from starting until so long after its arrival. Meanwhile it keeps its place in the queue and holds up nobody.
    /// The time counts as waiting, with the cause [`Hold`](super::Cause::Hold).
    #[must_use]
    pub fn with_hold(mut self, hold: Span) -> Self {
        self.details_mut().hold = hold;
        self
    }

    /// Has each of its tasks take `share` of the cap that is called `name`, or all of it if that is more. The running tasks' shares add up to
    /// one at most, and the queue passes over a task that would exceed that. An explanation gives `name` as the reason.
    ///
    /// ```
    /// use allotter::queue::Policy;
    /// use allotter::sim::{Job, Simulation};
    /// use allotter::{Cluster, JobId, NodeSpec, Placement, Queue, Ratio, Request, Resource, Span, Time};
    ///
    /// let mut cluster = Cluster::new(allotter::schema());
    /// cluster.add_node(NodeSpec::new("machine", Resource::new(0, 4000)))?;
    /// let jobs = [1, 2, 3].map(|id| {
    ///     Job::new(Request::new(JobId::new(id), Resource::new(0, 1000)), Time::ZERO, Span::HOUR)
    ///         .with_cap("its user may run two jobs at once", Ratio::percent(50))
    /// });
    /// let figures = Simulation::new(cluster, Queue::new(Policy::Easy), Placement::best_fit()).run(jobs);
    /// assert_eq!(figures.waits().total_secs(), 3600.0);
    /// # Ok::<(), Box<dyn std::error::Error>>(())
    /// ```
    #[must_use]
    pub fn with_cap(mut self, name: impl Into<Arc<str>>, share: Ratio) -> Self {
        let (name, caps) = (name.into(), &mut self.details_mut().caps);
        caps.retain(|(own, _)| *own != name);
        caps.push((name, share));
        self
    }

    /// Under [short first](crate::Queue::with_short_first), has it [set back](RunTimes::setback) by so much, whatever the queue has learnt.
    #[must_use]
    pub fn with_setback(mut self, setback: Span) -> Self {
        self.details_mut().setback = Some(setback);
        self
    }

    /// The same job with its request changed.
    #[must_use]
    pub fn map_request(self, change: impl FnOnce(Request) -> Request) -> Self {
        Self { request: change(self.request), ..self }
    }

    /// What each of its tasks needs.
    pub fn request(&self) -> &Request {
        &self.request
    }

    /// Its request as a model of run times may see it: with no limit, if the log gives none.
    #[inline]
    pub(super) fn stated_request(&self) -> Cow<'_, Request> {
        if self.has_limit {
            Cow::Borrowed(&self.request)
        } else {
            Cow::Owned(self.request.clone().with_time_limit(Span::MAX))
        }
    }

    pub(super) fn setback(&self, model: &RunTimes) -> Span {
        let own = self.details.as_ref().and_then(|details| details.setback);
        own.unwrap_or_else(|| model.setback(&self.stated_request()))
    }

    /// When it arrives.
    pub fn submit_time(&self) -> Time {
        self.submit
    }

    /// When its wait began: at its arrival, or when its [parents](Self::with_after) had ended if that was later. A job
    /// with parents has this only in the [records](super::Record) of a simulation, once they have ended.
    #[inline]
    pub fn ready_time(&self) -> Option<Time> {
        match self.details.as_ref().filter(|_| self.may_be_held()) {
            Some(details) => details.parents_ended.map(|ended| ended.max(self.submit)),
            None => Some(self.submit),
        }
    }

    /// The names of the jobs that it [waits for](Self::with_after), in the order of the alphabet.
    pub fn after(&self) -> impl ExactSizeIterator<Item = &str> {
        self.parents().iter().map(|name| &**name)
    }

    /// The name and the count with which it is [awaited](Self::awaited_as), if it is.
    pub fn awaited(&self) -> Option<(&str, u32)> {
        self.awaited_name().map(|(name, count)| (&**name, count))
    }

    /// Whether it has parents, or is a task of an array that has a throttle.
    #[inline]
    pub(super) fn may_be_held(&self) -> bool {
        !self.parents().is_empty() || (self.throttle().is_some() && !self.is_in_place)
    }

    /// Its array, and how many tasks of that may run at once.
    #[inline]
    pub(super) fn throttle(&self) -> Option<(u64, u32)> {
        self.terms().throttle.and_then(|slots| Some((self.array()?, slots)))
    }

    /// A job that is already running waits for nobody.
    #[inline]
    pub(super) fn parents(&self) -> &[Arc<str>] {
        self.details.as_ref().filter(|_| !self.is_in_place).map_or(&[], |details| &details.parents)
    }

    #[inline]
    pub(super) fn awaited_name(&self) -> Option<(&Arc<str>, u32)> {
        self.details.as_ref()?.awaited.as_ref().map(|(name, count)| (name, *count))
    }

    /// How long each task runs: the time given, cut to the limit.
    pub fn run_time(&self) -> Span {
        self.run.min(self.request.time_limit())
    }

    pub(crate) fn details_mut(&mut self) -> &mut Details {
        Arc::make_mut(self.details.get_or_insert_default())
    }

    #[inline]
    pub(super) fn past(&self) -> Past {
        self.details.as_ref().map(|details| details.past).unwrap_or_default()
    }

    /// If it never started: until when the record shows that it did not run.
    #[inline]
    pub(super) fn unstarted_until(&self) -> Option<Time> {
        self.past().waited_in_vain.map(|waited| self.submit.saturating_add(waited))
    }

    #[inline]
    pub(super) fn terms(&self) -> &Terms {
        self.details.as_ref().and_then(|details| details.terms.as_deref()).unwrap_or(Terms::NONE)
    }

    /// Notes that it has got the partition at this `position` in its list, if it has one.
    pub(super) fn note_partition(&mut self, position: usize) {
        if let Some(partition) = self.terms().partitions.get(position).cloned() {
            self.details_mut().partition = Some(partition);
        }
    }

    /// How long a task runs at these sites, at the pace of its slowest device. A slow one takes it past its limit.
    #[inline]
    pub(super) fn run_time_at(&self, sites: &[Site], cluster: &Cluster) -> Span {
        let Some(speeds) = self.details.as_ref().and_then(|details| details.speeds.as_ref()) else {
            return self.run_time();
        };
        let speed = |model: &str| {
            speeds.iter().find(|(own, _)| **own == *model).map_or(Ratio::ONE, |&(_, speed)| speed)
        };
        let models = sites
            .iter()
            .filter_map(|site| Some((site, cluster.node(site.node())?)))
            .flat_map(|(site, node)| {
                site.devices().iter().map(|&index| node.spec().layout().model(index))
            });
        at_speed(self.run_time(), models.map(speed).min().unwrap_or(Ratio::ONE))
    }

    pub(super) fn is_cut_at_limit(&self) -> bool {
        self.run > self.request.time_limit()
    }

    /// How many tasks it has.
    pub fn tasks(&self) -> u32 {
        self.tasks
    }

    /// Its name, or else its id.
    pub fn label(&self) -> impl fmt::Display {
        fmt::from_fn(|f| match &self.name {
            Some(name) => f.write_str(name),
            None => write!(f, "{}", self.request.job()),
        })
    }

    /// The name of the part at this index, if it has one of its own.
    pub fn part_name(&self, part: usize) -> Option<&str> {
        self.details.as_ref()?.part_names.get(part).map(|name| &**name)
    }

    /// Whether `label` is its own, or the name of one of its parts.
    pub fn is_called(&self, label: &str) -> bool {
        let mut names = self.details.iter().flat_map(|details| &details.part_names);
        self.label().to_string() == label || names.any(|name| **name == *label)
    }

    /// The line of the file that it came from, if it came from one.
    pub fn line(&self) -> Option<u64> {
        self.line
    }

    /// The account that it was charged to, if that is known.
    pub fn account(&self) -> Option<&str> {
        self.details.as_ref()?.account.as_deref()
    }

    /// The partition that it asked for, if it named one. Of a list, it is the one in which it last ran.
    pub fn partition(&self) -> Option<&str> {
        self.details.as_ref()?.partition.as_deref()
    }

    /// Its Slurm QOS, if that is known.
    pub fn qos(&self) -> Option<&str> {
        self.details.as_ref()?.qos.as_deref()
    }

    /// Whether it was already running when an [exported period](crate::trace::Export::period) began. It then arrives at
    /// its recorded start, goes straight to its recorded nodes or else to others, and is in no figure of waits.
    /// If none have room, it is refused.
    pub fn is_in_place(&self) -> bool {
        self.is_in_place
    }

    /// Whether an [export](crate::trace::Export) has it as cancelled while it waited, or as still waiting. It competes as any other job does,
    /// but preempts nobody and is in no figure of waits. If it starts while the record still has it waiting, it leaves at once; after the export it runs to its limit.
    pub fn never_started(&self) -> bool {
        self.past().waited_in_vain.is_some()
    }

    /// How long it waited on the real machine, if that is known. A trace counts it from when its parents had ended there.
    pub fn recorded_wait(&self) -> Option<Span> {
        self.recorded_wait
    }

    /// When it started on the real machine, if that is known. It moves with [its arrival](Self::with_submit_time).
    pub fn recorded_start(&self) -> Option<Time> {
        let delay = self.details.as_ref().map_or(Span::ZERO, |details| details.recorded_delay);
        let wait = self.recorded_wait.or(self.is_in_place.then_some(Span::ZERO))?;
        Some(self.submit.saturating_add(delay).saturating_add(wait))
    }

    /// Its [hold](Self::with_hold); zero if it has none.
    #[inline]
    pub fn hold(&self) -> Span {
        self.details.as_ref().map_or(Span::ZERO, |details| details.hold)
    }

    /// When its [hold](Self::with_hold) ends, if it has one.
    #[inline]
    pub(super) fn held_until(&self) -> Option<Time> {
        Some(self.hold())
            .filter(|hold| !hold.is_zero())
            .map(|hold| self.submit.saturating_add(hold))
    }

    #[inline]
    pub(super) fn caps(&self) -> &[(Arc<str>, Ratio)] {
        self.details.as_ref().map_or(&[], |details| &details.caps)
    }

    /// The Slurm array of a job that is called the like of `12_3`.
    pub(super) fn array(&self) -> Option<u64> {
        self.name.as_deref()?.split_once('_')?.0.parse().ok()
    }

    /// Moves on from a reservation that it has missed, if it may.
    pub(super) fn leave_reservation(&mut self) -> bool {
        let Some(mut later) =
            self.details.as_ref().and_then(|details| details.later_reservations.clone())
        else {
            return false;
        };
        self.request = self.request.clone().without_reservation();
        if later.is_empty() {
            self.details_mut().later_reservations = None;
        } else {
            self.request = self.request.clone().with_reservation(later.remove(0));
            self.details_mut().later_reservations = Some(later);
        }
        true
    }
}

fn at_speed(span: Span, speed: Ratio) -> Span {
    let slowness = Ratio::new(speed.denominator(), speed.numerator()).filter(|_| span < Span::MAX);
    slowness
        .and_then(|by| by.checked_scale(span.as_millis(), Rounding::Up))
        .map_or(Span::MAX, Span::from_millis)
}
