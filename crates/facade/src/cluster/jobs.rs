//! Starting, stopping and releasing jobs.

use hashbrown::HashMap;
use opportunistic::{Class, ContainerId, ContainerState, EnqueueError, NodeId};
use resource_types::Time;
use rle_plan::Timeline;
use smallvec::smallvec;

use super::allocation::{Allocation, containers};
use super::pool::Commitment;
use super::{Cluster, Event, Obstacle, Proposal, Refusal, StopCause};
use crate::journal::Mark;
use crate::node::{DeviceList, Node, Room, container_of, job_of};
use crate::placement::{Site, Sites};
use crate::request::{JobId, Part, Request};

/// The cluster has no such job: it was released before, or never placed.
#[derive(Debug, Clone, PartialEq, Eq, thiserror::Error)]
#[error("there is no job {job}")]
#[non_exhaustive]
pub struct UnknownJob {
    /// The id asked for.
    pub job: JobId,
}

/// Whether a committed job runs yet.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
#[cfg_attr(feature = "serde", derive(serde::Serialize, serde::Deserialize))]
#[cfg_attr(feature = "serde", serde(rename_all = "snake_case", deny_unknown_fields))]
#[non_exhaustive]
pub enum Start {
    /// The job runs from now.
    Now,
    /// The job's room is kept for it. [`Event::Started`] follows when its victims have been released.
    AfterVictims,
}

impl Cluster {
    /// Carries out a proposal, if it still holds. Each victim gets an [`Event::Stop`], and keeps its
    /// resources until it is [released](Self::release).
    ///
    /// The call looks only at the nodes of the job's sites and victims, and at the reservations before the job's time
    /// limit.
    ///
    /// # Errors
    ///
    /// Refuses an id in use, and a proposal whose room has since gone to other work or to a reservation.
    pub fn commit(&mut self, proposal: Proposal) -> Result<Start, Refusal> {
        let Proposal { request, sites, mut victims } = proposal;
        self.check_new(&request)?;
        let commitment = self
            .admissible_commitment(&request)
            .map_err(|obstacle| Refusal::not_now(obstacle, None))?;
        self.check_charges(&request)?;
        if let Some(site) = self.first_unsuitable_site(&request, &sites) {
            return Err(node_taken(site.node));
        }
        let moves =
            self.moves_to_commit(&request, commitment.as_ref(), &sites).map_err(node_taken)?;
        let free = self.check_free(&request, &sites);
        if free.is_ok() || request.class() == Class::Opportunistic {
            free?;
            self.move_earmarks(moves);
            self.start(request, sites, self.now, commitment);
            return Ok(Start::Now);
        }

        // Since the proposal was made, a victim may have been released and its id given to another job.
        let in_the_way = |job: &Allocation| {
            let shares_a_node =
                job.sites.iter().any(|theirs| sites.iter().any(|ours| ours.node == theirs.node));
            job.request.class() == Class::Opportunistic && job.started.is_some() && shares_a_node
        };
        victims.retain(|victim| self.jobs.get(victim).is_some_and(in_the_way));
        let is_victim = |container: ContainerId| victims.binary_search(&job_of(container)).is_ok();
        self.check_sites(&request, &sites, |node| node.room_without(is_victim))?;
        let stays =
            |&(_, job, state): &_| state != ContainerState::Evicted && !victims.contains(&job);
        if let Some((node, ..)) = self.conflicts_at(&sites, &request).find(stays) {
            return Err(node_taken(node));
        }
        self.move_earmarks(moves);
        for victim in victims {
            self.evict(victim, request.job());
        }
        Ok(self.hand_over(Allocation::new(request, sites, commitment)))
    }

