//! Checking a stored cluster, and building it.

use hashbrown::HashMap;
use opportunistic::{Class, ContainerState};
use resource_types::{Interval, Resource, Span};
use rle_plan::Reservation;
use smallvec::{SmallVec, smallvec};

use super::{Draw, JobAdditions, Stored, StoredJob, StoredNode, StoredPin, StoredSite};
use crate::cluster::jobs::check_gang;
use crate::cluster::pins::Pin;
use crate::cluster::pool::{Commitment, Cover};
use crate::cluster::propose::check_parts;
use crate::cluster::{Allocation, Cluster, Obstacle, StopCause};
use crate::node::{Node, Occupant, container_of, job_of};
use crate::placement::{Site, Sites};
use crate::request::{CounterId, JobId, NodeSet, Request};
use crate::stored::Format;

/// For each job, which of its containers the nodes loaded so far have listed.
type ListedContainers = HashMap<JobId, SmallVec<[bool; 16]>>;

impl Stored<'_> {
    pub(super) fn load(self) -> Result<Cluster, String> {
        let mut cluster = Cluster {
            now: self.now,
            grace: self.additions.grace,
            events: self.events.into_owned(),
            ..Cluster::new(self.schema.into_owned())
        };
        let mut order = Vec::with_capacity(self.jobs.len());
        cluster.jobs.reserve(self.jobs.len());
        if self.version == Format::One && !self.additions.is_empty() {
            return Err("the cluster's fields are not those of its format version".into());
        }
        cluster.load_counters(self.additions.counters, self.additions.next_counter)?;
        let mut additions = self.additions.jobs.into_iter().peekable();
        for job in self.jobs {
            let id = job.request.job;
            let additions =
                additions.next_if(|&(next, _)| next == id).map(|(_, additions)| additions);
            cluster
                .load_job(job, additions, &self.node_sets)
                .map_err(|cause| format!("job {id}: {cause}"))?;
            order.push(id);
        }
        if let Some((id, _)) = additions.next() {
            return Err(format!("job {id}: its additions are out of order, or it is not there"));
        }
        for (id, record) in self.additions.stops {
            if let Some(displacer) = record.displacer.filter(|job| !cluster.jobs.contains_key(job))
            {
                return Err(format!(
                    "job {id}: there is no job {displacer} that could have displaced it"
                ));
            }
            cluster.stops.insert(id, record);
        }

        let mut listed = ListedContainers::with_capacity(order.len());
        for node in self.nodes {
            let id = node.id;
            cluster.load_node(node, &mut listed).map_err(|cause| format!("node {id}: {cause}"))?;
        }
        if !(cluster.fleet.next_id()..=1 << u32::BITS).contains(&self.next_node) {
            return Err(format!("the next node cannot be {}", self.next_node));
        }
        cluster.fleet.skip_to(self.next_node);
        for &id in &order {
            let containers = listed
                .get(&id)
                .map_or(0, |listed| listed.iter().filter(|&&is_listed| is_listed).count());
            cluster
                .check_job(&cluster.jobs[&id], containers)
                .map_err(|cause| format!("job {id}: {cause}"))?;
        }

        cluster.pool.plan = self.plan.into_owned();
        cluster.pool.last_swept = self.last_swept;
        cluster.pool.cuts =
            self.cut.into_iter().map(|(id, asked)| (id, asked.into_owned())).collect();
        cluster.check_plan()?;
        for pin in self.pins {
            let id = pin.reservation;
            cluster.load_pin(pin).map_err(|cause| format!("reservation {id}: {cause}"))?;
        }
        cluster.earmarks.companions = self.additions.companions.into_iter().collect();
        cluster.load_earmarks(self.additions.shares)?;
        if let Some(tenants) = self.tenants {
            let accounts =
                tenants.load(self.additions.global_priority_preemption, self.now, |accounts| {
                    for id in &order {
                        cluster
                            .jobs
                            .entry(*id)
                            .and_modify(|job| job.add_to_accounts(accounts, self.now));
                    }
                });
            cluster.set_accounts(accounts?);
        }
        let states: Vec<_> = cluster
            .nodes()
            .map(|node| (node.status(), node.failed_devices().collect::<Vec<_>>()))
            .collect();
        cluster.layout.add((
            cluster.fleet.membership(),
            states,
            cluster.pool.plan.iter().collect::<Vec<_>>(),
        ));
        Ok(cluster)
    }
}

