//! The event loop, and the jobs that the central queue places.

mod agenda;
mod caps;
mod dependencies;
mod downtime;
mod explain;
mod faults;
mod messages;
mod network;
mod probes;
mod services;
mod site;
mod submit;
mod tasks;
mod throttles;

use std::sync::Arc;

use hashbrown::HashMap;
use opportunistic::{Class, NodeId};
use resource_types::{Span, Time};
use rle_plan::ReservationId;
use slotmap::{Key, KeyData, SlotMap};

use self::agenda::Agenda;
use self::caps::Caps;
use self::dependencies::Dependencies;
use self::downtime::Downtime;
use self::explain::Told;
use self::faults::{Fault, Overtime};
use self::messages::{Message, Remote};
use self::network::Network;
use self::services::{Running, ServiceEvent};
pub(crate) use self::site::Repin;
use self::tasks::Tasks;
use super::causes::Census;
use super::slurm::SlurmOrder;
use super::tally::{self, Tally};
use super::{Cause, Faults, Figures, Job, Random, Record, Simulation};
use crate::cluster::{Allocation, Cluster, Event as ClusterEvent, Refusal, Start, StopCause};
use crate::placement::Placement;
use crate::queue::{Decision, Queue, earlier};
use crate::request::{CounterKey, JobId, NodeSet};

/// After so many reservation edges with no other event, a job is taken to be stuck for good. Only
/// reservations that never leave it room *together* get this far; the queue refuses the rest at once.
const MOST_IDLE_WAKES: u32 = 100_000;

/// After so many, the waiting jobs are checked again, since reservations may have moved onto their only nodes.
const IDLE_WAKES_BEFORE_PURGE: u32 = 1_000;

slotmap::new_key_type! {
    struct JobKey;
    /// Never names a later container, so a message about one that has gone finds nothing.
    struct ContainerKey;
}

impl ContainerKey {
    fn id(self) -> JobId {
        JobId::new(self.data().as_ffi())
    }

    fn of(id: JobId) -> Self {
        KeyData::from_ffi(id.number()).into()
    }
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
enum Owner {
    Job(JobKey),
    Service(usize),
}

#[derive(Debug)]
struct Active {
    job: Job,
    unfinished: u32,
    /// The latest start of a task that finished.
    last_start: Time,
    /// How long the task that began last runs.
    run: Span,
    /// `None` for a job of the central queue.
    tasks: Option<Box<Tasks>>,
}

/// One attempt at a task, or one executor. The cluster and the queue know it by its key.
#[derive(Debug)]
struct Container {
    owner: Owner,
    /// When its work began.
    start: Option<Time>,
    remote: Option<Remote>,
}

#[derive(Debug, Clone)]
enum Event {
    Finish(ContainerKey),
    Halt(ContainerKey, StopCause),
    Deliver(Message),
    Ask(Owner),
    Review(Owner),
    Service(usize, ServiceEvent),
    Fault(Fault),
    Drain(NodeId),
    Shortage {
        counter: CounterKey,
        left: u64,
        begins: bool,
    },
    Pause,
    Resume,
    Cancel(ContainerKey),
    MakeReservation(ReservationId),
    Repin(ReservationId, NodeSet),
    /// A job that others await under this name and count has ended elsewhere.
    EndElsewhere(Arc<str>, u32),
}

pub(super) struct Engine<'a> {
    cluster: Cluster,
    queue: Queue,
    placement: Placement,
    agenda: Agenda<Event>,
    jobs: SlotMap<JobKey, Active>,
    containers: SlotMap<ContainerKey, Container>,
    /// For each waiting task that has [twins](submit), all of them in the order of their partitions.
    twins: HashMap<ContainerKey, Arc<[ContainerKey]>>,
    dependencies: Dependencies,
    caps: Caps,
    downtime: Downtime,
    services: Vec<Running>,
    network: Network,
    faults: Option<Faults>,
    overtime: Overtime,
    /// For each node, how many faults and planned outages keep it out of service.
    absences: HashMap<NodeId, u32>,
    /// The reservations that are yet to be made, with their nodes.
    unmade: HashMap<ReservationId, NodeSet>,
    /// The reservations whose nodes are yet to change: how often, and the jobs that their present nodes cannot hold.
    changing: HashMap<ReservationId, (usize, Vec<JobKey>)>,
    random: Random,
    tally: Tally,
    census: Option<Box<Census<JobKey>>>,
    distributes: bool,
    /// Whether anything has happened that could let a waiting job start.
    needs_schedule: bool,
    arrivals_left: bool,
    horizon: Option<Time>,
    explained: Option<String>,
    /// `None` once that has been done.
    all_explained_at: Option<Time>,
    watched: Vec<(ContainerKey, Told)>,
    observe: &'a mut dyn FnMut(Record<'_>, &Cluster),
}