    /// Records a job that has been running at `sites` since `started`, whatever reservations say and
    /// whether or not its nodes and devices are in service: it is not told to stop. Where a site names no devices,
    /// failed ones are the last to be chosen. Unless one of its [alternatives](Request::alternatives) is chosen, the first is meant.
    ///
    /// # Errors
    ///
    /// Refuses an id in use, sites that do not match the request, and a node that lacks the room or may not be shared:
    /// a cluster is never over-committed.
    pub fn adopt(
        &mut self,
        request: Request,
        sites: impl IntoIterator<Item = Site>,
        started: Time,
    ) -> Result<(), Refusal> {
        self.check_new(&request)?;
        let mut sites: Sites = sites.into_iter().collect();
        let request = request.or_first();
        check_gang(&request, &sites)?;
        self.check_conflicts(&request, &sites)?;
        let needed = |site: &Site| site.part_of(&request).devices();
        let wrong_devices =
            |site: &&Site| ![0, needed(site) as usize].contains(&site.devices.len());
        if let Some(site) = sites.iter().find(wrong_devices) {
            let (node, given, needed) = (site.node, site.devices.len(), needed(site));
            return Err(Refusal::never(Obstacle::WrongDevices { node, given, needed }));
        }
        let mut rooms = HashMap::new();
        // Devices that are named are taken before any are chosen.
        let mut in_order: Vec<_> = sites.iter_mut().collect();
        in_order.sort_by_key(|site| site.devices.is_empty());
        for site in in_order {
            let (node, part) =
                (self.fleet.get(site.node).ok_or(node_taken(site.node))?, site.part_of(&request));
            let room = rooms.entry(site.node).or_insert_with(|| node.untouched());
            if site.devices.is_empty() {
                let failed: DeviceList = node.failed_devices().collect();
                site.devices = room.pack_avoiding(&part, &failed).ok_or(node_taken(site.node))?;
            } else if !room.try_take(&part, &site.devices) {
                return Err(node_taken(site.node));
            }
        }
        let commitment = self.commitment_from(&request, started);
        let (job, is_permanent) = (request.job(), request.is_permanent());
        let nodes: Vec<_> = sites.iter().map(Site::node).filter(|_| is_permanent).collect();
        self.stops.note_adoption(job, started);
        self.start(request, sites, started, commitment);
        for node in
            nodes.into_iter().filter(|&node| self.earmarks.has_pooled(node)).collect::<Vec<_>>()
        {
            self.layout.add(node);
            self.mend_earmarks(Some(node));
        }
        self.review_crowding_by(job);
        Ok(())
    }

    /// Puts one container of `request` in a node's own queue, as opportunistic work. This is the way in
    /// for distributed allocators. [`Event::Started`] follows when it starts, which may be at once.
    ///
    /// # Errors
    ///
    /// Refuses an id in use, a gang, a node that is not open or is too small, a full queue, and a counter that has too little left.
    pub fn enqueue(&mut self, request: Request, node: NodeId) -> Result<(), Refusal> {
        let request = request.or_first().with_class(Class::Opportunistic);
        self.check_new(&request)?;
        self.check_charges(&request)?;
        let sites: Sites = smallvec![Site::new(node, [])];
        check_gang(&request, &sites)?;
        let target = self
            .fleet
            .get(node)
            .filter(|target| target.reclaimable().is_some())
            .ok_or(node_taken(node))?;
        if !self.fleet.whole(target).fits(&request) {
            let shortfall = request.size().check_fit(target.spec().capacity()).err();
            return Err(Refusal::never(
                shortfall
                    .map_or(Obstacle::Fragmented, |shortfall| Obstacle::NodeShort { shortfall }),
            ));
        }
        let job = request.job();
        let queued =
            self.fleet.update(node, |target| target.enqueue(container_of(job, 0), request.first()));
        queued.map_err(|_: EnqueueError| Refusal::not_now(Obstacle::QueueFull { node }, None))?;
        self.record_job(Allocation::new(request, sites, None));
        self.start_waiting(node);
        Ok(())
    }