/// Converts stored sites, and checks that each of the job's containers has one with the right number of devices. A job
/// that `is_queued` on a node has no devices yet.
pub(crate) fn checked_sites(
    request: &Request,
    sites: Vec<StoredSite>,
    tasks: Vec<u32>,
    is_queued: bool,
) -> Result<Sites, String> {
    if request.is_open() {
        return Err("it has sites, and none of its alternatives is chosen".into());
    } else if ![0, sites.len()].contains(&tasks.len()) || tasks.contains(&0) {
        return Err("its numbers of tasks are not those of its sites".into());
    }
    let sites: Sites = sites
        .into_iter()
        .zip(tasks.into_iter().chain(std::iter::repeat(1)))
        .map(|(site, tasks)| Site::new(site.node, site.devices).for_part(site.part).holding(tasks))
        .collect();
    check_gang(request, &sites).map_err(|refusal| refusal.obstacle().to_string())?;
    for site in &sites {
        let (node, given) = (site.node, site.devices.len());
        let needed = if is_queued { 0 } else { site.part_of(request).devices() };
        if given != needed as usize {
            return Err(Obstacle::WrongDevices { node, given, needed }.to_string());
        }
    }
    Ok(sites)
}

impl Cluster {
    fn load_counters(
        &mut self,
        counters: Vec<(CounterId, String, u64)>,
        next: u64,
    ) -> Result<(), String> {
        for (id, name, capacity) in counters {
            if id.0 >= next
                || !self.counters.skip_to(id.0)
                || self.counters.set(&name, capacity) != id
            {
                return Err(format!(
                    "counter {id}: its id is out of order, or its name {name:?} is repeated"
                ));
            }
        }
        if next > u64::MAX / 2 || !self.counters.skip_to(next) {
            return Err(format!("the next counter cannot be {next}"));
        }
        Ok(())
    }

    fn load_job(
        &mut self,
        job: StoredJob,
        additions: Option<JobAdditions>,
        node_sets: &[NodeSet],
    ) -> Result<(), String> {
        let StoredJob { request, sites, started, stopping, awaited, planned_from, draws } = job;
        let (additions, tasks) =
            additions.map(|JobAdditions { request, tasks }| (request, tasks)).unzip();
        let request = request.load(additions, node_sets)?;
        self.check_counters_exist(&request).map_err(|refusal| refusal.obstacle().to_string())?;
        // The time limit is not checked, since a stored cluster may be at the end of time, where no limit is valid.
        check_parts(&request).map_err(|obstacle| obstacle.to_string())?;
        let is_queued = started.is_none() && request.class() == Class::Opportunistic;
        let sites = checked_sites(&request, sites, tasks.unwrap_or_default(), is_queued)?;
        let commitment = match planned_from {
            Some(from) => {
                let window = Interval::new(
                    from,
                    started.unwrap_or(from).saturating_add(request.time_limit()),
                )
                .ok()
                .filter(|_| from <= self.now && request.class() == Class::Guaranteed);
                let window = window.ok_or_else(|| format!("it cannot be planned from {from}"))?;
                Some(Commitment {
                    window,
                    cover: draws.map(|draw| draw.load(&request, window)).transpose()?,
                })
            }
            None if draws.is_some() => {
                return Err("it draws on a reservation, and is not planned".into());
            }
            None => None,
        };
        let (id, serial) = (request.job(), self.next_serial);
        self.next_serial.0 += 1;
        if !awaited.is_empty() {
            self.awaiting_others.push(id);
        }
        let job = Allocation {
            started,
            stopping,
            awaited,
            serial,
            ..Allocation::new(request, sites, commitment)
        };
        self.counters.add(&job, None);
        self.exclusive.count(&job.request, |count| *count += 1);
        if self.jobs.insert(id, job).is_some() {
            return Err("the id is repeated".into());
        }
        Ok(())
    }

    fn load_node(
        &mut self,
        node: StoredNode<'_>,
        listed: &mut ListedContainers,
    ) -> Result<(), String> {
        let StoredNode { id, spec, status, failed_devices, containers } = node;
        if (id.index() as u64) < self.fleet.next_id() {
            return Err("the id is repeated or out of order".into());
        }
        self.check_spec(&spec, None).map_err(|error| error.to_string())?;
        if let Some(device) =
            failed_devices.iter().find(|&&device| Some(device) >= spec.device_count())
        {
            return Err(format!("it has no device {device} to have failed"));
        }
        for &(job, member, state) in &containers {
            let fault = |cause: &str| Err(format!("container {member} of job {job} {cause}"));
            let is_here = |job: &&mut Allocation| {
                job.sites.get(member as usize).is_some_and(|site| site.node == id)
            };
            let Some(allocation) = self.jobs.get_mut(&job).filter(is_here) else {
                return fault("does not belong here");
            };
            let flags =
                listed.entry(job).or_insert_with(|| smallvec![false; allocation.sites.len()]);
            if std::mem::replace(&mut flags[member as usize], true) {
                return fault("is repeated");
            } else if !allocation.allows_container_state(state) {
                return fault(&format!("cannot be {state}"));
            }
            if !matches!(state, ContainerState::Waiting(_)) {
                allocation.waiting_containers -= 1;
            }
        }
        let occupants = containers.iter().map(|&(job, member, state)| {
            let (allocation, id) = (&self.jobs[&job], container_of(job, member));
            let site = &allocation.sites[member as usize];
            Occupant { id, state, part: site.part_of(&allocation.request), devices: &site.devices }
        });
        let node = Node::rebuild(id, spec.into_owned(), status, failed_devices, occupants);
        self.fleet.add(
            node.map_err(|container| format!("job {} does not fit on it", job_of(container)))?,
        );
        Ok(())
    }