impl<'a> Engine<'a> {
    pub(super) fn new(setup: Simulation, observe: &'a mut dyn FnMut(Record<'_>, &Cluster)) -> Self {
        let needs_view = setup.allocators.is_some() || !setup.services.is_empty();
        let mut engine = Self {
            network: Network::new(
                setup.allocators.unwrap_or_default(),
                needs_view.then_some(&setup.cluster),
                setup.seed,
            ),
            queue: setup
                .slurm
                .map_or(setup.queue, |slurm| SlurmOrder::queue(slurm, &setup.cluster)),
            cluster: setup.cluster,
            placement: setup.placement,
            agenda: Agenda::new(),
            jobs: SlotMap::default(),
            containers: SlotMap::default(),
            twins: HashMap::new(),
            dependencies: Dependencies::default(),
            caps: Caps::default(),
            downtime: Downtime::default(),
            services: Vec::new(),
            faults: setup.faults,
            overtime: Overtime::default(),
            absences: HashMap::new(),
            unmade: HashMap::new(),
            changing: HashMap::new(),
            random: Random::new(setup.seed),
            tally: Tally::within(setup.period),
            census: setup.finds_causes.then(|| Box::new(Census::new())),
            distributes: setup.allocators.is_some(),
            needs_schedule: false,
            arrivals_left: true,
            horizon: setup.horizon,
            explained: setup.explained,
            all_explained_at: setup.all_explained_at,
            watched: Vec::new(),
            observe,
        };
        for service in &setup.services {
            engine.add_service(service);
        }
        engine.start_faults();
        engine.plan_outages(&setup.outages);
        engine.plan_repins(setup.repins);
        engine.plan_shortages(setup.shortages);
        engine.plan_downtime(&setup.pauses, setup.maintenance);
        engine
    }

    /// Stops early, and returns false, once `goes_on` objects to the number of guaranteed tasks that wait.
    pub(super) fn run(
        &mut self,
        jobs: &mut dyn Iterator<Item = Job>,
        goes_on: &mut dyn FnMut(usize) -> bool,
    ) -> bool {
        let mut jobs = jobs.peekable();
        let mut idle_wakes = 0;
        loop {
            let event = earlier(self.agenda.next_time(), jobs.peek().map(Job::submit_time));
            let wake = self
                .queue
                .next_wake_in_this_order(&self.cluster)
                .filter(|_| event.is_some() || idle_wakes < MOST_IDLE_WAKES)
                .filter(|_| !self.downtime.is_paused());
            let next =
                earlier(event, wake).filter(|&time| self.horizon.is_none_or(|last| time <= last));
            // A change of order alone does not keep the simulation going.
            let reorder = self.queue.next_change_of_order(self.cluster.now());
            let is_reorder = reorder.is_some_and(|time| Some(time) < next);
            idle_wakes = if event.is_some() { 0 } else { idle_wakes + u32::from(!is_reorder) };
            match next.map(|next| reorder.map_or(next, |time| time.min(next))) {
                // A job that comes out of order leaves the time as it is.
                Some(time) => {
                    self.take_census(time);
                    self.needs_schedule |=
                        self.cluster.advance(time).is_ok() && [wake, reorder].contains(&Some(time));
                }
                None if self.horizon.is_none() && self.drop_stuck_job() => idle_wakes = 0,
                None => break,
            }
            if idle_wakes == IDLE_WAKES_BEFORE_PURGE {
                self.queue.purge(&self.cluster);
                self.needs_schedule = true;
            }
            let now = self.cluster.now();
            if let Some(slurm) = self.queue.keys_mut::<SlurmOrder>() {
                slurm.advance(&mut self.cluster);
            }
            while let Some(event) = self.agenda.pop_due(now) {
                self.handle(event);
                self.drain_cluster_events();
            }
            while jobs.peek().is_some_and(|job| job.submit_time() <= now)
                && let Some(job) = jobs.next()
            {
                self.arrive(job);
            }
            self.arrivals_left = jobs.peek().is_some();
            if self.downtime.is_paused() {
                self.explain();
            } else if self.needs_schedule && !self.queue.is_empty() {
                self.schedule();
                if !goes_on(self.queue.guaranteed_len()) {
                    return false;
                }
            }
            self.needs_schedule = false;
            if self.all_explained_at.take_if(|time| *time <= now).is_some() {
                self.explain_all();
            }
        }
        (self.observe)(Record::Done, &self.cluster);
        true
    }

    pub(super) fn into_figures(self) -> Figures {
        let causes = self.census.map(|census| census.finish()).unwrap_or_default();
        let faults_were_cut = self.overtime.is_spent;
        Figures { faults_were_cut, ..self.tally.into_figures(self.cluster.capacity(), causes) }
    }

    /// Nothing changes `until` then.
    fn take_census(&mut self, until: Time) {
        let Self { census: Some(census), cluster, queue, jobs, caps, downtime, .. } = self else {
            return;
        };
        let rule_in_the_way = |key, task| {
            let job = &jobs[key].job;
            let request = job.request();
            if job.held_until().is_some_and(|end| end > cluster.now()) {
                Some(Cause::Hold)
            } else if downtime.blocks(cluster.now(), request.time_limit()) {
                Some(Cause::Outage)
            } else if request.reservation().is_none() && queue.conditions(task).is_some() {
                Some(Cause::Restart)
            } else if cluster.counters().is_empty() {
                None
            } else if caps.has_shortage()
                && queue.get(task).is_some_and(|own| caps.is_short_for(own, cluster))
            {
                Some(Cause::Outage)
            } else if request.charges().next().is_some() && queue.awaits_counter(task, cluster) {
                Some(Cause::Licence)
            } else {
                queue.is_over_limit(task, cluster).then_some(Cause::Limit)
            }
        };
        census.pass(until, cluster, |key| jobs[key].job.request(), rule_in_the_way);
    }

    fn after(&mut self, delay: Span, event: Event) {
        self.agenda.push(self.cluster.now().saturating_add(delay), event);
    }

    /// Starts the work in a container that the cluster has started.
    fn begin(&mut self, key: ContainerKey) {
        let container = &mut self.containers[key];
        container.start = Some(self.cluster.now());
        let (owner, allocation) = (container.owner, self.cluster.job(key.id()));
        if let Some(allocation) = allocation {
            if let Some(chosen) = allocation.request().chosen() {
                note_partition(&mut self.jobs, owner, chosen);
            }
            self.tally.place(allocation, &self.cluster);
            (self.observe)(
                Record::Started { job: job_of(&self.jobs, owner), allocation },
                &self.cluster,
            );
        }
        let Owner::Job(owner) = owner else { return };
        let Some(active) = self.jobs.get_mut(owner) else { return };
        // Something that is not modelled may have held the job back, and to run it would add work that was never done.
        let run = if Some(self.cluster.now()) < active.job.unstarted_until() {
            Span::ZERO
        } else {
            active.job.run_time_at(allocation.map_or(&[], Allocation::sites), &self.cluster)
        };
        active.run = run;
        if let Some(census) = &mut self.census {
            census.count(owner, |unstarted| unstarted.saturating_sub(1), self.cluster.now());
        }
        self.after(run, Event::Finish(key));
    }

    /// Releases a container, if it is still there, and accounts for its work.
    fn close(&mut self, key: ContainerKey, stopped: Option<StopCause>) -> Option<Container> {
        let container = self.forget(key)?;
        let Ok(allocation) = self.cluster.release(key.id()) else { return Some(container) };
        self.needs_schedule = true;
        self.network.report(&self.cluster, allocation.sites());
        if let Some(start) = container.start {
            let job = job_of(&self.jobs, container.owner);
            if stopped.is_none() {
                self.tally.straddles.count(allocation.sites(), &self.cluster);
                if let Some((model, job)) = self.queue.run_times_mut().zip(job)
                    && !job.never_started()
                {
                    model.learn(&job.stated_request(), self.cluster.now() - start);
                }
            }
            // What an executor did before it was stopped is not known to be lost.
            self.tally.work(
                allocation.request(),
                start,
                self.cluster.now(),
                stopped.is_none() || job.is_none(),
            );
            match stopped {
                Some(StopCause::Preempted { .. }) => self.tally.preemptions += 1,
                Some(_) => self.tally.interruptions += 1,
                None => {}
            }
            if let (Some(census), Owner::Job(owner), Some(_)) =
                (&mut self.census, container.owner, stopped)
            {
                census.count(owner, |unstarted| unstarted + 1, self.cluster.now());
            }
            (self.observe)(
                Record::Ended { job, allocation: &allocation, start, stopped },
                &self.cluster,
            );
        }
        Some(container)
    }

    fn forget(&mut self, key: ContainerKey) -> Option<Container> {
        if let Some(slurm) = self.queue.keys_mut::<SlurmOrder>() {
            slurm.end(key.id(), &mut self.cluster);
            self.twins.remove(&key);
        }
        self.containers.remove(key)
    }

    fn finish_task(&mut self, key: JobKey, start: Time) {
        let Some(active) = self.jobs.get_mut(key) else { return };
        active.unfinished -= 1;
        active.last_start = active.last_start.max(start);
        if active.unfinished == 0 {
            let now = self.cluster.now();
            self.overtime.note_progress(now, active.run);
            let wait = self.tally.finish(&active.job, active.last_start, active.run, now);
            if let Some(census) = &mut self.census {
                census.leave(key, wait, now);
            }
            (self.observe)(Record::Finished { job: &active.job, wait }, &self.cluster);
            if active.job.awaited_name().is_none()
                && active.job.throttle().is_none()
                && !active.job.never_started()
            {
                self.jobs.remove(key);
            } else if let Some(Active { job, .. }) = self.jobs.remove(key) {
                self.release_dependants(key, &job);
            }
        }
    }

    fn handle(&mut self, event: Event) {
        match event {
            Event::Finish(key) => self.end(key, None),
            Event::Halt(key, cause) => self.end(key, Some(cause)),
            Event::Deliver(message) => self.deliver(message),
            Event::Ask(Owner::Job(key)) => self.ask_for_tasks(key),
            Event::Ask(Owner::Service(index)) => self.ask_for_executors(index),
            Event::Review(owner) => self.review(owner),
            Event::Service(index, event) => self.handle_service(index, event),
            Event::Drain(node) => self.drain(node),
            Event::Shortage { counter, left, begins } => {
                self.change_shortage(counter, left, begins);
            }
            Event::Pause => self.downtime.pause(),
            Event::Resume => self.resume(),
            Event::Cancel(key) => self.cancel(key),
            Event::MakeReservation(id) => self.make_reservation(id),
            Event::Repin(id, nodes) => self.change_reservation(id, &nodes),
            Event::EndElsewhere(name, count) => self.note_end(&name, count),
            Event::Fault(fault) => self.handle_fault(fault),
        }
    }

    fn drain_cluster_events(&mut self) {
        while let Some(event) = self.cluster.poll_event() {
            match event {
                ClusterEvent::Started { job } => match self.containers.get(ContainerKey::of(job)) {
                    Some(Container { remote: Some(_), .. }) => {
                        self.remote_started(ContainerKey::of(job));
                    }
                    Some(_) => self.begin(ContainerKey::of(job)),
                    None => {}
                },
                ClusterEvent::Stop { job, cause } => {
                    let grace = if matches!(cause, StopCause::Preempted { .. }) {
                        self.grace(ContainerKey::of(job))
                    } else {
                        Span::ZERO
                    };
                    self.after(grace, Event::Halt(ContainerKey::of(job), cause));
                }
            }
        }
    }

    fn arrive(&mut self, job: Job) {
        let (request, has_parents) = (job.request(), job.may_be_held());
        let distributed = self.distributes
            && request.class() == Class::Opportunistic
            && request.gang() == 1
            && request.runs_anywhere()
            && request.charges().next().is_none()
            && !has_parents
            && job.held_until().is_none()
            && job.caps().is_empty()
            && !self.cluster.is_limited(request);
        let refusal = distributed.then(|| self.cluster.check(request).err()).flatten();
        let tasks = distributed.then(|| Box::new(Tasks::new(job.tasks(), &mut self.network)));
        let count = job.tasks();
        self.overtime.note_progress(self.cluster.now(), job.run_time());
        let key = self.jobs.insert(Active {
            job,
            unfinished: count,
            last_start: Time::MIN,
            run: Span::ZERO,
            tasks,
        });
        let job = &mut self.jobs[key].job;
        if has_parents || job.throttle().is_some() {
            self.dependencies.enter(key, job);
        }
        (self.observe)(Record::Submitted { job }, &self.cluster);
        let is_held = has_parents && job.ready_time().is_none();
        if let Some(census) = &mut self.census {
            census.arrive(key, if is_held { 0 } else { count }, self.cluster.now());
        }
        if is_held {
            self.check_parents(key);
        }
        match refusal {
            Some(refusal) => self.refuse(key, &refusal),
            None if distributed => self.ask_for_tasks(key),
            None => (0..count).for_each(|_| self.submit(key, None, None)),
        }
    }

    fn end(&mut self, key: ContainerKey, stopped: Option<StopCause>) {
        let fate =
            matches!(stopped, Some(StopCause::Preempted { .. })).then(|| self.fate(key)).flatten();
        match self.close(key, stopped) {
            Some(Container { owner, start, remote: Some(remote) }) => {
                self.remote_ended(key, owner, remote, start.filter(|_| stopped.is_none()));
            }
            Some(Container { owner: Owner::Job(owner), start: Some(start), .. })
                if stopped.is_none() =>
            {
                self.finish_task(owner, start);
            }
            Some(Container { owner: Owner::Job(owner), start, .. }) => {
                match fate.map(|fate| fate.requeue_delay) {
                    Some(None) => self.give_up(owner, start.unwrap_or(Time::MIN)),
                    delay => {
                        let time =
                            delay.flatten().map(|delay| self.cluster.now().saturating_add(delay));
                        self.submit(owner, Some(key), time);
                    }
                }
            }
            _ => {}
        }
    }

    fn schedule(&mut self) {
        // A job that is refused within its reservation is submitted again as ordinary work.
        while std::mem::take(&mut self.needs_schedule) {
            self.serve();
        }
        self.explain();
    }

    fn serve(&mut self) {
        self.heed_maintenance();
        self.queue.schedule(&mut self.cluster, &mut self.placement);
        self.take_decisions();
        self.drain_cluster_events();
    }

    fn take_decisions(&mut self) {
        while let Some(decision) = self.queue.poll_decision() {
            match decision {
                Decision::Placed { job, start } => {
                    if let Some(position) = self.withdraw_twins(ContainerKey::of(job)) {
                        note_partition(
                            &mut self.jobs,
                            self.containers[ContainerKey::of(job)].owner,
                            position,
                        );
                    }
                    if let Some(slurm) = self.queue.keys_mut::<SlurmOrder>() {
                        slurm.begin(job, &self.cluster);
                    }
                    if self.network.has_view()
                        && let Some(allocation) = self.cluster.job(job)
                    {
                        self.network.report(&self.cluster, allocation.sites());
                    }
                    if start == Start::Now {
                        self.begin(ContainerKey::of(job));
                    }
                }
                Decision::Refused { job, refusal } => {
                    self.refuse_task(ContainerKey::of(job), &refusal);
                }
            }
        }
    }

    /// With nothing left to wait for, gives up on the first job in the queue. Jobs that wait for their parents come last, so
    /// that they are refused for those. Returns whether there may be more.
    fn drop_stuck_job(&mut self) -> bool {
        let first = if self.dependencies.holds_any() {
            self.queue.requests().find(|request| self.queue.conditions(request.job()).is_none())
        } else {
            self.queue.first()
        };
        let Some(request) = first else {
            self.drop_held_jobs();
            return false;
        };
        let (job, obstacle) = (request.job(), self.cluster.diagnose(request).obstacle().clone());
        self.queue.remove(job);
        self.refuse_task(ContainerKey::of(job), &Refusal::Never { obstacle });
        self.needs_schedule = true;
        true
    }

    fn refuse(&mut self, key: JobKey, refusal: &Refusal) {
        let Some(Active { job, .. }) = self.jobs.get_mut(key) else { return };
        let reservation = job.request().reservation().filter(|_| !job.never_started());
        if let Some((1.., jobs)) = reservation.and_then(|id| self.changing.get_mut(&id)) {
            jobs.push(key);
        } else if job.leave_reservation() {
            self.submit(key, None, None);
        } else if job.never_started() {
            // The real machine did not run it either.
            self.give_up(key, Time::MIN);
        } else {
            self.drop_job(key, refusal, tally::reason(refusal));
        }
    }

    fn drop_job(&mut self, key: JobKey, refusal: &Refusal, reason: &'static str) {
        if let Some(job) = self.remove_refused(key, refusal, reason, None) {
            self.refuse_dependants(key, job);
        }
    }

    /// Counts and reports the refusal of one job, if that is still there. `parent` is the one to blame, if any is.
    fn remove_refused(
        &mut self,
        key: JobKey,
        refusal: &Refusal,
        reason: &'static str,
        parent: Option<&str>,
    ) -> Option<Job> {
        let Active { job, .. } = self.jobs.remove(key)?;
        self.tally.refuse(reason);
        if let Some(census) = &mut self.census {
            census.leave(key, None, self.cluster.now());
        }
        (self.observe)(Record::Refused { job: &job, refusal, parent }, &self.cluster);
        Some(job)
    }
}

fn note_partition(jobs: &mut SlotMap<JobKey, Active>, owner: Owner, position: usize) {
    if let Owner::Job(key) = owner
        && let Some(active) = jobs.get_mut(key)
    {
        active.job.note_partition(position);
    }
}

fn job_of(jobs: &SlotMap<JobKey, Active>, owner: Owner) -> Option<&Job> {
    match owner {
        Owner::Job(key) => jobs.get(key).map(|active| &active.job),
        Owner::Service(_) => None,
    }
}