    /// Frees all that a job holds or waits for, and returns it. Every job that was placed needs this
    /// once, also after an [`Event::Stop`]. It looks only at the job's own nodes.
    ///
    /// # Errors
    ///
    /// Fails if there is no such job, as on a second release.
    pub fn release(&mut self, job: JobId) -> Result<Allocation, UnknownJob> {
        let allocation = self.take_off_nodes(job)?;
        self.ease_crowding(&allocation.sites);
        self.note_room_under_node_limits(&allocation.sites);
        match allocation.stopping {
            Some(StopCause::Preempted { by }) => {
                let displacer =
                    if self.jobs.contains_key(&by) { Some(by) } else { self.displacer_of(by) };
                let displacer =
                    displacer.filter(|_| allocation.request.class() == Class::Guaranteed);
                self.stops.note_stop(job, displacer, self.now);
            }
            _ if self.stops.is_empty() => {}
            _ => self.displacers_ended += u64::from(self.stops.note_end(job)),
        }
        Ok(allocation)
    }

    /// The job that must end before `job`, which has been preempted, may preempt others.
    #[inline]
    pub(crate) fn displacer_of(&self, job: JobId) -> Option<JobId> {
        self.stops.get(job)?.displacer
    }

    /// A number that changes whenever a job stops being the [displacer](Self::displacer_of) of others.
    pub(crate) fn displacers_ended(&self) -> u64 {
        self.displacers_ended
    }

    /// Counts the preemptions of the job `old`, which has been released, as those of `new`, which takes its place.
    #[cfg(feature = "sim")]
    pub(crate) fn carry_stops_over(&mut self, old: JobId, new: JobId) {
        if let Some(record) = self.stops.remove(old) {
            self.stops.insert(new, record);
        }
    }

    #[inline]
    fn take_off_nodes(&mut self, job: JobId) -> Result<Allocation, UnknownJob> {
        let allocation = self.jobs.remove(&job).ok_or(UnknownJob { job })?;
        if let Some(commitment) = &allocation.commitment {
            self.pool.update(Timeline::remove, commitment, &allocation.request);
        }
        self.note_change(&allocation.request);
        self.exclusive.count(&allocation.request, |count| *count -= 1);
        self.counters.remove(&allocation, self.accounts.as_deref());
        if let (Some(accounts), Some(user)) = (&mut self.accounts, allocation.account) {
            accounts.remove(
                user,
                &allocation.request,
                allocation.stopping.is_some(),
                self.now,
                self.jobs.len(),
            );
        }
        for (container, site) in allocation.containers() {
            // The container of a job that was preempted before it started has gone already, and perhaps its node has
            // too.
            let is_there =
                |node: &Node| allocation.started.is_some() || node.queue().get(container).is_some();
            if self.fleet.get(site.node).is_some_and(is_there) {
                self.fleet.update(site.node, |node| node.release(container));
            }
        }
        if allocation.stopping.is_some() || !allocation.awaited.is_empty() {
            self.stop_awaiting(job);
        }
        for site in &allocation.sites {
            self.start_waiting(site.node);
        }
        Ok(allocation)
    }

    /// Tells a job to stop, unless it has already been told.
    pub(super) fn stop(&mut self, job: JobId, cause: StopCause) {
        let job_count = self.jobs.len();
        if let Some(allocation) =
            self.jobs.get_mut(&job).filter(|allocation| allocation.stopping.is_none())
        {
            self.counters.remove(allocation, self.accounts.as_deref());
            allocation.stopping = Some(cause);
            self.counters.add(allocation, self.accounts.as_deref());
            if let (Some(accounts), Some(user)) = (&mut self.accounts, allocation.account) {
                accounts.stop(user, &allocation.request, job_count);
            }
            self.events.push_back(Event::Stop { job, cause });
        }
    }

    /// Starts the waiting containers on `node` that can start, and reports each job whose last container that was.
    pub(super) fn start_waiting(&mut self, node: NodeId) {
        self.start_waiting_and_report(node, None);
    }