    /// Checks that a job's state is consistent, given how many of its containers the nodes have listed.
    fn check_job(&self, job: &Allocation, containers: usize) -> Result<(), String> {
        // A job that is preempted before it starts gives up the room promised to it at once, and so may be on no node.
        let may_have_left =
            job.started.is_none() && job.stopping.is_some() && job.commitment.is_none();
        let is_leaving =
            |&&other: &&JobId| self.job(other).is_some_and(|other| other.stopping.is_some());
        if containers < job.sites.len() && !may_have_left {
            Err(format!(
                "{} of its containers are not on their nodes",
                job.sites.len() - containers
            ))
        } else if job.started.is_none() && job.waiting_containers == 0 {
            Err("all its containers run, and it has not started".into())
        } else if let Some(other) = job.awaited.iter().find(|other| !is_leaving(other)) {
            Err(format!("it awaits job {other}, which is not leaving"))
        } else {
            Ok(())
        }
    }

    /// Checks the plan against the nodes' capacity, the cluster's time and the reservations that are cut.
    fn check_plan(&self) -> Result<(), String> {
        let plan = self.plan();
        let mut steps =
            self.rest_of_time().into_iter().flat_map(|future| plan.capacity().steps(future));
        if let Some((step, _)) = steps.find(|(_, capacity)| capacity != self.capacity()) {
            return Err(format!(
                "at {} the plan's capacity is not that of the nodes",
                step.start()
            ));
        } else if plan.longest_period() != Span::WEEK {
            return Err(format!(
                "the plan's longest period is {}, and not a week",
                plan.longest_period()
            ));
        } else if self.pool.last_swept.is_some_and(|time| time > self.now)
            || plan.forgotten_before() > self.now
        {
            return Err("the plan has forgotten a time that is not yet past".into());
        }
        for (&id, asked) in &self.pool.cuts {
            let outline = |reservation: &Reservation| (reservation.start(), reservation.end());
            let is_alike = plan.get(id).is_some_and(|held| outline(held) == outline(asked));
            let blank = asked.resized(Resource::ZERO);
            if !is_alike || plan.propose(blank).is_err() {
                return Err(format!(
                    "reservation {id}: the plan does not have the times that it asked for"
                ));
            }
        }
        Ok(())
    }

    fn load_pin(
        &mut self,
        StoredPin { reservation: id, nodes, absent_hosts }: StoredPin<'_>,
    ) -> Result<(), String> {
        let times = self.plan().get(id).ok_or("it pins nodes, and is not in the plan")?;
        let capacity = self.capacity_of(&nodes).map_err(|error| error.to_string())?;
        if self.pins.get(id).is_some() || self.pool.cuts.contains_key(&id) {
            return Err("it is pinned twice, or both pinned and pooled".into());
        } else if !self.has_ended(id) && times.peak() != capacity {
            return Err("its size is not that of its nodes".into());
        }
        let repinned = self.pins.with_reservation(id, times, nodes.iter(), self.now);
        let repinned =
            repinned.map_err(|node| format!("node {node} is already pinned at that time"))?;
        self.pins.set(id, Pin { nodes, absent_hosts: absent_hosts.into_owned() }, repinned);
        Ok(())
    }
}

impl Allocation {
    /// Whether a container of this job could be in `state`.
    fn allows_container_state(&self, state: ContainerState) -> bool {
        let is_preempted = matches!(self.stopping, Some(StopCause::Preempted { .. }));
        match state {
            ContainerState::Running(class) => {
                class == self.request.class() && !(is_preempted && class == Class::Guaranteed)
            }
            ContainerState::Waiting(class) => {
                class == self.request.class()
                    && self.started.is_none()
                    && if class == Class::Guaranteed {
                        !is_preempted
                    } else {
                        self.sites.len() == 1
                    }
            }
            _ => {
                self.stopping.is_some()
                    && self.commitment.is_none()
                    && (self.started.is_some() || self.request.class() == Class::Guaranteed)
            }
        }
    }
}

impl Draw {
    /// Checks the draw against the job's request and its `planned` time, and converts it.
    fn load(self, request: &Request, planned: Interval) -> Result<Box<Cover>, &'static str> {
        let reservation =
            request.reservation().ok_or("it draws on a reservation, and names none")?;
        let window = Interval::new(planned.start(), self.until).ok();
        let window = window.filter(|window| {
            window.end() <= planned.end() && self.amounts.fits_in(&request.total())
        });
        Ok(Box::new(Cover {
            reservation,
            window: window.ok_or("it draws more, or for longer, than it needs")?,
            amounts: self.amounts,
        }))
    }
}
