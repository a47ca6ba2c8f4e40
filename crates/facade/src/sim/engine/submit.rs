//! Putting a task in the central queue.
//!
//! Under Slurm, a task that has a list of partitions waits in each of them, with that one's priority and limits. These *twins* charge a
//! counter that holds only one, so the first to be placed keeps the others from starting, and they are then taken out.

use std::sync::Arc;

use opportunistic::Class;
use resource_types::{Span, Time};

use super::explain::Told;
use super::{Active, Container, ContainerKey, Engine, Event, JobKey, Owner};
use crate::cluster::{Cluster, Refusal};
use crate::placement::Placement;
use crate::queue::{Arrival, Conditions};
use crate::request::{self, Request};
use crate::sim::slurm::{SlurmOrder, Submission};

impl Engine<'_> {
    /// Puts one task in the queue, perhaps in place of an attempt that was `stopped`, and `requeued_for` a later time.
    pub(super) fn submit(
        &mut self,
        owner: JobKey,
        stopped: Option<ContainerKey>,
        requeued_for: Option<Time>,
    ) {
        let Some(Active { job, .. }) = self.jobs.get(owner) else { return };
        let (request, now) = (job.request().clone(), self.cluster.now());
        let is_in_place = job.is_in_place() && job.submit_time() == now && stopped.is_none();
        let has_twins = request.is_open() && !is_in_place && !job.terms().partitions.is_empty();
        if let Some(id) = request.reservation() {
            self.make_reservation(id);
        }
        // Short first goes by the real submission, but a task that is stopped starts over at the back.
        let keeps_age = stopped.is_none() && self.queue.run_times().is_some();
        let job = &self.jobs[owner].job;
        let submitted = if keeps_age { now.saturating_sub(job.past().held) } else { now };
        let arrival =
            Arrival { submitted, setback: self.queue.run_times().map(|model| job.setback(model)) };
        let mut attempt = || {
            self.containers.insert(Container {
                owner: Owner::Job(owner),
                start: None,
                remote: None,
            })
        };
        let Some(slurm) = self.queue.keys_mut::<SlurmOrder>().filter(|_| has_twins) else {
            let key = attempt();
            if let Some(stopped) = stopped {
                self.cluster.carry_stops_over(stopped.id(), key.id());
            }
            return self.push(
                owner,
                key,
                request,
                (!is_in_place).then_some(arrival),
                Submission { requeued_for, twin: None },
            );
        };
        let token = slurm.token(&mut self.cluster);
        let twins: Arc<[_]> = request.alternatives().map(|_| attempt()).collect();
        self.twins.extend(twins.iter().map(|&key| (key, Arc::clone(&twins))));
        for (position, (&key, request)) in twins.iter().zip(request.alternatives()).enumerate() {
            let twin = Some((position, Arc::clone(&token)));
            self.push(
                owner,
                key,
                request.alone(),
                Some(arrival),
                Submission { requeued_for, twin },
            );
        }
    }

    /// Takes the twins of a task out of the queue, if it has any. Returns the position of its own partition in its job's list.
    #[inline]
    pub(super) fn withdraw_twins(&mut self, key: ContainerKey) -> Option<usize> {
        let twins = (!self.twins.is_empty()).then(|| self.twins.remove(&key))??;
        for &twin in twins.iter().filter(|&&twin| twin != key) {
            self.queue.remove(twin.id());
            self.forget(twin);
        }
        self.needs_schedule = true;
        twins.iter().position(|&twin| twin == key)
    }

    /// A job is refused with the last of a task's twins.
    pub(super) fn refuse_task(&mut self, key: ContainerKey, refusal: &Refusal) {
        let is_waiting = |&twin: &ContainerKey| twin != key && self.containers.contains_key(twin);
        let has_twin = self.twins.get(&key).is_some_and(|twins| twins.iter().any(is_waiting));
        if let Some(Container { owner: Owner::Job(owner), .. }) =
            self.forget(key).filter(|_| !has_twin)
        {
            self.refuse(owner, refusal);
        }
    }

    /// A task that has no `arrival` is put in place.
    fn push(
        &mut self,
        owner: JobKey,
        key: ContainerKey,
        request: Request,
        arrival: Option<Arrival>,
        submission: Submission,
    ) {
        let (job, now) = (&self.jobs[owner].job, self.cluster.now());
        // The story of a job with twins is told by the one in its best partition.
        if submission.twin.as_ref().is_none_or(|&(position, _)| position == 0) {
            if self.explained.as_ref().is_some_and(|label| job.is_called(label)) {
                self.watched.push((key, Told::default()));
            }
            if let Some(census) = &mut self.census {
                census.queue(owner, key.id());
            }
        }
        if let Some(time) = job.unstarted_until().filter(|_| job.past().is_cancelled) {
            self.agenda.push(time.max(now), Event::Cancel(key));
        }
        let not_before = submission
            .requeued_for
            .max(job.details.as_ref().and_then(|details| details.not_before))
            .max(job.held_until());
        let earliest = not_before.unwrap_or(now).max(now);
        let not_before = self.downtime.put_off(key, earliest, request.time_limit()).or(not_before);
        let mut request = request.with_job(key.id());
        if let Some(slurm) = self.queue.keys_mut::<SlurmOrder>() {
            match slurm.submit(request, job, submission, &mut self.cluster) {
                Ok(charged) => request = charged,
                Err(refusal) => return self.refuse_task(key, &refusal),
            }
            self.needs_schedule = true;
        }
        let request = self.caps.charge(request, job, &mut self.queue, &mut self.cluster);
        let Some(arrival) = arrival else { return self.put_in_place(owner, key, &request) };
        let is_held = self.dependencies.hold(owner, key);
        let pushed = if is_held || not_before.is_some() {
            let conditions = not_before.into_iter().fold(Conditions::new(), Conditions::not_before);
            self.queue.push_with_as(
                request,
                if is_held { conditions.held() } else { conditions },
                arrival,
                &self.cluster,
            )
        } else {
            self.queue.push_as(request, arrival, &self.cluster)
        };
        match pushed {
            Ok(()) => self.needs_schedule |= !is_held,
            Err(refusal) => self.refuse_task(key, &refusal),
        }
    }

    fn put_in_place(&mut self, owner: JobKey, key: ContainerKey, request: &Request) {
        if !adopt(request, &mut self.cluster, &mut self.placement) {
            let obstacle = self.cluster.diagnose(request).obstacle().clone();
            self.forget(key);
            return self.drop_job(
                owner,
                &Refusal::never(obstacle),
                "no room for it before the period",
            );
        }
        if let Some(slurm) = self.queue.keys_mut::<SlurmOrder>() {
            slurm.begin(key.id(), &self.cluster);
        }
        self.begin(key);
    }
}

/// Starts a job on the nodes that it prefers, or else on others, whatever is reserved or limited.
fn adopt(request: &Request, cluster: &mut Cluster, placement: &mut Placement) -> bool {
    let instant = request.clone().with_time_limit(Span::from_millis(1)).with_charges(&[]);
    // Opportunistic work heeds no reservation, and work that is nobody's no tenant's limit.
    let heedless = |request: Request| {
        request
            .without_reservation()
            .with_class(Class::Opportunistic)
            .with_owner(request::Owner::default())
    };
    let recorded = request.preferred().map(|nodes| instant.clone().with_eligible(nodes.clone()));
    let mut attempts = recorded
        .into_iter()
        .chain([instant])
        .flat_map(|request| [request.clone(), heedless(request)]);
    let proposal = attempts.find_map(|request| {
        cluster.try_propose(&request, placement).filter(|proposal| proposal.victims().is_empty())
    });
    proposal.is_some_and(|proposal| {
        cluster
            .adopt(
                request.choose(proposal.request().chosen()),
                proposal.sites().to_vec(),
                cluster.now(),
            )
            .is_ok()
    })
}