    /// Takes the `released` job off the lists of the jobs that wait for it to leave, and tries to start those
    /// that have nothing left to wait for.
    fn stop_awaiting(&mut self, released: JobId) {
        let mut nodes = Vec::new();
        self.awaiting_others.retain(|waiter| {
            let Some(Allocation { awaited, sites, .. }) = self.jobs.get_mut(waiter) else {
                return false;
            };
            awaited.retain(|&job| job != released);
            if awaited.is_empty() {
                nodes.extend(sites.iter().map(Site::node));
            }
            !awaited.is_empty()
        });
        for node in nodes {
            self.start_waiting(node);
        }
    }

    /// Starts the waiting containers on `node` that can start. Each job whose last container starts gets an
    /// [`Event::Started`], unless it is the job `except` or has been told to stop.
    fn start_waiting_and_report(&mut self, node: NodeId, except: Option<JobId>) {
        while self.fleet.get(node).is_some_and(Node::has_waiting) {
            let kept_out = self.queued_conflict(node);
            let is_ready = |job| {
                Some(job) != kept_out
                    && self.jobs.get(&job).is_none_or(|job| job.awaited.is_empty())
            };
            let Some(container) = self.fleet.update(node, |node| node.poll_start(is_ready)) else {
                break;
            };
            let job = job_of(container);
            let (Some(allocation), Some(node)) = (self.jobs.get_mut(&job), self.fleet.get(node))
            else {
                break;
            };
            allocation.sites[container.issuer() as usize].devices =
                node.devices_of(container).into();
            allocation.waiting_containers -= 1;
            if allocation.waiting_containers == 0 {
                allocation.started = Some(self.now);
                self.counters.follow_end(allocation, self.accounts.as_deref());
                if allocation.stopping.is_none() && except != Some(job) {
                    self.events.push_back(Event::Started { job });
                }
                // The limit runs from the start, not from the commit.
                self.renew_commitment(job);
            }
        }
    }

    /// Refuses a request whose id is in use, or that is invalid on any nodes.
    fn check_new(&self, request: &Request) -> Result<(), Refusal> {
        if self.jobs.contains_key(&request.job()) {
            return Err(Refusal::never(Obstacle::DuplicateJob { job: request.job() }));
        }
        self.check_form(request)
    }

    #[inline]
    fn check_charges(&self, request: &Request) -> Result<(), Refusal> {
        self.counter_shortage(request, false)
            .map_or(Ok(()), |short| Err(Refusal::not_now(short, None)))
    }

    #[inline]
    fn check_conflicts(&self, request: &Request, sites: &[Site]) -> Result<(), Refusal> {
        let conflict =
            self.may_have_conflicts(request).then(|| self.first_shared_node(sites, request));
        conflict.flatten().map_or(Ok(()), |node| Err(node_taken(node)))
    }

    /// Checks that the job's containers fit together at `sites`, in the room that is free, and meet no conflict there.
    pub(super) fn check_free(&self, request: &Request, sites: &[Site]) -> Result<(), Refusal> {
        self.check_conflicts(request, sites)?;
        if !sites.is_sorted_by(|one, next| one.node < next.node) {
            return self.check_sites(request, sites, |node| node.free().cloned());
        }
        let fits = |site: &&Site| {
            let room = self.fleet.get(site.node).and_then(Node::free);
            room.is_some_and(|room| room.holds_on(&site.part_of(request), &site.devices))
        };
        sites.iter().find(|site| !fits(site)).map_or(Ok(()), |site| Err(node_taken(site.node)))
    }

    /// Checks that the job's containers fit together at `sites`, if each node has the room that `room` gives for it.
    pub(super) fn check_sites(
        &self,
        request: &Request,
        sites: &[Site],
        room: impl Fn(&Node) -> Option<Room>,
    ) -> Result<(), Refusal> {
        let room = |site: &Site| self.fleet.get(site.node).and_then(&room);
        let take =
            |room: &mut Room, site: &Site| room.try_take(&site.part_of(request), &site.devices);
        let mut rooms = HashMap::new();
        let misfit = sites.iter().find(|site| {
            let room = rooms.entry(site.node).or_insert_with(|| room(site));
            room.as_mut().is_none_or(|room| !take(room, site))
        });
        misfit.map_or(Ok(()), |site| Err(node_taken(site.node)))
    }

    fn start(
        &mut self,
        request: Request,
        sites: Sites,
        started: Time,
        commitment: Option<Commitment>,
    ) {
        for (container, site) in containers(&request, &sites) {
            self.fleet.update(site.node, |node| {
                node.start(container, request.class(), &site.part_of(&request), &site.devices);
            });
        }
        let started = Some(started);
        self.record_job(Allocation {
            waiting_containers: 0,
            started,
            ..Allocation::new(request, sites, commitment)
        });
    }

    /// Carries out a proposal from [`Self::try_preempt`] or [`Self::displace_under_limits`]. The cluster must not have
    /// changed since, as the room is not checked again.
    pub(crate) fn preempt(&mut self, proposal: Proposal) -> Result<Start, Refusal> {
        let Proposal { request, sites, victims } = proposal;
        self.check_new(&request)?;
        let commitment = self.commitment_from(&request, self.now);
        for &victim in &victims {
            self.evict(victim, request.job());
        }
        // Only a job that displaces opportunistic work alone can need any moves.
        let moves = self.moves_to_commit(&request, commitment.as_ref(), &sites);
        self.move_earmarks(moves.unwrap_or_default());
        self.review_crowding_left();
        let awaited = self.leaving_under_limits(&request);
        Ok(self.hand_over(Allocation { awaited, ..Allocation::new(request, sites, commitment) }))
    }

    /// Releases a victim whose owner has not yet heard that it started, and takes back its [`Event::Stop`]. The jobs that it
    /// has preempted itself then make way for its `successor`. If it `is_displaced`, it may not preempt until that has ended.
    /// `start` is what its commit returned.
    pub(crate) fn retract(
        &mut self,
        victim: JobId,
        successor: JobId,
        is_displaced: bool,
        start: Start,
    ) {
        let has_started_late = start == Start::AfterVictims
            && self.jobs.get(&victim).is_some_and(|job| job.started.is_some());
        let is_its_stop =
            |event: &Event| matches!(*event, Event::Stop { job, .. } if job == victim);
        if let Some(position) = self.events.iter().rposition(is_its_stop) {
            self.events.remove(position);
        }
        // It has started without waiting if its own victims were taken back too.
        let is_its_start = |event: &Event| *event == Event::Started { job: victim };
        if let Some(position) =
            self.events.iter().rposition(is_its_start).filter(|_| has_started_late)
        {
            self.events.remove(position);
        }
        for event in &mut self.events {
            if let Event::Stop { job, cause: StopCause::Preempted { by } } = event
                && *by == victim
                && let Some(allocation) = self.jobs.get_mut(job)
            {
                (*by, allocation.stopping) =
                    (successor, Some(StopCause::Preempted { by: successor }));
            }
        }
        self.take_off_nodes(victim).ok();
        self.stops.note_retraction(victim, successor, is_displaced, self.now);
    }

    /// Records a job and promises it the room of victims that have been evicted. It starts at once if it fits already.
    fn hand_over(&mut self, mut allocation: Allocation) -> Start {
        let Allocation { request, sites, awaited, .. } = &mut allocation;
        let job = request.job();
        awaited.extend(self.conflicts_at(sites, request).map(|(_, conflict, _)| conflict));
        awaited.sort_unstable();
        awaited.dedup();
        if !awaited.is_empty() {
            self.awaiting_others.push(job);
        }
        for (container, site) in allocation.containers() {
            self.fleet.update(site.node, |node| {
                node.admit(container, &site.part_of(&allocation.request), &site.devices);
            });
        }
        let mut touched: Vec<_> = allocation.sites.iter().map(Site::node).collect();
        touched.dedup();
        self.record_job(allocation);
        // The job may fit before the victims have left. The return value then says that it runs, so no event is sent
        // for it.
        for node in touched {
            self.start_waiting_and_report(node, Some(job));
        }
        if self.jobs[&job].started.is_some() { Start::Now } else { Start::AfterVictims }
    }

    /// Tells a victim to stop, and takes it out of the pooled amounts and of its nodes' future. Its room may then be
    /// promised to another job.
    fn evict(&mut self, victim: JobId, by: JobId) {
        self.stop(victim, StopCause::Preempted { by });
        let capacity = self.journal_capacity();
        let Some(allocation) = self.jobs.get_mut(&victim) else { return };
        for (container, site) in allocation.containers() {
            self.fleet.update(site.node, |node| node.evict(container));
        }
        if let Some(commitment) = allocation.commitment.take() {
            self.pool.update(Timeline::remove, &commitment, &allocation.request);
        }
        if allocation.request.class() == Class::Guaranteed {
            self.journal.record(victim, capacity);
        }
    }

    /// Notes in the journal that a guaranteed job has started, changed or ended, so that a queue can catch up.
    pub(super) fn note_change(&mut self, request: &Request) {
        if request.class() == Class::Guaranteed {
            self.journal.record(request.job(), self.journal_capacity());
        }
    }

    /// The guaranteed jobs that have started, changed or ended since `mark`, or `None` if that is not known.
    pub(crate) fn changed_jobs(
        &self,
        mark: &mut Mark,
    ) -> Option<impl Iterator<Item = JobId> + use<'_>> {
        Some(self.journal.since(mark)?.map(|(job, _)| job))
    }

    /// How many changes a journal should keep. Catching up on more would cost as much as looking at every job.
    pub(super) fn journal_capacity(&self) -> usize {
        2 * self.jobs.len() + 64
    }

    /// Adds a job to the list of jobs, the accounts, the counters and the pooled amounts. The caller puts its
    /// containers on the nodes.
    pub(super) fn record_job(&mut self, mut allocation: Allocation) {
        allocation.serial = self.next_serial;
        self.next_serial.0 += 1;
        self.exclusive.count(&allocation.request, |count| *count += 1);
        if let Some(accounts) = &mut self.accounts {
            allocation.account = Some(accounts.add(&allocation.request, self.now, self.jobs.len()));
        }
        self.counters.add(&allocation, self.accounts.as_deref());
        if let Some(commitment) = &allocation.commitment {
            self.pool.update(Timeline::add, commitment, &allocation.request);
        }
        self.note_change(&allocation.request);
        self.jobs.insert(allocation.request.job(), allocation);
    }
}

/// Checks that the job, and each of its parts, has exactly as many sites as containers, or as many tasks in them as it needs.
pub(super) fn check_gang(request: &Request, sites: &[Site]) -> Result<(), Refusal> {
    let mut counts = vec![0; request.parts().len()];
    for site in sites {
        if let Some(count) = counts.get_mut(site.part()) {
            *count += if request.parts()[site.part()].may_bundle() || site.tasks == 1 {
                site.tasks as usize
            } else {
                0
            };
        }
    }
    let parts = counts.into_iter().zip(request.parts().iter().map(Part::gang));
    let mut pairs = [(sites.iter().map(|site| site.tasks.max(1) as usize).sum(), request.gang())]
        .into_iter()
        .chain(parts);
    match pairs.find(|&(sites, gang)| sites != gang as usize) {
        Some((sites, gang)) => Err(Refusal::never(Obstacle::WrongSites { sites, gang })),
        None => Ok(()),
    }
}

fn node_taken(node: NodeId) -> Refusal {
    Refusal::not_now(Obstacle::NodeTaken { node }, None)
}
